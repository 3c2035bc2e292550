"""The pages of measured results show what their JSON holds, and their tools still measure."""

import importlib
import json
import runpy
import tempfile

import pytest

from cascade_env.exact import nash_conv
from places import ROOT


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


@pytest.mark.parametrize(
    "name",
    [
        "bot_tables",
        "choosing_table",
        "small_game_table",
        "psro_table",
        "performance_tables",
        "strength_table",
        "variant_tables",
    ],
)
def test_a_page_matches_its_results(tool, name):
    made = tool(name)
    blocks = made.blocks(json.loads(made.RESULTS.read_bytes()))
    assert tool("pages").filled(made.PAGE, blocks) == made.PAGE.read_text(encoding="utf-8")


def test_a_published_row_of_bots_is_what_the_arena_gives(tool):
    made = tool("bot_tables")
    stored, again = json.loads(made.RESULTS.read_bytes())[0], made.measure(*made.PAIRS[0])
    assert again["setup"]["command"] == stored["setup"]["command"]
    for size, figure in stored["results"][0]["by_size"].items():
        assert again["results"][0]["by_size"][size] == pytest.approx(figure)
    assert made.blocks([again]) == made.blocks([stored])


def test_a_block_without_a_place_on_its_page_is_refused(tool, tmp_path):
    (page := tmp_path / "page.md").write_text("a\n<!-- generated: one -->\nold\n<!-- end -->\nb")
    assert "old" not in tool("pages").filled(page, {"one": "new"})
    with pytest.raises(ValueError, match="generated: two"):
        tool("pages").filled(page, {"two": "new"})


@pytest.mark.slow
def test_a_short_run_on_a_small_deck_fills_every_row(tool):
    pytest.importorskip("sb3_contrib")
    made = tool("small_game_table")
    rows = made.measure("tiny", 2, 1, 1, 200, 50, exploited=("CFR",), searched=("heuristic",))
    assert {"random", "greedy", "heuristic", "faces", "CFR", "PPO"} <= rows.keys()
    assert rows["greedy"]["exact"]["nash_conv"] == nash_conv("greedy", "tiny").nash_conv
    (learned,) = rows["CFR"]["learned"]["responses"]
    assert 0 < learned["win_share"] < rows["CFR"]["exact"]["best_response_value"]
    assert tempfile.gettempdir() not in json.dumps(rows)
    assert "% to " in made.blocks(rows)["attacks"]


@pytest.mark.slow
def test_a_short_study_of_a_variant_fills_its_rows(tool, tmp_path, monkeypatch):
    pytest.importorskip("sb3_contrib")
    made, base = (
        tool("variant_tables"),
        {"face_up": True, "max_hand": 2, "steps": 1, "eval_deals": 2},
    )
    plan = made.STUDIES["face-up"] | {"seeds": [0, 1], "deals": 2, "base": base | {"rollout": 200}}
    monkeypatch.setattr(made, "STUDIES", {"face-up": plan})
    monkeypatch.setattr(made, "BOUND_DEALS", 2)
    results = made.measure(tmp_path, 1)
    bounds = results["face-up"]["bounds"]
    assert [(one["max_hand"], one.get("face_up")) for one in bounds.values()] == [
        (2, True),
        (2, None),
    ]
    assert "| Face up" in made.blocks(results)["variants"] and str(tmp_path) not in str(results)


def test_the_psro_figures_are_of_the_examples_recipe_at_equal_time(tool):
    pytest.importorskip("sb3_contrib"), pytest.importorskip("pyspiel")
    from cascade_training import Recipe, load_recipe

    made = tool("psro_table")
    results, example = json.loads(made.RESULTS.read_bytes()), runpy.run_path(made.EXAMPLE)
    recorded = Recipe.from_dict(results["recipes"]["psro"])
    assert recorded == load_recipe("best-response", steps=recorded.steps, **example["TRAINING"])
    assert len(results["runs"]) == 3
    for row in (row for rows in results["runs"].values() for row in rows if "self_play" in row):
        assert row["self_play"]["seconds"] == pytest.approx(row["seconds"], rel=0.25)


@pytest.mark.slow
def test_a_short_run_of_psro_fills_its_rows(tool):
    pytest.importorskip("sb3_contrib"), pytest.importorskip("pyspiel")
    made = tool("psro_table")
    results = made.measure([0], iterations=1, steps=1, matched=[1])
    first, second = results["runs"]["0"]
    assert first["nash_conv"] == pytest.approx(nash_conv("random").nash_conv)
    assert second["self_play"]["steps"] > 0
    assert "| 1 " in made.blocks(results)["psro"]


def test_the_tutorials_sample_output_is_that_of_the_stored_run(tool):
    run = json.loads((ROOT / "benchmarks/results/tutorial.json").read_bytes())
    page, shares = (ROOT / "docs/tutorial.md").read_text("utf-8"), run["train"]["win_share"]
    first = "  ".join(f"{name} {share:.0%}" for name, share in list(shares.items())[:4])
    assert f"{run['train']['steps']:,} steps  worst {min(shares.values()):.1%} | {first}" in page
    assert f"Overall: {tool('pages').cell(run['arena']['overall'])} x par" in page
