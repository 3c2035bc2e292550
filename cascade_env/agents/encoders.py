"""The encoders' names and sizes, as plain data. `features` computes them."""

import numpy as np

from cascade_env.game.cards import GROUPS, NUM_CARDS, NUM_KINDS
from cascade_env.game.layouts import MEANS_AT, SIZES
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS

#: The number of choices (network outputs) of each encoder.
ENCODERS = {"kinds": NUM_KINDS, "cards": NUM_CARDS}
#: For exported networks that learned elsewhere: the observation itself, and a choice per card.
RAW = "raw"
PLANES = {"minimal": 2, "memory": 9, "history": 9 + 2 * MAX_TURNS, "match": 9}
FLAGS = 33 + MAX_TURNS - 1
#: The last of the extra features describe the match, and are zero in a game of one round.
MATCH_FEATURES = MAX_PLAYERS
#: Features come in planes of one per choice, and then these. "match" adds its own after them.
EXTRA_FEATURES = FLAGS + 1 + MATCH_FEATURES
MEANS = SIZES["match"] - MEANS_AT
#: Each group's share of the full deck.
GROUP_SHARES = np.array([cards.bit_count() / NUM_CARDS for cards in GROUPS.values()])


def feature_size(encoder: str, observation: str) -> int:
    if encoder == RAW:
        return SIZES[observation]
    past = MAX_PLAYERS * ENCODERS[encoder] + MEANS if observation == "match" else 0
    return plane_count(observation) * ENCODERS[encoder] + EXTRA_FEATURES + past


def plane_count(observation: str) -> int:
    """The planes of one feature per choice with which the features begin."""
    return PLANES[observation] + 1


def round_features(encoder: str, observation: str) -> int:
    """How many features describe the round. All later ones are zero in a game of one round."""
    return plane_count(observation) * ENCODERS[encoder] + EXTRA_FEATURES - MATCH_FEATURES
