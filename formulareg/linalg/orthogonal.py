"""A QR factorisation of the working columns Z, found from their Gram matrix G = ZᵀWZ alone.

With the Cholesky factorisation G = RᵀR and T = R⁻¹, the columns of ZT are orthonormal to within
κ² × 1e-16, for condition number κ. Where G is known to 30 digits, TᵀGT is formed in doubled
precision and factored again, which gains some ten digits each time. This is Cholesky QR with
reorthogonalisation (Yamamoto, Nakatsukasa, Yanagisawa and Fukaya 2015, ETNA 44), applied to G.
The last column is the response, whose part orthogonal to the others is the residual.

Products are written ``a.dot(b)``, which on small matrices takes less than half the time of ``@``.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from formulareg.linalg import doubled
from formulareg.linalg.arrays import EPSILON, Floats, Mask
from formulareg.linalg.doubled import Doubled

# A column is aliased if its residual on earlier ones is this small, relative to the centred terms
# that cancel in it, or is within the ROUNDING of the uncentred terms.
RANK_TOLERANCE = 1e-12
ROUNDING = 4 * EPSILON
SMALLEST_PIVOT = 1e-10  # a column with a smaller relative pivot waits for the next iteration
CONVERGED = 1 - 1e-9  # the share of its squared length that an orthogonal column keeps
MOST_ITERATIONS = 12
# NumPy and SciPy each bring a BLAS whose threads spin after every call. Alternating can cost a
# hundred times the work, so SciPy's gets only matrices too small to be threaded.
_LARGEST_FOR_SCIPY = 60


class Orthogonal(NamedTuple):
    """The matrix T for which column j of ZT is the residual of column j of Z on earlier ones.

    Attributes
    ----------
    combinations
        T, which is upper-triangular. The `kept` columns of ZT have unit length, and T[-1, -1] = 1.
    residual, residual_squares
        The last column t of T in doubled precision, and the residual sum of squares tᵀGt.
    coordinates
        TᵀG, whose `kept` rows are those of the Cholesky factor R.
    kept
        The columns that are neither aliased, nor excluded, nor the response.
    contrasts
        LT for the given L, computed before T is rounded.
    """

    combinations: Floats
    residual: Doubled
    coordinates: Floats
    kept: Mask
    residual_squares: float
    contrasts: Floats | None = None


def orthogonalise_once(gram: Floats, excluded: Mask) -> Orthogonal:
    """Orthogonalise by one Cholesky factorisation, leaving out nearly collinear columns."""
    factor, step, kept, residual_squares = _factor_and_invert(
        gram, SMALLEST_PIVOT * gram.diagonal(), excluded
    )
    return Orthogonal(step, doubled.exactly(step[:, -1].copy()), factor, kept, residual_squares)


def orthogonalise(
    gram: Doubled, excluded: Mask, raw_squares: Floats, contrasts: Floats, precision: int
) -> Orthogonal:
    """Orthogonalise to full accuracy, by repeated Cholesky factorisation.

    Parameters
    ----------
    gram, precision
        G, and the number of slices with which it was summed.
    excluded
        Columns to leave out of the fit.
    raw_squares
        The columns' sums of squares before they were shifted.
    contrasts
        A matrix L for which LT is wanted accurately, although its terms may cancel.
    """
    squares, size = gram.high.diagonal(), len(excluded)
    # Slices share one exponent along a row, so bring the columns to a common scale, exactly.
    scale = np.ldexp(1.0, -(np.frexp(squares)[1] >> 1))
    scaled = doubled.exactly(np.concatenate([gram.high, contrasts]) * scale)
    scaled.low[:size] = gram.low * scale
    error_squares = RANK_TOLERANCE**2 * squares + ROUNDING**2 * raw_squares
    current, used = _factor_and_invert(
        gram.high, np.maximum(SMALLEST_PIVOT * squares, error_squares), excluded
    )[1:3]
    for iterations_left in reversed(range(MOST_ITERATIONS)):
        product = doubled.matmul_rounded(scaled, current / scale[:, None], precision)
        # Above its diagonal `product` is nearly zero, so this upper triangle does not cancel.
        inner = current.T.dot(product[:size])
        lengths, squared = inner.diagonal().copy(), current * current
        negligible = error_squares.dot(squared)
        aliased = lengths <= negligible
        if np.count_nonzero(aliased & used):
            # Rounding made aliased columns look independent. Start again without the first, and
            # without any that is negligible even when the others' errors are not counted.
            own_error = (error_squares * ~aliased) @ squared
            own_error += error_squares * squared.diagonal()
            spurious = aliased & used & (lengths <= own_error)
            spurious[np.argmax(aliased & used)] = True
            del scaled, current, product, inner, squared
            return orthogonalise(gram, excluded | spurious, raw_squares, contrasts, precision)
        floor = np.maximum(SMALLEST_PIVOT * lengths, negligible)
        rounding_squares = ROUNDING**2 * squares.dot(squared[:, -1])
        del squared  # with thousands of columns, each matrix takes much of the memory
        factor, step, kept, residual_squares = _factor_and_invert(inner, floor, excluded)
        converged = (factor.diagonal() ** 2 >= CONVERGED * lengths) | aliased | excluded
        converged[-1] = residual_squares >= CONVERGED * lengths[-1] or (
            lengths[-1] <= rounding_squares
        )
        del factor, inner
        if np.count_nonzero(converged) == size or not iterations_left:
            break
        current, used = current @ step, used | kept
    residual = doubled.two_sum(current[:, -1], current[:, :-1].dot(step[:-1, -1]))
    product = product.dot(step)
    return Orthogonal(
        current.dot(step), residual, product[:size].T, kept, residual_squares, product[size:]
    )


def orthogonalise_wide(
    gram: Doubled, excluded: Mask, raw_squares: Floats, contrasts: Floats, precision: int, rows: int
) -> Orthogonal:
    """Do as `orthogonalise`, for so many `rows`, in time that grows as rows² × columns.

    Once the rank equals the number of rows, every later column is aliased. Its coordinates are
    TᵀG, and it needs no factorisation.
    """
    size, width = len(excluded), rows + 8
    while 2 * width < size:
        first, later = np.append(np.arange(width), size - 1), slice(width, -1)
        block = Doubled(*(part[np.ix_(first, first)] for part in gram))
        found = orthogonalise(
            block, excluded[first], raw_squares[first], contrasts[:, first], precision
        )
        if np.count_nonzero(found.kept) == rows:
            break
        width *= 2
    else:
        return orthogonalise(gram, excluded, raw_squares, contrasts, precision)
    assert found.contrasts is not None
    basis = found.combinations * found.kept
    scale = np.ldexp(1.0, -(np.frexp(block.high.diagonal())[1] >> 1))
    others = Doubled(*(part[later, first] * scale for part in gram))
    along = doubled.matmul_rounded(others, basis / scale[:, None], precision).T
    combinations, coordinates = np.eye(size), np.zeros((size, size))
    combinations[np.ix_(first, first)], combinations[first, later] = (
        found.combinations,
        -basis @ along,
    )
    coordinates[np.ix_(first, first)], coordinates[first, later] = found.coordinates, along
    unshifted, kept, residual = contrasts.copy(), np.zeros(size, dtype=bool), np.zeros((2, size))
    unshifted[:, later] -= found.contrasts @ along
    unshifted[:, first], kept[first], residual[:, first] = (
        found.contrasts,
        found.kept,
        found.residual,
    )
    return Orthogonal(
        combinations, Doubled(*residual), coordinates, kept, found.residual_squares, unshifted
    )


def _factor_and_invert(
    gram: Floats, floor: Floats, excluded: Mask
) -> tuple[Floats, Floats, Mask, float]:
    """Return the Cholesky factor R, R⁻¹, the columns kept and the residual sum of squares."""
    floor[excluded], floor[-1] = np.inf, 0
    factor = _cholesky(gram, floor)
    residual_squares = factor.item(-1, -1) ** 2
    factor[-1, -1] = 0
    kept = factor.diagonal().astype(bool)
    inverse = factor.copy("F")
    for skipped in (~kept).nonzero()[0].tolist():
        inverse[skipped, skipped] = 1  # which leaves its combination unnormalised
    return factor, _invert_triangle(inverse), kept, residual_squares


def _cholesky(gram: Floats, floor: Floats) -> Floats:
    """Return R with RᵀR = G, block by block. A pivot not above its floor gives a zero row."""
    size = len(gram)
    if size <= _LARGEST_FOR_SCIPY or (gram.diagonal() > floor).all():
        whole = plain_cholesky(gram)
        if whole is not None and np.count_nonzero(whole.diagonal() ** 2 > floor) == size:
            return whole
    factor, above_floor = np.zeros((size, size), order="F"), gram.diagonal() > floor
    if size == 1 or not above_floor.any():
        return factor
    # Split off the columns at the start that are already below their floors, or else half.
    cut = int(np.argmax(above_floor)) or size // 2
    first = factor[:cut, :cut] = _cholesky(gram[:cut, :cut], floor[:cut])
    kept = np.flatnonzero(first.diagonal())
    rest = gram[cut:, cut:]
    if len(kept):
        off_diagonal = lapack.dtrtrs(first[np.ix_(kept, kept)], gram[kept, cut:], trans=1)[0]
        factor[kept, cut:] = off_diagonal
        rest = rest - off_diagonal.T @ off_diagonal  # the Schur complement
    factor[cut:, cut:] = _cholesky(rest, floor[cut:])
    return factor


def solve_positive(matrix: Floats, right: Floats, ridge: float) -> Floats:
    """Solve (A + λI)x = b for a positive semidefinite A, where λ is `ridge` times A's trace."""
    matrix = matrix.copy()
    diagonal = matrix.ravel()[:: len(matrix) + 1]
    diagonal += ridge * sum(diagonal.tolist()) + 1e-300
    if 0 < len(matrix) <= _LARGEST_FOR_SCIPY:
        return np.asarray(lapack.dgesv(matrix, right)[2])
    return np.asarray(np.linalg.solve(matrix, right), dtype=float)


def plain_cholesky(gram: Floats) -> Floats | None:
    """Return the Cholesky factor from G's upper triangle; None unless G is positive definite."""
    if len(gram) <= _LARGEST_FOR_SCIPY:
        factor, failed = lapack.dpotrf(gram)
        return None if failed else np.asarray(factor)
    try:
        return np.asarray(np.linalg.cholesky(gram.T).T)
    except np.linalg.LinAlgError:
        return None


def _invert_triangle(upper: Floats) -> Floats:
    """Replace an upper-triangular matrix by its inverse, and return it."""
    if len(upper) <= _LARGEST_FOR_SCIPY:
        upper[:] = lapack.dtrtri(upper)[0]
    else:
        half = len(upper) // 2
        first, second = _invert_triangle(upper[:half, :half]), _invert_triangle(upper[half:, half:])
        upper[:half, half:] = -(first @ upper[:half, half:]) @ second
    return upper
