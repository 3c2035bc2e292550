"""A population's file: what it may name, where its paths start, and that it reads back."""

import json
from pathlib import Path

import pytest

from arena_helpers import save_checkpoint
from cascade_env import Population, Spec, parallel_env
from cascade_env._support import toml_files
from cascade_env.errors import InputError
from cascade_env.integrations import with_opponents


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(path, policy):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"members = [{{ policy = {json.dumps(policy)} }}]")
    return path


def own_files(spec):
    """Those in the test's folder."""
    files = (file.resolve() for file in Spec.parse(spec).files([4]).values())
    return {file.relative_to(Path.cwd()).as_posix() for file in files if Path.cwd() in file.parents}


@pytest.mark.parametrize(
    "policy",
    [
        "evil.py:act",
        "sb3:model.zip",
        "guided:evil.py:act",
        "population:evil.py:act+greedy",
        "guided:rivals=evil.py:act:ppo-v1",
        "guided:rivals=population:greedy+evil.py:act:ppo-v1",
        "guided:population:evil.py:act",
        "guided:rivals=inner.toml:ppo-v1",
    ],
)
def test_it_runs_no_code(policy):
    Path("evil.py").write_text("open('ran', 'w')")
    write("inner.toml", "guided:evil.py:act")
    with pytest.raises(InputError, match="may not run"):
        Population(write("pool.toml", policy))
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["a.safetensors", "lr=1,x+y/a.safetensors", "weights"])
@pytest.mark.parametrize(
    "policy",
    [
        "{}",
        "mine={}:argmax",
        "{}:temperature=2:clubs=1",
        "guided:{}",
        "Guided:worlds=8:{}:clubs=1",
        "guided:rivals={},depth=1:greedy",
        "guided:rivals=population:greedy+{}*2:greedy",
        "guided:rivals=more/inner.toml:greedy",
    ],
)
def test_its_paths_start_at_its_own_folder_and_survive_saving(policy, name):
    save_checkpoint(name)
    wanted = {save_checkpoint(f"pool/{name}")}
    write("pool/more/inner.toml", f"../{name}:aces=1")
    pool = Population(write("pool/pool.toml", policy.format(name)))
    assert own_files(pool) == wanted
    pool.save("other/deep/copy.toml")
    assert own_files("other/deep/copy.toml") == wanted


def test_a_missing_checkpoint_is_not_taken_from_the_current_folder():
    save_checkpoint("a.safetensors")
    with pytest.raises(InputError, match=r"pool/a\.safetensors"):
        Population(write("pool/pool.toml", "a.safetensors:clubs=1"))


@pytest.mark.parametrize(
    "policy", ["a.toml", "guided:rivals=a.toml:ppo", "guided:rivals=b.toml:ppo"]
)
def test_a_file_that_names_itself_is_refused(policy):
    write("pool/b.toml", "guided:rivals=../pool/a.toml:ppo")
    with pytest.raises(InputError, match=r"a\.toml names itself"):
        Population(write("pool/a.toml", policy))


def test_a_long_chain_of_files_is_refused():
    for number in range(20):
        write(f"{number}.toml", f"guided:rivals={number + 1}.toml:ppo")
    with pytest.raises(InputError, match="over 8 files deep"):
        Population("0.toml")


@pytest.mark.parametrize(
    "name", ["team/strong", "a=b", "x:y,z", "a+b*2", " wide ", "", "é\r\n\"'''", "v" + ".1" * 40]
)
def test_any_name_reads_back(name):
    members = [Spec.parse(text).labelled(name) for text in ("ppo-v1", "greedy:clubs=1")]
    Population(members).save("one.toml")
    Population("one.toml").save("two.toml")
    again = Population("two.toml")
    assert again.spec.members == tuple(members) and again.names == (name, f"{name}#2")
    text = Population(list(again.spec.members)).spec.text
    assert text is None or Population(text).names == again.names


def test_what_would_not_read_back_is_not_written(monkeypatch):
    write("pool.toml", "greedy")
    before = Path("pool.toml").read_bytes()
    with pytest.raises(InputError, match="names itself"):
        Population(["guided:rivals=pool.toml:ppo"]).save("pool.toml")
    with pytest.raises(InputError, match="not Unicode"):
        Population(["\udcff=greedy"]).save("pool.toml")
    save_checkpoint("other/random")
    with pytest.raises(InputError, match="another policy"):
        Population(["random"]).save("other/pool.toml")
    monkeypatch.setattr(toml_files, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        Population(["greedy"] * 10).save("pool.toml")
    assert Path("pool.toml").read_bytes() == before and not Path("other/pool.toml").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("members = " + "[" * 5000, "not valid TOML"),
        ("members = " + "7" * 9000, "not valid TOML"),
        ("a" + ".'b'" * 40 + " = 1", "32 dots"),
        ("members = [{ policy = 'greedy', Policy = 'random' }]", "given twice"),
        ("format_version = 2", "Upgrade"),
    ],
    ids=["nested", "number", "dots", "twice", "version"],
)
def test_a_bad_file_is_refused_by_name(text, message):
    Path("pool.toml").write_text(text)
    with pytest.raises(InputError, match=rf"pool\.toml.*{message}"):
        Population("pool.toml")


def test_a_files_path_fills_the_other_seats_as_its_text_does(tmp_path):
    Population(["greedy", "random"]).save(path := tmp_path / "pool.toml")
    assert with_opponents(parallel_env(), path).possible_agents == ["player_0"]
