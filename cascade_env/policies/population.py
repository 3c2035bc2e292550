"""`Population`: opponents that are drawn for each seat of each match."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from cascade_env.agents.shipped import POPULATIONS
from cascade_env.engine.policy import Policy, Traits, check_rules, traits_of
from cascade_env.errors import InputError, check_weight, plain, quoted, suggestion
from cascade_env.game.rules import Rules
from cascade_env.policies.spec import Mixture, PolicySpec, Spec, after_word
from cascade_env.policies.syntax import cut, is_file, read_value

MAX_MEMBERS = 1000


class Population(Mixture):
    """Weighted policies. Wherever opponents are taken, one is drawn for each seat of each match.

    The draws follow from the seed of the match.

    Args:
        members: A dict of policies with their weights, a list of equally likely ones, a shipped
            population (`"train-v1"` or `"test-v1"`), the text `"population:greedy+ppo-v0*3"`, or
            `"pool.py:POOL"` for one that a file of Python holds. A policy is anything that
            `load_policy` takes.
    """

    spec: "PopulationSpec"

    def __init__(
        self, members: "Mapping[Any, float] | Sequence[PolicySpec] | str | Spec | Population"
    ) -> None:
        self.spec = spec = _parse(members)
        if not sum(spec.weights):
            raise InputError("Every weight of the population is 0. Give a member more.")
        #: What to call it in results and messages.
        self.name = spec.label
        #: The members' names.
        self.names = tuple(distinct_names(one.label for one in spec.parts))
        #: The members' policies.
        self.policies = tuple(map(_load_member, spec.parts))
        #: The members' chances of a seat.
        self.weights = tuple(weight / sum(spec.weights) for weight in spec.weights)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Population({dict(zip(self.names, self.weights, strict=True))})"

    @property
    def traits(self) -> Traits:
        """It searches if any member does."""
        return Traits(searches=any(traits_of(policy).searches for policy in self.policies))

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` if a member cannot play this game."""
        for policy in self.policies:
            check_rules(policy, rules)


@dataclass(frozen=True)
class PopulationSpec(Spec):
    """`train-v1`, `population:greedy+ppo-v0*3`."""

    kind = "population"
    source: tuple[Spec, ...]
    weights: tuple[float, ...]

    @classmethod
    def of(cls, pairs: Collection[tuple[object, object]]) -> "PopulationSpec":
        """The spec of these members and weights, with a text if all of them have one."""
        if not 1 <= len(pairs) <= MAX_MEMBERS:
            raise InputError(f"Give a population 1 to {MAX_MEMBERS:,} members, not {len(pairs):,}.")
        members = [(Spec.parse(member), weight) for member, weight in pairs]
        weights = tuple(check_weight(one.label, weight, zero=True) for one, weight in members)
        words = [f"{one.text}*{weight}".removesuffix("*1") for one, weight in members]
        typeable = all(one.text and not {"+", "*"} & set(one.text) for one, _ in members)
        text = "population:" + "+".join(words) if typeable else None
        return cls(tuple(one for one, _ in members), weights, text=text, label=text or "population")

    @classmethod
    def read(cls, text: str) -> Spec | None:
        if text.lower() in POPULATIONS:
            return cls.of([(member, 1) for member in POPULATIONS[text.lower()]])
        if (members := after_word("population", text)) is None:
            return None
        return cls.of([_weighted(member) for member in cut(r"\+", members)])

    def load(self) -> Population:
        return Population(self)

    def files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        return {k: v for one in self.source for k, v in one.files(table_sizes).items()}

    def digests(self, table_sizes: Collection[int]) -> dict[str, str]:
        return {k: v for one in self.source for k, v in one.digests(table_sizes).items()}

    @property
    def parts(self) -> tuple[Spec, ...]:
        return self.source

    def map(self, change: Callable[[Spec], Spec]) -> Spec:
        return replace(self, source=tuple(map(change, self.source)))

    @property
    def loads_alike(self) -> bool:
        return all(one.loads_alike for one in self.source)

    def portable(self, loaded: Policy | Mixture) -> Spec:
        members = zip(self.source, cast(Mixture, loaded).policies, strict=True)
        return replace(self, source=tuple(one.portable(policy) for one, policy in members))


Opponent = PolicySpec | Population


def load_opponent(spec: Opponent) -> Policy | Population:
    """`load_policy`, where a population may be named too."""
    loaded = spec if isinstance(spec, Population) else Spec.parse(spec).load()
    return cast(Policy | Population, loaded)


def distinct_names(labels: Iterable[str]) -> list[str]:
    """The labels, with a second `greedy` as `greedy#2`."""
    names: dict[str, None] = {}
    for label in labels:
        name, copy = label, 1
        while name in names:
            name = f"{label}#{(copy := copy + 1)}"
        names[name] = None
    return list(names)


def _weighted(text: str) -> tuple[str, object]:
    """A member and its weight, as in `greedy` or `ppo-v0*3`."""
    member, star, weight = text.rpartition("*")
    return (member, read_value(weight.strip())) if star and not is_file(text) else (text, 1)


def _load_member(spec: Spec) -> Policy:
    if isinstance(policy := spec.load(), Mixture):
        raise InputError(f"{plain(spec.label)} is a population itself. List its members.")
    return policy


def _parse(members: object) -> PopulationSpec:
    if isinstance(members, Mapping):
        return PopulationSpec.of(members.items())
    if isinstance(members, Sequence) and not isinstance(members, str | bytes):
        return PopulationSpec.of([(member, 1) for member in members])
    is_word = isinstance(members, str) and not {":", "="} & set(members)
    if is_word and (name := str(members)).strip().lower() not in POPULATIONS:
        raise InputError(
            f"There is no population {quoted(name)}.{suggestion(name, POPULATIONS)} Use "
            f"{' or '.join(POPULATIONS)}, or a dict of policies and weights."
        )
    if isinstance(members, str | Spec | Population):
        if isinstance(spec := Spec.parse(members), PopulationSpec):
            return spec
        if isinstance(held := spec.load(), Population):
            return replace(held.spec, text=spec.text, label=spec.label)
    raise InputError(
        f"A population is a dict of policies and weights, or a list, not {quoted(members)}."
    )
