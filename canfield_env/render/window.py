"""A window for `render_mode="human"`."""

import os

import numpy as np
from numpy.typing import NDArray

from canfield_env.render.picture import SIZE

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame


class Window:
    """Shows pictures at a steady rate. Once the user closes it, it does nothing."""

    def __init__(self, fps: int) -> None:
        pygame.display.init()
        self._window: pygame.Window | None = pygame.Window("Canfield", SIZE)
        self._clock, self._fps = pygame.time.Clock(), fps

    def show(self, picture: NDArray[np.uint8]) -> None:
        for event in pygame.event.get():
            if event.type == pygame.WINDOWCLOSE and event.window is self._window:
                self.close()
        if self._window is not None:
            self._window.get_surface().blit(pygame.image.frombytes(picture.tobytes(), SIZE, "RGB"))
            self._window.flip()
            self._clock.tick(self._fps)

    def close(self) -> None:
        if self._window is not None:
            self._window.destroy()
            self._window = None
