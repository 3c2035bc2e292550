"""What holds for every bot, and the play of the scripted ones."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

from bot_games import SMALL_DECK, TABLE_SIZES, played, quick, recording, replayed, times_par
from cascade_env import Rules, View, card_name, load_policy, sample_worlds
from cascade_env.bots import BOTS, LADDER, SPECIALISTS
from cascade_env.errors import InputError, StateError
from cascade_env.game.cards import KIND_OF, card_set
from places import FIXTURES
from recorded import random_batch

SCRIPTED = [name for name in BOTS if name != "search"]
RECORDED = FIXTURES / "bot-play.txt"
every_bot = pytest.mark.parametrize("name", BOTS)
every_table = pytest.mark.parametrize("players", TABLE_SIZES)


def test_the_ladder_and_the_specialists_are_all_the_bots():
    assert list(BOTS) == [*LADDER, *SPECIALISTS]


@every_bot
@every_table
def test_play_is_as_recorded(name, players):
    """Published results depend on this. A bot that plays otherwise needs a new name."""
    lines = RECORDED.read_text(encoding="utf-8").splitlines()
    assert [recording(name, players)] == [x for x in lines if x.startswith(f"{name} {players}:")]


@every_bot
@every_table
def test_matches_on_decks_of_every_size_are_played_legally(name, players):
    rng = np.random.default_rng(players)
    for size in players, 2 * players - 1, 2 * players, 3 * players + 1, 33, 51:
        deck = rng.permutation(52)[:size].tolist()
        batch = played([quick(name)] * players, 2, rounds=2, deck=deck)
        assert batch.view(0).past_picks.shape == (2, 2, size // players)


@every_bot
@pytest.mark.parametrize("deck", [range(9), [9, 10, 11, 12, 22, 25, 35, 38, 51]])
def test_decks_of_one_suit_or_of_courts_alone(name, deck):
    batch = played([quick(name)] * 3, 4, rounds=5, deck=list(deck))
    assert np.all(np.bitwise_or.reduce(batch.piles, axis=1) == card_set(deck))


@every_bot
@every_table
def test_no_pick_depends_on_hidden_cards(name, players):
    bot, hand_size = quick(name), 52 // players
    for turns in 0, 2, players, hand_size + players + 1:
        batch = random_batch(players, turns, games=6, rounds=2)
        twin = replayed(sample_worlds(batch.view(0), 1, np.random.default_rng(0)), batch.rules)
        assert not np.array_equal(twin.state(), batch.state())
        assert np.array_equal(*(bot(b.view(0), np.random.default_rng(1)) for b in (batch, twin)))


@every_bot
def test_no_pick_depends_on_the_other_games_of_the_batch(name):
    view, bot = random_batch(4, 5, games=16).view(1), quick(name)
    one, other = view[np.r_[0:4, 4:10]], view[np.r_[0:4, 10:16]]
    assert np.array_equal(*(bot(v, np.random.default_rng(0))[:4] for v in (one, other)))


@every_bot
def test_a_bot_pickles_keeps_no_state_and_leaves_the_view_alone(name):
    view, bot = random_batch(5, 14, games=8, rounds=2).view(2), quick(name)
    before, first = view[:], bot(view, np.random.default_rng(0))
    for again in bot, pickle.loads(pickle.dumps(bot)):
        assert np.array_equal(again(view, np.random.default_rng(0)), first)
    assert view == before
    assert bot(view[:0], np.random.default_rng(0)).shape == (0,)


@every_bot
def test_a_finished_game_is_refused(name):
    with pytest.raises(StateError, match="over"):
        quick(name)(random_batch().view(0), np.random.default_rng(0))


@pytest.mark.parametrize("name", ["heuristic", "search"])
def test_bots_with_a_memory_refuse_an_impossible_view(name):
    view = random_batch(4, 3).view(0)
    with pytest.raises(InputError, match="cannot have happened"):
        quick(name)(replace(view, picks=view.picks + 100), np.random.default_rng(0))


@pytest.mark.parametrize("name", SCRIPTED)
@pytest.mark.parametrize("turn", [0, 6, 12])
def test_probabilities_match_sampling(name, turn):
    view, bot, draws = random_batch(4, turn, games=10).view(0), load_policy(name), 2000
    chances = bot.probabilities(view)
    picks = bot(view[np.arange(10).repeat(draws)], np.random.default_rng(0)).reshape(10, draws)
    shares = (picks[..., None] == np.arange(52)).mean(1)
    assert np.allclose(chances.sum(1), 1)
    assert not chances[view.action_mask == 0].any()
    assert np.array_equal(shares > 0, chances > 0)
    assert np.abs(shares - chances).max() < 0.05


@pytest.mark.parametrize("name", SCRIPTED)
@pytest.mark.parametrize("deck", [None, SMALL_DECK])
def test_numbered_cards_of_a_suit_are_alike(name, deck):
    rng, bot = np.random.default_rng(0), load_policy(name)
    for turn in 0, 2, 4:
        view = random_batch(3, turn, games=100, deck=deck).view(0)
        renamed = np.arange(52)
        for suit in range(4):
            cards = [card for card in view.rules.deck if KIND_OF[card] == suit]
            renamed[cards] = rng.permutation(cards)
        hands = ((view.hands[..., None] >> np.arange(52) & 1) << renamed).sum(-1)
        twin = View.first_round(view.rules, hands, renamed[view.picks])
        chances = bot.probabilities(view)
        assert np.array_equal(bot.probabilities(twin)[:, renamed], chances)
        for suit in range(4):
            alike = (suit == KIND_OF) & (view.action_mask == 1)
            assert np.array_equal(chances * alike, (chances * alike).max(1)[:, None] * alike)


@pytest.mark.parametrize(
    ("name", "hand", "best"),
    [
        ("clubs", "2C 9C KS AH", "2C 9C"),
        ("diamonds", "2D KD KS 3S", "2D"),
        ("hearts", "2H 3H QH 4S", "2H 3H"),
        ("spades", "2S KS AS 3C", "2S"),
        ("faces", "JC KD KH 3S", "KD KH"),
        ("faces", "KC AD 2H 3S", "AD"),
        ("faces", "JC 2D 2H 3C", "JC"),
        ("clubs", "KC 2D QH 3S", "KC"),
        ("faces", "2C 2D 2H 3S", "3S"),
    ],
)
def test_specialists_chase_their_cards_and_are_otherwise_greedy(name, hand, best):
    others = [card for card in range(52) if not card_set(hand) >> card & 1][:8]
    view = View.first_round(Rules(3, deck=hand.split() + others), [[card_set(hand)]], [[]])
    chances = load_policy(name).probabilities(view)[0]
    assert " ".join(map(card_name, np.flatnonzero(chances))) == best


def test_the_heuristic_remembers_earlier_hands():
    """With the same hand and pile, it often picks otherwise if the first hand was another."""
    view, bot = random_batch(4, 1, games=500).view(0), load_policy("heuristic")
    rng = np.random.default_rng(0)
    hands = view.hands.copy()
    for row, taken in enumerate((view.hand | view.pile).tolist()):
        free = [card for card in range(52) if not taken >> card & 1]
        hands[row, 0] = view.pile[row] | card_set(rng.permutation(free)[:12])
    changed = (bot.probabilities(replace(view, hands=hands)) != bot.probabilities(view)).any(1)
    assert 0.05 < changed.mean() < 0.7


@every_table
@pytest.mark.parametrize(("lower", "upper"), list(itertools.combinations(LADDER, 2)))
def test_each_rung_beats_those_below(players, lower, upper):
    """A sanity check on few games and a small search; docs/bots.md has the measured ladder."""
    games, floor = 2000 if upper != "search" else 60, 1.2
    if (lower, upper) == ("heuristic", "search"):
        games, floor = 300, {3: 1.2, 4: 1.2, 5: 1.0, 6: 0.75}[players]
    bot = load_policy("search:samples=256" if upper == "search" else upper)
    assert times_par(played([bot] + [lower] * (players - 1), games)) >= floor
