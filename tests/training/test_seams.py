"""Own networks, losses and algorithms, callbacks, and several table sizes."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, Rules, load_policy
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import encode, spread
from cascade_env.agents.network import NetworkPolicy
from cascade_env.cli import main
from cascade_env.errors import CheckpointError, InputError
from cascade_training import Recipe
from places import ROOT
from recorded import random_batch

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")
pytest.importorskip("onnxscript")

from stable_baselines3.common import callbacks

from cascade_training import resume, train
from cascade_training.algorithms.learner import Learner
from cascade_training.run.evaluation import evaluate

OWN, EXAMPLES = ROOT / "tests/training/own_code.py", ROOT / "examples"
UPDATE = 13 * 40
TINY = Recipe(
    steps=4 * UPDATE - 100,
    rollout=UPDATE,
    minibatch=200,
    hidden=(16, 16),
    precision="float32",
    bots=("greedy",),
    snapshot_every=UPDATE,
    eval_against=("random",),
    eval_deals=10,
)


def learner(**changes):
    return Learner(replace(TINY, **changes), {"greedy": "greedy"})


def final(folder):
    return (folder / "final.safetensors").read_bytes()


@pytest.mark.parametrize(
    "changes",
    [
        {"network": f"{OWN}:Noisy:width=12", "loss": [f"guess={EXAMPLES}/own_loss.py:GuessPiles"]},
        {"network": f"{OWN}:Remembering", "algorithm": f"{OWN}:Reinforce", "table_sizes": [3, 6]},
    ],
    ids=["dropout and a loss", "recurrence and an algorithm"],
)
def test_own_code_resumes_exactly_and_plays_without_torch_or_its_file(changes, tmp_path):
    recipe, before = (
        replace(TINY, precision="auto", **changes).without_unused(),
        torch.get_rng_state(),
    )
    whole = train(recipe, tmp_path / "whole")
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert not train(recipe, tmp_path / "paused", pause_at=UPDATE + 100).finished
    torch.rand(1)
    assert final(resume(tmp_path / "paused").folder) == final(whole.folder)
    assert {"loss/guess", "pile_error"} <= whole.metrics[-1].keys() or "baseline" in whole.metrics[
        -1
    ]
    assert str(ROOT).encode() not in load_checkpoint(whole.folder / "final.safetensors").graph
    script = f"""
import sys; from cascade_env import arena
for size in {recipe.sizes}: arena.play_table(["whole/final.safetensors"] * size, deals=2, workers=1)
assert "torch" not in sys.modules and "onnxruntime" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_resumed_run_stops_if_its_code_has_changed(tmp_path):
    file = shutil.copy(EXAMPLES / "own_loss.py", tmp_path / "mine.py")
    train(replace(TINY, loss=[f"{file}:small_logits"]), tmp_path / "run", pause_at=1)
    file.write_text(file.read_text().replace("1e-4", "1e-2"))
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        resume(tmp_path / "run")


def test_a_loss_from_python_trains_its_own_weights_and_is_given_again_to_resume(tmp_path):
    class Guess(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.nn.Parameter(torch.zeros(()))

        def forward(self, batch):
            batch.log("level", self.level)
            return (self.level - 1) ** 2

    train(replace(TINY, loss=[Guess]), tmp_path, pause_at=1)
    with pytest.raises(InputError, match="Give it again"):
        resume(tmp_path)
    first, last = (row["level"] for row in resume(tmp_path, loss=[Guess]).metrics)
    assert 0 < first < last
    with (tmp_path / "metrics.csv").open() as stream:
        assert "level" in next(csv.DictReader(stream))


def test_a_loss_sees_whole_matches_the_hidden_cards_and_the_opponents():
    seen = []
    model = learner(
        loss=[lambda batch: seen.append(batch) or batch.value.sum() * 0], rounds=2, minibatch=10**6
    )
    model.update()
    batch, tables = seen[-1], model.env.tables
    seats = len(tables.rows)
    assert (
        batch.logits.shape == batch.legal.shape == (seats, 26, 20)
        and batch.legal.dtype == torch.bool
    )
    assert batch.latent.shape == (seats, 26, 16) and batch.logits.requires_grad
    assert torch.allclose(batch.logits, batch.old_logits, atol=1e-5)
    turns = torch.arange(26)[:, None] % 13
    assert (batch.piles.sum(-1) == turns).all() and (batch.hands.sum(-1) == 13 - turns).all()
    games, own = np.divmod(tables.rows, 4)
    for step in 1, 2, 3:
        rivals = games, (own + step) % 4
        last = batch.pile_sets[:, -1, step - 1] | batch.hand_sets[:, -1, step - 1]
        assert np.array_equal(last, tables.batch.piles[rivals])
        names = [tables.lineup_names[i] if i >= 0 else "learner" for i in tables.lineup[rivals]]
        roles = ["snapshot" if name.startswith("step-") else name for name in names]
        assert [batch.opponent_names[i] for i in batch.opponents[:, 0, step - 1]] == roles


@pytest.mark.parametrize("network", ["gru", "attention", f"{EXAMPLES}/own_network.py:Residual"])
def test_a_checkpoint_plays_as_the_network_learned_throughout_a_match(network):
    seen = []
    keep = [lambda batch: seen.append(batch) or batch.value.sum() * 0]
    model = learner(network=network, rounds=2, loss=keep, minibatch=10**6, mixed_share=0.0)
    model.update()
    model.update()
    agent = NetworkPolicy(model.checkpoint())
    model.update()
    batch, position = seen[-1], model.env.tables.batch.position()
    final_view = BatchEnv.from_position(position).view(1)
    learned = torch.where(batch.legal, batch.old_logits, -torch.inf).softmax(-1)[1::4].numpy()
    for turn in [*range(16), 25, 3]:
        view = final_view.earlier(turn)
        choices = encode(Encoding(), view.observe()).choices
        expected = spread(learned[:, turn].copy(), choices, view.hand)
        np.testing.assert_allclose(agent.probabilities(view), expected, atol=1e-5)
    assert (
        np.abs(learned[:, 0] - learned[:, 0].mean(1, where=learned[:, 0] > 0, keepdims=True)).max()
        > 1e-3
    )
    if network == "gru":
        assert torch.allclose(batch.logits, batch.old_logits, atol=1e-4)


@pytest.mark.parametrize("network", ["gru", f"{OWN}:Remembering"])
def test_a_recurrent_network_learns_through_time_across_rounds(network):
    model = learner(network=network, rounds=2, players=6)
    model.update()
    features = model.rollout_buffer.tensors(model.env)["all_features"].clone().requires_grad_()
    model.policy.outputs(features).logits[:, 9].square().sum().backward()
    by_turn = features.grad.abs().sum((0, 2))
    assert (by_turn[:10] > 0).all() and (by_turn[10:] == 0).all()


@pytest.mark.parametrize("algorithm", ["mmd", "dmc"])
def test_each_algorithm_learns(algorithm):
    sizes = {
        "steps": 100_000,
        "rollout": 2048,
        "minibatch": 512,
        "hidden": (64,),
        "eval_deals": 500,
    }
    model = learner(algorithm=algorithm, snapshot_every=50_000, **sizes)
    while model.num_timesteps < 100_000:
        model.update()
    agent = NetworkPolicy(model.checkpoint())
    assert evaluate(agent, {"random": load_policy("random")}, model.recipe)["random"].match > 0.55
    assert agent.argmax == (algorithm == "dmc")


def test_a_heavier_mirror_step_keeps_mmd_nearer_its_last_policy():
    def moved(weight):
        model = learner(algorithm="mmd", kl_weight=weight, epochs=10)
        model.update()
        return model.losses["reverse_kl"]

    assert moved(20) < 0.5 * moved(0)


def test_one_network_trains_on_and_plays_several_table_sizes(tmp_path):
    run = train(replace(TINY, table_sizes="5,3"), tmp_path)
    row, agent = run.metrics[-1], load_policy(tmp_path / "final.safetensors")
    assert row["worst"] == pytest.approx(
        (row["win_share_3p/random"] + row["win_share_5p/random"]) / 2
    )
    for players in 3, 5:
        assert agent.probabilities(random_batch(players, 2).view(0)).sum() == pytest.approx(1)
    with pytest.raises(CheckpointError, match="3 or 5 players, not 4"):
        agent.check_rules(Rules(4))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            f"--network {OWN}:WideValue",
            "returned [(3, 20), (3, 1)], where the shapes [(3, 20), (3,)]",
        ),
        (f"--network {OWN}:NoArguments", "made as Net(features, choices)"),
        (f"--network {OWN}:Branching", "cannot be exported"),
        (f"--network {OWN}:Absent", "no attribute 'Absent'"),
        ("--network gur", "Did you mean 'gru'"),
        (f"--loss {OWN}:per_sample", "returned a tensor of shape"),
        (f"--loss {OWN}:failing", "AttributeError"),
        (f"--algorithm {OWN}:Noisy", "Subclass cascade_training.Algorithm"),
        (f"--algorithm {OWN}:Unmasked", "0 where a choice is not legal"),
        (f"--algorithm {OWN}:Constant", "Constant gives no gradient"),
        (f"--network {OWN}:Backwards", "other outputs than its forward"),
        (f"--network {OWN}:Idle", "lazy layer unused.weight"),
        (f"--loss {OWN}:undefined", "undefined is nan"),
        (f"--loss {OWN}:overwriting", "logs 'worst' itself"),
        (f"--loss {OWN}:counting", "counting gives no gradient"),
        (f"--loss {OWN}:cut_off", "cut_off gives no gradient"),
        (f"--loss {OWN}:ListedGuess", "ListedGuess uses weights that are not registered"),
        (f"--network {OWN}:Listed", "Listed uses weights that are not registered"),
        (f"--network {OWN}:ReadsTheBatchAsTime", "other outputs alone than in a batch"),
        (f"--algorithm {OWN}:MonteCarlo --gae-lambda 0.5", "a gae_lambda of its own"),
        (f"--network {OWN}:Softmaxed", "Remove its last softmax"),
        ("--kl-weight 1", "kl_weight has no effect when algorithm is 'ppo'"),
        ("--table-sizes 3,7", "table_sizes"),
        ("--init ppo --network gru", "network is 'mlp'"),
    ],
)
def test_faults_are_named_before_anything_is_written(flags, message, tmp_path):
    arguments = ["train", "--out", str(tmp_path / "run"), "--rollout", "500", *flags.split()]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "run").exists()


def test_bfloat16_learns_nearly_the_same():
    exact, rough = learner(), learner(precision="bfloat16")
    for model in exact, rough:
        model.update()
    assert exact.losses != rough.losses
    assert rough.losses["value_loss"] == pytest.approx(exact.losses["value_loss"], rel=0.05)


def test_a_short_run_leaves_a_trained_snapshot_and_a_damaged_state_is_refused(tmp_path):
    run = train(replace(TINY, snapshot_every=10**9), tmp_path)
    assert load_checkpoint(max((tmp_path / "snapshots").iterdir())).steps == run.steps
    state = tmp_path / "state.safetensors"
    state.write_bytes(state.read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(CheckpointError, match="checksum"):
        resume(tmp_path, steps=10**6)


def test_instances_are_told_apart_and_layers_made_in_their_first_call_train(tmp_path):
    class Late(torch.nn.Module):
        def forward(self, batch):
            if not hasattr(self, "level"):
                self.level = torch.nn.Parameter(torch.zeros(()))
            return (self.level - 1) ** 2

    run = train(replace(TINY, loss=[Late(), Late()]), tmp_path, pause_at=1)
    assert 0 < run.metrics[0]["loss/<Late object>"] == run.metrics[0]["loss/<Late object>#2"] < 1
    with pytest.raises(InputError, match="Give it again"):
        resume(tmp_path)


def test_a_callbacks_own_error_reaches_its_caller(tmp_path):
    class Offline(callbacks.BaseCallback):
        def _on_step(self):
            raise ConnectionError("no tracker")

    with pytest.raises(ConnectionError):
        train(TINY, tmp_path, callbacks=Offline())
