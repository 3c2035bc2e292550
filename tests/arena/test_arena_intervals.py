"""The arena's intervals cover known values about 95% of the time."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cascade_env
from arena_helpers import highest, lowest
from cascade_env import arena
from cascade_env.arena.intervals import Sample, mean_of
from cascade_env.arena.ratings import fit_ratings, resample
from cascade_env.game.cards import card_set, cards_in
from cascade_env.policies.seating import Seating

DECK = "2C 3C 4C 2H 3H KH AH QS AS"


def sample(values):
    values = np.asarray(values, float)
    return Sample(len(values), values.sum(), (values**2).sum())


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def exact_values(lineup):
    """Each seat's mean win share and score over all 1,680 deals of `DECK`."""
    cards = set(cards_in(card_set(DECK)))
    deals = [
        [list(first), list(second), list(cards - {*first, *second})]
        for first in itertools.combinations(cards, 3)
        for second in itertools.combinations(cards - {*first}, 3)
    ]
    batch = cascade_env.BatchEnv(len(deals), 3, deck=DECK)
    batch.start(0, {"deal": deals})
    Seating.of(lineup, len(deals), [np.random.default_rng(0)] * 3).play_out(batch)
    winners = batch.scores == batch.scores.max(axis=1, keepdims=True)
    return (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0), batch.scores.mean(axis=0)


def test_arena_intervals_cover_the_exact_values_of_a_small_game():
    lineup = [lowest, highest, highest]
    shares, scores = exact_values(lineup)
    assert 0.1 < shares[0] < 0.9  # a sure result would be covered every time
    hits = []
    for seed in range(400):
        result = arena.play_table(lineup, deals=100, seed=seed, deck=DECK, workers=1)
        first, pair = result.entrants[0], result.differences[0]
        hits.append(
            [
                covers(first.win_share, shares[0]),
                covers(first.score, scores[0]),
                covers(first.margin, scores[0] - scores[1:].mean()),
                covers(pair.win_share, shares[0] - shares[1]),
                covers(pair.score, scores[0] - scores[1]),
            ]
        )
    coverage = np.mean(hits, axis=0)  # 400 runs measure 95% to within 3.3 points (3 sigma)
    assert ((coverage > 0.917) & (coverage < 0.983)).all(), coverage


@pytest.mark.parametrize("games", [1, 4])
@pytest.mark.parametrize("deals", [2, 20, 125, 1000])
def test_win_shares_are_covered_95_times_in_100_up_to_the_bounds(games, deals):
    """Coverage dips where a few wins or losses are expected, so that range is swept."""
    rng, near = np.random.default_rng(deals), np.geomspace(0.05, min(12, deals / 2), 16) / deals
    for chance in [*near, *(1 - near)]:
        counts = rng.multinomial(deals, stats.binom.pmf(range(games + 1), games, chance), 3000)
        rows, repeats = np.unique(counts, axis=0, return_counts=True)
        values = np.arange(games + 1) / games
        found = (Sample(deals, row @ values, row @ values**2).bounded(0, 1) for row in rows)
        hits = [covers(estimate, chance) for estimate in found]
        assert hits @ repeats / 3000 > 0.938, chance  # three sigma below 95%


@pytest.mark.parametrize("wins", [0, 1, 2, 7, 19, 20])
def test_plain_wins_and_losses_get_the_clopper_pearson_interval(wins):
    estimate = sample([1] * wins + [0] * (20 - wins)).bounded(0, 1)
    assert (estimate.low, estimate.high) == pytest.approx(stats.binomtest(wins, 20).proportion_ci())


def test_a_mean_of_estimates_covers_the_mean_of_their_truths():
    rng, truths, hits = np.random.default_rng(0), np.array([0.03, 0.3, 0.5, 0.9]), []
    for _ in range(1000):
        parts = [sample(rng.binomial(4, truth, 400) / 4).bounded(0, 1) for truth in truths]
        hits.append(covers(mean_of(parts), truths.mean()))
    assert 0.93 < np.mean(hits) < 0.99


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-60, 60), min_size=1, max_size=30), st.sampled_from([1, 10**3, 10**7]))
def test_a_bounded_interval_holds_its_mean_and_is_never_a_point(values, repeats):
    size, total, squares, _ = sample(values)
    estimate = Sample(size * repeats, total * repeats, squares * repeats, 60).bounded(-1, 1)
    assert -1 <= estimate.low <= estimate.mean <= estimate.high <= 1
    assert estimate.low < estimate.high


def test_ratings_find_known_strengths_with_intervals_as_wide_as_their_spread():
    strengths, deals = np.array([1.0, 10.0, 3.0]), 600
    truth = 400 * (np.log10(strengths) - np.log10(strengths).mean())
    rng = np.random.default_rng(0)

    def play():
        """One winner takes all of a deal's four games, so only deals are independent."""
        winners = np.eye(3)[rng.choice(3, deals, p=strengths / strengths.sum())]
        return 4 * winners[:, :, None] * np.ones(3)

    logs = np.log10([play()[:, :, 0].sum(axis=0) for _ in range(500)])
    spread = 400 * (logs - logs.mean(axis=1, keepdims=True)).std(axis=0)
    ratings = fit_ratings("abc", resample(play(), rng), seed=0)
    assert [entry.name for entry in ratings] == ["b", "c", "a"]
    for entry in ratings:
        place, rating = "abc".index(entry.name), entry.rating
        assert abs(rating.mean - truth[place]) < 3 * spread[place]
        assert rating.high - rating.low == pytest.approx(2 * 1.96 * spread[place], rel=0.25)


def test_a_clean_sweep_has_a_finite_rating_with_a_wide_interval():
    wins = np.zeros((50, 2, 2))
    wins[:, 0, 1] = 4
    rating = fit_ratings("ab", resample(wins, np.random.default_rng(0)), seed=0)[0].rating
    assert 0 < rating.low < rating.mean < rating.mean + 200 < rating.high < np.inf


@pytest.mark.parametrize("expected", [0.5, 3])
def test_the_rating_of_an_entrant_that_hardly_wins_is_covered(expected):
    """Exact over the number of its wins, each of which is over two other seats."""
    deals, counts = 200, range(12)
    truth, covered = 200 * np.log10(expected / deals), []
    for count in counts:
        wins = np.zeros((deals, 2, 2))
        wins[:, 0, 1], wins[:count, 1, 0] = 2, 2
        rating = fit_ratings("ab", resample(wins, np.random.default_rng(count)), seed=0)[1].rating
        covered.append(covers(rating, truth))
    assert stats.poisson.pmf(counts, expected) @ covered > 0.95
