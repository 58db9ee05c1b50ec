"""Columns of observations, in pandas or Dask, counted by their combinations of values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.data.partitions import is_dask, reduce_partitions
from formulareg.errors import DataError, listing, lookalikes, plural, warn
from formulareg.linalg.arrays import Ints

MAX_CELLS = 5_000_000
_PILOT_ROWS = 20_000
_POSITIONS = "<positions>"  # names the index of a column that came without one


@dataclass
class Tally:
    """Counts with an axis for each column, and the values along each axis."""

    counts: Ints
    levels: list[pd.Index]
    incomplete: int  # rows that were not counted, for a missing value


def tally(columns: Sequence[object], notes: list[str], *, progress: bool | None = None) -> Tally:
    """Count the rows of some columns, with levels sorted, and note what was left out."""
    if any(map(is_dask, columns)):
        counted = _tally_partitions(columns, progress)
    else:
        counted = _count(_aligned([as_series(column) for column in columns], notes))
    if not counted.counts.any():
        raise DataError("There is nothing to count: no row is free of missing values.")
    if counted.incomplete:
        notes.append(f"Left out {plural(counted.incomplete, 'row')} with a missing value.")
    for axis, levels in enumerate(counted.levels):
        order = _sorting(levels)
        counted.counts = counted.counts.take(order, axis=axis)
        counted.levels[axis] = levels[order]
    return counted


def as_series(column: object) -> "pd.Series[Any]":
    """Return one column of observations as a Series; one that had no index gets none to match."""
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        return column.iloc[:, 0]
    if isinstance(column, pd.Series):
        return column
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        column = column[:, 0]
    if hasattr(column, "to_pandas"):  # Polars and Arrow
        converted = as_series(column.to_pandas())
        return converted.set_axis(pd.RangeIndex(len(converted), name=_POSITIONS))
    if isinstance(column, str):
        raise DataError(
            f"Expected a column of observations, but got the text {column!r}. Pass the column "
            "itself, such as df['a']; options go by keyword."
        )
    flat = isinstance(column, Iterable) and getattr(column, "ndim", 1) == 1
    if not flat or isinstance(column, Mapping | set):
        raise DataError(
            f"Expected one column of observations, such as df['a']; got {type(column).__name__}."
        )
    series = pd.Series(column, copy=False)
    return series.set_axis(pd.RangeIndex(len(series), name=_POSITIONS))


def is_positions(labels: pd.Index) -> bool:
    """Tell whether an index is the default one, which labels nothing."""
    numbered = isinstance(labels, pd.RangeIndex) and (labels.start, labels.step) == (0, 1)
    return numbered and labels.name is None


def check_size(shape: Sequence[int], names: Sequence[object] = ()) -> None:
    """Refuse a table with more cells than the limit, before it is made."""
    if prod(size for size in shape if size) > MAX_CELLS:
        named = [name for name in names if name is not None]
        raise DataError(
            f"The table{f' of {listing(named)}' if named else ''} would have at least "
            f"{' × '.join(f'{size:,}' for size in shape)} cells; the limit is {MAX_CELLS:,}. An ID "
            "or a measurement is not a category: choose another column, or group it with pd.cut."
        )


def report(message: str, notes: list[str]) -> None:
    """Warn of a likely mistake now, and keep the message for the summary."""
    warn(message)
    notes.append(message)


def check_spellings(levels: pd.Index, notes: list[str]) -> None:
    """Report levels that differ only by case or spaces."""
    if alike := [level for group in lookalikes(levels.tolist()) for level in group]:
        report(
            f"The levels {listing(alike)} differ only by case or spaces, and were counted apart. "
            "To merge them, use .str.strip().str.lower().",
            notes,
        )


def _aligned(columns: "list[pd.Series[Any]]", notes: list[str]) -> "list[pd.Series[Any]]":
    """Pair rows by index where the columns have one, and by position where they do not."""
    indexes = [column.index for column in columns if column.index.name != _POSITIONS]
    if all(index.equals(indexes[0]) for index in indexes[1:]):
        if len(set(map(len, columns))) > 1:
            lengths = " and ".join(f"{len(column):,}" for column in columns)
            raise DataError(f"The columns must be equally long, but have {lengths} rows.")
        return columns
    remedy = "Take them from one frame, or pass .to_numpy() of each to pair them by position."
    if len(indexes) < len(columns) or not all(index.is_unique for index in indexes):
        raise DataError(f"The columns' indexes differ, and cannot pair their rows. {remedy}")
    shared = indexes[0]
    for index in indexes[1:]:
        shared = shared[shared.isin(index)] if index.nlevels == shared.nlevels else shared[:0]
    if shared.empty:
        raise DataError(f"The columns' indexes have no label in common. {remedy}")
    if any(len(index) > len(shared) for index in indexes):
        lost = " and ".join(f"{len(index) - len(shared):,} of {len(index):,}" for index in indexes)
        report(
            f"The columns' indexes differ: {plural(len(shared), 'row')} could be paired, and "
            f"{lost} rows were left out. {remedy}",
            notes,
        )
    return [column.reindex(shared) for column in columns]


def _count(columns: "list[pd.Series[Any]]") -> Tally:
    names = [column.name for column in columns]
    n = len(columns[0])
    if n > 5 * _PILOT_ROWS:
        # Two ID columns show themselves in a few rows.
        check_size([len(_factorize(c.iloc[:: n // _PILOT_ROWS])[1]) for c in columns], names)
        with ThreadPoolExecutor(len(columns)) as pool:  # Arrow and NumPy release the GIL
            codes, levels = zip(*pool.map(_factorize, columns), strict=True)
    else:
        codes, levels = zip(*map(_factorize, columns), strict=True)
    check_size([len(level) for level in levels], names)

    # Missing values have code -1: they are counted in an extra first slice, and then cut off.
    shape = [len(level) + 1 for level in levels]
    cell = np.ones(n, np.int32)
    for axis, code in enumerate(codes):
        if axis:
            cell *= shape[axis]
            cell += 1
        np.add(cell, code, out=cell, casting="same_kind")
    counts = np.bincount(cell, minlength=prod(shape)).reshape(shape)
    counts = counts[(slice(1, None),) * len(shape)]
    return Tally(counts, list(levels), n - int(counts.sum()))


def _factorize(column: "pd.Series[Any]") -> tuple[Ints, pd.Index]:
    dtype = column.dtype
    # Unused categories keep their place, unless they are the remains of a far larger frame.
    if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) <= 1000:
        return column.array.codes, pd.CategoricalIndex(
            dtype.categories, dtype=dtype, name=column.name
        )
    try:
        if (grouped := _grouped_objects(column)) is not None:
            place, examples = grouped
            codes, levels = examples.factorize()
            codes = codes.astype(np.int32)[place]
        else:
            codes, levels = column.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(
            "A column holds lists or other containers, which cannot be counted. Pass one label "
            "for each observation, or pass a table of counts alone."
        ) from None
    return codes, pd.Index(levels, name=column.name, tupleize_cols=False)


def _grouped_objects(column: "pd.Series[Any]") -> tuple[NDArray[np.integer], pd.Index] | None:
    """Group a long column of a few Python objects faster than pandas hashes their text.

    Return each row's group and each group's value. Groups may still be equal, or missing.
    """
    boxed = column.dtype == object or getattr(column.dtype, "storage", "") == "python"
    if not boxed or len(column) < 5 * _PILOT_ROWS:
        return None
    objects = np.asarray(column.array)
    if len(set(map(id, objects[:4000]))) <= 1000:  # text read from a file repeats a few objects
        place, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp))
        examples = np.empty(len(addresses), np.intp)
        examples[place] = np.arange(len(place))
        return place, pd.Index(objects[examples], dtype=column.dtype, tupleize_cols=False)
    groups: dict[object, int] = defaultdict(count().__next__)
    blocks = np.array_split(objects, len(objects) // 2048)
    try:
        codes = b"".join(bytes(itemgetter(*block.tolist())(groups)) for block in blocks)
    except ValueError:  # more groups than a byte can number
        return None
    values = pd.Index(list(groups), dtype=column.dtype, tupleize_cols=False)
    return np.frombuffer(codes, np.uint8), values


def _sorting(levels: pd.Index) -> Ints:
    try:
        return np.asarray(levels.argsort())
    except TypeError:  # numbers mixed with text
        return np.asarray(levels.map(str).argsort())


def _tally_partitions(columns: Sequence[Any], progress: bool | None) -> Tally:
    remedy = "Pass columns of one Dask frame, such as ddf['a'] and ddf['b']."
    if not all(is_dask(column) and column.ndim == 1 for column in columns):
        raise DataError(f"Dask columns cannot be mixed with other kinds of data. {remedy}")
    from dask.dataframe import concat

    names = [column.name for column in columns]

    def count_part(partition: pd.DataFrame) -> Tally:
        return _count([partition[str(i)].rename(name) for i, name in enumerate(names)])

    numbered = [column.rename(str(i)) for i, column in enumerate(columns)]
    try:
        frame = concat(numbered, axis=1)
        return reduce_partitions(frame, count_part, _merge, progress=progress)
    except ValueError as error:
        if "duplicate labels" in str(error) or "unknown division" in str(error):
            raise DataError(f"The rows of the Dask columns cannot be paired. {remedy}") from None
        raise


def _merge(parts: list[Tally]) -> Tally:
    filled = [part for part in parts if part.counts.size] or parts[:1]
    axes = zip(*(part.levels for part in filled), strict=True)
    levels = [first.append(others).unique() for first, *others in axes]
    shape = [len(level) for level in levels]
    check_size(shape, [level.name for level in levels])
    counts = np.zeros(shape, np.intp)
    for part in filled:
        places = (all_.get_indexer(own) for all_, own in zip(levels, part.levels, strict=True))
        counts[np.ix_(*places)] += part.counts
    return Tally(counts, levels, sum(part.incomplete for part in parts))
