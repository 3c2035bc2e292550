"""Cascade beside Pgx, OpenSpiel and PettingZoo classic, by turns on one core: `make bench`.

Every contender makes random legal picks, deals new games, and produces an observation per
decision that the caller may keep. Before that come two cores and large batches, which need 5 GB.
"""

import argparse
import json
import os
import random
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from cascade_env._support.files import write_atomic
from cascade_env.bench import device, suite, workloads
from cascade_env.bench.timing import Workload, machine, race, rate
from cascade_env.game.layouts import SIZES
from cascade_env.game.packing import packed_size

#: Decisions per step.
JAX_BATCHES = (256, 1024, 4096, 16_384, 65_536)


def fastest(at_size: Callable[[int], Workload], players: int) -> tuple[Workload, int]:
    """A JAX game at its fastest batch size."""
    candidates = {size: at_size(size) for size in (rows // players for rows in JAX_BATCHES)}
    best = max(candidates, key=lambda size: max(rate(candidates[size], 0.2) for _ in range(3)))
    return candidates[best], best


def pgx_game(name: str) -> tuple[Workload, str]:
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    import jax

    env = pgx.make(name)  # type: ignore[arg-type, unused-ignore]
    step = jax.vmap(auto_reset(env.step, env.init))

    def turn(state: Any, key: Any) -> Any:
        picking, dealing = jax.random.split(key)
        picks = act_randomly(picking, state.legal_action_mask)
        state = step(state, picks, jax.random.split(dealing, len(picks)))
        return state, (state.observation, state.legal_action_mask, state.rewards)

    work, size = fastest(lambda games: device.scanned(env.init, turn, games, 1), 1)
    return work, f"{np.prod(env.observation_shape)} bools; fastest at batch {size:,}"


def jax_engine() -> tuple[Workload, str]:
    work, size = fastest(lambda games: device.jax_engine(games, 4), 4)
    return work, f"{SIZES['memory']} bytes; fastest at batch {size:,}"


def goofspiel() -> tuple[Workload, str]:
    import pyspiel

    game = pyspiel.load_game("goofspiel", {"players": 4, "num_cards": 13, "imp_info": True})
    return workloads.openspiel(game, 0), f"{game.observation_tensor_size()} floats"


def texas_holdem() -> tuple[Workload, str]:
    import pettingzoo

    env = pettingzoo.make("aec", "classic/texas_holdem-v4", num_players=4)
    env.reset(seed=0)
    draw = random.Random(0).random

    def work() -> int:
        env.reset()
        decisions = 0
        for _ in env.agent_iter():
            observation, _, over, _, _ = env.last()
            assert observation is not None
            env.step(None if over else workloads.pick_from_mask(observation["action_mask"], draw()))
            decisions += not over
        return decisions

    return work, f"{env.observe(env.agents[0])['observation'].size} floats"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="length of one timing")
    parser.add_argument("--repeats", type=int, default=11, help="timings of each contender")
    parser.add_argument("--json", metavar="FILE", help="also write the comparison to this file")
    args = parser.parse_args()
    versions = {name: version(name) for name in ("pgx", "jax", "open_spiel", "pettingzoo")}
    print(processor := machine())
    print(", ".join(f"{name} {number}" for name, number in versions.items()))
    settings = suite.Settings(seconds=args.seconds, repeats=args.repeats)
    print(*suite.engine(settings), *suite.reusing(settings), sep="\n")
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads, which inherit it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    else:
        print("This system cannot pin a process, so JAX may use several cores.")
    ours, packed = (f"{size} bytes" for size in (SIZES["memory"], packed_size("memory", False)))
    contenders = {
        "BatchEnv": (workloads.batch(workloads.GAMES, 4, 0), ours),
        "BatchEnv, packed": (workloads.batch(workloads.GAMES, 4, 0, packed=True), packed),
        "JAX engine": jax_engine(),
        "Pgx Kuhn poker": pgx_game("kuhn_poker"),
        "Pgx Leduc hold'em": pgx_game("leduc_holdem"),
        "parallel_env": (workloads.parallel(4, 0), ours),
        "OpenSpiel Goofspiel": goofspiel(),
        "PettingZoo Texas hold'em": texas_holdem(),
    }
    for name, (_, size) in contenders.items():
        print(f"{name} observes {size}")
    ratios = [
        ("BatchEnv", "Pgx Kuhn poker"),
        ("BatchEnv, packed", "Pgx Kuhn poker"),
        ("BatchEnv", "Pgx Leduc hold'em"),
        ("JAX engine", "Pgx Leduc hold'em"),
        ("parallel_env", "OpenSpiel Goofspiel"),
        ("parallel_env", "PettingZoo Texas hold'em"),
    ]
    work = {name: workload for name, (workload, _) in contenders.items()}
    figures = race(work, ratios, args.seconds, args.repeats)
    print(*figures, sep="\n")
    if args.json:
        sizes = {name: size for name, (_, size) in contenders.items()}
        results = {"machine": processor, "versions": versions, "observations": sizes}
        write_atomic(args.json, json.dumps(results | {"peers": [*map(asdict, figures)]}, indent=1))


if __name__ == "__main__":
    main()
