"""Ray. It probes outside addresses when it starts, so it runs where there is only loopback."""

import importlib.util
import json
import os
import socket
import subprocess
import sys

import pytest

from canfield_agents import evaluate
from tests.helpers import ROOT
from tests.isolation import only_loopback


def test_address_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr("canfield_agents.jobs.cluster._PATIENCE_AT_START", 0.3)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        for each in (closed, silent):
            with pytest.raises(ConnectionError, match=r"no Ray cluster answers at 127\.0\.0\.1"):
                evaluate("random", deals=[0], ray=f"127.0.0.1:{each.getsockname()[1]}")


@pytest.mark.parametrize("address", ["", "head", "head:port", ":1", "head:99999"])
def test_text_that_is_no_address_is_refused(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        evaluate("random", deals=[0], ray=address)


def report_from_a_cluster(tmp_path, *arguments):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("ray is not installed")
    done = subprocess.run(
        [*only_loopback(), sys.executable, "-m", "tests.agents.on_cluster", *arguments],
        env={
            **os.environ,
            "HOME": str(tmp_path),
            "PYTHONPATH": str(ROOT),
            "RAY_USAGE_STATS_ENABLED": "0",
        },
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["interfaces"] == ["lo"]
    return report


@pytest.mark.exhaustive
@pytest.mark.slow
def test_idle_cluster_with_tls_is_waited_for_and_a_job_for_cuda_gets_a_gpu(tmp_path):
    """The GPU is only one that Ray counts. The oldest Ray does not start this test's head."""
    assert report_from_a_cluster(tmp_path, "idle")["grown"] == ["0", True]


@pytest.mark.slow
@pytest.mark.library
def test_cluster_gives_the_local_results_even_if_a_node_dies(tmp_path):
    report = report_from_a_cluster(tmp_path)
    assert report["nodes that played"] == 2
    assert report["blocks begun"] > report["blocks"]  # the dead node's was played again
    for job in ("evaluate", "solve", "sweep", "benchmark"):
        assert report[job]["cluster"] == report[job]["local"]
    assert report["lost head"] == {
        "answer": [2, "", "canfield: error: the head of the Ray cluster"],
        "left": [],
        "same": True,
    }
