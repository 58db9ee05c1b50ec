"""The rank of several factors' dummies [D₁ D₂ …], which is the df that absorbing them takes.

A null vector is a set of effects that add up to 0 in every row. If two rows differ in one factor
alone, it gives their two levels the same effect, so those levels can be merged, at a gain of 1 in
rank. For two factors this ends in the connected components of Abowd, Creecy and Kramarz (2002).
Three or more can be collinear in other ways too, as age, period and cohort are, so what is left of
them is factored by Cholesky's method with pivoting.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from formulareg.linalg.arrays import Codes, Ints
from formulareg.linalg.demean import SchurComplement

MOST_FACTORED_LEVELS = 3000  # beyond those of the largest factor
_SMALLEST_PIVOT = 1e-11


def rank_of_dummies(factors: Sequence[Codes]) -> tuple[int, bool]:
    """Return the rank, and whether it is only an upper bound. Every level must occur."""
    left, rank = sorted(factors, key=_size), 0
    unchanged = 0
    while len(left) > 1 and unchanged < len(left):
        codes, *others = left
        merged = _merged_levels(codes, others)
        gain = len(merged) - _size(merged)
        rank += gain
        # A factor that is constant within the levels of another adds nothing to their span.
        if len(others) == 1 or not merged.any() or any(nested(o, merged[codes]) for o in others):
            left, unchanged = others, 0
        else:
            left, unchanged = [*others, merged[codes]], 1 if gain else unchanged + 1
    if len(left) == 1:
        return rank + _size(left[0]), False
    left.sort(key=_size, reverse=True)
    if (rest := _rank_beyond_first(left)) is not None:
        return rank + _size(left[0]) + rest, False
    for j, codes in enumerate(left):
        shared = (_size(_merged_levels(codes, [earlier])) for earlier in left[:j])
        rank += _size(codes) - max(shared, default=0)
    return rank, True


def nested(inner: Codes, outer: Codes) -> bool:
    """Tell whether each level of `inner` lies within one level of `outer`."""
    return bool((_some_value(outer, by=inner)[inner] == outer).all())


def connected_components(first: Codes, second: Codes) -> tuple[Ints, Ints]:
    """Label the levels of two factors by connected component, where each row links two levels."""
    components = _merged_levels(second, [first])
    return components[_some_value(second, by=first)], components


def _size(codes: Codes) -> int:
    return int(codes.max()) + 1


def _some_value(codes: Codes, by: Codes) -> Codes:
    """Return, for each level of `by`, the code that one of its rows has."""
    values = np.zeros(_size(by), dtype=codes.dtype)
    values[by] = codes
    return values


def _merged_levels(codes: Codes, others: Sequence[Codes]) -> Ints:
    """Number the sets of levels that are linked by rows which agree in all the `others`."""
    from scipy import sparse
    from scipy.sparse import csgraph

    size = _size(codes)

    def linked(rows: Ints | slice) -> Ints:
        cell = others[0][rows]
        for other in others[1:]:
            cell = pd.factorize(cell.astype(np.intp) * _size(other) + other[rows])[0]
        start, end = _some_value(codes[rows], by=cell)[cell], codes[rows]
        links = np.flatnonzero(start != end)
        graph = sparse.coo_matrix((np.ones(len(links)), (start[links], end[links])), (size, size))
        return np.asarray(csgraph.connected_components(graph, directed=False)[1], dtype=np.intp)

    # Usually a small share of the rows already links every level.
    share = (20 * size + 2000) / len(codes)
    while share < 0.25:
        found = linked(np.flatnonzero(others[-1] <= int(share * _size(others[-1]))))
        if not found.any():
            return found
        share *= 6
    return linked(slice(None))


def _rank_beyond_first(factors: Sequence[Codes]) -> int | None:
    """Return the rank of the Schur complement of the first factor; None if it is too large."""
    first, *others = (np.bincount(codes).astype(float) for codes in factors)
    counts = np.concatenate(others)
    if len(counts) > MOST_FACTORED_LEVELS:
        return None
    system = SchurComplement([codes.astype(np.intp) for codes in factors], first, None)
    if (matrix := system.as_matrix(counts)) is None:
        return None
    scaled = matrix.toarray() / np.sqrt(np.outer(counts, counts))
    return int(lapack.dpstrf(scaled, tol=_SMALLEST_PIVOT)[2])
