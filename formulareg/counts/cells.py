"""The check that cells hold counts."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.errors import DataError, plural
from formulareg.linalg.arrays import Floats, Ints, Mask

MAX_TOTAL = 2**53  # past this, floats skip whole numbers


def as_numbers(cells: NDArray[np.generic], place: Callable[[int], str], remedy: str) -> Floats:
    """Return cells as finite, non-negative floats. `place` words a flat position for a message."""
    if cells.dtype.kind not in "iuf":
        cells = cells.astype(object)
        is_number = np.vectorize(_is_number, otypes=[bool])(cells)
        _refuse(~is_number & ~pd.isna(cells), cells, place, "is not a number", remedy)
    zeros = "If it was never seen, fill in a zero with fillna(0)."
    _refuse(pd.isna(cells), cells, place, "is missing", zeros)
    numbers = cells.astype(float)
    impossible = (numbers < 0) | np.isinf(numbers)
    _refuse(impossible, cells, place, "is negative or infinite", remedy)
    return numbers


def as_counts(cells: NDArray[np.generic], place: Callable[[int], str], remedy: str) -> Ints:
    """Return cells as whole numbers, or refuse the first that is not a count."""
    if cells.dtype.kind not in "iu" or cells.min(initial=0) < 0:
        numbers = as_numbers(cells, place, remedy)
        whole = np.rint(numbers)
        _refuse(
            np.abs(numbers - whole) > 1e-9 + 1e-13 * whole,
            numbers,
            place,
            "is not a whole number",
            "The test needs the counts themselves: not shares (normalize=), percentages, means "
            f"or weighted totals. {remedy}",
        )
        cells = whole
    if cells.sum(dtype=float) > MAX_TOTAL:
        raise DataError(f"The counts add up to more than {MAX_TOTAL:,}, which is the limit.")
    return np.array(cells, dtype=np.intp, order="C")


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _refuse(
    bad: Mask, cells: NDArray[np.generic], place: Callable[[int], str], fault: str, remedy: str
) -> None:
    if bad.any():
        first, others = int(np.argmax(bad)), np.count_nonzero(bad) - 1
        more = f", like {plural(int(others), 'other')}" if others else ""
        raise DataError(f"{place(first)} ({cells.item(first)!r}) {fault}{more}. {remedy}")
