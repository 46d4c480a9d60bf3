"""The game in words, for language models."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector.utils import read_from_shared_memory

from canfield_env.cards import PLAIN
from canfield_env.deals.files import Deals
from canfield_env.envs.single import CanfieldEnv
from canfield_env.game import Game
from canfield_env.outcome import Outcome
from canfield_env.rules import Rules, RulesLike
from canfield_env.support import checks
from canfield_env.text import saying
from canfield_env.text.replies import UnreadableError, read_reply

DEFAULT_TRIES = 2
_LONGEST = 2048  # characters of an observation. A reply may have any length.


class CanfieldTextEnv(gymnasium.Env[str, str]):
    """`CanfieldEnv`, with a text as its observation and a reply as its action.

    A reply that names no legal move changes nothing. The next observation begins with the reason.

    Args:
        rules, memory, auto_draw, reward, deals: as in `CanfieldEnv`.
        tries: the further replies that one move may take, before the game is forfeit.
        render_mode: `"ansi"` or None.

    Attributes:
        instructions: the rule sheet and how to reply, for a system prompt.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        rules: RulesLike = "classic",
        memory: bool = True,
        auto_draw: bool = False,
        reward: str = "cards",
        deals: Deals | None = None,
        tries: int = DEFAULT_TRIES,
        render_mode: str | None = None,
        actions: str = "piles",
    ) -> None:
        checks.choice("actions", actions, ["piles"])
        if render_mode is not None:
            self.render_mode = checks.choice("render_mode", render_mode, ["ansi"])
        self._env = CanfieldEnv(
            rules, "piles", reward, auto_draw, "raise", deals, render_mode, memory
        )
        self._tries = checks.integer("tries", tries, 0, 1000)
        self._counts = {"illegal_moves": 0, "unreadable": 0}
        self._left: int | None = None  # tries at this move; None between games
        self.instructions = saying.instructions(self.rules, self._tries)
        self.observation_space = _Text(_LONGEST, charset=string.printable)
        self.action_space = spaces.Text(_LONGEST, min_length=0, charset=string.printable)

    @property
    def rules(self) -> Rules:
        return self._env.rules

    @property
    def game(self) -> Game:
        """A copy of the game in play. It knows the hidden cards, so it is not for fair agents."""
        return self._env.game

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """As `CanfieldEnv.reset`, with the same deals from the same seeds."""
        self._env.reset(seed=seed, options=options)
        super().reset(seed=seed)
        self._left, self._counts = self._tries, dict.fromkeys(self._counts, 0)
        return self._shown({"played": []})

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if self._left is None:
            raise RuntimeError("there is no game in play: call reset() before the next step")
        if not isinstance(action, str):
            raise ValueError(f"an action of the text env is a string, not {checks.brief(action)}")
        game = self.game
        try:  # `auto_draw` may have ended the game at its reset; then any reply ends the episode
            move = 0 if game.is_over else read_reply(game, action)
        except ValueError as error:
            return self._refuse(error)
        _, reward, ended, _, info = self._env.step(move)
        self._left = None if ended else self._tries
        text, info = self._shown(info | {"action": move, "played": [move]})
        return text, reward, ended, False, info

    def _refuse(self, error: ValueError) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self._counts["illegal_moves"] += 1
        self._counts["unreadable"] += isinstance(error, UnreadableError)
        info: dict[str, Any] = {"action": -1, "played": [], "illegal_action": True}
        if self._left:
            reward, then = 0.0, f"Tries left: {self._left}."
        else:
            (reward, scores), then = self._env._give_up(), "The game is forfeit."
            info |= scores | {"outcome": Outcome.FORFEIT}
        self._left = self._left - 1 if self._left else None
        text, info = self._shown(info)
        return (
            f"No move was made. {str(error).translate(PLAIN)} {then}\n{text}",
            reward,
            self._left is None,
            False,
            info,
        )

    def _shown(self, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        game = self.game
        legal = [] if self._left is None else game.legal_moves()
        moves, text = [game.move_name(action) for action in legal], game.describe(self._env.memory)
        info = {"illegal_action": False} | info | self._counts | {"moves": moves}
        info.pop("action_mask", None)
        return text + f"\nLegal moves: {'; '.join(moves)}" * bool(moves), info

    def render(self) -> Any:
        return self._env.render()


class _Text(spaces.Text):
    """A `Text` that an `AsyncVectorEnv` can share between its processes.

    That env reads its shared memory once, and expects a view of it. For a plain `Text` it gets a
    copy, whose texts stay blank.
    """


class _SharedTexts(Sequence[str]):
    """A view of the texts in shared memory. Its copy is a tuple."""

    def __init__(self, space: _Text, shared_memory: Any, n: int = 1) -> None:
        self._space, self._memory, self._count = space, shared_memory, n

    def _read(self) -> Any:
        return read_from_shared_memory.dispatch(spaces.Text)(self._space, self._memory, self._count)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __deepcopy__(self, _: object) -> Any:
        return self._read()


read_from_shared_memory.register(_Text, _SharedTexts)
