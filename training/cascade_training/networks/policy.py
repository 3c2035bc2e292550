"""The torch network, as an SB3 policy."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import nn

from cascade_env._support.seeding import derive_seed
from cascade_env.agents.checkpoint import EXTRA_OUTPUTS, Checkpoint
from cascade_env.agents.features import ENCODERS, MATCH_FEATURES, feature_size
from cascade_training.networks.muon import Muon
from cascade_training.recipe import Recipe
from cascade_training.rollout.learner_env import hidden_feature_size

_CRITIC_HIDDEN = (128, 64)


class Outputs(NamedTuple):
    #: (N, choices), not yet masked.
    logits: torch.Tensor
    #: (N,) logit of the share of the win.
    win: torch.Tensor
    #: (N,) expected return, from the seat's own features.
    own_value: torch.Tensor
    #: (N,) the best estimate of the return: `own_value`, corrected by a critic that sees all.
    value: torch.Tensor


class Perceptron(nn.Module):
    """ReLU layers and a linear head, which starts at zero."""

    def __init__(self, sizes: tuple[int, ...], outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(_linear(a, b, generator) for a, b in pairwise(sizes))
        self.head = _linear(sizes[-1], outputs, None)

    def forward(self, signal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the last hidden layer."""
        for layer in self.hidden:
            signal = layer(signal).relu_()
        return self.head(signal), signal


def _linear(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Module:
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs)  # leaves the global generator alone
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    if generator is not None:
        nn.init.kaiming_normal_(layer.weight, generator=generator)
    return layer


class AgentPolicy(MaskableActorCriticPolicy):
    """The `agent`, which checkpoints hold, and an optional `critic`, which they never do."""

    def __init__(self, *args: Any, recipe: Recipe, **kwargs: Any) -> None:
        self.recipe = recipe
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        recipe = self.recipe
        generator = torch.Generator().manual_seed(derive_seed(recipe.seed, "weights") >> 65)
        self.own_features = feature_size(recipe.encoder, recipe.observation)
        outputs = ENCODERS[recipe.encoder] + len(EXTRA_OUTPUTS)
        self.agent = Perceptron((self.own_features, *recipe.hidden), outputs, generator)
        # An agent that trains on single rounds then ignores the standings when it plays a match.
        nn.init.zeros_(next(self.agent.parameters())[:, -MATCH_FEATURES:])
        self.critic = None
        if spare := hidden_feature_size(recipe):
            self.critic = Perceptron((recipe.hidden[-1] + spare, *_CRITIC_HIDDEN), 1, generator)
        groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
        for name, parameter in self.named_parameters():
            matrix = name.startswith("agent.hidden") and parameter.ndim == 2
            groups[matrix and recipe.optimizer == "muon"].append(parameter)
        self.optimizer = Muon(groups[True], groups[False], lr_schedule(1), recipe.weight_decay)

    def outputs(self, features: torch.Tensor) -> Outputs:
        heads, latent = self.agent(features[:, : self.own_features])
        logits, win, own_value = heads.split([heads.shape[1] - 2, 1, 1], dim=1)
        value = own_value
        if self.critic is not None:
            seen = torch.cat([latent.detach(), features[:, self.own_features :]], dim=1)
            value = own_value.detach() + self.critic(seen)[0]
        return Outputs(logits, win.squeeze(1), own_value.squeeze(1), value.squeeze(1))

    def export(self, steps: int) -> Checkpoint:
        """A frozen copy of the agent."""
        recipe, rules = self.recipe, self.recipe.rules
        return Checkpoint(
            {name: value.cpu().numpy().copy() for name, value in self.agent.state_dict().items()},
            recipe.observation,
            recipe.encoder,
            recipe.hidden,
            (recipe.players,),
            rules.deck if recipe.deck else None,
            rules.version,
            recipe.as_dict(),
            recipe.seed,
            steps,
        )

    def start_from(self, checkpoint: Checkpoint) -> None:
        self.agent.load_state_dict({k: torch.tensor(v) for k, v in checkpoint.weights.items()})

    def tensors(self) -> dict[str, np.ndarray]:
        """All that training changes: `name` for a parameter, `name/key` for its optimiser state."""
        found: dict[str, torch.Tensor] = {}
        for name, parameter in self.named_parameters():
            found[name] = parameter.detach()
            for key, value in self.optimizer.state.get(parameter, {}).items():
                found[f"{name}/{key}"] = value
        return {name: value.cpu().numpy().copy() for name, value in found.items()}

    def restore(self, tensors: dict[str, np.ndarray]) -> None:
        """The inverse of `tensors`."""
        self.load_state_dict({k: torch.tensor(v) for k, v in tensors.items() if "/" not in k})
        parameters = dict(self.named_parameters())
        for path, value in tensors.items():
            name, _, key = path.partition("/")
            if key:
                device = "cpu" if key == "step" else self.device  # where Adam keeps its counter
                self.optimizer.state[parameters[name]][key] = torch.tensor(value, device=device)

    # SB3's interface, for its `predict`, its callbacks and its own training step.

    def get_distribution(
        self, obs: Any, action_masks: np.ndarray | None = None
    ) -> MaskableDistribution:
        distribution = self.action_dist.proba_distribution(self.outputs(obs).logits)
        distribution.apply_masking(action_masks)
        return distribution

    def predict_values(self, obs: Any) -> torch.Tensor:
        return self.outputs(obs).value[:, None]

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        distribution = self.get_distribution(obs, action_masks)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    def evaluate_actions(
        self, obs: torch.Tensor, actions: torch.Tensor, action_masks: Any = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        distribution = self.get_distribution(obs, action_masks)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()
