"""The quick evaluation during a run."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy
from cascade_env.engine.scoring import win_shares
from cascade_env.policies.population import Opponent, distinct_names
from cascade_env.policies.seating import Roster, Seating
from cascade_env.policies.spec import Spec
from cascade_training.recipe import Recipe

#: A population that lists its members in more characters is called "population".
_LONGEST = 40


class Shares(NamedTuple):
    match: float
    by_round: list[float]


def evaluate(agent: Policy, opponents: Mapping[str, Opponent], recipe: Recipe) -> dict[str, Shares]:
    """The agent's shares of the wins as one seat against copies of each opponent.

    Every evaluation of a run plays the same deals, from a stream that is neither training's nor
    the arena's. They choose `best.safetensors`, so they must not be the ones that get reported.
    """
    batch = BatchEnv.from_rules(recipe.rules, recipe.eval_deals)
    seed = derive_seed(recipe.seed, "selection")
    seats = np.tile(np.arange(recipe.players).clip(0, 1), (recipe.eval_deals, 1))
    shares = {}
    for name, opponent in opponents.items():
        batch.start(seed)
        roster = Roster([agent, opponent], labels=["agent", name])
        lineup = roster.draw(seats, derive_rng(seed, "line-up").random)
        rngs = {seat: derive_rng(seed, "seat", seat) for seat in range(recipe.players)}
        Seating.by_seat(roster, lineup, rngs).play_out(batch)
        rounds = batch.view(0).past_scores.swapaxes(0, 1)
        match, *by_round = (float(win_shares(one)[:, 0].mean()) for one in (batch.scores, *rounds))
        shares[name] = Shares(match, by_round)
    return shares


def column_names(specs: Iterable[str]) -> dict[str, str]:
    """A short name for each opponent: its spec, its label, or else that it is a population."""
    parsed = {text: Spec.parse(text) for text in specs}
    short = (
        "population" if spec.kind == "population" and len(spec.label) > _LONGEST else spec.label
        for spec in parsed.values()
    )
    return dict(zip(parsed, distinct_names(short), strict=True))
