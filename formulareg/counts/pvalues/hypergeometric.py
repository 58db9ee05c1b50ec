"""Exact p-values for 2 × 2 tables, alone or in strata, whose first cell settles the other three."""

import numpy as np

from formulareg.counts.pvalues.network import Budget, OverBudgetError
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints


def two_by_two_pvalue(table: Ints, alternative: str) -> float:
    """Return Fisher's p-value for a 2 × 2 table of any size."""
    return _pvalue(*_first_cell(table), alternative)


def strata_pvalue(tables: Ints, budget: Budget) -> float:
    """Return the chance of a sum of first cells that is no more likely than the one observed."""
    if tables.shape[1:] != (2, 2):
        raise OverBudgetError
    least, probability = 0, np.ones(1)
    for table in tables:
        shift, own = _first_cell(table)
        budget.spend(len(probability) * len(own) / 100 + 100)  # multiplying is cheap
        least, probability = _trimmed(least + shift, np.convolve(probability, own))
    return _pvalue(least, probability, "two-sided")


def _first_cell(table: Ints) -> tuple[int, Floats]:
    """Return how far the first cell can fall (as a negative), and the probabilities from there.

    They come from the ratios of successive terms, which do not overflow.
    """
    (a, b), (c, d) = table.astype(float)
    centre = int((a + b) * (a + c) / (a + b + c + d) - a)
    # Further than this from the mean, probabilities are too small for a float.
    half_width = int(40 * np.sqrt(min(a + b, a + c, b + d, c + d)) + 500)
    if half_width > 5e6:
        raise DataError("These counts are too large for an exact test. Use chisq_independence.")
    least = int(max(-min(a, d), centre - half_width))
    shift = np.arange(least, min(b, c, centre + half_width))
    log_ratio = np.log((b - shift) * (c - shift) / ((a + shift + 1) * (d + shift + 1)))
    mode = np.count_nonzero(log_ratio > 0)
    below, above = -np.cumsum(log_ratio[:mode][::-1])[::-1], np.cumsum(log_ratio[mode:])
    weight = np.exp(np.concatenate([below, [0.0], above]))
    return _trimmed(least, weight / weight.sum())


def _trimmed(least: int, probability: Floats) -> tuple[int, Floats]:
    first, last = np.flatnonzero(probability)[[0, -1]]
    return least + int(first), probability[first : last + 1]


def _pvalue(least: int, probability: Floats, alternative: str) -> float:
    shift = least + np.arange(len(probability))
    if alternative == "two-sided":  # equal probabilities may differ by rounding
        extreme = probability <= probability[shift == 0].sum() * (1 + 1e-7)
    else:
        extreme = shift >= 0 if alternative == "greater" else shift <= 0
    return min(float(probability[extreme].sum() / probability.sum()), 1.0)
