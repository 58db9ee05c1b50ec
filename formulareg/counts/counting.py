"""Observed counts: checked where they are given, or counted from columns of observations."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from math import prod
from numbers import Real
from types import UnionType
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.counts.result import warn_and_note
from formulareg.data.dataset import Dataset
from formulareg.data.partitions import is_dask, reduce_partitions, united_categories
from formulareg.data.series import levels_of, paired_columns
from formulareg.data.text_checks import spelling_notes
from formulareg.data.variable import refuse_mixed_types
from formulareg.errors import DataError, did_you_mean, listing, plural
from formulareg.linalg.arrays import Codes, Floats, Ints, Mask, narrowest

MAX_TOTAL = 2**53  # past this, floats skip whole numbers
MAX_CELLS = 5_000_000
_PREVIEW_ROWS = 20_000


def as_numbers(cells: NDArray[np.generic], describe: Callable[[int], str], remedy: str) -> Floats:
    """Return cells as finite, non-negative floats. `describe` names a cell by its position."""
    if cells.dtype.kind not in "iuf":
        cells = cells.astype(object)
        is_number = np.vectorize(_is_number, otypes=[bool])(cells)
        is_text = ~is_number & ~pd.isna(cells)
        # One "-" turns a file's whole column into text, so it is named before any "12".
        is_digits = np.vectorize(lambda cell: str(cell).strip().isdigit(), otypes=[bool])(cells)
        _refuse(is_text & ~is_digits, cells, describe, "is not a number", remedy)
        _refuse(is_text, cells, describe, "is text, not a number", "Use .astype(int).")
    elif cells.size and cells.min() >= 0 and cells.max() < np.inf:
        return cells.astype(float, copy=False)
    zeros = "If it was never seen, fill in a zero with fillna(0)."
    _refuse(pd.isna(cells), cells, describe, "is missing", zeros)
    numbers = cells.astype(float)
    impossible = (numbers < 0) | np.isinf(numbers)
    _refuse(impossible, cells, describe, "is negative or infinite", remedy)
    return numbers


def as_counts(cells: NDArray[np.generic], describe: Callable[[int], str], remedy: str) -> Ints:
    """Return cells as whole numbers, or refuse the first that is not a count."""
    if cells.dtype.kind not in "iu" or cells.min(initial=0) < 0:
        numbers = as_numbers(cells, describe, remedy)
        whole = np.rint(numbers)
        _refuse(
            np.abs(numbers - whole) > 1e-9 + 1e-13 * whole,
            numbers,
            describe,
            "is not a whole number",
            "The test needs the counts themselves: not shares (normalize=), percentages or means. "
            "For survey weights, use chisq_independence('a', 'b', data=df, weights='w'). "
            f"{remedy}",
        )
        cells = whole
    if cells.sum(dtype=float) > MAX_TOTAL:
        raise DataError(f"The counts add up to more than {MAX_TOTAL:,}, which is the limit.")
    return np.array(cells, dtype=np.intp, order="C")


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _refuse(
    bad: Mask, cells: NDArray[np.generic], describe: Callable[[int], str], fault: str, remedy: str
) -> None:
    if bad.any():
        first, others = int(np.argmax(bad)), np.count_nonzero(bad) - 1
        more = f", like {plural(int(others), 'other')}" if others else ""
        raise DataError(f"{describe(first)} ({cells.item(first)!r}) {fault}{more}. {remedy}")


def as_array(cells: object) -> NDArray[np.generic]:
    """Return nested lists as an array, without turning their numbers into text."""
    try:
        array = np.asarray(cells)
    except ValueError:
        raise DataError("The rows of counts must all be equally long.") from None
    if isinstance(cells, np.ma.MaskedArray):
        return np.where(cells.mask, np.nan, array)
    return np.array(cells, dtype=object) if array.dtype.kind == "U" else array


def is_list_of(given: object, kind: type | UnionType) -> TypeGuard[Sequence[Any]]:
    """Tell whether something is a list or tuple of items of one kind, and not empty."""
    return (
        isinstance(given, list | tuple) and bool(given) and all(isinstance(x, kind) for x in given)
    )


def check_size(shape: Sequence[int], names: Sequence[object] = ()) -> None:
    """Refuse a table with more cells than the limit, before it is made."""
    if prod(size for size in shape if size) > MAX_CELLS:
        named = [name for name in names if name is not None]
        raise DataError(
            f"The table{f' of {listing(named)}' if named else ''} would have at least "
            f"{' × '.join(f'{size:,}' for size in shape)} cells; the limit is {MAX_CELLS:,}. An ID "
            "or a measurement is not a category: choose another column, or group it with pd.cut."
        )


def check_spellings(levels: pd.Index, notes: list[str]) -> None:
    """Warn of levels that look alike, or that seem to mean missing."""
    for note in spelling_notes(str(levels.name or "A column"), levels.tolist()):
        warn_and_note(note, notes)


@dataclass
class JointCounts:
    """Counts with an axis for each column, and the values along each axis."""

    counts: Ints
    levels: list[pd.Index]
    incomplete: int  # observations that were not counted, for a missing value


def named_column(given: Any, data: Any) -> Any:
    """Return the column of `data` that is named. A column itself, or None, is passed through."""
    if given is None or not pd.api.types.is_scalar(given):
        return given
    if data is None:
        raise DataError(
            f"Got {given!r} in place of a column. To name columns, pass their frame as data=; "
            "other options go by keyword."
        )
    if is_dask(data):
        if given not in data.columns:
            raise DataError(
                f"The data have no column {given!r}.{did_you_mean(given, data.columns)}"
            )
        return data[given]
    dataset = Dataset(data, frozen=True)
    values = dataset[str(given)].data
    return pd.Series(values, dataset.index, values.dtype, given, copy=False)


def count_rows(
    columns: Sequence[object],
    notes: list[str],
    *,
    counts: object = None,
    progress: bool | None = None,
) -> JointCounts:
    """Count the rows of some columns, with levels sorted, and note what was left out.

    With `counts`, a further column, each row stands for that many observations.
    """
    given = [*columns] if counts is None else [*columns, counts]
    if any(map(is_dask, given)):
        counted = _count_partitions(given, len(columns), progress)
    else:
        counted = _count(paired(given, notes), len(columns))
    if not counted.counts.any():
        raise DataError("There is nothing to count: no row is free of missing values.")
    if counted.incomplete:
        left_out = plural(counted.incomplete, "row" if counts is None else "observation")
        notes.append(f"Left out {left_out} with a missing value.")
    for axis, levels in enumerate(counted.levels):
        order = sorted_order(levels)
        counted.counts = counted.counts.take(order, axis=axis)
        counted.levels[axis] = levels[order]
    return counted


def paired(columns: Sequence[object], notes: list[str]) -> "list[pd.Series[Any]]":
    """Pair the rows of some columns, and warn of any that could not be paired."""
    series, loss = paired_columns(columns)
    if loss:
        warn_and_note(loss, notes)
    return series


def _count(columns: "list[pd.Series[Any]]", axes: int) -> JointCounts:
    """Count by the first `axes` columns. One more, if there is one, holds each row's count."""
    cell, levels = cell_numbers(columns[:axes])
    repeats = row_counts(columns[axes], cell, levels) if columns[axes:] else None
    shape = [len(level) + 1 for level in levels]
    counts = np.bincount(cell, repeats, prod(shape)).reshape(shape).astype(np.intp, copy=False)
    n, counts = int(counts.sum()), counts[(slice(1, None),) * axes]
    return JointCounts(counts, levels, n - int(counts.sum()))


def row_counts(column: "pd.Series[Any]", cell: Codes, levels: list[pd.Index]) -> Ints:
    """Return how many observations each row stands for. An incomplete row need not say."""
    if column.hasnans:
        column = column.mask(column.isna().to_numpy() & ~is_complete(cell, levels), 0)
    remedy = "counts= takes the number of observations that each row stands for."
    return as_counts(column.to_numpy(), lambda i: f"The count in row {column.index[i]}", remedy)


def cell_numbers(columns: "list[pd.Series[Any]]") -> tuple[Codes, list[pd.Index]]:
    """Return each row's position in a flattened table, and the levels of each column.

    Each axis of that table has an extra first place, for missing values.
    """
    names = [column.name for column in columns]
    n = len(columns[0])
    if n > 5 * _PREVIEW_ROWS:
        # A few rows are enough to refuse two columns of IDs, before all are hashed.
        check_size([len(levels_of(c.iloc[:: n // _PREVIEW_ROWS])[1]) for c in columns], names)
        with ThreadPoolExecutor(len(columns)) as pool:  # Arrow and NumPy release the GIL
            codes, levels = zip(*pool.map(levels_of, columns), strict=True)
    else:
        codes, levels = zip(*map(levels_of, columns), strict=True)
    check_size([len(level) for level in levels], names)

    # The arithmetic is quickest in the narrowest integers, and counting in the widest.
    cell = np.ones(n, narrowest(prod(len(level) + 1 for level in levels)))
    for axis, code in enumerate(codes):
        if axis:
            cell *= len(levels[axis]) + 1
            cell += 1
        np.add(cell, code, out=cell, casting="same_kind")
    return cell.astype(np.intp), list(levels)


def is_complete(cell: Codes, levels: list[pd.Index]) -> Mask:
    """Mark the rows that have no missing value."""
    inside = np.pad(np.ones([len(level) for level in levels], bool), (1, 0))
    return np.asarray(inside.ravel()[cell])


def sorted_order(levels: pd.Index) -> Ints:
    """Return the positions that sort some levels."""
    try:
        return np.asarray(levels.argsort())
    except TypeError:  # numbers mixed with text
        return np.asarray(levels.map(str).argsort())


def _count_partitions(columns: Sequence[Any], axes: int, progress: bool | None) -> JointCounts:
    remedy = "Pass columns of one Dask frame, such as ddf['a'] and ddf['b']."
    if not all(is_dask(column) and column.ndim == 1 for column in columns):
        raise DataError(f"Dask columns cannot be mixed with other kinds of data. {remedy}")
    from dask.dataframe import concat

    names = [column.name for column in columns]

    def count_part(partition: pd.DataFrame) -> JointCounts:
        return _count([partition[str(i)].rename(name) for i, name in enumerate(names)], axes)

    numbered = [column.rename(str(i)) for i, column in enumerate(columns)]
    try:
        frame = concat(numbered, axis=1)
        return reduce_partitions(frame, count_part, add_counts, progress=progress)
    except ValueError as error:
        if "duplicate labels" in str(error) or "unknown division" in str(error):
            raise DataError(f"The rows of the Dask columns cannot be paired. {remedy}") from None
        raise


def add_counts(parts: list[JointCounts]) -> JointCounts:
    """Add tables of counts, matching their levels by label."""
    nonempty = [part for part in parts if part.counts.size] or parts[:1]
    axes = zip(*(part.levels for part in nonempty), strict=True)
    levels = list(map(_united, axes))
    shape = [len(level) for level in levels]
    check_size(shape, [level.name for level in levels])
    counts = np.zeros(shape, np.intp)
    for part in nonempty:
        places = (all_.get_indexer(own) for all_, own in zip(levels, part.levels, strict=True))
        counts[np.ix_(*places)] += part.counts
    return JointCounts(counts, levels, sum(part.incomplete for part in parts))


def _united(parts: Sequence[pd.Index]) -> pd.Index:
    """Return the levels that any of the parts has, with the dtype that their rows would have."""
    levels: pd.Index = parts[0].append(list(parts[1:])).unique()
    if all(isinstance(part, pd.CategoricalIndex) for part in parts):
        dtype = united_categories([part.dtype for part in parts])
        return pd.CategoricalIndex(levels.tolist(), dtype=dtype, name=levels.name)
    refuse_mixed_types(str(levels.name or "A column"), levels)
    return levels
