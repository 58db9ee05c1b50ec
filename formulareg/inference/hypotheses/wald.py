"""Joint F tests, under whichever covariance the fit has."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from formulareg.design.sample import Sample
from formulareg.errors import plural
from formulareg.fitting.fit import ESTIMABLE, Fit
from formulareg.inference import statistics
from formulareg.inference.hypotheses.equations import picking
from formulareg.inference.sums import whitened_products
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.solver import Solution

SINGULAR = 1e-12  # a variance this small beside the largest is only rounding


class Wald(NamedTuple):
    """An F test. `sum_sq` is what the hypothesis adds to the residual sum of squares.

    `problem` says why the statistic is NaN, where the fit as a whole does not make that plain.
    """

    sum_sq: float
    df: int
    statistic: float = math.nan
    pvalue: float = math.nan
    problem: str = ""


def of_sum_of_squares(fit: Fit, sum_sq: float, df: int) -> Wald:
    """Test a sum of squares against the fit's residual mean square."""
    nothing_to_explain = fit.is_perfect and sum_sq <= fit.solution.rounding_squares
    if df <= 0 or fit.df_resid <= 0 or nothing_to_explain:
        return Wald(sum_sq, df)
    return _with_pvalue(fit, sum_sq, df, sum_sq / df / fit.scale if fit.scale else math.inf)


def _with_pvalue(fit: Fit, sum_sq: float, df: int, statistic: float) -> Wald:
    return Wald(sum_sq, df, statistic, float(special.fdtrc(df, fit.df_tests, statistic)))


def is_classical(fit: Fit) -> bool:
    """Tell whether tests need only sums of squares: with no residuals, no covariance is robust."""
    return fit.covariance.meat is None or fit.df_resid <= 0 or not fit.solution.ssr


def of_directions(fit: Fit, directions: Floats, values: Floats, given: int = 0) -> Wald:
    """Test that the whitened estimates, which have `values` along orthonormal rows, are 0 there.

    The first `given` directions are taken to be 0, and only the others are tested.
    """
    sum_sq, df = float(values[given:] @ values[given:]), len(values) - given
    if is_classical(fit) or not df:
        return of_sum_of_squares(fit, sum_sq, df)
    clusters = min(fit.covariance.clusters, default=math.inf)
    if len(values) >= clusters:
        problem = f"testing {plural(len(values), 'coefficient')} at once needs more than "
        return Wald(sum_sq, df, problem=f"{problem}{clusters:,} clusters")
    covariance = fit.covariances(directions)
    if np.isnan(covariance).any():
        return Wald(sum_sq, df, problem="the test depends on a row of leverage 1")
    spectrum = np.linalg.eigvalsh(covariance)
    if spectrum[0] <= SINGULAR * max(spectrum[-1], fit.scale):
        problem = (
            "the robust covariance of the tested coefficients is not positive definite, as "
            "happens when some rest on a single row or cluster"
        )
        return Wald(sum_sq, df, problem=problem)
    scores = _solve_transposed(linalg.lapack.dpotrf(covariance)[0], values)[given:]
    return _with_pvalue(fit, sum_sq, df, float(scores @ scores) / df)


def of_combinations(fit: Fit, whitened: Floats, differences: Floats, given: int = 0) -> Wald:
    """Test independent combinations, which differ from their null values by `differences`."""
    if len(whitened) == given:
        return Wald(0.0, 0)
    if len(whitened) == 1:
        length = math.sqrt(whitened[0] @ whitened[0])
        return of_directions(fit, whitened / length, differences / length)
    if is_classical(fit):
        triangle = linalg.lapack.dgeqrf(whitened.T)[0][: len(whitened)]
        values = _solve_transposed(triangle, differences)[given:]
        return of_sum_of_squares(fit, float(values @ values), len(values))
    directions, triangle = np.linalg.qr(whitened.T)
    return of_directions(fit, directions.T, _solve_transposed(triangle, differences), given)


def _solve_transposed(upper: Floats, values: Floats) -> Floats:
    return np.asarray(linalg.lapack.dtrtrs(upper, values, trans=1)[0])


def overall(fit: Fit) -> Wald:
    """Test the model against a constant, the absorbed effects, or else nothing."""
    if is_classical(fit):
        explained = statistics.explained_by_columns(fit)
        return of_sum_of_squares(fit, explained, statistics.df_model(fit))
    if fit.solution.has_constant and not fit.columns.intercept:
        directions = complement(constant_direction(fit)[None])
    else:
        directions = np.eye(fit.rank)[int(fit.columns.intercept) :]
    return of_directions(fit, directions, directions @ fit.effects)


def complement(rows: Floats) -> Floats:
    """Return orthonormal rows that span all that is orthogonal to some independent rows."""
    return np.linalg.qr(rows.T, mode="complete")[0].T[len(rows) :]


def constant_direction(fit: Fit) -> Floats:
    """Return the whitened unit vector of the constant, which the fit must span."""
    if fit.columns.intercept:
        return np.eye(1, fit.rank).ravel()
    for subterm in fit.columns.subterms:
        marked = None if subterm.numeric or subterm.coding is None else subterm.coding.marked
        if subterm.coding and marked is not None and len(marked) == subterm.coding.cells:
            total = fit.solution.coordinates[:, subterm.columns].sum(
                axis=1
            )  # a dummy for every cell
            break
    else:
        total = fit.source.reduce(partial(_whitened_total, fit.solution), partial(np.sum, axis=0))
    return np.asarray(total / np.linalg.norm(total))


def _whitened_total(solution: Solution, sample: Sample) -> Floats:
    return whitened_products(solution, sample, np.ones(len(sample)))


def of_columns(fit: Fit, tested: Ints, given: Ints) -> Wald:
    """Test that some coefficients are 0, in the model that lacks the `given` columns."""
    layout, solution = fit.columns.layout, fit.solution
    columns = np.concatenate([given, tested])
    working, dropped = fit.columns.working[columns], np.zeros(layout.size, dtype=bool)
    for some in (working[: len(given)], working):
        dropped[some] = True
        if (dropped[layout.lower_order_of] > dropped).any():
            # A shift has moved weight onto these columns from others that stay.
            return of_equations(fit, picking(columns, len(fit.columns.names)), len(given))
    scale = fit.lengths[working, None] if len(solution.null) else 1.0
    parts = solution.basis.T, -solution.residual.high[:, None], solution.null.T
    return _estimable_part(fit, [part[working] * scale for part in parts], len(given))


def of_equations(fit: Fit, matrix: Floats, given: int = 0) -> Wald:
    """Test that independent combinations of the coefficients are 0, if the first `given` are."""
    solution, rows = fit.solution, fit.shifted(matrix)
    rows /= np.linalg.norm(rows / fit.lengths, axis=1, keepdims=True)
    parts = solution.basis.T, -solution.residual.high[:, None], solution.null.T
    return _estimable_part(fit, [rows @ part for part in parts], given)


def _estimable_part(fit: Fit, parts: list[Floats], given: int) -> Wald:
    whitened, estimate, overlap = parts
    if overlap.any():
        first = np.pad(estimable_mixes(fit, overlap[:given]), [(0, 0), (0, len(overlap) - given)])
        every = estimable_mixes(fit, overlap)
        mixes = np.concatenate([first, complement(first @ every.T) @ every])
        whitened, estimate, given = mixes @ whitened, mixes @ estimate, len(first)
    return of_combinations(fit, whitened, estimate[:, 0], given)


def estimable_mixes(fit: Fit, overlap: Floats) -> Floats:
    """Return orthonormal mixes of some unit equations that have no product with a null direction.

    `overlap` holds the equations' own products, one equation to a row.
    """
    if not overlap.size:
        return np.eye(len(overlap))
    cosines = overlap / np.linalg.norm(fit.solution.null * fit.lengths, axis=1)
    mixes, sizes, _ = np.linalg.svd(cosines)
    return np.asarray(mixes.T[np.count_nonzero(sizes > ESTIMABLE) :])
