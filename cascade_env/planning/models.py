"""The players that a search can imagine in the other seats."""

from collections.abc import Callable, Sequence

import numpy as np
from cachetools import LRUCache

from cascade_env.engine.policy import Policy, traits_of
from cascade_env.engine.view import View
from cascade_env.planning.keys import softened
from cascade_env.styles import in_styles, split_style

#: The index of the searcher's own policy among the models.
OWN = 0
#: The last model stands for every player that is in no other: the own policy, much less sure.
UNKNOWN = "unknown"
_UNKNOWN_POWER, _UNKNOWN_AT_RANDOM = 0.4, 0.1
#: Rows per call. A network's layers then stay in the CPU's cache.
_CALL_ROWS = 1024
_VERDICTS_KEPT = 256
#: Makes the view of some rows.
Viewer = Callable[[np.ndarray], View]


class Models:
    """The own policy, the other policies and `UNKNOWN`, with the prior chance of each.

    Models that are styles of one base share its calls. `alike` is the prior chance that all
    opponents are one model.
    """

    def __init__(
        self,
        policies: Sequence[Policy],
        names: Sequence[str],
        prior: Sequence[float],
        alike: float = 0,
    ) -> None:
        self.names, self.alike = (*names, UNKNOWN), alike
        self.prior, self.unknown = np.array(prior) / sum(prior), len(policies)
        #: What finished rounds said of them, by a digest of those rounds.
        self.verdicts: LRUCache[bytes, np.ndarray] = LRUCache(_VERDICTS_KEPT)
        #: Whether all of them merge card classes, so that a class's cards need not be told apart.
        self.merged = all(traits_of(policy).merges_kinds for policy in policies)
        self._bases, styles = zip(*map(split_style, policies), strict=True)
        self._styles = np.array([*styles, styles[OWN]])
        firsts: dict[int, int] = {}
        leads = [firsts.setdefault(id(base), model) for model, base in enumerate(self._bases)]
        #: For each model, the first one with the same base.
        self._leads = np.array([*leads, self.unknown])

    def chances(self, models: np.ndarray, rows: np.ndarray, view: Viewer) -> np.ndarray:
        """(rows, cards in hand) the chances by place that each row's model gives."""
        leads, parts, order = self._leads[models], [], []
        for lead in np.flatnonzero(np.bincount(leads)).tolist():
            order.append(some := np.flatnonzero(leads == lead))
            parts.append(self._ask(lead, models[None, some], rows[some], view)[0])
        out = np.empty((len(rows), parts[0].shape[1]))
        out[np.concatenate(order)] = np.concatenate(parts)
        return out

    def all_chances(self, hands: np.ndarray, view: Viewer) -> np.ndarray:
        """(models, rows, cards in hand) every model's chances, in rows that hold these hands."""
        out = np.empty((len(self.names), len(hands), int(hands[0]).bit_count()))
        for lead in np.unique(self._leads[:-1]).tolist():
            models = np.flatnonzero(self._leads == lead)
            chosen = models[:, None].repeat(len(hands), axis=1)
            out[models] = self._ask(lead, chosen, np.arange(len(hands)), view)
        out[self.unknown] = as_unknown(out[OWN], hands)
        return out

    def _ask(self, lead: int, chosen: np.ndarray, rows: np.ndarray, view: Viewer) -> np.ndarray:
        """(M, rows, cards in hand) for (M, rows) models that share the base of `lead`."""
        asked, parts = OWN if lead == self.unknown else lead, []
        for first in range(0, len(rows), _CALL_ROWS):
            some = slice(first, first + _CALL_ROWS)
            seen = view(rows[some])
            hands = seen.hand
            out = in_styles(
                self._bases[asked], self.names[asked], seen, self._styles, chosen[:, some]
            )
            parts.append(out if asked == lead else as_unknown(out[0], hands)[None])
        return np.concatenate(parts, axis=1)


def as_unknown(own: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """The chances of `UNKNOWN`, from those of the own policy."""
    return softened(own, hands, _UNKNOWN_POWER, _UNKNOWN_AT_RANDOM)
