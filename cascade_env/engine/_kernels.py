"""The engine's compiled loops. Each works on games `first` to `last`, so threads can share a batch.

Rows and histories are as in `passing`. `fields` are a `Clock`'s.
"""

import numpy as np

from cascade_env.engine._observing import BLOCK, SETS, write_observations, write_totals
from cascade_env.engine.bits import int64, nth, store_plane, uint64
from cascade_env.engine.dealing import draw_hand, list_cards, substream
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import follow_hand, left_of, pick_and_pass
from cascade_env.engine.scoring import score_game
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import Clock


@kernel
def deal(
    first: int,
    last: int,
    hands: np.ndarray,
    key: int,
    match: int,
    fields: tuple[int, ...],
) -> None:
    """Deal a round. A game's cards depend on the key, match, round and its index alone."""
    clock = Clock(*fields)
    hand_size, players = clock.hand_size, clock.num_players
    stream = substream(substream(np.uint64(key), match), clock.round)
    ordered, stock = np.zeros(64, np.int8), np.empty(64, np.int8)
    size = list_cards(clock.deck, ordered)
    for game in range(first, last):
        state = substream(stream, game)
        for place in range(64):
            stock[place] = ordered[place]
        for seat in range(players):
            state, hand = draw_hand(state, stock, size - seat * hand_size, hand_size)
            hands[0, game * players + seat] = hand


@inline
def pile_of(picks: np.ndarray, row: int, turn: int) -> int:
    pile = 0
    for past in range(turn):
        pile |= 1 << int64(picks[uint64(past), uint64(row)])
    return pile


@inline
def _observe(
    first: int,
    last: int,
    hands: np.ndarray,
    picks: np.ndarray,
    totals: np.ndarray,
    clock: Clock,
    out: np.ndarray,
    masks: np.ndarray,
    sets: np.ndarray,
) -> None:
    players = clock.num_players
    write_observations(out, sets, hands, picks, first * players, last * players, clock)
    for row in range(first * players, last * players):
        store_plane(masks, row * NUM_CARDS, hands[uint64(clock.turn), uint64(row)])
    if clock.round or clock.turn == clock.hand_size:
        for game in range(first, last):
            for seat in range(players):
                write_totals(out, game * players + seat, totals, game, seat)


@kernel
def play(
    first: int, last: int, hands: np.ndarray, picks: np.ndarray, cards: np.ndarray, turn: int
) -> bool:
    """Play (games, players) cards; False if one is illegal."""
    legal = True
    for start in range(first, last, 8 * BLOCK):
        legal &= pick_and_pass(start, min(start + 8 * BLOCK, last), hands, picks, cards, turn)
    return legal


@kernel
def observe(
    first: int,
    last: int,
    hands: np.ndarray,
    picks: np.ndarray,
    totals: np.ndarray,
    fields: tuple[int, ...],
    out: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Write every seat's observation and mask."""
    clock = Clock(*fields)
    sets = np.zeros((SETS, min(BLOCK, last - first) * clock.num_players), np.int64)
    for start in range(first, last, BLOCK):
        _observe(start, min(start + BLOCK, last), hands, picks, totals, clock, out, masks, sets)


@kernel
def play_and_observe(
    first: int,
    last: int,
    hands: np.ndarray,
    picks: np.ndarray,
    cards: np.ndarray,
    totals: np.ndarray,
    fields: tuple[int, ...],
    out: np.ndarray,
    masks: np.ndarray,
) -> bool:
    """`play` the turn before this clock's, then `observe`, with one hand-over between threads."""
    if not play(first, last, hands, picks, cards, fields[0] - 1):
        return False
    observe(first, last, hands, picks, totals, fields, out, masks)
    return True


@kernel
def play_one_game(
    hands: np.ndarray,
    rounds: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
    masks: np.ndarray,
    packed: int,
    round_index: int,
    turn: int,
    deck: int,
) -> bool:
    """`play_and_observe` with the cheapest arguments. `packed` has six bits for each card."""
    cards: np.ndarray = np.empty(totals.shape, np.int64)
    for seat in range(cards.shape[1]):
        cards[0, seat] = (packed >> (6 * seat)) & 63
    clock = Clock(turn, len(hands) - 1, cards.shape[1], round_index, len(rounds), deck)
    picks, sets = rounds[round_index], np.zeros((SETS, cards.shape[1]), np.int64)
    legal = pick_and_pass(0, 1, hands, picks, cards, turn - 1)
    _observe(0, 1, hands, picks, totals, clock, out, masks, sets)
    return legal


@kernel
def pick_at_random(
    first: int, last: int, hands: np.ndarray, turn: int, draws: np.ndarray, out: np.ndarray
) -> None:
    """Write (games, players) cards, one of each hand, from as many draws in [0, 1)."""
    players, held = out.shape[1], hands[turn]
    cards, uniform, size = out.reshape(-1), draws.reshape(-1), len(hands) - 1 - turn
    for row in range(uint64(first * players), uint64(last * players)):
        cards[row] = nth(held[row], int64(np.int32(uniform[row] * size)))


@inline
def _gather_piles(picks: np.ndarray, first: int, turn: int, piles: np.ndarray) -> None:
    flat = piles.flat
    for past in range(uint64(turn)):
        for row in range(uint64(piles.size)):
            flat[row] |= 1 << int64(picks[past, uint64(first) + row])


@kernel
def gather_piles(picks: np.ndarray, turn: int, players: int) -> np.ndarray:
    """(games, players) card sets of the first `turn` picks."""
    piles = np.zeros((picks.shape[1] // players, players), np.int64)
    _gather_piles(picks, 0, turn, piles)
    return piles


@kernel
def score_round(first: int, last: int, picks: np.ndarray, out: np.ndarray) -> None:
    """Write a finished round's (games, players) scores."""
    for start in range(first, last, 8 * BLOCK):
        scores = out[start : min(start + 8 * BLOCK, last)]
        piles = np.zeros(scores.shape, np.int64)
        _gather_piles(picks, start * out.shape[1], len(picks), piles)
        for game in range(len(piles)):
            score_game(piles, game, scores)


@kernel
def copy_view(
    hands: np.ndarray, picks: np.ndarray, totals: np.ndarray, rows: np.ndarray, turn: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `hands`, `picks` and `totals` of a `View` of these rows."""
    players = totals.shape[1]
    own_hands = np.empty((len(rows), turn + 1), np.int64)
    own_picks = np.empty((len(rows), turn), np.int64)
    own_totals = np.empty((len(rows), players), np.int64)
    for index, row in enumerate(rows):
        game, seat = divmod(row, players)
        for past in range(turn + 1):
            own_hands[index, past] = hands[past, row]
        for past in range(turn):
            own_picks[index, past] = picks[past, row]
        for place in range(players):
            own_totals[index, place] = totals[game, seat]
            seat = left_of(seat, players)
    return own_hands, own_picks, own_totals


@kernel
def copy_table(picks: np.ndarray, rows: np.ndarray, players: int) -> np.ndarray:
    """(rows, turns, players) everyone's picks, from the seat of each of these rows leftwards."""
    out = np.empty((len(rows), len(picks), players), np.int64)
    for index, row in enumerate(rows):
        game, seat = divmod(row, players)
        for place in range(players):
            for turn in range(len(picks)):
                out[index, turn, place] = picks[turn, game * players + seat]
            seat = left_of(seat, players)
    return out


@kernel
def recall_round(picks: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """What the seats of these rows know of a finished round, in the order of `Past`."""
    hand_size, players = len(picks), scores.shape[1]
    own_hands = np.empty((len(rows), hand_size), np.int64)
    own_picks = np.empty((len(rows), hand_size), np.int8)
    piles = np.empty((len(rows), players), np.int64)
    own_scores = np.empty((len(rows), players), np.int16)
    for index, row in enumerate(rows):
        game, seat = divmod(row, players)
        for turn in range(hand_size):
            own_hands[index, turn] = follow_hand(picks, game, players, seat, turn)[0]
            own_picks[index, turn] = picks[turn, row]
        for place in range(players):
            piles[index, place] = pile_of(picks, game * players + seat, hand_size)
            own_scores[index, place] = scores[game, seat]
            seat = left_of(seat, players)
    return own_hands, own_picks, piles, own_scores
