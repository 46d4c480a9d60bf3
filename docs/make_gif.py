"""Makes the README's picture: the shipped agent on the first test deal that it wins."""

import sys
from pathlib import Path

from canfield_agents import evaluate
from canfield_train.cli import main

if __name__ == "__main__":
    deal = int(evaluate("ppo", deals=range(100)).won.argmax())
    gif = Path(__file__).with_name("game.gif")
    sys.exit(main(["watch", "ppo", "--deal", str(deal), "--delay", "0.2", "--gif", str(gif)]))
