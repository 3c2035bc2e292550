"""Who has met a held-out population, whatever its files are called."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cascade_env import Population, load_policy
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.shipped import shipped_files
from cascade_env.policies.provenance import populations_met
from places import FIXTURES

MEMBER = shipped_files()["test-v1-clubs"]
OLD = load_checkpoint(FIXTURES / "run-v1" / "best.safetensors")


@pytest.fixture(autouse=True)
def copy_of_a_member(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MEMBER, "copy.safetensors")


def save_old(path, **recipe):
    """A checkpoint as runs wrote them before they recorded whom they met."""
    replace(OLD, recipe=recipe).save(path)
    return Path(path)


@pytest.mark.parametrize(
    ("spec", "met"),
    [
        ("heuristic", ()),
        ("ppo-v0", ()),
        ("ppo-v1", ("train-v1",)),
        ("test-v1-young", ("test-v1",)),
        (str(shipped_files()["test-v1-base"]), ("test-v1",)),
        ("mine=copy.safetensors:argmax", ("test-v1",)),
        ("guided:ppo-v0", ("train-v1",)),
        ("guided:rivals=greedy:ppo-v0", ()),
        ("guided:copy.safetensors", ("test-v1", "train-v1")),
        ("guided:rivals=test-v1:ppo-v1", ("test-v1", "train-v1")),
    ],
)
def test_a_spec_and_its_policy_get_the_same_answer(spec, met):
    assert populations_met(spec) == populations_met(load_policy(spec)) == met


def test_a_copy_is_known_by_its_weights_alone():
    replace(load_checkpoint(MEMBER), recipe={}, met=()).save("clean.safetensors")
    assert populations_met(Population(["greedy", "clean.safetensors"])) == ("test-v1",)


def test_a_file_that_is_given_to_a_users_class_counts():
    Path("bot.py").write_text("raise SystemExit\n")
    assert populations_met("bot.py:Bot:weights=copy.safetensors") == ("test-v1",)
    assert populations_met("bot.py:Bot") == ()


def test_a_record_travels_with_the_file_and_outranks_names():
    replace(OLD, met=("test-v1",)).save("a.safetensors")
    replace(OLD, met=(), recipe={"init": "no/test-v1/final.safetensors"}).save("b.safetensors")
    assert (populations_met("a.safetensors"), populations_met("b.safetensors")) == (
        ("test-v1",),
        (),
    )


@pytest.mark.parametrize(
    "recipe",
    [
        {"opponents": ["population:greedy+TEST-V1-base*2"]},
        {"eval_against": ["test-v1"]},
        {"opponents": ["gone/test-v1-base.safetensors"]},
        {"opponents": ["population:greedy+copy.safetensors"]},
        {"init": "parent.safetensors"},
    ],
)
def test_an_old_checkpoint_is_judged_by_what_its_recipe_names(recipe):
    save_old("parent.safetensors", init="child.safetensors", bots=["copy.safetensors"])
    assert populations_met(save_old("child.safetensors", **recipe)) == ("test-v1",)


def test_an_old_checkpoint_that_names_itself_and_lost_files_met_no_one():
    recipe = {"init": "a.safetensors", "opponents": ["gone.safetensors", "gone", 7]}
    assert populations_met(save_old("a.safetensors", **recipe)) == ()


@pytest.mark.parametrize("name", ["final", "snapshots/step-000000001000"])
def test_an_old_run_is_judged_by_the_copies_in_its_folder(name):
    recipe = {"opponents": ["gone.safetensors"]}
    save_old("run/snapshots/step-000000000000.safetensors", **recipe)
    load_checkpoint(MEMBER).save("run/opponents/0.safetensors")
    assert populations_met(save_old(f"run/{name}.safetensors", **recipe)) == ("test-v1",)
    assert populations_met(save_old("run/visitor.safetensors", bots=["greedy"])) == ()


WRAPPERS = {
    "global": "inner = load_policy(NAME)\ndef act(view, rng): return inner(view, rng)",
    "attribute": "class act:\n def __init__(self): self.all = {0: [load_policy(NAME, clubs=1)]}\n"
    " def __call__(self, view, rng): return self.all[0][0](view, rng)",
    "closure": "act = (lambda inner: lambda view, rng: inner(view, rng))(load_policy(NAME))",
    "partial": "import functools\nact = functools.partial(load_policy(NAME).__call__)",
    "neighbour": "import holder\ndef act(view, rng): return holder.inner(view, rng)",
    "as it plays": "def act(view, rng): return load_policy(NAME)(view, rng)",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("name", "met"),
    [("test-v1-base", ("test-v1",)), ("copy.safetensors", ("test-v1",)), ("ppo-v0", ())],
)
def test_a_wrapper_has_met_what_it_loads_and_not_the_rest_of_its_file(
    wrapper, name, met, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    head = f"from cascade_env import load_policy\nNAME = {name!r}\n"
    head += "unused = load_policy('valid-v2-ppo')\n"
    Path("holder.py").write_text(f"{head}inner = load_policy(NAME)")
    Path("wrapper.py").write_text(head + WRAPPERS[wrapper])
    assert populations_met(load_policy("wrapper.py:act")) == met


def test_a_member_that_holds_its_own_population_is_searched_once():
    def member(view, rng):
        return pool.policies[1](view, rng)

    pool = Population([member, "test-v1-base"])
    assert populations_met(member) == ("test-v1",)


def test_a_list_of_players_has_met_what_they_have():
    assert populations_met(["ppo-v1", "copy.safetensors"]) == ("test-v1", "train-v1")
