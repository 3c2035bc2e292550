import dataclasses

import pytest

from cascade_env import Rules
from cascade_env.errors import InputError


def test_replace_checks_the_change_and_derives_the_rest_anew():
    assert dataclasses.replace(Rules(), num_players=6) == Rules(6)
    small = dataclasses.replace(Rules(3, rounds=2), deck="small")
    assert (small.hand_size, small.rounds, small.deck_set.bit_count()) == (4, 2, 12)
    assert dataclasses.replace(small, deck=None) == Rules(3, 2)
    with pytest.raises(InputError, match="num_players"):
        dataclasses.replace(small, num_players=7)
