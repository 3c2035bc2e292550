"""The players that a search can imagine in the other seats."""

from collections.abc import Callable, Sequence

import numpy as np
from cachetools import LRUCache

from cascade_env.engine.asking import ask_probabilities
from cascade_env.engine.policy import Policy, traits_of
from cascade_env.engine.view import View
from cascade_env.errors import heed_interrupt
from cascade_env.game.cards import NUM_CARDS
from cascade_env.planning.keys import by_place, softened

#: The index of the searcher's own policy among the models.
OWN = 0
#: The last model stands for every player that is in no other: the own policy, much less sure.
UNKNOWN = "unknown"
_UNKNOWN_POWER, _UNKNOWN_AT_RANDOM = 0.4, 0.1
#: Rows per call. A network's layers then stay in the CPU's cache.
_CALL_ROWS = 1024
_VERDICTS_KEPT = 256


class Models:
    """The own policy, the other policies and `UNKNOWN`, with the prior chance of each."""

    def __init__(
        self, policies: Sequence[Policy], names: Sequence[str], prior: Sequence[float]
    ) -> None:
        self.policies, self.names = list(policies), (*names, UNKNOWN)
        self.prior, self.unknown = np.array(prior) / sum(prior), len(policies)
        #: What finished rounds said of them, by a digest of those rounds.
        self.verdicts: LRUCache[bytes, np.ndarray] = LRUCache(_VERDICTS_KEPT)
        #: Whether all of them merge kinds, so that a kind's cards need not be told apart.
        self.merged = all(traits_of(policy).merges_kinds for policy in policies)

    def chances(
        self, model: int, rows: np.ndarray, view: Callable[[np.ndarray], View]
    ) -> np.ndarray:
        """(rows, cards in hand) one model's chances by place. `view` makes a view of some rows."""
        parts = []
        for first in range(0, len(rows), _CALL_ROWS):
            some = rows[first : first + _CALL_ROWS]
            seen = view(some)
            hands, out = seen.hand, np.empty((len(some), seen.rules.hand_size - seen.turn))
            asked = OWN if model == self.unknown else model
            if not self._answers(asked, seen, hands, out):  # ask again, for the error's sake
                by_place(
                    ask_probabilities(self.policies[asked], self.names[asked], view(some)),
                    hands,
                    out,
                )
            parts.append(out if asked == model else as_unknown(out, hands))
        return np.concatenate(parts)

    def _answers(self, model: int, view: View, hands: np.ndarray, out: np.ndarray) -> bool:
        try:
            answer = np.ascontiguousarray(self.policies[model].probabilities(view), np.float64)  # type: ignore[attr-defined]
        except Exception as error:
            heed_interrupt(error)
            return False
        return answer.shape == (len(hands), NUM_CARDS) and by_place(answer, hands, out)


def as_unknown(own: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """The chances of `UNKNOWN`, from those of the own policy."""
    return softened(own, hands, _UNKNOWN_POWER, _UNKNOWN_AT_RANDOM)
