"""`benchmark`, which keeps a method's seeds as they finish; and a trial, which keeps nothing."""

import functools
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import canfield_env
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.evaluation.results import Results, together
from canfield_agents.evaluation.tables import Report, Summary
from canfield_agents.identity import UnknowableError, digest_of
from canfield_agents.jobs.pool import Pool, open_pool
from canfield_agents.loading import AgentLike
from canfield_agents.tracks import entry as entries
from canfield_agents.tracks.entry import ENOUGH_SEEDS, About, AboutSeed, Entry
from canfield_agents.tracks.seeds import Learn, Plan, Seed, Terms, plan_declared, plan_learning
from canfield_agents.tracks.track import RESULTS_FILE, Track, as_track, untrained_results
from canfield_agents.user_code import import_module, module_digests
from canfield_env import VALIDATION_DEALS
from canfield_env.support import checks
from canfield_env.support.files import atomic, own_folder

CURVES_FILE = "curves.png"

_log = logging.getLogger(__name__)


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
    imports: Sequence[str] = (),
) -> Entry:
    """Train each seed within a track's budget, and play the track's test deals.

    To try or tune a method, use `Track.task`, which plays only validation deals.

    Args:
        track: a `Track`, or its name.
        learn: a function that takes a `Task` and gives an agent; or `"module:function"`, which
            options may follow: `"mine:learn:rate=3e-4"`. Before each call, the global generators
            of Python, NumPy and an imported torch are given the task's seed.
        seeds: how many, counted from 0.
        out: the entry's folder. A later call keeps its finished seeds, and may add more. It trains
            the first of them again, or all unless `learn` is provably the same, and goes on only
            if they play the test deals as before.
        workers: local processes to use. Each seed takes one core.
        ray: the address of a Ray cluster to use instead.
        name: what to call the method.
        privileged: say that the training reads the hidden cards, which the envs then allow.
        agents: in place of `learn`, agents that were trained elsewhere, one for each seed.
        steps: the steps that each of `agents` took. These are declared, and not counted.
        allow_changed: keep the seeds in `out` although the method has changed, and mark the entry.
        imports: modules to import first, as by `--import`. The entry's command names them.
    """
    track = as_track(track)
    terms = Terms(track, track.steps, track.deals, checks.flag("privileged", privileged))
    if (learn is None) == (agents is None) or (agents is None) != (steps is None):
        raise ValueError("give either a function that learns, or agents and their steps")
    modules = [imports] if isinstance(imports, str) else list(imports)
    with unwrapped():
        for module in modules:
            import_module(module, functools.partial(call_agent, module))
        if learn is None:
            plan = plan_declared(terms, agents, steps, name)
        else:
            plan = plan_learning(terms, learn, seeds, name)
        about = About(
            format_version=entries.FORMAT_VERSION,
            track=track.name,
            name=plan.name,
            command=_command(terms, plan, name, modules),
            counted=learn is not None,
            privileged=terms.privileged,
            mixed=False,
            failed_seeds=list(plan.failed_seeds),
            seeds=[],
        )
        if out is not None and plan.learn is not None and (digest := _digest_of(plan.learn)):
            about["method"] = digest
        with open_pool(workers, ray) as pool, tempfile.TemporaryDirectory() as spare:
            path = Path(spare if out is None else out)
            fill = functools.partial(entries.write_about, about=about)
            with own_folder(path, entries.ENTRY_FILE, "benchmark", fill):
                entry = _EntryFolder(path, about, plan).complete(pool, allow_changed)
                if out is not None and find_spec("matplotlib"):
                    from canfield_agents.tracks.charts import save_curves

                    save_curves([track], path / CURVES_FILE, entry.about)
    return entries.with_enough_seeds(entry)


def _command(terms: Terms, plan: Plan, name: str | None, imports: Sequence[str]) -> str | None:
    """What makes the entry again. A notebook has no such command."""
    if plan.arguments is None:
        script = getattr(sys.modules["__main__"], "__file__", None)
        return script and shlex.join(["python", os.path.basename(script), *sys.argv[1:]])
    words = ["canfield", "benchmark", terms.track.name, *plan.arguments]
    for module in dict.fromkeys([*imports, *plan.imports]):
        words += ["--import", module]
    if terms.privileged:
        words.append("--privileged")
    if name:
        words += ["--name", name]
    return shlex.join([*words, "--out", "again"])


def _digest_of(learn: Learn) -> str | None:
    """Of the function, its options, its modules and this release; None if it cannot be told."""
    home = getattr(getattr(learn, "func", learn), "__module__", None) or "builtins"
    try:
        digest, modules = digest_of(learn, [home])
    except UnknowableError:
        return None
    return digest_of((digest, canfield_env.__version__, sorted(module_digests(modules).items())))[0]


class _EntryFolder:
    """An entry in the making: the seeds that its folder holds, and those that join them."""

    def __init__(self, path: Path, about: About, plan: Plan) -> None:
        self.path, self.about, self.plan = path, about, plan
        self.seeds: dict[int, AboutSeed] = {}
        self.results: dict[int, Results] = {}
        old = entries.read_about(path)
        self.is_same_method = "method" in about and about["method"] == old.get("method")
        if old["seeds"]:
            self._take_over(old)

    def _take_over(self, old: About) -> None:
        for key in ("track", "privileged"):
            if old[key] != self.about[key]:
                raise ValueError(
                    f"{self.path} holds an entry with {key} {old[key]}: choose another"
                )
        held = 1 + max(each["seed"] for each in old["seeds"])
        if held > self.plan.seeds:
            raise ValueError(f"{self.path} holds {held} seeds: ask for at least so many")
        self.about["mixed"] = old["mixed"]
        for seed in old["seeds"]:
            try:
                self.results[seed["seed"]] = entries.replayed(self.path, self.about, seed)
            except (ValueError, FileNotFoundError) as error:
                _log.info("Seed %d will run again, as its games are lost: %s", seed["seed"], error)
            else:
                self.seeds[seed["seed"]] = seed

    def complete(self, pool: Pool, allow_changed: bool) -> Entry:
        """Run the missing seeds. They join the kept ones once the method is seen to be the same."""
        missing = [number for number in range(self.plan.seeds) if number not in self.seeds]
        to_repeat = [] if allow_changed and self.about["mixed"] else self._seeds_to_repeat()
        if to_repeat:
            numbers = ", ".join(map(str, to_repeat))
            _log.info("Running seed %s again, to see whether the method has changed.", numbers)
        unconfirmed, arrived = set(to_repeat), []
        for number, seed in pool.as_completed(self.plan.run, [*to_repeat, *missing]):
            if number in unconfirmed:
                self._confirm(seed, allow_changed)
                unconfirmed.remove(number)
            else:
                arrived.append(seed)
            while arrived and not unconfirmed:
                self._add(arrived.pop(0))
        return self._save()

    def _seeds_to_repeat(self) -> list[int]:
        """All, but that one stands for the same training, and shows a change in what it reads."""
        if not self.is_same_method:
            return list(self.seeds)
        trained = [n for n, seed in self.seeds.items() if seed["counted"] and seed["steps"]]
        return [number for number in self.seeds if number not in trained[1:]]

    def _confirm(self, again: Seed, allow_changed: bool) -> None:
        number = again.about["seed"]
        if entries.are_same_games(again.results, self.results[number]):
            kept = self.seeds[number]  # whose steps may have been declared otherwise
            kept["steps"], kept["counted"] = again.about["steps"], again.about["counted"]
        elif allow_changed:
            self.about["mixed"] = True
        else:
            raise ValueError(
                f"{self.path} holds seeds of other code or agents: seed {number} now plays the "
                "test deals differently. The method has changed, or does not repeat for a seed. "
                "Choose another folder, or pass --allow-changed to keep them and mark the entry"
            )

    def _add(self, seed: Seed) -> None:
        number = seed.about["seed"]
        for other, results in self.results.items():
            if not seed.about["counted"] and entries.are_same_games(seed.results, results):
                raise ValueError(
                    f"seeds {other} and {number} end every test deal alike, so they are one agent "
                    "and not two seeds: train each of the agents with a seed of its own"
                )
        with atomic(entries.games_file(self.path, number), "w") as file:
            file.write(seed.games)
        self.seeds[number], self.results[number] = seed.about, seed.results
        self._save()
        _log.info("Seed %d won %.1f%%.", number, 100 * seed.results.won.mean())

    def _save(self) -> Entry:
        numbers = sorted(self.seeds)
        self.about["seeds"] = [self.seeds[number] for number in numbers]
        entry = entries.entry_of(self.about, [self.results[number] for number in numbers])
        entry.results.save(self.path / RESULTS_FILE, overwrite=True)
        entries.write_about(self.path, entry.about)
        return entry


def run_trial(
    track: Track | str,
    learn: Learn | str,
    steps: int,
    seeds: int = 1,
    *,
    workers: int = 1,
    ray: str | None = None,
    name: str | None = None,
    privileged: bool = False,
) -> tuple[Summary, Report]:
    """Train as `benchmark` does, for so many steps, and play as many validation deals.

    Gives the JSON and the tables of `canfield benchmark --trial`. A trial is never an entry.
    """
    track = as_track(track)
    terms = Terms(track, steps, VALIDATION_DEALS[: len(track.deals)], privileged)
    with unwrapped():
        plan = plan_learning(terms, learn, seeds, name)
        with open_pool(workers, ray) as pool:
            finished = dict(pool.as_completed(plan.run, range(plan.seeds)))
    in_order = [finished[number] for number in range(plan.seeds)]
    abouts = [seed.about for seed in in_order]
    label = entries.marked(plan.name, abouts, privileged)
    results = together(label, [seed.results for seed in in_order])
    untrained = untrained_results(track, terms.deals)
    summary: Summary = {
        "track": track.name,
        "name": label,
        "trial": steps,
        "validation_deals": len(terms.deals),
        "seeds": abouts,
        "figures": entries.figures_of(track, results),
        **entries.standing_of(results, untrained),
    }
    return summary, entries.method_report(
        caption=f"A trial on {track.name}, {len(terms.deals):,} validation deals",
        row=entries.row_of(track, results, abouts),
        others={name: entries.row_of(track, each) for name, each in untrained.items()},
        differences=summary["differences"],
    )
