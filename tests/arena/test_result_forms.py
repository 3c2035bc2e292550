"""Every result as an answer, as JSON that loads back, as a data frame, and in a notebook."""

import json
import re
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from bs4 import BeautifulSoup

from arena_helpers import Named, save_checkpoint
from cascade_env import Traits, arena
from cascade_env.arena import benchmarks, results
from cascade_env.arena.intervals import point
from cascade_env.arena.report.sheets import Row, ranked
from cascade_env.engine.policy import Replies
from cascade_env.errors import InputError, MissingExtraError, PolicyError
from places import FIXTURES, ROOT

NASTY = "<img src=x>$a$" * 20
GAME = {"deals": 3, "workers": 1}


class Told(Named):
    traits = Traits(informed=True)


ENTRANTS = [Told(NASTY), "greedy"]
CONTESTS = {
    "table": lambda: arena.play_table([*ENTRANTS, "random"], rounds=2, **GAME),
    "cross-play": lambda: arena.cross_play(ENTRANTS, **GAME),
    "benchmark 0": lambda: arena.benchmark(ENTRANTS[0], num_players=6, **GAME),
    "benchmark 1": lambda: arena.benchmark(ENTRANTS[0], version=1, num_players=6, **GAME),
    "joint 0": lambda: arena.benchmark(ENTRANTS, num_players=6, **GAME),
    "joint 1": lambda: arena.benchmark(ENTRANTS, version=1, num_players=6, **GAME),
    "comparison": lambda: arena.compare(ENTRANTS, among="population:random+greedy", **GAME),
    "benchmark 2": lambda: arena.benchmark(ENTRANTS, version=2, among="random", **GAME),
}


@pytest.fixture(scope="module", params=CONTESTS)
def result(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(benchmarks, "BENCHMARK_BOTS", ("random",))
        patch.setattr(benchmarks, "HELD_OUT", "population:greedy+hearts")
        return CONTESTS[request.param]()


def test_it_loads_back_from_its_json(result, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(result.to_dict(), allow_nan=False))
    loaded = arena.load(tmp_path / "result.json")
    assert loaded == result and loaded.to_dict() == result.to_dict()
    for view in "__str__", "details", "to_html", "to_latex":
        assert getattr(loaded, view)() == getattr(result, view)()


def test_the_answer_is_short_and_holds_each_main_figure_with_its_interval(result):
    answer, entrants = str(result), getattr(result, "results", [result])
    main = [one.overall for one in entrants if hasattr(one, "overall")]
    main = main or [one.times_par for one in getattr(result, "mixed", result).entrants]
    for one in main:
        assert f"{one.mean:.2f} [{one.low:.2f}, {one.high:.2f}]" in answer
    assert len(answer.splitlines()) <= 25 and "Par is" in answer and "Seed: 0" in answer
    assert "Points by source" in result.details() and "Points by source" not in answer


@pytest.mark.parametrize("contest", ["cross_play", "compare", "benchmark"])
def test_each_further_entrant_adds_a_line_to_the_answer(contest, monkeypatch):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random",))
    game = {"num_players": 3, "deck": "tiny", "deals": 6, "workers": 1}
    game |= {"among": "random"} if contest == "compare" else {}
    few, many = (str(getattr(arena, contest)(["random"] * n, **game)) for n in (3, 7))
    assert many.count("\n") - few.count("\n") == 4 and "Repeat with: cascade arena" in few


def test_a_ranking_turns_its_leads_and_gives_no_interval_for_a_gain_that_must_be_zero():
    game = {"version": 2, "among": "greedy", "num_players": 6, "deals": 8, "workers": 1}
    result = arena.benchmark(["random", "heuristic"], **game)
    first, second = (line for line in str(result).splitlines() if line.endswith(" +0.00"))
    lead = -result.differences[0].overall
    assert first.startswith("heuristic") and second.startswith("random")
    assert f"{lead.mean:+.2f} [{lead.low:+.2f}, {lead.high:+.2f}]" in first
    gain = arena.Estimate(0.25, 0.1, 0.4)
    adapts = replace(result.results[0], adaptation_gain=gain, gain_by_size={6: gain})
    assert "+0.25 [+0.10, +0.40]" in str(replace(result, results=[adapts]))


def test_a_run_that_stopped_before_its_answer_shows_its_first_tables():
    def fails_at_four(view, rng):
        assert view.rules.num_players == 3
        return view.action_mask.argmax(axis=1)

    with pytest.raises(PolicyError) as stop:
        arena.benchmark(fails_at_four, num_players=[3, 4], deck="small", **GAME)
    result = stop.value.result
    assert "no answer yet" in str(result) and len(str(result).splitlines()) <= 30
    assert f"{result.alone[0].alone.times_par.mean:.2f} [" in str(result)


def test_a_report_has_a_gap_where_a_bot_does_not_play_a_table_size():
    result = arena.benchmark("greedy", num_players=[2, 3], deck="tiny", deals=1, workers=1)
    page = BeautifulSoup(result.to_html(), "html.parser")
    assert len(page.select("#heat-map .blank")) == 1


def test_a_new_kind_of_result_is_the_one_file_that_the_contributors_page_shows(
    tmp_path, monkeypatch
):
    pytest.importorskip("pandas")
    page = (ROOT / "docs/contributing.md").read_text("utf-8")
    (tmp_path / "ladder.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setattr(results, "__path__", [*results.__path__, str(tmp_path)])
    shares = {"low": arena.Estimate(0.5, 0.25, 0.75), "high": arena.Estimate(1.5, 1.25, 1.75)}
    setup = arena.load(FIXTURES / "arena-v1.json").setup
    made = import_module("cascade_env.arena.results.ladder").Ladder(setup, False, [], shares)
    ladder = arena.load(json.loads(json.dumps(made.to_dict())))
    assert ladder == made and list(ladder.to_frame()["mean"]) == [0.5, 1.5]
    for view in str(ladder), ladder.details(), ladder.to_latex(), ladder._repr_html_():
        assert 0 < view.index("1.50 [1.25, 1.75]") < view.index("0.50 [0.25, 0.75]")
    tiles = BeautifulSoup(ladder.to_html(), "html.parser").select("#standings .heat b")
    assert [tile.text for tile in tiles] == ["1.50", "0.50"]


def test_it_is_short_in_a_console_and_a_table_in_a_notebook(result):
    cell = BeautifulSoup(result._repr_html_(), "html.parser")
    assert len(repr(result)) < 200 and type(result).__name__ in repr(result)
    assert cell.find("table") and not cell.find("img") and NASTY in cell.text


def test_an_informed_entrant_is_marked(result):
    assert all("is informed" in text for text in (str(result), result.to_html()))
    data = result.to_dict()
    assert [one.get("informed") for one in data["setup"]["entrants"][:2]] == [True, None]
    own = data.get("results", [data])[0]
    assert "informed" in own.get("changed", ["informed"]) and not own.get("standard")


def test_its_frame_has_one_row_for_each_figure(result):
    pytest.importorskip("pandas")
    frame = result.to_frame()
    assert not frame.duplicated(["figure", "entrant", "minus", "against", "players", "round"]).any()
    assert (frame.informed == (frame.entrant == NASTY)).all() and frame.informed.any()
    assert ((frame.low <= frame["mean"]) & (frame["mean"] <= frame.high)).all()
    for one in getattr(result, "results", []):
        rows = frame[(frame.figure == "overall") & (frame.entrant == one.name)]
        assert rows["mean"].iloc[0] == one.overall.mean


def test_unknown_figures_load_back_and_a_frame_needs_pandas(monkeypatch):
    result = arena.cross_play(["random"] * 5, num_players=3, deals=1, deck="tiny", workers=1)
    assert str(arena.load(result.to_dict())) == str(result)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(MissingExtraError, match=r"\[pandas\]"):
        result.to_frame()


def test_a_search_bound_has_the_same_forms():
    pytest.importorskip("pandas")
    game = {"num_players": 3, "deck": "tiny", "worlds": 4, **GAME}
    bound = arena.exploit_by_search("mine=random", **game)
    assert arena.load(json.loads(json.dumps(bound.to_dict()))) == bound
    assert arena.load(replace(bound, deals=1).to_dict()).interrupted
    assert bound.to_frame()["mean"][0] == bound.win_share.mean
    assert "mine" in repr(bound) and "<table" in bound._repr_html_()


def test_a_bound_on_a_language_model_keeps_its_count_of_random_picks():
    pytest.importorskip("pandas")
    old = arena.load(FIXTURES / "search-bound-v1.json")
    bound = replace(old, replies={"lm": Replies(4000, 1500, 1234)})
    loaded = arena.load(json.loads(json.dumps(bound.to_dict())))
    assert loaded == bound != old and bound.to_dict()["replies"]["lm"]["random"] == 1234
    assert loaded.to_frame().set_index("figure")["mean"]["random_picks"] == 1234
    assert "1,234" in str(loaded) and "1,234" in loaded.details()


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("arena-v1.json", "CrossPlayResult"),
        ("arena-benchmark-v1.json", "CardResult"),
        ("search-bound-v1.json", "SearchBound"),
        ("study-v1/folder/results.json", "StudySummary"),
    ],
)
def test_what_earlier_releases_wrote_loads(file, kind):
    pytest.importorskip("pandas")
    result, text = arena.load(FIXTURES / file), (FIXTURES / file).read_text()
    assert type(result).__name__ == kind and "<table" in result._repr_html_()
    assert repr(float(result.to_frame()["mean"][0])) in text and "nan" not in str(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: "{", "Expecting"),
        (lambda data: [data], "format is none of"),
        (lambda data: data | {"format_version": 3}, "format_version"),
        (lambda data: data | {"kind": "other"}, "other"),
        (lambda data: data | {"matrix": [["x"]]}, r"matrix\.0\.0"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    data = change(json.loads((FIXTURES / "arena-v1.json").read_bytes()))
    (tmp_path / "a.json").write_text(data if isinstance(data, str) else json.dumps(data))
    with pytest.raises(InputError, match=rf"a\.json is no result.*{message}"):
        arena.load(tmp_path / "a.json")


@pytest.mark.parametrize("version", [0, 1, 2])
def test_means_over_other_table_sizes_are_marked_and_ranked_by_their_leads(
    tmp_path, monkeypatch, version
):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random",))
    agent = save_checkpoint(tmp_path / "agent.safetensors", table_sizes=(4,))
    result = arena.benchmark([f"mine={agent}", "greedy"], version=version, deals=4, workers=1)
    for text in str(result), result.to_latex(), result.to_html():
        assert "mine (4 players)" in text and "greedy (3, 4, 5, 6 players)" in text
    assert "--players" in str(result)
    rows = [Row("overall", point(1.2), "a"), Row("overall", point(1.1), "b")]
    rows.append(Row("difference", point(-0.1), "a", "b"))
    assert [ranked(rows, "overall", by_leads)[0].entrant for by_leads in (False, True)] == [
        "a",
        "b",
    ]
