"""Opponent models: fitting one to games, and exploiting a policy through one."""
