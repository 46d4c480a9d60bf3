"""95% confidence intervals."""

import itertools
import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)
_CHUNK = 2**18


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's score interval for a share."""
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    spread = _Z * math.sqrt(successes * (1 - successes / trials) + _Z**2 / 4) / (trials + _Z**2)
    return (centre - spread if successes else 0.0), (centre + spread if successes < trials else 1.0)


def mean_entries(
    key: str,
    values: NDArray[Any],
    bounds: Interval = (-math.inf, math.inf),
    baseline: NDArray[Any] | None = None,
) -> dict[str, Any]:
    """The mean as `key`, and its interval as `key_ci`, which is None for a single deal.

    `values` is (deals,), or (seeds, deals). With a `baseline` of the same deals, the mean is the
    paired difference. The interval is cut to the mean's bounds, which costs it no coverage.
    """
    mean = float(np.mean(values)) - (0 if baseline is None else float(np.mean(baseline)))
    count = values.shape[-1]
    if count < 2:
        return {key: mean, f"{key}_ci": None}
    if values.ndim > 1 or (baseline is not None and baseline.ndim > 1):
        spread = spread_over_seeds(values, baseline)
    else:
        spread = student_quantile(count - 1) * _deviation(values, baseline, mean) / math.sqrt(count)
    ends = max(mean - spread, bounds[0]), min(mean + spread, bounds[1])
    return {key: mean, f"{key}_ci": [float(end) for end in ends]}


def _deviation(values: NDArray[Any], baseline: NDArray[Any] | None, mean: float) -> float:
    """The standard deviation of the values, less any baseline, without a copy of them all."""
    squares = 0.0
    for first in range(0, len(values), _CHUNK):
        rows = slice(first, first + _CHUNK)
        gaps = values[rows] if baseline is None else values[rows] - baseline[rows]
        squares += float(np.square(gaps - mean).sum())
    return math.sqrt(squares / (len(values) - 1))


def rate_entries(key: str, rate: float, trials: int, across: list[float] | None) -> dict[str, Any]:
    """A share with Wilson's interval, widened to the one `across` seeds if there are any.

    Seeds that happen to agree are still no surer than their deals.
    """
    return {key: rate, f"{key}_ci": _widened(wilson(rate * trials, trials), across)}


def share_entries(key: str, successes: NDArray[np.bool_]) -> dict[str, Any]:
    """The share of successes, (deals,) or (seeds, deals), with its interval."""
    across = mean_entries(key, successes, (0, 1))[f"{key}_ci"] if successes.ndim > 1 else None
    rate = int(np.count_nonzero(successes)) / successes.size
    return rate_entries(key, rate, successes.shape[-1], across)


def tango(gained: float, lost: float, pairs: int) -> Interval:
    """Tango's (1998) score interval for the difference of two shares on the same trials.

    `gained` counts the trials in which only the first succeeded, and `lost` only the second.
    """

    def is_inside(gap: float) -> bool:
        linear = (2 * pairs - gained + lost) * gap - gained - lost
        root = math.sqrt(max(linear**2 + 8 * pairs * lost * gap * (1 - gap), 0))
        share_lost = (root - linear) / (4 * pairs)  # the likeliest, if this gap were the true one
        variance = pairs * (2 * share_lost + gap * (1 - gap))
        return (gained - lost - pairs * gap) ** 2 <= _Z**2 * variance

    def end(outside: float) -> float:
        inside = (gained - lost) / pairs
        for _ in range(50):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_inside(middle) else (inside, middle)
        return inside

    return end(-1), end(1)


def paired_share_entries(
    key: str, ours: NDArray[np.bool_], theirs: NDArray[np.bool_]
) -> dict[str, Any]:
    """One share less another on the same deals, each (deals,) or (seeds, deals).

    The interval is Tango's, widened to the one across seeds if there are any.
    """
    entries = mean_entries(key, ours.view(np.int8), (-1, 1), theirs.view(np.int8))
    pairs = list(itertools.product(np.atleast_2d(ours), np.atleast_2d(theirs)))
    gained = sum(np.count_nonzero(one & ~other) for one, other in pairs) / len(pairs)
    lost = sum(np.count_nonzero(other & ~one) for one, other in pairs) / len(pairs)
    across = entries[f"{key}_ci"] if len(pairs) > 1 else None
    interval = tango(float(gained), float(lost), ours.shape[-1])
    return entries | {f"{key}_ci": _widened(interval, across)}


def _widened(interval: Interval, across: list[float] | None) -> list[float]:
    return [min(interval[0], across[0]), max(interval[1], across[1])] if across else list(interval)


def deals_to_settle(gap: float, interval: list[float] | None, deals: int) -> int | None:
    """About how many deals would show a gap of this size in four trials of five.

    None if it is clear already, or if there is no gap to go by.
    """
    if interval is None or gap == 0 or not interval[0] <= 0 <= interval[1]:
        return None
    error = (interval[1] - interval[0]) / 2 / _Z
    return int(float(f"{deals * ((_Z + NormalDist().inv_cdf(0.8)) * error / gap) ** 2:.2g}"))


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


def spread_over_seeds(ours: NDArray[Any], theirs: NDArray[Any] | None = None) -> float:
    """Half the interval of a mean, or of a difference of two, over both seeds and deals.

    Each is (seeds, deals), on the same deals; two sweeps have unrelated seeds. The seeds' part has
    Student's quantile. The deals' part is the variance of their means, less the noise of single
    games that the seeds' part holds already. The parts add in squares (Banerjee, 1961).
    """
    tables = [np.atleast_2d(each).astype(float) for each in (ours, theirs) if each is not None]
    deals, square = tables[0].shape[1], 0.0
    deal_means = tables[0].mean(axis=0) - (tables[1].mean(axis=0) if theirs is not None else 0)
    variance = deal_means.var(ddof=1)
    for table in (table for table in tables if len(table) > 1):
        seeds, seed_means = len(table), table.mean(axis=1)
        square += student_quantile(seeds - 1) ** 2 * seed_means.var(ddof=1) / seeds
        noise = table - table.mean(axis=0) - seed_means[:, None] + table.mean()
        variance -= (noise**2).sum() / (seeds - 1) / (deals - 1) / seeds
    return math.sqrt(square + student_quantile(deals - 1) ** 2 * max(variance, 0) / deals)
