"""The built wheel: what it holds, and how it behaves away from the checkout.

`make check-install` goes further, with pip and new virtual environments.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from email.parser import BytesParser

import pytest
from packaging.requirements import Requirement

from cascade_env import __version__
from cascade_env.cli import COMMANDS
from places import FIXTURES, ROOT
from reference import TABLE_SIZES

DIST_INFO = f"cascade_env-{__version__}.dist-info"
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
#: Runs the command, then adds a line that says where the package is and which libraries loaded.
CASCADE = """
import json, sys, cascade_env.cli
cascade_env.cli.main(standalone_mode=False)
print(json.dumps([cascade_env.__file__, sorted({"torch", "numba"} & sys.modules.keys())]))
"""
#: Makes the libraries of all extras look as if they were not installed.
CORE_ONLY = """
import sys
from importlib.machinery import PathFinder
HIDDEN = '''torch stable_baselines3 sb3_contrib tensorboard distributed pandas matplotlib PIL pygame
    moviepy pyspiel open_spiel torchrl tensordict tianshou onnx onnxruntime onnxscript
    jax'''.split()
class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in HIDDEN else super().find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def set_writable(folder, writable):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if writable else 0o555)


@pytest.fixture
def installed(wheel, tmp_path):
    """Runs Python on the wheel, unpacked into a folder that it really cannot write to."""
    site = tmp_path / "site"
    wheel.extractall(site)
    # Permission bits bind root only once it has given up the capability to override them.
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    prefix = unprivileged if is_root and shutil.which("setpriv") else []

    def python(script, *arguments, home):
        settings = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        settings |= {"PYTHONPATH": str(site), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
        command = [*prefix, sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=site, env=settings, capture_output=True, text=True)

    set_writable(site, False)
    try:
        if "PermissionError" not in python("open('cascade_env/new', 'w')", home=site).stderr:
            pytest.skip("This user cannot be kept from writing to a folder.")
        yield python
    finally:
        set_writable(site, True)


def test_the_wheel_claims_no_generic_name(wheel):
    tops = {name.partition("/")[0] for name in wheel.namelist()}
    assert tops == {"cascade_env", "cascade_training", DIST_INFO}
    assert b"cascade = cascade_env.cli:main" in wheel.read(f"{DIST_INFO}/entry_points.txt")


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("cascade_env", "cascade_env"),
        ("checkpoints", "cascade_env/agents"),
        ("training/cascade_training", "cascade_training"),
        ("training/recipes", "cascade_training/recipes"),
        ("training/studies", "cascade_training/studies"),
    ],
)
def test_the_wheel_holds_all_code_and_data(wheel, source, target):
    files = [path.relative_to(ROOT / source) for path in (ROOT / source).rglob("*.*")]
    expected = {
        f"{target}/{path.as_posix()}"
        for path in files
        if "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert expected
    assert expected - set(wheel.namelist()) == set()


def test_the_wheel_is_typed_has_every_agent_and_no_caches(wheel):
    names = set(wheel.namelist())
    assert {"cascade_env/py.typed", "cascade_training/py.typed"} <= names
    assert "cascade_env/bench/jax_ppo.py" in names
    for agent in "ppo-v0", "ppo-v1", "ppo-v2":
        assert {f"cascade_env/agents/{agent}-{size}p.safetensors" for size in TABLE_SIZES} <= names
    assert [name for name in names if "__pycache__" in name] == []


def test_the_core_asks_for_no_torch_and_admits_rllibs_gymnasium(wheel):
    metadata = BytesParser().parsebytes(wheel.read(f"{DIST_INFO}/METADATA"))
    requirements = map(Requirement, metadata.get_all("Requires-Dist"))
    core = {one.name: one.specifier for one in requirements if one.marker is None}
    assert not core.keys() & {"torch", "stable-baselines3", "sb3-contrib", "torchrl", "tianshou"}
    assert "1.2.2" in core["gymnasium"]


@pytest.mark.slow
def test_a_read_only_install_plays_without_torch_and_compiles_once(installed, tmp_path):
    page, records = tmp_path / "arena.html", tmp_path / "records"
    arena = ["arena", "ppo", "greedy", "--deals", "20", "--workers", "1", "--json"]
    first = installed(CASCADE, *arena, "--report", page, "--records", records, home=tmp_path)
    second = installed(CASCADE, *arena, home=tmp_path)
    for run in first, second:
        assert run.returncode == 0, run.stderr
        *result, last = run.stdout.splitlines()
        assert json.loads(last) == [str(tmp_path / "site/cascade_env/__init__.py"), ["numba"]]
        assert json.loads("".join(result))["matrix"][0][1] > 1 / 4
    assert ["compiling" in run.stderr for run in (first, second)] == [True, False]
    assert "box-sizing" in page.read_text(encoding="utf-8")  # from page.css
    assert list(records.rglob("*.json"))


def test_it_works_where_no_folder_is_writable_and_finds_its_recipes(installed, tmp_path):
    script = """
import cascade_env, cascade_training
print(cascade_training.__file__, cascade_training.load_recipe("default").players)
print(*cascade_env.score([["2S", "3S"], ["KC", "AC"], ["2D", "2H"]]))
"""
    run = installed(script, home=tmp_path / "site")
    package = tmp_path / "site/cascade_training/__init__.py"
    assert run.stdout.splitlines() == [f"{package} 4", "-1 4 10"], run.stderr


def test_help_loads_neither_numba_nor_torch():
    run = subprocess.run([sys.executable, "-c", CASCADE, "--help"], capture_output=True, text=True)
    *text, last = run.stdout.splitlines()
    assert json.loads(last)[1] == []
    assert re.findall(r"^  (\w+)  ", "\n".join(text), re.MULTILINE) == list(COMMANDS)


def test_a_missing_extra_says_what_to_install_and_writes_nothing(tmp_path):
    uses = {
        "main(['train'])": "train",
        "main(['exploit', 'greedy', '--learned'])": "train",
        "cascade_env.load_policy('sb3:model.zip')": "train",
        "from cascade_training import SelfPlayVecEnv": "train",
        "from cascade_env.integrations import TorchPolicy": "train",
        "from cascade_env.integrations import TianshouPPO": "tianshou",
        "env = cascade_env.env(render_mode='rgb_array'); env.reset(); env.render()": "render",
        "import cascade_env.envs.openspiel": "openspiel",
        "import cascade_env.jax": "jax",
        f"cascade_env.load_policy('{FIXTURES}/run-v2/best.safetensors')": "onnx",
    }
    script = f"""{CORE_ONLY}
import click, functools, cascade_env.cli
main = functools.partial(cascade_env.cli.main, standalone_mode=False)
for use in {list(uses)}:
    try:
        exec(use)
    except (cascade_env.errors.MissingExtraError, click.ClickException) as error:
        print(error)
"""
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r'pip install "\.\[(\w+)\]"', run.stdout) == list(uses.values()), run.stderr
    assert set(uses.values()) <= EXTRAS.keys()
    assert list(tmp_path.iterdir()) == []


def test_every_dependency_has_a_lowest_version_to_test():
    tool = runpy.run_path(str(ROOT / "tools/check_lowest.py"))
    assert tool["lowest"]("numpy<3,>=1.26") == "numpy==1.26"
    assert {"numba", "pytest"} <= {Requirement(pin).name for pin in tool["pins"]()}
    with pytest.raises(SystemExit, match="lower bound"):
        tool["lowest"]("numpy<3")
