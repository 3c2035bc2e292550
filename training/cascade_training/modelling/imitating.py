"""A lower bound on any policy's exploitability, by a search against an imitation of it."""

import hashlib
import secrets
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
from tqdm import tqdm

from cascade_env import __version__
from cascade_env._support.seeding import derive_seed
from cascade_env.arena import SearchBound, exploit_by_search
from cascade_env.arena.entrants import Entrant
from cascade_env.datasets.collecting import collect
from cascade_env.datasets.games import Games, check_size
from cascade_env.errors import check_int
from cascade_env.game.rules import Rules
from cascade_env.policies import PolicySpec
from cascade_env.search.rivals import default_model
from cascade_training.modelling.fitting import fit

#: The games to watch by default, and the same where the policy searches.
WATCHED, SEARCH_WATCHED = 50_000, 1000
#: They are kept in up to this many files, so that a stop loses little. A file has at least 10.
_FILES = 10


def exploit_by_imitation(
    policy: PolicySpec, *, watch: int | None = None, **settings: Any
) -> SearchBound:
    """Watch copies of a policy play, fit a model to them, and count what a search wins with it.

    It needs no `probabilities`. After a stop, the same call continues from the games and the model
    in the user's cache folder.

    Args:
        policy: Anything that `load_policy` takes.
        watch: The games to watch. The default is 50,000 rounds, or 1,000 if the policy searches.
        **settings: As in `cascade_env.arena.exploit_by_search`.

    Returns:
        The bound. After Ctrl-C it is that of the finished deals, if there are any.
    """
    watch = None if watch is None else check_int("watch", watch, 10)
    seed, progress = settings.get("seed", 0), settings.get("progress", False)
    cache = platformdirs.user_cache_path("cascade-env", appauthor=False) / "exploit"
    folders: list[Path] = []

    def imitate(target: Entrant, rules: Rules) -> tuple[Path, int]:
        games = watch or (SEARCH_WATCHED if target.searches else WATCHED) // rules.rounds
        check_size(rules, games)
        identity = target.identity([rules.num_players])
        key = repr(
            (identity, identity.spec or secrets.token_hex(), rules, games, seed, __version__)
        )
        folders.append(folder := cache / hashlib.sha256(key.encode()).hexdigest()[:16])
        if not (model := folder / "model.safetensors").exists():
            files = min(_FILES, games // 10)
            parts = tqdm(range(files), "Watching", disable=not progress, leave=False)
            seen = [
                _watched(
                    folder / f"{part}.safetensors",
                    target,
                    rules,
                    (games + part) // files,
                    derive_seed(seed, "watching", part),
                    settings.get("workers"),
                )
                for part in parts
            ]
            start = default_model() if default_model().covers(rules) else None
            start = start and replace(start, max_hand=rules.max_hand)
            fit(seen, init=start, seed=seed, out=model, overwrite=True, progress=progress)
        return model, games

    bound = exploit_by_search(policy, imitate=imitate, **settings)
    if not bound.interrupted:
        shutil.rmtree(folders[0], ignore_errors=True)
    return bound


def _watched(
    path: Path, target: Entrant, rules: Rules, games: int, seed: int, workers: int | None
) -> Games:
    """Games between copies of the target, under one new name."""
    if not path.exists():
        lineup = [target.spec.portable(target.policy)] * rules.num_players
        game = {"rounds": rules.rounds, "deck": rules.deck, **rules.variant}
        found = collect(lineup, games, seed=seed, workers=workers, **game)
        replace(found, names=("watched",), players=0 * found.players).save(path)
    return Games.load(path)
