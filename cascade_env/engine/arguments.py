"""Checks of what callers hand to a `BatchEnv`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cascade_env.errors import InputError, check_int, quoted
from cascade_env.game.cards import NUM_CARDS, as_array
from cascade_env.game.rules import Rules


def check_deals(options: Mapping[str, Any] | None, rules: Rules, games: int) -> list[np.ndarray]:
    """The card sets that `reset`'s options fix for the first rounds: (1 or games, players) each."""
    if options is None:
        return []
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict or None, not {quoted(options)}.")
    deal, deals = options.get("deal"), options.get("deals")
    if deal is not None and deals is not None:
        raise InputError("Give options['deal'] or options['deals'], not both.")
    if deals is None:
        deals = [] if deal is None else [deal]
    if not _is_list(deals) or len(deals) > rules.rounds:
        raise InputError(f"options['deals'] must list at most one deal per round ({rules.rounds}).")
    return [_check_deal(deal, rules, games) for deal in deals]


def _check_deal(deal: Any, rules: Rules, games: int) -> np.ndarray:
    per_game = _is_list(deal) and len(deal) and _is_list(deal[0]) and len(deal[0])
    if not (per_game and _is_list(deal[0][0])):
        return np.array([rules.check_deal(deal)], np.int64)
    if len(deal) != games:
        raise InputError(f"Give one deal, or one for each of {games} games.")
    # Ids are checked at once, and names and faults one by one.
    cards, shape = as_array(deal), (games, rules.num_players, rules.hand_size)
    if cards.shape == shape and cards.dtype.kind in "iu" and np.isin(cards, rules.deck).all():
        hands = (1 << cards.astype(np.int64)).sum(2)
        if (np.bitwise_count(hands.sum(1)) == shape[1] * shape[2]).all():
            return hands
    return np.array([rules.check_deal(one) for one in deal], np.int64)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray) and getattr(value, "ndim", 1) > 0


def check_indices(name: str, value: Any, limit: int) -> np.ndarray:
    if not _is_list(value):
        return np.array([check_int(name, value, 0, limit - 1)])
    indices = as_array(value)
    if indices.ndim != 1 or (
        indices.size
        and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= limit)
    ):
        raise InputError(f"{name} must list whole numbers from 0 to {limit - 1}: {quoted(value)}.")
    return indices.astype(np.int64)


def check_out(out: Any, games: int, players: int, features: int, row_type: np.dtype) -> None:
    """Kernels check no bounds, so the arrays that a step writes into must be exactly its own."""
    fix = "Give a Step that this batch returned, or arrays made like it with numpy.empty_like."
    if not isinstance(out, tuple) or len(out) != 5:
        raise InputError(f"out is {quoted(out)}, not a Step. {fix}")
    wanted: dict[str, tuple[type, tuple[int, ...]]] = {
        "observation": (row_type.type, (games, players, features)),
        "action_mask": (np.int8, (games, players, NUM_CARDS)),
        "reward": (np.float32, (games, players)),
        "scores": (np.int64, (games, players)),
    }
    for index, (name, (dtype, shape)) in enumerate(wanted.items()):
        array = out[index]
        if not isinstance(array, np.ndarray):
            problem = f"is a {type(array).__name__}, not a NumPy array"
        elif array.dtype != dtype or array.shape != shape:
            problem = f"is {array.dtype} of shape {array.shape}, not {dtype.__name__} of {shape}"
        elif not array.flags.carray:
            problem = "is read-only, unaligned or not contiguous in C order"
        elif any(np.may_share_memory(array, other) for other in out[:index]):
            problem = "shares memory with another of its arrays"
        else:
            continue
        raise InputError(f"out.{name} {problem}. {fix}")
