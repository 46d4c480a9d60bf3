"""What the single and the vector env share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from canfield_env.observations import Encoder
from canfield_env.support import checks

RENDER_FPS = 4


def observation_space(encoder: Encoder) -> spaces.Box:
    return spaces.Box(np.zeros_like(encoder.high), encoder.high, dtype=encoder.dtype.type)


def check_options(options: Any, known: tuple[str, ...]) -> Mapping[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a dict, not {checks.brief(options)}")
    for key in options:
        checks.choice("a reset option", key, known)
    return options
