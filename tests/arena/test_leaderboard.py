"""The leaderboard page against the committed cards, and a card against its command."""

import json
import runpy
import shlex

import pytest
from click.testing import CliRunner

from cascade_env.cli import main
from places import ROOT

TOOL = runpy.run_path(str(ROOT / "tools/leaderboard.py"))


def test_the_page_shows_the_committed_cards():
    page = TOOL["PAGE"].read_text("utf-8")
    assert TOOL["page"]() == page, "Run python tools/leaderboard.py"
    assert all(f"cards/{file.name})" in page for file in TOOL["CARDS"].iterdir())


@pytest.mark.slow
def test_part_of_a_card_repeats():
    card = json.loads((TOOL["CARDS"] / "ppo-v0.json").read_bytes())
    part = "--scenario strangers --players 3 --workers 1 --json"
    run = CliRunner().invoke(main, shlex.split(f"{card['setup']['command']} {part}")[1:])
    found, kept = (
        c["scenarios"]["strangers"]["by_size"]["3"] for c in (json.loads(run.stdout), card)
    )
    assert found == pytest.approx(kept, abs=0.003)  # networks round differently on other CPUs
