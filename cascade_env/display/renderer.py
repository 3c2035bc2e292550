"""The render modes of the environments."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from cascade_env._support.options import Settable
from cascade_env.display.scene import Scene, scene_of
from cascade_env.display.window import Window
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import check_choice, require

RENDER_MODES = ("ansi", "human", "rgb_array")
RENDER_FPS = 2


class Renderer:
    """Shows one game of a batch. A copy or a pickle leaves the window behind.

    Args:
        mode: "ansi" returns plain text of at most 80 columns, with letters for the suits where
            standard output has no symbols for them. "rgb_array" returns a new (720, 1280, 3) uint8
            picture, and needs the `render` extra. "human" shows that picture in a window, or
            prints the text where there is no screen or no extra.
    """

    def __init__(self, mode: str) -> None:
        self.mode = check_choice("render_mode", mode, RENDER_MODES)
        self._window: Window | None = None

    def render(
        self,
        batch: BatchEnv,
        game: int = 0,
        seat: int | None = None,
        players: Sequence[str] | None = None,
    ) -> str | np.ndarray | None:
        """Show a game as it stands.

        Args:
            batch: The games.
            game: The index of the one to show.
            seat: Show only what this seat knows. By default every card is shown.
            players: A name for each seat.

        Returns:
            Text, a picture or None, as the mode says.
        """
        from cascade_env.display.text import Ink, table_text  # its libraries load slowly

        scene = scene_of(batch, game, seat, players)
        if self.mode == "ansi":
            return table_text(scene, Ink.of(sys.stdout, color=False))
        if self.mode == "rgb_array":
            return _pixels(scene)
        self._window = self._window or Window(RENDER_FPS)
        if self._window.has_screen:
            self._window.show(_pixels(scene))
        else:
            print(table_text(scene, Ink.of(sys.stdout)))
        return None

    def close(self) -> None:
        """Close the window, if there is one. A later `render` opens another."""
        if self._window is not None:
            self._window.close()
        self._window = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mode,)


def _pixels(scene: Scene) -> np.ndarray:
    require("PIL.Image", "render", "Drawing a picture")
    from cascade_env.display.picture import table_picture

    return np.array(table_picture(scene))


class Rendered:
    """An environment's `render_mode`, and the renderer behind it."""

    # Set here, since Gymnasium 1.2 also closes a vector env whose constructor raised.
    _renderer: Renderer | None = None
    render_mode: Any = Settable(
        lambda env: env._renderer.mode if env._renderer else None,
        lambda env, mode: env._set_render_mode(mode),
    )

    def _set_render_mode(self, mode: str | None) -> None:
        renderer = None if mode is None else Renderer(mode)
        self._close_renderer()
        self._renderer = renderer

    def _close_renderer(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
