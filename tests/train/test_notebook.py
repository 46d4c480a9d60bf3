"""The example notebook, run as a reader would run it."""

import re

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_notebook_trains_compares_plots_watches_and_finds_the_costliest_mistake(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "costliest_mistake.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    _, table, curves, game, review, _, mistake = (
        cell.outputs for cell in notebook.cells if cell.cell_type == "code"
    )
    verdict = re.search(r"Beside random:actions=cards, (?!greedy).*", table[-1].data["text/html"])[
        0
    ]
    assert re.search(r"is clearly better in (wins and in )?cards", verdict)
    assert "data:image/png" in table[-1].data["text/html"]
    assert ["image/png" in each.get("data", {}) for each in curves] == [True]
    assert "data:image/gif" in game[-1].data["text/html"]
    assert "cards less luck" in review[-1].data["text/html"]
    assert re.match(r"It played .+, not .+, which cost [1-9]", mistake[0].text)
    assert "image/png" in mistake[1].data
