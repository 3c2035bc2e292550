"""The one way from a torch model to a player. SB3's models go through it too."""

from typing import Any

import numpy as np
import torch
from torch import nn

from cascade_env.agents.encoders import RAW, Encoding
from cascade_env.agents.network import Valued, ValueKind
from cascade_env.agents.recurrence import States
from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.trials import trial_views
from cascade_env.engine.view import View, require_view
from cascade_env.errors import InputError, PolicyError, check_flag, plain, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import check_kind
from cascade_env.game.rules import Rules
from cascade_env.policies.modules import (
    Passed,
    Player,
    as_input,
    check_module,
    evaluating,
    is_recurrent,
    step,
)


class TorchPolicy(Valued):
    """Plays a torch module. It holds the module itself, so it follows further training.

    Args:
        network: Maps (B, features) float observations to (B, 52) logits, probabilities or
            Q-values, or to a pair of those and (B,) values. With `initial_state(batch)` it is
            recurrent: it also takes its state, which is a tensor or a tuple of them, and returns
            the next one last.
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
        self.argmax, self.name = check_flag("argmax", argmax), name
        self.face_up = check_flag("face_up", face_up)
        self._states = States()
        #: The network that passed the check, and whether it gives a value.
        self._checked: tuple[nn.Module | None, bool] = None, False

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
        require_view(view).require_pick()
        if not len(view):  # torch's distributions refuse an empty batch
            return np.empty((0, NUM_CARDS))
        logits = self._outputs(view).logits.cpu().double()
        logits = logits.masked_fill(torch.from_numpy(view.action_mask == 0), -torch.inf)
        if not logits.amax(dim=1).isfinite().all():
            raise self._diverged()
        if self.argmax:
            return np.eye(NUM_CARDS)[logits.argmax(dim=1).numpy()]
        return logits.softmax(dim=1).numpy()

    @property
    def value_kind(self) -> ValueKind:
        """It is "return" if the network gives a value."""
        if self._checked[0] is not self.network:
            self._outputs(trial_views(Rules(face_up=self.face_up), 1)[0])
        return "return" if self._checked[1] else None

    def _value(self, view: View) -> np.ndarray:
        return self._outputs(view).value.cpu().double().numpy()

    def _outputs(self, view: View) -> Passed:
        self.check_rules(view.rules)
        player = Player(self.network, NUM_CARDS)
        encoding = Encoding(RAW, self.observation, face_up=self.face_up)
        recurrent = is_recurrent(player)

        def run(seen: View, state: Any) -> tuple[Passed, Any]:
            features = as_input(player, seen._observe(self.observation, self.face_up))
            passed = step(player, features, state)
            return passed, passed.state

        try:
            with evaluating(player):
                if self._checked[0] is not self.network:
                    if not recurrent:  # whose failure is best explained below
                        run(view, None)
                    check_module(player, type(self.network).__name__, encoding, view.rules)
                    self._checked = self.network, player.has_value
                if recurrent:
                    weights = *player.parameters(), *player.buffers()
                    self._states.follow([one.double().sum().item() for one in weights])
                    return self._states.answer(view, lambda _: None, run)
                return run(view, None)[0]
        except ValueError as error:
            if "constraint" not in str(error):  # how torch's distributions report NaN
                raise
            raise self._diverged() from None
        except RuntimeError as error:
            if isinstance(error, PolicyError):
                raise
            raise PolicyError(
                f"The network failed on {self.observation!r} observations of {encoding.size} "
                f"features ({error}). Give TorchPolicy the kind that it was trained on, and "
                "face_up=True if its game was face up."
            ) from error

    def _diverged(self) -> PolicyError:
        return PolicyError(
            f"The outputs of {plain(self.name)} for a hand are not finite. If training diverged, "
            "lower its learning rate."
        )
