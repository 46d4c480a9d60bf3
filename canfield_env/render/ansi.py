"""The table as text for a terminal."""

from itertools import zip_longest

from canfield_env.cards import SUIT_LETTERS, SUIT_SIGNS, UNSEEN_NAME, is_red, rank_label, with_sign
from canfield_env.outcome import Outcome
from canfield_env.render.scene import Pile, Scene

_CELL = 9
_RED, _MARKED, _DIM = "91", "1", "2"


class Pen:
    """Writes cards as standard output can show them: in colour and with suit signs, or without."""

    def __init__(self) -> None:
        from rich.console import Console

        console = Console()
        self.suits = SUIT_LETTERS if console.options.ascii_only else SUIT_SIGNS
        self.colour = console.color_system is not None and not console.no_color

    def label(self, name: str) -> str:
        return "##" if name == UNSEEN_NAME else self.signs(with_sign(name))

    def signs(self, text: str) -> str:
        """The text, with letters for its suit signs if need be."""
        return text.translate(str.maketrans(SUIT_SIGNS, self.suits))

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and text else text

    def card(self, name: str) -> str:
        return self.paint(self.label(name), _RED) if is_red(name) else self.label(name)

    def cell(self, name: str, marked: bool = False, note: str = "") -> str:
        """A card, a star if it has just moved, and a note, padded to the width of a column."""
        star = "*" if marked else ""
        padding = " " * (_CELL - len(self.label(name) + star + note))
        return self.card(name) + self.paint(star, _MARKED) + note + padding


def as_text(scene: Scene) -> str:
    pen = Pen()

    def top(pile: Pile) -> str:
        if not pile:
            return "--".ljust(_CELL)
        return pen.cell(pile[-1], pile[-1] in scene.moved, f" ({len(pile)})")

    def heading(*titles: str) -> str:
        return pen.paint("".join(title.ljust(_CELL) for title in titles).rstrip(), _DIM)

    lines = [
        f"Base {rank_label(scene.base)}, {scene.pass_label}: {scene.score}",
        "",
        heading("stock", "waste", "", "foundations"),
        top(scene.stock) + top(scene.waste) + " " * _CELL + "".join(map(top, scene.foundations)),
        "",
        heading("reserve", "", "", *(f"column {index}" for index in range(len(scene.columns)))),
    ]
    columns = [
        [pen.cell(name, name in scene.moved) for name in column] or [top(())]
        for column in scene.columns
    ]
    for row in zip_longest([top(scene.reserve)], [], [], *columns, fillvalue=" " * _CELL):
        lines.append("".join(row))
    for title, pile in scene.open_piles:
        lines += ["", f"{title}, from the top: {' '.join(map(pen.card, reversed(pile)))}"]
    if scene.outcome != Outcome.PLAYING:
        lines += ["", f"Game over: {scene.outcome.name.lower()}."]
    return "".join(line.rstrip() + "\n" for line in lines)
