"""A weighted table from a survey, with the covariance that its strata and clusters give it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulareg.counts.contingency.cells import expected_counts
from formulareg.counts.contingency.crosstab import Crosstab
from formulareg.counts.counting import (
    as_numbers,
    cell_numbers,
    check_size,
    check_spellings,
    is_complete,
    paired,
    row_counts,
    sorted_order,
    sum_by_cell,
)
from formulareg.counts.pvalues import chisquare
from formulareg.data.partitions import is_dask
from formulareg.data.series import levels_of
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Codes, Floats, Ints

MAX_CELLS = 2_500


@dataclass(frozen=True, eq=False)
class Survey:
    """Weighted counts, scaled to add up to the number of observations, and their covariance."""

    table: Crosstab
    covariance: Floats  # with axes for one cell's row and column, and then another's
    clusters: int
    strata: int

    @property
    def df(self) -> int:
        """The degrees of freedom of the design."""
        return self.clusters - self.strata


def read_survey(first: object, second: object, design: dict[str, object]) -> Survey:
    """Weigh two columns. `design` has any of the columns weights, groups, strata and counts."""
    if any(map(is_dask, [first, second, *design.values()])):
        raise DataError("A survey's test needs the rows in memory. Call .compute() first.")
    notes: list[str] = []
    a, b, *others = paired([first, second, *design.values()], notes)
    columns = dict(zip(design, others, strict=True))
    cell, levels = cell_numbers([a, b])
    if len(levels[0]) * len(levels[1]) > MAX_CELLS:
        raise DataError(f"A survey's table may have {MAX_CELLS:,} cells. Merge rare levels.")
    for level in levels:
        check_spellings(level, notes)
    repeats = None
    if "counts" in columns:
        repeats = row_counts(columns.pop("counts"), cell, levels)
        columns = {option: column[repeats > 0] for option, column in columns.items()}
        cell, repeats = cell[repeats > 0], repeats[repeats > 0]
    weights = _checked_weights(columns, len(cell), notes)

    weighted = weights if repeats is None else weights * repeats
    observed, totals = sum_by_cell(cell, levels, repeats), sum_by_cell(cell, levels, weighted)
    n = int(observed.sum())
    if left_out := (len(cell) if repeats is None else int(repeats.sum())) - n:
        notes.append(f"Left out {plural(left_out, 'row')} with a missing value.")
    rows, across = map(sorted_order, levels)
    table = Crosstab(totals, levels[0], levels[1], tuple(notes)).take(rows, across).without_empty()
    rows, across = rows[totals.sum(axis=1)[rows] > 0], across[totals.sum(axis=0)[across] > 0]
    if not chisquare.cochran_holds(expected := expected_counts(observed[np.ix_(rows, across)])):
        table = table.noting(f"{chisquare.sparseness(expected)} Merge rare levels.")

    covariance, clusters, strata = _covariance(cell, levels, weights, repeats, columns)
    covariance = covariance[np.ix_(rows, across, rows, across)]
    scale = n / totals.sum()
    table = replace(table, counts=table.counts * scale)
    return Survey(table, covariance * scale**2, clusters, strata)


def _checked_weights(columns: "dict[str, pd.Series[Any]]", n: int, notes: list[str]) -> Floats:
    for option, column in columns.items():
        if column.hasnans:
            raise DataError(
                f"{option}= is missing in {plural(int(column.isna().sum()), 'row')}. If they are "
                f"not part of the sample, drop them with df.dropna(subset={column.name!r})."
            )
    if (given := columns.get("weights")) is None:
        return np.ones(n)
    if given.dtype.kind in "iu":
        notes.append(
            "The weights were taken as survey weights. If each is a number of identical "
            "observations, pass them as counts= instead."
        )
    remedy = "A survey weight is the number of people that a row represents."
    return as_numbers(given.to_numpy(), lambda i: f"The weight in row {given.index[i]}", remedy)


def _covariance(
    cell: Codes,
    levels: list[pd.Index],
    weights: Floats,
    repeats: Ints | None,
    columns: "dict[str, pd.Series[Any]]",
) -> tuple[Floats, int, int]:
    """Return the covariance of the weighted counts, and the numbers of clusters and strata.

    It is Σ m / (m − 1) Σ (t − t̄)(t − t̄)ᵀ, over strata and their m clusters, whose counts are t.
    Without `groups`, each observation is a cluster. Incomplete rows add to no count but remain in
    the design, as those outside a subpopulation do.
    """
    shape = len(levels[0]) + 1, len(levels[1]) + 1
    cells = shape[0] * shape[1]
    stratum, names = np.zeros(len(cell), np.intp), pd.Index([None])
    if "strata" in columns:
        codes, names = levels_of(columns["strata"])
        stratum = codes.astype(np.intp)
    check_size([len(names), cells], ["strata", "cells"])
    weighted = weights if repeats is None else weights * repeats
    complete = is_complete(cell, levels)

    if "groups" in columns:
        from scipy.sparse import csr_array

        # Clusters are often numbered afresh within each stratum.
        cluster, keys = pd.factorize(
            levels_of(columns["groups"])[0] * np.intp(len(names)) + stratum
        )
        home = keys % len(names)
        sizes = np.bincount(home, minlength=len(names))
        used = np.bincount(home, np.bincount(cluster, complete) > 0)
        factor = np.sqrt(sizes / np.maximum(sizes - 1, 1))[stratum]
        totals = csr_array((weighted * factor, (cluster, cell)), shape=(len(keys), cells))
        products = (totals.T @ totals).toarray()
    else:
        sizes = used = np.bincount(stratum, repeats, len(names))
        if not complete.all():
            used = np.bincount(stratum, complete if repeats is None else complete * repeats)
        factor = (sizes / np.maximum(sizes - 1, 1))[stratum]
        products = np.diag(np.bincount(cell, weighted * weights * factor, cells))

    clusters, strata = int(used.sum()), int(np.count_nonzero(used))
    if (sizes == 1).any() or clusters == strata:
        where = (
            f"The strata {listing(names[sizes < 2])} have" if "strata" in columns else "There is"
        )
        raise DataError(
            f"{where if (sizes == 1).any() else 'Each stratum has'} only one cluster or row, so "
            "the variance cannot be estimated. Merge each such stratum with a similar one, or "
            "check groups=."
        )
    sums = np.bincount(stratum * cells + cell, weighted, len(names) * cells).reshape(-1, cells)
    covariance = products - (sums.T / np.maximum(sizes - 1, 1)) @ sums
    return covariance.reshape(shape * 2)[1:, 1:, 1:, 1:], clusters, strata
