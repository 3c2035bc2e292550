"""`from_recurrent`: any function with a state as a policy."""

import numpy as np
import pytest

from cascade_env import BatchEnv, arena, from_recurrent
from cascade_env.errors import InputError, PolicyError
from recorded import random_batch


def remembering(library, calls):
    """Favours the cards that it has held most often. It writes into its state where it can."""

    def step(view, state):
        calls.append(view.turn)
        (held, turns), mask = state, library.asarray(view.action_mask)
        held += mask
        weights = held * mask
        return weights / weights.sum(1)[:, None], (held, turns + 1)

    return from_recurrent(step, lambda games: (library.zeros((games, 52)), library.zeros(games)))


def by_hand(view):
    turns = range(view.round * view.rules.hand_size + view.turn + 1)
    weights = sum(view.earlier(turn).action_mask for turn in turns) * view.action_mask
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
def test_each_seat_has_its_own_state_at_one_step_a_turn(library):
    calls, rng = [], np.random.default_rng(0)
    policy, batch = remembering(pytest.importorskip(library), calls), BatchEnv(3, 6, rounds=2)
    batch.start(0)
    for _ in range(14):
        batch.advance(np.stack([policy(batch.view(seat), rng) for seat in range(6)], 1))
    assert len(calls) == 14 * 6
    for view in batch.view(2), batch.view(2), batch.view(4)[1:], batch.view(1).earlier(5):
        np.testing.assert_allclose(policy.probabilities(view), by_hand(view), atol=1e-6)


def test_it_plays_in_the_arena_and_forgets_a_withheld_past():
    calls = []
    policy = remembering(np, calls)
    arena.play_table([policy, policy, "greedy"], deals=2, rounds=2, max_hand=4, workers=1)
    assert calls and calls.count(0) == calls.count(2)
    calls.clear()
    policy.probabilities(random_batch(4, 15, rounds=2).view(0).without_past())
    assert calls == [0, 1, 2]


def test_mistakes_are_named():
    view, rng = random_batch(4, 0, games=2).view(0), np.random.default_rng(0)
    with pytest.raises(InputError, match="two functions"):
        from_recurrent(lambda view, state: None, np.zeros(8))
    with pytest.raises(PolicyError, match="Return a pair"):
        from_recurrent(lambda view, state: view.action_mask / 13, np.zeros)(view, rng)
    with pytest.raises(PolicyError, match="0 for cards that are not"):
        from_recurrent(lambda view, state: (np.ones((2, 52)) / 52, state), np.zeros)(view, rng)


def test_a_view_of_no_games_gets_no_picks():
    view = random_batch(4, 3, games=2).view(0)[:0]
    assert remembering(np, [])(view, np.random.default_rng(0)).shape == (0,)
