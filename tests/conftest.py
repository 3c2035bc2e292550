import gc
import os
import signal
import tempfile

import pytest

# Tests run side by side, so a library that spread over all cores would only slow the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The JAX tests spend their time compiling.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Unfinished arena runs are kept in the user's cache folder, and tests must not find each other's.
_CACHE = tempfile.TemporaryDirectory(prefix="cascade-cache-")
os.environ["XDG_CACHE_HOME"] = _CACHE.name
# A shell's background jobs ignore Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Of two workers, one starts in the middle. There it finds the tests that need the fewest
    kernels, so that both do not compile the same ones.
    """
    folders = "jax", "game", "integrations"
    light = [item for item in items if item.path.parent.name in folders]
    rest = [item for item in items if item.path.parent.name not in folders]
    half = len(items) // 2
    items[:] = rest[:half] + light + rest[half:]


def pytest_collection_finish():
    """The libraries hold millions of objects, which the collector would walk again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def view():
    """Seat 1 of 16 four-player games, after one turn."""
    from recorded import random_batch  # loads NumPy, so only after the thread limits above

    return random_batch(4, 1, games=16).view(1)
