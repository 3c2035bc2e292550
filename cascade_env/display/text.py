"""Scenes as text for a terminal of 80 columns."""

import os
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Any

from tabulate import tabulate
from wcwidth import wcswidth as columns

from cascade_env.display.scene import Place, Scene
from cascade_env.engine.scoring import SOURCES
from cascade_env.errors import plain
from cascade_env.game.cards import RANKS, SUIT_LETTERS, SUIT_SYMBOLS
from cascade_env.game.rules import Rules

WIDTH = 80
_NAME_WIDTH = 24
_RED_SUITS = 1, 2
_RULES = """\
Everyone picks one card at once, lays it face {side} on their own pile, and
passes the rest of the hand to the left. When the hands are empty, the piles
are scored. The highest total over all rounds wins; level players share.

  Jack, queen, king   1, 2 and 3 points
  Ace                 triples your jack, queen and king of its suit
  Hearts 2-10         5 points for each pair
  Clubs 2-10          10 points for each three
  Spades 2-10         their count, squared
  Diamonds 2-10       the first of these that applies:
                      none -5; most (or tied) +10; fewest (or tied) -5;
                      second most, alone +5; otherwise 0"""


@dataclass(frozen=True)
class Ink:
    """How text is written: with or without colour, and with suit symbols or letters."""

    color: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: IO[str], color: bool = True) -> "Ink":
        """The most that a stream can show. See https://no-color.org for NO_COLOR."""
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        encoding = getattr(stream, "encoding", None) or "utf-8"
        return cls(color and wanted and stream.isatty(), encoding)

    def bold(self, text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if self.color else text

    def suit(self, suit: int) -> str:
        symbols = self.encodable(SUIT_SYMBOLS) == SUIT_SYMBOLS
        return (SUIT_SYMBOLS if symbols else SUIT_LETTERS)[suit]

    def in_suit(self, suit: int, text: str) -> str:
        return f"\x1b[31m{text}\x1b[0m" if self.color and suit in _RED_SUITS else text

    def encodable(self, text: str) -> str:
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def name(self, name: str, width: int = _NAME_WIDTH) -> str:
        """A user's text, made harmless and cut in the middle to fit `width` columns."""
        text = self.encodable(plain(name))
        if columns(text) <= width:
            return text
        head = _cut(text, (width - 3) // 2)
        return head + "..." + _cut(text[::-1], width - 3 - columns(head))[::-1]


def _cut(text: str, width: int) -> str:
    text = text[:width]
    while columns(text) > width:
        text = text[:-1]
    return text


def rules_text(rules: Rules) -> str:
    """How to play and score."""
    return _RULES.format(side="up" if rules.face_up else "down")


def ranks_of(cards: Iterable[int], suit: int) -> str:
    return " ".join(RANKS[card % 13] for card in sorted(cards) if card // 13 == suit)


def card_lines(label: str, cards: Sequence[int], ink: Ink) -> list[str]:
    """`label`, then the cards grouped by suit, on as few lines as fit."""
    lines, used = [label], len(label)
    for suit in sorted({card // 13 for card in cards}):
        group = f"{ink.suit(suit)} {ranks_of(cards, suit)}"
        if used + 3 + len(group) > WIDTH:
            lines.append(" " * len(label))
            used = len(label)
        gap = "   " if used > len(label) else ""
        lines[-1] += gap + ink.in_suit(suit, group)
        used += len(gap + group)
    return lines if cards else [label + "-"]


def hand_lines(label: str, scene: Scene, place: Place, ink: Ink) -> list[str]:
    """What the viewer knows of a hand."""
    if not place.hand:
        return [f"{label}{scene.hand_size} unseen"]
    if len(place.hand) > scene.hand_size:
        label += f"{scene.hand_size} of:  "
    return card_lines(label, place.hand, ink)


def points_lines(places: Sequence[Place], totals: bool, ink: Ink) -> list[str]:
    """The score breakdown as a table, with a column of match totals if `totals`."""
    heads = ["", *SOURCES, "round", "total"] if totals else ["", *SOURCES, "score"]
    rows: list[list[Any]] = [
        [ink.name(p.name), *p.points, p.score, p.total][: len(heads)] for p in places
    ]
    # As a header, the first row would get padding for which 80 columns have no room.
    sides = ["left", *["right"] * (len(heads) - 1)]
    style: dict[str, Any] = {"missingval": "?", "disable_numparse": True, "colalign": sides}
    return tabulate([heads, *rows], tablefmt="plain", **style).split("\n")


def winner_lines(places: Sequence[Place], ink: Ink) -> list[str]:
    """Who has the highest total."""
    best = max(place.total for place in places)
    names = [ink.name(place.name) for place in places if place.total == best]
    sentence = f"{'Winner' if len(names) == 1 else 'Shared win'}: {', '.join(names)}"
    sentence += f" with {best} point{'' if best == 1 else 's'}{' each' * (len(names) > 1)}."
    wide = columns(sentence) > len(sentence)
    return [ink.bold(line) for line in textwrap.wrap(sentence, WIDTH // 2 if wide else WIDTH)]


def table_text(scene: Scene, ink: Ink) -> str:
    """The whole table: every hand and pile as the viewer knows it, and the points."""
    order = " > ".join(map(str, [*range(len(scene.places)), 0]))
    lines = [ink.bold(scene.clock) + (f". Hands pass {order}." if scene.hand_size else "."), ""]
    earlier = scene.ended_round is not None and scene.hand_size > 0
    pile = "  last pile  " if earlier else "  pile  "
    for seat, place in enumerate(scene.places):
        own = "  (this seat's side)" * (seat == scene.viewer)
        lines.append(f"Seat {seat}: {ink.bold(ink.name(place.name, 48))}{own}")
        if scene.hand_size:
            lines += hand_lines("  hand".ljust(len(pile)), scene, place, ink)
        if scene.pile_size and not place.pile:
            lines.append(f"{pile}{scene.pile_size} face down")
        else:
            lines += card_lines(pile, place.pile, ink)
    if scene.kitty:
        lines += card_lines("Kitty   ", scene.kitty, ink)
    elif scene.rules.kitty_size:
        lines.append(f"Kitty   {scene.rules.kitty_size} face down")
    if scene.gone:
        lines += card_lines("Taken by others  ", scene.gone, ink)
    lines.append("")
    if earlier:
        lines.append(f"Points of round {scene.round}:")
    lines += points_lines(scene.places, scene.rules.rounds > 1, ink)
    if scene.done:
        lines += ["", *winner_lines(scene.places, ink)]
    return "\n".join(lines) + "\n"
