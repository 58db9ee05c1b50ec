"""Write any value that a model holds as plain data, and read it back.

Plain data is None, booleans, numbers, text, bytes, lists, tuples and dicts, and so depends on no
version of NumPy or pandas. Every tuple is ``(tag, *parts)``; a record's one part is a dict by key.
A slice of a frame still carries the labels of the whole, which are left out.
"""

import importlib
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, values_of
from formulareg.design.sample import Design
from formulareg.fitting.dask_rows import Partitions
from formulareg.fitting.fit import Fit
from formulareg.fitting.groups import Groups
from formulareg.formula.curve import CurveFormula, parse_curve
from formulareg.formula.names import NotStored
from formulareg.formula.parse import Formula, parse
from formulareg.storage.schema import RECORDS, build, needed_categories, newer_release

_TAGS = {record.kind: tag for tag, record in RECORDS.items()}
_DEFINE_AGAIN = "could not be stored. Define it again, under the same name, before this call"


@dataclass(frozen=True, repr=False)
class Unavailable(NotStored):
    """Stands for an object that could not be pickled, or unpickled here. Levels stay distinct.

    Its `content` is its pickle, a module's name, or else a number that it shares with its equals.
    """

    content: bytes | str | int
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.text}, whose class was not available when the model was loaded>"


class Writer:
    """Writes the values of one model. What is met twice is stored once."""

    def __init__(self) -> None:
        self._written: dict[object, tuple[object, Any]] = {}  # holding a value keeps its id unique
        self._categories: dict[str, pd.Index] = {}
        self._unpicklable: dict[object, int] = {}

    def write(self, value: Any) -> Any:
        """Return a value as plain data."""
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if id(value) not in self._written:
            self._written[id(value)] = value, self._plain(value)
        return self._written[id(value)][1]

    def _tagged(self, tag: str, *parts: object) -> tuple[Any, ...]:
        return (tag, *map(self.write, parts))

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Fit):
            self._categories = needed_categories(value.design, value.rows_in_memory)
        elif isinstance(value, Groups):
            self._categories = needed_categories(value.sample.design, value.sample)
        if tag := _TAGS.get(type(value)):
            attributes = RECORDS[tag].attributes.items()
            return tag, {key: self.write(getattr(value, name)) for key, name in attributes}
        if isinstance(value, Partitions):
            return "no rows", {}
        if type(value) is list:
            return [self.write(item) for item in value]
        if type(value) is tuple:
            return self._tagged("tuple", *value)
        if isinstance(value, dict):
            return self._tagged("dict", list(value), list(value.values()))
        if isinstance(value, CurveFormula):
            return self._tagged("curve", value.text, value.data_names)
        if isinstance(value, Formula):
            return self._tagged("formula", value.text, value.dot, value.dotted)
        if isinstance(value, Variable):
            return self._from_variable(value)
        if isinstance(value, np.ndarray | np.generic):
            return self._from_numpy(value)
        return self._from_pandas(value) or self._from_object(value)

    def _from_variable(self, variable: Variable) -> Any:
        name, data = variable.name, variable.data
        if variable.is_text:
            return self._tagged("text", name, *variable.factorized)
        if isinstance(data, pd.Categorical):
            keep = data.categories.isin(self._categories.get(name, []))
            keep[data.codes[data.codes >= 0]] = True
            data = data.set_categories(data.categories[keep])
        return self._tagged("variable", name, variable.kind, data, variable.period)

    def _from_numpy(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self._tagged("scalar", np.asarray(value))
        if value.dtype == object:
            return self._tagged("objects", value.shape, value.ravel().tolist())
        # A plain column's encoded values are a view of the column itself.
        flat = value.squeeze()
        key = flat.ctypes.data, flat.shape, flat.strides, flat.dtype.str
        if key not in self._written:
            self._written[key] = value, value.tobytes()
        return "array", value.dtype.str, list(value.shape), self._written[key][1]

    def _from_pandas(self, value: Any) -> Any:
        if isinstance(value, pd.RangeIndex):
            return self._tagged("range", value.start, value.stop, value.step, value.name)
        if isinstance(value, pd.MultiIndex):
            value = value.remove_unused_levels()
            return self._tagged("multi", list(value.levels), list(value.codes), list(value.names))
        if isinstance(value, pd.CategoricalIndex):
            value = value.remove_unused_categories()
        if isinstance(value, pd.Index):
            return self._tagged("index", values_of(value), value.name)
        if isinstance(value, pd.Series):
            return self._tagged("series", values_of(value), value.index)
        if isinstance(value, pd.Categorical):
            return self._tagged("categorical", value.codes, value.categories, value.ordered)
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return self._from_extension(value)
        if isinstance(value, pd.Timestamp):
            return self._tagged("timestamp", value.asm8, _zone(value))
        if isinstance(value, pd.Timedelta):
            return self._tagged("timedelta", value.asm8)
        if isinstance(value, pd.Interval):
            return self._tagged("interval", value.left, value.right, value.closed)
        if isinstance(value, pd.Period):
            return self._tagged("period", value.ordinal, value.freqstr)
        return None

    def _from_extension(self, value: Any) -> Any:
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

    def _from_object(self, value: object) -> Any:
        """Store something of the caller's so that the model opens even where it does not."""
        if isinstance(value, ModuleType):
            return "object", value.__name__, value.__name__
        if isinstance(value, Unavailable):
            return "object", value.content, value.text
        may_be_label = isinstance(value, Hashable) and not callable(value)
        text = str(value) if may_be_label else type(value).__name__
        try:
            return "object", pickle.dumps(value), text
        except MemoryError:
            raise
        except Exception:
            key = id(value)
            with suppress(TypeError):
                key = self._unpicklable.setdefault(value, key)
            return "object", key, text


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


def _object(content: bytes | str | int, text: str) -> object:
    """Unpickle an object, or import a module by its name, if that can be done here."""
    with suppress(Exception):
        if isinstance(content, bytes):
            return pickle.loads(content)
        if isinstance(content, str):
            return importlib.import_module(content)
    return Unavailable(_DEFINE_AGAIN, content, text)


def _whole_or_unavailable(constant: object) -> object:
    """Regard a container as unavailable if something in it is, so that it is asked for again."""
    items = list(constant.values()) if isinstance(constant, dict) else constant
    if isinstance(items, list | tuple) and any(
        isinstance(_whole_or_unavailable(item), NotStored) for item in items
    ):
        return NotStored(_DEFINE_AGAIN)
    return constant


_READERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "formula": parse,
    "curve": parse_curve,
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
    "object": _object,
}


def read(stored: Any, known: dict[int, Any]) -> Any:
    """Rebuild a value from plain data. What was stored once is read once, and then `known`."""
    if isinstance(stored, list):
        return [read(item, known) for item in stored]
    if isinstance(stored, dict):
        return {key: read(item, known) for key, item in stored.items()}
    if not isinstance(stored, tuple):
        return stored
    if id(stored) not in known:
        tag = stored[0]
        if tag not in RECORDS and tag not in _READERS:
            raise newer_release(repr(tag))
        parts = [read(part, known) for part in stored[1:]]
        value = build(tag, *parts) if tag in RECORDS else _READERS[tag](*parts)
        if isinstance(value, Design):
            constants = {name: _whole_or_unavailable(c) for name, c in value.constants.items()}
            value = replace(value, constants=constants)
        known[id(stored)] = value
    return known[id(stored)]
