"""PPO on several processes: DD-PPO (Wijmans et al., 2020), without its preemption.

Each worker plays its own games and learns from its own samples, and only gradients are averaged.
The first worker has the run's loop, its folder and its callbacks. The others do as it orders, so
all agree on when to validate, to save and to stop.
"""

import contextlib
import itertools
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import distributed

import canfield_env
from canfield_agents.jobs.local import LocalWorkers
from canfield_agents.jobs.pool import result_of
from canfield_agents.players.networks.making import class_of
from canfield_agents.user_code import import_named
from canfield_env.deals.deal_list import DealList
from canfield_env.support.progress import STOPS, stops_handled_by
from canfield_train.learner import Arrays, Point, under
from canfield_train.ppo.learner import PpoLearner
from canfield_train.ppo.model import find_device
from canfield_train.ppo.team import FIRST, JOINING, Team, WorkerError, on_loopback
from canfield_train.settings import Settings

_FAILED = 2  # the command's status for an error

_teams = itertools.count()  # torchrun's store outlives a run, and a restart
log = logging.getLogger(__name__)


class Worker(PpoLearner):
    """A learner whose methods, called in the first worker, take place in all of them."""

    is_asked_to_stop = False

    def __init__(
        self, settings: Settings, deals: DealList | None, callbacks: Sequence[Any], team: Team
    ) -> None:
        self._team = team
        if find_device(settings.device) == "cuda":
            _take_gpu(team.local_rank)
        if team.local_rank == 0:
            _compile(settings, deals)
        # The rest of each machine wait here, and then find all that they need in the cache.
        has_callbacks = any(team.gather(bool(callbacks)))
        super().__init__(settings, deals, callbacks, team=team)
        self.model.shares_plan = has_callbacks
        # Weights come apart by a callback's edits, in buffers, and by another processor's rounding.
        has_buffers = bool([*self.model.policy.buffers()])
        self._may_drift = has_callbacks or has_buffers or not team.is_local

    def _order(self, name: str, *arguments: Any) -> None:
        if self._team.is_first:
            self._team.from_first((name, arguments))

    def learn(self, learning_rate: float, share: float = 0.0) -> Point:
        self._order("learn", learning_rate, share)
        # Each call makes all wait for the slowest, so those that would change nothing are left out.
        if self._may_drift or not self._has_begun:
            self._team.copy_from_first(self.model.policy.state_dict().values())
        return super().learn(learning_rate, share)

    def final_cards(self, arrays: Arrays, deals: range) -> list[int]:
        self._order("final_cards", arrays, deals)
        own = deals[self._team.rank :: self._team.size]
        shares = self._team.gather(super().final_cards(arrays, own) if own else [])
        return [cards for share in shares for cards in share]

    def state(self) -> Arrays:
        """This is also when the first worker hears that another was asked to stop."""
        self._order("state")
        _, *others = self._team.gather((self.own_state(), self.is_asked_to_stop))
        state = super().state()
        for rank, (own, is_asked_to_stop) in enumerate(others, start=1):
            state |= {f"worker{rank}/{key}": array for key, array in own.items()}
            if is_asked_to_stop and self._team.is_first and not self.wants_stop:
                log.warning("Worker %d was asked to stop, so all do.", rank)
                self.wants_stop = True
        return state

    def restore(self, state: Arrays, steps: int) -> None:
        """A worker that the checkpoint does not have begins new games."""
        self._order("restore", state, steps)
        self.restore_shared(state, steps)
        own = state if self._team.is_first else under(f"worker{self._team.rank}/", state)
        if own:
            self.restore_own(own)
        else:
            self.model.env.reset()  # which takes up the games that were dealt for step 0
            self.deal_anew()


def _take_gpu(local_rank: int) -> None:
    if local_rank >= (gpus := torch.cuda.device_count()):
        raise ValueError(f"each worker takes a GPU of its own, and this machine has {gpus}")
    torch.cuda.set_device(local_rank)


def _compile(settings: Settings, deals: DealList | None) -> None:
    learner = PpoLearner(settings.smallest(), deals)
    learner.learn(0.0)
    learner.final_cards(learner.export(), settings.validation[:1])


@contextlib.contextmanager
def first_worker(
    settings: Settings, deals: DealList | None, callbacks: Sequence[Any], team: Team | None
) -> Iterator[Worker]:
    """The learner for the loop. Unless torchrun has made a `team`, this starts the others here."""
    with contextlib.ExitStack() as stack:
        team = team or stack.enter_context(_local_team(settings.workers))
        is_in_script = settings.policy.startswith("__main__:")  # where no other process finds it
        network = class_of(settings.policy) if is_in_script else None
        team.from_first((canfield_env.__version__, settings, deals, network))
        yield Worker(settings, deals, callbacks, team)
        team.from_first(None)


def follow(team: Team) -> None:
    """Do as the first worker orders, until it has no more orders."""
    version, settings, deals, network = team.from_first()
    if version != canfield_env.__version__:
        raise ValueError(f"it has canfield-env {canfield_env.__version__}, and not {version}")
    module, is_users, name = settings.policy.partition(":")
    if network is not None:
        setattr(sys.modules[module], name, network)
    elif is_users:
        import_named(module, name)
    worker = Worker(settings, deals, (), team)
    heeded = [stop for stop in STOPS if signal.getsignal(stop) != signal.SIG_IGN]
    with stops_handled_by(lambda *_: setattr(worker, "is_asked_to_stop", True), heeded):
        while order := team.from_first():
            method, arguments = order
            getattr(worker, method)(*arguments)


@contextlib.contextmanager
def _in_team(team: Team) -> Iterator[Team]:
    try:
        yield team
    except BaseException as error:
        team.leave(error)
        raise
    team.leave()


@contextlib.contextmanager
def torchrun_team() -> Iterator[Team]:
    """This process and the others that torchrun has started."""
    store, rank, size = next(distributed.rendezvous("env://", timeout=JOINING))
    name = f"canfield/{os.environ['TORCHELASTIC_RESTART_COUNT']}/{next(_teams)}"
    store = distributed.PrefixStore(name, store)
    leaving = {} if rank == FIRST else {"on_failure": _exit_saying}
    with _in_team(Team(store, rank, size, int(os.environ["LOCAL_RANK"]), False, **leaving)) as team:
        yield team


def _exit_saying(cause: str) -> NoReturn:
    """A worker but the first has nothing to save, so it need not end its update."""
    print(f"canfield: error: {cause}", file=sys.stderr, flush=True)
    os._exit(_FAILED)


@contextlib.contextmanager
def _local_team(size: int) -> Iterator[Team]:
    with contextlib.ExitStack() as stack:
        path = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "store"))
        # A pool for each, since a pool kills all its workers when one dies, and hides which it was.
        pools = {
            rank: stack.enter_context(contextlib.closing(LocalWorkers(1, None)))
            for rank in range(1, size)
        }
        for rank, start in [(rank, pool.submit(_wake)) for rank, pool in pools.items()]:
            try:
                result_of(start)
            except ChildProcessError:
                raise WorkerError(f"worker {rank} died as it started") from None
        for rank, pool in pools.items():
            pool.submit(_follow_here, path, rank, size)
        yield stack.enter_context(_in_team(_join_here(path, FIRST, size)))


def _wake() -> None:
    """Calling this imports torch, so that a worker which cannot start is not waited for."""


def _join_here(path: str, rank: int, size: int, **keywords: Any) -> Team:
    with on_loopback():
        return Team(distributed.FileStore(path, size), rank, size, rank, is_local=True, **keywords)


def _follow_here(path: str, rank: int, size: int) -> None:
    def on_failure(cause: str) -> None:
        if cause.startswith(f"worker {FIRST} died"):  # any other cause, the first worker reports
            _exit_saying(cause)

    with _in_team(_join_here(path, rank, size, on_failure=on_failure)) as team:
        follow(team)
