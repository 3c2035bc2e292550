"""Card sets as machine words: bit `c` of an int64 stands for card `c`.

The intrinsics run on any CPU, and LLVM picks the vector instructions that it has. They and
the `@inline` helpers are for use inside kernels.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from cascade_env.engine.jit import inline, kernel
from cascade_env.game.cards import CLUBS, JACK
from cascade_env.game.packing import PLANE_BYTES

#: Untyped, since an intrinsic is called without the first argument that its definition has.
intrinsic: Any = extending.intrinsic

#: Widens a number inside a kernel, where the result is a plain int.
int64: Any = np.int64
uint64: Any = np.uint64

_WIDTH = 52
_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FLAGS, _BYTES = ir.VectorType(ir.IntType(1), 32), ir.VectorType(_I8, 32)
#: A plane is two overlapping runs of 32 cards. Without AVX-512, LLVM takes a vector of 52 apart.
_RUNS = 0, _WIDTH - 32


@intrinsic
def count(_: Any, cards: Any) -> Any:
    """The number of cards in a set."""
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def lowest(_: Any, cards: Any) -> Any:
    """The lowest card of a set; 64 if it is empty."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def highest(_: Any, cards: Any) -> Any:
    """The highest card of a set; -1 if it is empty."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        return builder.sub(_I64(63), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), generate


def _runs_at(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Iterator[Any]:
    """The first card and the address of each run of the plane at `offset`."""
    data = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    for first in map(_I64, _RUNS):
        yield first, builder.bitcast(builder.gep(data, [first]), _BYTES.as_pointer())


def _store(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, value: Any) -> Any:
    data = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    builder.store(value, builder.bitcast(data, value.type.as_pointer()), align=1)
    return context.get_dummy_value()


@intrinsic
def plane_size(_: Any, out: Any) -> Any:
    """An int8 array holds a set as 52 zeros and ones, and a packed uint8 array as its bits."""
    size = PLANE_BYTES if out.dtype == types.uint8 else _WIDTH
    return types.int64(out), lambda *_: _I64(size)


@intrinsic
def store_plane(_: Any, out: Any, offset: Any, cards: Any) -> Any:
    """Write a set at a flat `offset` of a C-contiguous array, as a plane of `plane_size`."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        if out.dtype == types.uint8:
            bits = builder.trunc(args[2], ir.IntType(8 * PLANE_BYTES))
            return _store(context, builder, out, args[0], args[1], bits)
        for first, place in _runs_at(context, builder, out, args[0], args[1]):
            flags = builder.bitcast(builder.trunc(builder.lshr(args[2], first), _I32), _FLAGS)
            builder.store(builder.zext(flags, _BYTES), place, align=1)
        return context.get_dummy_value()

    return types.none(out, types.int64, types.int64), generate


@intrinsic
def store_wide(_: Any, out: Any, offset: Any, cards: Any) -> Any:
    """`store_plane` and then 12 zeros, or one if packed. That can be a single instruction."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        flags = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), 64))
        wide = args[2] if out.dtype == types.uint8 else builder.zext(flags, ir.VectorType(_I8, 64))
        return _store(context, builder, out, args[0], args[1], wide)

    return types.none(out, types.int64, types.int64), generate


@intrinsic
def store_bytes(_: Any, out: Any, offset: Any, word: Any) -> Any:
    """Write a word's eight bytes, lowest first, at a flat `offset` of a C-contiguous int8 array."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        return _store(context, builder, out, *args)

    return types.none(out, types.int64, types.int64), generate


@intrinsic
def load_plane(_: Any, source: Any, offset: Any) -> Any:
    """The set whose 52 bytes stand at a flat `offset` of a C-contiguous int8 array."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        cards = _I64(0)
        for first, place in _runs_at(context, builder, source, args[0], args[1]):
            flags = builder.icmp_signed("!=", builder.load(place, align=1), _BYTES(None))
            run = builder.zext(builder.bitcast(flags, _I32), _I64)
            cards = builder.or_(cards, builder.shl(run, first))
        return cards

    return types.int64(source, types.int64), generate


@intrinsic
def store_floats(_: Any, out: Any, offset: Any, flags: Any) -> Any:
    """Write a word's lowest 16 bits as 0.0 and 1.0 at a flat `offset` of a float32 array."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), 16)
        low = builder.trunc(args[2], ir.IntType(16))
        lanes = builder.bitcast(low, ir.VectorType(ir.IntType(1), 16))
        values = builder.select(lanes, floats([1.0] * 16), floats([0.0] * 16))
        return _store(context, builder, out, args[0], args[1], values)

    return types.none(out, types.int64, types.int64), generate


@intrinsic
def nth(_: Any, cards: Any, n: Any) -> Any:
    """The card that has `n` lower cards in the set, or else 63. BMI2 has an instruction for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, _search_for_nth, signature, args)
        kind = ir.FunctionType(_I64, [_I64, _I64])
        deposit = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.bmi.pdep.64")
        card = builder.call(deposit, [builder.shl(_I64(1), args[1]), args[0]])
        return builder.cttz(builder.or_(card, _I64(1 << 63)), ir.IntType(1)(0))

    return types.int64(types.int64, types.int64), generate


def _search_for_nth(cards: int, n: int) -> int:
    """A binary search without branches."""
    card = 0
    for width in (32, 16, 8, 4, 2, 1):
        below = count((cards >> card) & ((1 << width) - 1))
        beyond = -int64(n >= below)
        n -= below & beyond
        card += width & beyond
    return card


@inline
def tally(cards: int) -> int:
    """A card set with the numbered cards of each suit merged, in 16 bits per suit.

    Bits 0 to 3 count the numbered cards, and bits 4 to 7 are the jack, queen, king and ace.
    """
    result = 0
    for suit in range(4):
        held = cards >> (13 * suit)
        result |= (count(held & CLUBS) | (((held >> JACK) & 15) << 4)) << (16 * suit)
    return result


@kernel
def to_planes(sets: np.ndarray) -> np.ndarray:
    """(N,) card sets -> (N, 52) int8."""
    out = np.empty((len(sets), _WIDTH), np.int8)
    for row in range(len(sets)):
        store_plane(out, row * _WIDTH, sets[row])
    return out


@kernel
def to_sets(cards: np.ndarray) -> np.ndarray:
    """(N, cards) -> (N,) card sets."""
    out = np.zeros(len(cards), np.int64)
    for row in range(len(cards)):
        for place in range(cards.shape[1]):
            out[row] |= 1 << cards[row, place]
    return out


@kernel
def first_without_cards(hands: np.ndarray) -> int:
    """The first row of (N, turns) whose last hand is empty or no card set, or -1."""
    for row in range(len(hands)):
        if not 0 < hands[row, -1] < 1 << _WIDTH:
            return row
    return -1


@kernel
def first_not_held(hands: np.ndarray, cards: np.ndarray) -> int:
    """The first of (N,) cards, which may be any numbers, that is not in its hand, or -1."""
    for row in range(len(hands)):
        if not (0 <= cards[row] < _WIDTH and (hands[row] >> cards[row]) & 1):
            return row
    return -1


@kernel
def choose_from(sets: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One card of each non-empty set, uniformly: (N,) sets and (N,) draws in [0, 1) -> (N,)."""
    out = np.empty(len(sets), np.int64)
    for row in range(len(sets)):
        out[row] = nth(sets[row], np.int64(draws[row] * count(sets[row])))
    return out
