"""Multiple comparisons: adjusted p-values, and the studentised range for Tukey's method."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy import special

from formulareg.errors import check_choice
from formulareg.linalg.arrays import Floats

ADJUSTMENTS = ("holm", "bonferroni", "fdr", "BH", "fdr_bh", "none")
_NODES = chebyshev.chebpts1(16)
_WIDE_RANGE = 22.0  # beyond this, Bonferroni's bound on the range's tail is exact to 14 digits
_MOST_INTEGRALS = 1_000  # more tail areas than this are interpolated

Function = Callable[[Floats], Floats]


def adjust_pvalues(pvalues: ArrayLike, method: str) -> Floats:
    """Adjust a family of p-values. A NaN stays NaN and does not count as a test.

    `method` is ``"holm"``, ``"bonferroni"``, ``"none"`` or ``"fdr"`` (Benjamini-Hochberg),
    which R calls ``"BH"`` and statsmodels ``"fdr_bh"``.

    Examples
    --------
    >>> adjust_pvalues([0.01, np.nan, 0.04], "holm").tolist()
    [0.02, nan, 0.04]
    """
    check_choice("adjust", method, ADJUSTMENTS)
    adjusted = np.array(pvalues, dtype=float)
    tests = np.count_nonzero(~np.isnan(adjusted))
    order = np.argsort(adjusted, kind="stable")[:tests]  # NaN sorts last
    ascending, rank = adjusted[order], np.arange(1, tests + 1)
    if method == "bonferroni":
        ascending = ascending * tests
    elif method == "holm":
        ascending = np.maximum.accumulate(ascending * (tests + 1 - rank))
    elif method != "none":
        ascending = np.minimum.accumulate((ascending * tests / rank)[::-1])[::-1]
    adjusted[order] = np.minimum(ascending, 1.0)
    return adjusted


def _interpolated(function: Function, end: float, panels: int) -> Function:
    """Approximate a smooth function from 0 to `end` by a Chebyshev series on each panel."""
    points = (np.arange(panels) + (_NODES[:, None] + 1) / 2) * (end / panels)
    values = function(points.ravel()).reshape(points.shape)
    coefficients = np.linalg.solve(chebyshev.chebvander(_NODES, len(_NODES) - 1), values)

    def evaluate(x: Floats) -> Floats:
        place = x * (panels / end)
        panel = np.minimum(place.astype(np.intp), panels - 1)
        return np.asarray(chebyshev.chebval(2 * (place - panel) - 1, coefficients[:, panel], False))

    return evaluate


@lru_cache(maxsize=32)
def _log_range_tail(means: int) -> Function:
    """Return the log of the chance that the range of standard normal values exceeds a width."""

    def direct(widths: Floats) -> Floats:
        # The largest value is at `top`, and some other lies more than the width below it.
        step = 0.08
        top = widths[:, None] / 2 + np.arange(-8.5, 9, step)
        below = special.ndtr(top)
        with np.errstate(divide="ignore"):
            none_far = np.log1p(-special.ndtr(top - widths[:, None]) / below) * (means - 1)
        density = means * np.exp(-(top**2) / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
        return np.asarray(np.log((density * -np.expm1(none_far)).sum(axis=1) * step))

    return normal_log_tail(direct, math.comb(means, 2))


def normal_log_tail(direct: Function, count: int) -> Function:
    """Interpolate the log tail of the largest of `count` absolute normal values of variance 2."""
    near = _interpolated(direct, _WIDE_RANGE, 30)

    def log_tail(widths: Floats) -> Floats:
        far = widths > _WIDE_RANGE
        result = near(np.minimum(widths, _WIDE_RANGE))
        result[far] = math.log(2 * count) + special.log_ndtr(-widths[far] / math.sqrt(2))
        return result

    return log_tail


def _log_tukey_tail(q: Floats, means: int, df: float) -> Floats:
    return log_studentised_tail(_log_range_tail(means), q, means, df)


def log_studentised_tail(log_tail: Function, q: Floats, means: int, df: float) -> Floats:
    """Integrate a tail for known variance over the log of the estimated standard deviation.

    SciPy's studentised range is 1 less its distribution function, so that small tails have no
    digits, and takes a hundredth of a second for each. This is the trapezoidal rule in the tail
    itself, which converges geometrically on so smooth an integrand.
    """
    if math.isinf(df):
        return log_tail(q)
    # The grid ends where the density has fallen by a factor of exp(df × log_ratio).
    log_ratio = (36 + 2 * math.log(means)) / df
    step = min(0.4 / math.sqrt(2 * df), 0.15 / math.log(means + 2))
    highest = math.log1p(2 * log_ratio + 2 * math.sqrt(log_ratio)) / 2
    offsets = np.arange(-log_ratio - math.sqrt(log_ratio), highest, step)

    def log_density(log_sd: Floats) -> Floats:
        return df * (log_sd - np.expm1(2 * log_sd) / 2)

    log_sd = offsets - np.log1p(q * q / (2 * df))[:, None] / 2  # centred where the terms peak
    terms = log_density(log_sd) + log_tail(q[:, None] * np.exp(log_sd))
    peak = terms.max(axis=1, initial=-np.inf)
    total = np.exp(terms - peak[:, None]).sum(axis=1) / np.exp(log_density(offsets)).sum()
    return np.asarray(peak + np.log(total))


def tukey_tail(q: Floats, means: int, df: float) -> Floats:
    """Return the chance that the studentised range of so many means exceeds each `q`.

    Examples
    --------
    >>> tukey_tail(np.array([3.876777]), 3, 10).round(6).tolist()
    [0.05]
    """
    result = np.where(np.isnan(q), np.nan, 0.0)
    finite = q < 1e150
    if np.count_nonzero(finite) <= _MOST_INTEGRALS:
        logs = _log_tukey_tail(q[finite], means, df)
    else:
        log_q = np.log1p(q[finite])
        end = float(log_q.max()) + 0.1
        curve = _interpolated(lambda x: _log_tukey_tail(np.expm1(x), means, df), end, int(10 * end))
        logs = curve(log_q)
    result[finite] = np.exp(np.minimum(logs, 0))
    return result


@lru_cache(maxsize=32)
def tukey_critical(alpha: float, means: int, df: float) -> float:
    """Return the studentised range that is exceeded with chance `alpha`."""
    from scipy.optimize import brentq

    def excess(q: float) -> float:
        return float(_log_tukey_tail(np.array([q]), means, df)[0]) - math.log(alpha)

    # It lies between the values for one pair alone and for Bonferroni's bound on all of them.
    least, most = -math.sqrt(2) * special.stdtrit(df, alpha / np.array([2, means * (means - 1)]))
    return float(brentq(excess, 0.99 * least, 1.01 * most, xtol=1e-13))
