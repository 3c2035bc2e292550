"""A person's seat: the dialogue of `cascade play`."""

import textwrap
from collections.abc import Sequence
from typing import IO

from cascade_env.display.advice import Adviser, Suspicion
from cascade_env.display.scene import Scene, seat_scene
from cascade_env.display.text import (
    WIDTH,
    Ink,
    card_lines,
    hand_lines,
    points_lines,
    ranks_of,
    rules_text,
    winner_lines,
)
from cascade_env.engine.scoring import SOURCES
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, suggestion
from cascade_env.game.cards import CARD_NAMES, KIND_OF, parse_card, split_cards
from cascade_env.game.rules import Rules, variant_in_words

_COMMANDS = {
    "hint": "an agent's chance of picking each card, and what a search believes",
    "seen": "the hands that you passed on, and the cards that have gone",
    "rules": "how to play and score",
    "help": "this list",
    "quit": "leave the game",
}


class PlayerLeft(Exception):
    """The person typed `quit`, or the input ended."""


class Console:
    """Shows one seat its views and reads its picks. It is never given anything but views."""

    def __init__(
        self,
        seat: int,
        players: Sequence[str],
        adviser: Adviser,
        keyboard: IO[str],
        screen: IO[str],
    ) -> None:
        self._seat, self._players, self._adviser = seat, players, adviser
        self._keyboard, self._screen = keyboard, screen
        self._ink = Ink.of(screen)

    def say(self, text: str) -> None:
        """Write a paragraph."""
        self._write(*textwrap.wrap(self._ink.encodable(text), WIDTH, break_on_hyphens=False))

    def welcome(self, rules: Rules) -> None:
        self._write(self._ink.bold(", ".join(["Cascade", *variant_in_words(**rules.variant)])), "")
        for seat, name in enumerate(self._players):
            step = (seat - self._seat) % len(self._players)
            notes = {0: "your seat", 1: "you pass to", len(self._players) - 1: "passes to you"}
            note = f"  ({notes[step]})" if step in notes else ""
            self._write(f"  Seat {seat}: {self._ink.name(name, 48)}{note}")
        self._write("", "Type a card as its rank, then C, D, H or S for its suit: 10H, qs.")
        self._write(f"You can also type: {', '.join(_COMMANDS)}.")

    def pick(self, view: View) -> int:
        """Show the position, and ask until the answer is a card in hand."""
        scene = seat_scene(view, self._seat, self._players)
        hand = scene.places[self._seat].hand
        self._show_turn(scene)
        prompt = f"Your pick [{CARD_NAMES[hand[0]]}]: " if len(hand) == 1 else "Your pick: "
        while True:
            words = split_cards(self._read(prompt))
            command = " ".join(words).lower()
            if not words and len(hand) == 1:
                return hand[0]
            if command in ("quit", "exit"):
                raise PlayerLeft
            if command == "hint":
                self._show_hint(view)
            elif command == "seen":
                self._show_seen(scene)
            elif command == "rules":
                self._write(rules_text(view.rules))
            elif command in ("help", "?", ""):
                self._write("Type a card in your hand, as in 10H, TH or th, or:")
                self._write(*(f"  {name:6} {does}" for name, does in _COMMANDS.items()))
            elif (card := self._card_in(hand, words)) is not None:
                return card

    def show_round_end(self, view: View) -> None:
        """Everyone's pile and points, from the first view after a round."""
        scene, ink = seat_scene(view, self._seat, self._players).round_end(), self._ink
        self._write("", ink.bold(scene.clock), "")
        for place in scene.places:
            self._write(ink.bold(ink.name(place.name, 48)), *card_lines("  ", place.pile, ink))
        self._write("", *points_lines(scene.places, scene.rules.rounds > 1, ink))
        if scene.done:
            self._write("", *winner_lines(scene.places, ink))

    def _write(self, *lines: str) -> None:
        print(*lines, sep="\n", file=self._screen, flush=True)

    def _read(self, prompt: str) -> str:
        print(prompt, end="", file=self._screen, flush=True)
        line = self._keyboard.readline()
        if not (line.endswith("\n") and self._keyboard.isatty()):
            self._write()  # no terminal has echoed the end of the line
        if not line:
            raise PlayerLeft
        return line.lstrip("\ufeff")

    def _card_in(self, hand: Sequence[int], words: list[str]) -> int | None:
        """The card that `words` name if it can be picked; otherwise say why not."""
        try:
            card = parse_card("".join(words))
        except InputError as error:
            if len(words) > 1:
                self.say("Pick one card, as in 10H, or type help.")
            else:
                self.say(str(error) + suggestion(words[0], _COMMANDS))
            return None
        if card not in hand:
            self._write(f"{CARD_NAMES[card]} is not in your hand.")
            self._write(*card_lines("Hand  ", hand, self._ink))
            return None
        return card

    def _show_turn(self, scene: Scene) -> None:
        own, ink = scene.places[self._seat], self._ink
        self._write("", ink.bold(scene.clock))
        for suit in range(4):
            ranks = ink.in_suit(suit, f"{ink.suit(suit)} {ranks_of(own.hand, suit) or '-'}")
            self._write(("Your hand  " if suit == 0 else " " * 11) + ranks)
        if scene.turn:
            parts = (f"{s} {p}" for s, p in zip(SOURCES, own.points, strict=True) if p is not None)
            self._write(*card_lines("Your pile  ", own.pile, ink))
            when = "so far" if scene.rules.face_up else "before diamonds"
            self._write(f"Points     {own.score} {when} ({', '.join(parts)})")
        for place in scene.places if scene.turn and scene.rules.face_up else ():
            if place is not own:
                self._write(
                    f"Pile of {ink.name(place.name, 48)}", *card_lines("  ", place.pile, ink)
                )
        if scene.round:
            best = max(place.total for place in scene.places if place is not own)
            self._write(f"Match      you have {own.total}, the best of the others {best}")

    def _show_seen(self, scene: Scene) -> None:
        ink, size = self._ink, len(scene.places)
        for step in range(1, size):
            place = scene.places[(self._seat + step) % size]
            self._write(f"Hand of {ink.name(place.name, 48)}", *hand_lines("  ", scene, place, ink))
        if not scene.rules.face_up:
            self._write(*card_lines("Taken by others  ", scene.gone, ink))
        self._write(*card_lines("Never seen       ", scene.unseen, ink))

    def _show_hint(self, view: View) -> None:
        try:
            advice = self._adviser.advise(view)
        except PolicyError as error:  # a broken hint should not cost the game
            self.say(str(error))
            return
        ink = self._ink
        whose = "The policy in " if advice.opponents else ""
        self._write(f"{whose}{ink.name(self._adviser.name, 48)} would pick:")
        # A suit's numbered cards are interchangeable, so their chances count together.
        classes: dict[int, list[int]] = {}
        for card in advice.chances:
            classes.setdefault(KIND_OF[card], []).append(card)
        ranked = [(sum(advice.chances[c] for c in cards), cards) for cards in classes.values()]
        likely = sorted((row for row in ranked if row[0] >= 0.005), reverse=True)
        for chance, cards in likely:
            self._write(*card_lines(f"  {chance:4.0%} {'#' * round(25 * chance):25}  ", cards, ink))
        if len(likely) < len(ranked):
            self._write("  Any other pick is under 0.5%.")
        if advice.value is not None:
            self.say(f"Its {self._adviser.value_words[1]} is {advice.value:.3g}.")
        if advice.pick is not None:
            self._show_search(advice.pick, advice.opponents)

    def _show_search(self, pick: int, opponents: Sequence[Suspicion]) -> None:
        ink = self._ink
        self._write(*card_lines("Its search picks  ", [pick], ink))
        for step, opponent in enumerate(opponents, 1):
            name = self._players[(self._seat + step) % len(self._players)]
            models = [
                f"{ink.name(model)} {chance:.0%}" for model, chance in opponent.models.items()
            ]
            cards = [f"{CARD_NAMES[card]}:{chance:.0%}" for card, chance in opponent.cards.items()]
            self.say(f"{ink.name(name)} plays like: {', '.join(models) or 'anyone'}")
            if opponent.habits:
                self.say(f"  It {', '.join(opponent.habits)}.")
            if cards:
                lines = textwrap.wrap("  ".join(cards), WIDTH - 8)
                self._write("  Pile  " + "\n        ".join(lines))
