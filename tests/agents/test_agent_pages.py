"""The pages of the shipped agents, against their JSON and its commands."""

import json
import shlex
from importlib import import_module

import pytest
from click.testing import CliRunner

from cascade_env.cli import main
from places import ROOT


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module("agent_pages")


def test_the_results_pages_match_their_json(tool):
    filled = import_module("pages").filled
    for page, blocks in tool.blocks_by_page().items():
        assert filled(page, blocks) == page.read_text("utf-8"), "Run python tools/agent_pages.py."


@pytest.mark.parametrize(("agent", "row"), [("ppo-v1", "among-greedy"), ("ppo-v0", "spades-alone")])
def test_a_stored_row_is_what_its_command_gives(agent, row, tool):
    stored = tool.stored("strength")["agents"][agent][row]
    run = CliRunner().invoke(main, shlex.split(f"{stored['command']} --workers 1 --json")[1:])
    for size, found in json.loads(run.stdout)["results"][0]["by_size"].items():
        assert found == pytest.approx(stored[size], abs=0.005)  # networks round by their CPU
