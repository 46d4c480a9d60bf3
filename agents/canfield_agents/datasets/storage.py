"""A dataset's folder, and its HDF5 file. Minari's own writer does not compress."""

import contextlib
import dataclasses
import errno
import io
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import minari
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import METADATA_FILE_NAME, MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from canfield_env.support import Array
from canfield_env.support.files import draft_of
from canfield_env.support.progress import stops_deferred

_DATA = "data"  # the folder of a dataset in which Minari looks
_EPISODES_FILE = "main_data.hdf5"
_LEAST_COMPRESSED = 4096  # bytes; the index of a compressed array takes about half as many


def dataset_folder(dataset_id: str, overwrite: bool) -> Path:
    """Where Minari keeps this dataset. Raises unless the id is valid and the place may be taken."""
    try:
        parse_dataset_id(dataset_id)
        is_valid = "//" not in dataset_id
    except (ValueError, TypeError):  # Minari raises the latter when the version is missing
        is_valid = False
    if not is_valid:
        raise ValueError(
            "a dataset's id has the form canfield/NAME-v0, of letters, digits, - and _, where the "
            f"namespace before the / has at least two of them; not {dataset_id!r}"
        )
    folder: Path = get_dataset_path(dataset_id).resolve()
    if outer := next(filter(_is_dataset, folder.parents), None):
        raise ValueError(f"{dataset_id} would lie inside the dataset {outer}: choose another id")
    if folder.exists() and not _is_dataset(folder):
        raise FileExistsError(f"{folder} already exists and is not a dataset: choose another id")
    if folder.exists() and not overwrite:
        raise _taken(folder)
    if inner := [each.parent for each in folder.glob(f"*/**/{_DATA}") if _is_dataset(each.parent)]:
        raise FileExistsError(f"{folder} holds another dataset, {inner[0]}: move that away first")
    return folder


def _is_dataset(folder: Path) -> bool:
    return Path(folder, _DATA, METADATA_FILE_NAME).is_file()


def open_dataset(folder: Path, dataset_id: str) -> minari.MinariDataset:
    namespace = parse_dataset_id(dataset_id)[0]
    if namespace is not None and namespace not in list_local_namespaces():
        create_namespace(namespace)
    return minari.MinariDataset(folder / _DATA)


class _Sink(io.FileIO):
    """Keeps the error of a failed write from HDF5, which would crash on closing the file."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        with self._noting_failure():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


class Episodes:
    """Writes episodes as Minari lays them out. h5py swallows a Ctrl-C, so each waits for it.

    Attributes:
        about: entries for the dataset's metadata.
    """

    def __init__(self, sink: _Sink, folder: Path) -> None:
        self.about: dict[str, Any] = {"total_episodes": 0, "total_steps": 0}
        self._sink, self._folder = sink, folder
        with stops_deferred():
            self._file = h5py.File(sink, "w", track_order=True)

    def add(self, arrays: Mapping[str, Array], deal: int | str) -> None:
        with self._writing():
            self._write(arrays, deal)
        self.about["total_episodes"] += 1
        self.about["total_steps"] += len(arrays["actions"])

    def _write(self, arrays: Mapping[str, Array], deal: int | str) -> None:
        number, steps = self.about["total_episodes"], len(arrays["actions"])
        group = self._file.create_group(f"episode_{number}")
        group.attrs.update({"id": number, "options/deal": deal, "total_steps": steps})
        for name, array in arrays.items():
            packing = {"compression": "gzip", "chunks": array.shape}
            group.create_dataset(
                name, data=array, **packing if array.nbytes > _LEAST_COMPRESSED else {}
            )

    def close(self) -> None:
        with self._writing():
            self._file.close()
            del self._file

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with stops_deferred():
                yield
        finally:
            if failure := self._sink.failure:
                raise OSError(failure.errno, failure.strerror, str(self._folder))


@contextlib.contextmanager
def new_dataset(
    folder: Path, dataset_id: str, env: gymnasium.Env[Any, Any], overwrite: bool
) -> Iterator[Episodes]:
    """Gives the episodes to fill, of a dataset that appears once the block has ended well."""
    assert env.spec is not None
    # Minari's collector stacks the infos, so the env that it recovers must give them all.
    spec = dataclasses.replace(env.spec, kwargs=env.spec.kwargs | {"infos": "full"})
    with _appearing_whole(folder, overwrite) as draft:
        spaces = env.observation_space, env.action_space
        storage = MinariStorage.new(draft / _DATA, *spaces, spec, jpeg_encoding=False)
        with (
            _Sink(draft / _DATA / _EPISODES_FILE, "w+") as sink,
            contextlib.closing(Episodes(sink, folder)) as episodes,
        ):
            yield episodes
        names = {"dataset_id": dataset_id, "minari_version": minari.__version__}
        storage.update_metadata(names | episodes.about | {"dataset_size": storage.get_size()})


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
        f"the dataset {folder} already exists: choose another id, or pass --overwrite (in "
        "Python, overwrite=True)"
    )
