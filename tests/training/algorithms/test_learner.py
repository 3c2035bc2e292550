from copy import deepcopy

import numpy as np
import pytest

from cascade_env import load_policy
from cascade_env.agents.features import encode, spread
from cascade_env.agents.network import NetworkPolicy
from cascade_env.engine.scoring import SOURCES, margins, own_points_of, points_by_source
from cascade_env.game.cards import COURTS, GROUPS
from cascade_training import Recipe

torch = pytest.importorskip("torch")
sb3_contrib = pytest.importorskip("sb3_contrib")

from cascade_training.algorithms.learner import Learner
from cascade_training.algorithms.methods import Algorithm
from cascade_training.rollout.afterstates import SEAT_FEATURES
from cascade_training.run.evaluation import evaluate


def model_for(**settings):
    small = {"rollout": 600, "minibatch": 300, "hidden": (32, 16), "precision": "float32"}
    recipe = Recipe(**small | settings)
    return Learner(recipe, {name: load_policy(name) for name in ("random", "greedy")})


def mid_game(model):
    model.env.reset()
    for _ in range(4):
        features = model.env.step(model.env.action_masks().argmax(1))[0]
    return features, model.env.tables.view()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"critic": "all", "players": 6, "optimizer": "adam"},
        {"encoder": "cards", "observation": "history", "critic": "all", "players": 3},
        {"observation": "minimal", "rounds": 3, "players": 5, "epochs": 2},
    ],
    ids=str,
)
def test_the_exported_agent_equals_the_torch_network(settings):
    model = model_for(**settings)
    for _ in range(3):
        model.update()
    features, view = mid_game(model)
    recipe, agent = model.recipe, NetworkPolicy(model.policy.export(0))
    with torch.no_grad():
        inputs, masks = torch.tensor(features), model.env.action_masks()
        chances = model.policy.get_distribution(inputs, masks).distribution.probs.numpy()
        value = model.policy.outputs(inputs).win_logit.sigmoid().numpy()
    choices = encode(recipe.encoding, view.observe(recipe.observation)).choices
    assert np.abs(chances - masks / masks.sum(1, keepdims=True)).max() > 1e-3  # it has learned
    assert np.allclose(agent.probabilities(view), spread(chances, choices, view.hand), atol=1e-6)
    assert np.allclose(agent.value(view), value, atol=1e-6)


def test_hidden_cards_reach_the_critic_and_nothing_else():
    model = model_for(critic="all")
    model.update()
    features = torch.tensor(mid_game(model)[0])
    blurred = features.clone()
    blurred[:, model.policy.own_features :] = 0
    full, blind = model.policy.outputs(features), model.policy.outputs(blurred)
    assert torch.equal(full.logits, blind.logits)
    assert torch.equal(full.win_logit, blind.win_logit)
    assert not torch.equal(full.critic_value, blind.critic_value)
    assert not any("critic" in name for name in model.policy.export(0).weights)


@pytest.mark.parametrize(
    "settings",
    [{}, {"players": 2, "encoder": "cards"}, {"table_sizes": (3, 6), "rounds": 2}],
    ids=str,
)
def test_each_pick_is_valued_at_the_position_to_which_the_engine_takes_it(settings):
    model = model_for(margin=0.5, shaping=2, bias="hearts=3", mixed_share=0, **settings)
    env, rng = model.env, np.random.default_rng(0)
    tables, hearts = env.tables, GROUPS["hearts"]
    env.deal(0, 0.0)
    for _ in range(env.turns - 4):
        env.play((env.action_masks() * (1 + rng.random(env.action_masks().shape))).argmax(1))
    legal, before = env.action_masks(), deepcopy(env)
    env.play(actions := legal.argmax(1))
    features, sure = env.afterstates(legal.sum())
    for row, (slot, choice) in enumerate(np.argwhere(legal)[:30]):
        other, changed = deepcopy(before), actions.copy()
        changed[slot] = choice
        other.play(changed)
        points = other.tables.from_own_seat(points_by_source(other.tables.batch.piles))[slot]
        points = np.delete(points, SOURCES.index("diamonds"), 1).sum(1)
        gain = points[0] - own_points_of(before.tables.of_slots(before.tables.batch.piles))[slot]
        bias = 3 * (hearts >> int(other.tables.of_slots(other.tables.picks)[slot]) & 1)
        assert sure[row] == pytest.approx(
            (bias + 2 * gain + 0.5 * margins(points)[0]) / 30, abs=1e-6
        )
        seats = features[row].reshape(-1, SEAT_FEATURES)
        hands = other.tables.from_own_seat(other.tables.batch.hands)[slot]
        assert (2 * seats[: len(hands), 13:17].sum(1) + seats[: len(hands), 48:].sum(1) == 3).all()
        assert np.array_equal(seats[: len(hands), 48:].sum(1), np.bitwise_count(hands & COURTS))
        assert np.array_equal(other.afterstates(legal.sum())[0][row], features[row])
        assert not seats[tables.batch.num_players :].any()


def test_losses_get_the_values_of_all_picks_and_the_critic_learns_under_any_algorithm():
    seen = []

    class Plain(Algorithm):
        def loss(self, batch):
            seen.append(batch)
            return -(batch.chosen(batch.log_probs) * batch.advantage).mean()

    def error(value_weight):
        model = model_for(
            algorithm=Plain, minibatch=10_000, win=0, shaping=5, value_weight=value_weight
        )
        for _ in range(20):
            model.update()
        return model.losses["critic_loss"]

    assert error(0) > 1.5 * error(0.5)
    batch = seen[-1]
    chances, values = batch.log_probs.exp().detach(), batch.pick_values
    assert values.shape == batch.logits.shape and ((values != 0) == batch.legal).all()
    assert torch.allclose((chances * values).sum(-1), batch.critic_value, atol=1e-5)
    scale = (batch.returns - batch.critic_value).std(correction=0)
    gains = (values - batch.critic_value[..., None]) * batch.legal
    assert torch.allclose(batch.pick_advantages * scale, gains, atol=1e-4)


def test_ppo_moves_towards_a_better_pick_that_it_did_not_make():
    model = model_for(entropy=0, value_weight=0)
    model.collect_rollouts(model.env, model._init_callback(None))
    batch = model._batch(model.rollout_buffer.tensors(model.env))
    (slope,) = torch.autograd.grad(model._terms[0](batch), batch.logits)
    untried = batch.legal.scatter(-1, batch.action[..., None], False)
    best = batch.pick_values.where(untried, -9).argmax(-1, True)
    worst = batch.pick_values.where(untried, 9).argmin(-1, True)
    differ = (batch.pick_values.gather(-1, best) > batch.pick_values.gather(-1, worst) + 1e-4)[
        ..., 0
    ]
    differ &= untried.any(-1)
    assert differ.sum() > 100
    assert (slope.gather(-1, best) < slope.gather(-1, worst))[differ].all()


def test_stored_log_probabilities_equal_sb3s_own_with_masks():
    model = model_for(critic="all")
    model.update()
    model.collect_rollouts(model.env, model._init_callback(None))
    for batch in model.rollout_buffer.get():
        actions = batch.actions.long().flatten()
        assert batch.action_masks[torch.arange(len(actions)), actions].all()
        values, log_chances, _ = model.policy.evaluate_actions(
            batch.observations, actions, batch.action_masks
        )
        assert torch.allclose(log_chances, batch.old_log_prob, atol=1e-5)
        assert torch.allclose(values.flatten(), batch.old_values, atol=1e-5)


def test_the_first_gradient_step_sees_an_unchanged_policy():
    model = model_for(minibatch=10_000)
    for _ in range(3):
        model.update()
        assert abs(model.losses["approx_kl"]) < 1e-6
        assert model.losses["clip_fraction"] == 0


@pytest.mark.parametrize("rounds", [1, 3])
def test_rewards_add_up_to_the_recipes_objective(rounds):
    model = model_for(rounds=rounds, win=2, margin=0.5, shaping=3)
    model.update()
    tables = model.env.tables
    scores = tables.batch.scores
    expected = 2 * (model.env.final_shares - 0.25)
    expected += tables.of_slots(0.5 * margins(scores) + 3 * scores) / 30
    assert np.allclose(model.rollout_buffer.rewards.sum(0), expected, atol=1e-4)


def test_by_round_pays_the_win_in_parts_and_gives_no_credit_across_rounds():
    whole, parts = (
        model_for(rounds=3, margin=0, shaping=0, gae_lambda=1, by_round=flag)
        for flag in (False, True)
    )
    whole.update()
    parts.update()
    rewards = parts.rollout_buffer.rewards
    assert np.allclose(rewards.sum(0), whole.rollout_buffer.rewards.sum(0), atol=1e-5)
    assert np.flatnonzero(rewards.any(1)).tolist() == [12, 25, 38]
    assert np.allclose(parts.rollout_buffer.returns, rewards[12::13].repeat(13, 0), atol=1e-5)
    scores = parts.env.outcomes()["round_scores"][0]
    leads, trails = scores[:, 0] > scores[:, 1:].max(1), scores[:, 0] < scores[:, 1:].min(1)
    assert rewards[12, leads].min() > 0 > rewards[12, trails].max()


def test_snapshots_stay_frozen_while_the_agent_learns():
    model = model_for()
    model.update()
    model.league.add_snapshot(model.policy.export(1))
    snapshot, view = list(model.league.snapshots.values())[-1], mid_game(model)[1]
    before = snapshot.probabilities(view)
    model.learn(2000)  # SB3's own loop
    assert np.array_equal(snapshot.probabilities(view), before)
    assert not np.allclose(NetworkPolicy(model.policy.export(2)).probabilities(view), before)


def test_the_league_favours_those_who_beat_the_learner_and_keeps_the_latest():
    model = model_for(snapshot_pool=2, snapshot_share=0.4, priority=2)
    league = model.league
    for steps in 1, 2:
        league.add_snapshot(model.policy.export(steps))
    assert [policy.checkpoint.steps for policy in league.snapshots.values()] == [1, 2]
    league.record(np.array([[100, 100, 100, 100], [10, 50, 80, 40]], float))
    random, greedy, strong, weak = league.odds()
    assert greedy > 4 * random > 0
    assert strong > 2 * weak > 0
    assert strong + weak == pytest.approx(0.4)


def test_opponents_are_seated_by_their_weights():
    model = model_for(bots="random", opponents="greedy", opponent_weights=3, snapshot_share=0.2)
    assert model.league.odds() == pytest.approx([0.2, 0.6, 0.2])


def test_it_learns_and_leaves_global_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    model = model_for(steps=150_000, rollout=2048, minibatch=512, hidden=(64,), eval_deals=500)

    def share():
        agent = NetworkPolicy(model.policy.export(0))
        return evaluate(agent, {"random": load_policy("random")}, model.recipe)["random"].match

    assert share() < 0.33  # the untrained agent never picks illegally, or this would raise
    while model.num_timesteps < 150_000:
        model.update()
    assert share() > 0.55
    assert torch.equal(torch.get_rng_state(), before[0])
    assert np.array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002
