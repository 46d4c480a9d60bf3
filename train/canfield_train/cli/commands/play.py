"""`canfield play`."""

import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import click

from canfield_agents import evaluate
from canfield_agents.evaluation.records import check_appendable, deal_title, played_out
from canfield_agents.evaluation.tables import Report, printable
from canfield_agents.human import HumanGame, winnable_deal
from canfield_agents.review import summaries
from canfield_agents.review.expert import DEFAULT_SHUFFLES
from canfield_agents.review.judging import review_game
from canfield_env import Outcome, solve
from canfield_env.cards import with_sign
from canfield_env.constants import DRAW
from canfield_env.render.ansi import Pen, as_text
from canfield_env.render.scene import Scene, dollars
from canfield_env.solver import DEFAULT_NODES
from canfield_env.support.progress import stops_deferred
from canfield_env.text import saying
from canfield_train.cli import options, terminal

DEFAULT_FILE = "canfield-games.jsonl"
HELP = f"""\
Enter      draw
3          the move with that number in the list
7h         move that card: up if it can go, else to its only place
7h 8s      move it onto the 8 of spades
7h up      ... to its foundation; or: 7h space, 7h column 2
seen (s)   list the cards that you have seen, as every agent is told them
undo (u)   take your last move back
restart    begin this deal again
hint (h)   the search's estimate for each move
finish     play out a game that is as good as won
review     name your mistakes, once the game is over
save FILE  add the game to a file: by default that of --save, or {DEFAULT_FILE}
help (?)   this text
quit (q)   stop

Foundations build up in suit from the base rank, Ace on King. Columns build down in
alternating colour, King on Ace. The reserve fills an empty column at once."""

_SHORT = {"s": "seen", "u": "undo", "h": "hint", "?": "help", "q": "quit", "exit": "quit"}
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
        human = HumanGame.resumed(resume)
    elif flags["winnable"] and flags["deal"] is not None:
        raise ValueError("give --deal or --winnable, not both")
    else:
        rules = options.take_rules(flags)
        deal = winnable_deal(rules) if flags["winnable"] else options.one_deal(flags["deal"])
        human = HumanGame(deal, rules)
    dialogue = _Dialogue(human, save or resume, auto)
    if dialogue.file:
        check_appendable(dialogue.file)
    if hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(errors="replace")
    print(f"{deal_title(human.deal)}, {human.rules}. Type help for how to play.")
    try:
        dialogue.run()
    finally:
        if dialogue.file and human.actions:
            with stops_deferred():  # a terminal that closes sends two
                human.save(dialogue.file)
    if not human.game.is_over:
        print(f"You left the game at {dialogue.scene().score}.")
    if dialogue.file and human.actions:
        dialogue.say_where()


class _Dialogue:
    """Reads a person's moves and commands, and shows the game."""

    def __init__(self, human: HumanGame, file: str | None, auto: bool | None) -> None:
        self.human, self.file = human, file
        # A program that pipes its moves in gives the forced ones too, and means each Enter.
        self.is_typed = bool(sys.stdin and sys.stdin.isatty())
        self.auto = self.is_typed if auto is None else auto
        self.marked = len(human.actions)  # the moves after so many get a star
        self._commands: dict[str, Callable[[], None]] = {
            "seen": lambda: print(human.game.describe()),
            "undo": self.undo,
            "restart": self.restart,
            "hint": self.hint,
            "finish": self.finish,
            "review": self.review,
            "help": lambda: print(HELP),
        }

    def run(self) -> None:
        self._go_on()
        while line := self._read():
            word, _, rest = line.strip().partition(" ")
            word = _SHORT.get(word.lower(), word.lower())
            if word == "quit":
                return
            try:
                if word == "save":
                    self.save(rest.strip())
                elif word in self._commands and not rest:
                    self._commands[word]()
                else:
                    self._move(line)
            except (ValueError, OSError) as error:
                self._say(printable(getattr(error, "strerror", None) or str(error)))

    def _read(self) -> str:
        """The next line, which is empty at the end of the input."""
        print("> ", end="", flush=True)
        line = sys.stdin.readline() if sys.stdin else ""
        if not line or not self.is_typed:
            print(printable(line.strip()))
        return line

    def _say(self, text: str) -> None:
        print(Pen().signs(text))

    def _go_on(self) -> None:
        """After each change of the game."""
        self._play_forced()
        self._show()

    def scene(self) -> Scene:
        human = self.human
        before = played_out(human.deal, human.rules, human.actions[: self.marked])
        return Scene.of(human.game.observe(), human.rules, before.observe())

    def _play_forced(self) -> None:
        game, made = self.human.game, list[str]()
        while self.auto and len(legal := game.legal_moves()) == 1:
            if not made and game.waste:
                made.append(f"{with_sign(game.waste[-1])} is on the waste")
            is_turn = legal == [DRAW] and not saying.draw_stalls(game)
            name = saying.say_move(game, legal[0]).caption
            self.human.play(legal[0])
            made.append(f"drew {with_sign(game.waste[-1])}" if is_turn else name)
        if made:
            self._say(f"\nWith no choice: {', '.join(made)}.")

    def _show(self) -> None:
        game = self.human.game
        print(f"\n{as_text(self.scene())}")
        for number, action in enumerate(game.legal_moves(), start=1):
            self._say(f"{number:3}) {saying.say_move(game, action).caption}")
        if game.is_over:
            self._sum_up()
        elif self.human.finishing_moves():
            print("The game is as good as won: type finish.")
        elif saying.is_last_pass(game):
            print(f"This is your last pass. {saying.LAST_PASS}")

    def _sum_up(self) -> None:
        game, deal = self.human.game, self.human.deal
        print(f"{saying.describe_result(self.scene())}\n", flush=True)
        rows = [("you", game.foundation_cards, game.points, game.money)]
        with warnings.catch_warnings(action="ignore"):  # that ppo was trained under other rules
            for name in _RIVALS:
                rival = evaluate(name, game.rules, [deal])
                rows.append((name, rival.foundation_cards[0], rival.points[0], rival.money[0]))
        cells: list[Sequence[str]] = [
            (name, str(up), str(points), dollars(money)) for name, up, points, money in rows
        ]
        print(Report((("player", "cards", "points", "money"), cells)))
        if game.outcome != Outcome.WON:
            print(f"\n{_VERDICTS[solve(deal, game.rules).verdict]}")
        print(f"\n{_AT_THE_END}")

    def _require_running(self) -> None:
        if self.human.game.is_over:
            raise ValueError(f"The game is over. {_AT_THE_END}")

    def _move(self, line: str) -> None:
        self._require_running()
        action = self.human.game.parse_move(line)
        is_slip = not line.strip() and (self.is_typed or self.auto)
        if is_slip and saying.draw_stalls(self.human.game):
            raise ValueError("This draw would end the game as stalled. If you mean it, type draw.")
        self.marked = len(self.human.actions)
        self.human.play(action)
        self._go_on()

    def undo(self) -> None:
        moves_kept = self.human.last_choice() if self.auto else len(self.human.actions) - 1
        if moves_kept is None or moves_kept < 0:
            raise ValueError("There is no move to take back.")
        self.human.go_back(moves_kept)
        self.marked = moves_kept
        self._go_on()

    def restart(self) -> None:
        if self.file and self.human.game.is_over:
            self.human.save(self.file)
        self.human.go_back(0)
        self.marked = 0
        self._go_on()

    def hint(self) -> None:
        self._require_running()
        values, best = self.human.hint()
        print("Foundation cards at the end, as the search estimates them:")
        for number, (action, value) in enumerate(values.items(), start=1):
            name = saying.say_move(self.human.game, action).caption
            mark = "  <- its choice" if action == best else ""
            self._say(f"{number:3}) {value:4.1f}  {name}{mark}")

    def finish(self) -> None:
        self._require_running()
        if not (line := self.human.finishing_moves()):
            raise ValueError("The game is not sure to be won yet.")
        for action in line:
            self.human.play(action)
        self.marked = len(self.human.actions)
        self._go_on()

    def review(self) -> None:
        if not self.human.game.is_over:
            raise ValueError("A review knows the hidden cards, so it comes after the game.")
        review = review_game(self.human.record, DEFAULT_SHUFFLES, DEFAULT_NODES)
        print(review.story)
        headings, rows = summaries.mistake_table([review])
        if rows:
            print(Report((headings[1:], [row[1:] for row in rows])))
        else:
            print("The expert found no mistake.")

    def save(self, file: str) -> None:
        file = os.path.expanduser(file.strip("\"'")) or self.file or DEFAULT_FILE
        self.human.save(file)
        self.file = file
        self.say_where()

    def say_where(self) -> None:
        file = printable(shlex.quote(self.file or ""))
        if self.human.game.is_over:
            print(f"The game is saved. Next: canfield review {file} --html review.html")
        else:
            print(f"The game is saved. Next: canfield play --resume {file}")
