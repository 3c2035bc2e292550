"""`cascade study`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env.arena import play_table
from cascade_env.cli import main
from cascade_env.errors import InputError
from places import ROOT

pytest.importorskip("sb3_contrib")

from cascade_training.studies.plan import load_plan
from cascade_training.studies.results import Judged, StudyResult, iqm

STUDY = """
seeds = [0, 1]
against = ["random"]
deals = 20
nash_conv = true

[base]
players = 3
deck = "tiny"
steps = 900
rollout = 300
hidden = [8]
bots = ["random"]
eval_against = ["random"]
eval_deals = 10

[variants.plain]

[variants."<b>|values"]
algorithm = "dmc"
"""


@pytest.mark.slow
def test_a_study_trains_judges_compares_and_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(STUDY.replace("\n", "\r\n"), "utf-8-sig")
    first = CliRunner().invoke(main, ["study", "mine.toml", "--json", "--workers", "1"])
    result, folder = json.loads(first.stdout), tmp_path / "runs/mine"
    plain, agent = result["variants"]["plain"], folder / "plain/seed-1/final.safetensors"
    table = play_table([agent, "random", "random"], deals=20, seed=1, deck="tiny", workers=1)
    assert plain["runs"][1]["times_par"]["random"] == table.entrants[0].times_par.mean
    assert plain["nash_conv"]["mean"] == pytest.approx(
        np.mean([r["nash_conv"] for r in plain["runs"]])
    )
    assert json.loads((folder / "results.json").read_text()) == result
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    before = agent.read_bytes()
    agent.unlink()
    again = CliRunner().invoke(main, ["study", "mine.toml", "--workers", "1"])
    assert agent.read_bytes() == before and r"| \<b>\|values |" in again.stdout
    assert json.loads((folder / "results.json").read_text()) == result


def test_a_budget_in_seconds_is_measured_once_and_other_settings_are_refused(tmp_path):
    from cascade_training.studies import running

    (tmp_path / "s.toml").write_text("seconds = 1\n" + STUDY)
    plan = load_plan(tmp_path / "s.toml")
    recipe = plan.variants["plain"]
    budgeted = running._budgeted(recipe, plan, tmp_path)
    assert budgeted == running._budgeted(recipe, plan, tmp_path) != recipe
    running._train_and_judge(recipe, plan, tmp_path / "run")
    with pytest.raises(InputError, match="other settings"):
        running._train_and_judge(budgeted, plan, tmp_path / "run")


def test_the_statistics():
    found = iqm([100, 1, 2, 3, 4, 5, 6, -50])
    assert found.low < found.mean == 3.5 < found.high
    assert np.isnan(iqm([1.0]).low)
    rng = np.random.default_rng(0)
    covered = [(e := iqm(rng.normal(size=12))).low < 0 < e.high for _ in range(200)]
    assert np.mean(covered) > 0.87
    scores = {"a": [1, 2, 3], "b": [2, 0, 0]}
    runs = {k: [Judged(0, 1, 1, {"x": s}, None, []) for s in v] for k, v in scores.items()}
    assert StudyResult(None, runs).chance_to_beat("a", "b") == 7.5 / 9


@pytest.mark.parametrize(
    "path", sorted((ROOT / "training/studies").glob("*.toml")), ids=lambda p: p.stem
)
def test_shipped_studies_load_by_name(path):
    assert load_plan(path.stem) == load_plan(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [1]\n[variants.a]", "Did you mean 'seeds'"),
        ("seeds = 3\n[variants.a]", "as in seeds = [0, 1, 2]"),
        ("seeds = []\n[variants.a]", "number of seeds"),
        ("", "[variants.NAME]"),
        ("[variants.a]\nstepz = 1", "variant a: Unknown recipe key"),
        ("[variants.a]\nseed = 1", "list seeds instead"),
        ("[variants.a]\n[variants.A]", "differ only"),
        ("nash_conv = true\n[variants.a]", "too large"),
        ("against = ['gredy']\n[variants.a]", "Did you mean 'greedy'"),
        ("format_version = 2", "newer"),
    ],
)
def test_a_bad_study_is_named_before_anything_is_written(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    result = CliRunner().invoke(
        main, ["study", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out")]
    )
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "out").exists()
