"""Rendering for the envs."""

import os
from typing import Any

import numpy as np

from canfield_env.observations import Encoder
from canfield_env.render.ansi import as_text
from canfield_env.render.scene import Scene
from canfield_env.rules import Rules
from canfield_env.support import Array, checks

MODES = ("ansi", "rgb_array", "human")


class Viewer:
    """Follows a batch of games, and renders its rows in one mode."""

    def __init__(self, mode: str, rules: Rules, fps: int) -> None:
        self._mode = checks.choice("render_mode", mode, MODES)
        if mode == "human":
            checks.require_extra("human", 'render_mode="human"')
        self._rules, self._fps = rules, fps
        self._encoder = Encoder("piles", rules)
        self._now: Array | None = None
        self._before: Array | None = None
        self._window: Window | None = None

    def follow(self, games: Array, moved: bool | Array) -> None:
        """Take note of new positions, and of which came by a move. A window shows them at once."""
        now = self._encoder(games)
        earlier = now if self._now is None else self._now
        self._before, self._now = np.where(np.reshape(moved, (-1, 1)), earlier, now), now
        if self._mode == "human":
            self.render(0)

    def render(self, row: int) -> Any:
        assert self._now is not None and self._before is not None
        scene = Scene.of(self._now[row], self._rules, self._before[row])
        if self._mode == "ansi":
            return as_text(scene)
        from canfield_env.render.picture import SIZE, as_picture

        if self._mode == "rgb_array":
            return as_picture(scene)
        if self._window is None:
            self._window = Window(SIZE, self._fps)
        self._window.show(as_picture(scene))
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_window": None}


class Window:
    """Shows pictures at a steady rate. Once the user closes it, it does nothing."""

    def __init__(self, size: tuple[int, int], fps: int) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        pygame.display.init()
        self._window: pygame.Window | None = pygame.Window("Canfield", size)
        self._clock, self._size, self._fps = pygame.time.Clock(), size, fps

    def show(self, picture: Array) -> None:
        import pygame

        for event in pygame.event.get():
            if event.type == pygame.WINDOWCLOSE and event.window is self._window:
                self.close()
        if self._window is not None:
            image = pygame.image.frombytes(picture.tobytes(), self._size, "RGB")
            self._window.get_surface().blit(image)
            self._window.flip()
            self._clock.tick(self._fps)

    def close(self) -> None:
        if self._window is not None:
            self._window.destroy()
            self._window = None
