"""Views in long matches: cheap, yet as private and as lasting as copies."""

import gc
import pickle

import numpy as np
import pytest

from cascade_env import BatchEnv, Rules, load_policy
from cascade_env.engine import _kernels
from cascade_env.engine.recall import Recall
from cascade_env.errors import InputError
from recorded import random_batch


def arrays_reached(root):
    seen, found = [root], []
    for item in seen:
        if isinstance(item, np.ndarray):
            found.append(item)
        elif not isinstance(item, type | str | Rules):
            seen += [new for new in gc.get_referents(item) if not any(new is s for s in seen)]
    return found


@pytest.mark.parametrize("name", ["greedy", "heuristic", "search:samples=1", "ppo"])
def test_a_finished_round_is_read_once_per_seat(name, monkeypatch):
    read, copy, reads, copied = _kernels.recall_round, Recall.read, [], []
    monkeypatch.setattr(_kernels, "recall_round", lambda *a: reads.append(1) or read(*a))
    monkeypatch.setattr(Recall, "read", lambda *a: copied.append(a[-1]) or copy(*a))
    batch, policy, rng = BatchEnv(2, 6, rounds=6), load_policy(name), np.random.default_rng(0)
    batch.start(0)
    while not batch.done:
        batch.advance(np.stack([policy(batch.view(seat), rng) for seat in range(6)], axis=1))
    assert len(reads) == 6 * 5
    assert max(copied, default=0) <= 3


def test_a_view_that_is_read_late_is_as_it_was():
    batch, rng = BatchEnv(3, 6, rounds=3), np.random.default_rng(0)
    batch.start(0)
    pairs = []
    while not batch.done:
        seats, games = rng.integers(6, size=4), rng.integers(3, size=4)
        for selection in (2,), (seats, games):
            fresh = BatchEnv.from_position(batch.position()).view(*selection)
            pairs.append((batch.view(*selection), pickle.loads(pickle.dumps(fresh))))
            batch.view(*selection).past_piles[:] = 0
        batch.advance(batch.random_picks(rng))
    batch.start(1)
    for unread, expected in pairs:
        assert unread[[2, 0]][1] == expected[0]
        assert all(map(np.array_equal, unread.recent(1), expected.recent(1)))
        assert np.array_equal(unread.recent(1).piles, expected.past_piles[:, -1:])
        assert unread == expected


def test_a_new_match_forgets_the_last():
    batch = random_batch(4, 14, rounds=2)
    before = batch.view(0)
    batch.start(1)
    for _ in range(14):
        batch.advance(batch.random_picks(np.random.default_rng(0)))
    assert batch.view(0) == BatchEnv.from_position(batch.position()).view(0) != before


def test_a_view_reaches_nothing_writable_or_hidden_in_the_engine():
    position = random_batch(4, 30, rounds=3).position()
    picks = position.picks.copy()
    picks[[0, 1], 0, 3] = picks[[1, 0], 0, 3]  # both before seat 0 saw those hands
    twin = type(position)(position.rules, picks, position.hands)
    batch = BatchEnv.from_position(position)
    for seat in range(4):
        view = batch.view(seat)
        for ours in arrays_reached(batch):
            shared = [a for a in arrays_reached(view) if np.shares_memory(a, ours)]
            assert not any(array.flags.writeable for array in shared)
    assert twin != position
    one, other = (arrays_reached(BatchEnv.from_position(p).view(0)) for p in (position, twin))
    assert len(one) == len(other) > 8
    assert all(map(np.array_equal, one, other))


def test_the_engine_keeps_the_recall_of_a_bounded_number_of_seats():
    batch = random_batch(4, 14, games=16, rounds=2)
    rng = np.random.default_rng(0)
    for _ in range(100):
        batch.view(0, rng.permutation(16))
    assert sum(len(recall.totals) for recall, _ in batch._recalls._kept.values()) == 2 * 16 * 4


def test_a_first_rounds_view_is_plain_data_and_selections_have_one_axis():
    view = random_batch(4, 3, games=2).view(0)
    assert type(view)(**vars(view)) == view
    with pytest.raises(InputError, match="one axis"):
        view[None]


def test_a_view_gives_back_every_earlier_one():
    last = random_batch(5, games=2, rounds=3).view(1)
    for turns in range(31):
        assert last.earlier(turns) == random_batch(5, turns, games=2, rounds=3).view(1)
    with pytest.raises(InputError, match="turns"):
        last.earlier(31)
