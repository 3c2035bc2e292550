"""The posterior over who the opponents are, given guesses at what they picked.

Either all opponents are one model, or each is drawn by itself. A posterior has a row for each
player: row 0 is about that one model, and row `j` about the opponent in seat `j` otherwise.
"""

from typing import NamedTuple

import numpy as np

from cascade_env.engine.bits import lowest, uint64
from cascade_env.engine.jit import inline, kernel, vector_kernel
from cascade_env.game.cards import TASTE_OF, TASTES
from cascade_env.search.keys import place_of

#: The chance that a model picks at random, so that one surprise does not rule it out.
SLIP = 1e-3
#: Smaller chances become 0, since arithmetic near the end of float32's range is slow.
_TINY = np.float32(1e-20)
_GROUPS = len(TASTES)


class Posterior(NamedTuple):
    """One for each of N games or particles."""

    #: (N, players, suspects) float32 chances, which sum to 1 in each row.
    chances: np.ndarray
    #: (N,) the chance that all opponents are one model.
    alike: np.ndarray


class Suspects(NamedTuple):
    """The models that each row of each game's posterior is over, in rising order."""

    #: (games, players, suspects). A row with fewer ends with zeros, whose chance is 0.
    models: np.ndarray
    #: (games, players, 6, suspects) their factors.
    factors: np.ndarray
    #: (games, players, manners) where the suspects of each manner end.
    ends: np.ndarray


class Answers(NamedTuple):
    """What the manners make of the hands from which some picks were made."""

    #: (manners, hands, cards in hand) chances by place, and (manners, hands, 6) by group.
    chances: np.ndarray
    by_group: np.ndarray
    #: (picks,) each pick's game, its hand and card, and that hand's index in the arrays above.
    games: np.ndarray
    hands: np.ndarray
    cards: np.ndarray
    asked: np.ndarray


@kernel
def by_group(chances: np.ndarray, hands: np.ndarray) -> np.ndarray:
    out = np.zeros((len(chances), len(hands), _GROUPS), np.float32)
    for row, cards in enumerate(hands):
        for place in range(chances.shape[2]):
            for manner in range(len(chances)):
                out[manner, row, TASTE_OF[lowest(cards)]] += chances[manner, row, place]
            cards &= cards - 1
    return out


@inline
def _write_likelihoods(
    out: np.ndarray, suspects: Suspects, answers: Answers, pick: int, row: int
) -> None:
    """The chance of one pick under each suspect of a row."""
    game, card, hand = answers.games[pick], answers.cards[pick], answers.asked[pick]
    place, size = place_of(answers.hands[pick], card), answers.chances.shape[2]
    factors, first, slip = suspects.factors[game, row], 0, np.float32(SLIP / size)
    taken = factors[TASTE_OF[card]]
    for manner, last in enumerate(suspects.ends[game, row]):
        if last > first:
            plain = np.float32((1 - SLIP) * answers.chances[manner, hand, place])
            shares = answers.by_group[manner, hand]
            a, b, c, d, e, f = shares[0], shares[1], shares[2], shares[3], shares[4], shares[5]
            for one in range(uint64(first), uint64(last)):
                total = a * factors[0, one] + b * factors[1, one] + c * factors[2, one]
                total += d * factors[3, one] + e * factors[4, one] + f * factors[5, one]
                out[one] = plain * taken[one] / total + slip
        first = last


@vector_kernel
def evidence(
    posterior: Posterior, parents: np.ndarray, suspects: Suspects, answers: Answers, seat: int
) -> np.ndarray:
    """(picks, 2) the chance of each pick of `seat`, jointly with being alike and with not."""
    chances, out = posterior.chances, np.zeros((len(parents), 2))
    likelihoods = np.zeros(chances.shape[2], np.float32)
    for pick, parent in enumerate(parents):
        for apart in range(2):
            weight = abs(apart - posterior.alike[parent])
            if weight:
                _write_likelihoods(likelihoods, suspects, answers, pick, apart * seat)
                before, total = chances[parent, apart * seat], np.float32(0)
                for one in range(len(likelihoods)):
                    total += before[one] * likelihoods[one]
                out[pick, apart] = weight * total
    return out


@vector_kernel
def update(
    chances: np.ndarray, picks: np.ndarray, suspects: Suspects, answers: Answers, seat: int
) -> None:
    """Condition each of a posterior's `chances` on one of the `picks` of `seat`."""
    likelihoods = np.zeros(chances.shape[2], np.float32)
    for child, pick in enumerate(picks):
        for row in 0, seat:
            _write_likelihoods(likelihoods, suspects, answers, pick, row)
            after, total = chances[child, row], np.float32(0)
            for one in range(len(after)):
                after[one] *= likelihoods[one]
                total += after[one]
            scale = np.float32(1) / total
            for one in range(len(after)):
                after[one] = after[one] * scale if after[one] > _TINY else np.float32(0)
