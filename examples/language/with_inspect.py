"""Two Inspect tasks: whole games on the test deals, and the shipped puzzles.

Usage: inspect eval with_inspect.py@games --model PROVIDER/MODEL -T deals=50
"""

import gymnasium
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from canfield_agents import puzzle_reward, puzzle_rows


def reply_of(output: ModelOutput) -> str:
    """A cut-off reply has chosen nothing yet, and a server's failure is not the model's."""
    if output.stop_reason in ("max_tokens", "model_length"):
        return ""
    if output.stop_reason != "stop":
        raise ConnectionError(f"the server ended a reply with {output.stop_reason}")
    return output.completion


@solver
def play(rules: str) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        env = gymnasium.make("canfield_env:CanfieldText-v0", rules=rules)
        system = ChatMessageSystem(content=env.unwrapped.instructions)
        (text, info), ended = env.reset(options={"deal": state.metadata["deal"]}), False
        while not ended:
            if len(info["moves"]) > 1:  # the text says all, so each move is asked for afresh
                state.output = await get_model().generate([system, ChatMessageUser(content=text)])
                reply = reply_of(state.output)
            else:
                reply = info["moves"][0]
            text, _, ended, _, info = env.step(reply)
        scores = {"won": "is_success", "cards": "foundation_cards", "illegal": "illegal_moves"}
        state.metadata["scores"] = {name: int(info[key]) for name, key in scores.items()}
        return state

    return solve


@scorer(metrics={"*": [mean(), stderr()]})
def result() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=state.metadata["scores"])

    return score


@scorer(metrics={"*": [mean(), stderr()]})
def proof() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        (reward,) = puzzle_reward([reply_of(state.output)], [state.metadata["puzzle"]])
        return Score(value={"solved": int(reward > 0), "legal": int(reward >= 0)})

    return score


@task
def games(deals: int = 100, rules: str = "classic") -> Task:
    samples = [Sample(f"Deal {deal}", metadata={"deal": deal}) for deal in range(deals)]
    return Task(samples, solver=play(rules), scorer=result())


@task
def puzzles(file: str | None = None) -> Task:
    samples = []
    for row in puzzle_rows(file):
        system, user = (each["content"] for each in row.pop("prompt"))
        prompt = [ChatMessageSystem(content=system), ChatMessageUser(content=user)]
        samples.append(Sample(prompt, metadata=row))
    return Task(samples, scorer=proof())
