"""Tianshou's PPO on the AEC env, one policy in three seats. It needs the `tianshou` extra.

python examples/tianshou_ppo.py
cascade arena examples/tianshou_ppo.py:Trained greedy
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OnPolicyTrainerParams
from torch import nn

import cascade_env
from cascade_env import arena
from cascade_env.integrations import TianshouPPO, TorchPolicy, with_opponents

WEIGHTS = Path("runs/tianshou_ppo.pt")
OBSERVATION, FEATURES = "minimal", 109
#: Plain self-play tends to collapse in this game, so a bot takes the last seat.
OPPONENTS = ["greedy"]
GAMES, PICKS_PER_GAME = 32, 3 * 13


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, outputs))


def make_env() -> Any:
    table = cascade_env.env(observation=OBSERVATION, reward="margin", on_illegal="raise")
    return PettingZooEnv(with_opponents(table, OPPONENTS))


def train(steps: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (Tianshou shuffles with the global generator)
    logging.getLogger("tianshou.data.stats").setLevel("ERROR")  # it warns of per-seat returns
    envs = DummyVectorEnv([make_env] * GAMES)
    envs.seed(seed * GAMES)  # one seed per table, counting up from this one
    actor = network(52)
    ppo = TianshouPPO(
        actor=actor,
        critic=network(1),
        optim=AdamOptimizerFactory(lr=3e-3),
        gamma=1.0,
        gae_lambda=0.9,
        return_scaling=True,
    )
    collector: Collector = Collector(ppo, envs, VectorReplayBuffer(GAMES * PICKS_PER_GAME, GAMES))
    ppo.run_training(
        OnPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_episodes=GAMES,
            collection_step_num_env_steps=None,
            batch_size=512,
            update_step_num_repetitions=3,
        )
    )
    return actor


class Trained(TorchPolicy):
    """The saved actor, as a policy for the arena or any seat."""

    def __init__(self, weights: Path | str = WEIGHTS) -> None:
        super().__init__(network(52), OBSERVATION, name=Path(weights).stem)
        self.network.load_state_dict(torch.load(weights, weights_only=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=50_000, help="picks to learn from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=500, help="deals per table in the arena")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="a new file")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} holds an earlier result. Give --out a new file.")
    torch.set_num_threads(1)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    actor = train(args.steps, args.seed)
    with args.out.open("xb") as file:
        torch.save(actor.state_dict(), file)
    print(arena.cross_play([Trained(args.out), "random", "greedy"], deals=args.deals, workers=1))
