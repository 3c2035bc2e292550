"""The agents that come with the package. Their names and files need no Numba."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cascade_env._support.files import shipped_folder
from cascade_env.game.rules import Rules

if TYPE_CHECKING:
    from cascade_env.agents.network import NetworkPolicy
    from cascade_env.engine.policy import Traits
    from cascade_env.engine.view import View

#: The shipped populations, whose members are equally likely. A name's members never change.
POPULATIONS = {
    name: tuple(f"{name}-{member}" for member in members.split())
    for name, members in {
        "train-v1": "base young values mixed hearts spades diamonds aces",
        "test-v1": "base young values selfish clubs spades aloof courts",
    }.items()
}
#: Each name, and the files that it stands for. A name never moves to other weights.
AGENTS = {"ppo": "ppo-v0", "ppo-v0": "ppo-v0", "ppo-v1": "ppo-v1"}
MEMBERS = tuple(member for members in POPULATIONS.values() for member in members)
_FLAG = re.compile(r"(.*):(argmax|any[-_]size)", re.DOTALL | re.IGNORECASE)


def split_flags(text: str) -> tuple[str, dict[str, bool]]:
    """A network's name or path, and the options `:argmax` and `:any-size` that follow it."""
    flags = {}
    while (flagged := _FLAG.fullmatch(text)) and not flagged[1].endswith(".py"):
        text, flags[flagged[2].lower().replace("-", "_")] = flagged[1], True
    return text, flags


def shipped_files() -> dict[str, Path]:
    """Every shipped checkpoint, by its name without the suffix."""
    folder = shipped_folder(Path(__file__).parent, "checkpoints", "*.safetensors")
    return {path.stem: path for path in folder.glob("*.safetensors")}


def agent_path(name: str, num_players: int) -> Path:
    """The checkpoint that a shipped agent uses at this table size."""
    return shipped_files()[name if name in MEMBERS else f"{AGENTS[name]}-{num_players}p"]


class ShippedAgent:
    """One name for the networks that play each table size."""

    value_kind = "win_share"

    def __init__(self, name: str, argmax: bool = False) -> None:
        self._agent, self.argmax = name, argmax
        self.name = name + ":argmax" * argmax
        self._networks: dict[int, NetworkPolicy] = {}

    @property
    def traits(self) -> "Traits":
        """Seeded results rest on `ppo-v0` being asked seat by seat."""
        from cascade_env.engine.policy import Traits

        return Traits(mixes_seats=AGENTS.get(self._agent) != "ppo-v0", merges_kinds=True)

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

    def probabilities(self, view: "View") -> np.ndarray:
        """(B, 52) the chance of each pick."""
        return self.network(view.num_players).probabilities(view)

    def value(self, view: "View") -> np.ndarray:
        """(B,) its expected share of the win, among the opponents that it trained with."""
        return self.network(view.num_players).value(view)

    def __call__(self, view: "View", rng: np.random.Generator) -> np.ndarray:
        return self.network(view.num_players)(view, rng)
