"""The game in words, for language models."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import read_from_shared_memory

from canfield_env.cards import PLAIN
from canfield_env.constants import LOOK
from canfield_env.deals.files import Deals
from canfield_env.envs.single import CanfieldEnv
from canfield_env.envs.time_limit import limit_of_make
from canfield_env.game import Game
from canfield_env.games import as_pile_actions, records_under
from canfield_env.outcome import Outcome
from canfield_env.rules import Rules, RulesLike
from canfield_env.support import checks
from canfield_env.text.replies import UnreadableError, read_card_reply, read_reply
from canfield_env.text.saying import MoveWords, instructions, say_move, say_moves

DEFAULT_TRIES = 2
_LONGEST = 2048  # characters of an observation. A reply may have any length.


class CanfieldTextEnv(gymnasium.Env[str, str]):
    """`CanfieldEnv`, with a text as its observation and a reply as its action.

    A reply counts as the move in its last `\\boxed{}` or `<answer>` outside its thoughts, or as a
    whole if it is one move. One that chooses no legal move changes nothing, and the next
    observation begins with the reason.

    The info has the names of the legal `moves`; the `action` that was made, or -1; as `played`, the
    moves that the step or the reset made, the env's own too, as ids of `actions="piles"`; and the
    game's counts of `illegal_moves` and of those that were `unreadable`.

    Args:
        rules, memory, auto_draw, reward, deals: as in `CanfieldEnv`.
        tries: the further replies that one move may take, before the game is forfeit.
        render_mode: `"ansi"` or None.
        actions: `"piles"`; or `"cards"`, where a move may name any card that drawing can reach,
            `look` takes the place of `draw`, and the env makes the moves that can cost nothing.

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
        if render_mode is not None:
            self.render_mode = checks.choice("render_mode", render_mode, ["ansi"])
        self._env = CanfieldEnv(
            rules,
            observation="piles",
            reward=reward,
            auto_draw=auto_draw,
            on_illegal="raise",
            deals=deals,
            render_mode=render_mode,
            memory=memory,
            actions=actions,
        )
        self._tries = checks.integer("tries", tries, 0, 1000)
        self._left: int | None = None  # tries at this move; None between games
        self._counts = {"illegal_moves": 0, "unreadable": 0}
        self._age, self._last_step = 0, limit_of_make()
        self.instructions = instructions(self.rules, self._tries, actions)
        self.observation_space = _Text(_LONGEST, charset=string.printable)
        self.action_space = spaces.Text(_LONGEST, min_length=0, charset=string.printable)

    @property
    def rules(self) -> Rules:
        return self._env.rules

    @property
    def actions(self) -> str:
        return self._env.actions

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
        self._age = 0
        given = (options or {}).get("game")
        start = None if given is None else records_under(self.rules, given)
        return self._shown({"played": self._env._batch.all_actions([], start)[0]})

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Make the move that a reply chooses."""
        if self._left is None:
            raise RuntimeError("there is no game in play: call reset() before the next step")
        if not isinstance(action, str):
            raise ValueError(f"an action of the text env is a string, not {checks.brief(action)}")
        game = self.game
        self._age += 1
        try:
            chosen = self._read(game, action)
        except ValueError as error:
            return self._refuse(error)
        _, reward, ended, _, info = self._env.step(chosen)
        self._left = None if ended else self._tries
        text, info = self._shown(info | {"action": chosen, "played": self._played(game, chosen)})
        return text, reward, ended, False, info

    def render(self) -> Any:
        return self._env.render()

    def _read(self, game: Game, reply: str) -> int:
        if game.is_over:  # by the env's own moves at its reset; any reply ends the episode
            return 0
        if self.actions == "cards":
            return read_card_reply(game, reply, self._legal(game))
        return read_reply(game, reply)

    def _legal(self, game: Game) -> dict[int, MoveWords]:
        if game.is_over or self._left is None:
            return {}
        if self.actions == "piles":
            return say_moves(game)
        legal = np.flatnonzero(self._env.action_masks()).tolist()
        return {action: _say_card_move(game, action) for action in legal}

    def _played(self, before: Game, action: int) -> list[int]:
        """The moves of one step, with the env's own."""
        start = records_under(self.rules, before)
        return self._env._batch.all_actions([np.array([action])], start)[0]

    def _refuse(self, error: ValueError) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self._counts["illegal_moves"] += 1
        self._counts["unreadable"] += isinstance(error, UnreadableError)
        info: dict[str, Any] = {"action": -1, "played": [], "illegal_action": True}
        if self._left:
            reward, then = 0.0, f"Tries left: {self._left}."
            self._left -= 1
        else:
            reward, scores = self._env._give_up()
            info |= scores | {"outcome": Outcome.FORFEIT}
            then = "The game is forfeit."
            self._left = None
        text, info = self._shown(info)
        text = f"No move was made. {str(error).translate(PLAIN)} {then}\n{text}"
        return text, reward, self._left is None, False, info

    def _shown(self, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        game = self.game
        text = game.describe(self._env.memory)
        moves = [move.typed for move in self._legal(game).values()]
        if moves:
            text += f"\nLegal moves: {'; '.join(moves)}"
        info = {"illegal_action": False} | info | self._counts | {"moves": moves}
        info.pop("action_mask", None)
        if self._last_step is not None and self._age >= self._last_step:
            info = self._env._scores() | info
        return text, info


def _say_card_move(game: Game, action: int) -> MoveWords:
    """An action that names a card has the words of the move that follows its draws."""
    if action == LOOK:
        return MoveWords(typed="look", caption="look")
    *draws, move = as_pile_actions(game, [[action]], own_moves=False)[0]
    drawn = game.copy()
    for draw in draws:
        drawn.play(draw)
    return say_move(drawn, move)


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


read_from_shared_memory.register(_Text, _SharedTexts)  # type: ignore[arg-type]
