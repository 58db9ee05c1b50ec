"""From a user's counts or sample, and a distribution, to bins and a fit."""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from formulareg.counts.bins import MAX_BINS, Bins, arrange
from formulareg.counts.distributions import Distribution
from formulareg.counts.estimation import fit_intervals, fixed_support
from formulareg.counts.fitted import Fit, against_fit, fit_sample
from formulareg.counts.frequencies import Frequencies
from formulareg.counts.goodness import Goodness, Settings
from formulareg.counts.labels import read_range
from formulareg.counts.resolution import WHOLE_NUMBERS, Resolution, find_resolution, prevailing_grid
from formulareg.counts.sample import Sample
from formulareg.counts.tally import report
from formulareg.counts.trials import lacks_trials
from formulareg.errors import DataError, FormularegError, listing, plural
from formulareg.linalg.arrays import Floats, Ints


def fit_counts(
    found: Frequencies, model: Distribution, settings: Settings, notes: list[str]
) -> Goodness:
    """Test counts, whose labels are values or ranges, against a distribution."""
    if not found.ranges:
        names = [label for label in found.labels if read_range(label) is None]
        raise DataError(
            f"A distribution needs bins of numbers, but {listing(names)} cannot be read so. Label "
            "the counts with numbers, pd.cut intervals, or text such as '10-19', '<10' or '7+'."
        )
    if found.is_unlabelled:
        last = len(found.counts) - 1
        notes.append(
            f"The counts have no labels, and are taken as those of the values 0 to {last}."
        )
        if model.name not in ("uniform", "randint") and _looks_raw(found.counts):
            report(
                "These look like raw values rather than counts. If so, use chisq_gof_sample.", notes
            )
    found = found.take(found.natural_order())
    ranges, values = found.ranges, np.array([r.low for r in found.ranges])
    singles = all(r.is_single for r in ranges)
    grid = prevailing_grid(values, found.counts) if singles and not model.discrete else None
    binned = _rounded(values, found.counts, grid) if grid else found
    bins = arrange(
        binned.labels.tolist(), binned.ranges, binned.counts, whole=model.discrete, notes=notes
    )
    if singles and not model.discrete:
        _refuse_uneven(bins)
    if not model.discrete and bins.step:
        notes.append(_rounding_note(bins.step))
    elif singles and not model.discrete and 2 * np.count_nonzero(found.counts) > found.counts.sum():
        raise DataError("Most of these values occur once. Test raw values with chisq_gof_sample.")

    lowest = bins.edges[np.argmax(bins.counts > 0) :][:2]
    is_doubtful = bins.closed is not None and lowest[1] > 0.5
    has_zero = lowest[0] == -0.5 or lowest[1] == 0.5
    model = _settled(model, has_zero=has_zero, is_doubtful=is_doubtful, notes=notes)
    if model.name == "uniform" and model.free:
        model = _spanning(model, bins.edges[0], bins.edges[-1], notes)
    if model.free:
        settings.degrees_of_freedom(len(bins.counts), len(model.free), pooled=False)
        bins = bins.opened(*fixed_support(model), notes)
    else:
        bins = _covering(bins, model, found.is_unlabelled, notes)

    if not model.free:
        fit = Fit(model, Resolution())
    elif singles:
        resolution = WHOLE_NUMBERS if model.discrete else grid or find_resolution(values)
        fit = fit_sample(model, Sample.of_table(values, found.counts), resolution)
    else:
        fitted = fit_intervals(model, bins.edges[:-1], bins.edges[1:], bins.counts)
        fit = Fit(fitted, Resolution(cuts=bins.edges[1:-1]), grouped=True)
    _check_trials(fit.distribution, ranges[-1].high, notes)
    _check_zeros(fit.distribution, found, notes)
    return against_fit(bins, fit, found.labels.name, settings, notes)


def _refuse_uneven(bins: Bins) -> None:
    """Refuse well-filled values with gaps between them: they stand for classes of unknown width."""
    listed = np.flatnonzero([label is not None for label in bins.given])
    is_full = bins.counts[listed] >= 10
    if np.count_nonzero((np.diff(listed) > 1) & is_full[1:] & is_full[:-1]) > 1:
        raise DataError(
            f"The values {listing([bins.given[i] for i in listed.tolist()])} are unevenly spaced, "
            "so their classes cannot be told. Label the counts with intervals, such as '10-20'."
        )


def _check_zeros(fitted: Distribution, found: Frequencies, notes: list[str]) -> None:
    """Report a first bin such as (0, 1], where the zeros that it leaves out would matter."""
    first = found.ranges[0]
    open_at_zero = fitted.discrete and first.low == 0 and not first.has_low
    if open_at_zero and found.counts.sum() * fitted.shares(np.array([0.5]))[0] >= 5:
        report(
            f"The first bin, {found.labels[0]}, leaves out 0, and was opened to take it in. If "
            "pd.cut dropped zeros, cut again with include_lowest=True.",
            notes,
        )


def _rounded(values: Floats, counts: Ints, grid: Resolution) -> Frequencies:
    centres, starts = np.unique(grid.centres(values).round(12), return_index=True)
    return Frequencies(pd.Index(centres), np.add.reduceat(counts, starts))


def _looks_raw(counts: Ints) -> bool:
    """Counts of successive values rise and fall smoothly; a long sample jumps about."""
    spread = np.var(counts)
    return bool(len(counts) >= 20 and spread and np.mean(np.diff(counts) ** 2.0) > 1.2 * spread)


def _covering(bins: Bins, model: Distribution, unlabelled: bool, notes: list[str]) -> Bins:
    """Open the end bins, first adding empty ones if the data miss most of the distribution."""
    deciles = model.quantiles(np.arange(1, 10) / 10) + model.discrete / 2
    low, high = bins.edges[[0, -1]]
    before, after = np.unique(deciles[deciles < low]), np.unique(deciles[deciles > high])
    if model.between(np.array([low]), np.array([high])).item() < 0.5:
        missed = "Most of the distribution lies beyond the bins, where the count is zero."
        if unlabelled and not model.discrete:
            report(f"{missed} Label the counts, or pass both results of np.histogram.", notes)
        else:
            notes.append(missed)
        bins = replace(
            bins,
            edges=np.r_[before, bins.edges, after],
            counts=np.pad(bins.counts, (len(before), len(after))),
            given=[None] * len(before) + bins.given + [None] * len(after),
        )
    return bins.opened(*model.support(), notes)


def fit_raw(
    sample: Sample, name: object, model: Distribution, bins: object, settings: Settings
) -> Goodness:
    """Bin a sample, and test it against a distribution."""
    notes = [f"Left out {plural(sample.missing, 'missing value')}."] if sample.missing else []
    resolution = WHOLE_NUMBERS if model.discrete else sample.resolution()
    if not model.discrete and resolution.is_coarse:
        notes.append(_rounding_note(resolution.step))
    model = _settled(model, has_zero=sample.low == 0, notes=notes)
    if model.name == "uniform" and model.free and resolution.step:
        margin = _margin(sample, resolution.step)
        model = _spanning(model, sample.low - margin, sample.high + margin, notes)
    _check_support(sample, model.name, *fixed_support(model))
    fit = fit_sample(model, sample, resolution)
    _check_trials(fit.distribution, sample.high, notes)
    low, high = fit.distribution.support()
    if model.name == "uniform":
        slack = 1e-12 * (high - low)
        _check_support(sample, model.name, low - slack, high + slack)

    cuts = resolution.snap(_cuts(bins, sample, fit, settings, notes))
    cuts = cuts[(cuts > low) & (cuts < high)]
    counts = sample.histogram(cuts + 1e-3 * resolution.step)  # a value on a boundary goes below it
    if resolution.step and not model.discrete:  # the support's ends need not lie on the grid
        low, high = -math.inf, math.inf
    edges = np.r_[low, cuts, high]
    binned = Bins(edges, counts, [None] * len(counts), resolution.step, "right")
    return against_fit(binned, fit, name, settings, notes)


def _cuts(bins: object, sample: Sample, fit: Fit, settings: Settings, notes: list[str]) -> Floats:
    """Return the inner edges: the user's, single values, or quantiles of the distribution."""
    model, n, step = fit.distribution, sample.n, fit.resolution.step
    if bins is None:
        most = int(n // max(settings.min_expected, 1))
        count = min(math.ceil(2 * n**0.4), most)
        settings.degrees_of_freedom(count, len(model.free), pooled=True)
        if step:
            first, last = model.quantiles(np.array([0.1 / n, 1 - 0.1 / n]))
            if last - first <= max(count, 40) * step:
                notes.append("Each value has a bin of its own, before pooling.")
                return np.arange(first - step, last + step, step)
        by_rule = count < most
        # Snapped to the grid, some fall just short: one bin fewer loses less than pooling pairs.
        for fewer in range(count, max(count // 2, len(model.free) + 1), -1) if step else ():
            shares = model.shares(fit.resolution.snap(_equal_cuts(model, fewer, step)))
            if n * shares[shares > 0].min() >= settings.min_expected:
                by_rule, count = by_rule and fewer == count, fewer
                break
        rule = (
            f"2n^0.4 for n = {n:,}"
            if by_rule
            else f"as many as expect {settings.min_expected:g} each"
        )
        notes.append(f"Chose {count:,} bins of {'nearly ' * (step > 0)}equal probability: {rule}.")
    elif isinstance(bins, Integral) and not isinstance(bins, bool) and 2 <= int(bins) <= MAX_BINS:
        count = int(bins)
    else:
        edges = _read_edges(bins)
        if sample.low < edges[0] or sample.high > edges[-1]:
            notes.append("The end bins were opened, to take in the values beyond the outer edges.")
        return edges[1:-1]
    return _equal_cuts(model, count, step)


def _equal_cuts(model: Distribution, count: int, step: float) -> Floats:
    quantiles = model.quantiles(np.arange(1, count) / count)
    return quantiles if model.discrete else quantiles - step / 2  # to snap to the nearest boundary


def _read_edges(bins: object) -> Floats:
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
    return edges


def _check_trials(fitted: Distribution, most: float, notes: list[str]) -> None:
    """Report a binomial's estimated n, unless it is the greatest value listed."""
    if lacks_trials(fitted) and (n := fitted.params["n"]) != most:
        report(
            f"The number of trials was estimated, as {n:,.0f}. If it is known, give it for a "
            f"sharper test, as in params={{'n': {most if math.isfinite(most) else n:.0f}}}.",
            notes,
        )


def _settled(
    model: Distribution, *, has_zero: bool, is_doubtful: bool = False, notes: list[str]
) -> Distribution:
    """Settle where a geometric distribution starts, before anything is estimated."""
    if model.name != "geometric" or not has_zero or "loc" in model.params or model.frozen:
        return model
    meaning = "taken to count the failures before a success."
    if is_doubtful:
        remedy = "If they start at 1, pass params={'loc': 0}; if at 0, params={'loc': -1}."
        report(f"The first bin covers 0, so the data are {meaning} {remedy}", notes)
    else:
        notes.append(f"The data include 0, so they are {meaning}")
    return model.at(loc=-1.0)


def _margin(sample: Sample, step: float) -> float:
    """Return how far a uniform distribution reaches beyond the ends of a sample on a grid.

    Drawn from the grid, the end values are as common as the others. Rounded to it, they are half
    as common. The likelier is taken, but a few whole numbers, as from a die, are always drawn.
    """
    cells = round((sample.high - sample.low) / step) + 1
    if cells < 3 or (step == 1 and cells <= 12):
        return step / 2
    inner = sample.histogram(np.array([sample.low + step / 2, sample.high - step / 2]))[1]
    gain = sample.n * math.log(cells / (cells - 1)) - (sample.n - inner) * math.log(2)
    return 0.0 if gain > 0 else step / 2


def _spanning(model: Distribution, low: float, high: float, notes: list[str]) -> Distribution:
    """Lay a uniform distribution over the bins: their outer edges are given, not estimated."""
    if "loc" not in model.free:
        low = model.params["loc"]
    if "scale" not in model.free:
        high = low + model.params["scale"]
    if not 0 < high - low < math.inf:
        raise DataError(
            "These bins do not show where a uniform distribution would end. Give its ends as "
            "params={'loc': start, 'scale': width}."
        )
    notes.append(f"The uniform distribution spans the bins, from {low:g} to {high:g}.")
    return model.fixing(loc=float(low), scale=float(high - low))


def _check_support(sample: Sample, name: str, low: float, high: float) -> None:
    if sample.low < low or sample.high > high:
        stray = sample.low if sample.low < low else sample.high
        raise DataError(
            f"The sample holds {stray:g}, which this {name} distribution never gives. Correct the "
            "data, move the distribution's ends with params=, or choose another distribution."
        )


def _rounding_note(step: float) -> str:
    to = f" to the nearest {step:g}" if step else ""
    return f"Values are taken as rounded{to}: bins meet midway between recorded values."
