"""The descent to a minimum of Σ ρ(r / s), with a scale s that is fixed or follows the residuals.

The method is iteratively reweighted least squares, which never goes uphill but closes in slowly.
Once its steps are short, Newton's method finishes the work.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from formulareg.fitting.rlm.losses import HUBER_LOSS, S_LOSS, Loss, m_scale, mad
from formulareg.fitting.rlm.problem import Problem
from formulareg.linalg.arrays import Floats
from formulareg.progress import count_step

MOST_STEPS = 2000
_TOLERANCE = 1e-9  # the last step, in standard errors
_SHORT_STEP, _LONGEST_NEWTON_STEP = 0.1, 0.5  # changes in fitted values, in units of the scale


class Point(NamedTuple):
    """Coefficients, with their residuals and the scale."""

    coefficients: Floats
    residuals: Floats
    scale: float
    has_converged: bool = False

    @property
    def scaled(self) -> Floats:
        """The residuals in units of the scale."""
        return self.residuals / self.scale


# From the residuals, the last scale and the least that is more than rounding, to the next scale.
Rescale = Callable[[Floats, float, Floats], Floats | float]


def s_descent(problem: Problem, start: Floats) -> Point:
    """Find a local minimum of the residuals' M-scale."""

    def rescale(residuals: Floats, last: float, least: Floats) -> Floats:
        return m_scale(residuals, problem.df, np.asarray(last or mad(residuals)), least)

    return descend(problem, start, S_LOSS, rescale)


def huber_descent(problem: Problem) -> Point:
    """Find Huber's estimate, with the MAD for a scale. The columns must be orthonormal."""
    least_squares = problem.columns @ problem.response
    return descend(problem, least_squares, HUBER_LOSS, lambda residuals, *_: mad(residuals))


def descend(problem: Problem, start: Floats, loss: Loss, rescale: Rescale) -> Point:
    """Step from `start` until neither the coefficients nor the scale change."""

    def point_at(coefficients: Floats, residuals: Floats, last: float) -> Point:
        least = problem.rounding(coefficients)
        return Point(coefficients, residuals, float(max(rescale(residuals, last, least), least)))

    point, root_count = point_at(start, problem.residuals(start), 0.0), len(problem.response) ** 0.5
    last_length, curvature = math.inf, None
    for _ in range(MOST_STEPS):
        count_step()
        scaled = point.scaled
        weights = loss.weights(scaled)
        score = problem.columns @ (weights * point.residuals)
        if curvature is None and last_length < _SHORT_STEP * point.scale * root_count:
            curvature = _cholesky(problem.gram(loss.slopes(scaled)))
        found = None if curvature is None else _newton(problem, point, loss, curvature, score)
        if found is None:
            change, curvature = problem.regressed(point.residuals, weights), None
            found = change, problem.residuals(point.coefficients + change)
        change, residuals = found
        last, point = point, point_at(point.coefficients + change, residuals, point.scale)
        length, noise = math.sqrt(abs(change @ score)), problem.rounding(point.coefficients) / 8
        allowed = _TOLERANCE * point.scale + noise
        if length <= allowed + noise * root_count and abs(point.scale - last.scale) <= allowed:
            return point._replace(has_converged=True)
        if length > last_length / 10:  # while steps shrink faster, the old curvature will do
            curvature = None
        last_length = length
    return point


def _cholesky(matrix: Floats) -> Floats | None:
    """Factorise a matrix, unless it is singular or not positive definite."""
    factor, failed = linalg.lapack.dpotrf(matrix)
    is_singular = failed or (factor.diagonal() ** 2 < 1e-9 * matrix.diagonal().max()).any()
    return None if is_singular else np.asarray(factor)


def _newton(
    problem: Problem, point: Point, loss: Loss, curvature: Floats, score: Floats
) -> tuple[Floats, Floats] | None:
    """Return Newton's step and its residuals, unless it goes uphill or may reach another valley."""
    change = linalg.lapack.dpotrs(curvature, score)[0]
    residuals = problem.residuals(point.coefficients + change)
    if change @ score > (0.01 * point.scale) ** 2:  # a shorter step can do neither
        before, after = point.scaled, residuals / point.scale
        longest = np.abs((after - before) * loss.weights(before)).max()
        if longest > _LONGEST_NEWTON_STEP or (loss.rho(after) - loss.rho(before)).sum() > 0:
            return None
    return change, residuals
