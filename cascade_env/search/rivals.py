"""From what a user says of the opponents to the models of a search."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cascade_env.agents.opponent_model import OpponentModel, names_a_model
from cascade_env.agents.shipped import DEFAULT_MODEL
from cascade_env.bots import BOTS
from cascade_env.bots.search.bot import SearchBot
from cascade_env.engine.asking import require_probabilities
from cascade_env.engine.policy import Policy, check_rules, traits_of
from cascade_env.errors import InputError, check_weight, plain, quoted
from cascade_env.game.rules import Rules
from cascade_env.policies.population import (
    Member,
    Opponent,
    Population,
    distinct_names,
    load_opponent,
)
from cascade_env.policies.spec import PolicySpec, Spec, load_policy
from cascade_env.search.models import OWN, FittedModels, Models, NamedModels
from cascade_env.search.reading import Reader
from cascade_env.search.suspects import Posterior
from cascade_env.styles import KEYS, Style, Styled

#: Tables often seat copies of one player. This is the prior chance that all are one model.
#: Members in random styles have no such copies.
_ALIKE = 0.5
MAX_RIVALS = 64
#: An informed search's model lacks the opponents' weights, so it softens each style by this.
DOUBT = 2

#: The ways to name models of the opponents.
Named = OpponentModel | Opponent | Sequence[PolicySpec] | Mapping[Any, float]


@functools.cache
def default_model() -> OpponentModel:
    return OpponentModel.load(DEFAULT_MODEL)


class Rivals:
    """The own policy and what the others may be, loaded once."""

    def __init__(self, policy: PolicySpec, rivals: Named | None, independent: bool = False) -> None:
        self._alike = 0 if independent else _ALIKE
        self._own, self._is_default = Spec.parse(policy), rivals is None
        self.name, self.policy = self._own.label, load_policy(self._own)
        require_probabilities(
            self.policy, self.name, "A guided search", "guide it by another policy"
        )
        if traits_of(self.policy).informed:
            raise InputError(
                f"{plain(self.name)} is informed, and a search's playouts show no styles. Guide it "
                "by an uninformed policy."
            )
        #: The opponent model, or else the own policy and the named rivals.
        self.fitted: OpponentModel | None = None
        self._listed: list[Member] = []
        if rivals is None or isinstance(rivals, OpponentModel):
            self.fitted = rivals or default_model()
        elif names_a_model(rivals):
            self.fitted = OpponentModel.load(rivals)
        else:
            self._listed = self._list(rivals)
        self._readers: dict[Rules, Reader] = {}

    def _list(self, rivals: Any) -> list[Member]:
        own_weight, others = 0.0, []
        for spec, model, weight in _loaded(rivals):
            if spec == self._own or model is self.policy:
                own_weight += weight
                continue
            if type(model) is SearchBot:  # which has no probabilities
                model = default_model().policy("search")
            require_probabilities(model, spec.label, "A model of a rival", "name another model")
            others.append(Member(spec.label, model, weight))
        listed = [Member(self.name, self.policy, own_weight), *others]
        names = distinct_names(one.name for one in listed)
        return [one._replace(name=name) for one, name in zip(listed, names, strict=True)]

    @property
    def others(self) -> list[tuple[str, Policy]]:
        """The named rivals besides the own policy."""
        return [(one.name, one.policy) for one in self._listed[1:]]

    def reader(self, rules: Rules) -> Reader:
        """The models for one game, with what they have made of the views so far."""
        if rules not in self._readers:
            check_rules(self.policy, rules)
            self._readers[rules] = Reader(self._make(rules))
        return self._readers[rules]

    def _make(self, rules: Rules) -> Models:
        listed = self._listed
        if self.fitted and (self.fitted.covers(rules) or not self._is_default):
            self.fitted.check_rules(rules)
            return FittedModels(self.policy, self.name, self.fitted, self._alike)
        if self.fitted:  # in another game, the bots that it knows play for themselves
            known = zip(self.fitted.names, self.fitted.prior, strict=True)
            bots = {name: chance for name, chance in known if name in BOTS and name != "search"}
            listed = self._list(bots)
            listed[OWN] = listed[OWN]._replace(weight=listed[OWN].weight + sum(bots.values()))
        for one in listed:
            check_rules(one.policy, rules)
        names, policies, weights = zip(*listed, strict=True)
        alike = 0 if any(isinstance(one, Styled) for one in policies[1:]) else self._alike
        return NamedModels(policies, names, weights, alike)

    def in_styles(self, styles: np.ndarray) -> Reader:
        """The one named rival in the (games, players, 18) styles."""
        name, base, _ = self._listed[-1]
        distinct, index = np.unique(
            styles[:, 1:].reshape(-1, len(KEYS)), axis=0, return_inverse=True
        )
        told = [Style(*row) for row in distinct.tolist()]
        policies = [self.policy, *(Styled(base, s.softened(DOUBT).row, name) for s in told)]
        names = [self.name, *(f"{name}{style}" for style in told)]
        known = np.insert(index.reshape(len(styles), -1) + 1, 0, 1, axis=1)  # row 0 plays no part
        chances = (known[..., None] == np.arange(len(names))).astype(np.float32)
        models = NamedModels(policies, names, [0] + [1] * len(told))
        return Reader(models, Posterior(chances, np.zeros(len(styles))))


def _loaded(rivals: Any) -> list[tuple[Spec, Policy, float]]:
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
