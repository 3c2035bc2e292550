"""`cascade score`: the piles of a real table."""

import sys

import click
import numpy as np

from cascade_env._support.files import read_text
from cascade_env.cli.options import echo_json, json_option
from cascade_env.display.scene import Place
from cascade_env.display.text import Ink, points_lines, winner_lines
from cascade_env.engine.scoring import breakdown, win_shares
from cascade_env.game.cards import CARD_NAMES
from cascade_env.game.piles import MAX_PILE_BYTES, read_piles


@click.command()
@click.argument("file", default="-")
@json_option
def command(file: str, as_json: bool) -> None:
    """Score the piles in FILE, or on standard input: one player per line.

    \b
        Ann: 10H JH AH 2S
        Bob: td, 3s; 4s, kc

    Names are optional. A spreadsheet saved as CSV works too.
    """
    if file == "-" and sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        click.echo(f"Type each player's cards on one line, then press {end}.", err=True)
    source = sys.stdin.buffer if file == "-" else file
    piles = read_piles(read_text(source, MAX_PILE_BYTES, "pile file"))
    sizes = [len(pile.cards) for pile in piles]
    if len(set(sizes)) > 1:
        click.echo(
            f"Warning: the piles differ in size ({', '.join(map(str, sizes))} cards). "
            "Is a card missing?",
            err=True,
        )
    points = breakdown([pile.cards for pile in piles])
    scores = [sum(row.values()) for row in points]
    if as_json:
        shares = win_shares(np.array([scores], np.int64))[0].tolist()
        players = [
            {
                "name": pile.name,
                "cards": [CARD_NAMES[card] for card in pile.cards],
                "points": row,
                "score": score,
                "win_share": share,
            }
            for pile, row, score, share in zip(piles, points, scores, shares, strict=True)
        ]
        echo_json({"players": players, "winners": [p["name"] for p in players if p["win_share"]]})
        return
    places = [
        Place(pile.name, (), tuple(pile.cards), tuple(row.values()), score)
        for pile, row, score in zip(piles, points, scores, strict=True)
    ]
    ink = Ink.of(sys.stdout)
    click.echo("\n".join([*points_lines(places, False, ink), "", *winner_lines(places, ink)]))
