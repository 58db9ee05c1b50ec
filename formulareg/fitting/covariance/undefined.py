"""Find what rests on a single row or cluster, and so has no robust variance.

If some combination of the columns is 0 outside one cluster, the fit makes the residuals orthogonal
to it within that cluster, whatever the errors were. Each function here returns such combinations
as whitened directions, one to a row.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from formulareg.data.variable import Variable
from formulareg.design.sample import Sample
from formulareg.errors import listing
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import FULL_LEVERAGE, block_rows, demean_rows, whitened_products
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.cross_products import cross_products
from formulareg.linalg.orthogonal import plain_cholesky
from formulareg.linalg.solver import Solution

_ZERO = 1e-9  # a share of a variance that is only rounding
_LEAST_PIVOT = 1e-3  # the share of a column's length that rounding could not have left
_LEAST_WITHIN_LEVERAGE = 0.01  # of a row of leverage 1, once the absorbed effects have their part


class ExactRows(NamedTuple):
    """The rows of leverage 1: their whitened directions, and their labels."""

    directions: list[Floats]
    labels: list[object]

    def described(self, kind: str) -> tuple[Floats | None, tuple[str, ...]]:
        """Return the `undefined` directions and the `notes` of a covariance."""
        if not self.labels:
            return None, ()
        note = (
            f"{kind} is undefined for whatever depends on a row of leverage 1 (index "
            f"{listing(self.labels)}), so those standard errors are NaN. Leave out such rows, or "
            "merge the levels that have only one row."
        )
        return np.array(self.directions), (note,)


def vanishing(solution: Solution, count: int, scores: Floats, weights: Floats | None) -> Ints:
    """Return the rows whose weighted residuals are 0, as all those of leverage 1 are."""
    least = 1e-12 * solution.ssr / count
    return np.flatnonzero(scores * scores <= (least if weights is None else least * weights))


def exact_rows(solution: Solution, sample: Sample, candidates: Ints) -> ExactRows:
    """Find those of some rows that have leverage 1, counting that of any absorbed effects."""
    found = ExactRows([], [])
    for start in range(0, len(candidates), step := block_rows(len(solution.basis))):
        rows = candidates[start : start + step]
        whitened = sample.block(rows, solution.shift).times(solution.basis).T
        squares, precisions = np.square(whitened).sum(axis=1), sample.precisions(rows)
        leverages = squares * (1 if precisions is None else precisions)
        for i in np.flatnonzero(leverages > _LEAST_WITHIN_LEVERAGE) if sample.absorbed else ():
            indicator = np.eye(1, len(sample), rows[i])
            demean_rows(sample, indicator)
            leverages[i] += (1 - indicator[0, rows[i]]) / sample.counts_or_ones()[rows[i]]
        exact = leverages > FULL_LEVERAGE
        found.directions.extend(whitened[exact] / np.sqrt(squares[exact])[:, None])
        found.labels.extend(sample.index[rows[exact]].tolist())
    return found


def within_one_cluster(fit: Fit, way: int, clusters: pd.Index, meat: Floats) -> Floats:
    """Find the combinations of the working columns that are 0 outside one cluster.

    Give each cluster a random number d, on the diagonal of D. Such a combination is an eigenvector
    of QᵀDQ whose eigenvalue is its cluster's d, so one pass finds them all. Usually a quicker
    test shows that there are none. They lie in the null space of the `meat`, and in that of any
    half of the clusters that lacks theirs.
    """
    least = _ZERO * fit.working.ssr / fit.nobs
    if len(clusters) > fit.rank:
        has_none = meat.max(initial=0) > least
        has_none = has_none and linalg.lapack.dpstrf(meat, tol=least)[2] == fit.rank
    else:
        has_none = all(_half_has_full_rank(fit, way, is_first) for is_first in (True, False))
    if has_none:
        return np.empty((0, fit.rank))
    summarise = partial(_randomly_weighted_products, fit.solution, way)
    values, vectors = np.linalg.eigh(fit.working.source.reduce(summarise, partial(np.sum, axis=0)))
    numbers = np.sort(_random_numbers(clusters))
    found = vectors.T[numbers.searchsorted(values - _ZERO) < numbers.searchsorted(values + _ZERO)]
    return np.asarray(found[np.einsum("ij,ij->i", found @ meat, found) <= least])


def _random_numbers(labels: pd.Index) -> Floats:
    """Hash each label to a number from 0 to 1, on which all partitions agree."""
    # A partition that has gaps holds 1.0 where the others hold 1.
    if pd.api.types.is_numeric_dtype(labels) and np.abs(labels.to_numpy(float)).max() < 2**53:
        labels = labels.astype(float)
    return np.asarray(pd.util.hash_pandas_object(labels, index=False) / 2.0**64)


def _randomly_weighted_products(solution: Solution, way: int, sample: Sample) -> Floats:
    """Return QᵀDQ, for one `way` of clustering."""
    codes, labels = sample.factorized(sample.groups[way])
    weights, given = _random_numbers(labels)[codes], sample.row_weights()
    if given is not None:
        weights *= given
    return whitened_products(
        solution, sample, lambda rows: sample.block(rows, solution.shift).reweighted(weights[rows])
    )


def _gram_of_half(shift: Floats, way: int, is_first: bool, sample: Sample) -> Floats:
    """Return the Gram matrix of a random half of the clusters, or of the other half."""
    codes, labels = sample.factorized(sample.groups[way])
    layout = sample.design.columns.layout
    rows = np.flatnonzero(((_random_numbers(labels) < 0.5) == is_first)[codes])
    if not len(rows):
        return np.zeros((layout.size, layout.size))
    parts = np.array_split(rows, len(rows) // layout.block_rows + 1)
    return cross_products(layout, (sample.block(part, shift) for part in parts), 0).high


def _half_has_full_rank(fit: Fit, way: int, is_first: bool) -> bool:
    """Tell whether half of the clusters could be fitted alone, beyond doubt from rounding."""
    solution, kept = fit.solution, fit.solution.kept
    if solution.precision:
        return False
    summarise = partial(_gram_of_half, solution.shift, way, is_first)
    gram = fit.working.source.reduce(summarise, partial(np.sum, axis=0))[kept][:, kept]
    factor, least = plain_cholesky(gram), _LEAST_PIVOT * solution.lengths[kept]
    return factor is not None and bool((factor.diagonal() > least).all())


def lost_without(fit: Fit, group: Variable, candidates: pd.Index) -> Floats:
    """Find what the absorbed effects would alias, if one of some clusters were left out.

    Once it is demeaned by period, the treatment of one unit is no longer 0 in the other units, so
    `within_one_cluster` cannot see it.
    """
    sample, found = fit.working.rows("absorb="), [np.empty((0, fit.rank))]
    codes, labels = sample.factorized(group)
    for code in labels.get_indexer(candidates):
        others = np.flatnonzero(codes != code)
        columns = demean_rows(sample, fit.working.whitened_rows(sample, others), others)
        weights = sample.row_weights(others)
        values, vectors = np.linalg.eigh(columns * (1 if weights is None else weights) @ columns.T)
        found.append(vectors.T[values < _ZERO])
    return np.vstack(found)
