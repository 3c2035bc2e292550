"""Games for the tests of bots. Run it to print the recorded play that pins them."""

import hashlib

import numpy as np

from cascade_env import BatchEnv, card_name, load_policy
from cascade_env._support.seeding import derive_rng
from cascade_env.bots import BOTS
from cascade_env.engine.scoring import win_shares
from cascade_env.policies.seating import Seating
from reference import TABLE_SIZES

SMALL_DECK = "2C 3C 4C KC AC 2D 3D 4D 2H 3H JH AH 2S 3S 4S QS KS AS 5S"


def quick(name):
    return load_policy("search:samples=64" if name == "search" else name)


def played(policies, games, seed=0, **options):
    """A finished batch. An illegal pick raises."""
    batch = BatchEnv(games, len(policies), **options)
    batch.start(seed)
    rngs = [derive_rng(seed, seat) for seat in range(len(policies))]
    Seating.of(policies, games, rngs).play_out(batch)
    return batch


def times_par(batch):
    return win_shares(batch.scores)[:, 0].mean() * batch.num_players


def replayed(worlds, rules):
    batch = BatchEnv(len(worlds.hands), **rules.options())
    batch.start(options={"deals": worlds.deals})
    for cards in worlds.picks:
        batch.advance(cards)
    return batch


def recording(name, players):
    """One game's picks at default settings, and a digest of many matches on two decks."""
    rivals = ["heuristic", "greedy", "spades", "random", "faces"][: players - 1]
    picks = played([name, *rivals], 1).history()[1][0]
    digest = hashlib.sha256()
    for deck in None, SMALL_DECK:
        batch = played([quick(name), *rivals], 8 if name == "search" else 200, rounds=2, deck=deck)
        digest.update(batch.view(0).past_picks.astype(np.int8).tobytes())
    cards = " ".join(card_name(turn[0]) for turn in picks)
    return f"{name} {players}: {cards} | {digest.hexdigest()[:16]}"


if __name__ == "__main__":
    for name in BOTS:
        for players in TABLE_SIZES:
            print(recording(name, players))
