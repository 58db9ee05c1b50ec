"""The Gram matrix ZᵀWZ of the working columns: all that least squares needs to know of the rows.

`precision` is the number of slices into which each value is split, so that their products sum
without rounding (see `doubled`). At 0 the sums are plain float64; each slice adds about six digits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import chain

import numpy as np

from formulareg.linalg import doubled
from formulareg.linalg.arrays import EPSILON, Floats, Ints, sums_by_code
from formulareg.linalg.blocks import Block, Layout, rounded_means
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.threads import by_runs, row_products

FULL_PRECISION = 2  # enough to tell which columns are aliased
GREATEST_PRECISION = 3  # as much as doubled precision can hold


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The Gram matrix ZᵀWZ of the working columns Z, each less its subterm's `shift`.

    `error_squares` bounds the sum of squared errors already in each column, as after demeaning.
    """

    gram: Doubled
    shift: Floats
    error_squares: Floats | float = 0.0

    def moved(self, layout: Layout, shift: Floats) -> "CrossProducts":
        """Change the shift: column z becomes z + (old − new) × its lower-order column."""
        change = doubled.two_sum(self.shift[layout.subterm_of], -shift[layout.subterm_of])
        moving = np.flatnonzero(change.high)
        if not len(moving):
            return self
        factor = Doubled(change.high[moving, None], change.low[moving, None])
        lower_order = layout.lower_order_of[moving]
        gram = Doubled(self.gram.high.copy(), self.gram.low.copy())
        for high, low in (gram, gram.transposed()):
            gain = doubled.multiply(factor, Doubled(high[lower_order], low[lower_order]))
            high[moving], low[moving] = doubled.add(Doubled(high[moving], low[moving]), gain)
        return CrossProducts(gram, shift, self.error_squares)


def merge(layout: Layout, parts: Sequence[CrossProducts]) -> CrossProducts:
    """Combine the cross-products of separate rows, whose shifts may differ."""
    shift = rounded_means(np.column_stack([part.shift for part in parts]))
    gram = reduce(doubled.add, (part.moved(layout, shift).gram for part in parts))
    return CrossProducts(gram, shift, sum(part.error_squares for part in parts))


def relative_noise(layout: Layout, precision: int) -> float:
    """Return the error to expect in a cross-product of two columns of unit length."""
    plain = EPSILON / 2
    return max(plain * 2.0 ** (-precision * doubled.exact_bits(layout.block_rows)), EPSILON**2)


def cross_products(layout: Layout, blocks: Iterable[Block], precision: int) -> Doubled:
    """Sum ZᵀWZ over some blocks, which must be exact unless `precision` is 0."""
    return _assemble(layout, _total(blocks, precision), exact=precision > 0)


def cross_products_in_threads(
    layout: Layout, block_of: Callable[[slice], Block], slices: Iterable[slice], precision: int
) -> Doubled:
    """Do as `cross_products`, for blocks that any thread can make from their slices of the rows."""
    totals = by_runs(lambda run: _total(map(block_of, run), precision), slices, layout.size)
    return _assemble(layout, reduce(doubled.add, totals), exact=precision > 0)


def _total(blocks: Iterable[Block], precision: int) -> Doubled:
    terms = (_summands(block, precision) for block in blocks)
    if precision:
        return reduce(doubled.add, map(doubled.total, terms))
    return doubled.two_sum(*doubled.total(chain.from_iterable(terms)))  # one sum is quicker


def _summands(block: Block, precision: int) -> Iterator[Floats]:
    """Yield flat arrays that add up to a block's cross-products; all but the last are exact."""
    values, low = block.values, block.low
    if block.weights is not None:
        root = np.sqrt(block.weights)
        if low is None:
            values = values * root
        else:
            values, low = doubled.multiply(Doubled(values, low), doubled.exactly(root))
    if low is None:
        yield _products(block, values, values)
        return
    *slices, rest = doubled.slice_rows(values, precision)
    for i, piece in enumerate(slices):
        for other in slices[: i + 1]:
            yield _products(block, other, piece)
    rest += low
    # With h = values - rest, what remains is h·rest + rest·h + rest·rest.
    yield _products(block, rest, values - 0.5 * rest)


def _products(block: Block, left: Floats, right: Floats) -> Floats:
    """Return LRᵀ + RLᵀ, or LLᵀ if `left` is `right`, flattened. Wide subterms give cell sums."""
    layout, width = block.layout, len(block.layout.dense)
    dense = row_products(left[:width], right[:width])
    if left is not right:
        dense = dense + dense.T
    if not layout.wide:
        return np.asarray(dense.ravel())
    # Rows known to hold only ones need no multiplying.
    ones = {0, *(wide.row for wide in layout.wide if not wide.subterm.numeric)}
    unweighted = left is block.values

    def product(i: int, j: int) -> Floats:
        if left is not right:
            return np.asarray(left[i] * right[j] + right[i] * left[j])
        if unweighted and (i in ones or j in ones):
            return np.asarray(left[j if i in ones else i])
        return np.asarray(left[i] * left[j])

    pieces: list[Floats] = [dense.ravel()]
    for k, wide in enumerate(layout.wide):
        codes, cells = block.codes[wide.subterm.factors], wide.coding.cells
        sum_by_cell = _cell_summer(codes, cells)
        pieces += [sum_by_cell(product(wide.row, j)) for j in range(width)]
        for other in layout.wide[: k + 1]:
            values = product(wide.row, other.row)
            if other.subterm.factors == wide.subterm.factors:
                pieces.append(sum_by_cell(values))
            else:
                joint = block.codes[other.subterm.factors] * cells + codes
                pieces.append(_cell_summer(joint, other.coding.cells * cells)(values))
    return np.concatenate(pieces)


def _cell_summer(codes: Ints, cells: int) -> Callable[[Floats], Floats]:
    """Return a function that sums values by cell.

    Rounding errors build up in one long running sum, so each cell has several partial sums.
    """
    most = min(len(codes) // (4 * cells), len(codes) // 256)
    partials = 1 << max(most.bit_length() - 1, 0)
    if partials == 1:
        return lambda values: sums_by_code(codes, values, cells)
    bins = _partial_sum_offsets(len(codes), partials, cells) + codes
    return lambda values: (
        sums_by_code(bins, values, partials * cells).reshape(partials, cells).sum(axis=0)
    )


@lru_cache(maxsize=16)
def _partial_sum_offsets(rows: int, partials: int, cells: int) -> Ints:
    return np.arange(rows) % partials * cells


def _assemble(layout: Layout, sums: Doubled, *, exact: bool) -> Doubled:
    """Build the Gram matrix from `_products`, turning sums by cell into sums by column."""
    shape = layout.size, layout.size
    if not layout.wide:
        return Doubled(sums.high.reshape(shape), sums.low.reshape(shape))
    if not layout.wide and not layout.narrow:  # the block's rows are in working order already
        return Doubled(sums.high.reshape(shape), sums.low.reshape(shape))
    gram = Doubled(np.zeros(shape), np.zeros(shape))
    used = 0

    def take(rows: int, columns: int) -> Doubled:
        nonlocal used
        start, used = used, used + rows * columns
        return Doubled(*(array[start:used].reshape(rows, columns) for array in sums))

    def put(rows: Ints, columns: Ints, part: Doubled) -> None:
        for array, values in zip(gram, part, strict=True):
            array[rows, columns] = array[columns, rows] = values

    dense = layout.dense
    put(dense[:, None], dense, take(len(dense), len(dense)))
    for k, wide in enumerate(layout.wide):
        coding, columns = wide.coding, wide.subterm.columns
        by_column = partial(coding.by_column, exact=exact)
        put(dense[:, None], columns, by_column(take(len(dense), coding.cells)))
        for other in layout.wide[: k + 1]:
            same_cells = wide.subterm.factors == other.subterm.factors
            table = take(1 if same_cells else other.coding.cells, coding.cells)
            if same_cells:
                if coding.marked is not None and coding.same_as(other.coding):
                    put(other.subterm.columns[None], columns, by_column(table))  # diagonal
                    continue
                table = Doubled(*(np.diag(array[0]) for array in table))
            part = other.coding.by_column(by_column(table).transposed(), exact=exact).transposed()
            put(other.subterm.columns[:, None], columns, part)
    return gram
