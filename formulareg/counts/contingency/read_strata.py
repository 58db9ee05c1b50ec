"""A two-way table for each stratum, read from columns, a crosstab, a list or an array."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import Crosstab
from formulareg.counts.contingency.read_table import TABLE_REMEDY, check_equal_cells, read_crosstab
from formulareg.counts.counting import (
    JointCounts,
    add_counts,
    as_array,
    as_counts,
    check_size,
    check_spellings,
    count_rows,
    is_list_of,
    named_column,
)
from formulareg.counts.labels import is_positions
from formulareg.counts.result import warn_and_note
from formulareg.counts.totals import without_totals
from formulareg.data.partitions import is_dask
from formulareg.errors import DataError, did_you_mean, listing
from formulareg.linalg.arrays import Ints

_USAGE = (
    "Pass ('a', 'b', strata='site', data=df), pd.crosstab([df.site, df.a], df.b) with "
    "strata='site', or a list of tables."
)


@dataclass(frozen=True, eq=False)
class Strata:
    """Counts by stratum, row and column; the strata's labels; and the sum over the strata."""

    tables: Ints
    labels: pd.Index
    pooled: Crosstab


def read_strata(
    table: object, other: object, strata: object, data: object, counts: object, as_given: bool
) -> Strata:
    """Read the tables, without totals and without empty strata, rows or columns."""
    notes: list[str] = []
    if other is not None and strata is not None:
        tables, axes = _from_columns(table, other, strata, data, counts, notes)
    elif other is not None or data is not None or counts is not None:
        raise DataError(f"cmh_test needs two columns and the strata. {_USAGE}")
    elif isinstance(table, pd.DataFrame | pd.Series) and strata is not None:
        names = list(strata) if isinstance(strata, list | tuple) else [strata]
        named = all(isinstance(name, str) for name in names)
        if isinstance(table, pd.Series) and table.index.nlevels > 2 and named:
            # Its last level becomes the columns, so that must not be a stratum.
            order = np.argsort([name not in names for name in table.index.names], kind="stable")
            table = table.reorder_levels(order.tolist())
        crosstab = read_crosstab(table, as_given=as_given)
        notes += crosstab.notes
        tables, axes = _split_by_strata(crosstab, names)
    elif strata is None and is_list_of(table, pd.DataFrame | np.ndarray):
        tables, axes = _stacked([read_crosstab(one, as_given=as_given) for one in table], notes)
    else:
        tables, axes = _from_array(table, strata, as_given, notes)

    if not as_given and other is not None and counts is None:
        check_equal_cells(tables, notes)
    elif not as_given:
        keep = without_totals(tables, axes, ["stratum", "row", "column"], notes)
        tables = tables[np.ix_(*keep)]
        axes = [axis if kept.all() else axis[kept] for axis, kept in zip(axes, keep, strict=True)]
    pooled = Crosstab(tables.sum(axis=0), axes[1], axes[2], tuple(dict.fromkeys(notes)))
    seen = tables.sum(axis=(1, 2)) > 0
    return Strata(tables[np.ix_(seen, *pooled.nonempty())], axes[0][seen], pooled.without_empty())


def _from_columns(
    first: object, second: object, strata: object, data: object, counts: object, notes: list[str]
) -> tuple[Ints, list[pd.Index]]:
    several = [strata]
    if isinstance(strata, pd.DataFrame):
        several = [column for _, column in strata.items()]
    elif is_list_of(strata, pd.Series if data is None else pd.Series | str):
        several = list(strata)
    columns = [named_column(column, data) for column in (*several, first, second)]
    counted = count_rows(columns, notes, counts=named_column(counts, data))
    for levels in counted.levels:
        check_spellings(levels, notes)
    *outer, rows, across = counted.levels
    labels = outer[0] if len(outer) == 1 else pd.MultiIndex.from_product(outer)
    return counted.counts.reshape(-1, len(rows), len(across)), [labels, rows, across]


def _from_array(
    table: object, strata: object, as_given: bool, notes: list[str]
) -> tuple[Ints, list[pd.Index]]:
    if strata is not None or is_dask(table) or (cells := as_array(table)).ndim != 3:
        raise DataError(f"cmh_test needs to know the strata. {_USAGE}")
    check_size(cells.shape)

    def describe(position: int) -> str:
        return f"The cell [{listing(np.unravel_index(position, cells.shape))}]"

    tables = as_counts(cells, describe, TABLE_REMEDY)
    # People type one table after another, but R and statsmodels put an array's strata last.
    is_typed = cells.shape[1:] == (2, 2) and isinstance(table, list | tuple)
    if not is_typed:
        tables = np.moveaxis(tables, 2, 0)
    if cells.shape[1:] == (2, 2) and (is_typed or len(cells) > 2) and not as_given:
        warn_and_note(
            f"This was read as {len(tables):,} strata of {tables.shape[1]:,} × 2, which "
            "as_given=True confirms. In an array, strata come last; a list of 2 × 2 tables has one "
            "for each stratum. Convert with np.array(x) or list(x) to mean the other.",
            notes,
        )
    return tables, list(map(pd.RangeIndex, tables.shape))


def _stacked(crosstabs: list[Crosstab], notes: list[str]) -> tuple[Ints, list[pd.Index]]:
    """Join a table for each stratum, matching rows and columns by label."""
    if not all(table.rows.is_unique and table.columns.is_unique for table in crosstabs):
        raise DataError("The rows and the columns of each stratum need distinct labels.")
    joined = add_counts(
        [
            JointCounts(t.counts[None], [pd.Index([i]), t.rows, t.columns], 0)
            for i, t in enumerate(crosstabs)
        ]
    )
    notes += [note for table in crosstabs for note in table.notes]
    # Joined positions would pass for the labels 0 and 1, which mean no and yes.
    first = pd.RangeIndex(0), crosstabs[0].rows, crosstabs[0].columns
    return joined.counts, [
        pd.RangeIndex(len(axis)) if is_positions(own) and axis.dtype.kind == "i" else axis
        for axis, own in zip(joined.levels, first, strict=True)
    ]


def _split_by_strata(table: Crosstab, strata: list[object]) -> tuple[Ints, list[pd.Index]]:
    names = [*table.rows.names, *table.columns.names]
    levels: list[int] = []
    for level in strata:
        numbered = isinstance(level, int) and 0 <= level < table.rows.nlevels
        if not (pd.api.types.is_hashable(level) and (level in names or numbered)):
            shown = level if pd.api.types.is_hashable(level) else type(level).__name__
            raise DataError(
                f"strata={shown!r} is not a level of the table, whose levels are {listing(names)}."
                f"{did_you_mean(shown, names)} {_USAGE}"
            )
        levels.append(names.index(level) if level in names else cast(int, level))

    # List the cells, and give each a code for its stratum, its row and its column.
    row, column = np.indices(table.counts.shape).reshape(2, -1)
    values = [table.rows.get_level_values(i)[row] for i in range(table.rows.nlevels)]
    values += [table.columns.get_level_values(i)[column] for i in range(table.columns.nlevels)]
    others = [i for i in range(len(names)) if i not in levels]
    split = table.rows.nlevels
    groups = [levels, [i for i in others if i < split], [i for i in others if i >= split]]
    if not all(groups):
        raise DataError(f"The table needs rows and columns besides its strata. {_USAGE}")
    # The first stratum may lack a row, so a sorted table is sorted again; others keep their order.
    in_order = [False, table.rows.is_monotonic_increasing, table.columns.is_monotonic_increasing]
    axes = [[values[i] for i in group] for group in groups]
    coded = list(map(_combinations, axes, in_order))
    codes, labels = tuple(code for code, _ in coded), [axis for _, axis in coded]
    check_size([len(axis) for axis in labels])
    tables = np.zeros([len(axis) for axis in labels], np.intp)
    np.add.at(tables, codes, table.counts.ravel())
    return tables, labels


def _combinations(levels: list[pd.Index], sort: bool) -> tuple[Ints, pd.Index]:
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    codes, labels = index.factorize(sort=sort, use_na_sentinel=False)
    return codes, cast(pd.Index, labels).set_names(index.names)
