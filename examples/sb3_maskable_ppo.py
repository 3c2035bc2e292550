"""Stock MaskablePPO in one seat, against shipped opponents. It needs the `train` extra.

python examples/sb3_maskable_ppo.py
cascade arena sb3:runs/sb3_maskable_ppo.zip greedy
"""

import argparse
from pathlib import Path

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import cascade_env
from cascade_env import arena


def train(steps: int, seed: int, opponents: list[str]) -> MaskablePPO:
    def make_env() -> gymnasium.Env:
        return gymnasium.make(
            "cascade_env:Cascade-v0",
            num_players=1 + len(opponents),
            opponents=opponents,
            observation="minimal",
            reward="margin",
            on_illegal="raise",
        )

    # Scale rewards only: the policy will get plain observations in the arena.
    env = VecNormalize(DummyVecEnv([make_env] * 32), norm_obs=False, gamma=1.0)
    model = MaskablePPO(
        "MultiInputPolicy",
        env,
        learning_rate=2e-3,
        n_steps=64,
        batch_size=256,
        n_epochs=3,
        gamma=1.0,
        gae_lambda=0.8,
        ent_coef=0.01,
        policy_kwargs={"net_arch": [128], "activation_fn": torch.nn.ReLU},
        seed=seed,
        device="cpu",
        verbose=1,
    )
    return model.learn(steps, log_interval=10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=80_000, help="picks to learn from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=500, help="deals per table in the arena")
    parser.add_argument("--out", type=Path, default="runs/sb3_maskable_ppo.zip", help="a new file")
    parser.add_argument(
        "--opponents", nargs="+", default=["random", "greedy", "heuristic"], help="one per seat"
    )
    args = parser.parse_args()
    out = args.out.with_suffix(args.out.suffix or ".zip")
    if out.exists():
        parser.error(f"{out} holds an earlier result. Give --out a new file.")
    torch.set_num_threads(1)
    out.parent.mkdir(parents=True, exist_ok=True)
    model = train(args.steps, args.seed, args.opponents)
    with out.open("xb") as file:
        model.save(file)
    policy = cascade_env.from_sb3(model)
    print(arena.cross_play([policy, "random", "greedy"], deals=args.deals, workers=1))
