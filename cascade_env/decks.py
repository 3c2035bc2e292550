"""Named decks, usable wherever a `deck` is asked for. A name's cards never change."""

DECKS: dict[str, str] = {}
