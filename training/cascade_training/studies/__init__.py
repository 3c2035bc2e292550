"""Variants of a recipe, trained over seeds and compared."""
