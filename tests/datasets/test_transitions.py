"""Stored games give the transitions of live play, each once."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv, Games, collect
from cascade_env.datasets.transitions import Transitions
from cascade_env.errors import InputError
from cascade_env.game.layouts import SIZES
from cascade_env.game.rules import REWARDS


@pytest.fixture(scope="module")
def games():
    return collect(["greedy", "population:random+greedy+clubs", "random"], 40, rounds=2)


def joined(batches):
    return Transitions(*map(np.concatenate, zip(*batches, strict=True)))


def places(batch):
    return list(zip(*(np.asarray(field).tolist() for field in batch[-4:]), strict=True))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    players=st.integers(3, 6),
    deck=st.none() | st.lists(st.integers(0, 51), min_size=6, unique=True),
    rounds=st.integers(1, 4) | st.just(12),
    size=st.integers(20, 500),
    seed=st.integers(0, 1000),
)
@pytest.mark.parametrize("observation", SIZES)
def test_transitions_equal_live_play(observation, players, deck, rounds, size, seed):
    options = {"observation": observation, "reward": REWARDS[seed % len(REWARDS)]}
    env, rng = (
        BatchEnv(3, players, rounds=rounds, deck=deck, **options),
        np.random.default_rng(seed),
    )
    steps, picks = [env.reset(seed)], []
    while not env.done:
        picks.append(env.random_picks(rng))
        steps.append(env.step(picks[-1]))
    observations, masks, rewards, _, done = map(np.array, zip(*steps, strict=True))
    seated = rng.integers(2, size=(3, players))
    found = joined(Games(env.position(), seated, ["a", "b"]).batches(size, seed=seed, **options))
    time, game, seat = found.round * env.rules.hand_size + found.turn, found.game, found.seat
    assert len(set(places(found))) == len(time) == np.size(picks)
    for ours, live in [
        (found.observation, observations[time, game, seat]),
        (found.action_mask, masks[time, game, seat]),
        (found.action, np.array(picks)[time, game, seat]),
        (found.reward, rewards[time + 1, game, seat]),
        (found.next_observation, observations[time + 1, game, seat]),
        (found.done, done[time + 1]),
        (found.player, seated[game, seat]),
    ]:
        np.testing.assert_array_equal(ours, live, strict=True)


def test_the_order_follows_the_seed_and_not_the_size(games):
    order = places(joined(games.batches(100, seed=1)))
    assert order == places(joined(games.batches(999, seed=1)))
    assert order != places(joined(games.batches(100, seed=2)))
    assert sorted(order) == places(joined(games.batches(100, shuffle=False)))
    fresh = games.batches(100, seed=None)
    assert places(fresh[0]) == places(fresh[0]) != places(games.batches(100, seed=None)[0])


def test_a_batch_mixes_games_seats_and_turns(games):
    batch = games.batches(1000)[0]
    for field, values in (batch.game, 40), (batch.seat, 3), (batch.round, 2), (batch.turn, 17):
        expected = 1000 / values
        assert abs(np.bincount(field, minlength=values) - expected).max() < 4 * expected**0.5


def test_only_the_last_batch_is_short(games):
    batches = games.batches(1000)
    assert [len(batch.action) for batch in batches] == [1000, 1000, 1000, 1000, 80]
    assert (len(batches), len(batches[-1].action)) == (5, 80)
    assert len(games.batches(10**12)[0].action) == 4080
    assert list(games[:0].batches(10)) == list(games.batches(10, players=[])) == []


@pytest.mark.parametrize("players", ["clubs", ("greedy", "clubs")], ids=str)
def test_some_players_alone(games, players):
    found, wanted = joined(games.batches(64, players=players)), np.isin(games.lineup, players)
    assert wanted[found.game, found.seat].all()
    assert len(set(places(found))) == len(found.action) == 34 * wanted.sum()
    assert [games.names[one] for one in found.player] == list(games.lineup[found.game, found.seat])


def test_a_batch_is_the_callers(games):
    batches = games.batches(50)
    before = [array.copy() for array in batches[0]]
    for array, copy in zip(batches[0], before, strict=True):
        np.testing.assert_array_equal(array, copy)
        array[:] = 1
    np.testing.assert_equal(list(batches[0]), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"observation": "memroy"}, "Did you mean 'memory'"),
        ({"reward": "points"}, "reward must be"),
        ({"seed": -1}, "seed must be"),
        ({"players": "gready"}, "Did you mean 'greedy'"),
        ({"players": 0}, "no player 0"),
    ],
)
def test_bad_options_are_refused_at_once(games, options, message):
    with pytest.raises(InputError, match=message):
        games.batches(**{"size": 8} | options)


@pytest.mark.parametrize("index", [5, -6, 1.5, slice(2)], ids=str)
def test_there_is_no_batch_beyond_the_end(games, index):
    with pytest.raises(InputError, match="index must be"):
        games.batches(1000)[index]


def test_reading_takes_less_memory_than_two_bytes_a_transition(games):
    def peak(copies):
        many = games[np.tile(np.arange(len(games)), copies)]
        tracemalloc.start()
        many.batches(64, observation="history")[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1)
    assert peak(1000) - peak(1) < 2 * 4080 * 1000


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_gives_each_transition_once(games, workers):
    torch = pytest.importorskip("torch", reason="needs the train extra")
    batches = games.batches(500)
    loaded = list(torch.utils.data.DataLoader(batches, batch_size=None, num_workers=workers))
    assert isinstance(loaded[0].observation, torch.Tensor)
    np.testing.assert_equal(tuple(joined(loaded)), tuple(joined(batches)))
