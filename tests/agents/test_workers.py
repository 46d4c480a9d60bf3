"""The pool: how it schedules, and how its local workers live and die."""

import dataclasses
import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from loky.backend.queues import Queue

from canfield_agents.jobs.pool import Pool, open_pool, open_threads

pytestmark = pytest.mark.library


@pytest.mark.slow
def test_worker_that_keeps_much_memory_is_not_replaced():
    def grow(_):
        vars(np).setdefault("kept", []).append(np.ones(350 * 2**20, np.uint8))
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        return os.getpid()

    with open_pool(2) as pool:
        assert len({pid for _, pid in pool.as_completed(grow, range(6))}) <= 2


@pytest.mark.slow
def test_workers_end_with_a_killed_parent_even_where_getppid_never_changes():
    code = """
import os, time
from canfield_agents.jobs.pool import open_pool, worker_start
def as_on_windows():
    os.getppid = lambda parent=os.getppid(): parent
worker_start.set(as_on_windows)
with open_pool(2) as pool:
    print(next(pool.as_completed(lambda _: os.getpid(), [0]))[1], flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        parent.communicate(timeout=60)  # returns once no worker holds the pipe
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_workers_have_one_blas_thread_and_leave_no_thread_even_a_slow_one(monkeypatch):
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
    for name in names:
        monkeypatch.setenv(name, "2")
    feed, before = Queue._feed, set(threading.enumerate())
    monkeypatch.setattr(Queue, "_feed", lambda *arguments: (feed(*arguments), time.sleep(0.1)))
    with open_pool(2) as pool:
        assert dict(pool.as_completed(os.getenv, names)) == dict.fromkeys(names, "1")
    assert set(threading.enumerate()) <= before


def test_after_a_failure_running_tasks_finish_and_no_other_begins():
    begun, release = [], threading.Event()

    def task(number):
        begun.append(number)
        if number == 0:
            raise KeyError(number)
        release.wait(60)
        return -number

    with open_threads(2) as pool:
        # The pool asks whether it is alive on seeing a failure, and only then may the other end.
        results = dataclasses.replace(pool, require_alive=release.set).as_completed(task, range(9))
        assert next(results) == (1, -1)
        with pytest.raises(KeyError):
            next(results)
    assert sorted(begun) == [0, 1]


def test_result_may_lead_to_a_further_task():
    waiting, done = [3], []

    def take():
        return waiting.pop() if waiting else None

    for number, future in Pool().schedule(lambda n: n - 1, take):
        done.append(number)
        waiting.extend(filter(None, [future.result()]))
    assert done == [3, 2, 1]
