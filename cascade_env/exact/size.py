"""How large a game is, by counting alone, and the limits of what is solved."""

import math
from decimal import Decimal
from typing import Any

from cascade_env.errors import InputError
from cascade_env.game.cards import KIND_CARDS
from cascade_env.game.decks import SOLVED
from cascade_env.game.rules import Rules

MAX_PLAYS = 10**9
#: CFR keeps its plays in memory and visits them at every iteration.
MAX_CFR_PLAYS = 50_000_000
MAX_STATES = 12_000_000

_GAMES = (f"{deck} with {players} players" for deck, players in SOLVED.items())
USE_A_SMALL_DECK = f"Use one round and one of the decks {', '.join(_GAMES)}, or shorter hands."


def small_game(deck: Any, players: int | None, **options: Any) -> Rules:
    """The rules for a deck. By default a named one has its own table size, and any other three."""
    if players is None:
        players = SOLVED.get(deck.strip().lower(), 3) if isinstance(deck, str) else 3
    return Rules(players, deck=deck, **options)


def card_groups(rules: Rules, merged: bool) -> list[int]:
    """The deck as card sets whose members count as the same: its kinds, or its single cards."""
    if not merged:
        return [1 << card for card in rules.deck]
    return [cards for kind in KIND_CARDS.tolist() if (cards := kind & rules.deck_set)]


def count_plays(rules: Rules, merged: bool) -> int:
    """The terminal histories. A round is told by the order in which cards reach the piles."""
    picked = rules.num_players * rules.hand_size
    orders = [1] + [0] * picked  # by length, of the groups so far
    for group in card_groups(rules, merged):
        orders = [
            sum(
                math.comb(length, new) * orders[length - new]
                for new in range(min(length, group.bit_count()) + 1)
            )
            for length in range(picked + 1)
        ]
    return orders[picked] ** rules.rounds


def count_states(rules: Rules) -> int:
    """One seat's information states with a choice in a single round, no cards merged."""
    unseen, sequences, total = len(rules.deck), 1, 0
    for size in range(rules.hand_size, 1, -1):
        turn = rules.hand_size - size
        for place in range(1, rules.num_players if rules.face_up and turn else 0):
            sequences *= size + 1 if place < turn else unseen  # the last pick of that opponent
            unseen -= place >= turn
        if turn < rules.num_players:
            states = sequences * math.comb(unseen, size)
            unseen -= size
        elif rules.face_up:
            states = sequences
        else:  # part of the hand that the seat passed on a lap ago
            states = sequences * math.comb(size + rules.num_players - 1, size)
        total += states
        sequences = states * size
    return total


def about(number: int) -> str:
    """A count for a message. It may be far beyond a float's range."""
    return f"{number:,}" if number < 10**12 else f"about {Decimal(number):.1e}"


def check_size(rules: Rules, max_plays: int = MAX_PLAYS) -> None:
    """Refuse a game that cannot be solved even with interchangeable cards merged."""
    plays, states = count_plays(rules, merged=True), count_states(rules)
    if plays > max_plays or states > MAX_STATES:
        raise InputError(
            f"This game ({rules.num_players} players, {len(rules.deck)} cards, {rules.rounds} "
            f"round{'s' * (rules.rounds > 1)}) is too large to solve exactly. It has "
            f"{about(plays)} terminal histories after merging interchangeable cards (the limit "
            f"is {max_plays:,}), and a seat has {about(states)} information states in its first "
            f"round (the limit is {MAX_STATES:,}). {USE_A_SMALL_DECK}"
        )
    if rules.rounds > 1:
        raise InputError(
            f"Only single rounds are solved exactly, not matches of {rules.rounds}. Use one round."
        )
