"""The text env as an OpenEnv server on loopback, which verifiers also runs.

Usage: python with_openenv.py [PORT]
"""

import sys
from typing import Any

import gymnasium
import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Reply(Action):
    text: str


class Table(Observation):
    text: str


class Canfield(Environment):
    """`reset` takes a `seed` for a training deal, or a `deal`. Its text begins with the rules."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self) -> None:
        super().__init__()
        self._env = gymnasium.make("canfield_env:CanfieldText-v0", auto_draw=True)
        self._state = State()

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, **options: Any
    ) -> Table:
        text, _ = self._env.reset(seed=seed, options=options)
        self._state = State(episode_id=episode_id)
        return Table(text=f"{self._env.unwrapped.instructions}\n\n{text}")

    def step(self, action: Reply, timeout_s: float | None = None, **_: Any) -> Table:
        text, reward, ended, *_ = self._env.step(action.text)
        self._state.step_count += 1
        return Table(text=text, reward=reward, done=ended)

    @property
    def state(self) -> State:
        return self._state


if __name__ == "__main__":
    app = create_fastapi_app(Canfield, Reply, Table, max_concurrent_envs=128)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8001)
