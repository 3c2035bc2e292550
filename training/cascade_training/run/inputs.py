"""The policies that a recipe names, loaded and checked before a run writes anything."""

import operator
from collections.abc import Container
from itertools import combinations
from typing import Any

from cascade_env._support.files import PathLike
from cascade_env.errors import InputError, plain, within
from cascade_env.policies import Spec, check_rules
from cascade_env.policies.population import load_opponent
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.spec import ObjectSpec
from cascade_env.policies.weights import load_weights, weights_file
from cascade_training.recipe import NETWORKS, Code, Recipe, architecture
from cascade_training.rollout.league import copies_of
from cascade_training.run.folder import Start


def read_inputs(recipe: Recipe) -> Start:
    """The start of a new run."""
    start = Start(recipe, load_weights(recipe.init, recipe.players) if recipe.init else None)
    for key, value in architecture(start.init).items() if start.init else ():
        if getattr(recipe, key) != value and not _extends(recipe, key, value):
            raise InputError(
                f"init names a network whose {key} is {value!r}, but the recipe has "
                f"{getattr(recipe, key)!r}. Make them equal."
            )
    for key in "bots", "opponents", "eval_against":
        for spec in getattr(recipe, key):
            with within(f"In the recipe's {key}"):
                opponent = load_opponent(spec)
                for one in recipe.by_game():
                    check_rules(opponent, one.rules)
            if Spec.parse(spec).kind != "code":  # which may do more than play its checkpoint
                start.opponents |= copies_of({spec: opponent})
    init = weights_file(recipe.init) if recipe.init else None
    start.met = populations_met(init, *recipe.bots, *recipe.opponents, *recipe.eval_against)
    return start


def _extends(recipe: Recipe, key: str, old: Any) -> bool:
    """Whether the recipe's setting only adds to that of the weights that it starts from."""
    new = getattr(recipe, key)
    if key in ("network", "hidden") and recipe.network not in NETWORKS:
        return True  # whether the weights fit a user's network shows when they are loaded
    if key == "hidden" and recipe.network == "mlp":
        return len(new) == len(old) and all(map(operator.ge, new, old))
    return (old, new) in (*combinations(("memory", "match", "choices"), 2), (False, True))


def digests(recipe: Recipe, copied: Container[str] = (), *, whole: bool = False) -> dict[str, str]:
    """The SHA-256 of each file that a recipe's code and opponents came from, or were given.

    The `copied` specs are left out, also as members of a population. So are `init` and the shipped
    agents, unless the `whole` is asked for.
    """

    def without_copy(part: Spec) -> Spec:
        return ObjectSpec(None, text=part.text) if part.text in copied else part

    code = recipe.network, recipe.algorithm, *recipe.loss
    named: list[PathLike] = [text for text in code if ":" in text and not isinstance(text, Code)]
    named += *recipe.bots, *recipe.opponents, *recipe.eval_against
    named += [weights_file(recipe.init)] if whole and recipe.init else []
    specs = (Spec.parse(one).map(without_copy) for one in named if one not in copied)
    sizes = recipe.sizes if whole else ()
    return {name: digest for spec in specs for name, digest in spec.digests(sizes).items()}


def check_code(start: Start) -> None:
    """Note the files of a new run's code and opponents, and hold a resumed one to them."""
    found = digests(start.recipe, start.opponents)
    if changed := [name for name, old in start.code.items() if found.get(name, old) != old]:
        raise InputError(
            f"{plain(changed[0])} has changed since the run began. Put it back, or go on with the "
            "new one by cascade train --resume DIR --allow-changes."
        )
    start.code = found | start.code
