"""Makes the picture of review.md: the costliest of `ppo`'s games, at its first mistake.

Needs playwright, and Chromium on the PATH.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from canfield_agents import play_games, review_games

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def screenshot(html: Path, chromium: str) -> bytes:
    from playwright.sync_api import sync_playwright  # the tests import QUIET without it

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.25)
        page.goto(html.as_uri())
        page.keyboard.press("n")
        return page.screenshot(full_page=True)


if __name__ == "__main__":
    chromium = shutil.which("chromium") or sys.exit("Chromium is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        html = Path(folder, "review.html")
        review_games(play_games("ppo", deals=range(20))).write_html(html)
        picture = Image.open(io.BytesIO(screenshot(html, chromium))).convert("RGB")
    small = picture.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_name("review.png"), optimize=True)
