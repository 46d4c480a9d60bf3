"""A sweep's folder, from its plan to its summary."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.evaluation.intervals import mean_entries, rate_entries
from canfield_agents.evaluation.results import score_bounds
from canfield_agents.workers.pool import Pool
from canfield_env.support.files import atomic
from canfield_env.support.folders import locked, new_folder
from canfield_train.runs.config import read_config, write_config
from canfield_train.runs.inputs import inputs_digest, keep_deals, with_kept_deals
from canfield_train.runs.run import check_trainable
from canfield_train.settings import Settings
from canfield_train.sweeps.plan import Plan
from canfield_train.sweeps.schedule import Job, run_jobs
from canfield_train.sweeps.trials import STAGES, note_failure, note_result, train_to

FORMAT_VERSION = 1
PLAN_FILE = "sweep.toml"
BEST_FILE = "best.toml"
SUMMARY_FILE = "summary.json"


def run_sweep(folder: Path, plan: Plan, pool: Pool) -> dict[str, Any]:
    """Start the sweep or go on with it, and give its summary."""
    if not plan.space.keys() & {
        "policy",
        "policy_kwargs",
        "policy_layers",
        "observation",
        "device",
    }:
        check_trainable(plan.settings)
    if not (folder / PLAN_FILE).exists():
        with new_folder(folder, "it is not a sweep's folder; choose another") as draft:
            write_config(draft / PLAN_FILE, keep_deals(draft, plan.settings), plan.table())
    with locked(folder):
        plan = _stored_plan(folder, plan)
        best, trials = {}, []
        if plan.space:
            from canfield_train.sweeps.search import Search
            from canfield_train.sweeps.study import open_study

            with open_study(folder) as storage:
                search = Search(folder, plan, storage)
                best, trials = search.run(pool), search.trials()
        settings = plan.settings.changed(best)
        write_config(folder / BEST_FILE, with_kept_deals(settings))
        # The best trial's own score flatters it, so its settings are trained again on every seed.
        runs: list[dict[str, Any]] = [{"seed": seed} for seed in plan.seeds]
        prefix = f"trial-{_number(trials, best):03}-seed" if trials else "seed"
        jobs = (_seed_job(folder / f"{prefix}-{run['seed']}", settings, run, pool) for run in runs)
        run_jobs(pool, jobs)
        summary = {
            "format_version": FORMAT_VERSION,
            "config": str(folder / BEST_FILE),
            "best": best,
        }
        summary |= _across_seeds(runs, settings) | {"seeds": runs, "trials": trials}
        with atomic(folder / SUMMARY_FILE, "w") as file:
            json.dump(summary, file, indent=2)
    return summary


def _stored_plan(folder: Path, given: Plan) -> Plan:
    """The folder's own settings, with the given seeds and number of trials, which may grow."""
    stored = Plan.parse(*read_config(folder / PLAN_FILE))
    if _identity(stored) != _identity(given):
        raise ValueError(f"{folder} holds a sweep with other settings: choose another folder")
    write_config(folder / PLAN_FILE, with_kept_deals(given.settings), given.table())
    return Plan(stored.settings, given.seeds, given.trials, given.space)


def _identity(plan: Plan) -> tuple[object, ...]:
    return with_kept_deals(plan.settings), plan.space, inputs_digest(plan.settings)


def _number(trials: list[dict[str, Any]], values: dict[str, Any]) -> int:
    return [trial["settings"] for trial in trials].index(values)


def _seed_job(folder: Path, settings: Settings, run: dict[str, Any], pool: Pool) -> Job:
    run["run"] = str(folder)
    stages = 1 if pool.shares_disk else STAGES
    try:
        for stage in range(1, stages + 1):
            point = yield from train_to(
                folder, settings.changed({"seed": run["seed"]}), stage / stages
            )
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
    return summary | mean_entries("mean_cards", cards, bounds["mean_cards"])
