"""A study's TOML file."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from cascade_env._support.files import PathLike
from cascade_env._support.toml_files import by_key, plain_keys, read_toml
from cascade_env.arena import Options, Result
from cascade_env.arena.benchmarks import plan_benchmark
from cascade_env.arena.comparing import lay_out_among, plan_comparison
from cascade_env.arena.entrants import MAX_ENTRANTS
from cascade_env.arena.planning import Layout
from cascade_env.arena.results.study import game_in_words
from cascade_env.arena.seeds import Planned, Study, folder_name, over_seeds
from cascade_env.errors import CascadeError, InputError, plain, within
from cascade_env.exact.size import check_size
from cascade_env.game.rules import STANDARD
from cascade_env.policies.population import Opponent
from cascade_training.recipe import DEFAULTS, FORMAT_VERSION, Names, Recipe, Text, read_recipe
from cascade_training.settings import Whole, find_toml, settings

STUDY_VERSION = 2
MAX_VARIANTS = 100
#: The keys of a recipe that a budget in seconds decides.
_TIMED_KEYS = "steps", "eval_every", "snapshot_every"
_POINTS = 10
_GAME_KEYS = {"players", "table_sizes", "rounds", "deck", *STANDARD}


def _must_be(kind: type | UnionType, example: str) -> BeforeValidator:
    def check(value: object) -> object:
        if not isinstance(value, kind):
            raise ValueError(f"be given as in {example}")
        return value

    return BeforeValidator(check)


Seed = Annotated[Whole, Field(ge=0, le=2**63 - 1)]
Seeds = Annotated[tuple[Seed, ...], _must_be(list | tuple, "seeds = [0, 1, 2]")]
Section = Annotated[dict[str, Any], _must_be(dict, "[base] or [variants.NAME]")]


@settings
class Plan:
    """The keys of a study file, which docs/studies.md describes."""

    recipe: str = "default"
    seeds: Seeds = Field((0, 1, 2), min_length=1, max_length=100)
    #: CPU seconds for each run, in place of the recipes' steps; 0 for none.
    seconds: Whole = Field(0, ge=0)
    against: Names[Text] = Field(("greedy", "heuristic"), min_length=1)
    #: The arena's contest over all variants and seeds: a benchmark, a population, or both.
    benchmark: Annotated[Whole, Field(ge=0, le=2)] | None = None
    among: Text = ""
    #: None for the defaults, which differ between `against` and the contest.
    deals: Annotated[Whole, Field(ge=2, le=10**9)] | None = None
    arena_seed: Seed | None = None
    nash_conv: StrictBool = False
    base: Section = Field(default_factory=dict)
    variants: dict[str, Section] = Field(default_factory=dict)

    def __post_init__(self) -> None:
        self.__dict__["seeds"] = tuple(dict.fromkeys(self.seeds))
        if not 1 <= len(self.variants) <= MAX_VARIANTS:
            raise InputError(f"Give the study 1 to {MAX_VARIANTS} [variants.NAME] sections.")
        if len({folder_name(name) for name in self.variants}) < len(self.variants):
            raise InputError("Two variants' names differ only in case or punctuation. Rename one.")
        for key in _TIMED_KEYS if self.seconds else ():
            if len({getattr(recipe, key) for recipe in self.recipes.values()}) > 1:
                raise InputError(f"The variants differ in {key}, which seconds sets. Drop one key.")
        for name, recipe in self.recipes.items():
            game = self.game
            differs = (recipe.rules.deck, recipe.max_hand) != (game.rules.deck, game.max_hand)
            if differs or {*game.sizes} - {*recipe.sizes} or recipe.face_up > game.face_up:
                raise InputError(
                    f"All variants are judged on one game ({game_in_words(self.played)}), which "
                    f"{plain(name)} does not train for. Set a game that all of them play under "
                    "[base], or make a study for each game."
                )
        if self.nash_conv:
            check_size(self.game.rules)
        if self.among and self.benchmark in (0, 1):
            raise InputError(f"Benchmark {self.benchmark} has fixed opponents. Leave among out.")
        if self.benchmark and (self.game.deck or self.game.rules.variant):
            raise InputError(
                f"Benchmark {self.benchmark} plays the whole deck and no variant. Use among."
            )
        if self._has_contest and len(self.variants) > MAX_ENTRANTS:
            raise InputError(f"The arena compares at most {MAX_ENTRANTS} variants. Drop some.")

    @property
    def tables(self) -> dict[str, int]:
        """The deals and the seed of the tables of `against`."""
        return {
            "deals": self.deals or 1000,
            "seed": 1 if self.arena_seed is None else self.arena_seed,
        }

    def lay_out(self, agent: Opponent, opponent: str, options: Options) -> Layout:
        """The tables at which one of `against` judges an agent. They are those of `compare`."""
        settings: Any = options | self.tables | self.game.game
        return lay_out_among([agent], opponent, self.game.sizes, settings)

    def contest(self, study: Study, options: Options) -> Result | None:
        """Play the runs through the `benchmark` or `among` the population, if either is named."""
        return over_seeds(self._planned, [study], options) if self._has_contest else None

    def check_judges(self) -> None:
        """Raise now for any table that could not be played after the training."""
        with naming("against"):
            for opponent in self.against:
                self.lay_out("random", opponent, {})
        if self._has_contest:
            with naming("among" if self.among else "benchmark"):
                self._planned(["random"], {})

    @property
    def _has_contest(self) -> bool:
        return bool(self.among) or self.benchmark is not None

    def _planned(self, entrants: Sequence[Opponent], options: Options) -> Planned:
        """A benchmark's own opponents are played in the standard setting, unless keys change it."""
        sizes, is_standard = self.game.sizes, not self.among and self.arena_seed is None
        settings: Any = {"deals": self.deals, "seed": 0 if is_standard else self.tables["seed"]}
        settings |= options | ({} if self.benchmark else self.game.game)
        if self.benchmark is None:
            return plan_comparison(entrants, settings, among=self.among, num_players=sizes)
        among = self.among or None
        return plan_benchmark(
            entrants, settings, version=self.benchmark, among=among, num_players=sizes
        )

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """Each variant's recipe, whose seed is yet to be set."""
        base, own, found = self._base, {}, {}
        for name, section in self.variants.items():
            with naming(f"the variant {name}"):
                changes = by_key(section, "recipe", FORMAT_VERSION)
                if "opponents" in changes.keys() - base and "opponent_weights" in base:
                    changes = {"opponent_weights": base["opponent_weights"]} | changes
                if "seed" in base | changes:
                    raise InputError("A study sets each run's seed, so list seeds instead.")
                own[name], found[name] = changes, self._changed(changes)
                found[name].check_used(changes)
        with naming("[base]"):
            keys = *base, "mixed_share"  # without its opponents, best-response would be self-play
            idle = [key for key in keys if all(key in one.unused() for one in found.values())]
            next(iter(found.values())).check_used(idle)
            for key in base.keys() - _GAME_KEYS:
                if all(self._drops(own[name], key, found[name]) for name in found):
                    raise InputError(f"Every variant takes away the effect of {key}. Leave it out.")
        # The runs share the cores, and must not depend on how many of them run at once.
        return {n: replace(r.without_unused(), threads=r.threads or 1) for n, r in found.items()}

    def trained(self, variant: str, steps: int) -> Recipe:
        """A variant's recipe as its runs train it. With `seconds`, `steps` are those that fit."""
        recipe = self.recipes[variant]
        return lasting(recipe, steps) if self.seconds else recipe

    @cached_property
    def game(self) -> Recipe:
        """The game that judges all variants: their own if they share one, or else the base's."""
        games = {(one.sizes, one.rules): one for one in self.recipes.values()}
        chosen = games.popitem()[1] if len(games) == 1 else self._changed({})
        return Recipe(
            **{key: getattr(chosen, key) for key in _GAME_KEYS}, eval_against=self.against
        )

    @property
    def played(self) -> dict[str, Any]:
        """The `game`, as results record it."""
        game = self.game
        played = {"table_sizes": list(game.sizes), "rounds": game.rounds, "deck": game.deck}
        return played | game.rules.variant

    @property
    def _base(self) -> dict[str, Any]:
        return by_key(self.base, "recipe", FORMAT_VERSION)

    def _drops(self, changes: dict[str, Any], key: str, recipe: Recipe) -> bool:
        """Whether a variant's `changes` put a key of the base back to its default."""
        is_default = getattr(recipe, key) == DEFAULTS[key]
        return is_default and recipe != self._changed({key: self._base[key]} | changes)

    def _changed(self, changes: dict[str, Any]) -> Recipe:
        return Recipe.from_dict(read_recipe(self.recipe), self.base, changes)


def lasting(recipe: Recipe, steps: int) -> Recipe:
    """The recipe for so many steps, with its evaluations and snapshots spread over them."""
    every = max(steps // _POINTS, 1)
    return replace(recipe, steps=steps, eval_every=every, snapshot_every=every)


def load_plan(source: PathLike) -> Plan:
    """A TOML file, or a shipped study by name."""
    path = find_toml(source, Path(__file__).parent, "training/studies", "study")
    stored = plain_keys(read_toml(path, "study"))
    given = by_key(stored, "study", STUDY_VERSION)
    is_old = stored.get("format_version", 1) == 1
    if is_old and str(given.get("recipe", "default")).strip().lower() == "default":
        given["recipe"] = "default-v1"
    if misplaced := given.keys() & DEFAULTS.keys() - {"seed"}:
        raise InputError(
            f"{min(misplaced)} is a recipe's key, so it goes under [base] or [variants.NAME]."
        )
    return Plan(**given)


def naming(part: str) -> AbstractContextManager[None]:
    """Say in which part of the study an error arose."""
    return within(f"In {plain(part)}", CascadeError)
