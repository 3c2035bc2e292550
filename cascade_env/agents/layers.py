"""An `mlp`'s layers, computed from the inputs that are not zero.

A plane holds few cards and most ReLUs are off, so about four in five features and two in three
hidden units are zero. Skipping them takes under half the time of a matrix product. Each sum is
taken in the order of its inputs, so a row's result does not depend on the rest of the batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from cascade_env.engine.bits import intrinsic
from cascade_env.engine.jit import inline, kernel

#: A tile of weights has as many inputs as a word has bits, and as many outputs as fit in the
#: vector registers. It stays in the first-level cache while a block of rows passes.
_INPUTS, _OUTPUTS, _ROWS = 64, 96, 64
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)


class Layers:
    """Linear layers with ReLUs between them, from (inputs, outputs) weights and their biases."""

    def __init__(self, layers: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self._outputs = len(layers[-1][1])
        #: (layers, 2) how many tiles deep and wide each is.
        self._shapes = np.array(
            [(-(-len(w) // _INPUTS), -(-len(b) // _OUTPUTS)) for w, b in layers], np.int64
        )
        parts = []
        for (weight, bias), (deep, wide) in zip(layers, self._shapes, strict=True):
            padded = np.zeros((deep * _INPUTS + 1, wide * _OUTPUTS), np.float32)
            padded[: len(weight), : len(bias)], padded[-1, : len(bias)] = weight, bias
            parts += np.hsplit(padded, wide)
        self._weights = _aligned(sum(part.size for part in parts))
        np.concatenate([part.ravel() for part in parts], out=self._weights)

    @classmethod
    def of(cls, weights: dict[str, np.ndarray], depth: int, *last: str) -> "Layers":
        """The `depth` hidden layers of a `state_dict`, and then the layers named `last`."""
        names = [*(f"hidden.{layer}" for layer in range(depth)), *last]
        return cls([(weights[f"{name}.weight"].T, weights[f"{name}.bias"]) for name in names])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(N, inputs) -> (N, outputs), both float32."""
        out = np.zeros((len(features), self._outputs), np.float32)
        _forward(features, self._weights, self._shapes, out)
        return out


@kernel
def all_finite(outputs: np.ndarray) -> bool:
    finite = True
    for output in outputs.flat:
        finite &= abs(output) < np.inf
    return finite


@kernel
def _aligned(size: int) -> np.ndarray:
    """Zeros that begin on a cache line, since a load across two lines takes twice as long."""
    room = np.zeros(size + 16, np.float32)
    return room[-np.int64(room.ctypes.data) % 64 // 4 :][:size]


def _vectors(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: int) -> list[Any]:
    """The addresses of the vectors that make up `array[at : at + size]`."""
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    first = builder.bitcast(start, _VECTOR.as_pointer())
    return [builder.gep(first, [_I64(part)]) for part in range(size // _LANES)]


@intrinsic
def _nonzero(_: Any, signal: Any, at: Any) -> Any:
    """A word whose bits tell which of a tile's inputs are not zero."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        live = _I64(0)
        for part, place in enumerate(_vectors(context, builder, signal, args[0], args[1], _INPUTS)):
            flags = builder.fcmp_unordered("!=", builder.load(place, align=4), _VECTOR(None))
            bits = builder.zext(builder.bitcast(flags, ir.IntType(_LANES)), _I64)
            live = builder.or_(live, builder.shl(bits, _I64(part * _LANES)))
        return live

    return types.int64(signal, types.int64), generate


@intrinsic
def _add_tile(
    _: Any, sums: Any, to: Any, signal: Any, at: Any, weights: Any, tile: Any, live: Any
) -> Any:
    """Add a tile's `live` rows, times the signal, to the sums. Arrays are flat, with offsets."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        inputs = context.make_array(signal)(context, builder, args[2]).data
        places = _vectors(context, builder, sums, args[0], args[1], _OUTPUTS)
        totals = [cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in places]
        left = cgutils.alloca_once_value(builder, args[6])
        check, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(check)
        with builder.goto_block(check):
            bits = builder.load(left)
            builder.cbranch(builder.icmp_signed("!=", bits, _I64(0)), body, end)
        with builder.goto_block(body):
            index = builder.cttz(bits, ir.IntType(1)(1))
            value = builder.load(builder.gep(inputs, [builder.add(args[3], index)]))
            one = builder.insert_element(_VECTOR(None), value, _I32(0))
            factor = builder.shuffle_vector(one, one, ir.VectorType(_I32, _LANES)(None))
            first = builder.add(args[5], builder.mul(index, _I64(_OUTPUTS)))
            row = _vectors(context, builder, weights, args[4], first, _OUTPUTS)
            for total, place in zip(totals, row, strict=True):
                term = builder.fmul(factor, builder.load(place, align=4), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            builder.store(builder.and_(bits, builder.sub(bits, _I64(1))), left)
            builder.branch(check)
        builder.position_at_end(end)
        for total, place in zip(totals, places, strict=True):
            builder.store(builder.load(total), place, align=4)
        return context.get_dummy_value()

    word = types.int64
    return types.none(sums, word, signal, word, weights, word, word), generate


@inline
def _copy(target: np.ndarray, to: int, source: np.ndarray, at: int, size: int) -> None:
    for index in range(size):
        target[np.uint64(to + index)] = source[np.uint64(at + index)]


@inline
def _finish(
    target: np.ndarray, to: int, sums: np.ndarray, at: int, biases: np.ndarray, floor: float
) -> None:
    """Move a tile's sums to the target, with their biases and raised to the floor. NaN stays."""
    for unit in range(_OUTPUTS):
        total, sums[np.uint64(at + unit)] = sums[np.uint64(at + unit)] + biases[unit], 0
        target[np.uint64(to + unit)] = floor if total < floor else total


@kernel
def _forward(
    features: np.ndarray, weights: np.ndarray, shapes: np.ndarray, out: np.ndarray
) -> None:
    (count, inputs), outputs = features.shape, out.shape[1]
    width = max(shapes[:, 0].max() * _INPUTS, shapes[:, 1].max() * _OUTPUTS) + _LANES
    most, features, out = min(count, _ROWS), features.ravel(), out.ravel()
    signal, after, sums = _aligned(most * width), _aligned(most * width), _aligned(most * _OUTPUTS)
    live = np.empty((width // _INPUTS, most), np.int64)
    for first in range(0, count, _ROWS):
        rows, tile, size = min(count - first, _ROWS), 0, inputs
        for row in range(rows):
            _copy(signal, row * width, features, (first + row) * inputs, inputs)
        for layer in range(len(shapes)):
            deep, wide = shapes[layer]
            floor = np.float32(0 if layer + 1 < len(shapes) else -np.inf)
            for row in range(rows):
                signal[row * width + size : row * width + deep * _INPUTS] = 0
                for part in range(deep):
                    live[part, row] = _nonzero(signal, row * width + part * _INPUTS)
            for to in range(0, wide * _OUTPUTS, _OUTPUTS):
                for part in range(deep):
                    for row in range(rows):
                        at = row * width + part * _INPUTS
                        _add_tile(sums, row * _OUTPUTS, signal, at, weights, tile, live[part, row])
                    tile += _INPUTS * _OUTPUTS
                biases = weights[tile:]  # which follow each column of tiles
                for row in range(rows):
                    _finish(after, row * width + to, sums, row * _OUTPUTS, biases, floor)
                tile += _OUTPUTS
            signal, after, size = after, signal, wide * _OUTPUTS
        for row in range(rows):
            _copy(out, (first + row) * outputs, signal, row * width, outputs)
