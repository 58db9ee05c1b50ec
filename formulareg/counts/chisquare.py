"""Chi-square statistics cell by cell, and the tails of their limiting distributions."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from formulareg.linalg.arrays import Floats

# The trapezoid rule on the contour of `weighted_tail`: substituting sinh covers slow decay.
_STEP = 0.04
_NODES = _STEP * (np.arange(600) + 0.5)


def contributions(statistic: str, difference: Floats, expected: Floats) -> Floats:
    """Return each cell's share of Pearson's X² or of G, from observed − expected.

    G is written as a sum of deviances, which are never negative and do not cancel.
    """
    if statistic == "pearson":
        return difference**2 / expected
    logarithm = special.xlog1py(expected + difference, difference / expected)
    return np.maximum(2 * (logarithm - difference), 0.0)


def cell_scores(statistic: str, counts: ArrayLike, expected: ArrayLike) -> Floats:
    """Return terms whose sum ranks tables with the same totals as `statistic` does.

    An empty cell scores zero. The statistic ``"probability"`` ranks the least likely highest.
    """
    observed = np.asarray(counts, dtype=float)
    if statistic == "probability":
        return np.asarray(special.gammaln(observed + 1))
    ratio = observed / np.asarray(expected, dtype=float)
    if statistic == "pearson":
        return np.asarray(observed * ratio)
    return np.asarray(2 * special.xlogy(observed, ratio))


def tie_threshold(score: float) -> float:
    """Return the least score that counts as equal to `score`, allowing for rounding."""
    return score - 1e-7 - 1e-14 * abs(score)


def cochran_holds(expected: Floats) -> bool:
    """Tell whether no expected count is under 1, and at most a fifth are under 5."""
    return not falls_short(expected, 1) and 5 * falls_short(expected, 5) <= expected.size


def falls_short(expected: Floats, least: float) -> int:
    """Count the expected counts under `least`; 4.999999999999 is 5."""
    return int(np.count_nonzero(expected < least * (1 - 1e-9)))


def tail(statistic: float, df: int) -> float:
    """Return P(χ²(df) ≥ statistic). With no degrees of freedom, nothing could have differed."""
    return float(special.chdtrc(df, statistic)) if df else 1.0


def weighted_tail(statistic: float, df: int, weights: Floats) -> float:
    """Return the tail of χ²(df) plus independent χ²(1) variables with weights in [0, 1].

    The moment generating function is inverted along a parabola through its saddle point, where
    the integrand hardly oscillates, so that the far tail keeps its relative accuracy.

    Examples
    --------
    >>> round(weighted_tail(900.0, 3, np.ones(2)) / tail(900.0, 5), 10)
    1.0
    """
    bounds = tail(statistic, df), tail(statistic, df + len(weights))
    if bounds[0] == bounds[1]:
        return bounds[0]
    scales = np.append(weights, 1.0)
    halves = np.append(np.full(len(weights), 0.5), df / 2)

    low, high = 0.0, 0.5
    for _ in range(24):  # any crossing point gives the same integral: a rough saddle will do
        saddle = (low + high) / 2
        rates = 2 * scales / (1 - 2 * scales * saddle)
        low, high = (low, saddle) if halves @ rates > statistic + 1 / saddle else (saddle, high)

    width = 1 / math.sqrt(halves @ rates**2 + 1 / saddle**2)
    bend = 1 / (3 * (0.5 - saddle))
    height = width * np.sinh(_NODES)
    path = saddle + bend * height**2 + 1j * height
    exponent = -np.log(1 - 2 * np.outer(path, scales)) @ halves - path * statistic - np.log(path)
    peak = exponent[0].real
    integrand = np.exp(exponent - peak) * (1 - 2j * bend * height) * width * np.cosh(_NODES)
    area = math.exp(peak) * _STEP * integrand.real.sum() / math.pi
    return float(np.clip(area, *bounds))
