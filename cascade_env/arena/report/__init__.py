"""Findings as text and as a page."""

from cascade_env._support.aliases import with_former_names

__getattr__ = with_former_names(__name__)
