"""`canfield evaluate`, `solve` and `watch`, and what all subcommands do with mistakes."""

import csv
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import canfield_env
from canfield_agents import evaluate, play_games
from canfield_env import Deal, read_deals, solve
from canfield_env.support import checks
from canfield_train.cli import terminal
from tests.helpers import CANFIELD, ROOT, hearing_ctrl_c, run_python, wait_until
from tests.train.test_jobs import blocks_kept


def test_help_and_version_import_nothing_heavy():
    code = """
import sys
from canfield_train.cli import main
main(["--help"]), main(["--version"])
assert not {"numba", "numpy", "torch"} & set(sys.modules)
"""
    assert run_python(code).endswith(f"canfield-env {canfield_env.__version__}\n")


def test_command_says_that_it_is_compiling():
    code = """
import numba, sys
from canfield_train.cli.terminal import notices
sys.stderr = sys.stdout
with notices():
    numba.njit(lambda: 0)()
"""
    assert run_python(code).startswith("Compiling.")


def test_evaluate_compares_the_quick_agents_with_random(canfield):
    status, out, err = canfield("evaluate", "--deals", 200)
    assert (status, err) == (0, "")
    names = [line.split()[0] for line in out.splitlines() if "%" in line.partition("  ")[2]]
    assert names == ["random", "greedy", "ppo", "greedy", "ppo"]
    assert "difference from random" in out


def test_evaluate_json_and_csv_agree_with_the_library(canfield):
    flags = "--rules casino --draw 1 --passes 2 --deals 50 --first 7 --seed 3".split()  # noqa: SIM905
    report = json.loads(
        canfield("evaluate", "random", "greedy", *flags, "--json", "--csv", "a.csv").out
    )
    rules = canfield_env.Rules.preset("casino", draw=1, passes=2)
    results = evaluate("random", rules, range(7, 57), seed=3)
    assert report["rules"] == rules.to_dict()
    assert report["agents"][0]["mean_money"] == results.money.mean()
    with open("a.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["agent"] for row in rows] == ["random"] * 50 + ["greedy"] * 50
    assert [(int(row["deal"]), int(row["foundation_cards"])) for row in rows[:50]] == list(
        zip(range(7, 57), results.foundation_cards, strict=True)
    )


def test_ceiling_gives_the_share_of_winnable_deals_and_the_oracle_is_labelled(canfield):
    flags = ("greedy", "oracle:max_nodes=1000", "--deals", 60, "--ceiling", "--max-nodes", 1000)
    report = json.loads(canfield("evaluate", *flags, "--json").out)
    greedy, oracle = report["agents"]
    assert (oracle["fair"], oracle["winnable_won"]) == (False, 1)
    assert greedy["winnable_won"] == greedy["wins"] / report["ceiling"]["winnable"]
    assert canfield("evaluate", *flags, "--plot", "a.svg").out.count("(sees all cards)") == 4
    assert "sees all cards" in Path("a.svg").read_text()


@pytest.mark.library
def test_names_stay_plain_text(canfield):
    name = "=1+[bold]$\\frac$:smile:\x1b.npz"
    Path(name).write_bytes((ROOT / "agents/canfield_agents/weights/classic.npz").read_bytes())
    status, out, _ = canfield("evaluate", name, "--deals", 3, "--csv", "a.csv", "--plot", "a.png")
    shown = name.replace("\x1b", "\\x1b")
    assert (status, Image.open("a.png").format) == (0, "PNG")
    assert shown in out
    assert Path("a.csv").read_text().splitlines()[1].startswith(f"'{shown},")


def test_solve_reports_verdicts_and_saves_a_curriculum(canfield):
    Path("in.txt").write_text(f"{Deal.from_number(0)}\n" + "\n".join(map(str, range(1, 40))))
    flags = ("--max-nodes", 2000, "--json", "--moves", "--save-winnable", "out.txt")
    report = json.loads(canfield("solve", "--deal-file", "in.txt", *flags, "--workers", 1).out)
    expected = [solve(number, max_nodes=2000) for number in range(40)]
    assert [(r["verdict"], tuple(r["moves"]), r["nodes"]) for r in report["results"]] == [
        (each.verdict, each.moves, each.nodes) for each in expected
    ]
    winnable = [Deal.from_number(n) for n in range(40) if expected[n].verdict == "winnable"]
    assert list(read_deals("out.txt")) == winnable
    summary = report["summary"]
    low, high = summary["winnable_ci"]
    assert low < len(winnable) / 40 < (len(winnable) + summary["unknown"]) / 40 < high


def test_watch_names_every_move_and_ends_as_evaluate_does(canfield):
    out = canfield("watch", "random", "--deal", 5).out
    cards = evaluate("random", deals=[5]).foundation_cards[0]
    (record,) = play_games("random", deals=[5])
    assert f"\n{len(record.actions)}. " in out
    assert out.count("played by") == 1 + len(record.actions)
    assert f": {cards}/52 up" in out.splitlines()[-1]


@pytest.mark.library
def test_watch_writes_a_small_gif(canfield):
    assert canfield("watch", "greedy", "--deal", 5, "--gif", "a.gif").status == 0
    moves = canfield("watch", "greedy", "--deal", 5).out.count("played by")
    assert Image.open("a.gif").n_frames == moves
    assert Path("a.gif").stat().st_size < 2_000_000


NUMBERS = {
    "evaluate": "--deals --first --seed --max-nodes --workers --draw --passes --deal",
    "solve": "--deals --first --max-nodes --workers --deal",
    "watch random": "--deal --delay --seed",
    "play": "--deal --draw",
    "train": "--steps --minutes --seed --num-envs --learning-rate --policy-layers --threads",
    "sweep --config x": "--workers",
}
WRONG_NUMBERS = [
    (*command.split(), flag, *value)
    for command, flags in NUMBERS.items()
    for flag in flags.split()
    for value in ([""], ["-1"], ["x"], ["nan"], ["1e999"], ["9" * 30], [])
]


@pytest.mark.library
def test_wrong_number_gets_one_line_that_names_its_flag(canfield):
    for arguments in WRONG_NUMBERS:
        status, out, err = canfield(*arguments)
        flag = [word for word in arguments if word.startswith("--")][-1][2:]
        assert (status, out, err.count("\n")) == (2, "", 1), arguments
        assert flag in err.replace("_", "-"), arguments
    assert not os.listdir()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("dance", "No such command"),
        ("evaluate --colour", "No such option"),
        ("evaluate --rules vegas", "'vegas' is not one of"),
        ("evaluate nobody --csv a.csv", "no agent or file"),
        ("evaluate --deal 1 --deals 2", "only one of"),
        (f"evaluate --deals 2 --first {2**63 - 1}", "deal number"),
        ("evaluate --deal-file absent", "absent: No such file"),
        ("evaluate --deal-file .", "Is a directory"),
        ("evaluate search --csv absent/a.csv", "absent/a.csv: No such file"),
        ("evaluate search --csv .", "Is a directory"),
        ("evaluate search --csv=", "path is empty"),
        ("evaluate search --plot a.txt", ".png, .svg, .pdf"),
        ("evaluate --workers 2 --ray auto", "not both"),
        ("solve --deals 1e8 --save-winnable absent/a", "absent/a: No such file"),
        ("solve --deal AS,2S", "52 cards, not 2"),
        ("evaluate search --games j --out j", "--games names j, which the job needs"),
        ("evaluate search --csv j --out j/k", "--csv names j, which the job needs"),
        ("puzzles --out j --job j", "--out names j, which the job needs"),
        ("evaluate search --csv a --games a", "--csv and --games both need a"),
        ("evaluate --games-at-once 0", "games-at-once"),
        ("watch", "Missing argument"),
        ("watch search --gif absent/a.gif", "No such file"),
        ("train --config absent", "absent: No such file"),
        ("train --deal-file absent --out a", "absent: No such file"),
        ("train --steps 5 --minutes 5", "not both"),
        ("train --out /dev/null/run", "Not a directory"),
        ("train --resume .", "not a run folder"),
        ("train --resume . --seed 1", "takes no --seed"),
        ("sweep", "Missing option"),
    ],
)
def test_mistake_gets_one_line_and_leaves_no_file(canfield, command, cause):
    status, out, err = canfield(*command.split())
    assert (status, out, err.count("\n"), os.listdir()) == (2, "", 1, [])
    assert cause in err


def test_missing_extra_names_the_install_line(canfield, monkeypatch):
    monkeypatch.setattr(checks, "find_spec", lambda module: None)
    assert 'pip install ".[train]"' in canfield("train").err


def test_csv_to_standard_output_keeps_what_is_there(tmp_path):
    with open(tmp_path / "log", "a") as log:
        print("earlier", file=log, flush=True)
        flags = ("random", "--deals", "2", "--csv", "/dev/stdout")
        subprocess.run([*CANFIELD, "evaluate", *flags], stdout=log, check=True)
    text = (tmp_path / "log").read_text()
    assert text.startswith("earlier\nagent,fair")
    assert "95% intervals" in text


def test_closed_pipe_ends_quietly():
    command = [*CANFIELD, "solve", "--deals", "300", "--max-nodes", "100", "--moves"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "stop"), [("1", signal.SIGINT), ("2", signal.SIGINT), ("2", signal.SIGTERM)]
)
def test_ctrl_c_stops_all_workers_and_keeps_the_old_file(tmp_path, workers, stop):
    (tmp_path / "out.txt").write_text("old")
    command = [
        *CANFIELD,
        "solve",
        "--deals",
        "1e6",
        "--workers",
        workers,
        "--save-winnable",
        "out.txt",
        *("--out", "job", "--max-nodes", "1000"),
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=hearing_ctrl_c,
    ) as process:
        wait_until(lambda: blocks_kept(tmp_path / "job"), process)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        said = process.communicate(timeout=60)[1]  # returns once no worker holds the pipe
    assert (process.returncode, said.splitlines()[-1]) == (130, "canfield: interrupted")
    assert "Traceback" not in said
    shutil.rmtree(tmp_path / "job")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
@pytest.mark.library
def test_workers_need_no_other_program(tmp_path):
    command = [*CANFIELD, "evaluate", "random", "--deals", "3000", "--workers", "all"]
    environment = {**os.environ, "PATH": str(tmp_path)}  # so there is no pgrep
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    assert "3,000 deals" in done.stdout


def test_log_of_progress_never_ends_on_a_share(canfield, monkeypatch):
    monkeypatch.setattr(terminal, "_LOG_SECONDS", 0)
    lines = canfield("evaluate", "random", "--deals", 2048).err.splitlines()
    assert lines[0] == "random: 50%"
    assert lines[-1].startswith("random: ended after")
