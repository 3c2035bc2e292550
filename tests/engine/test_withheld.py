"""Views whose finished rounds' cards are withheld."""

import pickle

import numpy as np
import pytest

from cascade_env import BatchEnv, Position, load_policy, sample_worlds
from cascade_env.game.layouts import LAST_PILES_AT
from recorded import random_batch


@pytest.fixture
def batch():
    return random_batch(4, 2 * 13 + 3, games=3, rounds=4)


def test_no_card_of_a_finished_round_can_be_reached(batch):
    whole = batch.view(1)
    for view in whole.without_past(), pickle.loads(pickle.dumps(whole.without_past()))[:]:
        assert view.withheld and "_recall" not in vars(view) and not view.recent(9).piles.size
        assert not (view.past_hands.any() or view.past_picks.any() or view.past_piles.any())
        assert np.array_equal(view.past_scores, whole.past_scores)
        assert np.array_equal(view.observe("history"), whole.observe("history"))
        assert not view.observe("match")[:, LAST_PILES_AT:].any()
    assert not whole.withheld and whole.past_piles.all()


@pytest.mark.parametrize("spec", ["search:samples=16", "guided:worlds=8:ppo-v1", "ppo-v1"])
def test_players_pick_alike_whatever_the_finished_rounds_were(batch, spec):
    now, other = batch.position(), random_batch(4, 2 * 13, games=3, rounds=4, seed=5).position()
    picks, scores = np.concatenate([other.picks, now.picks[26:]]), batch.view(0).past_scores
    twin = BatchEnv.from_position(Position(now.rules, picks, now.hands, scores), 0)
    assert twin.view(0) != batch.view(0)
    one, two = (
        load_policy(spec)(games.view(0).without_past(), np.random.default_rng(0))
        for games in (batch, twin)
    )
    assert np.array_equal(one, two)


def test_sampled_worlds_keep_the_totals_to_the_end(batch):
    view = batch.view(2).without_past()
    position = sample_worlds(view, 5, np.random.default_rng(0)).position
    worlds = BatchEnv.from_position(BatchEnv.from_position(position, 0).position()[::5], 0)
    assert worlds.view(0).without_past() == view
    assert np.array_equal(worlds.scores, view.totals)
    worlds.start(0)
    assert worlds.position().scores is None
