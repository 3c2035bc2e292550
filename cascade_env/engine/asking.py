"""Asking a policy for its probabilities, and checking what it answers."""

from typing import Any

import numpy as np

from cascade_env.engine.policy import Policy
from cascade_env.engine.sampling import by_place
from cascade_env.engine.statefulness import watch
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, heed_interrupt, plain, quoted
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, set_names

#: How far from 1 the chances of a hand's cards may sum: room for single precision.
_SLACK = 1e-4


def require_probabilities(policy: Policy, name: str, purpose: str, otherwise: str) -> None:
    """Refuse a policy that can only be sampled."""
    if not callable(getattr(policy, "probabilities", None)):
        raise InputError(
            f"{purpose} needs the chance of every pick, and the policy {plain(name)} has no "
            f"probabilities(view). Add that method, or {otherwise}."
        )


def _probabilities(policy: Any, view: View) -> np.ndarray:
    return policy.probabilities(view)


def ask_probabilities(policy: Any, name: str, view: View) -> np.ndarray:
    """(B, 52) float64 chances that sum to 1 over each hand, or a `PolicyError`."""
    watch(policy, name, view, _probabilities)
    mask = view.action_mask
    hands, picks = view.hands.copy(), view.picks.copy()  # the policy may write into its view
    try:
        answer = policy.probabilities(view)
    except Exception as error:
        raise PolicyError(
            f"Policy {plain(name)} raised {type(error).__name__} in probabilities(view) at turn "
            f"{view.turn}: {plain(error)}"
        ) from error
    try:
        chances = np.asarray(answer, np.float64)
        given = f"shape {chances.shape}" if chances.ndim else quoted(answer)
    except (ValueError, TypeError, RuntimeError):
        chances, given = np.empty(0), quoted(answer)
    if chances.shape != mask.shape:
        raise PolicyError(
            f"Policy {plain(name)} must return probabilities of shape {mask.shape}, not {given}."
        )
    with np.errstate(invalid="ignore"):
        legal = chances * mask
        in_hand = legal.sum(axis=1)
        good = (abs(in_hand - 1) <= _SLACK) & (abs(chances.sum(axis=1) - 1) <= _SLACK)
    if chances.min(initial=0) < 0:
        good &= chances.min(axis=1) >= 0
    if not good.all():
        row = int(good.argmin())
        listed = {CARD_NAMES[c]: float(f"{p:.5g}") for c, p in enumerate(chances[row]) if p != 0}
        raise PolicyError(
            f"Policy {plain(name)} gave the probabilities {quoted(listed)} after the hands "
            f"{[set_names(hand) for hand in hands[row]]} and the picks "
            f"{[CARD_NAMES[card] for card in picks[row]]}. They must be at least 0, sum to 1, "
            "and be 0 for cards that are not in the last hand."
        )
    legal /= in_hand[:, None]
    return legal


def ask_by_place(policy: Any, name: str, view: View) -> np.ndarray:
    """(B, cards in hand) the same chances for each hand's cards, lowest first, and quicker."""
    watch(policy, name, view, _probabilities)
    hands, out = view.hand, np.empty((len(view), view.rules.hand_size - view.turn))
    try:
        answer = np.ascontiguousarray(policy.probabilities(view), np.float64)
        if answer.shape == (len(hands), NUM_CARDS) and by_place(answer, hands, out):
            return out
    except Exception as error:
        heed_interrupt(error)
    by_place(ask_probabilities(policy, name, view), hands, out)  # again, for the error's sake
    return out
