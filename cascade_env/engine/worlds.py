"""Whole games that agree with a view, for searching players."""

from typing import Any, NamedTuple

import numpy as np

from cascade_env._support.resources import check_memory
from cascade_env._support.seeding import check_rng
from cascade_env.engine.bits import count, nth, to_planes
from cascade_env.engine.dealing import list_cards, random_below, substream
from cascade_env.engine.history import check_view, game_of
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import left_of, lost_from, picked_from_deals, seen_cards
from cascade_env.engine.position import Position
from cascade_env.engine.view import View
from cascade_env.errors import check_int
from cascade_env.game.rules import Game, Rules


class _Fields(NamedTuple):
    deals: np.ndarray
    picks: np.ndarray
    hands: np.ndarray
    piles: np.ndarray


class Worlds(_Fields):
    """N games in which seat 0 has a given view. World `g * samples + i` belongs to its game `g`.

    It is a tuple of four arrays: the cards of the `deals` (rounds begun, N, players, hand_size)
    and of the `picks` (turns played in the match, N, players), and the card sets `hands` and
    `piles` (N, players) as they are now.
    """

    _rules: Any = None
    _scores: np.ndarray | None = None

    @property
    def position(self) -> Position:
        """The worlds as they now stand, for `BatchEnv.from_position`."""
        return Position(self._rules, self.picks, self.hands, self._scores)

    def _replace(self, **changes: Any) -> "Worlds":
        return super()._replace(**changes)._under(self._rules, self._scores)

    def _under(self, rules: Rules, scores: np.ndarray | None) -> "Worlds":
        self._rules, self._scores = rules, scores
        return self


def sample_worlds(view: View, samples: int, rng: np.random.Generator) -> Worlds:
    """Draw whole games, hidden cards included, that agree with a view.

    Draws are independent and uniform, which is the exact posterior if the others pick at random.
    Rounds whose cards are withheld are made up, and `position` keeps their true scores.

    Args:
        view: One seat's view of B games.
        samples: The number of worlds for each game.
        rng: The source of random numbers.

    Returns:
        B * samples worlds, with the viewer in seat 0.

    Raises:
        InputError: No game could give this view.
    """
    check_view(view)
    samples = check_int("samples", samples, 1, 1 << 40)
    check_rng(rng)
    players, hand_size, _ = game = game_of(view)
    size, rounds = len(view) * samples, view.round + 1
    check_memory(
        16 * size * players * (rounds * hand_size + 1),
        f"A sample of {size:,} worlds",
        "Lower samples, or give fewer games at a time.",
    )
    deals = np.empty((rounds, size, players, hand_size), np.int64)
    picks = np.empty((view.round * hand_size + view.turn, size, players), np.int64)
    hands, piles = np.empty((2, size, players), np.int64)
    made_up = view.round if view.withheld else 0
    for index in range(made_up):
        played = _any_round(view.rules, size, rng)
        picks[index * hand_size : (index + 1) * hand_size] = played
        deals[index].flat = to_planes(picked_from_deals(played).ravel()).nonzero()[1]
    for index in range(made_up, rounds):
        if index < view.finished:
            arrays = view.past_hands, view.past_picks, view.past_piles, view.past_table_picks
            known = tuple(np.ascontiguousarray(array[:, index]) for array in arrays)
        else:
            known = view.hands, view.picks, np.empty((len(view), 0), np.int64), view.table_picks
        played = picks[index * hand_size : (index + 1) * hand_size]
        _sample_round(draw_keys(rng, len(view)), *known, game, deals[index], played, hands, piles)
    scores = view.past_scores.repeat(samples, axis=0) if view.withheld else None
    return Worlds(deals, picks, hands, piles)._under(view.rules, scores)


def _any_round(rules: Rules, games: int, rng: np.random.Generator) -> np.ndarray:
    """(hand_size, games, players) the picks of a round of random play."""
    decks = rng.permuted(np.tile(rules.deck, (games, 1)), axis=1)
    dealt = decks[:, : rules.hand_size * rules.num_players]
    return dealt.reshape(games, rules.hand_size, rules.num_players).swapaxes(0, 1)


def draw_keys(rng: np.random.Generator, games: int) -> np.ndarray:
    """(games,) keys of random streams, so that no game's draws depend on another's cards."""
    return (rng.random(games) * 2.0**53).astype(np.int64)


@inline
def _draw(state: np.uint64, cards: int) -> tuple[np.uint64, int]:
    state, place = random_below(state, count(cards))
    return state, nth(cards, place)


@kernel
def _sample_round(
    keys: np.ndarray,
    held: np.ndarray,
    own_picks: np.ndarray,
    shown_piles: np.ndarray,
    table: np.ndarray,
    game: Game,
    deals: np.ndarray,
    picks: np.ndarray,
    hands: np.ndarray,
    piles: np.ndarray,
) -> None:
    """Fill in one round. `shown_piles` has no columns unless the round is finished, and the
    `table` of picks has none unless they were face up.

    Follows each dealt hand on its way. A rival's pick from it is an unseen card until seat 0 first
    holds it, and after that one of the cards that did not come back.
    """
    players, hand_size, deck = game
    turns, samples = len(picks), len(hands) // max(len(held), 1)
    for world in range(len(hands)):
        row = world // samples
        state = substream(np.uint64(keys[row]), world % samples)
        unseen = deck & ~seen_cards(held, row)
        for shown in table[row].flat:
            unseen &= ~(1 << shown)
        piles[world] = 0
        for dealt_to in range(players):
            seat, met, lost, taken = dealt_to, False, 0, 0
            for turn in range(turns):
                if seat == 0:
                    card, met = own_picks[row, turn], True
                    lost = lost_from(held, own_picks, row, turn, players)
                else:
                    possible = lost if met else unseen
                    if shown_piles.shape[1]:
                        possible &= shown_piles[row, seat]
                    if table.shape[2]:
                        possible = 1 << table[row, turn, seat]
                    state, card = _draw(state, possible)
                    lost &= ~(1 << card)
                    unseen &= ~(1 << card)
                picks[turn, world, seat] = card
                piles[world, seat] |= 1 << card
                taken |= 1 << card
                seat = left_of(seat, players)
            rest = lost
            if seat == 0 and turns < hand_size:
                rest = held[row, turns]
            elif not met:
                for _ in range(hand_size - turns):
                    state, card = _draw(state, unseen)
                    unseen &= ~(1 << card)
                    rest |= 1 << card
            hands[world, seat] = rest
            list_cards(taken | rest, deals[world, dealt_to])
