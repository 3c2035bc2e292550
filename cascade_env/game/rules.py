"""The options that define a game."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cascade_env.errors import InputError, check_choice, check_flag, check_int, quoted
from cascade_env.game.cards import (
    FULL_DECK,
    card_set,
    cards_in,
    deck_names,
    disjoint_sets,
    set_names,
)
from cascade_env.game.decks import DECKS

MIN_PLAYERS, MAX_PLAYERS = 2, 6
#: The sizes of the traditional game, which benchmarks and shipped agents play.
TABLE_SIZES = (3, 4, 5, 6)
#: The largest hand. It sizes observations and features, so every checkpoint rests on it.
MAX_TURNS = 17
#: A round scores under 128, so totals fit the observation's two entries.
MAX_ROUNDS = 100
GAME_VERSION = 0
REWARDS = ("win", "score", "margin")
#: The switches of the variants, as they stand in the standard game.
STANDARD = {"max_hand": MAX_TURNS, "face_up": False}


class Game(NamedTuple):
    """What kernels need of the `Rules` to follow a round."""

    players: int
    hand_size: int
    deck: int


@dataclass(frozen=True, init=False)
class Rules:
    """Which game is played. All games under equal rules have the same length.

    `dataclasses.replace` works on it.

    Args:
        num_players: The number of players, from 2 to 6.
        rounds: The rounds of a match, from 1 to 100.
        deck: None for all 52 cards, the name of a small deck, or a list of cards. It is kept as a
            sorted tuple of ids, and as the card set `deck_set`.
        version: The version of the rules.
        max_hand: The most cards in a hand, from 1 to 17. The cards that are left are the kitty.
        face_up: Whether each turn's picks are shown once all are made.
    """

    num_players: int
    rounds: int
    deck: tuple[int, ...]
    version: int
    max_hand: int
    face_up: bool
    deck_set: int = field(init=False)
    hand_size: int = field(init=False)

    def __init__(
        self,
        num_players: int = 4,
        rounds: int = 1,
        deck: Any = None,
        version: int = 0,
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
    ) -> None:
        max_hand = check_int("max_hand", max_hand, 1, MAX_TURNS)
        players = check_int("num_players", num_players, MIN_PLAYERS, MAX_PLAYERS)
        if isinstance(deck, str) and deck.strip().isalpha() and len(deck.strip()) > 2:
            deck = DECKS[check_choice("A deck's name", deck, DECKS)]
        cards = FULL_DECK if deck is None else card_set(deck, "the deck")
        if cards.bit_count() < players:
            raise InputError(
                f"The deck has {cards.bit_count()} cards, too few for {players} players. "
                "Give at least one card per player."
            )
        if check_int("version", version, 0) > GAME_VERSION:
            raise InputError(
                f"This release has no game version {version}. Use version=0, or upgrade."
            )
        self.__dict__.update(
            num_players=players,
            rounds=check_int("rounds", rounds, 1, MAX_ROUNDS),
            deck=tuple(cards_in(cards)),
            version=int(version),
            max_hand=max_hand,
            face_up=check_flag("face_up", face_up),
            deck_set=cards,
            hand_size=min(cards.bit_count() // players, max_hand),
        )

    def __repr__(self) -> str:
        deck = deck_names(self.deck_set)
        options = self.options() | {"deck": deck}
        return f"Rules({', '.join(f'{key}={value!r}' for key, value in options.items())})"

    @property
    def kitty_size(self) -> int:
        return len(self.deck) - self.num_players * self.hand_size

    def hand_size_under(self, max_hand: int) -> int:
        """The hand size that this table and deck would have under another limit."""
        return min(len(self.deck) // self.num_players, max_hand)

    @property
    def length(self) -> int:
        """Turns in a whole match."""
        return self.rounds * self.hand_size

    @property
    def variant(self) -> dict[str, Any]:
        """`max_hand` and `face_up` as keyword arguments, where they are not the defaults."""
        given = {"max_hand": self.max_hand, "face_up": self.face_up}
        return {key: value for key, value in given.items() if value != STANDARD[key]}

    def options(self) -> dict[str, Any]:
        """The keyword arguments that give an environment these rules."""
        deck = None if self.deck_set == FULL_DECK else list(self.deck)
        return {
            "num_players": self.num_players,
            "rounds": self.rounds,
            "deck": deck,
            "version": self.version,
            **self.variant,
        }

    def check_deal(self, deal: Any) -> list[int]:
        """Check that these rules could deal these hands.

        Args:
            deal: One list of cards per seat.

        Returns:
            One card set per seat.
        """
        hands = disjoint_sets(deal, "hand")
        if len(hands) != self.num_players:
            raise InputError(
                f"The deal has {len(hands)} hands. Give one for each of {self.num_players} seats."
            )
        for seat, hand in enumerate(hands):
            if hand & ~self.deck_set:
                raise InputError(
                    f"Seat {seat} is dealt {set_names(hand & ~self.deck_set)}, which the deck "
                    f"lacks. Deal from {quoted(set_names(self.deck_set))}."
                )
            if hand.bit_count() != self.hand_size:
                raise InputError(
                    f"Seat {seat} is dealt {hand.bit_count()} cards. Deal {self.hand_size} to "
                    "every seat."
                )
        return hands


def variant_in_words(max_hand: int = MAX_TURNS, face_up: bool = False) -> list[str]:
    """How a game departs from the standard one, as in "picks face up"."""
    shorter = f"hands of at most {max_hand} card{'s' * (max_hand > 1)}"
    return [shorter] * (max_hand < MAX_TURNS) + ["picks face up"] * face_up
