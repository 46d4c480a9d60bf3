import io
import sys

import gymnasium
import numpy as np
import pytest

from canfield_env import CanfieldEnv, CanfieldVectorEnv, Game, Rules
from canfield_env.render import picture
from canfield_env.render.ansi import as_text
from canfield_env.render.scene import Scene
from tests.helpers import dealt, play, position


def scene(game, before=None):
    return Scene.of(game.observe(), game.rules, before)


def test_text_shows_the_table_with_its_true_base():
    game = dealt(base="9D", reserve="TD QC", columns="2H 3S 4D 5C", stock="2C 3C KH")
    before = play(game, "draw").observe()
    assert as_text(scene(play(game, "reserve to foundation"), before)).splitlines() == [
        "Base 9, pass 1: 2/52 up, 10 points, -$50",
        "",
        "stock    waste             foundations",
        "## (31)  K♥ (3)            --       --       10♦* (2) --",
        "",
        "reserve                    column 0 column 1 column 2 column 3",
        "Q♣ (12)                    2♥       3♠       4♦       5♣",
    ]


def test_text_uses_letters_where_the_terminal_has_no_unicode(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    text = as_text(scene(dealt(columns="2H")))
    assert text.isascii()
    assert "2H" in text


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_terminal_gets_colour_unless_no_color_is_set(monkeypatch, no_color, coloured):
    monkeypatch.setattr(
        sys, "stdout", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    )
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    assert ("\x1b[" in as_text(scene(dealt(columns="2H")))) == coloured


@pytest.mark.parametrize(
    ("visibility", "waste_shows", "stock_shows"),
    [("top", False, False), ("fan", True, False), ("all", True, True)],
)
def test_picture_shows_only_what_the_rules_do(visibility, waste_shows, stock_shows):
    def drawn(stock):
        return picture.as_picture(scene(play(dealt(stock=stock, visibility=visibility), "draw")))

    first = drawn("2C 3C 4C 5C 6C")
    assert (first != drawn("3C 2C 4C 5C 6C")).any() == waste_shows
    assert (first != drawn("2C 3C 4C 6C 5C")).any() == stock_shows


def test_last_move_is_marked_with_all_its_cards():
    game = position("TS 9H | JD | KS | KC", reserve="QC", waste="KH", up="7C 7S 7D 7H")
    before = game.observe()
    marked = scene(play(game, "column 0 to column 1"), before)
    assert marked.moved == {"TS", "9H", "QC"}
    assert (picture.as_picture(marked) != picture.as_picture(scene(game))).any()


def test_column_of_13_cards_fits():
    column = "KS QH JS TH 9S 8H 7S 6H 5S 4H 3S 2H AS"
    frame = picture.as_picture(scene(position(f"{column} | KC | KD | KH", up="5C")))
    white_rows = np.flatnonzero((frame[:, 335:345] > 240).all(axis=(1, 2)))
    assert 560 < white_rows.max() < picture.SIZE[1] - 44


def test_frames_are_new_arrays():
    env = CanfieldEnv(render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    kept = first.copy()
    env.step(0)
    assert (env.render() != kept).any()
    np.testing.assert_array_equal(first, kept)


def test_vector_env_renders_each_row():
    envs = CanfieldVectorEnv(2, render_mode="ansi")
    envs.reset(options={"deal": [4, 5]})
    assert envs.render() == (as_text(scene(Game(4))), as_text(scene(Game(5))))


@pytest.mark.parametrize("mode", ["next-step", "same-step"])
def test_row_that_was_dealt_anew_has_no_mark(mode):
    envs = CanfieldVectorEnv(1, render_mode="ansi", autoreset_mode=mode)
    envs.reset(seed=0)
    envs.step([0])
    while "(34)" not in envs.render()[0].splitlines()[3][:9]:
        envs.step([0])
    assert "*" not in envs.render()[0]


@pytest.mark.library
def test_window_shows_the_picture_and_survives_being_closed():
    import pygame

    env = CanfieldEnv(Rules(), render_mode="human")
    env.reset(options={"deal": 4})
    window = env._viewer._window._window
    shown = pygame.surfarray.array3d(window.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(shown, picture.as_picture(scene(Game(4))))
    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=window))
    env.step(0)
    assert env._viewer._window._window is None
    env.close()


@pytest.mark.library
def test_record_video_works(tmp_path):
    env = gymnasium.make("Canfield-v0", render_mode="rgb_array")
    with gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recorder:
        recorder.reset(seed=0)
        for _ in range(3):
            recorder.step(0)
    (video,) = (tmp_path / "videos").glob("*.mp4")
    assert video.stat().st_size > 5000
