"""The game as a picture of a card table, and as a GIF of such pictures."""

import functools
from collections.abc import Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from canfield_env.cards import SUIT_LETTERS, SUIT_SIGNS, UNSEEN_NAME, rank_label
from canfield_env.outcome import Outcome
from canfield_env.render import sprites
from canfield_env.render.scene import Pile, Scene
from canfield_env.render.sprites import GOLD, HEIGHT, MARGIN, WIDTH

SIZE = (720, 656)

_BAR = 40  # the height of the bars for the score and the caption
_LEFT, _WASTE_X, _COLUMN_X, _PITCH = 24, 124, 328, 96
_TOP_ROW, _SECOND_ROW = 58, 206
_OVERLAP, _FAN = 24, 34  # how much shows of a covered card
_CHIPS_A_ROW = 8
_FELT, _TEXT, _FAINT, _DARK = "#1b7247", "#f4f1e4", "#b9d8c2", "#0b3321"
_LAST_FRAME_MS = 3000
_UNCHANGED = 255  # the transparent entry of a GIF's palette
_SHORTEST_MS = 20  # browsers slow down anything shorter
_LETTERS = str.maketrans(SUIT_SIGNS, SUIT_LETTERS)  # the font has no suit signs


@functools.cache
def _felt() -> Image.Image:
    felt = Image.new("RGB", SIZE, _FELT)  # flat, since a GIF would turn shading into bands
    for top in (0, SIZE[1] - _BAR):
        felt.paste(_DARK, (0, top, SIZE[0], top + _BAR))
    return felt


class _Table:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.image = scene, _felt().copy()

    def text(
        self, text: str, x: float, y: float, size: int, fill: str, anchor: float = 0.5
    ) -> None:
        """`anchor` is the point of the text that lies at x: 0 is its left end, 1 its right."""
        mask = sprites.lettering(text, size)
        self.image.paste(fill, (round(x - anchor * mask.width), round(y - size)), mask)

    def put(self, sprite: Image.Image, x: int, y: int, margin: int = MARGIN) -> None:
        self.image.paste(sprite, (x - margin, y - margin), sprite)

    def pile(self, pile: Pile, x: int, y: int, title: str, spread: int = 1) -> None:
        """A squared pile with its count, and its top `spread` cards fanned out."""
        if not pile:
            self.put(sprites.slot(), x, y)
        depth = min((len(pile) - spread + 4) // 5, 3)
        for layer in range(depth, 0, -1):
            self.put(sprites.card(pile[-spread - 1]), x - 2 * layer, y)
        for index, name in enumerate(pile[-spread:]):
            self.run((name,), x + index * _FAN, y)
        self.text(f"{title} {len(pile)}", x + WIDTH / 2, y + HEIGHT + 14, 14, _FAINT)

    def run(self, cards: Pile, x: int, y: int) -> None:
        for index, name in enumerate(cards):
            self.put(sprites.card(name), x, y + index * _OVERLAP)
        moved = [index for index, name in enumerate(cards) if name in self.scene.moved]
        if moved:
            height = HEIGHT + (len(cards) - 1 - moved[0]) * _OVERLAP
            self.put(sprites.glow(height), x, y + moved[0] * _OVERLAP)

    def lists(self) -> None:
        """The buried cards, where the rules show them."""
        y = _SECOND_ROW + HEIGHT + 32
        for title, pile in self.scene.open_piles:
            self.text(f"{title}, from the top", _LEFT, y + 10, 13, _FAINT, 0)
            for index, name in enumerate(reversed(pile)):
                row, column = divmod(index, _CHIPS_A_ROW)
                x, top = _LEFT + column * sprites.CHIP[0], y + 20 + row * sprites.CHIP[1]
                self.put(sprites.chip(name), x, top, margin=0)
            y = top + sprites.CHIP[1] + 4

    def banner(self, text: str) -> None:
        x, y = _COLUMN_X + 1.5 * _PITCH + WIDTH / 2, SIZE[1] - _BAR / 2
        if self.scene.outcome == Outcome.WON:
            self.text(text, x, _SECOND_ROW + HEIGHT + 130, 64, GOLD)
        self.text(text, SIZE[0] - _LEFT, y, 18, GOLD, 1)


def as_image(scene: Scene, caption: str = "") -> Image.Image:
    table = _Table(scene)
    table.text(f"Base {rank_label(scene.base)}", _LEFT, _BAR / 2, 20, GOLD, 0)
    table.text(scene.pass_label, _WASTE_X, _BAR / 2 + 1, 16, _FAINT, 0)
    table.text(scene.score, SIZE[0] - _LEFT, _BAR / 2, 18, _TEXT, 1)
    table.text(caption, _LEFT, SIZE[1] - _BAR / 2, 17, _TEXT, 0)
    table.pile(scene.stock, _LEFT, _TOP_ROW, "stock")
    spread = sum(name != UNSEEN_NAME for name in scene.waste[-scene.rules.draw :])
    table.pile(scene.waste, _WASTE_X, _TOP_ROW, "waste", max(spread, 1))
    table.pile(scene.reserve, _LEFT, _SECOND_ROW, "reserve")
    for index, (foundation, column) in enumerate(
        zip(scene.foundations, scene.columns, strict=True)
    ):
        x = _COLUMN_X + index * _PITCH
        table.put(sprites.slot(SUIT_LETTERS[index], scene.base), x, _TOP_ROW)
        table.run(foundation[-1:], x, _TOP_ROW)
        table.text(f"{len(foundation)}/13", x + WIDTH / 2, _TOP_ROW + HEIGHT + 14, 14, _FAINT)
        table.put(sprites.slot(), x, _SECOND_ROW)
        table.run(column, x, _SECOND_ROW)
    table.lists()
    if scene.outcome != Outcome.PLAYING:
        table.banner("Won!" if scene.outcome == Outcome.WON else scene.outcome.name.capitalize())
    return table.image


def as_picture(scene: Scene) -> NDArray[np.uint8]:
    """A new uint8 array, (height, width, 3)."""
    return np.array(as_image(scene))


def write_gif(file: IO[bytes], shown: Sequence[tuple[Scene, str]], delay: float) -> None:
    """Write scenes with their captions, each for `delay` seconds."""
    # With one palette and no dithering, a frame stores only the pixels that changed.
    samples = (shown[0], shown[len(shown) // 3], shown[2 * len(shown) // 3], shown[-1])
    sheet = Image.new("RGB", (SIZE[0], len(samples) * SIZE[1]))
    for index, (scene, _) in enumerate(samples):
        sheet.paste(as_image(scene), (0, index * SIZE[1]))
    palette = sheet.quantize(_UNCHANGED, Image.Quantize.MAXCOVERAGE, kmeans=2)
    frames, before = [], np.full(SIZE[::-1], _UNCHANGED, np.uint8)
    for scene, caption in shown:
        image = as_image(scene, caption.translate(_LETTERS))
        frame = image.quantize(palette=palette, dither=Image.Dither.NONE)
        pixels = np.array(frame)
        frame.paste(_UNCHANGED, mask=Image.fromarray(pixels == before))
        frames.append(frame)
        before = pixels
    durations = [max(round(1000 * delay), _SHORTEST_MS)] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(
        file,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=0,
        transparency=_UNCHANGED,
        optimize=False,  # Pillow's own search for unchanged pixels takes most of the time
    )
