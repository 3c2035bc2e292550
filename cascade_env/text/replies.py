"""Reading the card out of a model's reply."""

import re

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import parse_card, split_cards

#: The words from which models make the names of their tags for thoughts.
_THOUGHTS = "think|thought|reason|reflect|analy[sz]|scratch|monologue|deliberat"
#: Such a tag: <think>, </seed:think>, [THINK], ◁think▷, <|begin_of_thought|>, <|END_THINKING|>.
_TAG = re.compile(
    rf"[<\[◁](?P<before>[\w/|:-]{{0,20}}?)(?P<name>{_THOUGHTS})(?P<after>[\w|-]{{0,20}})"
    r"(?:[\]▷]|(?:\s[^<>]{0,200})?>)",
    re.IGNORECASE,
)
_CLOSES = re.compile(r"/|(?<![a-z])end(?![a-z])", re.IGNORECASE)
#: What stands for <think> and </think> where a reply has channels.
_CHANNELS = {
    "<think>": re.compile(r"<\|channel\|?>(?:analysis|thought)"),
    "</think>": re.compile(r"<\|channel\|>final<\|message\|>|<channel\|>"),
}
#: Square brackets that hold no answer.
_FOOTNOTE = re.compile(r"\[[\d,\s]{0,20}\d\\?\]")
#: LaTeX, Markdown and quotes around a card.
_MARKUP = re.compile(r"\\(?:text|math|right)[a-z]*|[\\{}\]*_`$'\".!\ufeff]")
#: What opens an answer, and the brackets that hold it.
_ANSWERS = {"[": "[]", "\\boxed": "{}"}


def parse_reply(reply: str) -> int | None:
    r"""Find the card that a reply ends on.

    That is its last answer in the form `[QH]` or `\boxed{QH}`, or else the whole reply if it is
    only a card. An earlier card never stands in for a last answer that is no card, and nothing is
    taken from thoughts in tags such as `<think>`, `<reasoning>` or `[THINK]`.

    Args:
        reply: Any text.

    Returns:
        A card from 0 to 51, which may not be in the hand, or None.
    """
    if not isinstance(reply, str):
        raise InputError(f"A reply must be text, not {quoted(reply)}.")
    said = _FOOTNOTE.sub("", _without_thoughts(reply))
    start, opening = max((said.rfind(opening), opening) for opening in _ANSWERS)
    if start >= 0:
        said = _enclosed(said[start:], *_ANSWERS[opening])
    try:
        return parse_card("".join(split_cards(_MARKUP.sub("", said))))
    except InputError:
        return None


def _without_thoughts(reply: str) -> str:
    """Thoughts may be cut off, or have been opened by the prompt. Only their own tag ends them."""
    for spelling, channel in _CHANNELS.items():
        reply = channel.sub(spelling, reply)
    said, start, inside = [], 0, ""
    for tag in _TAG.finditer(reply):
        name, closes = tag["name"].lower(), _CLOSES.search(f"{tag['before']} {tag['after']}")
        if not closes and not inside:
            said.append(reply[start : tag.start()])
            inside = name
        elif closes and inside in (name, ""):
            said, start, inside = said if inside else [], tag.end(), ""
    return " ".join(said if inside else [*said, reply[start:]])


def _enclosed(text: str, left: str, right: str) -> str:
    """What stands between the first bracket and its own partner, or nothing if it has none."""
    depth = 0
    for at, mark in enumerate(text):
        depth += (mark == left) - (mark == right)
        if mark == right and not depth:
            return text[text.index(left) + 1 : at]
    return ""
