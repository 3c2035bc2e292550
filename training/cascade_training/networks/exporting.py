"""From a torch module to an ONNX graph that is checked against it."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.features import encode
from cascade_env.agents.graph import WEIGHT, load_runtime, run_graph
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import InputError, plain, require
from cascade_env.game.rules import Rules
from cascade_training.networks.contract import evaluating, is_recurrent, step

_FIX = (
    "Use tensor operations only, with no Python branch on a tensor's values, and no randomness in "
    "eval mode."
)
#: How far a graph's outputs may be from torch's, absolutely and relatively.
_TOLERANCE = 1e-3


class _Named(nn.Module):
    """Gives the weights the prefix that a graph's inputs have."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: torch.Tensor, state: torch.Tensor | None = None) -> Any:
        return tuple(self.network(features) if state is None else self.network(features, state))


def trace(network: nn.Module, name: str, features: int) -> bytes:
    """The graph of a network on the CPU, with its `state_dict` as further inputs."""
    require("onnxscript", "train", "Exporting a network")
    load_runtime()
    inputs, names = [torch.zeros(3, features)], ["features"]
    with evaluating(network):
        if recurrent := is_recurrent(network):
            inputs.append(network.initial_state(3).detach().clone())  # type: ignore[operator]
            names.append("state")
        logger = logging.getLogger("torch")
        level = logger.level
        try:
            logger.setLevel(logging.CRITICAL)
            with warnings.catch_warnings(action="ignore"):
                program: Any = torch.onnx.export(
                    _Named(network).eval(),
                    tuple(inputs),
                    input_names=names,
                    output_names=["logits", "value", *["next_state"] * recurrent],
                    dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * len(inputs),
                    dynamo=True,
                    optimize=False,  # which would fold the weights into other constants
                    verbose=False,
                )
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"The network {plain(name)} cannot be exported: {plain(cause)[:300]} {_FIX}"
            ) from error
        finally:
            logger.setLevel(level)
    return _with_weights_as_inputs(program.model, set(network.state_dict()))


def _with_weights_as_inputs(model: Any, weights: set[str]) -> bytes:
    import onnx_ir
    from onnx_ir.passes import common

    for simplify in common.InlinePass(), common.RemoveUnusedNodesPass():
        model = simplify(model).model
    # Notes on nodes hold the paths and lines of the exporting machine's files.
    model = common.ClearMetadataAndDocStringPass()(model).model
    for name, value in list(model.graph.initializers.items()):
        if name.removeprefix(WEIGHT) in weights:
            del model.graph.initializers[name]
            value.const_value = None
            model.graph.inputs.append(value)
    return onnx_ir.to_proto(model).SerializeToString()


def with_network(about: dict[str, Any], network: nn.Module, graph: bytes) -> Checkpoint:
    """A checkpoint of the network's weights as they are now, in which `graph` agrees with it."""
    with evaluating(network):
        weights = {key: _array(tensor) for key, tensor in network.state_dict().items()}
        state = _array(network.initial_state(1)) if is_recurrent(network) else None  # type: ignore[operator]
        try:
            checkpoint = Checkpoint(weights, graph=graph, initial_state=state, **about)
        except InputError as error:
            raise InputError(
                f"The network {plain(about['network'])} cannot be exported: {error}"
            ) from error
        _compare(checkpoint, network)
    return checkpoint


def _compare(checkpoint: Checkpoint, network: nn.Module) -> None:
    """Run both over a round of real games, for two sizes of batch."""
    rules, rng = Rules(checkpoint.table_sizes[0], deck=checkpoint.deck), np.random.default_rng(0)
    device = next(network.parameters(), torch.empty(0)).device
    for games in 1, 8:
        batch, ours, theirs = BatchEnv.from_rules(rules, games), None, checkpoint.initial_state
        theirs = None if theirs is None else theirs.repeat(games, axis=0)
        batch.start(0)
        while not batch.done:
            seen = batch.view(0).observe(checkpoint.observation)
            features = encode(checkpoint.encoder, checkpoint.observation, seen).features
            passed = step(network, torch.from_numpy(features).to(device), ours)
            outputs = run_graph(checkpoint.graph or b"", checkpoint.weights, features, theirs)
            ours, theirs = passed.state, None if theirs is None else outputs[2]
            for found, wanted in zip(outputs, map(_array, passed[:2]), strict=False):
                if found.shape != wanted.shape or not np.allclose(
                    found, wanted, _TOLERANCE, _TOLERANCE
                ):
                    raise InputError(
                        f"The exported graph of the network {plain(checkpoint.network)} gives "
                        f"other outputs than torch does. {_FIX}"
                    )
            batch.advance(batch.random_picks(rng))


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
