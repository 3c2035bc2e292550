import json

from click.testing import CliRunner

from cascade_env.bench import games
from cascade_env.cli import main


def test_the_games_part_reports_size_rates_and_memory(monkeypatch):
    monkeypatch.setattr(games, "GAMES", 100)
    run = CliRunner().invoke(main, ["bench", "games", "--seconds=0", "--repeats=2", "--json"])
    figures = json.loads(run.stdout)["games"]
    assert [figure["unit"] for figure in figures] == ["MB", *["/s"] * 5, "MB", "MB"]
    assert 0.006 < figures[0]["median"] < 0.007
    assert all(figure["low"] > 0 for figure in figures)
