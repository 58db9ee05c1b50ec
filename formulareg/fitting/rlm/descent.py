"""The descent to a minimum of Σ ρ(r / s), with a scale s that is fixed or follows the residuals.

The method is iteratively reweighted least squares, which never goes uphill but closes in slowly.
Once its steps are short, Newton's method finishes the work.
"""

import math
from collections.abc import Callable, Sequence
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
_SAME_VALLEY = 0.05  # a fit that comes so near a minimum in every row, in those units, ends there


class Point(NamedTuple):
    """Coefficients, with their residuals, the scale, and the residual that rounding may cause."""

    coefficients: Floats
    residuals: Floats
    scale: float
    rounding: float
    has_converged: bool = False

    @property
    def scaled(self) -> Floats:
        """The residuals in units of the scale."""
        return self.residuals / self.scale


# From the residuals, the last scale and the least that is more than rounding, to the next scale.
Rescale = Callable[[Floats, float, Floats], Floats | float]


def s_descent(problem: Problem, start: Floats, known: Sequence[Point] = ()) -> Point:
    """Find a local minimum of the residuals' M-scale, which may be one that is `known`."""

    def rescale(residuals: Floats, last: float, least: Floats) -> Floats:
        return m_scale(residuals, problem.df, np.asarray(last or mad(residuals)), least)

    return descend(problem, start, S_LOSS, rescale, known)


def huber_descent(problem: Problem) -> Point:
    """Find Huber's estimate, with the MAD for a scale. The columns must be orthonormal."""
    least_squares = problem.columns @ problem.response
    return descend(problem, least_squares, HUBER_LOSS, lambda residuals, *_: mad(residuals))


def descend(
    problem: Problem, start: Floats, loss: Loss, rescale: Rescale, known: Sequence[Point] = ()
) -> Point:
    """Step from `start` until nothing changes, or until it nears a minimum that is `known`."""

    def point_at(coefficients: Floats, residuals: Floats, last: float) -> Point:
        least = problem.rounding(coefficients)
        scale = max(float(rescale(residuals, last, least)), float(least))
        return Point(coefficients, residuals, scale, float(least))

    residuals, root_count = problem.residuals(start), len(problem.response) ** 0.5
    if reached := _reached(residuals, known):
        return reached
    point = point_at(start, residuals, 0.0)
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
        if reached := _reached(residuals, known):
            return reached
        last, point = point, point_at(point.coefficients + change, residuals, point.scale)
        length, noise = math.sqrt(abs(change @ score)), point.rounding / 8
        allowed = _TOLERANCE * point.scale + noise
        if length <= allowed + noise * root_count and abs(point.scale - last.scale) <= allowed:
            return point._replace(has_converged=True)
        if length > last_length / 10:  # while steps shrink faster, the old curvature will do
            curvature = None
        last_length = length
    return point


def _reached(residuals: Floats, minima: Sequence[Point]) -> Point | None:
    """Return any minimum whose residuals are nearly these."""
    for point in minima:
        if point.has_converged and (
            np.abs(residuals - point.residuals).max() < _SAME_VALLEY * point.scale
        ):
            return point
    return None


def _cholesky(matrix: Floats) -> Floats | None:
    """Factorise a matrix, unless it is singular or not positive definite."""
    factor, failed = linalg.lapack.dpotrf(matrix)
    is_singular = failed or min(factor.diagonal().tolist()) ** 2 < 1e-9 * max(
        matrix.diagonal().tolist()
    )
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
