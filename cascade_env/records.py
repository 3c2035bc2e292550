"""Game records: the rules, deals, picks and players of one match, as JSON that replays exactly."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import IO, Any

from cascade_env._support.files import PathLike, read_text, write_atomic
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import IllegalPickError, InputError, check_int, plain, quoted, within
from cascade_env.game.cards import (
    CARD_NAMES,
    card_names,
    cards_in,
    deck_names,
    parse_card,
    set_names,
    split_cards,
)
from cascade_env.game.rules import STANDARD, TABLE_SIZES, Rules

FORMAT = "cascade-record"
#: Version 2 added the variants. A standard game is still written as version 1.
FORMAT_VERSION = 2
#: A record of one round takes about 1 KB, and one of the longest match under 100 KB.
MAX_RECORD_BYTES = 2_000_000
MAX_NAME_LENGTH = 10_000

#: What the nested lists of a record run over.
_AXES = {"deals": ("round", "seat", "card"), "picks": ("round", "turn", "seat")}
_Cards = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, init=False)
class Record:
    """One match, finished or not, hidden cards included. Every `Record` is a legal game.

    Cards are kept as ids, and may be given as ids, names or typed lists such as "2C 10H".

    Args:
        rules: The game.
        deals: `deals[round][seat]` lists a hand, for each round that has begun.
        picks: `picks[round][turn][seat]` is a card.
        players: A label for each seat. Nothing is ever loaded by a label.
    """

    rules: Rules
    deals: tuple[_Cards, ...]
    picks: tuple[_Cards, ...]
    players: tuple[str, ...]

    def __init__(
        self, rules: Rules, deals: Any, picks: Any, players: Sequence[str] | None = None
    ) -> None:
        if not isinstance(rules, Rules):
            raise InputError(f"A record needs a Rules object, not {quoted(rules)}.")
        deals, picks = _cards(rules, "deals", deals), _cards(rules, "picks", picks)
        hands = tuple(_check_deal(rules, index, deal) for index, deal in enumerate(deals))
        picks += ((),) * (len(deals) - len(picks))
        _check_progress(rules, len(deals), [len(turns) for turns in picks])
        players = _check_players(rules, players)
        self.__dict__.update(rules=rules, deals=hands, picks=picks, players=players)
        self.replay()

    @classmethod
    def from_batch(
        cls, batch: BatchEnv, game: int = 0, players: Sequence[str] | None = None
    ) -> "Record":
        """Record a game as far as it has been played.

        Args:
            batch: The games.
            game: The index of the one to record.
            players: A label for each seat.

        Returns:
            The record.
        """
        deals, picks = batch.history(game)
        hands = [[cards_in(hand) for hand in deal] for deal in deals]
        return cls(batch.rules, hands, picks, players)

    @classmethod
    def load(cls, path: PathLike | IO[bytes]) -> "Record":
        """Read and check a record.

        Args:
            path: A file or a binary stream.

        Returns:
            The record.
        """
        text = read_text(path, MAX_RECORD_BYTES, "record")
        with within(plain(getattr(path, "name", "record") if hasattr(path, "read") else path)):
            return cls.from_dict(_parse_json(text))

    @classmethod
    def from_dict(cls, data: Any) -> "Record":
        """Check a record that is given as plain data.

        Args:
            data: What `to_dict` gives. Unknown keys beside "rules" are ignored.

        Returns:
            The record.
        """
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(
                f'This is not a Cascade record: it lacks "format": "{FORMAT}". '
                "Give a file written by Record.save or by cascade play --record."
            )
        version = check_int("format_version", data.get("format_version"), 1)
        if version > FORMAT_VERSION:
            raise InputError(
                f"The record has format version {quoted(version)}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade cascade-env."
            )
        for key in "rules", "deals", "picks":
            if key not in data:
                raise InputError(f'The record has no "{key}". It needs rules, deals and picks.')
        options, known = data["rules"], Rules().options() | STANDARD
        if not isinstance(options, dict) or "num_players" not in options or options.keys() - known:
            raise InputError(
                'The record\'s "rules" must hold num_players, and may hold rounds, deck, version, '
                f"max_hand and face_up. It is {quoted(options)}."
            )
        with within("Bad rules"):
            rules = Rules(**options)
        return cls(rules, data["deals"], data["picks"], data.get("players"))

    def to_dict(self) -> dict[str, Any]:
        """The record as plain data, ready for `json.dumps`."""
        deck = deck_names(self.rules.deck_set)
        is_standard = self.rules.num_players in TABLE_SIZES and not self.rules.variant
        return {
            "format": FORMAT,
            "format_version": 1 if is_standard else FORMAT_VERSION,
            "rules": self.rules.options() | {"deck": deck},
            "players": list(self.players),
            "deals": [[card_names(hand) for hand in deal] for deal in self.deals],
            "picks": [[card_names(turn) for turn in turns] for turns in self.picks],
        }

    def save(self, path: PathLike) -> None:
        """Write the record as JSON, atomically.

        Args:
            path: The file, which is replaced if it exists.
        """
        write_atomic(path, json.dumps(self.to_dict(), indent=2) + "\n")

    @property
    def turns(self) -> int:
        """Turns played, over all rounds."""
        return sum(map(len, self.picks))

    @property
    def done(self) -> bool:
        return self.turns == self.rules.length

    @property
    def scores(self) -> list[int]:
        """Each seat's total over the finished rounds."""
        return self.replay().scores[0].tolist()

    def replay(self, turns: int | None = None, **options: Any) -> BatchEnv:
        """Return to a position of the match.

        Args:
            turns: How many of the match's turns to play. The default is all that were recorded.
            **options: `BatchEnv`'s `reward` and `observation`.

        Returns:
            A batch of one game, which can be played on.
        """
        stop = self.turns if turns is None else check_int("turns", turns, 0, self.turns)
        batch = BatchEnv.from_rules(self.rules, 1, **options)
        batch.start(0, {"deals": self.deals})
        for cards in [cards for played in self.picks for cards in played][:stop]:
            try:
                batch.advance([cards])
            except IllegalPickError:
                hands = batch.hands[0].tolist()
                seat = next(s for s, card in enumerate(cards) if not (hands[s] >> card) & 1)
                raise IllegalPickError(
                    f"In the {_place('picks', batch.round, batch.turn, seat)}: "
                    f"{CARD_NAMES[cards[seat]]} is not in that hand ({set_names(hands[seat])}). "
                    "Correct the pick or the deal."
                ) from None
        return batch


def _place(key: str, *indices: int) -> str:
    """As in "picks at round 0, turn 2 (counting from 0)"."""
    steps = ", ".join(f"{axis} {index}" for axis, index in zip(_AXES[key], indices, strict=False))
    return f"{key} at {steps} (counting from 0)" if indices else key


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}" if text.strip() else "it is empty"
    except (RecursionError, ValueError):
        problem = "its nesting or numbers are too large"
    raise InputError(f"The record is not valid JSON ({problem}). Is it the right file, and whole?")


def _cards(rules: Rules, key: str, value: Any, *at: int) -> Any:
    """The part of "deals" or "picks" that is found `at` these indices, as tuples of card ids."""
    if len(at) == len(_AXES[key]):
        try:
            return parse_card(value)
        except InputError as error:
            raise InputError(f"In the {_place(key, *at)}: {error}") from None
    axis = _AXES[key][len(at)]
    value = value.tolist() if hasattr(value, "tolist") else value
    value = split_cards(value) if isinstance(value, str) and len(at) == 2 else value
    if not isinstance(value, Collection if axis == "card" else list | tuple):
        raise InputError(f"The {_place(key, *at)} must be a list of {axis}s, not {quoted(value)}.")
    size = {"round": rules.rounds, "seat": rules.num_players}.get(axis, rules.hand_size)
    is_exact = axis in ("seat", "card")
    if len(value) > size or (is_exact and len(value) < size):
        raise InputError(
            f"The {_place(key, *at)} list {len(value):,} {axis}s, but the rules "
            f"{'need' if is_exact else 'allow'} {size}."
        )
    return tuple(_cards(rules, key, part, *at, index) for index, part in enumerate(value))


def _check_deal(rules: Rules, index: int, deal: _Cards) -> _Cards:
    with within(f"In the {_place('deals', index)}"):
        return tuple(tuple(cards_in(hand)) for hand in rules.check_deal(deal))


def _check_progress(rules: Rules, deals: int, turns: list[int]) -> None:
    """Rounds are played in order, and a round is dealt as soon as the one before it ends."""
    for index, played in enumerate(turns[:-1]):
        if played < rules.hand_size:
            raise InputError(
                f"Round {index} (counting from 0) has {played} of its {rules.hand_size} turns, but "
                "a later round has begun. Add the missing picks, or remove the later rounds."
            )
    begun = min(sum(turns) // rules.hand_size + 1, rules.rounds)
    if deals < begun:
        raise InputError(
            f"Round {deals} (counting from 0) has begun, but has no deal. Add its deal, or lower "
            "the rules' rounds."
        )


def _check_players(rules: Rules, players: Any) -> tuple[str, ...]:
    if players is None:
        return tuple(f"player_{seat}" for seat in range(rules.num_players))
    if (
        not isinstance(players, list | tuple)
        or len(players) != rules.num_players
        or not all(isinstance(name, str) and len(name) <= MAX_NAME_LENGTH for name in players)
    ):
        raise InputError(
            f"players must list {rules.num_players} names, each a string of at most "
            f"{MAX_NAME_LENGTH:,} characters, not {quoted(players)}."
        )
    return tuple(players)
