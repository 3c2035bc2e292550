"""From what a user says of the opponents to the models of a search."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.shipped import agent_path
from cascade_env.bots import SPECIALISTS
from cascade_env.bots.search import SearchBot
from cascade_env.engine.asking import require_probabilities
from cascade_env.engine.policy import Policy, Traits, check_rules
from cascade_env.errors import InputError, check_weight, quoted
from cascade_env.game.cards import FULL_DECK
from cascade_env.game.rules import Rules
from cascade_env.planning.models import OWN, Models
from cascade_env.policies.population import Opponent, Population, distinct_names, load_opponent
from cascade_env.policies.spec import PolicySpec, Spec, load_policy
from cascade_env.styles import KEYS, Style, Styled

#: A network fitted to the picks of the `search` bot by tools/fit_imitation.py.
IMITATION_FILE = Path(__file__).with_name("imitation.safetensors")
#: The default models and their prior weights. The own policy joins them with `_OWN_WEIGHT`.
DEFAULT_RIVALS: dict[str, float] = {
    "ppo-v0": 20,
    "heuristic": 25,
    "search": 20,
    "greedy": 6,
    "random": 2,
    **dict.fromkeys(SPECIALISTS, 1),
}
_OWN_WEIGHT = 20
#: The prior chance that a rival is none of the default models, or none of those that were named.
_UNKNOWN_BY_DEFAULT, _UNKNOWN_WHEN_TOLD = 0.2, 0.01
#: Tables often seat copies of one player. This is the prior chance that all are one model.
#: Members in random styles have no such copies.
_ALIKE = 0.7
MAX_RIVALS = 64
#: An informed search's model lacks the opponents' weights, so it softens each style by this.
DOUBT = 2

#: The ways to name models of the opponents.
Named = Opponent | Sequence[PolicySpec] | Mapping[Any, float]


class _Imitation(NetworkPolicy):
    traits = Traits(mixes_seats=True, merges_kinds=True)

    def check_rules(self, rules: Rules) -> None:
        if rules.deck_set != FULL_DECK:
            raise InputError(
                "The search bot is modelled on the full deck only. Name another rival."
            )


class _Model(NamedTuple):
    name: str
    policy: Policy
    weight: float


class Rivals:
    """The own policy and the models of the others, loaded once."""

    def __init__(self, policy: PolicySpec, rivals: Named | None) -> None:
        own = Spec.parse(policy)
        self.name, self.policy, self._told = own.label, load_policy(own), rivals is not None
        require_probabilities(
            self.policy, self.name, "A guided search", "guide it by another policy"
        )
        self._own_weight: float = 0 if self._told else _OWN_WEIGHT
        self._others: list[_Model] = []
        for spec, model, weight in _loaded(DEFAULT_RIVALS if rivals is None else rivals):
            if spec == own or model is self.policy:
                self._own_weight = self._own_weight + weight if self._told else weight
                continue
            if type(model) is SearchBot:
                model = _Imitation(load_checkpoint(IMITATION_FILE), name="search")
            require_probabilities(model, spec.label, "A model of a rival", "name another model")
            self._others.append(_Model(spec.label, model, weight))
        names = distinct_names([self.name, *(other.name for other in self._others)])[1:]
        self._others = [m._replace(name=n) for m, n in zip(self._others, names, strict=True)]
        self._models: dict[Rules, Models] = {}

    @property
    def others(self) -> list[tuple[str, Policy]]:
        """The models besides the own policy, with their names."""
        return [(model.name, model.policy) for model in self._others]

    def models(self, rules: Rules) -> Models:
        """Those for one game. Default models that cannot play it are left out."""
        if rules not in self._models:
            check_rules(self.policy, rules)
            kept = [_Model(self.name, self.policy, self._own_weight)]
            for model in self._others:
                with contextlib.suppress(*() if self._told else [InputError]):
                    check_rules(model.policy, rules)
                    kept.append(model)
            names, policies, weights = zip(*kept, strict=True)
            unknown = _UNKNOWN_WHEN_TOLD if self._told else _UNKNOWN_BY_DEFAULT
            prior = [(1 - unknown) * weight / sum(weights) for weight in weights]
            alike = 0 if any(isinstance(one, Styled) for one in policies[1:]) else _ALIKE
            self._models[rules] = Models(policies, names, [*prior, unknown], alike)
        return self._models[rules]

    def in_styles(self, styles: np.ndarray) -> tuple[Models, np.ndarray]:
        """The one named model in the (games, players, 18) styles, and which each seat plays."""
        name, base = self.others[0] if self._others else (self.name, self.policy)
        distinct, index = np.unique(
            styles[:, 1:].reshape(-1, len(KEYS)), axis=0, return_inverse=True
        )
        told = [Style(*row) for row in distinct.tolist()]
        policies = [self.policy, *(Styled(base, s.softened(DOUBT).row, name) for s in told)]
        names = [self.name, *(f"{name}{style}" for style in told)]
        known = np.insert(index.reshape(len(styles), -1) + 1, 0, OWN, axis=1)
        return Models(policies, names, [1] * (len(policies) + 1)), known


def default_rivals_files(table_sizes: Iterable[int]) -> dict[str, Path]:
    """The weights behind the default models, by name."""
    paths = [*(agent_path("ppo-v0", size) for size in table_sizes), IMITATION_FILE]
    return {path.name: path for path in paths}


def _loaded(rivals: Named) -> list[tuple[Spec, Policy, float]]:
    """Each model's spec, policy and prior weight."""
    if isinstance(rivals, str) or not isinstance(rivals, Sequence | Mapping):
        if not isinstance(one := load_opponent(rivals), Population):
            return [(Spec.parse(rivals), one, 1)]
        members = zip(one.spec.source, one.policies, one.spec.weights, strict=True)
        return [(spec, policy, weight) for spec, policy, weight in members if weight]
    if not 1 <= len(rivals) <= MAX_RIVALS:
        raise InputError(
            f"rivals must be a list of 1 to {MAX_RIVALS} policies, a dict of them with weights, or "
            f"a Population, not {quoted(rivals)}."
        )
    pairs = rivals.items() if isinstance(rivals, Mapping) else [(rival, 1) for rival in rivals]
    return [
        (Spec.parse(rival), load_policy(rival), check_weight(f"the rival {rival}", weight))
        for rival, weight in pairs
    ]
