"""Any PyTorch network as a policy."""

import numpy as np
import torch

from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import check_kind


class TorchPolicy:
    """Plays a module that maps (B, features) float observations to (B, 52) logits or Q-values.

    It masks them to the hand and samples with the caller's generator, or takes the highest if
    `argmax` is set. It holds the module itself, so it follows further training.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        observation: str = "memory",
        *,
        argmax: bool = False,
        name: str = "network",
    ) -> None:
        if not isinstance(network, torch.nn.Module):
            raise InputError(
                f"The network is {quoted(network)}. Give a torch.nn.Module that maps observations "
                "to one logit per card."
            )
        self.network, self.observation = network, check_kind(observation)
        self.argmax, self.name = bool(argmax), name

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(self.probabilities(view), rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        view.require_pick()
        logits = self._logits(view).masked_fill(torch.from_numpy(view.action_mask == 0), -torch.inf)
        if not logits.amax(dim=1).isfinite().all():
            raise PolicyError(
                "The network's outputs for a hand are not finite. If training diverged, lower its "
                "learning rate."
            )
        if self.argmax:
            return np.eye(NUM_CARDS)[logits.argmax(dim=1).numpy()]
        return logits.softmax(dim=1).numpy()

    def _logits(self, view: View) -> torch.Tensor:
        inputs = torch.from_numpy(view.observe(self.observation))
        inputs = inputs.to(next(self.network.parameters(), torch.empty(0)))  # its device and type
        modes = {module: module.training for module in self.network.modules()}
        try:
            with torch.no_grad():
                logits = self.network.eval()(inputs)
        except RuntimeError as error:
            raise PolicyError(
                f"The network failed on {self.observation!r} observations of {inputs.shape[1]} "
                f"features ({error}). Give TorchPolicy the kind that it was trained on."
            ) from error
        finally:
            for module, training in modes.items():
                module.training = training
        found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        if found != (len(view), NUM_CARDS):
            raise PolicyError(
                f"The network's output is {found}, not a tensor of shape {len(view), NUM_CARDS}. "
                "Give the part of it that ends in one logit per card."
            )
        return logits.cpu().double()
