"""Packed observations restore to the ordinary ones exactly."""

import numpy as np
import pytest

from cascade_env import BatchEnv, unpack
from cascade_env.errors import InputError


@pytest.mark.parametrize("kind", ["minimal", "memory", "history", "match", "choices"])
@pytest.mark.parametrize(
    "game",
    [
        {"num_players": 3, "rounds": 9, "threads": 2},
        {"num_players": 6, "rounds": 3, "face_up": True, "max_hand": 1},  # with negative totals
        {"num_players": 2, "rounds": 2, "face_up": True},
    ],
)
def test_every_step_unpacks_to_the_ordinary_one(kind, game):
    plain, packed = (BatchEnv(70, observation=kind, packed=flag, **game) for flag in (False, True))
    steps, rng = (plain.reset(0), packed.reset(0)), np.random.default_rng(0)
    while not plain.done:
        cards, out = plain.random_picks(rng), steps[1] if plain.turn % 2 else None
        steps = plain.step(cards), packed.step(cards, out=out)
        rows = unpack(steps[1].observation, kind)
        assert rows.dtype == np.int8 and np.array_equal(rows, steps[0].observation)
        assert all(map(np.array_equal, steps[0][1:], steps[1][1:]))
    again = BatchEnv.from_position(packed.position(), observation=kind, packed=True)
    assert np.array_equal(again.observe()[0], steps[1].observation) and again.packed


@pytest.mark.parametrize(("library", "make"), [("torch", "tensor"), ("jax.numpy", "asarray")])
def test_other_libraries_get_their_own_arrays(library, make):
    make = getattr(pytest.importorskip(library), make)
    batch = BatchEnv(5, rounds=2, max_hand=1, packed=True)
    batch.reset(0)
    packed = make(batch.step(batch.random_picks(np.random.default_rng(0))).observation)
    rows = unpack(packed)
    assert type(rows) is type(packed) and str(rows.dtype).endswith("int8") and rows.min() < 0
    assert np.array_equal(np.asarray(rows[:, 2]), batch.view(2).observe())


def test_the_wrong_rows_are_refused():
    plain, packed = (BatchEnv(2, packed=flag) for flag in (False, True))
    step = packed.reset(0)
    assert step.observation.shape == (2, 4, 80)
    for rows, kind in (
        (step.observation, "match"),
        (plain.reset().observation, "memory"),
        ([], "match"),
    ):
        with pytest.raises(InputError, match="packed=True"):
            unpack(rows, kind)
    with pytest.raises(InputError, match="uint8"):
        packed.reset(out=plain.reset())
