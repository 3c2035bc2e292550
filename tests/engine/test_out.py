"""Steps that write into the caller's arrays."""

import numpy as np
import pytest

from cascade_env import BatchEnv, Step
from cascade_env.errors import IllegalPickError, InputError


def filled(step, value=7):
    return Step(*(np.full_like(array, value) for array in step[:4]), False)


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.parametrize(
    ("players", "kind"), [*enumerate(["minimal", "memory", "history", "match"], 3), (4, "choices")]
)
def test_every_byte_is_written_and_none_beyond(players, kind):
    options = {"rounds": 2, "observation": kind, "reward": "margin"}
    plain, reusing = BatchEnv(35, players, **options), BatchEnv(35, players, threads=2, **options)
    rng, expected = np.random.default_rng(players), plain.reset(0)
    roomy = filled(BatchEnv(37, players, **options).reset(0))
    out = Step(*(array[1:-1] for array in roomy[:4]), False)
    step = reusing.reset(0, out=out)
    while not plain.done:
        assert same(step, expected) and all(step[i] is out[i] for i in range(4))
        for array in out[:4]:
            array.fill(7)
        cards = plain.random_picks(rng)
        expected, step = plain.step(cards), reusing.step(cards, out=out)
    assert same(step, expected) and step.done
    assert all((array[[0, -1]] == 7).all() for array in roomy[:4])


@pytest.mark.parametrize("threads", [1, 2])
def test_an_illegal_pick_leaves_the_arrays_and_the_games_alone(threads):
    batch = BatchEnv(64, threads=threads)
    out = filled(step := batch.reset(0))
    before, cards = batch.position(), step.action_mask.argmax(2)
    cards[63, 3] = cards[63, 0]
    with pytest.raises(IllegalPickError):
        batch.step(cards, out=out)
    assert same(out, filled(step)) and batch.position() == before


def test_other_arrays_are_refused_before_anything_happens():
    batch = BatchEnv(4)
    step, before = batch.reset(0), batch.position()
    inside = step.observation.ravel()[: step.action_mask.size].reshape(step.action_mask.shape)
    for wrong, message in [
        (step.observation, "not a Step"),
        (BatchEnv(5).reset(0), r"out.observation is int8 of shape \(5,"),
        (step._replace(reward=step.reward.astype(float)), "out.reward is float64"),
        (step._replace(scores=step.scores.tolist()), "out.scores is a list"),
        (step._replace(scores=step.scores.T), "contiguous"),
        (step._replace(reward=np.broadcast_to(step.reward, (4, 4))), "read-only"),
        (step._replace(action_mask=inside), "shares memory"),
    ]:
        with pytest.raises(InputError, match=message):
            batch.step(step.action_mask.argmax(2), out=wrong)
        with pytest.raises(InputError, match=message):
            batch.reset(1, out=wrong)
        assert batch.position() == before
