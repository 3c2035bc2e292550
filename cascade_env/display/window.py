"""A window for pictures, where there is a screen to put it on."""

import os
import sys
from importlib.util import find_spec

import numpy as np

from cascade_env.errors import require


def open_window(fps: int) -> "Window | None":
    """A window, or None where there is no screen or no `render` extra."""
    chosen = "SDL_VIDEODRIVER" in os.environ
    screen = sys.platform in ("win32", "darwin") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )
    if not (chosen or screen) or not (find_spec("pygame") and find_spec("PIL")):
        return None
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = require("pygame", "render", "A window")
    try:
        pygame.display.init()
    except pygame.error:
        return None
    if not chosen and pygame.display.get_driver() in ("dummy", "offscreen"):
        return None  # SDL falls back to these when the screen does not answer
    return Window(fps)


class Window:
    """Shows frames at no more than `fps` a second. Once its user closes it, it shows nothing."""

    def __init__(self, fps: int) -> None:
        self._pygame = require("pygame", "render", "A window")
        self._clock, self._fps = self._pygame.time.Clock(), fps
        self._closed = False

    def show(self, frame: np.ndarray) -> None:
        if self._closed:
            return
        pygame, size = self._pygame, (frame.shape[1], frame.shape[0])
        pygame.display.init()  # the display is shared, and another renderer may have closed it
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption("Cascade")
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()
            return
        self._clock.tick(self._fps)
        pygame.surfarray.blit_array(screen, frame.swapaxes(0, 1))
        pygame.display.flip()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._pygame.display.quit()
