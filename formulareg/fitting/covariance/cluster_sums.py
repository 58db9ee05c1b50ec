"""Sums by cluster: of the scores, of the leverages, and of the cross-products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import refuse_mixed_types
from formulareg.design.sample import Sample
from formulareg.errors import DataError
from formulareg.fitting.by_cell import cell_matrix, cell_table
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import sample_residuals
from formulareg.fitting.working import WHITENED_VALUES, scored_block
from formulareg.linalg.arrays import Codes, Floats, Ints, rows_in_order, times_weights
from formulareg.linalg.blocks import BLOCK_ROWS
from formulareg.linalg.solver import Solution

MOST_CLUSTER_SUMS = 250_000_000
_MANY_DUMMIES = 100
_FEW_CLUSTERS = 100  # these can be sorted within each block of rows


@dataclass(frozen=True, eq=False)
class ByCluster:
    """Some sums, in a dense or sparse matrix with a column for each cluster."""

    name: str
    labels: pd.Index
    sums: Any


def merge(parts: Sequence[list[ByCluster]]) -> list[ByCluster]:
    """Add up the corresponding sums of several partitions, which may share clusters."""
    from scipy import sparse

    merged = []
    for same in zip(*parts, strict=True):
        codes, labels = same[0].labels.append([part.labels for part in same[1:]]).factorize()
        if labels.nlevels == 1:
            refuse_mixed_types(same[0].name, labels)
        joined: Any = np.hstack if isinstance(same[0].sums, np.ndarray) else sparse.hstack
        sums = _summed(joined([part.sums for part in same]), codes)
        merged.append(ByCluster(same[0].name, labels, sums))
    return merged


def _summed(columns: Any, codes: Ints) -> Any:
    """Add up the columns of a dense or sparse matrix by their codes."""
    from scipy import sparse

    count = len(codes)
    return columns @ sparse.csr_matrix((np.ones(count), codes, np.arange(count + 1)))


def _ways(sample: Sample) -> list[tuple[str, Codes, pd.Index]]:
    """Return each way of clustering: its name, the rows' codes and the clusters' labels."""
    return [(group.name, *sample.factorized(group)) for group in sample.groups]


def score_sums(solution: Solution, sample: Sample) -> list[ByCluster]:
    """Sum the scores for each way of clustering and, if there are two, for their intersection.

    The sums are whitened, or else they are sparse and by cell.
    """
    ways = _ways(sample)
    if len(ways) == 2:
        (_, first, first_labels), (_, second, second_labels) = ways
        codes, pairs = pd.factorize(first.astype(np.intp) * len(second_labels) + second)
        levels: Any = [first_labels, second_labels]
        halves: Any = np.divmod(pairs, len(second_labels))
        both = pd.MultiIndex(levels, halves, verify_integrity=False)
        ways.append(("both", codes, both))
    layout = sample.design.columns.layout
    size, dummies = layout.size, [group.coding.marked for group in layout.wide]
    # A cluster has few of a large factor's levels. Whitening can wait if the conditioning allows.
    if (
        size > len(layout.dense) + _MANY_DUMMIES
        and not solution.precision
        and all(d is not None for d in dummies)
    ):
        residuals, weights = sample_residuals(solution, sample), sample.row_weights()
        by_row = cell_matrix(sample, solution.shift).T
        by_row.data *= times_weights(residuals, weights).repeat(layout.height)
        return [ByCluster(name, labels, _summed(by_row, codes)) for name, codes, labels in ways]
    if size * len(ways[-1][2]) > MOST_CLUSTER_SUMS:
        raise DataError(
            f"Clusters times columns exceed {MOST_CLUSTER_SUMS:,}, which is the limit. Move "
            "factors with many levels to absorb=."
        )
    sums = [np.zeros((size, len(labels))) for _, _, labels in ways]
    for rows in sample.slices():
        block, scores = scored_block(solution, sample, rows)
        for (_, codes, _), totals in zip(ways, sums, strict=True):
            block.add_by_cluster(totals, codes[rows].astype(np.intp), scores, solution.kept)
    return [
        ByCluster(name, labels, solution.basis @ totals)
        for (name, _, labels), totals in zip(ways, sums, strict=True)
    ]


def score_meat(fit: Fit, scores: ByCluster) -> Floats:
    """Return Σ u uᵀ over the clusters' whitened `score_sums` u."""
    sums = scores.sums
    if not isinstance(sums, np.ndarray):
        table = cell_table(fit.columns.layout, fit.solution.basis)
        if sums.shape[1] > 2 * fit.rank:  # with many clusters, whiten their products
            return np.asarray(table.T @ (sums @ sums.T).toarray() @ table)
        sums = table.T @ sums.toarray()
    return np.asarray(sums @ sums.T)


def leverage_sums(
    solution: Solution, whitened: Floats, sample: Sample, rows: Ints | None = None
) -> list[ByCluster]:
    """Sum w, then w z, then w z², for each way of clustering, with z = Q c for unit vectors c.

    The sums of w z² are the clusters' partial leverages, which add up to 1. Given `rows`, all but
    the sums of w are over those alone.
    """
    combinations, count = whitened @ solution.basis, len(whitened)
    ways = _ways(sample)
    sums = [np.zeros((1 + 2 * count, len(labels))) for _, _, labels in ways]
    for some in sample.slices() if rows is None else [rows]:
        block = sample.block(some, solution.shift)
        values = block.times(combinations)
        weighted = times_weights(values, block.weights)
        for (_, codes, _), totals in zip(ways, sums, strict=True):
            clusters = codes[some].astype(np.intp)
            for total, terms in zip(totals[1:], [*weighted, *(weighted * values)], strict=True):
                np.add.at(total, clusters, terms)
    for (_, codes, _), totals in zip(ways, sums, strict=True):
        totals[0] = np.bincount(codes, sample.row_weights())
    return [
        ByCluster(name, labels, totals)
        for (name, _, labels), totals in zip(ways, sums, strict=True)
    ]


def cross_product_sums(
    solution: Solution, extra: Floats | None, mean_weight: float | None, sample: Sample
) -> list[ByCluster]:
    """Sum each cluster's cross-products of √W [Q, `extra`, e, 1], flattened.

    Given the `mean_weight` m, they are of [Q √m, W Q / √m, e √m, √m] instead.
    """
    (group,) = sample.groups
    codes, labels = sample.factorized(group)
    rank = len(solution.basis)
    width = 2 + (2 * rank if mean_weight else rank) + (0 if extra is None else len(extra))
    sums = np.zeros((len(labels), width, width))
    order = None if len(labels) <= _FEW_CLUSTERS else rows_in_order(codes)
    for some in sample.slices(min(max(WHITENED_VALUES // width, 256), BLOCK_ROWS)):
        rows = some if order is None else order[some]
        block = sample.block(rows, solution.shift, exact=solution.cancels)
        whitened, weights = block.times(solution.basis), block.weights
        parts = [whitened] if extra is None else [whitened, extra[:, rows]]
        if mean_weight:
            precisions = np.asarray(sample.precisions(rows)) / mean_weight
            parts, weights = [whitened, whitened * precisions], weights / precisions
        columns = np.vstack([*parts, solution.residuals(block), np.ones(whitened.shape[1])])
        if weights is not None:
            columns *= np.sqrt(weights)
        _add_cross_products(sums, columns, codes[rows])
    return [ByCluster(group.name, labels, sums.reshape(len(labels), -1).T)]


def _add_cross_products(sums: Floats, columns: Floats, codes: Ints) -> None:
    """Add to each cluster's matrix, with one stacked product for all the clusters of one size."""
    order = np.argsort(codes, kind="stable")
    in_order = codes[order]
    starts = np.flatnonzero(np.diff(in_order, prepend=-1))
    sizes, by_row = np.diff(starts, append=len(codes)), np.ascontiguousarray(columns.T)
    for size in np.unique(sizes):
        first = starts[sizes == size]
        stacked = by_row.take(order[first[:, None] + np.arange(size)], axis=0)
        sums[in_order[first]] += stacked.swapaxes(1, 2) @ stacked
