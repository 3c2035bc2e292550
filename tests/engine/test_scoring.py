import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
from cascade_env import breakdown, score
from cascade_env.engine.scoring import SOURCES, points_by_source
from cascade_env.errors import InputError
from drivers import Batch
from reference import DECK, RANKS, Match


def points(cards):
    return breakdown([cards.split(), [], []])[0]


@pytest.mark.parametrize(
    ("cards", "faces"),
    [
        ("JH", 1),
        ("QH", 2),
        ("KH", 3),
        ("AH", 0),
        ("JC KC AC", 12),
        ("JC KC AS", 4),
        ("JD QD KD AD KS", 21),
    ],
)
def test_faces_and_aces(cards, faces):
    assert points(cards)["faces"] == faces


@pytest.mark.parametrize(
    ("source", "by_count"),
    [
        ("hearts", [0, 0, 5, 5, 10, 10, 15, 15, 20, 20]),
        ("clubs", [0, 0, 0, 10, 10, 10, 20, 20, 20, 30]),
        ("spades", [0, 1, 4, 9, 16, 25, 36, 49, 64, 81]),
    ],
)
def test_numbered_cards_score_alike_with_or_without_court_cards(source, by_count):
    suit = [rank + source[0].upper() for rank in RANKS]
    for count, expected in enumerate(by_count):
        assert points(" ".join(suit[:count]))[source] == expected
        assert points(" ".join(suit[:count] + suit[9:]))[source] == expected


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([4, 3, 2], [10, 5, -5]),
        ([4, 2, 2, 1], [10, 0, 0, -5]),
        ([4, 3, 2, 0, 0], [10, 5, 0, -5, -5]),
        ([3, 3, 2, 1], [10, 10, 5, -5]),
        ([4, 4, 1], [10, 10, -5]),
        ([5, 2, 2], [10, -5, -5]),
        ([3, 3, 3], [10, 10, 10]),
        ([0, 0, 0], [-5, -5, -5]),
    ],
)
def test_the_diamond_examples(counts, expected):
    diamonds = iter(rank + "D" for rank in RANKS[:9])
    assert score([list(itertools.islice(diamonds, count)) for count in counts]) == expected


@pytest.mark.parametrize("players", reference.TABLE_SIZES)
def test_every_possible_split_of_the_diamonds(players):
    splits = [c for c in itertools.product(range(10), repeat=players) if sum(c) <= 9]
    piles = (2 ** np.array(splits) - 1) << 13  # only the counts matter, so piles may share cards
    found = points_by_source(piles)[:, :, SOURCES.index("diamonds")]
    assert found.tolist() == [[reference.diamond_points(n, c) for n in c] for c in splits]


def test_court_diamonds_do_not_count_towards_the_majority():
    piles = [["JD", "QD", "KD", "AD"], ["2D"], ["3D", "4D"]]
    assert [seat["diamonds"] for seat in breakdown(piles)] == [-5, 5, 10]


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.integers(3, 6), st.lists(st.integers(0, 6), min_size=52, max_size=52))
def test_agreement_with_the_list_scorer(players, owners):
    piles = [[DECK[c] for c in range(52) if owners[c] == seat] for seat in range(players)]
    assert breakdown(piles) == reference.breakdown(piles)
    assert score([reference.ids(pile) for pile in piles]) == reference.score(piles)


@pytest.mark.parametrize(
    ("cards", "shares"),
    [("KC QH JS", [1, 0, 0]), ("KC JS KH", [0.5, 0, 0.5]), ("KC KH KS", [1 / 3] * 3)],
)
def test_level_players_share_the_win(cards, shares):
    deck = cards.split()
    match = Match(deck, [[[card] for card in deck]], [[deck]])
    assert [seen.reward for seen in Batch(match).run()[-1]] == pytest.approx(shares)


def test_a_match_goes_to_the_highest_sum_not_to_the_most_rounds():
    deck = ["KC", "QH", "2H"]
    picks = [["KC", "QH", "2H"], ["KC", "QH", "2H"], ["2H", "KC", "QH"]]
    match = Match(deck, [[[card] for card in cards] for cards in picks], [[p] for p in picks])
    ending = Batch(match).run()[-1]
    assert [seen.info["score"] for seen in ending] == [-9, -8, -13]
    assert [seen.reward for seen in ending] == [0, 1, 0]


@pytest.mark.parametrize(
    ("piles", "message"),
    [
        ([["2C"]], "number of piles"),
        ([[]] * 7, "number of piles"),
        ([["2C"], ["2c"], []], "2C is repeated"),
        ([["2C", 0], [], []], "2C is repeated"),
        ([["1C"], [], []], "'1C' is not a card"),
        ([[52], [], []], "52 is not a card"),
        ([1, 2, 3], "list of cards"),
        (None, "one pile per seat"),
    ],
)
def test_bad_piles(piles, message):
    with pytest.raises(InputError, match=message):
        score(piles)
