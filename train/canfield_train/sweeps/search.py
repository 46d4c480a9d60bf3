"""The search for settings with Optuna, and the file in which it is kept."""

import contextlib
import errno
import json
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import TrialState

from canfield_agents import evaluate
from canfield_agents.jobs.pool import Pool
from canfield_env.support.files import atomic
from canfield_train.settings import Settings
from canfield_train.sweeps.trials import STAGES, Job, note_failure, note_result, run_jobs, train_to

STUDY_FILE = "study.db"
_STORAGE_ERRORS = (
    optuna.exceptions.StorageInternalError,
    sqlalchemy.exc.SQLAlchemyError,
    sqlite3.OperationalError,
)
_STUDY_NAME = "canfield"
_UNPRUNED = 3  # trials that must finish before any is pruned


class Search:
    """A study in a sweep's folder. It maximises the win rate on the validation deals."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        space: dict[str, Any],
        storage: optuna.storages.BaseStorage,
    ) -> None:
        self._folder, self._settings, self._space, self._storage = folder, settings, space, storage
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=_STUDY_NAME,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED),
            load_if_exists=True,
        )

    def run(self, trials: int, pool: Pool) -> dict[str, Any]:
        """Finish so many trials, and give the best one's values."""
        run_jobs(pool, self._jobs(trials, pool))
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

    def _jobs(self, trials: int, pool: Pool) -> Iterator[Job]:
        study_id = self._storage.get_study_id_from_name(_STUDY_NAME)
        for stopped in self._study.get_trials(states=[TrialState.RUNNING]):
            found = self._storage.get_trial_id_from_study_id_trial_number(study_id, stopped.number)
            yield self._job(optuna.Trial(self._study, found), pool)
        for number in range(len(self._study.trials), trials):
            # Seeded by the number, or a resumed sweep would suggest its first trials again.
            seed = (self._settings.seed + number) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(seed=seed)
            yield self._job(self._study.ask(), pool)

    def _job(self, trial: optuna.Trial, pool: Pool) -> Job:
        folder = self._run_folder(trial.number)
        values = self._values({key: self._suggest(trial, key) for key in self._space})
        reported = len(self._study.trials[trial.number].intermediate_values)
        try:
            settings = self._settings.changed(values)
            for stage in range(reported + 1, STAGES):
                yield from train_to(folder, settings, stage / STAGES, pool)
                summary = evaluate(folder, settings.game, settings.validation).summary
                trial.report(summary["win_rate"], stage)
                if trial.should_prune():
                    self._study.tell(trial, state=TrialState.PRUNED)
                    note_result(folder, summary, "was pruned")
                    return
            point = yield from train_to(folder, settings, 1, pool)
        except _STORAGE_ERRORS:
            raise
        except Exception as error:
            trial.set_user_attr("error", note_failure(folder, error))
            self._study.tell(trial, state=TrialState.FAIL)
        else:
            self._study.tell(trial, point["win_rate"])
            note_result(folder, point)

    def _suggest(self, trial: optuna.Trial, key: str) -> Any:
        allowed = self._space[key]
        if isinstance(allowed, list):  # as JSON, because Optuna stores no lists of layers
            return trial.suggest_categorical(key, [json.dumps(each) for each in allowed])
        suggest: Any = trial.suggest_int if isinstance(allowed["low"], int) else trial.suggest_float
        return suggest(key, **allowed)

    def _values(self, params: dict[str, Any]) -> dict[str, Any]:
        return {k: json.loads(v) if isinstance(v, str) else v for k, v in params.items()}

    def _run_folder(self, number: int) -> Path:
        return self._folder / f"trial-{number:03}"


@contextlib.contextmanager
def open_study(folder: Path) -> Iterator[optuna.storages.RDBStorage]:
    """A fault of the disk becomes an OSError, after which the same sweep can go on."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path = folder / STUDY_FILE
    try:
        if not path.exists():
            _create(path)
        _check(path)
        with _storage(path) as storage:
            yield storage
    except _STORAGE_ERRORS as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        raise OSError(errno.EIO, f"{cause}; the same command goes on", str(path)) from None


@contextlib.contextmanager
def _storage(path: Path) -> Iterator[optuna.storages.RDBStorage]:
    url = sqlalchemy.URL.create("sqlite", database=str(path.resolve()))
    storage = optuna.storages.RDBStorage(url.render_as_string())
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _create(path: Path) -> None:
    """Optuna makes its tables one at a time, and could never open half of them."""
    with tempfile.TemporaryDirectory() as scratch, atomic(path) as file:
        with _storage(Path(scratch, STUDY_FILE)):
            pass
        file.write(Path(scratch, STUDY_FILE).read_bytes())


def _check(path: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            verdict = database.execute("PRAGMA integrity_check").fetchone()[0]
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok" or (path.stat().st_size == 0 and any(path.parent.glob("trial-*"))):
        raise ValueError(
            f"{path} is damaged ({'it is empty' if verdict == 'ok' else verdict}): delete it, and "
            "the search starts again, using each trial's folder that still fits"
        )
