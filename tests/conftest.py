import os

# Tests run side by side, so a library that spread over all cores would only slow the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
