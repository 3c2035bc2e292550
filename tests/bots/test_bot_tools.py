"""The scripts that made the bots' weights still run, and write what the bots read."""

import json
from importlib import import_module

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env.bots.heuristic import WEIGHTS_FILE
from cascade_env.bots.search.styles import FITTED_FILE
from places import ROOT

TOOLS = ROOT / "tools"


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return _run


def _run(script, *arguments):
    result = CliRunner().invoke(import_module(script).main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output


def test_tuning_the_heuristic(run, tmp_path):
    out = tmp_path / "weights.json"
    run("tune_heuristic", "--out", out, "--players", 5, "--updates", 2, "--pairs", 64)
    tuned, shipped = (json.loads(file.read_text())["5"] for file in (out, WEIGHTS_FILE))
    assert {g: list(terms) for g, terms in tuned.items()} == {
        g: list(t) for g, t in shipped.items()
    }
    assert all(np.isfinite(list(terms.values())).all() for terms in tuned.values())
    assert tuned["spades"]["hoped"] != [0, 0]


def test_fitting_the_styles(run, tmp_path):
    out = tmp_path / "styles.npz"
    run("fit_styles", "--out", out, "--games", 100, "--steps", 3)
    with np.load(out) as fitted, np.load(FITTED_FILE) as shipped:
        assert list(fitted) == list(shipped)
        for players, logits in fitted.items():
            assert (logits.shape, logits.dtype) == (shipped[players].shape, np.int8)
            assert logits.any()
