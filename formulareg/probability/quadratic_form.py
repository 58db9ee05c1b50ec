"""Tails of weighted sums of independent χ² variables: quadratic forms in normal values."""

import math

import numpy as np
from scipy import special

from formulareg.linalg.arrays import Floats

_STEP = 0.04  # of the trapezoid rule


def chance_negative(weights: Floats) -> float:
    """Return P(Σ weight × z² < 0), for independent standard normal z.

    Examples
    --------
    >>> round(chance_negative(np.array([-1.0, 3.0])), 12)
    0.333333333333
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)
    if weights.sum() < 0:
        return 1 - chance_negative(-weights)
    return float(_upper_tail(0.0, weights / weights.min(), np.ones(len(weights))))


def weighted_tail(statistic: float, df: int, weights: Floats) -> float:
    """Return the tail of χ²(df) plus independent χ²(1) variables with weights in [0, 1].

    Examples
    --------
    >>> round(weighted_tail(900.0, 3, np.ones(2)) / float(special.chdtrc(5, 900.0)), 10)
    1.0
    """
    least, most = special.chdtrc([df, df + len(weights)], statistic)
    if least == most:
        return float(least)
    area = _upper_tail(statistic, np.append(weights, 1.0), np.append(np.ones(len(weights)), df))
    return float(np.clip(area, least, most))


def _upper_tail(x: float, weights: Floats, dfs: Floats) -> float:
    """Return P(Σ weight × χ²(df) > x), for x ≥ 0 and weights of which the greatest is 1.

    This is the inversion integral of M(s) exp(−sx) / (2πi s), where M is the moment generating
    function. The path crosses the real axis at the saddle point, where the integrand does not
    cancel, so the far tail keeps its relative accuracy (Rice, 1980).
    """
    low, high = 0.0, 0.5
    for _ in range(24):  # any crossing point gives the same integral: a rough saddle will do
        saddle = (low + high) / 2
        rates = 2 * weights / (1 - 2 * weights * saddle)
        low, high = (low, saddle) if dfs @ rates / 2 > x + 1 / saddle else (saddle, high)
    width = 1 / math.sqrt(dfs @ rates**2 / 2 + 1 / saddle**2)
    bend = 1 / (3 * (0.5 - saddle)) if x else 0.0  # along a parabola, exp(−sx) dies away

    area = 0.0
    for start in range(0, 1500, 100):
        nodes = _STEP * (np.arange(start, start + 100) + 0.5)
        height = width * np.sinh(nodes)  # this substitution copes with slow decay
        path = saddle + bend * height**2 + 1j * height
        exponent = -np.log(1 - 2 * np.outer(path, weights)) @ dfs / 2 - path * x - np.log(path)
        integrand = np.exp(exponent) * (1 - 2j * bend * height) * width * np.cosh(nodes)
        area += integrand.real.sum()
        if abs(integrand[-1]) <= 1e-17 * abs(area):
            break
    return area * _STEP / math.pi
