"""The ways in which a round can go, and what they pay seat 0."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import left_of
from cascade_env.engine.scoring import returns_of, score_game
from cascade_env.exact.tree import Index, Tree, shown_code, state_after

_BLOCK = 1 << 16


class Plays(NamedTuple):
    """Terminal histories. Those that pay seat 0 nothing are left out."""

    #: (plays, players) each seat's last sequence.
    ends: np.ndarray
    #: (plays,) seat 0's reward times the chance of the deal.
    payoff: np.ndarray
    #: The chance of all deals that were played out for this block.
    covered: float


def list_plays(tree: Tree, reward: str, possible: np.ndarray) -> Iterator[Plays]:
    """In blocks, all plays in which the other seats keep to the (sequences,) `possible` ones."""
    players = tree.rules.num_players
    per_deal = math.factorial(tree.rules.hand_size) ** players
    step = max(_BLOCK // per_deal, 1)
    ends = np.empty((step * per_deal, players), np.int32)
    piles = np.empty(ends.shape, np.int64)
    dealt = np.empty(len(ends), np.int64)
    for all_deals, all_chances in _list_deals(tree):
        for start in range(0, len(all_deals), step):
            deals, chances = all_deals[start : start + step], all_chances[start : start + step]
            size = _play_out(tree.index, len(tree.turns), possible, deals, ends, piles, dealt)
            payoff = returns_of(_score(piles[:size]), reward)[:, 0] * chances[dealt[:size]]
            paid = np.flatnonzero(payoff != 0)
            yield Plays(ends.take(paid, axis=0), payoff[paid], chances.sum())


def _list_deals(tree: Tree) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each hand of seat 0: (deals, players) card sets, and (deals,) chances."""
    players, size, cards = tree.rules.num_players, tree.rules.hand_size, len(tree.rules.deck)
    real_deals = math.prod(math.comb(cards - seat * size, size) for seat in range(players))
    _, first_hands, first_ways = tree.draw(np.zeros(1, np.int64), size)
    for hand, multiple in zip(first_hands, first_ways, strict=True):
        deals, chances = np.array([[hand]]), np.array([multiple / real_deals])
        for _ in range(1, players):
            rows, hands, ways = tree.draw(np.bitwise_or.reduce(deals, axis=1), size)
            deals, chances = np.column_stack([deals[rows], hands]), chances[rows] * ways
        yield deals, chances


@kernel
def _play_out(
    index: Index,
    turns: int,
    possible: np.ndarray,
    deals: np.ndarray,
    ends: np.ndarray,
    shown: np.ndarray,
    dealt: np.ndarray,
) -> int:
    """Write each play's last sequences, final piles and deal, depth first. Returns how many."""
    players = deals.shape[1]
    hands = np.zeros((turns + 1, players), np.int64)
    piles = np.zeros((turns + 1, players), np.int64)
    states = np.zeros((turns, players), np.int64)
    tried = np.zeros((turns, players), np.int64)  # the sequence that each seat is on
    cards = np.zeros((turns, players), np.int64)
    size = 0
    for deal in range(len(deals)):
        for seat in range(players):
            hands[0, seat] = deals[deal, seat]
            states[0, seat] = state_after(index, 0, deals[deal, seat], 0)
        turn = seat = 0
        tried[0, 0] = index.first[states[0, 0]] - 1
        while turn >= 0:
            tried[turn, seat] += 1
            sequence = tried[turn, seat]
            if sequence == index.first[states[turn, seat] + 1]:
                turn, seat = (turn, seat - 1) if seat else (turn - 1, players - 1)
                continue
            if seat and not possible[sequence]:
                continue
            alike = hands[turn, seat] & index.group[sequence]
            picked = alike & -alike
            cards[turn, seat] = lowest(picked)
            piles[turn + 1, seat] = piles[turn, seat] | picked
            hands[turn + 1, left_of(seat, players)] = hands[turn, seat] ^ picked
            if seat + 1 < players:
                seat += 1
            elif turn + 1 < turns:
                for other in range(players):
                    arrives, seen = hands[turn + 1, other], shown_code(index, cards[turn], other)
                    states[turn + 1, other] = state_after(index, tried[turn, other], arrives, seen)
                turn, seat = turn + 1, 0
            else:
                for other in range(players):
                    ends[size, other] = tried[turn, other]
                    shown[size, other] = piles[turns, other] | hands[turns, other]
                dealt[size] = deal
                size += 1
                continue
            tried[turn, seat] = index.first[states[turn, seat]] - 1
    return size


@kernel
def _score(piles: np.ndarray) -> np.ndarray:
    scores = np.empty_like(piles)
    for play in range(len(piles)):
        score_game(piles, play, scores)
    return scores


@kernel
def add_payoffs(ends: np.ndarray, payoff: np.ndarray, reach: np.ndarray, out: np.ndarray) -> None:
    """Add to (sequences,) `out` what seat 0's sequences earn against the others' `reach`."""
    for play in range(len(ends)):
        share = payoff[play]
        for seat in range(1, ends.shape[1]):
            share *= reach[np.uint32(ends[play, seat])]
        out[np.uint32(ends[play, 0])] += share
