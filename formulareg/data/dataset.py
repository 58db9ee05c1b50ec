"""The user's data, read one column at a time, whichever library holds it.

This is also where a fit is kept apart from the user's later edits. A column that is read is copied,
and a small frame is copied whole. The exception is a long NumPy array in a pandas 3 frame, a Polars
frame or an Arrow table, whose copy would take as long as the fit. No edit to the frame reaches such
an array, but the user may hold the array itself, so its checksum is taken, and tested before a
later call reads the rows.
"""

import copy
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.conversion import as_list, column_names, hashable, is_arrow
from formulareg.data.grouping import grouped_by, interaction
from formulareg.data.partitions import is_dask, is_lazy
from formulareg.data.variable import LONG, Values, Variable, checksum, values_of
from formulareg.errors import DataError, did_you_mean, listing
from formulareg.linalg.arrays import Ints

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
# The most values that are copied though unread, with copy-on-write and without. A column
# costs as much again as `_COLUMN_COST` values.
_FEW_VALUES, _MOST_VALUES, _COLUMN_COST = 100_000, 10_000_000, 1000
_NARROW = (
    40  # the most columns of a row-major matrix that is checked whole, rather than copied from
)
GIVEN_WEIGHTS = "the weights given"  # the name of weights that are no column of the data
MOST_LISTED = 20  # a longer list is taken for values, not for columns


class Dataset:
    """A pandas or Polars frame, an Arrow table or a dict. Columns are named by their text.

    A name may also be that of a level of the index, or ``"a:b"`` for two columns crossed. With
    `frozen`, the data will not change while they are in use, so no column is copied. With `copied`,
    every column that is read is.
    """

    index: pd.Index
    may_have_changed = False  # whether the user has had control since the checksums were tested

    def __init__(self, data: Any, *, frozen: bool = False, copied: bool = False) -> None:
        if isinstance(data, pd.Series):  # one row, as from frame.loc[label]
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, np.ndarray) and data.dtype.names:
            data = pd.DataFrame({name: hashable(data[name]) for name in data.dtype.names})
        if isinstance(data, pd.DataFrame):
            labels, self.index = as_list(data.columns.to_flat_index().array), data.index.view()
            self._copies_on_write = _COPY_ON_WRITE
            if frozen or len(labels) * (len(self.index) + _COLUMN_COST) > _FEW_VALUES:
                data = data.copy(deep=False)
            else:  # it is quickest to copy all of a small frame at once
                data = [column.copy() for column in map(_column_reader(data), range(len(labels)))]
                frozen = True
        elif isinstance(data, Mapping):
            data = {k: pd.Series(v) if isinstance(v, dict) else v for k, v in data.items()}
            labels, self.index, self._copies_on_write = list(data), _index_of(data), False
        elif is_arrow(data) and hasattr(data, "columns"):
            data, self._copies_on_write = copy.copy(data), True
            labels, self.index = column_names(data), pd.RangeIndex(len(data))
        elif is_dask(data):
            raise DataError("This needs the rows in memory, not on Dask. Call .compute() first.")
        else:
            remedy = "Call .collect() first" if hasattr(data, "collect") else "Pass a DataFrame"
            raise DataError(
                f"The data cannot be a {type(data).__name__}. {remedy}: a pandas or Polars frame, "
                "an Arrow table and a dict of columns all work."
            )
        self._data, self._frozen, self._copied = data, frozen, copied
        self.names = list(map(str, labels))
        self._labels = labels
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._levels = {str(n): i for i, n in enumerate(self.index.names) if n is not None}
        self._read: dict[str, Variable] = {}
        self._copies: dict[str, Any] = {}
        self._checksums: dict[int, Any] = {}
        self._rows_of: tuple[Dataset, Ints] | None = None
        self.uncovered: dict[str, Ints] = {}  # by option, the rows that its Series has no label for

    @classmethod
    def of(cls, variables: Mapping[str, Variable], index: pd.Index) -> "Dataset":
        """Make a dataset of columns that have been read already."""
        dataset = cls(dict.fromkeys(variables))
        dataset.index, dataset._read = index, dict(variables)
        return dataset

    def take(self, rows: Ints) -> "Dataset":
        """Return some of the rows, whose columns are read only when they are asked for."""
        part = copy.copy(self)
        part.index, part._read, part._rows_of = self.index[rows], {}, (self, rows)
        return part

    def __contains__(self, name: str) -> bool:
        if name in self._positions or name in self._levels:
            return True
        return isinstance(name, str) and ":" in name and all(map(self.__contains__, crossing(name)))

    def __getitem__(self, name: str) -> Variable:
        if name not in self._read:
            self._read[name] = self._variable(name)
        return self._read[name]

    def _variable(self, name: str) -> Variable:
        if name not in self:
            absent = [part for part in crossing(name) if part not in self]
            raise DataError(self.absent(absent[0] if len(absent) == 1 else name))
        if self._rows_of:
            whole, rows = self._rows_of
            return whole[name].take(rows)
        if name not in self._positions:
            if name in self._levels:
                level = self.index.get_level_values(self._levels[name])
                return Variable(name, values_of(level).copy())
            return interaction(name, [self[part] for part in crossing(name)])
        if len(self._positions) < len(self.names) and self.names.count(name) > 1:
            raise DataError(
                f"The data have {self.names.count(name)} columns named {name!r}. Rename or drop "
                "all but one."
            )
        column = self._copies[name] if name in self._copies else self._column(name)
        if not isinstance(self._data, dict):
            return self._guarded(name, values_of(column))
        if not pd.api.types.is_list_like(column):
            column = [column] * len(self.index)
        return Variable(name, self.aligned(column, f"The column {name!r}"))

    def _column(self, name: str) -> Any:
        position = self._positions[name]
        if isinstance(self._data, pd.DataFrame):
            return _column_reader(self._data)(position)
        return self._data[position if isinstance(self._data, list) else self._labels[position]]

    def _guarded(self, name: str, values: Any) -> Variable:
        """Make a variable that the user's edits cannot change unnoticed."""
        if self._frozen:
            return Variable(name, values)
        is_plain = type(values) is np.ndarray and values.dtype.kind in "fiubMm"
        is_long = is_plain and len(values) >= LONG and values.itemsize <= 8
        if self._copied or not (self._copies_on_write and is_long) or _holder(values) is None:
            return Variable(name, values.copy())
        variable = Variable(name, values)
        variable.first_checksum = _checksum_of_holder(variable.data, self._checksums)
        return variable

    def check_unchanged(self) -> None:
        """Refuse if the user has written to a column that was not copied."""
        now: dict[int, Any] = {}
        for variable in list(self._read.values()) if self.may_have_changed else ():
            first = variable.first_checksum
            if first is not None and not np.array_equal(
                first, _checksum_of_holder(variable.data, now)
            ):
                raise DataError(
                    f"The array that holds {variable.name} has been changed since the fit, and "
                    "this needs the fitted rows. Fit again; to keep a model while you reuse the "
                    "array, fit it to data.copy()."
                )
        self.may_have_changed = False

    def keep_unread_columns(self) -> None:
        """Keep the other columns as they are now, since a later call may name one as clusters.

        If they are too many to copy, they are left to copy-on-write, or else forgotten.
        """
        if self._frozen or is_arrow(self._data):
            return
        unread = self._positions.keys() - self._read.keys()
        most = _FEW_VALUES if self._copies_on_write else _MOST_VALUES
        if len(unread) * (len(self.index) + _COLUMN_COST) > most:
            for name in () if self._copies_on_write else unread:
                del self._positions[name]
        else:
            for name in unread:
                column = self._column(name)
                self._copies[name] = column.copy() if hasattr(column, "copy") else copy.copy(column)

    def absent(self, name: str) -> str:
        """Say that a column is absent, and what may have been meant."""
        if name in self.names:
            return (
                f"The model did not keep the column {name!r}: the data were too large to copy, and "
                f"may have been edited since. Pass the column itself, as data[{name!r}]."
            )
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
        if isinstance(given, pd.Grouper):
            key = vars(given)["key"]
            return grouped_by(given, None if key is None else self[str(key)], self.index)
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
        several: list[Any]
        if is_arrow(given) and hasattr(given, "columns"):
            several = [given[name] for name in column_names(given)]
        elif isinstance(given, pd.DataFrame):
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
            return all(
                isinstance(one, Variable | pd.Grouper) or np.ndim(one) or one in self
                for one in given
            )
        return len(given) <= MOST_LISTED


def _column_reader(frame: pd.DataFrame) -> Callable[[int], Any]:
    """Return a function that gives the column at a position."""
    # Making a Series of each column would be a tenth of a small fit's time. pandas has long had
    # this shortcut, but has not promised to keep it.
    return getattr(frame, "_get_column_array", lambda position: frame.iloc[:, position])


def _holder(values: Any) -> Any:
    """Return a column, or the narrow matrix through which it runs; None if neither is compact."""
    if values.flags.c_contiguous:
        return values
    matrix = values.base
    is_alike = type(matrix) is np.ndarray and matrix.dtype == values.dtype
    is_narrow = is_alike and matrix.flags.c_contiguous and matrix.size <= _NARROW * len(values)
    return matrix if is_narrow else None


def _checksum_of_holder(values: Any, known: dict[int, Any]) -> Any:
    """Return the checksum of a column's `_holder`, which its neighbours may have found."""
    holder = _holder(values)
    if id(holder) not in known:
        known[id(holder)] = checksum(holder.ravel())
    return known[id(holder)]


def crossing(name: str) -> list[str]:
    """Return the names of the columns that ``"a:b"`` crosses."""
    return [part.strip() for part in name.split(":")]


def _index_of(columns: dict[Any, Any]) -> pd.Index:
    if any(map(is_lazy, columns.values())):
        raise DataError("A dict cannot hold Dask columns. Pass their Dask frame.")
    vectors = [values for values in columns.values() if pd.api.types.is_list_like(values)]
    longest = max(vectors, key=lambda v: (len(v), isinstance(v, pd.Series)), default=[None])
    return longest.index if isinstance(longest, pd.Series) else pd.RangeIndex(len(longest))
