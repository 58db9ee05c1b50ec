"""From rows to the robustness weights, scale and covariance of each method."""

from typing import NamedTuple

import numpy as np

from formulareg.design.sample import Sample
from formulareg.errors import DataError, plural
from formulareg.fitting.rlm import descent
from formulareg.fitting.rlm.covariances import huber_covariance, mm_covariance
from formulareg.fitting.rlm.descent import Point
from formulareg.fitting.rlm.losses import HUBER_LOSS, MM_LOSS
from formulareg.fitting.rlm.problem import (
    Problem,
    solve_reweighted,
    standardised,
    unshifted_columns,
)
from formulareg.fitting.rlm.search import s_estimate
from formulareg.linalg.arrays import Floats

MOST_COLUMNS, MOST_VALUES = 500, 250_000_000


class Robustness(NamedTuple):
    """Each row's weight; the scale; and the whitened estimates' covariance, if the scale is not 0.

    The `rank` is that of the design before it is reweighted.
    """

    weights: Floats
    scale: float
    meat: Floats | None
    rank: int


@np.errstate(over="ignore")  # a residual that is too far to square has no weight in any case
def find_weights(sample: Sample, method: str, seed: int) -> Robustness:
    """Fit rows that have no counts."""
    columns = len(sample.design.columns.names)
    if columns > MOST_COLUMNS or columns * len(sample) > MOST_VALUES:
        raise DataError(
            f"rlm() takes at most {MOST_COLUMNS:,} columns, and {MOST_VALUES:,} for rows times "
            f"columns; here are {len(sample):,} and {columns:,}. Merge levels, or fit groups apart."
        )
    return _huber(sample) if method == "huber" else _mm(sample, seed)


def _huber(sample: Sample) -> Robustness:
    problem = _problem(sample, None)
    point = _converged(descent.huber_descent(problem))
    if _is_exact(point):
        return _exact(sample, problem, point)
    return _whitened(
        problem, point, HUBER_LOSS.weights(point.scaled), huber_covariance(problem, point)
    )


def _mm(sample: Sample, seed: int) -> Robustness:
    """Descend from the S-estimate on an efficient loss, keeping its scale (Yohai 1987)."""
    standard = standardised(sample)
    # With these weights, no row lies far enough out to dominate the basis.
    nearness = 1 / (1 + np.einsum("ij,ij->j", standard[:-1], standard[:-1]) / len(standard))
    problem = _problem(sample, nearness)
    leverages = nearness * np.einsum("ij,ij->j", problem.columns, problem.columns)
    initial = s_estimate(problem, standard, leverages, seed)
    if _is_exact(initial):
        return _exact(sample, problem, initial)
    start = _converged(initial).coefficients
    point = _converged(descent.descend(problem, start, MM_LOSS, lambda *_: initial.scale))
    return _whitened(
        problem, point, MM_LOSS.weights(point.scaled), mm_covariance(problem, point, initial)
    )


def _problem(sample: Sample, weights: Floats | None) -> Problem:
    solution = solve_reweighted(sample, weights)
    if not 0 < (rank := len(solution.basis)) < len(sample):
        raise DataError(
            "rlm() needs more rows than coefficients, and one at least of those; here are "
            f"{plural(len(sample), 'row')} and {plural(rank, 'coefficient')}. Use ols()."
        )
    return Problem.of(sample, solution)


def _converged(point: Point) -> Point:
    if not point.has_converged:
        raise DataError(
            f"rlm() did not converge in {descent.MOST_STEPS:,} steps, as may happen when nearly "
            "half of the rows are tied, or there are few for each coefficient. Use fewer terms, or "
            "the other method=."
        )
    return point


def _is_exact(point: Point) -> bool:
    return point.scale <= 4 * point.rounding


def _exact(sample: Sample, problem: Problem, point: Point) -> Robustness:
    """Give weight 1 to the rows that lie on the fit, but for rounding, and 0 to the others."""
    sizes = np.abs(unshifted_columns(sample)) + problem.sizes[:, None]
    is_on_fit = np.abs(point.residuals) <= 30 * problem.rounding(point.coefficients, sizes)
    return Robustness(is_on_fit.astype(float), 0.0, None, len(problem.columns))


def _whitened(problem: Problem, point: Point, weights: Floats, covariance: Floats) -> Robustness:
    """Turn the covariance of b into that of R b, where RᵀR is the reweighted Gram matrix."""
    lower = np.linalg.cholesky(problem.gram(weights))
    return Robustness(weights, point.scale, lower.T @ covariance @ lower, len(lower))
