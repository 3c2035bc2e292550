"""Who took the cards that disappeared, and in what style: a particle filter over one view.

A particle holds one guess at every rival pick that the seat has evidence of, which is every pick
from a hand that has reached it since. Given those picks, the posterior over each rival's styles is
exact, so a particle carries all sixteen weights per rival in place of a guess at its style.
"""

import numpy as np

from cascade_env.bits import lowest
from cascade_env.bots.history import lost_from, passed_on, seen_cards
from cascade_env.bots.lanes import WIDTH, Lanes, load, spread, store, total
from cascade_env.bots.styles import PRIOR
from cascade_env.bots.tallies import (
    ENTRIES,
    GROUPS,
    copies_of,
    entry_of,
    moves_in,
    suit_states,
    tally,
)
from cascade_env.jit import inline, kernel
from cascade_env.rules import MAX_PLAYERS, next_random

#: A particle's tallies: each seat's pile, then the cards that each seat is still to take from the
#: hand that it holds, the unseen cards not yet given to anyone, and the sum of the rivals' piles.
_OWED, POOL, _TAKEN = MAX_PLAYERS, 2 * MAX_PLAYERS, 2 * MAX_PLAYERS + 1
#: The chance that a rival changes style before a pick, so that no style is ever ruled out.
_DRIFT = 0.01
#: How many finished rounds are read for the rivals' styles.
_ROUNDS_READ = 3


@inline
def random_unit(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state, and a number in [0, 1)."""
    state, bits = next_random(state)
    return state, float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


@inline
def _hand_odds(odds: np.ndarray, start: int, numbered: int, courts: int) -> Lanes:
    """Each style's odds, summed over a hand."""
    whole = spread(0.0)
    for shift in range(0, 64, 16):
        suit = load(odds, start + (numbered >> shift & 0xFFFF))
        whole = whole + (suit + load(odds, start + GROUPS + (courts >> shift & 255)))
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
    for old in range(max(len(hands) - _ROUNDS_READ, 0), len(hands)):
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
def _candidates(
    odds: np.ndarray,
    start: int,
    styles: Lanes,
    kept: int,
    choices: int,
    pile: int,
    live: int,
    hidden: int,
    joints: np.ndarray,
    sums: np.ndarray,
    moves: np.ndarray,
) -> int:
    """List the picks that a rival may have made from `choices`, and return how many there are.

    `kept` is what remained of the hand when it arrived. If `hidden` is 0, the rival held `kept` and
    all of `choices`. Otherwise it held `kept` and that many unseen cards of `choices`, and those
    that it left to later players are assumed as tempting as the one that it took. `joints` gets
    each style's weight times its chance of the pick, and `sums` their running total.
    """
    hand = kept if hidden else kept + choices
    numbered, courts = suit_states(hand, pile, live)
    whole = _hand_odds(odds, start, numbered, courts)
    scale = styles if hidden else styles / whole
    found, running, left = 0, 0.0, moves_in(choices)
    while left:
        bit = lowest(left)
        left &= left - 1
        held = copies_of(hand, bit)
        kind = load(odds, start + entry_of(numbered, courts, bit))
        if hidden:
            more_numbered, more_courts = suit_states(hand + (1 << bit), pile, live)
            more = load(odds, start + entry_of(more_numbered, more_courts, bit))
            rivals = (whole - kind) * spread(held + 1) + more * spread(held + hidden)
            joint = scale * (more / rivals) * spread(copies_of(choices, bit))
        else:
            joint = scale * kind * spread(np.float32(copies_of(choices, bit)) / np.float32(held))
        store(joints, found, joint)
        running += total(joint)
        sums[np.uint64(found)], moves[np.uint64(found)] = running, 1 << bit
        found += 1
    return found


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
    game: tuple[int, int, int],
    prior: np.ndarray,
    odds: np.ndarray,
    particles: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(particles,) weights, (particles, columns) tallies and (particles, players, styles)."""
    players, hand_size, deck = game
    now = picks.shape[1]
    weights = np.ones(particles)
    tallies = np.zeros((particles, _TAKEN + 1), np.int64)
    styles = np.empty((particles, players, WIDTH), np.float32)
    for particle in range(particles):
        tallies[particle, POOL] = tally(deck & ~seen_cards(hands, row))
        for place in range(players):
            store(styles, particle * players + place, load(prior, place))
    joints, sums, moves = np.empty((20, WIDTH), np.float32), np.empty(20), np.empty(20, np.int64)
    unpicked = tally(deck)
    for turn in range(now):
        # From the right, so that a seat is done with its hand before the next one replaces it.
        for place in range(players - 1, max(turn + players - now, 1) - 1, -1):
            kept = tally(hands[row, turn + players - place])
            hidden = players - place if turn < place else 0
            lost = tally(lost_from(hands, picks, row, turn - 1, players)) if turn else 0
            mass = squares = 0.0
            for index in range(particles):
                particle, own = np.uint64(index), index * players + place
                pool = tallies[particle, POOL]
                owed = lost if place == 1 else tallies[particle, _OWED + place - 1]
                live = unpicked - tallies[particle, _TAKEN] - (pool if turn >= players - 1 else 0)
                found = _candidates(
                    odds,
                    (hand_size - turn) * ENTRIES,
                    load(styles, own),
                    kept,
                    pool if hidden else owed,
                    tallies[particle, place],
                    live,
                    hidden,
                    joints,
                    sums,
                    moves,
                )
                state, draw = random_unit(state)
                evidence, chosen = sums[found - 1], 0
                for option in range(found - 1):
                    chosen += sums[option] <= draw * evidence
                move = moves[chosen]
                store(styles, own, _settled(load(joints, chosen)))
                tallies[particle, place] += move
                tallies[particle, _TAKEN] += move
                if hidden:
                    tallies[particle, POOL] = pool - move
                else:
                    tallies[particle, _OWED + place] = owed - move
                weight = weights[particle] = weights[particle] * evidence
                mass += weight
                squares += weight * weight
            for index in range(particles):
                weights[index] *= particles / mass
            if 2 * mass * mass < particles * squares:
                state, draw = random_unit(state)
                tallies, styles = _resample(draw, weights, tallies, styles)
                weights[:] = 1.0
        unpicked -= tally(1 << picks[row, turn])
    return weights, tallies, styles
