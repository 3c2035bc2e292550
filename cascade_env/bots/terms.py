"""What the heuristic thinks about: a row of named terms for each kind of card in its hand.

All of it comes from the hands that the seat has held and its own picks. The arithmetic is plain
IEEE addition, multiplication and division, so every machine gets the same bits.
"""

import numpy as np

from cascade_env.engine.bits import count, lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.game.cards import ACE, CLUBS, COURTS, GROUPS, JACK
from cascade_env.game.rules import Game

_NUMBERED = (
    "base",
    "hoped",  # cards of the suit that reach it if rivals pick at random
    "likely",  # the same if rivals keep up the appetite for the suit that they have shown
    "comes_back",  # the chance that this hand brings another
    "last_in_hand",  # taking it leaves the neighbour none
    "last_and_fed",  # ... after passing the neighbour this many hands that had one
    "rivals_hold",
    "appetite",
    "own",
)
_SETS = (
    "completes",
    "one_short",
    "completes_but_likely_later",
    "one_short_and_likely",
    "two_short_and_likely",
    "completes_but_hoped_later",
    "one_short_and_hoped",
    "two_short_and_hoped",
    "hopeless",
    "completes_but_comes_back",
    "decides_a_set",
)
#: The names of the terms, for each group of cards that shares weights.
TERMS = {
    "clubs": _NUMBERED + _SETS,
    "diamonds": (
        *_NUMBERED,
        "first",
        "second",
        "third",
        "fourth",
        "first_but_likely_later",
        "first_but_hoped_later",
        "level",
        "one_ahead",
        "two_ahead",
        "out_of_reach",
        "can_beat_average",
    ),
    "hearts": _NUMBERED + _SETS,
    "spades": (
        *_NUMBERED,
        "first",
        "second",
        "own_squared",
        "own_and_likely",
        "own_and_hoped",
        "own_and_comes_back",
        "in_hand",
        "two_in_hand",
        "last_and_rivals_hold",
        "leads_the_race",
        "likely_squared",
    ),
    "face": (
        "base",
        "points",
        "tripled",
        "king",
        "ace_hoped",
        "ace_likely",
        "ace_in_hand",
        "ace_comes_back",
        "ace_with_rivals",
        "ace_in_play",
        "own_faces_and_ace_hoped",
        "comes_back",
        "tripled_but_comes_back",
        "ace_hoped_and_appetite",
        "appetite",
        "ace_with_neighbour",
    ),
    "ace": (
        "base",
        "own_faces",
        "faces_hoped",
        "faces_likely",
        "faces_in_hand",
        "faces_come_back",
        "faces_with_rivals",
        "faces_in_play",
        "comes_back",
        "own_faces_but_comes_back",
        "faces_hoped_and_appetite",
        "appetite",
        "faces_with_neighbour",
        "own_aces",
    ),
}
NUM_GROUPS, NUM_TERMS = len(TERMS), max(map(len, TERMS.values()))
_FACE, _ACE = 4, 5
_ACES = GROUPS["aces"]


@inline
def _unit(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inline
def _near(value: float, centre: float) -> float:
    return max(1.0 - abs(value - centre), 0.0)


@inline
def _flag(condition: bool) -> float:
    return 1.0 if condition else 0.0


@inline
def _put(terms: np.ndarray, option: int, start: int, values: tuple[float, ...]) -> None:
    for index in range(len(values)):
        terms[np.uint64(option), np.uint64(start + index)] = values[index]


@inline
def _faces(cards: int, suit: int) -> int:
    """Untripled points of one suit's jack, queen and king."""
    held = cards >> (13 * suit + JACK)
    return (held & 3) + 3 * ((held >> 2) & 1)


@inline
def _set_terms(
    size: int, own: int, hoped: float, likely: float, comes_back: float, most: int
) -> tuple[float, ...]:
    """Terms for pairs or trips, of which at most `most` further cards can be had."""
    short = size - 1 - own % size
    done, one, two = _flag(short == 0), _flag(short == 1), _flag(short == 2)
    whole = int(likely)
    part = likely - whole
    decides = (1 - part) * _flag(whole % size == short) + part * _flag((whole + 1) % size == short)
    return (
        done,
        one,
        done * _unit(likely),
        one * _unit(likely),
        two * _unit(likely - 1),
        done * _unit(hoped / 2),
        one * _unit(hoped / 2),
        two * _unit((hoped - 1) / 2),
        _flag(most < short),
        done * comes_back,
        decides,
    )


@inline
def _diamond_terms(
    own: int, hoped: float, likely: float, rivals: float, total: int, players: int
) -> tuple[float, ...]:
    first, lead = _flag(own == 0), own - rivals / (players - 1)
    return (
        first,
        _flag(own == 1),
        _flag(own == 2),
        _flag(own == 3),
        first * _unit(likely),
        first * _unit(hoped / 2),
        _near(lead, 0.0),
        _near(lead, 1.0),
        _near(lead, 2.0),
        _flag(2 * own >= total),
        _unit((own + 1 + likely - total / players) / 2),
    )


@inline
def _spade_terms(
    own: int, hoped: float, likely: float, comes_back: float, rivals: float, copies: int
) -> tuple[float, ...]:
    return (
        _flag(own == 0),
        _flag(own == 1),
        own * own / 4,
        own * likely / 2,
        own * hoped / 2,
        own * comes_back,
        copies / 2,
        _flag(copies == 2),
        _flag(copies == 1) * rivals / 2,
        _unit((own - rivals + 2) / 4),
        likely * likely / 4,
    )


@inline
def _appetite(
    hands: np.ndarray, picks: np.ndarray, row: int, turn: int, players: int, cards: int
) -> float:
    """How often a rival who was offered one of `cards` took one, starting from a third."""
    taken, offers = 1, 3
    for now in range(players, turn + 1):
        passed = hands[row, now - players] & ~(1 << picks[row, now - players]) & cards
        back = hands[row, now] & cards
        lost = count(passed & ~back)
        taken += lost
        offers += players - 1 if back else (lost + players - 1) // 2 if lost else 0
    return taken / offers


@kernel
def make_scratch() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Work space for `describe`: `options`, `terms`, `places` and `odds`."""
    return (
        np.zeros((20, 2), np.int64),
        np.zeros((20, NUM_TERMS)),
        np.zeros((7, 2), np.int64),
        np.zeros((7, 2)),
    )


@kernel
def describe(
    hands: np.ndarray,
    picks: np.ndarray,
    row: int,
    turn: int,
    game: Game,
    options: np.ndarray,
    terms: np.ndarray,
    places: np.ndarray,
    odds: np.ndarray,
) -> int:
    """Describe each kind of card in `hands[row, turn]`, and return how many kinds there are.

    `options[i]` becomes the cards of a kind and their group, and `terms[i]` their terms.
    """
    players, hand_size, deck = game
    hand, size = hands[row, turn], hand_size - turn
    pile, unseen = 0, deck & ~hand
    for past in range(turn):
        pile |= 1 << picks[row, past]
        unseen &= ~hands[row, past]

    # Where the other cards are: each hand as it was passed on, then the cards never seen. A place
    # has its cards and the visits still to come, and each card's odds of reaching this seat and
    # of being in a hand now.
    known = min(turn, players - 1)
    for place in range(known):
        then = turn - 1 - place
        passed, returning = hand_size - then - 1, max(hand_size - then - players, 0)
        places[place, 0] = hands[row, then] & ~(1 << picks[row, then])
        places[place, 1] = (returning + players - 1) // players
        odds[place, 0], odds[place, 1] = returning / passed, size / passed
    arriving = visits = 0
    for wait in range(1, min(players - turn, size)):
        arriving += size - wait
        visits += (size - wait + players - 1) // players
    strangers = max(count(unseen), 1)
    places[known, 0], places[known, 1] = unseen, visits
    odds[known, 0] = arriving / strangers
    odds[known, 1] = (players - 1 - known) * size / strangers
    back = max(size - players, 0) / max(size - 1, 1)
    returns = (size - 1) // players

    found = 0
    for suit in range(4):
        cards = CLUBS << (13 * suit)
        copies = count(hand & cards)
        if not copies:
            continue
        own, total = count(pile & cards), count(deck & cards)
        appetite = _appetite(hands, picks, row, turn, players, cards)
        loss = appetite * (players - 1)
        hoped = min((copies - 1) * back, returns)
        likely = min(max(copies - 1 - loss, 0.0), returns)
        comes_back, most = _unit((hoped + likely) / 2), min(copies - 1, returns)
        rivals = float(total - own - copies)
        for place in range(known + 1):
            there, visits = count(places[place, 0] & cards), places[place, 1]
            hoped += min(there * odds[place, 0], visits)
            expected = there - loss if place < known else there * odds[place, 0] * (1 - appetite)
            likely += min(max(expected, 0.0), visits)
            most += min(there, visits)
            rivals -= there * odds[place, 1]
        fed = 0
        for past in range(turn):
            fed += (hands[row, past] & ~(1 << picks[row, past]) & cards) != 0
        last = _flag(copies == 1)
        shared = 1.0, hoped, likely, comes_back, last, last * fed / 4, rivals / 2, appetite, own / 2
        _put(terms, found, 0, shared)
        if suit == 0:
            special = _set_terms(3, own, hoped, likely, comes_back, most)
        elif suit == 1:
            special = _diamond_terms(own, hoped, likely, rivals, total, players)
        elif suit == 2:
            special = _set_terms(2, own, hoped, likely, comes_back, most)
        else:
            special = _spade_terms(own, hoped, likely, comes_back, rivals, copies)
        _put(terms, found, len(shared), special)
        options[found, 0], options[found, 1] = hand & cards, suit
        found += 1

    courts = hand & COURTS
    appetite = _appetite(hands, picks, row, turn, players, COURTS) if courts else 0.0
    neighbours = places[0, 0] if turn else 0
    while courts:
        card = lowest(courts)
        courts &= courts - 1
        suit = card // 13
        ace = 13 * suit + ACE
        own = _faces(pile, suit)
        hoped = likely = in_play = 0.0
        for place in range(known + 1):
            cards = places[place, 0]
            partners = _faces(cards, suit) if card == ace else (cards >> ace) & 1
            hoped += partners * odds[place, 0]
            likely += partners * odds[place, 0] * odds[place, 0] * odds[place, 0]
            in_play += partners * odds[place, 1]
        if card == ace:
            here = float(_faces(hand, suit))
            for_ace = (
                1.0,
                float(own),
                hoped,
                likely,
                here,
                here * back,
                _faces(deck, suit) - own - here - in_play,
                in_play,
                back,
                own * back,
                hoped * appetite,
                appetite,
                float(_faces(neighbours, suit)),
                float(count(pile & _ACES)),
            )
            _put(terms, found, 0, (*for_ace, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
        else:
            points = float(card - 13 * suit - JACK + 1)
            tripled, here = points * ((pile >> ace) & 1), points * ((hand >> ace) & 1)
            for_face = (
                1.0,
                points,
                tripled,
                _flag(points == 3),
                points * hoped,
                points * likely,
                here,
                here * back,
                points * (((deck >> ace) & 1) - in_play) - tripled - here,
                points * in_play,
                own * (hoped + back * ((hand >> ace) & 1)),
                points * back,
                tripled * back,
                points * hoped * appetite,
                appetite,
                points * ((neighbours >> ace) & 1),
            )
            _put(terms, found, 0, (*for_face, 0.0, 0.0, 0.0, 0.0))
        options[found, 0], options[found, 1] = 1 << card, _ACE if card == ace else _FACE
        found += 1
    return found
