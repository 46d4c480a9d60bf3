"""Copying a model's env with all its wrappers, so that playing leaves the original alone."""

import inspect
import io
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from canfield_agents.players.sb3.recording import OneGameVecEnv, RecordingEnv
from canfield_agents.user_code import OUR_PACKAGES
from canfield_env import CanfieldEnv, Game
from canfield_env.support import checks

# These check, film or log, and a copy goes without them. A time limit is lifted too, since an
# evaluation plays each deal to its end. A subclass may do more, so only the exact types count.
_LEFT_OUT = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.TimeLimit,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
    vec_env.VecMonitor,
    vec_env.VecVideoRecorder,
    vec_env.VecCheckNan,
)
_INVISIBLE = (*_LEFT_OUT, Monitor, wrappers.RecordEpisodeStatistics)  # to the model
_OF_ANY_WIDTH = (VecNormalize, VecFrameStack, vec_env.VecTransposeImage, vec_env.VecExtractDictObs)
_INNER = -1  # the persistent id of what the wrappers wrap; the others are those of classes


@dataclass(frozen=True)
class Wrappers:
    """Wrappers as a pickle, with a gap where their env was.

    Closures in them are copied, so that they see the new env. Classes are kept aside, since
    loading a script's class from a pickle would redefine it under the model in training.
    """

    pickled: bytes
    classes: list[type]

    def around(self, inner: Any) -> Any:
        classes = self.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: int) -> Any:
                return inner if pid == _INNER else classes[pid]

        return Unpickler(io.BytesIO(self.pickled)).load()


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles wrappers down to an env of the given kind, as they should be while playing.

    Attributes:
        inner: the envs of that kind which it has met.
        seen: the fewest observations that a normalising wrapper has counted.
    """

    def __init__(self, kind: type) -> None:
        self._file, self._kind = io.BytesIO(), kind
        self._classes: list[type] = []
        self.inner: dict[int, Any] = {}
        self.seen = math.inf
        super().__init__(self._file)

    def copy(self, outer: Any) -> Wrappers:
        try:
            self.dump(outer)
        except Exception as error:  # users' wrappers can raise anything
            raise ValueError(f"its wrappers cannot be copied ({checks.brief(error)})") from error
        return Wrappers(self._file.getvalue(), self._classes)

    def persistent_id(self, thing: Any) -> int | None:
        if isinstance(thing, self._kind) and not isinstance(thing, VecEnvWrapper):
            self.inner[id(thing)] = thing
            return _INNER
        if isinstance(thing, type):
            self._classes.append(thing)
            return len(self._classes) - 1
        return None

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) in _LEFT_OUT:
            return _itself, (thing.venv if isinstance(thing, VecEnvWrapper) else thing.env,)
        if type(thing) is Monitor:
            return Monitor, (thing.env,)  # without its file
        if not isinstance(thing, VecEnvWrapper | wrappers.NormalizeObservation):
            return super().reducer_override(thing)
        state = {key: each for key, each in vars(thing).items() if key != "class_attributes"}
        if isinstance(thing, VecNormalize):
            state["training"] = False
            self.seen = min(self.seen, _count(thing.obs_rms) if thing.norm_obs else math.inf)
        if isinstance(thing, wrappers.NormalizeObservation):
            state["_update_running_mean"] = False
            self.seen = min(self.seen, _count(thing.obs_rms))
        return _blank, (type(thing),), state, None, None, _fill


def _itself(thing: Any) -> Any:
    return thing


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(wrapper: Any, state: dict[str, Any]) -> None:
    vars(wrapper).update(state)
    if isinstance(wrapper, VecEnvWrapper):
        wrapper.class_attributes = dict(inspect.getmembers(type(wrapper)))


def _count(statistics: Any) -> float:
    parts = statistics.values() if isinstance(statistics, dict) else [statistics]
    return min((float(part.count) for part in parts), default=math.inf)


@dataclass(frozen=True)
class RowCopy:
    """One Gymnasium env.

    Attributes:
        keywords, render_mode: of the CanfieldEnv at its bottom.
        wrappers: the env and, if the bottom one is of a user's subclass, that one's attributes.
        is_bare: it shows and takes just what a CanfieldEnv does.
        seen: the fewest observations that a normalising wrapper has counted.
    """

    keywords: dict[str, Any]
    render_mode: str | None
    wrappers: Wrappers | None = None
    subclass: type | None = None
    is_bare: bool = True
    seen: float = math.inf

    @staticmethod
    def of(env: Any) -> "RowCopy":
        copier = _Copier(CanfieldEnv)
        copied = copier.copy((env, {}))
        if len(copier.inner) != 1:
            raise ValueError(f"{env} must hold one CanfieldEnv, and holds {len(copier.inner)}")
        (base,) = copier.inner.values()
        subclass = None
        if type(base).__module__.partition(".")[0] not in OUR_PACKAGES:
            ours = vars(CanfieldEnv(**base.keywords)).keys() - {"observation_space", "action_space"}
            added = {key: each for key, each in vars(base).items() if key not in ours}
            subclass, copied = type(base), _Copier(CanfieldEnv).copy((env, added))
        while type(env) in _INVISIBLE:
            env = env.env
        return RowCopy(
            keywords=base.keywords,
            render_mode=base.render_mode,
            wrappers=copied,
            subclass=subclass,
            is_bare=env is base and subclass is None,
            seen=copier.seen,
        )

    def playing(self, games: Sequence[Game], hides_cards: bool) -> OneGameVecEnv:
        """A fresh copy for each game."""
        kind: Any = RecordingEnv
        if self.subclass:  # it records what the subclass passes on
            kind = type(self.subclass.__name__, (self.subclass, RecordingEnv), {})
        # Wrappers may read pictures or text, but an evaluation opens no windows.
        mode = None if self.render_mode == "human" else self.render_mode
        keywords, envs, recorders = self.keywords | {"render_mode": mode}, [], []
        for game in games:
            recorder = _blank(kind)
            RecordingEnv.__init__(recorder, game, keywords, hides_cards)
            env, added = self.wrappers.around(recorder) if self.wrappers else (recorder, {})
            vars(recorder).update(added)
            envs.append(env)
            recorders.append(recorder)
        return OneGameVecEnv(envs, recorders)


def _first_row(rows: Any) -> RowCopy:
    """Of a VecEnv that has no VecEnvWrapper."""
    if isinstance(rows, vec_env.DummyVecEnv):
        return RowCopy.of(rows.envs[0])
    if isinstance(rows, vec_env.SubprocVecEnv):
        _require_bare(rows)
    elif type(rows).__module__.partition(".")[0] not in OUR_PACKAGES:
        raise ValueError(f"the rows of this {type(rows).__name__} cannot be copied")
    return RowCopy(rows.get_attr("keywords", 0)[0], rows.render_mode)


def _require_bare(rows: vec_env.SubprocVecEnv) -> None:
    """No call fetches an env from another process, so it must be one that its keywords can make."""
    if rows.closed:
        raise ValueError("it is closed, and its processes are gone")
    invisible: dict[str, Any] = {kind.__name__: kind for kind in _INVISIBLE}
    for row, text in enumerate(rows.env_method("__str__")):  # as in <Monitor<CanfieldEnv instance>>
        outer, found, _ = text.replace("<CanfieldEnv<", "<CanfieldEnv ").partition("<CanfieldEnv ")
        if not found or not all(
            name in invisible and rows.env_is_wrapped(invisible[name], row)[0]
            for name in outer.split("<")[1:]
        ):
            raise ValueError(
                f"{text} is inside a SubprocVecEnv, from which wrappers cannot be copied as they "
                "can from a DummyVecEnv"
            )


def _layers(env: VecEnv) -> Iterator[VecEnvWrapper]:
    while isinstance(env, VecEnvWrapper):
        yield env
        env = env.venv


@dataclass(frozen=True)
class EnvCopy:
    """A VecEnv as it was at one moment. Its first row stands for all.

    Attributes:
        width: the only number of rows that it can have, if it has a VecEnvWrapper of a user's.
        is_bare: it shows and takes just what a CanfieldEnv does.
        seen: as of a row, for the wrappers around all rows.
    """

    row: RowCopy
    wrappers: Wrappers
    width: int | None
    is_bare: bool
    seen: float

    @staticmethod
    def of(env: VecEnv) -> "EnvCopy":
        """Raises ValueError, which says why this env cannot be copied."""
        rows, copier = env.unwrapped, _Copier(VecEnv)
        row, copied = _first_row(rows), copier.copy(env)
        if rows.has_attr("keywords"):
            for other in rows.get_attr("keywords"):
                for key in (key for key in other if other[key] != row.keywords[key]):
                    raise ValueError(f"its rows differ in their {key}")
        kinds = [type(layer) for layer in _layers(env) if type(layer) not in _LEFT_OUT]
        return EnvCopy(
            row=row,
            wrappers=copied,
            width=None if set(kinds) <= set(_OF_ANY_WIDTH) else env.num_envs,
            is_bare=row.is_bare and not kinds,
            seen=copier.seen,
        )

    def playing(self, games: Sequence[Game], hides_cards: bool) -> tuple[VecEnv, OneGameVecEnv]:
        """A fresh copy with a row for each game, and the VecEnv under its wrappers."""
        rows = self.row.playing(games, hides_cards)
        env = self.wrappers.around(rows)
        for layer in _layers(env):
            layer.num_envs = len(games)
            if isinstance(layer, VecFrameStack):
                whole = layer.stacked_obs
                for stack in getattr(whole, "sub_stacked_observations", {"": whole}).values():
                    shape = len(games), *stack.stacked_shape
                    stack.stacked_obs = np.zeros(shape, stack.stacked_obs.dtype)
        return env, rows
