"""The glue for PyTorch networks, Tianshou and TorchRL."""

import numpy as np
import pytest

import cascade_env
from cascade_env import integrations
from cascade_env.errors import InputError, PolicyError, StateError
from cascade_env.game.layouts import SIZES
from reference import TABLE_SIZES

torch = pytest.importorskip("torch", reason="needs the train extra")


def linear(outputs, kind="minimal"):
    torch.manual_seed(outputs)
    return torch.nn.Linear(SIZES[kind], outputs)


@pytest.mark.parametrize("kind", SIZES)
def test_a_torch_policy_is_the_networks_softmax_over_the_hand(view, kind):
    network = linear(52, kind)
    logits = network(torch.tensor(view.observe(kind)).float()).detach().numpy()
    weights = np.exp(logits) * view.action_mask
    expected = weights / weights.sum(axis=1, keepdims=True)
    policy = integrations.TorchPolicy(network, kind)
    np.testing.assert_allclose(policy.probabilities(view), expected, atol=1e-6)
    picks = policy(view[[0] * 4000], np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(picks, minlength=52) / 4000, expected[0], atol=0.03)
    assert view.action_mask[0, picks].all()
    best = integrations.TorchPolicy(network.double(), kind, argmax=True)
    assert np.array_equal(best(view, np.random.default_rng(0)), expected.argmax(axis=1))


def test_a_torch_policy_leaves_modes_and_global_generators_alone(view):
    network = torch.nn.Sequential(linear(52).eval(), torch.nn.Dropout())
    policy, state = integrations.TorchPolicy(network, "minimal"), torch.get_rng_state()
    picks = [policy(view, np.random.default_rng(seed)).tolist() for seed in (0, 0, 1)]
    assert picks[0] == picks[1] != picks[2]
    assert [module.training for module in network.modules()] == [True, False, True]
    assert torch.equal(torch.get_rng_state(), state)


def test_what_a_torch_policy_refuses(view):
    with pytest.raises(InputError, match=r"torch\.nn\.Module"):
        integrations.TorchPolicy("weights.pt")
    with pytest.raises(InputError, match="Did you mean 'minimal'"):
        integrations.TorchPolicy(linear(52), "minimum")
    with pytest.raises(PolicyError, match="the kind that it was trained on"):
        integrations.TorchPolicy(linear(52)).probabilities(view)
    with pytest.raises(PolicyError, match=r"\(16, 1\), not a tensor of shape \(16, 52\)"):
        integrations.TorchPolicy(linear(1), "minimal").probabilities(view)
    diverged = linear(52)
    diverged.bias.data[view.action_mask[0].argmax()] = torch.nan
    with pytest.raises(PolicyError, match="not finite"):
        integrations.TorchPolicy(diverged, "minimal").probabilities(view)
    batch = cascade_env.BatchEnv(1)
    batch.start(0)
    while not batch.done:
        batch.advance(batch.random_picks(np.random.default_rng(0)))
    with pytest.raises(StateError):
        integrations.TorchPolicy(linear(52), "minimal").probabilities(batch.view(0))
    with pytest.raises(AttributeError, match="nonesuch"):
        _ = integrations.nonesuch


def tianshou_rollout(collect, room=400, **options):
    """An algorithm, and the buffer of two tables at which it has played."""
    pytest.importorskip("tianshou", reason="needs the tianshou extra")
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv, PettingZooEnv

    options |= {"observation": "minimal", "on_illegal": "raise"}
    envs = DummyVectorEnv([lambda: PettingZooEnv(cascade_env.env(**options))] * 2)
    envs.seed(0)
    ppo = integrations.TianshouPPO(
        actor=linear(52), critic=linear(1), optim=AdamOptimizerFactory(), gamma=0.9, gae_lambda=0.7
    )
    buffer = VectorReplayBuffer(room, 2)
    Collector(ppo, envs, buffer).collect(reset_before_collect=True, **collect)
    return ppo, buffer


def prepared(ppo, buffer):
    batch, indices = buffer.sample(0)
    return ppo._preprocess_batch(batch, buffer, indices)


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_tianshou_learns_along_each_seats_own_picks(players):
    options = {"num_players": players, "rounds": 2, "reward": "score"}
    batch = prepared(*tianshou_rollout({"n_episode": 2}, **options))
    picks = batch.act.numpy().astype(int).reshape(2, -1, players)
    values = batch.v_s.numpy().reshape(picks.shape)
    expected = np.zeros(picks.shape)
    for table in range(2):
        replay = cascade_env.BatchEnv(1, **options)
        replay.start(seed=table)
        replay.start()  # the collector resets once more after seeding
        rewards = [replay.advance([cards])[0] for cards in picks[table]]
        later_value = later_advantage = 0
        for turn in reversed(range(len(rewards))):
            surprise = rewards[turn] + 0.9 * later_value - values[table, turn]
            expected[table, turn] = later_advantage = surprise + 0.9 * 0.7 * later_advantage
            later_value = values[table, turn]
    np.testing.assert_allclose(batch.adv, expected.ravel(), atol=1e-4)
    np.testing.assert_allclose(batch.returns, (expected + values).ravel(), atol=1e-4)
    # The update is masked too: a forced last pick is certain.
    assert not batch.logp_old.reshape(picks.shape)[:, -1].any()


@pytest.mark.filterwarnings("ignore:n_step")
@pytest.mark.parametrize(("collect", "room"), [({"n_step": 16}, 400), ({"n_episode": 4}, 150)])
def test_tianshou_refuses_parts_of_games(collect, room):
    ppo, buffer = tianshou_rollout(collect, room)
    with pytest.raises(InputError, match="whole games"):
        prepared(ppo, buffer)


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested using")
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_torchrls_own_wrapper_needs_no_glue(players):
    envs = pytest.importorskip("torchrl.envs", reason="needs the torchrl extra")
    env = envs.PettingZooWrapper(cascade_env.parallel_env(players, on_illegal="raise"), seed=0)
    envs.check_env_specs(env)
    game = env.rollout(100)
    assert len(game) == 52 // players
    assert game["next", "player", "reward"].sum().item() == pytest.approx(1)
