"""The ablation table of docs/training.md: the default recipe with one thing changed at a time."""

import argparse
import statistics
from pathlib import Path
from typing import Any

from cascade_env.arena import play_table
from cascade_training import load_recipe, resume, train

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "self only": {"mixed_share": 0},
    "no shaping": {"shaping": 0},
    "own critic": {"critic": "own"},
    "cards": {"encoder": "cards"},
}
OPPONENTS = ("greedy", "heuristic", "faces")
SEEDS = (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--deals", type=int, default=1500)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"), help="resumable")
    args = parser.parse_args()
    print("| Variant |", " | ".join(f"`{name}`" for name in OPPONENTS), "|")
    print("|---" * (len(OPPONENTS) + 1) + "|")
    for variant, changes in VARIANTS.items():
        agents = []
        for seed in SEEDS:
            folder = args.out / f"{variant.replace(' ', '-')}-{args.steps}-{seed}"
            recipe = load_recipe(steps=args.steps, seed=seed, **changes)
            if not (resume(folder) if folder.exists() else train(recipe, folder)).finished:
                return
            agents.append(folder / "final.safetensors")
        cells = []
        for opponent in OPPONENTS:
            tables = [play_table([a, *[opponent] * 3], deals=args.deals) for a in agents]
            shares = [100 * table.entrants[0].win_share.mean for table in tables]
            cells.append(f"{statistics.mean(shares):.1f} ({min(shares):.1f}–{max(shares):.1f})")
        print(f"| {variant} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
