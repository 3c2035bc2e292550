"""Named decks, usable wherever a `deck` is asked for. A name's cards never change."""

DECKS: dict[str, str] = {
    # For three players: hands of three, and a kitty of one.
    "tiny": "2C 3C 4C 5C KC AC 2D 3D 2H 3H",
    # For three players: hands of four, and every source of points.
    "small": "2C 3C 4C KC 2D 3D 4D 2H 3H 2S 3S 4S",
    # For two players: hands of four, and a kitty of one.
    "duel": "2C 3C 4C 2D 3D 2H 3H 2S 3S",
    # For four players: hands of six. It trains in a minute, and is too large to solve.
    "medium": "2C 3C 4C 5C 6C KC AC 2D 3D 4D 5D 6D QD 2H 3H 4H 5H KH AH 2S 3S 4S 5S JS",
}
#: The decks that are solved exactly for any policy, and their table sizes.
SOLVED = {"tiny": 3, "small": 3, "duel": 2}
