"""The game again, as pure functions for JAX. It needs the extra `jax`."""

from canfield_env.support import checks as _checks

_checks.require_extra("jax", "canfield_env.jax")

from canfield_env.jax.env import Batch, Canfield, Gymnax, State, decks  # noqa: E402

__all__ = ["Batch", "Canfield", "Gymnax", "State", "decks"]
