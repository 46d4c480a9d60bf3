"""Offline datasets in Minari's format. Needs the extra `minari`."""

import contextlib
import errno
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import METADATA_FILE_NAME, MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

import canfield_env
from canfield_agents.evaluation.records import Record
from canfield_env import Game, Rules
from canfield_env.actions import DRAW
from canfield_env.rules import ENV_IDS, PRESETS
from canfield_env.support.files import draft_of

_DATA = "data"  # the folder of a dataset in which Minari looks


def dataset_folder(dataset_id: str, overwrite: bool) -> Path:
    """Where Minari keeps this dataset. Raises unless the id is valid and the place may be taken."""
    try:
        parse_dataset_id(dataset_id)
        is_valid = "//" not in dataset_id
    except (ValueError, TypeError):  # Minari raises the latter when the version is missing
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"a dataset's id has the form canfield/NAME-v0, with letters, digits, - and _ in the "
            f"name; not {dataset_id!r}"
        )
    folder: Path = get_dataset_path(dataset_id).resolve()
    if folder.exists() and not (folder / _DATA / METADATA_FILE_NAME).is_file():
        raise FileExistsError(f"{folder} already exists and is not a dataset: choose another id")
    if folder.exists() and not overwrite:
        raise _taken(folder)
    return folder


def write_dataset(
    dataset_id: str,
    records: Iterable[Record],
    rules: Rules,
    keywords: dict[str, Any],
    about: dict[str, str],
    overwrite: bool = False,
) -> minari.MinariDataset:
    """Replay finished games in the env, and keep each as an episode, one at a time.

    Args:
        dataset_id: such as `"canfield/planner-v0"`.
        records: the games, all under `rules`.
        rules: the env's rules.
        keywords: the env's other keywords, such as `observation`.
        about: entries for the dataset's metadata, such as `algorithm_name`.
        overwrite: replace a dataset of that id, once the new one is whole.
    """
    folder = dataset_folder(dataset_id, overwrite)
    own_ids = (env_id for env_id, preset in ENV_IDS.items() if PRESETS[preset] == rules)
    env_id = next(own_ids, next(iter(ENV_IDS)))
    with (
        gymnasium.make(env_id, rules=rules.to_dict(), **keywords) as env,
        _appearing_whole(folder, overwrite) as draft,
    ):
        storage = MinariStorage.new(
            draft / _DATA, env.observation_space, env.action_space, env.spec, jpeg_encoding=False
        )
        needs = [f"canfield-env>={canfield_env.__version__}"]
        storage.update_metadata(
            {"dataset_id": dataset_id, "minari_version": minari.__version__, "requirements": needs}
            | about
        )
        auto_draw = keywords.get("auto_draw", False)
        storage.update_episodes(_episode(env.unwrapped, each, auto_draw) for each in records)
    namespace = parse_dataset_id(dataset_id)[0]
    if namespace is not None and namespace not in list_local_namespaces():
        create_namespace(namespace)
    return minari.MinariDataset(folder / _DATA)


def _episode(env: gymnasium.Env[Any, Any], record: Record, auto_draw: bool) -> EpisodeBuffer:
    deal = record.deal
    options = {"deal": str(deal) if deal.number is None else deal.number}
    # A game can be over before its first choice, but an episode always has a step.
    actions = list(_without_forced_draws(record) if auto_draw else record.actions) or [DRAW]
    first, first_info = env.reset(options=options)
    seen, rewards, terminations, truncations, infos = zip(*map(env.step, actions), strict=True)
    arrays: dict[str, Any] = {
        "observations": np.array([first, *seen]),
        "actions": np.array(actions, np.int64),
        "rewards": np.array(rewards),
        "terminations": np.array(terminations),
        "truncations": np.array(truncations),
    }
    masks = np.array([info["action_mask"] for info in (first_info, *infos)])
    return EpisodeBuffer(options=options, infos={"action_mask": masks}, **arrays)


def _without_forced_draws(record: Record) -> Iterator[int]:
    game = Game(record.deal, record.rules)
    for action in record.actions:
        if game.legal_moves() != [DRAW]:
            yield action
        game.play(action)


@contextlib.contextmanager
def _appearing_whole(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a hidden folder to fill, which then takes the place of `folder`."""
    draft, replaced = draft_of(folder), draft_of(folder.with_name(f"old-{folder.name}"))
    try:
        draft.mkdir(parents=True)
        yield draft
        if overwrite and folder.exists():
            folder.rename(replaced)
        try:
            draft.rename(folder)
        except OSError as error:  # another process may have written it meanwhile
            raise (
                _taken(folder) if error.errno in (errno.ENOTEMPTY, errno.EEXIST) else error
            ) from None
    finally:
        if replaced.exists() and not folder.exists():
            replaced.rename(folder)
        for leftover in (draft, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def _taken(folder: Path) -> FileExistsError:
    return FileExistsError(
        f"the dataset {folder} already exists: choose another id, or pass --overwrite"
    )
