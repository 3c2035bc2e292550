"""The counts of a language model's invalid replies."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Replies:
    """The picks that a language model was asked for, and how many of them went wrong."""

    asked: int = 0
    #: Those whose first reply named no legal card.
    retried: int = 0
    #: Those whose second did not either, so that the pick was random.
    random: int = 0

    def __add__(self, other: "Replies") -> "Replies":
        return Replies(*np.add(astuple(self), astuple(other)).tolist())

    def __str__(self) -> str:
        retried, random = (count / max(self.asked, 1) for count in (self.retried, self.random))
        return (
            f"of {self.asked:,} picks, {retried:.1%} had an invalid first reply, and {random:.1%} "
            "were made at random after a second"
        )


def replies_of(policy: Any) -> np.ndarray | None:
    """The counts of its `Replies` so far, if it asks a language model."""
    replies = getattr(policy, "replies", None)
    return np.array(astuple(replies)) if isinstance(replies, Replies) else None
