"""The manual's code and the examples, run as they are written."""

import re
import runpy
import shlex
import sys

import pytest

from canfield_train.cli import _canfield
from canfield_train.runs.config import read_config
from canfield_train.sweeps.sweep import Plan
from tests.agents.test_search import save_critic_alone
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {name: _canfield.get_command(None, name) for name in _canfield.list_commands(None)}
GREEDY_WINS = 4.1  # in percent; random play wins 0.5


def blocks(page, language):
    text = page.read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def quick_jax():
    """Optimising would be most of the time that the manual's JAX takes."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.usefixtures("quick_jax")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_in_the_manual_prints_what_its_comments_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "".join(blocks(page, "python"))
    exec(compile(code, page.name, "exec"), {})
    printed = iter(capsys.readouterr().out.splitlines())
    for claimed in re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE):
        assert claimed in printed  # which uses up the earlier lines, so the order counts


def test_commands_in_the_manual_parse_and_show_every_command():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    parsed = [shlex.split(line, comments=True) for line in lines if line.startswith("canfield ")]
    for _, name, *arguments in parsed:
        COMMANDS[name].make_context(name, arguments)
    assert {name for _, name, *_ in parsed} == COMMANDS.keys()


def test_flags_that_the_manual_mentions_exist():
    known = {"--help"}
    for command in COMMANDS.values():
        known |= {flag for each in command.params for flag in each.opts + each.secondary_opts}
    text = "".join(page.read_text("utf-8") for page in PAGES)
    spans = re.findall(r"`((?:--|canfield )[^`\n]*)`", text)
    mentioned = {flag for span in spans for flag in re.findall(r"--[\w-]+", span)}
    assert "--import" in mentioned
    assert mentioned - known == set()


def test_settings_files_in_the_manual_parse(tmp_path):
    texts = blocks(ROOT / "docs" / "training.md", "toml")
    assert texts
    for text in texts:
        (tmp_path / "a.toml").write_text(text)
        Plan.parse(*read_config(tmp_path / "a.toml"))


def test_benchmarks_tables_are_those_of_the_shipped_entries():
    made = runpy.run_path(str(ROOT / "docs" / "make_benchmark.py"))["page"]()
    assert made == (ROOT / "docs" / "benchmark.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_its_heading(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Runs a script as its reader would, and gives the match of a pattern in its output."""

    def run(command, pattern):
        script, *arguments = command.split()
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend((ROOT / script).parent)
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        printed = capsys.readouterr().out
        match = re.search(pattern, printed)
        assert match, printed
        return match

    return run


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("examples/vector_loop.py", r"1024 games: 0\.[1-9]% won, [67]\.\d\d cards"),
        ("examples/own_agent.py", r"Beside look first, ppo is clearly better in wins"),
        ("examples/remembering_agent.py 20", r"remembering( on 20 .*)\n<Results of planner\1"),
        ("examples/planner.py", r"Deal \d: won with 52 cards"),
    ],
)
def test_example_plays_as_well_as_it_should(run_example, command, expected):
    run_example(command, expected)


def test_tree_search_beats_its_network(run_example, tmp_path):
    save_critic_alone(tmp_path / "critic.npz")
    run_example("examples/tree_search.py 20 critic.npz", r"It gets \+\d.* more cards")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name", "times_greedy"),
    [
        ("examples/stock_maskable_ppo.py 2048", "steps", 0.6),
        ("examples/own_network.py 131072", r"runs\S+", 0.6),
        ("examples/taught_network.py 65536", "taught.npz", 1.8),
        ("examples/trainers/masked_ppo.py 32768", "steps", 0.6),
        ("train/train_ppo.py --steps 16384 --num-envs 128 --test-deals 500", "MaskablePPO", 0.6),
    ],
)
def test_example_learns_to_win_far_more_than_random_play(run_example, command, name, times_greedy):
    won = run_example(command, rf"{name}: ([\d.]+)% won")[1]
    assert float(won) > times_greedy * GREEDY_WINS
