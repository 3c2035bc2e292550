"""Runs whose players fail, and whose files change or are held."""

import functools
from pathlib import Path

import pytest

from cascade_env._support import toml_files
from cascade_env.errors import InputError, PolicyError
from cascade_training import load_recipe

contrib = pytest.importorskip("sb3_contrib", reason="needs the train extra")

import torch
from stable_baselines3.common.callbacks import ConvertCallback, EveryNTimesteps

from cascade_training import SelfPlayVecEnv, resume, train
from cascade_training.run import folder
from cascade_training.run.inputs import read_inputs

UPDATE = 520
tiny = functools.partial(
    load_recipe,
    steps=4 * UPDATE,
    rollout=UPDATE,
    hidden=[8],
    bots=[],
    snapshot_every=UPDATE,
    eval_against=["random"],
    eval_deals=2,
)
RIVAL = """
import pathlib, sys

def policy(view, rng):
    if view.turn == 6 and pathlib.Path("trouble").exists():
        sys.exit()
    return view.action_mask.argmax(1)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def final(run):
    return Path(run, "final.safetensors").read_bytes()


def test_a_failing_opponent_costs_no_update_and_a_changed_one_is_noticed():
    Path("rival.py").write_text(RIVAL)
    recipe = tiny(opponents=["rival.py:policy"], snapshot_every=10 * UPDATE)
    train(recipe, "whole")
    trouble = EveryNTimesteps(
        2 * UPDATE + 100, ConvertCallback(lambda *_: not Path("trouble").touch())
    )
    with pytest.raises(PolicyError, match=r"(?s)rival\.py.*saved at 1,\d+ steps.*--allow-changes"):
        train(recipe, "failed", callbacks=[trouble])
    Path("trouble").unlink()
    Path("rival.py").write_text(RIVAL + "# mended")
    with pytest.raises(InputError, match=r"rival\.py has changed"):
        resume("failed")
    resume("failed", allow_changes=True)
    assert final("failed") == final("whole")


def test_a_replaced_sb3_opponent_stops_the_run():
    def save(seed):
        contrib.MaskablePPO("MultiInputPolicy", SelfPlayVecEnv(1), seed=seed).save("rival.zip")

    save(0)
    train(tiny(opponents=["sb3:rival.zip"]), "run", pause_at=1)
    save(1)
    with pytest.raises(InputError, match=r"rival\.zip has changed"):
        resume("run")


def test_resuming_needs_no_old_snapshot_and_clears_only_its_own_drafts():
    train(tiny(), "whole")
    train(tiny(), "run", pause_at=2 * UPDATE)
    for snapshot in Path("run/snapshots").iterdir():
        snapshot.unlink()
    ours, theirs = Path("run/.state.safetensors.12ab.tmp"), Path("run/.notes.txt.12ab.tmp")
    ours.touch()
    theirs.touch()
    resume("run")
    assert final("run") == final("whole") and theirs.exists() and not ours.exists()


def test_metrics_that_a_spreadsheet_holds_open_do_not_end_the_run(monkeypatch):
    def write(path, data, real=folder.write_atomic):
        if path.name == "metrics.csv":
            raise PermissionError
        real(path, data)

    with monkeypatch.context() as held, pytest.warns(UserWarning, match="holds it open"):
        held.setattr(folder, "write_atomic", write)
        assert train(tiny(), "run").finished
    rows = len(resume("run").metrics)
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 1 + rows


def test_torchs_default_type_changes_nothing():
    train(tiny(steps=UPDATE), "single")
    torch.set_default_dtype(torch.float64)
    try:
        train(tiny(steps=UPDATE), "double")
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert final("double") == final("single")


def test_a_key_of_thousands_of_dots_is_refused():
    Path("deep.toml").write_text("a." * 200_000 + "b = 1")
    with pytest.raises(InputError, match="dots"):
        load_recipe("deep.toml")


def test_a_recipe_of_over_a_megabyte_resumes_and_one_past_the_limit_never_starts(monkeypatch):
    recipe = tiny(opponents=["x" * (1 << 20) + "=random"])
    train(recipe, "run", pause_at=1)
    assert resume("run").finished
    monkeypatch.setattr(toml_files, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="the limit is 1,048,576"):
        train(recipe, "other")
    assert not Path("other").exists()


def test_an_opponent_of_the_users_own_is_not_replaced_by_the_checkpoint_that_it_holds():
    Path("mine.py").write_text(
        "from cascade_env import load_policy\n"
        "def act(view, rng): return view.action_mask.argmax(1)\n"
        "act.checkpoint = load_policy('ppo-v1').network(4).checkpoint\n"
    )
    start = read_inputs(tiny(opponents=["mine.py:act"]))
    assert not start.opponents
