"""The JAX engine against `BatchEnv`. CASCADE_JAX_GAMES sets the games of each comparison."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cascade_env import BatchEnv, observation_sections
from cascade_env.errors import InputError
from cascade_env.game.cards import cards_in

pytest.importorskip("jax.numpy", reason="needs the jax extra")  # plain jax would find this folder
jax = pytest.importorskip("jax")

from cascade_env.jax import AutoReset, Cascade, MultiAgent, sample

KEY = jax.random.key(0)
GAMES = int(os.environ.get("CASCADE_JAX_GAMES", "64"))
TINY = {"num_players": 3, "deck": "2C 3C 4C KC AC 2D 3D 2H 3H 2S"}


def drawn_options(case):
    """Every table size, observation, reward and variant in turn, with a drawn deck and length."""
    rng = np.random.default_rng(case)
    deck = rng.choice(52, rng.integers(6, 40), replace=False).tolist()
    return {
        "face_up": case in (1, 4, 6, 7, 9),
        "max_hand": 3 if case in (2, 4) else 17,
        "num_players": 2 if case in (1, 5) else 3 + (case + case // 4) % 4,
        "observation": ["minimal", "memory", "history", "match"][case % 4]
        if case < 8
        else "choices",
        "reward": ["win", "score", "margin"][case % 3],
        "rounds": [1, 3, 2, 7][(case + case // 4) % 4] if case != 7 else 100,
        "deck": deck[:13] if case == 7 else None if case < 4 else deck,
    }


def play(env, state, picks):
    return jax.lax.scan(env.step, state, picks)


def cards_of(hands):
    return np.nonzero((hands[..., None] >> np.arange(52)) & 1)[-1].reshape(*hands.shape, -1)


@pytest.mark.parametrize("case", [*range(8), 9, 11])
def test_every_array_equals_the_batchs(case):
    options = drawn_options(case)
    env, rng = Cascade(**options), np.random.default_rng(case)
    reset, step = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))
    batch = BatchEnv(min(GAMES, 1000), **options)
    for seed in range(GAMES // batch.num_games):
        expected, deals, picks = [batch.reset(seed)], [], []
        while not batch.done:
            deals += [] if batch.turn else [cards_of(batch.hands)]
            picks.append(batch.random_picks(rng))
            expected.append(batch.step(picks[-1]))
        state, found = reset(jax.random.split(KEY, batch.num_games), np.stack(deals, 1))
        for cards, wanted in zip([None, *picks], expected, strict=True):
            if cards is not None:
                state, found = step(state, cards)
            assert all((np.asarray(a) == b).all() for a, b in zip(found, wanted, strict=False))
            assert not np.any(found.illegal_action)
    types = [str(array.dtype) for array in found]
    assert types == ["int8", "int8", "float32", "int32", "bool", "bool"]


@pytest.mark.parametrize(
    ("reward", "options", "cost"),
    [("win", {}, 1), ("score", {}, 30), ("margin", {"on_illegal": "substitute"}, 0)],
)
def test_illegal_picks_play_the_lowest_card_at_a_cost_and_the_end_is_final(reward, options, cost):
    env = Cascade(**TINY, observation="history", reward=reward, **options)
    state, first = jax.jit(env.reset)(KEY)
    wrong = np.tile([-1, 52, 51], (5, 1))
    _, steps = jax.jit(play, static_argnums=0)(env, state, wrong)
    batch = BatchEnv(1, **TINY, observation="history", reward=reward)
    step = batch.reset(options={"deal": [np.flatnonzero(row) for row in first.action_mask]})
    while not step.done:
        step = batch.step(step.action_mask.argmax(-1))
    assert steps.illegal_action.all() and steps.done.tolist() == [False] * 2 + [True] * 3
    assert (steps.observation[2:] == step.observation).all()
    assert (steps.scores[4] == step.scores).all()
    assert (steps.reward[:2] == -cost).all() and (steps.reward[2] == step.reward - cost).all()
    assert not steps.reward[3:].any()


def test_shuffles_are_uniform_and_new_in_each_round_and_match():
    env, games = AutoReset(Cascade(5, rounds=2, observation="minimal")), 2000

    def hands(key):
        state, first = env.reset(key)
        steps = play(env, state, np.zeros((20, 5), int))[1]
        return jax.numpy.stack([first.action_mask, *steps.action_mask[9::10]])

    dealt = np.asarray(jax.jit(jax.vmap(hands))(jax.random.split(KEY, games)))
    assert (dealt.sum(-1) == 10).all() and dealt.sum(2).max() == 1
    assert len(np.unique(dealt.reshape(3 * games, -1), axis=0)) == 3 * games
    assert np.abs(dealt.mean((0, 1)) - 10 / 52).max() < 5 * np.sqrt(0.16 / (3 * games))


def test_autoreset_keeps_the_ending_and_forgets_fixed_deals():
    plain = Cascade(**TINY, rounds=2, observation="match", on_illegal="substitute")
    deals = np.tile(np.reshape(plain.rules.deck[:9], (3, 3)), (2, 1, 1))
    state, first = jax.jit(plain.reset)(jax.random.PRNGKey(1), deals)
    picks, compiled = np.zeros((12, 3), int), jax.jit(play, static_argnums=0)
    alone, going_on = (compiled(env, state, picks)[1] for env in (plain, AutoReset(plain)))
    assert going_on.done.tolist() == 2 * ([False] * 5 + [True])
    assert (going_on.final_observation[:6] == alone.observation[:6]).all()
    assert (going_on.reward[5] == alone.reward[5]).all() and alone.reward[5].sum() == 1
    assert (going_on.scores[5] == alone.scores[5]).all() and not going_on.scores[6].any()
    same = [(going_on.action_mask[turn] == first.action_mask).all() for turn in (2, 5, 8)]
    assert same == [True, False, False]
    assert not going_on.observation[5, :, observation_sections("match")["last_piles"]].any()


def test_the_jaxmarl_form_pays_each_seat_and_deals_again_without_jaxmarl(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl", None)
    env = MultiAgent(Cascade(3, deck="2S KC 2D"))
    observations, state = jax.jit(env.reset)(KEY)
    step, winners = jax.jit(env.step), set()
    for key in jax.random.split(KEY, 12):
        masks = env.get_avail_actions(state)
        assert all(env.observation_space(a).contains(observations[a]) for a in env.agents)
        actions = {agent: np.argmax(mask) for agent, mask in masks.items()}
        observations, state, rewards, dones, infos = step(key, state, actions)
        winner = max(rewards, key=rewards.get)
        assert actions[winner] == 13 and dones["__all__"] and not infos["illegal_action"].any()
        winners.add(winner)
    assert winners == set(env.agents)
    assert (step(KEY, state, actions, state)[1].hands == state.hands).all()
    assert not jax.jit(env.step_env)(KEY, state, actions)[1].hands.any()
    space = env.action_space("player_0")
    assert space.n == 52 and space.shape == () and space.contains(space.sample(KEY))
    space = env.observation_space("player_0")
    assert space.shape == (485,) and space.contains(space.sample(KEY))


def test_the_jaxmarl_form_deals_alike_with_any_mix_of_typed_and_raw_keys():
    env, kinds = MultiAgent(Cascade(3, max_hand=1)), (jax.random.key, jax.random.PRNGKey)
    actions, hands = dict.fromkeys(env.agents, 0), []
    for first, later in kinds, kinds[::-1]:
        state = jax.jit(env.env.start)(first(0))
        after = jax.jit(env.step)(later(1), state, actions)[1]
        given = jax.eval_shape(env.step, later(1), state, actions, state._replace(key=later(2)))[1]
        assert after.key.dtype == given.key.dtype == state.key.dtype
        hands.append(after.hands.tolist())
    assert hands[0] == hands[1] != state.hands.tolist()


def test_sampling_follows_the_weights():
    weights = np.tile(np.float32([0, 1, 0, 3, 1e-30, 0]), (20_000, 1))
    shares = np.bincount(jax.jit(sample)(KEY, weights), minlength=6) / len(weights)
    assert shares == pytest.approx([0, 0.25, 0, 0.75, 0, 0], abs=0.012)
    assert not shares[[0, 2, 5]].any()


def test_wrong_shapes_types_and_deals_are_refused():
    env = Cascade(**TINY)
    state, deal = jax.jit(env.start)(KEY), np.reshape(cards_in(env.rules.deck_set)[:9], (3, 3))
    for cards in [0, 1], np.zeros((2, 3), int), [0.0, 1.0, 2.0], "abc", None:
        with pytest.raises(InputError, match=r"integer cards .* shape \(3,\)"):
            env.step(state, cards)
    for bad, message in (deal[:2], "shape"), ([deal] * 2, "shape"), (deal[[0, 0, 1]], "repeated"):
        with pytest.raises(InputError, match=message):
            env.reset(KEY, bad)
    with pytest.raises(InputError, match="one card for each of player_0"):
        MultiAgent(env).step(KEY, state, {"agent_0": 0})
    with pytest.raises(InputError, match="reward must be one of"):
        Cascade(reward="points")
    with pytest.raises(InputError, match="on_illegal must be one of penalize, substitute"):
        Cascade(on_illegal="raise")
    assert hash(env) == hash(Cascade(**TINY))


def test_it_needs_neither_numba_nor_torch_and_also_runs_with_64_bits():
    script = """
import sys, jax
from cascade_env.jax import AutoReset, Cascade, load_policy
assert not jax.config.jax_enable_x64
jax.config.update("jax_enable_x64", True)
env, key = Cascade(rounds=2, observation="match", reward="margin"), jax.random.key(0)
policy, going_on = load_policy("ppo", env), AutoReset(env)
turn = lambda game, _: (going_on.step(game[0], policy(key, game[1].observation)), None)
step = jax.eval_shape(lambda: jax.lax.scan(turn, going_on.reset(key), length=2))[0][1]
print(step.scores.dtype, *sys.modules.keys() & {"numba", "torch"})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == "int32", run.stderr


def test_a_wrong_key_state_or_wrapper_is_named():
    env, key = Cascade(3), jax.random.key(0)
    for wrong in 0, np.int32(0), jax.random.split(key, 2):
        with pytest.raises(InputError, match="one random key"):
            env.reset(wrong)
    state = jax.eval_shape(env.start, jax.random.PRNGKey(0))
    many = jax.eval_shape(jax.vmap(env.start), jax.random.split(key, 3))
    for game, wrong in (env, many), (Cascade(3, observation="match"), state), (env, (state, state)):
        with pytest.raises(InputError, match="one game of this Cascade"):
            jax.eval_shape(game.step, wrong, np.arange(3))
    with pytest.raises(InputError, match="plain Cascade"):
        MultiAgent(AutoReset(env))
