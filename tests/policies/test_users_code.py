"""Each file of a user's code plays with its own modules, and is recorded with them."""

import importlib
import pickle
import sys
import textwrap
from pathlib import Path

import pytest

from cascade_env import Population, Spec, arena, load_policy
from cascade_env.errors import InputError
from cascade_env.policies.population import load_opponent

#: Ways in which an agent's file reaches the `TEAM` of its own folder.
LAYOUTS = {
    "neighbour": {"agent.py": "from brain import TEAM\nact = lambda: TEAM", "brain.py": None},
    "when called": {
        "agent.py": "def act():\n import brain\n return brain.team()",
        "brain.py": "def team():\n from utils import TEAM\n return TEAM",
        "utils.py": None,
    },
    "package": {
        "agent.py": "import nets\nact = nets.team",
        "nets/__init__.py": "def team():\n from . import mlp\n return mlp.TEAM",
        "nets/mlp.py": None,
    },
    "package without __init__": {
        "agent.py": "from layers.mlp import TEAM\nact = lambda: TEAM",
        "layers/mlp.py": None,
    },
    "folder put on sys.path": {
        "agent.py": """
            import pathlib, sys
            sys.path.insert(0, str(pathlib.Path(__file__).parent / "src"))
            from model import TEAM
            act = lambda: TEAM
        """,
        "src/model.py": None,
    },
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__spec__", None)):
            del sys.modules[name]


def write(team, files):
    for name, source in files.items():
        (path := Path(team, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source or f"TEAM = {team!r}"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_folders_each_get_their_own_modules(layout):
    teams = "ours", "theirs", "others"
    for team in teams:
        write(team, LAYOUTS[layout])
    policies = [load_policy(f"{team}/agent.py:act") for team in teams]
    assert tuple(policy() for policy in policies * 2) == teams * 2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_digests_cover_every_module_and_an_edit_is_imported_afresh(layout):
    write("one", LAYOUTS[layout])
    spec = Spec.parse("one/agent.py:act")
    before = spec.digests([4])
    assert set(before) == {f"one/{name}" for name in LAYOUTS[layout]}
    assert load_policy(spec)() == "one" and spec.digests([4]) == before
    last = list(LAYOUTS[layout])[-1]
    write("one", {last: "TEAM = 'two'"})
    assert [name for name, new in spec.digests([4]).items() if new != before[name]] == [
        f"one/{last}"
    ]
    assert load_policy(spec)() == "two"


def test_a_module_in_the_current_folder_is_recorded_with_its_neighbours():
    write(".", {"mine/__init__.py": " ", "mine/bot.py": "import numpy, extra\nact = len"})
    write(".", {"extra.py": None})
    assert set(Spec.parse("mine.bot:act").digests([4])) == {"mine.bot", "extra.py"}


def test_the_programs_own_module_is_shared_with_its_folder_only(folder):
    for team in "ours", "theirs":
        write(team, LAYOUTS["neighbour"])
    sys.path.insert(0, str(folder / "ours"))
    sys.modules.pop("brain", None)  # another test's
    brain = importlib.import_module("brain")
    brain.TEAM = "set by the program"
    assert load_policy("theirs/agent.py:act")() == "theirs"
    assert load_policy("ours/agent.py:act")() == "set by the program"
    assert sys.modules["brain"] is brain


def test_a_library_wins_over_a_neighbour_of_its_name():
    write("a", {"agent.py": "import numpy, random\nact = lambda: (numpy.pi, random.Random)"})
    write("a", {"numpy.py": None, "random.py": None})
    assert load_policy("a/agent.py:act")()[0] > 3


def test_a_pickle_of_a_neighbours_class_opens_with_that_class():
    for team in "ours", "theirs":
        source = f"class Net:\n team = {team!r}\n def __call__(self): ..."
        write(team, {"model.py": source})
        write(team, {"agent.py": r"import pickle; act = pickle.loads(b'cmodel\nNet\n)R.')"})
    ours, theirs = (load_policy(f"{team}/agent.py:act") for team in ("ours", "theirs"))
    assert (ours.team, theirs.team) == ("ours", "theirs")
    assert pickle.loads(pickle.dumps(ours)).team == "ours"


@pytest.mark.filterwarnings("ignore:.*cannot be copied")
@pytest.mark.parametrize("given", [str, load_policy])
def test_workers_play_each_entrants_own_code(given):
    for team, end in ("low", "argmax(1)"), ("high", "cumsum(1).argmax(1)"):
        bot = "import taste\nclass Bot:\n def __call__(self, view, rng): return taste.pick(view)"
        write(team, {"agent.py": "from brain import Bot", "brain.py": bot})
        write(team, {"taste.py": f"pick = lambda view: view.action_mask.{end}"})
    lineup = [given(f"{team}/agent.py:Bot") for team in ("low", "high", "high")]
    here, there = (arena.play_table(lineup, deals=101, workers=n).entrants[0] for n in (1, 2))
    assert here.score == there.score and here.win_share.mean != pytest.approx(1 / 3)


def test_a_module_that_exits_is_named():
    write(".", {"script.py": "raise SystemExit(0)"})
    with pytest.raises(InputError, match=r"script\.py:act: the module exits"):
        load_policy("script.py:act")


def test_a_file_can_hold_a_population():
    write(".", {"pool.py": "import cascade_env\nPOOL = cascade_env.Population(['greedy', 'ppo'])"})
    assert load_opponent("pool.py:POOL").names == ("greedy", "ppo")
    assert Population("mine=pool.py:POOL").name == "mine"
    assert set(Spec.parse("pool.py:POOL").digests([3])) == {"pool.py", "ppo-v0-3p.safetensors"}
    assert load_policy("guided:rivals=pool.py:POOL:heuristic").models[0][0] == "greedy"
    with pytest.raises(InputError, match="is a population, and one policy is needed"):
        load_policy("pool.py:POOL")
