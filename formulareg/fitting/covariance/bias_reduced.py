"""CR2 and CR3, which undo the shrinking of each cluster's residuals by the fit.

If the errors are independent, a cluster's residuals e have the covariance B = I − QQᵀ, for its rows
of Q. CR2 puts B^(−1/2) e in their place (Bell and McCaffrey 2002). CR3 puts B⁻¹e, which gives the
jackknife. Both depend on the rows only through their cross-products, so the rows are replaced by
the Cholesky factor of those, and no matrix is as large as a cluster.
"""

import math
from functools import partial

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable
from formulareg.design.sample import Sample
from formulareg.fitting.covariance.cluster_sums import cross_product_sums, merge
from formulareg.fitting.fit import Fit
from formulareg.fitting.satterthwaite import ScoreMoments
from formulareg.linalg.arrays import Floats, times_weights
from formulareg.linalg.demean import demean
from formulareg.linalg.factor_rank import nested

MOST_VALUES = 20_000_000  # in the clusters' cross-products, and in the dummies of absorbed factors
_RIDGE = 1e-12  # lets singular cross-products be factored
_SINGULAR = 1e-9


def bias_reduced(
    fit: Fit, kind: str, extra: Floats | None, mean_weight: float | None, shared: float = 0
) -> tuple[Floats, ScoreMoments]:
    """Return the meat of CR2 or CR3, and what its degrees of freedom need.

    `extra` holds any `crossed_effects`. The errors' variances are supposed inverse to the weights,
    unless the `mean_weight` is given. They are then supposed equal, as under sampling weights.
    For CR3's degrees of freedom, a cluster's errors may also have a `shared` variance.
    """
    _, products, totals = cluster_cross_products(fit, extra, mean_weight)
    rank, width = fit.rank, products.shape[1] - 1
    ridge = _RIDGE * np.einsum("gii->g", products) + np.finfo(float).tiny
    rows = np.linalg.cholesky(products + ridge[:, None, None] * np.eye(width + 1)).swapaxes(1, 2)
    columns, residuals = rows[:, :, :-1], rows[:, :, -1]
    # B = I + U J Uᵀ for the columns U, and a cluster's score is Vᵀe for some of them, V.
    coupling, scored = -np.eye(width), columns[:, :, :rank]
    if mean_weight:  # U = [X, WX], and B is a block of (I − X XᵀW)(I − X XᵀW)ᵀ
        coupling, scored = np.roll(coupling, rank, axis=1), columns[:, :, rank:]
        coupling[:rank, :rank] = products[:, rank:-1, rank:-1].sum(axis=0)
    covariances = np.eye(width + 1) + columns @ coupling @ columns.swapaxes(1, 2)
    values, vectors = np.linalg.eigh(covariances)
    # Where the fit is exact B is singular, and its pseudo-inverse is taken.
    powers = np.where(values > _SINGULAR, values, np.inf) ** (-0.5 if kind == "CR2" else -1)
    rotated = powers[:, :, None] * (vectors.swapaxes(1, 2) @ scored)
    adjusted = vectors @ rotated
    scores = np.einsum("gik,gi->gk", adjusted, residuals)
    own = rotated.swapaxes(1, 2) @ (values[:, :, None] * rotated)
    moments = ScoreMoments(own, columns.swapaxes(1, 2) @ adjusted, coupling)
    if shared:
        moments = _with_cluster_effects(moments, totals * math.sqrt(shared))
    return scores.T @ scores * fit.working.ssr, moments


def _with_cluster_effects(moments: ScoreMoments, totals: Floats) -> ScoreMoments:
    """Add a random effect for each cluster to the errors, as Imbens and Kolesár (2016) do.

    With T for a cluster's `totals` of Q and P for its loadings, the effect of cluster h adds
    −T_hᵀP_g c to the score of each cluster g, and for CR3 aᵀc = T_hᵀ(c + P_h c) to its own.
    """
    loadings, (_, width, rank) = moments.loadings, moments.loadings.shape
    through_fit = np.einsum("gi,gik->gk", totals, loadings)
    direct, spread = totals[:, :rank] + through_fit, totals.T @ totals
    both = direct[:, :, None] * (direct / 2 - through_fit)[:, None, :]
    own = both + both.swapaxes(1, 2) + loadings.swapaxes(1, 2) @ spread @ loadings
    identity = np.eye(width)
    return ScoreMoments(
        moments.own + own,
        np.hstack([loadings, totals[:, :, None] * direct[:, None, :]]),
        np.block([[moments.coupling + spread, -identity], [-identity, 0 * identity]]),
    )


def cluster_cross_products(
    fit: Fit, extra: Floats | None, mean_weight: float | None = None
) -> tuple[pd.Index, Floats, Floats]:
    """Return the clusters, their cross-products of [Q, `extra`, e / ‖e‖], and their totals of Q."""
    summarise = partial(cross_product_sums, fit.solution, extra, mean_weight)
    (found,) = fit.working.source.reduce(summarise, merge)
    width = math.isqrt(len(found.sums))
    sums = found.sums.T.reshape(-1, width, width)
    scale = np.append(np.ones(width - 2), 1 / math.sqrt(fit.working.ssr or 1))
    return found.labels, sums[:, :-1, :-1] * np.outer(scale, scale), sums[:, -1, :-2]


def crossed_factors(sample: Sample) -> list[Variable]:
    """Return the absorbed factors that are nested in no way of clustering."""
    return [
        factor
        for factor in sample.absorbed
        if factor not in sample.groups
        and not any(nested(sample.codes(factor), sample.codes(g)) for g in sample.groups)
    ]


def crossed_effects(fit: Fit, clusters: int) -> Floats | None:
    """Return orthonormal columns, one to a row, for the absorbed effects that cross clusters.

    They add to a cluster's leverage, as the nested effects do not (Pustejovsky and Tipton 2018,
    theorem 2). Return None if there are no absorbed effects, or too many.
    """
    if not fit.absorption:
        return None
    sample = fit.working.rows("absorb=")
    crossed, weights = crossed_factors(sample), sample.row_weights()
    factors = [sample.factorized(factor) for factor in crossed]
    count = sum(len(levels) for _, levels in factors)
    if count * len(sample) > MOST_VALUES or not is_within_limit(clusters, fit.rank + count):
        return None
    if not crossed:
        return np.empty((0, len(sample)))
    dummies = np.vstack([np.equal.outer(np.arange(len(ls)), c) for c, ls in factors], dtype=float)
    sizes = dummies.sum(axis=1) if weights is None else dummies @ weights
    dummies /= np.sqrt(sizes)[:, None]
    if others := [sample.codes(f).astype(np.intp) for f in sample.absorbed if f not in crossed]:
        demean(dummies, others, weights, np.ones(count))
    values, vectors = np.linalg.eigh(times_weights(dummies, weights) @ dummies.T)
    kept = values > _SINGULAR
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ dummies)


def is_within_limit(clusters: int, columns: int) -> bool:
    """Tell whether the cross-products of so many columns can be held for every cluster."""
    return clusters * (columns + 1) ** 2 <= MOST_VALUES
