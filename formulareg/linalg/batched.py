"""Many small, well-conditioned least-squares fits at once, by the normal equations.

Each Gram matrix XᵀWX is inverted by Gauss-Jordan elimination (Goodnight 1979, The American
Statistician 33). Subscripts are g for the group, i and j for columns, and m for a group's row.
"""

from typing import NamedTuple

import numpy as np

from formulareg.linalg.arrays import EPSILON, Floats, Mask
from formulareg.linalg.solver import TOLERANCE

SMALLEST_PIVOT = 1e-7
# In a robust covariance, each squared residual is divided by (1 - leverage) to this power.
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


class Batch(NamedTuple):
    """The results: a row for each fit, and a column for each working column but the response.

    Attributes
    ----------
    present
        The columns that are not all zeros.
    accurate
        The fits whose results can be trusted. The others need the general solver.
    """

    coefficients: Floats
    variances: Floats
    rsquared: Floats
    present: Mask
    accurate: Mask


@np.errstate(all="ignore")  # a singular group spoils only its own results
def fit_batch(
    columns: Floats, weights: Floats, *, intercept: bool, has_constant: bool, cov_type: str
) -> Batch:
    """Fit each group in `columns`, which is overwritten.

    Parameters
    ----------
    columns
        Shaped (working column, group, row): the constant first and the response last.
    weights
        Shaped (group, row); 0 in the padding of a short group.
    intercept, has_constant
        Whether the constant is fitted, and whether the columns are known to span it.
    """
    count, total = np.count_nonzero(weights, axis=1), weights.sum(axis=1)
    shift = np.zeros(columns.shape[:2])
    if intercept:
        shift[1:] = np.einsum("jgm,gm->jg", columns[1:], weights) / total
        columns -= shift[:, :, None]
    if not (weights == 1).all():
        columns *= np.sqrt(weights)
    stacked, shift = columns.transpose(1, 0, 2), shift.T
    gram = stacked @ stacked.transpose(0, 2, 1)
    squares = np.einsum("gjj->gj", gram)
    raw_squares = squares + shift**2 * total[:, None]
    present = raw_squares[:, :-1] > 0
    present[:, 0] = intercept
    df_resid = count - present.sum(axis=1)

    inverse, nonsingular = _inverse(gram[:, :-1, :-1], present)
    slopes = np.einsum("gij,gj->gi", inverse, gram[:, :-1, -1])
    design = stacked[:, :-1]
    residuals = stacked[:, -1] - np.einsum("gj,gjm->gm", slopes, design)
    ssr = np.einsum("gm,gm->g", residuals, residuals)

    # The error estimate of `solver._error_growth`, with the sum of the variance inflation factors.
    inflation = np.einsum("gjj,gj->g", inverse, squares[:, :-1])
    term_squares = squares[:, -1] + np.einsum("gj,gj->g", slopes**2, squares[:, :-1])
    growth = np.maximum(inflation, np.sqrt(term_squares * inflation * df_resid / ssr))
    accurate = nonsingular & (df_resid > 0) & (4 * EPSILON * growth <= TOLERANCE)
    accurate &= (squares >= 1e-22 * raw_squares).all(axis=1)  # not constant but for rounding
    if not has_constant:
        fitted_constant = np.einsum("gi,gij,gj->g", gram[:, 0, :-1], inverse, gram[:, 0, :-1])
        accurate &= fitted_constant < 0.9999 * total

    # The first row of `unshifted` gives the intercept of the unshifted columns.
    unshifted = inverse.copy()
    unshifted[:, 0] -= np.einsum("gi,gij->gj", shift[:, :-1], inverse)
    if cov_type == "nonrobust":
        variances = np.einsum("gjj->gj", unshifted).copy()
        variances[:, 0] -= np.einsum("gj,gj->g", unshifted[:, 0], shift[:, :-1])
        variances *= (ssr / df_resid)[:, None]
    else:
        one_less_leverage = 1 - np.einsum("gjm,gjm->gm", inverse @ design, design)
        accurate &= one_less_leverage.min(axis=1) > 1e-4
        meat = residuals**2 / one_less_leverage ** LEVERAGE_POWERS[cov_type]
        variances = np.einsum("gjm,gm->gj", (unshifted @ design) ** 2, meat)
        if cov_type == "HC1":
            variances *= (count / df_resid)[:, None]

    if has_constant and not intercept:
        centred = stacked[:, -1] - stacked[:, 0] * (gram[:, 0, -1] / total)[:, None]
        explained = np.einsum("gm,gm->g", centred, centred) - ssr
    else:
        first = int(intercept)
        explained = np.einsum("gj,gj->g", slopes[:, first:], gram[:, first:-1, -1])
    slopes[:, 0] += shift[:, -1] - np.einsum("gj,gj->g", slopes, shift[:, :-1])
    return Batch(slopes, variances, explained / (explained + ssr), present, accurate)


def _inverse(gram: Floats, present: Mask) -> tuple[Floats, Mask]:
    """Invert each Gram matrix over its `present` columns, and say which are nonsingular."""
    matrix = np.ascontiguousarray(gram.transpose(1, 2, 0))  # long inner loops, over the groups
    nonsingular = np.ones(len(gram), dtype=bool)
    for k in range(len(matrix)):
        nonsingular &= (matrix[k, k] > SMALLEST_PIVOT * gram[:, k, k]) | ~present[:, k]
        reciprocal = np.where(present[:, k], 1 / matrix[k, k], 0)
        row = matrix[k] * reciprocal
        matrix -= matrix[k][:, None] * row
        matrix[k] = matrix[:, k] = row
        matrix[k, k] = -reciprocal
    return -matrix.transpose(2, 0, 1), nonsingular
