"""Random games for the tests of records and displays."""

import numpy as np

from cascade_env import BatchEnv
from cascade_env.records import Record

SMALL_DECK = "2C 3C 4C 2D 3D 2H 3H 2S 3S JS"
HOSTILE_NAMES = [
    "</script><script>alert(1)</script><!--",
    "<img src=x onerror=alert(2)> $title ${data} &amp;",
    "\x1b[2J\x07\r\nx\u202e\ud800",
]


def random_batch(players=4, turns=None, *, seed=0, games=1, **options):
    """A batch after `turns` random turns; by default, at its end."""
    batch = BatchEnv(games, players, **options)
    batch.start(seed)
    rng = np.random.default_rng(seed)
    for _ in range(batch.rules.length if turns is None else turns):
        batch.advance(batch.random_picks(rng))
    return batch


def random_record(players=4, turns=None, *, names=None, **options):
    return Record.from_batch(random_batch(players, turns, **options), players=names)
