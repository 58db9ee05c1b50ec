"""Find missing and infinite values in a row-major array, in one pass for all its columns."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from formulareg.data.variable import Variable


def scan_interleaved(variables: Iterable[Variable]) -> None:
    """Find the irregular rows of columns that lie side by side in a row-major array.

    Going through such columns one after another would fetch the whole array once for each.
    """
    neighbours: dict[object, list[Variable]] = defaultdict(list)
    for variable in variables:
        base = getattr(variable.data, "base", None)
        if type(base) is np.ndarray and base.dtype == variable.data.dtype == float:
            neighbours[id(base), variable.data.strides].append(variable)
    for group in neighbours.values():
        group.sort(key=lambda variable: variable.data.ctypes.data)
        first, last = group[0].data, group[-1].data
        width = (last.ctypes.data - first.ctypes.data) // 8 + 1
        if first.ndim > 1 or not 1 < width <= min(first.strides[0] // 8, 8 * len(group)):
            continue
        rows = as_strided(first, (len(first), width), (*first.strides, 8), writeable=False)
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(rows @ np.ones(width)))
        found = ~np.isfinite(rows[suspects])
        for variable in group:
            column = (variable.data.ctypes.data - first.ctypes.data) // 8
            variable.irregular = suspects[found[:, column]]
