"""The arithmetic of a two-way array of counts under independence."""

import numpy as np
from scipy import special

from formulareg.counts.pvalues import chisquare, exact, simulation
from formulareg.counts.pvalues.choice import PValue, PValueOptions
from formulareg.linalg.arrays import Floats, Ints


def expected_counts(counts: Ints) -> Floats:
    """Return the counts that independence leads one to expect, in one table or a stack of them."""
    rows = counts.sum(axis=-1, keepdims=True, dtype=float)
    return np.asarray(rows * counts.sum(axis=-2, keepdims=True) / rows.sum(axis=-2, keepdims=True))


def cell_contributions(counts: Ints, statistic: str, *, correction: bool = False) -> Floats:
    """Return each cell's share of the statistic; Yates's correction is for 2 × 2 tables only."""
    expected = expected_counts(counts)
    difference = counts - expected
    if correction and counts.shape == (2, 2):
        difference -= np.clip(difference, -0.5, 0.5)
    return chisquare.contributions(statistic, difference, expected)


def residuals(counts: Ints, *, adjusted: bool) -> Floats:
    """Return Pearson residuals, or adjusted ones, which have variance 1 under independence."""
    variance = expected = expected_counts(counts)
    if adjusted:
        n = counts.sum()
        variance = expected * np.outer((n - counts.sum(axis=1)) / n, (n - counts.sum(axis=0)) / n)
    return np.asarray((counts - expected) / np.sqrt(variance))


def table_v(counts: Ints, *, corrected: bool = False) -> float:
    """Return Cramér's V, from X² without Yates's correction. `corrected` is Bergsma's (2013)."""
    n, (r, c) = float(counts.sum()), counts.shape
    phi_squared, most = cell_contributions(counts, "pearson").sum() / n, min(r, c) - 1.0
    if corrected:
        phi_squared -= (r - 1) * (c - 1) / (n - 1)
        most -= most**2 / (n - 1)
    return float(np.sqrt(np.clip(phi_squared / most, 0, 1))) if most > 0 else 0.0


def independence_test(
    counts: Ints, options: PValueOptions, *, correction: bool = False
) -> tuple[float, int, PValue]:
    """Return the statistic, df and p-value of a table that has no empty row or column."""
    statistic = float(cell_contributions(counts, options.statistic, correction=correction).sum())
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    pvalue = options.by_cochrans_rule(
        statistic,
        df,
        expected_counts(counts),
        lambda budget: exact.table_pvalue(counts, options.statistic, budget),
        lambda: simulation.random_tables(counts, options.statistic),
    )
    return statistic, df, pvalue


def wilson_interval(share: Floats, n: Floats, quantile: float) -> tuple[Floats, Floats]:
    """Return the limits of Wilson's score interval for shares of `n` observations."""

    def lower(p: Floats) -> Floats:
        # The smaller root of (p − x)² = k x (1 − x), in a form that does not cancel.
        k = quantile**2 / n
        return np.asarray(2 * p**2 / (2 * p + k + np.sqrt(k * (k + 4 * p * (1 - p)))))

    return lower(share), 1 - lower(1 - share)


def normal_pvalue(z: float) -> float:
    """Return the two-sided p-value of a standard normal statistic."""
    return float(2 * special.ndtr(-abs(z)))
