"""The estimator of a seat's gain, against exact values."""

import numpy as np
import pytest

from bot_games import played
from cascade_env import Rules, load_policy
from cascade_env.arena.gain import gains
from cascade_env.engine.scoring import win_shares
from cascade_env.exact import nash_conv
from cascade_env.policies.population import members_of
from cascade_env.search import Guided
from exact_helpers import arbitrary, exact_value


def estimated(player, policy, games, playouts=4, **options):
    """The mean and standard error of the gain, and the games' own wins."""
    batch = played([player, policy, policy], games, **options)
    members, drawn = members_of(policy, "policy"), np.zeros((games, 3), np.int64)
    found = gains(batch.position(), members, drawn, playouts, np.random.default_rng(1))
    return found.mean(), found.std() / games**0.5, win_shares(batch.scores)[:, 0]


@pytest.mark.parametrize("alike", [None, True, False])
def test_it_finds_the_exact_gain_of_a_best_response(alike):
    policy = load_policy("heuristic") if alike is None else arbitrary(3, alike)
    exact = nash_conv(policy, "tiny")
    mean, error, wins = estimated(exact.best_response, policy, 20_000, deck="tiny")
    assert mean == pytest.approx(exact.best_response_value - exact.value, abs=4 * error)
    assert error < mean / 10
    if alike is None:  # the other responses leave their policy at most picks, which saves nothing
        assert error < 0.5 * wins.std() / 20_000**0.5


def test_a_policy_gains_nothing_over_itself():
    policy = arbitrary(0, alike=True)
    mean, error, _ = estimated(policy, policy, 10_000, deck="small")
    assert abs(mean) < 3 * error < 0.01


def test_it_agrees_with_counted_wins_in_matches():
    player, policy = map(load_policy, ("heuristic", "random"))
    mean, error, wins = estimated(player, policy, 8000, deck="small", rounds=2)
    assert mean > 0.1
    assert mean == pytest.approx(wins.mean() - 1 / 3, abs=3 * np.hypot(error, 0.006))


def test_the_search_finds_nine_tenths_of_the_exact_gain_on_the_small_deck():
    policy, rules = load_policy("heuristic"), Rules(3, deck="small")
    best = nash_conv(policy, "small").best_response_value
    found = exact_value(Guided(policy, [policy], worlds=512), policy, rules)
    assert 0.9 < (found - 1 / 3) / (best - 1 / 3) < 1 + 1e-9
