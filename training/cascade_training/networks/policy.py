"""The torch network, as an SB3 policy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import nn

from cascade_env._support.seeding import derive_seed
from cascade_env.agents.checkpoint import EXTRA_OUTPUTS, Checkpoint
from cascade_env.agents.encoders import OFTEN_BLANK, Encoding
from cascade_env.policies.modules import is_recurrent, step
from cascade_training.isolation import isolated
from cascade_training.networks.contract import make_network
from cascade_training.networks.devices import in_precision
from cascade_training.networks.exporting import as_array, trace, with_network
from cascade_training.networks.loading import fill, state_of
from cascade_training.networks.muon import Muon
from cascade_training.networks.shipped import Perceptron
from cascade_training.plugins import blaming
from cascade_training.recipe import NETWORKS, Recipe
from cascade_training.rollout.learner_env import afterstate_size, hidden_feature_size

_CRITIC_HIDDEN = (128, 64)


class Outputs(NamedTuple):
    """The fields of a `Batch` that the networks give, and a recurrent network's next `state`."""

    logits: torch.Tensor
    value: torch.Tensor
    critic_value: torch.Tensor
    win_logit: torch.Tensor | None
    latent: torch.Tensor | None
    extras: dict[str, torch.Tensor]
    state: Any

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Outputs":
        """With a change to each tensor that has rows."""

        def changed(output: Any) -> Any:
            if isinstance(output, dict):
                return {key: changed(one) for key, one in output.items()}
            return change(output) if output is not None and output.ndim else output

        return Outputs._make(map(changed, self))


class AgentPolicy(MaskableActorCriticPolicy):
    """The `agent`, which checkpoints hold, and an optional `critic`, which they never do.

    `extras` are the algorithm and the added losses, whose parameters train and are saved too.
    """

    def __init__(
        self, *args: Any, recipe: Recipe, extras: Sequence[nn.Module] = (), **kwargs: Any
    ) -> None:
        self.recipe, self._extras = recipe, list(extras)
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        recipe = self.recipe
        seed, choices = derive_seed(recipe.seed, "weights"), recipe.encoding.choices
        generator = torch.Generator().manual_seed(seed >> 65)
        self.own_features = seen = recipe.encoding.size
        self.graph: bytes | None = None
        self.agent: Any
        if recipe.network == "mlp":
            self.agent = Perceptron((seen, *recipe.hidden), choices + len(EXTRA_OUTPUTS), generator)
            seen = recipe.hidden[-1]
        else:
            with isolated(seed, recipe.threads):
                self.agent = make_network(recipe, seen, choices)
                self.graph = trace(self.agent, recipe.network, seen)
        if recipe.network in NETWORKS:
            # An agent that trains on single rounds then ignores the standings in a match.
            first = next(p for p in self.agent.parameters() if p.shape[-1] == self.own_features)
            for name, columns in recipe.encoding.sections.items():
                if name in OFTEN_BLANK:
                    nn.init.zeros_(first[:, columns])
        self.critic: Any = None
        if spare := hidden_feature_size(recipe):
            self.critic = Perceptron((seen + spare, *_CRITIC_HIDDEN), 1, generator)
        elif inputs := afterstate_size(recipe):
            self.critic = Perceptron((inputs, *_CRITIC_HIDDEN), 1, generator)
        self.extras = nn.ModuleList(self._extras)
        self.mlp_extractor: Any = _Heads(self)
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.make_optimizer()

    def make_optimizer(self) -> None:
        """A fresh optimiser for all the parameters that there are now."""
        recipe = self.recipe
        matrices = self._hidden_matrices() if recipe.optimizer == "muon" else []
        if (recipe.optimizer, recipe.critic) == ("muon", "picks"):
            matrices += [layer.weight for layer in self.critic.hidden]
        settings = recipe.learning_rate[0], recipe.weight_decay, getattr(torch, recipe.precision)
        self.optimizer = Muon(self, matrices, *settings)

    def _hidden_matrices(self) -> list[Any]:
        """The weights of the agent's linear and recurrent layers, less those that give outputs."""
        if isinstance(self.agent, Perceptron):
            return [layer.weight for layer in self.agent.hidden]
        choices = self.recipe.encoding.choices
        kinds = nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention
        heads = [part.head for part in self.agent.modules() if isinstance(part, Perceptron)]
        layers = (m for m in self.agent.modules() if isinstance(m, kinds) and m not in heads)
        found = dict.fromkeys(p for layer in layers for p in layer.parameters(recurse=False))
        return [p for p in found if p.ndim == 2 and len(p) not in (1, choices, choices + 1)]

    def outputs(self, features: torch.Tensor, state: Any = None) -> Outputs:
        """For (N, features) at one turn, or for whole matches as (N, T, features)."""
        if features.ndim == 3 and not is_recurrent(self.agent):
            flat = self.outputs(features.flatten(0, 1))
            return flat.map(lambda output: output.unflatten(0, features.shape[:2]))
        own, hidden = features[..., : self.own_features], features[..., self.own_features :]
        extras: dict[str, torch.Tensor] = {}
        with in_precision(self.recipe.precision, self.device):
            if isinstance(self.agent, Perceptron):
                heads, latent = self.agent(own)
                logits, *estimates = heads.float().split([heads.shape[1] - 2, 1, 1], dim=1)
                win, value = (column.squeeze(1) for column in estimates)
                seen = latent.detach()
            else:
                logits, value, latent, extras, state = step(self.agent, own, state)
                logits, value, win, seen = logits.float(), value.float(), None, own
            corrected = value
            if self.recipe.critic == "all":
                both = torch.cat([seen, hidden.to(seen.dtype)], -1)
                corrected = value.detach() + self.critic(both)[0][..., 0]
        latent = latent if latent is None else latent.float()
        extras = {k: v.float() if v.dtype == torch.bfloat16 else v for k, v in extras.items()}
        return Outputs(logits, value, corrected, win, latent, extras, state)

    def still_to_come(self, afterstates: torch.Tensor) -> torch.Tensor:
        """What the critic of picks expects after each of them, beyond the sure rewards."""
        with in_precision(self.recipe.precision, self.device):
            return self.critic(afterstates)[0][..., 0].float()

    @property
    def argmax(self) -> bool:
        """Whether the algorithm, which is the first of the `extras`, learns values of picks."""
        return bool(self.extras and getattr(self.extras[0], "argmax", False))

    def export(self, steps: int, met: tuple[str, ...] = ()) -> Checkpoint:
        """A frozen copy of the agent, which has `met` these populations."""
        recipe, rules = self.recipe, self.recipe.rules
        about: dict[str, Any] = {
            **recipe.encoding._asdict(),
            "hidden": recipe.hidden,
            "table_sizes": recipe.sizes,
            "deck": rules.deck if recipe.deck else None,
            "max_hand": rules.max_hand,
            "game_version": rules.version,
            "recipe": recipe.as_dict(),
            "seed": recipe.seed,
            "steps": steps,
            "network": str(recipe.network),
            "argmax": self.argmax,
            "met": met,
        }
        if self.graph:
            with isolated(0):
                return with_network(about, self.agent, self.graph)
        weights = {name: as_array(one) for name, one in self.agent.state_dict().items()}
        return Checkpoint(weights, **about)

    def start_from(self, checkpoint: Checkpoint) -> None:
        """Take its weights. It plays as before: they give new features and units the weight 0.

        A user's network may add layers to those of an `mlp`, and these stay as they are.
        """
        weights = state_of(checkpoint)
        known, own = checkpoint.encoding, self.agent.state_dict()
        for name in weights.keys() & own.keys():
            shapes = weights[name].shape[1:], own[name].shape[1:]
            is_input = name == "hidden.0.weight" or bool(checkpoint.graph)
            if is_input and shapes == ((known.size,), (self.own_features,)):
                weights[name] = self._for_own_features(weights[name], known)
            if isinstance(self.agent, Perceptron) and not checkpoint.graph:
                given = weights[name]
                if given.ndim == 2:
                    given = nn.functional.pad(given, (0, own[name].shape[1] - given.shape[1]))
                weights[name] = torch.cat([given, own[name][len(given) :].cpu()])
        weights = weights if checkpoint.graph else own | weights
        fill(self.agent, weights, checkpoint, self.recipe.network)

    def _for_own_features(self, weight: torch.Tensor, known: Encoding) -> torch.Tensor:
        moved = weight.new_zeros(len(weight), self.own_features)
        for section, columns in known.sections.items():
            moved[:, self.recipe.encoding.sections[section]] = weight[:, columns]
        return moved

    def tensors(self) -> dict[str, np.ndarray]:
        """All that training changes: weights and buffers, and `name/key` for optimiser state."""
        found = self.state_dict()
        for name, parameter in self.named_parameters():
            for key, value in self.optimizer.state.get(parameter, {}).items():
                found[f"{name}/{key}"] = value
        return {name: as_array(one) for name, one in found.items()}

    def restore(self, tensors: dict[str, np.ndarray]) -> None:
        """The inverse of `tensors`."""
        with blaming("saved run", "state.safetensors", "Resume it with the code it began with."):
            self.load_state_dict({k: torch.tensor(v) for k, v in tensors.items() if "/" not in k})
        parameters = dict(self.named_parameters())
        for path, array in tensors.items():
            name, _, key = path.partition("/")
            if key:  # Adam keeps its counter on the CPU, and the rest as the parameter is
                value = torch.tensor(array)
                value = value if key == "step" else value.to(parameters[name])
                self.optimizer.state[parameters[name]][key] = value


class _Heads:
    """SB3's policy methods ask this for their logits and values. It holds no weights."""

    def __init__(self, policy: AgentPolicy) -> None:
        self._policy = policy

    def __call__(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self._policy.outputs(features)
        return outputs.logits, outputs.critic_value[:, None]

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        return self(features)[0]

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self(features)[1]
