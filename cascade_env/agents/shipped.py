"""The agents that come with the package."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cascade_env._support.files import shipped_folder
from cascade_env.engine.policy import Traits
from cascade_env.engine.view import View
from cascade_env.game.rules import Rules

if TYPE_CHECKING:
    from cascade_env.agents.network import NetworkPolicy

#: Each name, and the files that it stands for. A name never moves to other weights.
AGENTS = {"ppo": "ppo-v0", "ppo-v0": "ppo-v0"}


def shipped_files() -> dict[str, Path]:
    """Every shipped checkpoint, by its name without the suffix."""
    folder = shipped_folder(Path(__file__).parent, "checkpoints", "*.safetensors")
    return {path.stem: path for path in folder.glob("*.safetensors")}


def agent_path(name: str, num_players: int) -> Path:
    """The checkpoint that a shipped agent uses at this table size."""
    return shipped_files()[f"{AGENTS[name]}-{num_players}p"]


class ShippedAgent:
    """One network per table size behind one name."""

    traits = Traits(merges_kinds=True)  # seeded results rest on its being asked seat by seat

    def __init__(self, name: str, argmax: bool = False) -> None:
        self._agent, self.argmax = name, argmax
        self.name = name + ":argmax" * argmax
        self._networks: dict[int, NetworkPolicy] = {}

    def network(self, num_players: int) -> "NetworkPolicy":
        """The network for this table size, read on first use."""
        from cascade_env.agents.checkpoint import load_checkpoint
        from cascade_env.agents.network import NetworkPolicy

        if num_players not in self._networks:
            checkpoint = load_checkpoint(agent_path(self._agent, num_players))
            self._networks[num_players] = NetworkPolicy(checkpoint, self.argmax, self.name)
        return self._networks[num_players]

    def check_rules(self, rules: Rules) -> None:
        self.network(rules.num_players).check_rules(rules)

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        return self.network(view.num_players).probabilities(view)

    def value(self, view: View) -> np.ndarray:
        """(B,) the agent's estimate of its share of the win."""
        return self.network(view.num_players).value(view)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return self.network(view.num_players)(view, rng)
