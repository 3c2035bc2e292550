"""Cards and suit symbols as small Pillow images. Nothing here uses a system font."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

from cascade_env.display import art

#: Pillow does not smooth the edges of shapes, so they are drawn this much larger and reduced.
_OVERSIZE = 4


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The font inside Pillow. It covers ASCII."""
    return ImageFont.load_default(size)


@cache
def card_image(card: int | None, width: int, faded: bool = False) -> Image.Image:
    """A card's face, or a back for None. The image is shared: do not draw on it."""
    drawing = art.back() if card is None else art.face(card)
    size = width * _OVERSIZE, round(width * art.CARD_HEIGHT / art.CARD_WIDTH) * _OVERSIZE
    unit = size[0] / art.CARD_WIDTH
    image = Image.new("RGBA", size)
    ImageDraw.Draw(image).rounded_rectangle(
        (0, 0, size[0] - 1, size[1] - 1), art.CARD_RADIUS * unit, art.PAPER, art.EDGE, _OVERSIZE
    )
    for marks in drawing.twice, drawing.twice:
        image = image.transpose(Image.Transpose.ROTATE_180)
        _paint(image, marks, unit)
    _paint(image, drawing.once, unit)
    if faded:
        veil = Image.new("RGBA", size, "#4d7f69")
        veil.putalpha(image.getchannel("A"))
        image = Image.blend(image, veil, 0.42)
    return image.reduce(_OVERSIZE)


@cache
def suit_image(suit: int, size: int, color: str) -> Image.Image:
    image = Image.new("RGBA", (size * _OVERSIZE,) * 2)
    _paint(image, [art.Pip(suit, 0.5, 0.5, 0.95, color)], size * _OVERSIZE)
    return image.reduce(_OVERSIZE)


def _paint(image: Image.Image, marks: list[art.Mark], unit: float) -> None:
    draw = ImageDraw.Draw(image)
    for mark in marks:
        if isinstance(mark, art.Shape):
            draw.polygon([(x * unit, y * unit) for x, y in mark.points], mark.color)
            continue
        x, y, size = mark.x * unit, mark.y * unit, mark.size * unit
        if isinstance(mark, art.Rank):
            weight = max(1, round(size / 36))
            draw.text((x, y), mark.text, mark.color, font(round(size)), "mm", stroke_width=weight)
        else:
            for outline in art.SUIT_OUTLINES[mark.suit]:
                draw.polygon([(x + a * size, y + b * size) for a, b in outline], mark.color)
