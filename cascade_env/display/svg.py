"""The deck's artwork as SVG symbols for a page."""

from cascade_env.display import art
from cascade_env.game.cards import NUM_CARDS


def deck_symbols() -> str:
    """Definitions named `suit-0` to `suit-3`, `card-0` to `card-51` and `card-back`."""
    parts = [
        f'<g id="suit-{suit}">{"".join(map(_polygon, outlines))}</g>'
        for suit, outlines in enumerate(art.SUIT_OUTLINES)
    ]
    blank = (
        f'<rect x="1" y="1" width="{art.CARD_WIDTH - 2}" height="{art.CARD_HEIGHT - 2}" '
        f'rx="{art.CARD_RADIUS}" fill="{art.PAPER}" stroke="{art.EDGE}" stroke-width="2"/>'
    )
    turned = f"rotate(180 {art.CARD_WIDTH // 2} {art.CARD_HEIGHT // 2})"
    drawings = [*((card, art.face(card)) for card in range(NUM_CARDS)), ("back", art.back())]
    for name, drawing in drawings:
        twice, once = ("".join(map(_element, marks)) for marks in drawing)
        parts.append(
            f'<g id="card-{name}">{blank}<g id="half-{name}">{twice}</g>'
            f'<use href="#half-{name}" transform="{turned}"/>{once}</g>'
        )
    return "\n".join(parts)


def _polygon(points: list[art.Point], digits: int = 3, fill: str = "") -> str:
    pairs = " ".join(f"{round(x, digits):g},{round(y, digits):g}" for x, y in points)
    return f'<polygon points="{pairs}" {fill}/>'


def _element(mark: art.Mark) -> str:
    fill = f'fill="{mark.color}"'
    if isinstance(mark, art.Shape):
        return _polygon(mark.points, 1, fill)
    if isinstance(mark, art.Pip):
        place = f"translate({mark.x},{mark.y}) scale({mark.size})"
        return f'<use href="#suit-{mark.suit}" transform="{place}" {fill}/>'
    baseline = round(mark.y + 0.36 * mark.size, 1)
    return f'<text x="{mark.x}" y="{baseline}" font-size="{mark.size}" {fill}>{mark.text}</text>'
