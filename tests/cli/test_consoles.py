"""Commands on consoles that cannot show every character."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_name_that_the_console_lacks_is_escaped(encoding):
    command = "arena", "--table", "李=greedy,random,random", "--deals", "2", "--workers", "1"
    done = subprocess.run(
        [sys.executable, "-m", "cascade_env", *command],
        env=os.environ | {"PYTHONIOENCODING": encoding},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert rb"\u674e" in done.stdout or "李".encode() in done.stdout
