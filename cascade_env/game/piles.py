"""Reading the piles of a real table, as people type them and spreadsheets save them."""

import csv
import re
import unicodedata
from typing import NamedTuple

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import CARD_NAMES, SUIT_SYMBOLS, parse_card, split_cards
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS

#: A real file holds a few hundred bytes.
MAX_PILE_BYTES = 100_000
#: Room for titles and a header. A longer file is refused before its lines are examined.
_MAX_ROWS = 60

_NAME_HEADS = {"name", "names", "player", "players", "player name", "seat"}
_CARDS_HEAD = re.compile(r"(?:cards?|piles?|hand|picks?)[\s_#]*\d*", re.IGNORECASE)
#: Words that were surely meant as cards, such as 1H and 11♠, and so are never taken for names.
_CARD_LIKE = re.compile(rf"\d+[CDHS?]|\w{{0,2}}[{SUIT_SYMBOLS}]\w{{0,2}}", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))


class Pile(NamedTuple):
    name: str
    cards: list[int]


class _Row(NamedTuple):
    line: int
    cells: list[str]
    separator: str


class _Entry(NamedTuple):
    line: int
    name: str | None
    words: list[str]


def read_piles(text: str) -> list[Pile]:
    """One pile per line, each with an optional name. An error names its line.

    A name ends with a colon. It may also stand without one where a header row has a column of
    names, or where every line starts with something that is not a card.
    """
    rows = _rows(text)
    if len(rows) > _MAX_ROWS:
        raise _wrong_count(len(rows))
    rows, name_column = _drop_header(rows)
    if name_column is not None:
        entries = [_by_column(row, name_column) for row in rows]
    else:
        entries = [_by_colon(row) for row in rows]
        if all(entry.name is None for entry in entries):
            guesses = [_by_first_words(row) for row in rows]
            entries = guesses if all(guess.name for guess in guesses) else entries
    piles = []
    found_on: dict[int, int] = {}
    for seat, entry in enumerate(entries):
        cards = [_card(entry, place) for place in range(len(entry.words))]
        for card in cards:
            if card in found_on:
                first = "this line" if found_on[card] == entry.line else f"line {found_on[card]}"
                raise InputError(
                    f"Line {entry.line}: {CARD_NAMES[card]} is repeated; it is already on {first}. "
                    "List each card once."
                )
            found_on[card] = entry.line
        piles.append(Pile(entry.name or f"player_{seat}", cards))
    if not MIN_PLAYERS <= len(piles) <= MAX_PLAYERS:
        raise _wrong_count(len(piles))
    return piles


def _wrong_count(count: int) -> InputError:
    return InputError(
        f"Found {count:,} pile{'s' * (count != 1)}, but Cascade has {MIN_PLAYERS} to {MAX_PLAYERS} "
        "players. Put each player's cards on one line, as in 'Ann: 10H JH 2S'."
    )


def _rows(text: str) -> list[_Row]:
    """The lines that hold something, cut into cells."""
    rows = []
    for number, line in enumerate(text.translate(_INVISIBLE).split("\n"), 1):
        if re.fullmatch(r"""[\s,;"]*|\s*"?(#(?!\d).*|sep=."?[\s,;]*)""", line, re.IGNORECASE):
            continue
        unquoted = re.sub(r'"[^"]*"', "", line).strip(" ")
        separator = next((mark for mark in "\t;" if mark in unquoted), ",")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        rows.append(_Row(number, [" ".join(cell.split()) for cell in cells], separator))
    return rows


def _drop_header(rows: list[_Row]) -> tuple[list[_Row], int | None]:
    """The rows below a header row and any titles above it, and the header's column of names."""
    for index, row in enumerate(rows):
        if any(map(_meant_as_card, _words(row.cells))):
            break
        cells = [" ".join(cell.lower().replace("_", " ").split()) for cell in row.cells]
        column = next((place for place, cell in enumerate(cells) if cell in _NAME_HEADS), None)
        if column is not None or any(map(_CARDS_HEAD.fullmatch, cells)):
            return _without_notes(cells, rows[index + 1 :]), column
        words = re.findall(r"\w+", cells[0])  # a typed header, such as "Name: cards"
        if len(words) > 1 and words[0] in _NAME_HEADS and _CARDS_HEAD.fullmatch(words[-1]):
            return rows[index + 1 :], None
    return rows, None


def _without_notes(heads: list[str], rows: list[_Row]) -> list[_Row]:
    """Blank the columns, such as "score" or "date", that are not headed as cards and hold none."""
    if not any(map(_CARDS_HEAD.fullmatch, heads)):
        return rows
    for column, head in enumerate(heads):
        if head and head not in _NAME_HEADS and not _CARDS_HEAD.fullmatch(head):
            filled = [row.cells for row in rows if column < len(row.cells)]
            if not any(map(_meant_as_card, _words([cells[column] for cells in filled]))):
                for cells in filled:
                    cells[column] = ""
    return rows


def _by_column(row: _Row, column: int) -> _Entry:
    name = "".join(row.cells[column : column + 1])
    words = _words(row.cells[:column] + row.cells[column + 1 :])
    if words or name.endswith(":"):
        return _Entry(row.line, name.rstrip(": "), words)
    if any(map(_meant_as_card, _words([name.replace(":", " ")]))):
        return _by_colon(row)
    raise InputError(
        f"Line {row.line}: {quoted(name)} has no cards. Add them on the same line, or remove it."
    )


def _by_colon(row: _Row) -> _Entry:
    text = f"{row.separator} ".join(row.cells)
    name, colon, cards = text.replace("：", ":").rpartition(":")
    if not colon or _holds_cards(name):
        return _Entry(row.line, None, _words(row.cells))
    return _Entry(row.line, name.strip(" \t,;"), _words([cards]))


def _by_first_words(row: _Row) -> _Entry:
    """The first cell as the name if no card is in it; otherwise the first word if it is none."""
    first, *rest = cells = list(filter(None, row.cells)) or [""]
    if rest and not any(map(_meant_as_card, _words([first]))):
        return _Entry(row.line, first, _words(rest))
    name, *words = _words(cells) or [""]
    return _Entry(row.line, name if words and not _meant_as_card(name) else None, words)


def _holds_cards(name: str) -> bool:
    """Whether a would-be name is cards. Initials such as JD can be a name."""
    cards = [word for word in _words([name.replace(":", " ")]) if _meant_as_card(word)]
    return len(cards) > 1 or any(not card.isalpha() for card in cards)


def _words(cells: list[str]) -> list[str]:
    return split_cards(unicodedata.normalize("NFKC", " ".join(cells)).replace('"', " "))


def _meant_as_card(word: str) -> bool:
    try:
        parse_card(word)
    except InputError:
        return bool(_CARD_LIKE.fullmatch(word))
    return True


def _card(entry: _Entry, place: int) -> int:
    word = entry.words[place]
    try:
        return parse_card(word)
    except InputError as error:
        message = f"Line {entry.line}: {error}"
    if "?" in word or "\ufffd" in word:
        message += " If it had a suit symbol, save the file as UTF-8."
    elif place == 0 and entry.name is None and not _meant_as_card(word):
        message += f" If {quoted(word)} starts a name, end the name with a colon; if it starts a "
        message += "note, put # before it."
    raise InputError(message)
