import json
import pickle
import random
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

from cascade_env import BatchEnv, Rules, View, load_policy
from cascade_env.agents.checkpoint import FORMAT_VERSION, Checkpoint, load_checkpoint, weight_shapes
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import encode
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.errors import CheckpointError
from cascade_env.game.cards import KIND_OF
from places import FIXTURES

FIXTURE = FIXTURES / "run-v1" / "best.safetensors"


def random_agent(encoder="kinds", observation="memory", **more):
    rng = np.random.default_rng(0)
    shapes = weight_shapes(encoder, observation, (16,))
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return Checkpoint(weights, observation, encoder, (16,), **{"table_sizes": (4,), **more})


def view_at(turns, players=4, games=50, **options):
    batch, rng = BatchEnv(games, players, **options), np.random.default_rng(1)
    batch.start(1)
    for _ in range(turns):
        batch.advance(batch.random_picks(rng))
    return batch.view(1)


@pytest.mark.parametrize("encoder", ["kinds", "cards"])
@pytest.mark.parametrize("observation", ["minimal", "memory", "history", "match", "choices"])
def test_a_saved_agent_plays_as_it_did(tmp_path, encoder, observation):
    agent = random_agent(encoder, observation, recipe={"steps": 7}, seed=3, steps=9)
    agent.save(tmp_path / "a.safetensors")
    loaded, view = load_policy(tmp_path / "a.safetensors"), view_at(5)
    chances = loaded.probabilities(view)
    assert np.array_equal(chances, NetworkPolicy(agent).probabilities(view))
    assert np.allclose(chances.sum(1), 1)
    assert not chances[view.action_mask == 0].any()
    about = loaded.checkpoint
    assert (about.recipe, about.seed, about.steps) == ({"steps": 7}, 3, 9)


@pytest.mark.parametrize("encoder", ["kinds", "cards"])
@pytest.mark.parametrize("observation", ["minimal", "memory", "history", "match", "choices"])
def test_an_encoder_writes_its_columns_and_no_others(encoder, observation, monkeypatch):
    rows = view_at(20, rounds=3).observe(observation)
    encoding = Encoding(encoder, observation)
    encode(encoding, rows)  # compiled before NumPy is patched
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, 77, dtype))
    features = encode(encoding, rows, spare=3).features
    size = encoding.size
    assert np.abs(features[:, :size]).max() < 10
    assert (features[:, size:] == 77).all()


def test_picks_follow_the_probabilities_and_argmax_is_asked_for(tmp_path):
    random_agent().save(tmp_path / "a.safetensors")
    view = view_at(2)[np.zeros(20_000, int)]
    sampling, argmax = (load_policy(f"{tmp_path}/a.safetensors{end}") for end in ("", ":argmax"))
    chances = sampling.probabilities(view[0])[0]
    seen = np.bincount(sampling(view, np.random.default_rng(0)), minlength=52) / len(view)
    assert np.abs(seen - chances).max() < 0.015
    assert len(set(KIND_OF[seen > 0])) > 1
    likeliest = np.bincount(KIND_OF, chances).argmax()
    assert set(KIND_OF[argmax(view, np.random.default_rng(0))]) == {likeliest}


def test_the_kinds_encoder_treats_the_suits_of_court_cards_alike():
    rotated = np.array([(c + 13) % 52 if c % 13 > 8 else c for c in range(52)])
    view, agent = view_at(6), NetworkPolicy(random_agent())
    hands = ((view.hands[..., None] >> np.arange(52) & 1) << rotated).sum(-1)
    other = View.first_round(view.rules, hands, rotated[view.picks])
    by_kind = np.sort(agent.probabilities(view), 1), np.sort(agent.probabilities(other), 1)
    assert np.allclose(*by_kind)


def rewrite(path, change):
    tensors, about = read_tensors(path, "checkpoint", FORMAT_VERSION)
    change(tensors, about)
    write_tensors(path, tensors, about)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, a: a.update(format_version=FORMAT_VERSION + 1), "newer than this release"),
        (lambda t, a: a.update(game_version=1), "no game version 1"),
        (lambda t, a: a.update(format="other"), "not a Cascade checkpoint"),
        (lambda t, a: a.update(encoder="pixels"), "encoder must be"),
        (lambda t, a: a.update(table_sizes=[9]), "num_players"),
        (lambda t, a: a.pop("architecture"), "content is bad"),
        (lambda t, a: t.pop("head.bias"), "head.bias.* is missing"),
        (lambda t, a: t.update(critic=np.zeros(1, np.float32)), "no place"),
        (lambda t, a: t.update({"head.bias": np.zeros(3, np.float32)}), "shape"),
        (lambda t, a: t.update({"head.bias": np.full(22, np.nan, np.float32)}), "not finite"),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, change, message):
    path = tmp_path / "a.safetensors"
    random_agent().save(path)
    rewrite(path, change)
    with pytest.raises(CheckpointError, match=message):
        load_policy(path)


def test_truncated_and_foreign_files_are_refused_and_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    path, whole = tmp_path / "a.safetensors", FIXTURE.read_bytes()
    foreign = safetensors.numpy.save({"w": np.zeros(2)})
    for data in b"", whole[:5], whole[:200], whole[:-1], pickle.dumps(Trap()), foreign:
        path.write_bytes(data)
        with pytest.raises(CheckpointError, match="not a Cascade checkpoint"):
            load_policy(path)
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", pickle.dumps(Trap()))
    with pytest.raises(CheckpointError, match="sb3:"):
        load_policy(tmp_path / "model.zip")
    with pytest.raises(CheckpointError, match="No such file"):
        load_policy(tmp_path / "absent.safetensors")
    assert not (tmp_path / "unpickled").exists()


def test_an_mlp_has_a_value_unless_training_never_moved_it():
    agent = random_agent(steps=9)
    assert NetworkPolicy(agent).value_kind == "win_share"
    agent.weights["head.weight"][20] = 0
    assert not hasattr(NetworkPolicy(agent), "value")


def test_unsupported_games_are_refused():
    agent, rng = NetworkPolicy(random_agent()), np.random.default_rng(0)
    with pytest.raises(CheckpointError, match="4 players, not 5"):
        agent(view_at(0, players=5), rng)
    with pytest.raises(CheckpointError, match="the full deck"):
        agent.check_rules(Rules(deck=range(20)))


def test_loading_and_playing_leave_global_generators_alone():
    before = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    load_policy(FIXTURE)(view_at(1), np.random.default_rng(0))
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))  # noqa: NPY002


def test_a_format_1_checkpoint_gives_its_recorded_outputs():
    recorded = json.loads((FIXTURE.parents[1] / "checkpoint-v1.json").read_text())
    agent, view = NetworkPolicy(load_checkpoint(FIXTURE)), view_at(18, games=2, rounds=2)
    assert np.allclose(agent.probabilities(view), recorded["probabilities"], atol=1e-5)
    assert np.allclose(agent.value(view), recorded["value"], atol=1e-5)


def test_a_checkpoint_sits_in_the_gymnasium_env():
    env = gymnasium.make("cascade_env:Cascade-v0", opponents=str(FIXTURE))
    observation, _ = env.reset(seed=0)
    ends = []
    for _ in range(13):
        observation, _, done, _, _ = env.step(observation["action_mask"].argmax())
        ends.append(done)
    assert ends == [False] * 12 + [True]


def test_any_damaged_block_is_noticed(tmp_path):
    path = tmp_path / "a.safetensors"
    random_agent().save(path)
    whole = path.read_bytes()
    damaged = [whole[:at] + bytes(64) + whole[at + 64 :] for at in range(0, len(whole) - 64, 997)]
    for data in {*damaged, whole.replace(b'steps\\": 0', b'steps\\": 9')} - {whole}:
        path.write_bytes(data)
        with pytest.raises(CheckpointError, match=r"checksum|not a Cascade"):
            load_policy(path)


def test_huge_weights_give_an_error_and_not_nan_chances(tmp_path, view):
    shapes = weight_shapes("kinds", "memory", (8,))
    weights = {name: np.full(shape, 1e30, np.float32) for name, shape in shapes.items()}
    Checkpoint(weights, "memory", "kinds", (8,), (4,)).save(tmp_path / "huge.safetensors")
    with pytest.raises(CheckpointError, match="no finite output"):
        load_policy(tmp_path / "huge.safetensors").probabilities(view)
