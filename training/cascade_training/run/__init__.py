"""A run from its start to its folder: the loop, saves, evaluations and exploiters."""
