"""Tune the weights of the `heuristic` bot for win share, one table size at a time.

    python tools/tune_heuristic.py --out heuristic.json

The method is natural policy gradient on a softmax over the bot's weighted sums, which cools until
it plays as the bot does. The other seats hold random, greedy, the specialists, the learner itself
and its earlier versions: at half of the tables all the same, at the rest mixed. One game in eight
has a random reduced deck. Whole games run inside one kernel.

The play of `heuristic` is fixed, so better weights belong to a bot with a new name.
"""

import json
import re
import time
from typing import TextIO

import click
import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env.bots.heuristic import blend, earliness, heaviest, weigh
from cascade_env.bots.simple import chase
from cascade_env.bots.terms import NUM_GROUPS, NUM_TERMS, TERMS, describe, make_scratch
from cascade_env.engine.bits import count, nth
from cascade_env.engine.dealing import draw_hand, list_cards, random_below, substream
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import left_of
from cascade_env.engine.scoring import score_game, win_share
from cascade_env.game.cards import CLUBS, COURTS, DIAMONDS, FULL_DECK, HEARTS, NUM_CARDS, SPADES
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, MIN_PLAYERS, Game

#: Where tuning starts: roughly the points that a card is worth.
START: dict[str, dict[str, float]] = {
    "clubs": {"base": 1.5, "completes": 6, "one_short_and_hoped": 3, "two_short_and_hoped": 2},
    "diamonds": {"base": 2, "first": 1, "level": 1.5, "one_ahead": 1.5, "out_of_reach": -2},
    "hearts": {"base": 1, "completes": 3, "one_short_and_hoped": 1.5},
    "spades": {"base": 1, "own": 4, "likely": 1},
    "face": {"points": 1, "tripled": 2, "ace_hoped": 0.7, "ace_comes_back": 0.7},
    "ace": {"own_faces": 2, "faces_hoped": 1, "faces_come_back": 1},
}
#: A seat holds one of these, or FROZEN + i for earlier version i.
LEARNER, RANDOM, GREEDY, FROZEN = 0, 1, 2, 8
#: Of GREEDY itself, and of the specialists that follow it.
WANTED = (0, CLUBS, DIAMONDS, HEARTS, SPADES, COURTS)
VERSIONS = 8
SHARES = np.array([0.2, 0.06, 0.16, *[0.04] * 5, *[0.38 / VERSIONS] * VERSIONS])
SIZE = NUM_GROUPS * NUM_TERMS


@inline
def _explore(
    options: np.ndarray,
    terms: np.ndarray,
    found: int,
    weights: np.ndarray,
    draw: float,
    chances: np.ndarray,
    slope: np.ndarray,
    early: float,
) -> int:
    """Sample an option, and add the gradient of its log-probability to (2, SIZE) `slope`."""
    top, total = -np.inf, 0.0
    for option in range(found):
        chances[option] = weigh(options, terms, option, weights)
        top = max(top, chances[option])
    for option in range(found):
        chances[option] = np.exp(chances[option] - top)
        total += chances[option]
    chosen, passed = 0, chances[0]
    while passed < draw * total and chosen < found - 1:
        chosen += 1
        passed += chances[chosen]
    for option in range(found):
        surprise = (option == chosen) - chances[option] / total
        if abs(surprise) > 1e-3:
            start = options[option, 1] * NUM_TERMS
            for term in range(NUM_TERMS):
                slope[0, np.uint64(start + term)] += early * surprise * terms[option, term]
                slope[1, np.uint64(start + term)] += (1 - early) * surprise * terms[option, term]
    return options[chosen, 0]


@kernel
def play(
    key: int,
    tables: np.ndarray,
    decks: np.ndarray,
    learner: np.ndarray,
    frozen: np.ndarray,
    early: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Play (games, players) line-ups, each pair of games on one deal.

    Returns for seat 0 its win share, its lead over the best rival, and (games, 2, SIZE) gradients
    of the log-probability of its picks.
    """
    games, players = tables.shape
    wins, leads = np.empty(games), np.empty(games)
    slopes, unused = np.zeros((games, 2, SIZE), np.float32), np.zeros((2, SIZE), np.float32)
    hands, picks = np.zeros((players, 19), np.int64), np.zeros((players, 18), np.int64)
    piles, scores = np.zeros((1, players), np.int64), np.zeros((1, players), np.int64)
    options, terms, places, odds = make_scratch()
    stock, chances = np.zeros(64, np.int8), np.zeros(20)
    for index in range(games):
        state = substream(np.uint64(key), index // 2)
        cards = list_cards(decks[index], stock)
        size = min(cards // players, MAX_TURNS)
        game = Game(players, size, decks[index])
        for seat in range(players):
            state, hands[seat, 0] = draw_hand(state, stock, cards - seat * size, size)
            piles[0, seat] = 0
        own = substream(state, index)
        for turn in range(size):
            for seat in range(players):
                hand, pile, who = hands[seat, turn], piles[0, seat], tables[index, seat]
                if who == RANDOM or turn == size - 1:
                    best = hand
                elif GREEDY <= who < FROZEN:
                    best = chase(hand, pile, WANTED[who - GREEDY])
                else:
                    found = describe(hands, picks, seat, turn, game, options, terms, places, odds)
                    if who == LEARNER:
                        if seat:
                            state, draw = random_below(state, 64)
                        else:
                            own, draw = random_below(own, 64)
                        own, fine = random_below(own, 64)
                        best = _explore(
                            options,
                            terms,
                            found,
                            learner[size - turn],
                            (draw + (fine + 0.5) / 64) / 64,
                            chances,
                            unused if seat else slopes[index],
                            early[size - turn],
                        )
                    else:
                        best = heaviest(options, terms, found, frozen[who - FROZEN, size - turn])
                state, choice = random_below(state, count(best))
                card = picks[seat, turn] = nth(best, choice)
                piles[0, seat] = pile | (1 << card)
                hands[left_of(seat, players), turn + 1] = hand & ~(1 << card)
        score_game(piles, 0, scores)
        wins[index], leads[index] = win_share(scores, 0, 0), scores[0, 0] - scores[0, 1:].max()
    return wins, leads, slopes


def draw_games(rng: np.random.Generator, pairs: int, players: int) -> tuple[np.ndarray, np.ndarray]:
    """Line-ups and decks, each twice in a row, so that one game is the other's baseline."""
    tables = rng.choice(len(SHARES), (pairs, players), p=SHARES)
    tables[::2] = tables[::2, :1]
    tables[:, 0] = LEARNER
    decks = np.full(pairs, FULL_DECK)
    small = pairs // 8
    sizes = rng.integers(2 * players, NUM_CARDS, (small, 1))
    kept = rng.random((small, NUM_CARDS)).argsort(1) < sizes
    decks[:small] = (kept << np.arange(NUM_CARDS, dtype=np.int64)).sum(1)
    return tables.repeat(2, 0), decks.repeat(2)


def starting_weights() -> np.ndarray:
    weights = np.zeros((NUM_GROUPS, NUM_TERMS, 2))
    for group, (name, terms) in enumerate(TERMS.items()):
        weights[group, : len(terms)] = [[START[name].get(term, 0)] for term in terms]
    return weights


def tune(players: int, updates: int, pairs: int, seed: int) -> np.ndarray:
    """(groups, terms, 2) weights: the mean of the last fifth of the updates."""
    rng = derive_rng(seed, "tune", players)
    weights, early = starting_weights(), earliness(players)
    frozen = np.stack([blend(weights, players)] * VERSIONS)
    fisher, last = np.zeros((2 * SIZE, 2 * SIZE)), []
    for update in range(updates):
        progress = update / updates
        tables, decks = draw_games(rng, pairs, players)
        key = int(rng.integers(1 << 62))
        wins, leads, slopes = play(key, tables, decks, blend(weights, players), frozen, early)
        # A win smoothed over a few points has nearly the same optimum, and less noise.
        reward = np.tanh(leads / (12 - 8 * progress))
        slopes = slopes.reshape(len(slopes), -1)
        advantage = np.outer(reward[::2] - reward[1::2], [1, -1]).ravel().astype(np.float32)
        gradient = advantage @ slopes / len(slopes)
        some = slopes[:: max(len(slopes) // 1024, 1)]
        fisher += (some.T @ some / len(some) - fisher) * max(0.25, 1 / (update + 1))
        step = np.linalg.solve(fisher + 2e-3 * np.eye(2 * SIZE), gradient)
        divergence = 0.05 * (1 - progress) ** 2 + 0.005  # per game, between successive versions
        step *= np.sqrt(2 * divergence / (step @ gradient))
        weights = weights + np.moveaxis(step.reshape(2, NUM_GROUPS, NUM_TERMS), 0, -1)
        if progress >= 0.8 or update == updates - 1:
            last.append(weights)
        if update % max(updates // 40, 1) == 0:
            frozen[rng.integers(VERSIONS)] = blend(weights, players)
        if update % max(updates // 10, 1) == 0:
            click.echo(f"{players} players, update {update}: {wins.mean() * players:.2f} x par")
    return np.mean(last, axis=0)


def as_json(tuned: dict[int, np.ndarray]) -> str:
    named = {
        players: {
            name: dict(zip(terms, weights[group].round(3).tolist(), strict=False))
            for group, (name, terms) in enumerate(TERMS.items())
        }
        for players, weights in tuned.items()
    }
    return re.sub(r"\[\s+(\S+)\s+(\S+)\s+\]", r"[\1 \2]", json.dumps(named, indent=1)) + "\n"


@click.command(help=__doc__)
@click.option("--out", type=click.File("w", atomic=True), required=True, help="The file to write.")
@click.option("--players", type=click.IntRange(MIN_PLAYERS, MAX_PLAYERS), multiple=True)
@click.option("--updates", type=click.IntRange(1), default=240, show_default=True)
@click.option("--pairs", type=click.IntRange(64), default=8192, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def main(out: TextIO, players: tuple[int, ...], updates: int, pairs: int, seed: int) -> None:
    sizes = players or range(MIN_PLAYERS, MAX_PLAYERS + 1)
    out.write(as_json({size: tune(size, updates, pairs, seed) for size in sizes}))
    click.echo(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
