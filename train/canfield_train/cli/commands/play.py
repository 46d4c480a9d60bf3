"""`canfield play`."""

import os
import shlex
import sys
import warnings
from typing import Any

import click

from canfield_agents import evaluate
from canfield_agents.evaluation.names import printable
from canfield_agents.evaluation.records import check_appendable, played_out
from canfield_agents.review import tables, words
from canfield_agents.review.expert import DEFAULT_SHUFFLES
from canfield_agents.review.games import review_game
from canfield_agents.sitting import Sitting, winnable_deal
from canfield_env import Outcome, solve
from canfield_env.cards import with_sign
from canfield_env.constants import DRAW
from canfield_env.render.scene import Scene, dollars
from canfield_env.render.text import Pen, as_text
from canfield_env.solver import DEFAULT_NODES
from canfield_env.support.progress import stops_deferred
from canfield_env.text import moves
from canfield_train.cli import options, terminal

DEFAULT_FILE = "canfield-games.jsonl"
HELP = f"""\
Enter      draw
3          the move with that number in the list
7h         move that card: up if it can go, else to its only place
7h 8s      move it onto the 8 of spades
7h up      ... to its foundation; or: 7h space, 7h column 2
undo (u)   take your last move back
restart    begin this deal again
hint (h)   the planner's estimate for each move
finish     play out a game that is as good as won
review     name your mistakes, once the game is over
save FILE  add the game to a file: by default that of --save, or {DEFAULT_FILE}
help (?)   this text
quit (q)   stop

Foundations build up in suit from the base rank, Ace on King. Columns build down in
alternating colour, King on Ace. The reserve fills an empty column at once."""

_SHORT = {"u": "undo", "h": "hint", "?": "help", "q": "quit", "exit": "quit"}
_AT_THE_END = "Type review, save, undo, restart or quit."
_RIVALS = ("random", "greedy", "ppo", "search")
_VERDICTS = {
    "winnable": "With all cards known, this deal could have been won.",
    "unwinnable": "This deal could not have been won, even with all cards known.",
    "unknown": "The solver could not tell whether this deal can be won.",
}


@click.command("play")
@options.deal_flag
@click.option("--winnable", is_flag=True, help="Take a random deal that is known to be winnable.")
@click.option("--save", type=options.PathText(), help="Add the game to this file of records.")
@click.option("--resume", type=options.PathText(), help="Go on with this file's unfinished game.")
@click.option("--auto/--no-auto", default=None, help="Make forced moves unasked; on at a terminal.")
@options.rule_flags
@terminal.notices()
def command(save: str | None, resume: str | None, auto: bool | None, **flags: Any) -> None:
    """Play a deal (a random one by default) in the terminal. Type help there for the moves."""
    if resume:
        options.refuse_others(flags, (), "--resume takes the deal and the rules from its file")
        sitting = Sitting.resumed(resume)
    elif flags["winnable"] and flags["deal"] is not None:
        raise ValueError("give --deal or --winnable, not both")
    else:
        rules = options.take_rules(flags)
        deal = winnable_deal(rules) if flags["winnable"] else options.one_deal(flags["deal"])
        sitting = Sitting(deal, rules)
    dialogue = _Dialogue(sitting, save or resume, auto)
    if dialogue.file:
        check_appendable(dialogue.file)
    if hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(errors="replace")
    print(f"{options.deal_title(sitting.deal)}, {sitting.rules}. Type help for how to play.")
    try:
        dialogue.run()
    finally:
        if dialogue.file and sitting.actions:
            with stops_deferred():  # a terminal that closes sends two
                sitting.save(dialogue.file)
    if not sitting.game.is_over:
        print(f"You left the game at {dialogue.scene().score}.")
    if dialogue.file and sitting.actions:
        dialogue.say_where()


class _Dialogue:
    """Each command is a method of its name, which says whether the game has changed."""

    def __init__(self, sitting: Sitting, file: str | None, auto: bool | None) -> None:
        self.sitting, self.file = sitting, file
        # A program that pipes its moves in gives the forced ones too, and means each Enter.
        self.is_typed = bool(sys.stdin and sys.stdin.isatty())
        self.auto = self.is_typed if auto is None else auto
        self.marked = len(sitting.actions)  # the moves after so many get a star

    def run(self) -> None:
        is_changed = True
        while True:
            if is_changed:
                self._play_forced()
                self._show()
            print("> ", end="", flush=True)
            line = sys.stdin.readline() if sys.stdin else ""
            if not line or not self.is_typed:
                print(printable(line.strip()))
            word, _, rest = line.strip().partition(" ")
            word = _SHORT.get(word.lower(), word.lower())
            if not line or word == "quit":
                return
            try:
                if word in ("undo", "restart", "hint", "finish", "review", "help") and not rest:
                    is_changed = getattr(self, word)()
                else:
                    is_changed = self.save(rest.strip()) if word == "save" else self._move(line)
            except (ValueError, OSError) as error:
                is_changed = False
                print(Pen().signs(printable(getattr(error, "strerror", None) or str(error))))

    def scene(self) -> Scene:
        sitting = self.sitting
        before = played_out(sitting.deal, sitting.rules, sitting.actions[: self.marked])
        return Scene.of(sitting.game.observe(), sitting.rules, before.observe())

    def _play_forced(self) -> None:
        game, made = self.sitting.game, list[str]()
        while self.auto and len(legal := game.legal_moves()) == 1:
            if not made and game.waste:
                made.append(f"{with_sign(game.waste[-1])} is on the waste")
            is_turn = legal == [DRAW] and not moves.draw_stalls(game)
            name = moves.describe_move(game, legal[0])
            self.sitting.play(legal[0])
            made.append(f"drew {with_sign(game.waste[-1])}" if is_turn else name)
        if made:
            print(Pen().signs(f"\nWith no choice: {', '.join(made)}."))

    def _show(self) -> None:
        game = self.sitting.game
        print(f"\n{as_text(self.scene())}")
        for number, action in enumerate(game.legal_moves(), start=1):
            print(f"{number:3}) {Pen().signs(moves.describe_move(game, action))}")
        if game.is_over:
            self._sum_up()
        elif self.sitting.finishing_moves():
            print("The game is as good as won: type finish.")
        elif moves.is_last_pass(game):
            print(f"This is your last pass. {moves.LAST_PASS}")

    def _sum_up(self) -> None:
        game, deal = self.sitting.game, self.sitting.deal
        print(f"{moves.describe_result(self.scene())}\n", flush=True)
        rows = [("you", game.foundation_cards, game.points, game.money)]
        with warnings.catch_warnings(action="ignore"):  # that ppo was trained under other rules
            for name in _RIVALS:
                rival = evaluate(name, game.rules, [deal])
                rows.append((name, rival.foundation_cards[0], rival.points[0], rival.money[0]))
        cells = [(name, str(up), str(points), dollars(money)) for name, up, points, money in rows]
        terminal.print_table(("player", "cards", "points", "money"), cells)
        if game.outcome != Outcome.WON:
            print(f"\n{_VERDICTS[solve(deal, game.rules).verdict]}")
        print(f"\n{_AT_THE_END}")

    def _require_running(self) -> None:
        if self.sitting.game.is_over:
            raise ValueError(f"The game is over. {_AT_THE_END}")

    def _move(self, line: str) -> bool:
        self._require_running()
        action = self.sitting.game.parse_move(line)
        is_slip = not line.strip() and (self.is_typed or self.auto)
        if is_slip and moves.draw_stalls(self.sitting.game):
            raise ValueError("This draw would end the game as stalled. If you mean it, type draw.")
        self.marked = len(self.sitting.actions)
        self.sitting.play(action)
        return True

    def undo(self) -> bool:
        moves_kept = self.sitting.last_choice() if self.auto else len(self.sitting.actions) - 1
        if moves_kept is None or moves_kept < 0:
            raise ValueError("There is no move to take back.")
        self.sitting.go_back(moves_kept)
        self.marked = moves_kept
        return True

    def restart(self) -> bool:
        if self.file and self.sitting.game.is_over:
            self.sitting.save(self.file)
        self.sitting.go_back(0)
        self.marked = 0
        return True

    def hint(self) -> bool:
        self._require_running()
        values, best = self.sitting.hint()
        print("Foundation cards at the end, as the planner estimates them:")
        for number, (action, value) in enumerate(values.items(), start=1):
            name = Pen().signs(moves.describe_move(self.sitting.game, action))
            print(f"{number:3}) {value:4.1f}  {name}{'  <- its choice' * (action == best)}")
        return False

    def finish(self) -> bool:
        self._require_running()
        if not (line := self.sitting.finishing_moves()):
            raise ValueError("The game is not sure to be won yet.")
        for action in line:
            self.sitting.play(action)
        self.marked = len(self.sitting.actions)
        return True

    def review(self) -> bool:
        if not self.sitting.game.is_over:
            raise ValueError("A review knows the hidden cards, so it comes after the game.")
        review = review_game(self.sitting.record, DEFAULT_SHUFFLES, DEFAULT_NODES)
        print(words.story(review))
        found = [each([review]) for each in (tables.mistake_table, tables.loss_table)]
        for headings, rows in (each for each in found if each[1]):
            terminal.print_table(headings[1:], [row[1:] for row in rows])
        if not any(rows for _, rows in found):
            print("The expert found no mistake.")
        return False

    def save(self, file: str) -> bool:
        file = os.path.expanduser(file.strip("\"'")) or self.file or DEFAULT_FILE
        self.sitting.save(file)
        self.file = file
        self.say_where()
        return False

    def say_where(self) -> None:
        file = printable(shlex.quote(self.file or ""))
        then = (
            f"review {file} --html review.html"
            if self.sitting.game.is_over
            else f"play --resume {file}"
        )
        print(f"The game is saved. Next: canfield {then}")

    def help(self) -> bool:
        print(HELP)
        return False
