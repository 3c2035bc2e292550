"""`Position`: games as a value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cascade_env.engine.bits import count, int64
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import picked_from_deals
from cascade_env.engine.recall import frozen
from cascade_env.errors import InputError, check_int, quoted
from cascade_env.game.cards import NUM_CARDS, as_array, described, set_names
from cascade_env.game.rules import Rules


@dataclass(frozen=True, eq=False)
class Position:
    """N games at one turn, with every hidden card and no future shuffle. It never changes.

    The picks so far and the hands now held settle all else: a hand was once these cards and those
    picked from it. A position that no game could reach raises an `InputError` with the reason.
    `position[games]` selects games by index, slice, list (with repeats) or mask.
    """

    rules: Rules
    #: (turns played in the match, N, players) int8 cards.
    picks: np.ndarray
    #: (N, players) int64 card sets now held.
    hands: np.ndarray
    #: (N, finished rounds, players) scores that replace those of the picks, or None.
    scores: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rules, Rules):
            raise InputError(f"A Position needs a Rules object, not {quoted(self.rules)}.")
        players = self.rules.num_players
        hands = _integers("hands", self.hands, 2, f"(games, {players})", (players,))
        if isinstance(self.picks, list | tuple) and not self.picks:
            self.__dict__["picks"] = np.empty((0, *hands.shape), np.int8)
        picks = _integers("picks", self.picks, 3, f"(turns, {len(hands)}, {players})", hands.shape)
        if len(picks) > self.rules.length:
            raise InputError(
                f"The position has {len(picks)} turns of picks, but a match has "
                f"{self.rules.length}. Remove some, or raise the rules' rounds."
            )
        if picks.size and not 0 <= picks.min() <= picks.max() < NUM_CARDS:
            turn, game, seat = np.argwhere((picks < 0) | (picks >= NUM_CARDS))[0]
            raise _refuse(game, f"seat {seat} picked {picks[turn, game, seat]}, which is no card")
        self.__dict__.update(
            picks=frozen(picks.astype(np.int8)), hands=frozen(hands.astype(np.int64))
        )
        self._check_cards()
        if self.scores is not None:
            shape = len(hands), len(picks) // self.rules.hand_size, players
            scores = _integers("scores", [self.scores], 4, str((1, *shape)), shape)[0]
            if (scores != scores.astype(np.int16)).any():
                raise InputError("A position's scores must be from -32,768 to 32,767.")
            self.__dict__["scores"] = frozen(scores.astype(np.int16))

    def _check_cards(self) -> None:
        size, deck = self.rules.hand_size, self.rules.deck_set
        for index in range(self.round + 1):
            played = self.picks[index * size : (index + 1) * size]
            hands = self.hands if index == self.round else frozen(np.zeros_like(self.hands))
            game, seat, cards = _first_fault(played, hands, deck, size - len(played))
            if game < 0:
                continue
            where = f"in round {index} (from 0), seat {seat}"
            if cards & ~deck:
                problem = f"has {set_names(cards & ~deck) or 'a card'}, which the deck lacks"
            elif cards:
                problem = f"has {set_names(cards)}, which is also in another place"
            else:
                held = int(hands[game, seat]).bit_count()
                problem = f"holds {held} cards where {size - len(played)} are left in each hand"
            raise _refuse(game, f"{where} {problem}")

    @property
    def round(self) -> int:
        """The current round, from 0. It stays on the last round once done."""
        return min(len(self.picks) // self.rules.hand_size, self.rules.rounds - 1)

    @property
    def turn(self) -> int:
        """Picks made this round. It equals the hand size only once done."""
        return len(self.picks) - self.round * self.rules.hand_size

    @property
    def done(self) -> bool:
        return len(self.picks) == self.rules.length

    @property
    def piles(self) -> np.ndarray:
        """(N, players) card sets picked this round."""
        played = self.picks[len(self.picks) - self.turn :].astype(np.int64)
        return np.bitwise_or.reduce(1 << played, axis=0)

    def earlier(self, turns: int) -> "Position":
        """The games as they stood earlier.

        Args:
            turns: The number of turns played until then, over all rounds.

        Returns:
            That position.
        """
        if check_int("turns", turns, 0, len(self.picks)) == len(self.picks):
            return self
        size = self.rules.hand_size
        since = self.picks[turns : (turns // size + 1) * size]
        hands = picked_from_deals(since)
        if turns // size == self.round:
            hands |= np.roll(self.hands, -len(since), axis=1)
        scores = None if self.scores is None else self.scores[:, : turns // size]
        return Position(self.rules, self.picks[:turns], hands, scores)

    def __len__(self) -> int:
        return len(self.hands)

    def __getitem__(self, games: Any) -> "Position":
        try:
            rows = np.atleast_1d(np.arange(len(self))[games])
        except (IndexError, ValueError, TypeError):
            rows = np.empty((0, 0))
        if rows.ndim != 1:
            raise _NoSuchGameError(
                f"Cannot select {quoted(games)} from a position of {len(self):,} games. Give an "
                "index, a slice, a list of indices or a mask."
            )
        scores = None if self.scores is None else self.scores[rows]
        return Position(self.rules, self.picks.take(rows, axis=1), self.hands[rows], scores)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Position) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Position, (self.rules, self.picks, self.hands, self.scores)

    def _key(self) -> tuple[Any, ...]:
        scores = None if self.scores is None else self.scores.tobytes()
        return self.rules, self.picks.shape, self.picks.tobytes(), self.hands.tobytes(), scores


class _NoSuchGameError(InputError, IndexError):
    """Also an `IndexError`, so that a loop over a position ends."""


def _integers(name: str, value: Any, axes: int, shape: str, tail: tuple[int, ...]) -> np.ndarray:
    array = as_array(value)
    is_whole = array.dtype.kind in "iu" or not array.size
    if array.ndim != axes or array.shape[1:] != tail or not is_whole:
        given = described(value)
        raise InputError(f"A position's {name} must be integers of shape {shape}, not {given}.")
    return array


def _refuse(game: int, problem: str) -> InputError:
    return InputError(
        f"Game {game} of this position cannot have happened: {problem}. Correct it, or take the "
        "position from a batch."
    )


@kernel
def _first_fault(
    played: np.ndarray, hands: np.ndarray, deck: int, left: int
) -> tuple[int, int, int]:
    """A round's first faulty game (or -1), the seat, and its cards that are not free, if any."""
    turns, games, players = played.shape
    for game in range(games):
        free = deck
        for seat in range(players):
            for turn in range(turns):
                card = 1 << int64(played[turn, game, seat])
                if card & ~free:
                    return game, seat, card
                free ^= card
            hand = hands[game, seat]
            if (hand & ~free) or count(hand) != left:
                return game, seat, hand & ~free
            free ^= hand
    return -1, 0, 0
