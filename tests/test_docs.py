"""The manual's code and the examples, run as they are written."""

import re
import runpy
import shlex
import sys

import pytest

from canfield_train.cli import _canfield
from canfield_train.runs.config import read_config
from canfield_train.settings import KEYS
from canfield_train.sweeps.plan import Plan
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_in_the_manual_runs(page, tmp_path, monkeypatch, capsys):
    """A comment after `print` holds the output, which must appear."""
    monkeypatch.chdir(tmp_path)
    code = "".join(blocks(page, "python"))
    exec(compile(code, page.name, "exec"), {})
    lines = capsys.readouterr().out.splitlines()
    assert lines
    for claimed in re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE):
        assert claimed in lines


def test_commands_and_settings_in_the_manual_parse(tmp_path):
    commands = [
        line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()
    ]
    parsed = [shlex.split(line, comments=True) for line in commands if line.startswith("canfield ")]
    for _, name, *arguments in parsed:
        _canfield.get_command(None, name).make_context(name, arguments)
    assert len(parsed) > 15
    for block in blocks(ROOT / "docs" / "training.md", "toml"):
        (tmp_path / "a.toml").write_text(block)
        Plan.parse(*read_config(tmp_path / "a.toml"))


def test_manual_lists_every_setting():
    page = (ROOT / "docs" / "training.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []


def test_benchmarks_tables_are_those_of_the_shipped_entries():
    made = runpy.run_path(str(ROOT / "docs" / "make_benchmark.py"))["page"]()
    assert made == (ROOT / "docs" / "benchmark.md").read_text()


@pages
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("examples/stock_maskable_ppo.py 512", r"After 512 steps: \d+\.\d% won"),
        ("examples/vector_loop.py", r"1024 games: 0\.\d% won, [67]\.\d\d cards"),
        ("examples/own_agent.py", r"ppo: 2\d\.\d% won; mine is -\d"),
        ("examples/own_network.py 16384", r"runs.*: \d+\.\d% won\ngreedy"),
        ("examples/taught_network.py 65536", r"taught.npz: (1\d|[89])\.\d% won"),
        ("examples/remembering_agent.py 20", r"remembering( on 20 .*)\n<Results of planner\1"),
        ("examples/tree_search.py 100", r"It gets \+\d.* more cards"),
        ("examples/trainers/masked_ppo.py 16384", r"After 16,384 steps: \d+\.\d% won"),
        ("examples/planner.py", r"Deal 4: (won|stuck|stalled) with \d+ cards"),
        (
            "train/train_ppo.py --steps 2048 --num-envs 64 --test-deals 50",
            r"MaskablePPO: \d+\.\d% won",
        ),
    ],
)
def test_example_runs(command, expected, tmp_path, monkeypatch, capsys):
    script, *arguments = command.split()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend((ROOT / script).parent)
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.slow
def test_notebook_goes_from_training_to_a_picture_of_a_mistake(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "costliest_mistake.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    assert sum("text/html" in each.get("data", {}) for each in outputs) == 3
    assert re.match(r"It played .+, not .+, which cost [1-9]", outputs[-2].text)
    assert "image/png" in outputs[-1].data
