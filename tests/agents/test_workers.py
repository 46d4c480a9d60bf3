import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from loky.backend.queues import Queue

from canfield_agents.workers.pool import open_pool

pytestmark = pytest.mark.library


@pytest.mark.slow
def test_worker_that_keeps_much_memory_is_not_replaced():
    def grow(_):
        vars(np).setdefault("kept", []).append(np.ones(350 * 2**20, np.uint8))
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        return os.getpid()

    with open_pool(2) as pool:
        assert len(set(pool.map(grow, range(6)))) <= 2


def test_workers_end_with_a_killed_parent_even_where_getppid_never_changes():
    code = """
import os, time
from canfield_agents.workers.pool import open_pool, worker_start
def as_on_windows():
    os.getppid = lambda parent=os.getppid(): parent
worker_start.set(as_on_windows)
with open_pool(2) as pool:
    print(pool.submit(lambda _: os.getpid(), 0).result(), flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        parent.communicate(timeout=60)  # returns once no worker holds the pipe
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_no_thread_outlives_the_workers_even_if_it_is_slow_to_end(monkeypatch):
    feed, before = Queue._feed, set(threading.enumerate())
    monkeypatch.setattr(Queue, "_feed", lambda *arguments: (feed(*arguments), time.sleep(0.1)))
    with open_pool(2) as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
    assert set(threading.enumerate()) <= before


def test_workers_limit_every_blas_to_one_thread():
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
    with open_pool(2) as pool:
        assert list(pool.map(os.getenv, names)) == ["1"] * 4
