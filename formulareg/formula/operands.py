"""Give expressions their columns as pandas holds them, and keep arithmetic from overflowing."""

from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray, take

from formulareg.data.text_checks import refuse_disguised
from formulareg.data.variable import NOWHERE, Kind, Values, Variable, values_of
from formulareg.errors import DataError, unseen_levels
from formulareg.formula.scope import names_in
from formulareg.linalg.arrays import Floats, Ints

ARRAYS = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, ExtensionArray)
# What a function raises for a missing value, or for a dtype that it cannot take.
UNSUITED = (TypeError, ValueError, AttributeError, OverflowError, IndexError)
_MAKES_TEXT = frozenset({"str", "format", "'str'", "'string'"})

# It runs a step, after passing each of its arguments through a function.
Attempt = Callable[[Callable[[Any], Any]], Any]


def operand(variable: Variable) -> Values:
    """Return a column's values in one dtype for each kind, whichever library they came from."""
    data = variable.data
    if variable.kind == "boolean":
        return pd.array(data, "boolean") if len(variable.missing) else np.asarray(data, bool)
    if variable.kind == "number":
        if data.dtype.kind in "iu" and not len(variable.missing):
            return values_of(widened(np.asarray(data, getattr(data.dtype, "numpy_dtype", None))))
        if data.dtype.kind in "iuO":  # objects are integers that float64 would round
            with suppress(*UNSUITED):
                return pd.array(data, "UInt64" if data.dtype == "UInt64" else "Int64")
        return variable.numbers
    if variable.period:
        return values_of(variable.times.to_period(pd.PeriodDtype(variable.period).freq))
    if variable.kind != "label":
        return values_of(variable.times)
    if getattr(data.dtype, "na_value", None) is pd.NA:  # comparisons would give NA, not False
        return np.asarray(data.to_numpy(dtype=object, na_value=np.nan))
    return values_of(data)


def kind_of(value: Any) -> str:
    """Return NumPy's letter for the dtype of an array, and "-" for anything else."""
    dtype = getattr(value, "dtype", None) if isinstance(value, ARRAYS) else None
    return "-" if dtype is None else str(dtype.kind)


def widened(value: Any) -> Any:
    """Return an array of floats as float64, and one of integers in 64 bits."""
    kind = kind_of(value)
    if kind == "f" and value.dtype != np.float64:
        return as_floats(value)
    if kind in "iu" and value.dtype.itemsize < 8:
        return value.astype(np.int64 if isinstance(value.dtype, np.dtype) else "Int64")
    is_objects = isinstance(value, pd.Series) and value.dtype == object
    if is_objects and pd.api.types.infer_dtype(value) == "boolean":  # as a lag of a comparison is
        return value.astype("boolean")
    return value


def as_floats(value: Any) -> Any:
    """Return an array of numbers, or of nullable booleans, as float64 with NaN where missing."""
    kind = kind_of(value)
    is_nullable = kind == "b" and not isinstance(value.dtype, np.dtype)
    is_other = kind in "iuf" and value.dtype != np.float64
    return value.astype(np.float64) if is_other or is_nullable else value


def as_counts(value: Any) -> Any:
    """Return booleans as integers, so that True + True is 2."""
    if kind_of(value) != "b":
        return value
    return value.astype(np.int64 if isinstance(value.dtype, np.dtype) else "Int64")


def as_nullable(column: pd.Series) -> pd.Series:
    """Return a column in a dtype whose missing value is pd.NA, unless it holds times."""
    dtypes: dict[str, Any] = {"O": "string", "f": "Float64"}
    return column.astype(dtypes.get(kind_of(column), column.dtype))


def power(base: Any, exponent: Any) -> Any:
    """Raise to a power, exactly where float64 can hold the result.

    On some processors ``**`` is out by a unit in the last place, even for small whole numbers,
    and that can cost a polynomial fit half of its digits. Squares are exact, and quicker, as is.
    """
    is_floats = getattr(base, "dtype", None) == np.float64
    if is_floats and isinstance(exponent, int) and exponent > 2:
        return np.float_power(base, exponent)
    return base**exponent


def without_overflow(
    attempt: Attempt, data: list[Any], users_code: set[CodeType], *, is_arithmetic: bool
) -> Any:
    """Run a step on integers as they are, unless it overflows or needs floats.

    An overflow shows as a difference from the same step on floats. Inside a function that may also
    be floats' own rounding, or their text ("12.0"), so Python's unbounded integers decide.
    `users_code` is any of the user's own code that the step runs.
    """
    whole = [value for value in data if kind_of(value) in "iub" and value.dtype != bool]
    try:  # a function may edit its arguments, which are needed again
        result = attempt(_copied if whole and not is_arithmetic else lambda value: value)
    except UNSUITED:
        if not whole:
            raise
        return attempt(as_floats)
    if not whole or (is_arithmetic and kind_of(result) not in "iu"):
        return result
    if is_arithmetic and not data[1:]:  # it is largest at the least or the greatest value, or at 0
        with suppress(*UNSUITED):
            if np.abs(attempt(_extremes)).max() < 2.0**62:
                return result
    try:
        found = _comparable(result)
        if found.dtype == object and not users_code:  # such as astype(str), which only formats
            return result
        approximate = attempt(as_floats)
        expected = _comparable(approximate)
    except Exception:  # it gives no array, or takes only integers
        return result
    if is_arithmetic:  # an overflow is out by a multiple of 2**64; a division by 0 is not finite
        agree = (np.abs(found - expected) < 2.0**62) | np.isnan(found)
        return result if agree.all() else approximate
    if _agree(found, expected):
        return result
    try:
        exact = _comparable(attempt(_unbounded))
    except Exception:  # np.log, for one, takes no Python integers
        are_exact = all(np.nanmax(np.abs(_comparable(array))) < 2**53 for array in whole)
        makes_text = found.dtype == object or not _MAKES_TEXT.isdisjoint(names_in(*users_code))
        return approximate if are_exact and not makes_text else result
    if _agree(expected, exact):
        return approximate
    if _agree(found, exact):
        return result
    return pd.Series(exact, result.index) if isinstance(result, pd.Series) else exact[()]


def _unbounded(value: Any) -> Any:
    """Return an array of integers as Python's own, with NaN where missing."""
    if kind_of(value) not in "iu":
        return value
    objects = value.astype(object)
    return objects.where(objects.notna(), np.nan) if isinstance(value, pd.Series) else objects


def _extremes(value: Any) -> Floats:
    least, greatest = float(value.min()), float(value.max())
    return np.array([least, min(max(least, 0), greatest), greatest])


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, ARRAYS) else value


def _comparable(value: Any) -> NDArray[Any]:
    """Return a step's result as floats, or as objects with None where missing if it is text."""
    values = np.asarray(as_floats(value))
    if values.dtype == np.float64:
        return values
    if values.dtype.kind not in "iufbOU":
        raise TypeError
    present = np.asarray(pd.notna(values))
    if any(isinstance(v, str) for v in values[present][:100]):
        return np.where(present, values.astype(object), np.array(None))
    return np.asarray(np.where(present, values, np.nan), dtype=float)


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if np.array_equal(first, second):
        return True
    are_numbers = first.dtype == second.dtype == float and first.shape == second.shape
    return are_numbers and np.allclose(first, second, 1e-9, 0, equal_nan=True)


def spread(values: Any, rows: Ints, index: pd.Index) -> Any:
    """Return values that were computed for some rows, with missing ones for the others."""
    if is_coded(values):
        return type(values)(spread(values.data, rows, index), values.contrast, values.levels)
    some: Any = values_of(values)
    if some.shape[:1] != rows.shape:
        raise ValueError("it does not give one value for each row")
    places = np.full(len(index), -1)
    places[rows] = np.arange(len(rows))
    if some.ndim > 1:
        return take(np.asarray(some), places, allow_fill=True)
    if some.dtype.kind in "iubU":  # NumPy has no missing value for these
        some = pd.array(some, object if some.dtype.kind == "U" else None)
    return pd.Series(take(some, places, allow_fill=True), index)


def regrouped(groups: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert the column inside ``x.groupby(g)``, and group it as before."""
    if (column := convert(groups.obj)) is groups.obj:
        return groups
    options = {
        name: getattr(groups, name)
        for name in ("level", "sort", "group_keys", "observed", "dropna")
    }
    return column.groupby(groups.keys, **options)


def is_coded(value: object) -> bool:
    """Tell whether a value is what ``C()`` returns: data, with a contrast and levels."""
    return type(value).__name__ == "_CategoricalBox"


def check_kind(new: Variable, fitted: Kind) -> None:
    """Refuse new values of another kind than the fitted ones. Booleans count as numbers."""
    if new.kind != fitted and {new.kind, fitted} != {"number", "boolean"}:
        refuse_disguised(new)
        raise DataError(
            f"{new.name} holds {new.kind}s here, but {fitted}s in the fitted data. Convert it to "
            "match."
        )


def conformed(new: Variable, fitted: Variable) -> Variable:
    """Give a column of new data the categories, time zone, period or dtype of the fitted one."""
    if len(new.missing) == len(new) and fitted.data.ndim == 1:  # as [None], it has no dtype
        nothing = spread(operand(fitted), NOWHERE, pd.RangeIndex(len(new)))
        return Variable(new.name, values_of(nothing), as_labels=fitted.is_text)
    if isinstance(fitted.data, pd.Categorical):
        return _as_categories(new, fitted.data.dtype)
    check_kind(new, fitted.kind)
    if new.period != fitted.period:
        if new.period and fitted.period:
            raise DataError(
                f"{new.name} holds {new.period} here, but {fitted.period} in the fitted data. "
                "Convert it with .dt.asfreq()."
            )
        frequency = fitted.period and pd.PeriodDtype(fitted.period).freq
        return Variable(
            new.name, values_of(new.times.to_period(frequency) if frequency else new.times)
        )
    if new.kind == "date" and new.times.tz != fitted.times.tz:
        new.check_zone(fitted.times.tz)
        return Variable(new.name, values_of(new.times.tz_convert(fitted.times.tz)))
    if isinstance(new.data, pd.Categorical):
        return Variable(new.name, np.asarray(new.data, dtype=object))
    if fitted.data.dtype.kind in "iu" and new.data.dtype.kind == "f" and new.data.ndim == 1:
        present = new.numbers[~np.isnan(new.numbers)]
        if (present == np.rint(present)).all() and np.abs(present).max() < 2**53:
            return Variable(new.name, values_of(pd.Series(new.numbers).astype("Int64")))
    if fitted.data.dtype.kind == "f" and new.data.dtype.kind in "iu":
        return Variable(new.name, new.numbers)
    return new


def _as_categories(new: Variable, dtype: pd.CategoricalDtype) -> Variable:
    codes, labels = new.factorized
    if isinstance(new.data, pd.Categorical) and labels.equals(dtype.categories):
        return Variable(new.name, pd.Categorical.from_codes(codes, dtype=dtype))
    recoded = np.append(dtype.categories.get_indexer(labels), -1)[codes]
    if len(unseen := np.unique(codes[(recoded < 0) & (codes >= 0)])):
        raise unseen_levels(new.name, labels.take(unseen), dtype.categories)
    return Variable(new.name, pd.Categorical.from_codes(recoded, dtype=dtype))
