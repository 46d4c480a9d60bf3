"""95% confidence intervals."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's score interval for a share."""
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    spread = _Z * math.sqrt(successes * (1 - successes / trials) + _Z**2 / 4) / (trials + _Z**2)
    return (centre - spread if successes else 0.0), (centre + spread if successes < trials else 1.0)


def mean_entries(
    key: str, values: NDArray[Any], bounds: Interval = (-math.inf, math.inf)
) -> dict[str, Any]:
    """The mean as `key`, and its Student interval as `key_ci`, which is None for a single value.

    The interval is cut to the bounds of what the mean can be, which costs it no coverage.
    """
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return {key: mean, f"{key}_ci": None}
    spread = student_quantile(count - 1) * float(np.std(values, ddof=1)) / math.sqrt(count)
    return {key: mean, f"{key}_ci": around(mean, spread, bounds)}


def around(mean: float, spread: float, bounds: Interval) -> list[float]:
    return [float(max(mean - spread, bounds[0])), float(min(mean + spread, bounds[1]))]


def student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, to about three decimals."""
    if freedom <= 4:
        return (12.7062, 4.3027, 3.1824, 2.7764)[freedom - 1]
    # Fisher's expansion about the normal quantile (Abramowitz and Stegun, 26.7.5).
    terms = (
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return _Z + sum(term / freedom**power for power, term in enumerate(terms, start=1))
