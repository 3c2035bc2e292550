"""A function from prompts to replies, as a policy."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from cascade_env.engine.bits import choose_from
from cascade_env.engine.policy import Replies, Traits
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain, quoted
from cascade_env.game.cards import CARD_NAMES
from cascade_env.text.prompts import ANSWER, PROMPT_VERSION, describe
from cascade_env.text.replies import parse_reply

Ask = Callable[[list[str]], Sequence[str | None]]


class TextPolicy:
    """Plays by asking a language model, with one call for all games of a view.

    A forced pick is not asked. A reply that names no legal card is asked once more, with the
    reason. After a second such reply the pick is random, and `replies` counts it.

    Args:
        ask: Takes a list of prompts, and returns a list with a reply to each. None stands for a
            reply that the model withheld.
        name: What to call it in results and messages. The default is the function's name.
    """

    prompt_version = PROMPT_VERSION

    def __init__(self, ask: Ask, name: str | None = None) -> None:
        if not callable(ask):
            raise InputError(
                f"ask must be a function from a list of prompts to a list of replies, not "
                f"{quoted(ask)}."
            )
        self.ask, self.name = ask, name or getattr(ask, "__name__", "text").strip("<>")
        #: A pick is costly, so the arena plays fewer deals, and keeps them in smaller blocks.
        self.traits = Traits(slow=True)
        #: How its picks have gone so far, in this process.
        self.replies = Replies()

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        view.require_pick()
        hands = view.hand
        cards = choose_from(hands, rng.random(len(view)))
        if view.turn == view.rules.hand_size - 1:
            return cards
        waiting, counts = dict(enumerate(describe(view))), [len(view)]
        for _ in range(2):
            for row, reply in zip(list(waiting), self._ask(list(waiting.values())), strict=True):
                card = parse_reply(reply or "")
                if card is not None and (hands[row] >> card) & 1:
                    cards[row] = card
                    del waiting[row]
                else:
                    fault = "no card" if card is None else f"{CARD_NAMES[card]}, which is not legal"
                    waiting[row] += f"\n\nYour first reply named {fault}. {ANSWER}"
            counts.append(len(waiting))
        if waiting and not self.replies.random:
            warnings.warn(
                f"{plain(self.name)} twice named no legal card, so it picked at random. Its "
                "replies attribute and the arena's results count such picks.",
                stacklevel=2,
            )
        self.replies += Replies(*counts)
        return cards

    def _ask(self, prompts: list[str]) -> Sequence[str | None]:
        replies = self.ask(prompts[:]) if prompts else []
        is_list = isinstance(replies, Sequence | np.ndarray) and not isinstance(replies, str)
        is_whole = is_list and len(replies) == len(prompts)
        if not (is_whole and all(isinstance(reply, str | None) for reply in replies)):
            raise PolicyError(
                f"ask returned {quoted(replies)} for {len(prompts)} prompts. Return a list with "
                "one string for each."
            )
        return replies
