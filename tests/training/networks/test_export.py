"""`export`, and the graphs that a checkpoint may hold."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from cascade_env import Rules, from_sb3, load_policy
from cascade_env.agents.checkpoint import FORMAT_VERSION
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.errors import CheckpointError, InputError
from places import FIXTURES
from recorded import random_batch

torch = pytest.importorskip("torch")
contrib = pytest.importorskip("sb3_contrib")
onnx = pytest.importorskip("onnx")

from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from cascade_env.integrations import TorchPolicy
from cascade_env.policies.provenance import populations_met
from cascade_training import export, load_recipe, train
from cascade_training.networks.exporting import trace, with_network


def table(**options):
    return gymnasium.make("cascade_env:Cascade-v0", **options)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    network = torch.nn.Sequential(torch.nn.Linear(109, 8), torch.nn.Tanh(), torch.nn.Linear(8, 52))
    path = tmp_path_factory.mktemp("export") / "agent.safetensors"
    export(network, path, observation="minimal")
    return network, path


def test_a_module_plays_as_it_does_in_torch(exported):
    network, path = exported
    for players in 3, 6:
        view = random_batch(players, 4, games=9).view(1)
        expected = TorchPolicy(network, "minimal").probabilities(view)
        np.testing.assert_allclose(load_policy(path).probabilities(view), expected, atol=1e-5)
    assert load_policy(path).probabilities(view[:0]).shape == (0, 52) and network.training


class Cold(MaskableMultiInputActorCriticPolicy):
    """It has steps of its own: a temperature, and a bonus for the lowest card in hand."""

    def get_distribution(self, obs, action_masks=None):
        logits = super().get_distribution(obs).distribution.logits / 0.1
        lowest = action_masks.float().cumsum(1) == 1
        distribution = self.action_dist.proba_distribution(logits + lowest)
        distribution.apply_masking(action_masks)
        return distribution


def normalised():
    env = VecNormalize(DummyVecEnv([table]))
    return contrib.MaskablePPO("MultiInputPolicy", env, n_steps=16, batch_size=16, seed=0).learn(16)


@pytest.mark.parametrize(
    "make",
    [
        lambda: contrib.MaskablePPO(Cold, table(), seed=0),
        lambda: PPO("MlpPolicy", table(mask_in="info"), seed=0),
        lambda: DQN("MultiInputPolicy", table(), buffer_size=1, seed=0),
        normalised,
    ],
    ids=["own steps", "unmasked", "Q-values", "VecNormalize"],
)
def test_an_sb3_model_exports_as_it_plays_itself(make, tmp_path):
    model, view = make(), random_batch(4, 5, games=9).view(2)
    export(model, tmp_path / "a.safetensors")
    agent, mask = load_policy(tmp_path / "a.safetensors"), torch.tensor(view.action_mask > 0)
    seen = {"observation": view.observe(), "action_mask": view.action_mask}
    seen = seen if hasattr(model.observation_space, "spaces") else seen["observation"]
    if wrapper := model.get_vec_normalize_env():
        seen = wrapper.normalize_obs(seen)
    seen = model.policy.obs_to_tensor(seen)[0]
    with torch.no_grad():
        if isinstance(model, DQN):
            values, best = model.q_net(seen).masked_fill(~mask, -torch.inf).max(1)
            chances = torch.eye(52)[best]
        else:
            masks = [] if isinstance(model, PPO) else [mask]
            chances = model.policy.get_distribution(seen, *masks).distribution.probs * mask
            values = model.policy.predict_values(seen)[:, 0]
    for player in agent, from_sb3(model):
        expected = chances / chances.sum(1, keepdim=True)
        np.testing.assert_allclose(player.probabilities(view), expected, atol=1e-5)
        np.testing.assert_allclose(player.value(view), values, atol=1e-5)
        assert player.value_kind == "return"


def test_an_export_records_the_game_and_the_opponents_of_an_sb3_model(tmp_path):
    def learned(**options):
        model = contrib.MaskablePPO("MultiInputPolicy", table(**options), n_steps=2, batch_size=2)
        model.learn(2).save(tmp_path / "model.zip")
        return model, contrib.MaskablePPO.load(tmp_path / "model.zip")

    path = tmp_path / "a.safetensors"
    live, saved = learned(num_players=3, deck="small")
    found = export(live, path)
    assert (found.table_sizes, found.deck, found.met) == ((3,), Rules(3, deck="small").deck, ())
    with pytest.raises(InputError, match="reduced deck"):
        export(saved, path)
    with pytest.raises(InputError, match="observation is 'memory', not 'minimal'"):
        export(live, path, observation="minimal")
    with pytest.raises(InputError, match="argmax must be True or False"):
        export(live, path, argmax="false")
    live, saved = learned(num_players=5, opponents="test-v1")
    found = export(saved, path)
    assert (found.table_sizes, found.deck) == ((5,), None)
    assert export(live, path, table_sizes=[6, 4]).table_sizes == (4, 6)
    assert populations_met(path) == populations_met(from_sb3(live)) == ("test-v1",)


def test_the_trainers_model_heeds_the_arguments_and_is_compared(tmp_path):
    class Keeping(BaseCallback):
        def _on_step(self):
            return True

    settings = {"steps": 1, "rollout": 100, "hidden": [8], "eval_deals": 1, "bots": ["greedy"]}
    train(
        load_recipe(**settings, eval_against=["greedy"]),
        tmp_path / "run",
        callbacks=(seen := Keeping()),
    )
    path = tmp_path / "a.safetensors"
    export(seen.model, path, table_sizes=[3], deck="small", argmax=True)
    found = load_policy(path).checkpoint
    assert (found.table_sizes, len(found.deck), found.argmax) == ((3,), 12, True)
    assert export(seen.model, path).table_sizes == (4,)
    with pytest.raises(InputError, match="encoder is 'kinds', not 'cards'"):
        export(seen.model, path, encoder="cards")
    seen.model.policy.agent.head.register_forward_hook(lambda _, __, outputs: outputs + 1)
    with pytest.raises(InputError, match="other outputs than torch"):
        export(seen.model, path)


def test_an_actor_that_gives_probabilities_plays_them(tmp_path):
    torch.manual_seed(0)
    scores, view = torch.nn.Linear(109, 52), random_batch(4, 3, games=9).view(0)
    actor = torch.nn.Sequential(scores, torch.nn.Softmax(-1))
    export(actor, tmp_path / "a.safetensors", observation="minimal")
    expected = TorchPolicy(scores, "minimal").probabilities(view)
    for player in load_policy(tmp_path / "a.safetensors"), TorchPolicy(actor, "minimal"):
        np.testing.assert_allclose(player.probabilities(view), expected, atol=1e-5)


def test_a_network_without_a_value_offers_none(exported):
    old = load_policy(FIXTURES / "export-v2.safetensors")  # whose graph gives a filler of 0
    for player in old, load_policy(exported[1]), TorchPolicy(exported[0], "minimal"):
        assert (player.value_kind, hasattr(player, "value")) == (None, False)


class Remembering(torch.nn.Module):
    """A recurrent actor-critic with a buffer of bfloat16."""

    def __init__(self):
        super().__init__()
        self.cell, self.head = torch.nn.GRUCell(109, 4), torch.nn.Linear(4, 53)
        self.register_buffer("mean", torch.full((109,), 0.5, dtype=torch.bfloat16))

    def initial_state(self, batch):
        return torch.zeros(batch, 4)

    def forward(self, x, state):
        outputs = self.head(state := self.cell(x - self.mean, state))
        return outputs[:, :-1], outputs[:, -1], state


def test_a_recurrent_value_reaches_the_end_of_a_match_and_bfloat16_is_saved(tmp_path):
    network, view = Remembering(), random_batch(6, 16, games=2, rounds=2).view(0)
    about = {"observation": "minimal", "encoder": "raw", "hidden": (), "table_sizes": (6,)}
    in_a_run = with_network(about | {"network": "mine"}, network, trace(network, "mine", 109))
    in_a_run.save(tmp_path / "a.safetensors")
    export(network, tmp_path / "b.safetensors", observation="minimal")
    state = network.initial_state(2)
    for turn in range(17):
        _, value, state = network(
            torch.tensor(view.earlier(turn).observe("minimal")).float(), state
        )
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(load_policy(path).value(view), value.detach(), atol=1e-5)
    assert network.mean.dtype == torch.bfloat16


class TwoFaced(torch.nn.Linear):
    """It takes another path while it is traced."""

    def forward(self, x):
        return super().forward(x) + torch.compiler.is_exporting()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.nn.Linear(485, 20), r"returned \[\(3, 20\)"),
        (lambda: torch.nn.Linear(100, 52), "failed: RuntimeError"),
        (lambda: TwoFaced(485, 52), "other outputs than torch"),
        (lambda: "model.zip", "Give a torch module"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_nothing_is_written(make, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export(make(), tmp_path / "a.safetensors")
    assert list(tmp_path.iterdir()) == []


def outside_tensor():
    tensor = onnx.TensorProto(name="secret", data_type=1, dims=[1], data_location=1)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def in_a_branch(node):
    branch = onnx.helper.make_graph([node], "branch", [], [])
    return onnx.helper.make_node("If", ["features"], ["x"], then_branch=branch, else_branch=branch)


CONSTANT = onnx.helper.make_node("Constant", [], ["c"], value=outside_tensor())
CUSTOM = onnx.helper.make_node("Run", [], ["c"], domain="com.example")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.graph.initializer.append(outside_tensor()), "from another file"),
        (lambda m: m.graph.node.append(in_a_branch(CONSTANT)), "from another file"),
        (lambda m: m.graph.node.append(CUSTOM), "custom operator 'com.example.Run'"),
        (lambda m: m.graph.node.append(in_a_branch(CUSTOM)), "custom operator"),
        (lambda m: m.graph.node.add(op_type="ATen"), "custom operator 'ATen'"),
        (lambda m: m.functions.add(name="Relu"), "custom operator"),
        (lambda m: m.graph.input.add(name="more"), "needs the input 'more'"),
        (lambda m: m.graph.output.pop(), "not logits and a value"),
    ],
)
def test_a_graph_that_reaches_outside_is_refused(change, message, exported, tmp_path):
    tensors, about = read_tensors(exported[1], "checkpoint", FORMAT_VERSION)
    model = onnx.ModelProto.FromString(tensors["cascade.graph"].tobytes())
    change(model)
    tensors["cascade.graph"] = np.frombuffer(model.SerializeToString(), np.uint8)
    write_tensors(tmp_path / "a.safetensors", tensors, about)
    with pytest.raises(CheckpointError, match=message):
        load_policy(tmp_path / "a.safetensors")


def test_the_runtime_reads_a_graph_as_the_check_did(exported):
    """onnxruntime takes these four bytes as the mark of its other format."""
    agent, view = load_policy(exported[1]), random_batch(4, 1).view(0)
    marked = replace(agent.checkpoint, graph=b"\x12\x06xxORTM" + agent.checkpoint.graph)
    assert np.array_equal(type(agent)(marked).probabilities(view), agent.probabilities(view))


def test_weights_that_do_not_fit_the_graph_give_one_error(exported, tmp_path):
    checkpoint = load_policy(exported[1]).checkpoint
    replace(checkpoint, weights={k: v[:1] for k, v in checkpoint.weights.items()}).save(
        tmp_path / "a"
    )
    with pytest.raises(CheckpointError, match="cannot run"):
        load_policy(tmp_path / "a").probabilities(random_batch(4, 1).view(0))
