"""Give values from Polars, Arrow and Python objects the dtypes that pandas would hold them in."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, union_categoricals

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def is_arrow(data: object) -> bool:
    """Tell whether something is a column or a table of Arrow's or of Polars'."""
    return hasattr(data, "to_pandas")


def as_list(values: Any) -> list[Any]:
    """List an array's values. Text in Arrow, which pandas lists slowly, has None where missing."""
    is_arrow_text = isinstance(values, pd.arrays.ArrowStringArray)
    return list(values.__arrow_array__().to_pylist() if is_arrow_text else values.tolist())


def from_arrow(data: Any) -> Any:
    """Convert a column of Arrow's or of Polars' to a Series, or a table to a DataFrame.

    Their own ``to_pandas`` would turn integers with a null into floats, and put categories in
    order of appearance, which must not choose the baseline. That of Polars also needs pyarrow.
    """
    library = type(data).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow"):
        return data.to_pandas()
    if hasattr(data, "columns"):
        columns = [from_arrow(data[name]).rename(name) for name in column_names(data)]
        return pd.concat(columns, axis=1) if columns else pd.DataFrame()
    if library == "polars":
        values = _from_polars(data)
        return pd.Series(values, dtype=values.dtype, name=data.name or None, copy=False)
    return pd.Series(_from_pyarrow(data), copy=False)


def column_names(table: Any) -> list[str]:
    """Return the names of an Arrow table's or a Polars frame's columns."""
    return list(table.column_names if hasattr(table, "column_names") else table.columns)


def _from_polars(column: Any) -> Any:
    import polars as pl

    dtype = column.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        if dtype != pl.Enum:
            text = column.cast(pl.String)
            for rows in (text.gather_every(97), text):  # a few rows usually have every label
                column = text.cast(pl.Enum(rows.unique().drop_nulls().sort()), strict=False)
                if column.null_count() == text.null_count():
                    break
        levels = column.dtype.categories.to_list()
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        if dtype == pl.String:
            return np.array([*levels, None], dtype=object)[codes]
        return pd.Categorical.from_codes(codes, levels, ordered=dtype == pl.Enum)
    if dtype.is_nested() or str(dtype).endswith("128"):  # NumPy has no such dtype
        return np.fromiter(column.to_list(), dtype=object, count=len(column))
    if dtype.is_integer() and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone).array
    return (column.cast(pl.Datetime("ms")) if dtype == pl.Date else column).to_numpy()


def _from_pyarrow(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        is_ordered = column.type.ordered
        chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
        parts = []
        for chunk in chunks:
            # A dictionary may hold a null, or a value twice.
            codes, levels = pd.factorize(_from_pyarrow(chunk.dictionary))
            places = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
            parts.append(pd.Categorical.from_codes(np.append(codes, -1)[places], levels))
        united = union_categoricals(parts, sort_categories=not is_ordered)
        return united.as_ordered() if is_ordered else united.remove_unused_categories()
    if str(column.type) == "string_view":
        column = column.cast(pa.large_string())
    if pa.types.is_integer(column.type) and column.null_count:
        return pd.arrays.IntegerArray(np.asarray(column.fill_null(0)), np.asarray(column.is_null()))
    return column.to_pandas(date_as_object=False)


def from_arrow_dtype(values: Any) -> Any:
    """Convert the two Arrow dtypes that pandas can hold but cannot compute with."""
    if str(values.dtype).startswith(("dictionary", "string_view")):
        return from_arrow(values.__arrow_array__()).array
    return values


def from_list(items: Any) -> "pd.Series[Any]":
    """Make a Series in which whole numbers stay whole beside None."""
    series = pd.Series(items, copy=False)
    is_gappy = isinstance(items, list | tuple) and series.dtype == float and series.hasnans
    if is_gappy and None in items and infer_dtype(items, skipna=True) == "integer":
        return pd.Series(items, dtype=object)
    return series


def hashable(numbers: NDArray[Any]) -> NDArray[Any]:
    """Convert the NumPy dtypes that pandas cannot hash or index."""
    dtype = numbers.dtype
    if dtype.kind in "Mm" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "D", "h", "m"):
        return numbers.astype(f"{dtype.kind}8[s]")
    if not dtype.isnative:
        numbers = numbers.astype(dtype.newbyteorder())
    return numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers


def with_inferred_dtype(data: Any) -> tuple[Any, bool]:
    """Give values of an object-like dtype the dtype that their contents call for.

    Also tell whether they are numbers that stay objects: IDs that float64 would merge.
    """
    if isinstance(data.dtype, pd.ArrowDtype) and data.dtype.type is not str:
        data = np.fromiter(data.__arrow_array__().to_pylist(), dtype=object, count=len(data))
    if not isinstance(data, np.ndarray):
        return data, False
    data = data.astype(object, copy=False)
    if data.ndim > 1 or (len(data) and isinstance(data[0], str)):
        return data, False
    absent = pd.isna(data)
    present = data[~absent]
    contents = infer_dtype(present)
    if contents in ("date", "datetime", "datetime64"):
        if getattr(present[0], "tzinfo", None) is not None:  # offsets may differ by row
            zones = {value.tzinfo for value in present}
            return pd.to_datetime(data, utc=len(zones) > 1).array, False
        return np.where(absent, np.array(None), data).astype("datetime64[us]"), False
    if contents in ("timedelta", "timedelta64"):
        return pd.to_timedelta(data).to_numpy(), False
    if contents == "period":
        return pd.PeriodIndex(data).array, False
    if contents == "boolean":
        return pd.arrays.BooleanArray(np.where(absent, False, data).astype(bool), absent), False
    if contents in _NUMBERS or (
        contents.startswith("mixed") and all(hasattr(v, "as_integer_ratio") for v in present)
    ):
        filled = np.where(absent, np.nan, data)
        numbers = filled.astype(float)
        if contents != "floating" and (np.abs(numbers) > 2**53).any():
            return filled, True
        return pd.array(numbers, dtype="Int64") if contents == "integer" else numbers, False
    return data, False
