"""`cascade play`: a person takes a seat."""

import io
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from cascade_env._support.files import check_writable, user_path
from cascade_env._support.seeding import derive_rng
from cascade_env.agents.shipped import DEFAULT_AGENT, default_agent
from cascade_env.cli.options import game_options
from cascade_env.cli.running import INTERRUPTED
from cascade_env.display.advice import Adviser
from cascade_env.display.console import Console, PlayerLeft
from cascade_env.display.scene import scene_of
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Replies
from cascade_env.errors import InputError, PolicyError, check_int, plain
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, Rules
from cascade_env.policies import Spec
from cascade_env.policies.seating import OPEN, Roster, Seating
from cascade_env.records import Record


@click.command()
@click.argument("opponents", nargs=-1, metavar="[OPPONENT]...")
@click.option("--players", type=int, help="Table size.  [default: 4, or you and the opponents]")
@game_options
@click.option("--seed", type=click.IntRange(min=0), help="Repeat a game.  [default: a new deal]")
@click.option("--seat", type=int, default=0, show_default=True, help="Your seat, from 0.")
@click.option("--name", default="you", show_default=True, help="Your name at the table.")
@click.option("--agent", metavar="POLICY", help=f"Who gives hints.  [default: {DEFAULT_AGENT}]")
@click.option(
    "--record", type=click.Path(path_type=Path), help="Save the game to this new JSON file."
)
def command(
    opponents: tuple[str, ...],
    players: int | None,
    seed: int | None,
    seat: int,
    name: str,
    agent: str | None,
    record: Path | None,
    **game: Any,
) -> None:
    """Take a seat and play in the terminal.

    Name one OPPONENT for all other seats, or one for each, in seat order. An opponent is a bot,
    an agent, a checkpoint, module:attribute or a population. Opponents and hints default to
    ppo-v1, and to heuristic in a game that ppo-v1 does not play.
    """
    if players is None:
        players = len(opponents) + 1 if len(opponents) > 1 else 4
    check_int("The number of players", players, MIN_PLAYERS, MAX_PLAYERS)
    rules = Rules(players, **game)
    check_int("--seat", seat, 0, players - 1)
    if len(opponents) not in (0, 1, players - 1):
        raise InputError(
            f"{players} players need one opponent for all other seats, or {players - 1} opponents, "
            f"not {len(opponents)}."
        )
    others = [other for other in range(players) if other != seat]
    default = default_agent(rules) or "heuristic"
    named = [Spec.parse(spec) for spec in opponents or [default]]
    specs = dict(zip(others, named * (len(others) // len(named)), strict=True))
    seed = secrets.randbelow(10**9) if seed is None else seed
    roster = Roster(list(specs.values()), rules)
    adviser = Adviser.load(default if agent is None else agent, rules)
    if record:
        check_writable(record)
        if user_path(record).exists():
            raise InputError(f"{plain(record)} exists already. Give --record a new file.")
    _rehearse(rules, named, adviser)

    names = [name if place == seat else specs[place].label for place in range(players)]
    draws = np.array([[derive_rng(seed, "line-up", place).random() for place in range(players)]])
    lineup = roster.draw(np.insert([range(len(others))], seat, OPEN, axis=1), lambda _: draws)
    rngs = {other: derive_rng(seed, "play", other) for other in others}
    seating = Seating.by_seat(roster, lineup, rngs)
    batch = BatchEnv.from_rules(rules, 1)
    batch.start(seed)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")  # a stray byte is a typing slip like any other
    console = Console(seat, _distinct(names), adviser, sys.stdin or io.StringIO(), sys.stdout)
    status = 0
    try:
        console.welcome(rules)
        while not batch.done:
            card = console.pick(batch.view(seat))
            cards = seating.picks(batch)
            cards[0, seat] = card
            batch.advance(cards)
            if record:  # at every turn, so that a closed terminal loses nothing
                Record.from_batch(batch, players=names).save(record)
            if batch.done or batch.turn == 0:
                console.show_round_end(batch.view(seat))
    except PlayerLeft:
        console.say("You left the game.")
    except KeyboardInterrupt:
        click.echo()
        console.say("You left the game.")
        status = INTERRUPTED
    finally:  # also when an opponent fails
        for member, counts in roster.replies.items():
            console.say(f"{plain(roster.names[member])}: {Replies(*counts.tolist())}.")
        console.say(f"For the same deal again, add --seed {seed}.")
        if record and user_path(record).exists():
            console.say(f"The record is in {plain(record)}; cascade replay makes a page of it.")
    sys.exit(status)


def _distinct(names: list[str]) -> list[str]:
    """Add the seat to each name that several players have."""
    return [f"{name} #{seat}" if names.count(name) > 1 else name for seat, name in enumerate(names)]


def _rehearse(rules: Rules, specs: Iterable[Spec], adviser: Adviser) -> None:
    """Play a game unseen, so that nothing is left to compile in the middle of the real one."""
    ours = {one.text: one for spec in specs for one in spec.parts if not one.runs_code}
    roster, rng = Roster(list(ours.values())), derive_rng(0, "rehearsal")
    lineups = (np.full((1, rules.num_players), member) for member in range(len(roster.names)))
    seatings = [Seating.by_seat(roster, lineup, {0: rng}) for lineup in lineups]
    batch = BatchEnv.from_rules(replace(rules, rounds=min(rules.rounds, 2)), 1)
    batch.start(0)
    while not batch.done:
        if batch.turn < 2:
            with suppress(PolicyError):  # a hint will name it
                adviser.advise(batch.view(0))
        for seating in seatings:
            seating.picks(batch)
        batch.advance(batch.random_picks(rng))
        scene_of(Record.from_batch(batch).replay(), seat=0)
