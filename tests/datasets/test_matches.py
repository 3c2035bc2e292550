"""Stored games as whole matches and as views, and joined with others."""

import numpy as np
import pytest

from cascade_env import BatchEnv, Games, Population, Style, collect, encode, load_policy
from cascade_env.errors import InputError
from cascade_env.styles import style_features
from recorded import random_batch

STYLED = "greedy:clubs=6:change_round=1:later_aces=3"


@pytest.fixture
def games():
    return collect(["random", STYLED, "greedy"], 5, rounds=2, max_hand=4)


@pytest.mark.parametrize("face_up", [False, True])
def test_views_and_matches_are_those_of_live_play(face_up):
    options = {"games": 3, "rounds": 2, "max_hand": 5, "face_up": face_up}
    end = random_batch(3, **options)
    games = Games(end.position(), np.zeros((3, 3), int), ["random"])
    (batch,) = games.matches(99, observation="choices", seed=1)
    assert sorted(3 * batch.game + batch.seat) == list(range(9))
    others = batch.game[:, None], (batch.seat[:, None] + [1, 2]) % 3
    for turn, picks in enumerate(games.position.picks):
        live = random_batch(3, turn, **options)
        assert games.view(1, turn) == live.view(1)
        assert end.position().earlier(turn) == live.position()
        assert random_batch(3, 9, **options).position().earlier(turn) == live.position()
        wanted = encode(live.view(batch.seat, batch.game), observation="choices")
        for name, array in wanted._asdict().items():
            assert np.array_equal(getattr(batch, name)[:, turn], array)
        made = wanted.choices[range(9), batch.action[:, turn]]
        assert ((made >> picks[batch.game, batch.seat]) & 1).all()
        assert np.array_equal(batch.rival_cards[:, turn], picks[others])
        assert np.array_equal(batch.hand_sets[:, turn], live.hands[others])
    assert games.view([0, 2, 1], 10) == end.view([0, 2, 1])


def test_matches_come_once_each_by_seed_and_by_player(games):
    def order(**options):
        return [
            (g, s) for b in games.matches(4, **options) for g, s in zip(b.game, b.seat, strict=True)
        ]

    assert order(shuffle=False) == sorted(order()) == [(g, s) for g in range(5) for s in range(3)]
    assert order(seed=1) == order(seed=1) != order(seed=2)
    assert sorted(order(players="greedy")) == [(game, 2) for game in range(5)]
    assert not list(games[:0].matches(4))
    for bad in {"encoder": "kind"}, {"observation": "choice"}, {"players": "nobody"}:
        with pytest.raises(InputError):
            games.matches(4, **bad)
    with pytest.raises(InputError, match="turn must be"):
        games.view(0, 9)


def test_styles_are_those_in_force_and_an_informed_teacher_can_be_shown_them(games):
    batch = games.matches(9, players="random")[0]
    row = Style(clubs=6, change_round=1, later_aces=3).row
    for turn in 0, 4:
        assert (batch.rival_styles[:, turn, 0] == style_features(row, 0, turn // 4)).all()
    assert not batch.rival_styles[:, :, 1].any()
    assert games.view(2, 3).styles is None
    assert (games.view(2, 3, informed=True).styles[:, 2] == row).all()
    informed = games.matches(9, players="random", informed=True)[0].features
    assert np.array_equal(informed[..., -50:-30], batch.rival_styles.reshape(5, 8, 20))


def test_a_file_gives_the_styles_that_its_names_tell_and_never_a_wrong_one(tmp_path):
    lineup = ["valid-v2", Population.generate(["greedy"], 3), "ppo-v1", f"own={STYLED}"]
    games = collect(lineup, 2, out=tmp_path / "games.safetensors")
    loaded = Games.load(tmp_path / "games.safetensors")
    assert games.names[-1] == "own" and games.styles[-1].max() == 6
    assert np.array_equal(loaded.styles[:-1], games.styles[:-1])
    assert np.isnan(loaded.styles[-1]).all()


def test_any_policy_can_label_stored_positions(games):
    for turn in range(8):
        chances = load_policy("greedy").probabilities(games.view(2, turn))
        assert chances[range(5), games.position.picks[turn, :, 2]].all()


def test_joined_games_keep_their_players_styles_and_populations(games):
    first = collect(["a=greedy:clubs=1", "random", "test-v1-young"], 2)
    second = collect(["random", "a=greedy:clubs=2", "train-v1-base"], 3)
    both = first + second
    assert both == sum([first, second]) and both.met == ("test-v1", "train-v1")
    assert both.names == ("a", "random", "test-v1-young", "a#2", "train-v1-base")
    for part, whole in (both[:2], first), (both[2:], second):
        assert BatchEnv.from_position(part.position).view(0) == whole.view(0, 17)
        assert np.array_equal(part.styles[part.players], whole.styles[whole.players])
    with pytest.raises(InputError, match="cannot join"):
        first + games


def test_a_loaded_file_and_new_games_have_the_same_players(tmp_path):
    fresh = collect(["mine=greedy:clubs=0.1", "greedy:temperature=0.3", "train-v2"], 4)
    fresh.save(tmp_path / "games.safetensors")
    loaded = Games.load(tmp_path / "games.safetensors")
    for both in loaded + fresh, fresh + loaded:
        assert both == fresh + fresh and both.names == fresh.names
        assert np.array_equal(both.styles, loaded.styles, equal_nan=True)
