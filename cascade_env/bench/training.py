"""The trainer's speed beside its network's alone, and beside stock MaskablePPO's."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, Workload, race, rate, standings
from cascade_training.algorithms.learner import Learner
from cascade_training.isolation import isolated
from cascade_training.recipe import Recipe, load_recipe
from cascade_training.rollout.learner_env import afterstate_size
from cascade_training.run.trainer import train


def measure_speed(settings: Settings) -> list[Figure]:
    """Samples per second with the default recipe, on one thread.

    A lap of the trainer is a real run of `eval_every` steps (fewer for short `seconds`), so it
    pays for its evaluations, snapshots, saves and logs.
    """
    recipe = load_recipe(players=settings.players, seed=settings.seed, threads=1)
    recipe = replace(recipe, steps=max(min(round(settings.seconds * 4e6), recipe.eval_every), 1))
    ours, alone, theirs = "cascade train", "bare network", "stock MaskablePPO on DummyVecEnv"
    laps = []
    with tempfile.TemporaryDirectory() as folder, isolated(recipe.seed, recipe.threads):
        train(replace(recipe, steps=1), Path(folder, "warm-up"))
        bare, stock = _bare_network(recipe), _stock_ppo(recipe)
        for lap in range(settings.repeats):
            before = rate(bare, 5 * settings.seconds)
            run = train(recipe, Path(folder, str(lap)))
            after = rate(bare, 5 * settings.seconds)
            rates = {ours: run.steps / run.seconds, alone: (before + after) / 2}
            laps.append(rates | {theirs: rate(stock, settings.seconds)})
    return standings(laps, [(ours, alone), (ours, theirs)])


def networks(settings: Settings) -> list[Figure]:
    """Samples per second of the default recipe's updates with each network, and in bfloat16."""
    variants: dict[str, dict[str, Any]] = {
        "mlp": {},
        "attention": {"network": "attention"},
        "gru": {"network": "gru"},
        "gru, matches of 10 rounds": {"network": "gru", "rounds": 10},
    }
    recipe = timed_recipe(settings)
    for name in "mlp", "gru":  # short, since emulated bfloat16 is very slow
        for precision in "float32", "bfloat16":
            short = {"precision": precision, "rollout": max(recipe.rollout // 16, 1)}
            variants[f"{name} in {precision} (short)"] = variants[name] | short
    ratios = [(f"{n} in bfloat16 (short)", f"{n} in float32 (short)") for n in ("mlp", "gru")]
    ratios.append(("gru", "gru, matches of 10 rounds"))
    workloads = {
        name: updating(among_bots(replace(recipe, **own))) for name, own in variants.items()
    }
    return race(workloads, ratios, 0, settings.repeats)


def one_update(players: int, seed: int, rounds: int) -> Workload:
    """The default recipe's update, at a number of tables that does not depend on `rounds`."""
    recipe = load_recipe(players=players, seed=seed, rounds=rounds, rollout=512 * rounds, threads=1)
    return updating(among_bots(recipe))


def timed_recipe(settings: Settings) -> Recipe:
    """The default recipe in float32 on one thread, with a shorter rollout for short `seconds`."""
    recipe = load_recipe(
        players=settings.players, seed=settings.seed, threads=1, precision="float32"
    )
    return replace(recipe, rollout=max(min(round(settings.seconds * 2e5), recipe.rollout), 1))


def among_bots(recipe: Recipe) -> Learner:
    return Learner(recipe, {name: name for name in recipe.bots})


def updating(model: Learner) -> Workload:
    def update() -> int:
        model.update()
        return model.steps_per_update

    return update


def _bare_network(recipe: Recipe) -> Workload:
    """The forward passes of play, then the update's forward and backward passes, and no more."""
    model = Learner(recipe, {})
    network, turns = model.policy, recipe.rules.length
    turn = torch.tensor(model.env.deal(recipe.seed, 0.0))
    samples = turn.repeat(turns, 1)
    model.update()
    picks = int(model.rollout_buffer.action_masks.sum()) // turns
    afterstates = torch.ones(max(picks, len(samples)), afterstate_size(recipe))

    def update() -> int:
        with torch.no_grad():
            for features in samples.split(len(turn)):
                network.outputs(features)
                network.still_to_come(afterstates[:picks])
        minibatches = samples.tensor_split(max(round(len(samples) / recipe.minibatch), 1))
        for _, features in itertools.product(range(recipe.epochs), minibatches):
            network.zero_grad()
            outputs = network.outputs(features)
            critic = network.still_to_come(afterstates[: len(features)])
            (outputs.logits.sum() + outputs.value.sum() + critic.sum()).backward()
        return len(samples)

    return update


def _stock_ppo(recipe: Recipe, tables: int = 32) -> Workload:
    """The same layer widths, minibatch and epochs, against greedy bots."""
    options: dict[str, Any] = {"num_players": recipe.players, "opponents": "greedy"}
    env = DummyVecEnv([lambda: gymnasium.make("cascade_env:Cascade-v0", **options)] * tables)
    model = MaskablePPO(
        "MultiInputPolicy",
        env,
        n_steps=recipe.minibatch // tables,
        batch_size=recipe.minibatch,
        n_epochs=recipe.epochs,
        policy_kwargs={"net_arch": list(recipe.hidden)},
        device="cpu",
    )

    def update() -> int:
        model.learn(recipe.minibatch, reset_num_timesteps=False)
        return recipe.minibatch

    return update
