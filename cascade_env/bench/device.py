"""`cascade bench device`: the JAX engine and the trainers, on whatever accelerator there is."""

import os
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cascade_env._support.files import shipped_folder
from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, Workload, rate
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.bits import to_planes
from cascade_env.errors import CascadeError, plain, require
from cascade_env.game.packing import unpack
from cascade_env.policies import load_policy

_EXAMPLE = "jax_ppo.py"
#: Games in a batch of the JAX engine, on a CPU and on an accelerator.
_CPU_GAMES, _GAMES = (256, 1024), (4096, 32_768, 131_072, 524_288)
#: A seat's outputs of two calls, with room to work in, and the memory of a device that tells none.
_BYTES_PER_SEAT, _USUAL_BYTES = 16_000, 4 << 30

#: Each figure's name, and the function that gives its rates.
Timings = Iterator[tuple[str, Callable[[], list[float]]]]


def device(settings: Settings) -> Iterator[Figure]:
    """Check that the device gives the CPU's results, and then time it.

    What fails does not stop the rest. The error comes after the last figure.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs room too
    parts = {"JAX": _jax, "torch": _torch}
    if not (find_spec("jax") or find_spec("sb3_contrib")):
        require("jax", "jax", "Timing a device")
    failures: list[str] = []
    for library, timings in parts.items():
        with _noting(failures, library):
            for name, rates in timings(settings):
                with _noting(failures, name):
                    yield Figure.of(name, "/s", rates())
    if failures:
        raise CascadeError("\n".join(["Some figures are missing.", *failures]))


@contextmanager
def _noting(failures: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, CascadeError) else f"{type(error).__name__}: "
        failures.append(f"{what}: {kind}{plain(error)}")


def _has(module: str, extra: str, what: str) -> bool:
    if not (found := bool(find_spec(module))):
        print(f"Timing {what} needs the '{extra}' extra, so it is left out.", file=sys.stderr)
    return found


def scanned(reset: Callable, turn: Callable, games: int, players: int) -> Workload:
    """Eight turns of any JAX game in one call. `turn(games, key)` gives what to write out too."""
    import jax

    def body(carry: Any, _: None) -> Any:
        key, own = jax.random.split(carry[1])
        game, written = turn(carry[0], own)
        return (game, key), written

    turns, key = jax.jit(lambda carry: jax.lax.scan(body, carry, length=8)), jax.random.PRNGKey(0)
    carry = jax.jit(jax.vmap(reset))(jax.random.split(key, games)), key

    def work() -> int:
        nonlocal carry
        carry, _ = jax.block_until_ready(turns(carry))
        return 8 * games * players

    work()
    return work


def jax_engine(games: int, players: int) -> Workload:
    """Random picks, with every step's observations written out."""
    import jax
    from cascade_env.jax import AutoReset, Cascade

    env = AutoReset(Cascade(players))

    def turn(state: Any, key: Any) -> Any:
        picks = jax.vmap(env.env.random_picks)(jax.random.split(key, games), state)
        state, step = jax.vmap(env.step)(state, picks)
        return state, (step.observation, step.action_mask, step.reward)

    return scanned(env.env.start, turn, games, players)


def _rates(make: Callable[[], Workload], settings: Settings) -> list[float]:
    work = make()
    return [rate(work, settings.seconds) for _ in range(settings.repeats)]


def _some_of(used: int, count: int, kind: str) -> str:
    return f"{used} of {count} x {kind}" if count > 1 else kind


def _require_close(found: Any, expected: Any, what: str, tolerance: float = 0) -> None:
    if not np.allclose(found, expected, tolerance, tolerance):
        raise CascadeError(
            f"{what} differ from those on the CPU. Train on the CPU, and report this with the "
            "versions of your libraries and drivers."
        )


def _jax(settings: Settings) -> Timings:
    if not _has("jax", "jax", "JAX"):
        return
    import jax

    first, count = jax.devices()[0], jax.device_count()
    one, every = (_some_of(used, count, first.device_kind) for used in (1, count))
    _check_jax(settings, first.device_kind)
    room = (first.memory_stats() or {}).get("bytes_limit", _USUAL_BYTES)
    fitting = [games for games in _GAMES if games * settings.players * _BYTES_PER_SEAT < room]
    for games in _CPU_GAMES if jax.default_backend() == "cpu" else fitting:
        engine = partial(jax_engine, games, settings.players)
        yield f"JAX engine on {one}, {games:,} games", partial(_rates, engine, settings)
    if _has("optax", "jax", "the JAX example"):
        yield f"JAX example on {every}", partial(_rates, partial(_example, settings), settings)


def _example(settings: Settings) -> Workload:
    import jax

    path = shipped_folder(Path(__file__).parent, "examples", _EXAMPLE) / _EXAMPLE
    updates = runpy.run_path(str(path))["updates"](10**11, settings.seed, players=settings.players)
    steps = jax.block_until_ready(next(updates))[0]

    def update() -> int:
        jax.block_until_ready(next(updates))
        return steps

    return update


def _check_jax(settings: Settings, kind: str) -> None:
    import jax
    from cascade_env import jax as on_device

    env, batch = on_device.Cascade(settings.players), BatchEnv(64, settings.players)
    step, rng = jax.jit(jax.vmap(env.step)), np.random.default_rng(settings.seed)
    chances = jax.jit(on_device.load_policy("ppo-v1", env).probabilities)
    expected, agent = batch.reset(settings.seed), load_policy("ppo-v1")
    deals = to_planes(batch.hands.ravel()).nonzero()[1].reshape(*batch.hands.shape, -1)
    state, found = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 64), deals)
    while not batch.done:
        on_cpu = agent.probabilities(batch.view(0))  # type: ignore[attr-defined]
        _require_close(chances(found.observation[:, 0]), on_cpu, f"Probabilities on {kind}", 1e-4)
        expected = batch.step(cards := batch.random_picks(rng))
        state, found = step(state, cards)
        for ours, theirs in zip(found, expected, strict=False):
            _require_close(ours, theirs, f"The JAX engine's steps on {kind}")


def _torch(settings: Settings) -> Timings:
    if not _has("sb3_contrib", "train", "the trainer"):
        return
    import torch

    from cascade_env.bench.training import among_bots, timed_recipe, updating
    from cascade_training.recipe import NETWORKS

    place = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    kind = torch.cuda.get_device_name() if place.type == "cuda" else place.type
    one = _some_of(1, torch.accelerator.device_count(), kind)

    def checked(network: str) -> Workload:
        model = among_bots(replace(timed_recipe(settings), device=place.type, network=network))
        model.update()
        features = torch.tensor(model.env.deal(settings.seed, 0.0))
        with torch.no_grad():
            found = model.policy.outputs(features.to(place)).logits.cpu()
            expected = model.policy.cpu().outputs(features).logits
        model.policy.to(place)
        _require_close(found, expected, f"The outputs of {network} on {kind}", 1e-2)  # for TF32
        return updating(model)

    laps = replace(settings, seconds=0, repeats=min(settings.repeats, 3))
    for network in NETWORKS:
        rates = partial(_rates, partial(checked, network), laps)
        yield f"the trainer with {network} on {one}", rates
    # The trainer takes no packed rows, so its figures do not depend on this.
    rows, packed = (BatchEnv(8, packed=flag).reset(0).observation for flag in (False, True))
    _require_close(unpack(torch.from_numpy(packed).to(place)).cpu(), rows, f"Rows on {kind}")
