"""Blocks of rows of the design, small enough to stay in the processor's cache.

The *working columns* are Z = [1 X y]: the constant, the design's other columns in the order in
which they are fitted, and the response. Each numeric variable is first centred on a rough mean, its
*shift*, so that sums of products lose no digits. A *cell* is one combination of factors' levels.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from formulareg.linalg import doubled
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.threads import combined_rows

BLOCK_ROWS = 2**14
BLOCK_VALUES = 2**21
WIDEST_DUMMIES = 3  # beyond this, sums by cell beat multiplying dummies, unless the rows are few
FEW_PRODUCTS = 150_000  # rows × columns², up to which they count as few


@dataclass(frozen=True, eq=False)
class Coding:
    """A contrast matrix C, with a row for each cell and a column for each design column.

    Dummy coding, by far the most common, is held as `marked`: the cell in which each column is 1.
    Its matrix would take memory in cells². Any other coding is held as `matrix`.
    """

    cells: int
    marked: Ints | None = None
    matrix: Floats | None = None

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Coding":
        """Choose the form that suits a contrast matrix."""
        cells, width = matrix.shape
        marked, columns = np.divmod((matrix != 0).ravel().nonzero()[0], width)
        one_each = len(columns) == width and columns.tolist() == list(range(width))
        if (
            one_each
            and len(set(marked.tolist())) == matrix[marked, columns].tolist().count(1) == width
        ):
            return cls(cells, marked=marked)
        return cls(cells, matrix=np.asarray(matrix, dtype=float))

    def crossed(self, other: "Coding") -> "Coding":
        """Return the coding of an interaction, in which this factor varies fastest."""
        cells = self.cells * other.cells
        if self.marked is not None and other.marked is not None:
            return Coding(cells, np.add.outer(other.marked * self.cells, self.marked).ravel())
        inner, outer = (coding.columns_at(np.arange(coding.cells)).T for coding in (self, other))
        return Coding(cells, matrix=np.kron(outer, inner).astype(float, copy=False))

    def same_as(self, other: "Coding") -> bool:
        """Tell whether both give the same columns."""
        pairs = (self.marked, other.marked), (self.matrix, other.matrix)
        return all(a is b or np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs)

    def columns_at(self, codes: Ints) -> Floats:
        """Return the design columns, one to a row, for observations in these cells."""
        if self.matrix is not None:
            return self.matrix.T.take(codes, axis=1)
        assert self.marked is not None
        return np.asarray(self.marked[:, None] == codes, dtype=float)

    def by_cell(self, coefficients: Floats) -> Floats:
        """Return bCᵀ: the value in each cell, for coefficients b along the last axis."""
        if self.matrix is not None:
            return coefficients @ self.matrix.T
        values = np.zeros((*coefficients.shape[:-1], self.cells))
        values[..., self.marked] = coefficients
        return values

    def by_column(self, sums: Doubled, *, exact: bool) -> Doubled:
        """Return SC: the sums by design column, for a matrix S with a column for each cell."""
        if self.matrix is not None:
            if exact:
                return doubled.matmul(sums, self.matrix)
            return doubled.exactly(sums.high @ self.matrix)
        return Doubled(sums.high[:, self.marked], sums.low[:, self.marked])


@dataclass(frozen=True, eq=False)
class Subterm:
    """The working columns of one numeric variable (or 1) times the coding of some factors.

    Attributes
    ----------
    columns
        Their positions among the working columns.
    lower_order
        The columns with the same coding and no variable: the constant for x, g's dummies for x:g.
        Shifting x changes only their coefficients. If they are absent (None), x is not shifted.
    numeric
        Whether there is a numeric variable.
    factors, coding
        The position of its cell codes in `Block.codes`, and their contrasts; -1 and None for none.
    """

    columns: Ints
    lower_order: Ints | None = None
    numeric: bool = True
    factors: int = -1
    coding: Coding | None = None


class WideSubterm(NamedTuple):
    """A subterm with many columns, and the row of `Block.values` that holds its variable."""

    subterm: Subterm
    coding: Coding
    row: int


class Layout:
    """Where each subterm is stored in `Block.values`, which has `height` rows.

    First come the *dense* columns, in order and one to a row: those with no factor, and those of
    *narrow* subterms. A *wide* subterm has too many columns to store, so one row holds just its
    variable. With `all_dummies`, a subterm that is coded by dummies is narrow whatever its width.
    """

    def __init__(
        self, subterms: Sequence[Subterm], *, intercept: bool, all_dummies: bool = False
    ) -> None:
        self.subterms = subterms
        self.intercept = intercept
        self.size = sum(len(subterm.columns) for subterm in subterms)
        self.subterm_of = np.empty(self.size, dtype=np.intp)
        self.lower_order_of = np.arange(self.size)  # a column with none maps to itself
        self.can_shift = np.array([subterm.lower_order is not None for subterm in subterms])
        stored: list[int] = []
        wide: list[tuple[int, Coding]] = []
        self.narrow: list[tuple[int, Coding]] = []
        for i, subterm in enumerate(subterms):
            self.subterm_of[subterm.columns] = i
            if subterm.lower_order is not None:
                self.lower_order_of[subterm.columns] = subterm.lower_order
            if subterm.coding is None:
                stored.append(i)
            elif len(subterm.columns) <= WIDEST_DUMMIES or (
                all_dummies and subterm.coding.marked is not None
            ):
                stored.append(i)
                self.narrow.append((i, subterm.coding))
            else:
                wide.append((i, subterm.coding))
        self.dense = np.concatenate([subterms[i].columns for i in stored])
        self.wide = [
            WideSubterm(subterms[i], coding, len(self.dense) + k)
            for k, (i, coding) in enumerate(wide)
        ]
        self.height = len(self.dense) + len(self.wide)
        # The first row of each subterm. A narrow one's variable is put there, then multiplied out.
        self.row_of = [0] * len(subterms)
        row = 0
        for i in stored + [i for i, _ in wide]:
            self.row_of[i] = row
            row += len(subterms[i].columns) if row < len(self.dense) else 1

    def for_rows(self, count: int) -> "Layout":
        """Return the layout of the same columns that is the quicker for so many rows."""
        is_small = self.wide and count * self.size**2 <= FEW_PRODUCTS
        return self._with_all_dummies if is_small else self

    @cached_property
    def _with_all_dummies(self) -> "Layout":
        return Layout(self.subterms, intercept=self.intercept, all_dummies=True)

    @cached_property
    def block_rows(self) -> int:
        """The rows in a full block: if possible, no fewer than the cells of its largest table."""
        cells = sorted({g.subterm.factors: g.coding.cells for g in self.wide}.values())
        largest_table = cells[-1] * cells[-2] if len(cells) > 1 else 0
        wanted = min(max(BLOCK_ROWS, largest_table), 8 * BLOCK_ROWS)
        return max(min(wanted, BLOCK_VALUES // self.height), 1024)

    @cached_property
    def lower_order(self) -> Ints:
        """The columns whose coefficients depend on the shifts."""
        return np.bincount(self.lower_order_of[self.can_shift[self.subterm_of]]).nonzero()[0]

    @cached_property
    def by_lower_order(self) -> tuple[Mask, Mask]:
        """Two masks for each lower-order column: of itself, and of those it is marginal to."""
        lower_order = self.lower_order[:, None]
        return lower_order == np.arange(self.size), lower_order == self.lower_order_of

    @cached_property
    def has_all_dummies(self) -> bool:
        """Whether some subterm has a dummy for every cell, so that its columns add up to 1."""
        return any(
            not subterm.numeric and coding.marked is not None and len(coding.marked) == coding.cells
            for subterm in self.subterms
            if (coding := subterm.coding) is not None
        )


class RawRows(NamedTuple):
    """Some rows before they are shifted: each subterm's variable, and the cell codes."""

    length: int
    numbers: Sequence[Floats | float]
    codes: Sequence[Ints]
    weights: Floats | None = None

    def matrix(self) -> Floats:
        """Return the subterms' variables, one to a row."""
        matrix = np.empty((len(self.numbers), self.length))
        for row, number in enumerate(self.numbers):
            matrix[row] = number
        return matrix


class Block:
    """Some rows of the shifted working columns Z, stored transposed as `Layout` describes.

    With `exact`, `low` holds the rounding error of subtracting the shifts.
    """

    def __init__(self, layout: Layout, raw: RawRows, shift: Floats, *, exact: bool = False) -> None:
        self.layout, self.codes, self.weights = layout, raw.codes, raw.weights
        values = self.values = np.empty((layout.height, raw.length))
        low = self.low = np.zeros(values.shape) if exact else None
        for row, number, offset in zip(layout.row_of, raw.numbers, shift.tolist(), strict=True):
            if not offset:
                values[row] = number
                continue
            shifted = np.subtract(number, offset, values[row])
            if low is not None:
                np.subtract(number, shifted + offset, low[row])
        for i, coding in layout.narrow:
            subterm, row = layout.subterms[i], layout.row_of[i]
            coded = coding.columns_at(raw.codes[subterm.factors])
            values[row : row + len(coded)] = coded * values[row] if subterm.numeric else coded
            if low is not None and subterm.numeric:
                low[row : row + len(coded)] = coded * low[row]

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def times(self, coefficients: Floats) -> Floats:
        """Return Zb for a vector b, or for each row b of a matrix."""
        dense = self.layout.dense
        if not self.layout.wide:
            return combined_rows(coefficients[..., : len(dense)], self.values)
        result = combined_rows(coefficients[..., dense], self.values[: len(dense)])
        for wide in self.layout.wide:
            part = self._coefficient_by_row(wide, coefficients)
            if wide.subterm.numeric:
                part *= self.values[wide.row]
            result += part
        return result

    def times_doubled(self, coefficients: Doubled) -> Floats:
        """Return Zb, summed in doubled precision and rounded once. The block must be exact."""
        assert self.low is not None
        values, low = self.values, self.low

        def terms() -> Iterator[Doubled]:
            for row, column in enumerate(self.layout.dense):
                factor = Doubled(coefficients.high[column], coefficients.low[column])
                yield doubled.multiply(factor, Doubled(values[row], low[row]))
            for wide in self.layout.wide:
                factor = Doubled(*(self._coefficient_by_row(wide, part) for part in coefficients))
                yield doubled.multiply(factor, Doubled(values[wide.row], low[wide.row]))

        return reduce(doubled.add, terms()).rounded()

    def _coefficient_by_row(self, wide: WideSubterm, coefficients: Floats) -> Floats:
        by_cell = wide.coding.by_cell(coefficients[..., wide.subterm.columns])
        return by_cell.take(self.codes[wide.subterm.factors], axis=-1)

    def reweighted(self, weights: Floats) -> "Block":
        """Return the same rows with other weights."""
        block = copy(self)
        block.weights = weights
        return block

    def add_by_cluster(self, totals: Floats, clusters: Ints, scores: Floats, wanted: Mask) -> None:
        """Add `scores` times each `wanted` working column to ``totals[column, cluster]``."""
        dense = self.layout.dense
        if totals.shape[1] == 1 and wanted.all():  # a product is ten times as fast as add.at
            totals[dense, 0] += self.values[: len(dense)] @ scores
        else:
            for row in np.flatnonzero(wanted[dense]).tolist():
                np.add.at(totals[dense[row]], clusters, self.values[row] * scores)
        for subterm, coding, row in self.layout.wide:
            codes, values = self.codes[subterm.factors], self.values[row] * scores
            if coding.marked is None:
                for column, coded in zip(subterm.columns, coding.columns_at(codes), strict=True):
                    np.add.at(totals[column], clusters, coded * values)
            else:
                # A cell with no dummy is added to the response's column, which nothing reads.
                column_of = np.full(coding.cells, self.layout.size - 1)
                column_of[coding.marked] = subterm.columns
                np.add.at(totals.reshape(-1), column_of[codes] * totals.shape[1] + clusters, values)

    def columns(self, out: Floats | None = None) -> Floats:
        """Return Zᵀ in full, with the columns of wide subterms too."""
        layout = self.layout
        result = np.empty((layout.size, len(self))) if out is None else out
        result[layout.dense] = self.values[: len(layout.dense)]
        for subterm, coding, row in layout.wide:
            result[subterm.columns] = (
                coding.columns_at(self.codes[subterm.factors]) * self.values[row]
            )
        return result


def rounded_means(samples: Floats) -> Floats:
    """Return a shift for each row of values: their mean, rounded to about 1% of their range.

    Rounding keeps shifted integers exact, and lets `Block` recover its rounding errors exactly.
    """
    return np.array([rounded_mean(*summary) for summary in ranges_and_means(samples)])


def ranges_and_means(samples: Floats) -> Iterator[tuple[float, float, float]]:
    """Return the least, the greatest and the mean of each row of values."""
    least, most = np.minimum.reduce(samples, 1), np.maximum.reduce(samples, 1)
    means = [total / samples.shape[1] for total in np.add.reduce(samples, 1).tolist()]
    return zip(least.tolist(), most.tolist(), means, strict=True)


def rounded_mean(least: float, most: float, mean: float) -> float:
    """Round one mean as `rounded_means` does."""
    unit = math.ldexp(2.0**-7, math.frexp(most - least)[1])
    return least if least == most else round(mean / unit) * unit
