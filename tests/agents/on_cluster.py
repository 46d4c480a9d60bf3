"""Run by test_cluster.py inside its namespace: a real head, a second node, and jobs on both."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from ray.cluster_utils import Cluster

from canfield_agents.jobs.pool import open_pool
from canfield_train.cli import main
from tests.helpers import CANFIELD
from tests.train.test_jobs import blocks_kept

# It notes where each block begins. On the second node it never ends, so that node dies mid-job.
AGENT = """
import os, time, canfield_agents
class Agent:
    def __init__(self, rules, log=""):
        self.inner, self.log = canfield_agents.load("random", rules), log
    def reset(self, seeds):
        self.inner.reset(seeds)
        if self.log:
            import ray
            node = ray.get_runtime_context().get_node_id()
            with open(self.log, "a") as file:
                print(node, file=file)
            while node != HEAD or set(open(self.log).read().split()) == {HEAD}:
                time.sleep(0.1)
    def act(self, observations, masks):
        return self.inner.act(observations, masks)
"""
SWEEP = """
steps = 512
num_envs = 16
n_steps = 8
batch_size = 64
observation = "features"
validation_deals = 200
sweep.seeds = 1
"""
BLOCKS = 6


def canfield(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(command.split()) == 0
    return output.getvalue()


def lose_a_node(cluster, log, job):
    """The second node joins once the job runs, or an older Ray may attach the driver to it."""
    with subprocess.Popen([*CANFIELD, *job.split(), "--ray", cluster.address]) as run:

        def wait_for(node):
            while node.node_id not in log.read_text():
                assert run.poll() is None
                time.sleep(0.1)

        wait_for(cluster.head_node)
        second = cluster.add_node(num_cpus=1)
        wait_for(second)
        cluster.remove_node(second, allow_graceful=False)
    assert run.returncode == 0
    cluster.wait_for_nodes()  # or the next driver may be attached to the dead one


def lose_the_head(cluster):
    """What a job says and leaves when its head dies, and its answer when it goes on without."""
    job = "solve --deals 2000 --max-nodes 20000 --json --save-winnable won.txt"
    command = [*CANFIELD, *job.split(), "--out", "job", "--ray", cluster.address]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        while not blocks_kept("job") and run.poll() is None:
            time.sleep(0.05)
        cluster.head_node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
        out, err = run.communicate()
    return {
        "answer": [run.returncode, out, err.splitlines()[-1].partition(" at ")[0]],
        "left": [path.name for path in Path().rglob("*.partial")],
        "same": canfield(f"{job} --out job") == canfield(job),
    }


def grow_from_nothing(cluster):
    """A job for a GPU waits on a cluster that has neither one nor a CPU. Gives what it saw."""
    with (
        warnings.catch_warnings(record=True) as heard,
        open_pool(ray=cluster.address, device="cuda") as pool,
    ):
        future = pool.submit(os.getenv, "CUDA_VISIBLE_DEVICES")
        cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100 * 2**20)
        return [future.result(200), any("has no CPU yet" in str(each.message) for each in heard)]


def with_tls(folder):
    key, certificate = str(Path(folder, "key.pem")), str(Path(folder, "certificate.pem"))
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ray -addext"
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run([*make.split(), names, "-keyout", key, "-out", certificate], check=True)
    os.environ.update(RAY_USE_TLS="1", RAY_TLS_SERVER_KEY=key)
    os.environ.update(RAY_TLS_SERVER_CERT=certificate, RAY_TLS_CA_CERT=certificate)


def run(cluster):
    home, log, ray = Path.cwd(), Path("begun.txt").resolve(), f"--ray {cluster.address}"
    # The nodes' working folder is another one, so they can import neither the agent nor a run.
    (home / "driver").mkdir()
    with contextlib.chdir(home / "driver"):
        Path("mine.py").write_text(f"{AGENT}\nHEAD = {cluster.head_node.node_id!r}\n")
        Path("sweep.toml").write_text(SWEEP)
        log.touch()

        def solve(where):
            return canfield(f"solve --deals 100 --max-nodes 5000 --json --moves {where}")

        def evaluate(play, agent):
            play(f"evaluate {agent} --deals {1024 * BLOCKS} --csv out.csv")
            return [row.partition(",")[2] for row in Path("out.csv").read_text().splitlines()]

        def sweep(name, where):
            summary = json.loads(canfield(f"sweep --config sweep.toml --out {name} --json {where}"))
            files = sorted(
                path.name for path in Path(name, "seed-0").iterdir() if path.name[0] != "."
            )
            return [summary["mean_cards"], files]

        def benchmark(name, where):
            Path("entrant.py").write_text("def learn(task): return 'random'")
            entered = f"benchmark features entrant:learn --seeds 2 --out {name} --json {where}"
            return json.loads(canfield(entered))["figures"]

        report = {"solve": {"cluster": solve(ray), "local": solve("")}}
        report["evaluate"] = {
            "cluster": evaluate(partial(lose_a_node, cluster, log), f"mine:Agent:log={log}"),
            "local": evaluate(canfield, "mine:Agent"),
        }
        report["sweep"] = {"cluster": sweep("there", ray), "local": sweep("here", "")}
        report["benchmark"] = {"cluster": benchmark("a", ray), "local": benchmark("b", "")}
        report["lost head"] = lose_the_head(cluster)
    begun = log.read_text().split()
    return report | {
        "blocks": BLOCKS,
        "blocks begun": len(begun),
        "nodes that played": len(set(begun)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RAY_TMPDIR"] = folder
        if is_idle := "idle" in sys.argv:
            with_tls(folder)
        head = {
            "num_cpus": 0 if is_idle else 1,
            "include_dashboard": False,
            "object_store_memory": 100 * 2**20,
            "_system_config": {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0},
        }
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            report = {"grown": grow_from_nothing(cluster)} if is_idle else run(cluster)
            report["interfaces"] = [name for _, name in socket.if_nameindex()]
        finally:
            cluster.shutdown()
    Path("report.json").write_text(json.dumps(report))
