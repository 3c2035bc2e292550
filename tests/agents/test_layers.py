"""The kernel that skips zeros, against plain matrix products."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

from cascade_env.agents.layers import Layers


def network(rng, sizes):
    return [
        (rng.normal(size=(a, b)).astype("f") / a**0.5, rng.normal(size=b).astype("f"))
        for a, b in pairwise(sizes)
    ]


@pytest.mark.parametrize("seed", range(30))
def test_any_shape_gives_the_matrix_products(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 22, 63, 64, 65, 96, 97, 192, 300], rng.integers(2, 6)).tolist()
    layers, rows = network(rng, sizes), rng.choice([0, 1, 128, 129, 300])
    features = rng.normal(size=(rows, sizes[0])) * (rng.random((rows, sizes[0])) < rng.random())
    expected = features
    for depth, (weight, bias) in enumerate(layers):
        expected = (expected.clip(0) if depth else expected) @ weight + bias
    np.testing.assert_allclose(Layers(layers)(features.astype("f")), expected, atol=1e-4)


def test_a_row_gives_the_same_bits_in_any_batch_and_in_a_copy():
    rng = np.random.default_rng(0)
    layers = Layers(network(rng, [70, 200, 100, 22]))
    features = rng.normal(size=(300, 70)).astype("f")
    copy = pickle.loads(pickle.dumps(layers))
    assert (layers(features) == np.vstack([copy(row[None]) for row in features])).all()


def test_a_relu_does_not_hide_an_overflow():
    huge = np.array([[3e38], [-3e38]], "f"), np.zeros(1, "f")
    layers = Layers([huge, (np.ones((1, 1), "f"), np.zeros(1, "f"))])
    assert not np.isfinite(layers(np.full((1, 2), 9, "f"))).any()
