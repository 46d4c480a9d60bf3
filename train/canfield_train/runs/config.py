"""A run's settings on disk: the TOML file, and the deals and weights that it names."""

import hashlib
import importlib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from canfield_agents.players.planner.weights import PLANNER_FILE, PlannerWeights, shipped_file
from canfield_agents.players.weights import INITIAL_FILE, SETTINGS_FILE, WEIGHTS_FILE, Weights
from canfield_agents.provenance import DEALS_FILE
from canfield_env import TRAINING_DEALS, Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import as_deals, write_deals
from canfield_env.deals.held_out import held_out_numbers
from canfield_env.rules import PRESETS
from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_text
from canfield_train.base_settings import (
    PATHS,
    RULE_KEYS,
    BaseSettings,
    check_key,
    checked,
    on_top,
    parse_rules,
)
from canfield_train.learner import Learner
from canfield_train.planner.settings import PlannerSettings
from canfield_train.settings import Settings

FORMAT_VERSION = 2  # in format 1, keys that are left out have the defaults of release 2.0
MAX_BYTES = 2**20

_SPACES = str.maketrans("\u00a0\u2009\u202f\u3000", "    ")

S = TypeVar("S", bound=BaseSettings)


@dataclass(frozen=True)
class Kind:
    """What differs between a run of PPO and one of the planner.

    Attributes:
        learner_name: as `module:Class`, since it needs torch and so is imported only to train.
        unit: what the run's length is counted in.
    """

    settings_file: str
    weights_file: str
    weights: type[Weights] | type[PlannerWeights]
    learner_name: str
    unit: str

    @property
    def learner(self) -> type[Learner]:
        module, _, name = self.learner_name.partition(":")
        learner: type[Learner] = getattr(importlib.import_module(module), name)
        return learner


KINDS: dict[type[BaseSettings], Kind] = {
    Settings: Kind(
        settings_file=SETTINGS_FILE,
        weights_file=WEIGHTS_FILE,
        weights=Weights,
        learner_name="canfield_train.ppo.learner:PpoLearner",
        unit="steps",
    ),
    PlannerSettings: Kind(
        settings_file="planner.toml",
        weights_file=PLANNER_FILE,
        weights=PlannerWeights,
        learner_name="canfield_train.planner.learner:PlannerLearner",
        unit="games",
    ),
}


def kind_of(settings: BaseSettings) -> Kind:
    return next(kind for each, kind in KINDS.items() if isinstance(settings, each))


@dataclass(frozen=True)
class Config:
    """The keys that a file gives, and its `[sweep]` table, which only a sweep reads.

    Some defaults depend on other keys, so settings are made once, from all the keys that are given.

    Attributes:
        version: of its format, if it states one.
    """

    path: str | os.PathLike[str] | None
    kind: type[BaseSettings]
    keys: dict[str, Any]
    sweep: dict[str, Any]
    version: int | None = None

    @staticmethod
    def read(path: str | os.PathLike[str] | None, kind: type[BaseSettings] = Settings) -> "Config":
        """Without a path, there are no keys."""
        if path is None:
            return Config(path, kind, keys={}, sweep={})
        text, fields = read_text(path, MAX_BYTES), kind.__dataclass_fields__
        with checks.located(path):
            table = _parse(text)
            if (version := table.pop("format_version", None)) is not None:
                checks.format_version(version, FORMAT_VERSION)
            for key in table:
                if key in RULE_KEYS:
                    raise ValueError(f"{key} is a rule: put it in a [rules] table")
                check_key(key, [*fields, "sweep"] if kind is Settings else fields)
            sweep = table.pop("sweep", {})
            if not isinstance(sweep, dict):
                raise ValueError("sweep must be a table")
            keys = {key: checked(fields[key], value) for key, value in table.items()}
        for key, name in _files_among(kind, keys).items():
            keys[key] = os.path.join(os.path.dirname(path), name)
        return Config(path, kind, keys, sweep, version)

    @property
    def rules(self) -> Rules:
        return parse_rules(self.keys.get("rules", "classic"))

    def settings(self, changes: Mapping[str, Any] | None = None) -> Any:
        """The settings of these keys, with the changes on top."""
        keys = on_top(self.keys, changes or {})
        if self.path is None:
            return self.kind.from_keys(keys)
        others = ", with what is given beside it" if keys != self.keys else ""
        with checks.located(f"{self.path}{others}"):
            if self.version == 1:
                keys = on_top(self.kind.from_format_1(keys), changes or {})
            return self.kind.from_keys(keys)


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(text.translate(_SPACES))  # as pasted from a web page


def read_config(
    path: str | os.PathLike[str], kind: type[BaseSettings] = Settings
) -> tuple[Any, dict[str, Any]]:
    """A file's settings, and its `[sweep]` table."""
    config = Config.read(path, kind)
    return config.settings(), config.sweep


def write_config(
    path: Path, settings: BaseSettings, sweep: Mapping[str, Any] | None = None
) -> None:
    import tomli_w

    table = {"format_version": FORMAT_VERSION, **settings.to_dict()}
    with atomic(path) as file:
        tomli_w.dump(table | ({"sweep": sweep} if sweep else {}), file)


def read_settings(folder: Path, expected: type[BaseSettings] = Settings) -> Any:
    """Of whichever kind the run is. If it is none, the error names the file that is `expected`."""
    for each, kind in KINDS.items():
        if (folder / kind.settings_file).is_file():
            return with_kept_inputs(Config.read(folder / kind.settings_file, each).settings())
    raise ValueError(f"{folder} is not a run folder: {KINDS[expected].settings_file} is missing")


def _files_among(kind: type[BaseSettings], keys: Mapping[str, Any]) -> dict[str, str]:
    """The keys that name a file. The planner's `init_from` may name a preset instead."""
    if kind is PlannerSettings and keys.get("init_from") in PRESETS:
        return {}
    return {key: keys[key] for key in PATHS if key in keys}


def _named_files(settings: BaseSettings) -> dict[str, str]:
    return _files_among(type(settings), settings.to_dict())


def initial_weights(settings: BaseSettings, folder: Path = Path()) -> Path | None:
    """The file of `init_from`, which may be relative to a folder."""
    if settings.init_from is None:
        return None
    if "init_from" not in _named_files(settings):
        return shipped_file(PRESETS[settings.init_from])
    path = folder / settings.init_from
    return path / kind_of(settings).weights_file if path.is_dir() else path


def own_deals(settings: BaseSettings, folder: Path = Path()) -> DealList | None:
    """The deals of `deal_file`, likewise."""
    name = _named_files(settings).get("deal_file")
    return None if name is None else as_deals(folder / name)


def keep_inputs(folder: Path, settings: S, allow_held_out: bool = False) -> S:
    """Copy the deals and weights into a folder, so that it does not depend on the originals."""
    named = _named_files(settings)
    if deals := own_deals(settings):
        if not allow_held_out:
            with checks.located(named["deal_file"]):
                _refuse_held_out(deals)
        with atomic(folder / DEALS_FILE, "w") as file:
            write_deals(file, deals)
    if "init_from" in named and (path := initial_weights(settings)):
        weights = kind_of(settings).weights.load(path)
        if weights.training.get("curriculum"):  # whose deals only the files beside them may say
            weights.save(folder / INITIAL_FILE)
        else:
            with atomic(folder / INITIAL_FILE) as file:
                file.write(path.read_bytes())
    return with_kept_inputs(settings)


def _refuse_held_out(deals: DealList) -> None:
    first = TRAINING_DEALS.start
    if len(numbers := held_out_numbers(deals)):
        raise ValueError(
            f"it holds {len(numbers):,} test or validation deals, such as deal {numbers[0]}, and "
            "scores on deals that were trained on are too good. Training deals start at "
            f"{first}: make the file with --first {first}, or from "
            "canfield_env.TRAINING_DEALS"
        )


def with_kept_inputs(settings: S) -> S:
    """The settings as a folder stores them, naming its own copies."""
    names = {"deal_file": DEALS_FILE, "init_from": INITIAL_FILE}
    return settings.changed({key: names[key] for key in _named_files(settings)})


def inputs_digest(settings: Settings, folder: Path = Path()) -> str:
    """A checksum of the deals and weights that the settings name."""
    digest = hashlib.sha256()
    if deals := own_deals(settings, folder):
        digest.update(deals.digest().encode())
    if path := initial_weights(settings, folder):
        for array in Weights.load(path).arrays.values():
            digest.update(array.tobytes())
    return digest.hexdigest()
