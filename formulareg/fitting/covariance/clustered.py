"""Clustered covariances, one way or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError
from formulareg.fitting.by_cell import cell_matrix, cell_table
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import sample_residuals
from formulareg.fitting.working import scored_blocks
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.solver import Solution

MOST_CLUSTER_SUMS = 250_000_000
_MANY_DUMMIES = 100


@dataclass(frozen=True, eq=False)
class _Clusters:
    """The scores summed by cluster, one cluster to a column: whitened, or else by cell."""

    name: str
    labels: pd.Index
    sums: Any

    def meat(self, fit: Fit) -> Floats:
        """Return Σ u uᵀ over the clusters' whitened sums u."""
        products = self.sums @ self.sums.T
        if isinstance(products, np.ndarray):
            return products
        table = cell_table(fit.columns.layout, fit.solution.basis)
        return np.asarray(table.T @ products.toarray() @ table)


def clustered(fit: Fit) -> Covariance:
    """Return the covariance for the clusters of a fit's rows."""
    ways = fit.working.source.reduce(partial(_cluster_sums, fit.solution), _merge_clusters)
    counts = [len(way.labels) for way in ways]
    for way, count in zip(ways[:2], counts, strict=False):
        if count < 2:
            raise DataError(f"{way.name} has only one cluster. Clustered errors need at least two.")
    # Two ways count the pairs of rows that share both clusters twice, so the third takes them off.
    signs, notes = (1, 1, -1), []
    if fit.absorption:
        # As in fixest: the fewest clusters scale all, and effects nested in them do not count.
        parameters = fit.rank + _effects_not_nested(fit)
        factors = [min(counts[:2]) / (min(counts[:2]) - 1)] * len(ways)
    else:
        parameters, factors = fit.rank, [count / (count - 1) for count in counts]
    meat = sum(s * f * way.meat(fit) for s, f, way in zip(signs, factors, ways, strict=False))
    meat = np.asarray(meat * (fit.nobs - 1) / max(fit.nobs - parameters, 1))
    if len(ways) > 1 and len(meat) and np.linalg.eigvalsh(meat)[0] < -1e-12 * np.abs(meat).max():
        remedy = "A negative variance is shown as NaN"
        if fit.absorption:
            meat, remedy = _positive(fit, meat), "Its negative eigenvalues were set to 0"
        notes.append(
            "The two-way covariance is not positive definite, as happens with few clusters. "
            f"{remedy}; clustering one way avoids this."
        )
    by = " and ".join(f"{way.name} ({len(way.labels):,})" for way in ways[:2])
    return Covariance("cluster", f"clustered by {by}", meat, tuple(counts[:2]), notes=tuple(notes))


def _positive(fit: Fit, meat: Floats) -> Floats:
    """Set the negative eigenvalues of the coefficients' covariance to 0, as fixest does."""
    kept = fit.solution.kept
    root, inverse = fit.solution.basis[:, kept].T, fit.solution.coordinates[:, kept]
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    factor = inverse @ vectors * np.sqrt(np.maximum(values, 0))
    return np.asarray(factor @ factor.T)


def _effects_not_nested(fit: Fit) -> int:
    """Count the absorbed effects, taking a factor whose levels each lie in one cluster as one."""
    assert fit.absorption
    sample, count = fit.rows("absorb="), 1
    # Like fixest, look no further for nesting when the clusters are absorbed factors themselves.
    searched = () if all(group in sample.absorbed for group in sample.groups) else sample.groups
    for factor, levels in zip(sample.absorbed, fit.absorption.levels, strict=True):
        if factor not in sample.groups and not any(
            _nested(sample.used(factor.cells[0]), sample.used(group.cells[0])) for group in searched
        ):
            count += len(levels) - 1
    return count


def _nested(inner: Ints, outer: Ints) -> bool:
    outer_of = np.empty(int(inner.max()) + 1, dtype=outer.dtype)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())


def _cluster_sums(solution: Solution, sample: Sample) -> list[_Clusters]:
    if not 1 <= len(sample.groups) <= 2:
        raise FormularegError(f"groups= takes one or two columns; got {len(sample.groups)}.")
    ways = [(group.name, *sample.cells(group)) for group in sample.groups]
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
        by_row.data *= (residuals if weights is None else residuals * weights).repeat(layout.height)
        return [_Clusters(name, labels, _summed(by_row, codes)) for name, codes, labels in ways]
    if size * len(ways[-1][2]) > MOST_CLUSTER_SUMS:
        raise DataError(
            f"Clusters times columns exceed {MOST_CLUSTER_SUMS:,}, which is the limit. Move "
            "factors with many levels to absorb=."
        )
    sums = [np.zeros((size, len(labels))) for _, _, labels in ways]
    for rows, block, scores in scored_blocks(solution, sample, to_whiten=False):
        for (_, codes, _), totals in zip(ways, sums, strict=True):
            block.add_by_cluster(totals, codes[rows].astype(np.intp), scores, solution.kept)
    return [
        _Clusters(name, labels, solution.basis @ totals)
        for (name, _, labels), totals in zip(ways, sums, strict=True)
    ]


def _summed(columns: Any, codes: Ints) -> Any:
    """Add up the columns of a dense or sparse matrix by their codes."""
    from scipy import sparse

    count = len(codes)
    return columns @ sparse.csr_matrix((np.ones(count), codes, np.arange(count + 1)))


def _merge_clusters(parts: Sequence[list[_Clusters]]) -> list[_Clusters]:
    from scipy import sparse

    merged = []
    for way in zip(*parts, strict=True):
        codes, labels = way[0].labels.append([part.labels for part in way[1:]]).factorize()
        joined: Any = np.hstack if isinstance(way[0].sums, np.ndarray) else sparse.hstack
        merged.append(_Clusters(way[0].name, labels, _summed(joined([p.sums for p in way]), codes)))
    return merged
