"""What a job notes of an agent, so as to know it again: a digest for each of its sources."""

import argparse
import contextlib
import dataclasses
import enum
import hashlib
import inspect
import json
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np

import canfield_env
from canfield_agents.agent import Player
from canfield_agents.identity import UnknowableError, digest_of
from canfield_agents.user_code import module_digests

Noted = set[tuple[str, str]]

# The other sources are modules, by their names.
_ITSELF = "its attributes or its code"
_PLAIN_ATTRIBUTES = "its attributes"  # with "its reply", what release 2.0 noted in its place


@dataclasses.dataclass(frozen=True)
class Sources:
    """An agent as it is now.

    Attributes:
        obstacle: why it cannot be told from another agent, if it cannot.
    """

    digests: dict[str, str]
    obstacle: str | None = None

    def are_among(self, noted: Noted) -> bool:
        return self.obstacle is None and self.digests.items() <= noted

    def changed_since(self, noted: Noted) -> list[str]:
        """Those that were noted, but with other digests. Another says more than `_ITSELF` does."""
        names = {name for name, _ in noted}
        changed = {name for name, _ in self.digests.items() - noted} & names
        return sorted(changed - {_ITSELF} or changed)


def sources_of(player: Player, noted: Noted) -> Sources:
    """Its sources, in a form that can be compared with what is noted of it."""
    digests = module_digests(player.modules)
    if player.replies and player.model_options is not None:  # which name its part of the job
        return Sources(digests)
    names = {name for name, _ in noted}
    is_older = player.replies and bool(names) and _ITSELF not in names
    if is_older:
        digests |= _sources_of_2_0(player.agent)
    # An agent that acts can play its games again, and so prove that a release changed nothing.
    release = None if player.replies else canfield_env.__version__
    files = [hashlib.sha256(file.read_bytes()).digest() for file in player.files if file.is_file()]
    try:
        digest, modules = digest_of((player.agent, files, release), player.modules)
    except UnknowableError as error:
        return Sources(digests) if is_older else Sources(digests | {_ITSELF: ""}, str(error))
    return Sources(digests | module_digests(modules) | {_ITSELF: digest})


def _sources_of_2_0(agent: Any) -> dict[str, str]:
    """The plain attributes of an agent in words, such as a model's name, and its `reply`."""
    digest = hashlib.sha256()
    for name, value in sorted((vars(type(agent)) | getattr(agent, "__dict__", {})).items()):
        with contextlib.suppress(ValueError, TypeError):  # for what JSON cannot hold
            if not name.startswith("__"):
                digest.update(json.dumps([name, value], default=_plain).encode())
    sources = {_PLAIN_ATTRIBUTES: digest.hexdigest()}
    with contextlib.suppress(OSError, TypeError):
        sources["its reply"] = hashlib.sha256(inspect.getsource(agent.reply).encode()).hexdigest()
    return sources


def _plain(value: Any) -> Any:
    """Data as JSON can hold it. Of any other object, such as a client, only the type counts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PurePath | enum.Enum):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, argparse.Namespace | SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return type(value).__name__
