"""Feature encoders: an observation as a network's input, and the cards that each output means.

`cards` gives every card an input per plane and an output. `kinds` uses the game's two symmetries:
it counts the interchangeable numbered cards of a suit together, and, since the four suits of court
cards are alike and independent of the numbered ones, it sorts those suits into a canonical order.
Checkpoints name their encoder, so an encoder never changes; a better one gets a new name.
"""

from typing import NamedTuple

import numpy as np

from cascade_env.agents.encoders import FLAGS, GROUP_SHARES, RAW, STYLE_FEATURES, Encoding
from cascade_env.engine.bits import count, int64, load_plane, lowest, store_floats
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.scoring import (
    club_points,
    court_points,
    heart_points,
    own_points,
    spade_points,
)
from cascade_env.engine.view import View
from cascade_env.errors import InputError
from cascade_env.game.cards import (
    CLUBS,
    DIAMONDS,
    HEARTS,
    JACK,
    KIND_CARDS,
    NUM_CARDS,
    NUM_KINDS,
    SPADES,
)
from cascade_env.game.layouts import (
    HAND_AT,
    HAND_SIZE_AT,
    HELD_AT,
    LAST_PICKS_AT,
    LAST_PILES_AT,
    MEANS_AT,
    PASSED_AT,
    PILE_AT,
    PLAYERS_AT,
    PREFERENCES_AT,
    ROUND_AT,
    ROUNDS_AT,
    TAKEN_AT,
    TENTHS,
    TOTAL_BASE,
    TOTALS_AT,
    UNSEEN_AT,
    WITH_PAST,
)
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS
from cascade_env.styles import style_features

#: For every byte, so that no observation can point outside it.
_LOG_COUNTS = np.log1p(np.arange(256, dtype=np.float32))


class Encoded(NamedTuple):
    """A network's inputs for N games, and what its outputs stand for."""

    #: (N, size) float32.
    features: np.ndarray
    #: (N, choices) the card set that each choice stands for.
    choices: np.ndarray
    #: (N, choices) bool: whether the hand has a card of that set.
    legal: np.ndarray


def encode(encoding: Encoding, rows: np.ndarray, spare: int = 0) -> Encoded:
    """Encode (N, features) observations. The styles and `spare` more columns stay unwritten."""
    shape = len(rows), encoding.choices
    out = Encoded(
        np.empty((len(rows), encoding.size + spare), np.float32),
        np.empty(shape, np.int64),
        np.empty(shape, np.bool_),
    )
    if encoding.encoder == RAW:
        out.features[:, : rows.shape[1]] = rows
        out.choices[:], out.legal[:] = 1 << np.arange(NUM_CARDS), rows[:, HAND_AT:PILE_AT]
        return out
    _encode(rows, encoding.planes - 1, *out)
    if encoding.observation in WITH_PAST:
        _encode_past(rows, out.features, encoding.sections["last_piles"].start, out.choices)
    if encoding.observation == "choices":
        _encode_picks(rows, out.features, encoding.sections["last_picks"].start, out.choices)
    if encoding.face_up:
        _encode_piles(rows, out.features, encoding.sections["rival_piles"].start, out.choices)
    return out


def encode_view(encoding: Encoding, view: View, spare: int = 0) -> Encoded:
    """Encode all that a network is given. An informed one needs `view.styles`."""
    out = encode(encoding, view._observe(encoding.observation, encoding.face_up), spare)
    if encoding.informed:
        styles = rival_styles(view).reshape(len(view), STYLE_FEATURES * (view.num_players - 1))
        columns = out.features[:, encoding.sections["styles"]]
        columns[:, : styles.shape[1]], columns[:, styles.shape[1] :] = styles, 0
    return out


def rival_styles(view: View) -> np.ndarray:
    """(B, opponents, 10) the `style_features` of an informed view, from the seat's left."""
    if view.styles is None:
        raise InputError(
            "An informed agent must be shown its opponents' styles, and this view has none. Seat "
            "it in the arena or as an opponent, or give it view.with_styles(...)."
        )
    return style_features(view.styles[:, 1:], view.turn / view.rules.hand_size, view.round)


@inline
def court_order(choices: np.ndarray, row: int) -> tuple[int, int, int, int]:
    """The jacks of the four suits, in the order that a row of `kinds` choices has them."""
    line = np.uint64(row)
    return (
        lowest(choices[line, 4]),
        lowest(choices[line, 8]),
        lowest(choices[line, 12]),
        lowest(choices[line, 16]),
    )


@inline
def courts(cards: int, order: tuple[int, int, int, int]) -> int:
    """A set's court cards and aces as 16 bits, four per suit."""
    first, second = (cards >> (order[0] & 63)) & 15, (cards >> (order[1] & 63)) & 15
    third, fourth = (cards >> (order[2] & 63)) & 15, (cards >> (order[3] & 63)) & 15
    return first | (second << 4) | (third << 8) | (fourth << 12)


@inline
def write_counts(
    out: np.ndarray, row: int, at: int, cards: int, width: int, order: tuple[int, int, int, int]
) -> None:
    """How many of `cards` each of `width` choices covers; numbered kinds count a third each."""
    flat = row * out.shape[1] + at
    if width == NUM_KINDS:
        for suit in range(4):
            numbered = count(cards & (CLUBS << (13 * suit)))
            out[np.uint64(row), np.uint64(at + suit)] = np.float32(numbered) * np.float32(1 / 3)
        store_floats(out, flat + 4, courts(cards, order))
    else:
        for card in (0, 16, 32, NUM_CARDS - 16):
            store_floats(out, flat + card, cards >> card)


@inline
def _read_planes(rows: np.ndarray, row: int, planes: np.ndarray) -> None:
    """Pile, hand, the other hands in the order in which they will arrive, then the rest."""
    at = row * rows.shape[1]
    planes[0], planes[1] = load_plane(rows, at + PILE_AT), load_plane(rows, at + HAND_AT)
    if len(planes) == 2:
        return
    for arrival in range(MAX_PLAYERS - 1):
        back = rows[row, PLAYERS_AT] - 2 - arrival
        planes[2 + arrival] = (
            load_plane(rows, at + PASSED_AT + back * NUM_CARDS) if back >= 0 else 0
        )
    planes[7], planes[8] = load_plane(rows, at + TAKEN_AT), load_plane(rows, at + UNSEEN_AT)
    for plane in range(9, len(planes)):
        planes[plane] = load_plane(rows, at + HELD_AT + (plane - 9) * NUM_CARDS)


@inline
def _suit_key(planes: np.ndarray, suit: int) -> int:
    key = 0
    for plane in range(min(len(planes), 9)):
        key = (key << 4) | ((planes[plane] >> (13 * suit + JACK)) & 15)
    return (key << 2) | suit


@inline
def _write_choices(choices: np.ndarray, row: int, planes: np.ndarray) -> None:
    if choices.shape[1] == NUM_CARDS:
        for card in range(NUM_CARDS):
            choices[row, card] = 1 << card
        return
    keys = _suit_key(planes, 0), _suit_key(planes, 1), _suit_key(planes, 2), _suit_key(planes, 3)
    for suit in range(4):
        choices[row, suit] = KIND_CARDS[suit]
        place = 0
        for other in range(4):
            place += keys[other] > keys[suit]
        for rank in range(4):
            choices[row, 4 + 4 * place + rank] = 1 << (13 * suit + JACK + rank)


@inline
def _steps(value: int, steps: int) -> int:
    """A count as `steps` flags: at least 1, at least 2, and so on."""
    return (1 << min(value, steps)) - 1


@inline
def _total(rows: np.ndarray, row: int, place: int) -> int:
    at = TOTALS_AT + 2 * place
    return TOTAL_BASE * int64(rows[row, at]) + int64(rows[row, at + 1])


@inline
def _write_extras(
    out: np.ndarray, row: int, at: int, rows: np.ndarray, pile: int, hand: int, has_totals: bool
) -> None:
    flags = _steps(count(pile & HEARTS) % 2, 1) | (_steps(count(pile & CLUBS) % 3, 2) << 1)
    flags |= (_steps(count(pile & SPADES), 8) << 3) | (_steps(count(pile & DIAMONDS), 6) << 11)
    for suit in range(4):
        flags |= _steps(count(hand & (CLUBS << (13 * suit))), 4) << (17 + 4 * suit)
    flags |= ((1 << count(hand)) >> 2) << 33  # one flag for each hand size from 2 up
    for flag in (0, 16, 32, FLAGS - 16):
        store_floats(out, row * out.shape[1] + at + flag, flags >> flag)
    at += FLAGS
    out[row, at] = own_points(pile) / 30
    out[row, at + 1] = min(rows[row, ROUNDS_AT] - 1 - rows[row, ROUND_AT], 8) / 4
    for place in range(1, MAX_PLAYERS):
        lead = 0
        if has_totals and place < rows[row, PLAYERS_AT]:
            lead = _total(rows, row, 0) - _total(rows, row, place)
        out[row, at + 1 + place] = lead / (abs(lead) + 30) * 2


@inline
def _write_gains(
    out: np.ndarray, row: int, at: int, pile: int, hand: int, choices: np.ndarray
) -> None:
    """The points, in fives, that each choice would add at once."""
    line, fifth = np.uint64(row), np.float32(0.2)
    if choices.shape[1] == NUM_CARDS:
        for card in range(NUM_CARDS):
            gain = own_points(pile | (hand & (1 << card))) - own_points(pile)
            out[line, at + card] = gain * fifth
        return
    clubs, hearts, spades = count(pile & CLUBS), count(pile & HEARTS), count(pile & SPADES)
    for_club = club_points(clubs + ((hand & CLUBS) != 0)) - club_points(clubs)
    for_heart = heart_points(hearts + ((hand & HEARTS) != 0)) - heart_points(hearts)
    for_spade = spade_points(spades + ((hand & SPADES) != 0)) - spade_points(spades)
    out[line, at] = for_club * fifth
    out[line, at + 1] = 0
    out[line, at + 2] = for_heart * fifth
    out[line, at + 3] = for_spade * fifth
    order = court_order(choices, row)
    owned, offered = courts(pile, order), courts(hand, order)
    for court in range(16):
        suit, card = owned >> (court & 12), (offered >> (court & 12)) & (1 << (court & 3))
        gain = court_points(suit | card) - court_points(suit)
        out[line, np.uint64(at + 4 + court)] = np.float32(gain) * fifth


@kernel
def _encode(
    rows: np.ndarray, num_planes: int, out: np.ndarray, choices: np.ndarray, legal: np.ndarray
) -> None:
    width = choices.shape[1]
    planes = np.empty(num_planes, np.int64)
    for row in range(len(rows)):
        _read_planes(rows, row, planes)
        _write_choices(choices, row, planes)
        order = court_order(choices, row)
        for plane in range(num_planes):
            write_counts(out, row, plane * width, planes[plane], width, order)
        pile, hand = planes[0], planes[1]
        for choice in range(width):
            legal[row, choice] = (hand & choices[row, choice]) != 0
        _write_gains(out, row, num_planes * width, pile, hand, choices)
        _write_extras(out, row, (num_planes + 1) * width, rows, pile, hand, num_planes > 2)


@kernel
def _encode_past(rows: np.ndarray, out: np.ndarray, first: int, choices: np.ndarray) -> None:
    """From column `first` on: the last round's piles, and the means less those of random picks."""
    width, groups = choices.shape[1], len(GROUP_SHARES)
    for row in range(len(rows)):
        order, at = court_order(choices, row), first + MAX_PLAYERS * width
        for place in range(MAX_PLAYERS):
            pile = load_plane(rows, row * rows.shape[1] + LAST_PILES_AT + place * NUM_CARDS)
            write_counts(out, row, first + place * width, pile, width, order)
        for start in range(0, 2 * MAX_PLAYERS * groups, groups):
            total = 0
            for group in range(groups):
                total += rows[row, MEANS_AT + start + group]
            for group in range(groups):
                excess = rows[row, MEANS_AT + start + group] - total * GROUP_SHARES[group]
                out[row, at + start + group] = excess / (2 * TENTHS)


@kernel
def _encode_picks(rows: np.ndarray, out: np.ndarray, first: int, choices: np.ndarray) -> None:
    """From column `first` on: the last round's picks, and the preferences as smoothed log-odds.

    A pick counts as in a pile, times the share of the round that was left. The diagonal of the
    preferences, whose odds are even, has the logarithm of the count instead.
    """
    width, groups = choices.shape[1], len(GROUP_SHARES)
    choice_of = np.empty(NUM_CARDS, np.int64)
    for row in range(len(rows)):
        for choice in range(width):
            cards = choices[row, choice]
            while cards:
                choice_of[lowest(cards)] = choice
                cards &= cards - 1
        at, size = first + MAX_PLAYERS * width, rows[row, HAND_SIZE_AT]
        out[row, first:at] = 0
        for turn in range(min(size, MAX_TURNS)):
            for place in range(MAX_PLAYERS):
                card = rows[row, LAST_PICKS_AT + turn * MAX_PLAYERS + place] - 1
                if 0 <= card < NUM_CARDS:
                    choice = choice_of[card]
                    worth = 1 / 3 if width == NUM_KINDS and choice < 4 else 1.0
                    out[row, first + place * width + choice] += worth * (size - turn) / size
        counts, odds = rows[row, PREFERENCES_AT:].view(np.uint8), out[row, at:]
        for start in range(0, (MAX_PLAYERS - 1) * groups * groups, groups * groups):
            for taken in range(groups):
                for held in range(groups):
                    cell = np.uint64(start + taken * groups + held)
                    against = counts[np.uint64(start + held * groups + taken)] * (held != taken)
                    odds[cell] = (_LOG_COUNTS[counts[cell]] - _LOG_COUNTS[np.uint64(against)]) / 4


@kernel
def _encode_piles(rows: np.ndarray, out: np.ndarray, first: int, choices: np.ndarray) -> None:
    """From column `first` on: the opponents' piles, with which face-up observations end."""
    width = choices.shape[1]
    for row in range(len(rows)):
        order = court_order(choices, row)
        for place in range(MAX_PLAYERS - 1):
            at = (row + 1) * rows.shape[1] - (MAX_PLAYERS - 1 - place) * NUM_CARDS
            write_counts(out, row, first + place * width, load_plane(rows, at), width, order)


@kernel
def spread(weights: np.ndarray, choices: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """(N, choices) probabilities -> (N, 52), each shared equally by the choice's cards in hand."""
    out = np.zeros((len(hands), NUM_CARDS), np.float64)
    for row in range(len(hands)):
        for choice in range(choices.shape[1]):
            cards = hands[row] & choices[row, choice]
            share = np.float64(weights[row, choice]) / max(count(cards), 1)
            while cards:
                out[row, lowest(cards)] = share
                cards &= cards - 1
    return out
