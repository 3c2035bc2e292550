"""Reading the card out of a model's reply."""

import re

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import parse_card, split_cards

#: Square brackets that hold no answer: LaTeX's for a formula, and those of a footnote.
_DISPLAY, _FOOTNOTE = re.compile(r"\\[\[\]]"), re.compile(r"\[[\d,\s]{0,20}\d\]")
#: LaTeX, Markdown and quotes around a card.
_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|[\\{}\]*_`$'\".!\ufeff]")
#: What follows the opening of an answer, up to its end.
_ENDS = {"[": re.compile(r"([^\]]*)\]"), "\\boxed": re.compile(r"([^}]*)\}")}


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
    said = _FOOTNOTE.sub("", _DISPLAY.sub("", said))
    start, opening = max((said.rfind(opening), opening) for opening in _ENDS)
    if start >= 0:
        answer = _ENDS[opening].match(said, start + len(opening))
        said = answer[1] if answer else ""
    try:
        return parse_card("".join(split_cards(_MARKUP.sub("", said))))
    except InputError:
        return None
