"""Labels, arguments and options in specs, and the traits that policies declare."""

import hashlib
import itertools
import json
import re
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from arena_helpers import save_checkpoint
from cascade_env import Rules, Spec, Traits, arena, load_policy
from cascade_env.bots import BOTS
from cascade_env.cli import main
from cascade_env.engine.policy import check_rules, traits_of
from cascade_env.errors import CheckpointError, InputError
from cascade_env.policies import policy_name
from cascade_env.policies.spec import split_specs

SOURCE = """
class Bot:
    def __init__(self, **arguments):
        self.arguments = arguments

    def __call__(self, view, rng):
        return view.action_mask.argmax(axis=1)

def make(depth):
    return Bot(depth=depth)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "bot.py").write_text(SOURCE)
    return tmp_path


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" mine = Greedy ", ("mine", "bot", "greedy", {})),
        ("search:Samples=8", ("search:Samples=8", "bot", "search", {"samples": 8})),
        ("quick one=search:samples=8", ("quick one", "bot", "search", {"samples": 8})),
        ("a=PPO:argmax", ("a", "agent", "ppo", {"argmax": True})),
        ("a=r/lr=1/x.safetensors", ("a", "checkpoint", "r/lr=1/x.safetensors", {})),
        (
            "r/lr=1/x.safetensors",
            ("r/lr=1/x.safetensors", "checkpoint", "r/lr=1/x.safetensors", {}),
        ),
        (
            r"a=C:\x.safetensors:Any-Size:argmax",
            ("a", "checkpoint", r"C:\x.safetensors", {"argmax": True, "any_size": True}),
        ),
        ("a=sb3:model.zip", ("a", "sb3", "model.zip", {})),
        ("a=bot.py:argmax", ("a", "code", "bot.py", {})),
        (
            r"a=C:\b.py:Bot:w=D:\w.safetensors",
            ("a", "code", r"C:\b.py", {"w": r"D:\w.safetensors"}),
        ),
    ],
)
def test_a_spec_knows_its_label_source_and_options(text, parts):
    spec = Spec.parse(text)
    assert (spec.label, spec.kind, spec.source, spec.options) == parts
    assert policy_name(text) == policy_name(spec) == spec.label


def test_a_folder_with_an_equals_sign_is_no_label(folder):
    path = save_checkpoint("lr=0.1/final.safetensors")
    assert policy_name(path) == load_policy(path).name == path


def test_arguments_reach_a_class_or_a_function_as_they_are_typed():
    policy = load_policy("bot.py:Bot:n=3:Rate=-1e-2,on=TRUE, name = a b:off=none:code='007'")
    assert policy.arguments == dict(n=3, Rate=-0.01, on=True, name="a b", off=None, code="007")
    assert load_policy("bot.py:make:depth=2").arguments == {"depth": 2}
    with pytest.raises(InputError, match=r"with these arguments.*unexpected keyword.*width"):
        load_policy("bot.py:make:width=2")


@pytest.mark.parametrize(
    "specs",
    [
        ["greedy", "a=random", "b=search:samples=8", "c=ppo"],
        ["guided:worlds=8,options=3:heuristic", "b=guided:depth=1:ppo", "c=greedy", "greedy"],
        ["bot.py:Bot:n=1,rate=0.5,w=w.npz", "b=bot.py:Bot:n=2", "c=x.safetensors", "greedy"],
    ],
)
def test_lists_split_between_specs_only(specs):
    assert split_specs(",".join(specs)) == specs


def test_labels_and_the_hashes_of_arguments_reach_every_output(folder):
    save_checkpoint("runs/a/final.safetensors")
    (folder / "w.npz").write_bytes(b"weights")
    table = "mine=runs/a/final.safetensors,yours=bot.py:Bot:w=w.npz,n=3,mine=greedy,random"
    files = ["--csv", "games.csv", "--report", "page.html", "--records", "games"]
    run = CliRunner().invoke(main, ["arena", "--table", table, "--deals", "2", "--json", *files])
    result = json.loads(run.stdout)
    names = ["mine", "yours", "mine#2", "random"]
    assert [entrant["name"] for entrant in result["entrants"]] == names
    rows = (folder / "games.csv").read_text().splitlines()[1:5]
    assert [row.split(",")[5] for row in rows] == names
    assert '<th scope="col">yours</th>' in (folder / "page.html").read_text(encoding="utf-8")
    assert json.loads(min((folder / "games").iterdir()).read_text())["players"] == names
    assert table in result["setup"]["command"]
    mine, yours = (entrant["sha256"] for entrant in result["setup"]["entrants"][:2])
    assert list(mine) == ["runs/a/final.safetensors"]
    assert list(yours) == ["bot.py", "w.npz"]
    assert yours["w.npz"] == hashlib.sha256(b"weights").hexdigest()


def test_a_checkpoint_plays_another_table_size_only_when_asked():
    path = save_checkpoint("four.safetensors")
    with pytest.raises(CheckpointError, match="add :any-size"):
        arena.play_table([path, "random", "random"], deals=2)
    result = arena.play_table([f"{path}:any-size", "random", "random"], deals=2)
    assert result.entrants[0].deals == 2 and list(result.setup.entrants[0].sha256) == [path]
    with pytest.raises(CheckpointError, match="full deck"):
        load_policy(f"{path}:any-size").check_rules(Rules(3, deck="small"))


def test_a_shipped_agent_plays_shorter_hands_only_when_asked():
    with pytest.raises(CheckpointError, match="add :any-size"):
        arena.play_table(["ppo-v1", "random", "random"], deals=2, max_hand=5)
    result = arena.play_table(["ppo-v1:any-size", "random", "random"], deals=2, max_hand=5)
    assert result.entrants[0].deals == 2


def test_a_name_does_not_pass_for_a_policy_that_can_play():
    with pytest.raises(InputError, match="load_policy"):
        check_rules("ppo-v1", Rules(2))


def test_traits_are_declared_and_never_inherited():
    class Child(BOTS["greedy"]):
        pass

    def function(view, rng): ...

    assert all(traits_of(load_policy(name)).mixes_seats for name in BOTS)
    assert traits_of(Child()) == traits_of(function) == Traits()
    function.traits = Traits(searches=True)
    assert traits_of(function).searches


@pytest.mark.parametrize("mixes", [False, True])
def test_the_trainer_mixes_seats_only_for_a_policy_that_allows_it(mixes):
    pytest.importorskip("sb3_contrib")
    from cascade_training import SelfPlayVecEnv

    sizes = []

    def policy(view, rng):
        sizes.append(len(view))
        return view.action_mask.argmax(axis=1)

    policy.traits = Traits(mixes_seats=mixes)
    env = SelfPlayVecEnv(1, 4, opponents=[policy], mixed_share=1.0, learners=1)
    env.step(np.argmax(env.reset()["action_mask"], axis=1))
    assert sizes == ([3] if mixes else [1, 1, 1])


@pytest.mark.parametrize("path", ["a=b:c.safetensors", "guided", "runs/exp:a:lr=0.1/bot.py"])
def test_a_file_that_exists_is_never_taken_for_a_label_or_options(path, folder):
    save_checkpoint(path)
    if path.endswith(".py"):
        (folder / path).write_text(SOURCE)
    assert Spec.parse(path + (":Bot" if path.endswith(".py") else ":argmax")).source == path


def test_a_missing_checkpoint_names_what_was_read_as_its_label():
    with pytest.raises(CheckpointError, match=r"0\.2/f.safetensors, with 'lr' read as its label"):
        load_policy("lr=0.2/f.safetensors")


@pytest.mark.parametrize(
    "rivals",
    [
        "Runs/A.safetensors",
        r"c:\Runs\a.safetensors",
        "heuristic",
        "pool.py:POOL",
        r"population:greedy+D:\b.safetensors*2",
    ],
)
def test_a_search_keeps_its_rivals_as_they_were_typed(rivals):
    text = f"Guided:Worlds=8:rivals={rivals},depth=1:ppo-v1"
    spec = Spec.parse(text)
    assert spec.options == {"worlds": 8, "rivals": rivals, "depth": 1}
    assert spec.source.text == "ppo-v1"
    assert split_specs(f"{text},greedy") == [text, "greedy"]


@pytest.mark.parametrize("name", ["lr=0.1,Batch=32", "a+b", "12:30", "x:y=1", "Upper Case"])
def test_no_form_cuts_the_path_of_a_file_that_exists(name):
    path = save_checkpoint(f"runs/{name}/final.safetensors")
    specs = [
        path,
        f"bot.py:Bot:weights={path}:n=1",
        f"guided:rivals={path}:greedy",
        f"population:{path}*2+greedy",
    ]
    assert split_specs(",".join(specs)) == specs
    assert all(path in Spec.parse(text).files([4]) for text in specs)


def test_quotes_and_drives_stay_inside_an_argument():
    text = r"bot.py:Bot:a='x,y=1':weights=C:\w.npz"
    assert split_specs(f"{text},greedy") == [text, "greedy"]
    assert load_policy(text).arguments == {"a": "x,y=1", "weights": r"C:\w.npz"}


@pytest.mark.parametrize(
    "text",
    [
        "mine=greedy",
        "guided:heuristic",
        "population:greedy",
        "population:greedy+random",
        "ppo-v1:clubs=1:aces=2",
        "bot.py:Bot:a=x/y,b=x/y",
        "guided:rivals=greedy,depth=1:ppo-v1",
    ],
)
def test_no_folder_changes_what_a_spec_means(text, folder):
    def reading():
        return (spec := Spec.parse(text)), spec.label, split_specs(f"{text},random")

    before = reading()
    marks = [0, *(mark.end() for mark in re.finditer("[:=+,]", f"{text},random,"))]
    for start, end in itertools.combinations(marks, 2):
        if not (path := folder / f"{text},random"[start : end - 1]).exists():
            path.mkdir(parents=True)
    sys.path.insert(0, str(folder))
    assert reading() == before


def test_a_path_with_marks_keeps_its_options_and_can_be_a_pattern():
    path = save_checkpoint("lr=0.1,a+b/final.safetensors")
    spec = Spec.parse(f"{path}:argmax:clubs=1:aces=2")
    assert (spec.label, spec.base.source) == (spec.text, path)
    members = Spec.parse("population:lr=0.1,a+b/*.safetensors*2+greedy").members
    assert [member.text for member in members] == [path, "greedy"]


def test_one_walk_reaches_files_and_code_at_any_depth(folder):
    path = save_checkpoint("a.safetensors")
    spec = Spec.parse(f"population:greedy+guided:rivals={path}:bot.py:Bot")
    kinds = ["bot", "code", "checkpoint", "guided", "population"]
    assert [one.kind for one in spec.walk()] == kinds
    assert list(spec.files([4])) == list(spec.digests([4])) == ["bot.py", path]
    assert spec.runs_code and not spec.loads_alike
    plain = Spec.parse("population:greedy+adaptive-v1")
    assert plain.loads_alike and not plain.runs_code
