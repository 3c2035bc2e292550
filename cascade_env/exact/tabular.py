"""A strategy of a tree as an ordinary policy."""

import numpy as np

from cascade_env.engine.bits import count, nth
from cascade_env.engine.dealing import holds
from cascade_env.engine.jit import kernel
from cascade_env.engine.policy import ByPlace
from cascade_env.engine.view import View
from cascade_env.errors import InputError
from cascade_env.exact.tree import Index, Tree, sequence_of, shown_code, state_after
from cascade_env.game.cards import set_names
from cascade_env.game.rules import Rules, variant_in_words


class TablePolicy(ByPlace):
    """A policy that looks its picks up: what `cfr` returns, and an exact best response.

    It plays one deck at one table size. In a match it plays each round as if it were the only one.
    """

    def __init__(self, tree: Tree, strategy: np.ndarray, name: str) -> None:
        self._rules, self._index, self._strategy = tree.rules, tree.index, strategy
        self.name = name

    def check_rules(self, rules: Rules) -> None:
        own = self._rules
        game, own_game = ((one.num_players, one.deck, one.hand_size) for one in (rules, own))
        if game != own_game or own.face_up > rules.face_up:
            deck = ", ".join([set_names(own.deck_set), *variant_in_words(**own.variant)])
            raise InputError(
                f"The policy {self.name} was solved for {own.num_players} players and the deck "
                f"{deck}. Play that game, or solve the one that you want."
            )

    def _by_place(self, view: View) -> np.ndarray:
        self.check_rules(view.rules)
        view.require_pick()
        out = np.ones((len(view), view.rules.hand_size - view.turn))
        if out.shape[1] == 1:  # the tree leaves the forced pick out
            return out
        row = _look_up(self._index, self._strategy, view.hands, view.picks, view.table_picks, out)
        if row >= 0:
            raise InputError(
                f"The hands and picks in game {row} of this view cannot occur with its deck. "
                "Take views from an environment."
            )
        return out


@kernel
def _look_up(
    index: Index,
    strategy: np.ndarray,
    hands: np.ndarray,
    picks: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> int:
    """Share each pick's chance among its cards. Returns a row that is not in the tree, or -1."""
    for row in range(len(hands)):
        state = state_after(index, 0, hands[row, 0], 0)
        for turn in range(picks.shape[1]):
            if state < 0 or not holds(hands[row, turn], picks[row, turn]):
                return row
            sequence = sequence_of(index, state, picks[row, turn])
            shown = shown_code(index, table[row, turn], 0)
            state = state_after(index, sequence, hands[row, turn + 1], shown)
        if state < 0:
            return row
        hand = hands[row, -1]
        for place in range(out.shape[1]):
            sequence = sequence_of(index, state, nth(hand, place))
            out[row, place] = strategy[sequence] / count(hand & index.group[sequence])
    return -1
