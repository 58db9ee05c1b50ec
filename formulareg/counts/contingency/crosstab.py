"""A two-way table of counts, read from a crosstab, an array or two columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.counts.counting import (
    as_array,
    as_counts,
    check_size,
    check_spellings,
    count_rows,
    is_list_of,
)
from formulareg.counts.labels import is_positions
from formulareg.counts.pvalues.choice import PValue
from formulareg.counts.result import CountResult, warn_and_note
from formulareg.counts.totals import without_totals
from formulareg.data.conversion import from_arrow, is_arrow
from formulareg.data.partitions import is_dask
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Ints, Mask
from formulareg.render import Table

TABLE_REMEDY = "Pass a table of counts, such as pd.crosstab(df.a, df.b), or the two columns."


@dataclass(frozen=True, eq=False)
class Crosstab:
    """Counts, their labels, and notes on how they were read."""

    counts: Ints
    rows: pd.Index
    columns: pd.Index
    notes: tuple[str, ...] = ()

    def frame(self, cells: NDArray[np.generic]) -> pd.DataFrame:
        """Label an array of this table's shape."""
        return pd.DataFrame(cells, self.rows.copy(), self.columns.copy(), copy=True)

    def select(self, rows: Mask, columns: Mask) -> Self:
        """Keep some rows and columns."""
        if rows.all() and columns.all():  # indexing would turn a RangeIndex into labels
            return self
        return self.take(rows, columns)

    def take(self, rows: Ints | Mask | slice, columns: Ints | Mask | slice) -> Self:
        """Pick or reorder the rows and the columns."""
        counts = self.counts[rows][:, columns]
        return replace(self, counts=counts, rows=self.rows[rows], columns=self.columns[columns])

    def nonempty(self) -> tuple[Mask, Mask]:
        """Mark the rows and the columns that have counts."""
        return self.counts.sum(axis=1) > 0, self.counts.sum(axis=0) > 0

    def without_empty(self) -> Self:
        """Drop and name the rows and columns of zeros; refuse if too few remain to compare."""
        rows, columns = self.nonempty()
        notes = self.notes
        for noun, labels, nonempty in ("row", self.rows, rows), ("column", self.columns, columns):
            if (remaining := int(np.count_nonzero(nonempty))) < 2:
                raise DataError(
                    f"The table has {plural(remaining, noun)} with counts, and a comparison needs "
                    "two. To test one set of counts against expected shares, use chisq_gof."
                )
            if remaining < len(nonempty):
                empty = plural(len(nonempty) - remaining, f"empty {noun}")
                notes += (f"Dropped {empty}: {listing(labels[~nonempty])}.",)
        return replace(self.select(rows, columns), notes=notes)

    def require_two_by_two(self, purpose: str) -> None:
        """Refuse any table but a 2 × 2."""
        if self.counts.shape != (2, 2):
            raise DataError(
                f"{purpose} needs a 2 × 2 table; this one is {len(self.rows)} × "
                f"{len(self.columns)}. Pick two rows and two columns with .loc, or merge levels."
            )


class TableResult(CountResult):
    """The result of a test on a two-way table.

    Attributes
    ----------
    observed : DataFrame
        The counts that were tested.
    n : int
        Their sum.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.fisher_exact([[20, 10], [11, 19]]).n
    60
    """

    def __init__(
        self,
        table: Crosstab,
        name: str,
        symbol: str,
        statistic: float,
        df: int,
        pvalue: PValue,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(name, symbol, statistic, df, pvalue, (*table.notes, *notes))
        self._table = table
        self.n = int(table.counts.sum())

    @property
    def observed(self) -> pd.DataFrame:
        """The counts that were tested."""
        return self._table.frame(self._table.counts)

    def _observed_table(self, title: str = "Observed") -> Table:
        return Table(self.observed, title=title, source="observed")


def read_crosstab(table: object, other: object = None, *, progress: bool | None = None) -> Crosstab:
    """Read a table of counts without its totals, or count the pairs of two columns."""
    if other is not None:
        if isinstance(other, str | bool):
            raise DataError(f"{TABLE_REMEDY} Got {other!r} as the second; options go by keyword.")
        return _from_columns(table, other, progress)
    if is_dask(table):
        raise DataError("Pass two columns of a Dask frame, such as ddf['a'] and ddf['b'].")
    if isinstance(table, pd.Series):
        table = _unstacked(table)
    elif isinstance(table, Mapping):
        table = _as_frame(dict(table))
    elif is_list_of(table, pd.Series):  # rows, which are matched by label
        table = _as_frame(table)
    elif is_arrow(table):
        table = from_arrow(table)
    if isinstance(table, pd.DataFrame):
        check_size(table.shape)
        return _from_cells(table.to_numpy(), table.index, table.columns)
    cells = as_array(table)
    if cells.ndim != 2:
        raise DataError(
            f"Expected a table of rows and columns; got {plural(cells.ndim, 'dimension')}. "
            f"{TABLE_REMEDY} For one set of counts, use chisq_gof; for strata, cmh_test."
        )
    check_size(cells.shape)
    return _from_cells(cells, pd.RangeIndex(cells.shape[0]), pd.RangeIndex(cells.shape[1]))


def _from_columns(first: object, second: object, progress: bool | None) -> Crosstab:
    notes: list[str] = []
    counted = count_rows([first, second], notes, progress=progress)
    n = int(counted.counts.sum())
    if 1 < n <= 20 and all(
        x.dtype.kind in "iuf" and (len(x) == n or (len(x) > 0.6 * n and x.max() > n))
        for x in counted.levels
    ):
        raise DataError(
            "Hardly a value repeats in either column, so these are not observations of categories. "
            "If they are two rows of counts, pass them as one table: [first, second]."
        )
    for levels in counted.levels:
        check_spellings(levels, notes)
        if len(levels) > max(0.9 * n, 20) and not isinstance(levels, pd.CategoricalIndex):
            warn_and_note(
                f"{levels.name or 'A column'} has {len(levels):,} distinct values in {n:,} rows, "
                "so the test can detect little. Group a measurement with pd.cut.",
                notes,
            )
    return Crosstab(counted.counts, counted.levels[0], counted.levels[1], tuple(notes))


def _unstacked(counts: pd.Series) -> pd.DataFrame:
    """Spread counts such as ``df.value_counts(["a", "b"])``, in which absence means zero."""
    index = counts.index
    if not isinstance(index, pd.MultiIndex) or not index.is_unique:
        raise DataError(f"One Series is not a table. {TABLE_REMEDY} For one set, use chisq_gof.")
    check_size([index.droplevel(-1).nunique(), index.get_level_values(-1).nunique()], index.names)
    return counts.unstack(fill_value=0)


def _as_frame(lines: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(lines)
    except (ValueError, pd.errors.InvalidIndexError):
        raise DataError(
            f"The rows or columns must be equally long, with distinct labels. {TABLE_REMEDY}"
        ) from None


def _from_cells(cells: NDArray[np.generic], rows: pd.Index, columns: pd.Index) -> Crosstab:
    def describe(position: int) -> str:
        row, column = divmod(position, len(columns))
        return f"The cell in row {listing([rows[row]])}, column {listing([columns[column]])}"

    counts = as_counts(cells, describe, TABLE_REMEDY)
    notes: list[str] = []
    _check_layout(counts, rows, columns, notes)
    data = without_totals(counts, [rows, columns], ["row", "column"], notes)
    return Crosstab(counts, rows, columns, tuple(notes)).select(*data)


def _check_layout(counts: Ints, rows: pd.Index, columns: pd.Index, notes: list[str]) -> None:
    """Report numbers that pass for counts, but are more likely observations or labels."""
    for noun, lines, across in ("rows", rows, columns), ("columns", columns, rows):
        numbered = lines.name is None and lines.dtype.kind == "i" and across.dtype.kind == "O"
        if numbered and len(lines) >= 20 and len(across) == 2 and counts.max() < 10:
            warn_and_note(
                f"These {len(lines):,} numbered {noun} look like observations, but were tested as "
                "a table of counts. If they are observations, pass the two columns separately.",
                notes,
            )
    # reset_index() puts the name of the rows among the columns' labels, over sorted values.
    if is_positions(rows) and columns.name is not None and len(columns) > 2:
        first = columns[0]
        if isinstance(first, str) and (np.diff(counts[:, 0]) > 0).all():
            warn_and_note(
                f"The column {first!r} looks like the labels of the rows, but was tested as "
                f"counts. If it holds labels, use .set_index({first!r}).",
                notes,
            )
