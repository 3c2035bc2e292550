"""Populations, biased rewards and the "match" observation in training."""

import numpy as np
import pytest

from arena_helpers import highest, lowest, save_checkpoint
from cascade_env import Population, load_policy
from cascade_env.errors import InputError
from cascade_env.game.cards import GROUPS
from cascade_training import Recipe
from recorded import random_batch

pytest.importorskip("sb3_contrib")

from cascade_training import SelfPlayVecEnv, resume, train
from cascade_training.rollout.league import League
from cascade_training.rollout.learner_env import LearnerEnv

TINY = {"steps": 1500, "rollout": 500, "hidden": [16], "bots": [], "eval_deals": 10}


def test_the_self_play_env_draws_for_each_seat_and_says_who_sits_where():
    pool = Population({lowest: 1, highest: 3})
    env = SelfPlayVecEnv(1000, opponents=pool, mixed_share=1, learners=1, seed=0)
    masks, lineup = env.reset()["action_mask"], env.lineup()
    assert env.lineup_names == pool.names and (lineup[:, 0] == -1).all()
    assert lineup[:, 1:].mean() == pytest.approx(0.75, abs=0.03)
    assert abs(np.corrcoef(lineup[:, 1], lineup[:, 2])[0, 1]) < 0.12
    hands = env.tables.rivals(env.tables.batch.hands)
    env.step(masks.argmax(axis=1))
    took_the_lowest = env.tables.rivals(env.tables.batch.piles) == hands & -hands
    assert np.array_equal(took_the_lowest, lineup[:, 1:] == 0)


def test_a_run_keeps_its_populations_files_and_tells_losses_the_members(tmp_path):
    member = save_checkpoint(tmp_path / "member.safetensors")
    pool, met = Population({member: 1, "greedy": 1}), set()

    def watch(batch):
        met.update(batch.opponent_names[who] for who in batch.opponents.unique())
        return 0 * batch.value.sum()

    recipe = Recipe(opponents=pool, eval_against=[pool], loss=[watch], **TINY)
    whole = train(recipe, tmp_path / "whole").folder
    assert met == {"learner", member, "greedy", "snapshot"}
    train(recipe, tmp_path / "paused", pause_at=1)
    (tmp_path / "member.safetensors").unlink()
    resumed = resume(tmp_path / "paused", loss=[watch]).folder
    assert len({(run / "final.safetensors").read_bytes() for run in (whole, resumed)}) == 1
    with pytest.raises(InputError, match="kept as text"):
        Recipe(opponents=Population([lowest]))


def test_a_bias_pays_for_each_card_of_its_groups():
    recipes = [
        Recipe(bias=bias, snapshot_share=0)
        for bias in ([], " Hearts=3, aces = -1.5", {"hearts": 3, "aces": -1.5})
    ]
    assert recipes[1] == recipes[2] == Recipe.from_dict(recipes[1].as_dict())
    paid = []
    for recipe in recipes[:2]:
        env = LearnerEnv(recipe, League(recipe, {"random": "random"}), 8, 0.0)
        env.seed(0), env.reset()
        paid.append(sum(env.step(env.action_masks().argmax(1))[1] for _ in range(12)))
    piles = env.tables.of_slots(env.tables.batch.piles).tolist()
    hearts, aces = ([(p & GROUPS[g]).bit_count() for p in piles] for g in ("hearts", "aces"))
    assert 30 * (paid[1] - paid[0]) == pytest.approx(
        3 * np.array(hearts) - 1.5 * np.array(aces), abs=1e-4
    )
    for bias, message in ("harts=1", "'hearts'"), ("hearts", "a number"), ("aces=inf", "100"):
        with pytest.raises(InputError, match=message):
            Recipe(bias=bias)


def test_an_agent_that_learned_on_memory_starts_a_run_on_match_and_learns_from_it(tmp_path):
    first = train(Recipe(eval_against=["random"], **TINY), tmp_path / "a").folder
    init = first / "final.safetensors"
    recipe = Recipe(init=init, observation="match", rounds=2, eval_against=["random"], **TINY)
    second = train(recipe, tmp_path / "b").folder
    start, view = (
        load_policy(min((second / "snapshots").iterdir())),
        random_batch(4, 15, rounds=2).view(0),
    )
    assert start.checkpoint.observation == "match"
    assert np.allclose(start.probabilities(view), load_policy(init).probabilities(view), atol=1e-6)
    learned = load_policy(second / "final.safetensors").checkpoint.weights["hidden.0.weight"]
    assert learned[:, 256:].any()
