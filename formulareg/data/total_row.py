"""Notice a row of totals among the observations, as a spreadsheet leaves at the foot of a table."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulareg.data.dataset import Dataset
from formulareg.data.variable import LONG, Variable
from formulareg.errors import DataError, listing, warn
from formulareg.linalg.arrays import Floats, Ints

_NAMES_A_TOTAL = re.compile(r"\W*(?:(?:grand )?totals?|sum|all)\W*", re.IGNORECASE)
_ROUNDING = 1e-3  # a total of numbers that were rounded afterwards is off by about this share
# The fewest other values whose sum is seldom met by chance: in several columns, and in one.
_FEWEST_IN_SEVERAL, _FEWEST_IN_ONE = 4, 12


def check_total_row(table: Dataset, columns: Sequence[Variable], used: Ints | None) -> None:
    """Refuse a row that is the sum of the others in every numeric column, or is named a total.

    `columns` start with the response. If only some of them add up, give a warning instead.
    """
    numbers = [c for c in columns if c.kind == "number" and c.data.ndim == 1]
    row = _suspect(numbers[0].uncopied) if numbers and numbers[0] is columns[0] else None
    if row is None or (used is not None and row not in used):
        return
    summed = [c.name for c in numbers if _is_total(c.numbers, row, _ROUNDING)]
    response, label = numbers[0].numbers, table.index[row : row + 1].tolist()[0]
    others = np.count_nonzero(np.nan_to_num(response)) - 1
    first_column = table.names[0] if table.names.count(table.names[0]) == 1 else ""
    labels = [label, *(c.data[row] for c in columns if c.kind == "label")]
    if first_column in table:
        labels.append(table[first_column].data[row])
    is_named = any(isinstance(text, str) and _NAMES_A_TOTAL.fullmatch(text) for text in labels)
    drop = f"drop(index={label!r})"
    if not table.index.is_unique:
        drop = f"reset_index().drop(index={row})"
    message = (
        f"The row at index {label!r} is the sum of all the others in {listing(summed, quote=False)}"
        f", so it seems to hold totals, not an observation. Leave it out with data.{drop}."
    )
    is_in_all = len(summed) == len(numbers) > 1 and others >= _FEWEST_IN_SEVERAL
    if is_named or (is_in_all and not all(_may_be_chance(c.numbers, row, 0) for c in numbers)):
        raise DataError(message)
    if (
        others >= _FEWEST_IN_ONE
        and _is_total(response, row, 1e-9)
        and not _may_be_chance(response, row, 2)
    ):
        warn(message)


def _suspect(values: NDArray[Any]) -> int | None:
    """Return the first, the last or the greatest value's row, if it is the sum of the others."""
    if len(values) >= LONG:
        # Spare a pass over a long column, unless a value at one end stands out as a total would.
        typical = np.fmax.reduce(np.abs(values[1 : -1 : len(values) // 100], dtype=float))
        if not (np.abs(values[[0, -1]], dtype=float) > 3 * typical).any():
            return None
    with np.errstate(all="ignore"):
        if not math.isfinite(total := float(np.add.reduce(values, dtype=float))):
            values = np.where(np.isfinite(values), values, 0)
            total = float(values.sum(dtype=float))
    for row in (len(values) - 1, 0, int(values.argmax())):
        if abs(total - 2 * float(values[row])) < _ROUNDING * abs(float(values[row])):
            return row
    return None


def _may_be_chance(values: Floats, row: int, decimals: int) -> bool:
    """Tell whether the other values could well add up to this one by chance.

    They could if they are small, have at most these decimals, and have both signs, so that their
    sum is much like one of them.
    """
    others = np.nan_to_num(np.delete(values, row))
    largest = np.abs(others).max()
    is_like_others = others.min() < 0 < others.max() and abs(values[row]) <= 3 * largest
    return is_like_others and largest < 100 and np.allclose(others, others.round(decimals))


def _is_total(values: Floats, row: int, tolerance: float) -> bool:
    with np.errstate(all="ignore"):
        return bool(abs(np.nansum(values) - 2 * values[row]) < tolerance * abs(values[row]))
