"""A weighted table from a survey, with the covariance that its strata and clusters give it."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from formulareg.counts.contingency.cells import expected_counts
from formulareg.counts.contingency.crosstab import Crosstab
from formulareg.counts.contingency.read_table import check_equal_cells
from formulareg.counts.counting import (
    as_numbers,
    cell_numbers,
    check_size,
    check_spellings,
    is_complete,
    paired,
    row_counts,
    sorted_order,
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

    stratum, names = levels_of(columns["strata"]) if "strata" in columns else (None, pd.Index([0]))
    shape = len(names), len(levels[0]) + 1, len(levels[1]) + 1
    check_size(shape)
    place = cell if stratum is None else stratum.astype(np.intp) * prod(shape[1:]) + cell

    def by_stratum(values: Floats | Ints | None) -> Floats:
        return np.bincount(place, values, prod(shape)).reshape(shape).astype(float)

    weighted = weights if repeats is None else weights * repeats
    sizes, sums = by_stratum(repeats), by_stratum(weighted)
    observed, totals = sizes.sum(axis=0)[1:, 1:], sums.sum(axis=0)[1:, 1:]
    n = int(observed.sum())
    if list(design) == ["weights"] and not (weights[:100] % 1).any():  # they may be counts
        check_equal_cells(observed.astype(np.intp), notes)
    if left_out := int(sizes.sum()) - n:
        notes.append(f"Left out {plural(left_out, 'row')} with a missing value.")
    rows, across = map(sorted_order, levels)
    table = Crosstab(totals, levels[0], levels[1], tuple(notes)).take(rows, across).without_empty()
    rows, across = rows[totals.sum(axis=1)[rows] > 0], across[totals.sum(axis=0)[across] > 0]
    if not chisquare.cochran_holds(
        expected := expected_counts(observed[np.ix_(rows, across)].astype(np.intp))
    ):
        table = table.noting(f"{chisquare.sparseness(expected)} Merge rare levels.")

    # The covariance is Σ m / (m − 1) Σ (t − t̄)(t − t̄)ᵀ, over strata and their m clusters, whose
    # weighted counts are t. Without groups, each observation is a cluster. Incomplete rows add to
    # no count but remain in the design, as those outside a subpopulation do.
    kept = ((rows[:, None] + 1) * shape[2] + across + 1).ravel()
    if "groups" in columns:
        m, used, products = _by_cluster(
            columns["groups"], stratum, cell, weighted, levels, len(names)
        )
        products = products[np.ix_(kept, kept)]
    else:
        m, used = sizes.sum(axis=(1, 2)), sizes[:, 1:, 1:].sum(axis=(1, 2))
        squares = by_stratum(weighted * weights).reshape(len(m), -1)[:, kept]
        products = np.diag(m / np.maximum(m - 1, 1) @ squares)
    if (m == 1).any() or used.max() < 2:
        lone = f"The strata {listing(names[used == 1] if used.max() < 2 else names[m == 1])} have"
        raise DataError(
            f"{'There is' if stratum is None else lone} only one cluster or row, so the variance "
            "cannot be estimated. Check groups=, or merge each such stratum with a similar one."
        )
    sums = sums.reshape(len(m), -1)[:, kept]
    covariance = (products - (sums.T / np.maximum(m - 1, 1)) @ sums).reshape(table.counts.shape * 2)
    scale = n / totals.sum()
    table = replace(table, counts=table.counts * scale)
    return Survey(table, covariance * scale**2, int(used.sum()), int(np.count_nonzero(used)))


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


def _by_cluster(
    groups: "pd.Series[Any]",
    stratum: Codes | None,
    cell: Codes,
    weighted: Floats,
    levels: list[pd.Index],
    strata: int,
) -> tuple[Floats, Floats, Floats]:
    """Return each stratum's clusters m, those with a complete row, and Σ m / (m − 1) Σ t tᵀ."""
    from scipy.sparse import csr_array

    # Clusters are often numbered afresh within each stratum.
    within = levels_of(groups)[0].astype(np.intp) * strata
    cluster, keys = pd.factorize(within if stratum is None else within + stratum)
    home = keys % strata
    m = np.bincount(home, minlength=strata).astype(float)
    used = np.bincount(home, np.bincount(cluster, is_complete(cell, levels)) > 0, strata)
    scaled = weighted * np.sqrt(m / np.maximum(m - 1, 1))[home][cluster]
    shape = len(keys), prod(len(level) + 1 for level in levels)
    totals = csr_array((scaled, (cluster, cell)), shape=shape)
    return m, used.astype(float), (totals.T @ totals).toarray()
