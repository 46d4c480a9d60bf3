"""The games that every processor must play alike. `.ci/processors` runs them for others."""

import json

import pytest

from tests import golden_games

pytestmark = pytest.mark.processor


def test_solver_and_players_do_as_recorded():
    assert golden_games.improvable() == json.loads(golden_games.RECORDED.read_text())


def test_no_verdict_is_the_opposite_of_solvitaires():
    assert golden_games.wrong_verdicts() == []
