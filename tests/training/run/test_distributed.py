"""Two ranks on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from cascade_training import load_recipe
from places import ROOT

pytest.importorskip("sb3_contrib")

from cascade_training import resume, train
from cascade_training.algorithms.ranks import interface_towards
from cascade_training.run.folder import RunFolder

SCRIPT = ROOT / "training" / "train.py"
SETTINGS = {
    "steps": "150000",
    "rollout": "2048",
    "minibatch": "512",
    "hidden": "64",
    "bots": "random,greedy",
    "snapshot_every": "30000",
    "eval_against": "random",
    "eval_every": "50000",
    "eval_deals": "2000",
}
# The real command, after which each rank notes what it held.
PROBE = """
import atexit, hashlib, json, os, runpy
from cascade_training.algorithms.learner import Learner
update, seen = Learner.train, {}
def noting(model):
    if os.environ["RANK"] == "0":  # as a callback would
        model.learning_rate = 0.005
    update(model)
    weights = b"".join(array.tobytes() for array in model.policy.tensors().values())
    seen.update(weights=hashlib.sha256(weights).hexdigest(), odds=model.league.odds())
    seen.update(piles=model.env.tables.batch.history(0)[0][0])
Learner.train = noting
atexit.register(lambda: json.dump(seen, open(f"rank{os.environ['RANK']}.json", "w")))
runpy.run_path(%r, run_name="__main__")
"""


def flags(settings):
    return [
        part for key, value in settings.items() for part in (f"--{key.replace('_', '-')}", value)
    ]


@pytest.fixture
def torchrun():
    jobs = []

    def start(folder, port, *arguments):
        address = ["--master-addr", "127.0.0.1", "--master-port", port, "--local-addr", "127.0.0.1"]
        command = [sys.executable, "-m", "torch.distributed.run", *address, *arguments]
        loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        jobs.append(
            subprocess.Popen(list(map(str, command)), cwd=folder, env=os.environ | loopback)
        )
        return jobs[-1]

    yield start
    for job in jobs:
        job.terminate()
        job.wait()


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.mark.slow
def test_two_nodes_resume_deal_apart_hold_equal_weights_and_learn_like_one(tmp_path, torchrun):
    (tmp_path / "probe.py").write_text(PROBE % str(SCRIPT))
    nodes, port, jobs = [tmp_path / "a", tmp_path / "b"], free_port(), []
    train(load_recipe(**SETTINGS), nodes[0] / "run", pause_at=1)
    for rank, node in enumerate(nodes):
        node.mkdir(exist_ok=True)
        place = ["--nnodes", 2, "--node-rank", rank, "--nproc-per-node", 1]
        jobs.append(torchrun(node, port, *place, tmp_path / "probe.py", "--resume", "run"))
    alone = train(load_recipe(**SETTINGS), tmp_path / "alone")
    assert [job.wait(300) for job in jobs] == [0, 0]
    first, second = (json.loads((n / f"rank{r}.json").read_text()) for r, n in enumerate(nodes))
    assert (first["weights"], first["odds"]) == (second["weights"], second["odds"])
    assert not set(first["piles"]) & set(second["piles"])
    assert not (nodes[1] / "run").exists()
    together = RunFolder(nodes[0] / "run").load(alone.recipe).progress
    assert together.steps == pytest.approx(alone.steps, rel=0.03)
    assert together.metrics[-1]["worst"] > max(0.55, alone.metrics[-1]["worst"] - 0.08)


@pytest.mark.slow
def test_a_killed_rank_ends_the_job_with_an_error_and_it_resumes_with_own_code(tmp_path, torchrun):
    run, two = tmp_path / "run", ["--nproc-per-node", 2, SCRIPT]
    own = {key: value for key, value in SETTINGS.items() if key != "hidden"} | {"steps": "1000M"}
    own["network"] = f"{ROOT}/tests/training/own_code.py:Noisy"
    own["loss"] = f"{ROOT}/examples/own_loss.py:GuessPiles"
    job = torchrun(tmp_path, free_port(), *two, *flags(own), "--out", run)
    while job.poll() is None and len(list(run.glob("snapshots/step*"))) < 2:
        time.sleep(0.05)
    ranks = {child.environ().get("RANK"): child for child in psutil.Process(job.pid).children()}
    ranks["1"].kill()
    assert job.wait(120) != 0
    recipe = load_recipe(run / "recipe.toml")
    saved = RunFolder(run).load(recipe).progress.steps
    assert saved > 0
    assert resume(run, steps=saved + 4000).finished
    assert RunFolder(run).load(recipe).progress.steps >= saved + 4000
    assert (run / "final.safetensors").exists()


def test_gloo_gets_the_interface_that_leads_to_the_first_node(monkeypatch):
    assert interface_towards("127.0.0.1") is None
    monkeypatch.setattr(socket.socket, "getsockname", lambda _: ("10.1.2.3", 5))
    cards = {"lo": "127.0.0.1", "eth0": "10.9.9.9", "ib0": "10.1.2.3"}
    listed = {name: [SimpleNamespace(address=address)] for name, address in cards.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)
    assert interface_towards("127.0.0.1") == "ib0"
