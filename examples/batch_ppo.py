"""PPO in one file of plain PyTorch on `BatchEnv`, to copy and change. It needs the `train` extra.

python examples/batch_ppo.py
cascade arena examples/batch_ppo.py:Trained greedy
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import cascade_env
from cascade_env import arena
from cascade_env.integrations import TorchPolicy

WEIGHTS = Path("runs/batch_ppo.pt")
OBSERVATION, FEATURES = "minimal", 109
#: A seat for the learner is None. Bots keep self-play from settling on habits that only it rewards.
SEATS = [None, None, "greedy", "random"]
GAMES, EPOCHS, MINIBATCH = 256, 2, 1024
LEARNING_RATE, GAE_LAMBDA, CLIP, ENTROPY = 3e-3, 0.8, 0.2, 0.02


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, 128), nn.ReLU(), nn.Linear(128, outputs))


def choices(actor: nn.Module, observation: Tensor, mask: Tensor) -> Categorical:
    """The same masked distribution serves for playing and for learning."""
    return Categorical(logits=actor(observation).masked_fill(~mask, -1e9), validate_args=False)


@torch.no_grad()
def play(
    env: cascade_env.BatchEnv, actor: nn.Module, rng: np.random.Generator
) -> tuple[Tensor, ...]:
    """Play every game to its end. Each tensor starts with the axes (turns, games, learners)."""
    learners = [seat for seat, name in enumerate(SEATS) if name is None]
    bots = {seat: cascade_env.load_policy(name) for seat, name in enumerate(SEATS) if name}
    turns, step = [], env.reset(seed=int(rng.integers(2**63)))
    while not step.done:
        observation = torch.from_numpy(step.observation[:, learners]).float()
        mask = torch.from_numpy(step.action_mask[:, learners]).bool()
        distribution = choices(actor, observation, mask)
        pick = distribution.sample()
        cards = np.empty((GAMES, len(SEATS)), np.int64)
        cards[:, learners] = pick.numpy()
        for seat, bot in bots.items():
            cards[:, seat] = bot(env.view(seat), rng)
        step = env.step(cards)
        reward = torch.from_numpy(step.reward[:, learners]) / 30  # a typical score
        turns.append((observation, mask, pick, distribution.log_prob(pick), reward))
    return tuple(torch.stack(column) for column in zip(*turns, strict=True))


def advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Undiscounted GAE. All games end on the last turn, so there are no done flags."""
    result = rewards - values
    for turn in reversed(range(len(result) - 1)):
        result[turn] += values[turn + 1] + GAE_LAMBDA * result[turn + 1]
    return result


def train(steps: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    env = cascade_env.BatchEnv(GAMES, len(SEATS), observation=OBSERVATION, reward="margin")
    actor, critic = network(52), network(1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], LEARNING_RATE)
    for update, done in enumerate(range(0, steps, GAMES * SEATS.count(None) * env.rules.hand_size)):
        observations, masks, picks, log_probs, rewards = play(env, actor, rng)
        with torch.no_grad():
            values = critic(observations).squeeze(-1)
        gains = advantages(rewards, values)
        targets, gains = gains + values, (gains - gains.mean()) / (gains.std() + 1e-8)
        rows = [x.flatten(0, 2) for x in (observations, masks, picks, log_probs, gains, targets)]
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - done / steps)
        for _ in range(EPOCHS):
            for chosen in torch.randperm(picks.numel()).split(MINIBATCH):
                observation, mask, pick, log_prob, gain, target = (x[chosen] for x in rows)
                distribution = choices(actor, observation, mask)
                ratio = (distribution.log_prob(pick) - log_prob).exp()
                objective = torch.min(ratio * gain, ratio.clamp(1 - CLIP, 1 + CLIP) * gain)
                error = (critic(observation).squeeze(-1) - target) ** 2
                optimizer.zero_grad()
                (error - objective - ENTROPY * distribution.entropy()).mean().backward()
                optimizer.step()
        if update % 20 == 0:
            print(f"{done:>9,} steps: mean scores by seat {env.scores.mean(axis=0).round(1)}")
    return actor


class Trained(TorchPolicy):
    """The saved actor, as a policy for the arena or any seat."""

    def __init__(self, weights: Path | str = WEIGHTS) -> None:
        super().__init__(network(52), OBSERVATION, name=Path(weights).stem)
        self.network.load_state_dict(torch.load(weights, weights_only=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1_000_000, help="picks to learn from")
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
