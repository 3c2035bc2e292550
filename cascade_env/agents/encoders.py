"""The layouts of the encoders' features, as plain data. `features` computes them."""

import functools
from typing import NamedTuple

import numpy as np

from cascade_env.errors import check_choice, check_flag
from cascade_env.game.cards import GROUPS, NUM_CARDS, NUM_KINDS, TASTES
from cascade_env.game.layouts import LAYOUTS, WITH_PAST, Section, check_kind, layout_of, slices
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS

#: The observation itself, with a choice for each card.
RAW = "raw"
#: The number of choices (network outputs) of each encoder.
ENCODERS = {"kinds": NUM_KINDS, "cards": NUM_CARDS, RAW: NUM_CARDS}
RIVALS = MAX_PLAYERS - 1
#: What an informed network is shown of a style: its tastes, and then four other settings.
STYLE_FEATURES = len(TASTES) + 4
_FLAGS = (
    Section("odd_hearts", (1,)),
    Section("spare_clubs", (2,)),
    Section("spades", (8,)),
    Section("diamonds", (6,)),
    Section("hand_suits", (4, 4)),
    Section("cards_left", (MAX_TURNS - 1,)),
)
FLAGS = sum(section.size for section in _FLAGS)
#: Each group's share of the full deck.
GROUP_SHARES = np.array([cards.bit_count() / NUM_CARDS for cards in GROUPS.values()])
#: The sections that are zero in a game of one round against players without a style.
OFTEN_BLANK = (
    *("round", "totals", "rounds_left", "leads"),
    *("last_piles", "mean_piles", "mean_openings", "last_picks", "preferences", "styles"),
)


class Encoding(NamedTuple):
    """All that fixes a network's inputs and outputs."""

    encoder: str = "kinds"
    observation: str = "memory"
    informed: bool = False
    face_up: bool = False

    @classmethod
    def checked(cls, encoder: str, observation: str, informed: bool, face_up: bool) -> "Encoding":
        flags = check_flag("informed", informed), check_flag("face_up", face_up)
        return cls(check_choice("encoder", encoder, ENCODERS), check_kind(observation), *flags)

    @property
    def choices(self) -> int:
        return ENCODERS[self.encoder]

    @property
    def sections(self) -> dict[str, slice]:
        """Where each part of the features stands. Do not change the result."""
        return _sections(self)

    @property
    @functools.cache  # noqa: B019
    def size(self) -> int:
        return next(reversed(self.sections.values())).stop

    @property
    @functools.cache  # noqa: B019
    def planes(self) -> int:
        """The planes of one feature per choice with which the features begin."""
        return self.sections["pile" if self.encoder == RAW else "gains"].stop // self.choices


@functools.cache
def _sections(encoding: Encoding) -> dict[str, slice]:
    is_raw = encoding.encoder == RAW
    seen = layout_of(encoding.observation, encoding.face_up) if is_raw else _encoded(encoding)
    return slices((*seen, *[Section("styles", (RIVALS, STYLE_FEATURES))] * encoding.informed))


def _encoded(encoding: Encoding) -> list[Section]:
    kind = encoding.observation

    def planes(**counts: int) -> list[Section]:
        return [Section(name, (count, encoding.choices)) for name, count in counts.items()]

    layout = planes(pile=1, hand=1)
    layout += planes(arriving=RIVALS, taken=1, unseen=1) * (kind != "minimal")
    layout += planes(held=MAX_TURNS, picked=MAX_TURNS) * (kind == "history")
    layout += [*planes(gains=1), *_FLAGS, Section("points", (1,))]
    layout += [Section("rounds_left", (1,)), Section("leads", (RIVALS,))]
    seen = {section.name: section for section in LAYOUTS[kind]}
    if kind in WITH_PAST:
        layout += [*planes(last_piles=MAX_PLAYERS), seen["mean_piles"], seen["mean_openings"]]
    if kind == "choices":
        layout += [*planes(last_picks=MAX_PLAYERS), seen["preferences"]]
    return layout + planes(rival_piles=RIVALS) * encoding.face_up


def feature_sections(
    encoder: str = "kinds",
    observation: str = "memory",
    *,
    informed: bool = False,
    face_up: bool = False,
) -> dict[str, slice]:
    """Where each part of a network's input is, as in `x[..., feature_sections()["hand"]]`.

    Args:
        encoder: "kinds", "cards" or "raw".
        observation: "minimal", "memory", "history", "match" or "choices".
        informed: Whether the network is shown its opponents' styles.
        face_up: Whether it is shown their piles.

    Returns:
        The slice of each section, by name.
    """
    return dict(Encoding.checked(encoder, observation, informed, face_up).sections)
