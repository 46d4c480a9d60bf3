"""Work that only a few rows need. `vmap` would do it for every row, even in a `cond`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap


def made_if(make: Callable[[Array], Any], is_needed: Array, key: Array, one_in: int) -> Any:
    """`make(key)` if it is needed, and otherwise anything of that shape.

    Under `vmap` it is made for the rows that need it, a few at a time. That is right however many
    they are, and quickest if about `one_in` so many do.
    """

    @custom_vmap
    def made(is_needed: Array, key: Array) -> Any:
        return make(key)

    @made.def_vmap
    def made_where(size: int, is_batched: list[bool], is_needed: Array, keys: Array) -> Any:
        def make_a_few(now: tuple[Array, Any]) -> tuple[Array, Any]:
            is_left, so_far = now
            rows = jnp.flatnonzero(is_left, size=size // one_in + 1, fill_value=is_left.argmax())
            new = jax.vmap(make)(keys[rows])
            so_far = jax.tree.map(lambda every, few: every.at[rows].set(few), so_far, new)
            return is_left.at[rows].set(False), so_far

        def blank(one: Any) -> Array:
            return jnp.zeros_like(is_needed, one.dtype, (size, *one.shape))

        if is_batched[1]:
            is_needed = jnp.broadcast_to(is_needed, (size,))
            start = is_needed, jax.tree.map(blank, jax.eval_shape(make, keys[0]))
            _, results = jax.lax.while_loop(lambda now: now[0].any(), make_a_few, start)
        else:
            results = make(keys)
        return results, jax.tree.map(lambda _: is_batched[1], results)

    return made(is_needed, key)
