"""Torch modules and their optimiser."""
