"""What every adapter shares: a batch, the rule for illegal picks, and rendering."""

import operator
import warnings
from typing import Any

import numpy as np

from cascade_env.display import RENDER_FPS, RENDER_MODES, Renderer
from cascade_env.engine.batch import BatchEnv
from cascade_env.envs import spaces
from cascade_env.errors import IllegalPickError, InputError, check_choice, check_int, shown
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, set_names
from cascade_env.game.rules import Rules

ON_ILLEGAL = ("substitute", "raise")
METADATA = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}


def check_action(action: Any, who: str) -> int:
    """`action` as a card id. Whether it is in the hand is not checked."""
    if type(action) is int:
        card = action
    elif type(action) is np.int64:
        card = operator.index(action)
    else:
        array = np.asarray(action) if hasattr(action, "__index__") else np.empty(0)
        card = int(array) if array.ndim == 0 and array.dtype.kind in "iu" else -1
    if 0 <= card < NUM_CARDS:
        return card
    raise InputError(
        f"The action of {who} is {shown(action)}, which is not a card. "
        "Give one whole number from 0 to 51."
    )


class BaseEnv:
    """The base of the environments."""

    # Set here, since Gymnasium 1.2 also closes a vector env whose constructor raised.
    _renderer: Renderer | None = None

    def __init__(
        self, batch: BatchEnv, on_illegal: str, render_mode: str | None, render_seat: int | None
    ) -> None:
        self._batch = batch
        self._raises = check_choice("on_illegal", on_illegal, ON_ILLEGAL) == "raise"
        self._warned = False
        if render_seat is not None:
            render_seat = check_int("render_seat", render_seat, 0, batch.num_players - 1)
        self._render_seat = render_seat
        if render_mode is not None:
            render_mode = check_choice("render_mode", render_mode, RENDER_MODES)
            self._renderer = Renderer(render_mode)
        self.render_mode = render_mode
        self.state_space = spaces.state_space()

    @property
    def rules(self) -> Rules:
        return self._batch.rules

    def _legal_pick(self, card: int, hand: int, who: str) -> int:
        """`card` if `hand` holds it, and otherwise what `on_illegal` asks for."""
        if (hand >> card) & 1:
            return card
        if self._raises:
            raise IllegalPickError(
                f"{who} picked {CARD_NAMES[card]} ({card}), which is not in its hand "
                f"({set_names(hand)}). Pick a card whose action_mask entry is 1."
            )
        if not self._warned:
            warnings.warn(
                "A pick was not in the hand, so the lowest card in the hand was played instead, "
                "as info['illegal_action'] shows. Follow the action_mask, or pass "
                "on_illegal='raise'.",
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
        if self.render_mode == "human":
            self._draw()

    def _close_renderer(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
