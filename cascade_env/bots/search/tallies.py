"""Tallies: card sets in which numbered cards of a suit are merged, for the search's inner loops.

`engine.bits.tally` makes one. Tallies of disjoint sets add and subtract as integers, and a single
card is a single bit, called a move.

A style of play is an array. It rates a kind of card by the cards in hand and by that suit's state
alone: what is in the player's pile, in its hand, and live (in any hand).
"""

from cascade_env.engine.jit import inline
from cascade_env.game.cards import JACK

_COUNTS = 0x000F_000F_000F_000F
#: A style has these entries for each number of cards in hand. First the numbered kinds, at
#: `1000 * suit + 100 * own + 10 * in hand + live elsewhere`. Then 256 states of a suit's courts
#: taken together, `16 * (own or in hand) + live`. Then each court, `4 * state + rank - JACK`.
GROUPS, SINGLES, ENTRIES = 4000, 4256, 5280
_SUIT_STARTS = sum((1000 * suit) << (16 * suit) for suit in range(4))


@inline
def some_cards(tallied: int) -> int:
    """A card set that has this tally."""
    cards = 0
    for suit in range(4):
        held = tallied >> (16 * suit)
        cards |= (((1 << (held & 15)) - 1) | (((held >> 4) & 15) << JACK)) << (13 * suit)
    return cards


@inline
def moves_in(tallied: int) -> int:
    """One bit for each kind of card in a tally: the move that takes one."""
    return (tallied & (_COUNTS << 4)) | ((((tallied & _COUNTS) + _COUNTS) >> 4) & _COUNTS)


@inline
def copies_of(tallied: int, bit: int) -> int:
    """How many cards a tally has of the kind whose move is `1 << bit`."""
    return (tallied >> bit) & (1 if bit & 15 else 15)


@inline
def suit_states(hand: int, pile: int, live: int) -> tuple[int, int]:
    """In 16 bits per suit: the entries of the numbered kinds, and the states of the courts."""
    numbered = (pile & _COUNTS) * 100 + (hand & _COUNTS) * 9 + (live & _COUNTS) + _SUIT_STARTS
    return numbered, ((pile | hand) & (_COUNTS << 4)) | ((live >> 4) & _COUNTS)


@inline
def entry_of(numbered: int, courts: int, bit: int) -> int:
    """The entry of the kind whose move is `1 << bit`, given the `suit_states`."""
    start = bit & 48
    single = SINGLES + 4 * ((courts >> start) & 255) + (bit & 3)
    return single if bit & 15 else (numbered >> start) & 0xFFFF
