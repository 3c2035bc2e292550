"""A study's statistics, its Markdown, and the page of results."""

import html
import importlib
import json
import shutil

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from cascade_env import arena
from cascade_env.agents.shipped import agent_path
from cascade_env.arena.report.text import Grid
from places import ROOT

pytest.importorskip("sb3_contrib")

from cascade_env.arena.over_runs import iqm, mean
from cascade_training.studies.plan import Plan
from cascade_training.studies.results import Judged, StudyResult


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module("study_tables")


def test_the_estimates_are_scipys():
    values = [100, 1, 2, 3, 4, 5, 6, -50]
    found = mean(values)
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert iqm(values).mean == stats.trim_mean(values, 0.25) == 3.5
    assert np.isnan(mean([1.0]).low) and np.isnan(iqm([1.0]).low)


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("case", ["Seeds differ", "Deals differ", "Both differ"])
def test_every_interval_covers(tool, seeds, case):
    """With 500 trials, a true 95% falls below 92.5% one time in two hundred."""
    assert min(tool.coverage(seeds, *tool.CASES[case], trials=500).values()) >= 0.925


def test_the_chance_to_beat_compares_each_runs_mean_over_the_opponents():
    scores = {"a": [(1, 1), (1, 3), (0, 6)], "b": [(2, 2), (0, 0), (0, 0)]}
    runs = {
        name: [Judged(0, 1, 1, {"x": x, "y": y}, None, []) for x, y in pairs]
        for name, pairs in scores.items()
    }
    result = StudyResult(Plan(variants={"a": {}, "b": {}}), runs)
    assert (result.chance_to_beat("a", "b"), result.chance_to_beat("b", "a")) == (7.5 / 9, 1.5 / 9)


def test_a_timed_study_records_what_it_trained_and_its_caption_is_one_paragraph():
    run = Judged(0, 48_300, 1, {"greedy": 1.0}, None, [], [[1.0, 1.0]], budget=48_000)
    plan = Plan(seeds=(0,), seconds=1, against=("greedy",), variants={"a": {}})
    result = StudyResult(plan, {"a": [run]})
    recipe = result.to_dict()["variants"]["a"]["recipe"]
    assert (recipe["steps"], recipe["eval_every"]) == (48_000, 4800)
    assert "textbackslash" not in result.to_latex() and "1 round). The" in result.to_latex()


def test_the_answer_ranks_the_variants_in_a_line_each_and_a_loaded_study_gives_it_too():
    def study(count):
        def run(seed, share):
            return Judged(seed, 9, 1, {"greedy": share}, None, [], [[share, share]])

        runs = {
            f"v{n}": [run(seed, 1 + n / 10 + seed / 50) for seed in (0, 1)] for n in range(count)
        }
        plan = Plan(seeds=(0, 1), against=("greedy",), variants={name: {} for name in runs})
        return StudyResult(plan, runs)

    few, many = study(3), study(12)
    lines = few.answer().splitlines()
    assert [line.split()[:2] for line in lines if line.startswith("v")] == [
        ["v2", "1.21"],
        ["v1", "1.11"],
        ["v0", "1.01"],
    ]
    assert len(lines) <= 30 and len(many.answer().splitlines()) == len(lines) + 9
    loaded = arena.load(few.to_dict())
    assert (str(loaded), loaded.details()) == (few.answer(), few.details())
    assert "| Beats" in few.details() and "Beats" not in few.answer()


def markdown_row(*cells):
    return Grid("", ["Variant", "x"], [cells]).markdown()


@settings(deadline=None, derandomize=True)
@given(st.text("ab1e_*`<>&;[]()|\\~!#$", min_size=1, max_size=12))
@example("_i_")
@example("<b>x</b>")
@example("1e3")
@example("[1](a) [1]")
def test_a_name_stays_text_in_markdown(name):
    markdown = pytest.importorskip("markdown")
    page = markdown.markdown(markdown_row(name, "1"), extensions=["tables"])
    found = page.partition("<td>")[2].partition("</td>")[0]
    assert "<" not in found and html.unescape(found) == name


def test_an_interval_is_printed_without_escapes():
    assert "+0.02 [-0.02, +0.06]" in markdown_row("a", "+0.02 [-0.02, +0.06]")


def test_the_page_matches_its_json(tool):
    from pages import filled

    assert filled(tool.PAGE, tool.blocks()) == tool.PAGE.read_text("utf-8")


@pytest.mark.parametrize("version", [0, 2])
def test_a_study_is_taken_in_without_its_single_tables_and_paths(
    tool, version, tmp_path, monkeypatch
):
    monkeypatch.setattr("cascade_env.arena.benchmarks.BENCHMARK_BOTS", ("random",))
    agent = shutil.copy(agent_path("ppo-v0", 6), tmp_path / "final.safetensors")
    contest = arena.benchmark([f"a={agent}"], version=version, num_players=6, deals=2, workers=1)
    runs = [Judged(seed, 7000, 1, {"greedy": 1.5}, None, [], [[1.5, 1.5]]) for seed in (0, 1)]
    plan = Plan(seeds=(0, 1), against=("greedy",), variants={"a": {}})
    whole = StudyResult(plan, {"a": runs}, contest).to_dict()
    (folder := tmp_path / "mine").mkdir()
    (folder / "results.json").write_text(json.dumps(whole))
    monkeypatch.setattr(tool, "RESULTS", shutil.copytree(tool.RESULTS, tmp_path / "kept"))
    tool.take_in(folder)
    text = (tool.RESULTS / "mine.json").read_text()
    for part in "final.safetensors", '"alone"':
        assert part in json.dumps(whole) and part not in text
    assert json.loads(text)["arena"]["results"][0]["overall"] == vars(contest.results[0].overall)
    assert "| `a`       | 7,000   | 1.50 (" in tool.blocks()["mine"]
