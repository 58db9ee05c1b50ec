"""Store a fit as plain data with a format number, so that later releases can open it.

The state holds only None, booleans, numbers, text, bytes, lists, tuples and dicts, and so depends
on no version of NumPy or pandas. Every tuple is ``(tag, *parts)``. The fields of the records below
are the format: changing one needs a new number and a migration in `from_state`.
"""

import dataclasses
import importlib
import pickle
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, values_of
from formulareg.design.columns import Columns, Term
from formulareg.design.factor import Factor
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.fitting.absorb import Absorption
from formulareg.fitting.dask_rows import Partitions
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.groups import Groups
from formulareg.fitting.least_squares import LeastSquaresFit as Fit
from formulareg.fitting.source import Detached, InMemory
from formulareg.formula.names import NotStored
from formulareg.formula.parse import Formula, parse
from formulareg.formula.polynomials import Recurrence
from formulareg.linalg.blocks import Subterm
from formulareg.linalg.coding import Coding
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.solver import Solution

FORMAT = 1

_RECORDS: tuple[type, ...] = (
    *(
        Fit,
        Absorption,
        Covariance,
        Solution,
        Doubled,
        RowCounts,
        Groups,
        InMemory,
        Detached,
        Sample,
    ),
    *(Design, Factor, Recurrence, NotStored, Columns, Term, Subterm, Coding),
)
_NOT_STORED = NotStored(
    "could not be stored. Define it again, under the same name, before this call"
)


def to_state(record: object) -> dict[str, Any]:
    """Turn a record into plain data."""
    return {"format": FORMAT, "content": _Packer().pack(record)}


def from_state(state: dict[str, Any]) -> Any:
    """Rebuild a record from plain data."""
    if state.get("format") != FORMAT:
        raise FormularegError(
            f"This model was stored in format {state.get('format')}, and this release of "
            f"formulareg reads format {FORMAT}. Upgrade formulareg to open it."
        )
    return _unpack(state["content"], {})


class _Packer:
    def __init__(self) -> None:
        # What is met twice is stored once. Holding the original keeps its address from reuse.
        self.seen: dict[object, tuple[object, Any]] = {}

    def pack(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if id(value) not in self.seen:
            self.seen[id(value)] = value, self._pack(value)
        return self.seen[id(value)][1]

    def _tagged(self, tag: str, *parts: object) -> tuple[Any, ...]:
        return (tag, *map(self.pack, parts))

    def _pack(self, value: Any) -> Any:
        if isinstance(value, Partitions):
            value = Detached()
        if type(value) in _RECORDS:
            names = getattr(value, "_fields", None) or [
                f.name for f in dataclasses.fields(value) if f.init
            ]
            if isinstance(value, Sample):
                value = dataclasses.replace(value, source=None)
            fields = {name: self.pack(getattr(value, name)) for name in names}
            return "record", type(value).__name__, fields
        if type(value) is list:
            return [self.pack(item) for item in value]
        if type(value) is tuple:
            return self._tagged("tuple", *value)
        if isinstance(value, dict):
            return self._tagged("dict", list(value), list(value.values()))
        if isinstance(value, Formula):
            return self._tagged("formula", value.text, value.dot)
        if isinstance(value, Variable):
            if value.is_text:
                return self._tagged("text", value.name, *value.cells)
            return self._tagged("variable", value.name, value.kind, value.data)
        if isinstance(value, np.ndarray | np.generic):
            return self._pack_numpy(value)
        return self._pack_pandas(value) or self._pack_other(value)

    def _pack_numpy(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self._tagged("scalar", np.asarray(value))
        if value.dtype == object:
            return self._tagged("objects", value.shape, value.ravel().tolist())
        # A plain column's encoded values are a view of the column itself.
        flat = value.squeeze()
        key = flat.ctypes.data, flat.shape, flat.strides, flat.dtype.str
        if key not in self.seen:
            self.seen[key] = value, value.tobytes()
        return "array", value.dtype.str, list(value.shape), self.seen[key][1]

    def _pack_pandas(self, value: Any) -> Any:
        if isinstance(value, pd.RangeIndex):
            return self._tagged("range", value.start, value.stop, value.step, value.name)
        if isinstance(value, pd.MultiIndex):
            return self._tagged("multi", list(value.levels), list(value.codes), list(value.names))
        if isinstance(value, pd.Index):
            return self._tagged("index", values_of(value), value.name)
        if isinstance(value, pd.Series):
            return self._tagged("series", values_of(value), value.index)
        if isinstance(value, pd.Categorical):
            return self._tagged("categorical", value.codes, value.categories, value.ordered)
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return self._pack_extension(value)
        if isinstance(value, pd.Timestamp):
            return self._tagged("timestamp", value.asm8, _zone(value))
        if isinstance(value, pd.Timedelta):
            return self._tagged("timedelta", value.asm8)
        if isinstance(value, pd.Interval):
            return self._tagged("interval", value.left, value.right, value.closed)
        if isinstance(value, pd.Period):
            return self._tagged("period", value.ordinal, value.freqstr)
        return None

    def _pack_extension(self, value: Any) -> Any:
        if value.dtype.kind in "Mm":
            times = Variable("", value).times
            zone = _zone(times)
            return self._tagged(
                "times", (times.tz_convert(None) if zone else times).to_numpy(), zone
            )
        if value.dtype.kind in "fiub":
            dtype = value.dtype.numpy_dtype
            filled = value.to_numpy(dtype=dtype, na_value=dtype.type(0).item())
            return self._tagged("masked", filled, np.asarray(value.isna()))
        return self._tagged("labels", value.to_numpy(dtype=object, na_value=None))

    def _pack_other(self, value: object) -> Any:
        """Store something of the caller's so that the model opens even where it does not."""
        if isinstance(value, ModuleType):
            return "module", value.__name__
        try:
            return "pickled", pickle.dumps(value)
        except Exception:
            return self.pack(_NOT_STORED)


def _zone(times: Any) -> object:
    """Return a time zone: by its name, where it has one."""
    zone = getattr(times, "tz", None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or zone


def _zoned(times: Any, zone: object) -> Any:
    if zone is None:
        return times
    return times.tz_localize("UTC").tz_convert("UTC" if isinstance(zone, NotStored) else zone)


def _masked(filled: Any, absent: Any) -> Any:
    values = pd.array(filled)
    values[absent] = pd.NA
    return values


def _objects(shape: tuple[int, ...], items: list[object]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _if_available(load: Callable[[Any], object]) -> Callable[[Any], object]:
    def attempt(stored: object) -> object:
        try:
            return load(stored)
        except Exception:
            return _NOT_STORED

    return attempt


_RENAMED = {
    "Tally": "RowCounts",
    "Strip": "Subterm",
    "Unkept": "NotStored",
    "tally": "row_counts",
    "strips": "subterms",
    "partners": "lower_order",
    "depth": "precision",
}


def _record(name: str, fields: dict[str, Any]) -> Any:
    record = {r.__name__: r for r in _RECORDS}[_RENAMED.get(name, name)]
    return record(**{_RENAMED.get(key, key): value for key, value in fields.items()})


_BUILDERS: dict[str, Callable[..., Any]] = {
    "record": _record,
    "tuple": lambda *items: items,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "formula": parse,
    "variable": Variable.restored,
    "text": lambda name, codes, labels: Variable.restored(
        name, "label", labels.astype(object).insert(len(labels), None).to_numpy()[codes]
    ),
    "scalar": lambda array: array[()],
    "objects": _objects,
    "array": lambda dtype, shape, content: np.frombuffer(content, dtype).reshape(shape),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "series": pd.Series,
    "categorical": pd.Categorical.from_codes,
    "timestamp": lambda instant, zone: _zoned(pd.Timestamp(instant), zone),
    "timedelta": pd.Timedelta,
    "interval": pd.Interval,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "times": lambda values, zone: values_of(_zoned(pd.Index(values), zone)),
    "masked": _masked,
    "labels": lambda labels: values_of(pd.Index(labels.tolist(), tupleize_cols=False)),
    "module": _if_available(importlib.import_module),
    "pickled": _if_available(pickle.loads),
}


def _unpack(stored: Any, built: dict[int, Any]) -> Any:
    if isinstance(stored, list):
        return [_unpack(item, built) for item in stored]
    if isinstance(stored, dict):
        return {name: _unpack(item, built) for name, item in stored.items()}
    if not isinstance(stored, tuple):
        return stored
    if id(stored) not in built:
        tag, *parts = stored
        built[id(stored)] = _BUILDERS[tag](*(_unpack(part, built) for part in parts))
    return built[id(stored)]
