"""Wald tests of several restrictions at once, under whichever covariance the estimates have.

Where columns are aliased, only some combinations of a hypothesis's equations are estimable. Testing
those is the same as comparing the fit with one that is made to obey all the equations.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from formulareg.errors import plural
from formulareg.fitting.estimates import ESTIMABLE, Estimates, Restrictions
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats, Ints

SINGULAR = 1e-12  # a variance this small beside the largest is only rounding
_MOST_AT_ONCE = 0.1  # q^1.5 over the effective clusters, past which CR1's F rejects too often
_FIXED_B_BIAS = 0.53  # what each further equation adds to a HAC statistic's bias, times its df


class JointTest(NamedTuple):
    """An F test. `sum_sq` is what the hypothesis adds to the residual sum of squares, or deviance.

    `problem` says why the statistic is NaN, where the fit as a whole does not make that plain.
    """

    sum_sq: float
    df: int
    statistic: float = math.nan
    pvalue: float = math.nan
    problem: str = ""
    df_denominator: float = math.nan


def f_pvalue(statistic: float, df: int, df_denominator: float) -> float:
    """Return the tail area of F. With a known dispersion, df × F is χ²."""
    if math.isinf(df_denominator):
        return float(special.chdtrc(df, df * statistic))
    return float(special.fdtrc(df, df_denominator, statistic))


def of_sum_of_squares(estimates: Estimates, sum_sq: float, df: int) -> JointTest:
    """Test a sum of squares against the dispersion."""
    nothing_to_explain = math.isfinite(estimates.df) and estimates.is_rounding(sum_sq)
    if df <= 0 or estimates.df <= 0 or nothing_to_explain:
        return JointTest(sum_sq, df)
    statistic = sum_sq / df / estimates.dispersion if estimates.dispersion else math.inf
    return JointTest(sum_sq, df, statistic, f_pvalue(statistic, df, estimates.df), "", estimates.df)


def is_classical(estimates: Estimates) -> bool:
    """Tell whether tests need only sums of squares: with no residuals, no covariance is robust."""
    return estimates.covariance.meat is None or not estimates.dispersion > 0


def of_directions(
    estimates: Estimates, directions: Floats, values: Floats, given: int = 0
) -> JointTest:
    """Test that the whitened estimates, which have `values` along orthonormal rows, are 0 there.

    The first `given` directions are taken to be 0, and only the others are tested.
    """
    sum_sq, df = float(values[given:] @ values[given:]), len(values) - given
    if is_classical(estimates) or not df:
        return of_sum_of_squares(estimates, sum_sq, df)
    clusters = min(estimates.covariance.clusters, default=math.inf)
    if len(values) >= clusters:
        problem = f"testing {plural(len(values), 'coefficient')} at once needs more than "
        return JointTest(sum_sq, df, problem=f"{problem}{clusters:,} clusters")
    covariance = estimates.covariances(directions)
    if np.isnan(covariance).any():
        return JointTest(
            sum_sq, df, problem="the test rests on a single cluster, or on a row of leverage 1"
        )
    eigenvalues = np.linalg.eigvalsh(covariance)
    if eigenvalues[0] <= SINGULAR * max(eigenvalues[-1], estimates.dispersion):
        problem = (
            "the robust covariance of the tested coefficients is not positive definite, as "
            "happens when some rest on a single row or cluster"
        )
        return JointTest(sum_sq, df, problem=problem)
    squares = _solve_transposed(linalg.lapack.dpotrf(covariance)[0], values) ** 2
    statistic, denominator = float(squares[given:].mean()), estimates.df
    if estimates.covariance.fixed_b_df:  # the correction is that of Sun (2014)
        statistic /= 1 + _FIXED_B_BIAS * (len(values) - 1) / (estimates.covariance.fixed_b_df - 1)
    elif wishart := _wishart_df(estimates, directions):
        # Hotelling's T² is a multiple of F, as is its gain over the given directions (Rao 1948).
        denominator = wishart - len(values) + 1
        if denominator <= 0:
            problem = (
                f"testing {len(values)} coefficients at once needs more clusters than these rest "
                f"on, which is in effect {wishart + 1:.0f}"
            )
            return JointTest(sum_sq, df, problem=problem)
        statistic *= denominator / (wishart + float(squares[:given].sum()))
    return JointTest(sum_sq, df, statistic, f_pvalue(statistic, df, denominator), "", denominator)


def _wishart_df(estimates: Estimates, directions: Floats) -> float | None:
    """Return the df of the directions' estimated covariance, if F should allow for it."""
    moments, effective = estimates.covariance.moments, estimates.covariance.effective_clusters
    if moments:
        return min(max(moments.wishart_df(directions), 1), estimates.df)
    if effective and len(directions) > 1 and len(directions) ** 1.5 > _MOST_AT_ONCE * effective:
        return min(effective, estimates.df)
    return None


def of_combinations(
    estimates: Estimates, whitened: Floats, differences: Floats, given: int = 0
) -> JointTest:
    """Test independent combinations, which differ from their null values by `differences`."""
    if len(whitened) == given:
        return JointTest(0.0, 0)
    if is_classical(estimates):  # Q is not needed, and is half the work
        directions, triangle = whitened.T, linalg.lapack.dgeqrf(whitened.T)[0][: len(whitened)]
    else:
        directions, triangle = np.linalg.qr(whitened.T)
    return of_directions(estimates, directions.T, _solve_transposed(triangle, differences), given)


def _solve_transposed(upper: Floats, values: Floats) -> Floats:
    return np.asarray(linalg.lapack.dtrtrs(upper, values, trans=1)[0])


def of_columns(estimates: Estimates, tested: Ints, given: Ints) -> JointTest:
    """Test that some coefficients are 0, in the model that lacks the `given` columns."""
    return of_restrictions(estimates, estimates.exclusions(given, tested), len(given))


def of_restrictions(estimates: Estimates, restrictions: Restrictions, given: int = 0) -> JointTest:
    """Test the estimable part of independent restrictions, taking the first `given` to hold."""
    estimate, whitened, cosines = restrictions
    if cosines.any():
        first = np.pad(estimable_combinations(cosines[:given]), [(0, 0), (0, len(cosines) - given)])
        every = estimable_combinations(cosines)
        weights = np.concatenate([first, complement(first @ every.T) @ every])
        whitened, estimate, given = weights @ whitened, weights @ estimate, len(first)
    return of_combinations(estimates, whitened, estimate, given)


def estimable_combinations(cosines: Floats) -> Floats:
    """Return orthonormal combinations of restrictions that are orthogonal to the null space."""
    if not cosines.size:
        return np.eye(len(cosines))
    weights, sizes, _ = np.linalg.svd(cosines)
    return np.asarray(weights.T[np.count_nonzero(sizes > ESTIMABLE) :])


def complement(rows: Floats) -> Floats:
    """Return orthonormal rows that span all that is orthogonal to some independent rows."""
    return np.linalg.qr(rows.T, mode="complete")[0].T[len(rows) :]


def overall(fit: Fit) -> JointTest:
    """Test the model against a constant, the absorbed effects, or else nothing."""
    estimates, working = fit.estimates, fit.working
    if is_classical(estimates):
        return of_sum_of_squares(estimates, working.explained, fit.df_model)
    if working.has_constant and not fit.columns.intercept:
        directions = complement(working.constant_direction()[None])
    else:
        directions = np.eye(fit.rank)[int(fit.columns.intercept) :]
    return of_directions(estimates, directions, directions @ estimates.whitened())
