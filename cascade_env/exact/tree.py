"""Everything that one seat can know and do in a round.

A *state* is an information state: the hands held so far and the picks made from them. A
*sequence* is a state and a pick from its hand; sequence 0 is the empty one before the deal. A
*strategy* holds, for each sequence, the chance of its last pick. The forced pick that ends a
round is left out. In a merged tree, cards of one kind are one pick, and hands that hold the same
kinds are one hand.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from cascade_env._support.resources import check_memory
from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.exact.size import card_groups, count_states
from cascade_env.game.cards import cards_in
from cascade_env.game.rules import Rules

_PEAK_BYTES_PER_STATE = 200


class Index(NamedTuple):
    """The arrays by which kernels move through a tree."""

    #: (64,) what each card adds to a hand's code. Hands with equal codes are one hand.
    worth: np.ndarray
    #: (states,) the code of each state's hand, rising among the states that share a parent.
    code: np.ndarray
    #: States `below[q]` to `below[q + 1]` follow sequence `q`.
    below: np.ndarray
    #: Sequences `first[s]` to `first[s + 1]` are the picks of state `s`.
    first: np.ndarray
    #: (sequences,) the group of cards that each sequence's last pick takes from, as a card set.
    group: np.ndarray


class Tree:
    """States and sequences, numbered turn by turn. The rules must have passed `check_size`."""

    def __init__(self, rules: Rules, merged: bool) -> None:
        needed = _PEAK_BYTES_PER_STATE * count_states(rules)
        check_memory(needed, "Solving this game", "Use a smaller deck.")
        self.rules, self.merged = rules, merged
        self._groups = card_groups(rules, merged)
        sizes = [group.bit_count() + 1 for group in self._groups]
        self._worth = np.full(64, math.prod(sizes))  # a card from outside the deck fits no code
        for place, group in enumerate(self._groups):
            self._worth[cards_in(group)] = math.prod(sizes[:place])

        #: The states of each turn.
        self.turns: list[slice] = []
        parents, hands, owners, groups = [], [], [np.zeros(1, np.int32)], [np.zeros(1, np.int64)]
        seen, states, sequences = np.zeros(1, np.int64), 0, 0
        for turn in range(max(rules.hand_size - 1, 1)):
            rows, held, _ = self.draw(seen, rules.hand_size - turn)
            owner, chosen = np.stack([(held & cards) != 0 for cards in self._groups], 1).nonzero()
            parents.append((sequences + rows).astype(np.int32))
            hands.append(held)
            owners.append((states + owner).astype(np.int32))
            groups.append(np.array(self._groups)[chosen])
            self.turns.append(slice(states, states + len(held)))
            states, sequences = states + len(held), sequences + len(seen)
            seen = (seen[rows] | held)[owner]
        #: (states,) the sequence that leads to each state, and a hand that stands for it.
        self.parent, self.hand = np.concatenate(parents), np.concatenate(hands)
        #: (sequences,) the state that each sequence picks in.
        self.owner = np.concatenate(owners)
        self.index = Index(
            self._worth,
            _codes(self._worth, self.hand),
            np.searchsorted(self.parent, np.arange(sequences + 1, dtype=np.int32)),
            1 + np.searchsorted(self.owner[1:], np.arange(states + 1, dtype=np.int32)),
            np.concatenate(groups),
        )

    @property
    def num_states(self) -> int:
        return len(self.parent)

    @property
    def num_sequences(self) -> int:
        return len(self.owner)

    def draw(self, seen: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every distinct hand of `size` cards outside each of the card sets `seen`.

        Returns each hand's row in `seen`, the hand, and the number of real hands it stands for.
        """
        distinct, which = np.unique(seen, return_inverse=True)
        lists = [self._hands_outside(cards, size) for cards in distinct.tolist()]
        bounds = np.cumsum([0, *map(len, lists)])
        rows, places = spans(bounds[which], bounds[which + 1])
        hands, ways = np.concatenate(lists).T
        return rows, hands[places], ways[places]

    def _hands_outside(self, seen: int, size: int) -> np.ndarray:
        """(hands, 2) card sets and their multiplicities, in the order of their codes."""
        stocks = [cards_in(group & ~seen) for group in self._groups]
        labels = [place for place, stock in enumerate(stocks) for _ in stock]
        found = []
        for chosen in set(itertools.combinations(labels, size)):
            taken = [(stocks[place], chosen.count(place)) for place in set(chosen)]
            hand = sum(1 << card for stock, number in taken for card in stock[:number])
            found.append((hand, math.prod(math.comb(len(stock), n) for stock, n in taken)))
        table = np.array(found, np.int64)
        return table[_codes(self._worth, table[:, 0].copy()).argsort()]

    def picks_in(self, states: slice) -> slice:
        """The sequences of a run of states."""
        return slice(self.index.first[states.start], self.index.first[states.stop])

    def reach(self, strategy: np.ndarray) -> np.ndarray:
        """(sequences,) the chance that a seat makes all picks of a sequence, given its hands."""
        reach = np.ones(self.num_sequences)
        for picks in map(self.picks_in, self.turns):
            reach[picks] = reach[self.parent[self.owner[picks]]] * strategy[picks]
        return reach

    def normalise(self, weights: np.ndarray) -> np.ndarray:
        """The strategy in proportion to (sequences,) weights; uniform where a state has none."""
        starts = self.index.first[:-1]
        weights = np.where((np.add.reduceat(weights, starts) > 0)[self.owner], weights, 1.0)
        return weights / np.add.reduceat(weights, starts)[self.owner]

    def back_up(
        self, payoffs: np.ndarray, strategy: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counterfactual values of all sequences and all states, from those of the last picks.

        The seat follows `strategy`, or else plays its best. Sequence 0 gets the game's value.
        """
        of_pick, of_state = payoffs.copy(), np.empty(self.num_states)
        for states in reversed(self.turns):
            picks = self.picks_in(states)
            starts = self.index.first[states] - picks.start
            if strategy is None:
                of_state[states] = np.maximum.reduceat(of_pick[picks], starts)
            else:
                of_state[states] = np.add.reduceat(of_pick[picks] * strategy[picks], starts)
            np.add.at(of_pick, self.parent[states], of_state[states])
        return of_pick, of_state


def spans(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the ranges from `starts` to `stops` in a row: each member's range, and the member."""
    lengths = stops - starts
    rows = np.repeat(np.arange(len(starts)), lengths)
    return rows, np.arange(len(rows)) + (stops - lengths.cumsum())[rows]


@inline
def _code(worth: np.ndarray, hand: int) -> int:
    code = 0
    while hand:
        code += worth[lowest(hand)]
        hand &= hand - 1
    return code


@kernel
def _codes(worth: np.ndarray, hands: np.ndarray) -> np.ndarray:
    out = np.empty(len(hands), np.int64)
    for row in range(len(hands)):
        out[row] = _code(worth, hands[row])
    return out


@inline
def state_after(index: Index, sequence: int, hand: int) -> int:
    """The state in which `hand` arrives after `sequence`; -1 if it cannot."""
    code = _code(index.worth, hand)
    low, high = index.below[sequence], index.below[sequence + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if index.code[middle] < code:
            low = middle + 1
        else:
            high = middle
    return low if index.code[low] == code else -1


@inline
def sequence_of(index: Index, state: int, card: int) -> int:
    """The sequence that picks `card`, one of 0 to 51, in `state`; -1 if there is none."""
    for sequence in range(index.first[state], index.first[state + 1]):
        if (index.group[sequence] >> card) & 1:
            return sequence
    return -1
