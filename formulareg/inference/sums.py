"""Passes over a sample's rows that several kinds of inference share."""

from collections.abc import Iterator

import numpy as np

from formulareg.design.sample import Sample
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.solver import Solution

CACHED_VALUES = 2**17
FEWEST_ROWS = 1024  # with fewer, the products of wide blocks slow down


def block_rows(width: int) -> int:
    """Return how many rows to take at once, if each is to hold so many numbers."""
    return max(CACHED_VALUES // (width + 1), FEWEST_ROWS)


def whitened_blocks(
    solution: Solution, sample: Sample, width: int = 0
) -> Iterator[tuple[slice, Floats]]:
    """Yield whitened rows, one to a column, few enough to hold `width` numbers for each."""
    most = block_rows(max(len(solution.basis), width))
    for rows, block in sample.blocks(solution.shift, most=most):
        yield rows, block.times(solution.basis)


def sample_totals(
    sample: Sample, shift: Floats, values: Floats, groups: Ints | None = None
) -> Floats:
    """Sum each working column times `values`, with a column of totals for each group's code."""
    size = sample.design.columns.layout.size
    groups = np.zeros(len(sample), dtype=np.intp) if groups is None else groups
    totals, every = np.zeros((size, groups.max() + 1)), np.ones(size, dtype=bool)
    for rows, block in sample.blocks(shift):
        block.add_by_cluster(totals, groups[rows], values[rows], every)
    return totals


def whitened_products(solution: Solution, sample: Sample, values: Floats) -> Floats:
    """Return the weighted products of a value for each row with the orthonormal columns."""
    weights = sample.row_weights()
    totals = sample_totals(sample, solution.shift, values if weights is None else values * weights)
    return np.asarray(solution.basis @ totals[:, 0])


def combined(solution: Solution, sample: Sample, whitened: Floats) -> Floats:
    """Return each row's value of a combination of the orthonormal columns."""
    coefficients = whitened @ solution.basis
    return np.concatenate([block.times(coefficients) for _, block in sample.blocks(solution.shift)])


def unexplained(solution: Solution, sample: Sample, values: Floats) -> Floats:
    """Return the residuals that the fit's columns would leave of another response."""
    return values - combined(solution, sample, whitened_products(solution, sample, values))


def column_means(sample: Sample, groups: Ints) -> Floats:
    """Return the mean row of the design matrix, in patsy's order, for each group's code."""
    columns = sample.design.columns
    totals = sample_totals(sample, np.zeros(len(columns.subterms)), np.ones(len(sample)), groups)
    return np.asarray(totals[columns.working].T / np.bincount(groups)[:, None])
