"""A window for pictures, where there is a screen to put it on."""

import os
import sys
from importlib.util import find_spec

import numpy as np

from cascade_env.errors import require


class Window:
    """Shows frames at no more than `fps` a second. Once its user closes it, it shows nothing."""

    def __init__(self, fps: int) -> None:
        #: False where there is no screen or no `render` extra.
        self.has_screen = self._is_open = self._find_screen()
        self._fps = fps

    def _find_screen(self) -> bool:
        chosen = "SDL_VIDEODRIVER" in os.environ
        has_server = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
        is_likely = chosen or has_server or sys.platform in ("win32", "darwin")
        if not (is_likely and find_spec("pygame") and find_spec("PIL")):
            return False
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._pygame = pygame = require("pygame", "render", "A window")
        self._clock = pygame.time.Clock()
        try:
            pygame.display.init()
        except pygame.error:
            return False
        # SDL falls back to these when the screen does not answer.
        return chosen or pygame.display.get_driver() not in ("dummy", "offscreen")

    def show(self, frame: np.ndarray) -> None:
        if not self._is_open:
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
        if self._is_open:
            self._is_open = False
            self._pygame.display.quit()
