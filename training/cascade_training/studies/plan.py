"""A study's TOML file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cascade_env._support.files import PathLike
from cascade_env.errors import InputError, check_int, plain, quoted, suggestion
from cascade_env.exact.size import check_size
from cascade_training.recipe import Recipe, load_recipe
from cascade_training.settings import find_toml, read_toml

FORMAT_VERSION = 1
MAX_VARIANTS, MAX_SEEDS = 100, 100
_DEFAULTS: dict[str, Any] = {
    "format_version": FORMAT_VERSION,
    "recipe": "default",
    "seeds": [0, 1, 2],
    "seconds": 0,
    "against": ["greedy", "heuristic"],
    "deals": 1000,
    "arena_seed": 1,
    "nash_conv": False,
    "base": {},
    "variants": {},
}


@dataclass(frozen=True)
class Plan:
    #: Each variant's recipe, whose seed is yet to be set.
    variants: dict[str, Recipe]
    seeds: tuple[int, ...]
    #: CPU seconds for each run, in place of the recipes' steps; 0 for none.
    seconds: int
    against: tuple[str, ...]
    deals: int
    arena_seed: int
    nash_conv: bool


def load_plan(source: PathLike) -> Plan:
    """A TOML file, or a shipped study by name."""
    path = find_toml(source, Path(__file__).parent, "training/studies", "study")
    given = {
        key.lower().replace("-", "_"): value for key, value in read_toml(path, "study").items()
    }
    if unknown := given.keys() - _DEFAULTS.keys():
        raise InputError(
            f"Unknown study key {quoted(min(unknown))}.{suggestion(min(unknown), _DEFAULTS)} A "
            "recipe's keys go under [base] or [variants.NAME]."
        )
    file = _DEFAULTS | given
    if check_int("format_version", file["format_version"], 1) > FORMAT_VERSION:
        raise InputError(f"The study {plain(path)} has a newer format. Upgrade cascade-env.")
    for key, value in file.items():
        if type(value) is not type(_DEFAULTS[key]):
            raise InputError(
                f"The study's {key} is {quoted(value)}. Give it as in {key} = {_typed(key)}."
            )
    check_int("The number of [variants.NAME] sections", len(file["variants"]), 1, MAX_VARIANTS)
    seeds = tuple(dict.fromkeys(check_int("A seed", seed, 0, 2**63 - 1) for seed in file["seeds"]))
    check_int("The number of seeds", len(seeds), 1, MAX_SEEDS)
    variants = {name: _variant(name, file) for name in file["variants"]}
    if len({folder_name(name) for name in variants}) < len(variants):
        raise InputError("Two variants' names differ only in case or punctuation. Rename one.")
    return Plan(
        variants,
        seeds,
        check_int("seconds", file["seconds"], 0),
        Recipe(eval_against=file["against"]).eval_against,
        check_int("deals", file["deals"], 2, 10**9),
        check_int("arena_seed", file["arena_seed"], 0),
        file["nash_conv"],
    )


def folder_name(variant: str) -> str:
    return re.sub(r"\W+", "-", variant.lower()).strip("-")[:100] or "variant"


def _typed(key: str) -> str:
    return repr(_DEFAULTS[key]).replace("'", '"').lower()


def _variant(name: str, file: dict[str, Any]) -> Recipe:
    changes = file["variants"][name]
    try:
        if not isinstance(changes, dict) or "seed" in map(str.lower, changes | file["base"]):
            raise InputError(
                "It must be a section of recipe keys, without seed: list seeds instead."
            )
        recipe = Recipe.from_dict(load_recipe(file["recipe"]).as_dict(), file["base"], changes)
        if file["nash_conv"]:
            check_size(recipe.rules)
    except InputError as error:
        raise InputError(f"In the variant {plain(name)}: {error}") from error
    return recipe
