"""`Games` as a value, and its file."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from cascade_env import Games, collect
from cascade_env.agents.shipped import agent_path
from cascade_env.agents.tensor_files import MAX_BYTES, read_tensors, write_tensors
from cascade_env.errors import InputError
from places import ROOT
from recorded import HOSTILE_NAMES, random_batch

FIXTURE = ROOT / "tests" / "fixtures" / "games-v1.safetensors"


@pytest.fixture
def games():
    return Games.load(FIXTURE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "games.safetensors"


def test_format_1_opens_whole_and_its_seed_gives_it_again(games, path):
    lineup = ["greedy", "population:random+clubs", "random"]
    assert games == replace(collect(lineup, 4, seed=1, rounds=2, deck="small"), met=["test-v1"])
    games.save(path)
    assert path.read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("rows", [2, -1, slice(1, 3), [3, 3, 0], [True, False] * 2, []], ids=str)
def test_a_selection_saves_and_loads(games, rows, path):
    part = games[rows]
    assert part.position == games.position[rows]
    assert part.lineup.tolist() == np.atleast_2d(games.lineup[rows]).tolist()
    assert (part.names, part.met) == (games.names, games.met)
    part.save(path)
    assert Games.load(path) == part == pickle.loads(pickle.dumps(part)) != games


def test_a_loop_over_games_ends(games):
    assert [len(game) for game in games] == [1] * 4


def test_names_stay_text(path):
    games = Games(random_batch(3).position(), [[0, 1, 2]], HOSTILE_NAMES)
    games.save(path)
    assert Games.load(path).lineup.tolist() == [HOSTILE_NAMES]
    assert repr(games).isprintable()


def test_a_four_player_game_takes_60_bytes(path):
    collect(["random"] * 4, 1000, out=path)
    assert 60_000 < path.stat().st_size < 61_000


def test_saving_replaces_nothing_unless_asked(games, path):
    games.save(path)
    games.save(path)  # a script may run twice
    with pytest.raises(InputError, match="exists"):
        games[:1].save(path)
    assert Games.load(path) == games
    games[:1].save(path, overwrite=True)
    assert len(Games.load(path)) == 1


def test_no_changed_byte_gives_other_games(games, path):
    data = FIXTURE.read_bytes()
    for place in range(0, len(data), 3):
        for damaged in data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=path.name):
                Games.load(path)


def test_other_files_are_refused(path):
    with pytest.raises(InputError, match="Check the path"):
        Games.load(path)
    with pytest.raises(InputError, match="not a Cascade games file"):
        Games.load(agent_path("ppo-v1", 4))
    path.write_bytes(pickle.dumps(Games.load(FIXTURE)))
    with pytest.raises(InputError, match="not a Cascade games file"):
        Games.load(path)
    with path.open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        Games.load(path)


def test_a_file_without_a_checksum_is_refused(path):
    tensors, about = read_tensors(FIXTURE, "games file", 1)
    del about["sha256"]
    path.write_bytes(safetensors.numpy.save(tensors, {"cascade": json.dumps(about)}))
    with pytest.raises(InputError, match="no checksum"):
        Games.load(path)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("picks", lambda picks: picks + 60, "no card"),
        ("picks", lambda picks: -picks - 1, "no card"),
        ("picks", lambda picks: picks[[0] * len(picks)], "also in another place"),
        ("picks", lambda picks: picks[:-1], "holds 0 cards"),
        ("picks", lambda picks: np.tile(picks, (2, 1, 1)), "a match has"),
        ("picks", lambda picks: picks[:, :2], "must be integers of shape"),
        ("picks", lambda picks: picks.astype(float), "must be integers"),
        ("players", lambda players: players + 3, "index the 3 names"),
        ("players", lambda players: players.astype(int) - 1, "index the 3 names"),
        ("players", lambda players: players.astype(float), "must be integers"),
        ("players", lambda players: players.ravel(), "must be integers of shape"),
        ("rules", lambda rules: rules | {"num_players": 7}, "num_players"),
        ("rules", lambda rules: rules | {"deck": None}, "cannot have happened"),
        ("rules", lambda rules: rules | {"jokers": 2}, "content is bad"),
        ("rules", lambda rules: None, "content is bad"),
        ("names", lambda names: ["a"] * 3, "distinct texts"),
        ("names", lambda names: [[1], 2, 3], "distinct texts"),
        ("met", lambda met: "test-v1", "distinct texts"),
        ("format_version", lambda version: 2, "Upgrade"),
    ],
)
def test_impossible_content_under_a_good_checksum_is_refused(key, change, message, path):
    tensors, about = read_tensors(FIXTURE, "games file", 1)
    holder = tensors if key in tensors else about
    holder[key] = change(holder[key])
    write_tensors(path, tensors, about)
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        Games.load(path)


def test_unfinished_games_are_refused():
    with pytest.raises(InputError, match="finished games"):
        Games(random_batch(3, 5).position(), [[0, 0, 0]], ["a"])
