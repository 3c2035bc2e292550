"""Everything that one seat can know and do in a round.

A *state* is an information state: the hands held so far, the picks made from them, and in a
face-up game the opponents' picks. A *sequence* is a state and a pick from its hand; sequence 0 is
the empty one before the deal. A *strategy* holds, for each sequence, the chance of its last pick.
The forced pick that ends a round is left out. In a merged tree, cards of one kind are one pick, and
hands that hold the same kinds are one hand.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from cascade_env._support.resources import check_memory
from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import left_of
from cascade_env.exact.size import card_groups, count_states
from cascade_env.game.cards import cards_in
from cascade_env.game.rules import Rules

_PEAK_BYTES_PER_STATE = 240


class Index(NamedTuple):
    """The arrays by which kernels move through a tree."""

    #: (64,) what each card adds to a hand's code. Hands with equal codes are one hand.
    worth: np.ndarray
    #: (opponents, 64) what each one's last pick adds to a state's code; no rows if face down.
    shown: np.ndarray
    #: (states,) the code of each state, rising among the states that share a parent.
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
        self._worth, shown = _worths(rules, self._groups)

        #: The states of each turn.
        self.turns: list[slice] = []
        parents, hands, picks = [], [], []
        owners, groups = [np.zeros(1, np.int32)], [np.zeros(1, np.int64)]
        # For each sequence so far: the cards seen, and each seat's hand as it was last seen.
        seen, table = np.zeros(1, np.int64), np.zeros((1, rules.num_players), np.int64)
        states = sequences = 0
        for turn in range(turns := max(rules.hand_size - 1, 1)):
            earlier = len(seen)
            rows, seen, table, last_picks = self._arrivals(seen, table, turn)
            held = table[:, 0].copy()
            owner, chosen = np.stack([(held & cards) != 0 for cards in self._groups], 1).nonzero()
            parents.append((sequences + rows).astype(np.int32))
            hands.append(held)
            picks.append(last_picks)
            owners.append((states + owner).astype(np.int32))
            groups.append(np.array(self._groups)[chosen])
            self.turns.append(slice(states, states + len(held)))
            states, sequences = states + len(held), sequences + earlier
            if turn + 1 < turns:
                seen, table, alike = seen[owner], table[owner], held[owner] & groups[-1]
                table[:, 0] ^= alike & -alike
        #: (states, opponents) the picks that were shown last. It has no columns if face down.
        self.shown = np.concatenate(picks)
        #: (states,) the sequence that leads to each state, and a hand that stands for it.
        self.parent, self.hand = np.concatenate(parents), np.concatenate(hands)
        #: (sequences,) the state that each sequence picks in.
        self.owner = np.concatenate(owners)
        self.num_states, self.num_sequences = len(self.parent), len(self.owner)
        self.index = Index(
            self._worth,
            shown,
            _codes(self._worth, self.hand) + self.shown_codes(shown),
            np.searchsorted(self.parent, np.arange(sequences + 1, dtype=np.int32)),
            1 + np.searchsorted(self.owner[1:], np.arange(states + 1, dtype=np.int32)),
            np.concatenate(groups),
        )

    def shown_codes(self, worth: np.ndarray) -> np.ndarray:
        """(states,) each state's `shown_code`, given the `shown` of this or another `Index`."""
        codes = worth[np.arange(len(worth)), self.shown].sum(axis=1)
        codes[self.turns[0]] = 0
        return codes

    def _arrivals(self, seen: np.ndarray, table: np.ndarray, turn: int) -> tuple[np.ndarray, ...]:
        """All that can follow the rows by this turn: each one's row, seen, table and shown."""
        rules, rows = self.rules, np.arange(len(seen))
        shown = np.zeros((len(rows), rules.num_players - 1 if rules.face_up else 0), np.int8)
        for place in range(1, shown.shape[1] + 1 if turn else 0):
            some, cards, _ = self.draw(~table[:, place] if place < turn else seen, 1)
            rows, seen, table, shown = rows[some], seen[some] | cards, table[some], shown[some]
            table[:, place] &= ~cards
            shown[:, place - 1] = np.bitwise_count(cards - 1)
        table = np.roll(table, 1, axis=1)
        outside = ~table[:, 0] if turn >= rules.num_players else seen
        some, held, _ = self.draw(outside, rules.hand_size - turn)
        table = table[some]
        table[:, 0] = held
        return rows[some], seen[some] | held, table, shown[some]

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


def _worths(rules: Rules, groups: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """An `Index`'s `worth` and `shown`. A hand's code has a digit for its cards of each group."""
    sizes = [group.bit_count() + 1 for group in groups]
    worth = np.full(64, math.prod(sizes))  # a card from outside the deck fits no code
    shown = np.full((rules.num_players - 1 if rules.face_up else 0, 64), len(groups))
    for place, group in enumerate(groups):
        worth[cards_in(group)] = math.prod(sizes[:place])
        shown[:, cards_in(group)] = place
    if rules.hand_size <= 2:  # the only choice comes before any pick is shown
        return worth, 0 * shown
    # Picks count for more than any hand. The size limit keeps codes small.
    steps = (len(groups) + 1) ** np.arange(len(shown))[::-1, None]
    return worth, shown * steps * math.prod(sizes) * rules.hand_size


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
def shown_code(index: Index, cards: np.ndarray, seat: int) -> int:
    """What `seat` is shown of a turn's picks, of which `cards` has one for each seat."""
    code = 0
    for place in range(len(index.shown)):
        seat = left_of(seat, len(cards))
        code += index.shown[place, cards[seat] & 63]
    return code


@inline
def state_after(index: Index, sequence: int, hand: int, shown: int) -> int:
    """The state in which `hand` arrives after `sequence` and a `shown_code`; -1 if it cannot."""
    code = _code(index.worth, hand) + shown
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
