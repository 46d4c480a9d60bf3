"""The search for settings, with Optuna."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from canfield_agents import evaluate
from canfield_agents.workers.pool import Pool
from canfield_train.sweeps.plan import Plan
from canfield_train.sweeps.schedule import Job, run_jobs
from canfield_train.sweeps.study import STORAGE_ERRORS
from canfield_train.sweeps.trials import STAGES, note_failure, note_result, train_to

_STUDY_NAME = "canfield"
_UNPRUNED = 3  # trials that must finish before any is pruned


class Search:
    """A study in a sweep's folder. It maximises the win rate on the validation deals."""

    def __init__(self, folder: Path, plan: Plan, storage: optuna.storages.BaseStorage) -> None:
        self._folder, self._plan, self._storage = folder, plan, storage
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=_STUDY_NAME,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED),
            load_if_exists=True,
        )

    def run(self, pool: Pool) -> dict[str, Any]:
        """Finish the planned trials, and give the best one's values."""
        run_jobs(pool, self._jobs(pool))
        if not self._study.get_trials(states=[TrialState.COMPLETE]):
            cause = self._study.trials[-1].user_attrs.get("error")
            raise ValueError(f"every trial of the sweep failed; the last with {cause}")
        return self._values(self._study.best_params)

    def trials(self) -> list[dict[str, Any]]:
        return [
            {
                "run": str(self._run_folder(trial.number)),
                "state": "failed" if trial.state == TrialState.FAIL else trial.state.name.lower(),
                "settings": self._values(trial.params),
                "win_rate": trial.value,
                **trial.user_attrs,
            }
            for trial in self._study.trials
        ]

    def _jobs(self, pool: Pool) -> Iterator[Job]:
        study_id = self._storage.get_study_id_from_name(_STUDY_NAME)
        for stopped in self._study.get_trials(states=[TrialState.RUNNING]):
            found = self._storage.get_trial_id_from_study_id_trial_number(study_id, stopped.number)
            yield self._job(optuna.Trial(self._study, found), pool)
        for number in range(len(self._study.trials), self._plan.trials):
            # Seeded by the number, or a resumed sweep would suggest its first trials again.
            seed = (self._plan.settings.seed + number) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(seed=seed)
            yield self._job(self._study.ask(), pool)

    def _job(self, trial: optuna.Trial, pool: Pool) -> Job:
        folder = self._run_folder(trial.number)
        values = self._values({key: self._suggest(trial, key) for key in self._plan.space})
        reported = len(self._study.trials[trial.number].intermediate_values)
        try:
            settings = self._plan.settings.changed(values)
            for stage in range(reported + 1, STAGES):
                yield from train_to(folder, settings, stage / STAGES, pool)
                summary = evaluate(folder, settings.game, settings.validation).summary
                trial.report(summary["win_rate"], stage)
                if trial.should_prune():
                    self._study.tell(trial, state=TrialState.PRUNED)
                    note_result(folder, summary, "was pruned")
                    return
            point = yield from train_to(folder, settings, 1, pool)
        except STORAGE_ERRORS:
            raise
        except Exception as error:
            trial.set_user_attr("error", note_failure(folder, error))
            self._study.tell(trial, state=TrialState.FAIL)
        else:
            self._study.tell(trial, point["win_rate"])
            note_result(folder, point)

    def _suggest(self, trial: optuna.Trial, key: str) -> Any:
        allowed = self._plan.space[key]
        if isinstance(allowed, list):  # as JSON, because Optuna stores no lists of layers
            return trial.suggest_categorical(key, [json.dumps(each) for each in allowed])
        suggest: Any = trial.suggest_int if isinstance(allowed["low"], int) else trial.suggest_float
        return suggest(key, **allowed)

    def _values(self, params: dict[str, Any]) -> dict[str, Any]:
        return {k: json.loads(v) if isinstance(v, str) else v for k, v in params.items()}

    def _run_folder(self, number: int) -> Path:
        return self._folder / f"trial-{number:03}"
