"""The user's data, read one column at a time, whichever library holds it.

A `Dataset` reads the columns of a frame by name. `as_series`, `paired_columns` and `levels_of` read
columns that are passed on their own.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.partitions import is_dask, is_lazy
from formulareg.data.variable import Values, Variable, from_arrow, is_arrow, values_of
from formulareg.errors import DataError, did_you_mean, listing, plural
from formulareg.linalg.arrays import Codes, Ints

# Under copy-on-write a shallow copy is enough to keep a fit safe from later edits to the frame.
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
GIVEN_WEIGHTS = "the weights given"  # the name of weights that are no column of the data
MOST_LISTED = 20  # a longer list is taken for values, not for columns


class Dataset:
    """A pandas or Polars frame, an Arrow table or a dict. Columns are named by their text.

    With `frozen`, the data will not change while they are in use, so no column is copied.
    """

    index: pd.Index

    def __init__(self, data: Any, *, frozen: bool = False) -> None:
        self._safe = frozen or _COPY_ON_WRITE
        if isinstance(data, pd.Series):  # one row, as from frame.loc[label]
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, np.ndarray) and data.dtype.names:
            data = pd.DataFrame(data)
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)
            labels, self.index = data.columns.tolist(), data.index
        elif isinstance(data, Mapping):
            data = {k: pd.Series(v) if isinstance(v, dict) else v for k, v in data.items()}
            labels, self.index = list(data), _index_of(data)
        elif is_arrow(data) and hasattr(data, "columns"):
            labels = getattr(data, "column_names", None) or data.columns
            self.index = pd.RangeIndex(len(data))
        elif is_dask(data):
            raise DataError("This needs the rows in memory, not on Dask. Call .compute() first.")
        else:
            remedy = "Call .collect() first" if hasattr(data, "collect") else "Pass a DataFrame"
            raise DataError(
                f"The data cannot be a {type(data).__name__}. {remedy}: a pandas or Polars frame, "
                "an Arrow table and a dict of columns all work."
            )
        self._data = data
        self.names = list(map(str, labels))
        self._labels = labels
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._read: dict[str, Variable] = {}
        self.uncovered: dict[str, Ints] = {}  # by option, the rows that its Series has no label for

    @classmethod
    def of(cls, variables: Mapping[str, Variable], index: pd.Index) -> "Dataset":
        """Make a dataset of columns that have been read already."""
        dataset = cls(dict.fromkeys(variables))
        dataset.index, dataset._read = index, dict(variables)
        return dataset

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def __getitem__(self, name: str) -> Variable:
        if name not in self._read:
            if name not in self._positions:
                raise DataError(self.absent(name))
            if len(self._positions) < len(self.names) and self.names.count(name) > 1:
                raise DataError(
                    f"The data have {self.names.count(name)} columns named {name!r}. Rename or "
                    "drop all but one."
                )
            self._read[name] = Variable(name, self._values(name))
        return self._read[name]

    def _values(self, name: str) -> Values:
        if isinstance(self._data, pd.DataFrame):
            values = _column_values(self._data, self._positions[name])
            return values if self._safe else values.copy()
        column = self._data[self._labels[self._positions[name]]]
        if isinstance(self._data, dict):
            if not pd.api.types.is_list_like(column):
                column = [column] * len(self.index)
            return self.aligned(column, f"The column {name!r}")
        return values_of(column)

    def absent(self, name: str) -> str:
        """Say that a column is absent, and what may have been meant."""
        if name in map(str, self.index.names) and name != "None":
            return f"{name!r} is in the data's index, not a column. Call reset_index() first."
        advice = did_you_mean(name, self.names) or f" They have {listing(self.names, most=8)}."
        if len(self.names) == 1 and len(re.split(r"[;,\t|]", self.names[0])) > 1:
            advice = f" Their only column is {self.names[0]!r}: read the file with the right sep=."
        elif any(known.startswith("Unnamed: 1") for known in self.names):
            advice += " If the file has lines above its header, read it with skiprows=."
        elif name in map(str.strip, self.names):
            advice += " To remove the spaces, use frame.rename(columns=str.strip)."
        return f"The data have no column {name!r}.{advice}"

    def aligned(self, values: Any, what: str) -> Values:
        """Return a copy of one value for each row: a Series by its index, else by position."""
        if is_lazy(values):
            raise DataError(f"{what} is on Dask, but the data are in memory. Call its .compute().")
        if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(self.index):
            if not (values.index.is_unique and self.index.isin(values.index).all()):
                raise DataError(
                    f"{what} is matched to the data by index, but its index has repeated labels "
                    "or lacks some of the data's. To match by position, pass its .to_numpy()."
                )
            values = values.reindex(self.index)
        result = values_of(values)
        if result.shape[:1] != self.index.shape:
            length = len(result) if result.ndim else 1
            raise DataError(
                f"{what} has length {length:,}, but the data have {len(self.index):,} rows. Give "
                "one value for each row."
            )
        return result.copy()

    def variable(self, given: Any, option: str) -> Variable:
        """Read an option that is a column's name, a Series or an array."""
        if isinstance(given, Variable):
            return given
        if not pd.api.types.is_list_like(given):
            return self[str(given)]
        if option in ("weights", "groups") and self._covers_part(given):
            self.uncovered[option] = np.flatnonzero(~self.index.isin(given.index))
            given = given.reindex(self.index)
        values = self.aligned(given, f"{option}=")
        if values.ndim > 1:
            if values.shape[1] > 1:
                raise DataError(f"{option}= must be one column; got {values.shape[1]}.")
            values = values.ravel()
        name = getattr(given, "name", None)
        if not isinstance(name, str):
            return Variable(f"the {option} given", values)
        # A Series keeps its name through arithmetic, so it may not be the column of that name.
        if name not in self:
            return Variable(name, values)
        same = pd.Series(values).equals(pd.Series(self[name].data))
        return self[name] if same else Variable(f"derived from {name}", values)

    def _covers_part(self, given: Any) -> bool:
        """Tell whether a Series is of some of the rows, as an earlier fit's residuals are."""
        is_shorter = isinstance(given, pd.Series) and len(given) < len(self.index)
        return is_shorter and given.index.is_unique and bool(given.index.isin(self.index).all())

    def weights(self, given: Any) -> Variable | None:
        """Read the weights, which have a name of their own only if they are a column."""
        found = None if given is None else self.variable(given, "weights")
        if found is None or isinstance(given, Variable) or found.name in self:
            return found
        return Variable(GIVEN_WEIGHTS, found.data)

    def variables(self, given: Any, option: str) -> tuple[Variable, ...]:
        """Read an option that may also be None, or several columns."""
        if given is None:
            return ()
        if isinstance(given, pd.DataFrame):
            several = [given.iloc[:, i] for i in range(given.shape[1])]
        elif isinstance(given, np.ndarray) and given.ndim == 2:
            several = list(given.T)
        elif isinstance(given, set):
            several = sorted(given, key=str)
        elif isinstance(given, list | tuple | pd.Index) and self._lists_columns(given):
            several = list(given)
        else:
            several = [given]
        found: dict[str, Variable] = {}
        for number, one in enumerate(several, start=1):
            variable = self.variable(one, option)
            if found.get(variable.name, variable) is not variable:
                variable = Variable(f"{variable.name} ({number})", variable.data)
            found[variable.name] = variable
        return tuple(found.values())

    def _lists_columns(self, given: Collection[Any]) -> bool:
        """Tell a list of columns from a list with one label for each row."""
        if len(given) == len(self.index):
            return all(isinstance(one, Variable) or np.ndim(one) or one in self for one in given)
        return len(given) <= MOST_LISTED


def _column_values(frame: pd.DataFrame, position: int) -> Values:
    # Making a Series of each column would be a tenth of a small fit's time. pandas has long had
    # this shortcut, but has not promised to keep it.
    shortcut = getattr(frame, "_get_column_array", None)
    return values_of(shortcut(position) if shortcut else frame.iloc[:, position])


def _index_of(columns: dict[Any, Any]) -> pd.Index:
    if any(map(is_lazy, columns.values())):
        raise DataError("A dict cannot hold Dask columns. Pass their Dask frame.")
    vectors = [values for values in columns.values() if pd.api.types.is_list_like(values)]
    longest = max(vectors, key=lambda v: (len(v), isinstance(v, pd.Series)), default=[None])
    return longest.index if isinstance(longest, pd.Series) else pd.RangeIndex(len(longest))


def as_series(column: object) -> "pd.Series[Any]":
    """Return one column of observations as a Series, numbered from 0 if it had no index."""
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        return column.iloc[:, 0]
    if isinstance(column, pd.Series):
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
    return pd.Series(column, copy=False)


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
    codes, levels = Variable("A column", values_of(column), as_labels=True).cells
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Unused categories keep their place, unless they are the remains of a far larger frame.
        if len(levels) > 1000:
            codes, seen = column.factorize()
            levels = pd.Index(seen)
        levels = pd.CategoricalIndex(levels, dtype=column.dtype)
    return codes, levels.set_names([column.name])
