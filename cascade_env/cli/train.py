"""`cascade train`."""

import atexit
import contextlib
import functools
import gc
import itertools
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from tabulate import tabulate

from cascade_env.cli.options import echo_json, json_option
from cascade_env.cli.running import guarded_output
from cascade_env.cli.topics import by_topic
from cascade_env.errors import InputError, plain
from cascade_env.game.rules import TABLE_SIZES

if TYPE_CHECKING:
    from cascade_training.recipe import Recipe
    from cascade_training.run.trainer import RunResult


#: The keys whose flags add up when they are repeated: each takes one spec, or a list with commas.
_SPECS = "opponents", "loss"
_LISTS = "bots", "eval_against", "opponent_weights", "bias", "table_sizes", "match_lengths"
#: A fall in a win share that the luck of a usual evaluation does not explain.
_LUCK = 0.04


def _recipe_options(function: Callable[..., None]) -> Callable[..., None]:
    """One flag per recipe key. The recipe converts and checks the values."""
    from cascade_training.recipe import DEFAULTS, Recipe

    for key, about in reversed(Recipe.__pydantic_fields__.items()):  # type: ignore[attr-defined]
        names, default = [f"--{key.replace('_', '-')}", key], DEFAULTS[key]
        if isinstance(default, bool):
            switch = f"{names[0]}/--no-{names[0][2:]}"
            function = click.option(switch, key, default=None, help=about.description)(function)
            continue
        metavar = {int: "N", float: "X", str: "TEXT", tuple: "A,B,..."}[type(default)]
        if isinstance(default, tuple):
            metavar = "START[,END]" if set(map(type, default)) == {float} else metavar
            default = ",".join(map(str, default))
        text = about.description + (f"  [default: {default}]" if default != "" else "")
        if several := key in _SPECS + _LISTS:
            metavar, text = "SPEC" if key in _SPECS else metavar, f"{text} Repeatable."
        if key == "opponents":
            names.insert(0, "--opponent")
        function = click.option(*names, metavar=metavar, multiple=several, help=text)(function)
    return function


@by_topic(
    {
        "To start with": "out steps players opponents seed resume",
        "The run": "recipe init pause_at allow_changes as_json",
        "The game": "table_sizes rounds match_lengths deck max_hand face_up",
        "The network": "network hidden observation encoder critic informed",
        "Opponents": "bots opponent_weights mixed_share learners priority snapshot_share "
        "snapshot_every snapshot_pool",
        "The reward": "win margin shaping bias by_round",
        "The algorithm": "algorithm loss entropy clip_range gamma gae_lambda value_weight "
        "kl_weight exploration",
        "Optimisation": "rollout minibatch epochs keep optimizer learning_rate weight_decay "
        "max_grad_norm",
        "Evaluation": "eval_against eval_every eval_deals",
        "The machine": "device threads precision",
    }
)
@click.command("train")
@click.option("--out", metavar="DIR", help="A new folder for the run.  [default: runs/run-N]")
@click.option("--recipe", metavar="NAME|FILE", help="A shipped recipe, or a TOML file.")
@click.option("--resume", metavar="DIR", help="Continue the run in this folder.")
@click.option("--pause-at", type=int, metavar="N", help="Save and exit after this many steps.")
@click.option(
    "--allow-changes", is_flag=True, help="With --resume: go on although a named file has changed."
)
@json_option
@_recipe_options
def command(
    out: str | None,
    recipe: str | None,
    resume: str | None,
    pause_at: int | None,
    allow_changes: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Train an agent by self-play.

    Flags override the recipe. Ctrl-C saves the run, and --resume continues it exactly.
    """
    # The libraries hold millions of objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    import cascade_training as training

    changes = {key: value for key, value in flags.items() if value not in (None, ())}
    changes |= {key: ",".join(changes[key]) for key in changes.keys() & _LISTS}
    if resume is None:
        if allow_changes:
            raise InputError("--allow-changes is for a run that has begun. Add --resume DIR.")
        settings = training.load_recipe(recipe or "default", **changes)
        folder = out or click.get_current_context().with_resource(_new_folder())
        run = functools.partial(training.train, settings, folder)
    elif out or recipe:
        raise InputError("A resumed run keeps its folder and recipe. Drop --out and --recipe.")
    else:
        run = functools.partial(training.resume, resume, allow_changes=allow_changes, **changes)
    with guarded_output() if as_json else contextlib.nullcontext():
        result = run(pause_at=pause_at, progress=True)
    if result.rank == 0:
        _report(result, as_json)
    if result.signal and not result.finished:
        raise SystemExit(128 + result.signal)


@contextlib.contextmanager
def _new_folder() -> Iterator[Path]:
    """The next runs/run-N. It is made at once, so that commands started together get one each."""
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only rank 0 uses the folder
        yield Path("runs")
        return
    is_first = not (runs := Path("runs")).exists()
    for number in itertools.count(1):
        runs.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (folder := runs / f"run-{number}").mkdir()
            break
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # only a refused run has left it empty
            folder.rmdir()
            if is_first:
                runs.rmdir()


def _report(result: "RunResult", as_json: bool) -> None:
    par = result.recipe.par
    final = result.folder / "final.safetensors"
    picks = "argmax" if result.argmax else "sampled"
    informed = ", informed of their styles" * result.recipe.informed
    last = result.metrics[-1] if result.metrics else {}
    shares = {k.partition("/")[2]: v for k, v in last.items() if k.startswith("win_share/")}
    if as_json:
        echo_json(
            {
                "folder": str(result.folder),
                "finished": result.finished,
                "checkpoint": str(final) if result.finished else None,
                "steps": result.steps,
                "seconds": result.seconds,
                "par": par,
                "picks": picks,
                "informed": result.recipe.informed,
                "win_share": shares,
                "recipe": result.recipe.as_dict(),
            }
        )
    elif result.finished:
        click.echo(
            f"Trained for {result.steps:,} steps in {result.seconds:.0f} s, with seed "
            f"{result.recipe.seed}.\nWin share as one seat against copies of each "
            f"({result.recipe.eval_deals:,} games, {picks} picks, par {par:.1%}{informed}):"
        )
        rows = [(plain(name), f"{x:.1%}", f"{x / par:.2f} x par") for name, x in shares.items()]
        click.echo(
            tabulate(rows, tablefmt="plain", colalign=("left", "right"), disable_numparse=True)
        )
        best = max(result.metrics, key=lambda row: row["worst"])
        if last["worst"] < min(best["worst"] / 2, best["worst"] - _LUCK):
            click.echo(
                f"It did far better at {best['steps']:,.0f} steps, when its worst share was "
                f"{best['worst']:.1%}. That agent is {plain(final.with_stem('best'))}."
            )
        click.echo(f"For a figure to report, run: {plain(_measuring(final, result.recipe))}")
    else:
        click.echo(
            f"Saved at {result.steps:,} of {result.recipe.steps:,} steps. To continue, run: "
            f"cascade train --resume {plain(shlex.quote(str(result.folder)))}"
        )


def _measuring(checkpoint: Path, recipe: "Recipe") -> str:
    """The command of the held-out benchmark, or of the bot benchmark for a game that it lacks."""
    from cascade_env.arena.options import game_flags

    is_standard = max(recipe.sizes) in TABLE_SIZES and not (recipe.deck or recipe.rules.variant)
    flags = ["--benchmark", "1"] if is_standard else game_flags(recipe.rules)
    return shlex.join(["cascade", "arena", str(checkpoint), *flags])
