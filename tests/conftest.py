import os
from typing import NamedTuple

import hypothesis
import pytest

os.environ["SDL_VIDEODRIVER"] = "dummy"
# The workers of pytest have a core each, on which further threads would only spin.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
for name in ("FORCE_COLOR", "NO_COLOR", "CANFIELD_DEBUG"):
    os.environ.pop(name, None)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_sessionstart(session):
    if (
        getattr(session.config.option, "numprocesses", None)
        and "PYTEST_XDIST_WORKER" not in os.environ
    ):
        from tests.warm import warm

        warm()


class Answer(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def canfield(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from canfield_train.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # Progress is logged by the clock, so a slow machine would otherwise add lines.
    monkeypatch.setattr("canfield_train.cli.terminal._LOG_SECONDS", float("inf"))

    def run(*arguments):
        capsys.readouterr()
        status = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(True) if not line.startswith("Compiling")]
        return Answer(status, out, "".join(lines))

    return run
