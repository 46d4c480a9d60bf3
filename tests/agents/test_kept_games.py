"""Kept games count only for an agent that is known to be theirs, and no game is lost unasked."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import compare, evaluate, load, play_games, read_games, write_games
from canfield_agents.players.weights import Weights
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from tests.helpers import DATA, run_python

DEALS = range(40)


@pytest.fixture(autouse=True)
def folder(canfield, monkeypatch):
    monkeypatch.setattr("canfield_agents.evaluation.resuming._SAMPLE_SECONDS", 0)  # so 16 games
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in ("talkers", "helper"):
        sys.modules.pop(name, None)


class Model:
    def __init__(self, place):
        self.weights = np.array([place])

    def __call__(self, text):
        return text.splitlines()[-1].removeprefix("Legal moves: ").split("; ")[self.weights[0]]


class LM:
    def __init__(self, model):
        self.model = model

    def reply(self, text):
        return self.model(text)


class Travelling(LM):
    def __getstate__(self):
        return {}


def in_a_closure(model):
    return LM(lambda text: model(text))


def in_its_class(model):
    return type("LM", (LM,), {"model": model, "__init__": lambda _: None})()


def in_a_global(model):
    namespace = {"__name__": "__main__", "model": model}
    exec("def ask(text): return model(text)", namespace)
    return LM(namespace["ask"])


def in_torch(model):
    torch = pytest.importorskip("torch")
    model.weights = torch.nn.Parameter(torch.tensor(model.weights), requires_grad=False)
    return LM(model)


@pytest.mark.parametrize(
    "make", [LM, Travelling, in_a_closure, in_its_class, in_a_global, in_torch]
)
def test_agent_in_words_is_not_given_the_games_of_another_model(make):
    first = evaluate(make(Model(-1)), deals=[1], out="job")
    assert evaluate(make(Model(-1)), deals=[1], out="job").seconds == first.seconds
    with pytest.raises(ValueError, match="has changed since in its attributes or its code"):
        evaluate(make(Model(0)), deals=[1], out="job")
    assert evaluate(make(Model(0)), deals=[1], out="job", allow_changed=True).mixed


def test_agent_in_words_that_cannot_be_told_is_warned_at_the_start_and_then_refused():
    agent = LM(Model(-1))
    agent.connection = (each for each in ())
    with pytest.warns(UserWarning, match="will not be able to go on.*generator.*model_options"):
        evaluate(agent, deals=[1], out="job")
    with pytest.raises(ValueError, match="cannot be told from another agent"):
        evaluate(agent, deals=[1], out="job")
    del agent.connection
    with pytest.raises(ValueError, match="has changed since"):
        evaluate(agent, deals=[1], out="job")


def note_block(seeds):
    with open("played", "a") as file:
        file.write("x" * len(seeds))


def games_played():
    count = len(Path("played").read_text())
    Path("played").write_text("")
    return count


class Slipping:
    """Plays the last legal action. On the deals that it slips on, it only draws."""

    games_at_once = 10

    def __init__(self, slips=(), **members):
        self.slips = DealList.of(list(slips) or [10**6]).seeds(0)
        vars(self).update(members)

    def reset(self, seeds):
        note_block(seeds)
        self.is_slipping = np.isin(seeds, self.slips)

    def act(self, observations, masks):
        return np.where(self.is_slipping, masks.argmax(1), 26 - masks[:, ::-1].argmax(1))


@pytest.mark.parametrize("members", [{}, {"connection": (each for each in ())}])
def test_change_that_shows_in_one_game_outside_the_sample_is_found(members):
    evaluate(Slipping([19], **members), deals=DEALS, out="job")
    with pytest.raises(ValueError, match="plays some of the kept games otherwise"):
        evaluate(Slipping(**members), deals=DEALS, out="job")


def test_agent_plays_all_its_kept_games_again_unless_it_is_the_same():
    first = evaluate(Slipping(), deals=DEALS, out="job")
    played = [games_played()]
    for agent in (Slipping(), Slipping(note="new"), Slipping(note="new")):
        again = evaluate(agent, deals=DEALS, out="job")
        assert (again.seconds, again.mixed) == (first.seconds, False)
        played.append(games_played())
    assert played == [40, 16, 40, 16]


def test_first_agent_does_not_inherit_the_games_that_a_second_added():
    evaluate(Slipping(), deals=range(10), out="job")
    evaluate(Slipping([19]), deals=DEALS, out="job")
    with pytest.raises(ValueError, match="plays some of the kept games otherwise"):
        evaluate(Slipping(), deals=DEALS, out="job")


def test_factory_that_gives_two_agents_does_not_give_both_the_games_of_one():
    Path("helper.py").write_text(
        "import itertools\n"
        "numbers = itertools.count()\n"
        "class Agent:\n"
        "    def __init__(self, rules): self.number = next(numbers)\n"
        "    def act(self, _, masks): return masks.argmax(1)\n"
    )
    with pytest.raises(ValueError, match="two of these agents are helper:Agent"):
        evaluate(["helper:Agent"] * 2, deals=[1], out="job")
    assert len(evaluate(["random"] * 2, deals=[1], out="job").seeds) == 2


def save_run(bias):
    Path("run").mkdir(exist_ok=True)
    arrays = {"weight0": np.zeros((27, 328), "f"), "bias0": np.array(bias, "f")}
    Weights(arrays, "features", Rules()).save("run/weights.npz")


def replays_all(caplog, *agents, **keywords):
    caplog.clear()
    with caplog.at_level("INFO", "canfield_agents"):
        compare(agents, deals=[1], out="job", **keywords)
    return "all of its kept games" in caplog.text


def test_weights_are_known_by_their_digest_and_built_ins_by_their_release(caplog, monkeypatch):
    save_run(range(27))
    agents = "run", "random", "search:budget=1,nodes=1"
    assert [replays_all(caplog, *agents) for _ in range(2)] == [False, False]
    save_run(range(1, 28))
    assert replays_all(caplog, "run")
    monkeypatch.setattr("canfield_env.__version__", "99.0.0")
    assert replays_all(caplog, "random")


def test_search_is_known_by_the_weights_that_guide_it(caplog):
    shutil.copytree(DATA / "release-2.0" / "cards-run", "run")
    name = "search:guided=run,budget=1,nodes=1,depth=1"
    assert [replays_all(caplog, name, games="games") for _ in range(2)] == [False, False]
    with pytest.raises(FileExistsError, match="the games of 'search:guided=run"):
        evaluate("greedy", deals=[1], games="games")
    weights = Weights.load("run/weights.npz")
    weights.arrays["score.weight"][...] *= 1.0001
    weights.save("run/weights.npz")
    assert replays_all(caplog, name)


SCRIPT = """
import abc, dataclasses, enum, functools, logging, threading, warnings
from canfield_agents import evaluate
warnings.simplefilter("error")
log = logging.getLogger("mine")
Mood = enum.Enum("Mood", "calm rash")
@functools.cache
def place():
    import helper
    return helper.PLACE
@dataclasses.dataclass
class Talker(abc.ABC):
    words: set = dataclasses.field(default_factory=lambda: set("abcdefgh"))
    mood: Mood = Mood.calm
    _original_object_hash: int = dataclasses.field(default_factory=lambda: hash("salted"))
    lock = threading.Lock()
    @property
    def name(self):
        return "talker"
    def reply(self, text):
        log.debug(text)
        return text.splitlines()[-1].removeprefix("Legal moves: ").split("; ")[place()]
try:
    print(evaluate(Talker(), deals=[1], out="job").seconds)
except ValueError as error:
    print(error)
"""


@pytest.mark.slow
def test_scripts_agent_is_known_in_another_process_until_what_it_imports_changes(tmp_path):
    Path("helper.py").write_text("PLACE = -1")
    first, again = (run_python("\n" * lines + SCRIPT, cwd=tmp_path) for lines in (0, 3))
    assert float(again) == float(first)
    Path("helper.py").write_text("PLACE = 0")
    assert "has changed since in helper" in run_python(SCRIPT, cwd=tmp_path)


@pytest.fixture
def job_of_2_0():
    shutil.copytree(DATA / "release-2.0" / "words", ".", dirs_exist_ok=True)


def test_agent_in_words_of_2_0_is_judged_by_what_that_noted(job_of_2_0):
    Path("word.txt").write_text("rash")
    with pytest.raises(ValueError, match="has changed since in its attributes"):
        evaluate("talkers:Plain", deals=[1], out="job")
    Path("word.txt").write_text("careful")
    assert evaluate("talkers:Plain", deals=[1], out="job").seconds == 0.032824481000091055
    assert not evaluate("talkers:Plain", deals=[1, 1], out="job").mixed


def test_job_of_2_0_grows_only_marked_if_its_replies_now_mean_other_moves(job_of_2_0):
    kept = evaluate("talkers:Fancy", deals=[1], out="job")
    assert (kept.talk["unreadable"], kept.mixed) == (3, False)
    with pytest.raises(ValueError, match="replies that this release reads otherwise"):
        evaluate("talkers:Fancy", deals=[1, 2], out="job")


def test_job_of_format_4_goes_on():
    job = shutil.copytree(DATA / "release-3.0" / "job", "job")
    kept = evaluate("greedy", deals=range(6), out=job)
    assert kept.foundation_cards.tolist() == [5, 1, 25, 8, 11, 5]
    assert kept.seconds == 0.03148353499989298  # so these are the stored games


@pytest.mark.parametrize("job", [(), ("--out", "job")])
def test_games_of_a_run_are_not_replaced_unasked(canfield, job):
    flags = "--deals", 3, "--games", "games", *job
    save_run(range(27))
    assert canfield("evaluate", "run", *flags).status == 0
    before = Path("games").read_text()
    save_run(range(27, 0, -1))
    assert "holds the games of 'run'" in canfield("evaluate", "greedy", *flags).err
    assert canfield("evaluate", "run", *flags).status == 2
    with pytest.raises(FileExistsError, match="the games of 'run'"):
        write_games("games", play_games("greedy", deals=[1]))
    assert Path("games").read_text() == before
    assert canfield("evaluate", "greedy", *flags, "--overwrite").status == 0


def test_job_replaces_the_records_that_it_wrote_and_no_other_job_does():
    for deals in ([1], [1, 1]):
        compare([LM(Model(-1)), Slipping()], deals=deals, out="job", games="games")
    assert [each.agent for each in read_games("games")] == ["LM"] * 2 + ["Slipping"] * 2
    evaluate("greedy", deals=[1], out="other")
    for out in ("other", "new"):
        with pytest.raises(FileExistsError, match="the replies of 'LM'"):
            evaluate(LM(Model(-1)), deals=[1], out=out, games="games")
    assert not Path("new").exists()


def test_agent_with_a_built_in_agents_name_does_not_pass_for_it():
    save_run(range(27))
    for number, agent in enumerate([Slipping(), load("run")]):
        compare({"ppo": agent}, deals=[1], games=f"{number}")
        write_games(f"copy-{number}", read_games(f"{number}"))
        with pytest.raises(FileExistsError, match="the games of 'ppo'"):
            evaluate("greedy", deals=[1], games=f"copy-{number}")
    for _ in range(2):
        evaluate(load("greedy"), deals=[1], games="games")
    assert not next(read_games("games")).custom
