"""`cascade bench`."""

from dataclasses import asdict
from pkgutil import resolve_name

import click

from cascade_env import __version__
from cascade_env.cli.options import echo_json, json_option, seed_option
from cascade_env.errors import require

_USUAL = ("engine", "envs", "startup", "memory")
#: Each part's module and function.
_PARTS = {part: f"suite:{part}" for part in (*_USUAL, "scaling")} | {
    "positions": "growth:positions",
    "matches": "growth:matches",
    "populations": "growth:populations",
    "players": "searching:players",
    "games": "games:games",
    "search": "searching:search",
    "networks": "training:networks",
    "train": "training:measure_speed",
    "device": "device:device",
}


@click.command("bench")
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS), False))
@click.option("--players", type=click.IntRange(3, 6), default=4, show_default=True)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 600),
    default=0.3,
    show_default=True,
    help="Length of one timing.",
)
@click.option(
    "--repeats", type=click.IntRange(1, 1000), default=7, show_default=True, help="Timings each."
)
@seed_option
@json_option
def command(
    parts: tuple[str, ...], players: int, seconds: float, repeats: int, seed: int, as_json: bool
) -> None:
    """Measure speed and memory on this machine: medians, with their ranges.

    Rates are decisions per second, with random legal picks and dealing included. By default it
    measures engine, envs, startup and memory. `scaling` needs 5 GB, and `train` and
    `networks` the train extra. `device` checks an accelerator against the CPU, and times the JAX
    engine and the trainers on it. After a failure or Ctrl-C, it still gives what was measured.
    """
    from cascade_env.bench import suite
    from cascade_env.bench.timing import machine

    settings = suite.Settings(players, seed, seconds, repeats)
    if {"train", "networks"} & set(parts):
        require("sb3_contrib", "train", "Timing the trainer")
    measures = {part: resolve_name(f"cascade_env.bench.{_PARTS[part]}") for part in parts or _USUAL}
    if not as_json:
        click.echo(f"cascade-env {__version__}, {players} players; {machine()}")
    report = {"cascade_env": __version__, "machine": machine(), **asdict(settings)}
    report["num_players"] = players  # the part `players` takes that key for its figures
    try:
        for part, measure in measures.items():
            if not as_json:
                click.echo()
            rows = []
            for figure in measure(settings):
                rows.append(asdict(figure) | {"name": figure.name.strip()})
                report[part] = rows
                if not as_json or part == "device":  # a driver's crash would leave no JSON
                    click.echo(figure, err=as_json)
    except BaseException as error:
        report["error"] = str(error) or type(error).__name__
        raise
    finally:
        if as_json:
            echo_json(report)
