"""The belief of a guided search, against exact posteriors and against what then turns up."""

import itertools

import numpy as np
import pytest

from bot_games import SMALL_DECK
from cascade_env import BatchEnv, Position, sample_worlds
from cascade_env.engine.policy import Traits
from cascade_env.game.cards import NUM_CARDS
from cascade_env.policies.seating import Seating
from cascade_env.search import Guided, filter_kernels
from cascade_env.search.rivals import _ALIKE
from exact_helpers import arbitrary


def after(lineup, turns, games, seed=0, **options):
    batch, rng = BatchEnv(games, len(lineup), **options), np.random.default_rng(seed)
    batch.start(seed)
    seating = Seating.of(lineup, games, [rng] * len(lineup))
    for _ in range(turns):
        batch.advance(seating.picks(batch))
    return batch


def planes(sets):
    return (sets[..., None] >> np.arange(NUM_CARDS)) & 1


def exact_posterior(view, models):
    """(rivals, models) and (rivals, 52), from every world that agrees with a view of one game."""
    worlds = sample_worlds(view, 30_000, np.random.default_rng(0))
    rows = np.concatenate([worlds.hands, *worlds.picks], axis=1)
    _, firsts, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    assert counts.min() > 5, "some worlds may be missing"
    deals = (1 << worlds.deals[0, firsts]).sum(axis=2)
    batch, rivals = BatchEnv.from_position(Position(view.rules, [], deals)), view.num_players - 1
    likelihoods = np.ones((rivals, len(models), len(firsts)))
    for cards in worlds.picks[:, firsts]:
        for rival, (index, model) in itertools.product(range(rivals), enumerate(models)):
            chances = model.probabilities(batch.view(rival + 1))
            likelihoods[rival, index] *= chances[np.arange(len(cards)), cards[:, rival + 1]]
        batch.advance(cards)
    who, weights = np.zeros((rivals, len(models))), 0
    for lineup in itertools.product(range(len(models)), repeat=rivals):
        prior = (1 - _ALIKE) / len(models) ** rivals
        prior += _ALIKE * (len(set(lineup)) == 1) / len(models)
        joint = prior * likelihoods[np.arange(rivals), lineup].prod(axis=0)
        who[np.arange(rivals), lineup] += joint.sum()
        weights = weights + joint
    return who / weights.sum(), np.tensordot(weights, planes(batch.piles[:, 1:]), 1) / weights.sum()


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    ("players", "deck", "turns"),
    [(3, "tiny", 1), (3, "small", 2), (3, "small", 3), (3, SMALL_DECK, 4), (4, "small", 2)],
)
def test_it_is_the_exact_posterior_on_a_small_deck(players, deck, turns, merged):
    models = [arbitrary(seed, alike=merged, scale=0.4) for seed in (0, 1)]
    for model in models:
        model.traits = Traits(merges_kinds=merged)
    views = after([models[0]] * players, turns, 2, deck=deck).view(0)
    belief = Guided(models[0], models, worlds=8000).belief(views)
    for game in range(2):
        who, piles = exact_posterior(views[game], models)
        np.testing.assert_allclose(belief.models[game], who, atol=0.01)
        np.testing.assert_allclose(belief.piles[game], piles, atol=0.025)


@pytest.mark.parametrize(("players", "turns"), [(3, 9), (4, 7), (6, 6)])
def test_it_is_calibrated_on_fresh_games_and_beats_ignoring_the_policy(players, turns):
    batch = after(["ppo"] * players, turns, 40, seed=7)
    truth = planes(batch.piles[:, 1:])
    informed = Guided("ppo", ["ppo"], worlds=1024).belief(batch.view(0)).piles
    blind = Guided("random", ["random"], worlds=256).belief(batch.view(0)).piles
    np.testing.assert_allclose(informed.sum(axis=2), turns)
    for low, high in itertools.pairwise([0, 0.1, 0.5, 0.9, 1.01]):
        within = (informed >= low) & (informed < high)
        allowed = 0.02 + 1.5 / within.sum() ** 0.5
        assert abs(truth[within].mean() - informed[within].mean()) < allowed
    assert ((informed - truth) ** 2).mean() < 0.85 * ((blind - truth) ** 2).mean()


def test_it_names_each_rival_and_is_surer_after_shown_piles():
    lineup, search = ["heuristic", "greedy", "spades", "heuristic"], Guided("heuristic", worlds=32)

    def chances(turns):
        belief = search.belief(after(lineup, turns, 12, rounds=3).view(0))
        np.testing.assert_allclose(belief.models.sum(axis=2), 1)
        return belief.models[:, range(3), [belief.names.index(name) for name in lineup[1:]]].mean()

    assert chances(0) < 0.2 < 0.4 < chances(10) < chances(13) < chances(26)
    assert chances(26) > 0.8


def test_what_is_kept_of_finished_rounds_changes_no_belief():
    batch, search = after(["heuristic"] * 5, 23, 3, rounds=3), Guided("greedy", worlds=8)
    search.belief(after(["heuristic"] * 5, 12, 3, rounds=3).view(1))
    search.belief(batch.view(0))
    kept, fresh = search.belief(batch.view(1)), Guided("greedy", worlds=8).belief(batch.view(1))
    assert np.array_equal(kept.models, fresh.models) and np.array_equal(kept.piles, fresh.piles)


def test_at_the_end_it_is_the_shown_piles():
    batch = after(["greedy"] * 3, 17, 2)
    belief = Guided("heuristic", worlds=8).belief(batch.view(0))
    assert np.array_equal(belief.piles, planes(batch.piles[:, 1:]))
    assert {belief.names[model] for model in belief.models.argmax(axis=2).ravel()} == {"greedy"}


def test_thinning_is_unbiased_and_keeps_the_heavy():
    weights = np.array([50, 20, 9, 8, 5, 4, 3, 1]) / 100
    total, games = np.zeros(8), np.zeros(8, np.int64)
    for step in range(4000):
        corrected = weights.copy()
        kept = filter_kernels.thin(corrected, games, 4, np.array([0]), step)
        assert len(kept) == 4 and kept[:2].tolist() == [0, 1]
        total[kept] += corrected[kept]
    np.testing.assert_allclose(total / 4000, weights, atol=0.004)
