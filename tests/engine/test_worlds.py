"""The public sampler of worlds that agree with a view."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot_games import TABLE_SIZES, replayed
from cascade_env import sample_worlds
from cascade_env.errors import InputError
from recorded import random_batch


def assert_worlds_agree(view, samples=3):
    worlds = sample_worlds(view, samples, np.random.default_rng(0))
    batch = replayed(worlds, view.rules)
    assert batch.view(0) == view[np.arange(len(view)).repeat(samples)]
    assert np.array_equal(batch.hands, worlds.hands)
    assert np.array_equal(batch.piles, worlds.piles)


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_worlds_agree_with_the_view_at_every_turn_of_a_match(players):
    for turns in range(2 * (52 // players) + 1):
        assert_worlds_agree(random_batch(players, turns, games=2, rounds=2).view(turns % players))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(TABLE_SIZES), st.integers(1, 3), st.integers(0, 1000))
def test_worlds_agree_with_the_view_under_any_rules(data, players, rounds, seed):
    size = data.draw(st.integers(players, 52))
    deck = np.random.default_rng(seed).permutation(52)[:size].tolist()
    turns = data.draw(st.integers(0, rounds * (size // players)))
    batch = random_batch(players, turns, seed=seed, games=2, rounds=rounds, deck=deck)
    assert_worlds_agree(batch.view(seed % players))


# Of ten cards, seven are unseen at turn 0, five at turn 1 and four at turn 2. The counts are the
# ways to give them out, times at turn 2 the left neighbour's choice of two cards.
@pytest.mark.parametrize(("turns", "possible"), [(0, 35 * 4), (1, 5 * 4 * 3), (2, 4 * 3 * 2 * 2)])
def test_all_possible_worlds_are_equally_likely(turns, possible):
    view = random_batch(3, turns, deck=list(range(10))).view(0)
    worlds = sample_worlds(view, 400 * possible, np.random.default_rng(0))
    rows = np.concatenate([worlds.hands, *worlds.picks], axis=1)
    counts = Counter(map(tuple, rows.tolist()))
    assert len(counts) == possible
    assert 310 < min(counts.values()) <= max(counts.values()) < 490


def test_the_generator_alone_decides_the_sample():
    view = random_batch(5, 7).view(0)
    one, same, other = (sample_worlds(view, 5, np.random.default_rng(s)) for s in (0, 0, 1))
    assert all(map(np.array_equal, one, same))
    assert not np.array_equal(one.picks, other.picks)


def lowest(cards):
    return cards & -cards


def swap_in(view, turn, card):
    """Game 1's hand at `turn` gets `card` in place of one that was not picked."""
    hand = view.hands[1, turn]
    spare = hand & ~view.pile[1] & ~view.hand[1] or hand
    view.hands[1, turn] ^= lowest(spare) | card


def swap_piles(view):
    view.past_piles[1, 0, [0, 1]] = view.past_piles[1, 0, [1, 0]]


def add(name, index, amount=1):
    def spoil(view):
        getattr(view, name)[index] += amount

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda v: swap_in(v, 0, 1 << 60), "the deck lacks"),
        (lambda v: v.hands.__setitem__((1, 5), 0), "wrong number of cards"),
        (add("picks", (1, 2), 64), "turn 2 .* not in the hand"),
        (add("picks", (1, 2), -64), "turn 2 .* not in the hand"),
        (lambda v: swap_in(v, 2, 1 << v.picks[1, 0]), "seen in another hand"),
        (lambda v: swap_in(v, 5, 1 << v.picks[1, 1]), "came back with a card"),
        (add("past_picks", (1, 0, 3), 64), "round 0, turn 3"),
        (swap_piles, "shown piles"),
        (add("past_piles", (1, 0, 2), 1 << 55), "shown piles"),
        (add("past_scores", (1, 0, 2)), "scores and piles"),
        (add("totals", (1, 3)), "totals"),
    ],
)
def test_an_impossible_view_is_refused(spoil, message):
    view = random_batch(4, 13 + 5, games=3, rounds=2).view(0)
    spoil(view)
    with pytest.raises(InputError, match=f"Game 1 .*{message}"):
        sample_worlds(view, 1, np.random.default_rng(0))


def test_a_finished_view_must_tell_one_story_of_its_last_round():
    view = random_batch(games=2).view(0)
    mixed = replace(view, hands=view.hands[::-1], picks=view.picks[::-1])
    with pytest.raises(InputError, match="hands and past_hands"):
        sample_worlds(mixed, 1, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": 0}, "samples"),
        ({"samples": 2.0}, "samples"),
        ({"samples": 10**12}, "memory"),
        ({"rng": 0}, "default_rng"),
        ({"view": None}, "Give a View"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    good = {"view": random_batch(4, 1).view(0), "samples": 1, "rng": np.random.default_rng(0)}
    with pytest.raises(InputError, match=message):
        sample_worlds(**good | change)
