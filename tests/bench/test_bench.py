import json
import os
import subprocess
import sys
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


def test_the_part_players_leaves_the_table_size_in_the_json(monkeypatch):
    figure = timing.Figure.of("a pick", "us", [1.0])
    monkeypatch.setattr("cascade_env.bench.searching.players", lambda settings: [figure])
    result = CliRunner().invoke(main, ["bench", "players", "--players=5", "--json"])
    report = json.loads(result.stdout)
    assert report["num_players"] == 5 and report["players"][0]["name"] == "a pick"


def test_long_matches_are_timed_with_the_seed(monkeypatch):
    from cascade_env.bench import growth, suite

    seeds = []
    for name in "table", "single", "vector":
        monkeypatch.setattr(workloads, name, lambda *args, rounds: seeds.append(args[-1]) or int)
    monkeypatch.setattr(growth, "find_spec", lambda _: None)
    monkeypatch.setattr(growth, "duration", lambda _: 1.0)
    growth.matches(suite.Settings(seed=7, repeats=1))
    assert seeds == [7] * 10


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


@pytest.mark.parametrize("trouble", [MemoryError("full"), KeyboardInterrupt()], ids=repr)
def test_a_device_keeps_the_figures_that_it_got(trouble, monkeypatch):
    pytest.importorskip("jax.numpy")
    from cascade_env.bench import device

    def engine(games, players):
        if games == 2:
            raise trouble
        return lambda: games

    def wrong(settings):
        yield "mlp", lambda: device._require_close(1, 2, "Outputs")
        yield "gru", lambda: [5.0]

    patches = {"_CPU_GAMES": (1, 2, 3), "_GAMES": (1, 2, 3), "jax_engine": engine, "_torch": wrong}
    for name, value in (patches | {"_check_jax": lambda *_: None}).items():
        monkeypatch.setattr(device, name, value)
    monkeypatch.setitem(sys.modules, "optax", None)
    result = CliRunner().invoke(main, ["bench", "device", "--seconds=0", "--repeats=1", "--json"])
    report = json.loads(result.stdout)
    names = [one["name"].split(", ")[-1] for one in report["device"]]
    assert result.exit_code == 1
    if isinstance(trouble, KeyboardInterrupt):
        assert names == ["1 games"] and report["error"] == "KeyboardInterrupt"
    else:
        assert names == ["1 games", "3 games", "gru"]
        assert "2 games: MemoryError: full\nmlp: Outputs differ" in report["error"]
        assert report["error"] in result.stderr and "JAX example needs" in result.stderr


@pytest.mark.slow
def test_three_devices_are_timed_and_told_from_one():
    pytest.importorskip("optax")
    script = """
import sys
from cascade_env.bench import device, suite
sys.modules["sb3_contrib"], device._CPU_GAMES = None, (2,)
for figure in device.device(suite.Settings(players=3, seconds=0, repeats=1)):
    print(figure.name)
"""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    run = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True
    )
    names = ["JAX engine on 1 of 3 x cpu, 2 games", "JAX example on 3 of 3 x cpu"]
    assert run.stdout.splitlines() == names, run.stderr
