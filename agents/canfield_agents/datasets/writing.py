"""From records of games to episodes."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

import canfield_env
from canfield_agents.evaluation.jobs import evaluate
from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.records import Record, checked_records
from canfield_agents.players.planner import DEFAULT_NODES
from canfield_agents.teacher import move_values
from canfield_env import Game, Games, Outcome, Rules
from canfield_env.batch import Batch
from canfield_env.constants import DECK, DRAW
from canfield_env.deals.deal import FIRST_TRAINING_DEAL, FIRST_VALIDATION_DEAL
from canfield_env.rules import ENV_IDS, PRESETS
from canfield_env.support import checks

_REFERENCE_DEALS = range(FIRST_VALIDATION_DEAL, FIRST_VALIDATION_DEAL + 4096)


def write_dataset(
    records: Iterable[Record],
    id: str,
    *,
    observation: str = "features",
    reward: str = "cards",
    auto_draw: bool = False,
    memory: bool = True,
    values: bool = False,
    nodes: int = DEFAULT_NODES,
    overwrite: bool = False,
) -> Any:
    """Replay games in the env, keep each as an episode, and give the `minari.MinariDataset`.

    It appears whole or not at all, where Minari looks for it.

    Args:
        records: anyone's games under one set of rules, as from `play_games` or `read_games`.
        id: such as `"canfield/planner-v0"`.
        observation, reward, auto_draw, memory: the keywords of the env.
        values: keep each position's `move_values`, at so many `nodes`, in the infos.
        overwrite: replace a dataset of that id, once the new one is whole.
    """
    checks.require_extra("minari", "a dataset")
    from canfield_agents.datasets import storage

    folder, games = storage.dataset_folder(id, overwrite), checked_records(records)
    if (first := next(games, None)) is None:
        raise ValueError("there are no games to write")
    rules, teacher_nodes = first.rules, nodes if checks.flag("values", values) else None
    own_ids = (env_id for env_id, preset in ENV_IDS.items() if PRESETS[preset] == rules)
    keywords: dict[str, Any] = {
        "observation": observation,
        "reward": reward,
        "auto_draw": auto_draw,
    }
    keywords |= {"memory": memory, "rules": rules.to_dict()}
    players: dict[str, str] = {}
    held_out = 0
    with (
        gymnasium.make(next(own_ids, next(iter(ENV_IDS))), **keywords) as env,
        storage.new_dataset(folder, id, env, overwrite) as dataset,
    ):
        for record in itertools.chain([first], games):
            if record.rules != rules:
                raise ValueError(f"a dataset has one set of rules, not {rules} and {record.rules}")
            if actions := _actions(record, auto_draw):
                dataset.add(*_episode(env.unwrapped, record, actions, teacher_nodes))
                players[record.agent] = label(record.agent, record.fair)
                held_out += (
                    record.deal.number is not None and record.deal.number < FIRST_TRAINING_DEAL
                )
        if not players:
            raise ValueError("there are no games to write: none has a move that was chosen")
        dataset.about |= _reference_scores(rules, reward) | {
            "algorithm_name": ", ".join(players),
            "description": f"Canfield solitaire under {rules}, played by "
            f"{', '.join(players.values())}. The legal actions are in infos['action_mask'].",
            "requirements": [f"canfield-env>={canfield_env.__version__}"],
        }
    if held_out:
        warnings.warn(
            f"{held_out:,} of these deals are test or validation deals, which a learner should not "
            f"see. Training deals start at {FIRST_TRAINING_DEAL}.",
            stacklevel=2,
        )
    return storage.open_dataset(folder, id)


def _actions(record: Record, auto_draw: bool) -> list[int]:
    """A game can be over before its first choice, but its episode then has one step."""
    actions = list(_without_forced_draws(record) if auto_draw else record.actions)
    return actions or [DRAW] * (record.outcome not in (Outcome.PLAYING, Outcome.FORFEIT))


def _without_forced_draws(record: Record) -> Iterator[int]:
    game = Game(record.deal, record.rules)
    for action in record.actions:
        if game.legal_moves() != [DRAW]:
            yield action
        game.play(action)


def _episode(
    env: Any, record: Record, actions: list[int], nodes: int | None
) -> tuple[dict[str, Any], int | str]:
    """Its arrays by their path in the file, and the deal as `reset` takes it."""
    number, text = record.deal.number, str(record.deal)
    deal = text if number is None else number
    first, first_info = env.reset(options={"deal": deal})
    steps, piles = [], [env.game.observe()] if nodes is not None else []
    for action in actions:
        steps.append(env.step(action))
        piles += [env.game.observe()] if piles else []
    seen, rewards, terminations, _, infos = zip(*steps, strict=True)
    arrays = {
        "observations": np.array([first, *seen]),
        "actions": np.array(actions, np.int64),
        "rewards": np.array(rewards),
        "terminations": np.array(terminations),
        "truncations": (np.arange(len(steps)) == len(steps) - 1) & (not terminations[-1]),
        "infos/action_mask": np.array([info["action_mask"] for info in (first_info, *infos)]),
        # Minari keeps the infos when it combines datasets, but not the options.
        "infos/deal": np.tile(np.frombuffer(text.encode(), np.uint8), (len(steps) + 1, 1)),
    }
    if nodes is not None:
        games = Games.from_piles(piles, record.rules, 0)
        arrays["infos/move_values"] = move_values(games, nodes).astype(np.float32)
    return arrays, deal


def _reference_scores(rules: Rules, reward: str) -> dict[str, Any]:
    """A normalised score is 0 for random play, and 1 for winning every game."""
    returns = Batch(1, rules, reward=reward).returns
    random = returns[evaluate("random", rules, _REFERENCE_DEALS).foundation_cards].mean()
    return {"ref_min_score": float(random), "ref_max_score": float(returns[DECK])}
