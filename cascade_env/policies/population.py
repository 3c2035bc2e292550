"""`Population`: opponents that are drawn for each seat of each match."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cascade_env.agents.shipped import POPULATIONS
from cascade_env.engine.policy import Policy, Traits, check_rules, traits_of
from cascade_env.errors import InputError, check_weight, plain, quoted, suggestion
from cascade_env.game.rules import Rules
from cascade_env.policies.loading import load_policy
from cascade_env.policies.seating import Seated
from cascade_env.policies.spec import PolicySpec, Spec

MAX_MEMBERS = 1000


class Population:
    """Weighted policies. Wherever opponents are taken, one is drawn for each seat of each match.

    `members` is a dict of policies with their weights, a list of equally likely ones, a shipped
    population (`"train-v1"` or `"test-v1"`), or the text `"population:greedy+ppo-v0*3"`. A policy
    is anything that `load_policy` takes. The draws follow from the seed of the match.
    """

    def __init__(
        self, members: "Mapping[Any, float] | Sequence[Any] | str | Spec | Population"
    ) -> None:
        self._population = spec = _parse(members)
        weights = [check_weight(one.label, weight, zero=True) for one, weight in spec.source]
        if not sum(weights):
            raise InputError("Every weight of the population is 0. Give a member more.")
        #: What to call it in results and messages.
        self.name = spec.label
        #: The members' names, their policies, and their chances of a seat.
        self.names = tuple(distinct_names(one.label for one, _ in spec.source))
        self.policies = tuple(load_policy(one) for one, _ in spec.source)
        self.weights = tuple(weight / sum(weights) for weight in weights)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Population({dict(zip(self.names, self.weights, strict=True))})"

    @property
    def traits(self) -> Traits:
        return Traits(searches=any(traits_of(policy).searches for policy in self.policies))

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` if a member cannot play this game."""
        for policy in self.policies:
            check_rules(policy, rules)


Opponent = PolicySpec | Population


def load_opponent(spec: Opponent) -> Policy | Population:
    """`load_policy`, where a population may be named too."""
    if isinstance(spec, Population):
        return spec
    parsed = Spec.parse(spec)
    return Population(parsed) if parsed.kind == "population" else load_policy(parsed)


def distinct_names(labels: Iterable[str]) -> list[str]:
    """The labels, with a second `greedy` as `greedy#2`."""
    names: dict[str, None] = {}
    for label in labels:
        name, copy = label, 1
        while name in names:
            name = f"{label}#{(copy := copy + 1)}"
        names[name] = None
    return list(names)


class Roster:
    """All who can sit for some opponents: each policy itself, and each population's members."""

    def __init__(self, names: Iterable[str], opponents: Iterable[Policy | Population]) -> None:
        self.names: list[str] = []
        self.policies: list[Policy] = []
        #: Where each opponent starts in those lists. The last entry serves the index -1.
        self._firsts, self._weights = [], {}
        for index, (name, opponent) in enumerate(zip(names, opponents, strict=True)):
            self._firsts.append(len(self.names))
            if isinstance(opponent, Population):
                self._weights[index] = np.cumsum(opponent.weights)
                self.names += opponent.names
                self.policies += opponent.policies
            else:
                self.names.append(name)
                self.policies.append(opponent)
        self._firsts.append(-1)

    @property
    def draws(self) -> bool:
        """Whether any opponent is a population."""
        return bool(self._weights)

    def draw(self, opponents: np.ndarray, uniforms: Any) -> np.ndarray:
        """Indices of opponents -> indices into `names`, by as many draws in [0, 1). -1 stays."""
        who = np.take(self._firsts, opponents)
        for index, ends in self._weights.items():
            there = opponents == index
            who[there] += np.searchsorted(ends, uniforms[there] * ends[-1], side="right")
        return who

    def seated(self, who: np.ndarray, rngs: Mapping[int, np.random.Generator]) -> list[Seated]:
        """The calls for a drawn (games, players) line-up, at the seats that have a generator."""
        calls = []
        for seat, rng in rngs.items():
            members = sorted(set(who[:, seat].tolist()))
            for member in members:
                games = np.flatnonzero(who[:, seat] == member) if len(members) > 1 else None
                calls.append(Seated(self.names[member], self.policies[member], games, seat, rng))
        return calls


def _parse(members: Any) -> Spec:
    if (
        isinstance(members, str)
        and ":" not in members
        and members.strip().lower() not in POPULATIONS
    ):
        raise InputError(
            f"There is no population {quoted(members)}.{suggestion(members, POPULATIONS)} Use "
            f"{' or '.join(POPULATIONS)}, or a dict of policies and weights."
        )
    if isinstance(members, Mapping):
        pairs = list(members.items())
    elif isinstance(members, Sequence) and not isinstance(members, str | bytes):
        pairs = [(member, 1) for member in members]
    elif isinstance(members, str | Spec | Population) and Spec.parse(members).kind == "population":
        pairs = Spec.parse(members).source
    else:
        raise InputError(
            f"A population is a dict of policies and weights, or a list, not {quoted(members)}."
        )
    if not 1 <= len(pairs) <= MAX_MEMBERS:
        raise InputError(f"Give a population 1 to {MAX_MEMBERS:,} members, not {len(pairs):,}.")
    source = tuple((Spec.parse(member), weight) for member, weight in pairs)
    for one, _ in source:
        if one.kind == "population":
            raise InputError(f"{plain(one.label)} is a population itself. List its members.")
    if isinstance(members, str | Spec | Population):
        return replace(Spec.parse(members), source=source)
    words = [f"{one.text}*{weight}".removesuffix("*1") for one, weight in source]
    typeable = all(one.text and not {"+", "*"} & set(one.text) for one, _ in source)
    text = "population:" + "+".join(words) if typeable else None
    return Spec(text, text or "population", "population", source)
