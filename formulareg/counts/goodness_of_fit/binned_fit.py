"""A distribution fitted to labelled counts, and what lies beyond their first and last bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from formulareg.counts.goodness_of_fit.against_distribution import (
    FittedDistribution,
    against_distribution,
    fit_sample,
    spanning_uniform,
    with_geometric_origin,
)
from formulareg.counts.goodness_of_fit.bins import Bins
from formulareg.counts.goodness_of_fit.equal_widths import EqualWidths
from formulareg.counts.goodness_of_fit.estimation import fit_intervals
from formulareg.counts.goodness_of_fit.families import Distribution
from formulareg.counts.goodness_of_fit.label_edges import bins_from_labels
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts
from formulareg.counts.goodness_of_fit.read_sample import Sample
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult
from formulareg.counts.goodness_of_fit.rounding import (
    WHOLE_NUMBERS,
    Rounding,
    find_rounding,
    given_rounding,
    rounding_note,
)
from formulareg.counts.labels import Range, write_range
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Mask

MANY_BEYOND = 10  # edges that span the data leave about 2 expected beyond them, and rarely this


@dataclass(frozen=True, eq=False)
class BinnedFit:
    """Bins as they were labelled, and the distribution fitted to them.

    An end bin takes in the tail beyond it, if few values are expected there. Otherwise the count
    there is zero, where the labels show that nothing was seen: beyond a single value, or beyond
    edges that were spread evenly over the data. `is_range` says which end bins are ranges.
    """

    bins: Bins
    fit: FittedDistribution
    is_range: Mask
    has_equal_widths: bool
    name: object
    notes: list[str]

    def deviance(self) -> float:
        """Return G, before any pooling."""
        counts = self.bins.counts
        shares = self.fit.distribution.bin_probabilities(self.bins.edges[1:-1])
        return float(2 * special.rel_entr(counts, counts.sum() * shares).sum())

    @cached_property
    def beyond(self) -> Floats:
        """How many values the distribution expects below the first bin, and above the last."""
        tails = self.fit.distribution.bin_probabilities(self.bins.edges[[0, -1]])[[0, -1]]
        return np.asarray(self.bins.counts.sum() * tails)

    def share_seen(self) -> float:
        """Return how much of the distribution, were it not truncated, lies within the bins."""
        whole = self.fit.distribution.untruncated()
        return float(whole.bin_probabilities(self.bins.edges[[0, -1]])[1])

    def test(self, options: GoodnessOfFitOptions, notes: list[str]) -> GoodnessOfFitResult:
        """Extend the bins over the whole distribution, and test their counts."""
        bins, support = self.bins, self.fit.distribution.support()
        least = max(options.min_expected, 1)
        # A table's last value often stands for "or more", but its first hardly for "or less".
        is_zero = self.beyond >= [MANY_BEYOND if self.is_range[0] else least, MANY_BEYOND]
        # Opening would also hide the misfit of data that miss most of the distribution.
        is_zero &= (
            ~self.is_range | self.has_equal_widths | (2 * self.beyond.sum() > bins.counts.sum())
        )
        if is_zero.any():
            before, after = self._cuts_beyond(least)
            bins = bins.padded(
                before if is_zero[0] else before[:0], after if is_zero[1] else after[:0]
            )
        bins = bins.within(*support).opened(*support)
        return against_distribution(bins, self.fit, self.name, options, [*notes, *self.notes])

    def _cuts_beyond(self, least: float) -> tuple[Floats, Floats]:
        """Return cuts below and above the bins, as far out as the tails expect `least`."""
        dist, edges, step = self.fit.distribution, self.bins.edges, self.bins.step
        if step:
            grid = Rounding(step, edges[np.isfinite(edges)][0] + step / 2)
            cuts = FittedDistribution(dist, grid).fine_cuts()
        else:
            cuts = dist.quantiles(np.arange(1, 10) / 10)
        before = np.append(cuts[cuts < edges[0] - step / 2], edges[0])
        after = np.append(edges[-1], cuts[cuts > edges[-1] + step / 2])
        expected = self.bins.counts.sum() * dist.bin_probabilities(np.append(before, after))
        below, above = expected[: len(before)].cumsum(), expected[: len(before) : -1].cumsum()[::-1]
        return before[below >= least], after[above >= least]


def fit_bins(
    observed: LabelledCounts,
    equal_widths: EqualWidths | None,
    dist: Distribution,
    options: GoodnessOfFitOptions,
) -> BinnedFit:
    """Make bins of sorted counts, and estimate from the single values or else from the bins."""
    values = np.array([r.low for r in observed.ranges])
    single_values = all(r.is_single for r in observed.ranges)
    if single_values and not dist.discrete:
        bins, rounding = _bins_of_measurements(observed, values, options.rounded_to)
    else:
        bins = _bins_of_ranges(observed, equal_widths, dist, options.rounded_to)
        rounding = WHOLE_NUMBERS
    notes = [rounding_note(bins.step)] if bins.step and not dist.discrete else []

    lowest = bins.edges[np.argmax(bins.counts > 0) :][:2]
    is_doubtful = bins.closed is not None and lowest[1] > 0.5
    has_zero = lowest[0] == -0.5 or lowest[1] == 0.5
    dist = with_geometric_origin(dist, has_zero=has_zero, is_doubtful=is_doubtful, notes=notes)
    if dist.name == "uniform" and dist.free:
        dist = spanning_uniform(dist, bins.edges[0], bins.edges[-1], notes)
    if options.truncated:
        dist = dist.truncated(*bins.edges[[0, -1]])
    bins = bins.within(*dist.known_support())

    is_range = np.array([not observed.ranges[end].is_single for end in (0, -1)])
    if not dist.free:
        fit = FittedDistribution(dist, Rounding())
    elif single_values:
        fit = fit_sample(dist, Sample.of_table(values, observed.counts), rounding)
    else:
        edges = bins.edges.copy()
        edges[[0, -1]] = np.where(is_range, [-np.inf, np.inf], edges[[0, -1]])
        options.degrees_of_freedom(len(bins.counts), len(dist.free), pooled=False)
        fitted = fit_intervals(dist, edges[:-1], edges[1:], bins.counts)
        fit = FittedDistribution(fitted, Rounding(cuts=edges[np.isfinite(edges)]), grouped=True)
    return BinnedFit(bins, fit, is_range, equal_widths is not None, observed.labels.name, notes)


def _bins_of_ranges(
    observed: LabelledCounts,
    equal_widths: EqualWidths | None,
    dist: Distribution,
    step: float | None,
) -> Bins:
    """Make bins of ranges or whole numbers, with the exact edges where those can be recovered."""
    ranges, step = observed.ranges, 1.0 if dist.discrete else step
    rounding = Rounding(step) if step else None
    if equal_widths and step:
        ranges, grid = equal_widths.on_grid(step) or (ranges, rounding)
        rounding = rounding if dist.discrete else grid
    elif equal_widths:
        ranges = equal_widths.unrounded_ranges(estimates_two=len(dist.free) > 1)
    return bins_from_labels(observed.labels.tolist(), ranges, observed.counts, rounding)


def _bins_of_measurements(
    observed: LabelledCounts, values: Floats, step: float | None
) -> tuple[Bins, Rounding]:
    """Make bins of rounded values or midpoints. One off the grid joins the nearest point."""
    counts, labels = observed.counts, observed.labels.tolist()
    rounding = given_rounding(step, values, counts) if step else find_rounding(values, counts)
    if rounding.step:
        on_grid = rounding.holds(values).all()
        values, starts = np.unique(rounding.round(values), return_index=True)
        if not on_grid or len(values) < len(labels):
            labels = [write_range(x, x, has_high=True) for x in values.tolist()]
        counts = np.add.reduceat(counts, starts)
    elif 2 * np.count_nonzero(counts) > counts.sum():
        raise DataError("Most of these values occur once. Test raw values with chisq_gof_sample.")
    # Well-filled values with gaps between them are the midpoints of bins of unknown width.
    is_full = np.minimum(counts[1:], counts[:-1]) >= 10
    if rounding.step and not step and (is_full & (np.diff(values) > 1.5 * rounding.step)).sum() > 1:
        raise DataError(
            f"The values {listing(labels)} are unevenly spaced, so their bins are unknown. Label "
            f"the counts with intervals, such as '10-20', or pass rounded_to={rounding.step:g} if "
            "the values between were never seen."
        )
    ranges = [Range(x, x) for x in values.tolist()]
    return bins_from_labels(labels, ranges, counts, rounding), rounding
