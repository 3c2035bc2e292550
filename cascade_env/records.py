"""Game records: the rules, deals, picks and players of one match, as JSON that replays exactly."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

from cascade_env._support.files import PathLike, read_text, write_atomic
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import IllegalPickError, InputError, check_int, plain, quoted
from cascade_env.game.cards import (
    CARD_NAMES,
    FULL_DECK,
    cards_in,
    parse_card,
    set_names,
    split_cards,
)
from cascade_env.game.rules import Rules

FORMAT = "cascade-record"
FORMAT_VERSION = 1
#: A record of one round takes about 1 KB, and one of the longest match under 100 KB.
MAX_RECORD_BYTES = 2_000_000
MAX_NAME_LENGTH = 10_000

_Rounds = tuple[tuple[tuple[int, ...], ...], ...]


@dataclass(frozen=True, init=False)
class Record:
    """One match, finished or not. It holds hidden cards. Every `Record` is a legal game.

    `deals[round][seat]` lists a hand's cards and `picks[round][turn][seat]` is a card. Both are
    kept as ids, and may be given as ids, names or typed lists such as "2C 10H". There is one deal
    for each round that has begun. `players` are labels: nothing is ever loaded by them.
    """

    rules: Rules
    deals: _Rounds
    picks: _Rounds
    players: tuple[str, ...]

    def __init__(
        self, rules: Rules, deals: Any, picks: Any, players: Sequence[str] | None = None
    ) -> None:
        if not isinstance(rules, Rules):
            raise InputError(f"A record needs a Rules object, not {quoted(rules)}.")
        deals = [
            _check_deal(rules, index, deal)
            for index, deal in enumerate(_listed(deals, "deals", rules.rounds, "rounds"))
        ]
        picks = [
            _check_turns(rules, index, turns)
            for index, turns in enumerate(_listed(picks, "picks", rules.rounds, "rounds"))
        ]
        picks += [()] * (len(deals) - len(picks))
        _check_progress(rules, len(deals), [len(turns) for turns in picks])
        self.__dict__.update(
            rules=rules,
            deals=tuple(deals),
            picks=tuple(picks),
            players=_check_players(rules, players),
        )
        self.replay()

    @classmethod
    def from_batch(
        cls, batch: BatchEnv, game: int = 0, players: Sequence[str] | None = None
    ) -> "Record":
        """One game of a batch, as far as it has been played."""
        deals, picks = batch.history(game)
        hands = [[cards_in(hand) for hand in deal] for deal in deals]
        return cls(batch.rules, hands, picks, players)

    @classmethod
    def load(cls, path: PathLike | IO[bytes]) -> "Record":
        """Read and check a record from a file or a binary stream."""
        text = read_text(path, MAX_RECORD_BYTES, "record")
        try:
            return cls.from_dict(_parse_json(text))
        except InputError as error:
            name = getattr(path, "name", "record") if hasattr(path, "read") else path
            raise type(error)(f"{plain(name)}: {error}") from None

    @classmethod
    def from_dict(cls, data: Any) -> "Record":
        """The inverse of `to_dict`. Unknown keys beside "rules" are ignored."""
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
        options, known = data["rules"], Rules().options()
        if not isinstance(options, dict) or "num_players" not in options or options.keys() - known:
            raise InputError(
                'The record\'s "rules" must hold num_players, and may hold rounds, deck and '
                f"version. It is {quoted(options)}."
            )
        try:
            rules = Rules(**options)
        except InputError as error:
            raise InputError(f"Bad rules: {error}") from None
        return cls(rules, data["deals"], data["picks"], data.get("players"))

    def to_dict(self) -> dict[str, Any]:
        """The record as plain data, ready for `json.dumps`."""
        deck = None if self.rules.deck_set == FULL_DECK else set_names(self.rules.deck_set)
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "rules": self.rules.options() | {"deck": deck},
            "players": list(self.players),
            "deals": [[_names(hand) for hand in deal] for deal in self.deals],
            "picks": [[_names(turn) for turn in turns] for turns in self.picks],
        }

    def save(self, path: PathLike) -> None:
        """Write the record as JSON, atomically."""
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
        """A batch of one game after the first `turns` turns of the match; by default, after all.

        It can be played on from there. `options` are `BatchEnv`'s `reward` and `observation`.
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
                    f"Impossible pick at {_place(batch.round, batch.turn, seat)}: "
                    f"{CARD_NAMES[cards[seat]]} is not in that hand ({set_names(hands[seat])}). "
                    "Correct the pick or the deal."
                ) from None
        return batch


def _names(cards: Sequence[int]) -> str:
    return " ".join(CARD_NAMES[card] for card in cards)


def _place(round_index: int, turn: int, seat: int | None = None) -> str:
    at_seat = "" if seat is None else f", seat {seat}"
    return f"round {round_index}, turn {turn}{at_seat} (counting from 0)"


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}" if text.strip() else "it is empty"
    except (RecursionError, ValueError):
        problem = "its nesting or numbers are too large"
    raise InputError(f"The record is not valid JSON ({problem}). Is it the right file, and whole?")


def _listed(value: Any, what: str, limit: int, unit: str) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        raise InputError(f"The {what} must be a list of {unit}, not {quoted(value)}.")
    if len(value) > limit:
        raise InputError(f"The {what} list {len(value):,} {unit}, but the rules allow {limit}.")
    return value


def _check_deal(rules: Rules, round_index: int, deal: Any) -> tuple[tuple[int, ...], ...]:
    try:
        hands = rules.check_deal(_listed(deal, "dealt cards", rules.num_players, "hands"))
    except InputError as error:
        raise InputError(f"Bad deal in round {round_index} (counting from 0): {error}") from None
    return tuple(tuple(cards_in(hand)) for hand in hands)


def _check_turns(rules: Rules, round_index: int, turns: Any) -> tuple[tuple[int, ...], ...]:
    checked = []
    for turn, cards in enumerate(
        _listed(turns, f"picks of round {round_index}", rules.hand_size, "turns")
    ):
        place = _place(round_index, turn)
        words = split_cards(cards) if isinstance(cards, str) else cards
        words = _listed(words, f"picks at {place}", rules.num_players, "cards")
        if len(words) != rules.num_players:
            raise InputError(
                f"There are {len(words)} picks at {place}. Give one for each of "
                f"{rules.num_players} seats."
            )
        ids = []
        for seat, word in enumerate(words):
            try:
                ids.append(parse_card(word))
            except InputError as error:
                where = _place(round_index, turn, seat)
                raise InputError(f"Impossible pick at {where}: {error}") from None
        checked.append(tuple(ids))
    return tuple(checked)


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
