"""The page of `canfield review --html`, in a real browser."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from canfield_agents import Record, play_games, read_games, review_games, write_games
from canfield_env import Deal, Outcome, Rules, card_name, split_piles
from canfield_env.cards import with_sign
from docs.make_review_png import QUIET
from tests.helpers import DATA

NAME = "</script><!--<script><img src=x onerror=\"document.title='ran'\"> $games & ♠"
LONG_NAME = "runs/a_sweep_of_the_learning_rate_and_the_entropy/trial-017-seed-2/weights.npz"
OPEN = Rules(visibility="all")
UPRIGHT, SIDEWAYS, SMALL_SIDEWAYS, LAPTOP = (360, 740), (844, 390), (568, 320), (1280, 720)
# The games of the page. In the first, move 69 gives away a win that two other moves keep.
THROWN_AWAY, UNLUCKY, OPEN_LOSS = 1, 2, 3
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*trained under other rules")]


def reviewed(*records):
    return review_games(records, 32, max_nodes=10_000)


def unfinished(deal=3, actions=(0, 0), **changes):
    record = Record("you", Rules(), Deal.from_number(deal), actions, 1, Outcome.PLAYING)
    return replace(record, **changes)


@pytest.fixture(scope="module")
def review():
    return reviewed(
        replace(*play_games("greedy", deals=[19]), agent=NAME),
        replace(*play_games("random", deals=[0]), agent=LONG_NAME),
        *play_games("random", OPEN, [80]),
        *play_games("greedy", OPEN, [88]),
    )


@pytest.fixture(scope="module")
def html(review, tmp_path_factory):
    review.write_html(path := tmp_path_factory.mktemp("page") / "review.html")
    return path


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_context()


@pytest.fixture
def opened(browser, html):
    """Opens a page as a file. It must raise no error, and ask for no other file."""
    page, errors, requests = browser.new_page(), [], set()
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def open_page(game=None, move=1, size=LAPTOP, path=html):
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(path.as_uri() + (f"#game={game}&move={move}" if game else ""))
        return page

    yield open_page
    page.close()
    assert (errors, len(requests)) == ([], 1)


def texts(page, selector):
    return [text.replace("\ufe0e", "") for text in page.locator(selector).all_text_contents()]


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def pick(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    return page.inner_text("#feedback")


def shows_answer(page):
    arrows = page.locator("#board .better").count()
    return bool(arrows) or page.is_visible("#better") or page.is_visible("#verdict")


def test_names_stay_text_and_games_are_listed_by_cost(opened, review):
    page = opened(THROWN_AWAY)
    assert NAME in page.inner_text("#title")
    assert NAME in page.inner_text("#agents")
    assert (page.title(), page.locator("img").count()) == ("Canfield review", 0)
    costs = sorted((game["cost"] for game in review.summary["games"]), reverse=True)
    assert [float(each) for each in texts(page, "#games b")] == pytest.approx(costs, abs=0.06)
    assert page.is_hidden("#kept")
    assert "from 32 shuffles" in page.inner_text("#heading")
    assert "trained under other rules" in page.inner_text("#notes")
    page.get_by_label(LONG_NAME).check()
    assert page.locator("#games li:visible").count() == 1
    assert LONG_NAME in page.inner_text("#title")


def test_buttons_and_keys_step_through_the_game(opened, review):
    page, record = opened(THROWN_AWAY), review.records[0]
    press(page, "ArrowLeft ArrowRight ArrowRight ArrowRight ArrowLeft")
    page.click("#forward")
    assert page.inner_text("#step") == f"Move 4 of {len(record.actions)}"
    press(page, "End")
    end = list(record.positions())[-1]
    tops = (pile[-1:] for pile in (end.waste, end.reserve, *end.foundations.values()))
    on_table = [with_sign(card) for pile in (*tops, *end.columns) for card in pile]
    assert sorted(texts(page, "#board .card text:not(.pip)")) == sorted(on_table)
    assert page.inner_text("#expected") == f"{end.foundation_cards}.0"
    page.click("#curve")
    assert abs(int(page.inner_text("#step").split()[1]) / len(record.actions) - 0.5) < 0.1


def test_next_mistake_marks_the_played_and_the_better_move(opened):
    page = opened(THROWN_AWAY)
    for button, number in (("mistake", 1), ("mistake", 2), ("mistake", 3), ("mistake", 3)):
        page.click(f"#{button}", force=True)
        assert page.inner_text("#count") == f"Mistake {number} of 3"
        assert page.evaluate("document.activeElement.id") == button
    page.click("#earlier")
    assert page.inner_text("#played") == "Played: waste to foundation: A♣"
    assert page.inner_text("#better") == "Better: draw"
    assert page.locator("#board .played").count() == page.locator("#board .better").count() == 1
    assert page.locator("#curve circle").count() == 3


def test_link_reload_and_back_keep_the_place(opened):
    page = opened(THROWN_AWAY)
    page.get_by_label(LONG_NAME).check()
    page.fill("#number", "40")
    press(page, "Enter")
    assert page.url.endswith("#game=2&move=40&agent=1")

    def place():
        listed = page.locator("#games li:visible").count()
        return page.inner_text("#title")[:6], page.inner_text("#step")[:8], listed

    page.reload()
    assert place() == ("Game 2", "Move 40 ", 1)
    assert page.get_by_label(LONG_NAME).is_checked()
    assert re.fullmatch(r"Pass [2-4]\.", page.inner_text("#pass"))
    page.go_back()
    page.go_back()
    assert place() == ("Game 1", "Move 1 o", 4)
    assert "not on this page" in opened(99).inner_text("#missing")


def test_try_is_judged_by_the_rollouts_that_judge_the_moves(opened):
    page = opened(THROWN_AWAY, 69)
    page.click("#try")
    assert texts(page, "#options button") == [
        "draw",
        "waste to foundation: A♣",
        "waste to column 0: A♣",
    ]
    assert pick(page, "waste to foundation: A♣") == "No: that is the move played."
    assert not shows_answer(page)
    assert pick(page, "waste to column 0: A♣").startswith("Yes: that gains 34 cards")
    assert page.is_visible("#better")
    assert pick(page, "draw") == "Yes: that is the expert's move."
    press(page, "p")
    feedback = {pick(page, name)[:20] for name in texts(page, "#options button")}
    assert feedback == {"No: that is the move", "No: that does worse ", "Yes: that is the exp"}


def test_wrong_try_hides_the_answer_even_if_luck_would_have_saved_it(opened):
    page = opened(THROWN_AWAY, 55)
    page.click("#try")
    assert pick(page, "waste to column 1: A♦").endswith("could still have won, but only by luck.")
    assert not shows_answer(page)


def test_summary_counts_the_mistakes_that_the_page_marks(opened, review):
    for number, agent in enumerate(review.summary["agents"], start=1):
        page = opened(number)
        name = page.inner_text("#title").partition("played by ")[2]
        row = page.locator("#agents tr").filter(has=page.get_by_text(name, exact=True))
        counted = int(row.locator("[data-label=mistakes]").inner_text())
        assert counted == agent["mistakes"] == page.locator("#curve circle").count()


def test_move_that_lost_the_game_says_so_be_it_a_mistake_or_not(opened):
    verdicts = []
    for number in (THROWN_AWAY, UNLUCKY, OPEN_LOSS):
        page = opened(number)
        page.click("#losing")
        assert page.inner_text("#loss").startswith("This move lost the game")
        verdicts.append(page.inner_text("#verdict"))
        press(page, "ArrowLeft")
        assert page.is_hidden("#loss")
    assert ["A mistake" in verdict for verdict in verdicts] == [True, False, True]
    press(page, "ArrowRight t")
    feedback = {pick(page, name) for name in texts(page, "#options button")}
    assert "Yes: that is proved to keep the win." in feedback


def test_try_lasts_through_steps_and_a_reload_until_it_is_stopped(opened):
    page = opened(THROWN_AWAY, 69)
    press(page, "t ArrowLeft")
    assert "You are trying the mistakes again" in page.inner_text("#feedback")
    assert not shows_answer(page)
    for go_on in (lambda: press(page, "ArrowRight"), page.reload):
        go_on()
        assert (page.inner_text("#try"), shows_answer(page)) == ("Stop trying", False)
        assert page.locator("#options button:visible").count() == 3
    page.click("#solution")
    assert shows_answer(page)
    press(page, "n")
    assert not shows_answer(page)
    page.click("#try")
    assert (shows_answer(page), page.is_hidden("#trial")) == (True, True)


@pytest.mark.parametrize("size", [LAPTOP, UPRIGHT, SIDEWAYS])
def test_controls_stay_where_they_are_when_a_try_begins_and_ends(opened, size):
    page = opened(THROWN_AWAY, size=size)
    places = "() => ['board', 'back', 'mistake', 'try'].map(id => byId(id).getBoundingClientRect())"
    for keys in ("t", "n", "a", "t", "t"):
        page.evaluate("scrollTo(0, 1e6)")
        before = page.evaluate(places)
        press(page, keys)
        assert page.evaluate(places) == before


def test_replies_are_whole_stay_text_and_are_marked_if_refused(opened, tmp_path):
    long = f"First. {'Hmm. ' * 2000}\\boxed{{draw}}"
    replies = ((1, NAME), (1, long), (2, "draw"), (3, ""), (3, "pass"))
    reviewed(unfinished(replies=replies, outcome=Outcome.FORFEIT)).write_html(tmp_path / "a.html")
    page, refused = opened(path=tmp_path / "a.html"), []
    assert texts(page, "#replies pre") == [NAME, long]
    for _ in range(3):
        refused.append(["was refused" in title for title in texts(page, "#replies h3")])
        press(page, "ArrowRight")
    assert refused == [[True, False], [False], [True, True]]
    assert texts(page, "#replies pre") == ["(an empty reply)", "pass"]


class NamesItsLastMove:
    actions = "cards"

    def reply(self, text):
        return text.rpartition("Legal moves: ")[2].split("; ")[-1]


def test_reply_stands_beside_the_move_that_it_names_and_its_draws_lead_there(opened, tmp_path):
    (record,) = play_games(NamesItsLastMove(), deals=[4])
    replies = tuple(each for each in record.replies if each[0] <= 37)
    record = unfinished(4, record.actions[:37], replies=replies, foundation_cards=2)
    reviewed(record).write_html(tmp_path / "a.html")
    positions, page = list(record.positions()), opened(path=tmp_path / "a.html")
    shown = page.evaluate("game.replies")
    assert [each[0]["text"] for each in shown.values()] == [text for _, text in record.replies]
    for move, (reply,) in shown.items():
        named = positions[int(move) - 1].move_name(record.actions[int(move) - 1])
        assert reply["text"] == named.replace("draw", "look")
    asked_at, text = next(each for each in record.replies if str(each[0]) not in shown)
    page = opened(1, asked_at, path=tmp_path / "a.html")
    pick(page, "Read it")
    assert texts(page, "#replies pre") == [text]
    move, replies = (page.locator(part).bounding_box() for part in ("#move", "#replies"))
    assert 0 <= replies["y"] - (move["y"] + move["height"]) < 20


def test_move_that_the_env_made_for_a_model_says_so(opened, tmp_path):
    stored, _ = read_games(DATA / "release-3.0" / "unmasked-games.jsonl")
    reviewed(unfinished(0, stored.actions[:4], replaced=(3,))).write_html(tmp_path / "a.html")
    page = opened(1, 3, path=tmp_path / "a.html")
    assert (page.inner_text("#played"), page.is_visible("#replaced")) == (
        "The env played: draw",
        True,
    )
    press(page, "ArrowRight")
    assert (page.inner_text("#played")[:7], page.is_visible("#replaced")) == ("Played:", False)


def test_unseen_cards_stay_face_down_unless_asked_for(opened, review):
    page, game = opened(THROWN_AWAY, 20), list(review.records[0].positions())[19]
    piles = split_piles(game.observe())
    known = {card_name(card, piles.base) for card in (*piles.reserve, *piles.talon)}
    buried = [card for pile in (game.stock, game.waste, game.reserve) for card in pile[::-1]]
    assert 2 < len(known & set(buried)) < len(buried)
    assert texts(page, ".chip") == [with_sign(card) if card in known else "" for card in buried]
    page.check("#reveal")
    assert texts(page, ".chip") == [with_sign(card) for card in buried]


@pytest.mark.parametrize("size", [UPRIGHT, SIDEWAYS, SMALL_SIDEWAYS])
def test_phone_shows_the_whole_board_of_a_link_and_cuts_no_name(opened, size):
    def assert_in_view():
        for part in ("#board", "#controls"):
            box = page.locator(part).bounding_box()
            assert 0 <= box["y"] <= size[1] - box["height"]

    page = opened(THROWN_AWAY, 69, size)
    assert_in_view()
    page.locator("#games button", has_text=LONG_NAME).click()
    assert_in_view()
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    is_cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(e => e.innerText)"
    named = "#title, #agents, #filter, #games, #games small, #kinds h2, #controls"
    assert page.eval_on_selector_all(named, is_cut) == []


@pytest.mark.parametrize("size", [(320, 568), UPRIGHT, SMALL_SIDEWAYS])
def test_link_to_a_try_shows_the_board_with_the_question_on_a_small_phone(opened, size):
    page = opened(THROWN_AWAY, "69&try=1", size)
    for part in ("#board", "#played", "#feedback", "#options"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["y"] <= size[1] - box["height"]


def test_every_position_draws(opened):
    page = opened()
    assert page.evaluate("scrollY") == 0
    page.evaluate("for (const g of games) { openGame(g); g.positions.forEach((_, k) => go(k)) }")
    assert page.inner_text("#step") == "The end"


def test_everything_works_by_keyboard_alone(opened):
    page, stops = opened(), []
    first = page.inner_text("#title")
    while len(stops) < 30 and "reveal" not in stops:
        press(page, "Tab")
        stops.append(page.evaluate("document.activeElement.closest('[id]').id"))
    assert stops == [
        *("summary", "filter", "games", "losing", "first", "back", "number", "forward", "last"),
        *("earlier", "mistake", "try", "reveal"),
    ]
    press(page, "Shift+Tab " * 10 + "ArrowDown")
    assert page.inner_text("#title") != first
    press(page, "k")
    assert page.inner_text("#title") == first
    press(page, "Shift+Tab ArrowDown")
    assert NAME in page.inner_text("#title")
    press(page, "n n t Tab Tab Enter")
    assert page.inner_text("#feedback") == "No: that is the move played."
    press(page, "3")
    assert page.inner_text("#feedback").startswith("Yes")
    press(page, "n a")
    assert (shows_answer(page), page.evaluate("document.activeElement.id")) == (True, "try")


def test_page_without_room_for_all_keeps_the_costliest_and_says_so(opened, review, tmp_path):
    bulky = {"replies": ((1, "x" * 100),) * 3000}
    games = (
        unfinished(3, **bulky),
        unfinished(4, (0,), **bulky),
        replace(review.records[0], **bulky),
    )
    path = tmp_path / "a.html"
    with pytest.warns(UserWarning, match="room for the 2 costliest of 3 games. Raise its limit"):
        assert reviewed(*games).write_html(path, megabytes=1) == 2
    assert path.stat().st_size < 1_000_000
    page = opened(3, 2, path=path)
    assert "the 2 costliest of 3 games" in page.inner_text("#kept")
    assert texts(page, "#games span")[0] == "3. Deal 19"


def test_long_replies_give_way_to_games_until_those_are_chosen_or_get_room(opened, canfield):
    long = "Hmm. " * 80_000 + "draw"
    write_games("a", [unfinished(deal, (0,), replies=((1, long),)) for deal in (3, 4, 6)])
    path = Path("b.html")
    command = ("review", "a", "--shuffles", 32, "--max-nodes", 9, "--html", path, "--page-mb", 1)

    def are_whole():
        replies = opened(path=path.resolve()).evaluate("games.map(each => each.replies[1][0].text)")
        assert all(text.endswith("Hmm. draw") for text in replies)
        return [text == long for text in replies]

    assert "shows only the ends of 1 of the replies" in canfield(*command).err
    assert (are_whole(), path.stat().st_size < 1_000_000) == ([True, True, False], True)
    assert (canfield(*command, "--page-mb", 2).err, are_whole()) == ("", [True] * 3)
    assert (canfield(*command, "--page-games", "1,3").err, are_whole()) == ("", [True] * 2)
    assert sorted(texts(opened(path=path.resolve()), "#games span")) == ["1. Deal 3", "3. Deal 6"]


def test_command_writes_a_page_even_for_a_game_without_moves(opened, canfield, tmp_path):
    write_games("a", [unfinished(actions=())])
    assert canfield("review", "--games", "a", "--html", "a.html").status == 0
    page = opened(path=tmp_path / "a.html")
    assert page.inner_text("#step") == "The end"
    assert page.inner_text("#hindsight") == "The game could still be won when it was left."
