"""Read columns that are passed on their own, as the tests of counts take them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.conversion import from_arrow, from_list, hashable, is_arrow
from formulareg.data.variable import Variable, values_of
from formulareg.errors import DataError, plural
from formulareg.linalg.arrays import Codes


def as_series(column: object) -> "pd.Series[Any]":
    """Return one column of observations as a Series, numbered from 0 if it had no index."""
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        column = column.iloc[:, 0]
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.ArrowDtype):
            return pd.Series(values_of(column), column.index, name=column.name)
        return column
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        column = column[:, 0]
    if is_arrow(column):
        return as_series(from_arrow(column)).reset_index(drop=True)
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
    if isinstance(column, np.ndarray):
        return from_list(hashable(column) if type(column) is np.ndarray else values_of(column))
    return as_series(from_list(column))


def paired_columns(given: Sequence[object]) -> "tuple[list[pd.Series[Any]], str]":
    """Pair rows by index where the columns have one, and by position where they do not.

    Also return a warning for the caller to give, which is empty unless rows were left out.
    """
    columns = [as_series(column) for column in given]
    indexes = [column.index for column in given if isinstance(column, pd.Series | pd.DataFrame)]
    if all(index.equals(indexes[0]) for index in indexes[1:]):
        if len(set(map(len, columns))) > 1:
            lengths = " and ".join(f"{len(column):,}" for column in columns)
            raise DataError(f"The columns must be equally long, but have {lengths} rows.")
        return columns, ""
    remedy = "Take them from one frame, or pass .to_numpy() of each to pair them by position."
    if len(indexes) < len(columns) or not all(index.is_unique for index in indexes):
        raise DataError(f"The columns' indexes differ, and cannot pair their rows. {remedy}")
    shared = indexes[0]
    for index in indexes[1:]:
        shared = shared[shared.isin(index)] if index.nlevels == shared.nlevels else shared[:0]
    if shared.empty:
        raise DataError(f"The columns' indexes have no label in common. {remedy}")
    loss = ""
    if any(len(index) > len(shared) for index in indexes):
        lost = " and ".join(f"{len(index) - len(shared):,} of {len(index):,}" for index in indexes)
        loss = (
            f"The columns' indexes differ: {plural(len(shared), 'row')} could be paired, and "
            f"{lost} rows were left out. {remedy}"
        )
    return [column.reindex(shared) for column in columns], loss


def levels_of(column: "pd.Series[Any]") -> tuple[Codes, pd.Index]:
    """Return each row's code, -1 where missing, and the column's levels, under its name."""
    codes, levels = Variable("A column", values_of(column), as_labels=True).factorized
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Unused categories keep their place, unless they are the remains of a far larger frame.
        if len(levels) > 1000:
            codes, seen = column.factorize()
            levels = pd.Index(seen)
        levels = pd.CategoricalIndex(levels, dtype=column.dtype)
    return codes, levels.set_names([column.name])
