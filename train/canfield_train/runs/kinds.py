"""The two kinds of run. They differ in their settings, their learner and two files' names."""

import importlib
from typing import NamedTuple

from canfield_agents.players.planner import PLANNER_FILE
from canfield_agents.players.weights import WEIGHTS_FILE
from canfield_train.base_settings import BaseSettings
from canfield_train.learner import Learner
from canfield_train.planner.settings import PlannerSettings
from canfield_train.settings import Settings


class Kind(NamedTuple):
    settings_file: str
    weights_file: str
    home: str  # of the learner, which imports torch and so is imported only to train
    name: str

    @property
    def learner(self) -> type[Learner]:
        found: type[Learner] = getattr(importlib.import_module(self.home), self.name)
        return found


KINDS: dict[type[BaseSettings], Kind] = {
    Settings: Kind("settings.toml", WEIGHTS_FILE, "canfield_train.ppo.learner", "PpoLearner"),
    PlannerSettings: Kind(
        "planner.toml", PLANNER_FILE, "canfield_train.planner.learner", "PlannerLearner"
    ),
}


def kind_of(settings: BaseSettings) -> Kind:
    return next(kind for each, kind in KINDS.items() if isinstance(settings, each))
