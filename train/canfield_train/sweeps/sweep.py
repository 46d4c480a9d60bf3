"""A sweep's folder, from its plan to its summary."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.evaluation.intervals import mean_entries, rate_entries
from canfield_agents.evaluation.results import score_bounds
from canfield_agents.sweep_folder import BEST_FILE, PLAN_FILE, write_summary
from canfield_agents.workers.pool import Pool, open_pool
from canfield_env.rules import RulesLike
from canfield_env.support import checks
from canfield_env.support.files import own_folder
from canfield_train.runs.config import read_config, write_config
from canfield_train.runs.inputs import inputs_digest, keep_inputs, with_kept_inputs
from canfield_train.runs.run import check_trainable
from canfield_train.settings import Settings
from canfield_train.sweeps.plan import Plan
from canfield_train.sweeps.schedule import Job, run_jobs
from canfield_train.sweeps.trials import STAGES, note_failure, note_result, train_to

_DECIDE_THE_NETWORK = {"policy", "policy_kwargs", "policy_layers", "observation", "device"}


def sweep(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    rules: RulesLike | None = None,
    workers: int = 1,
    ray: str | None = None,
) -> Path:
    """Train several seeds of one config, or search its settings and then train seeds of the best.

    Gives the sweep's folder, which `evaluate` takes. The same call continues one that was stopped.

    Args:
        config: a TOML file of settings, with a `[sweep]` table.
        out: by default, the file's name under `sweeps/`.
        rules: in place of the file's.
        workers, ray: as in `evaluate`.
    """
    settings, table = read_config(config)
    with checks.located(config):
        plan = Plan.parse(settings.changed({} if rules is None else {"rules": rules}), table)
    checks.require_extra("train", "a sweep")
    if plan.space:
        checks.require_extra("sweep", "a search for settings")
    if not plan.space.keys() & _DECIDE_THE_NETWORK:
        check_trainable(plan.settings, elsewhere=ray is not None)
    folder, devices = folder_of(config, out), plan.space.get("device", [plan.settings.device])
    with open_pool(workers, ray, "cuda" if "cuda" in devices else min(devices)) as pool:
        _run(folder, plan, pool)
    return folder


def folder_of(config: str | os.PathLike[str], out: str | os.PathLike[str] | None) -> Path:
    return Path("sweeps", Path(config).stem) if out is None else Path(out)


def _run(folder: Path, plan: Plan, pool: Pool) -> None:
    def start(draft: Path) -> None:
        write_config(draft / PLAN_FILE, keep_inputs(draft, plan.settings), plan.table())

    with own_folder(folder, PLAN_FILE, "sweep", start):
        plan = _stored_plan(folder, plan)
        best, trials = {}, []
        if plan.space:
            from canfield_train.sweeps.search import Search
            from canfield_train.sweeps.study import open_study

            with open_study(folder) as storage:
                search = Search(folder, plan, storage)
                best, trials = search.run(pool), search.trials()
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
    return Plan(stored.settings, given.seeds, given.trials, given.space)


def _identity(plan: Plan) -> tuple[object, ...]:
    return with_kept_inputs(plan.settings), plan.space, inputs_digest(plan.settings)


def _number(trials: list[dict[str, Any]], values: dict[str, Any]) -> int:
    return [trial["settings"] for trial in trials].index(values)


def _seed_job(folder: Path, settings: Settings, run: dict[str, Any], pool: Pool) -> Job:
    run["run"] = str(folder)
    stages = 1 if pool.shares_disk else STAGES
    try:
        for stage in range(1, stages + 1):
            point = yield from train_to(
                folder, settings.changed({"seed": run["seed"]}), stage / stages, pool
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
