"""The seeds of a method: getting each one's agent, and playing it."""

import functools
import io
import itertools
import platform
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding
import numpy as np

import canfield_env
from canfield_agents.agent import Player
from canfield_agents.errors import call_agent
from canfield_agents.evaluation.blocks import Evaluation
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import AgentLike, load_method, load_player
from canfield_agents.options import parse_options, with_options
from canfield_agents.provenance import Provenance
from canfield_agents.sweep_folder import FREE_SETTINGS
from canfield_agents.tracks.entry import AboutSeed
from canfield_agents.tracks.track import Task, Track, on_track
from canfield_agents.user_code import import_named
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks

Learn = Callable[[Task], AgentLike]

MAX_SEEDS = 1000
_LIBRARIES = ("numpy", "numba", "gymnasium", "torch", "jax", "stable_baselines3")


@dataclass(frozen=True)
class Seed:
    about: AboutSeed
    results: Results
    games: str  # as a file of records


@dataclass(frozen=True)
class Plan:
    """What a benchmark or a trial is to run.

    Attributes:
        run: gives a seed by its number, here or on a worker.
        arguments: those of `canfield benchmark TRACK`, if the command can find the method.
        learn: the function that trains each seed, unless the agents come from elsewhere.
        failed_seeds: of a sweep whose agents are entered.
        imports: the modules that hold the networks of those agents.
    """

    name: str
    seeds: int
    run: Callable[[int], Seed]
    arguments: list[str] | None
    learn: Learn | None = None
    failed_seeds: tuple[int, ...] = ()
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Terms:
    """What a method may spend and see, and the deals that it is scored on."""

    track: Track
    steps: int
    deals: range
    privileged: bool


def plan_learning(terms: Terms, learn: Learn | str, seeds: int, name: str | None) -> Plan:
    """For a function that learns, or its name with any options: `module:function:rate=3e-4`."""
    seeds = checks.integer("seeds", seeds, 1, MAX_SEEDS)
    path = learn if isinstance(learn, str) else _path_of(learn)
    if isinstance(learn, str) and ":" in learn:
        learn = _imported(learn)
    if not callable(learn):
        raise ValueError(f"learn must be a function, or module:function; not {checks.brief(learn)}")
    name = name or (_name_of(path) if path else getattr(learn, "__name__", "learn"))
    run = functools.partial(_learnt_seed, terms, name, learn)
    return Plan(name, seeds, run, [path, "--seeds", str(seeds)] if path else None, learn)


def _imported(path: str) -> Learn:
    module, _, rest = path.partition(":")
    name, _, written_options = rest.partition(":")
    function = import_named(module, name, functools.partial(call_agent, path))
    return with_options(function, parse_options(written_options), f"call {path} with a task")


def _path_of(learn: object) -> str | None:
    """`module:function`, if the command would find it so."""
    module, name = getattr(learn, "__module__", None), getattr(learn, "__name__", "")
    if module and module != "__main__" and getattr(sys.modules.get(module), name, None) is learn:
        return f"{module}:{name}"
    return None


def _name_of(path: str) -> str:
    """The function with its options. One that is just called `learn` goes by its module."""
    module, function, *options = path.split(":", 2)
    if function == "learn":
        function = module.removesuffix(".py").rpartition(".")[2]
    return ":".join([function, *options])


def plan_declared(terms: Terms, agents: Any, steps: Any, name: str | None) -> Plan:
    """For agents that were trained elsewhere. Weights that contradict `steps` are refused."""
    track = terms.track
    steps = checks.integer(f"steps, on the track {track.name},", steps, 0, track.steps)
    listed = agents if isinstance(agents, list | tuple) else [agents]
    methods = [load_method(each, track.rules) for each in listed]
    players = [
        on_track(player, track, terms.privileged) for each in methods for player in each.players
    ]
    checks.integer("the number of agents", len(players), 1, MAX_SEEDS)
    for player in players:
        if (taken := _recorded_steps(player)) > steps:
            raise ValueError(f"{player.name} was trained for {taken:,} steps, and not {steps:,}")
    _require_different_runs(players)

    name, sources = name or methods[0].name, [str(each) for each in listed]
    modules = (module for player in players if player.files for module in player.modules)
    imports = tuple(module for module in modules if not module.startswith("canfield_agents."))
    can_be_named = all(player.source for player in players) and "__main__" not in imports
    return Plan(
        name=name,
        seeds=len(players),
        run=functools.partial(_declared_seed, terms, name, players, steps),
        arguments=["--agents", *sources, "--steps", str(steps)] if can_be_named else None,
        failed_seeds=tuple(seed for each in methods for seed in each.failed_seeds),
        imports=imports,
    )


def _require_different_runs(players: list[Player]) -> None:
    trained = [player for player in players if not player.is_instant]
    for one, other in itertools.combinations(trained, 2):
        if _is_one_run(one, other):
            raise ValueError(
                f"{one.name} and {other.name} are one run, and not two seeds: train each of the "
                "agents with a seed of its own"
            )


def _is_one_run(one: Player, other: Player) -> bool:
    """Whether they are one agent, or were trained from nothing by the same settings and seed."""
    if one.agent is other.agent or (one.source and one.source == other.source):
        return True
    ours, theirs = (each.training.get("settings", {}) for each in (one, other))
    if "seed" not in ours or ours.get("init_from"):
        return False
    keys = (ours.keys() | theirs.keys()) - FREE_SETTINGS - {"steps", "minutes"}
    return all(ours.get(key) == theirs.get(key) for key in keys)


def _recorded_steps(player: Player) -> int:
    """The steps that its weights are known to have had, less a run's rounding up to an update."""
    own = player.training.get("steps", 0)
    asked = player.training.get("settings", {}).get("steps") or own
    return int((Provenance.of(player.training).steps or own) - max(own - asked, 0))


def _learnt_seed(terms: Terms, name: str, learn: Learn, seed: int) -> Seed:
    track, started = terms.track, time.perf_counter()
    task = track.task(seed, terms.steps, terms.privileged)
    _seed_libraries(seed)
    agent = call_agent(f"{name}, seed {seed},", learn, task)
    if agent is None:
        raise ValueError(f"{name} must return an agent, but it returned None")
    seconds = round(time.perf_counter() - started, 1)

    player = on_track(load_player(agent, track.rules), track, terms.privileged)
    counted = task.steps - task.steps_left
    steps = _training_steps(player, counted)
    if (least := _recorded_steps(player)) > max(track.steps, task.steps):
        raise ValueError(
            f"{name} returned {player.name}, which was trained for {least:,} steps, but the track "
            f"{track.name} allows {track.steps:,}"
        )
    training = {"steps": steps, "counted": steps == counted, "seconds": seconds}
    return _played(terms, name, player, seed, training | {"curve": task.curve})


def _seed_libraries(seed: int) -> None:
    """So that a method which seeds nothing still repeats, as going on with an entry needs."""
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _training_steps(player: Player, counted: int) -> int | None:
    """The steps behind a returned agent, which may have been trained beforehand, if known."""
    if player.is_instant:
        return counted
    if "steps" not in player.training:  # the agent does not say, so only the task can
        return counted or None
    if Provenance.of(player.training).steps is None:
        return None
    return max(counted, _recorded_steps(player))


def _declared_seed(terms: Terms, name: str, players: list[Player], steps: int, seed: int) -> Seed:
    training = {"steps": steps, "counted": False, "curve": [], "agent": players[seed].name}
    return _played(terms, name, players[seed], seed, training)


def _played(terms: Terms, name: str, player: Player, seed: int, training: Any) -> Seed:
    games = io.StringIO()
    evaluation = Evaluation(terms.track.rules, DealList.of(terms.deals), seed)
    named = replace(player, name=f"{name}, seed {seed}", source=None)
    results = evaluation.results(named, games=games)

    versions = {"canfield-env": canfield_env.__version__, "python": platform.python_version()}
    versions |= {each: sys.modules[each].__version__ for each in _LIBRARIES if each in sys.modules}
    about: Any = {
        "seed": seed,
        "processor": f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}",
        "versions": versions,
        "test_seconds": round(results.seconds, 2),
        "replaced_actions": results.replaced_actions,
    }
    return Seed(about | training, results, games.getvalue())
