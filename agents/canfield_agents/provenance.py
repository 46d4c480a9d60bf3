"""What went into trained weights, over every run that led to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

DEALS_FILE = "deals.txt"  # a run folder's copy of its deal file


@dataclass(frozen=True)
class Provenance:
    """The default is that of a network which has not been trained.

    Attributes:
        steps: of all those runs together; None if some went unrecorded.
        teacher: who taught any of them.
        privileged: whether any had a critic that saw the hidden cards.
        curriculum: whether any was trained on a deal file.
    """

    steps: int | None = 0
    teacher: str | None = None
    privileged: bool = False
    curriculum: bool = False

    @staticmethod
    def of(training: Mapping[str, Any]) -> "Provenance":
        """From the `training` record of weights."""
        settings, steps = training.get("settings", {}), training.get("steps")
        # Before release 2.0, a run did not record the steps of the weights that it started from.
        earlier = training.get("earlier_steps", None if settings.get("init_from") else 0)
        return Provenance(
            steps=None if steps is None or earlier is None else earlier + steps,
            teacher=training.get("teacher") or settings.get("teacher"),
            privileged=bool(training.get("privileged") or settings.get("privileged")),
            curriculum=bool(training.get("curriculum") or settings.get("deal_file")),
        )

    def record(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The `training` record of a run that starts from such weights, less its own counts."""
        teacher = settings.get("teacher") or self.teacher
        return {
            "settings": dict(settings),
            "earlier_steps": self.steps,
            "privileged": self.privileged or settings.get("privileged", False),
            "curriculum": self.curriculum or "deal_file" in settings,
            **({"teacher": teacher} if teacher else {}),
        }
