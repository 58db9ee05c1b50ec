"""Least squares from cross-products, with a verdict on whether they were precise enough."""

import math
from dataclasses import dataclass

import numpy as np

from formulareg.linalg.arrays import Floats, Mask
from formulareg.linalg.blocks import Block, Layout
from formulareg.linalg.cross_products import (
    FULL_PRECISION,
    GREATEST_PRECISION,
    CrossProducts,
    relative_noise,
)
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.orthogonal import ROUNDING, Orthogonal, orthogonalise, orthogonalise_once

TOLERANCE = 1e-10  # the greatest relative error accepted from plain cross-products
AIM = 1e-13  # the error to aim for, once the rows must be read again


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit, in working columns.

    Attributes
    ----------
    shift
        The shift of each subterm, to which all but `coefficients` and `variances` refer.
    kept
        The columns that have a coefficient.
    coefficients, variances
        The unshifted columns' coefficients, and their variances when the errors' is 1.
    residual
        The combination of working columns that gives the residuals.
    basis
        The combinations, one to a row, that are orthonormal and span the fit.
    coordinates
        The working columns in that basis: the R of a QR factorisation, response included.
    null
        The combinations, one to a row, that are zero on the fitted rows.
    lengths
        The length of each working column.
    ssr, centered_tss
        The sums of squares of the residuals, and of the response about its mean.
    rounding_squares
        The `ssr` that rounding the response could cause by itself.
    has_constant
        Whether the constant is a column or a combination of columns.
    precision
        The precision of the cross-products used.
    """

    shift: Floats
    kept: Mask
    coefficients: Floats
    variances: Floats
    residual: Doubled
    basis: Floats
    coordinates: Floats
    null: Floats
    lengths: Floats
    ssr: float
    centered_tss: float
    rounding_squares: float
    has_constant: bool
    precision: int

    @property
    def term_squares(self) -> float:
        """The squared size of the terms that cancel to give the residuals."""
        terms = self.residual.high * self.lengths
        return float(terms @ terms)

    @property
    def cancels(self) -> bool:
        """Whether residuals would lose more than three digits unless their blocks are exact."""
        return self.precision > 0 and self.term_squares > 1e6 * self.ssr

    def residuals(self, block: Block) -> Floats:
        """Return a block's residuals: in doubled precision if the block is exact."""
        if block.low is None:
            return block.times(self.residual.high)
        return block.times_doubled(self.residual)


def solve(layout: Layout, moments: CrossProducts, count: int, precision: int) -> Solution | int:
    """Solve, or return the greater precision that the cross-products must have.

    Parameters
    ----------
    layout, moments
        The working columns and their cross-products.
    count
        The number of rows.
    precision
        The precision of `moments`.
    """
    centred = moments
    banned = np.zeros(layout.size, dtype=bool)
    banned[0] = not layout.intercept
    unusable = banned
    while True:
        # A shift moves weight onto a partner column, so it must go if that has no coefficient.
        if np.count_nonzero(unusable):
            shift = moments.shift.copy()
            shift[layout.subterm_of[unusable[layout.lower_order_of]]] = 0
            moments = moments.moved(layout, shift)
        shifts = moments.shift[layout.subterm_of]
        found = _orthogonalise(layout, moments, shifts, banned, precision)
        if found is None:
            return FULL_PRECISION
        if np.count_nonzero(found.kept) == layout.size - 1:
            break
        unusable = ~found.kept
        if not np.count_nonzero(shifts[unusable[layout.lower_order_of] & found.kept]):
            break

    has_constant = layout.intercept or layout.has_all_dummies
    if not has_constant and _nearly_spans_constant(found, moments):
        unbanned, offsets = np.zeros_like(banned), centred.shift[layout.subterm_of]
        with_constant = _orthogonalise(layout, centred, offsets, unbanned, precision)
        if with_constant is None:
            return FULL_PRECISION
        has_constant = with_constant.kept.sum() <= found.kept.sum()
    solution = _solution(
        layout, moments, found, precision, _centered_tss(centred), bool(has_constant)
    )
    if precision >= FULL_PRECISION:
        scaled = (solution.basis * solution.lengths).ravel()
        enough = (
            precision == GREATEST_PRECISION
            or scaled @ scaled * relative_noise(layout, precision) <= AIM
        )
        return solution if enough else GREATEST_PRECISION
    growth = _error_growth(solution, count)
    if growth * relative_noise(layout, precision) <= TOLERANCE:
        return solution
    return 1 if precision == 0 and growth * relative_noise(layout, 1) <= AIM else FULL_PRECISION


def _orthogonalise(
    layout: Layout, moments: CrossProducts, shifts: Floats, banned: Mask, precision: int
) -> Orthogonal | None:
    """Orthogonalise; None if only greater precision can tell whether some column is aliased."""
    squares = moments.gram.high.diagonal()
    # The squared lengths to which the columns' rounding errors are proportional.
    raw_squares = (
        squares + shifts**2 * squares[layout.lower_order_of] + moments.error_squares / ROUNDING**2
    )
    if precision:
        # An intercept can be far smaller than the shifts that it is the difference of.
        itself, served = layout.by_lower_order
        probes = itself - served * shifts
        found = orthogonalise(
            moments.gram, banned, raw_squares, probes, max(precision, FULL_PRECISION)
        )
        if precision >= FULL_PRECISION:
            return found
    else:
        found = orthogonalise_once(moments.gram.high, banned)
    # A column that is mostly offset may differ from others by its rounding alone.
    near_rounding = found.coordinates.diagonal() ** 2 <= (1e3 * ROUNDING) ** 2 * raw_squares
    doubtful = (~found.kept | near_rounding) & ~banned & (squares > 0)
    return None if doubtful[:-1].any() else found


def _nearly_spans_constant(found: Orthogonal, moments: CrossProducts) -> bool:
    gram = moments.gram.high
    explained = (gram[0] @ found.combinations)[found.kept]
    return bool(explained @ explained > 0.9999 * gram[0, 0])


def _centered_tss(moments: CrossProducts) -> float:
    high, low = moments.gram
    return max(float(high[-1, -1] - high[0, -1] ** 2 / high[0, 0] + low[-1, -1]), 0.0)


def lower_order_rows(layout: Layout, shift: Floats, combinations: Floats) -> Floats:
    """Return the lower_order' rows of combinations, one to a column, once the shifts are undone.

    The other rows are the same for shifted and unshifted columns.
    """
    shifts, rows = shift[layout.subterm_of], combinations[layout.lower_order]
    for subterm in layout.subterms:
        if subterm.coding is not None and subterm.lower_order is not None:
            moved = shifts[subterm.columns, None] * combinations[subterm.columns]
            rows[np.searchsorted(layout.lower_order, subterm.lower_order)] -= moved
    if len(rows):
        rows[0] -= np.where(layout.lower_order_of == 0, shifts, 0) @ combinations
    return rows


def _solution(
    layout: Layout,
    moments: CrossProducts,
    found: Orthogonal,
    precision: int,
    centered_tss: float,
    has_constant: bool,
) -> Solution:
    kept, squares = found.kept, moments.gram.high.diagonal()
    basis, moved = found.combinations.T[kept], found.probed
    if moved is None:
        moved = lower_order_rows(layout, moments.shift, found.combinations)
    coefficients, variances = 0.0 - found.residual.high, np.einsum("ij,ij->j", basis, basis)
    coefficients[layout.lower_order], variances[layout.lower_order] = (
        0.0 - moved[:, -1],
        moved**2 @ kept,
    )
    aliased = ~kept
    aliased[0] = aliased[-1] = False
    error_squares = (
        moments.error_squares
        if isinstance(moments.error_squares, float)
        else moments.error_squares[-1]
    )
    return Solution(
        shift=moments.shift,
        kept=kept,
        coefficients=coefficients,
        variances=variances,
        residual=found.residual,
        basis=basis,
        coordinates=found.coordinates[kept],
        null=found.combinations.T[aliased],
        lengths=np.sqrt(squares),
        ssr=found.residual_squares,
        centered_tss=centered_tss,
        rounding_squares=float(
            ROUNDING**2 * (squares[-1] + moments.shift[-1] ** 2 * squares[0]) + error_squares
        ),
        has_constant=has_constant,
        precision=precision,
    )


def _error_growth(solution: Solution, count: int) -> float:
    """Estimate how much a relative error in the cross-products grows in the results.

    Among many coefficients a few are near 0 by chance. Up to a sixth of them are judged against
    their standard errors, where those are the larger.
    """
    basis, kept, reach = solution.basis, solution.kept, solution.term_squares
    if not len(basis) or not reach:
        return 1.0
    if solution.ssr <= 0 or count <= len(basis):
        return math.inf
    # Power iteration for the largest eigenvalue of the scaled inverse, from its largest row.
    squares = solution.lengths**2
    direction = basis[:, np.argmax(np.einsum("ij,ij->j", basis, basis) * squares)]
    for _ in range(4):
        direction = basis @ (squares * (direction @ basis)) / np.linalg.norm(direction)
    inflation = float(np.linalg.norm(direction))
    sigma = math.sqrt(solution.ssr / (count - len(basis)))
    sizes = np.sort(np.abs(solution.coefficients[kept]) / np.sqrt(solution.variances[kept]))
    weakest = float(max(sizes[0], min(sizes[len(sizes) // 6], sigma)))
    in_coefficients = math.sqrt(reach * inflation) / weakest if weakest else math.inf
    return max(inflation, reach / solution.ssr, in_coefficients)
