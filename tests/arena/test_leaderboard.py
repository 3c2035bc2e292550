"""The leaderboard against the committed results, and a result against its command."""

import importlib
import json
import shlex
import shutil

import pytest
from click.testing import CliRunner

from cascade_env.cli import main
from places import FIXTURES, ROOT


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module("leaderboard")


@pytest.fixture
def page(tool, tmp_path, monkeypatch):
    """A copy of the page, which the tool then writes from a copy of the results."""
    shutil.copytree(ROOT / "benchmarks/results", tmp_path / "benchmarks/results")
    monkeypatch.setattr(tool, "PAGE", shutil.copy(tool.PAGE, tmp_path / "page.md"))
    monkeypatch.setattr(tool, "ROOT", tmp_path)
    return tool.PAGE


def rounded(data):
    """From Python 3.12 on, `sum` gives other last bits."""
    return json.loads(json.dumps(data), parse_float=lambda text: round(float(text), 12))


def test_the_page_shows_the_committed_results(tool):
    page = tool.PAGE.read_text("utf-8")
    assert importlib.import_module("pages").filled(tool.PAGE, tool.tables()) == page
    for file in (ROOT / tool.FOLDER).iterdir():
        row = json.loads(file.read_bytes())
        assert rounded(tool.summary(row["name"], row, row["after"])) == rounded(row)
        assert f"/{file.name})" in page


def test_a_result_of_the_first_release_is_added_with_mended_intervals(tool, page, tmp_path):
    old = json.loads((FIXTURES / "arena-benchmark-v1.json").read_bytes())

    def add(result):
        return CliRunner().invoke(tool.main, ["Old one", "-"], input=json.dumps(result))

    assert add(old).exit_code == 0
    new = json.loads((tmp_path / tool.FOLDER / "old-one.json").read_bytes())["overall"]
    assert new["high"] > old["overall"]["high"]
    assert new | {"high": 0} == pytest.approx(old["overall"] | {"high": 0})
    assert f"{new['mean']:.2f} [{new['low']:.2f}, {new['high']:.2f}]" in page.read_text("utf-8")
    assert "stopped early" in add(old | {"interrupted": True}).stderr
    assert "Give a file" in add({"kind": "table"}).stderr


def test_an_entrant_of_benchmark_2_is_added_without_its_opponents(tool, page, tmp_path):
    line = "arena greedy heuristic --benchmark 2 --players 6 --deals 4 --seed 1 --workers 1 --json"
    printed = CliRunner().invoke(main, line).stdout
    assert "one of greedy, heuristic" in CliRunner().invoke(tool.main, "Mine -", printed).stderr
    assert CliRunner().invoke(tool.main, "Mine - --entrant heuristic", printed).exit_code == 0
    novel = json.loads(printed)["results"][1]["by_half"]["novel"]
    assert "{mean:.2f} [{low:.2f}, {high:.2f}]".format(**novel) in page.read_text("utf-8")
    (kept,) = json.loads((tmp_path / tool.FOLDER_2 / "mine.json").read_bytes())["results"]
    assert kept["name"] == "heuristic" and "by_opponent" not in kept


@pytest.mark.slow
def test_benchmark_2_repeats(tool):
    row = json.loads((ROOT / tool.FOLDER_2 / "ppo-v1.json").read_bytes())["results"][0]
    run = CliRunner().invoke(main, "arena ppo-v1 --benchmark 2 --players 3 --workers 1 --json")
    assert json.loads(run.stdout)["overall"] == pytest.approx(row["by_size"]["3"], abs=0.01)


@pytest.mark.slow
def test_part_of_a_result_repeats(tool):
    row = json.loads((ROOT / tool.FOLDER / "ppo-v0.json").read_bytes())
    part = "--scenario strangers --players 3 --workers 1 --json"
    run = CliRunner().invoke(main, shlex.split(f"{row['setup']['command']} {part}")[1:])
    found, kept = (
        one["scenarios"]["strangers"]["by_size"]["3"] for one in (json.loads(run.stdout), row)
    )
    assert found == pytest.approx(kept, abs=0.003)  # networks round differently on other CPUs


def test_a_column_of_one_size_is_what_the_benchmark_gives_at_that_size(tool, page, monkeypatch):
    monkeypatch.setattr("cascade_env.arena.benchmarks.BENCHMARK_BOTS", ("random", "greedy"))
    whole, one = (
        tool.arena.benchmark("spades", version=1, deals=5, num_players=sizes, workers=1).to_dict()
        for sizes in (None, 4)
    )
    assert CliRunner().invoke(tool.main, ["mine", "-"], input=json.dumps(whole)).exit_code == 0
    (row,) = (line for line in tool.tables()["sizes"].split("\n") if line.startswith("| mine"))
    assert row.split("|")[3].strip() == tool.cell(one["overall"])
