"""A lower bound on any policy's exploitability, by a search against an imitation of it."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from cascade_env._support.seeding import derive_seed
from cascade_env._support.store import Store
from cascade_env.agents.opponent_model import OpponentModel
from cascade_env.agents.tensor_files import checksum
from cascade_env.arena import SearchBound, exploit_by_search
from cascade_env.arena.blocks import Imitation
from cascade_env.arena.run import Run
from cascade_env.datasets.collecting import Collection
from cascade_env.datasets.games import Games
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import Rules
from cascade_env.policies import PolicySpec
from cascade_env.search.rivals import default_model
from cascade_training.modelling.fitting import fit

#: The games to watch by default, and the same where the policy searches.
WATCHED, SEARCH_WATCHED = 50_000, 1000
#: They come from up to this many seeds, each of which gives at least 10.
_PARTS = 10


def exploit_by_imitation(
    policy: PolicySpec, *, watch: int | None = None, **settings: Any
) -> SearchBound:
    """Watch copies of a policy play, fit a model to them, and count what a search wins with it.

    It needs no `probabilities`. After a stop, the same call continues from the games and the model
    that it has, if the policy still plays the first of those games in the same way.

    Args:
        policy: Anything that `load_policy` takes.
        watch: The games to watch. The default is 50,000 rounds, or 1,000 if the policy searches.
        **settings: As in `cascade_env.arena.exploit_by_search`.

    Returns:
        The bound. After Ctrl-C it is that of the finished deals, if there are any.
    """
    watch = None if watch is None else check_int("watch", watch, 10)
    stores: list[Store] = []

    def imitate(run: Run, rules: Rules) -> Imitation:
        (target,), options = run.entrants, run.options
        total = watch or (SEARCH_WATCHED if target.slow else WATCHED) // rules.rounds
        parts, seed = min(_PARTS, total // 10), options["seed"]
        counts = {derive_seed(seed, "watching", n): (total + n) // parts for n in range(parts)}
        collection = Collection([policy] * rules.num_players, rules, counts)
        store = stack.enter_context(Store(collection.question and ("watch", collection.question)))
        stores.append(store)
        path, vouched = store.folder / "model.safetensors", options["continue_unchecked"]
        if collection.play(store, options["workers"], options["progress"], vouched):
            path.unlink(missing_ok=True)  # it was fitted to other games
        try:
            model = OpponentModel.load(path)
        except InputError:
            games = collection.games()
            assert games
            ends = pairwise(accumulate(counts.values(), initial=0))
            model = _fitted([games[start:end] for start, end in ends], seed, options["progress"])
            with suppress(InputError, OSError):
                model.save(path)
        return Imitation(model, checksum(dict(model.weights), {}), total)

    with ExitStack() as stack:
        bound = exploit_by_search(policy, imitate=imitate, **settings)
        if not bound.interrupted:
            stores[0].finish()
    return bound


def _fitted(parts: list[Games], seed: int, progress: bool) -> OpponentModel:
    """A model of games between copies of one policy, under one new name."""
    rules, start = parts[0].rules, default_model()
    init = replace(start, max_hand=rules.max_hand) if start.covers(rules) else None
    games = [replace(one, names=("watched",), players=0 * one.players) for one in parts]
    return fit(games, init=init, seed=seed, progress=progress)
