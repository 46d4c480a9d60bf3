"""Cards, drawn large with Pillow and scaled down to smooth their edges. No system font is used."""

import functools
import math
from typing import Any

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from canfield_env.cards import UNSEEN_NAME, is_red, rank_label

WIDTH, HEIGHT = 80, 112
MARGIN = 8  # around a card's sprite, for its shadow and its glow
CHIP = (34, 22)

RED, BLACK, PAPER, GOLD = "#c8202f", "#1c1f26", "#fdfcf7", "#ffd257"
_EDGE, _BACK, _BACK_LINES, _COURT = "#9aa09a", "#21458c", "#6f93d6", "#f6ebc8"
_SCALE = 4
_RADIUS = 7

Point = tuple[float, float]
Box = tuple[float, float, float, float]

# Pips of the number cards, from -1 to 1 across and down.
_FOUR = [(x, y) for x in (-1, 1) for y in (-1, 1)]
_SIX = [*_FOUR, (-1, 0), (1, 0)]
_EIGHT = [*_FOUR, *((x, y / 3) for x, y in _FOUR)]
_PIPS: dict[str, list[Any]] = {
    "2": [(0, -1), (0, 1)],
    "3": [(0, -1), (0, 0), (0, 1)],
    "4": _FOUR,
    "5": [*_FOUR, (0, 0)],
    "6": _SIX,
    "7": [*_SIX, (0, -0.5)],
    "8": [*_SIX, (0, -0.5), (0, 0.5)],
    "9": [*_EIGHT, (0, 0)],
    "T": [*_EIGHT, (0, -2 / 3), (0, 2 / 3)],
}
# The upper edge of each court card's headgear, from its middle.
_CROWNS: dict[str, list[Point]] = {
    "K": [(-19, -12), (-9, -1), (0, -16), (9, -1), (19, -12)],
    "Q": [
        (-19, -5),
        (-12, 0),
        (-10, -11),
        (-4, -1),
        (0, -14),
        (4, -1),
        (10, -11),
        (12, 0),
        (19, -5),
    ],
    "J": [(-23, 3), (-18, -7), (-11, -8), (-5, -2), (0, -15), (5, -2), (11, -8), (18, -7), (23, 3)],
}
_BALLS = {"K": 2, "Q": 2, "J": 4}  # every so many of those points has one
_BRIMS = ([(15, 9), (-15, 9)], [(16, -1), (14, 9), (-14, 9), (-16, -1)])  # a crown's, a cap's


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)  # Aileron, which is part of Pillow


def _heart() -> list[Point]:
    """Two round lobes that meet in a point, within -1 to 1."""
    lobe = [
        (0.49 + 0.51 * math.cos(angle), -0.45 + 0.52 * math.sin(angle))
        for angle in (math.radians(degrees) for degrees in range(-165, 41, 5))
    ]
    right = [*lobe, (0.55, 0.28), (0.25, 0.64), (0.0, 1.0)]
    return right + [(-x, y) for x, y in reversed(right)]


def _disc(x: float, y: float, radius: float) -> list[Point]:
    angles = (math.radians(degrees) for degrees in range(0, 360, 10))
    return [(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles]


_STEM: list[Point] = [(0.06, 0), (0.12, 0.65), (0.38, 1), (-0.38, 1), (-0.12, 0.65), (-0.06, 0)]
_DIAMOND: list[Point] = [(0, -1.05), (0.37, -0.48), (0.82, 0), (0.37, 0.48), (0, 1.05)]
_SUITS: dict[str, list[list[Point]]] = {
    "H": [_heart()],
    "D": [_DIAMOND + [(-x, y) for x, y in reversed(_DIAMOND)]],
    "S": [[(0.92 * x, -0.85 * y - 0.18) for x, y in _heart()], _STEM],
    "C": [
        *(_disc(x, y, 0.44) for x, y in ((0, -0.56), (-0.52, 0.2), (0.52, 0.2))),
        _disc(0, 0, 0.24),
        _STEM,
    ],
}


class _Sheet:
    """A transparent sheet in pixels of the final size, with its origin inside a margin."""

    def __init__(self, width: int = WIDTH, height: int = HEIGHT, margin: int = MARGIN) -> None:
        self._margin = margin
        size = (_SCALE * (width + 2 * margin), _SCALE * (height + 2 * margin))
        self.image = Image.new("RGBA", size)
        self._draw = ImageDraw.Draw(self.image)

    def _at(self, *values: float) -> Any:
        return tuple(_SCALE * (value + self._margin) for value in values)

    def box(self, box: Box, radius: float, fill: Any, edge: Any = None, width: float = 1) -> None:
        self._draw.rounded_rectangle(
            self._at(*box), _SCALE * radius, fill, edge, int(_SCALE * width)
        )

    def shape(self, points: list[Point], fill: Any, edge: Any = None) -> None:
        self._draw.polygon([self._at(*point) for point in points], fill, edge, _SCALE)

    def suit(
        self, suit: str, x: float, y: float, size: float, fill: Any, flip: bool = False
    ) -> None:
        for part in _SUITS[suit]:
            self.shape([(x + size * a, y + size * (-b if flip else b)) for a, b in part], fill)

    def text(self, text: str, x: float, y: float, size: int, fill: Any, anchor: str = "mm") -> None:
        self._draw.text(
            self._at(x, y), text, fill, _font(_SCALE * size), anchor, stroke_width=size // 8
        )

    def blur(self, radius: float) -> None:
        self.image = self.image.filter(ImageFilter.GaussianBlur(_SCALE * radius))
        self._draw = ImageDraw.Draw(self.image)

    def finish(self) -> Image.Image:
        return self.image.reduce(_SCALE)


@functools.cache
def card(name: str) -> Image.Image:
    """A card's face, or its back for UNSEEN_NAME."""
    sheet = _Sheet()
    sheet.box((0, 0.5, WIDTH, HEIGHT + 1), _RADIUS, (0, 0, 0, 90))
    sheet.blur(1.2)
    sheet.box((0, 0, WIDTH, HEIGHT), _RADIUS, PAPER, _EDGE, 0.75)
    if name == UNSEEN_NAME:
        _draw_back(sheet)
    else:
        _draw_face(sheet, name)
    return sheet.finish()


def _draw_back(sheet: _Sheet) -> None:
    sheet.box((4, 4, WIDTH - 4, HEIGHT - 4), 4, _BACK)
    sheet.box((7, 7, WIDTH - 7, HEIGHT - 7), 2, None, _BACK_LINES)
    for row in range(-5, 6):
        for column in range(-4 + row % 2, 5, 2):
            sheet.suit("D", WIDTH / 2 + 6.3 * column, HEIGHT / 2 + 8.2 * row, 5.5, _BACK_LINES)
    sheet.shape(_disc(WIDTH / 2, HEIGHT / 2, 15), _BACK, PAPER)
    sheet.suit("S", WIDTH / 2, HEIGHT / 2, 8, PAPER)


def _draw_face(sheet: _Sheet, name: str) -> None:
    rank, suit, ink = name[0], name[1], RED if is_red(name) else BLACK
    sheet.text(rank_label(name), 7, 20, 20, ink, "ls")
    sheet.suit(suit, WIDTH - 15, 13, 8, ink)
    x, y = WIDTH / 2, 67
    if rank == "A":
        sheet.suit(suit, x, y - 2, 23, ink)
    elif rank in _PIPS:
        for across, down in _PIPS[rank]:
            sheet.suit(suit, x + 18 * across, y + 28 * down, 8, ink, flip=down > 0)
    else:
        sheet.box((9, 28, WIDTH - 9, HEIGHT - 8), 4, _COURT, ink)
        crown = [(x + a, 54 + b) for a, b in [*_CROWNS[rank], *_BRIMS[rank == "J"]]]
        sheet.shape(crown, GOLD, ink)
        for a, b in _CROWNS[rank][:: _BALLS[rank]]:
            sheet.shape(_disc(x + a, 53 + b, 2.4), ink)
        sheet.box((x - 15, 60, x + 15, 65), 1, ink)
        sheet.suit(suit, x, 84, 14, ink)


@functools.cache
def slot(suit: str = "", rank: str = "") -> Image.Image:
    """An empty place; a foundation's shows the card that starts it."""
    sheet, faint = _Sheet(), (255, 255, 255, 70)
    sheet.box((0, 0, WIDTH, HEIGHT), _RADIUS, (0, 0, 0, 36), faint, 1.5)
    if suit:
        sheet.text(rank_label(rank), WIDTH / 2, 34, 26, faint)
        sheet.suit(suit, WIDTH / 2, 72, 17, faint)
    return sheet.finish()


@functools.cache
def glow(height: int) -> Image.Image:
    """The mark around cards that have just moved."""
    sheet = _Sheet(height=height)
    sheet.box((-2.5, -2.5, WIDTH + 2.5, height + 2.5), _RADIUS + 2, None, GOLD, 3.5)
    return sheet.finish()


@functools.lru_cache(maxsize=512)
def lettering(text: str, size: int) -> Image.Image:
    """A line of text as a mask, centred in its height."""
    face = _font(_SCALE * size)
    mask = Image.new("L", (int(face.getlength(text)) + _SCALE, 2 * _SCALE * size))
    ImageDraw.Draw(mask).text((0, _SCALE * size), text, 255, face, "lm", stroke_width=size // 12)
    return mask.reduce(_SCALE)


@functools.cache
def chip(name: str) -> Image.Image:
    """A small card for lists."""
    sheet, ink = _Sheet(*CHIP, margin=0), RED if is_red(name) else BLACK
    sheet.box((1, 1, CHIP[0] - 1, CHIP[1] - 1), 3, PAPER)
    sheet.text(rank_label(name), 11, 11, 13, ink)
    sheet.suit(name[1], 25.5, 11, 5, ink)
    return sheet.finish()
