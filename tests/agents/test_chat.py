"""Agents that reply in words, and `chat` against a small server of our own."""

import contextlib
import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from canfield_agents import evaluate, load, play_games, read_games, score_puzzles, write_games
from canfield_env import Outcome, Rules
from tests.helpers import CANFIELD, DATA, hearing_ctrl_c, wait_until
from tests.text_player import TextPlanner

KEY, OPENAI_KEY = "sk-a-key-for-the-tests", "sk-a-made-up-key-of-openai"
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
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        status, body = self.server.answer(request["messages"][-1]["content"])
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 307:
            self.send_header("Location", body)
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.headers = [], []
        server.answer, server.handle_error = last_move, lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.keyless = f"chat:model=tiny,base_url={server.url}"
        server.agent = f"{server.keyless},api_key_env=TINY_KEY"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("TINY_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with serving() as server:
        yield server


@pytest.mark.parametrize("rules", ["classic", "casino", "relaxed"])
def test_player_that_reads_only_the_text_plays_the_planners_games(rules):
    ours, its = (play_games(a, rules, range(6)) for a in (TextPlanner(rules), "planner"))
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
    assert sorted(request) == ["messages", "model"]
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert request["messages"][0]["content"].startswith("You are playing Canfield")
    assert "calls" in canfield("evaluate", server.agent, "--deals", 3, "--out", "job").out
    assert len(server.requests) == choices


def test_model_that_names_cards_leaves_records_of_the_usual_moves(canfield, server):
    status, *_ = canfield("evaluate", f"{server.agent},actions=cards", "--deals", 3, "--games", "a")
    records = list(read_games("a"))
    assert (status, sum(len(each.replies) for each in records)) == (0, len(server.requests))
    assert all(len(each.actions) > len(each.replies) for each in records)
    assert all(list(each.positions())[-1].is_over for each in records)
    system, user = (each["content"] for each in server.requests[0]["messages"])
    assert ("\\boxed{look}" in system, "draw" in user) == (True, False)


def test_job_asks_again_only_if_what_reaches_the_model_has_changed(server, tmp_path):
    def calls(options, system="one"):
        server.requests.clear()
        agent = f"{server.keyless},system={tmp_path / system},{options}"
        evaluate(agent, deals=[1], out=tmp_path / "job")
        return len(server.requests)

    server.answer = lambda _: completion("")
    for name in ("one", "same"):
        (tmp_path / name).write_text("Play well")
    assert calls("seed=1,top_k=2") == 3
    assert calls("top_k=2,seed=1,timeout=9,retries=0,api_key_env=TINY_KEY", "same") == 0
    assert calls("seed=2,top_k=2") == 3
    (tmp_path / "one").write_text("Play better")
    assert calls("seed=1,top_k=2") == 3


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


@pytest.mark.parametrize("answer", [completion(None), completion("\\boxed{draw}", "length")])
def test_empty_and_cut_off_replies_forfeit_the_game(canfield, server, answer):
    server.answer = lambda _: answer
    summary = evaluate(server.agent, deals=[1], games="a").summary
    assert (summary["illegal_moves"], summary["forfeits"], summary["mean_cards"]) == (3, 1, 1)
    assert next(read_games("a")).outcome == Outcome.FORFEIT
    assert "Tries left: 1" in server.requests[-1]["messages"][1]["content"]
    assert score_puzzles(server.agent, PUZZLES).summary["solved"] == 0


@pytest.mark.parametrize(
    "reason", ["stop", "eos", "eos_token", "stop_sequence", "end_turn", None, "model_length"]
)
def test_reply_is_played_only_if_the_model_ended_it(server, reason):
    server.answer = lambda _: completion("draw", reason)
    reply, is_cut_off = load(server.agent).reply("?"), reason == "model_length"
    assert (reply, reply.counts["cut_off"]) == ("draw", is_cut_off)
    assert reply.answer == ("" if is_cut_off else "draw")


def test_content_may_come_in_parts_of_which_some_are_thoughts(server):
    thoughts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "\\boxed{2c on 3h}"}]},
        {"type": "reasoning", "text": "\\boxed{2c on 3h}"},
    ]
    parts = [{"type": "text", "text": "\\boxed{dr"}, {"type": "text", "text": "aw}"}, *thoughts]
    server.answer = lambda _: completion(parts)
    assert load(server.agent).reply("?").answer == "\\boxed{draw}"


HALF = completion("\\boxed{draw}")[1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        *(
            (completion("\\boxed{draw}", reason)[1], f"ended with {reason}")
            for reason in (
                "content_filter",
                "insufficient_system_resource",
                "error",
                "abort",
                "new",
            )
        ),
        ({"error": {"message": "Upstream is down"}}, "Upstream is down"),
        (HALF | {"error": {"message": f"No credit on {KEY}"}}, r"No credit on \[the key\]"),
        ({"choices": [HALF["choices"][0] | {"error": "Lost"}]}, "Lost"),
        ({"choices": [{"finish_reason": "stop"}]}, "no message"),
        (completion(7)[1], "no chat completion"),
        ("<html>", "no chat completion"),
    ],
)
def test_failure_inside_a_status_200_is_retried_and_then_an_error(server, body, cause):
    answers, agent = iter([(200, body), completion("draw")]), load(server.agent, retries=1)
    server.answer = lambda _: next(answers, (200, body))
    assert agent.reply("?") == "draw"
    with pytest.raises(ConnectionError, match=cause):
        agent.reply("?")
    assert len(server.requests) == 4


def test_further_options_and_a_system_prompt_reach_the_model(server, tmp_path):
    (tmp_path / "prompt").write_text("Play well ♠\n", "utf-16")
    options = "max_completion_tokens=9,seed=0,top_k=5,temperature=0.5"
    load(f"{server.agent},{options}", system=tmp_path / "prompt").reply("?")
    messages = [{"role": "system", "content": "Play well ♠"}, {"role": "user", "content": "?"}]
    sent = {"max_completion_tokens": 9, "seed": 0, "top_k": 5, "temperature": 0.5}
    assert server.requests == [{"model": "tiny", "messages": messages} | sent]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ('kwargs={"enable_thinking":false}', {"kwargs": {"enable_thinking": False}}),
        (
            "kwargs={'a': true, 'b': [None, 1]},seed=1",
            {"kwargs": {"a": True, "b": [None, 1]}, "seed": 1},
        ),
        (
            r'stop=["]",",","a\/b=c"],user=don' + "'t",
            {"stop": ["]", ",", "a/b=c"], "user": "don't"},
        ),
        ('min_tokens=1,extra_body={"models":["a"]}', {"min_tokens": 1, "models": ["a"]}),
        ('top_p=null,user="null",stop="a,b"', {"user": "null", "stop": "a,b"}),
    ],
)
def test_options_in_json_reach_the_server_as_json(server, options, sent):
    load(f"{server.agent},{options}").reply("?")
    (request,) = server.requests
    assert request == {"model": "tiny", "messages": request["messages"]} | sent


@pytest.mark.parametrize(("timeout", "to_connect"), [(600, 5), (2, 2)])
def test_connecting_has_a_short_limit_of_its_own(server, monkeypatch, timeout, to_connect):
    def client(**keywords):
        raise InterruptedError(keywords["timeout"].connect, keywords["timeout"].read)

    monkeypatch.setattr("openai.OpenAI", client)
    with pytest.raises(InterruptedError) as raised:
        load("chat", model="tiny", base_url=f"{server.url}/mocked", timeout=timeout).reply("?")
    assert raised.value.args == (to_connect, timeout)


def test_rate_limit_and_timeout_are_retried(server):
    late, faults = threading.Event(), iter([lambda: (429, {}), lambda: late.wait(60)])
    server.answer = lambda _: next(faults, lambda: late.set() or completion(""))()
    assert evaluate(server.agent + ",timeout=1", deals=[1]).summary["calls"] == 3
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


@pytest.mark.parametrize("key", ["x", "hunter2", "boxed"])
def test_short_key_is_struck_out_too_and_changes_no_move(server, monkeypatch, key):
    monkeypatch.setenv("TINY_KEY", key)
    server.answer = lambda _: completion(f"Your key is {key}. \\boxed{{draw}}")
    (record,) = play_games(server.agent, deals=[1])
    assert {reply.partition(".")[0] for _, reply in record.replies} == {"Your key is [the key]"}
    assert record.outcome != Outcome.FORFEIT


def test_openais_variables_go_only_to_the_server_that_they_name(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: secret\nauthorization: Bearer secret")
    with serving() as named:
        monkeypatch.setenv("OPENAI_BASE_URL", named.url)
        for agent in (server.keyless, server.agent, "chat:model=tiny", named.keyless, named.agent):
            load(agent).reply("?")
        named.answer = lambda _: (307, f"{server.url}/chat/completions")
        load(named.agent).reply("?")
    keys = [each["Authorization"].split()[1] for each in named.headers + server.headers[:2]]
    assert keys == [OPENAI_KEY, OPENAI_KEY, KEY, KEY, "none", KEY]
    assert not any("secret" in str(each) for each in server.headers[:2])
    assert "Authorization" not in server.headers[2]


@pytest.mark.parametrize(
    ("base_url", "key"),
    [
        ("https://api.openai.com/v1", OPENAI_KEY),
        ("https://eu.api.openai.com:443/v1", OPENAI_KEY),
        ("http://api.openai.com/v1", "none"),
        ("https://api.openai.com:8443/v1", "none"),
        ("https://api.openai.com.example/v1", "none"),
        ("https://myapi.openai.com/v1", "none"),
        ("https://models.example/api.openai.com", "none"),
    ],
)
def test_openais_key_goes_to_its_own_host_alone(server, monkeypatch, base_url, key):
    """The client is a mock, so nothing is sent."""

    def client(**keywords):
        raise InterruptedError(keywords["api_key"])

    monkeypatch.setattr("openai.OpenAI", client)
    monkeypatch.setattr("openai.DefaultHttpxClient", dict)
    with pytest.raises(InterruptedError, match=f"^{key}$"):
        load("chat", model="tiny", base_url=base_url).reply("?")


def test_server_that_wants_a_key_is_answered_with_how_to_give_one(server):
    server.answer = lambda _: (401, {})
    with pytest.raises(ConnectionError, match="api_key_env=NAME"):
        load(server.keyless).reply("?")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "needs a model and its server"),
        ("base_url=127.0.0.1:{port}", "must begin with http"),
        ("base_url=http://me:secret@127.0.0.1:{port}", "may hold no key"),
        ("base_url=http://127.0.0.1:port", "base_url: Port"),
        ("base_url={url},api_key=secret", "api_key_env=NAME"),
        ("base_url={url},api_key_env=secret", "variable that is set"),
        ("base_url={url},system=nowhere", "path of a text file"),
        ("base_url={url},stream=true", "no option stream"),
        ("base_url={url},stop={{1}}", "sent as JSON"),
        ("base_url={url},kwargs={{secret:false}}", "shell"),
        ("base_url={url},stop=[1,2", "neither JSON nor"),
        ("base_url={url},temprature=0", "did you mean temperature"),
        ("base_url={url},memroy=false", "did you mean memory"),
        ("base_url={url},apikey=secret", "did you mean api_key"),
        ('base_url={url},extra_body={{"api_key":"secret"}}', "api_key_env=NAME"),
        ("base_url={url},extra_body=1", "JSON object"),
        ("base_url={url},actions=words", "piles, cards"),
    ],
)
def test_nothing_is_sent_with_bad_options(canfield, server, options, cause):
    options = options.format(url=server.url, port=server.server_port)
    status, _, err = canfield("evaluate", f"chat:model=tiny,{options}")
    assert (status, cause in err, "secret" in err, server.requests) == (2, True, False, [])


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
    flags = "--id", "canfield/talk-v0", "--allow-held-out"
    assert canfield("dataset", "--games", stored, *flags).status == 0
    episode = minari.load_dataset("canfield/talk-v0")[0]
    assert episode.actions.tolist() == list(next(read_games(stored)).actions)
    assert (episode.truncations[-1], episode.terminations.any()) == (True, False)
