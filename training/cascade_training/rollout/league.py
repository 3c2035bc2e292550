"""Who sits in the seats that do not learn."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.agents.shipped import split_flags
from cascade_env.policies.population import Opponent, load_opponent
from cascade_env.policies.seating import Roster
from cascade_env.policies.spec import CodeSpec, ObjectSpec, Spec
from cascade_training.recipe import Recipe

#: The weight that a member's results keep from one update to the next.
_MEMORY = 0.9


class League:
    """Fixed members (bots and named opponents) and the latest snapshots of the learner.

    Within each of the two groups, a member's odds are its weight times how often it has lately
    finished ahead of the learner, to the power of `priority`. A population counts as one member.
    Saved models store this class under its module's path, with these attributes' names.
    """

    def __init__(self, recipe: Recipe, fixed: Mapping[str, Opponent]) -> None:
        roster = Roster(list(fixed.values()), labels=fixed)
        self._recipe, self.fixed = recipe, dict(zip(fixed, roster.opponents, strict=True))
        #: Who can sit at a table, in an order that lasts for the whole run.
        self.roles = "learner", *roster.names, "snapshot"
        self.snapshots: dict[str, NetworkPolicy] = {}
        #: Member -> decayed [meetings, times ahead].
        self.tallies: dict[str, list[float]] = {}

    def add_snapshot(self, checkpoint: Checkpoint) -> None:
        name = snapshot_name(checkpoint)
        self.snapshots[name] = NetworkPolicy(checkpoint, name=name)
        for oldest in list(self.snapshots)[: -self._recipe.snapshot_pool]:
            del self.snapshots[oldest]
            self.tallies.pop(oldest, None)

    def checkpoints(self) -> list[Checkpoint]:
        """Those of the snapshots, oldest first."""
        return [policy.checkpoint for policy in self.snapshots.values()]

    def restore(self, snapshots: list[Checkpoint], results: dict[str, list[float]]) -> None:
        self.snapshots.clear()
        for checkpoint in snapshots:
            self.add_snapshot(checkpoint)
        self.tallies = dict(results)

    def members(self) -> dict[str, Opponent]:
        return {**self.fixed, **self.snapshots}

    def odds(self) -> list[float]:
        """Each member's chance of a seat, in the order of `members`."""
        share = self._recipe.snapshot_share if self.fixed else 1.0
        weights = dict(zip(self._recipe.opponents, self._recipe.opponent_weights, strict=False))
        odds: list[float] = []
        for group, total in (self.fixed, 1 - share), (self.snapshots, share):
            results = [self.tallies.get(name, [0.0, 0.0]) for name in group]
            threat = np.array([(ahead + 1) / (met + 2) for met, ahead in results])
            threat = threat**self._recipe.priority * [weights.get(name, 1) for name in group]
            odds += (total * threat / threat.sum()).tolist()
        return odds

    def record(self, results: np.ndarray) -> None:
        """Add a match's (2, members) meetings and times ahead."""
        for name, new in zip(self.members(), results.T, strict=True):
            old = np.array(self.tallies.get(name, [0.0, 0.0]))
            self.tallies[name] = (_MEMORY * old + new).tolist()


def snapshot_name(checkpoint: Checkpoint) -> str:
    return f"step-{checkpoint.steps:012d}"


def copies_of(opponents: Mapping[str, object]) -> dict[str, Checkpoint]:
    """Spec -> checkpoint, for the opponents and the members of populations that play from one.

    A saved model's opponents are stand-ins with the players' attributes, so types tell nothing.
    """
    found = dict(opponents)
    for text, opponent in opponents.items():
        is_composed = hasattr(opponent, "policies") or hasattr(opponent, "base")
        if is_composed and not isinstance(spec := Spec.parse(text), CodeSpec):
            names = (str(member.base.text) for member in spec.members)
            bases = (getattr(one, "base", one) for one in getattr(opponent, "policies", [opponent]))
            found |= zip(names, bases, strict=True)
    return {text: one.checkpoint for text, one in found.items() if hasattr(one, "checkpoint")}


def load_opponents(
    specs: Iterable[str], copies: Mapping[str, Checkpoint], sizes: Sequence[int]
) -> dict[str, Opponent]:
    """Spec -> opponent. What has a copy plays from that, since its file may be gone."""

    def own_copy(text: str) -> NetworkPolicy:
        return NetworkPolicy(copies[text], name=text, **split_flags(text)[1])

    def copied(part: Spec) -> Spec:
        text = str(part.text)
        return ObjectSpec(own_copy(text), label=part.label) if text in copies else part

    def load(text: str) -> Opponent:
        found = own_copy(text) if text in copies else load_opponent(Spec.parse(text).map(copied))
        if isinstance(found, ShippedAgent) and len(sizes) == 1:
            return found.network(sizes[0])  # which answers for all its seats in one call
        return found

    return {text: load(text) for text in specs}
