"""Names for array types; weights that may be absent; and codes that number distinct values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Codes = NDArray[np.signedinteger[Any]]

EPSILON = 2.0**-52


def times_weights(values: Floats, weights: Floats | None) -> Floats:
    """Multiply by weights along the last axis. With no weights, the values are not copied."""
    return values if weights is None else values * weights


def times_root_weights(values: Floats, weights: Floats | None) -> Floats:
    """Multiply by the roots of any weights, which gives residuals one variance."""
    return values if weights is None else values * np.sqrt(weights)


def narrowest(count: int) -> np.dtype[Any]:
    """Return the smallest dtype that holds codes from -1 to `count`."""
    return np.min_scalar_type(-count - 1)


def compacted(codes: Codes, count: int) -> tuple[Codes, Ints]:
    """Renumber codes below `count` so that each occurs, and return the old number of each."""
    occurs = np.zeros(count, dtype=bool)
    occurs[codes] = True
    present = np.flatnonzero(occurs)
    dtype = narrowest(len(present))
    if len(present) == count:
        return codes.astype(dtype, copy=False), present
    return (np.cumsum(occurs) - 1).astype(dtype).take(codes), present


def sums_by_code(codes: Ints, values: Floats, count: int) -> Floats:
    """Sum values by code. `np.bincount` checks the codes, which slows some fits by a fifth."""
    sums = np.zeros(count)
    np.add.at(sums, codes, values)
    return sums


def group_means(values: Floats | float, groups: Ints, weights: Floats) -> Floats:
    """Return each group's weighted mean of a vector, or of each column of a matrix."""
    if np.ndim(values) == 2:
        return np.column_stack([group_means(one, groups, weights) for one in np.transpose(values)])
    if not groups.any():
        return np.array([np.sum(weights * values) / weights.sum()])
    return np.bincount(groups, weights * values) / np.bincount(groups, weights)


def rows_in_order(codes: Codes) -> Ints:
    """Return a stable argsort of codes from 0, by a quicker sort of (code, position) keys."""
    bits = len(codes).bit_length()
    keys = codes.astype(np.intp) << bits
    keys |= np.arange(len(codes))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys
