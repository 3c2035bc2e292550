"""Loading the entrants, naming them apart, and noting exactly what they are."""

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cascade_env._support.files import user_path
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.shipped import ShippedAgent, agent_path
from cascade_env.bots import BOTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, shown
from cascade_env.policies import PolicySpec, load_policy, policy_name


@dataclass(frozen=True)
class Identity:
    """What a result records about an entrant."""

    #: Unique within a run: a second `greedy` is `greedy#2`.
    name: str
    #: What was given to `load_policy`; None for a policy object.
    spec: str | None
    #: "sampled" or "argmax" for a network; None for a policy that has no such choice.
    mode: str | None
    #: The SHA-256 of each file of weights or code that the spec names.
    sha256: dict[str, str]


@dataclass(frozen=True)
class Entrant:
    name: str
    spec: str | None
    policy: Policy

    @property
    def searches(self) -> bool:
        """Whether this is the `search` bot, whose moves cost a thousand times the others'."""
        return type(self.policy) is BOTS.get("search")

    @property
    def built_in(self) -> bool:
        return type(self.policy) in (ShippedAgent, NetworkPolicy, *BOTS.values())

    def portable(self) -> PolicySpec:
        """What a worker loads. Weights travel whole: training may replace their file mid-run."""
        return self.policy if self.spec is None or self._checkpoint() else self.spec

    def identity(self, sizes: Iterable[int]) -> Identity:
        argmax = getattr(self.policy, "argmax", None)
        mode = ("argmax" if argmax else "sampled") if isinstance(argmax, bool) else None
        hashes = {}
        for name, path in self.files(sizes).items():
            with path.open("rb") as stream:
                hashes[name] = hashlib.file_digest(stream, "sha256").hexdigest()
        return Identity(self.name, self.spec, mode, hashes)

    def files(self, sizes: Iterable[int]) -> dict[str, Path]:
        """The files that it plays from at these table sizes, by the names to record."""
        if isinstance(self.policy, ShippedAgent):
            agent = self.policy.name.removesuffix(":argmax")
            return {path.name: path for path in (agent_path(agent, size) for size in sizes)}
        if self.spec is None:
            return {}
        if checkpoint := self._checkpoint():
            return {checkpoint: user_path(checkpoint)}
        source, _, rest = self.spec.partition(":")
        if source.lower() == "sb3":
            candidates = {rest: rest, f"{rest}.zip": f"{rest}.zip"}
        else:
            source = self.spec.rpartition(":")[0]
            candidates = {source: getattr(sys.modules.get(source), "__file__", None) or source}
        paths = {name: user_path(path) for name, path in candidates.items()}
        return {name: path for name, path in paths.items() if path.is_file()}

    def _checkpoint(self) -> str | None:
        if self.spec is None or not isinstance(self.policy, NetworkPolicy):
            return None
        path = self.spec.rpartition(":")[0] if self.policy.argmax else self.spec
        is_file = user_path(path).is_file() and not path.endswith(".py")
        return path if is_file else None


def check_list(what: str, specs: Any, least: int, most: int) -> list[PolicySpec]:
    """`specs` as a list of `least` to `most` entries."""
    if isinstance(specs, str | bytes) or not isinstance(specs, Sequence):
        raise InputError(f"Give {what} as a list of policies, not {shown(specs)}.")
    if not least <= len(specs) <= most:
        raise InputError(f"Give {least} to {most} policies as {what}, not {len(specs)}.")
    return list(specs)


def load_entrants(specs: Iterable[PolicySpec]) -> list[Entrant]:
    """One entrant per spec. Equal specs share one policy."""
    entrants: list[Entrant] = []
    for spec in specs:
        name = base = policy_name(spec)
        text = base if isinstance(spec, str | os.PathLike) else None
        twins = [other.policy for other in entrants if text is not None and other.spec == text]
        copy = 1
        while any(other.name == name for other in entrants):
            copy += 1
            name = f"{base}#{copy}"
        entrants.append(Entrant(name, text, twins[0] if twins else load_policy(spec)))
    return entrants
