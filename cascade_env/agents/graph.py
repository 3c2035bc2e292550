"""Networks as ONNX graphs: what one may hold, and running it. It needs the `onnx` extra.

A graph takes `features`, a recurrent one also `state`, and then its weights by name. It gives
`logits` and `value`, a recurrent one also `next_state`. With the weights outside, one export serves
all checkpoints of a run.
"""

import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cascade_env.errors import CheckpointError, InputError, plain, quoted, require

#: An input with this prefix is the weight that the rest of its name names.
WEIGHT = "network."
_PURPOSE = "A checkpoint with an ONNX graph"


def check_graph(graph: bytes, weights: Mapping[str, np.ndarray], recurrent: bool) -> None:
    """Raise an `InputError` unless the graph is all standard operators on these inputs alone."""
    inputs, outputs = _interface(graph)
    given = {"features", *["state"] * recurrent, *(WEIGHT + name for name in weights)}
    if lacking := set(inputs) - given:
        raise InputError(f"its graph needs the input {quoted(min(lacking))}, which it lacks.")
    if outputs != ("logits", "value", *["next_state"] * recurrent):
        raise InputError(f"its graph gives {quoted(outputs)}, not logits and a value.")


@functools.lru_cache(32)
def has_value(graph: bytes) -> bool:
    """Whether any weight leads to the `value` of a checked graph. If none does, it is a filler."""
    onnx = require("onnx", "onnx", _PURPOSE)
    learned = {name for name in _interface(graph)[0] if name.startswith(WEIGHT)}
    for node in onnx.ModelProto.FromString(graph).graph.node:
        inner = (part for part in _parts(node) if isinstance(part, onnx.NodeProto))
        if node.op_type != "Shape" and any(learned.intersection(part.input) for part in inner):
            learned.update(node.output)
    return "value" in learned


@functools.lru_cache(32)
def _interface(graph: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a safe graph's inputs and outputs."""
    onnx = require("onnx", "onnx", _PURPOSE)
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(graph)
    except DecodeError as error:
        raise InputError(f"its graph is not ONNX ({plain(error)}).") from error
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise InputError(f"its graph takes the tensor {quoted(part.name)} from another file.")
        is_custom = isinstance(part, onnx.NodeProto) and not (
            part.domain in ("", "ai.onnx") and onnx.defs.has(part.op_type)
        )
        if is_custom or isinstance(part, onnx.FunctionProto):
            name = f"{part.domain}.{part.op_type if is_custom else part.name}".lstrip(".")
            raise InputError(f"its graph uses the custom operator {quoted(name)}.")
    inputs, outputs = model.graph.input, model.graph.output
    return tuple(one.name for one in inputs), tuple(one.name for one in outputs)


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and all that are nested in it: subgraphs and attributes too."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(child)


def load_runtime() -> Any:
    """onnxruntime, which reports to its makers over the network unless it is told not to."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "onnx", _PURPOSE)


@functools.lru_cache(32)
def _session(graph: bytes) -> Any:
    runtime = load_runtime()
    options = runtime.SessionOptions()
    # One thread gives equal bits on a machine of any size.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")  # as it was checked
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def run_graph(
    graph: bytes, weights: Mapping[str, np.ndarray], features: np.ndarray, state: np.ndarray | None
) -> list[np.ndarray]:
    """The outputs of a checked graph."""
    given = {"features": features, "state": state}
    feed = {
        name: given[name] if name in given else weights[name.removeprefix(WEIGHT)]
        for name in _interface(graph)[0]
    }
    try:
        return _session(graph).run(None, feed)
    except ImportError:
        raise
    except Exception as error:  # onnxruntime's errors have no common base
        raise CheckpointError(
            f"onnxruntime cannot run the agent's graph: {plain(error)[:300]}. Upgrade onnxruntime, "
            "or export the network again."
        ) from error
