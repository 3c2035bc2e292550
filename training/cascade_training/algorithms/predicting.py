"""SB3's `predict` on the observations of `Cascade-v0`, which its evaluation callbacks play."""

from typing import Any

import numpy as np
import torch

from cascade_env.agents.features import encode
from cascade_env.errors import InputError
from cascade_env.game.layouts import SIZES, observation_sections
from cascade_training.algorithms.batch import mask
from cascade_training.networks.contract import evaluating, is_recurrent
from cascade_training.networks.policy import AgentPolicy
from cascade_training.rollout.learner_env import hidden_feature_size


def predict_cards(
    policy: AgentPolicy,
    observation: np.ndarray,
    state: Any = None,
    episode_start: Any = None,
    deterministic: bool = False,
    action_masks: Any = None,
) -> tuple[np.ndarray, Any]:
    """Cards, and a recurrent network's next state. The observation has the mask in it."""
    recipe, rows = policy.recipe, np.ascontiguousarray(np.atleast_2d(observation), np.int8)
    if rows.shape[1:] != (SIZES[recipe.observation],):
        raise InputError(
            f"This model learns from observation={recipe.observation!r}. Make its env so."
        )
    features, choices, legal = encode(recipe.encoder, recipe.observation, rows)
    features = np.pad(features, [(0, 0), (0, hidden_feature_size(recipe))])
    agent: Any = policy.agent
    with evaluating(policy):
        if state is not None and episode_start is not None and is_recurrent(agent):
            starts = torch.as_tensor(episode_start, dtype=torch.bool, device=policy.device)
            state = state[0].clone()
            state[starts] = agent.initial_state(len(rows)).to(state)[starts]
        elif state is not None:
            state = state[0]
        outputs = policy.outputs(torch.from_numpy(features).to(policy.device), state)
    logits = mask(outputs.logits.cpu(), torch.from_numpy(legal))
    takes_best = deterministic or policy.argmax
    chosen = logits.argmax(1) if takes_best else logits.softmax(1).multinomial(1)[:, 0]
    sets = choices[np.arange(len(rows)), chosen.numpy()]
    held = rows[:, observation_sections(recipe.observation)["hand"]]
    cards = (held & (sets[:, None] >> np.arange(held.shape[1]))).argmax(axis=1)
    return cards.reshape(np.shape(observation)[:-1]), None if outputs.state is None else (
        outputs.state,
    )
