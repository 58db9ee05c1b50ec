"""A cache-sized run of rows of a design, in the form that the kernels work on.

The kernels see *working columns*: the constant, then the design's other columns in the order in
which they are fitted, then the response. Each number in them has a rough mean, its *shift*, taken
off first, so that sums of products do not cancel.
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
from formulareg.linalg.coding import Coding
from formulareg.linalg.doubled import Doubled

BLOCK_ROWS = 2**14
BLOCK_VALUES = 2**21
WIDEST_DUMMIES = 3  # beyond this, sums by cell beat multiplying dummies


@dataclass(frozen=True, eq=False)
class Subterm:
    """Working columns that are one number (or 1) times the coding of some factors.

    Attributes
    ----------
    columns
        Their positions among the working columns.
    lower_order
        For each column, the one that has the same coding and no number, so that a shift only
        moves weight between the two. None where there is no such column, and so no shift.
    numeric
        False if the number is 1.
    factors, coding
        Which array of cell codes applies, and how it is coded; no coding if there is no factor.
    """

    columns: Ints
    lower_order: Ints | None = None
    numeric: bool = True
    factors: int = -1
    coding: Coding | None = None


class WideSubterm(NamedTuple):
    """A wide subterm, and the row of a block's values that holds its number."""

    subterm: Subterm
    coding: Coding
    row: int


class Layout:
    """Where each subterm lives in a block.

    A block's values hold one row for each *dense* column, then one row for each wide subterm, whose
    columns are never written out.
    """

    def __init__(self, subterms: Sequence[Subterm], *, intercept: bool) -> None:
        self.subterms = subterms
        self.intercept = intercept
        self.size = sum(len(subterm.columns) for subterm in subterms)
        self.subterm_of = np.empty(self.size, dtype=np.intp)
        self.lower_order_of = np.arange(self.size)  # an unshifted column stands as its own partner
        self.can_shift = np.array([subterm.lower_order is not None for subterm in subterms])
        plain: list[int] = []
        wide: list[tuple[int, Coding]] = []
        self.narrow: list[tuple[int, Coding]] = []
        for i, subterm in enumerate(subterms):
            self.subterm_of[subterm.columns] = i
            if subterm.lower_order is not None:
                self.lower_order_of[subterm.columns] = subterm.lower_order
            if subterm.coding is None:
                plain.append(i)
            else:
                kind = self.narrow if len(subterm.columns) <= WIDEST_DUMMIES else wide
                kind.append((i, subterm.coding))
        written = plain + [i for i, _ in self.narrow]
        self.dense = np.concatenate([subterms[i].columns for i in written])
        self.wide = [
            WideSubterm(subterms[i], coding, len(self.dense) + k)
            for k, (i, coding) in enumerate(wide)
        ]
        self.height = len(self.dense) + len(self.wide)
        # The first row of each subterm. A narrow subterm's number waits there to be spread out.
        self.row_of = [0] * len(subterms)
        row = 0
        for i in written + [i for i, _ in wide]:
            self.row_of[i] = row
            row += len(subterms[i].columns) if row < len(self.dense) else 1

    @cached_property
    def block_rows(self) -> int:
        """The rows in a full block: enough to outweigh the tables of cells that each one makes."""
        cells = sorted({g.subterm.factors: g.coding.cells for g in self.wide}.values())
        largest_table = cells[-1] * cells[-2] if len(cells) > 1 else 0
        wanted = min(max(BLOCK_ROWS, largest_table), 8 * BLOCK_ROWS)
        return max(min(wanted, BLOCK_VALUES // self.height), 1024)

    @cached_property
    def lower_order(self) -> Ints:
        """The columns onto which a shift can move weight."""
        return np.unique(self.lower_order_of[self.can_shift[self.subterm_of]])

    @cached_property
    def by_lower_order(self) -> tuple[Mask, Mask]:
        """For each lower-order column, a row that marks it, and one for the columns it serves."""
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
    """Some rows as the data give them: a number for each subterm, and new arrays of cell codes."""

    length: int
    numbers: Sequence[Floats | float]
    codes: Sequence[Ints]
    weights: Floats | None = None


class Block:
    """Shifted working columns for some rows, one to a row of `values`.

    With `exact`, `low` holds what rounding took from `values` as they were shifted. The rows at
    the positions `blank` become zeros, whatever they held.
    """

    def __init__(
        self,
        layout: Layout,
        raw: RawRows,
        shift: Floats,
        *,
        exact: bool = False,
        blank: Ints | None = None,
    ) -> None:
        self.layout, self.codes, self.weights = layout, raw.codes, raw.weights
        self.values = np.empty((layout.height, raw.length))
        self.low = np.empty_like(self.values) if exact else None
        for row, number, offset in zip(layout.row_of, raw.numbers, shift.tolist(), strict=True):
            shifted = np.subtract(number, offset, out=self.values[row])
            if self.low is not None:
                np.subtract(number, shifted + offset, out=self.low[row])
        if blank is not None:
            self.weights = None if raw.weights is None else raw.weights.copy()
            for array in (self.values, self.low, self.weights, *self.codes):
                if array is not None:
                    array[..., blank] = 0
        for i, coding in layout.narrow:
            coded, row = coding.columns_at(raw.codes[layout.subterms[i].factors]), layout.row_of[i]
            for limb in (self.values, self.low):
                if limb is not None:
                    limb[row : row + len(coded)] = coded * limb[row]

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def times(self, coefficients: Floats) -> Floats:
        """Combine the working columns: by a vector, or by each row of a matrix."""
        dense = self.layout.dense
        result = coefficients[..., dense] @ self.values[: len(dense)]
        for group in self.layout.wide:
            part = self._by_row(group, coefficients)
            if group.subterm.numeric:
                part *= self.values[group.row]
            result += part
        return result

    def times_doubled(self, coefficients: Doubled) -> Floats:
        """Combine the working columns by a vector, rounding only once. Needs an exact block."""
        assert self.low is not None
        values, low = self.values, self.low

        def terms() -> Iterator[Doubled]:
            for row, column in enumerate(self.layout.dense):
                factor = Doubled(coefficients.high[column], coefficients.low[column])
                yield doubled.multiply(factor, Doubled(values[row], low[row]))
            for group in self.layout.wide:
                factor = Doubled(*(self._by_row(group, limb) for limb in coefficients))
                yield doubled.multiply(factor, Doubled(values[group.row], low[group.row]))

        return reduce(doubled.add, terms()).rounded()

    def _by_row(self, group: WideSubterm, coefficients: Floats) -> Floats:
        by_cell = group.coding.by_cell(coefficients[..., group.subterm.columns])
        return by_cell.take(self.codes[group.subterm.factors], axis=-1)

    def reweighted(self, weights: Floats) -> "Block":
        """Return the same rows with other weights."""
        block = copy(self)
        block.weights = weights
        return block

    def add_by_cluster(self, totals: Floats, clusters: Ints, scores: Floats, wanted: Mask) -> None:
        """Add `scores` times each `wanted` working column to ``totals[column, cluster]``."""
        for row, column in enumerate(self.layout.dense):
            if wanted[column]:
                np.add.at(totals[column], clusters, self.values[row] * scores)
        for subterm, coding, row in self.layout.wide:
            codes, values = self.codes[subterm.factors], self.values[row] * scores
            if coding.marked is None:
                for column, coded in zip(subterm.columns, coding.columns_at(codes), strict=True):
                    np.add.at(totals[column], clusters, coded * values)
            else:
                # A cell with no dummy falls to the response's column, which nothing reads.
                column_of = np.full(coding.cells, self.layout.size - 1)
                column_of[coding.marked] = subterm.columns
                np.add.at(totals.reshape(-1), column_of[codes] * totals.shape[1] + clusters, values)

    def columns(self, out: Floats | None = None) -> Floats:
        """Write out every working column, one to a row."""
        layout = self.layout
        result = np.empty((layout.size, len(self))) if out is None else out
        result[layout.dense] = self.values[: len(layout.dense)]
        for subterm, coding, row in layout.wide:
            result[subterm.columns] = (
                coding.columns_at(self.codes[subterm.factors]) * self.values[row]
            )
        return result


def central(samples: Floats) -> Floats:
    """Return a shift for each row of sample values: near their mean, and of few bits.

    Few bits keep whole numbers whole, and let `Block` recover its rounding errors exactly.
    """
    shifts = []
    least, most = np.minimum.reduce(samples, axis=1), np.maximum.reduce(samples, axis=1)
    sums = np.add.reduce(samples, axis=1)
    for low, high, total in zip(least.tolist(), most.tolist(), sums.tolist(), strict=True):
        grid = math.ldexp(2.0**-7, math.frexp(high - low)[1])
        shifts.append(low if low == high else round(total / samples.shape[1] / grid) * grid)
    return np.array(shifts)
