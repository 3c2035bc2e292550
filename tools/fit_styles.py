"""Fit the lookup tables behind the playouts of `search`.

    python tools/fit_styles.py --out styles.npz

The tables are the logits of a softmax. "careful" is fitted by maximum likelihood to the picks of
`heuristic` at mixed tables, and "expert" goes on from there by policy gradient. An entry is a sum
of coarse and fine parameters, so rare entries follow common ones.

The play of `search` is fixed, so better tables belong to a bot with a new name.
"""

import time
from collections.abc import Callable
from typing import Any, BinaryIO

import click
import numpy as np
from scipy import sparse

from cascade_env import BatchEnv, load_policy
from cascade_env._support.seeding import derive_rng
from cascade_env.bots.search.lanes import WIDTH
from cascade_env.bots.search.playouts import best_move, noise_at
from cascade_env.bots.search.styles import NOISE_SIZE, STYLES, entry_facts, make_arrays
from cascade_env.bots.search.tallies import (
    ENTRIES,
    GROUPS,
    SINGLES,
    entry_of,
    moves_in,
    some_cards,
    suit_states,
)
from cascade_env.engine.bits import lowest, nth, tally
from cascade_env.engine.dealing import draw_hand, list_cards, random_unit, substream
from cascade_env.engine.jit import kernel
from cascade_env.engine.scoring import score_game, win_share
from cascade_env.game.cards import FULL_DECK, NUM_CARDS
from cascade_env.game.rules import TABLE_SIZES

SHARES = {"heuristic": 0.6, "greedy": 0.16, "random": 0.09} | dict.fromkeys(
    ("clubs", "diamonds", "hearts", "spades", "faces"), 0.03
)
KNOTS = 5


@kernel
def _choices(
    hands: np.ndarray, piles: np.ndarray, live: np.ndarray, picks: np.ndarray, size: int
) -> np.ndarray:
    """(N, 18) flat entries of the kinds in each hand: the one picked first, -1 after the last."""
    out = np.full((len(hands), 18), -1, np.int32)
    for row in range(len(hands)):
        hand, move = tally(hands[row]), tally(1 << picks[row])
        numbered, courts = suit_states(hand, tally(piles[row]), tally(live[row]))
        left, found = moves_in(hand), 0
        while left:
            out[row, found] = size * ENTRIES + entry_of(numbered, courts, lowest(move))
            left &= ~move
            move, found = left & -left, found + 1
    return out


@kernel
def _gradient(logits: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, float]:
    """The gradient of the log-likelihood, and the share of picks that were the likeliest."""
    slope, odds, hits = np.zeros(len(logits)), np.exp(logits), 0
    for row in range(len(choices)):
        found, whole, top = 0, 0.0, 0.0
        while choices[row, found] >= 0:
            whole += odds[choices[row, found]]
            top = max(top, odds[choices[row, found]])
            found += 1
        slope[choices[row, 0]] += 1
        for option in range(found):
            slope[choices[row, option]] -= odds[choices[row, option]] / whole
        hits += odds[choices[row, 0]] == top
    return slope, hits / len(choices)


def record(players: int, games: int, deck: list[int] | None, rng: np.random.Generator) -> list:
    """The heuristic's choices at mixed tables. It strays now and then, as a search would."""
    bots = [load_policy(name) for name in SHARES]
    seating = rng.choice(len(bots), (games, players), p=list(SHARES.values()))
    batch = BatchEnv(games, players, deck=deck)
    batch.start(int(rng.integers(1 << 62)))
    choices = []
    while (size := batch.rules.hand_size - batch.turn) > 1:
        cards, live = batch.random_picks(rng), np.bitwise_or.reduce(batch.hands, axis=1)
        for index, bot in enumerate(bots):
            tables, seats = np.nonzero(seating == index)
            view = batch.view(seats, tables)
            picks = bot(view, rng)
            if index == 0:
                choices.append(_choices(view.hand, view.pile, live[tables], picks, size))
                picks = np.where(rng.random(len(picks)) < 0.06, cards[tables, seats], picks)
            cards[tables, seats] = picks
        batch.advance(cards)
    return choices


def design(full: int) -> sparse.csr_array:
    """The matrix that turns parameters into flat (cards in hand, ENTRIES) logits."""
    suits, copies, gains = entry_facts()
    entry = np.arange(ENTRIES)
    state, rank = np.divmod(entry - SINGLES, 4)
    numbered = entry < GROUPS
    kind = np.where(numbered, suits, 4 + rank)
    own = np.where(numbered, entry // 100 % 10, gains)
    elsewhere = np.where(numbered, entry % 10, state & 0x88)
    held = np.where(numbered, np.minimum(copies, 4), (state >> 4) & state)
    exact = np.where(numbered, 10 * held + elsewhere, state)
    size = np.arange(full + 1)
    near = np.maximum(1 - abs((size[:, None] - 2) / (full - 2) * (KNOTS - 1) - np.arange(KNOTS)), 0)
    always, each = np.ones((full + 1, 1)), np.eye(full + 1)
    parts = [
        (always, (kind, own)),
        (always, (kind, own, elsewhere)),
        (near, (kind,)),
        (near, (kind, own)),
        (near, (kind, elsewhere)),
        (near, (kind, own, elsewhere)),
        (near, (kind, own, exact)),
        (each, (kind, own)),
        (each, (kind, held)),
        (each, (kind, own, held)),
    ]
    possible = (copies > 0) & (~numbered | (own + copies + elsewhere <= 9))
    blocks = []
    for by_size, keys in parts:
        cells = np.unique(np.stack(keys, 1)[possible], axis=0, return_inverse=True)[1].ravel()
        by_entry = sparse.csr_array(
            (np.ones(len(cells)), (entry[possible], cells)), (ENTRIES, cells.max() + 1)
        )
        blocks.append(sparse.kron(sparse.csr_array(by_size), by_entry, format="csr"))
    return sparse.hstack(blocks, format="csr")


def ascend(
    matrix: sparse.csr_array,
    start: np.ndarray,
    steps: int,
    decay: float,
    slope_at: Callable[[int, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Adam on `start + matrix @ parameters`, given `slope_at(step, logits)`."""
    parameters, mean, square = np.zeros((3, matrix.shape[1]))
    for step in range(steps):
        gradient = slope_at(step, start + matrix @ parameters) @ matrix - decay * parameters
        mean += 0.1 * (gradient - mean)
        square += max(0.02, 1 / (step + 1)) * (gradient**2 - square)
        parameters += 0.1 * (1 - step / steps) * mean / (np.sqrt(square) + 10 * decay)
    return np.clip(start + matrix @ parameters, -25, 25)


def imitate(players: int, games: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """Flat logits under which the heuristic's picks are likeliest."""
    recorded = record(players, games, None, rng)
    for _ in range(40):
        deck = rng.permutation(NUM_CARDS)[: rng.integers(2 * players, NUM_CARDS)]
        recorded += record(players, max(games // 400, 1), deck.tolist(), rng)
    held_out, *batches = np.array_split(rng.permutation(np.concatenate(recorded)), 21)
    matrix = design(NUM_CARDS // players)
    logits = ascend(
        matrix,
        np.zeros(matrix.shape[0]),
        steps,
        1 / len(batches),
        lambda step, logits: _gradient(logits, batches[step % len(batches)])[0],
    )
    hits = _gradient(logits, held_out)[1]
    click.echo(f"{players} players: the imitation makes {hits:.1%} of the heuristic's picks")
    return logits


@kernel
def _practise(
    key: int, tables: np.ndarray, odds: np.ndarray, ranks: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, float]:
    """Seat 0's policy gradient and win share, playing by `odds` twice at each table of styles."""
    players = tables.shape[1]
    hand_size = NUM_CARDS // players
    slope, wins, rewards = np.zeros(len(odds)), 0.0, np.zeros(2)
    entries, surprises = np.zeros((2, 400), np.int64), np.zeros((2, 400))
    hands, offsets, ends = (
        np.zeros(players, np.int64),
        np.zeros(players, np.int64),
        np.zeros(2, np.int64),
    )
    piles, scores = np.zeros((1, players), np.int64), np.zeros((1, players), np.int64)
    stock, dealt = np.zeros(64, np.int8), np.zeros(players, np.int64)
    for table in range(len(tables)):
        state = substream(np.uint64(key), table)
        list_cards(FULL_DECK, stock)
        for seat in range(players):
            state, cards = draw_hand(state, stock, NUM_CARDS - seat * hand_size, hand_size)
            state, draw = random_unit(state)
            dealt[seat], offsets[seat] = tally(cards), int(draw * NOISE_SIZE)
        for game in range(2):
            end = 0
            for seat in range(players):
                hands[seat], piles[0, seat] = dealt[seat], 0
            for turn in range(hand_size):
                start, live, held = (hand_size - turn) * ENTRIES, hands.sum(), turn % players
                numbered, courts = suit_states(hands[held], piles[0, 0], live)
                left, first, whole = moves_in(hands[held]), end, 0.0
                while left:
                    entries[game, end] = start + entry_of(numbered, courts, lowest(left))
                    whole += odds[entries[game, end]]
                    left, end = left & (left - 1), end + 1
                state, draw = random_unit(state)
                chosen = first
                for option in range(first, end):
                    surprises[game, option] = -odds[entries[game, option]] / whole
                    draw += surprises[game, option]
                    chosen += draw >= 0 and option < end - 1
                surprises[game, chosen] += 1
                move = 1 << nth(moves_in(hands[held]), chosen - first)
                for seat in range(players):
                    if seat:
                        held = held - 1 if held else players - 1
                        style, offset = (
                            start * WIDTH + tables[table, seat],
                            noise_at(offsets[seat], turn),
                        )
                        move = best_move(
                            ranks, noise, style, offset, hands[held], piles[0, seat], live
                        )
                    hands[held] -= move
                    piles[0, seat] += move
            for seat in range(players):
                piles[0, seat] = some_cards(piles[0, seat])
            score_game(piles, 0, scores)
            rewards[game], ends[game] = np.tanh((scores[0, 0] - scores[0, 1:].max()) / 6), end
            wins += win_share(scores, 0, 0)
        for game in range(2):
            advantage = rewards[game] - rewards[1 - game]
            for option in range(ends[game] if advantage else 0):
                slope[entries[game, option]] += advantage * surprises[game, option]
    return slope, wins / (2 * len(tables))


def improve(
    players: int, careful: np.ndarray, pairs: int, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """Flat logits that win more than `careful` at tables drawn from the search's styles."""
    rivals: Any = None

    def slope_at(step: int, logits: np.ndarray) -> np.ndarray:
        nonlocal rivals
        if step % 20 == 0:
            rivals = make_arrays(*np.clip([careful, logits], -25, 25).reshape(2, -1, ENTRIES))
        tables = rng.choice(WIDTH, (pairs, players), p=np.array(list(STYLES.values())) / 100)
        tables[::2] = tables[::2, :1]
        key = int(rng.integers(1 << 62))
        slope, wins = _practise(key, tables, np.exp(logits), rivals.ranks.ravel(), rivals.noise)
        if step % 50 == 0 or step == steps - 1:
            click.echo(f"{players} players, step {step}: {wins * players:.2f} x par")
        return slope

    return ascend(design(NUM_CARDS // players), careful / 2, steps, 0.05, slope_at)


@click.command(help=__doc__)
@click.option("--out", type=click.File("wb", atomic=True), required=True, help="The file to write.")
@click.option("--games", type=click.IntRange(100), default=40_000, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=400, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def main(out: BinaryIO, games: int, steps: int, seed: int) -> None:
    fitted = {}
    for players in TABLE_SIZES:
        rng = derive_rng(seed, "fit styles", players)
        careful = imitate(players, games, steps, rng)
        both = np.array([careful, improve(players, careful, games // 5, steps, rng)])
        fitted[str(players)] = np.rint(4 * both).astype(np.int8).reshape(2, -1, ENTRIES)
    np.savez_compressed(out, **fitted)
    click.echo(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
