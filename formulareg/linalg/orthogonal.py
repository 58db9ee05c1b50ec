"""Orthogonalise columns, in order, knowing only their cross-products.

A Cholesky factor does this to an accuracy of (condition number)² × 1e-16. Where the cross-products
are known to 30 digits, the basis found so far is applied to them in doubled precision and the
factorisation repeated, which gains some ten digits a round. The last column is the response: its
part orthogonal to the others is the residual.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from formulareg.linalg import doubled
from formulareg.linalg.arrays import EPSILON, Floats, Mask
from formulareg.linalg.doubled import Doubled

# A column is aliased if a combination with earlier ones is this small beside its centred terms,
RANK_TOLERANCE = 1e-12
# or is no more than the rounding of the uncentred ones.
ROUNDING = 4 * EPSILON
RESOLUTION = 1e-10  # a smaller relative pivot is left for the next round to judge
SETTLED = 1 - 1e-9
MOST_ROUNDS = 12


class Orthogonal(NamedTuple):
    """Combinations of the columns, the j-th of which is column j less its fit on earlier ones.

    Attributes
    ----------
    combinations
        Upper-triangular, one to a column. Those of `kept` columns have unit length, and the last
        has coefficient 1 on the response.
    residual
        The last combination, in doubled precision.
    coordinates
        Row j holds the products of combination j with every column.
    kept
        The columns that are neither aliased, nor banned, nor the response.
    residual_squares
        The squared length of the last combination.
    probed
        The probes times the combinations, free of the rounding of the latter.
    """

    combinations: Floats
    residual: Doubled
    coordinates: Floats
    kept: Mask
    residual_squares: float
    probed: Floats | None = None


def orthogonalise_once(gram: Floats, banned: Mask) -> Orthogonal:
    """Orthogonalise in plain precision. Columns too near the span of others are left out."""
    factor, step, kept, residual_squares = _step(gram, RESOLUTION * gram.diagonal(), banned)
    return Orthogonal(step, doubled.exactly(step[:, -1].copy()), factor, kept, residual_squares)


def orthogonalise(
    gram: Doubled, banned: Mask, raw_squares: Floats, probes: Floats, precision: int
) -> Orthogonal:
    """Orthogonalise to full accuracy.

    Parameters
    ----------
    gram
        The cross-products.
    banned
        Columns that no combination may use.
    raw_squares
        The columns' squared lengths before they were shifted.
    probes
        Rows whose products with the combinations may cancel, and are wanted accurately.
    precision
        The number of exact slices behind `gram`, which its products should match.
    """
    squares, size = gram.high.diagonal(), len(banned)
    # Slices share one exponent along a row, so bring the columns to a common scale, exactly.
    scale = np.ldexp(1.0, -(np.frexp(squares)[1] >> 1))
    scaled = doubled.exactly(np.concatenate([gram.high, probes]) * scale)
    np.multiply(gram.low, scale, out=scaled.low[:size])
    error_squares = RANK_TOLERANCE**2 * squares + ROUNDING**2 * raw_squares
    _, rough, used, _ = _step(gram.high, np.maximum(RESOLUTION * squares, error_squares), banned)
    for rounds_left in reversed(range(MOST_ROUNDS)):
        product = doubled.matmul_rounded(scaled, rough / scale[:, None], precision)
        # Above its diagonal `product` is nearly zero, so this upper triangle does not cancel.
        inner = rough.T @ product[:size]
        lengths, rough_squared = inner.diagonal(), rough * rough
        negligible = error_squares @ rough_squared
        aliased = lengths <= negligible
        if np.count_nonzero(aliased & used):
            # Rounding passed these off as directions of their own. Start again without those that
            # are negligible whatever the others among them are.
            alone = (
                error_squares * ~aliased
            ) @ rough_squared + error_squares * rough_squared.diagonal()
            false = aliased & used & (lengths <= alone)
            false[np.argmax(aliased & used)] = True
            return orthogonalise(gram, banned | false, raw_squares, probes, precision)
        floor = np.maximum(RESOLUTION * lengths, negligible)
        factor, step, kept, residual_squares = _step(inner, floor, banned)
        settled = (factor.diagonal() ** 2 >= SETTLED * lengths) | aliased | banned
        settled[-1] = residual_squares >= SETTLED * lengths[-1] or (
            lengths[-1] <= ROUNDING**2 * (squares @ rough_squared[:, -1])
        )
        if np.count_nonzero(settled) == size or not rounds_left:
            break
        rough, used = rough @ step, used | kept
    residual = doubled.two_sum(rough[:, -1], rough[:, :-1] @ step[:-1, -1])
    product = product @ step
    return Orthogonal(
        rough @ step, residual, product[:size].T, kept, residual_squares, product[size:]
    )


def _step(gram: Floats, floor: Floats, banned: Mask) -> tuple[Floats, Floats, Mask, float]:
    """Return the Cholesky factor, its inverse, the columns kept and the last one's residual."""
    floor[banned], floor[-1] = np.inf, 0
    factor = _cholesky(gram, floor)
    residual_squares = float(factor[-1, -1]) ** 2
    factor[-1, -1] = 0
    kept = factor.diagonal() > 0
    # A 1 on the diagonal leaves the combination of a skipped column unnormalised.
    inverse = factor.copy(order="F")
    inverse.ravel(order="F")[:: len(gram) + 1] += ~kept
    return factor, invert(inverse), kept, residual_squares


def _cholesky(gram: Floats, floor: Floats) -> Floats:
    """Factor an upper triangle, leaving a row of zeros where a pivot is not above its floor."""
    size, above_floor = len(gram), gram.diagonal() > floor
    count = np.count_nonzero(above_floor)
    if count == size:
        whole = upper_factor(gram)
        if whole is not None and np.count_nonzero(whole.diagonal() ** 2 > floor) == size:
            return whole
    factor = np.zeros((size, size), order="F")
    if not count or size == 1:
        return factor
    # Split off the columns that are hopeless from the start, or else half of them.
    cut = int(np.argmax(above_floor)) or size // 2
    first = factor[:cut, :cut] = _cholesky(gram[:cut, :cut], floor[:cut])
    kept = np.flatnonzero(first.diagonal())
    rest = gram[cut:, cut:]
    if len(kept):
        beside = lapack.dtrtrs(first[np.ix_(kept, kept)], gram[kept, cut:], trans=1)[0]
        factor[kept, cut:] = beside
        rest = rest - beside.T @ beside
    factor[cut:, cut:] = _cholesky(rest, floor[cut:])
    return factor


_UNTHREADED = 60


def upper_factor(gram: Floats) -> Floats | None:
    """Factor a symmetric matrix, given its upper triangle; None unless it is positive definite."""
    if len(gram) <= _UNTHREADED:
        factor, failed = lapack.dpotrf(gram)
        return None if failed else np.asarray(factor)
    try:
        return np.asarray(np.linalg.cholesky(gram.T).T)
    except np.linalg.LinAlgError:
        return None


def invert(upper: Floats) -> Floats:
    """Replace an upper-triangular matrix by its inverse, and return it."""
    if len(upper) <= _UNTHREADED:
        upper[:] = lapack.dtrtri(upper)[0]
    else:
        half = len(upper) // 2
        first, second = invert(upper[:half, :half]), invert(upper[half:, half:])
        upper[:half, half:] = -(first @ upper[:half, half:]) @ second
    return upper
