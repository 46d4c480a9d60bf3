import contextlib

import jax
import numpy as np


def are_equal(one, other):
    return jax.tree.all(jax.tree.map(np.array_equal, one, other))


@contextlib.contextmanager
def setting(name, value):
    before = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, before)
