"""Write the tables of docs/results/search.md from benchmarks/results/search.json.

With --measure it first plays what that file lacks, which from nothing takes about a CPU-hour.
"""

import itertools
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from pages import fill
from tabulate import tabulate

from cascade_env import BatchEnv, Rules
from cascade_env._support.files import write_atomic
from cascade_env.arena import Estimate, play_table
from cascade_env.arena.blocks import Budget
from cascade_env.arena.exploitability import DEFAULTS, OPTIONS, add_search, searched_share
from cascade_env.arena.intervals import Sample
from cascade_env.arena.playing import search
from cascade_env.arena.report.text import interval
from cascade_env.arena.run import Run
from cascade_env.engine.bits import to_planes
from cascade_env.engine.scoring import win_shares
from cascade_env.policies.guided import DEPTH, Guided
from cascade_env.policies.seating import Seating

ROOT = Path(__file__).parents[1]
RESULTS, PAGE = ROOT / "benchmarks/results/search.json", ROOT / "docs/results/search.md"
SIZES, AGENTS, BOTS = (3, 4, 5, 6), ("ppo-v1", "ppo-v0"), ("greedy", "heuristic")
BANDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001)

Results = dict[str, Any]


def bound(
    policy: str,
    players: int,
    share: int = 1,
    deals: int = 0,
    deck: str | None = None,
    seed: int = 0,
) -> dict[str, list[float]]:
    """The values by deal behind `cascade exploit`, with 1 / `share` of its default worlds."""
    run, (usual_deals, worlds) = Run([policy], {"seed": seed}), DEFAULTS[players]
    budget = Budget(worlds // share, OPTIONS, DEPTH)
    table = add_search(run, Rules(players, deck=deck), deals or usual_deals, budget)
    estimated, counted = [], []
    for block in table.blocks():
        games, shares = search(block, run.entrants[0].policy, policy)
        wins = win_shares(games.scores.reshape(-1, players))[games.seated.reshape(-1, players) == 0]
        estimated += shares
        counted += wins.reshape(-1, players).mean(axis=1).tolist()
    return {"estimated": np.round(estimated, 6).tolist(), "counted": np.round(counted, 6).tolist()}


def strength(opponent: str, players: int, deals: int = 60) -> dict[str, float]:
    """What one seat of guided:ppo-v1 wins against copies of `opponent`, in multiples of par."""
    table = play_table(["guided:ppo-v1"] + [opponent] * (players - 1), deals=deals, workers=1)
    return vars(table.entrants[0].times_par)


def calibration(players: int, games: int = 300) -> dict[str, list[list[float] | None]]:
    """By band: the mean chance that guided:ppo-v0 states, and how often the thing is true."""
    player, rng = Guided("ppo-v0"), np.random.default_rng(0)
    found: dict[str, list[np.ndarray]] = {"cards": [], "models": []}
    for opponent in "ppo-v0", "heuristic", "greedy":
        names, batch = ["ppo-v0"] + [opponent] * (players - 1), BatchEnv(games // 3, players)
        seating = Seating.of(names, batch.num_games, [rng] * players)
        batch.start(int(rng.integers(1 << 62)))
        for _ in range(3 * batch.rules.hand_size // 4):
            batch.advance(seating.picks(batch))
        belief = player.belief(batch.view(0), rng)
        is_it = np.broadcast_to(np.equal(belief.names, opponent), belief.models.shape)
        held = to_planes(batch.piles[:, 1:].ravel())
        found["cards"].append(np.array([belief.piles.ravel(), held.ravel()]))
        found["models"].append(np.array([belief.models.ravel(), is_it.ravel()]))
    means = {}
    for name, parts in found.items():
        said, _ = pairs = np.hstack(parts)
        bands = [(said > 0) & (said >= a) & (said < b) for a, b in itertools.pairwise(BANDS)]
        means[name] = [
            pairs[:, band].mean(axis=1).tolist() if band.any() else None for band in bands
        ]
    return means


MEASURES: dict[str, Callable[[], object]] = {
    **{f"bound {a} {n}": partial(bound, a, n) for a in AGENTS for n in SIZES},
    **{f"bound {bot} 4": partial(bound, bot, 4) for bot in BOTS},
    **{f"budget 1/{s} {n}": partial(bound, "ppo-v0", n, s, 100) for s in (16, 4) for n in SIZES},
    "small deck": partial(bound, "heuristic", 3, deals=3000, deck="small", seed=1),
    **{f"calibration {n}": partial(calibration, n) for n in SIZES},
    **{
        f"strength {o} {n}": partial(strength, o, n) for o in ("heuristic", "search") for n in SIZES
    },
}


def tables(results: Results) -> dict[str, str]:
    def cells(name: str, column: str = "estimated", deals: int | None = None) -> Iterable[str]:
        for players in SIZES:
            if values := results.get(f"{name} {players}", {}).get(column, [])[:deals]:
                sample = Sample.of(values)
                counted = column == "counted"
                share = sample.bounded(0, 1) if counted else searched_share(players, sample)
                yield interval(share.times(players), ".2f")
            else:
                yield ""

    def table(corner: list[str], rows: Iterable[list[str]], columns: Iterable[str] = ()) -> str:
        header = [*corner, *(columns or (f"{size} players" for size in SIZES))]
        return tabulate(rows, header, "github", disable_numparse=True)

    bounds = [
        [label, *cells(f"bound {policy}", column)]
        for policy in (*AGENTS, *BOTS)
        for label, column in ((f"`{policy}`", "estimated"), ("counted wins", "counted"))
    ]
    budgets = [[f"1/{share} of the default", *cells(f"budget 1/{share}")] for share in (16, 4)]
    strengths = [
        [f"`{o}`", *(interval(Estimate(**results[f"strength {o} {n}"]), ".2f") for n in SIZES)]
        for o in ("heuristic", "search")
    ]
    beliefs = [
        [label, str(size), *("{:.0%}: {:.0%}".format(*pair) if pair else "" for pair in bands)]
        for label, key in (("A card is in a pile", "cards"), ("An opponent is a model", "models"))
        for size in SIZES
        for bands in [results[f"calibration {size}"][key]]
    ]
    return {
        "bounds": table(["Policy"], bounds),
        "budget": table(["Worlds"], [*budgets, ["The default", *cells("bound ppo-v0", deals=100)]]),
        "strength": table(["Against copies of"], strengths),
        "calibration": table(
            ["Belief", "Players"],
            beliefs,
            [f"{a:.0%} to {b:.0%}" for a, b in itertools.pairwise(BANDS)],
        ),
    }


@click.command(help=__doc__)
@click.option("--measure", is_flag=True)
def main(measure: bool) -> None:
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    for name in [name for name in MEASURES if measure and name not in results]:
        results[name] = MEASURES[name]()
        rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
        write_atomic(RESULTS, "{\n" + ",\n".join(rows) + "\n}\n")
    fill(PAGE, tables(results))


if __name__ == "__main__":
    main()
