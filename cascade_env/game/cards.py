"""Cards, their names, and the sets that the rules speak of.

A card is `13 * suit + rank`: suits clubs, diamonds, hearts, spades; ranks 2..10, J, Q, K, A.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cascade_env.errors import InputError, quoted

NUM_CARDS = 52
SUITS = ("clubs", "diamonds", "hearts", "spades")
SUIT_LETTERS = "CDHS"
SUIT_SYMBOLS = "♣♦♥♠"
RANKS = ("2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K", "A")
JACK, QUEEN, KING, ACE = 9, 10, 11, 12

FULL_DECK = (1 << NUM_CARDS) - 1
#: The numbered cards (2 to 10) of each suit.
CLUBS, DIAMONDS, HEARTS, SPADES = (0x1FF << (13 * suit) for suit in range(4))
#: Jacks, queens, kings and aces.
COURTS = FULL_DECK & ~(CLUBS | DIAMONDS | HEARTS | SPADES)

#: Numbered cards of a suit are interchangeable, which leaves 20 kinds of card: kinds 0 to 3 are
#: the numbered suits, and kind `4 + 4 * suit + i` is the suit's jack, queen, king or ace.
NUM_KINDS = 20
KIND_CARDS = np.array(
    [CLUBS, DIAMONDS, HEARTS, SPADES]
    + [1 << (13 * suit + rank) for suit in range(4) for rank in range(JACK, ACE + 1)],
    np.int64,
)
KIND_OF = np.array([np.flatnonzero((KIND_CARDS >> card) & 1)[0] for card in range(NUM_CARDS)])
KIND_CARDS.flags.writeable = KIND_OF.flags.writeable = False

#: The cards that play one part: each suit's numbered cards, then each court rank of all suits.
GROUPS = dict(zip(SUITS, (CLUBS, DIAMONDS, HEARTS, SPADES), strict=True)) | {
    name: sum(1 << (13 * suit + rank) for suit in range(4))
    for rank, name in enumerate(("jacks", "queens", "kings", "aces"), JACK)
}
#: The groups of cards that a player can have a taste for, their card sets, and each card's group.
TASTES = (*SUITS, "faces", "aces")
TASTE_CARDS = np.array([CLUBS, DIAMONDS, HEARTS, SPADES, COURTS & ~GROUPS["aces"], GROUPS["aces"]])
TASTE_OF = np.array([((TASTE_CARDS >> card) & 1).argmax() for card in range(NUM_CARDS)])

CARD_NAMES = tuple(rank + suit for suit in SUIT_LETTERS for rank in RANKS)
_BY_NAME = {name: card for card, name in enumerate(CARD_NAMES)}
_SPELLINGS = str.maketrans(
    dict(zip(SUIT_SYMBOLS + "♧♢♡♤", SUIT_LETTERS * 2, strict=True))
    | {"T": "10", "\ufe0e": "", "\ufe0f": ""}  # phones add a variation selector to a symbol
)


def parse_card(card: Any) -> int:
    """The id of a card.

    Args:
        card: An id, or a name as people type it: `10H`, `TH`, `th`, `10♥`.

    Returns:
        A number from 0 to 51.
    """
    if isinstance(card, str):
        name = card.strip().upper().translate(_SPELLINGS)
        if name in _BY_NAME:
            return _BY_NAME[name]
    elif isinstance(card, int | np.integer) and not isinstance(card, bool) and 0 <= card < 52:
        return int(card)
    raise InputError(
        f"{quoted(card)} is not a card. Give a rank (2-10, J, Q, K, A) then a suit (C, D, H, S), "
        "as in 10H" + ("." if isinstance(card, str) else ", or an id from 0 to 51.")
    )


def split_cards(text: str) -> list[str]:
    """The words of a typed list of cards, separated by spaces, commas or semicolons."""
    return re.findall(r"[^\s,;]+", text)


def card_name(card: Any) -> str:
    """The name of a card.

    Args:
        card: An id or a name.

    Returns:
        Its rank and suit: 0 is `2C`, 34 is `10H` and 51 is `AS`.
    """
    return CARD_NAMES[parse_card(card)]


def card_set(cards: Any, what: str = "the list of cards") -> int:
    """The set of some ids or names, or of a typed list of names. A repeat is an error."""
    if isinstance(cards, str):
        cards = split_cards(cards)
    if not isinstance(cards, Iterable) or getattr(cards, "ndim", 1) == 0:
        raise InputError(f"Give {what} as a list of cards, not {quoted(cards)}.")
    result = 0
    for card in map(parse_card, cards):
        if (result >> card) & 1:
            raise InputError(f"{CARD_NAMES[card]} is repeated in {what}. List each card once.")
        result |= 1 << card
    return result


def disjoint_sets(lists: Any, what: str) -> list[int]:
    """One card set per seat from one list of cards per seat. `what` is "hand" or "pile"."""
    is_list = isinstance(lists, Iterable) and getattr(lists, "ndim", 1) > 0
    if isinstance(lists, str | dict) or not is_list:
        raise InputError(f"Give one {what} per seat, as a list of lists, not {quoted(lists)}.")
    sets: list[int] = []
    for seat, cards in enumerate(lists):
        new = card_set(cards, f"seat {seat}'s {what}")
        for other, old in enumerate(sets):
            if old & new:
                raise InputError(
                    f"{set_names(old & new)} is repeated: in the {what}s of seats {other} and "
                    f"{seat}. Give each card to one seat."
                )
        sets.append(new)
    return sets


def cards_in(cards: int | np.integer) -> list[int]:
    """The cards of a set, lowest first."""
    cards = int(cards)
    return [card for card in range(NUM_CARDS) if (cards >> card) & 1]


def card_names(cards: Iterable[int]) -> str:
    """Cards as text, in the order given."""
    return " ".join(CARD_NAMES[card] for card in cards)


def set_names(cards: int | np.integer) -> str:
    """A set as text: `2C 10H AS`."""
    return card_names(cards_in(cards))


def deck_names(cards: int) -> str | None:
    """The `set_names` of a deck, or None for the whole one."""
    return None if cards == FULL_DECK else set_names(cards)


def held_cards(hands: np.ndarray, cards: np.ndarray) -> np.ndarray:
    """Whether each of `cards`, which may be any int64, is in its card set of `hands`."""
    return (cards >= 0) & (cards < NUM_CARDS) & (((hands >> (cards & 63)) & 1) == 1)


def as_array(value: Any) -> np.ndarray:
    """A user's value as an array. One that NumPy cannot read gives an array of one None."""
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return np.array(None)


def described(value: Any) -> str:
    """What a user gave for an array, for a message."""
    array = as_array(value)
    return quoted(value) if array.dtype == object else f"{array.dtype} of shape {array.shape}"


def as_cards(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """`value` as an int64 array of this shape. Whether the numbers are cards is not checked."""
    array = as_array(value)
    if array.shape != shape or array.dtype.kind not in "iu":
        given = described(value)
        raise InputError(f"{what} must be integer cards (0 to 51) of shape {shape}, not {given}.")
    return np.asarray(array, np.int64, order="C")
