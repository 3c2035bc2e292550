"""Cascade in OpenSpiel. Importing this module registers the game `cascade`."""

from cascade_env.envs.openspiel import CascadeBot, CascadeGame, CascadePolicy, CascadeState

__all__ = ["CascadeBot", "CascadeGame", "CascadePolicy", "CascadeState"]
