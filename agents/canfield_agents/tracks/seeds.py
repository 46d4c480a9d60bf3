"""One seed of an entry: training it, and playing the test deals."""

import io
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import llvmlite.binding

import canfield_env
from canfield_agents.errors import call_agent
from canfield_agents.evaluation.jobs import Job
from canfield_agents.evaluation.journal import Part
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import AgentLike, Found
from canfield_agents.tracks.task import Task, on_track, one_agent, training_of
from canfield_agents.tracks.track import Track
from canfield_agents.workers.pool import Pool
from canfield_env.deals.deal_list import DealList

Learn = Callable[[Task], AgentLike]

_LIBRARIES = ("numpy", "numba", "gymnasium", "torch", "jax", "stable_baselines3")


class Seed(NamedTuple):
    about: dict[str, Any]
    results: Results
    games: str  # as a file of records


def learnt_seed(track: Track, name: str, learn: Learn, privileged: bool, seed: int) -> Seed:
    task, started = Task(track, seed, privileged), time.perf_counter()
    agent = call_agent(f"{name}, seed {seed},", learn, task)
    if agent is None:
        raise ValueError(f"{name} must return an agent, but it returned None")
    training = {"steps": track.steps - task.steps_left, "curve": task.curve}
    training["seconds"] = round(time.perf_counter() - started, 1)
    return _tested(track, name, one_agent(agent, track), seed, training)


def declared_seed(track: Track, name: str, agents: list[Found], steps: int, seed: int) -> Seed:
    training = {"steps": steps, "curve": [], "agent": agents[seed].name}
    return _tested(track, name, agents[seed], seed, training)


def check_declared(found: Found, track: Track, steps: int, privileged: bool) -> None:
    """Refuse an agent whose own weights contradict what is declared of it."""
    on_track(found, track)
    training = training_of(found)
    settings = training.get("settings", {})
    # A run rounds its steps up to a whole update.
    taken = min(training.get("steps", 0), settings.get("steps") or sys.maxsize)
    faults = {
        f"was trained for {taken:,} steps, and not {steps:,}": taken > steps,
        "had a privileged critic: say so with --privileged": settings.get("privileged", False)
        > privileged,
        "was trained on a deal file, which is outside the tracks": settings.get("deal_file"),
    }
    for key in ("observation", "memory", "auto_draw"):
        ours, its = track.keywords[key], settings.get(key, track.keywords[key])
        faults[f"was trained with {key}={its!r}, but the track has {ours!r}"] = its != ours
    for fault in filter(faults.get, faults):
        raise ValueError(f"{found.name} {fault}")


def _tested(track: Track, name: str, found: Found, seed: int, training: dict[str, Any]) -> Seed:
    played = replace(on_track(found, track), name=f"{name}, seed {seed}", given=None)
    games = io.StringIO()
    results = Job(track.rules, DealList.of(track.deals), seed).results(
        Pool(), played, Part(), games
    )
    loaded = {each: sys.modules[each].__version__ for each in _LIBRARIES if each in sys.modules}
    about = {
        "seed": seed,
        "processor": f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}",
        "versions": {"canfield-env": canfield_env.__version__, "python": platform.python_version()}
        | loaded,
        "test_seconds": round(results.seconds, 2),
    }
    return Seed(about | training, results, games.getvalue())
