"""What must hold through every interface alike."""

import copy
import dataclasses
import pickle
import random
import warnings

import gymnasium
import numpy as np
import pytest

import cascade_env
import reference
from cascade_env.errors import IllegalPickError
from cascade_env.records import Record
from drivers import ADAPTERS, DRIVERS, Batch, frozen
from reference import DECK, TABLE_SIZES, Match

every_driver = pytest.mark.parametrize("make", DRIVERS)
every_adapter = pytest.mark.parametrize("make", ADAPTERS)
every_size = pytest.mark.parametrize("players", TABLE_SIZES)


@every_adapter
@pytest.mark.parametrize(
    ("players", "reward", "observation", "deck"),
    [
        (3, "win", "history", DECK),
        (4, "score", "minimal", DECK),
        (5, "margin", "memory", DECK),
        (6, "score", "memory", DECK[::4]),
        (3, "margin", "memory", DECK[:4]),
    ],
)
def test_adapters_agree_with_the_engine(make, players, reward, observation, deck):
    match = Match.random(players, players, rounds=2, deck=deck)
    adapter, engine = (
        kind(match, reward=reward, observation=observation) for kind in (make, Batch)
    )
    for seats, expected in zip(adapter.run(), engine.run(), strict=True):
        for seen, truth in zip(seats, expected, strict=False):  # Gymnasium shows seat 0 alone
            assert seen.frozen()[:4] == truth.frozen()[:4]
            assert seen.observation.dtype == seen.action_mask.dtype == np.int8
            assert seen.info["score"] == truth.info["score"]
            assert not seen.info["illegal_action"]
    assert adapter.view() == engine.view()
    assert np.array_equal(adapter.state(), engine.state())
    assert adapter.env.state_space.contains(adapter.state())


@every_driver
@every_size
def test_each_seat_wins_in_turn_and_is_paid(make, players):
    size = 52 // players
    cards = DECK[39:] + DECK[:39]  # the numbered spades first
    rigged = Match.from_piles([cards[seat * size :][:size] for seat in range(players)])
    for winner in range(players):
        *before, ending = make(rigged.rotated(winner)).run()
        assert not any(seen.reward for seats in before for seen in seats)
        assert [seen.reward for seen in ending] == [seat == winner for seat in range(len(ending))]


@every_driver
def test_returned_arrays_never_change(make):
    driver = make(Match.random(0, rounds=2), reward="score")
    kept, copies = [], []
    for at in range(len(driver.turns) + 1):
        seats = driver.step() if at else driver.reset()
        kept.append((seats, driver.view(), driver.state()))
        copies.append(copy.deepcopy(kept[-1]))
    driver.run()
    for (seats, view, state), (old_seats, old_view, old_state) in zip(kept, copies, strict=True):
        assert frozen(seats) == frozen(old_seats)
        assert view == old_view
        assert np.array_equal(state, old_state)


@every_driver
def test_writing_into_returned_arrays_harms_nothing(make):
    match = Match.random(0, rounds=2)
    driver = make(match, reward="score")
    for at, expected in enumerate(make(match, reward="score").run()):
        seats = driver.step() if at else driver.reset()
        view = driver.view()
        returned = [driver.state(), *(getattr(view, f.name) for f in dataclasses.fields(view))]
        for seen, truth in zip(seats, expected, strict=True):
            assert seen.frozen() == truth.frozen()
            seen.observation[:] = seen.action_mask[:] = -1
            returned += seen.info.values()
        for array in returned:
            if isinstance(array, np.ndarray):
                array[...] = -1


@every_driver
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_at_any_turn_finishes_identically(make, clone):
    driver = make(Match.random(1, players=6, rounds=2), reward="margin")
    driver.reset()
    copies, played = [], []
    for _ in driver.turns:
        copies.append(clone(driver))
        played.append(frozen(driver.step()))
    for at, twin in enumerate(copies):
        assert [frozen(seats) for seats in twin.finish()] == played[at:]


@every_driver
@every_size
def test_the_accepted_cards_are_exactly_the_mask(make, players):
    match = Match.random(2, players, rounds=2)
    options = {} if make is Batch else {"on_illegal": "raise"}
    driver = make(match, **options)
    for at in range(len(driver.turns)):
        seats = driver.step() if at else driver.reset()
        assert all(seen.action_mask.any() for seen in seats)
        if at not in (1, match.hand_size - 1, match.hand_size):
            continue
        position = pickle.dumps(driver)
        for card, legal in enumerate(seats[0].action_mask):
            if legal:
                pickle.loads(position).step(card)
            else:
                with pytest.raises(IllegalPickError, match=f"{DECK[card]} .* not in its hand"):
                    driver.step(card)


@every_adapter
@pytest.mark.parametrize(
    ("options", "cost"),
    [
        ({}, 1),
        ({"reward": "score"}, 30),
        ({"reward": "margin"}, 30),
        ({"on_illegal": "substitute"}, 0),
    ],
)
def test_an_illegal_pick_plays_the_lowest_card_is_charged_and_warns_once(make, options, cost):
    deal = [DECK[seat::4] for seat in range(4)]
    match = Match(DECK, [deal], [reference.picks_in_order(deal)])  # all take their lowest card
    driver, expected = make(match, **options), make(match, **options).run()
    driver.reset()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for at, cards in enumerate(match.turns, 1):
            illegal = at in (1, 2, 13)
            seats = driver.step(cards[1] if illegal else None)
            flags = [seen.info["illegal_action"] for seen in seats]
            assert flags == [illegal, False, False, False][: len(seats)]
            first, *others = expected[at]
            charged = [first._replace(reward=first.reward - cost * illegal), *others]
            assert [s[:4] for s in frozen(seats)] == [s[:4] for s in frozen(charged)]
    assert ["lowest card" in str(warning.message) for warning in caught] == [True]


@every_adapter
def test_a_record_replays_the_game(make, tmp_path):
    match = Match.random(3, players=5, rounds=2)
    driver = make(match)
    driver.run()
    driver.env.record().save(tmp_path / "game.json")
    record = Record.load(tmp_path / "game.json")
    assert record.scores == match.totals(20)
    assert np.array_equal(record.replay().state()[0], driver.state())


@every_adapter
@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_rendering_needs_no_screen(make, mode, monkeypatch):
    if mode == "rgb_array":
        pytest.importorskip("PIL", reason="pictures need the render extra")
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)
    driver = make(Match.random(0), render_mode=mode)
    driver.reset()
    first = driver.render()
    assert np.array_equal(pickle.loads(pickle.dumps(driver)).render(), first)
    driver.finish()
    assert not np.array_equal(driver.render(), first)
    if mode == "ansi":
        assert isinstance(first, str)
    else:
        assert (first.ndim, first.shape[2], first.dtype) == (3, 3, np.uint8)
    driver.env.close()


@every_adapter
def test_the_human_mode_draws_each_position_unasked(make, monkeypatch):
    turns = []
    monkeypatch.setattr(
        "cascade_env.display.Renderer.render", lambda self, batch, *_: turns.append(batch.turn)
    )
    make(Match.random(0), render_mode="human").run()
    assert turns == list(range(14))


@every_adapter
def test_rendering_without_a_mode_warns(make):
    driver = make(Match.random(0))
    driver.reset()
    with pytest.warns(UserWarning, match="render_mode"):
        assert driver.env.render() is None


def _unscripted_matches(seed):
    """Shuffled matches with bots, through each interface that draws random numbers."""
    batch, parallel = cascade_env.BatchEnv(2), cascade_env.parallel_env()
    seen = [batch.reset(seed).observation, parallel.reset(seed)[0]["player_0"]["observation"]]
    options = {"opponents": ["random", "greedy", "random"], "rounds": 2}
    for env in gymnasium.make("Cascade-v0", **options), gymnasium.make_vec("Cascade-v0", **options):
        for match_seed in seed, None:
            observation, _ = env.reset(seed=match_seed)
            for _ in range(26):
                observation = env.step(observation["action_mask"].argmax(axis=-1))[0]
            seen.append(env.state())
    return [array.tobytes() for array in seen]


def test_global_generators_are_neither_read_nor_changed():
    def global_state():
        return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    def under(global_seed, seed):
        random.seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        before = global_state()
        result = _unscripted_matches(seed)
        assert global_state() == before
        return result

    assert under(1, seed=0) == under(2, seed=0)
    assert not set(under(1, seed=None)) & set(under(1, seed=None))
