import json
from functools import partial

import pytest
from click.testing import CliRunner

from cascade_env.bench import timing, workloads
from cascade_env.cli import main


def test_ratios_are_taken_within_a_lap(monkeypatch):
    rates = iter([10, 1, 2, 1, 300, 100])
    monkeypatch.setattr(timing, "rate", lambda work, seconds: next(rates))
    a, b, ratio = timing.race({"a": int, "b": int}, [("a", "b")], 0, 3)
    assert (a.median, b.median) == (10, 1)
    assert (ratio.low, ratio.median, ratio.high) == (2, 3, 10)


def test_workloads_count_decisions():
    assert workloads.batch(5, 3, 0)() == workloads.fill(5, 3)() == 5 * 51
    assert workloads.parallel(6, 0)() == 48
    for mode in "sync", "vector_entry_point":
        assert workloads.vector(2, 5, 0, mode)() == 20


@pytest.mark.parametrize(
    "parts",
    [
        [],
        pytest.param(
            ["positions", "matches", "search", "networks", "train"], marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
def test_bench_reports_each_part(parts, monkeypatch):
    if parts:
        pytest.importorskip("sb3_contrib")
        from cascade_env.bench import growth, searching, training

        small = {"hidden": [8], "minibatch": 64, "eval_deals": 2}
        monkeypatch.setattr(training, "load_recipe", partial(training.load_recipe, **small))
        monkeypatch.setattr(searching, "_GAMES", 1)
        monkeypatch.setattr(growth, "SHORT", 1)
        monkeypatch.setattr(growth, "LONG", 2)
    result = CliRunner().invoke(main, ["bench", *parts, "--seconds=0", "--repeats=1", "--json"])
    report = json.loads(result.stdout)
    for part in parts or ["engine", "envs", "startup", "memory"]:
        assert report[part][0]["median"] > 0


@pytest.mark.slow
def test_a_device_is_checked_before_it_is_timed(monkeypatch):
    pytest.importorskip("optax")
    pytest.importorskip("sb3_contrib")
    from cascade_env.bench import device

    monkeypatch.setattr(device, "_CPU_GAMES", (8,))
    words = ["bench", "device", "--seconds=0.001", "--repeats=1", "--json"]
    figures = json.loads(CliRunner().invoke(main, words).stdout)["device"]
    assert len(figures) >= 5 and all(one["median"] > 0 for one in figures)
    monkeypatch.setattr(device, "BatchEnv", partial(device.BatchEnv, reward="score"))
    assert "differ from those on the CPU" in CliRunner().invoke(main, words).stderr
