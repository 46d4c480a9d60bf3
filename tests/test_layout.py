"""The boundaries that docs/architecture.md describes."""

import ast
import graphlib

import pytest

from tests.helpers import ROOT

PACKAGES = (ROOT / "canfield_env", ROOT / "agents/canfield_agents", ROOT / "train/canfield_train")
TREES = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts): ast.parse(path.read_text())
    for package in PACKAGES
    for path in package.rglob("*.py")
}
ENGINE, AGENTS, TRAIN = "canfield_env.engine", "canfield_agents", "canfield_train"


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(*prefixes):
    return {
        module
        for module, tree in TREES.items()
        if any(name.startswith(prefixes) for name in imported(tree))
    }


# For each module or folder, all that may import it.
USERS = {
    TRAIN: [TRAIN],
    AGENTS: [AGENTS, TRAIN],
    ENGINE: ["canfield_env", f"{AGENTS}.players.compiled", f"{AGENTS}.players.networks.cards"],
    f"{ENGINE}.observe": [
        f"{ENGINE}.observe",
        *(f"canfield_env.{n}" for n in ("observations", "piles", "self_check")),
        f"{AGENTS}.players.networks.cards",
    ],
    f"{ENGINE}.solve": [
        f"{ENGINE}.solve",
        "canfield_env.solver",
        "canfield_env.self_check",
        f"{AGENTS}.players",
    ],
    f"{AGENTS}.players": [
        *(
            f"{AGENTS}.{n}"
            for n in (
                "players",
                "loading",
                "teacher",
                "datasets",
                "evaluation.playing",
                "evaluation.talking",
            )
        ),
        TRAIN,
    ],
    f"{AGENTS}.evaluation": [
        *(
            f"{AGENTS}.{n}"
            for n in (
                "evaluation",
                "review",
                "datasets",
                "tracks",
                "puzzles",
                "sitting",
                "__init__",
            )
        ),
        TRAIN,
    ],
    f"{AGENTS}.review": [
        f"{AGENTS}.review",
        f"{AGENTS}.puzzles.making",
        f"{AGENTS}.__init__",
        f"{TRAIN}.cli",
    ],
    f"{TRAIN}.ppo": [f"{TRAIN}.ppo", f"{TRAIN}.baselines", f"{TRAIN}.runs.run"],
    f"{TRAIN}.runs": [f"{TRAIN}.{n}" for n in ("runs", "sweeps", "cli", "__init__")],
    f"{TRAIN}.sweeps": [f"{TRAIN}.sweeps", f"{TRAIN}.cli", f"{TRAIN}.__init__"],
    f"{TRAIN}.cli": [f"{TRAIN}.cli"],
    "gymnasium": [
        "canfield_env.envs",
        "canfield_env.__init__",
        f"{AGENTS}.players",
        f"{AGENTS}.datasets",
        TRAIN,
    ],
    "jax": ["canfield_env.jax"],
    "openai": [f"{AGENTS}.players.chat"],
    "minari": [f"{AGENTS}.datasets"],
    "torch": [f"{AGENTS}.players", TRAIN],
}


@pytest.mark.parametrize("used", USERS)
def test_imports_point_one_way(used):
    users = importers(used)
    assert users
    assert [module for module in users if not module.startswith(tuple(USERS[used]))] == []


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        (ENGINE, ENGINE),
        (f"{ENGINE}.core", f"{ENGINE}.core"),
        (f"{ENGINE}.rules", (f"{ENGINE}.core", f"{ENGINE}.rules")),
        ("canfield_env.support", "canfield_env.support"),
    ],
)
def test_lower_layers_import_nothing_above_them(folder, allowed):
    names = [n for m, tree in TREES.items() if m.startswith(folder) for n in imported(tree)]
    assert names
    ours = [n for n in names if n.startswith("canfield") and "constants" not in n]
    assert [n for n in ours if not n.startswith(allowed)] == []


def test_no_module_imports_itself_by_any_way():
    """Imports inside functions and for type checkers count too."""
    modules = {name.removesuffix(".__init__"): tree for name, tree in TREES.items()}

    def home(name):
        return name if name in modules or not name else home(name.rpartition(".")[0])

    graph = {name: set(map(home, imported(tree))) - {name} for name, tree in modules.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_training_and_evaluation_reach_into_no_other_objects_private_parts():
    reached = [
        f"{module}: {ast.unparse(node)}"
        for module, tree in TREES.items()
        if not module.startswith("canfield_env")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and (node.attr in ("episodes", "encoder") or node.attr[0] == "_" != node.attr[1])
        and node.attr not in ("_asdict", "_fields", "_replace")  # a named tuple's public names
        and ast.unparse(node.value) not in ("self", "super()", "os")
    ]
    assert reached == []
