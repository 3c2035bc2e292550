"""The Makefile's set-up, with a stand-in for Python that writes down its calls."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from places import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
STAND_IN = """#!/bin/sh
echo "$*" >> calls
case "$*" in
  -V) echo Python {version};;
  -c*) exec {python} -c "import sys; sys.version_info = ({parts}); $2";;
  "-m venv"*) rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python; touch .venv/bin/pip;;
  "-m pip show"*) exit 1;;
esac
"""


@pytest.fixture
def make(tmp_path):
    (tmp_path / "tests").mkdir()
    for name in "Makefile", "pyproject.toml", "constraints.txt", "tests/requirements-jaxmarl.txt":
        shutil.copy(ROOT / name, tmp_path / name)

    def run(version, *arguments, target=".venv/has-train"):
        python, calls = tmp_path / "python", tmp_path / "calls"
        parts = version.replace(".", ",")
        python.write_text(STAND_IN.format(version=version, parts=parts, python=sys.executable))
        python.chmod(0o755)
        calls.write_text("")
        command = ["make", target, f"PYTHON={python}", *arguments]
        settings = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        return done, re.findall("-m pip install.*", calls.read_text())

    return run


def test_only_the_stated_pythons_get_a_venv(make, tmp_path):
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert stated == ">=3.11,<3.15"
    for version in "3.10.9", "3.15.0":
        done, installs = make(version)
        assert done.returncode and f"Python {version}" in done.stderr and "PYTHON=" in done.stderr
        assert not installs and not (tmp_path / ".venv").exists()
    assert len(make("3.14.1")[1]) == 1
    done, installs = make("3.10.9")  # the .venv is good, whatever PYTHON is
    assert done.returncode == 0 and not installs


def test_a_venv_that_an_old_python_left_is_replaced(make, tmp_path):
    make("3.9.2")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    shutil.copy(tmp_path / "python", tmp_path / ".venv/bin")
    (tmp_path / ".venv/bin/pip").touch()
    assert make("3.11.0")[1] and "3.11.0" in (tmp_path / ".venv/bin/python").read_text()


def test_the_large_download_is_announced_or_avoided(make):
    done, installs = make("3.11.0", "TORCH=gpu")
    assert done.returncode and "TORCH=cpu" in done.stderr and not installs
    done, installs = make("3.11.0")
    assert ("3 GB" in done.stdout) == (sys.platform == "linux") and "--quiet" not in installs[0]
    done, installs = make("3.11.0", "TORCH=cpu", target=".venv/has-all")
    assert "3 GB" not in done.stdout
    assert ["/whl/cpu" in call for call in installs] == [True, False, False]
