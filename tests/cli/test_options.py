"""What every command does with an option that it would have to ignore."""

import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from cascade_env.agents.shipped import agent_path
from cascade_env.cli import COMMANDS, main
from cascade_env.errors import InputError


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cascade(line):
    return CliRunner().invoke(main, shlex.split(line))


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_drops_a_value_for_a_later_one(name):
    for option in main.get_command(None, name).params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            run = cascade(f"{name} {option.opts[0]} 1 {option.opts[-1]}=2")
            assert run.exit_code == 2 and "Give it once" in run.stderr, option.name
            assert option.opts[0] in run.stderr


def test_a_switch_is_not_given_both_ways_but_a_list_and_a_plain_flag_repeat():
    assert "Give it once" in cascade("train --face-up --no-face-up").stderr
    line = "arena random --among random --players 3 --players 4 --deals 1 --json --json --workers 1"
    assert cascade(line).exit_code == 0
    assert "No such option" in cascade("arena --amongst a --amongst b").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arena greedy random --latex a.tex --csv ./a.tex", "same file"),
        ("arena greedy random --records a.html --report a.html", "same file"),
        ("arena mine.html random --report mine.html", "this command reads"),
        ("arena greedy --among pool.toml --csv link.csv", "this command reads"),
        ("arena --table a=mine.html,random,random,random --csv mine.html", "this command reads"),
        ("arena greedy random --records ''", "is empty"),
        ("arena greedy --benchmark 1 --scenario ''", "A scenario"),
        ("collect mine.html random random random --out mine.html --overwrite", "command reads"),
        ("collect pool.toml random --out pool.toml --overwrite", "this command reads"),
        ("exploit mine.html --out mine.html", "this command reads"),
        ("fit mine.html --out ./mine.html --overwrite", "this command reads"),
        ("study methods --out here --curves here/curves.png", "same file"),
        ("study methods --out a.tex --latex a.tex", "same file"),
        ("study methods --curves ''", "is empty"),
        ("play --agent ''", "Unknown policy"),
    ],
)
def test_an_output_replaces_no_input_and_no_other_output(line, message):
    if line.startswith(("fit", "study")):
        pytest.importorskip("sb3_contrib")
    shutil.copy(agent_path("ppo-v0", 4), "mine.html")
    Path("pool.toml").write_text('members = [{ policy = "random" }]')
    Path("link.csv").hardlink_to("pool.toml")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = cascade(line)
    assert run.exit_code and message in run.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("arena greedy random", "cascade_env.arena.cross_play"),
        ("collect greedy random", "cascade_env.datasets.collecting.collect"),
        ("exploit greedy", "cascade_env.cli.exploit_bounds.exploit_by_search"),
        ("exploit search", "cascade_training.exploit_by_imitation"),
        ("study methods", "cascade_training.study"),
    ],
)
def test_only_the_flag_vouches_for_a_language_model(line, function, monkeypatch):
    def spy(*_, continue_unchecked=False, **__):
        raise InputError(f"Vouched: {continue_unchecked}")

    if function.startswith("cascade_training"):
        pytest.importorskip("sb3_contrib")
    monkeypatch.setattr(function, spy)
    assert "Vouched: False" in cascade(line).stderr
    assert "Vouched: True" in cascade(f"{line} --continue-unchecked").stderr
