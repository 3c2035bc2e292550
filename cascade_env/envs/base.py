"""What every adapter shares: a batch, the rule for illegal picks, and rendering."""

import warnings
from typing import Any

import numpy as np

from cascade_env._support.options import ILLEGAL_PICK_COST, Fixed, GameOptions
from cascade_env.display import RENDER_FPS, RENDER_MODES, Rendered
from cascade_env.engine.batch import BatchEnv
from cascade_env.envs import spaces
from cascade_env.errors import IllegalPickError, InputError, check_choice, check_int, quoted
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, as_cards, set_names
from cascade_env.game.rules import Rules

ON_ILLEGAL = ("penalize", "substitute", "raise")
MASK_PLACES = ("observation", "info")
#: A dict of the features and the mask; with `mask_in="info"`, the features alone.
Observation = Any


def check_action(action: Any, who: str) -> int:
    """`action` as a card id. Whether it is in the hand is not checked."""
    try:
        card = int(action if type(action) in (int, np.int64) else as_cards(action, (), who))
    except InputError:
        card = -1
    if 0 <= card < NUM_CARDS:
        return card
    raise InputError(
        f"The action of {who} is {quoted(action)}, which is not a card. "
        "Give one whole number from 0 to 51."
    )


class BaseEnv(GameOptions, Rendered):
    """The base of the environments."""

    metadata: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012
    #: The games of the batch that results describe: its only one, or all under a first axis.
    _games: int | slice = 0

    mask_in = Fixed(lambda env: "info" if env._plain else "observation")
    on_illegal = Fixed(lambda env: env._on_illegal)
    render_seat = Fixed(lambda env: env._render_seat)

    def __init__(
        self,
        batch: BatchEnv,
        on_illegal: str,
        render_mode: str | None,
        render_seat: int | None,
        mask_in: str,
    ) -> None:
        self._batch: BatchEnv = batch
        self._on_illegal = check_choice("on_illegal", on_illegal, ON_ILLEGAL)
        #: What an illegal pick takes from its step's reward.
        self._cost = ILLEGAL_PICK_COST[batch.reward] if self._on_illegal == "penalize" else 0.0
        #: Whether observations are plain arrays, and the masks are in the infos.
        self._plain = check_choice("mask_in", mask_in, MASK_PLACES) == "info"
        self._warned = False
        self.metadata = dict(self.metadata)  # vector envs write into it
        if render_seat is not None:
            render_seat = check_int("render_seat", render_seat, 0, batch.num_players - 1)
        self._render_seat = render_seat
        self._set_render_mode(render_mode)
        self.state_space = spaces.state_space(batch.num_players)

    def _observation_space(self) -> Any:
        both = spaces.observation_space(self._batch.observation, self.rules)
        return both["observation"] if self._plain else both

    @property
    def rules(self) -> Rules:
        """The game that is played."""
        return self._batch.rules

    def state(self) -> np.ndarray:
        """The whole position, hidden cards included, for a centralised critic."""
        return self._batch.state()[self._games]

    def render(self) -> Any:
        """The table as `render_seat` sees it, or all of it: text, RGB, or None for "human"."""
        return self._draw()

    def close(self) -> None:
        """Close the window, if there is one."""
        self._close_renderer()

    def _legal_pick(self, card: int, hand: int, who: str) -> int:
        """`card` if `hand` holds it, and otherwise what `on_illegal` asks for."""
        if (hand >> card) & 1:
            return card
        if self._on_illegal == "raise":
            raise IllegalPickError(
                f"{who} picked {CARD_NAMES[card]} ({card}), which is not in its hand "
                f"({set_names(hand)}). Pick a card whose action_mask entry is 1."
            )
        if not self._warned:
            warnings.warn(
                "A pick was not in the hand, so the lowest card in the hand was played instead, "
                f"at a cost of {self._cost:g} in reward. info['illegal_action'] marks such steps. "
                "Follow the action_mask, or pass on_illegal='raise'.",
                stacklevel=2,
            )
            self._warned = True
        return (hand & -hand).bit_length() - 1

    def _draw(self, game: int = 0) -> Any:
        if self._renderer is None:
            warnings.warn(
                f"There is nothing to render. Pass a render_mode: {', '.join(RENDER_MODES)}.",
                stacklevel=3,
            )
            return None
        return self._renderer.render(self._batch, game, self._render_seat)

    def _show(self) -> None:
        """The "human" mode draws each position without being asked."""
        if self._renderer and self._renderer.mode == "human":
            self._draw()
