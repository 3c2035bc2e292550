"""Opponents inside JAX against their NumPy selves, and the example on several devices."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import cascade_env
from cascade_env.agents import features
from cascade_env.agents.checkpoint import Checkpoint, weight_shapes
from cascade_env.agents.encoders import Encoding
from cascade_env.errors import CheckpointError, InputError
from places import ROOT
from recorded import random_batch

pytest.importorskip("jax.numpy", reason="needs the jax extra")  # plain jax would find this folder
jax = pytest.importorskip("jax")

from cascade_env.jax import Cascade, encode, load_policy


def views(players, **options):
    """Every turn of three rounds, at a seat that changes."""
    batch, rng = random_batch(players, 0, games=24, rounds=3, **options), np.random.default_rng(0)
    while not batch.done:
        yield batch.view(batch.turn % players)
        batch.advance(batch.random_picks(rng))


def untrained(observation, encoder, players):
    rng, shapes = np.random.default_rng(0), weight_shapes(encoder, observation, (16,))
    weights = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    return Checkpoint(weights, observation, encoder, (16,), (players,))


@pytest.mark.parametrize("encoder", ["kinds", "cards"])
@pytest.mark.parametrize(
    ("players", "kind"), list(enumerate(["history", "minimal", "match", "choices"], 3))
)
def test_features_equal_numpys(players, kind, encoder):
    face_up = players % 2 == (encoder == "kinds")
    rows = np.concatenate([view.observe(kind) for view in views(players, face_up=face_up)])
    found = jax.jit(lambda rows: encode(rows, kind, encoder, face_up=face_up))(rows)
    expected = features.encode(Encoding(encoder, kind, face_up=face_up), rows)
    np.testing.assert_allclose(found.features, expected.features, atol=1e-6)
    assert (found.legal == expected.legal).all()
    sets = np.take_along_axis(expected.choices, np.asarray(found.choice_of), 1)
    assert (((sets >> np.arange(52)) & 1) | (rows[:, :52] == 0)).all()


@pytest.mark.parametrize(
    ("players", "spec"),
    [
        (3, "Random"),
        (4, "greedy"),
        (6, "ppo"),
        (3, "ppo-v1"),
        (5, "train-v1-values"),
        (4, "ppo-v1:temperature=2:clubs=3:epsilon=0.1"),
        (4, "a.safetensors:argmax"),
        (4, "mine=a.safetensors"),
    ],
)
def test_probabilities_equal_numpys(players, spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untrained("minimal", "cards", 4).save("a.safetensors")
    policy, original = load_policy(spec, Cascade(players)), cascade_env.load_policy(spec)
    rows = np.stack([view.observe("match") for view in views(players)])
    expected = np.stack([original.probabilities(view) for view in views(players)])
    rows[0, 0, :52] = expected[0, 0] = 0  # an empty hand
    both = jax.jit(lambda key: (policy.probabilities(rows), policy(key, rows)))
    chances, cards = both(jax.random.key(0))
    np.testing.assert_allclose(chances, expected, atol=2e-5)
    assert np.take_along_axis(expected, np.asarray(cards)[..., None], -1).ravel()[1:].all()


@pytest.mark.parametrize(("name", "kind"), [("train-v2", "memory"), ("test-v2-novel", "match")])
def test_a_populations_probabilities_equal_numpys(name, kind):
    original, pool = cascade_env.Population(name), load_policy(name, Cascade(5, 3, None, kind))
    members = np.asarray(pool.draw(jax.random.key(0), (24,)))
    assert pool.names == original.names and len(set(members.tolist())) > 16
    chances = jax.jit(pool.probabilities)
    for view in views(5):
        last = view.picks[:, -1] if view.turn else np.zeros(24, int)
        expected = [original.policies[m].probabilities(view[g])[0] for g, m in enumerate(members)]
        np.testing.assert_allclose(chances(view.observe(kind), members, last), expected, atol=1e-4)


def test_members_are_drawn_as_jax_draws_them():
    pool, key = load_policy("train-v2", Cascade()), jax.random.key(0)
    expected = jax.random.choice(key, len(pool.names), (50, 3), p=pool.weights)
    assert (pool.draw(key, (50, 3)) == expected).all()


def test_a_style_says_what_it_needs_to_see():
    spec = "greedy:repeat=2:spades=-1"
    policy, original = (
        load_policy(spec, Cascade(observation="history")),
        cascade_env.load_policy(spec),
    )
    for view in list(views(4))[:4]:
        found = policy.probabilities(view.observe("history"))
        np.testing.assert_allclose(found, original.probabilities(view), atol=1e-6)
    with pytest.raises(InputError, match="observation='history'"):
        load_policy(spec, Cascade()).probabilities(view.observe())
    with pytest.raises(InputError, match="observation='match'"):
        load_policy("greedy:envy=2", Cascade())
    with pytest.raises(InputError, match="cannot play inside JAX"):
        load_policy("population:greedy+heuristic", Cascade())


@pytest.mark.slow
def test_the_example_trains_in_matches_among_a_population():
    pytest.importorskip("optax", reason="needs the jax extra")
    example = runpy.run_path(str(ROOT / "examples/jax_ppo.py"))
    agent = example["train"](1, 0, "train-v2", 2)
    assert (agent.observation, agent.steps) == ("match", 256 * 26) and "train-v1" in agent.met


def test_what_cannot_play_is_refused(tmp_path):
    path = tmp_path / "a.safetensors"
    untrained("match", "kinds", 4).save(path)
    with pytest.raises(InputError, match="heuristic cannot play inside JAX"):
        load_policy("heuristic", Cascade())
    with pytest.raises(InputError, match="observation='match'"):
        load_policy(path, Cascade(observation="history"))
    with pytest.raises(CheckpointError, match="4 players, not 5"):
        load_policy(path, Cascade(5, observation="match"))
    assert load_policy(f"{path}:any-size", Cascade(5, observation="match"))
    sane = untrained("memory", "kinds", 4)
    replace(sane, weights={k: v * 1e30 for k, v in sane.weights.items()}).save(path)
    with pytest.raises(CheckpointError, match="overflow"):
        load_policy(path, Cascade())


def test_the_example_keeps_an_earlier_agent(tmp_path, monkeypatch, capsys):
    pytest.importorskip("optax", reason="needs the jax extra")
    (out := tmp_path / "agent.safetensors").write_text("earlier")
    monkeypatch.setattr(sys, "argv", ["jax_ppo.py", "--steps", "1", "--out", str(out)])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "examples/jax_ppo.py"), run_name="__main__")
    assert out.read_text() == "earlier" and "exists already" in capsys.readouterr().err


@pytest.mark.slow
def test_the_example_learns_on_four_devices_and_the_arena_seats_it(tmp_path):
    pytest.importorskip("optax", reason="needs the jax extra")
    out = tmp_path / "agent.safetensors"
    command = [sys.executable, ROOT / "examples/jax_ppo.py", "--steps", "150000", "--out", out]
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    run = subprocess.run(
        [*command, "--deals", "2"], env=os.environ | devices, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[0].partition(": ")[2]) == [64] * 4
    table = cascade_env.arena.play_table([out, *["random"] * 3], deals=50, workers=1)
    assert table.entrants[0].times_par.low > 2


def test_choices_extend_match_but_differ_where_picks_are_shown(tmp_path):
    rows = list(views(4))[-1].observe("choices")
    assert np.array_equal(encode(rows, "match").features, encode(rows[:, :893], "match").features)
    untrained("choices", "kinds", 4).save(path := tmp_path / "a.safetensors")
    assert load_policy(path, Cascade(4, observation="choices"))
    with pytest.raises(InputError, match="face_up=False"):
        load_policy(path, Cascade(4, observation="choices", face_up=True))
