"""`MultiAgent` inside JaxMARL's own wrappers, stacked and called as its baselines do."""

import numpy as np
import pytest

baselines = pytest.importorskip("jaxmarl.wrappers.baselines", reason="needs JaxMARL")
jax = pytest.importorskip("jax")

from cascade_env.jax import Cascade, MultiAgent, sample

GAMES = 16


def play_two_matches(masked):
    """The first seat's masks and the infos of each turn, when the seats pick at random."""
    game = Cascade(3, deck="tiny", observation="minimal")
    env = baselines.CTRolloutManager(baselines.LogWrapper(MultiAgent(game)), batch_size=GAMES)
    observations, state = env.batch_reset(jax.random.PRNGKey(0))
    assert observations["player_0"].shape == (GAMES, env.obs_size) and env.max_action_space == 52

    def turn(state, key):
        masks = env.get_valid_actions(state.env_state)
        actions = {
            agent: sample(own, masks[agent]) if masked else env.batch_sample(own, agent)
            for agent, own in zip(env.agents, jax.random.split(key, 3), strict=True)
        }
        _, state, _, _, infos = env.batch_step(key, state, actions)
        return state, (masks["player_0"], infos)

    return jax.lax.scan(turn, state, jax.random.split(jax.random.PRNGKey(1), 6))[1]


def test_the_rollout_manager_offers_only_the_hand_and_logs_the_wins():
    masks, infos = play_two_matches(masked=True)
    assert (masks.sum(-1) == np.array([3, 2, 1, 3, 2, 1])[:, None]).all()
    assert not infos["illegal_action"].any()
    assert infos["returned_episode"][:, 0, 0].tolist() == [False, False, True] * 2
    np.testing.assert_allclose(infos["returned_episode_returns"][2::3].sum(-1), 1, rtol=1e-6)


def test_a_trainer_that_ignores_the_masks_sees_it_in_its_returns():
    _, infos = play_two_matches(masked=False)
    illegal = infos["illegal_action"][:3].sum((0, 2))
    assert illegal.min() > 3
    np.testing.assert_allclose(infos["returned_episode_returns"][2].sum(-1), 1 - illegal, 1e-6)
