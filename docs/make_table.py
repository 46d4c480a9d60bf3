"""Makes the picture of rules.md: a game in play, with the name of each part of the table."""

from pathlib import Path

from PIL import ImageDraw, ImageFont

from canfield_agents import load
from canfield_env import Games
from canfield_env.render.picture import as_image
from canfield_env.render.scene import Scene

# Each label, its centre, and the box that it names.
LABELS = (
    ("talon = stock + waste", (118, 52), (12, 52, 224, 195)),
    ("foundations", (512, 52), (318, 52, 706, 195)),
    ("reserve", (66, 354), (12, 201, 120, 354)),
    ("columns (the tableau)", (512, 504), (318, 201, 706, 504)),
)

if __name__ == "__main__":
    games, player = Games([2]), load("greedy")
    for _ in range(24):
        games.play(player.act(games.observe(), games.masks()))
    image = as_image(Scene.of(games.observe()[0], games.rules)).crop((0, 0, 720, 524))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for text, centre, box in LABELS:
        pen.rounded_rectangle(box, 8, outline="#ffd75e", width=2)
        left, top, right, bottom = pen.textbbox(centre, text, font, "mm")
        pen.rounded_rectangle((left - 7, top - 3, right + 7, bottom + 3), 5, fill="#ffd75e")
        pen.text(centre, text, "#0b3321", font, "mm")
    image.save(Path(__file__).with_name("table.png"), optimize=True)
