"""TorchRL's multi-agent PPO, one policy in three seats. It needs the `torchrl` extra.

python examples/torchrl_ppo.py
cascade arena examples/torchrl_ppo.py:Trained greedy
"""

import argparse
from pathlib import Path

import torch
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.envs import DTypeCastTransform, PettingZooWrapper, RewardScaling, TransformedEnv
from torchrl.envs.utils import ExplorationType, set_exploration_type
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss, ValueEstimators

import cascade_env
from cascade_env import arena
from cascade_env.integrations import TorchPolicy, with_opponents

WEIGHTS = Path("runs/torchrl_ppo.pt")
OBSERVATION, FEATURES = "minimal", 109
#: Plain self-play tends to collapse in this game, so a bot takes the last seat.
LEARNERS, OPPONENTS = 3, ["greedy"]
GAMES, TURNS, EPOCHS, MINIBATCHES = 24, 13, 4, 2
# The wrapper stacks the learners in the group "player".
SEEN, MASK = ("player", "observation", "observation"), ("player", "action_mask")
LOGITS, VALUE = ("player", "logits"), ("player", "state_value")


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, outputs))


def train(steps: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    table = cascade_env.parallel_env(observation=OBSERVATION, reward="margin", on_illegal="raise")
    env = TransformedEnv(PettingZooWrapper(with_opponents(table, OPPONENTS), seed=seed))
    env.append_transform(DTypeCastTransform(torch.int8, torch.float32, in_keys=[SEEN]))
    env.append_transform(RewardScaling(0, 1 / 30, in_keys=[env.reward_key]))  # a typical score

    actor = network(52)
    policy = ProbabilisticActor(
        TensorDictModule(actor, [SEEN], [LOGITS]),
        in_keys={"logits": LOGITS, "mask": MASK},
        out_keys=[env.action_key],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(network(1), [SEEN], [VALUE])
    ppo = ClipPPOLoss(policy, critic, entropy_coeff=0.01, normalize_advantage=False)
    ppo.set_keys(
        action=env.action_key,
        reward=env.reward_key,
        value=VALUE,
        done=("player", "done"),
        terminated=("player", "terminated"),
    )
    ppo.make_value_estimator(ValueEstimators.GAE, gamma=1.0, lmbda=0.9, average_gae=True)
    optimizer = torch.optim.Adam(ppo.parameters(), 3e-3)

    for done in range(0, steps, GAMES * TURNS * LEARNERS):
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            games = env.rollout(GAMES * TURNS, policy, break_when_any_done=False)
            ppo.value_estimator(games)
        for _ in range(EPOCHS):
            for chosen in torch.randperm(len(games)).chunk(MINIBATCHES):
                losses = ppo(games[chosen])
                optimizer.zero_grad()
                loss = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                loss.backward()
                optimizer.step()
        print(f"{done:>7,} steps: entropy {losses['entropy']:.2f}")
    return actor


class Trained(TorchPolicy):
    """The saved actor, as a policy for the arena or any seat."""

    def __init__(self, weights: Path | str = WEIGHTS) -> None:
        super().__init__(network(52), OBSERVATION, name=Path(weights).stem)
        self.network.load_state_dict(torch.load(weights, weights_only=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=30_000, help="picks to learn from")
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
