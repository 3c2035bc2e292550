"""What a seat can tell of the others' picks, and the "choices" that are counted from it."""

from itertools import permutations, product

import numpy as np
import pytest

from cascade_env import BatchEnv, Position, encode, feature_sections, observation_sections
from cascade_env.engine import _shown
from cascade_env.errors import InputError
from cascade_env.game.cards import cards_in
from recorded import random_batch

AT = observation_sections("choices")


def twins_of(batch):
    """The picks of every round that seat 0 cannot tell from this one, by trying all orders."""
    view, players = batch.view(0), batch.num_players
    orders = [permutations(cards_in(pile)) for pile in view.past_piles[0, 0, 1:]]
    picks = np.array(list(product([view.past_picks[0, 0]], *orders))).transpose(2, 0, 1)
    games = BatchEnv.from_position(
        Position(batch.rules, picks, np.zeros((picks.shape[1], players), int))
    )
    seen = games.view(0)
    alike = (seen.past_hands == view.past_hands).all((1, 2))
    alike &= (seen.past_table_picks == view.past_table_picks).all((1, 2, 3))
    return games.position()[alike]


@pytest.mark.parametrize("face_up", [False, True])
@pytest.mark.parametrize(("players", "size"), [(2, 5), (3, 4), (4, 4), (5, 3), (6, 2), (4, 1)])
def test_a_pick_is_deduced_just_where_all_twin_games_agree(players, size, face_up):
    deck = np.random.default_rng(size).permutation(52)[: players * size + 1].tolist()
    batch = random_batch(players, deck=deck, face_up=face_up, seed=players)
    twins = twins_of(batch)
    first = twins.picks[:, 0]
    wanted = np.where((twins.picks == first[:, None]).all(1), first, -1)
    assert np.array_equal(batch.view(0).deduced_picks, wanted[None, None])
    assert (wanted < 0).any() == (not face_up and players > 2 and size > 1)
    seen = BatchEnv.from_position(twins, observation="choices").observe()[0][:, 0]
    assert (seen == batch.view(0).observe("choices")).all()


@pytest.mark.parametrize("face_up", [False, True])
def test_only_finished_rounds_count_and_without_past_blanks_them(face_up):
    view = random_batch(4, 30, games=3, rounds=3, face_up=face_up).view(1)
    assert view.earlier(12).deduced_picks.shape == (3, 0, 13, 4)
    assert np.array_equal(view.deduced_picks[..., 0], view.past_picks)
    assert np.array_equal(view[1].earlier(13).deduced_picks, view.deduced_picks[1:2, :1])
    last = view.observe("choices")[:, AT["last_picks"]].reshape(3, 17, 6)
    assert np.array_equal(last[:, :13, :4], view.deduced_picks[:, -1] + 1)
    blank = view.without_past()
    assert (blank.deduced_picks == -1).all() and blank.deduced_picks.shape == (3, 2, 13, 4)
    assert not blank.observe("choices")[:, AT["last_piles"].start : AT["preferences"].stop].any()


def test_each_round_is_deduced_once_however_long_the_match(monkeypatch):
    deduce, calls = _shown.deduce, []
    monkeypatch.setattr(_shown, "deduce", lambda *known: calls.append(1) or deduce(*known))
    batch, rng = BatchEnv(2, 6, rounds=9, observation="choices"), np.random.default_rng(0)
    batch.reset(0)
    while not batch.done:
        step = batch.step(batch.random_picks(rng))
        assert np.array_equal(batch.view(2).observe("choices"), step.observation[:, 2])
    assert len(calls) == 2 * 9  # for the batch, and for the seat's views


def test_a_face_down_network_is_given_no_pick_that_only_a_face_up_game_shows():
    up, down = (random_batch(4, 15, games=3, rounds=2, face_up=f).view(0) for f in (True, False))
    blind, sighted = (encode(up, observation="choices", face_up=f).features for f in (False, None))
    assert np.array_equal(blind, encode(down, observation="choices").features)
    assert not np.array_equal(blind, sighted[:, : blind.shape[1]])


def test_the_features_are_the_earliness_of_picks_and_the_log_odds_of_preferences():
    view, at = random_batch(4, 27, rounds=3).view(0), feature_sections("cards", "choices")
    features = encode(view, "cards", "choices").features[0]
    wanted = np.zeros((6, 52))
    for turn, place in np.argwhere(view.deduced_picks[0, -1] >= 0):
        wanted[place, view.deduced_picks[0, -1, turn, place]] = 1 - turn / 13
    np.testing.assert_allclose(features[at["last_picks"]], wanted.ravel(), atol=1e-6)
    counts = 1.0 + view.observe("choices")[0, AT["preferences"]].reshape(5, 8, 8)
    odds = counts / np.where(np.eye(8), 1, counts.mT)
    np.testing.assert_allclose(features[at["preferences"]], np.log(odds).ravel() / 4, atol=1e-6)


def test_encode_names_what_is_wrong():
    view = random_batch(4, 1).view(0)
    for cause, arguments in ("View", [view.observe()]), ("encoder", [view, "memory"]):
        with pytest.raises(InputError, match=cause):
            encode(*arguments)
    with pytest.raises(InputError, match="face down"):
        encode(view, face_up=True)
