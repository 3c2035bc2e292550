"""The search's sixteen models of a player, as arrays of logits (see `tallies`)."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env.bots.search.tallies import ENTRIES, GROUPS, SINGLES
from cascade_env.engine.scoring import own_points_of
from cascade_env.game.cards import JACK, SUITS

#: Written by tools/fit_styles.py: for each table size, (2, cards in hand, ENTRIES) logits in
#: quarters. The first imitate `heuristic`; the second went on from there by policy gradient.
FITTED_FILE = Path(__file__).with_name("styles.npz")

#: Each style, and the belief in it before any card is seen, in percent. "careful" is the imitation
#: of `heuristic` and "expert" the improvement on it. The rest are their average: less sure of
#: itself, or with a taste of its own.
STYLES = {
    "random": 5,
    "greedy": 12,
    "clubs": 2,
    "diamonds": 2,
    "hearts": 2,
    "spades": 3,
    "faces": 2,
    "careful": 18,
    "expert": 15,
    "loose": 11,
    "likes clubs": 5,
    "likes diamonds": 5,
    "likes spades": 5,
    "likes faces": 5,
    "shuns diamonds": 3,
    "shuns spades": 5,
}
PRIOR = (np.array(list(STYLES.values())) / 100).astype(np.float32)
EXPERT = list(STYLES).index("expert")
#: Tables often seat copies of one player. These are the prior chances that all rivals share each
#: style; the rest of the prior is on rivals whose styles are independent.
_SHARED = {"random": 3, "greedy": 6, "careful": 20, "expert": 8, "loose": 2}
SHARED_PRIOR = np.array([_SHARED.get(style, 1) / 100 for style in STYLES], np.float32)

#: A rank is a logit in eighths, shifted left to leave room for the bit of a move.
_UNIT, RANK_SHIFT = 8, 6
RANKS_PER_LOGIT = _UNIT << RANK_SHIFT
NOISE_SIZE = 1 << 12


class StyleArrays(NamedTuple):
    #: (cards in hand, ENTRIES, styles) float32 exponentials of the logits; 0 if not in hand.
    odds: np.ndarray
    #: (cards in hand, ENTRIES, styles) int32 ranks. A group of courts has its best one's bit.
    ranks: np.ndarray
    #: (NOISE_SIZE + 8,) int32 Gumbel noise for ranks, then 8 zeros.
    noise: np.ndarray


def entry_facts() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each entry: its suit (4 for courts), its copies in hand, and the points gained by one."""
    suits, copies, gains = np.full(ENTRIES, 4), np.zeros(ENTRIES, int), np.zeros(ENTRIES, int)
    entry = np.arange(GROUPS, dtype=np.int64)
    suit, own = entry // 1000, entry // 100 % 10
    suits[:GROUPS], copies[:GROUPS] = suit, entry // 10 % 10
    pile, card = ((1 << own) - 1) << (13 * suit), (own < 9).astype(np.int64) << (own + 13 * suit)
    gains[:GROUPS] = own_points_of(pile | card) - own_points_of(pile)
    state, rank = np.divmod(np.arange(ENTRIES - SINGLES, dtype=np.int64), 4)
    copies[SINGLES:] = (((state >> 4) & state) >> rank) & 1
    pile = ((state >> 4) & ~state) << JACK
    gains[SINGLES:] = own_points_of(pile | (1 << (rank + JACK))) - own_points_of(pile)
    return suits, copies, gains


def _logits(careful: np.ndarray, expert: np.ndarray) -> np.ndarray:
    """(cards in hand, ENTRIES, styles), and very low for what is not in hand."""
    suits, copies, gains = entry_facts()
    uniform = np.log(np.maximum(copies, 1))
    greedy = 3 * np.minimum(gains, 12) + uniform
    aces = (np.arange(ENTRIES) - SINGLES) % 4 == 3
    average = (careful + expert) / 2
    logits = {"random": uniform, "greedy": greedy, "careful": careful, "expert": expert}
    logits["loose"] = average / 2
    for suit, name in enumerate((*SUITS, "faces")):
        chased = 42 if suit < 4 else 38 + np.minimum(2 * gains + 7 * aces, 22)
        logits[name] = np.where(suits == suit, chased, greedy)
        logits[f"likes {name}"] = 0.75 * average + 2.5 * (suits == suit)
        logits[f"shuns {name}"] = 0.75 * average - 2.5 * (suits == suit)
    stacked = np.stack(np.broadcast_arrays(*(logits[name] for name in STYLES)), axis=-1)
    return np.where(copies[:, None] > 0, stacked, -np.inf)


@functools.cache
def style_arrays(players: int) -> StyleArrays:
    """The arrays for a table size, which callers share and must not change."""
    with np.load(FITTED_FILE) as stored:
        return make_arrays(*stored[str(players)] / 4)


def make_arrays(careful: np.ndarray, expert: np.ndarray) -> StyleArrays:
    logits = _logits(careful, expert)
    odds = np.exp(logits)
    by_state = len(odds), SINGLES - GROUPS, 4, len(STYLES)
    odds[:, GROUPS:SINGLES] = odds[:, SINGLES:].reshape(by_state).sum(2)
    ranks = np.rint(_UNIT * np.log(np.maximum(odds, 1e-200))).astype(np.int32) << RANK_SHIFT
    ranks[:, GROUPS:SINGLES] += 4 + logits[:, SINGLES:].reshape(by_state).argmax(2)
    draws = derive_rng(0, "search noise").random(NOISE_SIZE + 8)
    noise = np.rint(-_UNIT * np.log(-np.log(draws))).astype(np.int32) << RANK_SHIFT
    return StyleArrays(odds.astype(np.float32), ranks, np.append(noise, np.zeros(8, np.int32)))
