"""From particles to whole positions, and from positions to final scores. All in tallies.

Hands are listed by the turn at which seat 0 holds them, modulo the players, so they stay put while
the seats move: at `turn`, the player `place` seats to the left holds hand `turn - place`.
"""

import numpy as np

from cascade_env.bots.search.lanes import WIDTH, load, store, total
from cascade_env.bots.search.particles import POOL
from cascade_env.bots.search.styles import EXPERT, NOISE_SIZE, PRIOR, RANK_SHIFT, SHARED_PRIOR
from cascade_env.bots.search.tallies import ENTRIES, GROUPS, some_cards, suit_states
from cascade_env.engine.bits import tally
from cascade_env.engine.dealing import draw_hand, list_cards, next_random, random_unit
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import passed_on
from cascade_env.engine.scoring import score_game
from cascade_env.game.rules import Game

#: The second axis of (worlds, 4, players) positions. NOISE is where a seat's noise starts.
HANDS, PILES, STYLE, NOISE = range(4)
_INDEPENDENT = 1 - round(float(SHARED_PRIOR.sum()), 2)


@inline
def best_move(
    ranks: np.ndarray, noise: np.ndarray, start: int, offset: int, hand: int, pile: int, live: int
) -> int:
    """The move with the highest noisy rank. `ranks` is flat, and `start` sets size and style."""
    numbered, courts = suit_states(hand, pile, live)
    best = -1 << 40
    for suit in range(4):
        shift, at = 16 * suit, offset + 2 * suit
        plain = ranks[np.uint64(start + WIDTH * ((numbered >> shift) & 0xFFFF))]
        court = ranks[np.uint64(start + WIDTH * (GROUPS + ((courts >> shift) & 255)))]
        better = max(plain + noise[np.uint64(at)], court + noise[np.uint64(at + 1)])
        best = max(best, better + shift)
    return 1 << (best & ((1 << RANK_SHIFT) - 1))


@inline
def noise_at(first: int, turn: int) -> int:
    return (first + 8 * turn) & (NOISE_SIZE - 1)


@inline
def _draw_style(state: np.uint64, weights: np.ndarray, row: int) -> tuple[np.uint64, int]:
    state, draw = random_unit(state)
    target, passed, style = draw * total(load(weights, row)), 0.0, 0
    for index in range(WIDTH - 1):
        passed += weights[np.uint64(row), index]
        style += passed <= target
    return state, style


@kernel
def draw_positions(
    state: np.uint64,
    hands: np.ndarray,
    picks: np.ndarray,
    row: int,
    game: Game,
    belief: tuple[np.ndarray, np.ndarray, np.ndarray],
    ranks: np.ndarray,
    noise: np.ndarray,
    samples: int,
) -> np.ndarray:
    """(samples, 4, players) positions in which only seat 0 has yet to pick at this turn.

    Each takes a particle and a style for each rival, deals the hands never seen, and plays the
    rivals' picks of which there is no evidence yet.
    """
    players, hand_size = game.players, game.hand_size
    weights, tallies, by_seat = belief
    styles, now = by_seat.reshape(-1, WIDTH), picks.shape[1]
    shared, alike = np.empty((len(weights), WIDTH), np.float32), np.empty(len(weights))
    bounds, mass = np.empty(len(weights)), 0.0
    for particle in range(len(weights)):
        joint = load(SHARED_PRIOR, 0)
        for place in range(1, players):
            joint = joint * (load(styles, particle * players + place) / load(PRIOR, 0))
        store(shared, particle, joint)
        support = total(joint)
        alike[particle] = support / (support + _INDEPENDENT)
        mass += weights[particle] * (support + _INDEPENDENT)
        bounds[particle] = mass

    known, own = np.zeros(players, np.int64), 0
    for turn in range(now):
        known[turn % players] = tally(passed_on(hands, picks, row, turn))
        own += tally(1 << picks[row, turn])
    known[now % players] = tally(hands[row, now])

    positions = np.empty((samples, 4, players), np.int64)
    stock = np.empty(64, np.int8)
    for world in range(samples):
        state, draw = random_unit(state)
        particle = min(np.searchsorted(bounds, draw * mass), len(bounds) - 1)
        state, draw = random_unit(state)
        same, style = draw < alike[particle], 0
        if same:
            state, style = _draw_style(state, shared, particle)
        for place in range(players):
            if place and not same:
                state, style = _draw_style(state, styles, particle * players + place)
            state, bits = next_random(state)
            positions[world, HANDS, place] = known[place]
            positions[world, PILES, place] = tallies[particle, place] if place else own
            positions[world, STYLE, place] = style
            positions[world, NOISE, place] = np.int64(bits >> np.uint64(32))
        if now + 1 < players:
            left = list_cards(some_cards(tallies[particle, POOL]), stock)
            for index in range(now + 1, players):
                state, cards = draw_hand(state, stock, left, hand_size)
                positions[world, HANDS, index] = tally(cards)
                left -= hand_size
        for turn in range(max(now - players + 2, 0), now + 1):
            live = 0
            for index in range(players):
                live += positions[world, HANDS, index]
            index = turn % players
            for place in range(1, turn + players - now):
                index = index - 1 if index else players - 1
                move = best_move(
                    ranks,
                    noise,
                    (hand_size - turn) * ENTRIES * WIDTH + positions[world, STYLE, place],
                    noise_at(positions[world, NOISE, place], turn),
                    positions[world, HANDS, index],
                    positions[world, PILES, place],
                    live,
                )
                positions[world, HANDS, index] -= move
                positions[world, PILES, place] += move
    return positions


@kernel
def play_on(
    positions: np.ndarray,
    now: int,
    hand_size: int,
    move: int,
    ranks: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """(worlds, players) round scores if seat 0 makes `move` and then the expert's best picks."""
    worlds, _, players = positions.shape
    hands, piles = positions[:, HANDS].copy(), positions[:, PILES].copy()
    live, now_live = np.zeros(worlds, np.int64), np.empty(worlds, np.int64)
    for world in range(worlds):
        hands[world, now % players] -= move
        piles[world, 0] += move
        for index in range(players):
            live[world] += hands[world, index]
    for turn in range(now + 1, hand_size - 1):
        start = (hand_size - turn) * ENTRIES * WIDTH
        for world in range(worlds):
            now_live[world] = live[world]
        for seat in range(players):
            place, held = np.uint64(seat), np.uint64((turn - seat) % players)
            for world in range(worlds):
                hand, pile = hands[world, held], piles[world, place]
                style = positions[world, STYLE, place] if seat else EXPERT
                offset = noise_at(positions[world, NOISE, place], turn) if seat else NOISE_SIZE + 8
                taken = best_move(ranks, noise, start + style, offset, hand, pile, now_live[world])
                hands[world, held], piles[world, place] = hand - taken, pile + taken
                live[world] -= taken
    for seat in range(players):
        held = np.uint64((hand_size - 1 - seat) % players)
        for world in range(worlds):
            piles[world, seat] = some_cards(piles[world, seat] + hands[world, held])
    scores = np.empty((worlds, players), np.int64)
    for world in range(worlds):
        score_game(piles, world, scores)
    return scores
