"""Our network for card actions in JAX, on the same weights as torch's. It needs the extra `jax`."""

from canfield_env.support import checks as _checks

_checks.require_extra("jax", "canfield_agents.jax")

from canfield_agents.jax.network import (  # noqa: E402
    MovesNetwork,
    init_network,
    load_network,
    save_policy,
)

__all__ = ["MovesNetwork", "init_network", "load_network", "save_policy"]
