"""The quick evaluation during a run."""

from collections.abc import Mapping

import numpy as np

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy
from cascade_env.engine.scoring import win_shares
from cascade_env.policies.population import Opponent
from cascade_env.policies.seating import Roster, Seating
from cascade_training.recipe import Recipe


def evaluate(agent: Policy, opponents: Mapping[str, Opponent], recipe: Recipe) -> dict[str, float]:
    """The agent's win share as one seat against copies of each opponent.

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
        shares[name] = float(win_shares(batch.scores)[:, 0].mean())
    return shares
