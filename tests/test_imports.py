"""Imports run downwards only, and heavy libraries load only when they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import cascade_env

ROOT = Path(__file__).parents[1]
PARTS = [
    "bits cards decks errors files jit resources rules sampling scoring seeding",
    "observation state view",
    "adapters bots checkpoint engine engine_kernels features network shipped",
    "display policies records seating",
    "arena bench envs exact integrations",
    "cascade_training",
    "cli __main__",
]
LEVELS = {part: level for level, parts in enumerate(PARTS) for part in parts.split()}
OPTIONAL = "torch stable_baselines3 sb3_contrib cascade_training pyspiel PIL pygame matplotlib"


def part_of(module):
    """`cascade_env.envs.aec` -> `envs`; None for other libraries and the package's own root."""
    package, _, rest = module.partition(".")
    if package == "cascade_training":
        return package
    name = rest.partition(".")[0]
    if package != "cascade_env" or name in ("", "__init__", "__version__"):
        return None
    return cascade_env._HOMES.get(name, name).partition(".")[0]


def imported_parts(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from filter(None, (part_of(prefix + alias.name) for alias in node.names))


def modules():
    """The part, path and syntax tree of every source file."""
    for base, package in (ROOT, "cascade_env"), (ROOT / "training", "cascade_training"):
        for path in sorted((base / package).rglob("*.py")):
            name = path.relative_to(base)
            if part := part_of(".".join(name.with_suffix("").parts)):
                yield part, name, ast.parse(path.read_bytes())


def test_imports_run_downwards():
    assert {part for part, _, _ in modules()} <= LEVELS.keys(), "Give the new part a level."
    upwards = [
        f"{path} imports {other}"
        for part, path, tree in modules()
        for other in imported_parts(ast.walk(tree))
        if LEVELS.get(other, 0) > LEVELS[part]
    ]
    assert upwards == []


@pytest.mark.parametrize("player", ["bots", "checkpoint", "network", "shipped", "adapters"])
def test_players_cannot_reach_the_engine(player):
    edges = {(part, o) for part, _, tree in modules() for o in imported_parts(ast.walk(tree))}
    reached = [player]
    for part in reached:
        reached += {other for source, other in edges if source == part} - set(reached)
    assert len(reached) > 1
    assert not {"engine", "engine_kernels"} & set(reached)


def test_what_loads_when():
    script = f"""
import sys
import cascade_env, cascade_env.cli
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


def test_type_checkers_see_every_lazy_export():
    tree = ast.parse(Path(cascade_env.__file__).read_bytes())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    assert {alias.asname for node in block.body for alias in node.names} == set(cascade_env._HOMES)
    with pytest.raises(AttributeError, match="nonesuch"):
        _ = cascade_env.nonesuch
