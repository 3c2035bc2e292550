import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
from cascade_env import Rules, card_name, parse_card
from cascade_env.engine.bits import choose_from, to_planes
from cascade_env.errors import InputError


def test_ids_and_names():
    assert [card_name(card) for card in (0, 34, 51)] == ["2C", "10H", "AS"]
    assert [card_name(card) for card in range(52)] == reference.DECK
    assert [parse_card(name) for name in reference.DECK] == list(range(52))


@pytest.mark.parametrize("typed", ["10H", "TH", "th", " 10h ", "10♥", "10♥\ufe0f", np.uint8(34)])
def test_cards_as_people_type_them(typed):
    assert parse_card(typed) == 34


@pytest.mark.parametrize("value", ["1H", "11C", "H10", "", "34", -1, 52, 3.0, True, None, [3]])
def test_what_is_not_a_card(value):
    with pytest.raises(InputError, match="is not a card"):
        parse_card(value)


@pytest.mark.parametrize(
    ("players", "hand", "kitty"), [(3, 17, 1), (4, 13, 0), (5, 10, 2), (6, 8, 4)]
)
def test_hand_and_kitty_sizes(players, hand, kitty):
    rules = Rules(players, rounds=2)
    assert (rules.hand_size, rules.kitty_size, rules.length) == (hand, kitty, 2 * hand)


def test_a_deck_is_a_set_however_it_is_given():
    rules = Rules(3, deck=[0, 34, 51])
    assert rules == Rules(3, deck=["AS", "2c", "TH"]) == Rules(3, deck="as, 10h; 2c")
    assert rules == Rules(**rules.options())


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.sets(st.sampled_from(reference.DECK), min_size=1))
def test_card_sets_as_planes_and_as_choices(cards):
    sets = np.full(len(cards), reference.as_set(cards))
    assert to_planes(sets)[0].tolist() == reference.plane(cards)
    evenly = (np.arange(len(cards)) + 0.5) / len(cards)
    assert choose_from(sets, evenly).tolist() == sorted(reference.ids(cards))
