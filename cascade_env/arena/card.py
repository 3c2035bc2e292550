"""Benchmark 1's scenarios, and the card that sums them up."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cascade_env.agents.network import NetworkPolicy
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.exploitability import DEFAULTS, check_searchable, exploit_by_search
from cascade_env.arena.findings import Scenario
from cascade_env.arena.headlines import headline
from cascade_env.arena.intervals import UNKNOWN, Estimate, mean_of
from cascade_env.arena.run import MAX_DEALS, Run
from cascade_env.arena.tally import Tally
from cascade_env.errors import InputError, PolicyError, check_choice
from cascade_env.game.rules import Rules
from cascade_env.policies.population import Population
from cascade_env.search import Guided

STRANGERS = "test-v1"
_NAMES_STRANGERS = re.compile(rf"(?<![\w-]){STRANGERS}\b", re.IGNORECASE)
#: The scenarios that `overall` averages, those of a standard card, and all.
SCORED = ("bots", "strangers", "adaptation")
STANDARD = ("bots", "challengers", "strangers", "adaptation")
SCENARIOS = (*STANDARD, "exploitability")
#: The tables among strangers: their rounds, and their deals for each deal at a table of bots.
_TABLES = {"strangers": (1, 4), "adaptation": (5, 1)}


def check_scenarios(version: int, scenarios: Any, rounds: int, deck: Any) -> list[str]:
    """The scenarios to play, in their order."""
    if not version:
        if scenarios is not None:
            raise InputError("Only benchmark 1 has scenarios. Add --benchmark 1.")
        return list(STANDARD[:2])
    if Rules(rounds=rounds, deck=deck) != Rules():
        raise InputError("Benchmark 1 sets its own rounds and deck. Leave them out.")
    if isinstance(scenarios, str) or not isinstance(scenarios, Iterable):
        scenarios = ["standard"] if scenarios is None else str(scenarios).split(",")
    names = {check_choice("A scenario", name, ["standard", *SCENARIOS]) for name in scenarios}
    if not names:
        raise InputError(f"scenarios is empty. Name some of {', '.join(SCENARIOS)}.")
    return [
        name for name in SCENARIOS if name in names or ("standard" in names and name in STANDARD)
    ]


def knows_the_strangers(entrant: Entrant) -> bool:
    """Whether its spec or its checkpoint's recipe names `test-v1`. Other uses are unseen."""
    named = any(name.startswith(f"{STRANGERS}-") for name in entrant.files([4]))
    return named or any(map(_NAMES_STRANGERS.search, _sources(entrant.policy)))


def _sources(policy: Any) -> Iterator[str]:
    """The policies that this one trained with or models, as far as it tells."""
    if isinstance(policy, Population):
        yield from (text for member in policy.policies for text in _sources(member))
    elif isinstance(policy, Guided):
        yield from _sources(policy.policy)
        for name, model in policy.models:
            yield from (name, *_sources(model))
    elif isinstance(policy, NetworkPolicy):
        recipe = policy.checkpoint.recipe or {}
        yield from (str(recipe.get(key)) for key in ("init", "bots", "opponents", "eval_against"))


class Card:
    """It adds the tables among strangers to a run whose last entrant is their population."""

    def __init__(self, run: Run, asked: Sequence[str], games: Sequence[Rules], deals: int) -> None:
        self._run, self._asked, self._games, self._deals = run, asked, games, deals
        self._tables = {
            name: [
                run.add_pairing(
                    replace(rules, rounds=rounds),
                    min(factor * deals, MAX_DEALS),
                    0,
                    len(run.names) - 1,
                    name,
                )
                for rules in games
            ]
            for name, (rounds, factor) in _TABLES.items()
            if name in asked
        }
        if "exploitability" in asked:
            for rules in games:
                check_searchable(run.entrants[0], rules)

    def scenarios(
        self,
        tallies: Mapping[Matchup, Tally],
        among_bots: Sequence[Matchup],
        seed: int,
        workers: int | None,
        progress: bool,
    ) -> dict[str, Scenario]:
        """The rows of the card, once the run has been played. The search bound is found here."""
        run, found = self._run, {}
        if among_bots:
            worst = {}
            for rules in self._games:
                tables = [table for table in among_bots if table.rules == rules]
                worst[rules.num_players] = headline(
                    run.names, tables, tallies, lowest=True
                ).times_par
            found["bots"] = _scenario(worst)
        for name, tables in self._tables.items():
            pairings = [run.pairing(table, tallies[table]) for table in tables]
            rounds = zip(*(pairing.alone.by_round for pairing in pairings), strict=True)
            rises = [pairing.alone.rise for pairing in pairings if pairing.alone.rise]
            found[name] = replace(
                _scenario({pairing.players: pairing.alone.times_par for pairing in pairings}),
                pairings=pairings,
                by_round=list(map(mean_of, rounds)),
                rise=mean_of(rises) if rises else None,
            )
        if "exploitability" in self._asked:
            found["exploitability"] = _scenario(self._bounds(seed, workers, progress))
        return found

    def _bounds(self, seed: int, workers: int | None, progress: bool) -> dict[int, Estimate]:
        run, bounds = self._run, {rules.num_players: UNKNOWN for rules in self._games}
        for players in bounds:
            if run.stop is not None:
                break
            try:
                bound = exploit_by_search(
                    run.entrants[0].portable(),
                    num_players=players,
                    deals=min(self._deals, DEFAULTS[players][0]),
                    seed=seed,
                    workers=workers,
                    progress=progress,
                )
                bounds[players] = bound.win_share.times(players)
                run.stop = KeyboardInterrupt() if bound.interrupted else None
            except (KeyboardInterrupt, PolicyError) as error:
                run.stop = error
        return bounds


def overall(scenarios: Mapping[str, Scenario]) -> Estimate:
    played = scenarios.keys() >= set(SCORED)
    return mean_of([scenarios[name].times_par for name in SCORED]) if played else UNKNOWN


def _scenario(by_size: dict[int, Estimate]) -> Scenario:
    return Scenario(mean_of(list(by_size.values())), by_size)
