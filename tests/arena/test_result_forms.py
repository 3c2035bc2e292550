"""Every result as JSON that loads back, as a data frame, and in a notebook."""

import json
import sys
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from arena_helpers import Named
from cascade_env import Traits, arena
from cascade_env.arena import benchmarks
from cascade_env.engine.policy import Replies
from cascade_env.errors import InputError, MissingExtraError
from places import FIXTURES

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
    assert (str(loaded), loaded.to_html()) == (str(result), result.to_html())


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
