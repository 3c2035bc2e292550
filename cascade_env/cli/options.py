"""Options that several commands share."""

import json
from typing import Any

import click

seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed of the run."
)
rounds_option = click.option(
    "--rounds", type=int, default=1, show_default=True, help="Rounds in a match."
)
deck_option = click.option(
    "--deck", help="A named deck, or cards such as '2C 3C JH ...'.  [default: all 52]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def echo_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=2, allow_nan=False))
