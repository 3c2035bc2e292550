"""Install the project as users do, in new virtual environments outside the checkout.

The wheel is built from the working tree, by way of a source distribution. The git URL installs
the last commit. Each must play without torch, and train once it has the `train` extra.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[1]
#: Without the variables that would lead a new environment back to this one.
SETTINGS = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}


def run(folder: Path, *command: str | Path, status: int = 0) -> str:
    """The command's output, or its error output if it is meant to fail."""
    print("$", shlex.join(map(str, command)), flush=True)
    done = subprocess.run(command, cwd=folder, env=SETTINGS, capture_output=True, text=True)
    expect(done.returncode == status, f"Exit status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stderr if status else done.stdout


def expect(holds: bool, problem: str) -> None:
    if not holds:
        raise click.ClickException(problem)


def check(url: str, folder: Path, constraints: Path) -> None:
    venv.create(folder / "venv", symlinks=True, with_pip=True)
    pip, cascade = folder / "venv/bin/pip", folder / "venv/bin/cascade"
    install = pip, "install", "--no-compile", "-c", constraints

    run(folder, *install, f"cascade-env @ {url}")
    installed = {
        package["name"] for package in json.loads(run(folder, pip, "list", "--format=json"))
    }
    expect("torch" not in installed, "The core install brought torch.")
    result = json.loads(run(folder, cascade, "arena", "ppo", "greedy", "--deals", "100", "--json"))
    share = result["matrix"][0][1]
    expect(share > 1 / 4, f"ppo won only {share:.1%} at a table of greedy.")
    advice = run(folder, cascade, "train", status=1)
    expect('pip install ".[train]"' in advice, f"Training without its extra said: {advice}")

    run(folder, *install, f"cascade-env[train] @ {url}")
    brief = "--steps", "20000", "--eval-deals", "50"
    run(folder, cascade, "train", "--recipe", "default", *brief, "--out", "run")
    run(folder, cascade, "train", "--recipe", "ppo-v0-6p", *brief, "--out", "shipped")
    run(folder, cascade, "arena", "run/final.safetensors", "greedy", "--deals", "20")


@click.command(help=__doc__)
@click.option(
    "--constraints",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    default=ROOT / "constraints.txt",
    help="The versions to install.  [default: constraints.txt]",
)
def main(constraints: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="cascade-install-") as name:
        scratch = Path(name)
        run(scratch, sys.executable, "-m", "build", "--outdir", scratch, ROOT)
        (wheel,) = scratch.glob("*.whl")
        check(wheel.as_uri(), scratch / "wheel", constraints)
        url = ROOT.as_uri().replace("file://", "git+file://localhost")  # older pips need a host
        check(url, scratch / "git", constraints)
    print("The wheel and the git URL both play without torch, and train with the train extra.")


if __name__ == "__main__":
    main()
