"""A two-way table, read from a crosstab, an array or two columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.counts.contingency.crosstab import Crosstab
from formulareg.counts.contingency.spreadsheet import label_remedy, with_row_labels
from formulareg.counts.counting import (
    as_array,
    as_counts,
    check_size,
    check_spellings,
    count_rows,
    is_list_of,
    named_column,
)
from formulareg.counts.labels import axis_names
from formulareg.counts.pvalues.choice import check_flag
from formulareg.counts.result import warn_and_note
from formulareg.counts.totals import without_totals
from formulareg.data.conversion import from_arrow, is_arrow
from formulareg.data.partitions import is_dask
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Ints

TABLE_REMEDY = (
    "Pass a table of counts, or name two columns, as in ('a', 'b', data=df), with counts= if a "
    "third holds counts."
)


def read_crosstab(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    as_given: bool = False,
    progress: bool | None = None,
) -> Crosstab:
    """Read a table of counts without its totals, or count the pairs of two columns."""
    check_flag("as_given", as_given)
    if other is not None:
        first, second, repeats = (named_column(given, data) for given in (table, other, counts))
        return _from_columns(first, second, repeats, as_given, progress)
    if data is not None or counts is not None or isinstance(table, str):
        raise DataError("Name two columns and their frame, as in ('a', 'b', data=df, counts='n').")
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
        frame = with_row_labels(table, as_given=as_given)
        remedy = f"{label_remedy(frame)} {TABLE_REMEDY}".strip()
        return _from_cells(frame.to_numpy(), frame.index, frame.columns, remedy, as_given)
    cells = as_array(table)
    if cells.ndim != 2:
        raise DataError(
            f"Expected a table of rows and columns; got {plural(cells.ndim, 'dimension')}. "
            f"{TABLE_REMEDY} For one set of counts, use chisq_gof; for strata, cmh_test."
        )
    check_size(cells.shape)
    rows, columns = map(pd.RangeIndex, cells.shape)
    return _from_cells(cells, rows, columns, TABLE_REMEDY, as_given)


def _from_columns(
    first: object, second: object, counts: object, as_given: bool, progress: bool | None
) -> Crosstab:
    notes: list[str] = []
    counted = count_rows([first, second], notes, counts=counts, progress=progress)
    for axis, levels in enumerate(counted.levels):
        check_spellings(levels[counted.counts.sum(axis=1 - axis) > 0], notes)
    table = Crosstab(counted.counts, counted.levels[0], counted.levels[1], tuple(notes))
    if as_given:
        return table
    return _check_observations(table) if counts is None else _without_totals(table)


def _check_observations(table: Crosstab) -> Crosstab:
    """Refuse or warn of two columns that do not hold one observation of categories to a row."""
    n, axes, notes = int(table.counts.sum()), (table.rows, table.columns), list(table.notes)
    if 1 < n <= 20 and all(
        x.dtype.kind in "iuf" and (len(x) == n or (len(x) > 0.6 * n and x.max() > n)) for x in axes
    ):
        raise DataError(
            "Hardly a value repeats in either column, so these are not observations of categories. "
            "If they are two rows of counts, pass them as one table: [first, second]. If they are "
            "observations, pass as_given=True."
        )
    for levels in axes:
        if len(levels) > max(0.9 * n, 20) and not isinstance(levels, pd.CategoricalIndex):
            warn_and_note(
                f"{levels.name or 'A column'} has {len(levels):,} distinct values in {n:,} rows, "
                "so the test can detect little. Group a measurement with pd.cut.",
                notes,
            )
    check_equal_cells(table.counts, notes)
    return replace(table, notes=tuple(notes))


def check_equal_cells(counts: Ints, notes: list[str]) -> None:
    """Warn of what a table in long form becomes, when its column of counts is not named."""
    most = counts.max(initial=0)
    if most and min(counts.shape) > 1 and (counts == most).mean() > 0.75:  # some may be left out
        warn_and_note(
            f"All or most cells have {plural(int(most), 'row')} of the data. If a row stands for "
            "several observations, name the column that says how many, as in counts='n'.",
            notes,
        )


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


def _from_cells(
    cells: NDArray[np.generic], rows: pd.Index, columns: pd.Index, remedy: str, as_given: bool
) -> Crosstab:
    def describe(position: int) -> str:
        row, column = divmod(position, len(columns))
        return f"The cell in row {listing([rows[row]])}, column {listing([columns[column]])}"

    counts = as_counts(cells, describe, remedy)
    if as_given:
        return Crosstab(counts, rows, columns)
    table = _without_totals(Crosstab(counts, rows, columns))
    notes: list[str] = []
    if axis_names(rows) and axis_names(columns):  # made by pd.crosstab, and not typed
        check_equal_cells(table.counts, notes)
    return table.noting(*notes)


def _without_totals(table: Crosstab) -> Crosstab:
    notes: list[str] = []
    keep = without_totals(table.counts, [table.rows, table.columns], ["row", "column"], notes)
    return table.noting(*notes).select(*keep)
