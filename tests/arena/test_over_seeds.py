"""A study's folder in the arena."""

import json
import math
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import t

from arena_helpers import save_checkpoint
from cascade_env import arena
from cascade_env.agents.shipped import shipped_files
from cascade_env.arena import playing, seeds
from cascade_env.cli import main
from cascade_env.errors import InputError

#: Shipped networks stand in for the runs.
RUNS = {"[a]_&": ["base", "young", "aces"], "b": ["values", "mixed", "hearts"]}
QUICK = {"deals": 12, "num_players": 4, "workers": 1}


@pytest.fixture
def folder(tmp_path):
    figure = {"mean": 1, "low": 0, "high": 2}
    variant = {"times_par": {}, "score": figure, "nash_conv": None, "chance_to_beat": {}}
    head = {"format": "cascade-study", "format_version": 1, "seeds": [0, 1, 2], "deals": 2}
    results = head | {"variants": dict.fromkeys(RUNS, variant)}
    (tmp_path / "results.json").write_text(json.dumps(results))
    for name, members in RUNS.items():
        for seed, member in enumerate(members):
            (place := tmp_path / seeds.folder_name(name) / f"seed-{seed}").mkdir(parents=True)
            shutil.copy(shipped_files()[f"train-v1-{member}"], place / "final.safetensors")
        (place.parent / "budget.json").write_text("{}")
    return tmp_path


def test_each_figure_is_the_mean_of_the_seeds_with_both_kinds_of_luck(folder):
    found = arena.benchmark(folder, version=2, among="train-v2", **QUICK)
    alone = [
        arena.benchmark([f"train-v1-{one}" for one in pair], version=2, among="train-v2", **QUICK)
        for pair in zip(*RUNS.values(), strict=True)
    ]
    assert [one.name for one in found.results] == list(RUNS)
    for figure in lambda r: r.results[0].overall, lambda r: r.differences[0].by_size[4]:
        means, _, highs = np.transpose([list(vars(figure(one)).values()) for one in alone])
        student = t.ppf(0.975, 2) * means.std(ddof=1) / math.sqrt(3)
        assert figure(found).mean == pytest.approx(means.mean())
        reach = figure(found).high - figure(found).mean
        assert reach == pytest.approx(math.hypot(student, (highs - means).mean()))
    assert [row["b"] for row in found.by_seed.values()] == [
        r.results[1].overall.mean for r in alone
    ]
    assert arena.load(found.to_dict()) == found
    assert {"overall", "adaptation_gain", "difference"} <= set(found.to_frame().figure)
    assert "3 training seeds" in str(found)
    assert len(found.setup.entrants[1].sha256) == 3


def test_the_command_writes_every_form_and_repeats_itself(folder):
    words = ["arena", str(folder), "greedy", "--among", "heuristic", "--deals", "4", "--json"]
    files = ["--latex", str(folder / "t.tex"), "--report", str(folder / "r.html"), "--workers", "1"]
    found = json.loads(CliRunner().invoke(main, words + files).stdout)
    assert [one["name"] for one in found["results"]] == [*RUNS, "greedy"]
    again = CliRunner().invoke(main, [*found["setup"]["command"].split()[1:], "--json"])
    assert json.loads(again.stdout) == found
    assert r"{}[a]\_\&" in (table := (folder / "t.tex").read_text())
    assert table.count(r"\toprule") == table.count(r"\bottomrule") == 2
    assert r"\hline" not in table


def test_benchmark_1_takes_a_folder_too(folder):
    settings = {"version": 1, "scenarios": "strangers", **QUICK}
    found = arena.benchmark([folder], **settings).results[1].scenarios["strangers"].times_par
    alone = [arena.benchmark(f"train-v1-{one}", **settings) for one in RUNS["b"]]
    assert found.mean == pytest.approx(
        np.mean([r.scenarios["strangers"].times_par.mean for r in alone])
    )


def test_a_size_that_no_seed_plays_is_explained_once(folder):
    for path in folder.glob("*/seed-*/final.safetensors"):
        save_checkpoint(path, table_sizes=(4,))
    found = arena.compare([folder], among="greedy", **QUICK | {"num_players": None})
    assert found.results[0].unsupported[3].count("final.safetensors") == 1


def test_a_stopped_run_keeps_its_finished_seeds_and_a_changed_file_is_played_again(
    folder, monkeypatch
):
    played, play = [], playing.play_block

    def stopping(block, policies, names, *rest):
        played.append(f"{names[0]} {policies[0].name.split('seed-')[1][0]}")
        if len(played) == 3:
            raise KeyboardInterrupt
        return play(block, policies, names, *rest)

    monkeypatch.setattr(playing, "play_block", stopping)
    with pytest.raises(KeyboardInterrupt) as stop:
        arena.compare([folder], among="greedy", **QUICK)
    assert not hasattr(stop.value, "result")
    arena.compare([folder], among="greedy", **QUICK)
    shutil.copy(shipped_files()["train-v1-spades"], folder / "b/seed-0/final.safetensors")
    arena.compare([folder], among="greedy", **QUICK)
    assert [one[-1] for one in played] == list("00111220") and played[-1] == "b 0"


def test_kept_tables_answer_only_their_own_question(folder):
    settings = {"version": 2, **QUICK | {"deals": 2}}
    among = arena.benchmark([folder], among="greedy", **settings)
    beside = arena.benchmark([folder, "greedy"], **settings)
    assert beside.among == ["test-v2-familiar", "test-v2-novel"]
    assert [one.name for one in beside.results] == [*RUNS, "greedy"]
    assert arena.benchmark([folder], among="greedy", **settings) == among


def test_kept_tables_of_a_users_code_are_checked(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "rival.py").write_text(
        "import pathlib, cascade_env\ndef act(view, rng):\n"
        "    return cascade_env.load_policy(pathlib.Path('plays.txt').read_text())(view, rng)\n"
    )
    for bot in "greedy", "random":
        (folder / "plays.txt").write_text(bot)
        found, wanted = (
            arena.compare([folder], among=one, **QUICK) for one in ("rival.py:act", bot)
        )
        assert found.by_seed == wanted.by_seed


def test_what_a_folder_cannot_do_is_refused(folder):
    with pytest.raises(InputError, match="name its checkpoints"):
        arena.compare([folder], among="greedy", csv=folder / "games.csv")
    assert "no cross-play" in CliRunner().invoke(main, ["arena", str(folder), "greedy"]).output
    (folder / "results.json").unlink()
    with pytest.raises(InputError, match="unfinished"):
        arena.benchmark(folder, version=2)
