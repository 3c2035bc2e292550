"""`Population`: opponents that are drawn for each seat of each match."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from cascade_env._support.files import PathLike, user_path
from cascade_env._support.seeding import derive_rng
from cascade_env.agents.shipped import POPULATION_NAMES, POPULATIONS, STYLED_POPULATIONS
from cascade_env.engine.policy import Policy, Traits, check_rules, traits_of
from cascade_env.errors import InputError, check_int, check_weight, plain, quoted, suggestion
from cascade_env.game.rules import Rules
from cascade_env.policies.likeness import alike_groups
from cascade_env.policies.population_file import read_members, shipped_members, write_members
from cascade_env.policies.spec import (
    Mixture,
    ObjectSpec,
    PolicySpec,
    Spec,
    StyledSpec,
    after_word,
)
from cascade_env.policies.syntax import cut, is_file, is_label, read_value, split_weight
from cascade_env.styles import random_style, split_style

MAX_MEMBERS = 100_000


class Population(Mixture):
    """Weighted policies. Wherever opponents are taken, one is drawn for each seat of each match.

    The draws follow from the seed of the match.

    Args:
        members: A dict of policies with their weights, or a list of equally likely ones. A policy
            is anything that `load_policy` takes. It may also be text: a shipped population such as
            `"train-v1"`, a saved `"pool.toml"`, `"pool.py:POOL"`, `"population:greedy+ppo-v0*3"`
            or `"population:runs/*/final.safetensors"`.
    """

    spec: "PopulationSpec"

    def __init__(
        self, members: "Mapping[Any, float] | Sequence[PolicySpec] | PathLike | Spec | Population"
    ) -> None:
        spec, loaded = _parse(members), dict[object, Spec]()

        def shared(base: Spec) -> Spec:
            """Members in different styles share one copy of their base."""
            key = base.text or id(base.source if isinstance(base, ObjectSpec) else base)
            if key not in loaded:
                loaded[key] = ObjectSpec(_load_member(base), label=base.label)
            return loaded[key]

        self._fill(spec, [_load_member(member.map(shared)) for member in spec.source])

    def _fill(self, spec: "PopulationSpec", policies: Iterable[Policy]) -> None:
        if not (total := sum(spec.weights)):
            raise InputError("Every weight of the population is 0. Give a member more.")
        self.spec = spec
        #: What to call it in results and messages.
        self.name = spec.label
        #: The members' names.
        self.names = tuple(distinct_names(one.label for one in spec.source))
        #: The members' policies.
        self.policies = tuple(policies)
        #: The members' chances of a seat.
        self.weights = tuple(weight / total for weight in spec.weights)
        bases, styles = zip(*map(split_style, self.policies), strict=True)
        #: The distinct policies that the members are styles of.
        self.bases = tuple({id(base): base for base in bases}.values())
        #: (members, 18) each member's `Style.row`.
        self.styles = np.array(styles)

    @classmethod
    def generate(
        cls, bases: Sequence["Opponent"], size: int, seed: int = 0, *, name: str = "generated"
    ) -> "Population":
        """Make members by giving random styles to some policies.

        A style has a temperature from 0.7 to 1.4. Each taste is drawn from N(0, 0.5²), and three
        times in ten a draw from N(0, 5²) is added.

        Args:
            bases: Policies that have `probabilities`, or populations of them. They take turns.
            size: The number of members. A larger population starts with a smaller one's members.
            seed: It fixes the styles.
            name: What to call the population in results.

        Returns:
            A population of equally likely members, each named by its spec.
        """
        listed = bases if isinstance(bases, Iterable) and not isinstance(bases, str) else [bases]
        specs = [member for base in listed for member in Spec.parse(base).members]
        if not specs:
            raise InputError("Give at least one base, such as ['ppo-v1'].")
        rng = derive_rng(check_int("seed", seed, 0), "styles")
        numbers = range(check_int("size", size, 1, MAX_MEMBERS))
        members = (
            StyledSpec.of(specs[n % len(specs)], random_style(rng).settings) for n in numbers
        )
        return cls(PopulationSpec.of([(member, 1) for member in members]).labelled(name))

    def split(self, share: float, seed: int = 0) -> tuple["Population", "Population"]:
        """Deal the members at random into two populations, with their weights.

        Members that play exactly alike, whatever their names and styles, stay together.

        Args:
            share: The first one's share of the members, as nearly as that allows.
            seed: It fixes who goes where.

        Returns:
            Two populations that have no member in common. They may still share bases.
        """
        first = round(share * len(self)) if isinstance(share, float) and 0 < share < 1 else 0
        if not 0 < first < len(self):
            raise InputError(
                f"A share of {quoted(share)} of {len(self)} members leaves one part empty. Give a "
                "share between 0 and 1, such as 0.8."
            )
        order = derive_rng(check_int("seed", seed, 0), "split").permutation(len(self))
        alike, groups = alike_groups(self.spec.source, self.policies), dict[int, list[int]]()
        for member in order.tolist():
            groups.setdefault(alike[member], []).append(member)
        if len(groups) == 1:
            raise InputError(
                f"All {len(self):,} members play exactly alike, so none can be held out. Add other "
                "policies, or give the styles to one that samples its picks."
            )
        taken: list[int] = []
        for group in groups.values():
            comes_nearer = len(group) < 2 * (first - len(taken))
            if comes_nearer and len(taken) + len(group) < len(self):
                taken += group
        taken = taken or min(groups.values(), key=len)
        return self._part(taken, "first"), self._part({*range(len(self))} - {*taken}, "second")

    def _part(self, members: Iterable[int], which: str) -> "Population":
        members, part = sorted(members), Population.__new__(Population)
        spec = PopulationSpec.of([(self.spec.source[m], self.spec.weights[m]) for m in members])
        name = f"{self.name if self.name.replace('-', '').isalnum() else 'part'}-{which}"
        part._fill(cast(PopulationSpec, spec.labelled(name)), (self.policies[m] for m in members))
        return part

    def save(self, path: PathLike) -> None:
        """Write the members to a file, whose path is then a spec of the population.

        Args:
            path: A .toml file. It names checkpoints from its own folder, and holds no weights.
        """
        write_members(path, zip(self.spec.source, self.spec.weights, strict=True))

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        if len(self) > 8:
            return f"<Population {self.name[:60]} of {len(self):,} members>"
        return f"Population({dict(zip(self.names, self.weights, strict=True))})"

    @property
    def traits(self) -> Traits:
        """It searches, or is slow or informed, if any member does or is."""
        traits = list(map(traits_of, self.bases))
        return Traits(
            searches=any(one.searches for one in traits),
            slow=any(one.slow for one in traits),
            informed=any(one.informed for one in traits),
        )

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` if a member cannot play this game."""
        for base in self.bases:
            check_rules(base, rules)


@dataclass(frozen=True)
class PopulationSpec(Spec):
    """`train-v2`, `pool.toml`, `population:greedy+ppo-v0*3`."""

    kind = "population"
    source: tuple[Spec, ...]
    weights: tuple[float, ...]
    #: The file or pattern that gave its members, if the text does not list them.
    listed_by: str = field(default="", compare=False)

    @classmethod
    def of(cls, pairs: Collection[tuple[object, object]]) -> "PopulationSpec":
        """The spec of these members and weights, with a text if all of them have one."""
        if not 1 <= len(pairs) <= MAX_MEMBERS:
            raise InputError(f"Give a population 1 to {MAX_MEMBERS:,} members, not {len(pairs):,}.")
        members = [(Spec.parse(member), weight) for member, weight in pairs]
        weights = tuple(check_weight(one.label, weight, zero=True) for one, weight in members)
        words = [f"{one.text}*{weight}".removesuffix("*1") for one, weight in members]
        typeable = all(_is_typeable(one) for one, _ in members)
        text = "population:" + "+".join(words) if typeable else None
        return cls(tuple(one for one, _ in members), weights, text=text, label=text or "population")

    @classmethod
    def read(cls, text: str) -> Spec | None:
        if (name := text.lower()) in POPULATIONS:
            return cls.of([(member, 1) for member in POPULATIONS[name]])
        if parts := STYLED_POPULATIONS.get(name):
            return cls.of([(one, 1) for part in parts for one in shipped_members(part).values()])
        if STYLED_POPULATIONS.get(part := name.rpartition("-")[0]) == (part,):
            return shipped_members(part).get(name)  # one member, such as train-v2-017
        if (members := after_word("population", text)) is not None:
            weighted = [_weighted(member) for member in cut(r"\+", members)]
            pairs = [(one, weight) for member, weight in weighted for one in _matches(member)]
            return replace(cls.of(pairs), listed_by=text if pairs != weighted else "")
        if text.lower().endswith(".toml") and (is_file(text) or "=" not in text):
            return replace(cls.of(read_members(text)), listed_by=text)
        return None

    def load(self) -> Population:
        return Population(self)

    @property
    def members(self) -> tuple[Spec, ...]:
        return self.source

    @property
    def children(self) -> tuple[Spec, ...]:
        """Members in different styles share their base, which is all that they are made of."""
        return self.parts

    def _contents(self, table_sizes: Collection[int]) -> dict[str, bytes]:
        """The list of members, where a file or pattern gave it."""
        members = [(one.text, w) for one, w in zip(self.source, self.weights, strict=True)]
        return {self.listed_by: repr(members).encode()} if self.listed_by else {}

    def map(self, change: Callable[[Spec], Spec]) -> Spec:
        changed = {part.text or id(part): change(part) for part in self.parts}
        members = (one.map(lambda part: changed[part.text or id(part)]) for one in self.source)
        return replace(self, source=tuple(members))

    def portable(self, loaded: Policy | Mixture) -> Spec:
        members = zip(self.source, cast(Mixture, loaded).policies, strict=True)
        return replace(self, source=tuple(one.portable(policy) for one, policy in members))


Opponent = PolicySpec | Population


def load_opponent(spec: Opponent) -> Policy | Population:
    """`load_policy`, where a population may be named too."""
    loaded = spec if isinstance(spec, Population) else Spec.parse(spec).load()
    return cast(Policy | Population, loaded)


class Member(NamedTuple):
    name: str
    policy: Policy
    #: Its chance of a seat.
    weight: float


def members_of(opponent: Policy | Population, name: str) -> list[Member]:
    """All of a population's members. A policy is its own one member, under this `name`."""
    if not isinstance(opponent, Population):
        return [Member(name, opponent, 1.0)]
    return list(map(Member, opponent.names, opponent.policies, opponent.weights))


def bases_of(opponent: Policy | Population) -> Sequence[Policy]:
    """A population's `bases`, or else the policy itself."""
    return opponent.bases if isinstance(opponent, Population) else [opponent]


def distinct_names(labels: Iterable[str]) -> list[str]:
    """The labels, with a second `greedy` as `greedy#2`."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for label in labels:
        name = label
        while name in names:
            copies[label] = copies.get(label, 1) + 1
            name = f"{label}#{copies[label]}"
        names[name] = None
    return list(names)


def _is_typeable(member: Spec) -> bool:
    """Whether the member's text is read back as it was meant, after `population:`."""
    is_named_well = member.label == member.text or is_label(member.label)
    return bool(member.text and is_named_well and not {"+", "*"} & set(member.text))


def _weighted(text: str) -> tuple[str, object]:
    """A member and its weight, as in `greedy` or `ppo-v0*3`."""
    member, weight = split_weight(text)
    return member, read_value(weight[1:].strip()) if weight else 1


def _matches(member: str) -> list[str]:
    """The checkpoints that match a pattern, each with the options after it; or `member` itself."""
    stem, suffix, options = member.strip().partition(".safetensors")
    if not suffix or not set("*?[") & set(stem) or is_file(stem + suffix):
        return [member]
    if not (paths := sorted(glob.glob(str(user_path(stem + suffix)), recursive=True))):  # noqa: PTH207
        raise InputError(f"No file matches {plain(stem + suffix)}. Check the pattern.")
    return [path + options for path in paths]


def _load_member(spec: Spec) -> Policy:
    if isinstance(policy := spec.load(), Mixture):
        raise InputError(f"{plain(spec.label)} is a population itself. List its members.")
    return policy


def _parse(members: object) -> PopulationSpec:
    if isinstance(members, Mapping):
        return PopulationSpec.of(members.items())
    if isinstance(members, Sequence) and not isinstance(members, str | bytes):
        return PopulationSpec.of([(member, 1) for member in members])
    is_word = isinstance(members, str) and not set(":=.") & set(members)
    if is_word and (name := str(members)).strip().lower() not in POPULATION_NAMES:
        raise InputError(
            f"There is no population {quoted(name)}.{suggestion(name, POPULATION_NAMES)} Use "
            f"{', '.join(POPULATION_NAMES)}, a file, or a dict of policies and weights."
        )
    if isinstance(members, str) and ":" not in members and _matches(members) != [members]:
        members = f"population:{members}"
    if isinstance(members, str | os.PathLike | Spec | Population):
        if isinstance(spec := Spec.parse(members), PopulationSpec):
            return spec
        if isinstance(held := spec.load(), Population):
            return replace(held.spec, text=spec.text, label=spec.label)
    raise InputError(
        f"A population is a dict of policies and weights, or a list, not {quoted(members)}."
    )
