"""Cascade in OpenSpiel. Importing this package registers the game `cascade`."""

from cascade_env.envs.openspiel.game import CascadeGame, CascadeState
from cascade_env.envs.openspiel.players import CascadeBot, CascadePolicy

__all__ = ["CascadeBot", "CascadeGame", "CascadePolicy", "CascadeState"]
