"""The engine's compiled loops. Each works on games `first` to `last`, so threads can share a batch.

Histories have one row per seat of each game, `game * players + seat`: `hands` is
(rows, hand_size + 1) card sets and `picks` (rows, hand_size) cards. `fields` are a `Clock`'s.
"""

import numpy as np

from cascade_env.engine._bits import count, int64, nth, store_plane
from cascade_env.engine._dealing import draw_hand, holds, left_of, list_cards, substream
from cascade_env.engine._jit import inline, kernel
from cascade_env.engine._observing import write_observation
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
            hands[game * players + seat, 0] = hand


@inline
def _pile(picks: np.ndarray, row: int, turn: int) -> int:
    pile = 0
    for past in range(turn):
        pile |= 1 << int64(picks[np.uint64(row), np.uint64(past)])
    return pile


@inline
def _play_game(
    hands: np.ndarray, picks: np.ndarray, cards: np.ndarray, game: int, turn: int
) -> bool:
    players = cards.shape[1]
    now = np.uint64(turn)
    legal = True
    for seat in range(players):
        row = np.uint64(game * players + seat)
        hand, card = hands[row, now], cards[np.uint64(game), np.uint64(seat)]
        legal &= holds(hand, card)
        picks[row, now] = card
        receiver = np.uint64(game * players + left_of(seat, players))
        hands[receiver, np.uint64(turn + 1)] = hand & ~(1 << (card & 63))
    return legal


@kernel
def play(
    first: int, last: int, hands: np.ndarray, picks: np.ndarray, cards: np.ndarray, turn: int
) -> bool:
    """Pick and pass; False if a pick is illegal.

    Only slots past `turn` are written, so nothing has happened until the caller moves its clock.
    """
    legal = True
    for game in range(first, last):
        legal &= _play_game(hands, picks, cards, game, turn)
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
    turn, players = clock.turn, clock.num_players
    for game in range(first, last):
        for seat in range(players):
            row = game * players + seat
            pile = _pile(picks, row, turn)
            write_observation(out, row, hands, picks, pile, totals, game, seat, clock)
            store_plane(masks, row * NUM_CARDS, hands[np.uint64(row), np.uint64(turn)])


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
    """`play` the turn before this clock's, then `observe`, in blocks that stay in the cache."""
    clock = Clock(*fields)
    for start in range(first, last, 32):
        stop = min(start + 32, last)
        if not play(start, stop, hands, picks, cards, clock.turn - 1):
            return False
        observe(start, stop, hands, picks, totals, fields, out, masks)
    return True


@kernel
def pick_at_random(
    first: int, last: int, hands: np.ndarray, turn: int, draws: np.ndarray, out: np.ndarray
) -> None:
    """Write (games, players) cards, one of each hand, from as many draws in [0, 1)."""
    players = out.shape[1]
    cards, uniform = out.reshape(-1), draws.reshape(-1)
    for row in range(np.uint64(first * players), np.uint64(last * players)):
        hand = hands[row, np.uint64(turn)]
        cards[row] = nth(hand, int64(uniform[row] * count(hand)))


@kernel
def gather_piles(picks: np.ndarray, turn: int, players: int) -> np.ndarray:
    """(games, players) card sets of the first `turn` picks."""
    piles = np.empty((len(picks) // players, players), np.int64)
    for game in range(len(piles)):
        for seat in range(players):
            piles[game, seat] = _pile(picks, game * players + seat, turn)
    return piles


@kernel
def score_round(first: int, last: int, picks: np.ndarray, out: np.ndarray) -> None:
    """Write a finished round's (games, players) scores."""
    players = out.shape[1]
    piles = gather_piles(picks[first * players : last * players], picks.shape[1], players)
    scores = out[first:last]
    for game in range(last - first):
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
            own_hands[index, past] = hands[row, past]
        for past in range(turn):
            own_picks[index, past] = picks[row, past]
        for place in range(players):
            own_totals[index, place] = totals[game, seat]
            seat = left_of(seat, players)
    return own_hands, own_picks, own_totals


@inline
def _hand_held(picks: np.ndarray, game: int, players: int, seat: int, turn: int) -> int:
    """A hand is the cards later picked from it, so finished rounds keep only their picks."""
    hand = 0
    for later in range(turn, picks.shape[1]):
        hand |= 1 << int64(picks[game * players + seat, later])
        seat = left_of(seat, players)
    return hand


@kernel
def recall_round(picks: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """What the seats of these rows know of a finished round, in the order of `Past`."""
    hand_size, players = picks.shape[1], scores.shape[1]
    own_hands = np.empty((len(rows), hand_size), np.int64)
    own_picks = np.empty((len(rows), hand_size), np.int8)
    piles = np.empty((len(rows), players), np.int64)
    own_scores = np.empty((len(rows), players), np.int16)
    for index, row in enumerate(rows):
        game, seat = divmod(row, players)
        for turn in range(hand_size):
            own_hands[index, turn] = _hand_held(picks, game, players, seat, turn)
            own_picks[index, turn] = picks[row, turn]
        for place in range(players):
            piles[index, place] = _pile(picks, game * players + seat, hand_size)
            own_scores[index, place] = scores[game, seat]
            seat = left_of(seat, players)
    return own_hands, own_picks, piles, own_scores


@kernel
def load_round(played: np.ndarray, picks: np.ndarray) -> None:
    """Copy a round's (turns, games, players) cards into its history."""
    turns, games, players = played.shape
    for game in range(games):
        for turn in range(turns):
            for seat in range(players):
                picks[np.uint64(game * players + seat), turn] = played[turn, game, seat]


@kernel
def load_hands(held: np.ndarray, picks: np.ndarray, now: int, hands: np.ndarray) -> None:
    """Fill in a round's hands, backwards from the (games, players) sets `held` at turn `now`."""
    games, players = held.shape
    for game in range(games):
        for last_seat in range(players):
            seat, hand = last_seat, held[game, last_seat]
            hands[np.uint64(game * players + seat), now] = hand
            for turn in range(now - 1, -1, -1):
                seat = seat - 1 if seat else players - 1
                row = np.uint64(game * players + seat)
                hand |= 1 << int64(picks[row, np.uint64(turn)])
                hands[row, np.uint64(turn)] = hand
