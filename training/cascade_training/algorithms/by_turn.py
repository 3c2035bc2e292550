"""A guard on counts by choice, which cannot be compared between turns.

The encoder `kinds` sorts the suits of the court cards anew in each turn, so one index stands for
different cards in two turns.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cascade_env.errors import InputError

#: Operations that only move entries, so that each entry's turn can move with it.
_MOVES = {"__getitem__", "narrow", "select", "roll", "flatten", "reshape", "view", "transpose"}
_COPIES = {"clone", "contiguous", "detach", "float", "long", "bool", "to"}
_COMPARISONS = {"sub", "sub_", "subtract", "eq", "__eq__", "ne", "gt", "lt", "ge", "le"}


class ByTurn(Tensor):
    """Counts that know each entry's turn, and refuse a difference of two turns."""

    turns: Tensor

    @classmethod
    def of(cls, counts: Tensor, turns: Tensor | None = None) -> "ByTurn":
        """Without `turns`, the counts are (N, T, R, C)."""
        if turns is None:
            numbers = torch.arange(counts.shape[1], device=counts.device)
            turns = numbers[:, None, None].expand(counts.shape)
        marked = counts.as_subclass(cls)
        marked.turns = turns
        return marked

    @classmethod
    def __torch_function__(
        cls, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        first, second = (getattr(one, "turns", None) for one in (*args, None, None)[:2])
        plain = [one.as_subclass(Tensor) if isinstance(one, cls) else one for one in args]
        result = Tensor.__torch_function__(func, (Tensor,), plain, kwargs)
        if name == "cat" and all(isinstance(one, cls) for one in args[0]):
            return cls.of(result, func([one.turns for one in args[0]], *args[1:], **kwargs))
        if first is None:
            return result
        if name in _COPIES or name in _MOVES:
            moved = first if name in _COPIES else func(first.contiguous(), *args[1:], **kwargs)
            return cls.of(result, moved)
        is_across = name in _COMPARISONS and second is not None and (first != second).any()
        if is_across or (name == "diff" and _diff(first, *args[1:], **kwargs).any()):
            raise InputError(
                "Counts by choice cannot be compared between turns, since a choice's cards change "
                "with the turn. For what the opponents pick, use batch.rival_actions."
            )
        return result


def _diff(turns: Tensor, n: int = 1, dim: int = -1, *_: Any, **__: Any) -> Tensor:
    return turns.diff(n, dim)
