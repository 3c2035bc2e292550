"""A record as one self-contained HTML page.

The page holds every position ready-made, from every side, so its script knows no rules.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from markupsafe import escape
from tqdm import tqdm

from cascade_env.display.advice import Advice, Adviser
from cascade_env.display.art import SEAT_COLORS
from cascade_env.display.scene import Scene, scene_of
from cascade_env.display.svg import deck_symbols
from cascade_env.engine.scoring import SOURCES
from cascade_env.errors import plain
from cascade_env.game.cards import CARD_NAMES, SUITS
from cascade_env.records import Record


def replay_page(record: Record, adviser: Adviser | None = None, title: str = "") -> str:
    """The page's HTML. With an `adviser`, it shows that agent's view of every seat's picks."""
    data = {
        "players": [plain(name) for name in record.players],
        "agent": adviser and plain(adviser.name),
        "valueWords": adviser and adviser.value_words,
        "match": record.rules.rounds > 1,
        "kittySize": record.rules.kitty_size,
        "cardNames": CARD_NAMES,
        "suits": SUITS,
        "sources": SOURCES,
        "colors": SEAT_COLORS,
        "frames": list(_frames(record, adviser)),
    }
    script = _asset("replay.js")
    return Template(_asset("replay.html")).substitute(
        title=escape(plain(title)),
        style=_asset("replay.css"),
        deck=deck_symbols(),
        # Escaping "<" keeps a name such as "</script>" from ending the element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def is_replay_page(path: Path) -> bool:
    """Whether `replay_page` made this file, so that it can be made again."""
    with path.open("rb") as file:
        return b"\n<title>Cascade replay " in file.read(1000)


def _asset(name: str) -> str:
    return files("cascade_env.display").joinpath("page", name).read_text("utf-8")


def _frames(record: Record, adviser: Adviser | None) -> Iterator[dict[str, Any]]:
    """One frame for each turn, before its picks, and one for the end of each round."""
    batch, seats = record.replay(0), range(record.rules.num_players)
    turns = [*(cards for played in record.picks for cards in played), None]
    for picks in tqdm(turns, unit=" turns", leave=False, disable=None, delay=2):
        scenes = [scene_of(batch, 0, seat) for seat in (None, *seats)]
        if scenes[0].ended_round is not None:
            yield _frame([scene.round_end() for scene in scenes], None, [])
            if batch.done:
                return
            scenes = [scene.round_start() for scene in scenes]
        advice = [adviser.advise(batch.view(seat)) for seat in seats] if adviser else []
        yield _frame(scenes, picks, advice)
        if picks is not None:
            batch.advance([picks])


def _frame(
    scenes: list[Scene], picks: tuple[int, ...] | None, advice: list[Advice]
) -> dict[str, Any]:
    """`scenes` are the full table, then each seat's side."""
    table = scenes[0]
    return {
        "clock": table.clock,
        "round": table.round,
        "handSize": table.hand_size,
        "pileSize": table.pile_size,
        "totals": [place.total for place in table.places],
        "winners": table.winners,
        "picks": picks,
        "chances": [[round(chance, 4) for chance in one.chances.values()] for one in advice],
        "values": [round(one.value, 4) for one in advice if one.value is not None],
        "searches": [_search(one) for one in advice if one.opponents],
        "sides": list(map(_side, scenes)),
    }


def _side(scene: Scene) -> dict[str, Any]:
    seats = [(place.hand, place.pile, place.points, place.score) for place in scene.places]
    return {"seats": seats, "kitty": scene.kitty, "gone": scene.gone}


def _search(advice: Advice) -> dict[str, Any]:
    opponents = [
        {
            "models": [(plain(name), round(chance, 2)) for name, chance in opponent.models.items()],
            "cards": [(card, round(chance, 2)) for card, chance in sorted(opponent.cards.items())],
            "habits": opponent.habits,
        }
        for opponent in advice.opponents
    ]
    return {"pick": advice.pick, "opponents": opponents}
