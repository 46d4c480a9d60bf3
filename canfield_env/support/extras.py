"""Optional dependencies."""

from importlib.util import find_spec

_MODULES = {
    "train": (
        "torch",
        "stable_baselines3",
        "sb3_contrib",
        "tensorboard",
        "tomli_w",
        "matplotlib",
    ),
    "sweep": ("optuna",),
    "ray": ("ray", "grpc"),
    "plot": ("matplotlib",),
    "minari": ("minari", "h5py"),
    "chat": ("openai",),
    "jax": ("jax",),
    "human": ("pygame",),
}


def require(extra: str, purpose: str) -> None:
    """Raise an error with the install line unless an extra is there. Imports nothing."""
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f"{purpose} needs {module}. In a clone of canfield-env, run: "
                f'pip install ".[{extra}]"',
                name=module,
            )
