"""The `[sweep]` table of a settings file."""

from dataclasses import dataclass
from typing import Any

from canfield_env.support import checks
from canfield_train.base_settings import PATHS, check_key, whole
from canfield_train.settings import KEYS, Settings, check_value

MAX_SEEDS = 1000
MAX_TRIALS = 100_000
_FIXED = (*PATHS, "rules", "seed", "steps", "minutes", "validation_deals", "validation_steps")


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
        seeds = _seeds(
            table.get("seeds", 3), first=settings.seed + bool(space)
        )  # not the trials' own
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
