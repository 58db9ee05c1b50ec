"""Dunnett's distribution: that of the largest |t| among correlated comparisons with a control.

Where the correlations are products λᵢλⱼ, as they are for independent means, the comparisons are
independent given one normal variable, and the tail is a double integral (Dunnett, 1955). Other
correlations are approximated by products (Hsu, 1992). The tail is then multiplied by its ratio
under the true and the approximate correlations, which is found by quasi-Monte Carlo.
"""

import math

import numpy as np
from scipy import special

from formulareg.linalg.arrays import Floats
from formulareg.probability.multiplicity import Function, log_studentised_tail, normal_log_tail

MOST_COMPARISONS = 1_000
_LARGEST_LOADING = 0.999
_BINS = 2_000


def dunnett(statistic: Floats, correlation: Floats, df: Floats, alpha: float) -> list[Floats]:
    """Return each comparison's adjusted two-sided p-value, and its critical value of t.

    Examples
    --------
    >>> correlation = np.array([[1, 0.5], [0.5, 1]])
    >>> pvalues, critical = dunnett(np.array([2.5683, 0.0]), correlation, np.full(2, 10), 0.05)
    >>> pvalues.round(4).tolist(), critical.round(2).tolist()
    ([0.05, 1.0], [2.57, 2.57])
    """
    from scipy.optimize import brentq

    count, loadings = len(correlation), _loadings(correlation)
    products = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    log_tail = _log_tail_of_largest(loadings)
    is_exact = np.allclose(products, correlation, rtol=0, atol=1e-9)
    directions = [] if is_exact else [_largest_by_direction(c) for c in (correlation, products)]

    def tail(t: float, df: float) -> float:
        single = float(2 * special.stdtr(df, -t))
        if not 0 < single < 1:
            return single
        area = math.exp(log_studentised_tail(log_tail, np.array([t * math.sqrt(2)]), count, df)[0])
        if directions:
            true, approximate = (w @ _radius_tail(t / size, count, df) for size, w in directions)
            area *= float(true / approximate) if approximate else 1
        return min(max(area, single), count * single, 1)

    def critical(df: float) -> float:
        # It lies between the values for one comparison alone and for Bonferroni's bound.
        least, most = -special.stdtrit(df, alpha / np.array([2, 2 * count]))
        return float(brentq(lambda t: tail(t, df) - alpha, 0.99 * least, 1.01 * most))

    distinct, which = np.unique(df, return_inverse=True)
    pvalues = list(map(tail, np.abs(statistic), df))
    return [np.array(pvalues), np.array(list(map(critical, distinct)))[which]]


def _loadings(correlation: Floats) -> Floats:
    """Return the λ whose products fit the correlations best, by damped least-squares updates."""
    others = correlation - np.eye(len(correlation))
    values, vectors = np.linalg.eigh(others)
    loadings = vectors[:, -1] * math.sqrt(max(values[-1], 0))
    for _ in range(500):
        best = others @ loadings / np.maximum(loadings @ loadings - loadings**2, 1e-300)
        if np.abs(best - loadings).max() < 1e-13:
            break
        loadings = np.clip((loadings + best) / 2, -_LARGEST_LOADING, _LARGEST_LOADING)
    return np.asarray(loadings)


def _log_tail_of_largest(loadings: Floats) -> Function:
    """Return the log of the chance that √2 max |λᵢz + √(1 − λᵢ²) zᵢ| exceeds a width."""
    distinct, repeats = np.unique(np.abs(loadings).round(12), return_counts=True)
    spreads = np.sqrt(1 - distinct**2)
    step = spreads.min() / (1 + math.log(len(loadings) + 1))
    z = np.arange(step / 2, 24, step)  # the integrand is even

    def direct(widths: Floats) -> Floats:
        limit, none_beyond = widths[:, None] / math.sqrt(2), np.zeros((len(widths), len(z)))
        for loading, spread, times in zip(distinct, spreads, repeats, strict=True):
            beyond = sum(special.ndtr((sign * loading * z - limit) / spread) for sign in (-1, 1))
            with np.errstate(divide="ignore"):
                none_beyond += times * np.log1p(-np.minimum(beyond, 1))
        density = np.exp(-z * z / 2) * math.sqrt(2 / math.pi)
        return np.asarray(np.log(-np.expm1(none_beyond) @ density * step))

    return normal_log_tail(direct, len(loadings))


def _largest_by_direction(correlation: Floats) -> tuple[Floats, Floats]:
    """Return a histogram of max |Cu| over directions u, where C is the correlations' square root.

    The largest |t| is that times an independent radius. The directions are the same in every call.
    """
    from scipy.stats import qmc

    count = len(correlation)
    power = min(18, 22 - count.bit_length())
    points = special.ndtri(qmc.Sobol(count, seed=0).random_base2(power) + 2.0**-31)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    largest = np.abs(points @ root).max(axis=1) / np.linalg.norm(points, axis=1)
    bins = (largest * _BINS).astype(np.intp)
    totals, sizes = np.bincount(bins, largest), np.bincount(bins)
    return totals[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0].astype(float)


def _radius_tail(radius: Floats, count: int, df: float) -> Floats:
    """Return the chance that a vector of uncorrelated t values is longer than each radius."""
    if math.isinf(df):
        return np.asarray(special.chdtrc(count, radius**2))
    return np.asarray(special.fdtrc(count, df, radius**2 / count))
