"""`Guided` as a player."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena_helpers import lowest, save_checkpoint
from bot_games import SMALL_DECK, played, times_par
from cascade_env import BatchEnv, Rules, Spec, View, arena, load_policy, sample_worlds
from cascade_env.errors import CheckpointError, InputError, PolicyError, StateError
from cascade_env.game.cards import KIND_OF
from cascade_env.search import Guided
from exact_helpers import WithProbabilities, arbitrary
from recorded import random_batch
from reference import TABLE_SIZES


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(TABLE_SIZES), st.integers(1, 3), st.integers(0, 1000))
def test_twin_games_give_one_belief_and_one_legal_pick_under_any_rules(data, players, rounds, seed):
    deck = (
        np.random.default_rng(seed).permutation(52)[: data.draw(st.integers(players, 52))].tolist()
    )
    turns = data.draw(st.integers(0, rounds * (len(deck) // players) - 1))
    view = random_batch(players, turns, seed=seed, games=2, rounds=rounds, deck=deck).view(1)
    twin = BatchEnv.from_position(sample_worlds(view, 1, np.random.default_rng(seed)).position)
    policy = arbitrary(0, alike=False, scale=0.2) if seed % 3 == 0 else "heuristic"
    results = []
    for seen in view, twin.view(0):
        search = Guided(policy, ["greedy", policy], worlds=20)
        belief = search.belief(seen)
        results.append((search(seen, np.random.default_rng(1)), belief.models, belief.piles))
    assert all(map(np.array_equal, *results))
    assert view.action_mask[range(2), results[0][0]].all()
    np.testing.assert_allclose(results[0][2].sum(axis=2), view.turn)


def test_models_are_shown_only_views_that_a_game_could_give():
    seen = []

    def weights(view):
        sample_worlds(view, 1, np.random.default_rng(0))  # which refuses any other
        seen.append(view.round)
        view.hands[:] = view.hands  # and they are its own to write into
        return np.ones(52)

    policy = WithProbabilities(weights)
    played([Guided(policy, [policy], worlds=16), *["greedy"] * 3], 2, rounds=2, deck=SMALL_DECK)
    assert set(seen) == {0, 1}


def test_it_beats_its_policy_among_rivals_that_it_can_model():
    told = played([Guided("heuristic", ["heuristic"], worlds=32), "heuristic", "heuristic"], 40)
    untold = played([Guided("heuristic", worlds=16), "heuristic", "heuristic"], 24)
    assert times_par(told) > 2.2 and times_par(untold) > 1.8


def test_a_matchs_first_pick_is_a_draw_from_the_policy_unless_the_rivals_are_named():
    view, rng = random_batch(4, 0, games=2000).view(0), np.random.default_rng(0)
    policy = load_policy("ppo-v0:temperature=3")
    found = Guided(policy, options=13).analyse(view, rng)
    chances = policy.probabilities(view)
    assert np.isnan(found.wins).all()
    assert chances[range(2000), found.cards].mean() == pytest.approx(
        (chances**2).sum(1).mean(), abs=0.015
    )
    assert np.isfinite(Guided(policy, ["random"], worlds=2).analyse(view[:9], rng).wins[:, 0]).all()


def test_with_one_option_it_picks_as_argmax_does():
    view, rng = random_batch(5, 3, games=200).view(0), np.random.default_rng(0)
    cards, likeliest = Guided("ppo", options=1)(view, rng), load_policy("ppo:argmax")(view, rng)
    assert np.array_equal(KIND_OF[cards], KIND_OF[likeliest])


def test_it_plays_for_the_match_and_not_for_the_round():
    """The same search is shown the same round with the first round's totals, and without."""
    batch, search = BatchEnv(400, 3, rounds=2, deck=SMALL_DECK), Guided("heuristic", ["heuristic"])
    batch.start(0)
    heuristic, rng = load_policy("heuristic"), np.random.default_rng(0)
    while batch.round == 0 or batch.turn < 3:
        batch.advance(np.stack([heuristic(batch.view(seat), rng) for seat in range(3)], axis=1))
    view = batch.view(0)
    alone = View.first_round(Rules(3, deck=SMALL_DECK), view.hands, view.picks)

    def match_wins(cards):
        games = BatchEnv.from_position(batch.position())
        while not games.done:
            picks = np.stack([heuristic(games.view(seat), rng) for seat in range(3)], axis=1)
            picks[:, 0] = cards if games.turn == 3 else picks[:, 0]
            rewards = games.advance(picks)
        return rewards[:, 0].sum()

    assert match_wins(search(view, rng)) > match_wins(search(alone, rng)) + 2


@pytest.mark.parametrize(
    "text", ["guided:ppo-v0", "mine=Guided:worlds=8:options=2,depth=1:ppo:argmax"]
)
def test_specs_name_it(text):
    search = load_policy(text)
    assert (search.worlds, search.options, search.depth) in ((None, 6, 2), (8, 2, 1))
    assert search.policy.argmax == text.endswith("argmax")
    assert set(Spec.parse(text).files([3])) == {"ppo-v0-3p.safetensors", "rivals-v1"}


@pytest.mark.slow
def test_it_plays_in_the_arena_with_any_number_of_workers_and_pickles(tmp_path):
    path = save_checkpoint(tmp_path / "agent.safetensors", (6,))
    lineup = [f"guided:worlds=4:{path}"] + ["greedy"] * 5
    one, two = (arena.play_table(lineup, deals=6, workers=n).to_dict() for n in (1, 2))
    assert one == two and path in one["setup"]["entrants"][0]["sha256"]
    search, view = load_policy(lineup[0]), random_batch(6, 2, games=3).view(0)
    picks = [
        s(view, np.random.default_rng(0)) for s in (search, pickle.loads(pickle.dumps(search)))
    ]
    assert np.array_equal(*picks)


def test_on_another_deck_the_default_rivals_are_the_bots_and_named_ones_must_fit():
    view = random_batch(3, 1, deck="small").view(0)
    names = Guided("greedy").belief(view).names
    assert (names[0], names.count("greedy")) == ("greedy", 1)
    assert "heuristic" in names and not {"ppo-v0", "search"} & set(names)
    with pytest.raises(CheckpointError, match="full deck"):
        Guided("greedy", ["ppo"]).check_rules(view.rules)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Guided("search"), "search has no probabilities"),
        (lambda: Guided("greedy", [lowest]), "lowest has no probabilities"),
        (lambda: Guided("greedy", 3), "A policy is a name"),
        (lambda: Guided("greedy", []), "must be a list"),
        (lambda: Guided("greedy", {"random": 0}), "weight of the rival random"),
        (lambda: Guided("greedy", {"random": float("nan")}), "weight of the rival random"),
        (lambda: Guided("greedy", worlds=0), "worlds"),
        (lambda: Guided("greedy", "random", informed="false"), "informed must be True or False"),
        (lambda: load_policy("guided:worlds=1e9:greedy"), "Bad option"),
        (lambda: load_policy("guided:greedy:worlds=8"), "guided:worlds=512:ppo-v1"),
        (lambda: load_policy("guided:world=8:greedy"), "no option 'world'. Did you mean 'worlds'"),
        (lambda: load_policy("guided:depth=1:independent=3:greedy"), "True or False, not 3"),
        (lambda: load_policy("guided:worlds=8"), "guided:worlds=512:ppo-v1"),
        (lambda: Guided("greedy")(random_batch(4, 1).view(0), 0), "default_rng"),
        (lambda: Guided("greedy", ["search"]).check_rules(Rules(3, deck="small")), "full deck"),
        (lambda: load_policy("guided:"), "guided:ppo-v1"),
        (lambda: load_policy("guided:" * 5000 + "greedy"), "guided:ppo-v1"),
        (lambda: Guided("greedy")(None, np.random.default_rng(0)), "Give a View"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda view: 1 / 0, "raised ZeroDivisionError"),
        (lambda view: np.full(52, np.nan), "sum to 1"),
    ],
)
def test_a_failing_model_is_named(weights, message):
    model = WithProbabilities(weights)
    model.name = "mine"
    with pytest.raises(PolicyError, match=f"mine .*{message}"):
        Guided("greedy", [model])(random_batch(4, 2).view(0), np.random.default_rng(0))


def test_impossible_and_finished_views_are_refused():
    view, rng = random_batch(4, 2).view(0), np.random.default_rng(0)
    with pytest.raises(InputError, match="cannot have happened"):
        Guided("greedy")(replace(view, picks=view.picks[:, ::-1]), rng)
    with pytest.raises(StateError, match="over"):
        Guided("greedy")(random_batch(4).view(0), rng)


def test_models_get_distinct_names_and_the_search_bot_is_imitated():
    rivals = [arbitrary(0, alike=True), arbitrary(1, alike=True), load_policy("search")]
    names = (
        Guided(arbitrary(2, alike=True), rivals, worlds=1).belief(random_batch(4, 1).view(0)).names
    )
    assert names == (*(f"WithProbabilities{n}" for n in ("", "#2", "#3")), "SearchBot")


@pytest.mark.parametrize("worlds", [8, 64])
def test_the_probabilities_of_an_analysis_are_those_of_its_picks(worlds):
    view = random_batch(3, 1, max_hand=5, seed=3).view(0)[[0] * 300]
    policy = arbitrary(0, alike=False, scale=0.2) if worlds == 8 else "random"
    found = Guided(policy, "random", worlds=worlds).analyse(view, np.random.default_rng(0))
    np.testing.assert_allclose((found.probabilities * view.action_mask).sum(1), 1)
    assert found.probabilities[range(300), found.cards].all()
    shares = np.bincount(found.cards, minlength=52) / 300
    np.testing.assert_allclose(found.probabilities.mean(0), shares, atol=0.06)
    prior = load_policy(policy).probabilities(view)
    assert found.probabilities[range(300), found.cards].mean() > prior.max() + 0.1


def test_without_a_search_an_analysis_has_the_policys_probabilities():
    view = random_batch(4, 0, games=3).view(0)
    found = Guided("ppo-v1", options=20).analyse(view, np.random.default_rng(0))
    wanted = load_policy("ppo-v1").probabilities(view)
    np.testing.assert_allclose(found.probabilities, wanted, atol=2e-3)
