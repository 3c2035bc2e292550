"""Beliefs over cards and opponents, and playouts, for any policies that have `probabilities`."""
