"""Find the least-squares values of a curve's parameters, or say why there are none."""

import math

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dgeqp3, dtrtri

from formulareg.errors import DataError, listing
from formulareg.fitting.nonlinear.descent import Point, minimise, point_at, rank_tolerance
from formulareg.fitting.nonlinear.guesses import Guesses
from formulareg.fitting.nonlinear.problem import Problem
from formulareg.fitting.nonlinear.search import overlooked_rows, starting_values
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.doubled import exactly
from formulareg.linalg.solver import Solution

_RANK_TRIALS = 20


def least_squares_point(
    problem: Problem, start: Floats, held: Floats, seed: int
) -> tuple[Point, bool]:
    """Return the minimum, and whether the `start` failed, so that a search had to replace it.

    `held` has the fixed values, and `start` those and the starting ones. Any other is NaN.
    """
    free = np.isnan(held).nonzero()[0]
    is_given = not all(map(math.isnan, start[free].tolist()))
    tried: list[Point] = []
    for known in (start, held) if is_given else (held,):
        points = _descents(problem, known, free, seed)
        tried += points
        # A minimum will not do if another descent got lower without finding one.
        best = min(tried, key=lambda point: point.ssr)
        for point in points:
            is_lowest = point.ssr <= best.ssr * (1 + 1e-6) + 100 * best.rounding
            if is_lowest and point.has_converged and not _is_degenerate(problem, point, held, free):
                return _with_exact_zeros(problem, point, free), is_given and known is held
    raise _failure(problem, best, free)


def _descents(problem: Problem, known: Floats, free: Ints, seed: int) -> list[Point]:
    """Descend from the `known` values, or from those that a search adds to them."""
    if not np.isnan(known).any():
        return [minimise(problem, known, free)]

    def searched(rows: Problem) -> list[Point]:
        return [minimise(problem, one, free) for one in starting_values(rows, known, free, seed)]

    points = searched(problem)
    overlooked = overlooked_rows(problem, min(points, key=lambda point: point.ssr).values)
    return points if overlooked is None else points + searched(overlooked)


def _with_exact_zeros(problem: Problem, point: Point, free: Ints) -> Point:
    """Set to 0 each multiplier whose term is only rounding, in a perfect fit.

    Its term's other parameters, such as the rate of a decay of size 0, are then seen to be lost.
    """
    if point.ssr > point.rounding:
        return point
    values, sizes = point.values.copy(), point.values[free] * point.lengths
    for j in free[sizes**2 <= 100 * point.rounding]:
        if problem.curve.is_linear_in({problem.parameters[j].name}):
            values[j] = 0
    plainer = point_at(problem, values.clip(*problem.bounds), free)
    return plainer if plainer.ssr <= plainer.rounding else point


def _independent(problem: Problem, point: Point) -> Mask:
    """Choose as many independent columns of the gradient as there are, by a pivoted QR."""
    pivoted, order = dgeqp3(point.scaled)[:2]
    kept = np.zeros(len(order), dtype=bool)
    kept[order - 1] = np.abs(pivoted.diagonal()) > rank_tolerance(problem)
    return kept


def _is_degenerate(problem: Problem, point: Point, held: Floats, free: Ints) -> bool:
    """Tell whether the gradient has less rank than elsewhere, as on the way to infinity."""
    rank = np.count_nonzero(_independent(problem, point))
    if rank == len(free) or point.ssr <= point.rounding or (point.values == problem.bounds).any():
        return False
    fewer = problem.thinned(5000)
    draws = Guesses(fewer, held, np.random.default_rng(0)).draw(_RANK_TRIALS)
    elsewhere = (point_at(fewer, values, free) for values in np.where(np.isnan(held), draws, held))
    return any(
        math.isfinite(other.ssr) and np.count_nonzero(_independent(problem, other)) > rank
        for other in elsewhere
    )


def _failure(problem: Problem, point: Point, free: Ints) -> DataError:
    if math.isinf(point.ssr):
        return DataError(
            "The fit did not converge: the curve is not finite in every row, at any values that "
            "were tried. Check for division by 0, and for roots and logarithms of negative "
            "numbers, or pass start=."
        )
    weakest = np.abs(linalg.svd(point.scaled)[2][-1]) > 0.05
    reached = [f"{problem.parameters[j].label} = {point.values[j]:.3g}" for j in free[weakest]]
    return DataError(
        "The fit did not converge: no minimum was found, and the data say least about "
        f"{listing(reached, most=8, quote=False)}, where it stopped. They may not bend or level "
        "off as this curve does. Try a simpler curve, or pass fixed=, bounds= or start=."
        + _shifts(problem)
    )


def _shifts(problem: Problem) -> str:
    """Suggest another origin for any column that lies far from 0, as in exp(r * year)."""
    return "".join(
        f" {name} lies far from 0, so try ({name} - {values.min():g}) in its place."
        for name, values in problem.numbers.items()
        if values.min() > 10 * np.ptp(values) > 0
    )


def solution_at(problem: Problem, point: Point, free: Ints) -> Solution:
    """Record the minimum as the regression of Jθ + r on the gradient J, which has no constant."""
    values, kept = point.values[free], _independent(problem, point)
    scaled, lengths = point.scaled, point.lengths
    basis, null = np.zeros((np.count_nonzero(kept), len(free))), np.zeros((0, len(free)))
    if is_deficient := len(basis) < len(free):
        scaled = np.linalg.qr(scaled[:, kept])[0].T @ scaled
        scaled[:, kept] = np.triu(scaled[:, kept])
    inverse = dtrtri(scaled[:, kept])[0] if len(basis) else np.zeros((0, 0))
    basis[:, kept] = inverse.T / lengths[kept]
    if is_deficient:
        null = np.eye(len(free))[~kept]
        null[:, kept] = -(inverse @ scaled[:, ~kept]).T
        null[np.abs(null) < 1e4 * rank_tolerance(problem)] = 0
    variances = np.einsum("ij,ij->j", basis, basis)
    for j, variance in zip(free[kept].tolist(), variances[kept].tolist(), strict=True):
        if not 1e-305 < variance < 1e305:
            raise DataError(
                f"{problem.parameters[j].label} = {point.values[j]:.3g} is too extreme for its "
                f"variance to be computed. Use other units.{_shifts(problem)}"
            )
    coordinates = scaled * lengths
    effects = coordinates.dot(values)

    def padded(by_parameter: Floats, last: Floats | float = 0) -> Floats:
        """Add the working columns of the constant and of the response."""
        result = np.zeros((*by_parameter.shape[:-1], len(free) + 2), by_parameter.dtype)
        result[..., 1:-1], result[..., -1] = by_parameter, last
        return result

    return Solution(
        shift=np.zeros(len(free) + 2),
        kept=padded(kept),  # type: ignore[arg-type]
        coefficients=padded(values),
        variances=padded(variances),
        residual=exactly(padded(-values, 1)),
        basis=padded(basis),
        coordinates=padded(coordinates, effects),
        null=padded(null / lengths),
        lengths=padded(lengths, math.sqrt(effects.dot(effects) + point.ssr)),
        ssr=point.ssr,
        centered_tss=math.nan,
        rounding_squares=point.rounding,
        has_constant=False,
        precision=0,
    )
