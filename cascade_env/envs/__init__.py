"""Cascade behind other libraries' interfaces. Each adapter plays on a `BatchEnv`."""
