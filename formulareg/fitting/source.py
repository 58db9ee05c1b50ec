"""Sources of rows, in memory or in partitions, and the passes over them that solve least squares.

The first pass sums the Gram matrix in float64. The solver estimates its own error from that, and
if the error is too large, the rows are read again at the precision that it asks for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from formulareg.design.columns import RESPONSE
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block, Layout, ranges_and_means, rounded_mean
from formulareg.linalg.cross_products import (
    FULL_PRECISION,
    CrossProducts,
    cross_products_in_threads,
    merge,
    relative_noise,
)
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.solver import Solution, solve
from formulareg.linalg.threads import for_each

LARGEST_MAGNITUDE = 1e100  # squares, and their rounding errors, must fit in a float64
# A fit this small starts at full precision, which then costs a millisecond at most.
SMALL_VALUES, SMALL_COLUMNS = 40_000, 60
SHIFT_ROWS = 256  # about how many rows a shift is taken from
EXACT_ZERO = 1e-22  # a result this small, relative to the terms that cancel in it, is rounding
# The most columns × columns matrices that the solver holds at once, in float64 and beyond it.
PLAIN_MATRICES, EXACT_MATRICES = 7, 13

Summary = TypeVar("Summary")


class Source(Protocol):
    """Rows that can be passed over."""

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise each sample of rows, none of which is empty, and merge the summaries."""

    def whole(self, purpose: str) -> Sample:
        """Return all the rows at once, or refuse `purpose` by name if they are not in one place."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """Rows that are all at hand."""

    sample: Sample

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise the one sample."""
        return summarise(self.whole(""))

    def whole(self, purpose: str) -> Sample:
        """Return the one sample, unless the user has written to its arrays."""
        if self.sample.source:
            self.sample.source.check_unchanged()
        return self.sample


@dataclass(frozen=True)
class Detached:
    """The source of a stored model that was fitted on Dask."""

    def reduce(self, summarise: object, merge: object) -> NoReturn:
        """Refuse, since there are no rows."""
        self.whole("A new covariance, an adjusted mean or a smeared mean")

    def whole(self, purpose: str) -> NoReturn:
        """Refuse, since there are no rows."""
        raise FormularegError(
            f"{purpose} needs the fitted rows, which a stored model does not keep for Dask data. "
            "Fit it again."
        )


@dataclass(frozen=True, eq=False)
class Transformed:
    """Another source's rows, each sample of which first goes through a function."""

    source: Source
    transform: Callable[[Sample], Sample]

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise each transformed sample."""
        if isinstance(self.source, InMemory):
            return summarise(self.whole(""))
        transform = self.transform  # so that the source itself is not sent to Dask's workers
        return self.source.reduce(lambda sample: summarise(transform(sample)), merge)

    def whole(self, purpose: str) -> Sample:
        """Return all the rows, which are transformed only once."""
        self.source.whole(purpose)  # which refuses, unless they are in memory
        return self._sample

    @cached_property
    def _sample(self) -> Sample:
        return self.transform(self.source.whole("This"))


class FitData(NamedTuple):
    """What an estimator is given. `sums` is the Gram matrix, if a Dask pass has found it."""

    design: Design
    source: Source
    row_counts: RowCounts
    weights_name: str | None
    sums: CrossProducts | None = None

    @classmethod
    def of(cls, sample: Sample, row_counts: RowCounts) -> "FitData":
        """Describe rows that are in memory."""
        return cls(sample.design, InMemory(sample), row_counts, sample.weights_name)

    @property
    def absorbs(self) -> bool:
        """Whether there are factors to absorb."""
        return isinstance(self.source, InMemory) and bool(self.source.sample.absorbed)


def sample_cross_products(
    sample: Sample, precision: int, shift: Floats | None = None
) -> CrossProducts:
    """Sum a sample's cross-products, by default with a shift that suits it."""
    layout = sample.design.columns.layout.for_rows(len(sample))
    with np.errstate(over="ignore", invalid="ignore"):
        if shift is None:
            shift = rough_means(sample)
        most = layout.block_rows // 4 if precision else None  # slices take room in the cache too
        gram = cross_products_in_threads(
            layout,
            lambda rows: Block(layout, sample.raw(rows), shift, exact=precision > 0),
            sample.slices(most),
            precision,
        )
    squares = gram.high.diagonal()
    if not sum(squares.tolist()) < LARGEST_MAGNITUDE**2.5:
        raise _out_of_range(sample, layout.subterm_of[np.argmax(squares)])
    return with_rounding(sample.design, gram, shift)


def with_rounding(design: Design, gram: Doubled, shift: Floats) -> CrossProducts:
    """Note beside a Gram matrix the rounding of any columns that are in single precision."""
    if isinstance(rounding := design.rounding, float):
        return CrossProducts(gram, shift)
    layout, squares = design.columns.layout, gram.high.diagonal()
    unshifted = squares + shift[layout.subterm_of] ** 2 * squares[layout.lower_order_of]
    return CrossProducts(gram, shift, rounding**2 * unshifted)


def rough_means(sample: Sample) -> Floats:
    """Return a shift for each subterm, from a few of the rows."""
    numbers = sample.raw(slice(None, None, len(sample) // SHIFT_ROWS + 1)).matrix()
    can_shift, shifts = sample.design.columns.layout.can_shift.tolist(), []
    for subterm, (least, most, mean) in enumerate(ranges_and_means(numbers)):
        if (size := max(-least, most)) and not 1 / LARGEST_MAGNITUDE <= size <= LARGEST_MAGNITUDE:
            raise _out_of_range(sample, subterm)
        shifts.append(rounded_mean(least, most, mean) if can_shift[subterm] else 0.0)
    return np.array(shifts)


def _out_of_range(sample: Sample, subterm: int) -> DataError:
    design = sample.design
    names = [
        design.response.name if n == RESPONSE else n for n, _ in design.columns.products[subterm]
    ]
    return DataError(
        f"The size of {':'.join(names) or 'the weights'} is outside {1 / LARGEST_MAGNITUDE:g} to "
        f"{LARGEST_MAGNITUDE:g}, where squares can be summed. Change its units."
    )


def check_memory(columns: int, matrices: int) -> None:
    """Refuse at once, unless the process may hold so many more square matrices."""
    try:
        np.empty((matrices, columns, columns))  # which is never written to, and so costs nothing
    except MemoryError:
        raise DataError(
            f"With {columns - 1:,} columns, this needs about {matrices * columns**2 * 8e-9:.1f} GB "
            "more memory than the data, and the process cannot have so much. Move factors with "
            "many levels to absorb=, which needs little."
        ) from None


def solve_rows(
    source: Source,
    layout: Layout,
    count: int,
    sums: CrossProducts | None = None,
    *,
    error_squares: Floats | float = 0.0,
    shift: Floats | None = None,
) -> Solution:
    """Fit `count` rows. `sums` holds their cross-products at precision 0, if these are known.

    `error_squares` is the squared length of any error that each working column is known to hold.
    The `shift` is by default a rough mean.
    """

    def read(precision: int, shift: Floats | None) -> CrossProducts:
        check_memory(layout.size, EXACT_MATRICES if precision else PLAIN_MATRICES)
        summarise = partial(sample_cross_products, precision=precision, shift=shift)
        found: CrossProducts = source.reduce(summarise, partial(merge, layout))
        return CrossProducts(found.gram, found.shift, found.error_squares + error_squares)

    small = count * layout.height <= SMALL_VALUES and layout.size <= SMALL_COLUMNS
    precision = FULL_PRECISION if (small or count < layout.size - 1) and not sums else 0
    sums = sums or read(precision, shift)
    while isinstance(solution := solve(layout, sums, count, precision), int):
        precision, shift = solution, sums.shift
        del sums  # it may be large
        sums = read(precision, shift)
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
    nonzero = solution.coefficients**2 > noise * solution.variances
    return replace(solution, ssr=0.0, coefficients=np.where(nonzero, solution.coefficients, 0.0))


def sample_residuals(solution: Solution, sample: Sample) -> Floats:
    """Return the residuals of a sample's rows, unweighted."""
    result = np.zeros(len(sample))

    def fill(rows: slice) -> None:
        block = sample.block(rows, solution.shift, exact=solution.cancels)
        result[rows] = solution.residuals(block)

    for_each(fill, sample.slices(), len(solution.kept))
    return result


def _residual_squares(solution: Solution, sample: Sample) -> float:
    squares, weights = sample_residuals(solution, sample) ** 2, sample.row_weights()
    return float((squares if weights is None else squares * weights).sum())
