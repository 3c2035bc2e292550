"""The files that a run writes as it goes: a CSV of all games, and records of the first."""

import csv
import io
import re
import tempfile
from collections.abc import Sequence
from typing import IO

import numpy as np

from cascade_env._support.files import PathLike, user_path
from cascade_env.arena.blocks import Block, Games, Matchup
from cascade_env.arena.findings import Setup
from cascade_env.engine.scoring import SOURCES, margins, win_shares
from cascade_env.errors import InputError, plain

_GAME_COLUMNS = ("table", "players", "deal", "rotation", "seat", "entrant")
_RESULT_COLUMNS = ("win_share", "score", "margin", *SOURCES)


class CsvLog:
    """One row for each seat of each game, with the run's settings in the last columns."""

    def __init__(self, stream: IO[bytes], setup: Setup) -> None:
        self._stream = stream
        self._names = [_as_text(entrant.name) for entrant in setup.entrants]
        settings = {"seed": setup.seed, "rounds": setup.rounds, "deck": setup.deck or ""}
        for part in "cascade_env", "game", "arena":
            settings[f"{part}_version"] = setup.versions[part]
        self._settings = settings
        self._write([[*_GAME_COLUMNS, *_RESULT_COLUMNS, *settings]])

    def add(self, block: Block, games: Games) -> None:
        table, players = block.table, block.table.rules.num_players
        scores = games.scores.reshape(-1, players)
        deals, rotations, seats = np.indices(games.seated.shape)
        columns = [
            *(deals + block.first, rotations, seats),
            np.array(self._names, object)[np.array(table.members)[games.seated]],
            *(win_shares(scores), scores, margins(scores)),
            *np.moveaxis(games.points, -1, 0),
        ]
        rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
        name = _as_text(table.name)
        settings = (self._settings | {"rounds": table.rules.rounds}).values()
        self._write([[name, players, *row, *settings] for row in rows])

    def _write(self, rows: list[list[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._stream.write(text.getvalue().encode())


def _as_text(name: str) -> str:
    """A name that no spreadsheet takes for a formula."""
    name = plain(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


class RecordFolder:
    """One file per recorded game, named after its table, deal and rotation."""

    def __init__(self, path: PathLike, tables: Sequence[Matchup] = (), deals: int = 0) -> None:
        """An earlier run's records may be there only if those of these tables replace them all."""
        self._path = user_path(path)
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._path).close()
        except OSError as error:
            raise InputError(
                f"Cannot write records into {plain(path)}: {error.strerror}. Name a folder that "
                "you can write to."
            ) from error
        self._earlier = {file.name for file in self._path.glob("*p-*-deal*-rotation*.json")}
        replaced = {
            _record_name(number, table, deal, rotation)
            for number, table in enumerate(tables if self._earlier else ())
            for deal in range(min(deals, table.deals))
            for rotation in range(table.rules.num_players)
        }
        if tables and (others := self._earlier - replaced):
            raise InputError(
                f"{plain(path)} holds records of another run, such as {plain(min(others))}. Name a "
                "new folder, or remove them."
            )
        self._earlier &= replaced

    def add(self, number: int, block: Block, games: Games) -> None:
        """`number` is the table's place in the run; it keeps apart names that read alike."""
        while self._earlier:  # all at once, or a run that is stopped would leave a mixture
            (self._path / self._earlier.pop()).unlink(missing_ok=True)
        for (deal, rotation), record in games.records.items():
            record.save(self._path / _record_name(number, block.table, deal, rotation))


def _record_name(number: int, table: Matchup, deal: int, rotation: int) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", table.name.lower()).strip("-")[-80:]
    return f"{number:02}-{table.rules.num_players}p-{words}-deal{deal}-rotation{rotation}.json"
