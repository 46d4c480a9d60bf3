"""A sweep's folder, from its plan to its summary."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.evaluation.intervals import mean_entries, rate_entries
from canfield_agents.evaluation.results import score_bounds
from canfield_agents.jobs.pool import Pool, open_pool
from canfield_agents.sweep_folder import BEST_FILE, PLAN_FILE, write_summary
from canfield_env.rules import RulesLike
from canfield_env.support import checks
from canfield_env.support.files import own_folder
from canfield_train.base_settings import PATHS, check_key, whole
from canfield_train.runs.config import (
    Config,
    inputs_digest,
    keep_inputs,
    read_config,
    with_kept_inputs,
    write_config,
)
from canfield_train.runs.run import check_trainable
from canfield_train.settings import KEYS, Settings, check_value, defaults_for, ignored_keys
from canfield_train.sweeps.trials import STAGES, Job, note_failure, note_result, run_jobs, train_to

MAX_SEEDS = 1000
MAX_TRIALS = 100_000
# Trials that differed in one of these could not be compared.
_FIXED = {*PATHS, "rules", "actions", "seed", "steps", "minutes"}
_FIXED |= {"validation_deals", "validation_steps"}
_DECIDE_THE_NETWORK = {"policy", "policy_kwargs", "policy_layers", "observation", "device"}


@dataclass(frozen=True)
class Plan:
    """Search `space` for `trials` trials, if there is a space; then train each of `seeds`.

    `space` maps a setting to a list of choices, or to a table of `low`, `high` and `log`.
    """

    settings: Settings
    seeds: tuple[int, ...]
    trials: int
    space: dict[str, Any]

    @staticmethod
    def parse(settings: Settings, table: dict[str, Any]) -> "Plan":
        for key in table:
            check_key(key, ("seeds", "trials", "search"))
        space = table.get("search", {})
        if not isinstance(space, dict):
            raise ValueError("sweep.search must be a table of settings")
        if "trials" in table and not space:
            raise ValueError("trials needs a [sweep.search] table that says what to search")
        trials = checks.integer("trials", whole(table.get("trials", 20)), 1, MAX_TRIALS)
        checked = {key: _check_range(key, values) for key, values in space.items()}
        first = settings.seed + 1 if space else settings.seed  # the trials have `seed` itself
        seeds = _seeds(table.get("seeds", 3), first)
        return Plan(settings, seeds, trials if space else 0, checked)

    def table(self) -> dict[str, Any]:
        search = {"trials": self.trials, "search": self.space} if self.space else {}
        return {"seeds": list(self.seeds), **search}


def _seeds(given: Any, first: int) -> tuple[int, ...]:
    if not isinstance(given, list):
        count = checks.integer("seeds, unless it is a list,", whole(given), 1, MAX_SEEDS)
        given = list(range(first, first + count))
    seeds = tuple(check_value("seed", seed) for seed in given)
    if not 1 <= len(set(seeds)) == len(seeds) <= MAX_SEEDS:
        raise ValueError(f"seeds must list 1 to {MAX_SEEDS} different seeds")
    return seeds


def _check_range(key: str, values: Any) -> Any:
    """The range with each value in the setting's own type. Combinations are checked per trial."""
    check_key(key, KEYS)
    if key in _FIXED:
        raise ValueError(f"{key} cannot be searched: the trials would not be comparable")
    if isinstance(values, list) and values:
        return [check_value(key, value) for value in values]
    if not isinstance(values, dict) or not values.keys() >= {"low", "high"}:
        raise ValueError(f"sweep.search.{key} must be a list, or a table with low and high")
    for part in values:
        check_key(part, ("low", "high", "log"))
    low, high = (check_value(key, values[end]) for end in ("low", "high"))
    log = checks.flag(f"{key}.log", values.get("log", False))
    if type(low) not in (int, float) or not low < high or (log and low <= 0):
        raise ValueError(f"sweep.search.{key} needs numbers with low < high, and for log, 0 < low")
    return {"low": low, "high": high, "log": log}


def sweep(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    rules: RulesLike | None = None,
    workers: int = 1,
    ray: str | None = None,
) -> Path:
    """Train several seeds of one config, or search its settings and then train seeds of the best.

    Gives the sweep's folder, which `evaluate` takes. The same call continues one that was stopped;
    `seeds` and `trials` may then grow, and nothing else may change. A trial or a seed that fails is
    recorded with its cause, and the sweep goes on.

    A search cannot vary `actions`. Once three trials have finished, a trial is pruned if its win
    rate is below the median after any quarter of its length.

    Args:
        config: a TOML file of settings, with a `[sweep]` table.
        out: by default, the file's name under `sweeps/`.
        rules: in place of the file's.
        workers, ray: as in `evaluate`. What a search tries then depends on the order in which its
            runs end.
    """
    file, folder = Config.read(config), folder_of(config, out)
    plan = _plan_begun_in_format_1(file, rules, folder) or _plan_of(file, rules)
    checks.require_extra("train", "a sweep")
    if plan.space:
        checks.require_extra("sweep", "a search for settings")
    if not plan.space.keys() & _DECIDE_THE_NETWORK:
        check_trainable(plan.settings, elsewhere=ray is not None)
    devices = plan.space.get("device", [plan.settings.device])
    with open_pool(workers, ray, "cuda" if "cuda" in devices else min(devices)) as pool:
        _run(folder, plan, pool)
    return folder


def _plan_of(file: Config, rules: RulesLike | None) -> Plan:
    changes = {} if rules in (None, file.rules) else {"rules": rules}
    searched = file.sweep.get("search")
    if file.version != 1 and isinstance(searched, dict):
        # What is searched tells the actions too, as if it were given.
        named = dict.fromkeys(searched.keys() - {"actions"}) | file.keys
        if (actions := defaults_for(named)["actions"]) != defaults_for(file.keys)["actions"]:
            changes["actions"] = actions
    settings = file.settings(changes)
    with checks.located(file.path):
        plan = Plan.parse(settings, file.sweep)
        if file.version != 1 and not plan.space.keys() & {"policy", "privileged"}:
            for key, why in ignored_keys(vars(settings)).items():
                if key in plan.space:
                    raise ValueError(f"{key} cannot be searched: {why}")
    return plan


def _plan_begun_in_format_1(file: Config, rules: RulesLike | None, folder: Path) -> Plan | None:
    """A file that states no version keeps the meaning that it had when the folder's sweep began."""
    if file.version is None and (folder / PLAN_FILE).is_file():
        with contextlib.suppress(ValueError):
            plan = _plan_of(replace(file, version=1), rules)
            if _identity(plan) == _identity(Plan.parse(*read_config(folder / PLAN_FILE))):
                return plan
    return None


def folder_of(config: str | os.PathLike[str], out: str | os.PathLike[str] | None) -> Path:
    return Path("sweeps", Path(config).stem) if out is None else Path(out)


def _run(folder: Path, plan: Plan, pool: Pool) -> None:
    def start(draft: Path) -> None:
        write_config(draft / PLAN_FILE, keep_inputs(draft, plan.settings), plan.table())

    with own_folder(folder, PLAN_FILE, "sweep", start):
        plan = _stored_plan(folder, plan)
        best, trials = {}, []
        if plan.space:
            from canfield_train.sweeps.search import Search, open_study

            with open_study(folder) as storage:
                search = Search(folder, plan.settings, plan.space, storage)
                best, trials = search.run(plan.trials, pool), search.trials()
        settings = plan.settings.changed(best)
        write_config(folder / BEST_FILE, with_kept_inputs(settings))
        # The best trial's own score flatters it, so its settings are trained again on every seed.
        runs: list[dict[str, Any]] = [{"seed": seed} for seed in plan.seeds]
        prefix = f"trial-{_number(trials, best):03}-seed" if trials else "seed"
        jobs = (_seed_job(folder / f"{prefix}-{run['seed']}", settings, run, pool) for run in runs)
        run_jobs(pool, jobs)
        scores = _across_seeds(runs, settings)
        write_summary(folder, {"best": best, **scores, "seeds": runs, "trials": trials})


def _stored_plan(folder: Path, given: Plan) -> Plan:
    """The folder's own settings, with the given seeds and number of trials, which may grow."""
    stored = Plan.parse(*read_config(folder / PLAN_FILE))
    if _identity(stored) != _identity(given):
        raise ValueError(f"{folder} holds a sweep with other settings: choose another folder")
    write_config(folder / PLAN_FILE, with_kept_inputs(given.settings), given.table())
    return replace(given, settings=stored.settings)


def _identity(plan: Plan) -> tuple[object, ...]:
    return with_kept_inputs(plan.settings), plan.space, inputs_digest(plan.settings)


def _number(trials: list[dict[str, Any]], values: dict[str, Any]) -> int:
    return [trial["settings"] for trial in trials].index(values)


def _seed_job(folder: Path, settings: Settings, run: dict[str, Any], pool: Pool) -> Job:
    run["run"] = str(folder)
    settings = settings.changed({"seed": run["seed"]})
    stages = 1 if pool.shares_disk else STAGES
    try:
        for stage in range(1, stages + 1):
            point = yield from train_to(folder, settings, stage / stages, pool)
    except Exception as error:
        run["error"] = note_failure(folder, error)
    else:
        run |= {key: point[key] for key in ("win_rate", "mean_cards")}
        run["steps"] = int(point["steps"])
        note_result(folder, point)


def _across_seeds(runs: list[dict[str, Any]], settings: Settings) -> dict[str, Any]:
    finished = [run for run in runs if "error" not in run]
    if not finished:
        raise ValueError(f"every seed of the sweep failed; the last with {runs[-1]['error']}")
    wins, cards = (np.array([run[key] for run in finished]) for key in ("win_rate", "mean_cards"))
    bounds = score_bounds(settings.game)
    across = mean_entries("win_rate", wins, bounds["win_rate"])["win_rate_ci"]
    summary = rate_entries("win_rate", float(wins.mean()), settings.validation_deals, across)
    summary["win_rate_ci"] = across and summary["win_rate_ci"]  # one seed says nothing of others
    summary |= mean_entries("mean_cards", cards, bounds["mean_cards"])
    return summary | {"failed_seeds": len(runs) - len(finished)}
