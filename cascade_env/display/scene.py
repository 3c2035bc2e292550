"""A position as plain data: all that text, pictures and pages are drawn from.

A seat's scene is made from its `View` alone, so no drawing of it can show a hidden card.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.scoring import SOURCES, points_by_source
from cascade_env.engine.view import View
from cascade_env.errors import InputError, check_int, quoted
from cascade_env.game.cards import cards_in
from cascade_env.game.rules import Rules

Cards = tuple[int, ...]
#: Points in the order of `SOURCES`; None where the viewer cannot know them.
Points = tuple[int | None, ...]
_UNKNOWN: Points = (None,) * len(SOURCES)


@dataclass(frozen=True)
class Place:
    """One seat as the viewer knows it."""

    name: str
    #: The hand. It is empty if unseen, and longer than `Scene.hand_size` if others have picked
    #: from it since the viewer passed it on.
    hand: Cards
    #: The pile, or nothing if it is face down.
    pile: Cards
    points: Points
    #: The sum of the finished rounds' scores.
    total: int
    #: The card that joined the pile last, if the viewer knows it and the round goes on.
    latest: int | None = None

    @property
    def score(self) -> int | None:
        """The sum of the known points."""
        known = [points for points in self.points if points is not None]
        return sum(known) if known else None


@dataclass(frozen=True)
class Scene:
    rules: Rules
    round: int
    turn: int
    #: The seat whose side this is; None when everything is shown.
    viewer: int | None
    places: tuple[Place, ...]
    #: The finished round whose piles and points the places hold: the last one at the end of the
    #: match, and the one before at a later round's first turn, when nothing is picked yet.
    ended_round: int | None = None
    #: Empty where the viewer cannot see it.
    kitty: Cards = ()
    #: Cards that the viewer has seen disappear into others' face-down piles.
    gone: Cards = ()
    #: Cards of the deck that the viewer has neither held nor been shown this round.
    unseen: Cards = ()

    @property
    def hand_size(self) -> int:
        """Cards in each hand now."""
        return self.rules.hand_size - self.turn

    @property
    def pile_size(self) -> int:
        """Cards in each pile on show."""
        return self.turn if self.ended_round is None else self.rules.hand_size

    @property
    def done(self) -> bool:
        return self.hand_size == 0 and self.round + 1 == self.rules.rounds

    @property
    def winners(self) -> list[int]:
        """The seats that win or share the match; none before it ends."""
        best = max(place.total for place in self.places)
        return [seat for seat, p in enumerate(self.places) if self.done and p.total == best]

    @property
    def clock(self) -> str:
        """Where the match stands, counting from 1 as people do."""
        rounds = self.rules.rounds
        if self.done:
            return "Game over" if rounds == 1 else f"Match over after {rounds} rounds"
        if not self.hand_size:
            return f"End of round {self.round + 1} of {rounds}"
        turn = f"{self.turn + 1} of {self.rules.hand_size}"
        return f"Turn {turn}" if rounds == 1 else f"Round {self.round + 1} of {rounds}, turn {turn}"

    def round_end(self) -> "Scene":
        """The table as `ended_round` ended, before the next deal."""
        assert self.ended_round is not None
        places = tuple(replace(place, hand=()) for place in self.places)
        dealt = {card for place in places for card in place.pile}
        kitty = tuple(card for card in self.rules.deck if card not in dealt)
        ended = self.ended_round
        return Scene(self.rules, ended, self.rules.hand_size, self.viewer, places, ended, kitty)

    def round_start(self) -> "Scene":
        """A round's first turn, without the piles of `ended_round`."""
        places = tuple(replace(place, pile=(), points=_UNKNOWN) for place in self.places)
        return replace(self, places=places, ended_round=None)


def scene_of(
    batch: BatchEnv, game: int = 0, seat: int | None = None, players: Sequence[str] | None = None
) -> Scene:
    """One game of a batch from `seat`'s side, or with everything shown for None."""
    game = check_int("game", game, 0, batch.num_games - 1)
    if seat is not None:
        seat = check_int("seat", seat, 0, batch.num_players - 1)
        return seat_scene(batch.view(seat, [game]), seat, players)
    views = batch.view(range(batch.num_players), [game] * batch.num_players)
    sides = [seat_scene(views[seat], seat, players) for seat in range(batch.num_players)]
    scene, piles = sides[0], views.pile.tolist()
    places = [side.places[seat] for seat, side in enumerate(sides)]
    if scene.ended_round is None:
        # Before any pick, the 5 points lost for having no diamonds would only confuse.
        points = pile_points(piles) if scene.turn else [(0,) * len(SOURCES)] * len(piles)
        places = [replace(place, points=row) for place, row in zip(places, points, strict=True)]
    kitty = _cards(batch.rules.deck_set - sum(views.hand.tolist()) - sum(piles))
    return replace(scene, viewer=None, places=tuple(places), kitty=kitty, gone=(), unseen=())


def seat_scene(view: View, seat: int, players: Sequence[str] | None = None) -> Scene:
    """The first game of a view. `seat` only says where at the table its owner sits."""
    rules, turn, size = view.rules, view.turn, view.num_players
    if players is None:
        players = [f"player_{other}" for other in range(size)]
    elif not isinstance(players, list | tuple) or len(players) != size:
        raise InputError(f"players must list {size} names, not {quoted(players)}.")
    held, picks = view.hands[0].tolist(), view.picks[0].tolist()
    passed = [hand & ~(1 << card) for hand, card in zip(held, picks, strict=False)]
    # The player `step` places to the left now has the hand that we passed on `step` turns ago.
    hands = [held[-1], *(passed[-step] if step <= turn else 0 for step in range(1, size))]
    shown = view.piles[0].tolist() if rules.face_up else [int(view.pile[0])] + [0] * (size - 1)
    in_piles = sum(shown)
    hands = [hand & ~in_piles for hand in hands]
    shows_last = view.finished and turn in (0, rules.hand_size) and not view.withheld
    ended_round = view.finished - 1 if shows_last else None
    piles = view.recent(1).piles[0, 0].tolist() if shows_last else shown
    points: list[Points] = [*pile_points(piles)]
    if not (shows_last or (rules.face_up and turn)):  # diamonds depend on the piles not shown
        own = zip(SOURCES, points[0], strict=True)
        points = [tuple(None if source == "diamonds" else value for source, value in own)]
        points += [_UNKNOWN] * (size - 1)
    last = [] if turn in (0, rules.hand_size) else view.table_picks[0, -1].tolist() or picks[-1:]
    places = []
    for other in range(size):
        step = (other - seat) % size
        hand, pile, total = _cards(hands[step]), _cards(piles[step]), int(view.totals[0, step])
        latest = last[step] if step < len(last) else None
        places.append(Place(str(players[other]), hand, pile, points[step], total, latest))
    lost = sum(left & ~back for left, back in zip(passed, held[size:], strict=False))
    gone, unseen = _cards(lost & ~in_piles), _cards(rules.deck_set & ~sum(held[:size]) & ~in_piles)
    scene = Scene(rules, view.round, turn, seat, tuple(places), ended_round, (), gone, unseen)
    return scene.round_end() if scene.done else scene


def pile_points(piles: Sequence[int]) -> list[tuple[int, ...]]:
    """One card set per seat -> each seat's points in the order of `SOURCES`."""
    return [tuple(row) for row in points_by_source(np.array([piles], np.int64))[0].tolist()]


def _cards(cards: int) -> Cards:
    return tuple(cards_in(cards))
