"""Styles of play: a few numbers that change the probabilities of any policy."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from cascade_env.engine.asking import ask_by_place, require_probabilities
from cascade_env.engine.bits import count, lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.policy import ByPlace, Policy, Traits, check_rules, traits_of
from cascade_env.engine.view import View
from cascade_env.errors import InputError, quoted, suggestion
from cascade_env.game.cards import TASTE_CARDS, TASTE_OF, TASTES
from cascade_env.game.rules import MAX_ROUNDS, Rules

_HOTTEST = 100
_LIMITS = {
    "temperature": (0.01, _HOTTEST),
    "epsilon": (0, 1),
    "change_turn": (0, 1),
    "change_round": (0, MAX_ROUNDS),
}
_MOST_NATS = 100
_NO_GROUPS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Style:
    """How a player departs from the policy that it is based on. The defaults change nothing.

    A card's weight is `exp(log(p) / temperature + bonus)`, where `p` is the base's probability.
    The bonus is the taste for the card's group, plus what `repeat` and `envy` add. A card that the
    base never picks is therefore picked only through `epsilon`.
    """

    #: Above 1 it plays more loosely, and below 1 more sharply.
    temperature: float = 1
    #: The chance of a uniformly random pick.
    epsilon: float = 0
    #: The taste for numbered clubs, in nats. The next three are for the other suits.
    clubs: float = 0
    diamonds: float = 0
    hearts: float = 0
    spades: float = 0
    #: The taste for jacks, queens and kings.
    faces: float = 0
    aces: float = 0
    #: The share of each round after which the `later_` tastes replace the first ones.
    change_turn: float = 0
    #: The number of rounds after which they do. With both, both must have passed.
    change_round: float = 0
    later_clubs: float = 0
    later_diamonds: float = 0
    later_hearts: float = 0
    later_spades: float = 0
    later_faces: float = 0
    later_aces: float = 0
    #: A bonus for the group of its own last pick.
    repeat: float = 0
    #: A bonus for the group of which the best opponent of the last round took the largest share.
    envy: float = 0

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            low, high = _LIMITS.get(key, (-_MOST_NATS, _MOST_NATS))
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if not (is_number and low <= float(value) <= high):
                raise InputError(
                    f"A style's {key} must be a number from {low} to {high}, not {quoted(value)}."
                )
        has_later = any(getattr(self, f"later_{taste}") for taste in TASTES)
        if has_later and not (self.change_turn or self.change_round):
            raise InputError("A style's later tastes need a change_turn or change_round above 0.")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Style":
        """The style with these settings, whose keys may be in any letter case.

        Args:
            settings: Some of the fields, by name.

        Returns:
            The style, with the defaults for the other fields.
        """
        for key in settings:
            if key.lower() not in KEYS:
                raise InputError(
                    f"A style has no setting {quoted(key)}.{suggestion(key, KEYS)} Use "
                    f"temperature, epsilon or a taste: {', '.join(TASTES)}."
                )
        return cls(**{key.lower(): value for key, value in settings.items()})

    @property
    def settings(self) -> dict[str, float]:
        """The fields that differ from the defaults."""
        pairs = zip(vars(self).items(), NEUTRAL, strict=True)
        return {key: float(value) for (key, value), usual in pairs if value != usual}

    @property
    def row(self) -> np.ndarray:
        """The fields in their order, as in the last axis of `view.styles`."""
        return np.array(list(vars(self).values()), np.float64)

    def softened(self, factor: float) -> "Style":
        """The style whose log-weights are this one's, divided by `factor`.

        Args:
            factor: Above 1 it is less sure of the same picks.

        Returns:
            A style with a higher temperature and smaller bonuses.
        """
        bonuses = {key: value / factor for key, value in vars(self).items() if key not in _LIMITS}
        return replace(self, temperature=min(self.temperature * factor, _HOTTEST), **bonuses)

    def __str__(self) -> str:
        return "".join(f":{key}={value}".removesuffix(".0") for key, value in self.settings.items())


KEYS = tuple(field.name for field in fields(Style))
#: The row of a player without a style.
NEUTRAL = np.array([field.default for field in fields(Style)], np.float64)
_TEMPERATURE, _EPSILON, _FIRST = map(KEYS.index, ("temperature", "epsilon", "clubs"))
_CHANGE_TURN, _CHANGE_ROUND = map(KEYS.index, ("change_turn", "change_round"))
_LATER, _REPEAT, _ENVY = map(KEYS.index, ("later_clubs", "repeat", "envy"))


def random_style(rng: np.random.Generator) -> Style:
    """A style as `Population.generate` describes it, rounded so that its spec is short."""
    size = len(TASTES)
    tastes = rng.normal(0, 0.5, size) + rng.normal(0, 5, size) * (rng.random(size) < 0.3)
    return Style(round(rng.uniform(0.7, 1.4), 2), 0, *tastes.round(1).tolist())


class Styled(ByPlace):
    """A policy that has `probabilities`, played in a style: one for all games, or one for each."""

    def __init__(self, base: Policy, styles: np.ndarray, name: str) -> None:
        require_probabilities(base, name, "A style", "give the style to another policy")
        self.base, self.styles, self.name = base, np.atleast_2d(styles), name

    @property
    def traits(self) -> Traits:
        traits = traits_of(self.base)
        return replace(traits, ignores_past=False) if envies(self.styles) else traits

    def check_rules(self, rules: Rules) -> None:
        check_rules(self.base, rules)

    def _by_place(self, view: View) -> np.ndarray:
        view.require_pick()
        if view.turn == view.rules.hand_size - 1:
            self.check_rules(view.rules)
            return np.ones((len(view), 1))
        chosen = np.arange(len(view)) if len(self.styles) > 1 else np.zeros(len(view), np.int64)
        return in_styles(self.base, self.name, view, self.styles, chosen[None])[0]


def split_style(policy: Policy) -> tuple[Policy, np.ndarray]:
    """A policy's base and the row of its style. A policy without a style is its own base."""
    return (policy.base, policy.styles[0]) if isinstance(policy, Styled) else (policy, NEUTRAL)


def envies(styles: np.ndarray) -> bool:
    """Whether any of these rows reacts to the last round's piles."""
    return bool(styles[..., _ENVY].any())


def style_features(styles: np.ndarray, progress: float, round_index: int) -> np.ndarray:
    """(..., 18) rows -> (..., 10) float32 inputs for a network, all zero without a style.

    They are the tastes in force at this `progress` through the round, less their mean; `repeat` and
    `envy`, all in units of five nats; the log of the temperature; and `epsilon`.
    """
    turn, rounds = styles[..., _CHANGE_TURN, None], styles[..., _CHANGE_ROUND, None]
    has_changed = (turn + rounds > 0) & (progress >= turn) & (round_index >= rounds)
    first, later = (styles[..., at : at + len(TASTES)] for at in (_FIRST, _LATER))
    tastes = np.where(has_changed, later, first)
    bonuses = tastes - tastes.mean(-1, keepdims=True), styles[..., [_REPEAT, _ENVY]]
    manner = np.log(styles[..., [_TEMPERATURE]]), styles[..., [_EPSILON]]
    return np.concatenate([*(nats / 5 for nats in bonuses), *manner], -1, dtype=np.float32)


def in_styles(
    base: Any, name: str, view: View, styles: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """(M, B, cards in hand) the chances by place of one base, in the (M, B) `chosen` styles."""
    hands, turn = view.hand, view.turn
    last = TASTE_OF[view.picks[:, -1]] if turn else np.full(len(hands), -1)
    envied = _envied(view) if view.round and envies(styles) else _NO_GROUPS
    clock = turn / view.rules.hand_size, view.round
    chances = ask_by_place(base, name, view)
    return _tilt(chances, hands, last, envied, *clock, styles, np.ascontiguousarray(chosen))


def _envied(view: View) -> np.ndarray:
    """(B,) the group that `envy` is for, or none while no round has been shown."""
    past = view.recent(1)
    if not past.piles.shape[1]:
        return _NO_GROUPS
    best = past.scores[:, 0, 1:].argmax(axis=1) + 1
    return _largest_shares(past.piles[np.arange(len(view)), 0, best])


@kernel
def _largest_shares(piles: np.ndarray) -> np.ndarray:
    out, shares = np.empty(len(piles), np.int64), np.empty(len(TASTE_CARDS))
    for row, pile in enumerate(piles):
        for group, cards in enumerate(TASTE_CARDS):
            shares[group] = count(pile & cards) / count(cards)
        out[row] = shares.argmax()
    return out


@inline
def _tastes_at(styles: np.ndarray, style: int, progress: float, round_index: int) -> int:
    """The column at which the tastes now in force start."""
    turn, rounds = styles[style, _CHANGE_TURN], styles[style, _CHANGE_ROUND]
    has_changed = turn + rounds > 0 and progress >= turn and round_index >= rounds
    return _LATER if has_changed else _FIRST


@kernel
def _tilt(
    chances: np.ndarray,
    hands: np.ndarray,
    last: np.ndarray,
    envied: np.ndarray,
    progress: float,
    round_index: int,
    styles: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    size = chances.shape[1]
    out = np.empty((len(chosen), len(hands), size))
    logs, groups = np.empty(size), np.empty(size, np.int64)
    for row in range(len(hands)):
        cards, envy = hands[row], envied[row] if len(envied) else -1
        for place in range(size):
            logs[place], groups[place] = math.log(chances[row, place]), TASTE_OF[lowest(cards)]
            cards &= cards - 1
        for index in range(len(chosen)):
            style, weights = chosen[index, row], out[index, row]
            if _is_neutral(styles, style):
                weights[:] = chances[row]
                continue
            tastes, highest = _tastes_at(styles, style, progress, round_index), -np.inf
            for place, group in enumerate(groups):
                weight = logs[place] / styles[style, _TEMPERATURE] + styles[style, tastes + group]
                weight += styles[style, _REPEAT] * (group == last[row])
                weights[place] = weight + styles[style, _ENVY] * (group == envy)
                highest = max(highest, weights[place])
            total, epsilon = 0.0, styles[style, _EPSILON]
            for place in range(size):
                weights[place] = math.exp(weights[place] - highest)
                total += weights[place]
            for place in range(size):
                weights[place] = (1 - epsilon) * weights[place] / total + epsilon / size
    return out


@inline
def _is_neutral(styles: np.ndarray, style: int) -> bool:
    column = 0
    while column < len(NEUTRAL) and styles[style, column] == NEUTRAL[column]:
        column += 1
    return column == len(NEUTRAL)
