"""Self-play on the PettingZoo parallel env with stock MaskablePPO. It needs the `train` extra.

python training/train_pettingzoo.py --seed 0 --out runs/pettingzoo
cascade arena runs/pettingzoo/final.safetensors greedy heuristic
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import torch
from pettingzoo import ParallelEnv
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize
from tqdm import tqdm

import cascade_env
from cascade_env import Population, arena
from cascade_env.integrations import with_opponents
from cascade_training import PettingZooVecEnv, export

BOTS = {"greedy": 6, "heuristic": 1}
#: Opponents at each table, in turn. Self-play with none at all tends to collapse.
OPPONENT_SEATS = (0, 2, 3, 2, 3, 3)
TABLES, SNAPSHOTS = 48, 3


class League(BaseCallback):
    """Shows progress, and now and then seats a frozen copy of the agent beside the bots."""

    def __init__(self, steps: int, out: Path) -> None:
        super().__init__()
        self.steps, self.out, self.members = steps, out, dict(BOTS)
        self.bar = tqdm(total=steps, unit=" steps", unit_scale=True)

    def _on_step(self) -> bool:
        self.bar.update(min(self.num_timesteps, self.steps) - self.bar.n)
        return True

    def _on_rollout_start(self) -> None:
        if self.num_timesteps * (SNAPSHOTS + 1) // self.steps > len(self.members) - len(BOTS):
            path = self.out / f"step-{self.num_timesteps}.safetensors"
            export(self.model, path, table_sizes=[4])
            self.members[str(path)] = 1
            self.training_env.set_attr("opponents", Population(self.members))


def train(steps: int, seed: int, out: Path) -> None:
    seats = itertools.cycle(OPPONENT_SEATS)

    def make_env() -> ParallelEnv:
        env = cascade_env.parallel_env(observation="minimal", reward="margin", mask_in="info")
        # Your wrappers go around this. To export the agent, they must leave observations alone.
        return with_opponents(env, [Population(BOTS)] * next(seats))

    model = MaskablePPO(
        "MlpPolicy",
        VecNormalize(PettingZooVecEnv(make_env, TABLES, seed=seed), norm_obs=False, gamma=1.0),
        learning_rate=lambda remaining: 2e-4 + 2e-3 * remaining,
        n_steps=26,
        batch_size=286,
        n_epochs=3,
        gamma=1.0,
        gae_lambda=0.8,
        ent_coef=0.01,
        policy_kwargs={"net_arch": [128], "activation_fn": torch.nn.ReLU},
        seed=seed,
        device="cpu",
    )
    league = League(steps, out)
    with league.bar:
        model.learn(steps, league)
    export(model, out / "final.safetensors", table_sizes=[4])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200_000, help="picks to learn from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=1000, help="deals in the closing arena")
    parser.add_argument("--out", type=Path, default="runs/pettingzoo", help="a new folder")
    args = parser.parse_args()
    out = args.out.expanduser()
    if min(args.steps, args.deals) < 1 or not 0 <= args.seed < 2**32:
        parser.error("--steps and --deals must be at least 1, and --seed from 0 to 2**32 - 1.")
    if out.is_file() or any(out.glob("*.safetensors")):
        parser.error(f"{out} is a file, or already holds a run. Give --out a new folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        parser.error(f"Cannot write to {out} ({error.strerror}). Give --out another folder.")
    torch.set_num_threads(1)
    train(args.steps, args.seed, out)
    print(arena.play_table([out / "final.safetensors", *["greedy"] * 3], deals=args.deals, seed=1))
