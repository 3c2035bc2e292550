"""The options that every contest takes."""

import io
import os
from collections.abc import Iterable
from typing import IO, TypedDict

from cascade_env._support.files import PathLike
from cascade_env._support.workers import Workers, check_workers
from cascade_env.errors import InputError, check_flag, check_int, quoted, suggestion
from cascade_env.game.cards import deck_names
from cascade_env.game.rules import MAX_TURNS, MIN_PLAYERS, Rules

#: Default deals at a table, and at a table where a player searches.
DEALS, SEARCH_DEALS = 1000, 125
MAX_DEALS = 10**9


class Options(TypedDict, total=False):
    """The keyword arguments of `play_table`, `benchmark` and the other contests.

    Attributes:
        deals: Deals at each table. The default is 1,000, or 125 where a player searches.
        seed: Fixes the deals, the line-ups and the policies' generators. The default is 0.
        rounds: Rounds in a match. The default is 1.
        deck: A named deck or a list of cards. The default is all 52.
        max_hand: The most cards in a hand. The default is 17.
        face_up: Whether each turn's picks are shown. The default is False.
        workers: A number of processes, or a `concurrent.futures.Executor`. It changes no result.
            The default is a process for each core.
        progress: Whether to show a bar on standard error.
        csv: A path or a binary file that gets every game.
        records: A folder that gets the games of each table's first deals.
        record_deals: How many deals those are. The default is 1.
        continue_unchecked: Whether to continue from a language model's finished deals, which no
            replay can check. Say so only if the model is unchanged. The default is False.
    """

    deals: int | None
    seed: int
    rounds: int
    deck: str | Iterable[int | str] | None
    max_hand: int
    face_up: bool
    workers: Workers
    progress: bool
    csv: PathLike | IO[bytes] | None
    records: PathLike | None
    record_deals: int
    continue_unchecked: bool


def rules_of(options: Options, players: int) -> Rules:
    """The game that these options ask for, at a table size."""
    variant = options.get("max_hand", MAX_TURNS), options.get("face_up", False)
    return Rules(players, options.get("rounds", 1), options.get("deck"), 0, *variant)


def game_flags(rules: Rules) -> list[str]:
    """The flags that ask a command for these rules, less the table size."""
    deck = deck_names(rules.deck_set)
    flags = ["--rounds", str(rules.rounds)] if rules.rounds > 1 else []
    flags += ["--deck", deck] if deck else []
    flags += ["--max-hand", str(rules.max_hand)] if "max_hand" in rules.variant else []
    return flags + ["--face-up"] * rules.face_up


def check_options(given: Options) -> Options:
    """Every option, checked or with its default."""
    known = Options.__annotations__
    for name in given.keys() - known:
        raise TypeError(f"The arena has no option {quoted(name)}.{suggestion(name, known)}")
    deals, workers, csv = given.get("deals"), given.get("workers"), given.get("csv")
    is_stream = hasattr(csv, "write") and not isinstance(csv, io.TextIOBase)
    if not (is_stream or isinstance(csv, str | os.PathLike | None)):
        raise InputError(f"csv must be a path or a binary file, not {quoted(csv)}.")
    if not isinstance(records := given.get("records"), str | os.PathLike | None):
        raise InputError(f"records must be the path of a folder, not {quoted(records)}.")
    rules = rules_of(given, MIN_PLAYERS)
    return Options(
        deals=None if deals is None else check_int("deals", deals, 1, MAX_DEALS),
        seed=check_int("seed", given.get("seed", 0), 0),
        rounds=rules.rounds,
        deck=rules.deck,
        max_hand=rules.max_hand,
        face_up=rules.face_up,
        workers=None if workers is None else check_workers(workers),
        progress=given.get("progress", False),
        csv=csv,
        records=records,
        record_deals=check_int("record_deals", given.get("record_deals", 1), 1, 1000),
        continue_unchecked=check_flag("continue_unchecked", given.get("continue_unchecked", False)),
    )
