"""One column, read from any dtype as numbers, booleans, labels, dates or durations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from formulareg.data import conversion
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Codes, Floats, Ints, compacted, narrowest

Kind = Literal["number", "boolean", "label", "date", "duration"]
Values = NDArray[Any] | ExtensionArray

NOWHERE: Ints = np.empty(0, dtype=np.intp)  # the positions of no rows
LONG = 20_000  # from this many rows, a column is not copied if a checksum can guard it instead
_SHORT = 400  # rows, up to which pandas takes longer to set out than to number them
_CHECKSUM_WEIGHTS = 1 + np.sqrt(np.arange(1001) + 0.5) % 1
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
    if type(data) is np.ndarray:
        return data
    if isinstance(data, ExtensionArray):
        return conversion.from_arrow_dtype(data) if isinstance(data.dtype, pd.ArrowDtype) else data
    if isinstance(data, pd.Series | pd.Index):
        return data.to_numpy() if isinstance(data.dtype, np.dtype) else values_of(data.array)
    if isinstance(data, pd.DataFrame):
        one = data.shape[1] == 1
        return values_of(data.iloc[:, 0]) if one else data.to_numpy(dtype=float, na_value=np.nan)
    if conversion.is_arrow(data):
        return values_of(conversion.from_arrow(data))
    if isinstance(data, np.ma.MaskedArray):
        if data.ndim == 1 and data.dtype.kind in "iu":
            return pd.arrays.IntegerArray(data.data, np.ma.getmaskarray(data))
        return values_of(pd.DataFrame(data) if data.ndim > 1 else pd.Series(data))
    if isinstance(data, list | tuple) and not _is_matrix(data):
        return values_of(conversion.from_list(data))  # NumPy would write NaN among text as "nan"
    return np.asarray(data)


def _is_matrix(rows: Sequence[Any]) -> bool:
    nested = bool(rows) and all(isinstance(row, list | np.ndarray) for row in rows)
    return nested and len(set(map(np.shape, rows))) == 1


class Variable:
    """A column of the data or the value of an expression. Only numbers may have two dimensions.

    Objects get the dtype that their contents call for, unless they are only wanted `as_labels`.
    Periods are held as the dates on which they start, and `period` names their dtype.
    """

    period: str | None = None
    first_checksum: NDArray[Any] | None = None  # set where the user may still write to the values

    def __init__(self, name: str, data: Values, *, as_labels: bool = False) -> None:
        self.name = name
        long_numbers = False
        if data.dtype.kind in "OUSV" and not as_labels:
            data, long_numbers = conversion.with_inferred_dtype(data)
            if isinstance(data, pd.arrays.PeriodArray):
                self.period, data = data.dtype.name, data.to_timestamp()
        elif data.dtype.kind == "c" and not as_labels:
            raise DataError(f"{name} holds complex numbers. Use its real part or its modulus.")
        elif not isinstance(data, np.ndarray):
            data = np.asarray(data) if isinstance(data.dtype, pd.SparseDtype) else data
        else:
            data = conversion.hashable(data)
        self.data: Any = data
        self.kind: Kind = "number" if long_numbers else _KINDS.get(data.dtype.kind, "label")
        if data.ndim > 1:
            if data.ndim > 2 or self.kind not in ("number", "boolean") or not data.shape[1]:
                raise DataError(f"{name} must be one column, or a matrix of numbers.")
            self.kind = "number"

    def __len__(self) -> int:
        return len(self.data)

    def __reduce__(self) -> tuple[object, ...]:
        return Variable.restored, (self.name, self.kind, self.data, self.period)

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
    def factorized(self) -> tuple[Codes, pd.Index]:
        """Each row's code, -1 where missing, and the values that the codes stand for."""
        if isinstance(self.data, pd.Categorical):
            refuse_mixed_types(self.name, self.data.categories)
            return self.data.codes, self.data.categories
        if self.data.ndim > 1:
            raise DataError(f"{self.name} has several columns, so it cannot be categorical.")
        if self._short_text:
            return self._short_text[0], pd.Index(self._short_text[1], dtype=self.data.dtype)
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
        refuse_mixed_types(self.name, labels)
        return codes.astype(narrowest(len(distinct))), labels

    @cached_property
    def _short_text(self) -> tuple[Codes, list[str]] | None:
        """The codes and values of a short column of text, which a dict finds faster than pandas."""
        items = conversion.as_list(self.data) if self.is_text and len(self) <= _SHORT else []
        if set(map(type, items)) != {str}:
            return None
        position = {text: code for code, text in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(position.get, items), narrowest(len(position)), len(items))
        return codes, list(position)

    @property
    def codes(self) -> Codes:
        """The codes of `factorized`."""
        return (self._short_text or self.factorized)[0]

    @property
    def labels(self) -> list[Any]:
        """The values of `factorized`, as a list."""
        return self._short_text[1] if self._short_text else self.factorized[1].tolist()

    @cached_property
    def not_finite(self) -> Ints:
        """The positions of rows that are missing or infinite."""
        is_whole = isinstance(self.data, np.ndarray) and self.data.dtype.kind in "iub"
        if self.kind == "label":
            finite = self.codes >= 0
        elif is_whole or (self.first_checksum is not None and self.first_checksum.dtype == float):
            return NOWHERE
        else:
            finite = np.isfinite(self.uncopied)
        if np.count_nonzero(finite) == finite.size:
            return NOWHERE
        return np.flatnonzero(~(finite if finite.ndim == 1 else finite.all(axis=1)))

    @property
    def missing(self) -> Ints:
        """The positions of rows that are missing."""
        has_gaps = len(self.not_finite) > 0
        return self._not_a_number if has_gaps and self.kind == "number" else self.not_finite

    @cached_property
    def _not_a_number(self) -> Ints:
        absent = np.isnan(self.uncopied[self.not_finite])
        return self.not_finite.compress(absent if absent.ndim == 1 else absent.any(axis=1))

    def without_rows(self) -> "Variable":
        """Return a variable of the same kind and dtype, with no rows."""
        return Variable.restored(self.name, self.kind, self.data[:0].copy(), self.period)

    @classmethod
    def restored(cls, name: str, kind: Kind, data: Values, period: str | None = None) -> "Variable":
        """Return a variable whose kind is known, even where no value shows it."""
        variable = object.__new__(cls)
        variable.name, variable.kind, variable.data, variable.period = name, kind, data, period
        return variable

    def take(self, positions: Ints) -> "Variable":
        """Return some of the rows."""
        return Variable.restored(self.name, self.kind, self.data[positions], self.period)


def checksum(values: NDArray[Any]) -> NDArray[Any]:
    """Return a weighted sum of each 1,001 values, which an edit or a shuffle would change.

    The sums are floats if the values are finite floats, and otherwise sums of their bits. So they
    cost no more than the search for missing values, which they replace.
    """
    end = len(values) - len(values) % len(_CHECKSUM_WEIGHTS)
    blocks = values[:end].reshape(-1, 1, len(_CHECKSUM_WEIGHTS))
    if values.dtype == float and np.isfinite(blocks[:8]).all():  # gaps usually show early
        with np.errstate(all="ignore"):
            sums = np.append(blocks @ _CHECKSUM_WEIGHTS, values[end:])
        if np.isfinite(sums).all():
            return sums
    bits, odd_weights = f"u{values.itemsize}", _CHECKSUM_WEIGHTS.view(np.uint64) | np.uint64(1)
    return np.append(np.einsum("ijk,k->i", blocks.view(bits), odd_weights), values[end:].view(bits))


def refuse_mixed_types(name: str, labels: pd.Index) -> None:
    """Refuse labels among which one value stands both as text and not, as 1 and "1" do."""
    if labels.dtype != object or not infer_dtype(labels).startswith("mixed"):
        return
    is_text = np.array([isinstance(label, str) for label in labels])
    texts, others = labels[is_text], labels[~is_text]
    as_numbers = pd.to_numeric(texts.to_series(), errors="coerce")
    twins = texts.isin(others.map(str)) | as_numbers.isin(others).to_numpy()
    if twins.any():
        raise DataError(
            f"{name} holds the same labels both as text and not ({listing(texts[twins], most=3)}), "
            "as when two files are joined. Give them one type, with pd.to_numeric or .astype(str)."
        )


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
