"""Makes the README's picture: the shipped agent on the first test deal that it wins."""

from pathlib import Path

from canfield_agents import play_games
from canfield_env import TEST_DEALS, Outcome

if __name__ == "__main__":
    records = play_games("ppo", deals=TEST_DEALS[:100])
    won = next(record for record in records if record.outcome == Outcome.WON)
    won.write_gif(Path(__file__).with_name("game.gif"), delay=0.2)
