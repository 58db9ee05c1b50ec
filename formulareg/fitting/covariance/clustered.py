"""Clustered covariances: CR1, one way or two, and the rule by which "cluster" chooses a kind."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError
from formulareg.fitting.covariance import undefined
from formulareg.fitting.covariance.bias_reduced import (
    MOST_VALUES,
    bias_reduced,
    crossed_effects,
    crossed_factors,
    is_within_limit,
)
from formulareg.fitting.covariance.cluster_sums import (
    ByCluster,
    leverage_sums,
    merge,
    score_meat,
    score_sums,
)
from formulareg.fitting.estimates import Covariance, overlaps
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.linalg.arrays import Floats, Mask
from formulareg.linalg.solver import Solution

# These were chosen by simulation, in tests/benchmarks/robust_sizes.py.
MANY_CLUSTERS = 40
CLUSTERS_PER_REGRESSOR = 20  # for each one that varies only between clusters
EVEN_SIZES = 0.9  # the least effective number of clusters by size, as a share of their number
DESIGN_EFFECT = 4  # how much correlation is supposed to inflate the variance of the largest cluster

_SAMPLED_ROWS = 2**14
_SAMPLING_ERROR = 0.1  # the most by which those rows' shares of a leverage may miss 1
_SAMPLING_MARGIN = 1.5  # how many times over they must meet the conditions for CR1
_MOST_EXAMINED, _RAREST_EXAMINED = 64, 16
_DOMINANT = 0.2  # a cluster with this much of a partial leverage may be all that it rests on


class Balance(NamedTuple):
    """How evenly the coefficients draw on the clusters.

    Attributes
    ----------
    sizes
        Each cluster's total weight.
    effective
        The least, over the coefficients, of the number of equal clusters that would give as steady
        a variance (Carter, Schnepel and Steigerwald 2017).
    between
        The number of regressors that vary only between clusters, with fractions for the others.
    """

    sizes: Floats
    effective: float
    between: float

    @classmethod
    def of(cls, leverages: ByCluster, defined: Mask | slice = slice(None)) -> "Balance":
        """Measure it from `leverage_sums`, for the coefficients that are `defined`."""
        sizes = leverages.sums[0]
        totals, shares = (part[defined] for part in np.split(leverages.sums[1:], 2))
        # Errors that are correlated within a cluster multiply its share by as much as its size.
        effective = min(
            _effective(part).min(initial=len(sizes)) for part in (shares, shares * sizes)
        )
        between = (totals**2 / sizes).sum(axis=1) / shares.sum(axis=1) ** 2
        return cls(sizes, float(effective), float(between.sum()))

    def suits_cr1(self, margin: float = 1) -> bool:
        """Tell whether the clusters are so many and so even that CR1 keeps its size."""
        count = len(self.sizes)
        return (
            count >= max(MANY_CLUSTERS, margin * CLUSTERS_PER_REGRESSOR * self.between)
            and margin * (1 / self.effective - 1 / count) <= 1 / MANY_CLUSTERS
        )


def _effective(shares: Floats) -> Floats:
    return np.asarray(shares.sum(axis=-1) ** 2 / np.square(shares).sum(axis=-1))


class Clustering(NamedTuple):
    """A fit's `score_sums` and their meats, its `Balance` each way, and what has no variance."""

    scores: list[ByCluster]
    meats: list[Floats]
    balances: list[Balance]
    undefined: Floats | None


def clustered(fit: Fit, kind: str) -> Covariance:
    """Return the covariance for the clusters of a fit's rows."""
    found = read_clusters(fit, with_balance=kind != "CR1")
    ways = found.scores[:2]
    counts = tuple(len(way.labels) for way in ways)
    by = "clustered by " + " and ".join(f"{w.name} ({len(w.labels):,})" for w in ways)
    covariance = Covariance(kind, by, None, counts, found.undefined)
    if kind == "CR1" and len(ways) == 1:
        return _cr1(fit, found, covariance)
    balance = min(found.balances, key=lambda balance: balance.effective)
    if len(ways) == 2 and kind in ("CR2", "CR3"):
        raise FormularegError(f'{kind} is for one way of clustering. For two, use cov_type="CR1".')
    if kind == "cluster" and all(one.suits_cr1() for one in found.balances):
        return _cr1(fit, found, replace(covariance, effective_clusters=balance.effective))
    if len(ways) == 2:
        few = f", in effect {balance.effective:.0f} clusters" * (balance.effective < MANY_CLUSTERS)
        return _cr1(fit, found, replace(covariance, description=by + few))
    if kind == "cluster" and not is_within_limit(counts[0], fit.rank):
        note = (
            f"Some coefficients rest in effect on {balance.effective:.0f} of the clusters, so CR1 "
            "may understate their errors, and the model is too large for CR2 or CR3. Move factors "
            "with many levels to absorb=."
        )
        return _cr1(fit, found, replace(covariance, notes=(note,)))
    return _cr2_or_cr3(fit, balance.sizes, covariance)


def read_clusters(fit: Fit, *, with_balance: bool) -> Clustering:
    """Pass over the rows. Two ways and absorbed effects always get their balance measured."""
    sample, examined = fit.rows_in_memory, _examined(fit)
    if sample is not None and (sample.absorbed or sample.groups[1:]):
        with_balance = True
    balances = _sampled_balances(fit, examined) if with_balance and sample is not None else []
    summarise = partial(_sums, fit.solution, None if balances else examined, with_balance)
    sums = fit.working.source.reduce(summarise, merge)
    count = 3 if len(sums) > 2 else 1  # two ways have scores for their intersection too
    scores, leverages = sums[:count], sums[count:]
    for way in scores[:2]:
        if len(way.labels) < 2:
            raise DataError(f"{way.name} has only one cluster. Clustered errors need at least two.")
    meats = [score_meat(fit, way) for way in scores]
    lost = [
        undefined.within_one_cluster(fit, i, way.labels, meats[i])
        for i, way in enumerate(scores[:2])
    ]
    if fit.absorption and leverages:
        unexplained = ~overlaps(examined, np.vstack(lost))
        for group, way in zip(fit.rows("absorb=").groups, leverages, strict=True):
            dominant = (way.sums[1 + len(examined) :][unexplained] > _DOMINANT).any(axis=0)
            lost.append(undefined.lost_without(fit, group, way.labels[dominant]))
    directions = np.vstack(lost) if any(map(len, lost)) else None
    balances = balances or [Balance.of(way, ~overlaps(examined, directions)) for way in leverages]
    return Clustering(scores, meats, balances, directions)


def _sums(
    solution: Solution, examined: Floats | None, with_balance: bool, sample: Sample
) -> list[ByCluster]:
    """Return the `score_sums`, and after them any `leverage_sums` that are still needed."""
    if not 1 <= len(sample.groups) <= 2:
        raise FormularegError(f"groups= takes one or two columns; got {len(sample.groups)}.")
    if examined is None or not (with_balance or len(sample.groups) == 2):
        return score_sums(solution, sample)
    return score_sums(solution, sample) + leverage_sums(solution, examined, sample)


def _examined(fit: Fit) -> Floats:
    """Return the coefficients as whitened unit vectors; of many dummies, only the least precise."""
    estimates = fit.estimates
    lengths, chosen = np.linalg.norm(estimates.root, axis=1), estimates.kept.copy()
    if fit.rank > _MOST_EXAMINED:
        dummies = np.flatnonzero(~np.isin(fit.columns.working, fit.columns.layout.dense))
        chosen[dummies[np.argsort(-lengths[dummies])[_RAREST_EXAMINED:]]] = False
    return np.asarray(estimates.root[chosen] / lengths[chosen, None])


def _sampled_balances(fit: Fit, examined: Floats) -> list[Balance]:
    """Return the balances of a random sample of the rows, if it shows that CR1 is plainly safe."""
    sample = fit.working.rows("groups=")
    if len(sample) < 4 * _SAMPLED_ROWS:
        return []
    rows = np.sort(np.random.default_rng(0).integers(len(sample), size=_SAMPLED_ROWS))
    balances = []
    for way in leverage_sums(fit.solution, examined, sample, rows):
        way.sums[1:] *= len(sample) / _SAMPLED_ROWS
        # The shares add up to 1, unless the sample has missed rows that matter.
        if np.abs(way.sums[1 + len(examined) :].sum(axis=1) - 1).max(initial=0) > _SAMPLING_ERROR:
            return []
        balances.append(Balance.of(way))
    return balances if all(one.suits_cr1(_SAMPLING_MARGIN) for one in balances) else []


def _cr1(fit: Fit, found: Clustering, covariance: Covariance) -> Covariance:
    """Add the meat of CR1 (Liang and Zeger 1986), with Stata's factors for small samples."""
    counts = [len(way.labels) for way in found.scores]
    if fit.absorption:
        # As in fixest: the fewest clusters scale all, and effects nested in them do not count.
        parameters = fit.rank + _effects_not_nested(fit)
        factors = [min(counts[:2]) / (min(counts[:2]) - 1)] * len(counts)
    else:
        parameters, factors = fit.rank, [count / (count - 1) for count in counts]
    # Two ways count the pairs of rows that share both clusters twice, so the third takes them off.
    meat = sum(s * f * meat for s, f, meat in zip((1, 1, -1), factors, found.meats, strict=False))
    meat = np.asarray(meat * (fit.nobs - 1) / max(fit.nobs - parameters, 1))
    if len(counts) == 1:
        return replace(covariance, meat=meat, description=f"{covariance.description}, CR1")
    if len(meat) and np.linalg.eigvalsh(meat)[0] < -1e-12 * np.abs(meat).max():
        remedy = "A negative variance is shown as NaN"
        if fit.absorption:
            meat, remedy = _positive(fit, meat), "Its negative eigenvalues were set to 0"
        note = (
            "The two-way covariance is not positive definite, as happens with few clusters. "
            f"{remedy}; clustering one way avoids this."
        )
        covariance = replace(covariance, notes=(note,))
    return replace(covariance, meat=meat)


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
    sample = fit.rows("absorb=")
    # Like fixest, look no further for nesting when the clusters are absorbed factors themselves.
    if all(group in sample.absorbed for group in sample.groups):
        crossed = [factor for factor in sample.absorbed if factor not in sample.groups]
    else:
        crossed = crossed_factors(sample)
    factors = zip(sample.absorbed, fit.absorption.levels, strict=True)
    return 1 + sum(len(levels) - 1 for factor, levels in factors if factor in crossed)


def _cr2_or_cr3(fit: Fit, sizes: Floats, covariance: Covariance) -> Covariance:
    """Add the meat of the kind that was named, or else of CR2 where it is safe, and CR3 if not."""
    kind, extra, mean_weight = covariance.kind, crossed_effects(fit, len(sizes)), None
    is_exact, shared = extra is not None or not fit.absorption, 0.0
    if kind == "cluster":
        is_even = _effective(sizes) >= EVEN_SIZES * len(sizes) and not fit.weights_name
        kind = "CR2" if is_even and is_exact else "CR3"
        if not is_even:  # under correlation, large clusters count for more than their rows
            shared = (DESIGN_EFFECT - 1) / sizes.max()
    elif kind == "CR2" and fit.weights_name and _may_be_sampling_weights(fit):
        mean_weight = sizes.sum() / fit.nobs
    columns = fit.rank * (2 if mean_weight else 1)
    if not is_within_limit(len(sizes), columns) or not (is_exact or covariance.kind == "cluster"):
        raise DataError(
            f"The model is too large for {kind}: clusters × columns² may be at most "
            f"{MOST_VALUES:,}, and so may rows × absorbed levels that cross clusters. Use "
            'cov_type="cluster".'
        )
    meat, moments = bias_reduced(fit, kind, extra, mean_weight, shared)
    description = f"{covariance.description}, {kind}"
    return replace(covariance, description=description, meat=meat, moments=moments)


def _may_be_sampling_weights(fit: Fit) -> bool:
    """Tell whether R's estimatr, which takes weights for such, has a CR2 for this model."""
    return isinstance(fit, LeastSquaresFit) and fit.known_dispersion is None and not fit.absorption
