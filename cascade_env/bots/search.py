"""The top rung of the ladder: Monte Carlo search over worlds that agree with the view."""

import math

import numpy as np

from cascade_env.bits import choose_from, count, lowest
from cascade_env.bots.belief import infer, styles_so_far
from cascade_env.bots.history import check_view, game_of
from cascade_env.bots.lanes import WIDTH
from cascade_env.bots.playouts import HANDS, PILES, draw_positions, play_on
from cascade_env.bots.styles import RANKS_PER_LOGIT, STYLES, tables
from cascade_env.bots.tallies import ENTRIES, entry_of, moves_in, some_cards, suit_states, tally
from cascade_env.bots.worlds import draw_keys
from cascade_env.cards import KIND_CARDS, KIND_OF
from cascade_env.errors import check_int
from cascade_env.jit import inline, kernel
from cascade_env.rules import substream
from cascade_env.view import View

DEFAULT_SAMPLES, MAX_SAMPLES = 1024, 100_000
#: The styles in which it may go on after a pick. An arm is a pick with one of these plans.
_PLANS = np.array(
    [
        list(STYLES).index(name)
        for name in ("expert", "likes clubs", "likes diamonds", "likes spades", "shuns spades")
    ]
)
#: An arm starts with this many points in one world for each logit that its plan gives its pick.
_PRIOR_POINTS = 6.0
#: Each stage doubles the worlds played, and keeps the best 2 in 5 arms.
_STAGES = 5
_MAX_LEAD = 256


class SearchBot:
    """Plays its picks to the round's end in up to `samples` worlds, and goes for the match's win.

    The time per pick is proportional to `samples`. Nothing depends on a clock.
    """

    def __init__(self, samples: int = DEFAULT_SAMPLES) -> None:
        self.samples = check_int("search's samples", samples, 1, MAX_SAMPLES)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        check_view(view)
        view.require_pick()
        keys, best = draw_keys(rng, len(view)), view.hand
        size = view.rules.hand_size - view.turn
        if size > 1:
            odds, ranks, noise = tables(view.num_players)
            # How many points of a playout's lead may be error, or be undone by later rounds.
            blur = math.sqrt((1 + size / 4) ** 2 + 49 * (view.rules.rounds - 1 - view.round))
            shared = view.hands, view.picks, game_of(view), odds, ranks.ravel(), noise, blur
            for row, key in enumerate(keys):  # in Python, so that Ctrl-C is heard
                past = view.past_hands[row], view.past_picks[row], view.past_piles[row]
                styles = styles_so_far(*past, odds)
                best[row] = _search(
                    key, row, styles, view.totals[row], self.samples, *shared, _PLANS
                )
        return choose_from(best, rng.random(len(view)))


@inline
def _threats(blur: float) -> np.ndarray:
    """A rival's odds of finishing ahead, by its lead from -_MAX_LEAD on."""
    threats = np.ones(2 * _MAX_LEAD + 1)
    for lead in range(1, _MAX_LEAD + 1):
        threats[_MAX_LEAD + lead] = threats[_MAX_LEAD + lead - 1] * (1 + 1 / blur)
        threats[_MAX_LEAD - lead] = 1 / threats[_MAX_LEAD + lead]
    return threats


@inline
def _wins(scores: np.ndarray, totals: np.ndarray, threats: np.ndarray) -> tuple[float, float]:
    """Sums over worlds of seat 0's smoothed chance p of winning the match, and of p (1 - p)."""
    wins = doubt = 0.0
    for world in range(len(scores)):
        against = 0.0
        for place in range(1, len(totals)):
            lead = totals[place] + scores[world, place] - totals[0] - scores[world, 0]
            against += threats[_MAX_LEAD + min(max(lead, -_MAX_LEAD), _MAX_LEAD)]
        chance = 1 / (1 + against)
        wins += chance
        doubt += against * chance * chance
    return wins, doubt


@inline
def _sort(arms: np.ndarray, values: np.ndarray) -> None:
    """Best first, and stable."""
    for end in range(1, len(arms)):
        at = end
        while at and values[arms[at]] > values[arms[at - 1]]:
            arms[at], arms[at - 1] = arms[at - 1], arms[at]
            at -= 1


@kernel
def _search(
    key: int,
    row: int,
    styles: np.ndarray,
    totals: np.ndarray,
    samples: int,
    hands: np.ndarray,
    picks: np.ndarray,
    game: tuple[int, int, int],
    odds: np.ndarray,
    ranks: np.ndarray,
    noise: np.ndarray,
    blur: float,
    plans: np.ndarray,
) -> int:
    """The cards of the best kind. All arms meet the same worlds and the same luck."""
    now, hand_size = picks.shape[1], game[1]
    hand = hands[row, now]
    left = moves_in(tally(hand))
    if count(left) == 1:
        return hand
    first, second = substream(np.uint64(key), 0), substream(np.uint64(key), 1)
    belief = infer(first, hands, picks, row, game, styles, odds, samples // 4 + 1)
    positions = draw_positions(second, hands, picks, row, game, belief, ranks, noise, samples)

    arms = np.arange(count(left) * len(plans))
    moves, values, liking = np.empty_like(arms), np.zeros(len(arms)), np.zeros(len(arms))
    live = positions[0, HANDS].sum()
    numbered, courts = suit_states(tally(hand), positions[0, PILES, 0], live)
    start = (hand_size - now) * ENTRIES
    for index in range(len(plans)):
        rest, top = left, -np.inf
        for arm in range(index, len(arms), len(plans)):
            entry = start + entry_of(numbered, courts, lowest(rest))
            moves[arm], liking[arm] = rest & -rest, ranks[entry * WIDTH + plans[index]]
            rest, top = rest & rest - 1, max(top, liking[arm])
        for arm in range(index, len(arms), len(plans)):
            liking[arm] = (liking[arm] - top) / RANKS_PER_LOGIT

    threats, done = _threats(blur), 0
    for stage in range(_STAGES):
        until = max(samples >> _STAGES - 1 - stage, 1)
        doubt = 0.0
        for arm in arms:
            plan = plans[arm % len(plans)]
            scores = play_on(positions[done:until], now, hand_size, moves[arm], plan, ranks, noise)
            wins, spread = _wins(scores, totals, threats)
            values[arm] += wins
            doubt += spread
        if stage == 0:
            point = doubt / (len(arms) * until * blur)  # what one point adds to the chance
            for arm in arms:
                values[arm] += _PRIOR_POINTS * point * liking[arm]
        _sort(arms, values)
        arms, done = arms[: max((2 * len(arms) + 4) // 5, 3)], until
        settled = True
        for arm in arms:
            settled &= moves[arm] == moves[arms[0]]
        if settled:
            break
    return hand & KIND_CARDS[KIND_OF[lowest(some_cards(moves[arms[0]]))]]
