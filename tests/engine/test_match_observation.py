"""The "match" and "choices" observations, in the engine, in views and through every interface."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv, observation_sections
from cascade_env.agents.encoders import ENCODERS, OFTEN_BLANK, Encoding
from cascade_env.agents.features import encode
from cascade_env.envs.spaces import observation_space
from drivers import ADAPTERS, Batch, frozen
from recorded import random_batch
from reference import DECK, Match

decks = st.just(DECK) | st.lists(st.sampled_from(DECK), min_size=6, max_size=30, unique=True)
matches = st.builds(Match.random, st.integers(0, 99), st.integers(3, 6), st.integers(1, 4), decks)
SECTIONS = observation_sections("choices")
kinds = st.sampled_from(["match", "choices"])


@settings(deadline=None, derandomize=True, max_examples=20)
@given(matches, kinds)
def test_the_engine_and_views_agree_with_the_list_game(match, kind):
    driver, sections = Batch(match, observation=kind), observation_sections(kind)
    for at in range(len(match.turns) + 1):
        seats, seat = driver.step() if at else driver.reset(), at % match.players
        seen, view = seats[seat].observation, driver.env.view(seat)
        expected = match.sections(at, seat) | match.shown_sections(at, seat)
        assert all(seen[place].tolist() == expected[name] for name, place in sections.items())
        assert np.array_equal(view.observe(kind)[0], seen)
        by_hand = dataclasses.replace(view)  # which has no running counts
        assert np.array_equal(by_hand.observe(kind)[0], seen)
        loaded = BatchEnv.from_position(driver.env.position(), observation=kind)
        assert np.array_equal(loaded.observe()[0][0, seat], seen)


@pytest.mark.parametrize("kind", ["match", "choices"])
@pytest.mark.parametrize("make", ADAPTERS)
def test_every_interface_gives_it_and_forgets_the_last_match(make, kind):
    match = Match.random(1, 5, rounds=3)
    driver, engine = make(match, observation=kind), Batch(match, observation=kind)
    first = driver.run()
    for seats, expected in zip(first, engine.run(), strict=True):
        assert np.array_equal(seats[0].observation, expected[0].observation)
    assert list(map(frozen, driver.run())) == list(map(frozen, first))


def test_the_longest_match_of_the_greediest_piles_stays_in_the_space():
    piles = [DECK[:13] + DECK[39:43], DECK[13:26] + DECK[43:47], DECK[26:39] + DECK[47:51]]
    last = Batch(Match.from_piles(piles, rounds=100), observation="choices").run()[-1][0]
    assert last.observation in observation_space("choices")["observation"]
    assert last.observation[SECTIONS["preferences"]].max() == 127
    assert last.observation[SECTIONS["mean_piles"]][:8].tolist() == [90, 0, 0, 40, 10, 10, 10, 10]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_encoders_add_to_the_features_of_memory_and_add_nothing_in_the_first_round(encoder):
    def features(turns, kind):
        view = random_batch(4, turns, games=9, rounds=3).view(2)
        return encode(Encoding(encoder, kind), view.observe(kind)).features

    known = Encoding(encoder).size
    assert np.array_equal(features(30, "match")[:, :known], features(30, "memory"))
    assert not features(12, "match")[:, known:].any()
    assert features(13, "match")[:, known:].any(axis=1).all()
    known = Encoding(encoder, "match").size
    assert np.array_equal(features(30, "choices")[:, :known], features(30, "match"))
    assert not features(12, "choices")[:, known:].any()
    alone = random_batch(4, 5).view(0).observe("choices")
    encoding = Encoding(encoder, "choices")
    for name in encoding.sections.keys() & OFTEN_BLANK:
        assert not encode(encoding, alone).features[:, encoding.sections[name]].any()
