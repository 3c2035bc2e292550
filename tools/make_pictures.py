"""Draw the pictures of the README and docs: python tools/make_pictures.py [--out DIR]

Needs the `render` extra. The screenshot of a replay page also needs playwright and chromium.
"""

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click
from PIL import Image

from cascade_env import BatchEnv
from cascade_env._support.seeding import derive_rng
from cascade_env.display.advice import DEFAULT_AGENT, Adviser
from cascade_env.display.picture import table_picture
from cascade_env.display.replay import replay_page
from cascade_env.display.scene import scene_of
from cascade_env.policies.seating import Seating
from cascade_env.records import Record

ROOT = Path(__file__).resolve().parents[1]
SEED = 0
STILL_TURN = 5


def play(players: list[str]) -> Record:
    batch = BatchEnv(1, len(players))
    batch.start(SEED)
    rngs = [derive_rng(SEED, "pictures", seat) for seat in range(len(players))]
    Seating.of(players, 1, rngs).play_out(batch)
    return Record.from_batch(batch, players=players)


def picture(record: Record, turn: int, seat: int | None = None) -> Image.Image:
    return table_picture(scene_of(record.replay(turn), 0, seat, record.players))


def in_few_colors(frames: list[Image.Image], colors: int) -> list[Image.Image]:
    """One palette for all frames, so that a GIF stores only what changes between them."""
    width, height = frames[0].size
    sheet = Image.new("RGB", (width, height * len(frames)))
    for index, frame in enumerate(frames):
        sheet.paste(frame, (0, height * index))
    palette = sheet.quantize(colors, Image.Quantize.MAXCOVERAGE, kmeans=2)
    return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]


def save_animation(record: Record, path: Path) -> None:
    frames = [picture(record, turn) for turn in range(record.turns + 1)]
    frames = [frame.resize((800, 450), Image.Resampling.HAMMING) for frame in frames]
    first, *rest = in_few_colors(frames, 255)
    milliseconds = [1100] * record.turns + [4000]
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0)


def save_screenshot(record: Record, agent: str, path: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from browser import open_page

    with tempfile.TemporaryDirectory() as folder:
        html = Path(folder, "game.html")
        html.write_text(
            replay_page(record, Adviser.load(agent, record.rules), "game.json"), "utf-8"
        )
        with open_page(html, height=600) as page:
            for _ in range(STILL_TURN):
                page.keyboard.press("ArrowRight")
            page.screenshot(path=path, full_page=True)


@click.command(help=__doc__)
@click.option("--out", type=click.Path(path_type=Path), default=ROOT / "docs" / "images")
@click.option(
    "--agent", default=DEFAULT_AGENT, show_default=True, help="Sits in seat 0 of the replay."
)
@click.option("--screenshot/--no-screenshot", default=True, help="Photograph the replay page.")
def main(out: Path, agent: str, screenshot: bool) -> None:
    if screenshot and not (shutil.which("chromium") and find_spec("playwright")):
        raise click.UsageError("Install chromium and playwright, or add --no-screenshot.")
    out.mkdir(parents=True, exist_ok=True)
    bots = ["heuristic", "greedy", "search", "random"]
    record = play(bots)
    picture(record, STILL_TURN).save(out / "table.png", optimize=True)
    picture(record, STILL_TURN, seat=0).save(out / "seat.png", optimize=True)
    save_animation(record, out / "game.gif")
    if screenshot:
        save_screenshot(play([agent, *bots[:3]]), agent, out / "replay.png")


if __name__ == "__main__":
    main()
