"""The one way from a torch model to a player. SB3's models and `export` go through it too."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from cascade_env.agents.network import Valued, ValueKind
from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, check_flag, plain, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import check_kind, size_of
from cascade_env.game.rules import Rules


class TorchPolicy(Valued):
    """Plays a torch module. It holds the module itself, so it follows further training.

    Args:
        network: Maps (B, features) float observations to (B, 52) logits, probabilities or
            Q-values, or to a pair of those and (B,) values.
        observation: The kind of observation that the network takes.
        argmax: Take the highest output among the cards in hand, as Q-values need. Otherwise the
            policy samples among those cards with the caller's generator.
        name: What to call it in results and messages.
        face_up: Whether the network takes the longer observations of a face-up game.
    """

    def __init__(
        self,
        network: nn.Module,
        observation: str = "memory",
        *,
        argmax: bool = False,
        name: str = "network",
        face_up: bool = False,
    ) -> None:
        if not isinstance(network, nn.Module):
            raise InputError(
                f"The network is {quoted(network)}. Give a torch.nn.Module that maps observations "
                "to one logit per card."
            )
        self.network, self.observation = network, check_kind(observation)
        self.argmax, self.name = bool(argmax), name
        self.face_up = check_flag("face_up", face_up)

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` for a face-down game, if the network reads the piles."""
        if self.face_up and not rules.face_up:
            raise InputError(
                f"{plain(self.name)} was trained for face-up picks, and this game hides them. "
                "Play with face_up=True."
            )

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(self.probabilities(view), rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """The chance of each pick.

        Args:
            view: One seat of B games.

        Returns:
            (B, 52) probabilities, which are zero outside the hand.
        """
        view.require_pick()
        if not len(view):  # torch's distributions refuse an empty batch
            return np.empty((0, NUM_CARDS))
        logits = as_logits(self._outputs(self._observe(view))[0]).double()
        logits = logits.masked_fill(torch.from_numpy(view.action_mask == 0), -torch.inf)
        if not logits.amax(dim=1).isfinite().all():
            raise self._diverged()
        if self.argmax:
            return np.eye(NUM_CARDS)[logits.argmax(dim=1).numpy()]
        return logits.softmax(dim=1).numpy()

    @property
    def value_kind(self) -> ValueKind:
        """It is "return" if the network gives a value."""
        outputs = self._outputs(np.zeros((1, size_of(self.observation, self.face_up)), np.int8))
        return "return" if len(outputs) > 1 else None

    def _value(self, view: View) -> np.ndarray:
        return self._outputs(self._observe(view))[1].double().numpy().reshape(len(view))

    def _observe(self, view: View) -> np.ndarray:
        self.check_rules(view.rules)
        return view._observe(self.observation, self.face_up)

    def _outputs(self, observations: np.ndarray) -> list[Tensor]:
        """The network's outputs for each card, and its values if it gives any, on the CPU."""
        like = next(self.network.parameters(), torch.empty(0))  # its device and type
        try:
            with evaluating(self.network):
                outputs = as_tuple(self.network(torch.from_numpy(observations).to(like)))
        except ValueError as error:
            if "constraint" not in str(error):  # how torch's distributions report NaN
                raise
            raise self._diverged() from None
        except RuntimeError as error:
            raise PolicyError(
                f"The network failed on {self.observation!r} observations of "
                f"{observations.shape[1]} features ({error}). Give TorchPolicy the kind that it "
                "was trained on, and face_up=True if its game was face up."
            ) from error
        first, wanted = outputs[0], (len(observations), NUM_CARDS)
        found = tuple(first.shape) if isinstance(first, Tensor) else type(first).__name__
        if found != wanted:
            raise PolicyError(
                f"The network's output is {found}, not a tensor of shape {wanted}. Give the part "
                "of it that ends in one logit per card."
            )
        return [output.cpu() for output in outputs[:2] if isinstance(output, Tensor)]

    def _diverged(self) -> PolicyError:
        return PolicyError(
            f"The outputs of {plain(self.name)} for a hand are not finite. If training diverged, "
            "lower its learning rate."
        )


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A module's outputs, whether it gave one or several."""
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def as_logits(outputs: Tensor) -> Tensor:
    """(B, choices) outputs, with each row of probabilities replaced by its logarithms."""
    number = torch.finfo(outputs.dtype)
    sums_to_one = (outputs.sum(-1, keepdim=True) - 1).abs() < max(1e-5, 2 * number.eps)
    is_distribution = sums_to_one & (outputs.amin(-1, keepdim=True) >= 0)
    return torch.where(is_distribution, outputs.clamp(min=number.tiny).log(), outputs)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No gradients and no dropout. Each submodule gets its mode back."""
    modes = {module: module.training for module in network.modules()}
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training
