"""What is done with each block, here or in worker processes."""

import contextlib
import time
import warnings
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from typing import NamedTuple

import numpy as np

from cascade_env._support.workers import (
    NotPortableError,
    Workers,
    at_most,
    check_workers,
    map_in_workers,
)
from cascade_env.agents.shipped import default_agent
from cascade_env.arena.blocks import Block, Matchup, PlayedGames, play_block
from cascade_env.arena.entrants import Entrant, load_entrants
from cascade_env.arena.findings import Setup
from cascade_env.arena.gain import gains
from cascade_env.arena.journal import Log
from cascade_env.arena.logs import csv_rows
from cascade_env.arena.sums import Sums
from cascade_env.engine.policy import Policy
from cascade_env.engine.position import Position
from cascade_env.policies import Spec, load_policy
from cascade_env.policies.population import Population, members_of
from cascade_env.policies.sending import Sent, workers_for
from cascade_env.search import Guided

#: About what it costs to start workers. Quicker runs of built-in policies do without them.
_START_SECONDS = 2.0
#: Pairs of playouts behind each advantage of a search's pick.
_PLAYOUTS = 64


class Played(NamedTuple):
    block: Block
    sums: Sums
    log: Log


@dataclass(frozen=True)
class Job:
    """What all blocks of a run share. Called with a block, it plays it, and writes no file."""

    entrants: list[Entrant]
    setup: Setup
    #: The rounds that the CSV has columns for; 0 without a CSV.
    csv_rounds: int
    #: The deals to record at each table.
    record_deals: int

    def __call__(self, block: Block) -> Played:
        seated = list(map(self._entrant, block.table.members))
        if block.table.budget:
            sums = Sums.of(block, *search(block, seated[0].policy, seated[0].name))
            return Played(block, sums, Log(b"", []))
        if block.table.withheld:
            seated[0] = replace(seated[0], name=f"{seated[0].name} without past")
        policies, names = [one.policy for one in seated], [one.name for one in seated]
        games = play_block(block, policies, names, self.record_deals)
        rounds = self.csv_rounds
        rows = csv_rows(block, games, seated, self.setup, rounds) if rounds else b""
        records = [(*game, record.to_dict()) for game, record in games.records.items()]
        return Played(block, Sums.of(block, games), Log(rows, records))

    def _entrant(self, place: int) -> Entrant:
        """An entrant under its name in the run, which a worker may have loaded it without."""
        return replace(self.entrants[place], name=self.setup.entrants[place].name)

    def __reduce__(self) -> tuple[object, ...]:
        specs = [Sent(entrant.spec, entrant.policy) for entrant in self.entrants]
        return _load_job, (specs, self.setup, self.csv_rounds, self.record_deals)


def _load_job(specs: list[Spec], setup: Setup, rounds: int, record_deals: int) -> Job:
    return Job(load_entrants(specs), setup, rounds, record_deals)


def searcher(table: Matchup, policy: Policy | Population) -> Guided:
    """The search that exploits `policy` at this table."""
    assert table.budget
    budget = table.budget._asdict()
    if table.imitation:
        model = table.imitation.model
        rival = model.policy(model.names[-1])
        return Guided(load_policy(default_agent(table.rules) or rival), [rival], **budget)
    if isinstance(policy, Population):
        return Guided(policy.policies[table.guide], policy, independent=True, **budget)
    return Guided(policy, [policy], **budget)


def search(block: Block, policy: Policy | Population, name: str) -> tuple[PlayedGames, list[float]]:
    """A search's games against copies of `policy`, and its estimated win share in each deal.

    The estimate needs the policy's probabilities, so there is none against an imitation.
    """
    rules, players = block.table.rules, block.table.rules.num_players
    games = play_block(
        block, [searcher(block.table, policy), policy], [f"searching {name}", name], 0
    )
    if block.table.imitation:
        return games, []
    # Each game is turned so that the searcher has seat 0.
    turned = [np.roll(games.picks[:, shift], -shift, axis=1) for shift in range(players)]
    picks = np.stack(turned, axis=1).reshape(-1, players, rules.length)
    played = Position(rules, np.moveaxis(picks, 2, 0), np.zeros(picks.shape[:2], np.int64))
    drawn = games.drawn[:, 0].repeat(players, axis=0)
    gained = gains(played, members_of(policy, name), drawn, _PLAYOUTS, block.rng("advantages"))
    return games, (1 / players + gained.reshape(-1, players).mean(axis=1)).tolist()


def play_blocks(
    job: Job, blocks: Iterator[Block], workers: Workers
) -> Generator[Played, None, None]:
    """Play `blocks` in order. Unless `workers` is given, they start once they seem worth it."""
    workers = workers_for((entrant.policy for entrant in job.entrants), workers)
    if workers is None and all(entrant.built_in for entrant in job.entrants):
        yield from map_in_workers(job, _for_seconds(_START_SECONDS, blocks), 0)
    most = check_workers(workers)
    first = list(islice(blocks, most if isinstance(most, int) else 0))
    sent, unfinished = tee(chain(first, blocks))
    if pool := at_most(most, len(first)):
        try:
            with contextlib.closing(map_in_workers(job, sent, pool)) as outcomes:
                for played in outcomes:
                    next(unfinished)
                    yield played
        except NotPortableError as error:
            warnings.warn(
                f"An entrant cannot be copied to a worker process ({error}). Playing on one core, "
                "with the same results. To use more, name it as file.py:attribute.",
                RuntimeWarning,
                stacklevel=2,
            )
    del sent  # or `tee` would keep every block for it
    yield from map_in_workers(job, unfinished, 0)


def _for_seconds(seconds: float, blocks: Iterator[Block]) -> Iterator[Block]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (block := next(blocks, None)):
        yield block
