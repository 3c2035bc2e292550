"""The top rung of the ladder: Monte Carlo search over worlds that agree with the view."""

import math

import numpy as np

from cascade_env.bots.search.lanes import WIDTH
from cascade_env.bots.search.particles import infer, styles_so_far
from cascade_env.bots.search.playouts import HANDS, PILES, draw_positions, play_on
from cascade_env.bots.search.styles import EXPERT, RANKS_PER_LOGIT, style_arrays
from cascade_env.bots.search.tallies import (
    ENTRIES,
    entry_of,
    moves_in,
    some_cards,
    suit_states,
)
from cascade_env.engine.bits import choose_from, count, lowest, nth, tally
from cascade_env.engine.dealing import substream
from cascade_env.engine.history import check_view, game_of
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.policy import Traits
from cascade_env.engine.view import View
from cascade_env.engine.winning import match_temperature, threats_at, write_chances
from cascade_env.engine.worlds import draw_keys
from cascade_env.errors import InputError, check_int
from cascade_env.game.cards import KIND_CARDS, KIND_OF
from cascade_env.game.rules import TABLE_SIZES, Game, Rules

DEFAULT_SAMPLES, MAX_SAMPLES = 8192, 100_000
#: Each stage doubles the worlds played, from at least _FIRST_STAGE, and drops the picks that
#: trail the best by _DOUBT standard errors, or could not beat it by _TRIFLE points a world.
_FIRST_STAGE, _DOUBT, _TRIFLE = 64, 2.2, 0.03
#: A pick starts with this many points in one world for each logit that the expert gives it.
_PRIOR_POINTS = 10.0
#: How many finished rounds are read for the rivals' styles.
_ROUNDS_READ = 3


class SearchBot:
    """Plays its picks to the round's end in up to `samples` worlds, and goes for the match's win.

    The time per pick is at most proportional to `samples`. Nothing depends on a clock.
    """

    traits = Traits(mixes_seats=True, merges_kinds=True, searches=True)

    def __init__(self, samples: int = DEFAULT_SAMPLES) -> None:
        self.samples = check_int("search's samples", samples, 1, MAX_SAMPLES)

    def check_rules(self, rules: Rules) -> None:
        if rules.num_players not in TABLE_SIZES:
            raise InputError(
                "The bot search has models of three to six players only. For two, use heuristic "
                "or guided:heuristic."
            )

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        check_view(view)
        self.check_rules(view.rules)
        view.require_pick()
        keys, best = draw_keys(rng, len(view)), view.hand
        size = view.rules.hand_size - view.turn
        if size > 1:
            odds, ranks, noise = style_arrays(view.num_players)
            temperature = match_temperature(view, 0.6 + size / 8)
            shared = view.hands, view.picks, game_of(view), odds, ranks.ravel(), noise, temperature
            past = view.recent(_ROUNDS_READ)
            for row, key in enumerate(keys):  # in Python, so that Ctrl-C is heard
                styles = styles_so_far(past.hands[row], past.picks[row], past.piles[row], odds)
                best[row] = _search(key, row, styles, view.totals[row], self.samples, *shared)
        return choose_from(best, rng.random(len(view)))


@inline
def _standard_error(first: np.ndarray, second: np.ndarray, worlds: int) -> float:
    """Of the sum of paired differences."""
    gap = squares = 0.0
    for world in range(worlds):
        difference = first[world] - second[world]
        gap += difference
        squares += difference * difference
    return math.sqrt(max(squares - gap * gap / worlds, 0.0))


@kernel
def _search(
    key: int,
    row: int,
    styles: np.ndarray,
    totals: np.ndarray,
    samples: int,
    hands: np.ndarray,
    picks: np.ndarray,
    game: Game,
    odds: np.ndarray,
    ranks: np.ndarray,
    noise: np.ndarray,
    temperature: float,
) -> int:
    """The cards of the best kind, by a race in which all kinds meet the same worlds and noise."""
    now, hand_size = picks.shape[1], game.hand_size
    hand = hands[row, now]
    racing = moves = moves_in(tally(hand))
    kinds = count(moves)
    if kinds == 1:
        return hand
    stream = substream(np.uint64(key), 0)
    particles = min(samples, 64) + samples * (game.players - 2) // 32  # more seats hide more picks
    belief = infer(stream, hands, picks, row, game, styles, odds, particles)
    chances, values = np.empty((kinds, samples)), np.zeros(kinds)
    threats, done, best, point = threats_at(temperature), 0, 0, 0.0
    while done < samples and count(racing) > 1:
        worlds = min(max(done, _FIRST_STAGE, samples // 64), samples - done)
        stream = substream(np.uint64(key), 1 + done)
        positions = draw_positions(stream, hands, picks, row, game, belief, ranks, noise, worlds)
        openness = 0.0
        for kind in range(kinds):
            move = 1 << nth(moves, kind)
            if racing & move:
                scores = play_on(positions, now, hand_size, move, ranks, noise)
                openness += write_chances(scores, totals, threats, chances[kind, done:])
                values[kind] += chances[kind, done : done + worlds].sum()
        if not done:
            point = openness / (kinds * worlds * temperature)  # what one point adds to the chance
            live = positions[0, HANDS].sum()
            numbered, courts = suit_states(tally(hand), positions[0, PILES, 0], live)
            for kind in range(kinds):
                entry = (hand_size - now) * ENTRIES + entry_of(numbered, courts, nth(moves, kind))
                logit = ranks[entry * WIDTH + EXPERT] / RANKS_PER_LOGIT
                values[kind] += _PRIOR_POINTS * point * logit
        done += worlds
        best = int(values.argmax())
        for kind in range(kinds):
            move = 1 << nth(moves, kind)
            if racing & move and kind != best:
                hope = _DOUBT * _standard_error(chances[kind], chances[best], done)
                if values[kind] + hope <= values[best] + _TRIFLE * point * done:
                    racing, values[kind] = racing - move, -np.inf
    return hand & KIND_CARDS[KIND_OF[lowest(some_cards(1 << nth(moves, best)))]]
