"""The arithmetic of strata. Each function takes counts by stratum, row and column."""

import math

import numpy as np

from formulareg.counts.contingency.cells import expected_counts
from formulareg.counts.counting import check_size
from formulareg.counts.pvalues import chisquare, hypergeometric, simulation
from formulareg.counts.pvalues.choice import PValue, PValueOptions, from_tail
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints

MAX_DF = 2_000


def general_association(tables: Ints, options: PValueOptions) -> tuple[float, int, PValue]:
    """Return the Cochran-Mantel-Haenszel statistic, its df and its p-value.

    M² = dᵀ V⁻ d, where d sums observed − expected over the strata, and V sums their hypergeometric
    covariances (Landis, Heyman and Koch, 1978).
    """
    r, c = tables.shape[1] - 1, tables.shape[2] - 1
    if r * c > MAX_DF:
        raise DataError(
            f"A {r + 1:,} × {c + 1:,} table has {r * c:,} degrees of freedom; the limit within "
            f"strata is {MAX_DF:,}. Merge rare levels."
        )
    rows, columns = tables.sum(axis=2, dtype=float), tables.sum(axis=1, dtype=float)
    n, expected = rows.sum(axis=1), expected_counts(tables).sum(axis=0)
    products = (_margin_covariance(rows, n).T / (n - 1)) @ _margin_covariance(columns, n)
    covariance = products.reshape(r, r, c, c).transpose(0, 2, 1, 3).reshape(r * c, r * c)
    # Levels that never share a stratum leave the covariance singular, and cost degrees of freedom.
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > 1e-11
    root = directions[:, kept] / np.sqrt(variances[kept]) / scale[:, None]  # V⁻ = root rootᵀ

    def m_squared(pooled: Ints) -> Floats:
        deviation = (pooled - expected)[..., :r, :c].reshape(-1, r * c)
        return np.asarray(((deviation @ root) ** 2).sum(axis=1))

    statistic, df = float(m_squared(tables.sum(axis=0))[0]), int(kept.sum())
    # Mantel and Fleiss (1980) apply the rule of 5 to the expected counts less the least possible.
    least = np.maximum(rows[:, :, None] + columns[:, None, :] - n[:, None, None], 0).sum(axis=0)
    spare = expected - least if r * c == 1 else expected[expected > 0]
    sparse = not chisquare.cochran_holds(spare)
    pvalue = from_tail(statistic, df)
    if not options.wants_tail(sparse=sparse):
        pvalue = options.finite_sample_pvalue(
            lambda budget: hypergeometric.strata_pvalue(tables, budget),
            lambda: simulation.random_strata(tables, m_squared),
        )
    if sparse:
        pvalue = pvalue.noting("The strata hold too few counts to rely on the chi-square tail.")
    if df < r * c:
        pvalue = pvalue.noting(
            f"Some levels never meet within a stratum, so df is {df} rather than {r * c}."
        )
    return statistic, df, pvalue


def _margin_covariance(totals: Floats, n: Floats) -> Floats:
    """Return diag(t) − t tᵀ / n for each stratum's totals t but the last, flattened."""
    totals = totals[:, :-1]
    check_size([len(n), totals.shape[1] ** 2])
    shares = np.eye(totals.shape[1]) - totals[:, None, :] / n[:, None, None]
    return np.asarray(totals[:, :, None] * shares).reshape(len(n), -1)


def common_odds_ratio(tables: Ints) -> tuple[float, float]:
    """Return the Mantel-Haenszel ratio, and the Robins-Breslow-Greenland error of its log."""
    a, b, c, d = tables.reshape(-1, 4).T.astype(float)
    n = a + b + c + d
    r, s = a * d / n, b * c / n
    top, bottom = float(r.sum()), float(s.sum())
    if not (top and bottom):
        return (math.inf if top else 0.0), math.nan
    diagonal = (a + d) / n
    variance = (diagonal / top + (1 - diagonal) / bottom) @ (r / top + s / bottom) / 2
    return top / bottom, math.sqrt(variance)


def common_risk_ratio(tables: Ints) -> tuple[float, float]:
    """Return the Mantel-Haenszel ratio, and the Greenland-Robins error of its log."""
    a, b, c, d = tables.reshape(-1, 4).T.astype(float)
    n = a + b + c + d
    top, bottom = float((a * (c + d) / n).sum()), float((c * (a + b) / n).sum())
    if not (top and bottom):
        return (math.inf if top else 0.0), math.nan
    variance = ((a * d * (a + b) + b * c * (c + d)) / n**2).sum() / (top * bottom)
    return top / bottom, math.sqrt(variance)


def breslow_day(tables: Ints, ratio: float) -> tuple[float, Floats]:
    """Return the Breslow-Day statistic with Tarone's correction, and the expected counts.

    Those have each stratum's margins and the common odds ratio. No margin may be zero.
    """
    a, b, c, d = tables.reshape(-1, 4).T.astype(float)
    # The shift t solves (a − t)(d − t) = ratio (b + t)(c + t). This form of the root holds at a
    # ratio of 1 too.
    linear, constant = a + d + ratio * (b + c), a * d - ratio * b * c
    shift = 2 * constant / (linear + np.sqrt(linear**2 - 4 * (1 - ratio) * constant))
    expected = np.array([a - shift, b + shift, c + shift, d - shift])
    variance = 1 / (1 / expected).sum(axis=0)
    statistic = (shift**2 / variance).sum() - shift.sum() ** 2 / variance.sum()
    return max(float(statistic), 0.0), expected
