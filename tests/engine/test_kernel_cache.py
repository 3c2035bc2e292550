import os
import shutil
import subprocess
import sys
from pathlib import Path

import cascade_env

# The kernel is in bots/simple.py, and holds a compiled copy of the points in engine/scoring.py.
SCRIPT = """
import cascade_env as c, numpy as np, pathlib
assert pathlib.Path(c.__file__).parents[1].samefile(".")
hand = 1 << c.parse_card("KC") | 1 << c.parse_card("2S")
view = c.View.first_round(c.Rules(), [[hand]], [[]])
print(c.card_name(c.load_policy("greedy")(view, np.random.default_rng(0))[0]))
"""


def test_damage_or_an_edit_to_another_file_recompiles_and_only_that_is_announced(tmp_path):
    package = tmp_path / "cascade_env"
    source = Path(cascade_env.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    settings = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def run(**variables):
        command = [sys.executable, "-B", "-c", SCRIPT]
        done = subprocess.run(
            command, cwd=tmp_path, env=settings | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), done.stderr.count("compiling")

    assert run(NUMBA_DISABLE_JIT="1") == ("KC", 1)
    indices, (code, *_) = list(package.rglob("*.nbi")), package.rglob("simple.*.nbc")
    data = code.read_bytes()
    code.write_bytes(data[:1000] + bytes(1000) + data[2000:])
    for index in indices:
        if not index.name.startswith("simple."):
            index.write_bytes(b"")
    assert run() == ("KC", 1)
    assert run() == ("KC", 0)
    scoring = package / "engine" / "scoring.py"
    before = scoring.stat()
    scoring.write_text(scoring.read_text().replace("spades * spades", "spades * 100000"))
    os.utime(scoring, ns=(before.st_atime_ns, before.st_mtime_ns))  # as an upgrade may leave it
    assert run() == ("2S", 1)
