"""The kernels of the belief's particle filter. Seats are counted from the searcher, leftwards.

They return plain tuples: Numba crashes if Ctrl-C arrives while it makes a named one.
"""

from typing import NamedTuple

import numpy as np

from cascade_env.engine.bits import count, int64, lowest
from cascade_env.engine.dealing import random_unit, substream
from cascade_env.engine.jit import inline, kernel
from cascade_env.search.keys import key_after, kind_in
from cascade_env.search.suspects import Posterior

#: Guesses with less than this share of a game's weight are thinned even where there is room.
_NEGLIGIBLE = 1e-5


class Particles(NamedTuple):
    """N weighted guesses at the hidden part of a round, in the order of their games."""

    #: (N,) the game of each.
    games: np.ndarray
    #: (N,) weights, which sum to 1 in each game.
    weights: np.ndarray
    #: (N, players, hand_size + 1) card sets held, where known or guessed; otherwise empty.
    hands: np.ndarray
    #: (N, players, hand_size) int8 cards picked, likewise.
    picks: np.ndarray
    #: (N,) the cards that the searcher has not seen, and that no guess has placed.
    pool: np.ndarray
    #: (N, players) each rival's key after its last guessed pick.
    keys: np.ndarray
    #: Who the rivals are, given these picks.
    posterior: Posterior


class Guesses(NamedTuple):
    """Ways to extend particles by one more pick of one rival."""

    parents: np.ndarray
    cards: np.ndarray
    #: The hand that the card is picked from.
    hands: np.ndarray
    #: The rival's key as it holds that hand.
    keys: np.ndarray
    weights: np.ndarray


@kernel
def guess_picks(
    particles: Particles, seat: int, turn: int, shown: np.ndarray, merged: bool
) -> tuple[np.ndarray, ...]:
    """Every card, or every kind, that `seat` may have picked. Its pile is within `shown[game]`.

    A hand that the searcher has held is followed forwards, and lost what did not come back. Any
    other is followed backwards from where it was next seen, and had one more card of the pool.
    """
    hands, picks = particles.hands, particles.picks
    players, size = picks.shape[1:]
    room = 0
    for pool in particles.pool:
        room += count(pool) if turn < seat else size
    parents, cards, held, keys = np.empty((4, room), np.int64)
    weights, found = np.empty(room), 0
    for parent in range(len(hands)):
        if turn < seat:
            hand, left = hands[parent, (seat + 1) % players, turn + 1], particles.pool[parent]
        else:
            picked = 1 << int64(picks[parent, seat - 1, turn - 1])
            hand = hands[parent, seat - 1, turn - 1] ^ picked
            left = hand & ~hands[parent, 0, min(turn - seat + players, size)]
        left &= shown[particles.games[parent], seat]
        while left:
            card = lowest(left)
            alike = kind_in(left, card) if merged else 1 << card
            left ^= alike
            parents[found], cards[found], held[found] = parent, card, hand | (1 << card)
            keys[found] = key_after(particles.keys[parent, seat], held[found], merged)
            weights[found] = particles.weights[parent] * count(alike)
            found += 1
    return parents[:found], cards[:found], held[:found], keys[:found], weights[:found]


@kernel
def histories(
    particles: Particles, guesses: Guesses, rows: np.ndarray, seat: int, turn: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `hands` and `picks` of the rival's view in these guesses."""
    hands, picks = np.empty((len(rows), turn + 1), np.int64), np.empty((len(rows), turn), np.int64)
    for index, row in enumerate(rows):
        parent = guesses.parents[row]
        for past in range(turn):
            hands[index, past] = particles.hands[parent, seat, past]
            picks[index, past] = particles.picks[parent, seat, past]
        hands[index, turn] = guesses.hands[row]
    return hands, picks


@inline
def _threshold(weights: np.ndarray, first: int, last: int, most: int) -> float:
    """The least `c` at which keeping each with chance `weight / c` keeps at most `most`."""
    threshold, sure = 1 / most, 0
    while True:
        rest, above = 0.0, 0
        for row in range(first, last):
            above += weights[row] >= threshold
            rest += weights[row] if weights[row] < threshold else 0.0
        if above <= sure or above >= most or threshold <= _NEGLIGIBLE:
            return max(threshold, _NEGLIGIBLE)
        threshold, sure = rest / (most - above), above


@kernel
def thin(
    weights: np.ndarray, games: np.ndarray, most: int, streams: np.ndarray, step: int
) -> np.ndarray:
    """The rows to keep, at most `most` a game. Their weights are corrected and normalised.

    This is the resampling of Fearnhead and Clifford (2003). It keeps the heavy rows as they are
    and repeats none, so with room for all it is exact.
    """
    kept, found, first = np.empty(len(weights), np.int64), 0, 0
    while first < len(weights):
        last = first
        while last < len(weights) and games[last] == games[first]:
            last += 1
        weights[first:last] /= weights[first:last].sum()
        threshold, start, total = _threshold(weights, first, last, most), found, 0.0
        passed = random_unit(substream(np.uint64(streams[games[first]]), step))[1]
        for row in range(first, last):
            passed += min(weights[row] / threshold, 1.0)
            if passed >= 1 or (row == last - 1 and found == start):
                passed -= 1
                kept[found], weights[row] = row, max(weights[row], threshold)
                found, total = found + 1, total + weights[row]
        weights[first:last] /= total
        first = last
    return kept[:found]


@kernel
def extend(
    particles: Particles, guesses: Guesses, kept: np.ndarray, seat: int, turn: int, merged: bool
) -> tuple[np.ndarray, ...]:
    """The particles that the `kept` guesses make, but for their posterior."""
    parents = guesses.parents[kept]
    hands, picks, keys = particles.hands[parents], particles.picks[parents], particles.keys[parents]
    pool = particles.pool[parents]
    for child, guess in enumerate(kept):
        card = guesses.cards[guess]
        hands[child, seat, turn], picks[child, seat, turn] = guesses.hands[guess], card
        keys[child, seat] = key_after(guesses.keys[guess], 1 << card, merged)
        pool[child] &= ~(1 << card)
    return particles.games[parents], guesses.weights[kept], hands, picks, pool, keys


@inline
def _choose(chances: np.ndarray, uniform: float) -> int:
    passed, chosen = 0.0, 0
    for index in range(len(chances)):
        chosen = index if chances[index] > 0 and passed <= uniform else chosen
        passed += chances[index]
    return chosen


@kernel
def draw(
    particles: Particles, suspects: np.ndarray, games: np.ndarray, streams: np.ndarray, worlds: int
) -> tuple[np.ndarray, np.ndarray]:
    """For `worlds` worlds of each of the rising `games`: a particle, and a model for each rival."""
    players, (chances, alike) = particles.keys.shape[1], particles.posterior
    chosen = np.empty(len(streams) * worlds, np.int64)
    who, first = np.zeros((len(chosen), players), np.int64), 0
    for place, game in enumerate(games):
        while particles.games[first] != game:
            first += 1
        state, offset = random_unit(substream(np.uint64(streams[place]), 0))
        particle, passed = first, particles.weights[first]
        for world in range(place * worlds, (place + 1) * worlds):
            target = (world % worlds + offset) / worlds
            while passed <= target and particle + 1 < len(particles.games):
                if particles.games[particle + 1] != game:
                    break
                particle += 1
                passed += particles.weights[particle]
            chosen[world] = particle
            state, uniform = random_unit(state)
            is_one = uniform < alike[particle]
            for seat in range(1, players):
                if seat == 1 or not is_one:
                    state, uniform = random_unit(state)
                row = 0 if is_one else seat
                who[world, seat] = suspects[game, row, _choose(chances[particle, row], uniform)]
    return chosen, who
