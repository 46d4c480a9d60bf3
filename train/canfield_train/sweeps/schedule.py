"""Keeping a pool busy with runs."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future

from canfield_agents.workers.pool import Pool
from canfield_train.sweeps.stages import Files, Stage

# A job yields the stages that it wants trained. It goes on when one is done, or gets its exception.
Job = Generator[Stage, None, None]


def run_jobs(pool: Pool, jobs: Iterator[Job]) -> None:
    """Run as many jobs at a time as the pool has workers. A job is made only when one is free."""
    running: dict[Future[Files], tuple[Job, Stage]] = {}

    def go_on(job: Job, error: Exception | None = None) -> None:
        try:
            stage = next(job) if error is None else job.throw(error)
        except StopIteration:
            return
        running[stage.submit(pool)] = job, stage

    while True:
        while len(running) < pool.size and (new := next(jobs, None)) is not None:
            go_on(new)
        if not running:
            return
        for future in pool.wait(running):
            job, stage = running.pop(future)
            try:
                stage.collect(future)
            except Exception as error:
                go_on(job, error)
            else:
                go_on(job)
