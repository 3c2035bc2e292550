"""Write the tables of docs/leaderboard.md from the cards in benchmarks/cards.

python tools/leaderboard.py
python tools/leaderboard.py NAME card.json [--after "cascade train ..."]

The second form first adds what `cascade arena SPEC --benchmark 1 --json` printed.
"""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from cascade_env._support.files import write_atomic
from cascade_env.arena.benchmarks import SCORED

ROOT = Path(__file__).parents[1]
CARDS, PAGE = ROOT / "benchmarks" / "cards", ROOT / "docs" / "leaderboard.md"
CEILING = "ceiling"
SIZES = "3", "4", "5", "6"
_TABLE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

Card = dict[str, Any]


def summary(name: str, result: Card, after: str | None) -> Card:
    """A card without its single tables, which are most of its size."""
    kept = {k: v for k, v in result.items() if k not in ("alone", "challengers", "ratings")}
    kept["scenarios"] = {
        scenario: {key: value for key, value in row.items() if key != "pairings"}
        for scenario, row in result["scenarios"].items()
    }
    return {"name": name, "after": after} | kept


def _cell(figure: dict[str, Any] | None) -> str:
    if not figure or figure["mean"] is None:
        return ""
    text = "{mean:.2f} ({low:.2f} to {high:.2f})".format(**figure)
    return text.replace("-0.00", "0.00").replace("-", "−")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def _less(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    """As if the two were independent."""
    mean = first["mean"] - second["mean"]
    below = math.hypot(first["mean"] - first["low"], second["high"] - second["mean"])
    above = math.hypot(first["high"] - first["mean"], second["mean"] - second["low"])
    return {"mean": mean, "low": mean - below, "high": mean + above}


def tables(cards: dict[str, Card]) -> dict[str, str]:
    """Each table of the page, from the cards by their files' names."""
    order = sorted(
        cards, key=lambda file: (file != CEILING, -(cards[file]["overall"]["mean"] or 0))
    )

    def name(file: str) -> str:
        changed = ", ".join(cards[file]["changed"])
        link = f"[{cards[file]['name']}](../benchmarks/cards/{file}.json)"
        return link + (f" (not standard: {changed})" if changed else "")

    def row(file: str, scenario: str) -> Card:
        return cards[file]["scenarios"].get(scenario, {})

    def by_size(file: str, scenario: str) -> list[dict[str, float]]:
        return [row(file, scenario)["by_size"][size] for size in SIZES]

    def standing(file: str) -> list[str]:
        card = cards[file]
        figures = [card["overall"], *(row(file, one).get("times_par") for one in SCORED)]
        figures += [
            row(file, "adaptation").get("rise"),
            (card["best_challenger"] or {}).get("times_par"),
        ]
        return [name(file), *map(_cell, figures)]

    def commands(card: Card) -> str:
        return ", then ".join(f"`{c}`" for c in (card["after"], card["setup"]["command"]) if c)

    distances = []
    for scenario in (one for one in SCORED[1:] if CEILING in cards and row(CEILING, one)):
        top = by_size(CEILING, scenario)
        distances.append([f"`{scenario}`: the ceiling", *map(_cell, top)])
        for file in (one for one in ("guided-ppo-v0", "ppo-v0") if one in cards):
            gaps = map(_less, top, by_size(file, scenario))
            distances.append([f"Its lead over {cards[file]['name']}", *map(_cell, gaps)])
    sizes = [f"{size} players" for size in SIZES]
    columns = "Overall", "Bots", "Strangers", "Adaptation", "Rise", "Best challenger"
    return {
        "standings": _table(["Player", *columns], map(standing, order)),
        "distance": _table(["", *sizes], distances) if distances else "",
        "commands": _table(
            ["Player", "Command"], ([cards[f]["name"], commands(cards[f])] for f in order)
        ),
    }


def page() -> str:
    cards = {file.stem: json.loads(file.read_bytes()) for file in sorted(CARDS.glob("*.json"))}
    made = tables(cards)
    return _TABLE.sub(lambda found: found[1] + made[found[2]] + found[3], PAGE.read_text("utf-8"))


@click.command(help=__doc__)
@click.argument("name", required=False)
@click.argument("card", type=click.File("rb"), required=False)
@click.option("--after", help="The command that makes the entrant, if it is not shipped.")
def main(name: str | None, card: Any, after: str | None) -> None:
    if name:
        try:
            kept = summary(name, json.load(card), after)
        except (AttributeError, KeyError, ValueError) as error:
            raise click.UsageError("Give a file that --benchmark 1 --json wrote.") from error
        file = CARDS / ("-".join(re.findall(r"[a-z0-9]+", name.lower())) + ".json")
        write_atomic(file, json.dumps(kept, indent=1) + "\n")
    write_atomic(PAGE, page())


if __name__ == "__main__":
    main()
