"""The short cuts of a single table change no pick."""

import pickle

import gymnasium
import numpy as np
import pytest

import cascade_env
from cascade_env import BatchEnv
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.streams import generators
from cascade_env.errors import PolicyError
from cascade_env.integrations import with_opponents
from cascade_env.policies.seating import Roster, Seating


def own(view, rng):
    return (view.action_mask * rng.spawn(1)[0].gumbel(100, size=(len(view), 52))).argmax(axis=1)


OPPONENTS = [
    ["greedy"] * 3,
    ["heuristic", own, "heuristic"],
    ["ppo-v1", "ppo-v1:clubs=2:envy=1", "ppo-v0"],
    ["train-v2"] * 3,
]


def test_quick_generators_are_numpys():
    seeds = [0, 1, 2**32, 2**96 - 1, 2**128 - 1, *(derive_seed(n) for n in range(50))]
    for seed, quick in zip(seeds, generators(seeds), strict=True):
        usual, quick = np.random.default_rng(seed), pickle.loads(pickle.dumps(quick))
        assert quick.bit_generator.state == usual.bit_generator.state
        for _ in range(2):
            assert quick.spawn(1)[0].random() == usual.spawn(1)[0].random()


@pytest.mark.parametrize("opponents", OPPONENTS)
def test_seats_that_share_a_call_pick_as_they_do_apart(opponents):
    specs = list(dict.fromkeys(opponents))
    roster, batch = Roster(specs), BatchEnv(1, rounds=2)
    places = np.array([[0, *map(specs.index, opponents)]])
    for seed in range(3):
        lineup = roster.draw(places, np.random.default_rng(seed).random)
        apart, joint = (
            seat(roster, lineup, {seat: derive_rng(seed, seat) for seat in range(4)})
            for seat in (Seating.by_seat, Seating.of_one_table)
        )
        batch.start(seed)
        while not batch.done:
            picks = joint.picks(batch)
            assert np.array_equal(picks, apart.picks(batch))
            batch.advance(picks)


def test_a_pettingzoo_table_gives_each_seat_and_turn_its_generator():
    opponents = [own, *[cascade_env.load_policy("random")] * 2]
    env = with_opponents(cascade_env.parallel_env(), opponents)
    seen, key = env.reset(seed=3)[0], derive_seed(3, "opponents")
    for turn in range(13):
        wanted = [
            policy(env.view(f"player_{seat}"), derive_rng(key, seat, 0, turn))[0]
            for seat, policy in enumerate(opponents, 1)
        ]
        seen = env.step({"player_0": seen["player_0"]["action_mask"].argmax()})[0]
        assert [env.view(f"player_{seat}").picks[0, -1] for seat in (1, 2, 3)] == wanted


def test_a_users_subclass_of_a_bot_is_asked_and_checked_seat_by_seat():
    class Mine(type(cascade_env.load_policy("greedy"))):
        def __call__(self, view, rng):
            assert len(view) == 1 and isinstance(rng, np.random.Generator)
            return view.action_mask.argmin(axis=1) if view.turn else super().__call__(view, rng)

    env = gymnasium.make("cascade_env:Cascade-v0", opponents=Mine())
    seen = env.step(env.reset(seed=0)[0]["action_mask"].argmax())[0]
    with pytest.raises(PolicyError, match=r"not in its hand.*turn 1, seat 1"):
        env.step(seen["action_mask"].argmax())


@pytest.mark.parametrize(
    ("place", "card", "message"),
    [
        ((1, 0, 0), 1, "repeated"),
        ((1, 3, 0), 0, "repeated"),
        ((0, 0, 0), 64, "64"),
        ((0, 0, 0), -1, "-1"),
    ],
)
def test_a_deal_for_each_game_is_checked_as_a_single_one_is(place, card, message):
    batch, deals = BatchEnv(2), np.tile(np.arange(52, dtype=np.int8).reshape(4, 13), (2, 1, 1))
    batch.reset(options={"deal": deals})
    assert batch.hands.tolist() == [[8191 << 13 * seat for seat in range(4)]] * 2
    deals[place] = card
    with pytest.raises(cascade_env.errors.InputError, match=message):
        batch.reset(options={"deal": deals.tolist()})
