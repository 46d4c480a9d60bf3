"""The page of `canfield review --html`, in a real browser."""

import dataclasses
import shutil

import pytest

from canfield_agents import read_games
from canfield_agents.review.games import Decision, review_game
from canfield_agents.review.page import make_page
from canfield_env import card_name, split_piles
from canfield_env.cards import with_sign
from canfield_env.text.moves import describe_move
from docs.make_review_png import QUIET
from tests.helpers import DATA

NAME = "</script><!--<script><img src=x onerror=\"document.title='ran'\"> $games & ♠"
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*trained under other rules")]


@pytest.fixture(scope="module")
def reviews():
    """Real reviews, but that the third game gets known mistakes, which make it the costliest."""
    found = [review_game(each, 32, 10**4) for each in read_games(DATA / "format-1/games.jsonl")]
    game, positions = found[2], list(found[2].record.positions())
    mistakes = tuple(
        Decision(d.move, d.action, min({*positions[d.move - 1].legal_moves()} - {d.action}), 50, 1)
        for d in game.decisions[2:23:20]
    )
    record = dataclasses.replace(game.record, agent=NAME)
    found[2] = dataclasses.replace(game, record=record, decisions=mistakes)
    return found


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, reviews, tmp_path):
    """Opens the page as a file. It must raise no error, and ask for no other file."""
    page, path, errors, requests = browser.new_page(), tmp_path / "review.html", [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def open_page(html=None):
        path.write_text(html or make_page(reviews, 32)[0], "utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (errors, requests) == ([], {path.as_uri()})


def cards(page, selector):
    return [text.replace("\ufe0e", "") for text in page.locator(selector).all_text_contents()]


def test_names_stay_text_and_games_are_listed_by_cost(opened, reviews):
    page = opened()
    assert NAME in page.inner_text("#title")
    assert NAME in page.inner_text("#agents")
    assert (page.title(), page.locator("img").count()) == ("Canfield review", 0)
    costs = sorted((each.cost for each in reviews), reverse=True)
    assert [float(each) for each in cards(page, "#games b")] == pytest.approx(costs, abs=0.06)
    assert page.is_hidden("#kept")
    page.select_option("#filter", "3")
    assert (page.locator("#games li:visible").count(), "you" in page.inner_text("#title")) == (
        1,
        True,
    )


def test_buttons_and_keys_step_through_the_game(opened, reviews):
    page, record = opened(), reviews[2].record
    for key in ("ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    page.click("#forward")
    assert page.inner_text("#step") == f"Move 4 of {len(record.actions)}"
    page.keyboard.press("End")
    end = list(record.positions())[-1]
    tops = (pile[-1:] for pile in (end.waste, end.reserve, *end.foundations.values()))
    on_table = [with_sign(card) for pile in (*tops, *end.columns) for card in pile]
    assert sorted(cards(page, "#board .card text:not(.pip)")) == sorted(on_table)
    assert page.inner_text("#expected") == f"{end.foundation_cards}.0"
    page.click("#curve")
    assert abs(int(page.inner_text("#step").split()[1]) / len(record.actions) - 0.5) < 0.1


def test_next_mistake_marks_the_played_and_the_better_move(opened, reviews):
    page, positions = opened(), list(reviews[2].record.positions())
    for button, number in (("#mistake", 1), ("#mistake", 2), ("#mistake", 2), ("#earlier", 1)):
        page.click(button, force=True)
        mistake = reviews[2].decisions[number - 1]
        assert page.inner_text("#count") == f"Mistake {number} of 2"
        assert page.evaluate("document.activeElement.id") == button[1:]
        game = positions[mistake.move - 1]
        assert page.inner_text("#played") == f"Played: {describe_move(game, mistake.action)}"
        assert page.inner_text("#better") == f"Better: {describe_move(game, mistake.expert_action)}"
        assert page.locator("#board .played").count() == page.locator("#board .better").count() == 1
    assert page.locator("#curve circle").count() == 2


def test_link_reload_and_back_keep_the_place(opened):
    page = opened()
    page.select_option("#filter", "1")
    page.fill("#number", "40")
    page.keyboard.press("Enter")
    assert page.url.endswith("#game=2&move=40&agent=1")

    def place():
        listed = page.locator("#games li:visible").count()
        return page.inner_text("#title")[:6], page.inner_text("#step")[:8], listed

    page.reload()
    assert (place(), page.input_value("#filter")) == (("Game 2", "Move 40 ", 1), "1")
    assert page.inner_text("#pass").startswith("Pass 3.")
    page.go_back()
    page.go_back()
    assert (place(), page.input_value("#filter")) == (("Game 3", "Move 1 o", 4), "")


def test_mistake_can_be_tried_again_with_its_answer_hidden(opened, reviews):
    page, mistake = opened(), reviews[2].decisions[0]
    game = list(reviews[2].record.positions())[mistake.move - 1]
    page.click("#try")
    assert cards(page, "#options button") == [describe_move(game, a) for a in game.legal_moves()]
    options = page.locator("#options button")
    for action, said, arrows in ((mistake.action, "No", 0), (mistake.expert_action, "Yes", 1)):
        options.nth(game.legal_moves().index(action)).click()
        assert page.inner_text("#feedback").startswith(said)
        assert page.locator("#board .better").count() == page.is_visible("#better") == arrows


def test_replies_stay_text_and_the_page_says_what_it_rests_on(opened, reviews):
    rules = dataclasses.replace(reviews[3].record.rules, draw=1)
    record = dataclasses.replace(reviews[3].record, rules=rules, replies=((1, NAME), (1, "")))
    page = opened(make_page([review_game(record, 32, 10**4)], 32)[0])
    assert cards(page, "#replies pre") == [NAME, "(an empty reply)"]
    assert "from 32 shuffles" in page.inner_text("#heading")
    assert "trained under other rules" in page.inner_text("#notes")


def test_unseen_cards_stay_face_down_unless_asked_for(opened, reviews):
    page = opened()
    for _ in range(2):
        page.click("#mistake")
    game = list(reviews[2].record.positions())[reviews[2].decisions[1].move - 1]
    piles = split_piles(game.observe())
    known = {card_name(card, piles.base) for card in (*piles.reserve, *piles.talon)}
    buried = [card for pile in (game.stock, game.waste, game.reserve) for card in pile[::-1]]
    assert 2 < len(known & set(buried)) < len(buried)
    assert cards(page, ".chip") == [with_sign(card) if card in known else "" for card in buried]
    page.check("#reveal")
    assert cards(page, ".chip") == [with_sign(card) for card in buried]


def test_every_position_draws_and_fits_a_phone(opened):
    page = opened()
    page.set_viewport_size({"width": 360, "height": 740})
    page.click("summary")
    page.evaluate("for (const g of games) { openGame(g); g.positions.forEach((_, k) => go(k)) }")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.eval_on_selector("#agents", "box => box.scrollWidth <= box.clientWidth")


def test_page_without_room_for_all_keeps_the_costliest_and_says_so(opened, reviews):
    room = len(make_page(reviews, 32)[0].encode()) - 10
    html, kept = make_page(reviews, 32, max_bytes=room)
    assert (kept, len(html.encode()) <= room) == (3, True)
    page = opened(html)
    assert "the 3 costliest of 4 games" in page.inner_text("#kept")
    costs = sorted((each.cost for each in reviews), reverse=True)[:3]
    assert [float(each) for each in cards(page, "#games b")] == pytest.approx(costs, abs=0.06)


def test_command_writes_a_page_even_for_a_game_without_moves(opened, canfield, tmp_path):
    (tmp_path / "a").write_text(
        (DATA / "format-1/games.jsonl").read_text().splitlines()[-1].replace("[0, 0]", "[]")
    )
    assert canfield("review", "--games", "a", "--html", "a.html").status == 0
    page = opened((tmp_path / "a.html").read_text("utf-8"))
    assert page.inner_text("#step") == "The end"
    assert page.inner_text("#hindsight") == "The game could still be won when it was left."
