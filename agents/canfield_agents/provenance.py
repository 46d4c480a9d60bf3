"""What went into trained weights, over every run that led to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from canfield_agents.agent import Player
from canfield_env import TEST_DEALS
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import as_deals
from canfield_env.deals.held_out import Spans, held_out_numbers, held_out_spans, joined, within

DEALS_FILE = "deals.txt"  # a run folder's copy of its deal file
STATED_FILE = "trained-on.txt"  # in which a user lists the deals that older weights do not record
HELD_OUT_ATTRIBUTE = "canfield_held_out"  # of the model that a run on chosen deals exports
_UNUSED_DEAL = 2**62  # a training deal, far from any that a deal file is likely to hold


@dataclass(frozen=True)
class Provenance:
    """The default is that of a network which has not been trained.

    Attributes:
        steps: of all those runs together; None if some went unrecorded.
        teacher: who taught any of them.
        privileged: whether any had a critic that saw the hidden cards.
        curriculum: whether any was trained on chosen deals, such as a deal file's.
        held_out: the test and validation deals among those. None if they went unrecorded, as they
            did before release 3.0.
    """

    steps: int | None = 0
    teacher: str | None = None
    privileged: bool = False
    curriculum: bool = False
    held_out: Spans | None = None

    @staticmethod
    def of(training: Mapping[str, Any]) -> "Provenance":
        """From the `training` record of weights."""
        settings, steps = training.get("settings", {}), training.get("steps")
        # Before release 2.0, a run did not record the steps of the weights that it started from.
        earlier = training.get("earlier_steps", None if settings.get("init_from") else 0)
        held_out = training.get("held_out")
        return Provenance(
            steps=None if steps is None or earlier is None else earlier + steps,
            teacher=training.get("teacher") or settings.get("teacher"),
            privileged=bool(training.get("privileged") or settings.get("privileged")),
            curriculum=bool(training.get("curriculum") or settings.get("deal_file")),
            held_out=None if held_out is None else joined(held_out),
        )

    @property
    def has_lost_deals(self) -> bool:
        """Whether it was trained on chosen deals, and nothing says which."""
        return self.curriculum and self.held_out is None

    def trained_on(self, deals: DealList | None) -> "Provenance":
        """With the deals of a run that starts from such weights, if it has a deal file."""
        if deals is None or self.has_lost_deals:
            return self
        held_out = joined(self.held_out or (), held_out_spans(deals))
        return replace(self, curriculum=True, held_out=held_out)

    def record(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The `training` record of a run that starts from such weights, less its own counts."""
        teacher = settings.get("teacher") or self.teacher
        return {
            "settings": dict(settings),
            "earlier_steps": self.steps,
            "privileged": self.privileged or settings.get("privileged", False),
            "curriculum": self.curriculum,
            "held_out": None if self.has_lost_deals else [*map(list, self.held_out or ())],
            **({"teacher": teacher} if teacher else {}),
        }


def with_deals_beside(
    training: dict[str, Any], folder: Path, is_its_run: bool, start: Mapping[str, Any]
) -> dict[str, Any]:
    """A `training` record that does not say its deals, with what the files beside it say of them.

    Args:
        is_its_run: whether the folder is the run that made these weights.
        start: the record of the weights that this run started from, if it has kept them.
    """
    has_own = bool(training.get("settings", {}).get("deal_file"))
    has_inherited = (
        "held_out" in training  # which is None only for the sake of earlier runs
        or Provenance.of(start).curriculum
        or (Provenance.of(training).curriculum and not has_own)
    )
    if not (has_own or has_inherited):
        return training
    own, stated = folder / DEALS_FILE, folder / STATED_FILE
    files = [own] if has_own and is_its_run and own.is_file() else []
    if stated.is_file():
        files.append(stated)
    elif has_inherited or not files:
        return training | {"curriculum": True, "held_out": None}
    held_out = joined(*(held_out_spans(as_deals(file)) for file in files))
    return training | {"curriculum": True, "held_out": [*map(list, held_out)]}


def require_unseen(player: Player, deals: DealList) -> None:
    """Refuse the test and validation deals that a player was trained on, or may have been."""
    training = player.training  # which for a user's agent may be any dict
    if not (training.get("curriculum") and "held_out" in training):
        return
    if (held_out := Provenance.of(training).held_out) == ():
        return
    numbers = held_out_numbers(deals)
    if held_out is None and len(numbers):
        raise ValueError(
            f"{player.name} comes from a run on a deal file, and does not record whether that held "
            f"test or validation deals. Copy that run's {DEALS_FILE} beside these weights as "
            f"{STATED_FILE}, or play other deals, as with --first {_UNUSED_DEAL} (in Python, with "
            "deals=)"
        )
    if held_out and len(spent := within(numbers, held_out)):
        last = max(last for _, last in held_out)
        unseen = TEST_DEALS.stop // 2 if last < TEST_DEALS.stop // 2 else _UNUSED_DEAL
        raise ValueError(
            f"{player.name} was trained on {len(spent):,} of these test or validation deals, such "
            f"as deal {spent[0]}, so its score would be too good. Choose other deals, as with "
            f"--first {unseen} (in Python, with deals=)"
        )
