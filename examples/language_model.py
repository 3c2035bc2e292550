"""Seat a Hugging Face chat model by name. It needs `pip install transformers torch`.

cascade arena lm=examples/language_model.py:Chat --among random --players 2 --max-hand 4
cascade play examples/language_model.py:Chat:model=HuggingFaceTB/SmolLM2-360M-Instruct
"""

from typing import Any

import torch
from transformers import pipeline

from cascade_env.text import TextPolicy


class Chat(TextPolicy):
    """`model` is a name on the hub or a folder, and `tokens` limits the length of a reply."""

    def __init__(
        self, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", tokens: int = 32
    ) -> None:
        dtype = "auto" if torch.cuda.is_available() else "float32"  # most CPUs emulate bfloat16
        chat: Any = pipeline("text-generation", model, dtype=dtype)
        chat.tokenizer.padding_side = "left"

        def ask(prompts: list[str]) -> list[str]:
            talks = [[{"role": "user", "content": prompt}] for prompt in prompts]
            replies = chat(talks, max_new_tokens=tokens, do_sample=False, batch_size=16)
            return [reply[0]["generated_text"][-1]["content"] for reply in replies]

        super().__init__(ask, name=model)
