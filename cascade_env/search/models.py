"""The players that a search can imagine in the other seats.

A *model* is one such player. It is a *manner*, which gives chances for a view, times a factor for
each group of cards. Thousands of models can therefore share the few manners that must be asked.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cascade_env.agents.opponent_model import STRANGER, OpponentModel
from cascade_env.engine.asking import ask_by_place
from cascade_env.engine.policy import Policy, traits_of
from cascade_env.engine.view import View
from cascade_env.game.cards import TASTES
from cascade_env.styles import KEYS, in_styles, split_style

#: The searcher's own policy is the first model, and has the first manner.
OWN = 0
#: Rows per call. A network's layers then stay in the CPU's cache.
_CALL_ROWS = 1024
#: Makes the view of some rows.
Viewer = Callable[[np.ndarray], View]


class Models(ABC):
    """M models, in the order of their manners."""

    #: What a belief calls them, and (M,) the index of each one's name.
    names: tuple[str, ...]
    name_of: np.ndarray
    #: (M,) the prior chance of each, and the prior chance that all opponents are one model.
    prior: np.ndarray
    alike: float
    #: (M,) each one's manner, and (M, 6) the factors by which it multiplies that manner's chances.
    manners: np.ndarray
    factors: np.ndarray
    #: (M, 6) the tastes that a belief reports, in nats.
    tastes: np.ndarray
    #: Whether all of them merge card classes, so that a class's cards need not be told apart.
    merged: bool
    #: For each manner, the first one that the same call answers for.
    _leads: np.ndarray

    def chances(self, manners: np.ndarray, rows: np.ndarray, view: Viewer) -> np.ndarray:
        """(rows, cards in hand) the chances by place that each row's manner gives."""
        leads, order, parts = self._leads[manners], [], []
        for lead in np.flatnonzero(np.bincount(leads)).tolist():
            for some in in_calls(np.flatnonzero(leads == lead)):
                order.append(some)
                parts.append(self._ask(lead, view(rows[some]), manners[None, some])[0])
        out = np.empty((len(rows), parts[0].shape[1]))
        out[np.concatenate(order)] = np.concatenate(parts)
        return out

    def all_chances(self, view: View) -> np.ndarray:
        """(manners, rows, cards in hand). A manner that no opponent can have may be uniform."""
        size = view.rules.hand_size - view.turn
        out = np.full((len(self._leads), len(view), size), 1 / size)
        for lead in self._rivals_leads:
            manners = np.flatnonzero(self._leads == lead)
            out[manners] = self._ask(lead, view[:], manners[:, None].repeat(len(view), axis=1))
        return out

    @functools.cached_property
    def _rivals_leads(self) -> list[int]:
        return np.unique(self._leads[self.manners[self.prior > 0]]).tolist()

    @abstractmethod
    def _ask(self, lead: int, view: View, manners: np.ndarray) -> np.ndarray:
        """(M, rows, cards in hand) the chances of (M, rows) manners that all have this lead."""


class NamedModels(Models):
    """Each policy is a manner, the own one first. Styles of one base share its calls."""

    def __init__(
        self,
        policies: Sequence[Policy],
        names: Sequence[str],
        prior: Sequence[float],
        alike: float = 0,
    ) -> None:
        self.names, self.prior, self.alike = tuple(names), np.array(prior) / sum(prior), alike
        self.name_of = self.manners = np.arange(len(policies))
        self.merged = all(traits_of(policy).merges_kinds for policy in policies)
        self._bases, styles = zip(*map(split_style, policies), strict=True)
        self._styles = np.array(styles)
        self.tastes = self._styles[:, list(map(KEYS.index, TASTES))]
        self.factors = np.ones(self.tastes.shape, np.float32)
        firsts: dict[int, int] = {}
        self._leads = np.array([firsts.setdefault(id(b), m) for m, b in enumerate(self._bases)])

    def _ask(self, lead: int, view: View, manners: np.ndarray) -> np.ndarray:
        return in_styles(self._bases[lead], self.names[lead], view, self._styles, manners)


class FittedModels(Models):
    """The own policy, which no opponent plays, and all the players of an opponent model."""

    def __init__(self, policy: Policy, name: str, model: OpponentModel, alike: float) -> None:
        self._policy, self._name, self._model = policy, name, model
        self.names, self.alike = (*model.names, STRANGER), alike
        self.merged = traits_of(policy).merges_kinds
        named = len(model.names)
        styles = model.strangers[model.strangers[:, 0].argsort(stable=True)]
        temperatures, levels = np.unique(styles[:, 0], return_inverse=True)
        self.manners = np.r_[np.arange(1 + named), 1 + named + levels]
        #: Each manner's head and temperature. The own policy's are fillers.
        self._heads = np.r_[0, np.arange(named), [named] * len(temperatures)]
        self._temperatures = np.r_[np.ones(1 + named), temperatures]
        self._leads = np.arange(len(self._heads)).clip(max=1)  # one pass answers for all heads
        self.name_of = self._heads[self.manners]
        self.prior = np.r_[0, model.prior, [(1 - sum(model.prior)) / len(styles)] * len(styles)]
        self.tastes = np.pad(styles[:, 1:], ((1 + named, 0), (0, 0)))
        self.factors = np.exp(
            self.tastes - self.tastes.max(axis=1, keepdims=True), dtype=np.float32
        )

    def _ask(self, lead: int, view: View, manners: np.ndarray) -> np.ndarray:
        if lead == OWN:
            return ask_by_place(self._policy, self._name, view)[None]
        return self._model.by_place(view, self._heads[manners], self._temperatures[manners])


def in_calls(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[first : first + _CALL_ROWS] for first in range(0, len(rows), _CALL_ROWS))
