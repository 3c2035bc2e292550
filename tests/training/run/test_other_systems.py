"""Threads, daemon processes, disks without locks, and what other devices need."""

import errno
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cascade_env.errors import InputError
from cascade_training import Recipe, load_recipe

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")

from stable_baselines3.common.callbacks import ConvertCallback

from cascade_training import resume, train
from cascade_training.algorithms.learner import Learner
from cascade_training.algorithms.thinning import thin
from cascade_training.isolation import isolated
from cascade_training.networks import devices

TINY = Recipe(steps=2000, rollout=520, hidden=(8,), bots=(), eval_against=("random",), eval_deals=2)


def final(run):
    return (run.folder / "final.safetensors").read_bytes()


def noise(batch):
    return (batch.logits * torch.randn_like(batch.logits)).mean()


def test_runs_in_threads_end_as_they_do_alone(tmp_path):
    recipe, both = replace(TINY, loss=[noise], minibatch=50), threading.Barrier(2)

    class InStep(ConvertCallback):
        def _on_rollout_end(self):
            both.wait(60)

    def trial(seed):
        return final(
            train(replace(recipe, seed=seed), tmp_path / f"{seed}", callbacks=InStep(None))
        )

    alone = [final(train(replace(recipe, seed=seed), tmp_path / f"a{seed}")) for seed in (0, 1)]
    before = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(trial, (0, 1))) == alone
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.slow
def test_a_daemon_process_trains(tmp_path):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        there = pool.apply(train, (TINY, tmp_path / "there"))
    assert final(there) == final(train(TINY, tmp_path / "here"))


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_still_keeps_a_second_run_out(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    def intrude(*_):
        with pytest.raises(InputError, match=r"Another run.*delete .*\.lock-held"):
            resume(tmp_path)
        return False

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert not train(TINY, tmp_path, callbacks=ConvertCallback(intrude)).finished
    assert resume(tmp_path).finished


class Averaging(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros((), dtype=torch.bfloat16))
        self.scale = torch.nn.Parameter(torch.ones((), dtype=torch.bfloat16))

    def forward(self, batch):
        self.mean += batch.reward.abs().mean()
        return (self.scale * batch.value - self.mean.item()).square().mean()


def test_bfloat16_state_is_saved_exactly(tmp_path):
    recipe = replace(TINY, loss=[Averaging])
    train(recipe, tmp_path / "paused", pause_at=1000)
    assert final(resume(tmp_path / "paused", loss=[Averaging])) == final(
        train(recipe, tmp_path / "a")
    )


@pytest.mark.parametrize(("feature", "used"), [("avx2", "float32"), ("amx-bf16", "bfloat16")])
def test_shipped_recipes_use_bfloat16_only_where_the_processor_has_it(monkeypatch, feature, used):
    def losses(precision):
        (model := Learner(replace(TINY, precision=precision, epochs=2), {})).update()
        return model.losses

    monkeypatch.setattr(devices, "get_host_cpu_features", lambda: {feature: True, "bf16": False})
    monkeypatch.setattr(
        "cascade_training.algorithms.ranks.has_bfloat16", devices.has_bfloat16.__wrapped__
    )
    assert losses(load_recipe("strangers").precision) == losses(used)
    assert losses("float32") != losses("bfloat16")


@pytest.mark.filterwarnings("ignore:.*CUDA")
def test_bfloat16_on_a_gpu_keeps_cudnn_from_computing_in_float16(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee")  # how torch switches TF32 off
    for name, enabled in ("bfloat16", False), ("float32", True):
        with devices.in_precision(name, torch.device("cuda")):
            assert torch.backends.cudnn.enabled == enabled
        assert torch.backends.cudnn.enabled


def test_a_devices_own_generator_is_seeded_and_put_back(monkeypatch):
    states = ["the user's"]
    backend = SimpleNamespace(
        get_rng_state=lambda _: states[-1],
        set_rng_state=lambda state, _: states.append(state),
        manual_seed=states.append,
    )
    monkeypatch.setattr(torch, "get_device_module", {torch.device("mps"): backend}.get)
    with isolated(7 << 65, device=torch.device("mps")):
        assert states[-1] == 7
    assert states[-1] == "the user's"


def test_thinning_makes_float64_only_on_the_cpu():
    """MPS has none."""

    class OnDevice(torch.Tensor):
        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def double(self):
            raise TypeError("no float64 here")

    steps = dict.fromkeys(["old_log_prob", "advantage"], -torch.ones(8, 1).as_subclass(OnDevice))
    assert thin(steps, 0.5, np.random.default_rng(0))["weight"].dtype == torch.float32
