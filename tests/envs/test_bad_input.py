"""Bad input gets a clear error through every interface, and the game stays as it was."""

import gymnasium
import numpy as np
import pytest

import cascade_env
from cascade_env.errors import InputError, StateError
from drivers import ADAPTERS, AEC, DRIVERS, Batch, Parallel, frozen
from reference import DECK, Match

MAKERS = {
    "parallel": cascade_env.parallel_env,
    "aec": cascade_env.env,
    "single": lambda **options: gymnasium.make("Cascade-v0", **options),
    "vector": lambda **options: gymnasium.make_vec("Cascade-v0", 2, **options),
    "batch": lambda **options: cascade_env.BatchEnv(2, **options),
}
MATCH = Match.random(0)
DEAL = MATCH.deals[0]


def assert_refused(make, attempt, error, message):
    """`attempt(driver)` raises at the third turn, and the match goes on as if it had not."""
    driver, expected = make(MATCH), make(MATCH).run()
    driver.reset()
    driver.step()
    driver.step()
    with pytest.raises(error, match=message):
        attempt(driver)
    assert [frozen(seats) for seats in driver.finish()] == [frozen(s) for s in expected[3:]]


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"num_players": n}, "num_players .* from 2 to 6") for n in (1, 7, 4.0, "4", None, True)),
        *(({"rounds": n}, "rounds .* from 1 to 100") for n in (0, 101, 1.5, 10**30)),
        ({"reward": "wins"}, "win, score, margin.*Did you mean 'win'"),
        ({"reward": None}, "win, score, margin"),
        ({"observation": "full"}, "minimal, memory, history"),
        ({"version": 1}, "no game version 1"),
        ({"deck": [0, 1, 2]}, "too few for 4 players"),
        ({"deck": [0, 1, 2, 3, 3]}, "5C is repeated"),
        ({"deck": [0, 1, 2, 52]}, "52 is not a card"),
        ({"deck": 20}, "list of cards"),
        ({"deck": "nonesuch"}, "deck's name"),
    ],
)
def test_bad_game_options(maker, options, message):
    with pytest.raises(InputError, match=message):
        MAKERS[maker](**options)


@pytest.mark.parametrize("maker", list(MAKERS)[:4])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on_illegal": "ignore"}, "substitute, raise"),
        ({"render_mode": "movie"}, "ansi, human, rgb_array"),
        ({"render_seat": 4}, "render_seat .* from 0 to 3"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
def test_bad_adapter_options(maker, options, message):
    with pytest.raises(InputError, match=message):
        MAKERS[maker](**options)


@pytest.mark.parametrize("maker", MAKERS)
def test_an_unknown_option_is_named(maker):
    with pytest.raises(TypeError, match="'players'"):
        MAKERS[maker](players=4)


@pytest.mark.parametrize("maker", ["single", "vector"])
@pytest.mark.parametrize(
    ("opponents", "message"),
    [
        ("gready", "Unknown policy 'gready'. Did you mean 'greedy'"),
        (["greedy", "random"], "3 other seats"),
        (["greedy", "random", 3], "not 3"),
        (None, "not None"),
    ],
)
def test_bad_opponents(maker, opponents, message):
    with pytest.raises(InputError, match=message):
        MAKERS[maker](opponents=opponents)


@pytest.mark.parametrize("size", [0, -1, 2.0, None])
def test_bad_batch_sizes(size):
    with pytest.raises(InputError, match="num_games"):
        cascade_env.BatchEnv(size)
    with pytest.raises(InputError, match="threads"):
        cascade_env.BatchEnv(2, threads=size)
    with pytest.raises(InputError, match="num_envs"):
        gymnasium.make_vec("Cascade-v0", size)


@pytest.mark.parametrize("make", DRIVERS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deal": [DEAL[0], *DEAL[:3]]}, "repeated: in the hands of seats 0 and 1"),
        ({"deal": [DEAL[0][:1] * 13, *DEAL[1:]]}, "repeated in seat 0's hand"),
        ({"deal": DEAL[:3]}, "3 hands"),
        ({"deal": [hand[1:] for hand in DEAL]}, "dealt 12 cards"),
        ({"deal": [DEAL[0] + DEAL[1][:1], DEAL[1][1:], *DEAL[2:]]}, "dealt 14 cards"),
        ({"deal": [[*DEAL[0][1:], 52], *DEAL[1:]]}, "52 is not a card"),
        ({"deal": np.arange(52.0).reshape(4, 13)}, "is not a card"),
        ({"deal": list(range(52))}, "list of cards"),
        ({"deal": 5}, "one hand per seat"),
        ({"deal": np.array(5)}, "one hand per seat"),
        ({"deals": [DEAL, DEAL]}, "one deal per round"),
        ({"deal": DEAL, "deals": [DEAL]}, "not both"),
        (DEAL, "options must be a dict"),
    ],
)
def test_bad_deals(make, options, message):
    assert_refused(make, lambda driver: driver.start(options), InputError, message)


def test_a_deal_from_outside_the_deck():
    with pytest.raises(InputError, match="AS, which the deck lacks"):
        cascade_env.parallel_env(3, deck=DECK[:3]).reset(options={"deal": [[0], [1], [51]]})


@pytest.mark.parametrize("make", DRIVERS)
@pytest.mark.parametrize("seed", [-1, 1.5, "1", [1, 2]])
def test_bad_seeds(make, seed):
    assert_refused(make, lambda driver: driver.env.reset(seed=seed), InputError, "seed must be")


LEGAL = MATCH.turns[2][0]
NOT_CARDS = [-1, 52, LEGAL + 64, LEGAL + 256, LEGAL + 2**32, LEGAL + 2**64, np.int64(-1)]
NOT_CARDS += [float(LEGAL), np.float32(LEGAL), float("nan"), DECK[LEGAL], object()]
NOT_CARDS += [[LEGAL], np.array([LEGAL, LEGAL]), np.array(float(LEGAL)), np.uint64(2**63 + LEGAL)]


@pytest.mark.parametrize("make", DRIVERS)
@pytest.mark.parametrize("action", NOT_CARDS)
def test_actions_that_are_no_card(make, action):
    assert_refused(make, lambda driver: driver.step(action), InputError, "card")


@pytest.mark.parametrize("make", ADAPTERS)
@pytest.mark.parametrize("action", [True, np.True_, None])
def test_flags_and_none_are_no_cards(make, action):
    assert_refused(make, lambda driver: driver.play([action] * 4), InputError, "card")


@pytest.mark.parametrize("make", ADAPTERS)
@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int32, np.int64, np.array])
def test_any_integer_type_is_a_card(make, kind):
    driver = make(MATCH, on_illegal="raise")
    driver.reset()
    assert frozen(driver.step(kind(MATCH.turns[0][0]))) == frozen(make(MATCH).run()[1])


ACTIONS = {f"player_{seat}": card for seat, card in enumerate(MATCH.turns[2])}
THREE = dict(list(ACTIONS.items())[:3])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (THREE, "player_3 is missing"),
        ({}, "player_0, player_1, player_2, player_3 is missing"),
        (ACTIONS | {"player_4": 0}, "no agent 'player_4'"),
        (THREE | {3: 0}, "no agent 3"),
        (list(ACTIONS.values()), "not a dict"),
        (ACTIONS | {"player_3": 52}, "action of player_3 is 52"),
    ],
)
def test_missing_and_extra_agents(actions, message):
    assert_refused(Parallel, lambda driver: driver.env.step(actions), InputError, message)


@pytest.mark.parametrize("method", ["view", "observe", "observation_space", "action_space"])
def test_an_unknown_agent(method):
    assert_refused(AEC, lambda d: getattr(d.env, method)("player_4"), InputError, "no agent")


@pytest.mark.parametrize("make", DRIVERS)
def test_calls_before_reset(make):
    driver = make(MATCH) if make is Batch else make(MATCH, render_mode="ansi")
    calls = [driver.step, driver.view, driver.state]
    if make is not Batch:
        calls += [driver.render, driver.env.record]
    if make is AEC:
        calls += [driver.env.last, lambda: driver.env.observe("player_0")]
    for call in calls:
        with pytest.raises(StateError, match=r"Call reset\(\) first"):
            call()


@pytest.mark.parametrize("make", DRIVERS)
def test_a_step_after_the_end(make):
    driver = make(MATCH)
    first = [frozen(seats) for seats in driver.run()]
    ending = driver.state()
    if make is AEC:
        with pytest.raises(InputError, match=r"game is over.*step\(None\)"):
            driver.step()
        for _ in driver.env.agent_iter():
            driver.env.step(None)
    with pytest.raises(StateError, match=r"game is over. Call reset\(\)"):
        driver.step()
    assert np.array_equal(driver.state(), ending)
    assert [frozen(seats) for seats in driver.run()] == first
