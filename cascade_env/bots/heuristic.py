"""The third rung of the ladder: a weighted sum of what a thoughtful player looks at."""

import functools
import json
from pathlib import Path

import numpy as np

from cascade_env.bots.base import SCRIPTED, ScriptedBot
from cascade_env.bots.terms import NUM_GROUPS, NUM_TERMS, TERMS, describe, make_scratch
from cascade_env.engine.history import check_round, game_of
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.view import View
from cascade_env.game.rules import Game, Rules

#: Written by tools/tune_heuristic.py: table size -> group -> term -> [first turn, last turn].
WEIGHTS_FILE = Path(__file__).with_name("heuristic.json")


class HeuristicBot(ScriptedBot):
    """Remembers the hands, counts what can come back, and takes the card that weighs most."""

    traits = SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        check_round(view)
        weights = weights_by_size(view.num_players)[view.rules.hand_size - view.turn]
        return _heuristic(view.hands, view.picks, game_of(view), weights)


def earliness(players: int) -> np.ndarray:
    """By cards in hand: 1 for a full hand of the full deck, down to 0 for the last card."""
    full = Rules(players).hand_size
    return (np.arange(full + 1) - 1) / (full - 1)


def blend(weights: np.ndarray, players: int) -> np.ndarray:
    """(groups, terms, 2) weights for the first and last turn -> (cards in hand, groups, terms)."""
    early = earliness(players)[:, None, None]
    return early * weights[..., 0] + (1 - early) * weights[..., 1]


@functools.cache
def weights_by_size(players: int) -> np.ndarray:
    """(cards in hand, groups, terms) the tuned weights for a table size."""
    named = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))[str(players)]
    weights = np.zeros((NUM_GROUPS, NUM_TERMS, 2))
    for group, (name, terms) in enumerate(TERMS.items()):
        weights[group, : len(terms)] = [named[name][term] for term in terms]
    return blend(weights, players)


@inline
def weigh(options: np.ndarray, terms: np.ndarray, option: int, weights: np.ndarray) -> float:
    """The worth of one option that `describe` listed, under (groups, terms) weights."""
    row, group = np.uint64(option), np.uint64(options[option, 1])
    even = odd = 0.0
    for term in range(0, NUM_TERMS, 2):
        even += terms[row, term] * weights[group, term]
        odd += terms[row, term + 1] * weights[group, term + 1]
    return even + odd


@inline
def heaviest(options: np.ndarray, terms: np.ndarray, found: int, weights: np.ndarray) -> int:
    """The cards of the options that weigh most."""
    best, most = 0, -np.inf
    for option in range(found):
        worth, cards = weigh(options, terms, option, weights), options[option, 0]
        best = cards if worth > most else best | cards if worth == most else best
        most = max(most, worth)
    return best


@kernel
def _heuristic(hands: np.ndarray, picks: np.ndarray, game: Game, weights: np.ndarray) -> np.ndarray:
    out = np.empty(len(hands), np.int64)
    options, terms, places, odds = make_scratch()
    for row in range(len(hands)):
        found = describe(hands, picks, row, picks.shape[1], game, options, terms, places, odds)
        out[row] = heaviest(options, terms, found, weights)
    return out
