"""The trainer, studies, fits and exports in the variants of the game."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import cascade_env
from cascade_env import Rules, arena, load_policy
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_env.search import Guided
from recorded import random_batch

sb3_contrib = pytest.importorskip("sb3_contrib")
pytest.importorskip("onnxscript")

from cascade_training import Recipe, exploit, export, fit, study, train
from cascade_training.studies.plan import Plan

GAME = {"max_hand": 4, "face_up": True}
QUICK = {"steps": 400, "rollout": 200, "eval_deals": 5, "eval_against": ["random"], "hidden": [8]}


def test_an_agent_reads_the_piles_and_plays_only_its_game(tmp_path):
    words = "train --players 2 --max-hand 4 --face-up --steps 400 --rollout 200 --eval-deals 5"
    assert CliRunner().invoke(main, f"{words} --out {tmp_path}").exit_code == 0
    agent = load_policy(tmp_path / "final.safetensors")
    view = random_batch(2, 1, games=8, **GAME).view(0)
    other = replace(view, table_picks=view.table_picks[::-1])
    assert not np.allclose(agent.probabilities(view), agent.probabilities(other))
    assert arena.benchmark(agent, deals=1, workers=1, **GAME).players == [2]
    for rules, cause in (Rules(2, max_hand=4), "face-up"), (Rules(2, face_up=True), "hands of 4"):
        with pytest.raises(InputError, match=cause):
            agent.check_rules(rules)


def test_a_face_down_agent_is_exploited_in_the_face_up_game_that_was_asked_for(tmp_path):
    run = train(Recipe(max_hand=4, **QUICK), tmp_path)
    settings = {"steps": 1, "rollout": 100, "deals": 2, "eval_deals": 2, "start": "weights"}
    (found,) = exploit(str(run.folder / "final.safetensors"), **settings, **GAME)
    assert found.recipe.rules == Rules(4, **GAME)


def test_a_study_compares_seeing_with_not_seeing(tmp_path):
    import tomli_w

    plan = {"seeds": [0], "deals": 4, "against": ["greedy"], "base": QUICK | GAME}
    plan["variants"] = {"sees": {}, "blind": {"face_up": False}}
    (tmp_path / "s.toml").write_text(tomli_w.dumps(plan))
    assert "picks face up" in str(study(tmp_path / "s.toml", tmp_path / "out", workers=1))
    assert json.loads((tmp_path / "out/results.json").read_text())["game"]["face_up"]
    for variants in {"a": {"face_up": True}, "b": {}}, {"a": {"max_hand": 3}, "b": {}}:
        with pytest.raises(InputError, match="judged on one game"):
            Plan(variants=variants)


def test_a_model_is_fitted_to_a_variant_and_searched_with():
    model = fit(cascade_env.collect(["greedy", "spades"], 40, **GAME), epochs=1)
    view = random_batch(2, 2, games=2, **GAME).view(0)
    assert (
        view.hand >> Guided("greedy", model, worlds=4)(view, np.random.default_rng(0)) & 1
    ).all()
    with pytest.raises(InputError, match="hands of up to 4"):
        model.check_rules(Rules(2))


def test_an_sb3_model_of_a_variant_is_seated_and_exported(tmp_path):
    env = gymnasium.make("cascade_env:Cascade-v0", num_players=2, **GAME)
    model = sb3_contrib.MaskablePPO("MultiInputPolicy", env, n_steps=8, batch_size=8).learn(8)
    assert export(model, tmp_path / "a.safetensors").rules(2) == Rules(2, **GAME)
    view = random_batch(2, 2, games=4, **GAME).view(1)
    live, saved = cascade_env.from_sb3(model), load_policy(tmp_path / "a.safetensors")
    assert np.allclose(live.probabilities(view), saved.probabilities(view), atol=1e-5)
    with pytest.raises(InputError, match="face_up=True"):
        live.check_rules(Rules(2, max_hand=4))
