"""Self-play PPO wholly on the device, to copy and change. It needs the `jax` extra.

python examples/jax_ppo.py
cascade arena runs/jax_ppo.safetensors greedy
python examples/jax_ppo.py --among train-v2 --rounds 5 --out runs/among.safetensors
"""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

import jax
from cascade_env import CascadeError, Population, arena
from cascade_env.agents.checkpoint import Checkpoint, weight_shapes
from cascade_env.jax import Cascade, JaxPopulation, encode, load_policy, sample
from cascade_env.policies.provenance import populations_met
from jax import Array

#: By default two seats learn. Fixed opponents keep self-play from habits that only it rewards.
PLAYERS, LEARNERS, BOTS = 4, 2, ["greedy", "random"]
HIDDEN, GAMES, MINIBATCHES = (128, 128), 256, 8
LEARNING_RATE, GAE_LAMBDA, CLIP, ENTROPY = 3e-3, 0.8, 0.2, 0.02

Weights = dict[str, Array]


class Samples(NamedTuple):
    """Each starts with the axes (games, turns, learners)."""

    features: Array
    legal: Array
    choice: Array
    log_prob: Array
    advantage: Array
    target: Array
    win: Array


def observation_for(rounds: int) -> str:
    return "match" if rounds > 1 else "memory"


def initial_weights(key: Array, observation: str) -> Weights:
    """With a checkpoint's names and shapes, so that saving them needs no conversion."""
    weights = {}
    for index, (name, shape) in enumerate(weight_shapes("kinds", observation, HIDDEN).items()):
        scale = 0 if len(shape) == 1 or name == "head.weight" else (2 / shape[1]) ** 0.5
        weights[name] = scale * jax.random.normal(jax.random.fold_in(key, index), shape)
    return weights


def network(weights: Weights, x: Array, legal: Array) -> tuple[Array, Array, Array]:
    """The choices' log-probabilities, the logit of the win, and the value."""
    for depth in range(len(HIDDEN)):
        x = jax.nn.relu(x @ weights[f"hidden.{depth}.weight"].T + weights[f"hidden.{depth}.bias"])
    x = x @ weights["head.weight"].T + weights["head.bias"]
    return jax.nn.log_softmax(jnp.where(legal, x[..., :-2], -1e9)), x[..., -2], x[..., -1]


def play(env: Cascade, pool: JaxPopulation, learners: int, weights: Weights, key: Array) -> Samples:
    """One match, from the deal to the end. The first seats learn, and the pool fills the others."""
    keys = jax.random.split(key, 2 + env.rules.length)
    members = pool.draw(keys[1], (env.num_players - learners,))

    def turn(game: Any, key: Array) -> Any:
        (state, step, last), keys = game, jax.random.split(key, 3)
        seen = encode(step.observation[:learners], env.observation)
        log_probs, _, value = network(weights, seen.features, seen.legal)
        choice = sample(keys[0], jnp.exp(log_probs))
        own = sample(keys[1], seen.choice_of == choice[:, None])
        others = pool(keys[2], step.observation[learners:], members, last)
        state, step = env.step(state, jnp.hstack([own, others]))
        log_prob = jnp.take_along_axis(log_probs, choice[:, None], 1)[:, 0]
        reward = step.reward[:learners] / 30  # a typical score
        return (state, step, others), (seen.features, seen.legal, choice, log_prob, value, reward)

    start = *env.reset(keys[0]), jnp.zeros_like(members)
    (_, end, _), (*picks, values, rewards) = jax.lax.scan(turn, start, keys[2:])
    errors = rewards + jnp.pad(values[1:], ((0, 1), (0, 0))) - values
    ahead = np.arange(len(errors)) - np.arange(len(errors))[:, None]
    advantages = np.triu(GAE_LAMBDA**ahead) @ errors  # undiscounted GAE
    won = end.scores == end.scores.max()
    win = jnp.broadcast_to((won / won.sum())[:learners], values.shape)
    return Samples._make([*picks, advantages, advantages + values, win])


def loss(weights: Weights, batch: Samples) -> Array:
    log_probs, win, value = network(weights, batch.features, batch.legal)
    log_prob = jnp.take_along_axis(log_probs, batch.choice[..., None], -1)[..., 0]
    ratio = jnp.exp(log_prob - batch.log_prob)
    advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
    objective = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
    errors = (value - batch.target) ** 2 + optax.sigmoid_binary_cross_entropy(win, batch.win)
    return (0.5 * errors - objective - ENTROPY * entropy).mean()


def updates(
    steps: int, seed: int, among: str | None = None, rounds: int = 1, players: int = PLAYERS
) -> Iterator[Any]:
    """After each update: the steps so far, the weights, and the learners' shares of the win."""
    kind, learners = observation_for(rounds), 1 if among else LEARNERS
    env = Cascade(players, rounds, observation=kind, reward="margin")
    pool = load_policy(Population(among or BOTS), env)
    games = GAMES + -GAMES % (MINIBATCHES * jax.device_count())  # so that all get equal shares
    per_update = games * learners * env.rules.length
    count = -(-steps // per_update)
    schedule = optax.linear_schedule(LEARNING_RATE, 0, count * MINIBATCHES)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(schedule))
    mesh = Mesh(np.array(jax.devices()), "games")
    shared, split = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ([], ["games"]))

    def descend(learner: Any, batch: Samples) -> Any:
        weights, moments = learner
        change, moments = optimizer.update(jax.grad(loss)(weights, batch), moments)
        return (optax.apply_updates(weights, change), moments), None

    # Each device plays its own games and holds all weights. XLA adds the sums between them.
    @functools.partial(jax.jit, in_shardings=shared, out_shardings=(shared, split))
    def update(learner: Any, key: Array) -> tuple[Any, Array]:
        keys = jax.lax.with_sharding_constraint(jax.random.split(key, games), split)
        samples = jax.vmap(functools.partial(play, env, pool, learners, learner[0]))(keys)
        batches = jax.tree.map(
            lambda x: x.reshape(-1, MINIBATCHES, *x.shape[1:]).swapaxes(0, 1), samples
        )
        return jax.lax.scan(descend, learner, batches)[0], samples.win[:, 0]

    weights = initial_weights(jax.random.key(seed), kind)
    learner = jax.device_put((weights, optimizer.init(weights)), shared)
    for index in range(count):
        learner, wins = update(learner, jax.random.fold_in(jax.random.key(seed), 100 + index))
        yield (index + 1) * per_update, learner[0], wins


def train(steps: int, seed: int, among: str | None, rounds: int) -> Checkpoint:
    with tqdm(total=steps, unit=" steps", unit_scale=True) as bar:
        for done, weights, wins in updates(steps, seed, among, rounds):  # noqa: B007
            bar.set_postfix_str(f"a learner's win share {np.mean(np.asarray(wins)):.0%}", False)
            bar.update(min(done, steps) - bar.n)
    print("Games on each device:", [len(shard.data) for shard in wins.addressable_shards])
    found, met = jax.tree.map(np.asarray, weights), populations_met(Population(among or BOTS))
    kind = observation_for(rounds)
    return Checkpoint(found, kind, "kinds", HIDDEN, (PLAYERS,), seed=seed, steps=done, met=met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=2_000_000, help="picks to learn from")
    parser.add_argument("--among", help="a population for all seats but one, such as train-v2")
    parser.add_argument("--rounds", type=int, default=1, help="rounds in a match")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=500, help="deals per table in the arena")
    parser.add_argument("--out", type=Path, default="runs/jax_ppo.safetensors")
    args = parser.parse_args()
    if min(args.steps, args.deals) < 1:
        parser.error("--steps and --deals must be at least 1.")
    if (out := args.out.expanduser()).exists():
        parser.error(f"{args.out} exists already. Give --out a new file, or delete that one.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        parser.error(f"Cannot write {args.out} ({error.strerror}). Give --out another file.")
    try:
        agent = train(args.steps, args.seed, args.among, args.rounds)
    except CascadeError as error:
        parser.error(str(error))
    while out.exists():  # a run beside this one has taken the name
        out = out.with_stem(f"{out.stem}-seed-{args.seed}")
    agent.save(out)
    print(f"Saved {out}")
    print(arena.cross_play([out, "random", "greedy"], deals=args.deals, workers=1))
