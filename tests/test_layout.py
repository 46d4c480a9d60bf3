"""What the layers in pyproject.toml, which import-linter checks, cannot say."""

import ast
import graphlib

from tests.helpers import ROOT

PACKAGES = (ROOT / "canfield_env", ROOT / "agents/canfield_agents", ROOT / "train/canfield_train")
TREES = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts): ast.parse(path.read_text())
    for package in PACKAGES
    for path in package.rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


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
        and (node.attr == "episodes" or node.attr[0] == "_" != node.attr[1])
        and node.attr not in ("_asdict", "_fields", "_replace")  # a named tuple's public names
        and node.attr not in ("_repr_html_", "_wrap_env")  # Jupyter's, and Stable-Baselines3's
        and ast.unparse(node.value) not in ("self", "super()", "os")
    ]
    assert reached == []
