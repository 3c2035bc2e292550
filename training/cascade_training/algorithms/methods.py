"""The algorithms: how the learner picks, and the loss that it descends."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cascade_training.algorithms.batch import Batch, mask
from cascade_training.recipe import Recipe, at

#: At 1 the critic's errors would cancel, but the luck of the game would count in full.
_UNFORESEEN = 0.6


class Algorithm(nn.Module):
    """The base of algorithms. Its parameters train, and its buffers are saved with the run.

    Args:
        recipe: The run's settings. `self.recipe` follows changes to the model's SB3 attributes.
    """

    #: Whether the network's outputs are values of picks, so that its checkpoints take the highest.
    argmax = False
    #: Of `batch.advantage` and `batch.returns`, in place of the recipe's. At 1 the returns are the
    #: rewards' own sums.
    gae_lambda: float | None = None

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe

    def behaviour(self, logits: Tensor, legal: Tensor, progress: float) -> Tensor:
        """How the learner picks while it trains.

        Args:
            logits: (N, C) the network's outputs, not masked.
            legal: (N, C) bool, the choices in hand.
            progress: How far the run has come, from 0 to 1.

        Returns:
            (N, C) probabilities, which are 0 where a choice is not legal.
        """
        return mask(logits, legal).softmax(-1)

    def loss(self, batch: Batch) -> Tensor:
        """The loss of one minibatch.

        Args:
            batch: What was played, and the network's fresh outputs.

        Returns:
            The scalar to minimise.
        """
        raise NotImplementedError("an Algorithm needs a loss(self, batch)")

    def value_loss(self, batch: Batch) -> Tensor:
        """The errors of all estimates: the critic's, the network's own, and that of the win.

        Args:
            batch: As for `loss`.

        Returns:
            Their sum, times the recipe's `value_weight`.
        """
        loss = functional.mse_loss(batch.critic_value, batch.returns)
        batch.log("value_loss", loss)
        if batch.win_logit is not None:
            loss = loss + 0.5 * functional.binary_cross_entropy_with_logits(
                batch.win_logit, batch.win_share
            )
        if self.recipe.critic != "own":
            loss = loss + functional.mse_loss(batch.value, batch.returns)
        return self.recipe.value_weight * loss


class PPO(Algorithm):
    """The clipped objective with an entropy bonus (Schulman et al., 2017).

    With the critic "picks", the policy climbs the mean advantage of all legal picks, and the
    clipped objective has only that part of the advantage which the critic did not foresee.
    """

    def loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.chosen(batch.log_probs) - batch.old_log_prob
        ratio, clip = log_ratio.exp(), self.recipe.clip_range
        clipped = ratio.clamp(1 - clip, 1 + clip)
        chances, advantage, expected = batch.masked_logits.softmax(-1), batch.advantage, 0.0
        if batch.pick_advantages is not None:
            expected = (chances * batch.pick_advantages).sum() / ratio.numel()
            advantage = _UNFORESEEN * (advantage - batch.chosen(batch.pick_advantages))
        policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean() - expected
        entropy = -(chances * batch.log_probs).sum() / ratio.numel()
        batch.log("policy_loss", policy_loss)
        value_loss = self.value_loss(batch)
        batch.log("entropy", entropy)
        with torch.no_grad():
            batch.log("approx_kl", ratio - 1 - log_ratio)
            batch.log("clip_fraction", ratio != clipped)
        return policy_loss - at(self.recipe.entropy, batch.progress) * entropy + value_loss


class MMD(PPO):
    """Magnetic mirror descent (Sokota et al., 2023), in its form as a change to PPO.

    The magnet is uniform play, whose pull is the entropy bonus. The mirror step adds the reverse
    KL divergence from the policy that played the match.
    """

    def loss(self, batch: Batch) -> Tensor:
        old_log_probs = mask(batch.old_logits, batch.legal).log_softmax(-1)
        reverse_kl = (batch.log_probs.exp() * (batch.log_probs - old_log_probs)).sum(-1).mean()
        loss = super().loss(batch)
        batch.log("reverse_kl", reverse_kl)
        return loss + at(self.recipe.kl_weight, batch.progress) * reverse_kl


class DMC(Algorithm):
    """Deep Monte Carlo (Zha et al., 2021): regress each pick's value on the return that followed.

    A pick's value is the position's plus the pick's own output, so the outputs learn only what
    tells picks apart. It explores by picking at random.
    """

    argmax = True
    gae_lambda = 1.0

    def behaviour(self, logits: Tensor, legal: Tensor, progress: float) -> Tensor:
        values, epsilon = mask(logits, legal), at(self.recipe.exploration, progress)
        best = values == values.amax(-1, keepdim=True)
        return (1 - epsilon) * best / best.sum(-1, True) + epsilon * legal / legal.sum(-1, True)

    def loss(self, batch: Batch) -> Tensor:
        q_value = batch.critic_value.detach() + batch.chosen(batch.logits)
        q_loss = functional.mse_loss(q_value, batch.returns)
        batch.log("q_loss", q_loss)
        return q_loss + self.value_loss(batch)
