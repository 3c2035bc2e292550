"""Heavy libraries load only when they are used. import-linter checks the levels."""

import subprocess
import sys

import pytest

import cascade_env

OPTIONAL = "torch stable_baselines3 sb3_contrib cascade_training pyspiel PIL pygame matplotlib"


def test_what_loads_when():
    script = f"""
import sys
import cascade_env, cascade_env.cli
import cascade_env.game.layouts
cascade_env.Rules(deck="small"), cascade_env.card_name(0), cascade_env.observation_sections()
assert "numba" not in sys.modules, "numba"
import gymnasium
for name in cascade_env.__all__:
    getattr(cascade_env, name)
env = gymnasium.make("Cascade-v0", render_mode="ansi")
env.reset()
env.step(env.action_masks().argmax())
env.render()
env.record()
print(*sorted(sys.modules.keys() & {OPTIONAL.split()}))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout.strip()) == (0, ""), run.stderr


def test_the_root_lists_its_names_and_refuses_others():
    assert {"BatchEnv", "arena", "__version__"} <= set(dir(cascade_env))
    with pytest.raises(AttributeError, match="nonesuch"):
        _ = cascade_env.nonesuch
