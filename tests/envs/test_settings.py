"""A setting takes effect or raises, and a failed step can be tried again."""

import gymnasium
import numpy as np
import pytest
from pettingzoo.utils.wrappers import TerminateIllegalWrapper

import cascade_env
from arena_helpers import highest, lowest
from cascade_env.errors import InputError, PolicyError
from cascade_env.integrations import with_opponents

MAKERS = {
    "parallel": cascade_env.parallel_env,
    "aec": cascade_env.env,
    "seated": lambda: with_opponents(cascade_env.parallel_env(), ["greedy"]),
    "single": lambda: gymnasium.make("Cascade-v0").unwrapped,
    "vector": lambda: gymnasium.make_vec("Cascade-v0", 2),
}


@pytest.mark.parametrize("form", MAKERS)
def test_an_option_reads_as_it_was_given_and_cannot_be_set(form):
    env = MAKERS[form]()
    defaults = {"num_players": 4, "rounds": 1, "reward": "win", "observation": "memory"}
    for name, value in (defaults | {"on_illegal": "penalize", "mask_in": "observation"}).items():
        assert getattr(env, name) == value
        with pytest.raises(InputError, match=f"{name} is fixed"):
            setattr(env, name, value)


@pytest.mark.parametrize("form", ["parallel", "aec", "single", "seated"])
def test_a_render_mode_can_be_set_later(form):
    env = MAKERS[form]()
    env.reset(seed=0)
    env.render_mode = "ansi"
    assert "♠" in env.render()
    with pytest.raises(InputError, match="render_mode"):
        env.render_mode = "film"


def test_new_opponents_sit_from_the_next_match_on():
    envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("Cascade-v0", opponents=lowest)])
    seated = with_opponents(cascade_env.parallel_env(), [lowest] * 3)

    def rival_picks_lowest():
        hands = [env._batch.view(1).action_mask[0] for env in (envs.envs[0].unwrapped, seated)]
        envs.step([envs.call("action_masks")[0].argmax()])
        seated.step({"player_0": seated.view("player_0").action_mask.argmax()})
        picks = [env._batch.view(1).picks[0, -1] for env in (envs.envs[0].unwrapped, seated)]
        return [pick == hand.argmax() for pick, hand in zip(picks, hands, strict=True)]

    for expected in True, False:
        envs.reset(seed=0)
        seated.reset(seed=0)
        envs.set_attr("opponents", highest)
        seated.opponents = [highest] * 3
        assert rival_picks_lowest() == [expected] * 2


def test_an_assigned_generator_deals():
    def hand(seed):
        env = MAKERS["single"]()
        env.reset(seed=0)
        env.np_random = np.random.default_rng(seed)
        return env.reset()[0]["action_mask"].tolist()

    assert hand(1) == hand(1) != hand(2)


def test_a_wrapper_may_end_a_game_with_seated_opponents():
    env = TerminateIllegalWrapper(with_opponents(cascade_env.env(), ["random"] * 2), -3)
    env.reset(seed=1)
    env.step(env.last()[0]["action_mask"].argmax())
    env.step(env.last()[0]["action_mask"].argmin())
    rewards = {}
    for agent in env.agent_iter(9):
        rewards[agent] = env.last()[1]
        env.step(None)
    assert rewards == {"player_0": 0, "player_1": -3} and not env.agents


@pytest.mark.parametrize("form", ["single", "vector", "parallel", "aec"])
def test_a_step_that_is_tried_again_gives_the_game_that_never_failed(form):
    def play(failures):
        def flaky(view, rng):
            cards = cascade_env.load_policy("random")(view, rng)
            if view.turn in failures:
                failures.remove(view.turn)
                raise OSError("not now")
            return cards

        opponents = ["random", "random", flaky]
        if form == "single":
            env = gymnasium.make("Cascade-v0", opponents=opponents).unwrapped
        elif form == "vector":
            env = gymnasium.make_vec("Cascade-v0", 1, opponents=opponents)
        else:
            env = with_opponents(MAKERS[form](), opponents)
        env.reset(seed=0)
        while not env._batch.done:
            card = env._batch.view(0).action_mask.argmax()
            action = {"vector": [card], "parallel": {"player_0": card}}.get(form, card)
            try:
                env.step(action)
            except PolicyError as error:
                assert "not now" in str(error)
        assert not failures
        return env._batch.history()

    assert play([0, 5, 5, 12]) == play([])


@pytest.mark.parametrize("form", ["single", "vector", "parallel"])
def test_a_tensor_of_floats_is_refused_as_an_action(form):
    torch = pytest.importorskip("torch")
    env = MAKERS[form]()
    env.reset(seed=0)
    shape = (2,) * (form == "vector")
    for action in torch.ones(shape, requires_grad=True), torch.ones(shape, dtype=torch.bfloat16):
        with pytest.raises(InputError):
            env.step(dict.fromkeys(env.agents, action) if form == "parallel" else action)


@pytest.mark.parametrize("form", ["single", "vector"])
def test_options_set_on_a_subclass_take_effect(form):
    class Curriculum(type(MAKERS[form]())):
        def __init__(self):
            super().__init__(opponents="greedy")
            self.opponents, self.render_mode = "random", "ansi"

    env = Curriculum()
    env.reset(seed=0)
    assert env.lineup_names == ("random",) and "♠" in str(env.render())
    with pytest.raises(InputError, match="rounds is fixed"):
        env.rounds = 5


@pytest.mark.parametrize(
    ("form", "name", "value"),
    [
        ("single", "opponents", "random"),
        ("vector", "autoreset_mode", "disabled"),
        ("parallel", "reward", "score"),
        ("aec", "render_mode", "ansi"),
    ],
)
def test_a_subclass_cannot_set_an_option_where_it_would_be_lost(form, name, value):
    base = type(MAKERS[form]())

    class Early(base):
        def __init__(self):
            setattr(self, name, value)
            super().__init__()

    with pytest.raises(InputError, match=f"{name}=..."):
        Early()
    for bases, body in ((base,), {name: value}), ((type("Mixin", (), {name: value}), base), {}):
        with pytest.raises(InputError, match=f"Mine sets the option {name} in its class body"):
            type("Mine", bases, body)


def test_what_cannot_take_effect_cannot_be_changed():
    env = gymnasium.make_vec("Cascade-v0", 2, opponents=["greedy"] * 3)
    with pytest.raises(InputError, match="num_envs is fixed"):
        env.num_envs = 3
    for one in env, MAKERS["seated"]():
        with pytest.raises(TypeError):
            one.opponents[0] = "random"


def test_a_population_as_text_fills_a_pettingzoo_table():
    env = with_opponents(cascade_env.parallel_env(), "population:greedy+random")
    assert (env.possible_agents, env.lineup_names) == (["player_0"], ("greedy", "random"))
