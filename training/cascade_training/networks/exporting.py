"""From a torch module to an ONNX graph that is checked against it."""

import copy
import logging
import warnings
from collections.abc import Callable
from textwrap import shorten
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.graph import WEIGHT, load_runtime
from cascade_env.agents.network import NetworkPolicy
from cascade_env.errors import InputError, plain, require
from cascade_env.policies.modules import (
    batch_axes,
    evaluating,
    is_recurrent,
    split_extras,
    step,
    styled_views,
)

_FIX = (
    "Use tensor operations only, with no Python branch on a tensor's values, and no randomness in "
    "eval mode."
)
#: How far a checkpoint's outputs may be from torch's, absolutely and relatively.
_TOLERANCE = 1e-3


class _Named(nn.Module):
    """Gives the weights the prefix that a graph's inputs have, and the state one row a game."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        if is_recurrent(network):
            self._axes = batch_axes(network)
            parts, self._form = tree_flatten(network.initial_state(1))
            moved = (part.movedim(axis, 0) for part, axis in zip(parts, self._axes, strict=True))
            self._parts = [(part.shape[1:], part.dtype) for part in moved]

    def forward(self, features: torch.Tensor, state: torch.Tensor | None = None) -> Any:
        if state is None:
            return tuple(split_extras(self.network(features))[0])
        columns = state.split([shape.numel() for shape, _ in self._parts], 1)
        parts = [
            part.reshape(-1, *shape).movedim(0, axis).to(dtype).contiguous()
            for part, (shape, dtype), axis in zip(columns, self._parts, self._axes, strict=True)
        ]
        *outputs, after = split_extras(self.network(features, tree_unflatten(parts, self._form)))[0]
        return *outputs, self._rows(after)

    def initial_state(self, batch: int) -> torch.Tensor:
        return self._rows(self.network.initial_state(batch))

    def _rows(self, state: Any) -> torch.Tensor:
        parts = zip(tree_leaves(state), self._axes, strict=True)
        return torch.cat([part.movedim(axis, 0)[..., None].flatten(1) for part, axis in parts], 1)


class _Detaching(TorchFunctionMode):
    """Lets `deepcopy` pass the results of a training step that a module has kept."""

    def __torch_function__(self, func: Callable, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def copy_to_cpu(network: nn.Module) -> nn.Module:
    """A copy on the CPU, with float32 in place of bfloat16, which NumPy lacks."""
    with _Detaching():
        network = copy.deepcopy(network).cpu()
    for tensor in *network.parameters(), *network.buffers():
        if tensor.dtype == torch.bfloat16:
            tensor.data = tensor.data.float()
    return network


def _as_exported(network: nn.Module) -> nn.Module:
    """The network as onnxruntime runs it. A GPU would round in TF32, beyond the tolerance."""
    tensors = *network.parameters(), *network.buffers()
    is_so = all(tensor.is_cpu and tensor.dtype != torch.bfloat16 for tensor in tensors)
    return network if is_so else copy_to_cpu(network)


def trace(network: nn.Module, name: str, features: int) -> bytes:
    """The graph of a network, with its `state_dict` as further inputs."""
    require("onnxscript", "train", "Exporting a network")
    load_runtime()
    network, inputs, names = _as_exported(network), [torch.zeros(3, features)], ["features"]
    with evaluating(network):
        if recurrent := is_recurrent(network):
            inputs.append(_Named(network).initial_state(3))
            names.append("state")
        logger = logging.getLogger("torch")
        level, validates = logger.level, Distribution._validate_args
        try:
            logger.setLevel(logging.CRITICAL)
            Distribution.set_default_validate_args(False)  # which branches on a tensor's values
            # torch switches cuDNN off meanwhile, by a call that fails on some settings of TF32 and
            # changes others for good. On the CPU there is no cuDNN to switch.
            same_flags = mock.patch.object(torch.backends.cudnn, "set_flags", return_value=())
            with warnings.catch_warnings(action="ignore"), same_flags:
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
                f"The network {plain(name)} cannot be exported: {shorten(plain(cause), 300)} "
                f"{_FIX} Take the batch's size as x.shape[0], since len(x) fixes it."
            ) from error
        finally:
            logger.setLevel(level)
            Distribution.set_default_validate_args(validates)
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


def with_network(about: dict[str, Any], network: nn.Module, graph: bytes | None) -> Checkpoint:
    """A checkpoint of the network's weights as they are now, in which `graph` agrees with it."""
    network = _as_exported(network)
    with evaluating(network):
        tensors = network.state_dict().items()
        weights = {key: as_array(one) for key, one in tensors if not nn.parameter.is_lazy(one)}
        state = as_array(_Named(network).initial_state(1)) if is_recurrent(network) else None
    try:
        checkpoint = Checkpoint(weights, graph=graph, initial_state=state, **about)
    except InputError as error:
        raise InputError(
            f"The network {plain(about['network'])} cannot be exported: {error}"
        ) from error
    compare(checkpoint, network)
    return checkpoint


def compare(checkpoint: Checkpoint, network: nn.Module) -> None:
    """Play the checkpoint beside its network for a round, in a batch of one game and of several."""
    player, network = NetworkPolicy(checkpoint), _as_exported(network)
    for players, games in (checkpoint.table_sizes[0], 8), (checkpoint.table_sizes[-1], 1):
        state = None
        for view in styled_views(checkpoint.rules(players), games):
            found, encoded = player.outputs(view)
            with evaluating(network):
                passed = step(network, torch.from_numpy(encoded.features), state)
            # The trainer's `mlp` gives its values with its logits.
            wanted = [passed.logits, passed.value] if checkpoint.graph else [passed.logits]
            own = as_array(torch.column_stack(wanted))
            if not np.allclose(found[:, : own.shape[1]], own, _TOLERANCE, _TOLERANCE):
                raise InputError(
                    f"The export of the network {plain(checkpoint.network)} gives other outputs "
                    f"than torch does. {_FIX}"
                )
            state = passed.state


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy for a file. NumPy lacks bfloat16, but float32 holds each of its values."""
    wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return wide.detach().cpu().numpy().copy()
