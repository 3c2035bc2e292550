"""Cascade for language models: views as prompts, and replies as picks."""

from cascade_env.engine.policy import Replies
from cascade_env.text.env import TextParallelEnv, parallel_env
from cascade_env.text.policy import TextPolicy
from cascade_env.text.prompts import PROMPT_VERSION, describe
from cascade_env.text.replies import parse_reply

__all__ = [
    "PROMPT_VERSION",
    "Replies",
    "TextParallelEnv",
    "TextPolicy",
    "describe",
    "parallel_env",
    "parse_reply",
]
