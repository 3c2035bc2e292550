import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import cascade_env
from cascade_env.agents.shipped import AGENTS
from cascade_env.bots import BOTS
from cascade_env.errors import InputError, PolicyError
from drivers import lowest_card, row
from reference import TABLE_SIZES, Match

ID = "cascade_env:Cascade-v0"
unmasked = pytest.mark.filterwarnings("ignore:A pick was not in the hand")


def step_lowest(env):
    return env.step(env.action_masks().argmax(axis=-1))


@unmasked
@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize("options", [{}, {"observation": "history", "reward": "margin"}])
def test_gymnasiums_checker(players, options):
    check_env(gymnasium.make(ID, num_players=players, **options), skip_render_check=True)


@unmasked
def test_gymnasiums_checker_with_rendering(monkeypatch):
    pytest.importorskip("PIL", reason="pictures need the render extra")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("cascade_env.display.renderer.RENDER_FPS", 0)  # no pause between frames
    check_env(gymnasium.make(ID, render_mode="ansi"))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_one_native_table_is_gymnasiums_own_vector_env(mode):
    """Across two autoresets, with opponents that draw random numbers."""
    options = {"opponents": ["random", "greedy", "random"], "rounds": 2, "reward": "margin"}
    native = gymnasium.make_vec(ID, 1, autoreset_mode=mode, **options)
    wrapped = gymnasium.make_vec(ID, 1, "sync", {"autoreset_mode": mode}, **options)
    assert native.metadata["autoreset_mode"] is mode
    assert native.observation_space == wrapped.observation_space
    assert native.action_space == wrapped.action_space
    assert data_equivalence(native.reset(seed=3), wrapped.reset(seed=3), exact=True)
    endings = 0
    for _ in range(60):
        cards = native.action_masks().argmax(axis=1)
        result = native.step(cards)
        assert data_equivalence(result, wrapped.step(cards), exact=True)
        endings += result[2][0]
    assert endings == 2


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_autoreset_keeps_each_tables_ending(mode, players):
    options = {"num_players": players, "opponents": lowest_card, "reward": "score"}
    env = gymnasium.make_vec(ID, 3, autoreset_mode=mode, **options)
    env.reset(seed=0)
    seen_deals = set()
    for _ in range(2):
        deals = [env.record(game).deals[0] for game in range(3)]
        seen_deals.update(deals)
        for _ in range(env.rules.hand_size):
            observations, rewards, ends, _, infos = step_lowest(env)
        assert ends.all()
        for game, deal in enumerate(deals):
            single = gymnasium.make(ID, **options)
            single.reset(options={"deal": deal})
            for _ in range(env.rules.hand_size):
                observation, reward, _, _, info = step_lowest(single)
            if mode == "same_step":
                ending, final_info = infos["final_obs"][game], row(infos["final_info"], game)
            else:
                ending, final_info = row(observations, game), row(infos, game)
            assert data_equivalence(ending, observation)
            assert rewards[game] == reward == final_info["score"]
            assert np.array_equal(final_info["scores"], info["scores"])
        if mode == "next_step":
            observations, rewards, ends, _, infos = env.step([0, 0, 0])
            assert not (rewards.any() or ends.any() or infos["illegal_action"].any())
        assert (observations["action_mask"].sum(axis=1) == env.rules.hand_size).all()
        assert not infos["scores"].any()
    assert len(seen_deals) == 6


def test_gymnasiums_episode_statistics():
    env = gymnasium.make_vec(ID, 4, reward="score", rounds=2)
    wrapped = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    wrapped.reset(seed=0)
    for _ in range(26 + 1 + 26):
        infos = wrapped.step(env.action_masks().argmax(axis=1))[4]
    assert np.array_equal(infos["episode"]["r"], infos["score"])
    assert (infos["episode"]["l"] == 26).all()


def test_tables_reset_together():
    env = gymnasium.make_vec(ID, 2, autoreset_mode="Disabled")
    env.reset(seed=0, options={"reset_mask": np.array([True, True])})
    with pytest.raises(InputError, match="reset together"):
        env.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match="next_step, same_step, disabled"):
        gymnasium.make_vec(ID, 2, autoreset_mode="never")


def test_only_the_illegal_tables_are_substituted():
    env = gymnasium.make_vec(ID, 3)
    masks = env.reset(seed=0)[0]["action_mask"]
    cards = 51 - masks[:, ::-1].argmax(axis=1)
    cards[1] = masks[1].argmin()
    given = cards.copy()
    with pytest.warns(UserWarning, match="lowest card"):
        assert env.step(cards)[4]["illegal_action"].tolist() == [False, True, False]
    assert env.view().picks[:, 0].tolist() == [cards[0], masks[1].argmax(), cards[2]]
    assert np.array_equal(cards, given)


def count_hands(masks):
    return len(np.unique(np.reshape(masks, (-1, 52)), axis=0))


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_64_tables_give_64_deals(mode, seed):
    assert count_hands(gymnasium.make_vec(ID, 64, mode).reset(seed=seed)[0]["action_mask"]) == 64


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_tables_in_subprocesses_deal_their_own_cards(seed):
    gymnasium.make(ID).reset()  # forked workers inherit the loaded kernels
    env = gymnasium.make_vec(ID, 4, "async")
    try:
        masks = [env.reset(seed=None if n else seed)[0]["action_mask"] for n in range(16)]
    finally:
        env.close()
    assert count_hands(masks) == 64


def test_copies_of_a_new_table_deal_their_own_cards():
    saved = pickle.dumps(gymnasium.make(ID))
    assert count_hands([pickle.loads(saved).reset()[0]["action_mask"] for _ in range(64)]) == 64


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_a_copy_keeps_the_opponents_generators(make):
    env = make(ID, opponents="random", rounds=2)
    env.reset()
    step_lowest(env)
    tables = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    for table in tables:
        for _ in range(25):
            step_lowest(table)
    assert len({table.record() for table in tables}) == 1


def test_each_opponent_holds_one_seat_and_its_own_generator():
    calls = []

    def spy(view, rng):
        calls.append((view, rng.random()))
        return lowest_card(view, rng)

    env, batch = gymnasium.make_vec(ID, 5, opponents=spy), cascade_env.BatchEnv(5)
    env.reset(seed=9)
    batch.reset(seed=9)
    step_lowest(env)
    assert [view for view, _ in calls] == [batch.view(seat) for seat in (1, 2, 3)]
    draws = {draw for _, draw in calls} | {env.np_random.random()}
    assert len(draws) == 4


def test_a_refused_pick_leaves_the_opponents_generators_alone():
    envs = [gymnasium.make(ID, opponents="random", on_illegal="raise") for _ in range(2)]
    for env in envs:
        mask = env.reset(seed=0)[0]["action_mask"]
    for action in mask.argmin(), 52:
        with pytest.raises(InputError):
            envs[0].step(action)
    for env in envs:
        step_lowest(env)
    assert envs[0].record() == envs[1].record()


def test_a_failing_opponent_is_named_and_the_position_kept():
    def stubborn(view, rng):
        return view.action_mask.argmin(axis=1)

    env = gymnasium.make(ID, opponents=["greedy", stubborn, "greedy"])
    env.reset(options={"deal": Match.random(0).deals[0]})
    before = env.record()
    with pytest.raises(PolicyError, match=r"stubborn picked .* seat 2"):
        step_lowest(env)
    assert env.record() == before
    assert before.players == ("learner", "greedy", "stubborn", "greedy")


def test_an_opponent_can_refuse_the_rules_up_front():
    class ThreeOnly:
        __call__ = staticmethod(lowest_card)

        def check_rules(self, rules):
            if rules.num_players != 3:
                raise InputError("Three players only.")

    gymnasium.make(ID, num_players=3, opponents=ThreeOnly)
    with pytest.raises(InputError, match="Three players only"):
        gymnasium.make(ID, opponents=ThreeOnly)


@pytest.mark.parametrize("name", [*BOTS, *AGENTS])
def test_every_named_policy_takes_a_seat_and_is_copied_with_the_table(name):
    env = gymnasium.make(ID, num_players=6, opponents=[name, *["random"] * 4])
    env.reset(seed=0)
    step_lowest(env)
    tables = [env, pickle.loads(pickle.dumps(env))]
    for table in tables:
        for _ in range(7):
            step_lowest(table)
    assert tables[0].record() == tables[1].record()
    assert env.record().done
