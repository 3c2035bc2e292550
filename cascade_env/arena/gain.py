"""What one seat's picks gained over its policy: an unbiased estimate with little variance.

By the performance difference lemma (Kakade and Langford, 2002), a player's value less a policy's
is the expected sum, over the player's own picks, of each pick's advantage under that policy. Picks
that the policy would have made too add exactly nothing, which is where the variance goes.

Against a population, the policy is a member that is drawn by its weight, and so is worth par.
"""

import math
from collections.abc import Sequence

import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env.arena.intervals import Estimate, Sample
from cascade_env.engine.asking import ask_probabilities, require_probabilities
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.passing import picked_from_deals
from cascade_env.engine.policy import Policy
from cascade_env.engine.position import Position
from cascade_env.engine.scoring import win_shares
from cascade_env.engine.worlds import draw_keys
from cascade_env.errors import InputError, plain
from cascade_env.game.cards import KIND_OF
from cascade_env.game.rules import Rules
from cascade_env.policies.population import Member
from cascade_env.policies.seating import Roster, Seating, ask
from cascade_env.search.lines import Evidence, Lines
from cascade_env.search.models import NamedModels
from cascade_env.styles import Styled

#: How many of a population's heaviest members are tried as the guide, and in how many games.
_GUIDES, _GAMES = 16, 256


def gains(
    played: Position,
    members: Sequence[Member],
    drawn: np.ndarray,
    playouts: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(N,) seat 0's gain in win share over par, in finished games against the `drawn` members.

    `drawn` is (N, players), and its first column is ignored.

    An advantage is the mean of `playouts` pairs of fresh playouts. They start from the true
    members, and from the true hidden cards as far as the seat had evidence of them, and draw the
    rest anew from its exact distribution. In a face-up game they start from the true deal. Nothing
    that the search believed or played out enters.
    """
    rules, size = played.rules, played.rules.hand_size
    games = np.arange(len(played)).repeat(playouts)
    picks, total = played.picks[:, games].astype(np.int64), np.zeros(len(games))
    names, policies, weights = zip(*members, strict=True)
    models, who = NamedModels(policies, names, weights), drawn[games]
    who[:, 0] = rng.spawn(1)[0].choice(len(members), len(games), p=models.prior)
    for first in range(0, rules.length, size):
        turns = picks[first : first + size]
        deals = picked_from_deals(turns)
        for turn in range(size - 1):
            evidence = Evidence(rules, games, picks[:first], deals, turns[:turn])
            lines = Lines.given(evidence, models, who, draw_keys(rng, len(games)))
            usual, made = lines.ask().cards, turns[turn, :, 0]
            differ = KIND_OF[usual[:, 0]] != KIND_OF[made] if models.merged else usual[:, 0] != made
            rows, seed = np.flatnonzero(differ), int(rng.integers(1 << 62))
            if len(rows):
                cards = usual[rows]
                total[rows] -= _win(lines.select(rows, seed), cards)
                cards[:, 0] = made[rows]
                total[rows] += _win(lines.select(rows, seed), cards)
    return total.reshape(-1, playouts).mean(axis=1)


def _win(lines: Lines, cards: np.ndarray) -> np.ndarray:
    """Seat 0's share of the win, if these cards are played and then all keep to their models."""
    lines.play(cards)
    while not lines.batch.done:
        lines.play(lines.ask().cards)
    return win_shares(lines.batch.scores)[:, 0]


def searched_share(players: int, shares: Sample) -> Estimate:
    """The search's win share. Most deals gain little, so one game's whole win may go unseen."""
    share = shares.unbounded(unseen=1 / players)
    return Estimate(*np.clip([share.mean, share.low, share.high], 0, 1).tolist())


def choose_guide(members: Sequence[Member], rules: Rules) -> int:
    """The member that does best among them all, for a search to start from. All are checked."""
    names, policies, weights = zip(*members, strict=True)
    for name, policy, weight in members:
        if weight and not isinstance(policy, Styled):  # a style draws from its own probabilities
            _check_searchable(policy, name, rules)
    tried = np.argsort(np.negative(weights), stable=True)[: min(np.count_nonzero(weights), _GUIDES)]
    if len(tried) == 1:
        return int(tried[0])
    batch, rng = BatchEnv.from_rules(rules, len(tried) * _GAMES), derive_rng(0, "guide")
    lineup = rng.choice(len(members), (batch.num_games, rules.num_players), p=weights)
    lineup[:, 0] = tried.repeat(_GAMES)
    batch.start(0)
    rngs = dict.fromkeys(range(rules.num_players), rng)
    Seating.by_seat(Roster(policies, labels=names), lineup, rngs).play_out(batch)
    return int(tried[win_shares(batch.scores)[:, 0].reshape(-1, _GAMES).sum(axis=1).argmax()])


def _check_searchable(policy: Policy, name: str, rules: Rules) -> None:
    """The estimate takes the policy's picks to be drawn from its probabilities. Test that."""
    other_way = "search against an imitation of it: cascade exploit --watch 1000"
    require_probabilities(policy, name, "A search", other_way)
    batch, rng = BatchEnv.from_rules(rules, 256), derive_rng(0, "sampling check")
    batch.start(0)
    surprise = variance = 0.0
    while not batch.done and batch.round == 0:
        chances = ask_probabilities(policy, name, batch.view(0))
        cards = batch.random_picks(rng)
        cards[:, 0] = ask(policy, name, batch, 0, rng)
        expected = (chances**2).sum(axis=1)
        surprise += (chances[np.arange(len(cards)), cards[:, 0]] - expected).sum()
        variance += ((chances**3).sum(axis=1) - expected**2).sum()
        batch.advance(cards)
    if abs(surprise) > 6 * math.sqrt(max(variance, 0)) + 2:
        raise InputError(
            f"The picks of {plain(name)} do not follow its probabilities(view), so a bound "
            "would be false. If it takes its likeliest pick, give that pick the probability 1. Or "
            f"{other_way}."
        )
