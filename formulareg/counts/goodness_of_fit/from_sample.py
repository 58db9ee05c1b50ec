"""`chisq_gof_sample`: goodness of fit of single values, which are first put into bins."""

import math
from collections.abc import Mapping
from numbers import Integral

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
from formulareg.counts.goodness_of_fit.bins import MAX_BINS, Bins
from formulareg.counts.goodness_of_fit.families import read_distribution
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.read_sample import Sample, read_sample
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult
from formulareg.counts.goodness_of_fit.rounding import WHOLE_NUMBERS, Rounding, rounding_note
from formulareg.errors import DataError, FormularegError, plural
from formulareg.linalg.arrays import Floats


def chisq_gof_sample(
    values: object,
    distribution: object,
    *,
    bins: object = None,
    params: Mapping[str, float] | None = None,
    rounded_to: float | None = None,
    truncated: bool = False,
    ddof: int = 0,
    min_expected: float = 5,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
    progress: bool | None = None,
) -> GoodnessOfFitResult:
    """Bin a sample of numbers, and test whether it fits a distribution.

    Parameters are estimated from the sample itself, and `pvalue` allows for that. If the values
    are rounded, bins meet midway between recorded values. Missing values are left out and counted.

    Parameters
    ----------
    values : Series, array or list
        The sample. A Dask Series is summarised partition by partition.
    distribution : str or scipy.stats distribution
        As `expected` is for `chisq_gof`.
    bins : int or sequence, optional
        A number of equally probable bins, or edges as for `pandas.cut`; the end bins are opened.
        By default ⌈2 n^0.4⌉ equally probable bins, or as many as expect `min_expected` each; data
        with few possible values get a bin for each.
    rounded_to : float, optional
        The step that the values were recorded to, or 0 for none. By default their ties show it.
    truncated : bool
        Whether values beyond the outer edges of `bins` could not be seen; or, if no edges are
        given, values beyond the least and greatest. The distribution is then cut off there.
    params, ddof, min_expected, statistic, method, seed
        As for `chisq_gof`.
    progress : bool, optional
        Whether to show a progress bar for Dask. By default, long passes do.

    Returns
    -------
    GoodnessOfFitResult

    Examples
    --------
    >>> import numpy as np
    >>> import formulareg as fr
    >>> waits = np.random.default_rng(1).exponential(10, size=200)
    >>> fr.chisq_gof_sample(waits, "exponential").pvalue < 0.05
    False
    >>> fr.chisq_gof_sample(waits, "normal").pvalue < 0.05
    True
    """
    options = GoodnessOfFitOptions(
        statistic,
        method,
        seed,
        ddof=ddof,
        min_expected=min_expected,
        rounded_to=rounded_to,
        truncated=truncated,
    )
    dist = read_distribution(distribution, params)
    count, edges = _read_bins(bins)
    sample, name = read_sample(values, discrete=dist.discrete, progress=progress)
    notes = [f"Left out {plural(sample.missing, 'missing value')}."] if sample.missing else []
    options.check_rounding(dist)
    rounding = WHOLE_NUMBERS if dist.discrete else sample.rounding(rounded_to)
    if not dist.discrete and rounding.is_rounded:
        notes.append(rounding_note(rounding.step))
    dist = with_geometric_origin(dist, has_zero=sample.low == 0, notes=notes)
    if dist.name == "uniform" and dist.free and rounding.step:
        margin = _uniform_overhang(sample, rounding.step)
        dist = spanning_uniform(dist, sample.low - margin, sample.high + margin, notes)
    if truncated:
        dist = dist.truncated(*_limits(sample, edges, rounding))
    _check_support(sample, dist.name, *dist.known_support())
    fit = fit_sample(dist, sample, rounding)
    check_trials(fit.distribution, sample.high, notes)
    low, high = fit.distribution.support()
    if dist.name == "uniform":
        slack = 1e-12 * (high - low)
        _check_support(sample, dist.name, low - slack, high + slack)

    changes: tuple[str, ...] = ()
    if edges is not None:
        cuts = edges[1:-1]
        if sample.low < edges[0] or sample.high > edges[-1]:
            changes = ("The end bins also hold the values beyond the outer edges.",)
    elif count:
        cuts = _equal_cuts(fit, count)
    else:
        cuts, changes = _default_cuts(sample.n, fit, options)
    cuts = rounding.nearest_boundaries(cuts)
    cuts = cuts[(cuts > low) & (cuts < high)]
    counts = sample.histogram(cuts + rounding.leeway(cuts))
    if rounding.step and not (dist.discrete or truncated):  # the support may end off the grid
        low, high = -math.inf, math.inf
    labels: list[object] = [None] * len(counts)
    binned = Bins(np.r_[low, cuts, high], counts, labels, rounding.step, "right", changes)
    return against_distribution(binned, fit, name, options, notes)


def _limits(sample: Sample, edges: Floats | None, rounding: Rounding) -> Floats:
    """Return the limits of a truncated sample: the outer edges, or else its own extremes."""
    low, high = (sample.low, sample.high) if edges is None else edges[[0, -1]]
    if sample.low < low or sample.high > high:
        raise DataError(
            f"The sample runs from {sample.low:g} to {sample.high:g}, so it was not truncated at "
            f"the outer edges, {low:g} and {high:g}. Widen them, or remove the values beyond."
        )
    limits = np.array([low, high])
    if rounding.step:  # the lowest edge holds its own value only if that was seen
        limits[0] -= rounding.step * (sample.low == low)
        limits[np.isfinite(limits)] = rounding.nearest_boundaries(limits)
    return limits


def _default_cuts(
    n: int, fit: FittedDistribution, options: GoodnessOfFitOptions
) -> tuple[Floats, tuple[str, ...]]:
    """Return a bin for each value if there are few, or else equally probable bins and a note."""
    dist, step = fit.distribution, fit.rounding.step
    count = min(math.ceil(2 * n**0.4), int(n // max(options.min_expected, 1)))
    options.degrees_of_freedom(count, len(dist.free), pooled=True)
    if step:
        first, last = dist.quantiles(np.array([0.1 / n, 1 - 0.1 / n]))
        if last - first <= max(count, 40) * step:
            return np.arange(first - step, last + step, step), ()
        # On the grid, some expect just too few: one bin fewer loses less than pooling pairs.
        for fewer in range(count, max(count // 2, len(dist.free) + 1), -1):
            shares = dist.bin_probabilities(
                fit.rounding.nearest_boundaries(_equal_cuts(fit, fewer))
            )
            if n * shares[shares > 0].min() >= options.min_expected:
                count = fewer
                break
    return _equal_cuts(fit, count), (f"The bins have {'nearly ' * (step > 0)}equal probability.",)


def _equal_cuts(fit: FittedDistribution, count: int) -> Floats:
    quantiles = fit.distribution.quantiles(np.arange(1, count) / count)
    # Half a step down, each moves to the boundary that is nearest.
    return quantiles if fit.distribution.discrete else quantiles - fit.rounding.step / 2


def _read_bins(bins: object) -> tuple[int | None, Floats | None]:
    """Return the number of bins or their edges, whichever was given."""
    if bins is None:
        return None, None
    if isinstance(bins, Integral) and 2 <= int(bins) <= MAX_BINS:
        return int(bins), None
    if isinstance(bins, pd.IntervalIndex) and len(bins):
        bins = np.append(bins.left, bins.right[-1])
    try:
        edges = np.asarray(bins, dtype=float)
    except (TypeError, ValueError):
        edges = np.array([])
    if edges.ndim != 1 or len(edges) < 3 or not (edges[1:] > edges[:-1]).all():
        raise FormularegError(
            f"bins must be a whole number from 2 to {MAX_BINS:,}, or three or more increasing "
            "edges, as for pd.cut."
        )
    return None, edges


def _uniform_overhang(sample: Sample, step: float) -> float:
    """Return how far a uniform distribution reaches beyond the ends of a sample on a grid.

    A discrete uniform gives its end values as often as the others; a rounded continuous one, half
    as often. The likelier is taken, but a few whole numbers, as from a die, are always discrete.
    """
    cells = round((sample.high - sample.low) / step) + 1
    if cells < 3 or (step == 1 and cells <= 12):
        return step / 2
    inner = sample.histogram(np.array([sample.low + step / 2, sample.high - step / 2]))[1]
    gain = sample.n * math.log(cells / (cells - 1)) - (sample.n - inner) * math.log(2)
    return 0.0 if gain > 0 else step / 2


def _check_support(sample: Sample, name: str, low: float, high: float) -> None:
    if sample.low < low or sample.high > high:
        stray = sample.low if sample.low < low else sample.high
        raise DataError(
            f"The sample holds {stray:g}, which this {name} distribution never gives. Correct the "
            "data, move the distribution's ends with params=, or choose another distribution."
        )
