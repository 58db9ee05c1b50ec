"""Goodness of fit to a distribution, allowing for how its parameters were estimated."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from formulareg.counts import chisquare
from formulareg.counts.bins import Bins
from formulareg.counts.distributions import Distribution
from formulareg.counts.estimation import (
    fit_intervals,
    fit_values,
    information_lost,
    is_poisson_limit,
    midpoints,
)
from formulareg.counts.goodness import Goodness, Settings
from formulareg.counts.pvalues import PValue, from_tail, simulated
from formulareg.counts.resolution import Resolution
from formulareg.counts.sample import Sample
from formulareg.errors import DataError, FormularegError, listing
from formulareg.linalg.arrays import Floats, Ints

_BOOTSTRAP_DRAWS = 999
_PROPER_NAMES = {"poisson": "Poisson", "weibull": "Weibull"}
# Cells between these quantiles hold practically all the information in exact values.
_FINE_LEVELS = special.ndtr(np.linspace(-6.5, 6.5, 1001))
# A fit this much less likely (in twice the log-likelihood) lifts a 5% error rate to about 6%.
_TOLERABLE_BIAS = 0.25


@dataclass(frozen=True, eq=False)
class Fit:
    """A distribution with every parameter set, and the cells that its estimates could tell apart.

    `unbiased` replaces it in the p-value, where rounding has biased the customary estimates.
    """

    distribution: Distribution
    resolution: Resolution
    grouped: bool = False
    unbiased: "Fit | None" = None

    def fine_cuts(self) -> Floats:
        """Return the edges of those cells."""
        if self.grouped and self.resolution.cuts is not None:
            return self.resolution.cuts
        if step := self.resolution.step:  # a short grid is quicker listed than found by quantiles
            low, high = self.distribution.quantiles(_FINE_LEVELS[[0, -1]])
            if high - low < step * len(_FINE_LEVELS):
                return self.resolution.snap(np.arange(low - step, high + step, step))
        return self.resolution.snap(self.distribution.quantiles(_FINE_LEVELS))

    def repeat(self, cuts: Floats, counts: Ints) -> Distribution:
        """Estimate in the same way from other counts in the cells between `cuts`."""
        model, lower, upper = self.distribution, np.append(-np.inf, cuts), np.append(cuts, np.inf)
        if self.grouped:
            return fit_intervals(model, lower, upper, counts)
        return fit_values(model, Sample.of_table(midpoints(model, lower, upper), counts))


def fit_sample(model: Distribution, sample: Sample, resolution: Resolution) -> Fit:
    """Estimate from single values, and again from their intervals if they are coarsely rounded."""
    if not model.free:
        return Fit(model, resolution)
    low, _ = model.support()
    # Such densities are zero or infinite at the end of their support: no likelihood is greatest.
    at_end = sample.low == low and model.name not in ("exponential", "uniform", "pareto")
    if model.discrete or not resolution.is_coarse or sample.counts is None:
        if at_end:
            raise DataError(
                f"The sample holds {low:g}, and a {model.name} distribution can only be fitted to "
                "values above that. Remove them, or move the origin with params={'loc': ...}."
            )
        return Fit(fit_values(model, sample), resolution)

    lower, upper = resolution.cells(sample.values)
    if at_end:
        return Fit(fit_intervals(model, lower, upper, sample.counts), resolution, grouped=True)
    customary = Fit(fit_values(model, sample), resolution)
    if len(sample.values) > 2000 or model.name == "uniform":  # too fine to matter
        return customary
    try:
        grouped = fit_intervals(model, lower, upper, sample.counts)
    except DataError:
        return customary
    best, usual = (
        np.log(d.between(lower, upper) + 1e-300) @ sample.counts
        for d in (grouped, customary.distribution)
    )
    if 2 * (best - usual) <= _TOLERABLE_BIAS:
        return customary
    return replace(customary, unbiased=Fit(grouped, resolution, grouped=True))


def against_fit(
    bins: Bins, fit: Fit, name: object, settings: Settings, notes: list[str]
) -> Goodness:
    """Pool bins that cover the support, and test their counts against a fitted distribution."""
    model, given = fit.distribution, len(bins.counts)
    expected = bins.counts.sum() * model.shares(bins.edges[1:-1])
    bins, expected = bins.pooled(expected, settings.min_expected, notes)
    counts, pooled = bins.counts, len(bins.counts) < given
    df = settings.degrees_of_freedom(len(counts), len(model.free), pooled=pooled)
    if model.free:
        source = "the grouped counts, by maximum likelihood" if fit.grouped else "the single values"
        notes.append(f"Estimated {listing(model.free, quote=False)} from {source}.")
        if is_poisson_limit(model):
            way = "less" if model.name == "binomial" else "more"
            notes.append(f"The data vary no {way} than Poisson counts: n is as good as infinite.")
        pvalue = _pvalue_after_estimating(bins, expected, fit, df, settings)
    else:
        pvalue = settings.pvalue(counts, expected, df)
    return Goodness(
        bins.index(name),
        counts,
        expected,
        settings.contributions(counts, expected),
        f"{_PROPER_NAMES.get(model.name, model.name.replace('_', ' '))} distribution",
        settings.outcome(counts, expected, df, pvalue, notes),
        dict(model.params),
        model.free,
    )


def _statistic(counts: Ints, model: Distribution, cuts: Floats, settings: Settings) -> float:
    expected = np.maximum(counts.sum() * model.shares(cuts), 1e-290)
    return float(settings.contributions(counts, expected).sum())


def _pvalue_after_estimating(
    bins: Bins, expected: Floats, fit: Fit, df: int, settings: Settings
) -> PValue:
    cuts, model = bins.edges[1:-1], (fit.unbiased or fit).distribution
    statistic = _statistic(bins.counts, model, cuts, settings)
    if fit.unbiased:
        pvalue = _pvalue_after_estimating(bins, expected, fit.unbiased, df, settings)
        values = ", ".join(f"{key} {model.params[key]:.4g}" for key in model.free)
        return replace(pvalue, source=f"{pvalue.source}, allowing for rounding").noting(
            "Rounding this coarse biases those estimates, and inflates the statistic. The "
            f"p-value is that of a fit that allows for it: {values}, statistic {statistic:.4g}."
        )
    if not settings.wants_tail(expected):
        return _bootstrap(statistic, bins, fit, settings)
    weights = information_lost(model, fit.fine_cuts(), cuts, int(bins.counts.sum()))
    if weights.max() < 1e-8:
        return from_tail(statistic, df)
    source = "Chernoff-Lehmann limit"
    if settings.options.statistic == "g":  # G runs high by this much, where X² does not
        excess = ((1 / expected).sum() - 1 / expected.sum()) / 6
        statistic /= 1 + excess / (df + weights.sum())
        source += ", with Williams's correction"
    return PValue(chisquare.weighted_tail(statistic, df, weights), source).noting(
        "Estimates from finer data than the bins make the textbook p-value too small; the "
        "Chernoff-Lehmann limit allows for them."
    )


def _bootstrap(statistic: float, bins: Bins, fit: Fit, settings: Settings) -> PValue:
    """Draw from the fitted distribution, and estimate afresh from each draw."""
    if settings.options.method == "exact":
        raise FormularegError(
            'There is no exact p-value when parameters are estimated. Use method="monte-carlo", '
            "or fix them all with params=."
        )
    rng = np.random.default_rng(settings.options.seed)
    cuts = bins.edges[1:-1]
    cells = np.union1d(fit.fine_cuts(), cuts)
    starts = np.append(0, np.searchsorted(cells, cuts) + 1)
    shares = fit.distribution.shares(cells)
    statistics = []
    for _ in range(_BOOTSTRAP_DRAWS):
        counts = rng.multinomial(bins.counts.sum(), shares / shares.sum())
        try:
            refitted = fit.repeat(cells, counts)
        except DataError:  # such data would have been refused, not tested
            continue
        statistics.append(_statistic(np.add.reduceat(counts, starts), refitted, cuts, settings))
    extreme = np.count_nonzero(np.array(statistics) >= chisquare.tie_threshold(statistic))
    return simulated(int(extreme), max(len(statistics), 1))
