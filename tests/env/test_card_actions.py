"""The actions that name a card are the same game as those that name a pile."""

import collections
import copy
import dataclasses

import numpy as np
import pytest

from canfield_env import (
    CanfieldEnv,
    CanfieldVectorEnv,
    Deal,
    Games,
    Outcome,
    Rules,
    card_name,
    encode,
    solve,
    split_piles,
)
from canfield_env.games import as_pile_actions
from tests.helpers import ALL_RULES, DECK, PLAY_RULES, random_legal, wander
from tests.model import RANKS, Model

pytestmark = pytest.mark.processor

LOOK = 0
UP, ON_LOWER, ON_HIGHER, INTO_SPACE = range(4)
MASK, IN_REACH = slice(27, 31), 31


def number_of(card, model):
    return 4 * ((RANKS.index(card[0]) - RANKS.index(model.base)) % 13) + "CSDH".index(card[1])


def named(model, move):
    """The id that names one of the model's moves."""
    source, count, target = move
    if not any(target is column for column in model.columns):
        where = UP
    elif not target:
        where = INTO_SPACE
    else:
        where = ON_LOWER if target[-1][1] in "CD" else ON_HIGHER
    return 1 + 4 * number_of(source[-count], model) + where


def sure_draws(model):
    """The model after no draw, one, two and so on, while no unseen card can have stopped them."""
    model, known = copy.copy(model), model.seen
    model.stock, model.waste, model.seen = list(model.stock), list(model.waste), set(known)
    may_stop = model.rules.force_base and any(model.base + suit not in known for suit in "CSDH")
    while True:
        yield model
        is_new = model.waste and model.waste[-1] not in known
        if 0 not in model.moves() or (is_new and may_stop) or model.draw():
            return


def expected_choices(model):
    """The legal ids, and the talon's cards that are in reach, by turning the model's cards."""
    if model.outcome != "playing":
        return {LOOK}, set()
    legal = {named(model, move) for move in model.moves().values() if move}
    in_reach = set()
    for drawn in sure_draws(model):
        if drawn.waste and drawn.waste[-1] not in model.seen:
            legal.add(LOOK)
        elif drawn.waste:
            in_reach.add(number_of(drawn.waste[-1], model))
            moves = drawn.moves().values()
            legal |= {named(drawn, move) for move in moves if move and move[0] is drawn.waste}
    return legal, in_reach


def follow(model, moves):
    for move in moves:
        assert model.outcome == "playing"
        assert move in model.legal()
        model.play(move)


def follow_choice(model, action, moves):
    """The moves must be draws and then the move named, or draws to the first unseen card."""
    follow(model, moves[:-1])
    assert set(moves[:-1]) <= {0}
    if action == LOOK:
        assert moves[-1] == 0
    else:
        assert named(model, model.moves()[moves[-1]]) == action
    follow(model, moves[-1:])


def assert_same_table(game, model):
    assert game.outcome.name.lower() == model.outcome
    assert (game.reserve, game.waste) == (tuple(model.reserve), tuple(model.waste))
    assert (game.stock, game.columns) == (tuple(model.stock), tuple(map(tuple, model.columns)))
    parts = split_piles(game.observe())
    talon = [card_name(card, parts.base) for card in parts.talon.tolist() if card != 52]
    assert talon == [
        each if each in model.seen else "??" for each in model.waste + model.stock[::-1]
    ]
    counters = [int(parts.passes), int(parts.turnovers), int(parts.part_moves)]
    assert counters == [model.pass_number - 1, model.turnovers, model.part_moves]


def compare_one_game(rules, number, opening, rng):
    """Play at random from the end of an opening. Gives the model at the end, and the choices."""
    model, start = Model(Deal.from_number(number).cards, rules), Games([number], rules)[0]
    follow(model, opening)
    for move in opening:
        start.play(move)
    env = CanfieldEnv(rules, "cards", on_illegal="raise", actions="cards")
    rows, info = env.reset(options={"game": start})
    unpaid, paid, chosen, terminated = model.cards_up(), 0, [], False
    follow(model, as_pile_actions(start, [])[0])
    while not terminated:
        game, (legal, in_reach) = env.game, expected_choices(model)
        assert_same_table(game, model)
        assert set(np.flatnonzero(info["action_mask"])) == legal
        assert len(legal) > 1 or model.outcome != "playing"
        assert (rows[:, MASK] == info["action_mask"][1:].reshape(52, 4)).all()
        assert set(np.flatnonzero(rows[:, IN_REACH])) == in_reach
        assert (rows[:, :27] == game.observe("cards")).all()
        action = int(rng.choice(sorted(legal)))
        if model.outcome == "playing":
            alone, seen = as_pile_actions(game, [[action]], own_moves=False)[0], len(model.seen)
            follow_choice(model, action, alone)
            if action == LOOK:
                assert (
                    1 <= len(model.seen) - seen <= (rules.draw if rules.visibility == "fan" else 1)
                )
            follow(model, as_pile_actions(game, [[action]])[0][len(alone) :])
        rows, reward, terminated, _, info = env.step(action)
        paid += reward
        chosen.append(action)
        assert paid == model.cards_up() - unpaid
        assert terminated == (model.outcome != "playing")
    assert_same_table(env.game, model)
    assert info["outcome"].name.lower() == model.outcome
    return model, chosen


@pytest.mark.parametrize("turn", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_each_action_is_the_legal_moves_that_it_names_and_none_is_missing(turn):
    rng, outcomes, targets = np.random.default_rng(turn), collections.Counter(), set()
    for index, rules in enumerate(ALL_RULES):
        number = turn * len(ALL_RULES) + index
        # Random play seldom gets far, so most games begin part of the way along a winning line.
        line = solve(number, rules, max_nodes=2000).moves
        model, chosen = compare_one_game(rules, number, line[: rng.integers(len(line) or 1)], rng)
        outcomes[model.outcome] += 1
        targets |= {(action - 1) % 4 if action else "look" for action in chosen}
    assert min(outcomes["won"], outcomes["stuck"]) >= 10
    assert targets == {"look", UP, ON_LOWER, ON_HIGHER, INTO_SPACE}


def children(games):
    rows, actions = np.nonzero(games.masks() & ~games.is_over[:, None])
    after = games[rows]
    after.play(actions)
    return after


def win_by_naming_cards(games):
    """Walk from choice to choice, always to a new position that the solver can win."""
    visited = set()
    while not games.is_over[0]:
        visited.add(games[0].key())
        options = children(games)
        order = np.argsort(split_piles(options.observe()).part_moves, kind="stable")
        fresh = [row for row in order if options[row].key() not in visited]
        good = (
            row
            for nodes in (100, 10_000, 10**7)  # a proof that a move loses can take long
            for row in fresh
            if solve(options[row], max_nodes=nodes).verdict == "winnable"
        )
        games = options[[next(good)]]
    return games[0].outcome


def winnable_deal(rules, rng):
    """Some rules win hardly any shuffled deal, so each try lays the low cards nearer the top."""
    for disorder in 200 * 0.9 ** np.arange(100):
        order = np.argsort(np.arange(1, 52) + disorder * rng.random(51)) + 1
        cards = [DECK[card] for card in order]
        deal = " ".join([*cards[4:17][::-1], DECK[0], *cards[:4], *cards[17:]])
        if solve(deal, rules, max_nodes=300 if disorder > 1 else 30_000).verdict == "winnable":
            return deal
    raise AssertionError(f"no deal is winnable under {rules}")


def test_a_deal_that_the_solver_wins_can_be_won_by_naming_cards():
    rng = np.random.default_rng(0)
    for rules in ALL_RULES:
        games = Games([winnable_deal(rules, rng)], rules, "cards")
        assert win_by_naming_cards(games) == Outcome.WON


def most_cards(games, limit):
    """The most foundation cards that any line reaches, or None beyond so many positions."""
    best, known = 0, set()
    while len(games):
        best, games = max(best, games.foundation_cards.max()), children(games)
        keys = games.observe()
        if games.rules.passes is None:
            keys[:, 105] = 0  # the passes so far
        fresh = {key: row for row, key in enumerate(map(bytes, keys)) if key not in known}
        known.update(fresh)
        if len(known) > limit:
            return None
        games = games[np.array(list(fresh.values()), int)]
    return best


@pytest.mark.parametrize("turn", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_the_best_line_has_as_many_cards_with_either_kind_of_action(turn):
    """Every line is tried, from positions that random play has left in any pass and any corner."""
    rng, compared = np.random.default_rng(turn), 0
    for index, rules in enumerate(ALL_RULES):
        for number in range(1000 * turn + 2 * index, 1000 * turn + 2 * index + 2):
            game = wander(Games([number], rules)[0], rng, rng.integers(30))
            if (best := most_cards(Games.from_games(game), 3000)) is not None:
                assert most_cards(Games.from_games(game, "cards"), 10**6) == best, (rules, number)
                compared += not game.is_over
    assert compared >= 80


@pytest.mark.parametrize("visibility", ["top", "fan"])
def test_twins_look_alike_and_the_env_moves_alike_until_a_card_tells_them_apart(visibility):
    rng, own_moves = np.random.default_rng(0), 0
    for index, rules in enumerate(PLAY_RULES):
        rules = dataclasses.replace(rules, visibility=visibility)
        games = Games(range(8 * index, 8 * index + 8), rules)
        for _ in range(rng.integers(25)):
            games.play(random_legal(rng, games.masks()))
        twins = games.copy()
        twins.reshuffle(rng)
        lines = zip(as_pile_actions(games, []), as_pile_actions(twins, []), strict=True)
        for row, (ours, theirs) in enumerate(lines):
            game, twin, at = games[row], twins[row], 0
            while (game.observe() == twin.observe()).all():
                assert ours[at : at + 1] == theirs[at : at + 1]
                if at == len(ours):
                    break
                game.play(ours[at]), twin.play(ours[at])
                at, own_moves = at + 1, own_moves + 1
        games = Games.from_games(games, "cards")
        for _ in range(6):
            twins = games.copy()
            twins.reshuffle(rng)
            assert (twins.masks() == games.masks()).all()
            assert (twins.observe("cards") == games.observe("cards")).all()
            assert (
                encode(games.observe(), rules, "cards", actions="cards") == games.observe("cards")
            ).all()
            games.play(random_legal(rng, games.masks()))
    assert own_moves > 200


def test_every_game_ends_even_if_parts_only_go_back_and_forth():
    games = Games(range(2000), Rules("runs", draw=1), "cards")
    for _ in range(52 * 2 * 34):
        if games.is_over.all():
            break
        games.play(208 - games.masks()[:, ::-1].argmax(axis=1))
    assert games.is_over.all()
    assert Outcome.STALLED in games.outcome


@pytest.mark.parametrize("rules", ["classic", "casino", "relaxed"])
def test_the_vector_env_plays_as_games_do_and_lists_the_same_moves(rules):
    rng, deals, chosen = np.random.default_rng(0), range(200), []
    envs = CanfieldVectorEnv(200, rules, "cards", on_illegal="raise", actions="cards", threads=2)
    games, (rows, info) = Games(deals, rules, "cards"), envs.reset(options={"deal": deals})
    returns, running = np.zeros(200), np.ones(200, bool)
    while running.any():
        assert (rows == games.observe("cards"))[running].all()
        assert (info["action_mask"] == games.masks())[running].all()
        chosen.append(random_legal(rng, info["action_mask"]))
        games.play(chosen[-1])
        rows, rewards, ended, _, info = envs.step(chosen[-1])
        returns += rewards * running
        running &= ~ended
    assert (returns == games.foundation_cards - 1).all()
    for row, moves in enumerate(as_pile_actions(Games(deals, rules), chosen)):
        game = Games([row], rules)[0]
        for move in moves:
            game.play(move)
        assert game.key() == games[row].key()
