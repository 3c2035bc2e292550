"""Draw the members of train-v2, valid-v2 and test-v2 into a folder, as they were first drawn.

The shipped files in checkpoints/ are the populations. Rounding differs between processors, so a
repeat can keep a few other members.
"""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from cascade_env import BatchEnv, Population
from cascade_env.agents.shipped import OWN_NETWORKS
from cascade_env.game.rules import Rules
from cascade_env.policies.seating import Roster, Seating
from cascade_env.policies.spec import Spec, StyledSpec
from cascade_env.styles import TASTES

#: The standard deviation of each taste, in nats.
SPREAD = 5
#: A style is kept if its base scores at most this many more points a round without it, in this
#: many five-round matches at each of three and four players.
MOST_COST, MATCHES = 5, 24
_TRIED_AT_ONCE = 200

Settings = dict[str, float]
Kind = Callable[[np.random.Generator], Settings]


def tastes(rng: np.random.Generator, prefix: str = "") -> Settings:
    """Only their differences matter, so they are centred."""
    drawn = rng.normal(0, SPREAD, len(TASTES))
    return {prefix + key: value for key, value in zip(TASTES, drawn - drawn.mean(), strict=True)}


def steady(rng: np.random.Generator) -> Settings:
    return {"temperature": rng.uniform(0.7, 1.4), **tastes(rng)}


def changing_within_a_round(rng: np.random.Generator) -> Settings:
    return steady(rng) | {"change_turn": rng.uniform(0.25, 0.55), **tastes(rng, "later_")}


def with_a_habit(rng: np.random.Generator) -> Settings:
    return steady(rng) | {"repeat": rng.choice([-1, 1]) * rng.uniform(4, 8)}


def switching_in_mid_match(rng: np.random.Generator) -> Settings:
    return steady(rng) | {"change_round": float(rng.integers(2, 4)), **tastes(rng, "later_")}


def envious(rng: np.random.Generator) -> Settings:
    return steady(rng) | {"envy": rng.uniform(4, 8)}


_NOVEL = changing_within_a_round, with_a_habit, switching_in_mid_match, envious
_TRAINING = "ppo-v1", "ppo-v0", "train-v1-base", "train-v1-diamonds"
#: Each file's bases, kinds of style, and members for each base and kind.
PLANS: dict[str, tuple[tuple[str, ...], tuple[Kind, ...], int]] = {
    "train-v2": (_TRAINING, (steady,), 100),
    "valid-v2": (OWN_NETWORKS["valid-v2"], (steady,), 100),
    "test-v2-familiar": (OWN_NETWORKS["test-v2"], (steady,), 100),
    "test-v2-novel": (OWN_NETWORKS["test-v2"], _NOVEL, 25),
}


def member_scores(
    pool: Population, others: str, rules: Rules, games: int, rng: np.random.Generator
) -> np.ndarray:
    """(members * games, players) scores, with each member in seat 0 against copies of `others`."""
    lineup = np.full((len(pool) * games, rules.num_players), len(pool))
    lineup[:, 0] = np.arange(len(pool)).repeat(games)
    batch = BatchEnv.from_rules(rules, len(lineup))
    batch.start(int(rng.integers(1 << 62)))
    seats = dict.fromkeys(range(rules.num_players), rng)
    Seating.by_seat(Roster([pool, others]), lineup, seats).play_out(batch)
    return batch.scores


def costs(members: list[Spec], base: str, rng: np.random.Generator) -> np.ndarray:
    """By how many points a round one seat of each member trails copies of its base."""
    pool, found = Population(members), []
    for rules in Rules(3, rounds=5), Rules(4, rounds=5):
        scores = member_scores(pool, base, rules, MATCHES, rng)
        behind = scores[:, 1:].mean(axis=1) - scores[:, 0]
        found.append(behind.reshape(-1, MATCHES).mean(axis=1) / rules.rounds)
    return np.mean(found, axis=0)


def competent(base: str, kind: Kind, size: int, rng: np.random.Generator) -> list[Spec]:
    kept: list[Spec] = []
    while len(kept) < size:
        styles = (kind(rng) for _ in range(min(2 * size, _TRIED_AT_ONCE)))
        rounded = ({key: round(float(value), 1) for key, value in one.items()} for one in styles)
        tried: list[Spec] = [StyledSpec.of(Spec.parse(base), one) for one in rounded]
        kept += [tried[place] for place in np.flatnonzero(costs(tried, base, rng) <= MOST_COST)]
    return kept[:size]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(PLANS)))
def main(folder: Path, names: tuple[str, ...]) -> None:
    for name in names or PLANS:
        (bases, kinds, size), rng = PLANS[name], np.random.default_rng(list(PLANS).index(name))
        members = [m for kind in kinds for base in bases for m in competent(base, kind, size, rng)]
        named = [one.labelled(f"{name}-{number:03}") for number, one in enumerate(members)]
        Population(named).save(folder / f"{name}.toml")


if __name__ == "__main__":
    main()
