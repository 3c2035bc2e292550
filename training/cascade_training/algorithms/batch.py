"""`Batch`: what a loss is computed from."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_training.algorithms.by_turn import ByTurn

_RESERVED = "steps", "updates", "seconds", "worst"


@dataclass(eq=False)
class Batch:
    """N seats' whole matches of T turns, at tables of one size, with the network's fresh outputs.

    C counts the encoder's choices, and R the opponents, from the seat's left. The turns come apart,
    with T = 1, if the recipe's `keep` is below 1, or if the shipped `ppo` trains a feed-forward
    network without added losses. The next update writes into the same memory, so `clone` what you
    keep.
    """

    #: (N, T, C) the network's outputs, not masked.
    logits: Tensor
    #: (N, T) the network's own estimate of the return.
    value: Tensor
    #: (N, T) that estimate corrected by the critic that sees all cards, if the recipe has one. With
    #: "picks" it is the mean of `pick_values` under the policy that played, and has no gradient.
    critic_value: Tensor
    #: (N, T, ...) what the network's submodule `head` was given; None if it has none.
    latent: Any
    #: (N, T) the logit of the share of the win, from `mlp`; otherwise None.
    win_logit: Any
    #: (N, T, features) the network's inputs.
    features: Tensor
    #: (N, T, C) bool: the choices in hand.
    legal: Tensor
    #: (N, T) the choice that was made, and the log of the chance that it had.
    action: Tensor
    old_log_prob: Tensor
    #: (N, T) the recipe's reward, the normalised advantage by GAE, and its return.
    reward: Tensor
    advantage: Tensor
    returns: Tensor
    #: (N, T) the seat's share of the match's win.
    win_share: Tensor
    #: The module that learns.
    network: nn.Module
    #: How far the run has come, from 0 to 1.
    progress: float
    #: "learner", the recipe's bots and opponents with a population's members apart, and "snapshot".
    opponent_names: tuple[str, ...]
    #: (N, T, R) each opponent, as an index into `opponent_names`. This is hidden information.
    opponents: Any = None
    #: (N, T, C) the logits when the choice was made.
    old_logits: Any = None
    #: (N, T, C) the card set that each choice stands for, which changes with the turn.
    choices: Any = None
    #: (N, T, R) the opponents' hands and piles before the pick, as card sets: hidden information.
    hand_sets: Any = None
    pile_sets: Any = None
    #: (N, T, R) the card that each opponent picks in this turn.
    rival_cards: Any = None
    #: (N, T, R, 10) each opponent's true style, as the section "styles" of an informed network.
    rival_styles: Any = None
    #: (N, T) the round, from 0.
    round: Any = None
    #: (N, T, 1 + R) the points with which that round ends: the seat's own, then the opponents'.
    round_scores: Any = None
    #: (N, T, C) with the critic "picks": the return that it expected of each choice, given all
    #: cards and the opponents' picks. Then that less `critic_value`, on the scale of `advantage`.
    #: Both are 0 where a choice is not legal, and None with another critic. The second is also
    #: None after a callback has changed the buffer's advantages, so that PPO follows those.
    pick_values: Any = None
    pick_advantages: Any = None
    #: The dict that the network returned last. Its tensors are (N, T, ...), or have no axis.
    extras: dict[str, Tensor] = field(default_factory=dict)
    #: What `log` was given.
    logged: dict[str, Tensor] = field(default_factory=dict)

    @functools.cached_property
    def masked_logits(self) -> Tensor:
        """(N, T, C) `logits`, with a large finite penalty on what is not in hand."""
        return mask(self.logits, self.legal)

    @functools.cached_property
    def log_probs(self) -> Tensor:
        """(N, T, C) the policy's log-probabilities."""
        return self.masked_logits.log_softmax(-1)

    @property
    def approx_kl(self) -> float:
        """An estimate of the KL divergence between the policy that played and the present one."""
        log_ratio = (self.chosen(self.log_probs) - self.old_log_prob).detach()
        return (log_ratio.exp() - 1 - log_ratio).mean().item()

    @functools.cached_property
    def rival_actions(self) -> Tensor:
        """(N, T, R) the choice, in this turn's meaning, that has the card each opponent picks."""
        has_card = (self.choices[..., None, :] >> self.rival_cards[..., None]) & 1
        return has_card.argmax(-1)

    @functools.cached_property
    def hands(self) -> Tensor:
        """(N, T, R, C) how many cards of each choice each opponent holds."""
        return self._counts(self.hand_sets)

    @functools.cached_property
    def piles(self) -> Tensor:
        """(N, T, R, C) how many cards of each choice each opponent's pile has."""
        return self._counts(self.pile_sets)

    def chosen(self, by_choice: Tensor) -> Tensor:
        """Select the entries of the choices that were made.

        Args:
            by_choice: (N, T, C), such as `log_probs`.

        Returns:
            (N, T).
        """
        return by_choice.gather(-1, self.action[..., None]).squeeze(-1)

    def log(self, name: str, value: Tensor | float) -> None:
        """Put a number's mean over the update into metrics.csv and the logger.

        Args:
            name: Its column.
            value: A number, or a tensor whose mean is taken.
        """
        if name in _RESERVED or name.startswith(("win_share", "round_share")):
            raise InputError(f"The trainer logs {quoted(name)} itself. Choose another name.")
        self.logged[name] = torch.as_tensor(value).detach().to(self.logits).mean()

    def _counts(self, sets: Tensor) -> Tensor:
        shared = (sets[..., None] & self.choices[..., None, :]).cpu().numpy()
        counts = torch.from_numpy(np.bitwise_count(shared)).to(self.logits)
        return counts if counts.shape[-1] == NUM_CARDS else ByTurn.of(counts)


def mask(logits: Tensor, legal: Tensor) -> Tensor:
    return torch.where(legal, logits, -1e8)
