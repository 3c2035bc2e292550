"""A study's folder as entrants: one contest for each training seed, and their mean."""

import math
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from cascade_env._support.files import user_path
from cascade_env.arena.entrants import MAX_ENTRANTS, check_list
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.loading import load
from cascade_env.arena.options import Options
from cascade_env.arena.over_runs import mean, with_luck
from cascade_env.arena.results.base import as_plain
from cascade_env.errors import InputError, plain
from cascade_env.policies import Spec

#: A contest that is checked and laid out. Called with `Run.play`'s `lasting`, it gives its result.
Planned = Callable[[bool], Any]


class Study(NamedTuple):
    """The finished runs in a study's folder."""

    folder: Path
    variants: Sequence[str]
    seeds: Sequence[int]

    @classmethod
    def named_by(cls, entrant: object) -> "Study | None":
        """The study whose folder this entrant is, if it is a folder."""
        if isinstance(entrant, Study):
            return entrant
        folder = user_path(entrant) if isinstance(entrant, str | os.PathLike) else None
        if folder is None or not (os.path.isdir(folder) and any(folder.glob("*/budget.json"))):  # noqa: PTH112
            return None
        if not (folder / "results.json").exists():
            raise InputError(
                f"The study in {plain(folder)} is unfinished. Run its cascade study command again."
            )
        found = load(folder / "results.json")
        return cls(folder, list(found.variants), found.seeds)

    def agents(self, seed: int) -> list[Spec]:
        """Each variant's final checkpoint, under the variant's name."""
        runs = (self.folder / folder_name(name) / f"seed-{seed}" for name in self.variants)
        specs = (Spec.parse(run / "final.safetensors") for run in runs)
        return [replace(one, label=name) for one, name in zip(specs, self.variants, strict=True)]


def folder_name(variant: str) -> str:
    return re.sub(r"\W+", "-", variant.lower()).strip("-")[:100] or "variant"


def over_seeds(plan: Callable[..., Planned], entrants: Any, options: Options, **asked: Any) -> Any:
    """The result of `plan(entrants, options, **asked)`, as the mean over any studies' seeds."""
    entrants = check_list("the entrants", entrants, 1, MAX_ENTRANTS)
    asked = {key: list(one) if isinstance(one, Iterator) else one for key, one in asked.items()}
    studies = list(map(Study.named_by, entrants))
    if not (seed_lists := {tuple(study.seeds) for study in studies if study}):
        return plan(entrants, options, **asked)(False)
    if len(set(map(frozenset, seed_lists))) > 1:
        raise InputError("The studies have different seeds. Give each the same list of seeds.")
    if options.get("csv") is not None or options.get("records") is not None:
        raise InputError("A study's result is a mean over runs. For games, name its checkpoints.")
    found = {}
    for seed in min(seed_lists):
        pairs = zip(entrants, studies, strict=True)
        listed = [
            one for given, study in pairs for one in (study.agents(seed) if study else [given])
        ]
        try:
            found[seed] = plan(listed, options, **asked)(True).to_dict()
        except BaseException as error:
            vars(error).pop("result", None)  # a part of one seed is no result of the study
            raise
    merged, setups = _mean(list(found.values())), [one["setup"] for one in found.values()]
    named = (
        str(s.folder) if s else Spec.parse(e).text for e, s in zip(entrants, studies, strict=True)
    )
    if command := setups[0]["command"]:  # with the folders in place of one seed's runs
        words = shlex.split(command)
        words[2 : 2 + len(listed)] = map(str, named)
        merged["setup"]["command"] = shlex.join(words)
    for place, entrant in enumerate(merged["setup"]["entrants"]):
        entrant["sha256"] = {
            k: v for s in setups for k, v in s["entrants"][place]["sha256"].items()
        }
    by_seed = {
        seed: {entry["name"]: entry["overall"]["mean"] for entry in result["results"]}
        for seed, result in found.items()
    }
    return load(merged | {"by_seed": by_seed})


def _mean(runs: list[Any]) -> Any:
    """Equally shaped results as one. Texts that differ, such as a worst bot's name, are joined."""
    first = runs[0]
    if isinstance(first, dict):
        if first.keys() == {"mean", "low", "high"}:
            return _estimate(runs)
        keys = first.keys() - {"sha256", "unsupported"}  # these are about one seed's files
        return first | {key: _mean([_part(run, key) for run in runs]) for key in keys}
    if isinstance(first, list):
        return list(map(_mean, map(list, zip(*runs, strict=False))))
    if None in runs or all(run == first for run in runs):
        return None if None in runs else first
    if isinstance(first, str):
        return " or ".join(dict.fromkeys(runs))
    return fmean(runs) if float in map(type, runs) else round(fmean(runs))


def _part(run: Mapping[str, Any], key: str) -> Any:
    """Ratings are listed best first, so they are lined up by name."""
    return sorted(run[key], key=lambda one: one["name"]) if key == "ratings" else run.get(key)


def _estimate(runs: list[Any]) -> dict[str, float | None]:
    means, lows, highs = (
        [math.nan if run[key] is None else run[key] for run in runs]
        for key in ("mean", "low", "high")
    )
    luck = Estimate(fmean(means), fmean(lows), fmean(highs))
    return as_plain(with_luck(mean(means), luck))
