"""Games as a value."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv, Position, Rules, sample_worlds
from cascade_env.errors import InputError, StateError
from recorded import random_batch
from reference import TABLE_SIZES


def assert_alike(batch, other, games):
    assert (batch.round, batch.turn, batch.done) == (other.round, other.turn, other.done)
    assert np.array_equal(batch.state()[games], other.state())
    for seat in range(batch.num_players):
        assert batch.view(seat, games) == other.view(seat)
    assert [batch.history(game) for game in games] == list(map(other.history, range(len(games))))


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(TABLE_SIZES), st.integers(1, 3), st.integers(0, 1000))
def test_a_loaded_position_is_the_same_game_and_ends_its_round_alike(data, players, rounds, seed):
    rng = np.random.default_rng(seed)
    deck = rng.permutation(52)[: data.draw(st.integers(players, 52))].tolist()
    turns = data.draw(st.integers(0, rounds * (len(deck) // players)))
    batch = random_batch(
        players, turns, seed=seed, games=3, rounds=rounds, deck=deck, reward="score"
    )
    games = data.draw(st.lists(st.integers(0, 2), min_size=1, max_size=4))
    position = batch.position()[games]
    loaded = BatchEnv.from_position(position, seed=1, reward="score")
    assert_alike(batch, loaded, games)
    assert loaded.position() == position
    assert np.array_equal(position.piles, loaded.piles)
    assert (position.round, position.turn, position.done) == (batch.round, batch.turn, batch.done)
    while not batch.done and batch.round == position.round:
        cards = batch.random_picks(rng)
        one, other = batch.step(cards), loaded.step(cards[games])
        assert np.array_equal(one.reward[games], other.reward)
        assert np.array_equal(one.scores[games], other.scores)


def test_the_seed_deals_the_later_rounds_and_the_position_knows_none():
    def next_deal(position, seed):
        batch = BatchEnv.from_position(position, seed)
        batch.advance(batch.random_picks(np.random.default_rng(0)))
        return batch.hands.tolist()

    position = random_batch(4, 12, rounds=2).position()[[0, 0]]
    first, second = next_deal(position, 1)
    assert first != second
    assert next_deal(position, 1) == [first, second] != next_deal(position, 2)
    other = BatchEnv(1, rounds=2)
    other.start(5, {"deal": [np.flatnonzero(m) for m in random_batch(4, 0).observe()[1][0]]})
    assert other.position() == random_batch(4, 0, rounds=2).position()


def test_a_position_is_a_value():
    batch = random_batch(5, 3, games=4)
    position = batch.position()
    copies = [pickle.loads(pickle.dumps(position)), copy.deepcopy(position), position[:]]
    batch.advance(batch.random_picks(np.random.default_rng(0)))
    loaded = BatchEnv.from_position(position)
    loaded.advance(loaded.random_picks(np.random.default_rng(0)))
    assert len({position, *copies}) == 1 and position != batch.position()
    for array in position.picks, copies[0].hands:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert list(position) == [position[game] for game in range(4)]
    assert position[np.arange(4) > 1] == position[2:] == position[[2, -1]]


@pytest.mark.parametrize("turns", [0, 5, 13, 20, 26])
def test_worlds_load_without_a_replay(turns):
    view = random_batch(4, turns, games=2, rounds=2).view(3)
    worlds = sample_worlds(view, 5, np.random.default_rng(0))
    loaded = BatchEnv.from_position(pickle.loads(pickle.dumps(worlds))._replace().position)
    _, _, hands, piles = worlds
    assert loaded.view(0) == view[np.arange(2).repeat(5)]
    assert np.array_equal(loaded.hands, hands) and np.array_equal(loaded.piles, piles)


def test_a_position_can_be_written_by_hand():
    rules = Rules(3, deck="2C 3C 4C 5C 6C 7C")
    assert BatchEnv.from_position(Position(rules, [], [[3, 12, 48]])).hands.tolist() == [
        [3, 12, 48]
    ]
    assert Position(rules, [[[0, 2, 4]]], [[32, 2, 8]]).turn == 1


@pytest.mark.parametrize(
    ("field", "index", "value", "message"),
    [
        ("picks", (2, 1, 0), lambda p: 52, "Game 1 .*picked 52, which is no card"),
        ("picks", (2, 1, 0), lambda p: 256 + int(p.picks[2, 1, 0]), "which is no card"),
        ("picks", (2, 1, 0), lambda p: 51, "round 0 .*seat 0 has AS, which the deck lacks"),
        ("picks", (2, 1, 3), lambda p: p.picks[0, 1, 0], "Game 1 .*also in another place"),
        ("hands", (1, 2), lambda p: p.hands[1, 0], "round 1 .*seat 2 .*also in another place"),
        ("hands", (1, 2), lambda p: 0, "seat 2 holds 0 cards where 9 are left"),
        ("hands", (1, 2), lambda p: -1, "the deck lacks"),
    ],
)
def test_a_position_that_no_game_reaches_is_refused(field, index, value, message):
    position = random_batch(4, 15, games=3, rounds=2, deck=range(48)).position()
    array = getattr(position, field).astype(np.int64)
    array[index] = value(position)
    with pytest.raises(InputError, match=message):
        replace(position, **{field: array})


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p: replace(p, rules=Rules(5)), r"shape \(games, 5\)"),
        (lambda p: replace(p, rules=Rules(4)), "15 turns of picks, but a match has 13"),
        (lambda p: replace(p, rules=None), "Rules object"),
        (lambda p: replace(p, picks=p.picks * 1.0), "float64"),
        (lambda p: replace(p, picks=p.picks[:, :1]), r"shape \(turns, 2, 4\)"),
        (lambda p: p[2], "Cannot select 2"),
        (lambda p: p[[[0]]], "Cannot select"),
        (lambda p: BatchEnv.from_position(p[:0]), "no games"),
        (lambda p: BatchEnv.from_position(p.hands), "Give a Position"),
        (lambda p: BatchEnv.from_position(p, seed=-1), "seed"),
        (lambda p: BatchEnv.from_rules(4), "Give a Rules"),
    ],
)
def test_bad_arguments_are_refused(use, message):
    with pytest.raises(InputError, match=message):
        use(random_batch(4, 15, games=2, rounds=2).position())


def test_there_is_no_position_before_the_deal():
    with pytest.raises(StateError, match="reset"):
        BatchEnv(1).position()


def test_scores_that_would_wrap_around_are_refused():
    (batch := BatchEnv(1, 3, deck="tiny")).start(0)
    while not batch.done:
        batch.advance(batch.random_picks(np.random.default_rng(0)))
    with pytest.raises(InputError, match="32,767"):
        Position(batch.rules, batch.position().picks, batch.hands, [[[40_000, 0, 0]]])
