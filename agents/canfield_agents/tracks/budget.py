"""A task's envs. They count their steps, and refuse what lies outside the tracks."""

import os
import threading
from typing import Any, NoReturn

from canfield_env import CanfieldEnv, CanfieldVectorEnv
from canfield_env.support import Array

_ONE_PROCESS = (
    "a task and its envs cannot be copied or go to another process, where their steps would not "
    "be counted: use task.make_vec(n), with threads= for more cores"
)


class Budget:
    """The steps that all envs of one task share."""

    def __init__(self, steps: int) -> None:
        self.steps, self.used = steps, 0
        self._process, self._lock = os.getpid(), threading.Lock()

    def spend(self, steps: int) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(_ONE_PROCESS)
        with self._lock:
            if self.used + steps > self.steps:
                raise RuntimeError(
                    f"the budget of {self.steps:,} steps has {self.steps - self.used:,} left, and "
                    f"this call takes {steps:,}: stop by task.steps_left"
                )
            self.used += steps

    def __reduce__(self) -> NoReturn:
        raise RuntimeError(_ONE_PROCESS)


def refuse_deals() -> NoReturn:
    raise ValueError("a task's envs deal their own stream of training deals, and take no others")


class _Counted:
    """What the single and the vector env add. `first_seed` serves a first reset without one."""

    def __init__(self, budget: Budget, first_seed: int, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._budget, self._rows = budget, getattr(self, "num_envs", 1)
        self._first_seed: int | None = first_seed

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if hasattr(options, "get") and any(options.get(k) is not None for k in ("deal", "game")):
            refuse_deals()
        seed = self._first_seed if seed is None else seed
        result = super().reset(seed=seed, options=options)  # type: ignore[misc]
        self._first_seed = None
        return result

    def step(self, actions: int | Array) -> Any:
        self._budget.spend(self._rows)
        try:
            return super().step(actions)  # type: ignore[misc]
        except ValueError:  # a refused action, which changed nothing
            self._budget.spend(-self._rows)
            raise

    def set_deals(self, deals: Any) -> NoReturn:
        refuse_deals()

    @property
    def game(self) -> NoReturn:
        raise RuntimeError(
            "a task's envs do not give out their games: a teacher, a solver or a search is "
            "outside the tracks"
        )

    games = game


class TaskEnv(_Counted, CanfieldEnv):
    """One game at a time."""


class TaskVectorEnv(_Counted, CanfieldVectorEnv):
    """Many games. A call of `step` takes one step for each row."""
