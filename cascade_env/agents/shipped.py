"""The names and files of the agents that come with the package. They need no Numba."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from cascade_env._support.files import PathLike, shipped_folder, user_path
from cascade_env.errors import CheckpointError
from cascade_env.game.rules import TABLE_SIZES, Rules

#: The populations whose members are networks of their own. A name's members never change.
POPULATIONS = {
    name: tuple(f"{name}-{member}" for member in members.split())
    for name, members in {
        "train-v1": "base young values mixed hearts spades diamonds aces",
        "test-v1": "base young values selfish clubs spades aloof courts",
    }.items()
}
#: The populations whose members are styles, and the files that list those.
STYLED_POPULATIONS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("train-v2", "valid-v2", "test-v2-familiar", "test-v2-novel")},
    "test-v2": ("test-v2-familiar", "test-v2-novel"),
}
POPULATION_NAMES = (*POPULATIONS, *STYLED_POPULATIONS)
#: The networks that belong to one population alone: its members, or the bases of its styles.
OWN_NETWORKS = POPULATIONS | {
    name: (f"{name}-ppo", f"{name}-mmd") for name in ("valid-v2", "test-v2")
}
#: Each name, and the files that it stands for. A name never moves to other weights.
AGENTS = {"ppo": "ppo-v0", "ppo-v0": "ppo-v0", "ppo-v1": "ppo-v1", "ppo-v2": "ppo-v2"}
#: The strongest network head to head. It plays every table size and match length, on all 52 cards.
DEFAULT_AGENT = "ppo-v1"
MEMBERS = tuple(member for members in OWN_NETWORKS.values() for member in members)
#: The opponent model that a search has by default, and all that are shipped.
DEFAULT_MODEL = "rivals-v1"
MODELS = ("rivals-v1",)
#: The shipped searches, and their specs.
SEARCHES = {"adaptive-v1": "guided:rivals=rivals-v1:options=4:depth=1:ppo-v1"}
_FLAG = re.compile(r"(.*):(argmax|any[-_]size)", re.DOTALL | re.IGNORECASE)


def default_agent(rules: Rules) -> str | None:
    """The default agent, if it can play this game."""
    standard = Rules(rules.num_players)
    is_alike = (rules.deck, rules.hand_size) == (standard.deck, standard.hand_size)
    return DEFAULT_AGENT if is_alike and rules.num_players in TABLE_SIZES else None


def split_flags(text: str) -> tuple[str, dict[str, bool]]:
    """A network's name or path, and the options `:argmax` and `:any-size` that follow it."""
    flags = {}
    while (flagged := _FLAG.fullmatch(text)) and not flagged[1].endswith(".py"):
        text, flags[flagged[2].lower().replace("-", "_")] = flagged[1], True
    return text, flags


def shipped_files(suffix: str = ".safetensors") -> Mapping[str, Path]:
    """Every shipped checkpoint, or list of members, by its name without the suffix."""
    return _listed(_folder(), suffix)


@functools.cache
def _listed(folder: Path, suffix: str) -> Mapping[str, Path]:
    return {path.stem: path for path in folder.glob(f"*{suffix}") if path.stem not in MODELS}


def model_path(source: PathLike) -> Path:
    """The file of an opponent model, from a shipped one's name or from a typed path."""
    name = str(source).strip().lower()
    return _folder() / f"{name}.safetensors" if name in MODELS else user_path(source)


def _folder() -> Path:
    return shipped_folder(Path(__file__).parent, "checkpoints", "*.safetensors")


def agent_path(name: str, num_players: int) -> Path:
    """The checkpoint that a shipped agent uses at this table size."""
    if name not in MEMBERS and num_players not in TABLE_SIZES:
        raise CheckpointError(
            f"The agent {name} was trained for three to six players, not {num_players}. Use "
            "heuristic, or train an agent with `cascade train --players 2`."
        )
    return shipped_files()[name if name in MEMBERS else f"{AGENTS[name]}-{num_players}p"]
