"""Prepare columns for an expression, so that its value does not depend on their dtypes."""

from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.text_checks import refuse_disguised
from formulareg.data.variable import NOWHERE, Kind, Values, Variable, values_of
from formulareg.errors import DataError, unseen_levels


def operand(variable: Variable, *, whole: bool) -> Values:
    """Return the values to compute with. Unless `whole`, integers become floats."""
    data = variable.data
    if variable.kind == "boolean" or (whole and data.dtype.kind in "iu"):
        if len(variable.missing):
            nullable = pd.BooleanDtype() if variable.kind == "boolean" else pd.Int64Dtype()
            return values_of(pd.Series(data).astype(nullable))
        return np.asarray(data, dtype=bool if variable.kind == "boolean" else np.int64)
    if variable.kind == "number":
        return variable.numbers
    if variable.kind != "label":
        return values_of(variable.times)
    if getattr(data.dtype, "na_value", None) is pd.NA:  # comparisons would give NA, not False
        return np.asarray(data.to_numpy(dtype=object, na_value=np.nan))
    return values_of(data)


def converted(kinds: str, dtype: type, value: Any) -> Any:
    """Convert an array whose dtype is of one of these kinds; leave anything else alone."""
    found = getattr(value, "dtype", None)
    if found is None or found.kind not in kinds:
        return value
    return value.astype(dtype if isinstance(found, np.dtype) or dtype is np.float64 else "Int64")


def power(base: Any, exponent: Any) -> Any:
    """Raise to a power, exactly where float64 can hold the result.

    On some processors ``**`` is out by a unit in the last place, even for small whole numbers,
    and that can cost a polynomial fit half of its digits. Squares are exact, and quicker, as is.
    """
    base = converted("iu", np.float64, base)
    is_floats = getattr(base, "dtype", None) == np.float64
    if is_floats and isinstance(exponent, int) and exponent > 2:
        return np.float_power(base, exponent)
    return base**exponent


class OperandRecord:
    """The rows in which a step of an expression goes wrong in a way that its value hides.

    Attributes
    ----------
    compared_missing
        The rows that compare a missing value, which gives False.
    outside
        The rows that take a logarithm or root of too low a number, which gives NaN.
    """

    def __init__(self, length: int) -> None:
        self.length, self.compared_missing, self.outside = length, NOWHERE, NOWHERE
        self.single_precision: set[int] = (
            set()
        )  # the ids of operands that were widened from float32

    def bounded(self, value: Any, least: float) -> Any:
        """Note the rows in which a value is below `least`, and return it."""
        if getattr(value, "shape", None) == (self.length,) and value.dtype.kind in "fi":
            below = value < least
            if below.any():
                rows = np.flatnonzero(pd.array(below).to_numpy(dtype=bool, na_value=False))
                self.outside = np.union1d(self.outside, rows)
        return value

    def compared(self, value: Any, is_needed: bool) -> Any:
        """Note the rows in which a value is missing, and return it as it should be compared."""
        if is_needed and getattr(value, "shape", None) == (self.length,):
            self.compared_missing = np.union1d(
                self.compared_missing, np.flatnonzero(pd.isna(value))
            )
        # 0.1 in float32 is not 0.1 in float64.
        return value.astype(np.float32) if id(value) in self.single_precision else value


def check_kind(new: Variable, fitted: Kind) -> None:
    """Refuse new values of another kind than the fitted ones. Booleans count as numbers."""
    if new.kind != fitted and {new.kind, fitted} != {"number", "boolean"}:
        refuse_disguised(new)
        raise DataError(
            f"{new.name} holds {new.kind}s here, but {fitted}s in the fitted data. Convert it to "
            "match."
        )


def conformed(new: Variable, fitted: Variable) -> Variable:
    """Give a column of new data the categories, time zone or integers that it had in the fit."""
    if len(new.missing) == len(new):
        return new
    if isinstance(fitted.data, pd.Categorical):
        return _as_categories(new, fitted.data.dtype)
    check_kind(new, fitted.kind)
    if new.kind == "date" and new.times.tz != fitted.times.tz:
        new.check_zone(fitted.times.tz)
        return Variable(new.name, values_of(new.times.tz_convert(fitted.times.tz)))
    if isinstance(new.data, pd.Categorical):
        return Variable(new.name, np.asarray(new.data, dtype=object))
    if fitted.data.dtype.kind in "iu" and new.data.dtype.kind == "f" and new.data.ndim == 1:
        present = new.numbers[~np.isnan(new.numbers)]
        if (present == np.rint(present)).all() and np.abs(present).max() < 2**53:
            return Variable(new.name, values_of(pd.Series(new.numbers).astype("Int64")))
    return new


def _as_categories(new: Variable, dtype: pd.CategoricalDtype) -> Variable:
    codes, labels = new.cells
    if isinstance(new.data, pd.Categorical) and labels.equals(dtype.categories):
        return Variable(new.name, pd.Categorical.from_codes(codes, dtype=dtype))
    recoded = np.append(dtype.categories.get_indexer(labels), -1)[codes]
    if len(unseen := np.unique(codes[(recoded < 0) & (codes >= 0)])):
        raise unseen_levels(new.name, labels.take(unseen), dtype.categories)
    return Variable(new.name, pd.Categorical.from_codes(recoded, dtype=dtype))
