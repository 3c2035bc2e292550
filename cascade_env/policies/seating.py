"""Asking policies for their picks, and checking what they answer."""

import traceback
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy
from cascade_env.errors import PolicyError, heed_interrupt, plain
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, as_cards, held_cards, set_names


class Seated(NamedTuple):
    """A policy and the places that it picks for: `batch.view(seats, games)`."""

    name: str
    policy: Policy
    #: Indices of games, or None for all.
    games: np.ndarray | None
    #: One seat, or one for each of the games.
    seats: int | np.ndarray
    rng: np.random.Generator


def ask_all(batch: BatchEnv, seated: Iterable[Seated]) -> np.ndarray:
    """(games, players) cards, with the picks of all who are `seated`. Other places hold -1.

    This is the one loop that asks policies for picks. If one fails, the generators are put back,
    so that a second try plays the same game.
    """
    cards = np.full((batch.num_games, batch.num_players), -1, np.int64)
    used = []
    try:
        for name, policy, games, seats, rng in seated:
            if rng is not None:
                used.append((rng.bit_generator, rng.bit_generator.state))
            picks = ask(policy, name, batch, seats, rng, games)
            cards[slice(None) if games is None else games, seats] = picks
    except BaseException:
        for generator, state in reversed(used):
            generator.state = state
        raise
    return cards


def seat_by_seat(
    policies: Iterable[Policy],
    names: Iterable[str],
    rngs: Iterable[np.random.Generator],
    first: int = 0,
) -> list[Seated]:
    """One policy, name and generator for each seat of all games, from the seat `first` on."""
    players = enumerate(zip(names, policies, rngs, strict=True), first)
    return [Seated(name, policy, None, seat, rng) for seat, (name, policy, rng) in players]


def ask(
    policy: Policy,
    name: str,
    batch: BatchEnv,
    seat: Any,
    rng: np.random.Generator,
    games: Any = None,
) -> np.ndarray:
    """`policy`'s legal picks from `batch.view(seat, games)`. List no game twice.

    A policy that raises, returns the wrong shape or picks illegally causes a `PolicyError` that
    names it and gives the deals and picks of a game in which it happened.
    """
    view = batch.view(seat, games)
    hands = view.hand  # taken first, since the policy may write into its view

    def failure(row: int, problem: str, error: BaseException | None = None) -> PolicyError:
        game = row if games is None else int(np.atleast_1d(games)[row])
        at = int(np.broadcast_to(seat, len(hands))[row])
        return PolicyError(
            f"Policy {plain(name)} {problem} (round {batch.round}, turn {batch.turn}, seat {at}, "
            f"counting from 0).{_origin(error)} To reproduce the position:\n"
            + reproduction(batch, game, at)
        )

    try:
        answer = policy(view, rng)
    except SystemExit as error:
        raise failure(0, "tried to exit", error) from error
    except Exception as error:
        heed_interrupt(error)
        row = _first_failing(policy, batch, seat, games)
        raise failure(row, f"raised {type(error).__name__}: {plain(error)}", error) from error
    try:
        cards = as_cards(answer, hands.shape, "its picks")
    except ValueError as error:
        raise failure(0, f"answered wrongly: {str(error).rstrip('.')}") from None
    legal = held_cards(hands, cards)
    if not legal.all():
        row = int(legal.argmin())
        card = CARD_NAMES[cards[row]] if 0 <= cards[row] < NUM_CARDS else cards[row]
        raise failure(row, f"picked {card}, which is not in its hand: {set_names(hands[row])}")
    return cards


def _origin(error: BaseException | None) -> str:
    """A sentence with the line at which the user's own code failed, if it did."""
    for frame, line in traceback.walk_tb(error.__traceback__ if error else None):
        if not frame.f_globals.get("__name__", "").startswith("cascade_env."):
            return f" It stopped in {plain(frame.f_code.co_filename)}, line {line}."
    return ""


def _first_failing(policy: Policy, batch: BatchEnv, seat: Any, games: Any) -> int:
    """Narrow a failed call down to a row that fails alone, by halving; 0 if none does."""
    view = batch.view(seat, games)
    first, last = 0, len(view)
    while last - first > 1:
        middle = (first + last) // 2
        for half in (first, middle), (middle, last):
            try:
                policy(view[slice(*half)], np.random.default_rng(0))
            except Exception:
                first, last = half
                break
        else:
            break
    return first


def reproduction(batch: BatchEnv, game: int, seat: int) -> str:
    """Python lines that rebuild what `seat` now sees in one game of the batch."""
    deals, picks = batch.history(game)
    options = ", ".join(f"{key}={value}" for key, value in batch.rules.options().items())
    return (
        f"  deals = {[[set_names(hand) for hand in deal] for deal in deals]}\n"
        f"  picks = {[turn for played in picks for turn in played]}\n"
        f"  batch = cascade_env.BatchEnv(num_games=1, {options})\n"
        "  batch.reset(options={'deals': deals})\n"
        "  for cards in picks: batch.step([cards])\n"
        f"  view = batch.view({seat})"
    )


def play_out(
    batch: BatchEnv,
    policies: Sequence[Policy],
    names: Sequence[str],
    rngs: Sequence[np.random.Generator],
) -> None:
    """Play a started batch to its end with one policy, name and generator per seat."""
    seated = seat_by_seat(policies, names, rngs)
    while not batch.done:
        batch.advance(ask_all(batch, seated))
