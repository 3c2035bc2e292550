"""Reading the card out of a model's reply."""

import re

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import parse_card, split_cards

#: An answer in square brackets or a box. The bounds keep a search linear in a reply's length.
_ANSWER = re.compile(r"\[([^\[\]]{0,200})\]|\\boxed\s?\{((?:[^{}]|\{[^{}]{0,40}\}){0,40})\}")
#: Markdown, LaTeX and quotes around a card.
_MARKUP = re.compile(r"\\(?:boxed|text|textbf|mathrm|mathbf)|[\\{}\[\]*_`$'\".!\ufeff]")


def parse_reply(reply: str) -> int | None:
    r"""Find the card that a reply ends on.

    That is its last answer in the form `[QH]` or `\boxed{QH}`, or else the whole reply if it is
    only a card. An earlier card never stands in for a last answer that is no card, and nothing is
    taken from between `<think>` and `</think>`.

    Args:
        reply: Any text.

    Returns:
        A card from 0 to 51, which may not be in the hand, or None.
    """
    if not isinstance(reply, str):
        raise InputError(f"A reply must be text, not {quoted(reply)}.")
    said = reply.rpartition("</think>")[2].partition("<think>")[0]
    found = (inside or boxed for inside, boxed in _ANSWER.findall(said))
    answers = [answer for answer in found if not re.fullmatch(r"[\d\s,]*", answer)]  # no footnote
    try:
        return parse_card("".join(split_cards(_MARKUP.sub("", answers[-1] if answers else said))))
    except InputError:
        return None
