"""The files of a run's games: a CSV of all, and records of the first.

Those of a stopped run carry `partial` in their names, so a part never replaces a whole.
"""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from cascade_env._support.files import PathLike, atomic_writer, check_writable, user_path
from cascade_env.arena.blocks import Block, Matchup, PlayedGames
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.findings import Setup
from cascade_env.arena.journal import Journal
from cascade_env.engine.scoring import SOURCES, margins, win_shares
from cascade_env.errors import InputError, plain
from cascade_env.records import Record

_INPUT_SUFFIXES = (".safetensors", ".py", ".zip", ".toml")
_VERSIONS = ("cascade_env", "game", "arena")
_COLUMNS = (
    *("table", "players", "deal", "rotation", "seat", "entrant", "win_share", "score", "margin"),
    *(*SOURCES, "seed", "rounds", "deck", *(f"{part}_version" for part in _VERSIONS), "member"),
)


def csv_header(rounds: int, variant: Iterable[str] = ()) -> bytes:
    """The first line for a run whose longest matches have this many rounds, and its switches."""
    scores = (f"round_{number}" for number in range(1, rounds + 1))
    return (",".join([*_COLUMNS, *scores, *variant]) + "\n").encode()


def csv_rows(
    block: Block, games: PlayedGames, seated: Sequence[Entrant], setup: Setup, rounds: int
) -> bytes:
    """One row for each seat of each game, given the table's members and the header's rounds."""
    table, players = block.table, block.table.rules.num_players
    names = np.array([_as_text(entrant.name) for entrant in seated], object)
    scores = games.scores.reshape(-1, players)
    deals, rotations, seats = np.indices(games.seated.shape)
    columns = [
        *(deals + block.first, rotations, seats, names[games.seated]),
        *(win_shares(scores), scores, margins(scores), *np.moveaxis(games.points, -1, 0)),
    ]
    rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
    drawn = list(zip(games.seated.ravel().tolist(), games.drawn.ravel().tolist(), strict=True))
    members = {(one, member): _as_text(seated[one].members[member]) for one, member in set(drawn)}
    by_round = games.round_scores.reshape(-1, table.rules.rounds).tolist()
    unplayed = [""] * (rounds - table.rules.rounds)
    first = _as_text(table.name), players
    last = setup.seed, table.rules.rounds, setup.deck, *map(setup.versions.get, _VERSIONS)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        (*first, *row, *last, members[who], *played, *unplayed, *setup.variant.values())
        for row, who, played in zip(rows, drawn, by_round, strict=True)
    )
    return text.getvalue().encode()


def _as_text(name: str) -> str:
    """A name that no spreadsheet takes for a formula."""
    name = plain(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


class CsvFile:
    """A row for each seat of each game. `key` keeps the parts of different runs apart."""

    def __init__(self, path: PathLike, key: str, header: bytes) -> None:
        check_writable(path)
        self._whole, self._header = user_path(path).resolve(), header
        self.partial = self._whole.with_stem(f"{self._whole.stem[:100]}.partial-{key}")
        if Path(path).suffix.lower() != ".csv" and self._is_another_file():
            raise InputError(
                f"{plain(path)} is a policy's file or another input, so no CSV is written over it. "
                "Name the CSV file, as in games.csv."
            )

    def write(self, journal: Journal, *, whole: bool) -> None:
        with atomic_writer(self._whole if whole else self.partial) as stream:
            stream.write(self._header)
            stream.writelines(log.rows for _, log in journal.logs())
        if whole:
            self.partial.unlink(missing_ok=True)

    def _is_another_file(self) -> bool:
        if self._whole.is_file():
            with self._whole.open("rb") as stream:
                return not self._header.startswith(stream.read(32))
        return self._whole.suffix.lower() in _INPUT_SUFFIXES


class RecordFolder:
    """One file per recorded game, named after its table, deal and rotation."""

    def __init__(self, path: PathLike, key: str, tables: Iterable[Matchup], deals: int) -> None:
        """An earlier run's records may be there only if those of these tables replace them all."""
        self._whole = user_path(path)
        self.partial = self._whole / f"partial-{key}"
        # A table's place in the run keeps apart names that read alike.
        self._places = {table: place for place, table in enumerate(tables)}
        check_writable(self._whole / "record.json")
        names = {
            self._name(table, deal, rotation)
            for table in self._places
            for deal in range(min(deals, table.deals))
            for rotation in range(table.rules.num_players)
        }
        earlier = {file.name for file in self._whole.glob("*p-*-deal*-rotation*.json")}
        if others := earlier - names:
            raise InputError(
                f"{plain(path)} holds records of another run, such as {plain(min(others))}. Name a "
                "new folder, or remove them."
            )

    def write(self, journal: Journal, *, whole: bool) -> None:
        folder = self._whole if whole else self.partial
        for table, log in journal.logs():
            for deal, rotation, data in log.records:
                Record.from_dict(data).save(folder / self._name(table, deal, rotation))
        if whole:
            shutil.rmtree(self.partial, ignore_errors=True)

    def _name(self, table: Matchup, deal: int, rotation: int) -> str:
        words = re.sub(r"[^a-z0-9]+", "-", table.name.lower()).strip("-")[-80:]
        place, players = self._places[table], table.rules.num_players
        return f"{place:02}-{players}p-{words}-deal{deal}-rotation{rotation}.json"
