"""The tables of the rules and environment pages say what the code does."""

import ast
import inspect
import itertools
import re

import gymnasium
import pytest

import cascade_env
from cascade_env.envs.single import CascadeEnv
from cascade_env.envs.vector import CascadeVectorEnv
from cascade_env.game.layouts import LAYOUTS, STATE_LAYOUT
from cascade_env.game.rules import MAX_PLAYERS, MAX_ROUNDS, MIN_PLAYERS
from places import ROOT
from reference import TABLE_SIZES

DOCS = ROOT / "docs"


def table(page, header):
    """The cells of the table whose header starts so, without their backticks."""
    text = (DOCS / page).read_text(encoding="utf-8").replace("`", "")
    (block,) = (block for block in text.split("\n\n") if block.startswith(header))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()[2:]]


def numbers(cell):
    return [int(number) for number in re.findall(r"-?\d+", cell)]


def described(section, places):
    place = places[section.name]
    return [f"{place.start}:{place.stop}", " x ".join(map(str, section.shape))]


def test_hand_sizes():
    rules = map(cascade_env.Rules, TABLE_SIZES)
    expected = [[str(r.num_players), str(r.hand_size), str(r.kitty_size)] for r in rules]
    assert table("rules.md", "| Players") == expected


def test_diamond_examples():
    rows = table("rules.md", "| Counts")
    assert len(rows) == 7
    for counts, points, _ in rows:
        diamonds = iter(range(13, 22))
        piles = [list(itertools.islice(diamonds, count)) for count in numbers(counts)]
        assert cascade_env.score(piles) == numbers(points)


def test_specs():
    text = " ".join((DOCS / "environment.md").read_text(encoding="utf-8").split())
    env = cascade_env.parallel_env()
    kinds = re.search(r"The kinds (.*?) have (.*?) features", text)
    sizes = dict(zip(re.findall(r'"(\w+)"', kinds[1]), numbers(kinds[2]), strict=True))
    for kind in LAYOUTS:
        space = gymnasium.make("Cascade-v0", observation=kind).observation_space
        assert space["observation"].shape == (sizes[kind],)
    assert f"The table size, from {MIN_PLAYERS} to {MAX_PLAYERS}" in text
    assert f"Rounds in a match, up to {MAX_ROUNDS}." in text
    assert f"The space is `{env.action_space('player_0')}`" in text
    ids = re.findall(r"`(\w\w)` is (\d+)", text)
    assert len(ids) == 3 and all(cascade_env.parse_card(name) == int(card) for name, card in ids)


@pytest.mark.parametrize(
    ("maker", "places"),
    [
        (cascade_env.parallel_env, {"all", "PettingZoo"}),
        (cascade_env.env, {"all", "PettingZoo"}),
        (CascadeEnv, {"all", "Gymnasium"}),
        (CascadeVectorEnv, {"all", "Gymnasium", "vector"}),
        (cascade_env.BatchEnv, {"all", "BatchEnv"}),
    ],
)
def test_options(maker, places):
    documented = {
        name: ast.literal_eval(default)
        for name, default, where, _ in table("environment.md", "| Option")
        if places & set(where.split(", "))
    }
    parameters = inspect.signature(maker.__init__).parameters
    assert documented == {name: p.default for name, p in parameters.items() if name != "self"}


def test_observation_sections():
    places = cascade_env.observation_sections("history") | cascade_env.observation_sections(
        "choices"
    )
    expected = [
        [
            section.name,
            next(kind for kind, layout in LAYOUTS.items() if section in layout),
            *described(section, places),
            f"{section.low} to {section.high}",
        ]
        for section in dict.fromkeys(LAYOUTS["history"] + LAYOUTS["choices"])
    ]
    assert [row[:5] for row in table("environment.md", "| Section | First kind")] == expected


def test_state_sections():
    places = cascade_env.state_sections()
    expected = [[section.name, *described(section, places)] for section in STATE_LAYOUT]
    assert table("environment.md", "| Section | Entries") == expected
    assert cascade_env.parallel_env().state_space.shape == (numbers(expected[-1][1])[1],)
