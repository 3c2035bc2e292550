"""From a checkpoint to a module, back to a checkpoint, and on into a run."""

import gc
import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest

from cascade_env import Games, collect, encode, load_policy
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.network import NetworkPolicy
from cascade_env.errors import InputError
from cascade_env.policies.provenance import populations_met
from places import ROOT
from recorded import random_batch

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")
pytest.importorskip("onnxscript")

from torch import nn

from cascade_env.integrations import TorchPolicy
from cascade_training import export, load_network, load_recipe, train
from cascade_training.algorithms.learner import Learner

QUICK = {"steps": 300, "rollout": 300, "bots": "random", "eval_against": "random", "eval_deals": 2}
VIEW = random_batch(4, 15, games=3, rounds=2).view(1)


class Lstm(nn.Module):
    """Its state is torch's own pair, with the games on the second axis."""

    def __init__(self, features, choices):
        super().__init__()
        self.memory = nn.LSTM(features, 8, 2, batch_first=True)
        self.head = nn.Linear(8, choices + 1)

    def initial_state(self, batch):
        return torch.zeros(2, batch, 8), torch.ones(2, batch, 8)

    def forward(self, x, state):
        remembered, state = self.memory(x[:, None], state)
        outputs = 5 * self.head(remembered[:, 0])
        return outputs[:, :-1], outputs[:, -1], state


def assert_alike(one, other):
    policies = (NetworkPolicy(p) if hasattr(p, "weights") else load_policy(p) for p in (one, other))
    np.testing.assert_allclose(*(policy.probabilities(VIEW) for policy in policies), atol=1e-4)


def first_weights(run):
    return run.folder / "snapshots/step-000000000000.safetensors"


def test_a_shipped_network_goes_out_and_comes_back_as_an_init(tmp_path):
    network, path = load_network("ppo-v1", num_players=4), tmp_path / "a.safetensors"
    logits, value = network(torch.from_numpy(encode(VIEW).features))
    outputs = load_policy("ppo-v1").network(4).outputs(VIEW)[0]
    np.testing.assert_allclose(logits.detach(), outputs[:, :20], atol=1e-4)
    np.testing.assert_allclose(value.detach(), outputs[:, -1], atol=1e-4)
    network.head.bias.data[0] += 2
    saved = export(network, path, met=["test-v2"])
    assert (saved.encoder, saved.table_sizes, saved.graph) == ("kinds", (4,), None)
    assert saved.met == populations_met("test-v2", "ppo-v1") and "test-v2" in saved.met
    run = train(load_recipe(init=path, observation="choices", **QUICK), tmp_path / "run")
    assert_alike(first_weights(run), path)
    assert load_checkpoint(run.folder / "final.safetensors").met == saved.met


def test_an_agent_that_sees_the_match_goes_on_with_choices_and_not_the_other_way(tmp_path):
    run = train(load_recipe(init="ppo-v2", observation="choices", **QUICK), tmp_path / "run")
    assert_alike(first_weights(run), "ppo-v2")
    with pytest.raises(InputError, match="observation is 'choices'"):
        train(load_recipe(init=first_weights(run), observation="match", **QUICK), tmp_path / "b")


def test_a_state_can_be_a_tuple_in_a_torch_policy_an_export_and_a_run(tmp_path):
    torch.manual_seed(0)
    network, path = Lstm(109, 52), tmp_path / "a.safetensors"
    export(network, path, observation="minimal")
    assert_alike(path, TorchPolicy(network, "minimal"))
    assert_alike(path, TorchPolicy(load_network(path, network=Lstm), "minimal"))
    run = train(load_recipe(init=path, network=Lstm, **QUICK), tmp_path / "run")
    assert_alike(first_weights(run), path)
    trained = load_network(final := run.folder / "final.safetensors", network=Lstm)
    assert_alike(final, TorchPolicy(trained, "minimal"))
    assert not torch.equal(trained.memory.weight_hh_l0, network.memory.weight_hh_l0)
    with pytest.raises(InputError, match="network=Net"):
        load_network(final)
    with pytest.raises(InputError, match="Lstm do not fit mlp"):
        train(load_recipe(init=path, **QUICK), tmp_path / "other")


@pytest.mark.slow
def test_predict_restarts_only_the_games_that_start_in_a_tuple_state():
    model = Learner(load_recipe(network=Lstm, **QUICK), {"random": "random"})
    observation = {"observation": VIEW.observe()}
    first = model.predict(observation)[1]
    second = model.predict(observation, first)[1]
    mixed = model.predict(observation, first, np.array([False, True, False]))[1]
    for once, twice, found in zip(first[0], second[0], mixed[0], strict=True):
        assert torch.equal(found[:, 1], once[:, 1]) and not torch.equal(once, twice)
        assert torch.equal(found[:, ::2], twice[:, ::2])


@pytest.mark.slow
def test_a_shipped_kind_of_network_needs_no_class_and_stays_that_kind(tmp_path):
    model = Learner(load_recipe(network="gru", hidden=[8], **QUICK), {"random": "random"})
    model.update()
    model.checkpoint().save(path := tmp_path / "a.safetensors")
    export(load_network(path), again := tmp_path / "b.safetensors")
    assert_alike(first_weights(train(load_recipe(init=again, **QUICK), tmp_path / "run")), path)


def test_the_populations_of_games_and_of_borrowed_layers_follow_unasked(tmp_path):
    gc.collect()
    path, network = tmp_path / "a.safetensors", load_network("train-v1-base")
    games = collect(["valid-v2-ppo", "random", "random"], 1)
    assert set(export(network, path).met) >= {"train-v1", *games.met}
    assert export(network, path, met=()).met == ("train-v1",)
    with pytest.raises(InputError, match="population in met"):
        export(network, path, met="valid")
    recipe = load_recipe(loss=[lambda batch: 0 * batch.value.sum()], **QUICK)
    assert set(Learner(recipe, {"random": "random"}).met) >= set(games.met)
    assert not Learner(load_recipe(**QUICK), {"random": "random"}).met
    borrowed = nn.Sequential(load_network("test-v1-young").hidden[0])
    assert populations_met(borrowed) == populations_met(TorchPolicy(borrowed)) == ("test-v1",)


def test_matches_have_the_labels_of_the_trainers_batch():
    seen, styled = [], "greedy:epsilon=0.5:clubs=6"
    settings = QUICK | {"bots": styled, "mixed_share": 1, "snapshot_share": 0, "learners": 1}
    recipe = load_recipe(rounds=2, observation="choices", minibatch=10**6, **settings)
    recipe = replace(recipe, loss=[lambda batch: seen.append(batch) or 0 * batch.value.sum()])
    (model := Learner(recipe, {styled: styled})).update()
    tables, batch = model.env.tables, seen[-1]
    games = Games(tables.batch.position(), tables.lineup + 1, ["random", styled])
    (matches,) = games.matches(99, observation="choices", players="random", shuffle=False)
    for name in set(matches._fields) - {"player", "game", "seat"}:
        np.testing.assert_allclose(
            getattr(matches, name), getattr(batch, name).numpy(), err_msg=name
        )


@pytest.mark.slow
def test_the_example_goes_from_games_to_a_benchmarks_result(tmp_path, monkeypatch, capsys):
    script, out = ROOT / "examples/adapting.py", tmp_path / "out"
    options = ["--games", "100", "--steps", "2000", "--deals", "2", "--out", str(out)]
    monkeypatch.setattr(sys, "argv", ["adapting", *options])
    runpy.run_path(str(script), run_name="__main__")
    assert "--benchmark 2 --deals 2" in capsys.readouterr().out
    assert_alike(out / "pretrained.safetensors", "ppo-v1")
    start = load_checkpoint(out / "pretrained.safetensors")
    final = load_checkpoint(out / "run/final.safetensors")
    assert np.array_equal(final.weights["guess.0.weight"], start.weights["inner.guess.0.weight"])
    assert final.weights["grafts.0.weight"].any() and set(final.met) >= set(start.met)


def test_the_example_has_at_most_80_lines_and_only_public_names():
    lines = (ROOT / "examples/adapting.py").read_text(encoding="utf-8").splitlines()
    imported = {line.split()[1] for line in lines if line.startswith("from cascade")}
    assert len(lines) <= 80 and imported == {"cascade_env", "cascade_training"}
