"""The `search` bot: styles of play, a belief over them and the hidden picks, and playouts."""

from cascade_env.bots.search.bot import DEFAULT_SAMPLES, MAX_SAMPLES, SearchBot

__all__ = ["DEFAULT_SAMPLES", "MAX_SAMPLES", "SearchBot"]
