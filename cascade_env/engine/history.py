"""Following the hands round the table, and refusing a view that no game could give.

The hand that a seat passes on at turn `t` is picked from by the player `j` places to its left at
turn `t + j`, and is back at turn `t + players`.
"""

import numpy as np

from cascade_env.engine.bits import count
from cascade_env.engine.dealing import holds
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import lost_from, passed_on, seen_cards
from cascade_env.engine.scoring import points_by_source
from cascade_env.engine.view import View, require_view
from cascade_env.errors import InputError
from cascade_env.game.rules import Game

_FAULTS = (
    "",
    "the hand has a card that the deck lacks",
    "the hand has the wrong number of cards",
    "the pick is not in the hand",
    "the hand has a card that was seen in another hand",
    "the hand came back with a card that was not passed on in it",
    "the shown piles do not match the hand and the pick",
    "the picks that were shown cannot have come from the hands",
)


@kernel
def _round_fault(hands: np.ndarray, picks: np.ndarray, game: Game) -> tuple[int, int, int]:
    """The first row, turn and index into `_FAULTS` at which a round's history is impossible."""
    players, hand_size, deck = game
    for row in range(len(hands)):
        seen = 0
        for turn in range(hands.shape[1]):
            hand = hands[row, turn]
            if hand & ~deck:
                return row, turn, 1
            if count(hand) != hand_size - turn:
                return row, turn, 2
            if turn < picks.shape[1] and not holds(hand, picks[row, turn]):
                return row, turn, 3
            if turn < players and hand & seen:
                return row, turn, 4
            if turn >= players and hand & ~passed_on(hands, picks, row, turn - players):
                return row, turn, 5
            seen |= hand
    return 0, 0, 0


@kernel
def _piles_fault(
    hands: np.ndarray, picks: np.ndarray, piles: np.ndarray, game: Game
) -> tuple[int, int, int]:
    """The same for the piles shown after a round whose hands and picks are possible."""
    players, hand_size, deck = game
    for row in range(len(hands)):
        unshown = deck
        for place in range(players):
            if piles[row, place] & ~unshown or count(piles[row, place]) != hand_size:
                return row, 0, 6
            unshown &= ~piles[row, place]
        for turn in range(hand_size):
            lost = lost_from(hands, picks, row, turn, players)
            if not holds(piles[row, 0], picks[row, turn]):
                return row, turn, 6
            for place in range(1, players):
                if count(lost & piles[row, place]) != (turn + place < hand_size):
                    return row, turn, 6
    return 0, 0, 0


@kernel
def _table_fault(
    hands: np.ndarray, picks: np.ndarray, table: np.ndarray, game: Game
) -> tuple[int, int, int]:
    """The same for the picks that a face-up game showed, where the own history is possible."""
    for row in range(len(hands)):
        unseen, unpicked = game.deck & ~seen_cards(hands, row), game.deck
        for turn in range(table.shape[1]):
            for place in range(table.shape[2]):
                possible = 1 << picks[row, turn] if place == 0 else unseen
                if 0 < place <= turn:
                    possible = lost_from(hands, picks, row, turn - place, game.players)
                if not holds(possible & unpicked, table[row, turn, place]):
                    return row, turn, 7
                unpicked ^= 1 << table[row, turn, place]
    return 0, 0, 0


def game_of(view: View) -> Game:
    return Game(view.num_players, view.rules.hand_size, view.rules.deck_set)


def _refuse(row: int, problem: str) -> InputError:
    return InputError(
        f"Game {row} of this view cannot have happened: {problem}. Correct it, or take the view "
        "from an environment."
    )


def _report(round_index: int, row: int, turn: int, fault: int) -> None:
    if fault:
        raise _refuse(row, f"at round {round_index}, turn {turn} (from 0), {_FAULTS[fault]}")


def check_round(view: View) -> None:
    """Raise an `InputError` unless some deal and picks give the view's current round."""
    _report(view.round, *_round_fault(view.hands, view.picks, game_of(view)))
    if view.rules.face_up:
        _report(view.round, *_table_fault(view.hands, view.picks, view.table_picks, game_of(view)))


def check_view(view: View) -> None:
    """Raise an `InputError` unless some match gives the whole view."""
    require_view(view)
    check_round(view)
    totals = view._engines_totals()  # which spares checking every round again at every turn
    if totals is None:
        for old in range(0 if view.withheld else view.finished):
            _check_finished_round(view, old)
        totals = view.past_scores.sum(1)
    _require_equal(view.totals, totals, "the totals and the rounds' scores")
    if view.finished > view.round:
        last = view.recent(1)
        _require_equal(view.hands[:, :-1], last.hands[:, 0], "hands and past_hands")
        _require_equal(view.picks, last.picks[:, 0], "picks and past_picks")


def _check_finished_round(view: View, old: int) -> None:
    arrays = view.past_hands, view.past_picks, view.past_piles
    hands, picks, piles = (np.ascontiguousarray(array[:, old]) for array in arrays)
    _report(old, *_round_fault(hands, picks, game_of(view)))
    _report(old, *_piles_fault(hands, picks, piles, game_of(view)))
    if view.rules.face_up:
        table = np.ascontiguousarray(view.past_table_picks[:, old])
        _report(old, *_table_fault(hands, picks, table, game_of(view)))
        _require_equal(np.bitwise_or.reduce(1 << table, 1), piles, f"round {old}'s picks and piles")
    scores = points_by_source(piles).sum(-1)
    _require_equal(view.past_scores[:, old], scores, f"round {old}'s scores and piles")


def _require_equal(given: np.ndarray, expected: np.ndarray, what: str) -> None:
    wrong = (given != expected).any(axis=1)
    if wrong.any():
        raise _refuse(int(wrong.argmax()), f"{what} disagree")
