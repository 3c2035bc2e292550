"""The interface of everything that plays."""

import os
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from typing import Any, Protocol

import numpy as np

from cascade_env.engine.sampling import cards_at, sample_rows
from cascade_env.engine.view import View, require_view
from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.rules import Rules


class Policy(Protocol):
    """Anything that plays: a view of B games and a generator in, (B,) cards out.

    A view has perfect recall, so a policy needs no state. One whose picks depend on its earlier
    calls is refused where it is asked for several seats in turn. It may also offer
    `probabilities(view)` (B, 52), `value(view)` (B,), `traits`, and `check_rules(rules)`, which
    raises an `InputError` for a game that it cannot play.
    """

    def __call__(self, view: View, rng: np.random.Generator, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Traits:
    """What a policy promises about itself, in an attribute `traits`. The defaults promise nothing.

    A subclass does not inherit the promises, since it may break them.
    """

    #: It treats the games of a view apart, so one call may hold several seats of the same game.
    mixes_seats: bool = False
    #: It treats the numbered cards of a suit alike, in what it has seen and in what it picks.
    merges_kinds: bool = False
    #: It plays imagined games out before it picks. That makes it `slow`.
    searches: bool = False
    #: It is shown each opponent's style, in `view.styles`. Results mark it as a reference.
    informed: bool = False
    #: It picks alike from `view.without_past()`, so benchmark 2 need not play that. An informed
    #: policy promises this only where no opponent's style has `envy`.
    ignores_past: bool = False
    #: A pick costs about a thousand times a network's, so the arena gives it fewer deals.
    slow: bool = False

    def __post_init__(self) -> None:
        vars(self)["slow"] = self.slow or self.searches


@dataclass(frozen=True)
class Replies:
    """The picks that a language model was asked for, and how many of them went wrong."""

    asked: int = 0
    #: Those whose first reply named no legal card.
    retried: int = 0
    #: Those whose second did not either, so that the pick was random.
    random: int = 0

    def __add__(self, other: "Replies") -> "Replies":
        return Replies(*np.add(astuple(self), astuple(other)).tolist())

    def __str__(self) -> str:
        retried, random = (count / max(self.asked, 1) for count in (self.retried, self.random))
        return (
            f"of {self.asked:,} picks, {retried:.1%} had an invalid first reply, and {random:.1%} "
            "were made at random after a second"
        )


class ByPlace(ABC):
    """The base of policies that compute a chance for each card in hand, lowest first."""

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        hands = require_view(view).hand
        return cards_at(hands, sample_rows(self._by_place(view), rng.random(len(view))))

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        held, out = require_view(view).action_mask.astype(bool), np.zeros((len(view), NUM_CARDS))
        out[held] = self._by_place(view).ravel()
        return out

    @abstractmethod
    def _by_place(self, view: View) -> np.ndarray:
        """(B, cards in hand)."""


def traits_of(policy: Any) -> Traits:
    """The traits that the policy itself, or its very class, declares."""
    is_own = "traits" in vars(type(policy)) or "traits" in getattr(policy, "__dict__", ())
    return traits if is_own and isinstance(traits := policy.traits, Traits) else Traits()


def replies_of(policy: Any) -> np.ndarray | None:
    """The counts of its `Replies` so far, if it asks a language model."""
    replies = getattr(policy, "replies", None)
    return np.array(astuple(replies)) if isinstance(replies, Replies) else None


def check_rules(policy: Any, rules: Rules) -> None:
    """Raise an `InputError` now if a policy says that it cannot play a game.

    Args:
        policy: A policy or a population.
        rules: The game.
    """
    if isinstance(policy, str | os.PathLike):
        raise InputError(f"{quoted(policy)} is not loaded. Give what load_policy makes of it.")
    if hasattr(policy, "check_rules"):
        policy.check_rules(rules)
