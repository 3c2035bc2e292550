"""Each example runs briefly on its real library, and what it saves enters the arena."""

import json
import runpy
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import collect, load_policy
from cascade_env.cli import main
from cascade_env.policies.provenance import populations_met
from places import ROOT
from recorded import random_batch
from reference import TABLE_SIZES

EXAMPLES = ROOT / "examples"
#: These run in other folders of tests, but for the last, which needs a download.
ELSEWHERE = "own_network", "own_loss", "jax_ppo", "adapting", "psro", "language_model"
#: Each trainer's library and extra, and the entrant that it leaves.
TRAINERS = {
    "batch_ppo": ("torch", "train", f"{EXAMPLES}/batch_ppo.py:Trained"),
    "sb3_maskable_ppo": ("sb3_contrib", "train", "sb3:runs/sb3_maskable_ppo.zip"),
    "tianshou_ppo": ("tianshou", "tianshou", f"{EXAMPLES}/tianshou_ppo.py:Trained"),
    "torchrl_ppo": ("torchrl", "torchrl", f"{EXAMPLES}/torchrl_ppo.py:Trained"),
}
pytestmark = pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested using")


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    """Runs an example as a script, in an empty folder, and returns its entrant."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(name, steps):
        library, extra, entrant = TRAINERS[name]
        pytest.importorskip(library, reason=f"needs the {extra} extra")
        monkeypatch.setattr(sys, "argv", [name, "--steps", str(steps), "--deals", "2"])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert "x par" in capsys.readouterr().out
        return entrant

    return run


def against_random(entrant, players=4):
    """The entrant's standing, from the command."""
    table = ",".join([entrant] + ["random"] * (players - 1))
    arguments = ["arena", "--table", table, "--deals", "50", "--workers", "1", "--json"]
    run = CliRunner().invoke(main, arguments)
    assert run.exit_code == 0, run.output
    return json.loads(run.stdout)["entrants"][0]


# Every example trains where an illegal pick raises, so one that ends has used the masks.
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("batch_ppo", 50_000),
        ("sb3_maskable_ppo", 8000),
        pytest.param("tianshou_ppo", 8000, marks=pytest.mark.slow),
        pytest.param("torchrl_ppo", 6000, marks=pytest.mark.slow),
    ],
)
def test_a_brief_run_learns_to_beat_random_play(train, name, steps):
    standing = against_random(train(name, steps))
    assert standing["margin"]["low"] > 0


@pytest.mark.parametrize("name", TRAINERS)
def test_an_earlier_result_is_kept(train, name, tmp_path, capsys):
    earlier = tmp_path / "runs" / f"{name}.{'zip' if 'sb3' in name else 'pt'}"
    earlier.parent.mkdir()
    earlier.write_bytes(b"seed 0")
    with pytest.raises(SystemExit):
        train(name, 1)
    assert "Give --out a new file" in capsys.readouterr().err
    assert earlier.read_bytes() == b"seed 0"


def test_a_clone_picks_like_its_player_and_has_met_whom_its_data_met(tmp_path, monkeypatch):
    pytest.importorskip("onnxscript", reason="needs the train extra")
    monkeypatch.chdir(tmp_path)
    lineup = ["hearts", "test-v1-young", "hearts", "hearts"]
    collect(lineup, 1000, out="games.safetensors")
    monkeypatch.setattr(sys, "argv", ["clone", "games.safetensors"])
    runpy.run_path(str(EXAMPLES / "clone.py"), run_name="__main__")
    assert populations_met("runs/clone.safetensors") == ("test-v1",)
    view = random_batch(4, 2, games=200).view(0)
    picks = load_policy("runs/clone.safetensors:argmax")(view, np.random.default_rng(0))
    assert (load_policy("hearts").probabilities(view)[range(200), picks] > 0).mean() > 0.8
    with pytest.raises(SystemExit):  # it keeps that clone
        runpy.run_path(str(EXAMPLES / "clone.py"), run_name="__main__")


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_the_ten_line_bot_beats_random_play(players, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert against_random(f"{EXAMPLES}/ten_line_bot.py:bot", players)["times_par"]["low"] > 1


def test_the_ten_line_bot_has_ten_lines():
    text = (EXAMPLES / "ten_line_bot.py").read_text()
    assert len([line for line in text.splitlines() if line]) <= 10


def test_every_example_is_tested():
    tested = {*TRAINERS, "clone", "ten_line_bot", *ELSEWHERE}
    assert {path.stem for path in EXAMPLES.glob("*.py")} == tested
