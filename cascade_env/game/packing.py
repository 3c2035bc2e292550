"""Packed observations: the same sections in the same order, with each plane of cards as bits."""

import functools
from typing import Any, TypeVar

import numpy as np

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import check_kind, layout_of

#: The bytes of a packed plane. Card `c` is bit `c % 8` of byte `c // 8`.
PLANE_BYTES = 7
Rows = TypeVar("Rows")


@functools.cache
def _sources(kind: str, face_up: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each ordinary entry: the packed byte that holds it, the shift there, and the mask."""
    entries, at = [], 0
    for section in layout_of(kind, face_up):
        if section.shape[-1] != NUM_CARDS:
            entries += [(at + entry, 0, 255) for entry in range(section.size)]
            at += section.size
            continue
        for _ in range(section.size // NUM_CARDS):
            entries += [(at + card // 8, card % 8, 1) for card in range(NUM_CARDS)]
            at += PLANE_BYTES
    places, shifts, masks = np.array(entries).T
    return places.astype(np.int32), shifts.astype(np.uint8), masks.astype(np.uint8)


def packed_size(kind: str, face_up: bool) -> int:
    return int(_sources(kind, face_up)[0][-1]) + 1


def unpack(observation: Rows, kind: str = "memory") -> Rows:
    """Restore the ordinary observations from those of `BatchEnv(packed=True)`.

    Args:
        observation: (..., bytes) uint8, as a NumPy array, a torch tensor or a JAX array. The
            width tells whether the game is face up.
        kind: The batch's kind of observation.

    Returns:
        (..., features) int8, of the same library and on the same device.
    """
    rows: Any = observation
    widths = [packed_size(check_kind(kind), face_up) for face_up in (False, True)]
    shape, dtype = tuple(getattr(rows, "shape", ())), getattr(rows, "dtype", None)
    if not (shape and shape[-1] in widths and str(dtype).endswith("uint8")):
        given = f"{dtype} of shape {shape}" if shape else quoted(rows)
        raise InputError(
            f"Packed {kind!r} observations are uint8 with a last axis of {widths[0]}, or "
            f"{widths[1]} if face up, not {given}. Give those of a BatchEnv with packed=True, and "
            "its kind of observation."
        )
    places, shifts, masks = _sources(check_kind(kind), shape[-1] == widths[1])
    if hasattr(rows, "new_tensor"):  # torch, which does not mix with NumPy's arrays
        return ((rows[..., places] >> rows.new_tensor(shifts)) & rows.new_tensor(masks)).char()
    return ((rows.take(places, axis=-1) >> shifts) & masks).astype(np.int8)
