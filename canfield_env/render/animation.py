"""A game as a GIF."""

from collections.abc import Sequence
from typing import IO

from PIL import Image

from canfield_env.cards import SUIT_LETTERS, SUIT_SIGNS
from canfield_env.render.picture import SIZE, as_image
from canfield_env.render.scene import Scene

_LAST_FRAME_MS = 3000
_SHORTEST_MS = 20  # browsers slow down anything shorter
_LETTERS = str.maketrans(SUIT_SIGNS, SUIT_LETTERS)  # the font has no suit signs


def write_gif(file: IO[bytes], shown: Sequence[tuple[Scene, str]], delay: float) -> None:
    """Write scenes with their captions, each for `delay` seconds."""
    # With one palette and no dithering, a frame stores only the pixels that changed.
    samples = (shown[0], shown[len(shown) // 3], shown[2 * len(shown) // 3], shown[-1])
    sheet = Image.new("RGB", (SIZE[0], len(samples) * SIZE[1]))
    for index, (scene, _) in enumerate(samples):
        sheet.paste(as_image(scene), (0, index * SIZE[1]))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2)
    frames = [
        as_image(scene, caption.translate(_LETTERS)).quantize(
            palette=palette, dither=Image.Dither.NONE
        )
        for scene, caption in shown
    ]
    durations = [max(round(1000 * delay), _SHORTEST_MS)] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
