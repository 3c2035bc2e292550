"""OpenSpiel observers: a flat `tensor`, its named parts in `dict`, and the same facts as text.

They read a seat's view or observation alone, so they show a seat nothing that it cannot know.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cascade_env.engine.bits import to_planes
from cascade_env.engine.view import View
from cascade_env.game.cards import NUM_CARDS, set_names
from cascade_env.game.layouts import Section, slices
from cascade_env.game.rules import Rules


class _Observer:
    def __init__(self, layout: tuple[Section, ...]) -> None:
        self._layout = layout
        self.tensor = np.zeros(sum(section.size for section in layout), np.float32)
        self.dict = {
            section.name: self.tensor[place].reshape(section.shape)
            for section, place in zip(layout, slices(layout).values(), strict=True)
        }


def _observation(state: Any, player: int) -> np.ndarray:
    return state.position.observations[state._seat(player)]


class EnvObserver(_Observer):
    """The observation of Cascade's other environments."""

    def set_from(self, state: Any, player: int) -> None:
        self.tensor[:] = _observation(state, player)

    def string_from(self, state: Any, player: int) -> str:
        values, lines = _observation(state, player), []
        layout = self._layout
        for section, place in zip(layout, slices(layout).values(), strict=True):
            if section.shape[-1] == NUM_CARDS:
                bits = 1 << np.arange(NUM_CARDS, dtype=np.int64)
                sets = values[place].reshape(-1, NUM_CARDS) @ bits
                text = " | ".join(map(set_names, np.trim_zeros(sets, "b")))
            else:
                text = " ".join(map(str, values[place]))
            lines.append(f"{section.name}: {text}".rstrip())
        return "\n".join(lines)


class HistoryObserver(_Observer):
    """Information states, and OpenSpiel's other kinds of observation. Seats are absolute.

    `private` is how many seats' cards are shown: none, the observing one's, or all. Without
    `recall`, these are the hand and the pile; with it, every hand held and every pick. The picks
    of a face-up game are public in the same two forms.
    """

    def __init__(self, rules: Rules, recall: bool, public: bool, private: int) -> None:
        players, rounds, turns = rules.num_players, rules.rounds, rules.hand_size
        self._recall, self._public, self._private = recall, public, private
        layout = []
        if private == 1:
            layout.append(Section("seat", (players,)))
        if private:
            shape = (*[private] * (private > 1), *[rounds, turns] * recall, NUM_CARDS)
            layout += [Section("held", shape), Section("picked", shape)]
        if public:
            layout += [Section("round", (rounds,)), Section("turn", (turns + 1,))]
            layout.append(Section("piles", (rounds, players, NUM_CARDS)))
        if public and rules.face_up:
            layout.append(Section("shown", (*[rounds, turns] * recall, players, NUM_CARDS)))
        super().__init__(tuple(layout))

    def set_from(self, state: Any, player: int) -> None:
        self.tensor.fill(0)
        parts = self.dict
        if self._private == 1:
            parts["seat"][player] = 1
        for place, seat in enumerate(self._seats(player)):
            for name, sets in zip(("held", "picked"), self._cards(state.view(seat)), strict=True):
                planes = parts[name].reshape(self._private, -1, NUM_CARDS)
                planes[place, : len(sets)] = to_planes(sets)
        if self._public:
            view = state.view(0)
            parts["round"][view.round] = parts["turn"][view.turn] = 1
            piles = view.past_piles.ravel()
            parts["piles"].reshape(-1, NUM_CARDS)[: len(piles)] = to_planes(piles)
            if len(shown := self._shown(view).ravel()):
                parts["shown"].reshape(-1, NUM_CARDS)[: len(shown)] = to_planes(shown)

    def string_from(self, state: Any, player: int) -> str:
        lines = []
        for seat in self._seats(player):
            held, picked = self._cards(state.view(seat))
            steps = [f"[{set_names(hand)}]" for hand in held]
            for turn, cards in enumerate(picked):
                steps[turn] += f" {set_names(cards)}"
            lines.append(f"seat {seat}: {' '.join(steps)}".rstrip())
        if self._public:
            view = state.view(0)
            for number, piles in enumerate(view.past_piles[0]):
                lines.append(f"round {number} piles: " + " | ".join(map(set_names, piles)))
            lines += ["shown: " + " | ".join(map(set_names, row)) for row in self._shown(view)]
            lines.append(f"round {view.round}, turn {view.turn}")
        return "\n".join(lines)

    def _shown(self, view: View) -> np.ndarray:
        """(rows, players) card sets: each turn's picks so far, or without recall the piles."""
        if not view.rules.face_up:
            return np.empty((0, 0), np.int64)
        if not self._recall:
            return view.piles
        return 1 << np.vstack([*view.past_table_picks[0, : view.round], view.table_picks[0]])

    def _seats(self, player: int) -> Sequence[int]:
        return [player] if self._private == 1 else range(self._private)

    def _cards(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The hands held and the cards picked, as card sets, in the order of the match."""
        if not self._recall:
            return view.hand, view.pile
        earlier = np.s_[0, : view.round]
        hands = np.append(view.past_hands[earlier], view.hands[0, : view.rules.hand_size])
        return hands, 1 << np.append(view.past_picks[earlier], view.picks[0])
