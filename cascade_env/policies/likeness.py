"""Which members of a population play exactly alike, judged by their chances in sample positions.

Names do not tell. A file can be a copy, and no taste moves a base that is sure of its pick.
"""

import functools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cascade_env.agents.network import NetworkPolicy
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy, check_rules
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError
from cascade_env.game.rules import MAX_ROUNDS, Rules
from cascade_env.policies.spec import Spec
from cascade_env.styles import KEYS, in_styles, split_style

_GAMES, _STYLES_AT_ONCE = 24, 4096
#: Chances are compared to this many parts of one, which single precision holds.
_PARTS = 100_000


def alike_groups(members: Sequence[Spec], policies: Sequence[Policy]) -> list[int]:
    """For each member, the first one that plays as it does.

    Members whose chances cannot be read are alike if they are one policy in one style.
    """
    bases, rows = zip(*map(split_style, policies), strict=True)
    styles, by_base = np.array(rows), dict[int, list[int]]()
    for number, base in enumerate(bases):
        by_base.setdefault(id(base), []).append(number)
    last_change = int(np.ceil(styles[:, KEYS.index("change_round")].max()))
    rounds = min(max(last_change + 1, 2), MAX_ROUNDS)
    views = functools.cache(lambda rules: list(_views(replace(rules, rounds=rounds))))
    marks: dict[int, Hashable] = {}
    for some in by_base.values():
        base, spec = bases[some[0]], members[some[0]].base
        marks |= {one: (spec.unlabelled or id(base), styles[one].tobytes()) for one in some}
        if hasattr(base, "probabilities") and (rules := _game_of(base)):
            with suppress(InputError, PolicyError):  # as for one that must be shown styles
                marks.update(zip(some, _marks(base, styles[some], views(rules)), strict=True))
    firsts: dict[Hashable, int] = {}
    return [firsts.setdefault(marks[number], number) for number in range(len(members))]


def _game_of(policy: Policy) -> Rules | None:
    """A game that the policy can play: a standard one if it can, and else its network's own."""
    games = [Rules(players) for players in (4, 3, 5, 6, 2)]
    if isinstance(policy, NetworkPolicy):
        games.append(policy.checkpoint.rules(policy.checkpoint.table_sizes[0]))
    for rules in games:
        with suppress(InputError):
            check_rules(policy, rules)
            return rules
    return None


def _views(rules: Rules) -> Iterator[View]:
    """Every other turn of the first and the last round, in seeded games of random picks."""
    batch, rng = BatchEnv.from_rules(rules, _GAMES), np.random.default_rng(0)
    batch.start(0)
    while not batch.done:
        if batch.round in (0, rules.rounds - 1) and batch.turn % 2 == bool(batch.round):
            yield batch.view(0)
        batch.advance(batch.random_picks(rng))


def _marks(base: Policy, styles: np.ndarray, views: list[View]) -> list[int]:
    """A 64-bit hash of all the chances that the base gives in each style."""
    marks = np.zeros(len(styles), np.uint64)
    for seed, view in enumerate(views):
        size = len(view) * (view.rules.hand_size - view.turn)
        factors = np.random.default_rng(seed).integers(1 << 64, size=size, dtype=np.uint64)
        for first in range(0, len(styles), _STYLES_AT_ONCE):
            some = np.arange(first, min(first + _STYLES_AT_ONCE, len(styles)))
            chances = in_styles(base, "", view[:], styles, some[:, None].repeat(len(view), axis=1))
            marks[some] += np.rint(chances * _PARTS).astype(np.uint64).reshape(-1, size) @ factors
    return marks.tolist()
