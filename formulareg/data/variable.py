"""One column, read from any dtype as numbers, booleans, labels, dates or durations."""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from formulareg.errors import DataError
from formulareg.linalg.arrays import Codes, Floats, Ints, compacted, narrowest

Kind = Literal["number", "boolean", "label", "date", "duration"]
Values = NDArray[Any] | ExtensionArray

NOWHERE: Ints = np.empty(0, dtype=np.intp)  # the positions of no rows
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_DAY = pd.Timedelta(days=1)
_PER_DAY = {unit: 86_400 * 1000**k for k, unit in enumerate(["s", "ms", "us", "ns"])}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys("fiu", "number"),
    "b": "boolean",
    "M": "date",
    "m": "duration",
}


def values_of(data: Any) -> Values:
    """Return the values of a Series, an array or a list, without copying them."""
    if type(data) is np.ndarray or isinstance(data, ExtensionArray):
        return data
    if isinstance(data, pd.Series | pd.Index):
        return data.to_numpy() if isinstance(data.dtype, np.dtype) else data.array
    if isinstance(data, pd.DataFrame):
        one = data.shape[1] == 1
        return values_of(data.iloc[:, 0]) if one else data.to_numpy(dtype=float, na_value=np.nan)
    if is_arrow(data):
        return values_of(from_arrow(data))
    if isinstance(data, np.ma.MaskedArray):
        return values_of(pd.DataFrame(data) if data.ndim > 1 else pd.Series(data))
    if isinstance(data, list | tuple) and not _is_matrix(data):
        return values_of(pd.Series(data))  # NumPy would turn a NaN among text into "nan"
    return np.asarray(data)


def _is_matrix(rows: Sequence[Any]) -> bool:
    nested = bool(rows) and all(isinstance(row, list | np.ndarray) for row in rows)
    return nested and len(set(map(np.shape, rows))) == 1


class Variable:
    """A column of the data or the value of an expression. Only numbers may have two dimensions.

    Objects get the dtype that their contents call for, unless they are only wanted `as_labels`.
    """

    def __init__(self, name: str, data: Values, *, as_labels: bool = False) -> None:
        self.name = name
        long_numbers = False
        if data.dtype.kind in "OUSV" and not as_labels:
            data, long_numbers = _with_inferred_dtype(data)
        elif data.dtype.kind == "c" and not as_labels:
            raise DataError(f"{name} holds complex numbers. Use its real part or its modulus.")
        elif not isinstance(data, np.ndarray):
            data = np.asarray(data) if isinstance(data.dtype, pd.SparseDtype) else data
        elif not data.dtype.isnative or data.dtype == np.float16:  # pandas cannot hash these
            data = data.astype(
                np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder()
            )
        self.data: Any = data
        self.kind: Kind = "number" if long_numbers else _KINDS.get(data.dtype.kind, "label")
        if data.ndim > 1:
            if data.ndim > 2 or self.kind not in ("number", "boolean") or not data.shape[1]:
                raise DataError(f"{name} must be one column, or a matrix of numbers.")
            self.kind = "number"

    def __len__(self) -> int:
        return len(self.data)

    def __reduce__(self) -> tuple[object, ...]:
        return Variable.restored, (self.name, self.kind, self.data)

    @property
    def is_text(self) -> bool:
        """Whether it holds labels that nobody has declared to be categories."""
        return self.kind == "label" and not isinstance(self.data, pd.Categorical)

    @property
    def is_single_precision(self) -> bool:
        """Whether it holds float32, in any dtype family."""
        return bool(self.data.dtype.kind == "f" and self.data.dtype.itemsize == 4)

    @cached_property
    def numbers(self) -> Floats:
        """The values as float64, NaN where missing. Dates and durations count in days."""
        if self.kind == "date":
            return self.days_since(pd.Timestamp(0, tz="UTC" if self.times.tz else None))
        if self.kind == "duration":
            return np.asarray(self.times / _DAY, dtype=float)
        if isinstance(self.data, np.ndarray):
            return self.data.astype(float, copy=False)
        return np.asarray(self.data.to_numpy(dtype=float, na_value=np.nan))

    @property
    def uncopied(self) -> NDArray[Any]:
        """`numbers`, but NumPy's integers and float32 as they are, to convert a block at a time."""
        is_plain = isinstance(self.data, np.ndarray) and self.data.dtype.kind in "fiu"
        return self.data if is_plain and self.data.dtype.itemsize <= 8 else self.numbers

    @cached_property
    def times(self) -> Any:
        """Dates or durations as a pandas index."""
        return (pd.DatetimeIndex if self.kind == "date" else pd.TimedeltaIndex)(self.data)

    def check_zone(self, fitted: object) -> None:
        """Refuse dates unless both they and the fitted ones have a time zone, or neither has."""
        if (self.times.tz is None) != (fitted is None):
            raise DataError(
                f"{self.name} has a time zone in only one of the fitted and the new data. Make "
                "them alike with .dt.tz_localize()."
            )

    def days_since(self, origin: pd.Timestamp) -> Floats:
        """Return dates as days since an origin."""
        self.check_zone(origin.tz)
        # Whole days are taken apart, since a difference in nanoseconds overflows at 292 years.
        (days, rest), (first_day, first_rest) = (
            np.divmod(ticks, _PER_DAY[unit])
            for ticks, unit in (
                (self.times.asi8, self.times.unit),
                (origin.asm8.view("i8"), origin.unit),
            )
        )
        fraction = rest / _PER_DAY[self.times.unit] - first_rest / _PER_DAY[origin.unit]
        return np.where(self.times.isna(), np.nan, (days - first_day) + fraction)

    @cached_property
    def cells(self) -> tuple[Codes, pd.Index]:
        """Each row's code, -1 where missing, and the values that the codes stand for."""
        if isinstance(self.data, pd.Categorical):
            return self.data.codes, self.data.categories
        if self.data.ndim > 1:
            raise DataError(f"{self.name} has several columns, so it cannot be categorical.")
        if self.data.dtype in (np.int64, np.int32) and len(self.data):
            least = int(self.data.min())
            span = int(self.data.max()) - least + 1
            if span <= 4 * len(self.data):  # dense enough to number without hashing
                codes, present = compacted(self.data - least if least else self.data, span)
                return codes, pd.Index(present + least)
        try:
            codes, distinct = _factorize(self.data)
        except (TypeError, NotImplementedError):
            raise DataError(
                f"{self.name} holds lists or other containers. Give each row one value, for "
                "instance with DataFrame.explode()."
            ) from None
        if self.is_single_precision:  # the level 0.1, not 0.10000000149
            distinct = np.asarray(distinct, dtype=np.float32).astype(str).astype(float)
        labels = pd.Index(distinct, dtype=distinct.dtype, tupleize_cols=False)
        return codes.astype(narrowest(len(distinct))), labels

    @cached_property
    def not_finite(self) -> Ints:
        """The positions of rows that are missing or infinite."""
        is_whole = isinstance(self.data, np.ndarray) and self.data.dtype.kind in "iub"
        if self.kind == "label":
            finite = self.cells[0] >= 0
        elif is_whole or _is_surely_finite(self.uncopied):
            return NOWHERE
        else:
            finite = np.isfinite(self.uncopied)
        if np.count_nonzero(finite) == finite.size:
            return NOWHERE
        return np.flatnonzero(~(finite if finite.ndim == 1 else finite.all(axis=1)))

    @cached_property
    def missing(self) -> Ints:
        """The positions of rows that are missing."""
        if self.kind != "number" or not len(self.not_finite):
            return self.not_finite
        absent = np.isnan(self.uncopied[self.not_finite])
        return self.not_finite.compress(absent if absent.ndim == 1 else absent.any(axis=1))

    def without_rows(self) -> "Variable":
        """Return a variable of the same kind and dtype, with no rows."""
        return Variable.restored(self.name, self.kind, self.data[:0].copy())

    @classmethod
    def restored(cls, name: str, kind: Kind, data: Values) -> "Variable":
        """Return a variable whose kind is known, even where no value shows it."""
        variable = object.__new__(cls)
        variable.name, variable.kind, variable.data = name, kind, data
        return variable

    def take(self, positions: Ints) -> "Variable":
        """Return some of the rows."""
        return Variable.restored(self.name, self.kind, self.data[positions])


def _is_surely_finite(numbers: NDArray[Any]) -> bool:
    """Check by a sum of squares, which is quicker than testing each number."""
    # BLAS takes every core, which would only get in the way of Dask's threads.
    is_alone = threading.current_thread() is threading.main_thread()
    return is_alone and numbers.flags.c_contiguous and math.isfinite(np.vdot(numbers, numbers))


def _factorize(data: Any) -> tuple[Ints, Any]:
    """Do as `pd.factorize`, in less than half the time on text that repeats a few Python objects.

    Text read from a file does so. Rows are grouped by address, and one of each group is hashed.
    """
    if len(data) >= 100_000 and (
        data.dtype == object or getattr(data.dtype, "storage", "") == "python"
    ):
        objects = np.asarray(data)
        if len(set(map(id, objects[:4000]))) <= 1000:
            group, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp))
            example = np.empty(len(addresses), np.intp)
            example[group] = np.arange(len(group))
            codes, distinct = pd.factorize(data[example])
            return codes[group], distinct
    return pd.factorize(data)


def ranks(labels: pd.Index) -> Ints:
    """Return the place of each distinct label in sorted order, or as it stands if there is none."""
    try:
        return pd.factorize(labels, sort=True)[0]
    except TypeError:
        return np.arange(len(labels))


def _with_inferred_dtype(data: Any) -> tuple[Any, bool]:
    """Give values of an object-like dtype the dtype that their contents call for.

    Also tell whether they are numbers that stay objects: IDs that float64 would merge.
    """
    if isinstance(data.dtype, pd.PeriodDtype):
        return data.to_timestamp(), False
    if isinstance(data.dtype, pd.ArrowDtype):
        import pyarrow as pa

        if pa.types.is_dictionary(data.dtype.pyarrow_dtype):
            return values_of(pa.array(data)), False
        if data.dtype.pyarrow_dtype not in (pa.string(), pa.large_string()):
            data = np.fromiter(pa.array(data).to_pylist(), dtype=object, count=len(data))
    if not isinstance(data, np.ndarray):
        return data, False
    data = data.astype(object, copy=False)
    if data.ndim > 1 or (len(data) and isinstance(data[0], str)):
        return data, False
    absent: Any = pd.isna(data)
    present = data[~absent]
    contents = infer_dtype(present)
    if contents in ("date", "datetime", "datetime64"):
        if getattr(present[0], "tzinfo", None) is not None:  # offsets may differ by row
            zones = {value.tzinfo for value in present}
            return values_of(pd.to_datetime(pd.Series(data), utc=len(zones) > 1)), False
        return np.where(absent, np.array(None), data).astype("datetime64[us]"), False
    if contents in ("timedelta", "timedelta64"):
        return values_of(pd.to_timedelta(pd.Series(data))), False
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


def is_arrow(data: object) -> bool:
    """Tell whether something is a column or a table of Arrow's or of Polars'."""
    return hasattr(data, "to_pandas")


def from_arrow(data: Any) -> Any:
    """Convert a column or a table of Arrow's or of Polars' to pandas.

    Their unordered categories come in order of appearance, which must not choose the baseline.
    """
    data = data.to_pandas()
    if data.ndim == 1 and isinstance(data.dtype, pd.CategoricalDtype) and not data.cat.ordered:
        return data.cat.reorder_categories(data.cat.categories.sort_values())
    return data
