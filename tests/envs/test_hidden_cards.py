"""Two games that a seat cannot tell apart look the same to it, on every channel."""

import itertools
import random

import numpy as np
import pytest

import cascade_env
import reference
from drivers import ADAPTERS, AEC, DRIVERS, Batch, frozen
from reference import DECK, TABLE_SIZES, Match


def twins(players, swap):
    """Two matches that differ in their second round, and the last turn that hides it from seat 0.

    "unseen" swaps two cards that the seat has not seen, of the kitty where there is one. "picks"
    swaps two cards that two opponents took from one hand while it was away.
    """
    match = Match.random(players, players, rounds=2)
    deal, picks = match.deals[1], match.picks[1]
    if swap == "picks":
        pair, turn = (picks[1][1], picks[2][2]), match.hand_size - 1
    else:
        kitty = reference.without(DECK, list(itertools.chain(*deal)))
        pair, turn = (deal[1][-1], (kitty or deal[2])[-1]), players - 2 if kitty else 1
    return match, match.swapped(1, *pair), match.hand_size + turn


def play_to(driver, at):
    return [driver.reset(), *(driver.step() for _ in range(at))]


every_pair = pytest.mark.parametrize(
    ("players", "swap"), list(itertools.product(TABLE_SIZES, ["unseen", "picks"]))
)


@every_pair
@pytest.mark.parametrize("make", DRIVERS)
@pytest.mark.parametrize(
    ("reward", "kind"), [("win", "choices"), ("score", "history"), ("margin", "history")]
)
def test_views_observations_rewards_and_infos(make, reward, kind, players, swap):
    *matches, at = twins(players, swap)
    one, other = (make(match, reward=reward, observation=kind) for match in matches)
    for seats, other_seats in zip(play_to(one, at), play_to(other, at), strict=True):
        assert seats[0].frozen() == other_seats[0].frozen()
    assert one.view() == other.view()
    assert not np.array_equal(one.state(), other.state())


@every_pair
@pytest.mark.parametrize("name", ["random", "greedy", "heuristic"])
def test_picks_of_policies(name, players, swap):
    *matches, at = twins(players, swap)
    policy, picks = cascade_env.load_policy(name), []
    for driver in map(Batch, matches):
        play_to(driver, at)
        picks.append(policy(driver.view()[[0] * 20], np.random.default_rng(0)))
    assert np.array_equal(*picks)


def renderings(make, players, swap, **options):
    *matches, at = twins(players, swap)
    for match in matches:
        driver = make(match, **options)
        play_to(driver, at)
        yield driver.render()


@every_pair
@pytest.mark.parametrize("make", ADAPTERS)
def test_private_text(make, players, swap):
    assert len(set(renderings(make, players, swap, render_mode="ansi", render_seat=0))) == 1
    assert len(set(renderings(make, players, swap, render_mode="ansi"))) == 2


@pytest.mark.parametrize("swap", ["unseen", "picks"])
def test_private_pictures(swap):
    pytest.importorskip("PIL", reason="pictures need the render extra")
    assert np.array_equal(*renderings(AEC, 5, swap, render_mode="rgb_array", render_seat=0))
    assert not np.array_equal(*renderings(AEC, 5, swap, render_mode="rgb_array"))


def test_a_passed_hand_is_shown_as_it_was_last_seen():
    match = Match.random(0)
    seen = play_to(Batch(match), 3)[-1][0]
    passed = seen.observation[cascade_env.observation_sections()["passed"]].reshape(5, 52)
    assert passed[2].tolist() == reference.plane(match.deals[0][0][1:])
    assert passed.sum(axis=1).tolist() == [10, 11, 12, 0, 0]
    assert [len(hand) for hand in match.hands(0, 3)] == [10] * 4


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_pending_picks_change_nothing_for_later_seats(players):
    driver = AEC(Match.random(0, players), render_mode="ansi", render_seat=players - 1)
    env, rng = driver.env, random.Random(0)
    driver.reset()

    def channels(seat):
        views = [env.view(agent) for agent in env.agents[seat:]]
        return frozen(driver.seats()[seat:]), views, env.render(), env.state().tobytes()

    for _ in driver.turns:
        before = [channels(seat) for seat in range(players)]
        for seat in range(players):
            assert channels(seat) == before[seat]
            env.step(rng.choice(np.flatnonzero(env.last()[0]["action_mask"])))
