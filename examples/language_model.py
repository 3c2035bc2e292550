"""Seat a Hugging Face chat model by name. It needs `pip install transformers torch`.

cascade arena lm=examples/language_model.py:Chat --among random --players 2 --max-hand 4
cascade arena lm=examples/language_model.py:Likeliest --among random --players 2 --max-hand 4
cascade play examples/language_model.py:Chat:model=HuggingFaceTB/SmolLM2-360M-Instruct
"""

from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, pipeline

from cascade_env.text import TextPolicy, parse_reply

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Chat(TextPolicy):
    """`model` is a name on the hub or a folder, and `tokens` limits the length of a reply."""

    def __init__(self, model: str = SMALL, tokens: int = 32) -> None:
        dtype = "auto" if torch.cuda.is_available() else "float32"  # most CPUs emulate bfloat16
        chat: Any = pipeline("text-generation", model, dtype=dtype)
        tokenizer = chat.tokenizer
        tokenizer.padding_side = "left"
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        # Tags of thoughts can be special tokens, so those are kept, but for these at the end.
        ends = {tokenizer.pad_token_id, tokenizer.eos_token_id}
        ends |= set(np.ravel(chat.model.generation_config.eos_token_id).tolist())
        endings = [tokenizer.decode([end]) for end in ends - {None}]
        # A chat template can open the thoughts, so that a reply that is cut off shows no tag.
        opening = tokenizer.apply_chat_template(
            _talk("OPENING"), add_generation_prompt=True, tokenize=False
        ).rpartition("OPENING")[2]
        if getattr(tokenizer, "response_template", None):
            opening = ""  # the pipeline takes the thoughts out

        def ask(prompts: list[str]) -> list[str]:
            replies = chat(
                list(map(_talk, prompts)),
                max_new_tokens=tokens,
                do_sample=False,
                batch_size=16,
                skip_special_tokens=False,
            )
            texts = [reply[0]["generated_text"][-1].get("content") or "" for reply in replies]
            for ending in endings:
                texts = [text.partition(ending)[0] for text in texts]
            return ["" if _is_thinking(opening + text) else text for text in texts]

        super().__init__(ask, name=model)


class Likeliest(TextPolicy):
    """For a model that cannot follow the format: of the legal replies, it gives its likeliest."""

    def __init__(self, model: str = SMALL) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
        self._network = AutoModelForCausalLM.from_pretrained(model, dtype="float32").eval()
        #: The tokens that were read last. Prompts share their rules, which are then read once.
        self._read: list[int] = []
        self._cache = DynamicCache()
        super().__init__(lambda prompts: list(map(self._reply, prompts)), name=model)

    def _reply(self, prompt: str) -> str:
        cards = prompt.rpartition("Legal picks: ")[2].splitlines()[0].split()
        return max((f"[{card}]" for card in cards), key=lambda one: self.log_chance(prompt, one))

    @torch.no_grad()
    def log_chance(self, prompt: str, reply: str) -> float:
        chat = self._tokenizer.apply_chat_template(_talk(prompt), add_generation_prompt=True)
        start, end = chat["input_ids"], self._tokenizer.encode(reply, add_special_tokens=False)
        shared = len(commonprefix([self._read, start[:-1]]))  # noqa: RUF071
        if shared < len(self._read):
            self._cache.crop(shared - len(self._read))
        self._read = start + end
        new = torch.tensor([self._read[shared:]])
        logits = self._network(new, cache=self._cache, logits_to_keep=len(end) + 1).logits
        assert self._cache.get_seq_length() == len(self._read), "the model ignored its cache"
        return float(logits[0, :-1].log_softmax(-1)[range(len(end)), end].sum())


def _is_thinking(text: str) -> bool:
    """Whether an answer that came next would still be among the thoughts."""
    return parse_reply(f"{text} [QH]") is None


def _talk(prompt: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": prompt}]
