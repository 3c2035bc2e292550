"""Loading the entrants, naming them apart, and noting exactly what they are."""

import hashlib
import io
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.bots import BOTS
from cascade_env.engine.policy import replies_of, traits_of
from cascade_env.errors import InputError, quoted
from cascade_env.policies import Spec
from cascade_env.policies.population import (
    Opponent,
    Population,
    bases_of,
    distinct_names,
    load_opponent,
)
from cascade_env.styles import envies, split_style

MAX_ENTRANTS = 32
#: A longer spec, such as that of a generated population, is recorded by its hash alone.
_MOST_CHARACTERS = 10_000
_THIS_PROCESS = secrets.token_bytes()


@dataclass(frozen=True)
class Identity:
    """What a result records about an entrant."""

    #: Unique within a run: a second `greedy` is `greedy#2`.
    name: str
    #: What was given to `load_policy`; None for a policy object, or a very long list of members.
    spec: str | None
    #: "sampled" or "argmax" for a network; None for a policy that has no such choice.
    mode: str | None
    #: The SHA-256 of each file of weights, code or data that the spec names.
    sha256: dict[str, str]
    #: Whether it is shown its opponents' styles. The JSON has this only where it is true.
    informed: bool = field(default=False, metadata={"omitted_if_false": True})


@dataclass(frozen=True)
class Entrant:
    name: str
    spec: Spec
    #: A policy, or a `Population`; None where its code may not run in this process.
    policy: Any

    @property
    def slow(self) -> bool:
        return traits_of(self.policy).slow

    @property
    def informed(self) -> bool:
        return traits_of(self.policy).informed

    @property
    def prompt_versions(self) -> set[int]:
        """Of the prompts, where it or a member asks a language model."""
        return {one.prompt_version for one in self._policies if replies_of(one) is not None}

    @property
    def envies(self) -> bool:
        """Whether it, or a member, has a style that reacts to the last round."""
        is_pool = isinstance(self.policy, Population)
        return envies(self.policy.styles if is_pool else split_style(self.policy)[1])

    @property
    def members(self) -> Sequence[str]:
        """The names of a population's members. A policy is its own one member."""
        return self.policy.names if isinstance(self.policy, Population) else [self.name]

    @property
    def bases(self) -> Sequence[str]:
        """For each member, the name of the policy that it is a style of, or else its own."""
        spec = self.policy.spec if isinstance(self.policy, Population) else self.spec
        return [member.base.label for member in spec.members]

    @property
    def built_in(self) -> bool:
        return {*map(type, self._policies)} <= {ShippedAgent, NetworkPolicy, *BOTS.values()}

    @property
    def _policies(self) -> Sequence[Any]:
        return bases_of(self.policy)

    def fingerprint(self) -> str:
        """For a policy object, which no spec names: a name that changes with all that it holds.

        A pickle only refers to a module's code, so the name holds in this process alone.
        """
        try:
            _Contents(pickled := io.BytesIO()).dump(self.policy)
        except Exception:
            return secrets.token_hex()
        return hashlib.sha256(_THIS_PROCESS + pickled.getvalue()).hexdigest()

    def identity(self, sizes: Iterable[int]) -> Identity:
        argmax = getattr(self.policy, "argmax", None)
        mode = ("argmax" if argmax else "sampled") if isinstance(argmax, bool) else None
        text, digests = self.spec.text, self.spec.digests(list(sizes), self.policy is not None)
        if text and len(text) > _MOST_CHARACTERS:
            digests[self.name] = hashlib.sha256(text.encode()).hexdigest()
            text = None
        return Identity(self.name, text, mode, digests, self.informed)


class _Contents(cloudpickle.Pickler):
    """It leaves out the caches of our networks, which play fills."""

    def persistent_id(self, one: Any) -> str | None:
        if type(one) is NetworkPolicy:
            return f"{one.checkpoint.fingerprint} {one.checkpoint.encoding} {one.argmax}"
        return one.name if type(one) is ShippedAgent else None


def check_list(what: str, specs: Any, least: int, most: int) -> list[Opponent]:
    """`specs` as a list of `least` to `most` entries."""
    if isinstance(specs, str | bytes) or not isinstance(specs, Sequence):
        raise InputError(f"Give {what} as a list of policies, not {quoted(specs)}.")
    if not least <= len(specs) <= most:
        raise InputError(f"Give {least} to {most} policies as {what}, not {len(specs)}.")
    return list(specs)


def load_entrants(specs: Iterable[Opponent], loads: bool = True) -> list[Entrant]:
    """One entrant per spec. Equal specs share one policy."""
    given = [(spec, Spec.parse(spec)) for spec in specs]
    entrants: list[Entrant] = []
    labels = (s.label if len(s.label) <= _MOST_CHARACTERS else s.kind for _, s in given)
    for (one, spec), name in zip(given, distinct_names(labels), strict=True):
        twins = [other.policy for other in entrants if spec.text and other.spec.text == spec.text]
        policy = twins[0] if twins else load_opponent(one) if loads else None
        entrants.append(Entrant(name, spec, policy))
    return entrants
