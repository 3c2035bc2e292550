import os

import pytest

# Tests run side by side, so a library that spread over all cores would only slow the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The JAX tests spend their time compiling.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture
def view():
    """Seat 1 of 16 four-player games, after one turn."""
    from recorded import random_batch  # loads NumPy, so only after the thread limits above

    return random_batch(4, 1, games=16).view(1)
