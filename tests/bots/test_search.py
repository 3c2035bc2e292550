"""The search bot's options, beliefs and aim."""

from dataclasses import replace

import numpy as np
import pytest

from bot_games import SMALL_DECK, TABLE_SIZES, played
from cascade_env import BatchEnv, load_policy
from cascade_env.bots.search import bot as search
from cascade_env.bots.search.particles import infer, styles_so_far
from cascade_env.bots.search.playouts import HANDS, PILES, STYLE, draw_positions, play_on
from cascade_env.bots.search.styles import PRIOR, SHARED_PRIOR, STYLES, style_arrays
from cascade_env.engine.history import game_of
from cascade_env.engine.scoring import points_by_source
from cascade_env.errors import InputError
from cascade_env.game.cards import KIND_CARDS, KIND_OF
from recorded import random_batch

BITS = np.array([0, 16, 32, 48] + [16 * suit + 4 + i for suit in range(4) for i in range(4)])


def kinds_in_tallies(tallies):
    return np.asarray(tallies)[..., None] >> BITS & np.where(BITS % 16, 1, 15)


def kinds_in(cards):
    return np.array([int(cards & kind).bit_count() for kind in KIND_CARDS])


def positions_of(view, row, samples):
    odds, ranks, noise = style_arrays(view.num_players)
    prior = styles_so_far(view.past_hands[row], view.past_picks[row], view.past_piles[row], odds)
    seen = view.hands, view.picks, row, game_of(view)
    belief = infer(np.uint64(row), *seen, prior, odds, samples)
    return draw_positions(np.uint64(row + 1), *seen, belief, ranks.ravel(), noise, samples)


@pytest.mark.parametrize("samples", [0, search.MAX_SAMPLES + 1, "many", -1])
def test_a_bad_budget_is_refused(samples):
    with pytest.raises(InputError, match="samples"):
        load_policy(f"search:samples={samples}")


@pytest.mark.parametrize("samples", [1, 2, 65, search.MAX_SAMPLES])
def test_any_budget_gives_a_legal_pick(samples):
    view, bot = random_batch(4, 10).view(0), load_policy(f"search:samples={samples}")
    assert bot.samples == samples
    assert view.action_mask[0, bot(view, np.random.default_rng(0))[0]]


def test_the_priors_are_distributions():
    assert PRIOR.shape == (16,)
    assert PRIOR.sum() == pytest.approx(1)
    assert SHARED_PRIOR.sum() == pytest.approx(0.5)


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize("deck", [None, SMALL_DECK])
def test_its_worlds_agree_with_the_view(players, deck):
    hand_size = BatchEnv(1, players, deck=deck).rules.hand_size
    for turn in range(hand_size - 1):
        view = random_batch(players, turn, seed=turn, deck=deck).view(0)
        positions = positions_of(view, 0, 50)
        hands, piles = kinds_in_tallies(positions[:, HANDS]), kinds_in_tallies(positions[:, PILES])
        assert np.all(hands[:, turn % players] == kinds_in(view.hand[0]))
        assert np.all(piles[:, 0] == kinds_in(view.pile[0]))
        assert np.all(piles[:, 1:].sum(-1) == turn + 1)
        assert np.all(np.delete(hands, turn % players, 1).sum(-1) == hand_size - turn - 1)
        for past in range(max(turn - players + 1, 0), turn):
            passed = view.hands[0, past] & ~(1 << view.picks[0, past])
            assert np.all(hands[:, past % players] <= kinds_in(passed))
        used = (hands + piles).sum(1)
        assert np.all(used <= kinds_in(view.rules.deck_set))
        assert np.all(used >= kinds_in(np.bitwise_or.reduce(view.hands[0])))


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_a_playout_passes_and_scores_as_the_engine_does(players):
    """From the last turn but one, nothing is left to the playout's styles."""
    batch = random_batch(players, 52 // players - 2, games=20)
    turn, hands, piles = batch.turn, batch.hands, batch.piles
    cards = batch.random_picks(np.random.default_rng(0))
    batch.advance(cards)
    batch.advance(batch.random_picks(np.random.default_rng(0)))
    _, ranks, noise = style_arrays(players)
    for game, scores in enumerate(points_by_source(batch.piles).sum(-1)):
        position = np.zeros((1, 4, players), np.int64)
        for seat in range(players):
            card = 1 << cards[game, seat] if seat else 0
            position[0, HANDS, (turn - seat) % players] = kinds_in(hands[game, seat] ^ card) @ (
                1 << BITS
            )
            position[0, PILES, seat] = kinds_in(piles[game, seat] | card) @ (1 << BITS)
        move = 1 << BITS[KIND_OF[cards[game, 0]]]
        assert np.array_equal(
            play_on(position, turn, turn + 2, move, ranks.ravel(), noise)[0], scores
        )


def beliefs(rivals, turns, rounds=1):
    """(rivals, styles) the share of worlds with each style, averaged over games."""
    batch, rng = BatchEnv(30, 4, rounds=rounds), np.random.default_rng(0)
    batch.start(0)
    bots = [load_policy(name) for name in ("heuristic", *rivals)]
    for _ in range(turns):
        batch.advance(np.stack([bot(batch.view(seat), rng) for seat, bot in enumerate(bots)], 1))
    view = batch.view(0)
    styles = np.concatenate([positions_of(view, row, 200)[:, STYLE, 1:] for row in range(30)])
    return (styles[..., None] == np.arange(16)).mean(0)


@pytest.mark.parametrize("name", ["random", "greedy", "clubs", "hearts", "heuristic"])
def test_it_learns_a_table_s_style_from_the_cards_that_disappear(name):
    style = list(STYLES).index("careful" if name == "heuristic" else name)
    assert np.all(beliefs([name] * 3, 0)[:, style] < 0.35)
    assert np.all(beliefs([name] * 3, 10)[:, style] > 0.5)


def test_it_learns_each_rival_s_style_from_finished_rounds():
    rivals = ["hearts", "random", "diamonds"]
    assert [list(STYLES)[best] for best in beliefs(rivals, 26, rounds=3).argmax(1)] == rivals


def test_it_plays_against_whoever_leads_the_match(monkeypatch):
    monkeypatch.setattr(search, "check_view", lambda view: None)  # to make up the totals
    bot = load_policy("search:samples=64")

    def gap(totals):
        def policy(view, rng):
            return bot(replace(view, totals=np.tile(totals, (len(view), 1))), rng)

        scores = played([policy, "greedy", "greedy"], 500).scores
        return scores[:, 1] - scores[:, 2]

    shift = gap([0, -60, 20]) - gap([0, 20, -60])
    assert shift.mean() > 3 * shift.std() / len(shift) ** 0.5
