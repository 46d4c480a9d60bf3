"""`benchmark`: the seeds of one method, on workers, and kept as they finish."""

import contextlib
import functools
import hashlib
import json
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.loading import AgentLike, find_entrant
from canfield_agents.sources import module_digests, state_digest
from canfield_agents.tracks import entry as stored
from canfield_agents.tracks.entry import ENOUGH_SEEDS, About, Entry
from canfield_agents.tracks.seeds import Learn, Seed, check_declared, declared_seed, learnt_seed
from canfield_agents.tracks.track import RESULTS_FILE, Track, as_track
from canfield_agents.user_code import import_named
from canfield_agents.workers.pool import Pool, open_pool, result_of
from canfield_env.support import checks
from canfield_env.support.files import atomic, own_folder

MAX_SEEDS = 1000
CURVES_FILE = "curves.png"

_log = logging.getLogger(__name__)


class _Method(NamedTuple):
    name: str
    seeds: int
    run: Callable[[int], Seed]
    arguments: list[str] | None  # of `canfield benchmark TRACK`, if the command can find it
    checksum: Callable[[], str]


def benchmark(
    track: Track | str,
    learn: Learn | str | None = None,
    seeds: int = ENOUGH_SEEDS,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int = 1,
    ray: str | None = None,
    name: str | None = None,
    privileged: bool = False,
    agents: AgentLike | Sequence[AgentLike] | None = None,
    steps: int | None = None,
    allow_changed: bool = False,
) -> Entry:
    """Train each seed within a track's budget, and play the track's test deals.

    Args:
        learn: a function that takes a `Task` and gives an agent; or `"module:function"`.
        seeds: how many, counted from 0.
        out: the entry's folder. A later call keeps its finished seeds, and may add more.
        workers, ray: as in `evaluate`. Each seed takes one core.
        name: what to call the method.
        privileged: say that the training reads the hidden cards, which the envs then allow.
        agents, steps: in place of `learn`, agents that were trained elsewhere, one for each
            seed, and the steps that each took. These are declared, and not counted.
        allow_changed: keep the seeds in `out` although the code has changed, and mark the entry.
    """
    track, privileged = as_track(track), checks.flag("privileged", privileged)
    if (learn is None) == (agents is None) or (agents is None) != (steps is None):
        raise ValueError("give either a function that learns, or agents and their steps")
    with unwrapped():
        if learn is None:
            method = _declared(track, agents, steps, name, privileged)
        else:
            method = _learning(track, learn, seeds, name, privileged)
        about = {
            "format_version": stored.FORMAT_VERSION,
            "track": track.name,
            "name": method.name,
            "command": _command(track, method, name, privileged),
            "counted": learn is not None,
            "privileged": privileged,
            "mixed": False,
            "checksums": [],
            "seeds": [],
        }
        with open_pool(workers, ray) as pool, tempfile.TemporaryDirectory() as spare:
            folder = Path(spare if out is None else out)
            fill = functools.partial(stored.write_about, about=about)
            with own_folder(folder, stored.ENTRY_FILE, "benchmark", fill):
                about = _going_on(folder, about, method, allow_changed)
                entry = _complete(folder, about, method, pool)
                if out is not None and find_spec("matplotlib"):
                    from canfield_agents.tracks.curves import draw_curves

                    draw_curves([track], folder / CURVES_FILE, entry.about)
    return stored.with_enough_seeds(entry)


def _learning(track: Track, learn: Any, seeds: int, name: str | None, privileged: bool) -> _Method:
    seeds = checks.integer("seeds", seeds, 1, MAX_SEEDS)
    is_found = isinstance(learn, str) and ":" in learn
    if is_found:
        module, _, function = learn.partition(":")
        learn = import_named(module, function, functools.partial(call_agent, learn))
        module = module.removesuffix(".py")
    elif callable(learn):
        module = getattr(learn, "__module__", None) or "__main__"
        function = getattr(learn, "__name__", "learn")
        is_found = module != "__main__" and getattr(sys.modules.get(module), function, 0) is learn
    else:
        raise ValueError(f"learn must be a function, or module:function; not {checks.brief(learn)}")
    path = f"{module}:{function}"
    name = name or (module.rpartition(".")[2] if is_found and function == "learn" else function)

    def checksum() -> str:
        return _checksum(module_digests([module]), path if is_found else state_digest(learn))

    run = functools.partial(learnt_seed, track, name, learn, privileged)
    return _Method(name, seeds, run, [path, "--seeds", str(seeds)] if is_found else None, checksum)


def _declared(track: Track, agents: Any, steps: Any, name: str | None, privileged: bool) -> _Method:
    steps = checks.integer(f"steps, on the track {track.name},", steps, 0, track.steps)
    entrants = [
        find_entrant(each, track.rules)
        for each in (agents if isinstance(agents, list | tuple) else [agents])
    ]
    found = [seed for entrant in entrants for seed in entrant.seeds]
    checks.integer("the number of agents", len(found), 1, MAX_SEEDS)
    for each in found:
        check_declared(each, track, steps, privileged)

    def checksum() -> str:
        made = [each.given or state_digest(each.agent) for each in found]
        sources = [(each.fingerprint(), module_digests(each.modules)) for each in found]
        return _checksum(made, sources, steps)

    given, name = [each.given or "" for each in found], name or entrants[0].name
    run = functools.partial(declared_seed, track, name, found, steps)
    arguments = ["--agents", *given, "--steps", str(steps)] if all(given) else None
    return _Method(name, len(found), run, arguments, checksum)


def _checksum(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _command(track: Track, method: _Method, name: str | None, privileged: bool) -> str | None:
    """What makes the entry again. A notebook has no such command."""
    if method.arguments is None:
        script = getattr(sys.modules["__main__"], "__file__", None)
        return script and shlex.join(["python", os.path.basename(script), *sys.argv[1:]])
    flags = ["--privileged"] * privileged + (["--name", name] if name else []) + ["--out", "again"]
    return shlex.join(["canfield", "benchmark", track.name, *method.arguments, *flags])


def _going_on(folder: Path, new: About, method: _Method, allow_changed: bool) -> About:
    """The new entry, with the seeds that the folder holds if they may join it."""
    old, checksum = stored.read_about(folder), method.checksum()
    is_changed = checksum not in old.get("checksums", ())
    if old["seeds"]:
        for key in ("track", "counted", "privileged"):
            if old[key] != new[key]:
                raise ValueError(f"{folder} holds an entry with {key} {old[key]}: choose another")
        if is_changed and not allow_changed:
            raise ValueError(
                f"{folder} holds seeds of other code or agents: choose another folder, or pass "
                "--allow-changed to keep them and mark the entry"
            )
        if (held := 1 + max(each["seed"] for each in old["seeds"])) > method.seeds:
            raise ValueError(f"{folder} holds {held} seeds: ask for at least so many")
        new = new | {"mixed": old["mixed"] or is_changed}
    return new | {"checksums": [checksum], "seeds": old["seeds"]}


def _complete(folder: Path, new: About, method: _Method, pool: Pool) -> Entry:
    """Run the seeds that the entry lacks."""
    finished = {each["seed"]: each for each in new["seeds"]}
    results = {seed: stored.replayed(folder, new, each) for seed, each in finished.items()}

    def keep() -> Entry:
        # A function that is no module's may change its own state as it runs, and stay the same.
        later = [method.checksum()] if is_live else []
        about = new | {"checksums": sorted({*new["checksums"], *later})}
        about["seeds"] = [finished[seed] for seed in sorted(finished)]
        entry = stored.entry_of(about, [results[seed] for seed in sorted(finished)])
        entry.results.save(folder / RESULTS_FILE)
        stored.write_about(folder, entry.about)
        return entry

    is_live, waiting = not method.arguments, [s for s in range(method.seeds) if s not in finished]
    try:
        for seed in _as_finished(pool, method.run, waiting):
            number = seed.about["seed"]
            with atomic(stored.games_file(folder, number), "w") as file:
                file.write(seed.games)
            finished[number], results[number] = seed.about, seed.results
            keep()
            _log.info("Seed %d won %.1f%%.", number, 100 * seed.results.summary["win_rate"])
    except BaseException:
        if finished:
            with contextlib.suppress(OSError):  # which must not hide the error
                keep()
        raise
    return keep()


def _as_finished(pool: Pool, run: Callable[[int], Seed], waiting: list[int]) -> Iterator[Seed]:
    """If a seed fails, those that are running finish before its error is raised."""
    running: set[Future[Seed]] = set()
    failed: list[Future[Seed]] = []
    while running or (waiting and not failed):
        while waiting and not failed and len(running) < max(pool.size, 1):
            running.add(pool.submit(run, waiting.pop(0)))
        for future in pool.wait(running):
            running.remove(future)
            if future.exception():
                failed.append(future)
            else:
                yield future.result()
    for future in failed:
        result_of(future)
