"""Several `Games` as the shuffled picks that a fit learns from, and those that it holds out."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from cascade_env._support.resources import keep_freed_memory
from cascade_env._support.seeding import derive_rng
from cascade_env.agents.opponent_model import input_size, inputs
from cascade_env.datasets.games import Games
from cascade_env.datasets.transitions import Transitions
from cascade_env.errors import InputError
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import SIZES

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 1000
#: At most one game in so many is taken for a copy by chance.
_RARITY = 10**6
#: The picks of one read from the games, and the least and the most of one step. Within those
#: bounds an epoch has this many steps.
_READ_PICKS, _STEP_PICKS, _STEPS = 24_576, (1024, 6144), 2000


class Picks(NamedTuple):
    """N picks that had a choice."""

    features: torch.Tensor
    #: (N, 20) the logarithm of the number of cards in hand that each choice stands for.
    copies: torch.Tensor
    #: (N,) the choice, and who made it, as an index into `Data.names`.
    made: torch.Tensor
    player: torch.Tensor


class Data:
    """The last twentieth of each `Games` is held out, once all copies of games are gone."""

    def __init__(self, games: Sequence[Games], seed: int) -> None:
        if not games or any(len(one) < 2 or one.rules.hand_size < 2 for one in games):
            raise InputError("Give at least two games in each file, with hands of two or more.")
        self.games = games = _without_copies(games)
        self.seed = seed
        #: How many picks each player made.
        self.counts = Counter[str]()
        for one in games:
            seats = np.bincount(one.players.ravel(), minlength=len(one.names)) * one.rules.length
            self.counts += Counter(dict(zip(one.names, seats.tolist(), strict=True)))
        self.names = list(self.counts)
        cuts = [min(math.ceil(_HELD_OUT_SHARE * len(one)), _MOST_HELD_OUT) for one in games]
        self._taught = [one[:-cut] for one, cut in zip(games, cuts, strict=True) if len(one) > cut]
        if not self._taught:
            raise InputError("These are all copies of one game. Give at least two that differ.")
        self._held_out = [one[-cut:] for one, cut in zip(games, cuts, strict=True)]
        keep_freed_memory(4 * input_size() * _READ_PICKS + (1 << 20))

    def share(self, name: str) -> float:
        """A player's share of the picks."""
        return self.counts[name] / self.counts.total()

    def taught(self, epoch: int) -> Iterator[tuple[float, Picks]]:
        """Each step's picks, and the share of the epoch that lies before it."""
        size = np.clip(self.counts.total() / _STEPS, *_STEP_PICKS)
        for before, share, picks in self._read(self._taught, epoch):
            steps = math.ceil(len(picks.made) / size)
            for step in range(steps):
                yield before + share * step / steps, Picks(*(one[step::steps] for one in picks))

    def held_out(self) -> Iterator[Picks]:
        return (picks for *_, picks in self._read(self._held_out, 0))

    def _read(self, games: list[Games], epoch: int) -> Iterator[tuple[float, float, Picks]]:
        """Every read takes the same share of each `Games`."""
        sizes = [one.players.size * one.rules.length for one in games]
        reads, rng = math.ceil(sum(sizes) / _READ_PICKS), derive_rng(self.seed, "fit", epoch)
        batches = [
            iter(one.batches(math.ceil(size / reads), seed=int(rng.integers(1 << 62))))
            for one, size in zip(games, sizes, strict=True)
        ]
        numbers = {name: number for number, name in enumerate(self.names)}
        players = [np.array([numbers.get(name, 0) for name in one.names]) for one in games]
        for read in range(reads):
            parts = [
                batch._replace(player=who[batch.player])
                for source, who in zip(batches, players, strict=True)
                if (batch := next(source, None))
            ]
            if parts:
                yield read / reads, 1 / reads, _shuffled(parts, rng)


def _without_copies(games: Sequence[Games]) -> list[Games]:
    """Each game once, judged by its picks and its players.

    A small deck repeats games by chance, and those belong to the data. So a copy is a run of games
    that came before, and that is too long for chance. With the whole deck, one game is enough.
    """
    seen: set[int] = set()
    kept, total = [], sum(map(len, games))
    for one in games:
        rules, names = one.rules, np.array(list(map(hash, one.names)))
        deals = math.perm(len(rules.deck), rules.num_players * rules.hand_size)
        deals = (deals // math.factorial(rules.hand_size) ** rules.num_players) ** rules.rounds
        length = min(math.ceil(math.log(_RARITY * total, deals)), len(one))
        rows = zip(one.position.picks.swapaxes(0, 1), names[one.players], strict=True)
        keys = [hash((picks.tobytes(), players.tobytes())) for picks, players in rows]
        is_new = np.ones(len(one), bool)
        for first in range(len(one) - length + 1):
            if (run := hash(tuple(keys[first : first + length]))) in seen:
                is_new[first : first + length] = False
            seen.add(run)
        kept += [one[is_new]] if is_new.any() else []
    return kept


def _shuffled(parts: list[Transitions], rng: np.random.Generator) -> Picks:
    names = "observation", "action_mask", "action", "player"
    blind = [part._replace(observation=part.observation[:, : SIZES["memory"]]) for part in parts]
    columns = [np.concatenate([getattr(part, name) for part in blind]) for name in names]
    rows = rng.permutation(np.flatnonzero(columns[1].sum(axis=1) > 1))
    observations, masks, cards, players = (column[rows] for column in columns)
    features, choices, _ = inputs(observations)
    hands = masks @ (1 << np.arange(NUM_CARDS))
    copies = torch.from_numpy(np.bitwise_count(choices & hands[:, None])).float().log()
    made = ((choices >> cards[:, None]) & 1).argmax(axis=1)
    return Picks(torch.from_numpy(features), copies, *map(torch.from_numpy, (made, players)))
