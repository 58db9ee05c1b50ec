"""The passes over the rows that find the coefficients, each only as precise as it must be."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from formulareg.design.columns import RESPONSE
from formulareg.design.sample import Sample
from formulareg.errors import DataError
from formulareg.fitting.source import Source
from formulareg.formula.limits import LARGEST_MAGNITUDE
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Layout, central
from formulareg.linalg.cross_products import (
    FULL_PRECISION,
    CrossProducts,
    cross_products,
    merge,
    relative_noise,
)
from formulareg.linalg.solver import Solution, solve

# Up to here, full precision costs no more than about a millisecond.
SMALL_VALUES, SMALL_COLUMNS = 40_000, 60
SHIFT_ROWS = 256  # the rows looked at for a rough mean
EXACT_ZERO = 1e-22  # beside the terms that cancel in it, a smaller result is only our own error


def first_precision(layout: Layout, count: int) -> int:
    """Return the precision to start with."""
    small = count * layout.height <= SMALL_VALUES and layout.size <= SMALL_COLUMNS
    return FULL_PRECISION if small else 0


def sample_cross_products(
    sample: Sample, precision: int, shift: Floats | None = None
) -> CrossProducts:
    """Sum a sample's cross-products, by default with a shift that suits it."""
    layout = sample.design.columns.layout
    with np.errstate(over="ignore", invalid="ignore"):
        if shift is None:
            shift = rough_means(sample)
        most = layout.block_rows // 4 if precision else None  # slices take room in the cache too
        blocks = (block for _, block in sample.blocks(shift, exact=precision > 0, most=most))
        gram = cross_products(layout, blocks, precision)
    squares = gram.high.diagonal()
    if not squares.max() < LARGEST_MAGNITUDE**2.5:
        raise _out_of_range(sample, layout.subterm_of[np.argmax(squares)])
    return CrossProducts(gram, shift)


def rough_means(sample: Sample) -> Floats:
    """Return a shift for each subterm, from a few of the rows."""
    raw = sample.raw(slice(None, None, len(sample) // SHIFT_ROWS + 1))
    numbers = np.empty((len(raw.numbers), raw.length))
    for row, number in enumerate(raw.numbers):
        numbers[row] = number
    for subterm, size in enumerate(np.abs(numbers).max(axis=1).tolist()):
        if size and not 1 / LARGEST_MAGNITUDE <= size <= LARGEST_MAGNITUDE:
            raise _out_of_range(sample, subterm)
    return np.where(sample.design.columns.layout.can_shift, central(numbers), 0.0)


def _out_of_range(sample: Sample, subterm: int) -> DataError:
    design = sample.design
    names = [
        design.response.name if n == RESPONSE else n for n, _ in design.columns.products[subterm]
    ]
    return DataError(
        f"The size of {':'.join(names) or 'the weights'} is outside {1 / LARGEST_MAGNITUDE:g} to "
        f"{LARGEST_MAGNITUDE:g}, where squares can be summed. Change its units."
    )


def solve_rows(
    source: Source,
    layout: Layout,
    count: int,
    plain: CrossProducts | None = None,
    *,
    error_squares: Floats | float = 0.0,
) -> Solution:
    """Fit `count` rows. `plain` holds their cross-products at precision 0, if these are known.

    `error_squares` is the squared length of any error that each working column is known to hold.
    """

    def read(precision: int, shift: Floats | None) -> CrossProducts:
        summarise: Callable[[Sample], CrossProducts] = partial(
            sample_cross_products, precision=precision, shift=shift
        )
        moments = source.reduce(summarise, partial(merge, layout))
        return CrossProducts(moments.gram, moments.shift, error_squares)

    precision = 0 if plain else first_precision(layout, count)
    moments = plain or read(precision, None)
    while isinstance(solution := solve(layout, moments, count, precision), int):
        precision, shift = solution, moments.shift
        del moments  # it may be large
        moments = read(precision, shift)
    if (
        precision < FULL_PRECISION
        or solution.term_squares * relative_noise(layout, precision) < 1e-14 * solution.ssr
    ):
        return solution

    # The fit is so nearly perfect that only the residuals themselves can give their squares.
    noise = EXACT_ZERO**2 * solution.term_squares
    saturated = count == len(solution.basis)
    ssr = 0.0 if saturated else source.reduce(partial(_residual_squares, solution), math.fsum)
    if ssr > noise:
        return replace(solution, ssr=ssr)
    real = solution.coefficients**2 > noise * solution.variances
    return replace(solution, ssr=0.0, coefficients=np.where(real, solution.coefficients, 0.0))


def sample_residuals(solution: Solution, sample: Sample) -> Floats:
    """Return the residuals of a sample's rows, unweighted."""
    result = np.zeros(len(sample))
    for rows, block in sample.blocks(solution.shift, exact=solution.cancels):
        result[rows] = solution.residuals(block)
    return result


def _residual_squares(solution: Solution, sample: Sample) -> float:
    squares, weights = sample_residuals(solution, sample) ** 2, sample.row_weights()
    return float((squares if weights is None else squares * weights).sum())
