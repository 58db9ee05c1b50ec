"""The fitted mean of each row, and its variance."""

from weakref import WeakKeyDictionary

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.fit import ESTIMABLE, Fit
from formulareg.inference import by_cell
from formulareg.inference.sums import block_rows
from formulareg.linalg.arrays import Floats
from formulareg.linalg.by_cell import CellForm
from formulareg.linalg.solver import Solution

_CANCELLED = 1e-4  # a robust variance this far below the classical one may have lost its digits

# Like the residuals, these are found when first asked for, and last as long as the fit.
_OF_FITTED_ROWS: WeakKeyDictionary[Solution, Floats] = WeakKeyDictionary()


def fill_means(fit: Fit, sample: Sample, out: Floats, *, robust: bool = False) -> None:
    """Write each row's mean, and below it the mean's variance.

    That is by the fit's covariance if `robust`, and otherwise for errors of variance 1.
    """
    solution, (means, variances) = fit.solution, out
    coefficients = -solution.residual.high
    coefficients[-1] = 0  # the response, which the fitted rows have, takes no part
    if by_cell.suits(fit, sample):
        plain = CellForm(fit.columns.layout, solution.basis.T @ solution.basis)
        for rows, block in sample.blocks(solution.shift):
            means[rows] = block.times(coefficients) + solution.shift[-1]
            variances[rows] = np.maximum(plain(block), 0)
        if robust:
            _make_robust(fit, sample, variances)
        return
    combinations = np.vstack([coefficients, solution.basis])
    for rows, block in sample.blocks(solution.shift, most=block_rows(fit.rank)):
        values = block.times(combinations)
        np.add(values[0], solution.shift[-1], out=means[rows])
        if robust:
            variances[rows] = fit.variances(values[1:].T)
        else:
            np.einsum("ij,ij->j", values[1:], values[1:], out=variances[rows])


def _make_robust(fit: Fit, sample: Sample, variances: Floats) -> None:
    """Replace unscaled variances by robust ones: by cell, and by whitening where in doubt."""
    solution, layout, covariance = fit.solution, fit.columns.layout, fit.covariance
    assert covariance.meat is not None
    doubtful, unscaled = np.zeros(len(sample), dtype=bool), variances.copy()
    form = CellForm(layout, solution.basis.T @ covariance.meat @ solution.basis)
    undefined = () if covariance.undefined is None else covariance.undefined @ solution.basis
    for rows, block in sample.blocks(solution.shift, most=block_rows(len(undefined))):
        variances[rows] = form(block)
        if len(undefined):
            overlap = np.abs(block.times(np.asarray(undefined))).max(axis=0)
            doubtful[rows] = overlap > ESTIMABLE * np.sqrt(unscaled[rows])
    positions = np.flatnonzero(doubtful | (variances < _CANCELLED * fit.scale * unscaled))
    for start in range(0, len(positions), step := block_rows(fit.rank)):
        some = positions[start : start + step]
        block = sample.block(some, solution.shift)
        variances[some] = fit.variances(block.times(solution.basis).T)


def of_fitted_rows(fit: Fit, sample: Sample) -> Floats:
    """Return the means and unscaled variances of the fit's own sample, read-only."""
    if (found := _OF_FITTED_ROWS.get(fit.solution)) is None:
        found = np.empty((2, len(sample)))
        fill_means(fit, sample, found)
        found.flags.writeable = False
        _OF_FITTED_ROWS[fit.solution] = found
    return found
