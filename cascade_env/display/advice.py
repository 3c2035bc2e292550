"""What an agent makes of a position: its probabilities and value, for hints and replays."""

from dataclasses import dataclass

import numpy as np

from cascade_env.engine.policy import Policy
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain
from cascade_env.game.cards import FULL_DECK, NUM_CARDS, cards_in
from cascade_env.game.rules import Rules
from cascade_env.policies import PolicySpec, check_rules, load_policy, policy_name

DEFAULT_AGENT = "ppo"


def default_agent_plays(rules: Rules) -> bool:
    """The shipped agent plays every table size and match length, but only the whole deck."""
    return rules.deck_set == FULL_DECK


@dataclass(frozen=True)
class Advice:
    #: The chance of each card in hand, lowest card first.
    chances: dict[int, float]
    value: float | None


@dataclass(frozen=True)
class Adviser:
    """A policy that has `probabilities`, and perhaps `value`."""

    policy: Policy
    name: str

    @classmethod
    def load(cls, spec: PolicySpec, rules: Rules) -> "Adviser":
        policy, name = load_policy(spec), policy_name(spec)
        if not hasattr(policy, "probabilities"):
            raise InputError(
                f"{plain(name)} has no probabilities(view) to show. Name an agent that has, such "
                f"as {DEFAULT_AGENT}, heuristic or a checkpoint."
            )
        check_rules(policy, rules)
        return cls(policy, name)

    def advise(self, view: View) -> Advice:
        """The advice for a view of one game."""
        hand = cards_in(view.hand[0])
        chances = self._ask("probabilities", view, (1, NUM_CARDS))[0, hand]
        if chances.min() < 0 or abs(chances.sum() - 1) > 1e-3:
            raise self._failure("probabilities", view, "did not sum to 1 over the hand")
        value = self._ask("value", view, (1,)).item() if hasattr(self.policy, "value") else None
        return Advice(dict(zip(hand, chances.tolist(), strict=True)), value)

    def _ask(self, method: str, view: View, shape: tuple[int, ...]) -> np.ndarray:
        try:
            # The policy gets a copy, since it may write into its view.
            answer = np.asarray(getattr(self.policy, method)(view[:]), np.float64)
        except Exception as error:
            problem = f"raised {type(error).__name__}: {plain(error)}"
            raise self._failure(method, view, problem) from error
        if answer.shape != shape or not np.isfinite(answer).all():
            raise self._failure(method, view, f"did not return finite numbers of shape {shape}")
        return answer

    def _failure(self, method: str, view: View, problem: str) -> PolicyError:
        return PolicyError(
            f"{method}(view) of {plain(self.name)} {problem} (round {view.round}, turn "
            f"{view.turn}, counting from 0). Mend it, or name another agent."
        )
