"""`export`, and the graphs that a checkpoint may hold."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from cascade_env import from_sb3, load_policy
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.errors import CheckpointError, InputError
from recorded import random_batch

torch = pytest.importorskip("torch")
contrib = pytest.importorskip("sb3_contrib")
onnx = pytest.importorskip("onnx")

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from cascade_env.integrations import TorchPolicy
from cascade_training import export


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


@pytest.mark.parametrize("algorithm", [contrib.MaskablePPO, PPO])
def test_an_sb3_model_plays_as_it_does_live(algorithm, tmp_path):
    model, view = algorithm("MultiInputPolicy", table()), random_batch(4, 5, games=9).view(2)
    torch.nn.init.normal_(model.policy.action_net.weight)
    export(model, tmp_path / "a.safetensors")
    agent, live = load_policy(tmp_path / "a.safetensors"), from_sb3(model)
    np.testing.assert_allclose(agent.probabilities(view), live.probabilities(view), atol=1e-5)
    np.testing.assert_allclose(agent.value(view), live.value(view), atol=1e-5)


class Counting(torch.nn.Linear):
    """What it adds is a Python number, which a graph would freeze."""

    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return super().forward(x) + type(self).calls


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.nn.Linear(485, 20), r"returned \[\(3, 20\)"),
        (lambda: torch.nn.Linear(100, 52), "failed: RuntimeError"),
        (lambda: Counting(485, 52), "other outputs than torch"),
        (lambda: "model.zip", "Give a torch module"),
        (lambda: PPO("MultiInputPolicy", VecNormalize(DummyVecEnv([table]))), "VecNormalize"),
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
        (lambda m: m.graph.initializer.append(outside_tensor()), "outside file"),
        (lambda m: m.graph.node.append(in_a_branch(CONSTANT)), "outside file"),
        (lambda m: m.graph.node.append(CUSTOM), "custom operator 'com.example.Run'"),
        (lambda m: m.graph.node.append(in_a_branch(CUSTOM)), "custom operator"),
        (lambda m: m.graph.node.add(op_type="ATen"), "custom operator 'ATen'"),
        (lambda m: m.functions.add(name="Relu"), "custom operator"),
        (lambda m: m.graph.input.add(name="more"), "needs the input 'more'"),
        (lambda m: m.graph.output.pop(), "not logits and a value"),
    ],
)
def test_a_graph_that_reaches_outside_is_refused(change, message, exported, tmp_path):
    tensors, about = read_tensors(exported[1], "checkpoint", 3)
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
