"""Least squares from the Gram matrix ZᵀWZ, with a check that it was summed precisely enough.

The method is that of the normal equations, by a Cholesky factorisation of the Gram matrix of [X y]
(Björck 1996, Numerical Methods for Least Squares Problems, section 2.2).
"""

import math
from collections.abc import Callable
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
from formulareg.linalg.orthogonal import (
    ROUNDING,
    Orthogonal,
    orthogonalise_once,
    orthogonalise_wide,
)

TOLERANCE = 1e-10  # the greatest relative error accepted from plain cross-products
TARGET_ERROR = 1e-13  # the relative error to aim for, if the rows must be read again


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit, in terms of the shifted working columns Z = [1 X y].

    Attributes
    ----------
    shift
        The shift of each subterm.
    kept
        The columns that have a coefficient.
    coefficients, variances
        b and the diagonal of (XᵀWX)⁻¹. These two alone refer to the unshifted columns.
    residual
        The vector r for which Zr is the residuals.
    basis
        B = R⁻ᵀ, so that Q = W^½ ZBᵀ is orthonormal, and BᵀB = (XᵀWX)⁻¹ for the shifted X.
    coordinates
        R = QᵀW^½ Z, of the QR factorisation. Its last column holds the response's effects, QᵀW^½ y.
    null
        A basis of the null space: rows v for which Zv = 0.
    lengths
        The Euclidean length of each column of W^½ Z.
    ssr, centered_tss
        The sums of squares of the residuals, and of the response about its mean.
    rounding_squares
        The `ssr` that rounding the response could cause by itself.
    has_constant
        Whether the constant is a column or a combination of columns.
    precision
        The precision of the cross-products used.
    null_error
        The relative error in `null` that comes of errors already in the columns.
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
    null_error: float = 0.0

    @property
    def term_squares(self) -> float:
        """Σ (rⱼ‖zⱼ‖)²: the squared size of the terms that cancel in the residuals Zr."""
        terms = self.residual.high * self.lengths
        return float(terms.dot(terms))

    @property
    def cancels(self) -> bool:
        """Whether residuals would lose more than three digits unless their blocks are exact."""
        return self.precision > 0 and self.term_squares > 1e6 * self.ssr

    def residuals(self, block: Block) -> Floats:
        """Return a block's residuals: in doubled precision if the block is exact."""
        if block.low is None:
            return block.times(self.residual.high)
        return block.times_doubled(self.residual)


def solve(layout: Layout, sums: CrossProducts, count: int, precision: int) -> Solution | int:
    """Fit `count` rows, or return the greater `precision` with which `sums` must be found."""
    centred = sums
    excluded = np.zeros(layout.size, dtype=bool)
    excluded[0] = not layout.intercept
    unusable = excluded
    while True:
        # Shifting x changes the model unless its lower-order column is fitted, so undo any such.
        if np.count_nonzero(unusable):
            shift = sums.shift.copy()
            shift[layout.subterm_of[unusable[layout.lower_order_of]]] = 0
            sums = sums.moved(layout, shift)
        shifts = sums.shift[layout.subterm_of]
        found = _orthogonalise(layout, sums, shifts, excluded, precision, count)
        if found is None:
            return FULL_PRECISION
        if np.count_nonzero(found.kept) == layout.size - 1:
            break
        unusable = ~found.kept
        if not np.count_nonzero(shifts[unusable[layout.lower_order_of] & found.kept]):
            break

    has_constant = layout.intercept or layout.has_all_dummies
    if not has_constant and _nearly_spans_constant(found, sums):
        none_excluded, offsets = np.zeros_like(excluded), centred.shift[layout.subterm_of]
        with_constant = _orthogonalise(layout, centred, offsets, none_excluded, precision, count)
        if with_constant is None:
            return FULL_PRECISION
        has_constant = with_constant.kept.sum() <= found.kept.sum()
    solution = _solution(layout, sums, found, precision, _centered_tss(centred), bool(has_constant))
    if precision >= FULL_PRECISION:
        enough = (
            precision == GREATEST_PRECISION
            or _total_inflation(solution) * relative_noise(layout, precision) <= TARGET_ERROR
        )
        return solution if enough else GREATEST_PRECISION
    for inflation in (_total_inflation, _greatest_inflation):  # the first is a quick upper bound
        growth = _error_growth(solution, count, inflation)
        if growth * relative_noise(layout, precision) <= TOLERANCE:
            return solution
    one_slice_will_do = precision == 0 and growth * relative_noise(layout, 1) <= TARGET_ERROR
    return 1 if one_slice_will_do else FULL_PRECISION


def _orthogonalise(
    layout: Layout, sums: CrossProducts, shifts: Floats, excluded: Mask, precision: int, count: int
) -> Orthogonal | None:
    """Orthogonalise; None if only greater precision can tell whether some column is aliased."""
    squares = sums.gram.high.diagonal()
    # The squared lengths to which the columns' rounding errors are proportional.
    raw_squares = (
        squares + shifts**2 * squares[layout.lower_order_of] + sums.error_squares / ROUNDING**2
    )
    if precision:
        # The unshifted intercept, b₀ − Σ shiftⱼ bⱼ, may cancel, so find it in doubled precision.
        itself, higher_order = layout.by_lower_order
        contrasts = itself - higher_order * shifts
        found = orthogonalise_wide(
            sums.gram, excluded, raw_squares, contrasts, max(precision, FULL_PRECISION), count
        )
        if precision >= FULL_PRECISION:
            return found
    else:
        found = orthogonalise_once(sums.gram.high, excluded)
    # A column whose mean dwarfs its spread may differ from others by its rounding alone.
    near_rounding = found.coordinates.diagonal() ** 2 <= (1e3 * ROUNDING) ** 2 * raw_squares
    doubtful = (~found.kept | near_rounding) & ~excluded & (squares > 0)
    return None if np.count_nonzero(doubtful[:-1]) else found


def _nearly_spans_constant(found: Orthogonal, sums: CrossProducts) -> bool:
    gram = sums.gram.high
    explained = (gram[0] @ found.combinations)[found.kept]
    return bool(explained @ explained > 0.9999 * gram[0, 0])


def _centered_tss(sums: CrossProducts) -> float:
    high, low = sums.gram
    return max(float(high[-1, -1] - high[0, -1] ** 2 / high[0, 0] + low[-1, -1]), 0.0)


def lower_order_rows(layout: Layout, shift: Floats, combinations: Floats) -> Floats:
    """Convert coefficient vectors, one to a column, from shifted to unshifted working columns.

    Only the rows of lower-order columns change, as b₀ − Σ shiftⱼ bⱼ, and only they are returned.
    """
    shifts, rows = shift[layout.subterm_of], combinations[layout.lower_order]
    for subterm in layout.subterms:
        if subterm.coding is not None and subterm.lower_order is not None:
            moved = shifts[subterm.columns, None] * combinations[subterm.columns]
            rows[np.searchsorted(layout.lower_order, subterm.lower_order)] -= moved
    if len(rows):
        rows[0] -= ((layout.lower_order_of == 0) * shifts).dot(combinations)
    return rows


def _solution(
    layout: Layout,
    sums: CrossProducts,
    found: Orthogonal,
    precision: int,
    centered_tss: float,
    has_constant: bool,
) -> Solution:
    kept, squares = found.kept, sums.gram.high.diagonal()
    basis, unshifted = found.combinations.T[kept], found.contrasts
    if unshifted is None:
        unshifted = lower_order_rows(layout, sums.shift, found.combinations)
    coefficients, variances = 0.0 - found.residual.high, np.einsum("ij,ij->j", basis, basis)
    coefficients[layout.lower_order] = 0.0 - unshifted[:, -1]  # unlike negation, never gives -0.0
    variances[layout.lower_order] = (unshifted * unshifted).dot(kept)
    aliased = ~kept
    aliased[0] = aliased[-1] = False
    null = found.combinations.T[aliased]
    error_squares = np.asarray(sums.error_squares).item(-1)  # the response's
    return Solution(
        shift=sums.shift,
        kept=kept,
        coefficients=coefficients,
        variances=variances,
        residual=found.residual,
        basis=basis,
        coordinates=found.coordinates[kept],
        null=null,
        lengths=np.sqrt(squares),
        ssr=found.residual_squares,
        centered_tss=centered_tss,
        rounding_squares=float(
            ROUNDING**2 * (squares[-1] + sums.shift[-1] ** 2 * squares[0]) + error_squares
        ),
        has_constant=has_constant,
        precision=precision,
        null_error=_null_error(null, sums),
    )


def _null_error(null: Floats, sums: CrossProducts) -> float:
    if not len(null):
        return 0.0
    errors, sizes = (null**2 * sums.error_squares).sum(axis=1), null**2 @ sums.gram.high.diagonal()
    # A column that is nothing but error is null by itself, which is exact.
    cancelling = errors < 1e-8 * sizes
    return math.sqrt((errors[cancelling] / sizes[cancelling]).max(initial=0))


def _total_inflation(solution: Solution) -> float:
    """Return the trace of (XᵀWX)⁻¹, with X scaled to unit columns."""
    scaled = (solution.basis * solution.lengths).ravel()
    return float(scaled.dot(scaled))


def _greatest_inflation(solution: Solution) -> float:
    """Estimate the largest eigenvalue of that matrix, by power iteration."""
    basis, squares = solution.basis, solution.lengths**2
    direction = basis[:, np.argmax(np.einsum("ij,ij->j", basis, basis) * squares)]
    for _ in range(4):
        direction = basis @ (squares * (direction @ basis)) / np.linalg.norm(direction)
    return float(np.linalg.norm(direction))


def _error_growth(
    solution: Solution, count: int, find_inflation: Callable[[Solution], float]
) -> float:
    """Estimate how much a relative error in the cross-products grows in the results.

    Among many coefficients a few are near 0 by chance. Up to a sixth of them are judged against
    their standard errors, where those are the larger.
    """
    basis, kept, term_squares = solution.basis, solution.kept, solution.term_squares
    if not len(basis) or not term_squares:
        return 1.0
    if solution.ssr <= 0 or count <= len(basis):
        return math.inf
    inflation, sigma = find_inflation(solution), math.sqrt(solution.ssr / (count - len(basis)))
    sizes = sorted(
        (np.abs(solution.coefficients[kept]) / np.sqrt(solution.variances[kept])).tolist()
    )
    smallest = float(max(sizes[0], min(sizes[len(sizes) // 6], sigma)))
    in_coefficients = math.sqrt(term_squares * inflation) / smallest if smallest else math.inf
    return max(inflation, term_squares / solution.ssr, in_coefficients)
