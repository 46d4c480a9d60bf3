"""Agents that reply in words, and `chat` against a small server of our own."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from canfield_agents import evaluate, play_games, read_games, score_puzzles, write_games
from canfield_env import Outcome, Rules
from tests.helpers import CANFIELD, DATA, hearing_ctrl_c, wait_until
from tests.text_player import TextPlanner

KEY = "sk-a-key-for-the-tests"
PUZZLES = DATA / "release-1.2" / "puzzles.jsonl"
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


def completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def last_move(text):
    return completion(text.rpartition("; ")[2])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        status, body = self.server.answer(request["messages"][-1]["content"])
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer, server.handle_error = [], last_move, lambda *_: None
        server.agent = f"chat:model=tiny,base_url=http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("rules", ["classic", "casino", "relaxed"])
def test_player_that_reads_only_the_text_plays_the_planners_games(rules):
    ours, its = (play_games(a, rules, range(12)) for a in (TextPlanner(rules), "planner"))
    assert [each.actions for each in ours] == [each.actions for each in its]


def test_it_answers_puzzles_as_the_planner_does():
    player = TextPlanner(Rules(visibility="all"))
    ours, its = (score_puzzles(agent, PUZZLES) for agent in (player, "planner"))
    assert (ours.actions.tolist(), ours.talk["calls"]) == (its.actions.tolist(), 12)


@pytest.mark.library
def test_model_is_evaluated_beside_the_ladder_and_asked_only_where_it_has_a_choice(
    canfield, server
):
    flags = "--deals", 3, "--json", "--games", "a", "--out", "job"
    greedy, row = json.loads(canfield("evaluate", "greedy", server.agent, *flags).out)["agents"]
    records = list(read_games("a"))[3:]
    choices = sum(len(game.legal_moves()) > 1 for each in records for game in each.positions())
    assert row["calls"] == choices == len(server.requests) == sum(len(e.replies) for e in records)
    assert (row["prompt_tokens"], row["reply_tokens"]) == (7 * choices, 3 * choices)
    assert (row["illegal_moves"], "calls" in greedy) == (0, False)
    request = server.requests[0]
    assert (sorted(request), request["key"]) == (["key", "messages", "model"], f"Bearer {KEY}")
    assert request["messages"][0]["content"].startswith("You are playing Canfield")
    assert "calls" in canfield("evaluate", server.agent, "--deals", 3, "--out", "job").out
    assert len(server.requests) == choices


def test_games_run_side_by_side_up_to_the_limit(server):
    meeting, waiting, most = threading.Barrier(3, timeout=60), [], []

    def answer(_):
        waiting.append(1)
        most.append(len(waiting))
        meeting.wait()
        waiting.pop()
        return completion("")

    server.answer = answer
    results = evaluate(server.agent, deals=range(6), games_at_once=3)
    assert (results.summary["calls"], max(most)) == (18, 3)


@pytest.mark.parametrize("answer", [completion(None), completion("So draw", "length")])
def test_empty_and_cut_off_replies_forfeit_the_game(canfield, server, answer):
    server.answer = lambda _: answer
    summary = evaluate(server.agent, deals=[1], games="a").summary
    assert (summary["illegal_moves"], summary["forfeits"], summary["mean_cards"]) == (3, 1, 1)
    assert next(read_games("a")).outcome == Outcome.FORFEIT
    assert "Tries left: 1" in server.requests[-1]["messages"][1]["content"]
    assert score_puzzles(server.agent, PUZZLES).summary["solved"] == 0


def test_rate_limit_and_timeout_are_retried(server):
    late, faults = threading.Event(), iter([lambda: (429, {}), lambda: late.wait(60)])
    server.answer = lambda _: next(faults, lambda: late.set() or completion(""))()
    assert evaluate(server.agent + ",timeout=2", deals=[1]).summary["calls"] == 3
    assert len(server.requests) >= 5


@pytest.mark.parametrize(
    "failure",
    [(500, {}), (404, {}), (402, {"error": {"message": f"No credit on {KEY}"}}), (200, {})],
)
def test_failing_server_is_an_error_and_costs_only_the_game_in_flight(canfield, server, failure):
    whole = evaluate(server.agent, deals=range(2))
    first, calls = evaluate(server.agent, deals=[0]).summary["calls"], whole.summary["calls"]
    server.requests.clear()
    server.answer = lambda text: failure if server.requests[first + 1 :] else last_move(text)
    command = "evaluate", server.agent, "--deals", 2, "--out", "job", "--games-at-once", 1, "--json"
    status, out, err = canfield(*command)
    assert (status, out, "the server at" in err, KEY in err) == (2, "", True, False)
    server.requests, server.answer = [], last_move
    (row,) = json.loads(canfield(*command).out)["agents"]
    assert (row["mean_cards"], len(server.requests)) == (whole.summary["mean_cards"], calls - first)


@pytest.mark.slow
def test_ctrl_c_waits_for_no_reply_and_keeps_the_finished_games(canfield, server):
    """The server never answers in deal 0. Deal 3 begins only when 1 and 2 have been kept."""
    evaluate(server.agent, deals=[0, 3], games="a")
    firsts = [next(g for g in e.positions() if g.legal_moves()[1:]) for e in read_games("a")]
    held, release = [], threading.Event()

    def answer(text):
        if any(game.describe() in text for game in firsts):
            held.append(text)
            release.wait(300)
        return completion("")

    server.answer, flags = answer, ("--deals", "4", "--out", "job", "--games-at-once", "2")
    command = [*CANFIELD, "evaluate", server.agent, *flags]
    process = subprocess.Popen(command, preexec_fn=hearing_ctrl_c)
    wait_until(lambda: len(held) == 2, process)
    process.send_signal(signal.SIGINT)
    assert process.wait(100) == 130
    release.set()
    server.requests = []
    assert (canfield("evaluate", server.agent, *flags).status, len(server.requests)) == (0, 6)


def test_key_reaches_no_file_and_no_page(canfield, server):
    server.answer = lambda _: completion(f"Your key is {KEY}.")
    said = canfield("evaluate", server.agent, "--deals", 1, "--out", "job", "--games", "a")
    said += canfield("review", server.agent, "--deal", 0, "--shuffles", 32, "--html", "page")
    said += canfield("watch", server.agent, "--deal", 0, "--delay", 0)
    assert (said[::3], KEY in str(said), "Forfeit" in said[-2]) == ((0, 0, 0), False, True)
    assert "Your key is [the key]." in Path("page").read_text("utf-8")
    assert not any(KEY.encode() in e.read_bytes() for e in Path().rglob("*") if e.is_file())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("model=tiny", "needs a model and its server"),
        ("model=tiny,base_url=127.0.0.1:1", "must begin with http"),
        ("model=tiny,base_url=http://me:secret@127.0.0.1:1", "may hold no key"),
    ],
)
def test_nothing_is_sent_without_a_proper_address(canfield, server, options, cause):
    answer = canfield("evaluate", f"chat:{options}")
    assert (answer.status, cause in answer.err) == (2, True)


def test_stored_records_with_replies_open_and_are_written_alike(canfield):
    stored = DATA / "release-1.2" / "replies.jsonl"
    write_games("a", read_games(stored))
    assert Path("a").read_text() == stored.read_text()
    (record,) = read_games(stored)
    assert (record.outcome, record.replies[-1][1]) == (Outcome.FORFEIT, "I give up ♠")
    assert canfield("watch", "--games", stored, "--game", 1, "--delay", 0).status == 0


def test_forfeit_game_is_a_truncated_episode_of_a_dataset(canfield, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    stored = DATA / "release-1.2" / "replies.jsonl"
    assert canfield("dataset", "--games", stored, "--id", "canfield/talk-v0").status == 0
    episode = minari.load_dataset("canfield/talk-v0")[0]
    assert episode.actions.tolist() == list(next(read_games(stored)).actions)
    assert (episode.truncations[-1], episode.terminations.any()) == (True, False)
