"""The working regression: the weighted least-squares problem that a model is at its estimates.

For a linear model that is the model itself, with any absorbed factors demeaned away. For another,
its columns are the gradient of the mean, and its weights and residuals are those of the last step
of iteratively reweighted least squares. Scores, leverages and influence all come from it, and so
are written once. Q stands for its orthonormal columns, X R⁻¹, whose rows are the *whitened rows*.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from formulareg.design.columns import RESPONSE, Columns, Term
from formulareg.design.sample import Sample
from formulareg.fitting.by_cell import QuadraticForm, cell_matrix, cell_table
from formulareg.fitting.estimates import ESTIMABLE, Estimates
from formulareg.fitting.source import Source, sample_residuals
from formulareg.linalg.arrays import (
    Floats,
    Ints,
    Mask,
    compacted,
    times_root_weights,
    times_weights,
)
from formulareg.linalg.blocks import Block, Subterm
from formulareg.linalg.cross_products import cross_products_in_threads
from formulareg.linalg.demean import demean
from formulareg.linalg.solver import Solution
from formulareg.linalg.threads import for_each

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CACHED_VALUES = 2**17  # in a block that is to stay in the processor's cache
WHITENED_VALUES = 2**21  # in a block whose cross-products are taken
FEWEST_ROWS = 1024  # with fewer, the products of wide blocks slow down
FEWEST_COLUMNS = 32  # with fewer, whitening a row is as fast as looking it up by cell
MOST_INFLATION = 1e4  # tables by cell magnify rounding by the columns' mean variance inflation
FULL_LEVERAGE = 1 - 1e-10
_CANCELLED = 1e-4  # a robust variance this far below the classical one may have lost its digits


def block_rows(width: int) -> int:
    """Return how many rows to take at once, if each is to hold so many numbers."""
    return max(CACHED_VALUES // (width + 1), FEWEST_ROWS)


def scored_block(solution: Solution, sample: Sample, rows: slice) -> tuple[Block, Floats]:
    """Return a block of rows x with their w e. A row's score is w e x."""
    block = sample.block(rows, solution.shift, exact=solution.cancels)
    residuals = solution.residuals(block)
    return block, times_weights(residuals, block.weights)


def whitened_products(
    solution: Solution, sample: Sample, weighted: Callable[[slice], Block]
) -> Floats:
    """Return QᵀDQ, for a function that gives a slice of the rows with the weights D."""
    basis, layout = solution.basis, sample.design.columns.layout
    if not solution.precision:  # the conditioning lets us whiten the sums, and not each row
        gram = cross_products_in_threads(layout, weighted, sample.slices(), 0)
        return np.asarray(basis @ gram.high @ basis.T)
    products = np.zeros((len(basis), len(basis)))
    for block in map(weighted, sample.slices(max(WHITENED_VALUES // (len(basis) + 1), 256))):
        assert block.weights is not None
        whitened = block.times(basis) * np.sqrt(block.weights)
        products += whitened @ whitened.T
    return products


def demean_rows(sample: Sample, columns: Floats, rows: slice | Ints = slice(None)) -> Floats:
    """Take the absorbed effects out of columns, one to a row, that span some rows; in place."""
    absorbed = map(sample.factorized, sample.absorbed)
    factors = [compacted(codes[rows], len(levels))[0].astype(np.intp) for codes, levels in absorbed]
    weights = sample.row_weights(rows)
    demean(columns, factors, weights, times_weights(columns**2, weights).sum(axis=1))
    return columns


def plain_columns(names: tuple[str, ...], terms: tuple[Term, ...], working: Ints) -> Columns:
    """Describe a design of numeric columns alone, with no intercept and no centring."""
    keys = [*(names[j] for j in np.argsort(working)), RESPONSE]
    subterms = tuple(Subterm(np.array([j]), numeric=j > 0) for j in range(len(keys) + 1))
    return Columns(names, terms, working, subterms, ((), *(((key, 0),) for key in keys)), ())


def with_plain_columns(sample: Sample, columns: Columns, values: Floats) -> Sample:
    """Give a sample `plain_columns`, whose `values` span all its rows and end with the response."""
    keys = (product[0][0] for product in columns.products[1:])
    by_key = dict(zip(keys, values[:, None], strict=True))
    return replace(sample, design=replace(sample.design, columns=columns), values=by_key)


@dataclass(frozen=True, eq=False)
class WorkingRegression:
    """A solved least-squares problem and its rows. Every `sample` here has its columns."""

    source: Source
    columns: Columns
    solution: Solution

    @property
    def rank(self) -> int:
        """The number of columns of Q."""
        return len(self.solution.basis)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self.solution.ssr

    @property
    def has_constant(self) -> bool:
        """Whether the constant is a column or a combination of columns."""
        return self.solution.has_constant

    @property
    def explained(self) -> float:
        """The sum of squares that the columns explain, beyond any constant."""
        solution = self.solution
        if solution.has_constant and not self.columns.intercept:
            return max(solution.centered_tss - solution.ssr, 0.0) if self.rank > 1 else 0.0
        # Summing the sequential squares keeps its digits when R² is tiny; a difference would not.
        effects = solution.coordinates[int(self.columns.intercept) :, -1]
        return float(effects @ effects)

    def rows(self, purpose: str) -> Sample:
        """Return all the rows, or refuse `purpose` by name if they are on Dask."""
        return self.source.whole(purpose)

    def residuals_of(self, sample: Sample) -> Floats:
        """Return the unweighted residuals of some of the fitted rows."""
        return sample_residuals(self.solution, sample) if self.ssr else np.zeros(len(sample))

    @cached_property
    def residuals(self) -> Floats:
        """The unweighted residuals of rows that are in memory."""
        return self.residuals_of(self.rows("resid"))

    @property
    def pearson_residuals(self) -> Floats:
        """The residuals times the roots of their weights, which gives them all one variance."""
        return times_root_weights(self.residuals, self.rows("resid").precisions())

    # Projections

    def whitened_blocks(self, sample: Sample, width: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Yield whitened rows, one to a column, few enough to hold `width` numbers for each."""
        most = block_rows(max(self.rank, width))
        for rows, block in sample.blocks(self.solution.shift, most=most):
            yield rows, block.times(self.solution.basis)

    def whitened_rows(self, sample: Sample, rows: slice | Ints) -> Floats:
        """Return some whitened rows, one to a column."""
        return sample.block(rows, self.solution.shift).times(self.solution.basis)

    def project(self, sample: Sample, values: Floats) -> Floats:
        """Return QᵀW v, for a value v in each row."""
        return _project(self.solution, sample, values)

    def combine(self, sample: Sample, whitened: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield Q w in blocks, for a whitened vector w or for each row of a matrix of them."""
        coefficients = whitened @ self.solution.basis
        most = block_rows(len(whitened)) if whitened.ndim > 1 else None
        for rows, block in sample.blocks(self.solution.shift, most=most):
            yield rows, block.times(coefficients)

    def combined(self, sample: Sample, whitened: Floats) -> Floats:
        """Return Q w, for a whitened vector w."""
        return np.concatenate([values for _, values in self.combine(sample, whitened)])

    def unexplained(self, sample: Sample, values: Floats) -> Floats:
        """Return the residuals from regressing other `values` on the same columns and effects."""
        if sample.absorbed:
            values = demean_rows(sample, np.array([values]))[0]
        return values - self.combined(sample, self.project(sample, values))

    def constant_direction(self) -> Floats:
        """Return the whitened unit vector of the constant, which the columns must span."""
        if self.columns.intercept:
            return np.eye(1, self.rank).ravel()
        for subterm in self.columns.subterms:
            coding = None if subterm.numeric else subterm.coding
            if coding and coding.marked is not None and len(coding.marked) == coding.cells:
                total = self.solution.coordinates[:, subterm.columns].sum(axis=1)
                break  # there is a dummy for every cell
        else:
            total = self.source.reduce(partial(_project, self.solution), partial(np.sum, axis=0))
        return np.asarray(total / np.linalg.norm(total))

    # Work by cell, whose cost does not grow with the number of a factor's levels

    def suits_cells(self, sample: Sample) -> bool:
        """Tell whether work by cell (see `by_cell`) would be faster here, and as accurate."""
        fewest = max(FEWEST_COLUMNS, 4 * self.columns.layout.height)
        return fewest <= self.rank < len(sample) and self.is_well_conditioned

    @property
    def is_well_conditioned(self) -> bool:
        """Whether summing rows and then whitening is as accurate as the other way round."""
        scaled = self.solution.basis * self.solution.lengths
        return bool(np.vdot(scaled, scaled) <= MOST_INFLATION * self.rank)

    def by_cell(self, sample: Sample) -> tuple["csr_array", Floats]:
        """Return Q as the product of a sparse matrix, with a row for each row, and a table."""
        solution = self.solution
        return cell_matrix(sample, solution.shift), cell_table(self.columns.layout, solution.basis)

    # Fitted values and their variances

    @property
    def _coefficients(self) -> Floats:
        coefficients = -self.solution.residual.high
        coefficients[-1] = 0  # the response, which the fitted rows have, takes no part
        return coefficients

    def predictions(self, sample: Sample, estimates: Estimates) -> tuple[Floats, Mask]:
        """Return X b, and whether each row of it can be estimated."""
        shift, coefficients = self.solution.shift, self._coefficients
        values, estimable = np.empty(len(sample)), np.ones(len(sample), dtype=bool)
        for rows, block in sample.blocks(shift):
            values[rows] = block.times(coefficients) + shift[-1]
            if not estimates.is_full_rank:
                estimable[rows] = estimates.estimable(block.columns().T)
        return values, estimable

    def fill_predictions(self, sample: Sample, out: Floats, robust: Estimates | None) -> None:
        """Write X b, and below it each row's variance: `robust`, or else for a dispersion of 1."""
        solution, coefficients, (means, variances) = self.solution, self._coefficients, out
        if self.suits_cells(sample):
            plain = QuadraticForm(self.columns.layout, solution.basis.T @ solution.basis)
            for rows, block in sample.blocks(solution.shift):
                means[rows] = block.times(coefficients) + solution.shift[-1]
                variances[rows] = np.maximum(plain(block), 0)
            if robust:
                self._make_robust(sample, variances, robust)
            return
        combinations = np.vstack([coefficients, solution.basis])

        def fill(rows: slice) -> None:
            values = sample.block(rows, solution.shift).times(combinations)
            np.add(values[0], solution.shift[-1], out=means[rows])
            if robust:
                variances[rows] = robust.variances(values[1:].T)
            else:
                np.einsum("ij,ij->j", values[1:], values[1:], out=variances[rows])

        slices = sample.slices(block_rows(self.rank))
        if robust:  # whose products BLAS shares among threads of its own
            list(map(fill, slices))
        else:
            for_each(fill, slices, len(solution.kept))

    def _make_robust(self, sample: Sample, variances: Floats, estimates: Estimates) -> None:
        """Replace each xᵀ(XᵀWX)⁻¹x by xᵀVx: by cell, or row by row where digits may be lost."""
        solution, covariance = self.solution, estimates.covariance
        assert covariance.meat is not None
        doubtful, unscaled = np.zeros(len(sample), dtype=bool), variances.copy()
        form = QuadraticForm(
            self.columns.layout, solution.basis.T @ covariance.meat @ solution.basis
        )
        undefined = () if covariance.undefined is None else covariance.undefined @ solution.basis
        for rows, block in sample.blocks(solution.shift, most=block_rows(len(undefined))):
            variances[rows] = form(block)
            if len(undefined):
                overlap = np.abs(block.times(np.asarray(undefined))).max(axis=0)
                doubtful[rows] = overlap > ESTIMABLE * np.sqrt(unscaled[rows])
        doubtful |= variances < _CANCELLED * estimates.dispersion * unscaled
        positions = np.flatnonzero(doubtful)
        for start in range(0, len(positions), step := block_rows(self.rank)):
            some = positions[start : start + step]
            variances[some] = estimates.variances(self.whitened_rows(sample, some).T)

    @cached_property
    def fitted_predictions(self) -> Floats:
        """X b for the fitted rows, and below it their variances for a dispersion of 1."""
        sample = self.rows("A leverage")
        found = np.empty((2, len(sample)))
        self.fill_predictions(sample, found, None)
        found.flags.writeable = False
        return found

    @property
    def leverages(self) -> Floats:
        """The diagonal of the hat matrix."""
        return times_weights(self.fitted_predictions[1], self.rows("A leverage").precisions())


def _project(solution: Solution, sample: Sample, values: Floats | None = None) -> Floats:
    """Return QᵀW v; by default, for the constant."""
    values = np.ones(len(sample)) if values is None else values
    totals = sample.totals(solution.shift, times_weights(values, sample.row_weights()))
    return np.asarray(solution.basis @ totals[:, 0])
