"""Trained players: encoders, checkpoints and the shipped weights."""
