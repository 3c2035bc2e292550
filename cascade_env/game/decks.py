"""Named decks, usable wherever a `deck` is asked for. A name's cards never change."""

#: Both are made for three players, and can be solved exactly for any policy.
DECKS: dict[str, str] = {
    # Hands of three, and a kitty of one.
    "tiny": "2C 3C 4C 5C KC AC 2D 3D 2H 3H",
    # Hands of four, and every source of points.
    "small": "2C 3C 4C KC 2D 3D 4D 2H 3H 2S 3S 4S",
}
