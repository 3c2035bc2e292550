"""Who took the cards that disappeared, and in what style: a particle filter over one view.

A particle holds one guess at every rival pick that the seat has evidence of, which is every pick
from a hand that has reached it since. Given those picks, the posterior over each rival's styles is
exact, so a particle carries all sixteen weights per rival in place of a guess at its style.
"""

import numpy as np

from cascade_env.bots.search.lanes import WIDTH, Lanes, load, spread, store, total
from cascade_env.bots.search.styles import PRIOR
from cascade_env.bots.search.tallies import (
    ENTRIES,
    GROUPS,
    copies_of,
    entry_of,
    moves_in,
    suit_states,
)
from cascade_env.engine.bits import lowest, tally
from cascade_env.engine.dealing import random_unit
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import lost_from, passed_on, seen_cards
from cascade_env.game.rules import MAX_PLAYERS, Game

#: A particle's tallies: each seat's pile, then what is yet to be taken from the hand on its way to
#: seat 0, the unseen cards not yet given to anyone, and the sum of the rivals' piles.
_OWED, POOL, _TAKEN = range(MAX_PLAYERS, MAX_PLAYERS + 3)
#: The chance that a rival changes style before a pick, so that no style is ever ruled out.
_DRIFT = 0.01
#: Keeps every unseen card a possible guess, however poor it looks.
_LEAST_FAVOUR = 0.02


@inline
def _hand_odds(odds: np.ndarray, start: int, numbered: int, courts: int) -> Lanes:
    """Each style's odds, summed over a hand."""
    whole = spread(0.0)
    for shift in range(0, 64, 16):
        suit = load(odds, start + ((numbered >> shift) & 0xFFFF))
        whole = whole + (suit + load(odds, start + GROUPS + ((courts >> shift) & 255)))
    return whole


@inline
def _settled(joint: Lanes) -> Lanes:
    """Weights of styles, normalised and drifted."""
    return joint * spread((1 - _DRIFT) / total(joint)) + load(PRIOR, 0) * spread(_DRIFT)


@kernel
def styles_so_far(
    hands: np.ndarray, picks: np.ndarray, piles: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """(players, styles) weights from one game's finished rounds, whose piles show who took what."""
    players, hand_size = piles.shape[1], hands.shape[1]
    styles = np.empty((players, WIDTH), np.float32)
    for place in range(players):
        store(styles, place, load(PRIOR, 0))
    for old in range(len(hands)):
        live = seen_cards(hands, old)
        for turn in range(hand_size - 1):
            before = live
            live &= ~(1 << picks[old, turn])
            for place in range(1, min(turn + 1, players)):
                lost = lost_from(hands, picks, old, turn - place, players)
                card = lost & piles[old, place]
                hand = passed_on(hands, picks, old, turn - place) & before
                pile = piles[old, place] & ~before
                numbered, courts = suit_states(tally(hand), tally(pile), tally(before))
                start = (hand_size - turn) * ENTRIES
                chosen = load(odds, start + entry_of(numbered, courts, lowest(tally(card))))
                chance = chosen / _hand_odds(odds, start, numbered, courts)
                store(styles, place, _settled(load(styles, place) * chance))
                live &= ~card
    return styles


@inline
def _choose(draw: float, sums: np.ndarray, found: int) -> int:
    """An index below `found`, given running totals of weights."""
    target, chosen = draw * sums[found - 1], 0
    for option in range(found - 1):
        chosen += sums[option] <= target
    return chosen


@kernel
def _guess_unseen(
    state: np.uint64,
    kept: int,
    missing: int,
    unseen: int,
    game: Game,
    odds: np.ndarray,
    weights: np.ndarray,
    tallies: np.ndarray,
    favour: np.ndarray,
) -> np.uint64:
    """Guess the `missing` cards that were taken from a hand before it first arrived as `kept`.

    Guesses lean to cards that look better than those kept. `favour` gets that leaning for the bit
    of each move, to be divided out when the card is picked.
    """
    hand_size, deck = game.hand_size, game.deck
    sums, moves = np.empty(20), np.empty(20, np.int64)
    start, left = hand_size * ENTRIES, moves_in(unseen)
    while left:
        bit, left = lowest(left), left & (left - 1)
        numbered, courts = suit_states(kept + (1 << bit), 0, tally(deck))
        kind = load(odds, start + entry_of(numbered, courts, bit))
        taken = total(load(PRIOR, 0) * kind / _hand_odds(odds, start, numbered, courts))
        favour[bit] = taken / (copies_of(kept, bit) + 1) + _LEAST_FAVOUR
    for particle in range(len(weights)):
        for _ in range(missing):
            pool = tallies[particle, POOL]
            found, running, left = 0, 0.0, moves_in(pool)
            while left:
                bit, left = lowest(left), left & (left - 1)
                running += copies_of(pool, bit) * favour[bit]
                sums[found], moves[found] = running, 1 << bit
                found += 1
            state, draw = random_unit(state)
            move = moves[_choose(draw, sums, found)]
            tallies[particle, POOL] -= move
            tallies[particle, _OWED] += move
            weights[particle] *= running
    return state


@kernel
def _resample(
    draw: float, weights: np.ndarray, tallies: np.ndarray, styles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Systematic resampling, given `weights` whose mean is 1."""
    new_tallies, new_styles = np.empty_like(tallies), np.empty_like(styles)
    players = styles.shape[1]
    source, passed = 0, weights[0]
    for particle in range(len(weights)):
        while passed <= particle + draw and source < len(weights) - 1:
            source += 1
            passed += weights[source]
        for column in range(tallies.shape[1]):
            new_tallies[particle, column] = tallies[source, column]
        for place in range(players):
            store(new_styles, particle * players + place, load(styles, source * players + place))
    return new_tallies, new_styles


@kernel
def infer(
    state: np.uint64,
    hands: np.ndarray,
    picks: np.ndarray,
    row: int,
    game: Game,
    prior: np.ndarray,
    odds: np.ndarray,
    particles: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(particles,) weights, (particles, columns) tallies and (particles, players, styles).

    Hands are explained in the order in which they arrived, which is each rival's own order too.
    """
    players, hand_size, deck = game
    now = picks.shape[1]
    weights = np.ones(particles)
    tallies = np.zeros((particles, _TAKEN + 1), np.int64)
    styles = np.empty((particles, players, WIDTH), np.float32)
    for index in range(particles):
        tallies[index, POOL] = tally(deck & ~seen_cards(hands, row))
        for place in range(players):
            store(styles, index * players + place, load(prior, place))
    joints, sums, moves = np.empty((20, WIDTH), np.float32), np.empty(20), np.empty(20, np.int64)
    favour, unseen = np.ones(64), tallies[0, POOL]
    for arrival in range(1, now + 1):
        kept = tally(hands[row, arrival])
        if arrival < players:
            state = _guess_unseen(
                state, kept, arrival, unseen, game, odds, weights, tallies, favour
            )
        else:
            favour[:] = 1.0
            tallies[:, _OWED] = tally(lost_from(hands, picks, row, arrival - players, players))
        for place in range(max(players - arrival, 1), players):
            turn, unpicked = arrival - players + place, deck
            for past in range(turn):
                unpicked &= ~(1 << picks[row, past])
            start, unpicked = (hand_size - turn) * ENTRIES, tally(unpicked)
            mass = squares = 0.0
            for index in range(particles):
                particle, own = np.uint64(index), index * players + place
                owed = tallies[particle, _OWED]
                kitty = tallies[particle, POOL] if arrival >= players - 1 else 0
                hand, live = kept + owed, unpicked - tallies[particle, _TAKEN] - kitty
                numbered, courts = suit_states(hand, tallies[particle, place], live)
                scale = load(styles, own) / _hand_odds(odds, start, numbered, courts)
                found, evidence, left = 0, 0.0, moves_in(owed)
                while left:
                    bit, left = lowest(left), left & (left - 1)
                    joint = scale * load(odds, start + entry_of(numbered, courts, bit))
                    store(joints, found, joint)
                    share = copies_of(owed, bit) / (copies_of(hand, bit) * favour[bit])
                    evidence += total(joint) * share
                    sums[found], moves[found] = evidence, 1 << bit
                    found += 1
                state, draw = random_unit(state)
                chosen = _choose(draw, sums, found)
                store(styles, own, _settled(load(joints, chosen)))
                tallies[particle, place] += moves[chosen]
                tallies[particle, _TAKEN] += moves[chosen]
                tallies[particle, _OWED] = owed - moves[chosen]
                weight = weights[particle] = weights[particle] * evidence
                mass += weight
                squares += weight * weight
            for index in range(particles):
                weights[index] *= particles / mass
            if 2 * mass * mass < particles * squares:
                state, draw = random_unit(state)
                tallies, styles = _resample(draw, weights, tallies, styles)
                weights[:] = 1.0
    return weights, tallies, styles
