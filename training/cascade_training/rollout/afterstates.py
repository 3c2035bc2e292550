"""The whole table after each pick that a seat could have made, as the critic of picks sees it.

Picks are simultaneous, so those of the other seats stand whichever card this seat takes.
"""

import numpy as np

from cascade_env.agents.features import court_order, courts
from cascade_env.engine.bits import count, highest, store_floats
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import left_of
from cascade_env.engine.scoring import diamond_counts, diamond_points, own_points
from cascade_env.game.cards import CLUBS, DIAMONDS, GROUPS, HEARTS, JACK, NUM_KINDS, SPADES

#: A seat has 26 features of its prospects, 6 of its standing, and flags for the court cards of its
#: pile and of its next hand.
SEAT_FEATURES = 64
_SUIT_ORDER = JACK, JACK + 13, JACK + 26, JACK + 39
_JACKS, _QUEENS, _KINGS, _ACES = (GROUPS[rank] for rank in ("jacks", "queens", "kings", "aces"))


@kernel
def write_afterstates(
    out: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    picks: np.ndarray,
    choices: np.ndarray,
    hands: np.ndarray,
    piles: np.ndarray,
    totals: np.ndarray,
    rounds_left: int,
) -> None:
    """Write a row for each slot's legal choices, from the table as it was before the `picks`.

    A row of `out` has the seats from the slot's own leftwards. One of `points` has the card, the
    sure points that it adds, and the slot's lead in sure points over the others' mean.
    """
    players, row = hands.shape[1], 0
    after, passed = np.empty((1, players), np.int64), np.empty(players, np.int64)
    for slot in range(len(rows)):
        game, own = divmod(rows[slot], players)
        order = court_order(choices, slot) if choices.shape[1] == NUM_KINDS else _SUIT_ORDER
        hand = in_play = hands[game, own]
        for place in range(1, players):
            seat = (own + place) % players
            after[0, place] = piles[game, seat] | (1 << picks[game, seat])
            passed[left_of(place, players)] = hands[game, seat] & ~after[0, place]
            in_play |= hands[game, seat] & ~after[0, place]
        for choice in choices[slot]:
            if not hand & choice:
                continue
            card = highest(hand & choice)
            after[0, 0], passed[1] = piles[game, own] | (1 << card), hand & ~(1 << card)
            held, tied = diamond_counts(after, 0)
            own_sure, own_diamonds = own_points(after[0, 0]), count(after[0, 0] & DIAMONDS)
            standing = totals[game, own] + own_sure + diamond_points(own_diamonds, held, tied)
            seat, all_leads = own, 0
            for place in range(players):
                pile, line = after[0, place], out[row, place * SEAT_FEATURES :]
                _write_prospects(
                    line, pile, passed[place], passed[place - 1], in_play ^ (1 << card)
                )
                sure, diamonds = own_points(pile), count(pile & DIAMONDS)
                bonus = diamond_points(diamonds, held, tied)
                lead = standing - totals[game, seat] - sure - bonus
                line[26], line[27] = lead / (abs(lead) + 5), lead / (abs(lead) + 30) * 2
                line[28], line[29] = (own_diamonds - diamonds) / 2, np.sign(own_diamonds - diamonds)
                line[30], line[31] = (own_sure - sure) * (1 / 15), bonus * 0.1
                store_floats(line, 32, courts(pile, order))
                store_floats(line, 48, courts(passed[place], order))
                seat, all_leads = left_of(seat, players), all_leads + own_sure - sure
            # A seat has no lead over itself, which leaves room for the clock.
            out[row, 26], out[row, 27] = count(hand) / 6, min(rounds_left, 8) / 4
            out[row, players * SEAT_FEATURES :] = 0  # the seats that a larger table would have
            points[row, 0], points[row, 1] = card, own_sure - own_points(piles[game, own])
            points[row, 2] = all_leads / (players - 1)
            row += 1


@inline
def _write_prospects(line: np.ndarray, pile: int, hand: int, later: int, in_play: int) -> None:
    """What a pile can gain from its next hand, from the one after, and from all cards in play."""
    clubs, spades = count(pile & CLUBS) % 3, count(pile & SPADES)
    diamonds = count(pile & DIAMONDS)
    at_least = count(pile & HEARTS) % 2 | ((1 << clubs) - 1) << 1 | ((1 << diamonds) - 1) << 3
    store_floats(line, 0, at_least)  # the first eight stay
    line[8], line[9] = spades * 0.5, spades * count(in_play & SPADES) * 0.2
    line[10], line[11] = spades * ((hand & SPADES) != 0) * 0.5, clubs * count(in_play & CLUBS) * 0.2
    line[12] = diamonds * count(in_play & DIAMONDS) * 0.2
    for suit in range(4):
        line[13 + suit] = count(hand & (CLUBS << (13 * suit))) * 0.5
    line[17], line[18] = _tripled(_ACES, hand) * 0.5, _tripled(hand, in_play)
    line[19] = _tripled(in_play, hand)
    line[20], line[21] = _tripled(pile, hand), _tripled(hand, pile)
    line[22], line[23] = _tripled(pile, later), _tripled(later, pile)
    line[24], line[25] = _tripled(pile, in_play), _tripled(in_play, pile)


@inline
def _tripled(aces: int, faces: int) -> float:
    """The points, in threes, of those face cards in one set whose suit's ace is in another."""
    faces &= ((aces & _ACES) >> 3) * 7
    points = count(faces & _JACKS) + 2 * count(faces & _QUEENS) + 3 * count(faces & _KINGS)
    return points * (1 / 3)
