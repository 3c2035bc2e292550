"""The options that define a game, and the rules of dealing, picking and passing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cascade_env.bits import int64, lowest
from cascade_env.cards import FULL_DECK, NUM_CARDS, card_set, cards_in, disjoint_sets, set_names
from cascade_env.decks import DECKS
from cascade_env.errors import InputError, check_choice, check_int, shown
from cascade_env.jit import inline

MIN_PLAYERS, MAX_PLAYERS = 3, 6
MAX_TURNS = NUM_CARDS // MIN_PLAYERS
#: A round scores under 128, so totals fit the observation's two entries.
MAX_ROUNDS = 100
GAME_VERSION = 0


@dataclass(frozen=True, init=False)
class Rules:
    """Which game is played. All games under equal rules have the same length.

    `deck` is None for all 52 cards, the name of a small deck, or a list of cards. It is kept as
    a sorted tuple of ids, and as the card set `deck_set`.
    """

    num_players: int
    rounds: int
    deck: tuple[int, ...]
    version: int
    deck_set: int
    hand_size: int

    def __init__(
        self, num_players: int = 4, rounds: int = 1, deck: Any = None, version: int = 0
    ) -> None:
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
            deck_set=cards,
            hand_size=cards.bit_count() // players,
        )

    def __repr__(self) -> str:
        deck = None if self.deck_set == FULL_DECK else set_names(self.deck_set)
        return (
            f"Rules(num_players={self.num_players}, rounds={self.rounds}, deck={deck!r}, "
            f"version={self.version})"
        )

    @property
    def kitty_size(self) -> int:
        return len(self.deck) % self.num_players

    @property
    def length(self) -> int:
        """Turns in a whole match."""
        return self.rounds * self.hand_size

    def options(self) -> dict[str, Any]:
        """The keyword arguments that give an environment these rules."""
        deck = None if self.deck_set == FULL_DECK else list(self.deck)
        return {
            "num_players": self.num_players,
            "rounds": self.rounds,
            "deck": deck,
            "version": self.version,
        }

    def check_deal(self, deal: Any) -> list[int]:
        """One card set per seat, from one list of cards per seat that these rules could deal."""
        hands = disjoint_sets(deal, "hand")
        if len(hands) != self.num_players:
            raise InputError(
                f"The deal has {len(hands)} hands. Give one for each of {self.num_players} seats."
            )
        for seat, hand in enumerate(hands):
            if hand & ~self.deck_set:
                raise InputError(
                    f"Seat {seat} is dealt {set_names(hand & ~self.deck_set)}, which the deck "
                    f"lacks. Deal from {shown(set_names(self.deck_set))}."
                )
            if hand.bit_count() != self.hand_size:
                raise InputError(
                    f"Seat {seat} is dealt {hand.bit_count()} cards. Deal {self.hand_size} to "
                    "every seat."
                )
        return hands


@inline
def left_of(seat: int, players: int) -> int:
    """The seat that `seat` passes to."""
    return seat + 1 if seat + 1 < players else 0


@inline
def holds(hand: int, card: int) -> bool:
    """Whether `card`, any integer, may be picked from `hand`."""
    return 0 <= card < NUM_CARDS and hand >> card & 1 == 1


@inline
def next_random(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """One step of SplitMix64: the next state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, z ^ (z >> np.uint64(31))


@inline
def random_below(state: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """The next state, and a number in [0, bound), uniform to 1 part in 2**50 for bound <= 64."""
    state, bits = next_random(state)
    return state, int64(((bits >> np.uint64(7)) * np.uint64(bound)) >> np.uint64(57))


@inline
def substream(key: np.uint64, index: int) -> np.uint64:
    """The state that starts stream number `index` under `key`."""
    return next_random(key ^ next_random(np.uint64(index))[1])[1]


@inline
def list_cards(cards: int, out: np.ndarray) -> int:
    """Write a set's cards to `out`, lowest first, and return how many there are."""
    size = 0
    while cards:
        out[size] = lowest(cards)
        cards &= cards - 1
        size += 1
    return size


@inline
def draw_hand(state: np.uint64, stock: np.ndarray, left: int, size: int) -> tuple[np.uint64, int]:
    """The next state, and `size` random cards of `stock[:left]`, which keeps the rest in front."""
    hand = 0
    for last in range(left - 1, left - 1 - size, -1):
        state, place = random_below(state, last + 1)
        hand |= 1 << int64(stock[np.uint64(place)])
        stock[np.uint64(place)] = stock[np.uint64(last)]
    return state, hand
