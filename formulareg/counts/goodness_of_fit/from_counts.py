"""`chisq_gof`: goodness of fit of counts that are already in categories or bins."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.against_distribution import (
    FittedDistribution,
    against_distribution,
    check_trials,
    fit_sample,
    spanning_uniform,
    with_geometric_origin,
)
from formulareg.counts.goodness_of_fit.against_shares import against_shares
from formulareg.counts.goodness_of_fit.bins import Bins, bins_from_labels
from formulareg.counts.goodness_of_fit.estimation import fit_intervals
from formulareg.counts.goodness_of_fit.families import (
    Distribution,
    names_distribution,
    read_distribution,
)
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts, read_counts
from formulareg.counts.goodness_of_fit.read_sample import Sample
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitOptions, GoodnessOfFitResult
from formulareg.counts.goodness_of_fit.rounding import (
    WHOLE_NUMBERS,
    Rounding,
    find_rounding,
    rounding_note,
    rounding_of_most,
)
from formulareg.counts.labels import read_range
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, FormularegError, listing
from formulareg.linalg.arrays import Floats, Ints


def chisq_gof(
    counts: object,
    expected: object = None,
    *,
    params: Mapping[str, float] | None = None,
    ddof: int = 0,
    min_expected: float = 5,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
) -> GoodnessOfFitResult:
    """Test whether counts fit expected shares, or a distribution.

    Against a distribution, the bins are sorted, gaps are filled with zeros, the ends are opened
    to the whole support, and sparse bins are pooled. The summary says what was done.

    Parameters
    ----------
    counts : Series, dict or list
        Counts by bin. Bins are names, numbers, `pandas.cut` intervals, or text such as ``"7+"``,
        ``"<10"`` and ``"10-19"``. A column of categories, not yet counted, also serves, as
        does the pair that `numpy.histogram` returns.
    expected : optional
        None for equal shares. Or probabilities, counts or ratios; a dict or Series is matched by
        label. Or a scipy.stats distribution, or one of ``"normal"``, ``"poisson"``,
        ``"exponential"``, ``"binomial"``, ``"geometric"``, ``"negative_binomial"``,
        ``"uniform"``, ``"gamma"``, ``"lognormal"`` and ``"weibull"``.
    params : dict, optional
        Parameters to fix, as scipy.stats names them. The others are estimated, unless the
        distribution is frozen. Give the binomial its ``n`` if that is known.
    ddof : int
        How many parameters were estimated from these counts elsewhere.
    min_expected : float
        Ordered bins are pooled until each expects this many. Named categories are never pooled:
        if one expects fewer, the p-value is exact or simulated.
    statistic : {"pearson", "g"}
        Pearson's X², or the likelihood ratio G.
    method : {"auto", "asymptotic", "exact", "monte-carlo"}
        The source of `pvalue`. ``"auto"`` takes the limiting distribution unless expected counts
        are small. That limit allows for estimates made from finer data than the bins.
    seed : int or None
        Seeds the simulation, so that it is repeatable.

    Returns
    -------
    GoodnessOfFitResult

    Examples
    --------
    >>> import formulareg as fr
    >>> round(fr.chisq_gof([315, 108, 101, 32], [9, 3, 3, 1]).pvalue, 4)
    0.9254
    >>> counts = fr.datasets.load("bacteria").set_index("clumps").squares
    >>> result = fr.chisq_gof(counts, "poisson")
    >>> round(result.statistic, 3), result.df
    (74.946, 6)
    """
    options = GoodnessOfFitOptions(statistic, method, seed, ddof=ddof, min_expected=min_expected)
    notes: list[str] = []
    observed = read_counts(counts, notes)
    if names_distribution(expected):
        dist = read_distribution(expected, params)
        observed = observed.without_total(notes)
        by_name = dist.name == "uniform" and params is None and dist.free and not observed.ranges
        if not by_name:
            return _bin_and_fit(observed, dist, options, notes)
        expected = None  # uniform over named categories
    elif params is not None:
        raise FormularegError("params belong to a distribution: name one, such as 'poisson'.")
    return against_shares(observed, expected, options, notes)


def _bin_and_fit(
    observed: LabelledCounts, dist: Distribution, options: GoodnessOfFitOptions, notes: list[str]
) -> GoodnessOfFitResult:
    """Test counts, whose labels are values or ranges, against a distribution."""
    if not observed.ranges:
        names = [label for label in observed.labels if read_range(label) is None]
        raise DataError(
            f"A distribution needs bins of numbers, but {listing(names)} cannot be read so. Label "
            "the counts with numbers, pd.cut intervals, or text such as '10-19', '<10' or '7+'."
        )
    if observed.is_unlabelled:
        last = len(observed.counts) - 1
        notes.append(
            f"The counts have no labels, and are taken as those of the values 0 to {last}."
        )
        if dist.name not in ("uniform", "randint") and _looks_like_raw_values(observed.counts):
            warn_and_note(
                "These look like raw values rather than counts. If so, use chisq_gof_sample.", notes
            )
    observed = observed.take(observed.sorted_order())
    ranges, values = observed.ranges, np.array([r.low for r in observed.ranges])
    single_values = all(r.is_single for r in ranges)
    grid = (
        rounding_of_most(values, observed.counts) if single_values and not dist.discrete else None
    )
    binned = _rounded(values, observed.counts, grid) if grid else observed
    bins = bins_from_labels(
        binned.labels.tolist(), binned.ranges, binned.counts, discrete=dist.discrete, notes=notes
    )
    if single_values and not dist.discrete:
        _refuse_uneven(bins)
    if not dist.discrete and bins.step:
        notes.append(rounding_note(bins.step))
    elif (
        single_values
        and not dist.discrete
        and 2 * np.count_nonzero(observed.counts) > observed.counts.sum()
    ):
        raise DataError("Most of these values occur once. Test raw values with chisq_gof_sample.")

    lowest = bins.edges[np.argmax(bins.counts > 0) :][:2]
    is_doubtful = bins.closed is not None and lowest[1] > 0.5
    has_zero = lowest[0] == -0.5 or lowest[1] == 0.5
    dist = with_geometric_origin(dist, has_zero=has_zero, is_doubtful=is_doubtful, notes=notes)
    if dist.name == "uniform" and dist.free:
        dist = spanning_uniform(dist, bins.edges[0], bins.edges[-1], notes)
    if dist.free:
        options.degrees_of_freedom(len(bins.counts), len(dist.free), pooled=False)
        bins = bins.opened(*dist.known_support(), notes)
    else:
        bins = _cover_distribution(bins, dist, observed.is_unlabelled, notes)

    if not dist.free:
        fit = FittedDistribution(dist, Rounding())
    elif single_values:
        rounding = WHOLE_NUMBERS if dist.discrete else grid or find_rounding(values)
        fit = fit_sample(dist, Sample.of_table(values, observed.counts), rounding)
    else:
        fitted = fit_intervals(dist, bins.edges[:-1], bins.edges[1:], bins.counts)
        fit = FittedDistribution(fitted, Rounding(cuts=bins.edges[1:-1]), grouped=True)
    check_trials(fit.distribution, ranges[-1].high, notes)
    _check_zeros(fit.distribution, observed, notes)
    return against_distribution(bins, fit, observed.labels.name, options, notes)


def _refuse_uneven(bins: Bins) -> None:
    """Refuse well-filled values with gaps between them: they stand for classes of unknown width."""
    listed = np.flatnonzero([label is not None for label in bins.own_labels])
    is_full = bins.counts[listed] >= 10
    if np.count_nonzero((np.diff(listed) > 1) & is_full[1:] & is_full[:-1]) > 1:
        raise DataError(
            f"The values {listing([bins.own_labels[i] for i in listed.tolist()])} are unevenly "
            "spaced, so their bins are unknown. Label the counts with intervals, such as '10-20'."
        )


def _check_zeros(fitted: Distribution, observed: LabelledCounts, notes: list[str]) -> None:
    """Report a first bin such as (0, 1], where the zeros that it leaves out would matter."""
    first = observed.ranges[0]
    open_at_zero = fitted.discrete and first.low == 0 and not first.has_low
    if open_at_zero and observed.counts.sum() * fitted.bin_probabilities(np.array([0.5]))[0] >= 5:
        warn_and_note(
            f"The first bin, {observed.labels[0]}, leaves out 0, and was opened to take it in. If "
            "pd.cut dropped zeros, cut again with include_lowest=True.",
            notes,
        )


def _rounded(values: Floats, counts: Ints, grid: Rounding) -> LabelledCounts:
    centres, starts = np.unique(grid.round(values).round(12), return_index=True)
    return LabelledCounts(pd.Index(centres), np.add.reduceat(counts, starts))


def _looks_like_raw_values(counts: Ints) -> bool:
    """Counts of successive values rise and fall smoothly; a long sample jumps about."""
    spread = np.var(counts)
    return bool(len(counts) >= 20 and spread and np.mean(np.diff(counts) ** 2.0) > 1.2 * spread)


def _cover_distribution(bins: Bins, dist: Distribution, unlabelled: bool, notes: list[str]) -> Bins:
    """Open the end bins, first adding empty ones if the data miss most of the distribution."""
    deciles = dist.quantiles(np.arange(1, 10) / 10) + dist.discrete / 2
    low, high = bins.edges[[0, -1]]
    before, after = np.unique(deciles[deciles < low]), np.unique(deciles[deciles > high])
    if dist.between(np.array([low]), np.array([high])).item() < 0.5:
        missed = "Most of the distribution lies beyond the bins, where the count is zero."
        if unlabelled and not dist.discrete:
            warn_and_note(
                f"{missed} Label the counts, or pass both results of np.histogram.", notes
            )
        else:
            notes.append(missed)
        bins = replace(
            bins,
            edges=np.r_[before, bins.edges, after],
            counts=np.pad(bins.counts, (len(before), len(after))),
            own_labels=[None] * len(before) + bins.own_labels + [None] * len(after),
        )
    return bins.opened(*dist.support(), notes)
