"""The checkpoint behind a network's name or path."""

from cascade_env._support.files import PathLike
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.agents.shipped import shipped_files
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, plain
from cascade_env.policies.spec import load_policy


def weights_of(policy: Policy, players: int) -> Checkpoint | None:
    """The checkpoint with which `policy` plays this table size, if it is a network."""
    if isinstance(policy, ShippedAgent):
        policy = policy.network(players)
    return policy.checkpoint if isinstance(policy, NetworkPolicy) else None


def weights_file(source: PathLike) -> PathLike:
    """Any shipped file may be given by its name."""
    return shipped_files().get(str(source).lower(), source)


def load_weights(source: PathLike, players: int) -> Checkpoint:
    checkpoint = weights_of(load_policy(weights_file(source)), players)
    if checkpoint is None:
        raise InputError(f"{plain(source)} has no weights. Name a checkpoint.")
    return checkpoint
