"""The render modes of the environments."""

from typing import TYPE_CHECKING, Any

from cascade_env.errors import check_choice

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from cascade_env.engine import BatchEnv

RENDER_MODES = ("ansi", "human", "rgb_array")
RENDER_FPS = 2


class Renderer:
    """Shows one game of a batch in one of the `RENDER_MODES`."""

    def __init__(self, mode: str) -> None:
        self.mode = check_choice("render_mode", mode, RENDER_MODES)

    def render(
        self,
        batch: "BatchEnv",
        game: int = 0,
        seat: int | None = None,
        players: "Sequence[str] | None" = None,
    ) -> "str | np.ndarray | None":
        """What `seat` knows, or everything for None."""
        from cascade_env.display.scene import scene_of
        from cascade_env.display.text import table_text

        scene = scene_of(batch, game, seat, players)
        if self.mode == "ansi":
            return table_text(scene)
        if self.mode == "rgb_array":
            import numpy as np

            return np.zeros((720, 1280, 3), np.uint8)
        print(table_text(scene))
        return None

    def close(self) -> None:
        """Close the window, if there is one."""

    def __getstate__(self) -> dict[str, Any]:
        return {"mode": self.mode}
