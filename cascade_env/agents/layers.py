"""An `mlp`'s layers, computed from the inputs that are not zero.

A plane holds few cards and most ReLUs are off, so about four in five features and three in five
hidden units are zero. Skipping them takes half the time of a matrix product. Each sum is taken in
the order of its inputs, so a row's result does not depend on the rest of the batch.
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
_INPUTS, _OUTPUTS, _ROWS = 64, 96, 128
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
def _aligned(size: int) -> np.ndarray:
    """Zeros that begin on a cache line, since a load across two lines takes twice as long."""
    room = np.zeros(size + 16, np.float32)
    return room[-np.int64(room.ctypes.data) % 64 // 4 :][:size]


@intrinsic
def _add_tile(
    _: Any, sums: Any, to: Any, signal: Any, at: Any, weights: Any, tile: Any, relu: Any
) -> Any:
    """Add a tile's rows, times the signal, to the sums. All are flat float32 arrays and offsets."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        array = context.make_array(sums)
        target, inputs, rows = (
            builder.gep(array(context, builder, args[at]).data, [args[at + 1]]) for at in (0, 2, 4)
        )

        def vectors(pointer: Any, size: int) -> list[Any]:
            first = builder.bitcast(pointer, _VECTOR.as_pointer())
            return [builder.gep(first, [_I64(part)]) for part in range(size // _LANES)]

        live = _I64(0)
        for part, place in enumerate(vectors(inputs, _INPUTS)):
            values = builder.load(place, align=4)
            tests = (builder.fcmp_unordered(test, values, _VECTOR(None)) for test in (">", "!="))
            flags = builder.bitcast(builder.select(args[6], *tests), ir.IntType(_LANES))
            live = builder.or_(live, builder.shl(builder.zext(flags, _I64), _I64(part * _LANES)))
        left, places = cgutils.alloca_once_value(builder, live), vectors(target, _OUTPUTS)
        totals = [cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in places]
        check, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(check)
        with builder.goto_block(check):
            bits = builder.load(left)
            builder.cbranch(builder.icmp_signed("!=", bits, _I64(0)), body, end)
        with builder.goto_block(body):
            index = builder.cttz(bits, ir.IntType(1)(1))
            value = builder.load(builder.gep(inputs, [index]))
            one = builder.insert_element(_VECTOR(None), value, _I32(0))
            factor = builder.shuffle_vector(one, one, ir.VectorType(_I32, _LANES)(None))
            row = builder.gep(rows, [builder.mul(index, _I64(_OUTPUTS))])
            for total, place in zip(totals, vectors(row, _OUTPUTS), strict=True):
                term = builder.fmul(factor, builder.load(place, align=4), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            builder.store(builder.and_(bits, builder.sub(bits, _I64(1))), left)
            builder.branch(check)
        builder.position_at_end(end)
        for total, place in zip(totals, places, strict=True):
            builder.store(builder.load(total), place, align=4)
        return context.get_dummy_value()

    offset = types.int64
    return types.none(sums, offset, signal, offset, weights, offset, types.boolean), generate


@inline
def _add(target: np.ndarray, to: int, source: np.ndarray, at: int, size: int) -> None:
    for index in range(size):
        target[np.uint64(to + index)] += source[np.uint64(at + index)]


@kernel
def _forward(
    features: np.ndarray, weights: np.ndarray, shapes: np.ndarray, out: np.ndarray
) -> None:
    (count, inputs), outputs = features.shape, out.shape[1]
    width = max(shapes[:, 0].max() * _INPUTS, shapes[:, 1].max() * _OUTPUTS) + _LANES
    room, features, out = min(count, _ROWS) * width, features.ravel(), out.ravel()
    signal, sums = _aligned(room), _aligned(room)
    for first in range(0, count, _ROWS):
        rows, tile = min(count - first, _ROWS), 0
        signal.fill(0)
        for row in range(rows):
            _add(signal, row * width, features, (first + row) * inputs, inputs)
        for layer in range(len(shapes)):
            sums.fill(0)
            for to in range(0, shapes[layer, 1] * _OUTPUTS, _OUTPUTS):
                for at in range(0, shapes[layer, 0] * _INPUTS, _INPUTS):
                    for row in range(rows):
                        start = row * width
                        _add_tile(sums, start + to, signal, start + at, weights, tile, layer > 0)
                    tile += _INPUTS * _OUTPUTS
                for row in range(rows):  # the biases follow each column of tiles
                    _add(sums, row * width + to, weights, tile, _OUTPUTS)
                tile += _OUTPUTS
            signal, sums = sums, signal
        for row in range(rows):
            _add(out, (first + row) * outputs, signal, row * width, outputs)
