"""Scenes as pictures of a card table. Importing this needs Pillow."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from cascade_env.display.art import SEAT_COLORS
from cascade_env.display.felt import GOLD, HEIGHT, WIDTH, Mat, empty_table, mats
from cascade_env.display.scene import Place, Scene
from cascade_env.display.sprites import card_image, font, suit_image
from cascade_env.display.text import Ink, ranks_of
from cascade_env.engine.scoring import SOURCES
from cascade_env.game.cards import SUITS

_WHITE, _SOFT, _PINK = "#ffffff", "#b5d6c4", "#ff8d8d"
_CARD, _SMALL_CARD, _PADDING = 55, 50, 14
#: In a longer kitty, each card would cover the rank of the one before.
_MOST_FANNED = 18
_ASCII = Ink(encoding="ascii")


def table_picture(scene: Scene) -> Image.Image:
    """An RGB image of `WIDTH` by `HEIGHT`. The viewer, or else seat 0, sits nearest."""
    players = len(scene.places)
    canvas = _Canvas(empty_table(players).copy())
    for step, mat in enumerate(mats(players)):
        _draw_seat(canvas, scene, ((scene.viewer or 0) + step) % players, mat)
    _draw_middle(canvas, scene)
    return canvas.image


class _Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image, self.draw = image, ImageDraw.Draw(image)

    def text(self, x: float, y: float, text: str, size: int, color: str, side: str = "l") -> float:
        """Write on the baseline `y` from the left, middle or right. Returns the text's width."""
        self.draw.text((round(x), y), text, color, font(size), side + "s")
        return font(size).getlength(text)

    def paste(self, sprite: Image.Image, x: float, y: int) -> None:
        self.image.paste(sprite, (round(x), y), sprite)

    def fan(
        self,
        cards: Sequence[int | None],
        x: int,
        y: int,
        room: int,
        width: int = _CARD,
        faded: bool = False,
        marked: int | None = None,
    ) -> None:
        """Lay cards in a row, overlapping them as far as `room` demands."""
        face_down = None in cards
        step = min(width / 3 if face_down else width + 4, (room - width) / max(len(cards) - 1, 1))
        for place, card in enumerate(cards):
            sprite, left = card_image(card, width, faded), round(x + place * step)
            if card is not None and card == marked:
                box = left - 3, y - 3, left + sprite.width + 2, y + sprite.height + 2
                self.draw.rounded_rectangle(box, 7, GOLD)
            self.paste(sprite, left, y)


def _fitted(name: str, size: int, room: float) -> str:
    width = 60
    while font(size).getlength(text := _ASCII.name(name, width)) > room and width > 5:
        width -= 1
    return text


def _draw_seat(canvas: _Canvas, scene: Scene, seat: int, mat: Mat) -> None:
    place, left, right = scene.places[seat], mat.left + _PADDING, mat.right - _PADDING
    room, baseline = right - left, mat.top + 27
    notes = [f"total {place.total}"] * (scene.rules.rounds > 1)
    if seat in scene.winners:
        notes.insert(0, "WINNER" if len(scene.winners) == 1 else "SHARED WIN")
        canvas.draw.rounded_rectangle(mat, 14, outline=GOLD, width=3)
    color = GOLD if seat in scene.winners else _SOFT
    taken = canvas.text(right, baseline, "   ".join(notes), 17, color, "r")
    canvas.text(left, baseline, _fitted(place.name, 21, room - taken - 12), 21, SEAT_COLORS[seat])

    pile: Sequence[int | None] = place.pile or [None] * scene.pile_size
    if scene.hand_size:
        unsure = len(place.hand) > scene.hand_size
        label = f"HAND: {scene.hand_size} OF THESE {len(place.hand)}" if unsure else "HAND"
        canvas.text(left, mat.top + 47, label, 12, _SOFT)
        canvas.fan(place.hand or [None] * scene.hand_size, left, mat.top + 52, room, faded=unsure)
        label = "PILE" if scene.ended_round is None else f"PILE OF ROUND {scene.round}"
        canvas.text(left, mat.top + 146, label, 12, _SOFT)
        canvas.fan(pile, left, mat.top + 152, room, marked=place.latest)
    else:
        # With the hands empty, the pile has both rows.
        half = (len(pile) + 1) // 2
        canvas.text(left, mat.top + 47, "PILE", 12, _SOFT)
        canvas.fan(pile[:half], left, mat.top + 52, room, _CARD + 5)
        canvas.fan(pile[half:], left, mat.top + 142, room, _CARD + 5)
    _draw_points(canvas, place, left, right, mat.bottom - 13)


def _draw_points(canvas: _Canvas, place: Place, left: int, right: int, baseline: int) -> None:
    if place.score is None:
        canvas.text(right, baseline, "points hidden", 15, _SOFT, "r")
        return
    step = min(70, (right - left - 126) / 4)
    for column, (source, points) in enumerate(zip(SOURCES, place.points, strict=True)):
        x = left + column * step
        if source in SUITS:
            color = _PINK if source in ("hearts", "diamonds") else _WHITE
            canvas.paste(suit_image(SUITS.index(source), 16, color), x, baseline - 14)
            x += 19
        else:
            x += canvas.text(x, baseline, "JQK", 13, GOLD) + 3
        text = "?" if points is None else f"{points:+}" if points else "0"
        canvas.text(x, baseline, text, 16, _WHITE)
    x = right - canvas.text(right, baseline, "pts", 14, _SOFT, "r") - 5
    canvas.text(x, baseline, str(place.score), 25, _WHITE, "r")


def _draw_middle(canvas: _Canvas, scene: Scene) -> None:
    middle, centre = HEIGHT // 2, WIDTH // 2
    canvas.text(centre, middle, scene.clock, 28, _WHITE, "m")
    if scene.done:
        winners = [scene.places[seat] for seat in scene.winners]
        who = _fitted(winners[0].name, 18, 170)
        line = f"{who} wins" if len(winners) == 1 else f"{len(winners)} players share the win"
        canvas.text(centre, middle + 28, f"{line} with {winners[0].total}", 18, GOLD, "m")
    else:
        side = "All cards shown"
        if scene.viewer is not None:
            side = f"As {_fitted(scene.places[scene.viewer].name, 16, 110)} sees it"
        canvas.text(centre, middle + 28, f"{side}. Hands pass left.", 16, _SOFT, "m")
    if len(scene.kitty) > _MOST_FANNED:
        _list_cards(canvas, "KITTY", scene.kitty, 150, middle - 38)
    elif scene.rules.kitty_size:
        canvas.text(150, middle - 34, "KITTY", 12, _SOFT)
        kitty: Sequence[int | None] = scene.kitty or [None] * scene.rules.kitty_size
        canvas.fan(kitty, 150, middle - 28, 270, _SMALL_CARD)
    if scene.gone:
        _list_cards(canvas, "TAKEN BY OTHERS", scene.gone, centre + 220, middle - 38)


def _list_cards(canvas: _Canvas, label: str, cards: Sequence[int], left: int, top: int) -> None:
    """By suit, for cards that may be too many for a fan."""
    canvas.text(left, top, label, 12, _SOFT)
    for suit in range(4):
        baseline = top + 22 + 21 * suit
        color = _PINK if SUITS[suit] in ("hearts", "diamonds") else _WHITE
        canvas.paste(suit_image(suit, 15, color), left, baseline - 13)
        ranks = ranks_of(cards, suit).replace(" ", "  ")
        canvas.text(left + 24, baseline, ranks or "-", 16, _WHITE)
