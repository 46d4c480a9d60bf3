"""One run on several workers: here, and on two nodes of torchrun."""

import importlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from canfield_agents import evaluate, load
from canfield_train import Settings, resume, train
from canfield_train.ppo.learner import PpoLearner
from canfield_train.ppo.team import Team, WorkerError, on_loopback
from canfield_train.runs.config import read_config
from tests.helpers import CANFIELD, DATA, hearing_ctrl_c, run_python, wait_until
from tests.isolation import only_loopback
from tests.train.networks import POLICIES, SMALL, module, no_plots  # noqa: F401
from tests.train.tiny import BARE_TOML, TINY, curve_of, outcome_of, stop_at

MOVES = SMALL.changed(POLICIES["moves"] | {"validation_deals": 5})


def in_team(size, work):
    """What `work(team)` gives in each of so many threads."""
    store = torch.distributed.HashStore()
    with on_loopback(), ThreadPoolExecutor(size) as threads:
        teams = [*threads.map(lambda rank: Team(store, rank, size, rank, True), range(size))]
        try:
            return [*threads.map(work, teams)]
        finally:
            [*threads.map(Team.leave, teams)]


def checkpoint_of(folder):
    with np.load(Path(folder, "checkpoint.npz")) as arrays:
        return dict(arrays)


def streams_of(folder):
    arrays = checkpoint_of(folder)
    return [arrays[key].tolist() for key in arrays if key.endswith("games/stream")]


@pytest.mark.library
def test_workers_hear_the_first_and_one_another_whatever_the_length():
    def talk(team):
        tensors = [torch.full((2, 3), float(team.rank)).T, torch.tensor(team.rank)]
        team.copy_from_first(tensors)
        said = [team.from_first("x" * length * team.is_first) for length in (0, 1000, 10**5)]
        return [*map(len, said)], team.gather("y" * team.rank), [t.sum().item() for t in tensors]

    assert in_team(3, talk) == [([0, 1000, 10**5], ["", "y", "yy"], [0, 0])] * 3


@pytest.mark.library
def test_error_of_one_worker_reaches_all_with_its_number():
    def fail_or_wait(team):
        if team.rank == 2:
            return team.leave(MemoryError("no room"))
        with pytest.raises(WorkerError) as raised:
            team.gather(None)
        return str(raised.value)

    assert in_team(3, fail_or_wait) == ["worker 2 failed: MemoryError: no room"] * 2 + [None]


def test_gradient_is_the_mean_of_those_of_workers_with_games_of_their_own():
    settings = MOVES.changed({"batch_size": 128, "max_grad_norm": 1e6, "muon_rate": 0})
    start = PpoLearner(settings).model.policy.state_dict()

    def gradients(team):
        found = []
        for averaged_over in (None, team):
            learner = PpoLearner(settings, team=team)
            learner.model.policy.load_state_dict(start)  # threads share the generator that made it
            learner.model.team = averaged_over
            learner.learn(0.0)
            found.append(torch.cat([p.grad.flatten() for p in learner.model.policy.parameters()]))
        return *found, learner.counts["steps"]

    (one, together, steps), (other, also_together, _) = in_team(2, gradients)
    assert not torch.allclose(one, other, atol=1e-3)
    assert torch.equal(together, also_together)
    torch.testing.assert_close(together, (one + other) / 2)
    assert steps == 2 * settings.rollout


class Meddler(BaseCallback):
    """The other workers would wait for ever, if they did not hear of this."""

    def _on_step(self):
        self.model.n_epochs, self.model.lr_schedule = 2, lambda remaining: 1e-3
        return True


@pytest.mark.parametrize(
    "keys",
    [
        POLICIES["module"] | {"teacher": "planner", "deal_file": "mine.txt"},
        pytest.param(POLICIES["moves"] | {"threads": 2}, marks=pytest.mark.slow),
        pytest.param(POLICIES["privileged lstm"], marks=pytest.mark.slow),
    ],
    ids=["own network, taught", "moves", "privileged lstm"],
)
def test_stopped_run_ends_as_a_whole_one_and_leaves_nothing_running(keys):
    Path("mine.txt").write_text("".join(f"{2**32 + number}\n" for number in range(50)))
    settings, before = SMALL.changed(keys | {"workers": 2}), psutil.Process().children()
    train(settings, "stopped", [Meddler(), *stop_at(400)])
    whole = outcome_of(train(settings, "whole", [Meddler()]))
    assert outcome_of(resume("stopped", callbacks=[Meddler()])) == whole
    assert [point["steps"] for point in whole[1]] == [0, 256, 512, 768, 1024]

    importlib.import_module("my_networks")
    alone, last = evaluate("whole", deals=settings.validation).summary, whole[1][-1]
    assert (last["win_rate"], last["mean_cards"]) == (alone["win_rate"], alone["mean_cards"])
    first, second = streams_of("whole")
    assert not set(first) & set(second)
    if "deal_file" in keys:
        assert checkpoint_of("whole")["worker1/games/deal_code"].max() < 2**32 + 50
    left = set(psutil.Process().children()) - set(before)
    assert [each for each in left if "resource_tracker" not in " ".join(each.cmdline())] == []


def test_stored_run_of_two_workers_goes_on_with_one():
    folder = shutil.copytree(DATA / "release-3.0" / "run", "run")
    assert (len(streams_of(folder)), load(folder).training["steps"]) == (2, 32)
    resume(folder, workers=1)
    assert [point["steps"] for point in curve_of(folder)] == [0, 16, 32, 40, 48, 56, 64]
    assert len(streams_of(folder)) == 1


@pytest.mark.slow
def test_worker_that_joins_a_run_never_replays_the_deals_of_an_earlier_one():
    settings = MOVES.changed({"workers": 2, "validation_deals": 1, "n_steps": 1, "batch_size": 16})
    train(settings, "run", stop_at(1))
    earlier = streams_of("run")[1]
    resume("run", workers=1, callbacks=stop_at(1))
    resume("run", workers=3, callbacks=stop_at(1))
    assert load("run").training["steps"] == 32 + 16 + 48
    assert len({*earlier, *(stream for own in streams_of("run") for stream in own)}) == 4 * 16


@pytest.mark.slow
def test_network_of_a_script_without_a_file_reaches_the_workers():
    code = Path("my_networks.py").read_text().partition("class Extractor")[0]
    code += f"""
from canfield_train import Settings, train
keys = {TINY!r} | {{"policy_layers": [128, 64], "value_layers": [128, 64]}}
train(Settings(policy="__main__:Noisy", workers=2, steps=1, **keys), "run")
"""
    run_python(code)
    assert curve_of("run")[-1]["steps"] == 256


def test_more_workers_than_fit_are_refused(canfield, monkeypatch):
    monkeypatch.setattr("canfield_train.runs.run._LEAST_BYTES", psutil.virtual_memory().total)
    answer = canfield("train", "--workers", 2)
    assert (answer.status, "holds at most 1 workers, not 2" in answer.err) == (2, True)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_ctrl_c_saves_and_a_killed_worker_is_named_and_stops_the_others():
    keys = {"workers": 3, "validation_steps": 384, "checkpoint_seconds": 0, "validation_deals": 3}
    settings = Settings(**TINY | keys, steps=384 * 2000)
    train(settings, "run", stop_at(1))

    def interrupt(stop):
        command, steps = [*CANFIELD, "train", "--resume", "run"], curve_of("run")[-1]["steps"]
        options = {"preexec_fn": hearing_ctrl_c, "start_new_session": True}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
            wait_until(lambda: curve_of("run")[-1]["steps"] > steps + 384, process)
            first = psutil.Process(process.pid)
            others = [each for each in first.children() if each.net_connections()]
            workers = [first, *sorted(others, key=lambda each: each.pid)]
            sockets = [each for worker in workers for each in worker.net_connections()]
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
            stop(workers)
            said = process.communicate()[1]  # which ends once every worker has
        return process.returncode, said

    status, said = interrupt(lambda workers: os.killpg(workers[0].pid, signal.SIGINT))
    assert (status, "Stopped and saved" in said, "Traceback" in said) == (130, True, False), said
    status, said = interrupt(lambda workers: workers[1].terminate())
    assert (status, "Worker 1 was asked" in said, "and saved" in said) == (143, True, True), said
    status, said = interrupt(lambda workers: workers[2].kill())
    assert (status, said.count("error: worker 2 died"), "--resume run" in said) == (2, 1, True), (
        said
    )
    status, said = interrupt(lambda workers: workers[0].kill())
    assert "worker 0 died" in said, said
    end = curve_of("run")[-1]["steps"] + 2 * 384  # the checkpoint may be an update ahead
    undisturbed = train(settings.changed({"checkpoint_seconds": 10}), "alone", stop_at(end))
    assert outcome_of(resume("run", callbacks=stop_at(end))) == outcome_of(undisturbed)


TWO_NODES = """
for node in 0 1; do
    (cd node$node && exec {python} -m torch.distributed.run --nnodes 2 --node-rank $node \
        --master-addr 127.0.0.1 -m canfield_train.cli train \
        --config my.toml --out run {flags} >said 2>&1) &
done
wait
"""


def on_two_nodes(flags=""):
    """torchrun's store listens on every address, so it gets a network, and ports, of its own."""
    for node in (Path("node0"), Path("node1")):
        node.mkdir()
        (node / "my.toml").write_text(f"{BARE_TOML}steps = 1024")
        shutil.copy("my_networks.py", node)
    script = TWO_NODES.format(python=shlex.quote(sys.executable), flags=flags)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*only_loopback(), "bash", "-c", script], env=environment, timeout=600)
    return [Path(node, "said").read_text() for node in ("node0", "node1")]


@pytest.mark.slow
def test_two_nodes_with_no_shared_folder_train_as_two_workers_here_do():
    said = on_two_nodes()
    assert "Finished: 1,024 steps" in said[0], said
    assert not any("rror" in each for each in said), said
    assert not Path("node1/run").exists()
    here = read_config("node0/my.toml")[0].changed({"workers": 2})
    assert outcome_of("node0/run") == outcome_of(train(here, "here"))


@pytest.mark.slow
def test_both_nodes_name_the_one_that_is_killed():
    with open("my_networks.py", "a") as file:
        file.write("""
class Doomed(Extractor):
    def forward(self, observations):
        import os
        if os.environ["RANK"] == "1" and len(observations) == 64:  # in its first update
            os.kill(os.getpid(), 9)
        return super().forward(observations)
""")
    first, second = on_two_nodes("--policy my_networks:Doomed")
    assert "canfield: error: worker 1 died" in first, first
    assert "SIGKILL" in second, second
    assert curve_of("node0/run")[-1]["steps"] == 0
