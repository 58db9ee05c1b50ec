"""Descend from starting values to a minimum of the sum of squares.

Plain Gauss-Newton steps are taken while they do as well as they promise. Where they do not, SciPy's
trust-region method goes on. That judges by the sum of squares, which is flat to eight digits around
its minimum, and so Gauss-Newton steps always finish. Convergence is judged by the relative offset:
the share of the residuals that the gradient could still explain (Bates and Watts 1981,
Technometrics 23).
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgelss, dgeqrf

from formulareg.data.variable import NOWHERE
from formulareg.fitting.nonlinear.problem import Problem
from formulareg.linalg.arrays import EPSILON, Floats, Ints
from formulareg.progress import count_step

_OFFSET = 1e-5  # the greatest relative offset at a minimum
_SETTLED = 1e-11  # a relative step after which no more are taken
_NEAR_OFFSET = 0.3  # below this relative offset, the steps shrink at a steady rate
_MOST_STEPS, _MOST_TRUST_REGION_STEPS = 300, 1500
_MOST_ROWS_READ = 30_000_000  # so that a large fit that has no minimum is soon given up
_FIRST_ROWS = 5000  # with many more rows than this, the first steps are taken on so many


class Point(NamedTuple):
    """Values of the parameters, and the linear approximation to the curve there.

    Attributes
    ----------
    triangle
        R, of the QR factorisation of √W [J r].
    scaled, lengths
        The gradient's part of R with its columns scaled to length 1, and their scales.
    target, explained, gain
        Where a Gauss-Newton step δ leads within the bounds; Rδ; and the promised fall in `ssr`.
    rounding
        The sum of squares that rounding could cause by itself.
    """

    values: Floats
    ssr: float
    triangle: Floats
    scaled: Floats
    lengths: Floats
    target: Floats
    explained: Floats
    gain: float
    rounding: float

    @property
    def has_converged(self) -> bool:
        """Whether this is a minimum."""
        return math.isfinite(self.ssr) and self.gain <= _OFFSET**2 * self.ssr + self.rounding


def rank_tolerance(problem: Problem) -> float:
    """Return the singular value that counts as 0, in a gradient whose columns have length 1."""
    return 1e-12 if problem.curve.has_exact_derivatives else 1e-8


def _triangle(columns: Floats) -> Floats:
    """Return R for a matrix that is given with one column to a row."""
    size, length = columns.shape
    if length < size:
        columns = np.pad(columns, [(0, 0), (0, size - length)])
    return np.asarray(dgeqrf(columns.T, overwrite_a=True)[0][:size] * _upper(size))


@lru_cache(maxsize=16)
def _upper(size: int) -> Floats:
    return np.tri(size).T  # np.triu would take a fifth of a small fit's time


def point_at(problem: Problem, values: Floats, free: Ints) -> Point:
    """Approximate the curve at some values. The sum of squares is infinite if that fails."""
    parts = [_triangle(block.linearised(values, free)) for block in problem.blocks()]
    triangle = parts[0] if len(parts) == 1 else _triangle(np.vstack(parts).T)
    gradient, residuals = triangle[:-1, :-1], triangle[:, -1]
    lengths = np.hypot.reduce(gradient, initial=0.0)
    if np.count_nonzero(lengths) < len(lengths):
        lengths[lengths == 0] = 1
    scaled, ssr = gradient / lengths, float(residuals.dot(residuals))
    if not math.isfinite(ssr + sum(lengths.tolist())):
        return Point(
            values, math.inf, triangle, scaled, lengths, values, 0 * lengths, math.inf, 0.0
        )
    effects, start, target = residuals[:-1], values[free], values.copy()
    step = dgelss(scaled, effects, rank_tolerance(problem))[1] if len(free) else effects
    target[free] = start + step / lengths
    if problem.is_bounded and (target != target.clip(*problem.bounds)).any():
        lower, upper = bounds = problem.bounds[:, free]
        step, side = _bounded_step(scaled, effects, (bounds - start) * lengths)
        inside = (start + step / lengths).clip(lower, upper)
        target[free] = np.choose(side + 1, [lower, inside, upper])
    explained, terms = scaled.dot(step), gradient * start
    gain = max(2 * float(explained.dot(effects)) - float(explained.dot(explained)), 0.0)
    rounding = EPSILON**2 * (4 * problem.response_squares + float(np.vdot(terms, terms)))
    return Point(values, ssr, triangle, scaled, lengths, target, explained, gain, rounding)


def _bounded_step(scaled: Floats, effects: Floats, room: Floats) -> tuple[Floats, Ints]:
    """Return the best step within bounds, and for each parameter -1, 0 or 1 for the bound met."""
    from scipy.optimize import lsq_linear

    size = float(np.linalg.norm(effects))  # its tolerances are absolute
    found = lsq_linear(scaled, effects / size, tuple(room / size), method="bvls", tol=1e-14)
    return found.x * size, found.active_mask.astype(np.intp)


def minimise(problem: Problem, start: Floats, free: Ints) -> Point:
    """Return the minimum that descent reaches, or the point at which it gave up."""
    if len(problem) > 4 * _FIRST_ROWS and problem.curve.is_by_row:
        nearer = minimise(problem.thinned(_FIRST_ROWS), start, free)
        if nearer.has_converged:
            point = _gauss_newton(problem, nearer.values, free)
            if point.has_converged:
                return point
    point = _gauss_newton(problem, start, free)
    if point.has_converged or math.isinf(point.ssr):
        return point
    point = _gauss_newton(problem, _trust_region(problem, point.values, free), free)
    return point if point.has_converged else _at_kink(problem, point, free)


def _gauss_newton(problem: Problem, start: Floats, free: Ints) -> Point:
    point, last = point_at(problem, start, free), None
    for _ in range(_MOST_STEPS):
        count_step()
        pairs = zip(point.target.tolist(), point.values.tolist(), strict=True)
        if all(abs(target - value) <= _SETTLED * abs(value) for target, value in pairs):
            break
        for values in _trial_values(problem, point, last):
            if _is_better(following := point_at(problem, values, free), point):
                point, last = following, point
                break
        else:
            break
    return point


def _trial_values(problem: Problem, point: Point, last: Point | None) -> Iterator[Floats]:
    """Yield the values to try: near a minimum an extrapolation, and then the Gauss-Newton target.

    Unless the residuals are 0, convergence is only linear. The secant method goes to the
    combination of the last two targets from which the step would change the curve least.
    """
    if last and point.gain < last.gain < _NEAR_OFFSET**2 * last.ssr:
        change = point.explained - last.explained
        share = point.explained.dot(change) / change.dot(change)
        values = point.target - share * (point.target - last.target)
        yield values.clip(*problem.bounds) if problem.is_bounded else values
    yield point.target


def _is_better(following: Point, point: Point) -> bool:
    """Tell whether a step has brought a fair part of what it promised."""
    noise = 1e-13 * point.ssr + 2 * math.sqrt(point.ssr * point.rounding)
    if point.gain > noise:
        return point.ssr - following.ssr > point.gain / 4
    # The sums of squares can no longer be told apart.
    return following.gain < point.gain and following.ssr < point.ssr + 4 * noise


def _trust_region(problem: Problem, start: Floats, free: Ints) -> Floats:
    from scipy.optimize import least_squares

    # SciPy's tests of a step's size, and of its distance from a bound, depend on the units.
    units = np.where(start[free] == 0, 1.0, np.abs(start[free]))

    def values(scaled: Floats) -> Floats:
        result = start.copy()
        result[free] = scaled * units
        return result

    def residuals(scaled: Floats) -> Floats:
        return problem.linearised(values(scaled), NOWHERE).ravel() / size

    def jacobian(scaled: Floats) -> Floats:
        gradient = problem.linearised(values(scaled), free)[:-1].T * units
        return np.where(np.isfinite(gradient), gradient / -size, 0.0)

    size = math.sqrt(problem.response_squares) or 1.0
    try:
        found = least_squares(
            residuals,
            start[free] / units,
            jacobian,
            tuple(problem.bounds[:, free] / units),
            x_scale="jac",
            ftol=1e-15,
            xtol=1e-15,
            gtol=None,
            max_nfev=min(_MOST_TRUST_REGION_STEPS, 50 + _MOST_ROWS_READ // len(problem)),
        )
    except (ValueError, np.linalg.LinAlgError):  # its own arithmetic overflowed
        return start
    return values(found.x).clip(*problem.bounds)


def _at_kink(problem: Problem, point: Point, free: Ints) -> Point:
    """Accept a minimum at which the gradient jumps, as when a line breaks at one of the rows."""
    kinked = np.intersect1d(problem.positions(problem.curve.kinked), free)
    if not len(kinked) or math.isinf(point.ssr):
        return point
    smooth = np.setdiff1d(free, kinked)
    best = minimise(problem, point.values, smooth)
    if not best.has_converged:
        return point
    point = point_at(problem, best.values, free)
    for j in kinked:
        for sign in (-1, 1):
            nearby = best.values.copy()
            nearby[j] += sign * 1e-3 * (point.target[j] - nearby[j])
            if minimise(problem, nearby.clip(*problem.bounds), smooth).ssr < best.ssr * (1 - 1e-9):
                return point
    return point._replace(gain=0.0)
