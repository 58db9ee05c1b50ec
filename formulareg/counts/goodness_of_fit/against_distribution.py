"""The test against a distribution, allowing for how its parameters were estimated."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from formulareg.counts.goodness_of_fit.bins import Bins
from formulareg.counts.goodness_of_fit.estimation import (
    fit_intervals,
    fit_values,
    is_poisson_limit,
    midpoints,
)
from formulareg.counts.goodness_of_fit.families import DIFFERENCE_STEP, Distribution
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.plot import lay_out_histogram
from formulareg.counts.goodness_of_fit.read_sample import Sample
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult, Hypothesis
from formulareg.counts.goodness_of_fit.rounding import Rounding
from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.choice import PValue, from_tail, simulated
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, FormularegError
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.quadratic_form import weighted_tail

_BOOTSTRAP_DRAWS = 999
# Counts between these quantiles hold practically all the information in exact values.
_FINE_LEVELS = special.ndtr(np.linspace(-6.5, 6.5, 1001))
# A fit this much less likely (in twice the log-likelihood) lifts a 5% error rate to about 6%.
_TOLERABLE_BIAS = 0.25


@dataclass(frozen=True, eq=False)
class FittedDistribution:
    """A distribution with every parameter set, and the rounding of the data it was fitted to.

    `grouped` says that the estimates maximise the likelihood of counts in intervals. Where rounding
    has biased the usual estimates, `corrected` is such a fit, and gives the p-value.
    """

    distribution: Distribution
    rounding: Rounding
    grouped: bool = False
    corrected: "FittedDistribution | None" = None

    def fine_cuts(self) -> Floats:
        """Return the cuts between the narrowest intervals that the data can be counted in."""
        if self.grouped and self.rounding.cuts is not None:
            return self.rounding.cuts
        if step := self.rounding.step:  # a short grid is quicker listed than found by quantiles
            low, high = self.distribution.quantiles(_FINE_LEVELS[[0, -1]])
            if high - low < step * len(_FINE_LEVELS):
                return self.rounding.nearest_boundaries(np.arange(low - step, high + step, step))
        return self.rounding.nearest_boundaries(self.distribution.quantiles(_FINE_LEVELS))

    def refit(self, cuts: Floats, counts: Ints) -> Distribution:
        """Estimate in the same way from other counts in the intervals between `cuts`."""
        dist, lower, upper = self.distribution, np.append(-np.inf, cuts), np.append(cuts, np.inf)
        if self.grouped:
            return fit_intervals(dist, lower, upper, counts)
        return fit_values(dist, Sample.of_table(midpoints(dist, lower, upper), counts))


def fit_sample(dist: Distribution, sample: Sample, rounding: Rounding) -> FittedDistribution:
    """Estimate from single values, and again from their intervals if they are coarsely rounded."""
    if not dist.free:
        return FittedDistribution(dist, rounding)
    low, _ = dist.untruncated().support()
    # Such densities are zero or infinite at the end of their support: no likelihood is greatest.
    at_end = sample.low == low and dist.name not in ("exponential", "uniform", "pareto")
    if dist.discrete or not rounding.is_rounded or sample.counts is None:
        if at_end:
            raise DataError(
                f"The sample holds {low:g}, and a {dist.name} distribution can only be fitted to "
                "values above that. Remove them, or move the origin with params={'loc': ...}."
            )
        return FittedDistribution(fit_values(dist, sample), rounding)

    lower, upper = rounding.intervals(sample.values)
    if at_end or dist.limits:
        return FittedDistribution(
            fit_intervals(dist, lower, upper, sample.counts), rounding, grouped=True
        )
    usual = FittedDistribution(fit_values(dist, sample), rounding)
    if len(sample.values) > 2000 or dist.name == "uniform":  # too fine to matter
        return usual
    try:
        grouped = fit_intervals(dist, lower, upper, sample.counts)
    except DataError:
        return usual
    best, achieved = (
        np.log(d.between(lower, upper) + 1e-300) @ sample.counts
        for d in (grouped, usual.distribution)
    )
    if 2 * (best - achieved) <= _TOLERABLE_BIAS:
        return usual
    return replace(usual, corrected=FittedDistribution(grouped, rounding, grouped=True))


def against_distribution(
    bins: Bins,
    fit: FittedDistribution,
    name: object,
    options: GoodnessOfFitOptions,
    notes: list[str],
) -> GoodnessOfFitResult:
    """Pool bins that cover the support, and test their counts against a fitted distribution."""
    dist, given = fit.distribution, len(bins.counts)
    expected = bins.counts.sum() * dist.bin_probabilities(bins.edges[1:-1])
    bins, expected = bins.pooled(expected, options.min_expected)
    counts, pooled = bins.counts, len(bins.counts) < given
    df = options.degrees_of_freedom(len(counts), len(dist.free), pooled=pooled)
    notes = [*notes, " ".join(bins.changes)] if bins.changes else [*notes]
    if is_poisson_limit(dist):
        way = "less" if dist.name == "binomial" else "more"
        notes.append(f"The data vary no {way} than Poisson counts: n is as good as infinite.")
    if dist.free:
        pvalue = _pvalue_after_estimating(bins, expected, fit, df, options)
    else:
        pvalue = options.pvalue(counts, expected, df)
    source = "estimated from the bins" if fit.grouped else "estimated"
    hypothesis = Hypothesis(
        f"the values follow {'an' if dist.title[0] in 'aeio' else 'a'} {dist.title}",
        f"the {dist.title}",
        dist.params,
        dict.fromkeys(dist.free, source),
        lay_out_histogram(bins, dist, expected),
    )
    labels = bins.index(name)
    return GoodnessOfFitResult(labels, counts, expected, df, pvalue, options, notes, hypothesis)


def _statistic(
    counts: Ints, dist: Distribution, cuts: Floats, options: GoodnessOfFitOptions
) -> float:
    expected = np.maximum(counts.sum() * dist.bin_probabilities(cuts), 1e-290)
    return float(options.contributions(counts, expected).sum())


def _pvalue_after_estimating(
    bins: Bins, expected: Floats, fit: FittedDistribution, df: int, options: GoodnessOfFitOptions
) -> PValue:
    cuts, dist = bins.edges[1:-1], (fit.corrected or fit).distribution
    statistic = _statistic(bins.counts, dist, cuts, options)
    if fit.corrected:
        pvalue = _pvalue_after_estimating(bins, expected, fit.corrected, df, options)
        values = ", ".join(f"{key} {dist.params[key]:.4g}" for key in dist.free)
        return replace(pvalue, source=f"{pvalue.source}, allowing for rounding").noting(
            "Rounding this coarse biases those estimates, and inflates the statistic. The "
            f"p-value is that of a fit that allows for it: {values}, statistic {statistic:.4g}."
        )
    if not options.uses_tail(expected):
        return _bootstrap(statistic, bins, fit, options)
    weights = _information_lost(dist, fit.fine_cuts(), cuts, int(bins.counts.sum()))
    if weights.max() < 1e-8:
        return from_tail(statistic, df)
    source = "Chernoff-Lehmann limit"
    if options.statistic == "g":  # G runs high by this much, where X² does not
        excess = ((1 / expected).sum() - 1 / expected.sum()) / 6
        statistic /= 1 + excess / (df + weights.sum())
        source += ", with Williams's correction"
    return PValue(weighted_tail(statistic, df, weights), source).noting(
        "The p-value allows for estimates that were made from finer data than the bins."
    )


def _bootstrap(
    statistic: float, bins: Bins, fit: FittedDistribution, options: GoodnessOfFitOptions
) -> PValue:
    """The parametric bootstrap: draw from the fit, and estimate afresh from each draw."""
    if options.method == "exact":
        raise FormularegError(
            'There is no exact p-value when parameters are estimated. Use method="monte-carlo", '
            "or fix them all with params=."
        )
    rng = np.random.default_rng(options.seed)
    cuts = bins.edges[1:-1]
    all_cuts, starts = _subdivide(cuts, fit.fine_cuts())
    shares = fit.distribution.bin_probabilities(all_cuts)
    statistics = []
    for _ in range(_BOOTSTRAP_DRAWS):
        counts = rng.multinomial(bins.counts.sum(), shares / shares.sum())
        try:
            refitted = fit.refit(all_cuts, counts)
        except DataError:  # such data would have been refused, not tested
            continue
        statistics.append(_statistic(np.add.reduceat(counts, starts), refitted, cuts, options))
    extreme = np.count_nonzero(np.array(statistics) >= chisquare.tie_threshold(statistic))
    return simulated(int(extreme), max(len(statistics), 1))


def _subdivide(cuts: Floats, fine_cuts: Floats) -> tuple[Floats, Ints]:
    """Return both sets of cuts together, and the first of the smaller intervals in each bin."""
    both = np.union1d(fine_cuts, cuts)
    return both, np.append(0, np.searchsorted(both, cuts) + 1)


def _information_lost(fitted: Distribution, fine_cuts: Floats, cuts: Floats, n: int) -> Floats:
    """Return the Chernoff-Lehmann weights: the fractions of information that binning loses.

    They are 1 − the eigenvalues of J⁻¹ J̃, where J is the Fisher information in the intervals that
    the estimates came from, and J̃ that in the bins. Each is Σ (∂p/∂θ)(∂p/∂θ)ᵀ / p over its own.
    """
    if is_poisson_limit(
        fitted
    ):  # n stopped at a bound, so estimating it did not lower the statistic
        rest = fitted.fixing(n=fitted.params["n"])
        return np.append(_information_lost(rest, fine_cuts, cuts, n), 1.0)
    if "loc" in fitted.free:  # far from zero, a small step would be lost in rounding
        origin = fitted.params["loc"]
        fitted, fine_cuts, cuts = fitted.at(loc=0.0), fine_cuts - origin, cuts - origin
        if fitted.limits:
            fitted = fitted.truncated(*np.subtract(fitted.limits, origin))
    all_cuts, starts = _subdivide(cuts, fine_cuts)
    if fitted.estimates_trials:
        perturbed = _perturbed_binomial(fitted)
    else:
        moves = DIFFERENCE_STEP * np.eye(len(fitted.free))
        perturbed = fitted.mover()(np.vstack([0 * moves[0], moves, -moves]))
    shares = perturbed.bin_probabilities(all_cuts)
    ahead, behind = np.split(np.nan_to_num(shares[1:]), 2)

    def scores(slopes: Floats, probabilities: Floats) -> Floats:
        return np.asarray(slopes / np.sqrt(np.where(probabilities > 1e-14, probabilities, np.inf)))

    fine = scores(ahead - behind, shares[0])
    binned = scores(
        np.add.reduceat(ahead - behind, starts, axis=1), np.add.reduceat(shares[0], starts)
    )
    directions, sizes, _ = np.linalg.svd(fine, full_matrices=False)
    kept = np.linalg.svd((directions / np.maximum(sizes, 1e-300)).T @ binned, compute_uv=False) ** 2
    if fitted.estimates_trials:
        kept[-1] *= _df_of_trials(fitted, n)
    return np.asarray(np.clip(1 - kept, 0.0, 1.0))


def _perturbed_binomial(fitted: Distribution) -> Distribution:
    """Return the fit, then a step ahead and a step behind for each free parameter, as rows."""
    n, p = fitted.params["n"], fitted.params["p"]
    if "p" in fitted.free:  # one more trial, at the same mean
        step = DIFFERENCE_STEP * p * (1 - p)
        rows = [(n, p), (n + 1, p * n / (n + 1)), (n, p + step), (n, p), (n, p - step)]
    else:
        rows = [(n, p), (n + 1, p), (n, p)]
    trials, chances = np.array(rows).T[:, :, None]
    return fitted.at(n=trials, p=chances)


def _df_of_trials(fitted: Distribution, size: int) -> float:
    """Return how far n acts as a continuous parameter: 0 once the data leave no doubt of it.

    Rounding an estimate to steps of d standard errors leaves about d² / 12 of its χ²(1) behind.
    """
    n, p = fitted.params["n"], fitted.params["p"]
    per_trial = p / (n * max(1 - p, 1e-12))
    information = per_trial**2 / 2 if "p" in fitted.free else per_trial
    return float(max(1 - size * information / 12, 0.0))


def check_trials(fitted: Distribution, most: float, notes: list[str]) -> None:
    """Report a binomial's estimated n, unless it is the greatest value listed."""
    if fitted.estimates_trials and (n := fitted.params["n"]) != most:
        warn_and_note(
            f"The number of trials was estimated, as {n:,.0f}. If it is known, give it for a "
            f"sharper test, as in params={{'n': {most if math.isfinite(most) else n:.0f}}}.",
            notes,
        )


def with_geometric_origin(
    dist: Distribution, *, has_zero: bool, is_doubtful: bool = False, notes: list[str]
) -> Distribution:
    """Decide where a geometric distribution starts, before anything is estimated."""
    if dist.name != "geometric" or not has_zero or "loc" in dist.params or dist.frozen:
        return dist
    meaning = "taken to count the failures before a success."
    if is_doubtful:
        remedy = "If they start at 1, pass params={'loc': 0}; if at 0, params={'loc': -1}."
        warn_and_note(f"The first bin covers 0, so the data are {meaning} {remedy}", notes)
    else:
        notes.append(f"The data include 0, so they are {meaning}")
    return dist.at(loc=-1.0)


def spanning_uniform(dist: Distribution, low: float, high: float, notes: list[str]) -> Distribution:
    """Lay a uniform distribution over the bins: their outer edges are given, not estimated."""
    if "loc" not in dist.free:
        low = dist.params["loc"]
    if "scale" not in dist.free:
        high = low + dist.params["scale"]
    if not 0 < high - low < math.inf:
        raise DataError(
            "These bins do not show where a uniform distribution would end. Give its ends as "
            "params={'loc': start, 'scale': width}."
        )
    notes.append(f"The uniform distribution spans the bins, from {low:g} to {high:g}.")
    return dist.fixing(loc=float(low), scale=float(high - low))
