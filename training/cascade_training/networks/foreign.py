"""`export`: a network that learned anywhere, as a checkpoint."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import nn

from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.encoders import ENCODERS, RAW, feature_size
from cascade_env.errors import InputError, check_choice, check_int, quoted
from cascade_env.game.cards import FULL_DECK, NUM_CARDS
from cascade_env.game.layouts import HAND_AT, check_kind
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, Rules
from cascade_env.policies import from_sb3
from cascade_env.policies.model_inputs import ModelInputs
from cascade_training.networks.contract import check_shapes, is_recurrent
from cascade_training.networks.exporting import trace, with_network


def export(
    model: nn.Module | BaseAlgorithm,
    path: PathLike,
    *,
    observation: str | None = None,
    encoder: str = RAW,
    table_sizes: Iterable[int] = (3, 4, 5, 6),
    deck: Any = None,
    argmax: bool = False,
) -> Checkpoint:
    """Write a torch module or an SB3 model as a checkpoint that plays without torch or its code.

    A module maps float observations of the kind `observation` ("memory" by default) to 52 logits,
    or to logits and a value, and may be recurrent as the trainer's networks are. With another
    `encoder` it takes that encoder's features and gives its choices. An SB3 model is a MaskablePPO,
    PPO or A2C with Cascade's spaces. Set `argmax` for Q-values. The graph is checked against torch.
    """
    name, encoder = type(model).__name__, check_choice("encoder", encoder, [RAW, *ENCODERS])
    if hasattr(model, "checkpoint") and isinstance(model, BaseAlgorithm):  # the trainer's own
        (checkpoint := model.checkpoint()).save(user_path(path))
        return checkpoint
    network: nn.Module
    if isinstance(model, BaseAlgorithm):
        inputs = from_sb3(model).inputs
        kind = inputs.kind
        if encoder != RAW or check_kind(observation or kind) != kind:
            raise InputError(f"This model takes plain {kind!r} observations. Name no others.")
        if inputs.normalizer:
            raise InputError(
                "This model learned from observations that VecNormalize changed, and would be "
                "played on others. Train it with norm_obs=False."
            )
        observation, network = kind, _ActorCritic(model.policy, inputs)
    elif isinstance(model, nn.Module):
        observation = check_kind(observation or "memory")
        network = copy.deepcopy(model) if is_recurrent(model) else _WithValue(copy.deepcopy(model))
    else:
        raise InputError(f"Cannot export {quoted(model)}. Give a torch module or an SB3 model.")
    sizes = table_sizes if isinstance(table_sizes, Iterable) else [table_sizes]
    sizes = sorted({check_int("A table size", size, MIN_PLAYERS, MAX_PLAYERS) for size in sizes})
    rules, features = Rules(MIN_PLAYERS, deck=deck), feature_size(encoder, observation)
    network = network.to("cpu", torch.float32)
    check_shapes(network, name, features, ENCODERS.get(encoder, NUM_CARDS))
    about = {
        "observation": observation,
        "encoder": encoder,
        "hidden": (),
        "table_sizes": tuple(sizes),
        "deck": None if rules.deck_set == FULL_DECK else rules.deck,
        "network": name,
        "argmax": bool(argmax),
    }
    checkpoint = with_network(about, network, trace(network, name, features))
    checkpoint.save(user_path(path))
    return checkpoint


class _WithValue(nn.Module):
    """A module that gives only logits has the value 0."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: torch.Tensor) -> Any:
        outputs = self.inner(x)
        return (outputs, x[:, 0] * 0) if isinstance(outputs, torch.Tensor) else outputs


class _ActorCritic(nn.Module):
    """An SB3 policy's way from an observation to its logits and value."""

    def __init__(self, policy: Any, inputs: ModelInputs) -> None:
        super().__init__()
        if not hasattr(policy, "mlp_extractor"):
            raise InputError(
                f"Cannot export a {type(policy).__name__}. Give a MaskablePPO, PPO or A2C model, "
                "or the torch module that gives its logits."
            )
        self.keys, self.is_dict = inputs.keys, inputs.is_dict
        self.actor, self.critic, self.layers, self.logits, self.value = copy.deepcopy(
            (
                policy.pi_features_extractor,
                policy.vf_features_extractor,
                policy.mlp_extractor,
                policy.action_net,
                policy.value_net,
            )
        )

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        parts = {"observation": x, "action_mask": x[:, HAND_AT : HAND_AT + NUM_CARDS]}
        seen: Any = {key: parts[key] for key in self.keys}
        seen = seen if self.is_dict else torch.cat(list(seen.values()), dim=1)
        logits = self.logits(self.layers.forward_actor(self.actor(seen)))
        return logits, self.value(self.layers.forward_critic(self.critic(seen)))[:, 0]
