"""Records of games as an offline dataset in Minari's format. It needs the extra `minari`."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import canfield_env
from canfield_agents.evaluation.card_steps import card_steps
from canfield_agents.evaluation.comparison import evaluate
from canfield_agents.evaluation.records import Record, checked_records, say_replaced
from canfield_agents.evaluation.tables import label
from canfield_agents.players.planner import DEFAULT_NODES, move_values
from canfield_env import Game, Games, Outcome, Rules
from canfield_env.batch import returns_by_cards
from canfield_env.constants import DECK, DRAW
from canfield_env.deals.deal import TRAINING_DEALS, VALIDATION_DEALS
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.held_out import held_out_numbers
from canfield_env.observations import observation_name
from canfield_env.rules import ENV_IDS, PRESETS
from canfield_env.support import Array, checks
from canfield_env.support.files import atomic_folder
from canfield_env.support.progress import stops_deferred

_REFERENCE_DEALS = VALIDATION_DEALS[:4096]
_DATA = "data"  # the folder of a dataset in which Minari looks
_EPISODES_FILE, _METADATA_FILE = "main_data.hdf5", "metadata.json"
_ADVICE = "choose another id, or pass --overwrite (in Python, overwrite=True)"
_LEAST_COMPRESSED = 4096  # bytes; the index of a compressed array takes about half as many


def write_dataset(
    records: Iterable[Record],
    id: str,
    *,
    actions: str = "piles",
    observation: str | None = None,
    reward: str = "cards",
    auto_draw: bool = False,
    memory: bool = True,
    values: bool = False,
    nodes: int = DEFAULT_NODES,
    overwrite: bool = False,
    allow_held_out: bool = False,
) -> Any:
    """Replay games in the env, keep each as an episode, and give the `minari.MinariDataset`.

    It appears whole or not at all, where Minari looks for it. A game that was left unfinished is
    truncated. `recover_environment()` gives the env, and an episode's `options` deal its game
    again, though `combine_datasets` drops them. `get_normalized_score` runs from 0 for random play
    to 1 for winning every game.

    Args:
        records: anyone's games under one set of rules, as from `play_games` or `read_games`.
        id: such as `"canfield/planner-v0"`.
        actions: `"piles"` can hold anyone's games. `"cards"` keeps the steps of an agent that has
            card actions, and refuses a game that those cannot express. A record that lacks
            those steps, as before release 3.0, gets the fewest that make the same moves.
        observation: the env's keyword, as are `reward`, `auto_draw` and `memory`.
        values: keep each position's `move_values`, at so many `nodes`, in the infos.
        overwrite: replace a dataset of that id, once the new one is whole.
        allow_held_out: take games of test and validation deals too. They are refused otherwise,
            since what learns from them can no longer be scored on them.
    """
    checks.require_extra("minari", "a dataset")
    folder, games = _dataset_folder(id, overwrite), checked_records(records)
    if (first := next(games, None)) is None:
        raise ValueError("there are no games to write")
    rules, teacher_nodes = first.rules, nodes if checks.flag("values", values) else None
    env = gymnasium.make(
        _env_id(rules, actions),
        actions=actions,
        observation=observation_name(observation, actions),
        reward=reward,
        auto_draw=auto_draw,
        memory=memory,
        rules=rules.to_dict(),
    )
    players: dict[str, str] = {}
    replaced = 0
    with env, _new_dataset(folder, id, env, overwrite) as dataset:
        for record in itertools.chain([first], games):
            if record.rules != rules:
                raise ValueError(f"a dataset has one set of rules, not {rules} and {record.rules}")
            if not allow_held_out:
                _require_training_deal(record)
            if steps := _steps(record, actions, auto_draw):
                dataset.add(_episode(env.unwrapped, record, steps, teacher_nodes), _deal(record))
                players[record.agent] = label(record.agent, record.fair)
                replaced += len(record.replaced)
        if not players:
            raise ValueError("there are no games to write: none has a move that was chosen")
        description = (
            f"Canfield solitaire under {rules}, played by {', '.join(players.values())}. The legal "
            "actions are in infos['action_mask']."
        )
        if replaced:
            description += f" {say_replaced(replaced)}"
        dataset.metadata |= _reference_scores(rules, reward, actions) | {
            "algorithm_name": ", ".join(players),
            "description": description,
            "requirements": [f"canfield-env>={canfield_env.__version__}"],
        }
    return _open_dataset(folder, id)


def _env_id(rules: Rules, actions: str) -> str:
    """The one that is nearest. Any will do, since the rules and the actions are keywords too."""

    def fit(env_id: str) -> tuple[bool, bool]:
        own = ENV_IDS[env_id]
        return PRESETS[own["rules"]] == rules, own.get("actions", "piles") == actions

    return max(ENV_IDS, key=fit)


def _require_training_deal(record: Record) -> None:
    if len(numbers := held_out_numbers(DealList.of([record.deal]))):
        raise ValueError(
            f"deal {numbers[0]} is a test or validation deal, which a learner should not see: play "
            f"canfield_env.TRAINING_DEALS, which start at {TRAINING_DEALS.start}, or pass "
            "--allow-held-out (in Python, allow_held_out=True)"
        )


def _deal(record: Record) -> int | str:
    """As the env's `reset` takes it."""
    return str(record.deal) if record.deal.number is None else record.deal.number


def _steps(record: Record, actions: str, auto_draw: bool) -> list[int]:
    """The actions that the env would ask for."""
    steps = card_steps(record) if actions == "cards" else _pile_steps(record, auto_draw)
    if not steps and record.outcome not in (Outcome.PLAYING, Outcome.FORFEIT):
        return [0]  # it was over before its first choice, but an episode has a step
    return steps


def _pile_steps(record: Record, auto_draw: bool) -> list[int]:
    game, steps = Game(record.deal, record.rules), []
    for action in record.actions:
        if not auto_draw or game.legal_moves() != [DRAW]:
            steps.append(action)
        game.play(action)
    return steps


def _episode(env: Any, record: Record, actions: list[int], nodes: int | None) -> dict[str, Array]:
    """Its arrays, by their paths in the file. With `nodes`, the moves' values are among them."""
    first, first_info = env.reset(options={"deal": _deal(record)})
    steps, piles = [], [env.game.observe()]
    for action in actions:
        steps.append(env.step(action))
        if nodes is not None:
            piles.append(env.game.observe())
    seen, rewards, terminations, _, infos = zip(*steps, strict=True)
    truncations = np.zeros(len(steps), np.bool_)
    truncations[-1] = not terminations[-1]
    deal = np.frombuffer(str(record.deal).encode(), np.uint8)
    arrays = {
        "observations": np.array([first, *seen]),
        "actions": np.array(actions, np.int64),
        "rewards": np.array(rewards),
        "terminations": np.array(terminations),
        "truncations": truncations,
        "infos/action_mask": np.array([info["action_mask"] for info in (first_info, *infos)]),
        # Minari keeps the infos when it combines datasets, but not the options.
        "infos/deal": np.tile(deal, (len(steps) + 1, 1)),
    }
    if nodes is not None:
        games = Games.from_piles(piles, record.rules, 0, env.actions)
        arrays["infos/move_values"] = move_values(games, nodes).astype(np.float32)
    return arrays


def _reference_scores(rules: Rules, reward: str, actions: str) -> dict[str, Any]:
    """A normalised score is 0 for random play, and 1 for winning every game."""
    returns = returns_by_cards(rules, reward)
    cards = evaluate(f"random:actions={actions}", rules, _REFERENCE_DEALS).foundation_cards
    random = returns[cards].mean()
    return {"ref_min_score": float(random), "ref_max_score": float(returns[DECK])}


# The dataset's folder, and its HDF5 file. Minari's own writer does not compress.


def _dataset_folder(dataset_id: str, overwrite: bool) -> Path:
    """Where Minari keeps this dataset. Raises unless the id is valid and the place may be taken."""
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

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
        raise FileExistsError(f"the dataset {folder} already exists: {_ADVICE}")
    if inner := [each.parent for each in folder.glob(f"*/**/{_DATA}") if _is_dataset(each.parent)]:
        raise FileExistsError(f"{folder} holds another dataset, {inner[0]}: move that away first")
    return folder


def _is_dataset(folder: Path) -> bool:
    return Path(folder, _DATA, _METADATA_FILE).is_file()


def _open_dataset(folder: Path, dataset_id: str) -> Any:
    from minari.dataset.minari_dataset import MinariDataset, parse_dataset_id
    from minari.namespace import create_namespace, list_local_namespaces

    namespace = parse_dataset_id(dataset_id)[0]
    if namespace is not None and namespace not in list_local_namespaces():
        create_namespace(namespace)
    return MinariDataset(folder / _DATA)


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


class _Episodes:
    """Writes episodes as Minari lays them out. h5py swallows a Ctrl-C, so each waits for it."""

    def __init__(self, sink: _Sink, folder: Path) -> None:
        import h5py

        self.metadata: dict[str, Any] = {"total_episodes": 0, "total_steps": 0}
        self._sink, self._folder = sink, folder
        with stops_deferred():
            self._file = h5py.File(sink, "w", track_order=True)

    def add(self, arrays: Mapping[str, Array], deal: int | str) -> None:
        with self._writing():
            self._write(arrays, deal)
        self.metadata["total_episodes"] += 1
        self.metadata["total_steps"] += len(arrays["actions"])

    def _write(self, arrays: Mapping[str, Array], deal: int | str) -> None:
        number, steps = self.metadata["total_episodes"], len(arrays["actions"])
        group = self._file.create_group(f"episode_{number}")
        group.attrs.update({"id": number, "options/deal": deal, "total_steps": steps})
        for name, array in arrays.items():
            if array.nbytes > _LEAST_COMPRESSED:
                group.create_dataset(name, data=array, compression="gzip", chunks=array.shape)
            else:
                group.create_dataset(name, data=array)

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
def _new_dataset(
    folder: Path, dataset_id: str, env: gymnasium.Env[Any, Any], overwrite: bool
) -> Iterator[_Episodes]:
    """Gives the episodes to fill, of a dataset that appears once the block has ended well."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    assert env.spec is not None
    # Minari's collector stacks the infos, so the env that it recovers must give them all.
    spec = dataclasses.replace(env.spec, kwargs=env.spec.kwargs | {"infos": "full"})
    with atomic_folder(folder, _ADVICE, overwrite) as draft:
        spaces = env.observation_space, env.action_space
        storage = MinariStorage.new(draft / _DATA, *spaces, spec, jpeg_encoding=False)
        with (
            _Sink(draft / _DATA / _EPISODES_FILE, "w+") as sink,
            contextlib.closing(_Episodes(sink, folder)) as episodes,
        ):
            yield episodes
        names = {"dataset_id": dataset_id, "minari_version": minari.__version__}
        storage.update_metadata(names | episodes.metadata | {"dataset_size": storage.get_size()})
