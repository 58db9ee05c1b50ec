"""The rows as the iterations see them: dense, of equal precision, in nearly orthonormal columns.

Means and sums of squares would let one wild value cost the other rows all their digits, so every
centre and spread here is a median.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from formulareg.data.variable import Variable
from formulareg.design.sample import Sample
from formulareg.fitting.source import InMemory, rough_means, sample_cross_products, solve_rows
from formulareg.fitting.working import WHITENED_VALUES, block_rows
from formulareg.linalg.arrays import EPSILON, Floats, Ints, times_root_weights, times_weights
from formulareg.linalg.blocks import Block, rounded_means
from formulareg.linalg.solver import Solution

_TYPICAL_ROWS = 500  # about how many rows a shift or a typical size is taken from
_ROUNDING = 8 * EPSILON


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression of √W y on the columns Z = √W X Bᵀ, for a triangular `basis` B.

    Attributes
    ----------
    columns
        Zᵀ, with a row for each coefficient that is not aliased.
    sizes
        The typical size of each working column before it was shifted.
    cells
        Each row's cell, in each term that is made of factors alone.
    """

    columns: Floats
    response: Floats
    basis: Floats
    sizes: Floats
    cells: tuple[Ints, ...]

    @classmethod
    def of(cls, sample: Sample, solution: Solution) -> Self:
        """Whiten the rows by the basis of a least-squares fit."""
        layout, rank = sample.design.columns.layout, len(solution.basis)
        combinations = np.vstack([solution.basis, np.eye(1, layout.size, layout.size - 1)])
        values = np.empty((rank + 1, len(sample)))
        for rows, block in sample.blocks(solution.shift, most=block_rows(rank)):
            values[:, rows] = times_root_weights(block.times(combinations), block.weights)
        sizes = np.abs(unshifted_columns(sample, _some_rows(sample)))
        crossings = [s.factors for s in layout.subterms if s.coding and not s.numeric]
        codes = sample.raw(slice(None)).codes if crossings else ()
        cells = tuple(codes[crossing] for crossing in crossings)
        return cls(values[:-1], values[-1], solution.basis, _positive_medians(sizes), cells)

    @property
    def df(self) -> int:
        """The number of rows less the number of coefficients."""
        return len(self.response) - len(self.columns)

    def take(self, rows: Ints) -> Self:
        """Return the same regression on some of the rows."""
        columns, cells = self.columns.take(rows, axis=1), tuple(c[rows] for c in self.cells)
        return replace(self, columns=columns, response=self.response[rows], cells=cells)

    def residuals(self, coefficients: Floats) -> Floats:
        """Return the residuals of a vector of coefficients, or of each row of a matrix of them."""
        return np.asarray(self.response - coefficients.dot(self.columns))

    def rounding(self, coefficients: Floats, sizes: Floats | None = None) -> Floats:
        """Return the residual that rounding may cause in a typical row, or in rows of `sizes`."""
        terms = np.abs(coefficients.dot(self.basis))
        terms[..., -1] = 1
        return np.asarray(_ROUNDING * terms.dot(self.sizes if sizes is None else sizes) + 1e-150)

    def gram(self, weights: Floats) -> Floats:
        """Return Zᵀ diag(w) Z for a vector of weights w, or for each row w of a matrix."""
        rank, count = self.columns.shape
        if weights.ndim > 1 and weights.size * rank > WHITENED_VALUES:
            return np.array([self.gram(one) for one in weights])
        step = block_rows(4 * rank)
        blocks = (slice(start, start + step) for start in range(0, count, step))
        products = (
            self.columns[:, rows] * weights[..., None, rows] @ self.columns[:, rows].T
            for rows in blocks
        )
        return np.asarray(reduce(np.add, products))

    def regressed(self, values: Floats, weights: Floats) -> Floats:
        """Return the weighted least-squares coefficients of `values`, or of each row of them.

        A slight ridge leaves at 0 whatever the weighted rows do not determine.
        """
        grams = self.gram(weights)
        diagonal = np.einsum("...ii->...i", grams)
        diagonal += 1e-13 * diagonal + 1e-100
        products = (weights * values).dot(self.columns.T)
        return np.asarray(np.linalg.solve(grams, products[..., None])[..., 0], dtype=float)


def solve_reweighted(sample: Sample, weights: Floats | None = None) -> Solution:
    """Fit by least squares, with each row's precision multiplied by a further weight."""
    if weights is not None:
        sample = reweighted(sample, weights)
        if not weights.all():
            sample = sample.using(weights > 0)
    layout, count = sample.design.columns.layout, int(sample.counts_or_ones().sum())
    # The solver sums again in doubled precision if its estimate of the error calls for that.
    sums = sample_cross_products(sample, 0, _rough_medians(sample))
    return solve_rows(InMemory(sample), layout, count, sums)


def reweighted(sample: Sample, weights: Floats) -> Sample:
    """Multiply the precision of each row used by a weight."""
    weights = sample.spread_out(times_weights(weights, sample.precisions()))
    return replace(sample, weights=Variable("the working weights", weights))


def unshifted_columns(sample: Sample, rows: slice = slice(None)) -> Floats:
    """Return √W [1 X y], one column to a row."""
    block = sample.block(rows, np.zeros(len(sample.design.columns.subterms)))
    return times_root_weights(block.columns(), block.weights)


def standardised(sample: Sample) -> Floats:
    """Return √W [1 X y], each column less its median and over its spread, one to a row."""
    layout, raw = sample.design.columns.layout, sample.raw(slice(None))
    # Variables are centred before they are multiplied, so that their origins do not matter.
    medians = [_middle(np.atleast_1d(number)) for number in raw.numbers]
    block = Block(layout, raw, np.where(layout.can_shift, medians, 0.0))
    columns = times_root_weights(block.columns(), block.weights)
    for column in columns:
        column -= _middle(column)
        column /= _positive_medians(np.abs(column)[None])[0] or 1
    return columns


def _middle(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _positive_medians(sizes: Floats) -> Floats:
    """Return the median of what is not 0 in each row, since most of a dummy's values are."""
    return np.array([_middle(row[row > 0]) if row.any() else 0.0 for row in sizes])


def _some_rows(sample: Sample) -> slice:
    return slice(None, None, len(sample) // _TYPICAL_ROWS + 1)


def _rough_medians(sample: Sample) -> Floats:
    """Return a shift for each subterm, from a few of the rows."""
    rough_means(sample)  # which refuses numbers whose squares cannot be summed
    raw = sample.raw(_some_rows(sample))
    numbers, middle = raw.matrix(), raw.length // 2
    centres = np.sort(numbers)[:, middle, None]
    spreads = np.sort(np.abs(numbers - centres))[:, middle, None]
    shifts = rounded_means(centres + spreads * [-1, 1])
    return np.where(sample.design.columns.layout.can_shift, shifts, 0.0)
