"""What an agent makes of a position: its probabilities, value and search, for hints and replays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from cascade_env.agents.shipped import DEFAULT_AGENT
from cascade_env.engine.asking import ask_probabilities, require_probabilities
from cascade_env.engine.policy import Policy, traits_of
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain
from cascade_env.game.cards import NUM_CARDS, TASTES, cards_in
from cascade_env.game.rules import Rules
from cascade_env.policies import PolicySpec, check_rules, load_policy, policy_name
from cascade_env.search import Guided

T = TypeVar("T")
#: A policy's `value_kind` -> a label for its value, and what that value is.
_VALUES = {
    "win_share": ("win share", "expected share of the win in games like those it trained on"),
    "return": ("return", "expected sum of its training rewards from here on"),
    None: ("value", "value of the position, on its own scale"),
}
#: Cards and models with less than this chance are left out of a belief.
_WORTH_SHOWING = 0.1
#: And so are tastes weaker than this, in nats.
_MARKED = 1.5


@dataclass(frozen=True)
class Suspicion:
    """What a search believes of one opponent."""

    #: The likely models and their chances, likeliest first.
    models: dict[str, float]
    #: The cards that its pile may hold and their chances, likeliest first.
    cards: dict[int, float]
    #: Its marked tastes in words, strongest first, such as "takes clubs early".
    habits: tuple[str, ...]


@dataclass(frozen=True)
class Advice:
    #: The chance of each card in hand, lowest card first.
    chances: dict[int, float]
    value: float | None
    #: From a guided search: its pick, and its belief about each opponent from the left. The
    #: chances and the value are then its policy's.
    pick: int | None = None
    opponents: tuple[Suspicion, ...] = ()


@dataclass(frozen=True)
class Adviser:
    """A policy that has `probabilities`, and perhaps `value`; or a search guided by one."""

    policy: Policy
    name: str

    @classmethod
    def load(cls, spec: PolicySpec, rules: Rules) -> "Adviser":
        policy, name = load_policy(spec), policy_name(spec)
        if not isinstance(policy, Guided):
            other_way = f"name an agent such as {DEFAULT_AGENT}, heuristic or a checkpoint"
            require_probabilities(policy, name, "Showing an agent's advice", other_way)
        if traits_of(policy).informed:
            raise InputError(
                f"{plain(name)} is informed, and advice is given without the opponents' styles. "
                "Name an uninformed agent."
            )
        check_rules(policy, rules)
        return cls(policy, name)

    @property
    def value_words(self) -> tuple[str, str]:
        """A label for the value in its advice, and a phrase that says what that value is."""
        policy = self.policy.policy if isinstance(self.policy, Guided) else self.policy
        return _VALUES.get(getattr(policy, "value_kind", None), _VALUES[None])

    def advise(self, view: View) -> Advice:
        """The advice for a view of one game."""
        if isinstance(self.policy, Guided):
            return self._searched(self.policy, view)
        hand = cards_in(view.hand[0])
        # The policy gets copies, since it may write into its view.
        chances = ask_probabilities(self.policy, self.name, view[:])[0, hand]
        value = self._value(view[:]) if hasattr(self.policy, "value") else None
        return Advice(dict(zip(hand, chances.tolist(), strict=True)), value)

    def _searched(self, search: Guided, view: View) -> Advice:
        advice = Adviser(search.policy, self.name).advise(view)
        found, belief = search.analyse(view, np.random.default_rng(0)), search.belief(view)
        opponents = tuple(
            Suspicion(
                _likely(belief.names, models), _likely(range(NUM_CARDS), pile), _habits(tastes)
            )
            for models, pile, tastes in zip(
                belief.models[0], belief.piles[0], belief.tastes[0], strict=True
            )
        )
        return replace(advice, pick=int(found.cards[0]), opponents=opponents)

    def _value(self, view: View) -> float:
        try:
            answer = np.asarray(self.policy.value(view), np.float64)  # type: ignore[attr-defined]
        except Exception as error:
            raise self._failure(view, f"raised {type(error).__name__}: {plain(error)}") from error
        if answer.shape != (1,) or not np.isfinite(answer).all():
            raise self._failure(view, "did not return finite numbers of shape (1,)")
        return answer.item()

    def _failure(self, view: View, problem: str) -> PolicyError:
        return PolicyError(
            f"value(view) of {plain(self.name)} {problem} (round {view.round}, turn {view.turn}, "
            "counting from 0). Mend it, or name another agent."
        )


def _likely(things: Sequence[T], chances: np.ndarray) -> dict[T, float]:
    order = np.argsort(-chances.round(6), kind="stable")
    return {things[i]: float(chances[i]) for i in order if chances[i] >= _WORTH_SHOWING}


def _habits(tastes: np.ndarray) -> tuple[str, ...]:
    marked = (group for group in np.argsort(-abs(tastes)) if abs(tastes[group]) >= _MARKED)
    return tuple(
        f"takes {TASTES[group]} early" if tastes[group] > 0 else f"passes {TASTES[group]} on"
        for group in marked
    )
