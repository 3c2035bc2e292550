"""`rivals-v1`, the file of an opponent model, and the search on top of one."""

import hashlib
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot_games import played, times_par
from cascade_env import BatchEnv, OpponentModel, Rules, Spec, arena, load_policy, sample_worlds
from cascade_env.agents.shipped import model_path
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.errors import CheckpointError, InputError
from cascade_env.game.cards import TASTE_OF, TASTES
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.seating import Seating
from cascade_env.search import Guided
from cascade_env.search.models import FittedModels
from places import FIXTURES
from recorded import random_batch
from reference import TABLE_SIZES

MODEL = OpponentModel.load("rivals-v1")


def after(lineups, turns, games, rounds=1):
    """Games in which each lineup plays a round in turn, and the last one all that remain."""
    batch, rng = BatchEnv(games, len(lineups[0]), rounds=rounds), np.random.default_rng(0)
    batch.start(0)
    seatings = [Seating.of(lineup, games, [rng] * len(lineup)) for lineup in lineups]
    for _ in range(turns):
        batch.advance(seatings[min(batch.round, len(seatings) - 1)].picks(batch))
    return batch


def test_the_shipped_model_is_small_pinned_and_has_met_no_test_population():
    data = model_path("Rivals-v1").read_bytes()
    assert len(data) < 2e6 and hashlib.sha256(data).hexdigest()[:16] == "dbffaf39581f352a"
    assert populations_met("adaptive-v1") == populations_met(MODEL) == ("train-v1",)


def test_adaptive_v1_keeps_its_seeded_picks():
    """Networks round differently on other processors, which may change a few."""
    kept, search = (
        json.loads((FIXTURES / "adaptive-v1.json").read_bytes()),
        load_policy("adaptive-v1"),
    )
    found = [
        search(random_batch(players, turns, games=10, rounds=2).view(1), np.random.default_rng(0))
        for players, turns in kept["positions"]
    ]
    assert np.equal(found, kept["picks"]).mean() > 0.93


@pytest.mark.parametrize("name", ["heuristic", "ppo-v1", "spades"])
def test_a_head_predicts_its_player(name):
    view = after([[name] * 4], 5, 400).view(0)
    true, said = load_policy(name).probabilities(view), MODEL.policy(name).probabilities(view)
    np.testing.assert_allclose(said.sum(axis=1), 1, atol=1e-5)
    assert (said > 0).tolist() == (view.action_mask > 0).tolist()
    assert np.minimum(true, said).sum(axis=1).mean() > 0.8


def test_a_stranger_of_the_search_is_the_strangers_head_in_that_style(view):
    models = FittedModels(load_policy("greedy"), "greedy", MODEL, 0)
    chances, held = models.all_chances(view), view.action_mask.astype(bool)
    groups = np.broadcast_to(TASTE_OF, held.shape)[held].reshape(len(view), -1)
    for model in np.linspace(1 + len(MODEL.names), len(models.prior) - 1, 5, dtype=int):
        (row, *_) = MODEL.strangers[(MODEL.strangers[:, 1:] == models.tastes[model]).all(axis=1)]
        style = dict(zip(("temperature", *TASTES), row.tolist(), strict=True))
        expected = load_policy(MODEL.policy(), **style).probabilities(view)[held]
        weights = chances[models.manners[model]] * models.factors[model][groups]
        found = weights / weights.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(TABLE_SIZES), st.integers(1, 3), st.integers(0, 1000))
def test_twin_games_give_one_belief_and_one_pick(data, players, rounds, seed):
    turns = data.draw(st.integers(0, rounds * (52 // players) - 1))
    view = random_batch(players, turns, seed=seed, games=2, rounds=rounds).view(1)
    twin = BatchEnv.from_position(sample_worlds(view, 1, np.random.default_rng(seed)).position)
    results = []
    for seen in view, twin.view(0):
        search = Guided("ppo-v1", worlds=8)
        belief = search.belief(seen)
        picks = search(seen, np.random.default_rng(1))
        results.append((picks, belief.models, belief.piles, belief.tastes))
    assert all(map(np.array_equal, *results))
    np.testing.assert_allclose(belief.models.sum(axis=2), 1)


def test_a_search_that_has_followed_a_match_picks_as_a_new_one_does():
    batch, follower = BatchEnv(3, 4, rounds=3), Guided("ppo-v0", worlds=8)
    batch.start(0)
    rng = np.random.default_rng(0)
    while not batch.done:
        seen = [batch.view(0), batch.view(2).without_past()]
        found = [follower.analyse(view, np.random.default_rng(1)).wins for view in seen]
        for view, wins in zip(seen, found, strict=True) if batch.turn % 4 == 2 else ():
            fresh = Guided("ppo-v0", worlds=8).analyse(view, np.random.default_rng(1))
            np.testing.assert_array_equal(fresh.wins, wins)
        batch.advance(batch.random_picks(rng))
    copy = pickle.loads(pickle.dumps(follower))
    assert np.array_equal(copy.belief(batch.view(0)).tastes, follower.belief(batch.view(0)).tastes)


def test_it_learns_tastes_by_the_round_and_follows_an_opponent_that_changes():
    first = ["ppo-v0", "valid-v2-ppo:clubs=9", "valid-v2-mmd:aces=9", "heuristic"]
    later = [*first[:1], "valid-v2-ppo:hearts=12", *first[2:]]
    search, (clubs, hearts, aces) = (
        Guided("ppo-v0", worlds=8),
        map(TASTES.index, ("clubs", "hearts", "aces")),
    )
    early, known, changed = (
        search.belief(after([first] * 3 + [later], turns, 12, rounds=6).view(0))
        for turns in (1, 3 * 13, 5 * 13)
    )
    assert abs(early.tastes).mean() < 0.5
    assert known.tastes[:, 0].mean(0).argmax() == clubs and known.tastes[:, 1, aces].mean() > 1.5
    assert known.models[:, 2, known.names.index("heuristic")].mean() > 0.7
    assert known.models[:, :2, known.names.index("stranger")].mean() > 0.8
    assert (
        changed.tastes[:, 0].mean(0).argmax() == hearts and changed.tastes[:, 1, aces].mean() > 1.5
    )


def test_it_beats_its_policy_among_strangers():
    others = ["valid-v2-ppo:diamonds=6", "valid-v2-mmd:faces=-6"]
    searched, plain = (played([one, *others], 60) for one in ("guided:worlds=32:ppo-v1", "ppo-v1"))
    assert times_par(searched) > times_par(plain) + 0.15


def test_a_file_is_a_searchs_rivals_and_is_hashed_and_traced(tmp_path):
    path = tmp_path / "lr=1" / "model.safetensors"
    replace(MODEL, met=("test-v2",)).save(path)
    spec = f"guided:worlds=2:rivals={path}:greedy"
    assert populations_met(spec) == populations_met(load_policy(spec)) == ("test-v2",)
    assert set(Spec.parse(spec).digests([6])) == {str(path)}
    result = arena.benchmark(spec, version=2, num_players=6, deals=2, workers=1)
    assert "knows test-v2" in result.results[0].changed


def test_the_first_format_opens():
    model, view = (
        OpponentModel.load(FIXTURES / "opponent-model-v1.safetensors"),
        random_batch(3, 1, deck="small").view(0),
    )
    assert Guided("random", model, worlds=4).belief(view).names == ("greedy", "stranger")
    chances = model.policy("greedy").probabilities(view)
    assert (chances * (load_policy("greedy").probabilities(view) > 0)).sum(axis=1).mean() > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": [0.5] * 11}, "nothing for strangers"),
        ({"prior": [-1] * 11}, "its prior"),
        ({"names": ["a"] * 11}, "its names"),
        ({"hidden": [192, 192]}, "has no place"),
        ({"table_sizes": [9]}, "num_players"),
        ({"deck": 7}, "content is bad"),
        ({"format_version": 2}, "Upgrade"),
        ({"strangers": np.full((4, 7), np.nan, np.float32)}, "no styles"),
        ({"strangers": np.linspace(1, 2, 700, dtype=np.float32).reshape(-1, 7)}, "temperatures"),
    ],
)
def test_a_bad_file_is_refused(change, message, tmp_path):
    tensors, about = read_tensors(model_path("rivals-v1"), "opponent model", 1)
    (tensors if "strangers" in change else about).update(change)
    write_tensors(path := tmp_path / "bad.safetensors", tensors, about)
    with pytest.raises(CheckpointError, match=message):
        Guided("greedy", path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: load_policy("rivals-v1"), "guided:rivals=rivals-v1:ppo-v1"),
        (lambda: load_policy(model_path("rivals-v1")), "guided:rivals=model.safetensors"),
        (lambda: load_policy("adaptive-v1:worlds=8"), "takes no options"),
        (lambda: load_policy("adaptive-v2"), "Did you mean 'adaptive-v1'"),
        (lambda: load_policy("guided:adaptive-v1"), "no probabilities"),
        (lambda: load_policy("adaptive-v1").check_rules(Rules(3, deck="small")), "full deck"),
        (lambda: Guided("greedy", MODEL).check_rules(Rules(3, deck="small")), "fit a model"),
        (lambda: Guided("greedy", [MODEL, "greedy"]), "A policy is a name"),
        (lambda: Guided("greedy", "rivals-v1", informed=True), "one policy"),
        (lambda: MODEL.policy("nobody"), "no player 'nobody'"),
    ],
)
def test_bad_uses_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
