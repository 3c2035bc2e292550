"""From a policy to a strategy, and from there to a merged tree where that changes nothing."""

import numpy as np
from tqdm import tqdm

from cascade_env.engine.asking import ask_probabilities
from cascade_env.engine.bits import count, lowest
from cascade_env.engine.jit import kernel
from cascade_env.engine.policy import Policy
from cascade_env.engine.view import View
from cascade_env.exact.tree import Index, Tree, sequence_of, spans, state_after

#: Chances that differ by no more than this count as equal: a network rounds in single precision.
TOLERANCE = 1e-5
_BATCH = 2048


def read_strategy(policy: Policy, name: str, tree: Tree, progress: bool) -> np.ndarray:
    """Ask `policy` in every state of an unmerged tree that its own picks can lead to.

    The strategy is zero in the other states.
    """
    strategy = np.zeros(tree.num_sequences)
    strategy[0] = 1
    first, card = tree.index.first, np.bitwise_count(tree.index.group - 1)  # each group is one card
    for turn, level in enumerate(tree.turns):
        reached = level.start + np.flatnonzero(strategy[tree.parent[level]])
        starts = range(0, len(reached), _BATCH)
        hidden = None if progress else True
        for start in tqdm(starts, f"Reading turn {turn}", leave=False, disable=hidden, delay=1):
            states = reached[start : start + _BATCH]
            chances = ask_probabilities(policy, name, _view(tree, card, states, turn))
            rows, sequences = spans(first[states], first[states + 1])
            strategy[sequences] = chances[rows, card[sequences]]
    return strategy


def _view(tree: Tree, card: np.ndarray, states: np.ndarray, turn: int) -> View:
    hands = np.empty((len(states), turn + 1), np.int64)
    picks = np.empty((len(states), turn), np.int64)
    table = np.empty((len(states), turn, tree.rules.num_players * tree.rules.face_up), np.int64)
    hands[:, turn] = tree.hand[states]
    for past in reversed(range(turn)):
        table[:, past, 1:] = tree.shown[states]
        sequences = tree.parent[states]
        states = tree.owner[sequences]
        hands[:, past], picks[:, past] = tree.hand[states], card[sequences]
    table[..., :1] = picks[..., None]
    return View.first_round(tree.rules, hands, picks, table)


def merge_strategy(strategy: np.ndarray, tree: Tree, merged: Tree) -> np.ndarray | None:
    """The same strategy in the merged tree; None if it tells cards of a kind apart.

    Equal chances for each *kind* would not do: a seat that always takes its lowest heart gives
    away, by the hearts that it passes on, whether it took one.
    """
    shown = tree.shown_codes(merged.index.shown)
    lows, highs = _ranges(strategy, tree.index, tree.parent, tree.hand, shown, merged.index)
    return None if (highs - lows).max() > TOLERANCE else merged.normalise(highs)


@kernel
def _ranges(
    strategy: np.ndarray,
    index: Index,
    parent: np.ndarray,
    hand: np.ndarray,
    shown: np.ndarray,
    merged: Index,
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that any one card implies for the chance of each merged pick."""
    lows, highs = np.full(len(merged.group), np.inf), np.zeros(len(merged.group))
    image = np.zeros(len(strategy), np.int32)
    for state in range(len(parent)):
        if strategy[parent[state]] == 0:
            continue
        twin = state_after(merged, image[parent[state]], hand[state], shown[state])
        for sequence in range(index.first[state], index.first[state + 1]):
            pick = image[sequence] = sequence_of(merged, twin, lowest(index.group[sequence]))
            chance = strategy[sequence] * count(hand[state] & merged.group[pick])
            lows[pick], highs[pick] = min(lows[pick], chance), max(highs[pick], chance)
    return lows, highs
