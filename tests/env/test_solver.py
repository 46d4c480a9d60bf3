"""The solver, against a published one and against a search that takes no shortcut."""

import csv
import json

import numba
import numpy as np
import pytest

from canfield_env import CanfieldEnv, Game, Outcome, Rules, solve, solver
from canfield_env.engine.solve.relaxation import RELAXED, RELAXED_SLOTS, is_hopeless
from canfield_env.game import records_of
from canfield_env.observations import revealed
from tests.helpers import DATA, DECK, PLAY_RULES, RANKS, SUITS, play, position, run_python, wander


def replays_to_a_win(game, moves):
    game = game.copy()
    for action in moves:
        game.play(action)
    return game.outcome == Outcome.WON


def plain_search(game, limit):
    """Whether any sequence of actions wins; None if there are more than `limit` positions."""
    known, stack = {game.key()}, [game]
    while stack:
        game = stack.pop()
        if game.outcome == Outcome.WON:
            return True
        for action in game.legal_moves():
            child = game.copy()
            child.play(action)
            if child.key() not in known:
                known.add(child.key())
                stack.append(child)
        if len(known) > limit:
            return None
    return False


@pytest.mark.parametrize("preset", ["classic", "relaxed"])
def test_no_verdict_contradicts_solvitaires(preset):
    """The file has Solvitaire 0.10.1's verdicts (Blake and Gent), at two seconds a deal."""
    with open(DATA / "solvitaire-verdicts.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    env, unknown = CanfieldEnv(preset, "piles", on_illegal="raise"), 0
    for row in rows:
        solution = solve(row["deal"], preset)
        unknown += solution.verdict == "unknown"
        assert "unknown" in (solution.verdict, row[preset]) or solution.verdict == row[preset]
        if solution.verdict == "winnable":
            env.reset(options={"deal": row["deal"]})
            assert [env.step(action) for action in solution.moves][-1][4]["is_success"]
    assert unknown <= len(rows) // 100


def endgame(rules, rng):
    """A position with about 24 cards left, a few random moves after they were dealt."""
    heights = dict(zip(SUITS, rng.integers(4, 11, 4), strict=True))
    up = " ".join(RANKS[height - 1] + suit for suit, height in heights.items())
    left = rng.permutation([c for c in DECK if RANKS.index(c[0]) >= heights[c[1]]]).tolist()
    cut = 4 + min(rng.integers(0, 14), len(left) - 6)
    reserve, stock = " ".join(left[4:cut]), " ".join(left[cut:])
    game = position("|".join(left[:4]), reserve, stock=stock, up=up, **vars(rules))
    return wander(game, rng, rng.integers(0, 12))


@pytest.mark.slow
@pytest.mark.parametrize("column_moves", ["none", "whole", "runs"])
def test_shortcuts_change_no_verdict(column_moves):
    rng, wins, losses = np.random.default_rng(0), 0, 0
    for rules in (rules for rules in PLAY_RULES if rules.column_moves == column_moves):
        lost = []
        for game in (endgame(rules, rng) for _ in range(60)):
            solution = solve(game)
            if solution.verdict == "winnable":  # a win proves itself
                assert replays_to_a_win(game, solution.moves)
                wins += 1
            elif not game.is_over:
                lost.append(game)
        for game in lost[:15]:
            truth = plain_search(game, 600)
            assert not truth, (rules, game.observe().tolist())
            losses += truth is False
    assert min(wins, losses) >= 60


# For each shortcut: the module and name to replace, and what to put there.
WITHOUT = {
    "safe moves": "macros, 'obvious_macro', forced",
    "the relaxation": "search, '_PATIENCE', 2**60",
    "the packet": "relaxation, '_packet_size', jit.inline(lambda game: 0)",
    "shared reach": "transpositions, 'UNLIMITED', -1",
    "changing parents": "transpositions, 'may_move_parts', jit.inline(lambda game: False)",
}


@pytest.fixture(scope="module")
def with_all_shortcuts():
    return searches()


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("shortcut", WITHOUT)
def test_whole_deals_have_the_same_verdicts_without_a_shortcut(shortcut, with_all_shortcuts):
    """Whole deals are too large for `plain_search`, so this compiles the solver without one."""
    code = f"""
import json
from numba.core.caching import NullCache
from canfield_env.engine.core import bits, jit
from canfield_env.engine.rules import legality, macros
from canfield_env.engine.solve import relaxation, search, transpositions
from tests.env.test_solver import searches

@jit.compiled
def forced(game):
    moves = legality.forced_moves(game)
    return macros.make_macro(-1, bits.lowest(moves)) if moves else 0

setattr({WITHOUT[shortcut]})
search.search._cache = NullCache()
search.spell_out = lambda *arguments: 0
print(json.dumps(searches()))
"""
    verdicts, nodes = with_all_shortcuts
    other_verdicts, other_nodes = json.loads(run_python(code, cwd=DATA.parent.parent))
    assert sum(np.not_equal(nodes, other_nodes)) >= 10, "the shortcut was not taken out"
    pairs = [pair for pair in zip(verdicts, other_verdicts, strict=True) if "unknown" not in pair]
    assert all(ours == theirs for ours, theirs in pairs)
    assert min(pairs.count((name, name)) for name in ("winnable", "unwinnable")) > 200


def searches():
    rules = [*PLAY_RULES, *map(Rules.preset, ["classic", "casino", "relaxed"] * 10)]
    solutions = [solve(n, rules[n % len(rules)], max_nodes=20_000) for n in range(1500)]
    return [each.verdict for each in solutions], [each.nodes for each in solutions]


def test_table_may_forget_without_changing_verdicts(monkeypatch):
    deals = [n for n in range(60) if solve(n, max_nodes=3000).verdict != "unknown"]
    expected = [solve(n).verdict for n in deals]
    monkeypatch.setattr(solver, "_FIRST_ENTRIES", 256)
    monkeypatch.setattr(solver, "_MOST_ENTRIES", 256)
    assert [solve(n).verdict for n in deals] == expected


def test_lines_that_take_turns_change_no_verdict_and_find_hard_wins_sooner(monkeypatch):
    def solved(lines, turn):
        monkeypatch.setattr(solver, "_MOST_LINES", lines)
        monkeypatch.setattr(solver, "_FIRST_TURN", turn)
        return [solve(n, max_nodes=100_000) for n in range(100)]

    alone, usual, hurried = solved(1, 1000), solved(16, 1000), solved(64, 20)
    for number, solutions in enumerate(zip(alone, usual, hurried, strict=True)):
        assert len({each.verdict for each in solutions} - {"unknown"}) <= 1
        assert all(replays_to_a_win(Game(number), each.moves) for each in solutions if each.moves)
    wins = [n for n in range(100) if alone[n].moves or usual[n].moves]
    assert sum(usual[n].nodes for n in wins) < sum(alone[n].nodes for n in wins)


@numba.njit
def hopeless_rows(games, relaxed):
    return [is_hopeless(game, relaxed)[0] for game in games]


def hopeless(games):
    records = revealed(np.concatenate([records_of(game) for game in games]))
    return hopeless_rows(records, np.zeros(RELAXED_SLOTS + 1, RELAXED))


@pytest.mark.slow
def test_relaxation_gives_up_no_position_of_a_winning_line():
    positions = []
    for number in range(1200):
        game = Game(number, PLAY_RULES[number % len(PLAY_RULES)])
        for action in solve(game, max_nodes=2000).moves:
            positions.append(game.copy())
            game.play(action)
    assert len(positions) > 20_000
    assert not any(hopeless(positions))


@pytest.mark.slow
def test_relaxation_sees_a_card_locked_under_the_first_draw():
    """Everything waits for the red tens, and the king above them fits nowhere."""

    def game(stock):
        return position("JH | JD | QH | QD", "KH", stock=stock, up="QC KS 9D 9H")

    assert hopeless([game("TH TD KD KC"), game("KD TD TH KC")]) == [True, False]


def test_solver_knows_how_close_a_game_is_to_stalling():
    game = position("KH | QH | KD | QD", stock="JD KC TH JH", up="QC KS TD 9H", draw=3)
    play(game, *["draw"] * 5)
    assert solve(game).moves[0] == 1
    play(game, "draw")  # the ten, the only card with a move, is passed for the last time
    assert (game.is_over, solve(game).verdict) == (False, "unwinnable")


def test_small_budget_gives_unknown():
    assert solve(0, max_nodes=1) == solver.Solution("unknown", (), 1)


def test_game_is_left_alone_and_keeps_its_rules():
    game = Game(0, "relaxed")
    key = game.key()
    assert solve(game) == solve(0, "relaxed")
    assert game.key() == key
    with pytest.raises(ValueError, match="played under relaxed"):
        solve(game, "classic")


@pytest.mark.parametrize("nodes", [0, -1, 10**13, 1.5, None])
def test_budget_past_the_limit_is_refused(nodes):
    with pytest.raises(ValueError, match="max_nodes"):
        solve(0, max_nodes=nodes)
