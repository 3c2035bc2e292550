"""Small policies and files that the arena's tests share."""

import numpy as np

from cascade_env.agents.checkpoint import Checkpoint, weight_shapes

#: Short games with every source of points.
SMALL_DECK = "2C 3C 4C 2D 3D 4D 2H 3H KH AH 2S 3S"


def lowest(view, rng):
    return view.action_mask.argmax(axis=1)


def highest(view, rng):
    return 51 - view.action_mask[:, ::-1].argmax(axis=1)


class Named:
    """`lowest` under any name."""

    def __init__(self, name):
        self.name = name

    def __call__(self, view, rng):
        return lowest(view, rng)


def save_checkpoint(path, table_sizes=(4,), seed=0):
    """An untrained network."""
    rng = np.random.default_rng(seed)
    shapes = weight_shapes("kinds", "memory", (8,))
    weights = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    Checkpoint(weights, "memory", "kinds", (8,), table_sizes).save(path)
    return str(path)
