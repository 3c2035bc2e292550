"""What one seat knows."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cascade_env.engine._observing import observe_rows
from cascade_env.engine._shown import Shown, deduce, write_rival_piles
from cascade_env.engine.bits import first_without_cards, to_planes, to_sets
from cascade_env.engine.recall import NO_PICKS, NOTHING, Past, Recall, Round, shape_of
from cascade_env.errors import InputError, StateError, check_int, quoted
from cascade_env.game.cards import as_array, described
from cascade_env.game.layouts import LAST_PILES_AT, WITH_PAST, check_kind, clock_fields, size_of
from cascade_env.game.rules import Rules

#: The length of a `Style.row`.
_STYLE_SIZE = 18


class _HiddenError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(view, "piles")` tells a face-up game."""


@dataclass(frozen=True, eq=False)
class View:
    """One seat's perfect recall in each of B games that stand at the same turn.

    All arrays are int64 copies. Card sets have bit `c` for card `c`. Axes over players are
    seat-relative: 0 is the seat itself, and `j` the player `j` places to its left. R counts the
    finished rounds. After a match's last pick, `turn` is the hand size, the hand is empty, and
    the last round is both the current one and a finished one.

    An environment's view copies a `past_` array when it is first read, which takes longer in
    later rounds. `recent` gives the last few rounds at a fixed cost. Until then `vars(view)` lacks
    the array, so use `dataclasses.asdict`.
    """

    rules: Rules
    round: int
    #: (B, turn + 1) card sets held this round; the last is the current hand.
    hands: np.ndarray
    #: (B, turn) own picks this round.
    picks: np.ndarray
    #: (B, players) sums of the finished rounds' scores.
    totals: np.ndarray
    #: (B, R, hand_size) card sets held in finished rounds.
    past_hands: np.ndarray
    #: (B, R, hand_size) own picks in finished rounds.
    past_picks: np.ndarray
    #: (B, R, players) card sets shown at the end of finished rounds.
    past_piles: np.ndarray
    #: (B, R, players) scores of finished rounds.
    past_scores: np.ndarray
    #: (B, turn, players) everyone's picks this round. In a face-down game it has no columns, and
    #: may be left out. A plain default would keep `__getattr__` from supplying it.
    table_picks: np.ndarray = field(default_factory=lambda: NO_PICKS)
    #: (B, R, hand_size, players) the same for finished rounds.
    past_table_picks: np.ndarray = field(default_factory=lambda: NO_PICKS)

    #: Whether the finished rounds' cards are withheld, as by `without_past`.
    withheld: ClassVar[bool] = False
    #: For a policy whose traits say `informed`: (B, players, 18) each player's `Style.row`.
    styles: ClassVar[np.ndarray | None] = None

    def __post_init__(self) -> None:
        """Kernels trust these shapes, so a view built by hand is checked too."""
        rules = self.rules
        if not isinstance(rules, Rules) or np.ndim(self.picks) != 2:
            raise InputError("A View needs a Rules object, and picks of shape (games, turn).")
        games, turn = np.shape(self.picks)
        check_int("A view's turn", turn, 0, rules.hand_size)
        self.__dict__["round"] = check_int("A view's round", self.round, 0, rules.rounds - 1)
        finished = self.round + (turn == rules.hand_size)
        shapes = {name: (games, finished, *shape_of(name[5:], rules)) for name in _PAST}
        shapes |= {"hands": (games, turn + 1), "picks": (games, turn)}
        shapes["totals"] = games, rules.num_players
        shapes["table_picks"] = games, turn, rules.num_players * rules.face_up
        for name in _ARRAYS:
            array, shape = np.asarray(getattr(self, name)), shapes[name]
            if name.endswith("table_picks") and not array.size and 0 in shape:
                array = array.reshape(shape)
            if array.shape != shape or (array.dtype.kind not in "iu" and array.size):
                raise InputError(
                    f"A view's {name} must be integers of shape {shape}, not {array.dtype} of "
                    f"shape {array.shape}."
                )
            self.__dict__[name] = np.ascontiguousarray(array, np.int64)

    @classmethod
    def first_round(cls, rules: Rules, hands: Any, picks: Any, table_picks: Any = ()) -> "View":
        """A view during a match's first round.

        Args:
            rules: The game.
            hands: (B, turn + 1) the card sets held so far.
            picks: (B, turn) the cards picked from them.
            table_picks: In a face-up game, (B, turn, players) everyone's picks.

        Returns:
            The view, with no finished rounds.
        """
        games = len(hands)
        own = np.zeros((games, 0, rules.hand_size), np.int64)
        table = np.zeros((games, 0, rules.num_players), np.int64)
        totals = np.zeros((games, rules.num_players), np.int64)
        now = np.array(hands), np.array(picks), totals
        return cls(rules, 0, *now, own, own, table, table, np.array(table_picks))

    @classmethod
    def _unchecked(
        cls, rules: Rules, round_index: int, recall: Recall = NOTHING, **arrays: np.ndarray
    ) -> "View":
        """For the engine's own arrays. Missing `past_` arrays come from `recall` when read."""
        view = cls.__new__(cls)
        view.__dict__.update(arrays, rules=rules, round=round_index)
        if recall.rounds:
            view.__dict__["_recall"] = recall
        elif "past_hands" not in arrays:
            view.__dict__.update(_no_past(len(view), rules.hand_size, rules.num_players))
        return view

    if not TYPE_CHECKING:  # or they would accept any attribute

        def __getattr__(self, name: str) -> np.ndarray:
            if name == "piles":  # whose property has raised
                raise _HiddenError(_FACE_DOWN)
            if name == "table_picks":  # which a face-up view always holds
                return np.empty((len(self), self.turn, 0), np.int64)
            if name == "past_table_picks" and not (self.rules.face_up and self.finished):
                return NOTHING.read("table_picks", self.rules, len(self), self.finished)
            if name not in _PAST or "_recall" not in self.__dict__:
                raise AttributeError(f"'View' object has no attribute {name!r}")
            return self.__dict__.setdefault(name, self._last(name, self.finished))

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)} | self._marks()

    def __len__(self) -> int:
        return len(self.hands)

    def __getitem__(self, games: Any) -> "View":
        """A copy that holds some of the games: an index, slice, index array or mask."""
        places = range(len(self)) if type(games) is int else np.arange(len(self))
        rows = np.array(places[games], ndmin=1)
        if rows.ndim != 1:
            raise InputError(f"Select a view's games along one axis, not by {quoted(games)}.")
        own = self.__dict__
        arrays = {name: own[name].take(rows, 0) for name in _ARRAYS if name in own}
        recall = own["_recall"].select(rows) if "_recall" in own else NOTHING
        return self._unchecked(self.rules, self.round, recall, **arrays, **self._marks(rows))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, View)
            and (self.rules, self.round) == (other.rules, other.round)
            and all(np.array_equal(getattr(self, n), getattr(other, n)) for n in _ARRAYS)
        )

    @property
    def num_players(self) -> int:
        return self.rules.num_players

    @property
    def turn(self) -> int:
        """Picks made so far this round."""
        return self.picks.shape[1]

    @property
    def finished(self) -> int:
        """R, the number of finished rounds."""
        return self.round + (self.turn == self.rules.hand_size)

    @property
    def hand(self) -> np.ndarray:
        """(B,) the current hand as a card set."""
        return self.hands[:, -1].copy()

    @property
    def pile(self) -> np.ndarray:
        """(B,) the own pile as a card set."""
        return to_sets(self.picks)

    @property
    def piles(self) -> np.ndarray:
        """(B, players) everyone's pile as a card set. Only a face-up game's view has them."""
        if not self.rules.face_up:
            raise _HiddenError(_FACE_DOWN)
        return np.bitwise_or.reduce(1 << self.table_picks, axis=1)

    @property
    def deduced_picks(self) -> np.ndarray:
        """(B, R, hand_size, players) everyone's picks in finished rounds, or -1 where unknown.

        Face down, the seat can tell all but the first `j` picks of the player `j` places to its
        left, whose order is hidden where there are several.
        """
        shape = len(self), self.finished, self.rules.hand_size, self.num_players
        out = np.empty(shape, np.int64)
        for index, known in enumerate(self._rounds(self.rules.face_up)):
            out[:, index] = deduce(*known)
        return out

    @property
    def action_mask(self) -> np.ndarray:
        """(B, 52) int8: 1 for the cards in hand."""
        return to_planes(self.hand)

    def observe(self, kind: str = "memory") -> np.ndarray:
        """The observation that an environment gives this seat.

        Args:
            kind: "minimal", "memory", "history", "match" or "choices".

        Returns:
            (B, features) int8.
        """
        return self._observe(check_kind(kind), self.rules.face_up)

    def _observe(self, kind: str, face_up: bool) -> np.ndarray:
        """Without `face_up`, it is what the same seat would observe in a face-down game."""
        clock = clock_fields(self.rules, self.round, self.turn)
        out = observe_rows(self.hands, self.picks, self.totals, clock, size_of(kind, face_up))
        if kind in WITH_PAST:
            out[:, LAST_PILES_AT:] = 0
            if self.finished and not self.withheld:
                self._shown(kind, face_up).write(out)
        if face_up:
            write_rival_piles(out, self.piles)
        return out

    def recent(self, rounds: int) -> Past:
        """The last finished rounds, at a cost that does not grow with the match.

        Args:
            rounds: The most rounds to return.

        Returns:
            Copies of the `past_` arrays for those rounds, oldest first.
        """
        last = min(check_int("rounds", rounds, 0), 0 if self.withheld else self.finished)
        return Past(*(self._last(name, last) for name in _PAST[:-1]))

    def earlier(self, turns: int) -> "View":
        """What the seat knew earlier in the match.

        Args:
            turns: The number of turns played until then, over all rounds.

        Returns:
            The view that the seat had.
        """
        now = self.round * self.rules.hand_size + self.turn
        if check_int("turns", turns, 0, now) == now:
            return self[:]
        index, turn = divmod(turns, self.rules.hand_size)
        current = index == self.round
        hands = (self.hands if current else self.past_hands[:, index])[:, : turn + 1].copy()
        picks = (self.picks if current else self.past_picks[:, index])[:, :turn].copy()
        past = {name: getattr(self, name)[:, :index].copy() for name in _PAST}
        totals = past["past_scores"].sum(axis=1)
        table = (self.table_picks if current else self.past_table_picks[:, index])[:, :turn].copy()
        arrays = {"hands": hands, "picks": picks, "totals": totals, "table_picks": table} | past
        return self._unchecked(self.rules, index, **arrays, **self._marks())

    def without_past(self) -> "View":
        """The view with the finished rounds' cards withheld, and their scores kept.

        Returns:
            A copy whose `past_` arrays, but for the scores, are 0, whose `recent` gives no
            rounds, and whose `withheld` is true. In a match's first round it is a plain copy.
        """
        self.require_pick()
        view = self[:]
        if self.round:
            blanks = {name: 0 * getattr(self, name) for name in _PAST}
            vars(view).update(blanks, past_scores=view.past_scores, withheld=True)
            vars(view).pop("_recall", None)
        return view

    def with_styles(self, styles: np.ndarray) -> "View":
        """The view of an informed player.

        Args:
            styles: (B, players, 18) each player's `Style.row`, from the seat itself leftwards.

        Returns:
            A copy with these `styles`.
        """
        view, rows, shape = self[:], as_array(styles), (len(self), self.num_players, _STYLE_SIZE)
        if rows.shape != shape or rows.dtype.kind not in "fiu":
            raise InputError(
                f"styles must be numbers of shape {shape}, with a Style.row for each player, not "
                f"{described(styles)}."
            )
        vars(view)["styles"] = rows.astype(np.float64, copy=False)
        return view

    def _marks(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        styles = {} if self.styles is None else {"styles": self.styles[rows]}
        return styles | ({"withheld": True} if self.withheld else {})

    def _last(self, name: str, rounds: int) -> np.ndarray:
        if name in self.__dict__:
            return self.__dict__[name][:, self.finished - rounds :].copy()
        recall = self.__dict__["_recall"]
        return recall.read(name.removeprefix("past_"), self.rules, len(self), rounds)

    def _rounds(self, face_up: bool) -> Iterator[list[np.ndarray]]:
        """Each finished round, as `deduce` takes it."""
        names = "past_hands", "past_picks", "past_piles", *["past_table_picks"] * face_up
        arrays = [self._last(name, self.finished) for name in names if self.finished]
        for index in range(self.finished):
            yield [array[:, index].copy() for array in arrays] + [NO_PICKS] * (not face_up)

    def _shown(self, kind: str, face_up: bool) -> Shown:
        """The engine's running counts, unless a finished round may have been changed."""
        if "_recall" in self.__dict__ and not self.__dict__.keys() & _PAST:
            return self.__dict__["_recall"].shown(kind, face_up)
        shown = Shown()
        for known in self._rounds(face_up):
            shown = shown.after(kind, *known)
        return shown

    def _engines_totals(self) -> np.ndarray | None:
        """The totals as the engine recorded them, if nobody can have changed a finished round."""
        recall = self.__dict__.get("_recall", NOTHING)
        if recall.totals is None or self.__dict__.keys() & _PAST:
            return None
        return recall.totals[recall.rows]

    def require_pick(self) -> None:
        """Raise unless the seat has a card to pick."""
        if self.turn == self.rules.hand_size:
            raise StateError("The game in this view is over, so there is no pick. Reset it first.")
        if (row := first_without_cards(self.hands)) >= 0:
            raise InputError(
                f"The hand of this view's game {row} is empty, or is no card set: "
                f"{self.hands[row, -1]}. Correct it, or take the view from an environment."
            )


@functools.lru_cache
def _no_past(games: int, hand_size: int, players: int) -> dict[str, np.ndarray]:
    """A first round's `past_` arrays. They hold nothing, so views can share them."""
    own, table = (np.empty((games, 0, size), np.int64) for size in (hand_size, players))
    return dict(zip(_PAST[:-1], (own, own, table, table), strict=True))


def elsewhere(view: View, rows: np.ndarray, **now: np.ndarray) -> View:
    """These rows of a batch's view, had the current round gone as these unchecked arrays say."""
    recall, now["totals"] = vars(view).get("_recall", NOTHING).select(rows), view.totals[rows]
    return View._unchecked(view.rules, view.round, recall, **now)


_ARRAYS = tuple(one.name for one in fields(View))[2:]
_PAST = tuple(f"past_{name}" for name in Round._fields)
_FACE_DOWN = (
    "The picks of this game are face down, so a view has only its own pile. Read view.pile, or "
    "play with face_up=True."
)


def require_view(view: object) -> View:
    """Refuse an observation, or anything else, where a view is needed."""
    if not isinstance(view, View):
        raise InputError(
            f"Give a View, such as env.view(agent) or batch.view(seat), not {quoted(view)}."
        )
    return view
