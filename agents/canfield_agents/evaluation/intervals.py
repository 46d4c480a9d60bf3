"""95% confidence intervals."""

import itertools
import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)
_FEW = 8
_CHUNK = 2**18


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's score interval for a share, widened where successes or failures are few."""
    return _lower_end(successes, trials), 1 - _lower_end(trials - successes, trials)


def _lower_end(successes: float, trials: int) -> float:
    """Wilson's end lies too high for a few successes, so Poisson's one-sided bound then caps it.

    Without that, the interval holds a win rate of 0.5% in only 84% of trials on 35 deals.
    """
    if successes <= 0:
        return 0.0
    spread = _Z * math.sqrt(successes * (1 - successes / trials) + _Z**2 / 4)
    end = (successes + _Z**2 / 2 - spread) / (trials + _Z**2)
    if successes > _FEW:
        return end
    from scipy.special import gammaincinv

    return min(end, float(gammaincinv(successes, 0.05)) / trials)


def score_entries(
    key: str,
    scores: NDArray[Any],
    bounds: Interval,
    baseline: NDArray[Any] | None = None,
    has_jackpot: bool = False,
) -> dict[str, Any]:
    """`mean_entries` for the scores of games, which lie within `bounds` and are skewed.

    A few games often hold no win, and Student's interval then lies too low. So the interval is
    that of the sample with half a game added at each bound, as Jeffreys' is for a rate.
    Where a jackpot dwarfs all other scores, half a game holds the mean in as few as 89% of
    trials, and so a whole one is added.
    """
    return mean_entries(key, scores, bounds, baseline, padding=1 if has_jackpot else 0.5)


def mean_entries(
    key: str,
    values: NDArray[Any],
    bounds: Interval = (-math.inf, math.inf),
    baseline: NDArray[Any] | None = None,
    padding: float = 0,
) -> dict[str, Any]:
    """The mean as `key`, and Student's interval as `key_ci`, which is None for a single deal.

    `values` is (deals,), or (seeds, deals). With a `baseline` of the same deals, the mean is the
    paired difference. The interval is cut to the mean's bounds, which costs it no coverage.
    `padding` is the number of deals that are added at each bound.

    With seeds, the interval has a part for them and a part for the deals, which add in squares
    (Banerjee, 1961). Two sweeps have the same deals, but unrelated seeds.
    """
    deals = values.shape[-1]
    mean = float(np.mean(values)) - (0 if baseline is None else float(np.mean(baseline)))
    if deals < 2:
        return {key: mean, f"{key}_ci": None}

    count, added = deals + round(2 * padding), bounds if padding else ()
    centre = (deals * mean + padding * sum(added)) / count
    squares = padding * sum((bound - centre) ** 2 for bound in added)
    squares += sum(np.square(chunk - centre).sum() for chunk in _deal_means(values, baseline))
    deal_variance = squares / (count - 1)

    seed_part = 0.0
    for table in (values, baseline):
        if table is not None and table.ndim > 1 and len(table) > 1:
            seeds = len(table)
            seed_part += student_quantile(seeds - 1) ** 2 * table.mean(axis=1).var(ddof=1) / seeds
            deal_variance -= _game_variance(table) / seeds  # which the seeds' part holds already
    deal_part = student_quantile(count - 1) ** 2 * max(deal_variance, 0) / count

    spread = math.sqrt(seed_part + deal_part)
    # Cards less luck may have a mean beyond the bounds, which its interval then takes in too.
    low = min(max(centre - spread, bounds[0]), mean)
    high = max(min(centre + spread, bounds[1]), mean)
    return {key: mean, f"{key}_ci": [float(low), float(high)]}


def _deal_means(values: NDArray[Any], baseline: NDArray[Any] | None) -> Iterator[NDArray[Any]]:
    """Each deal's mean over the seeds, less the baseline's. In chunks, for there may be 10**8."""
    for first in range(0, values.shape[-1], _CHUNK):
        chunk = slice(first, first + _CHUNK)
        means = np.atleast_2d(values)[:, chunk].mean(axis=0)
        if baseline is not None:
            means -= np.atleast_2d(baseline)[:, chunk].mean(axis=0)
        yield means


def _game_variance(table: NDArray[Any]) -> float:
    """The variance of single games that is due neither to their seed nor to their deal."""
    seeds, deals = table.shape
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float(np.square(residuals).sum() / (seeds - 1) / (deals - 1))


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
    """The 97.5% point of Student's t."""
    from scipy.special import stdtrit  # here, since it takes a fifth of a second to import

    return float(stdtrit(freedom, 0.975))
