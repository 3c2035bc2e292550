"""`cascade study`: its file, its runs and its folder."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from click.testing import CliRunner

from cascade_env.arena import load, play_table
from cascade_env.cli import main
from cascade_env.errors import InputError
from places import ROOT

pytest.importorskip("sb3_contrib")

from cascade_training import load_recipe, study
from cascade_training.studies import running
from cascade_training.studies.plan import load_plan

BASE = """
[base]
players = 3
deck = "tiny"
steps = 600
rollout = 300
hidden = [8]
bots = ["random"]
eval_against = ["random"]
eval_deals = 10
"""
STUDY = f"""
seeds = [0, 1]
against = ["random"]
deals = 20
nash_conv = true
{BASE}
[variants.plain]

[variants."a|b"]
algorithm = "dmc"
"""
LOSS = "import scale\ndef term(batch):\n    return scale.BY * batch.value.mean()\n"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares the test the start of workers."""
    monkeypatch.setattr(running, "check_workers", lambda workers: 0)


def run(top, variants="[variants.a]\n", base=BASE):
    Path("s.toml").write_text(f"against = ['random']\ndeals = 20\n{top}\n{base}\n{variants}")
    return study("s.toml", "out")


def contents(folder, pattern="**/*.*"):
    return {path: path.read_bytes() for path in Path(folder).glob(pattern) if path.is_file()}


@pytest.mark.slow
def test_a_study_trains_judges_compares_and_continues():
    Path("mine.toml").write_text(STUDY.replace("\n", "\r\n"), "utf-8-sig")
    first = CliRunner().invoke(main, ["study", "mine.toml", "--json", "--workers", "2"])
    result, folder = json.loads(first.stdout), Path("runs/mine")
    plain, agent = result["variants"]["plain"], folder / "plain/seed-1/final.safetensors"
    table = play_table([agent, "random", "random"], deals=20, seed=1, deck="tiny", workers=1)
    assert plain["runs"][1]["times_par"]["random"] == pytest.approx(
        table.entrants[0].times_par.mean
    )
    exact = [one["nash_conv"] for one in plain["runs"]]
    assert plain["nash_conv"]["mean"] == pytest.approx(np.mean(exact))
    assert json.loads((folder / "results.json").read_text()) == result
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    before = agent.read_bytes()
    agent.unlink()
    again = CliRunner().invoke(main, ["study", "mine.toml", "--workers", "1", "--details"])
    assert agent.read_bytes() == before and r"| a\|b " in again.stdout
    assert json.loads((folder / "results.json").read_text()) == result
    assert not list(folder.glob("earlier*"))


def test_a_study_of_the_first_format_opens_whole(in_this_process):
    shutil.copytree(ROOT / "tests/fixtures/study-v1", ".", dirs_exist_ok=True)
    old = contents("folder", "results.*") | contents("folder", "curves.png")
    result = study("study.toml", "folder")
    found, loaded = result.to_dict()["variants"], load("folder/results.json")
    assert loaded.variants["plain"].score == result.summary("plain")["score"]
    assert loaded._repr_html_() == result._repr_html_() and len(repr(result)) < 100
    for name, variant in json.loads(old[Path("folder/results.json")])["variants"].items():
        assert found[name]["score"]["mean"] == pytest.approx(variant["score"]["mean"])
        for was, now in zip(variant["runs"], found[name]["runs"], strict=True):
            assert now.pop("times_par") == pytest.approx(was.pop("times_par"))
            assert now.pop("nash_conv") == pytest.approx(was.pop("nash_conv"))
            assert now == was
    for path, content in old.items():
        assert Path("folder/earlier.1", path.name).read_bytes() == content


def test_a_studys_format_chooses_its_default_recipe_and_its_runs_take_one_thread():
    for line, name in ("", "default-v1"), ("format_version = 2", "default"):
        Path("study.toml").write_text(f"{line}\n[variants.a]\n[variants.b]\nthreads = 3")
        wanted = [load_recipe(name, threads=threads) for threads in (1, 3)]
        assert list(load_plan("study.toml").recipes.values()) == wanted


def test_equal_agents_are_judged_equal_whatever_game_they_trained_on(in_this_process):
    variants = "[variants.a]\n[variants.b]\nrounds = 3\n[variants.c]\ntable_sizes = [3, 4]\n"
    result = run("seeds = [0]", variants, BASE.replace("tiny", "small") + "learning_rate = 0\n")
    assert result.runs["a"][0].by_deal == result.runs["b"][0].by_deal
    assert result.runs["a"][0].by_deal == result.runs["c"][0].by_deal
    assert result.chance_to_beat("a", "b") == 0.5 and "3 players, 1 round" in str(result)


def test_a_refused_edit_leaves_a_timed_study_as_it_was(in_this_process):
    first = run("seeds = [0]\nseconds = 1", base=BASE.replace("300", "3000")).runs["a"][0]
    files = contents("out")
    for seconds, rollout, key in (2, "3000", "seconds"), (1, "2000", "rollout"):
        with pytest.raises(InputError, match=f"variant a: .* other settings: {key} was"):
            run(f"seeds = [0]\nseconds = {seconds}", base=BASE.replace("300", rollout))
        assert contents("out") == files
    again = run("seeds = [0]\nseconds = 1", base=BASE.replace("300", "3000")).runs["a"][0]
    assert again == first and first.steps > 600


@pytest.mark.parametrize("midway", [False, True])
def test_seeds_of_edited_code_are_not_pooled(midway, in_this_process, monkeypatch):
    Path("loss.py").write_text(LOSS)
    Path("scale.py").write_text("BY = 1\n")
    variants, judge = "[variants.a]\nloss = 'loss.py:term'\n", running._results_by_deal

    def edit(*arguments):
        Path("scale.py").write_text("BY = 20\n")
        return judge(*arguments) if arguments else None

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"scale\.py has changed"):
        if midway:
            patch.setattr(running, "_results_by_deal", edit)
        else:
            run("seeds = [0]", variants)
            edit()
        run("seeds = [0, 1]" if midway else "seeds = [1]", variants)
    assert not Path("out/a/seed-1").exists()
    Path("scale.py").write_text("BY = 1\n")
    assert [one.seed for one in run("seeds = [0, 1]", variants).runs["a"]] == [0, 1]


def test_an_opponent_that_became_a_copy_of_another_file_is_refused(in_this_process):
    for name, bot in ("rival", "greedy"), ("judge", "hearts"):
        Path(f"{name}.py").write_text(
            f"import cascade_env\nact = cascade_env.load_policy('{bot}')\n"
        )
    variants = "[variants.a]\nopponents = ['rival.py:act']\neval_against = ['judge.py:act']\n"
    run("seeds = [0]", variants)
    shutil.copy("judge.py", "rival.py")
    with pytest.raises(InputError, match=r"rival\.py has changed"):
        run("seeds = [0, 1]", variants)


def test_a_shipped_init_is_the_same_from_another_installation(in_this_process):
    base = BASE.replace("hidden = [8]", "init = 'ppo-v0-base'")
    first, budget = run("seeds = [0]", base=base), Path("out/a/budget.json")
    assert str(ROOT) in budget.read_text()
    budget.write_text(budget.read_text().replace(str(ROOT), "/elsewhere"))
    assert run("seeds = [0]", base=base).runs == first.runs


@pytest.mark.filterwarnings("ignore:.*picked at random")
def test_a_judge_that_is_a_language_model_has_its_random_picks_counted(in_this_process):
    Path("lm.py").write_text(
        "from cascade_env.text import TextPolicy\np = TextPolicy(lambda all: [''] * len(all))\n"
    )
    Path("s.toml").write_text(f"against = ['lm.py:p']\nseeds = [0]\ndeals = 2\n{BASE}[variants.a]")
    result, picks = study("s.toml", "out"), 2 * 3 * 2 * 2  # deals, rotations, seats and choices
    for text in str(result), str(load("out/results.json")), Path("out/results.md").read_text():
        assert f"({picks} in all)" in text


def test_the_weights_of_the_base_apply_to_a_variants_opponents():
    variants = "[variants.a]\nopponents = ['greedy', 'faces']\n"
    variants += "[variants.b]\nopponents = ['spades', 'faces']\nopponent_weights = [1, 2]"
    Path("s.toml").write_text(f"[base]\nopponent_weights = [9, 1]\n{variants}")
    assert [one.opponent_weights for one in load_plan("s.toml").recipes.values()] == [
        (9, 1),
        (1, 2),
    ]


def test_code_that_fails_at_once_can_be_mended(in_this_process):
    Path("loss.py").write_text("def term(batch):\n    return batch.nothing\n")
    with pytest.raises(InputError, match=r"In the variant a: .*nothing"):
        run("seeds = [0]", "[variants.a]\nloss = 'loss.py:term'\n")
    assert not Path("out/a").exists()


def test_earlier_results_are_kept_when_they_change(in_this_process):
    run("seeds = [0]")
    with Path("out/results.md").open("a") as notes:
        notes.write("my notes")
    earlier = {path.name: data for path, data in contents("out", "[rc]*").items()}
    run("seeds = [0]\narena_seed = 5")
    run("seeds = [0]\narena_seed = 5")
    assert {path.name: data for path, data in contents("out", "earlier.*/*").items()} == earlier
    assert len(earlier) == 3 and not Path("out/earlier.2").exists()


@pytest.mark.parametrize("name", ["results.md", "results.json", "curves.png", "a/budget.json"])
def test_a_file_that_is_not_a_studys_is_kept(name):
    Path("out/a").mkdir(parents=True)
    Path("out", name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=f"would replace out.{name}"):
        run("seeds = [0]")
    assert Path("out", name).read_text() == '{"mine": 1}' and not Path("out/a/seed-0").exists()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "training/studies").glob("*.toml")), ids=lambda p: p.stem
)
def test_shipped_studies_load_by_name(path):
    assert load_plan(path.stem) == load_plan(path)


def test_a_base_key_needs_only_one_variant_that_reads_it():
    Path("s.toml").write_text("[base]\nkl_weight = 1\n[variants]\na = {}\nb = {algorithm = 'mmd'}")
    recipes = load_plan("s.toml").recipes
    assert [recipes[name].kl_weight for name in "ab"] == [(0.1, 0.1), (1, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [1]\n[variants.a]", "Did you mean 'seeds'"),
        ("steps = 1\n[variants.a]", "goes under [base]"),
        ("seeds = 3\n[variants.a]", "as in seeds = [0, 1, 2]"),
        ("seeds = []\n[variants.a]", "seeds must list at least 1"),
        ("deals = 1.5\n[variants.a]", "deals must be a whole number"),
        ("", "[variants.NAME]"),
        ("[variants]\nsteps = 1", "[variants.NAME]"),
        ("[variants.a]\nstepz = 1", "variant a: Unknown key"),
        ("[variants.a]\nseed = 1", "list seeds instead"),
        ("[variants.a]\nkl_weight = 1", "variant a: kl_weight has no effect"),
        ("[base]\nkl_weight = 1\n[variants.a]", "[base]: kl_weight has no effect"),
        ("[base]\nentropy = 0.3\n[variants.a]\nalgorithm = 'dmc'", "the effect of entropy"),
        ("benchmark = 1\n[base]\nplayers = 2\n[variants.a]", "In benchmark"),
        ("benchmark = 2\n[base]\nplayers = 2\n[variants.a]", "In benchmark"),
        ("seconds = 9\n[variants.a]\n[variants.b]\nsnapshot_every = 1", "which seconds sets"),
        ("[variants.a]\n[variants.b]\nplayers = 3", "b does not train for"),
        ("[variants.a]\n[variants.b]\ndeck = 'small'", "b does not train for"),
        ("[variants.a]\n[variants.A]", "differ only"),
        ("[variants.a]\nbots = ['gredy']", "Did you mean 'greedy'"),
        ("nash_conv = true\n[variants.a]", "too large"),
        ("against = ['gredy']\n[variants.a]", "Did you mean 'greedy'"),
        ("format_version = 3", "newer"),
    ],
)
def test_a_bad_study_is_named_before_anything_is_written(text, message):
    Path("s.toml").write_text(text)
    result = CliRunner().invoke(main, ["study", "s.toml", "--out", "out"])
    assert result.exit_code == 1 and message in result.stderr
    assert not Path("out").exists()


def test_one_command_goes_from_a_study_to_a_papers_table_and_curves(in_this_process):
    """The guide's study, made short."""
    guide = re.search(r"```toml\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)[1]
    plan = tomllib.loads(guide) | {"seeds": [0, 1], "deals": 4}
    plan["base"] |= {"steps": 300, "rollout": 300, "eval_deals": 5, "table_sizes": [6]}
    Path("idea.toml").write_text(tomli_w.dumps(plan))
    words = "study idea.toml --latex table.tex --curves curves.SVG --by steps --json"
    found = load(json.loads(CliRunner().invoke(main, words).stdout))
    assert found.arena.benchmark_version == 2 and len(found.arena.by_seed) == 2
    assert [one.informed for one in found.arena.results] == [False, False, True]
    assert {"score", "adaptation_gain", "difference"} <= set(found.to_frame().figure)
    assert "Adaptation gain" in Path("table.tex").read_text()
    assert "Paired differences" in Path("runs/idea/results.md").read_text()
    assert "Against valid-v2" in (picture := Path("curves.SVG").read_text())
    assert "oracle (informed)" in picture
    again = study("idea.toml", "runs/idea")
    assert again.curves("steps", "svg").decode() == picture
    assert again.curves("seconds", "pdf").startswith(b"%PDF")
    assert not list(Path("runs/idea").glob("earlier.*"))


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("benchmark = 2", "whole deck"),
        ("benchmark = 0\namong = 'greedy'", "fixed opponents"),
        ("among = 'valid-v2'", "In among"),
    ],
)
def test_a_judge_that_cannot_play_is_refused_before_training(top, cause):
    with pytest.raises(InputError, match=cause):
        run(top)
    assert not Path("out").exists()
