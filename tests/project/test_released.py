"""What was released keeps working: module paths, names, arguments and pickles.

Each line of fixtures/api-v1.txt is a module of the first release, then its names, with their
parameters. Compiled helpers that only kernels call are not in it.
"""

import functools
import importlib
import inspect
import json
import pickle
import pkgutil
import subprocess
import sys

import pytest

import pickled
from cascade_env._support.former_names import HOMES
from places import FIXTURES

API = {
    line.split()[0]: line.split()[1:] for line in (FIXTURES / "api-v1.txt").read_text().splitlines()
}
PICKLES = FIXTURES / "pickles-v1"


def needing_extras(work):
    try:
        return work()
    except ImportError as error:
        missing = (error.__cause__ or error).name
        if missing is None or missing.startswith("cascade"):
            raise
        pytest.skip(f"needs {missing}")


@pytest.mark.parametrize("name", API)
def test_every_module_keeps_its_names_and_their_parameters(name):
    module = needing_extras(lambda: importlib.import_module(name))
    for entry in API[name]:
        path, _, listed = entry.rstrip(")").partition("(")
        found = needing_extras(lambda: functools.reduce(getattr, path.split("."), module))  # noqa: B023
        if listed:
            released, now = listed.split(","), inspect.signature(found).parameters
            assert [key for key in now if key in released] == released, entry
            for place, (key, parameter) in enumerate(now.items()):
                if key not in released:
                    is_rest = parameter.kind is parameter.VAR_POSITIONAL
                    assert is_rest or parameter.default is not parameter.empty, entry
                    assert place >= len(released) or parameter.kind is parameter.KEYWORD_ONLY, entry


@pytest.mark.parametrize("former", HOMES)
def test_a_former_name_is_the_very_object_in_its_home(former):
    old, new = (needing_extras(lambda n=n: resolved(n)) for n in (former, HOMES[former]))
    assert old is new or public(new).items() <= vars(old).items()


def resolved(name):
    """`resolve_name` alone would hide a missing extra."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not error.name.startswith("cascade"):
            raise
    return pkgutil.resolve_name(name)


def public(module):
    return {key: value for key, value in vars(module).items() if inspect.isclass(value)}


def test_former_modules_are_found_in_a_new_process():
    script = """
import cascade_env.bots.worlds, cascade_env
from cascade_env import scoring
from cascade_env.view import *
assert cascade_env.bots.worlds.Worlds is cascade_env.Worlds and Policy is cascade_env.Policy
assert cascade_env.rules.Rules is cascade_env.Rules and scoring.score is cascade_env.score
import cascade_env.nonesuch
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.endswith("No module named 'cascade_env.nonesuch'\n"), run.stderr


@pytest.mark.parametrize("name", pickled.ENVS)
def test_environments_pickled_by_the_first_release_play_on_as_they_did(name):
    env = needing_extras(lambda: pickle.loads((PICKLES / f"{name}.pickle").read_bytes()))
    assert pickled.play(name, env, 30) == json.loads((PICKLES / "endings.json").read_text())[name]
