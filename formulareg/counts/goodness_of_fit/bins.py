"""Ordered bins with their counts: sorted, with gaps filled, ends opened and sparse bins pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.rounding import find_rounding
from formulareg.counts.labels import Range, write_range
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Floats, Ints

MAX_BINS = 1_000_000


@dataclass(frozen=True, eq=False)
class Bins:
    """Adjoining bins.

    Attributes
    ----------
    edges, counts
        There is one more edge than counts. The inner edges are called cuts.
    own_labels
        The user's label for each bin that is unchanged, and None for the others.
    step
        If not 0, values are rounded to this, and edges fall midway between recorded values.
    closed
        The closed side of the intervals that label the other bins; None for text labels.
    """

    edges: Floats
    counts: Ints
    own_labels: list[object]
    step: float = 0.0
    closed: Literal["left", "right"] | None = None

    def label(self, position: int) -> object:
        """Return the label of one bin."""
        if self.own_labels[position] is not None:
            return self.own_labels[position]
        low, high = self.edges[position : position + 2].tolist()
        if self.step:
            places = 6 - math.floor(math.log10(self.step))  # hides the error in adding half a step
            low, high = round(low + self.step / 2, places), round(high - self.step / 2, places)
        elif self.closed:
            return pd.Interval(low, high, self.closed)
        return write_range(low, high, has_high=self.step > 0)

    def index(self, name: object) -> pd.Index:
        """Return the labels of all the bins."""
        if self.closed and not self.step:
            return pd.IntervalIndex.from_breaks(self.edges, self.closed, name=name)
        return pd.Index([self.label(i) for i in range(len(self.counts))], name=name)

    def opened(self, low: float, high: float, notes: list[str]) -> Self:
        """Stretch the end bins over the support from `low` to `high`, and drop any outside it."""
        inside = (self.edges[1:] > low) & (self.edges[:-1] < high)
        if (outside := np.flatnonzero(~inside & (self.counts > 0))).size:
            raise DataError(
                f"There are counts at {listing([self.label(i) for i in outside.tolist()])}, which "
                "the distribution never gives. Correct the data, or choose another distribution."
            )
        first, last = np.flatnonzero(inside)[[0, -1]]
        edges, own_labels = self.edges[first : last + 2].copy(), self.own_labels[first : last + 1]
        stretched = [end for end, short in ((0, edges[0] > low), (-1, edges[-1] < high)) if short]
        for end in stretched:
            own_labels[end] = None
            bound = high if end else low
            # A label on a grid can only name an end that lies on that grid.
            on_grid = not self.step or ((bound - float(edges[end])) / self.step).is_integer()
            edges[end] = bound if on_grid else math.copysign(math.inf, bound - edges[end])
        result = replace(
            self, edges=edges, counts=self.counts[first : last + 1], own_labels=own_labels
        )
        if stretched:
            ends = " and ".join(
                str(short_label(result.label(end % len(own_labels)))) for end in stretched
            )
            notes.append(f"Opened the end bins to cover the whole distribution: {ends}.")
        return result

    def pooled(self, expected: Floats, least: float, notes: list[str]) -> tuple[Self, Floats]:
        """Merge bins from each tail towards the mode, until each expects `least`."""
        starts = _pool_starts(expected, max(least * (1 - 1e-9), 1e-290))
        if len(starts) == len(expected):
            return self, expected
        sizes = np.diff(starts, append=len(expected))
        result = replace(
            self,
            edges=np.append(self.edges[starts], self.edges[-1]),
            counts=np.add.reduceat(self.counts, starts),
            own_labels=[
                self.own_labels[i] if size == 1 else None
                for i, size in zip(starts, sizes, strict=True)
            ],
        )
        merged = [result.label(i) for i in np.flatnonzero(sizes > 1).tolist()]
        notes.append(
            f"Pooled {sizes[sizes > 1].sum():,} bins into {len(merged):,}, so that each expects at "
            f"least {least:g}: {listing([*map(short_label, merged)], quote=False)}."
        )
        return result, np.add.reduceat(expected, starts)


def short_label(label: object) -> object:
    """Shorten the ends of an interval for display, keeping three digits of its width."""
    if not isinstance(label, pd.Interval) or not isinstance(label.left, float):
        return label
    ends = label.left, label.right
    width = label.length if math.isfinite(label.length) else min(map(abs, ends)) / 100
    places = max(2 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 0
    low, high = (f"{round(end, places) + 0.0:.15g}" for end in ends)
    opening = "[" if label.closed_left and math.isfinite(label.left) else "("
    closing = "]" if label.closed_right and math.isfinite(label.right) else ")"
    return f"{opening}{low}, {high}{closing}"


def _pool_starts(expected: Floats, least: float) -> Ints:
    """Return the position of the first bin of each group that is pooled."""
    peak = int(np.argmax(expected))
    left = _group_ends(expected[:peak], least)
    right = [len(expected) - end for end in reversed(_group_ends(expected[:peak:-1], least))]
    starts = [0, *left, *right]
    totals, middle = np.add.reduceat(expected, starts), len(left)
    if totals[middle] < least and len(starts) > 1:  # it joins the smaller of its neighbours
        before, after = np.r_[np.inf, totals, np.inf][[middle, middle + 2]]
        del starts[middle if before <= after else middle + 1]
    return np.array(starts)


def _group_ends(expected: Floats, least: float) -> list[int]:
    ends, total = [], 0.0
    for position, count in enumerate(expected.tolist(), start=1):
        total += count
        if total >= least:
            ends.append(position)
            total = 0.0
    return ends


def bins_from_labels(
    labels: Sequence[object],
    ranges: Sequence[Range],
    counts: Ints,
    *,
    discrete: bool,
    notes: list[str],
) -> Bins:
    """Make bins of labelled counts that are sorted by range, and fill any gaps with zeros."""
    lower, upper, step = _discrete_ends(ranges) if discrete else _continuous_ends(ranges)
    if len(ranges) > 2 and math.isinf(upper[-1] - lower[0]):
        _join_open_ends(labels, lower, upper, step or _last_place(ranges), notes)
    if (empty := upper <= lower).any() and counts[empty].any():
        shown = listing([labels[i] for i in np.flatnonzero(empty & (counts > 0)).tolist()])
        need = "no whole number, as this distribution needs" if discrete else "no range of values"
        raise DataError(f"There are counts at {shown}, which covers {need}. Check the labels.")

    edges = [lower[~empty][0]]
    own_labels: list[object] = []
    filled: list[int] = []
    tolerance = 1e-2 * step
    for i in np.flatnonzero(~empty).tolist():
        gap = lower[i] - edges[-1] if lower[i] != edges[-1] else 0.0
        if gap < -tolerance:
            raise DataError(
                f"The bins {listing([own_labels[-1], labels[i]])} overlap. Label them so that each "
                "value has one bin, as in '0-9', '10-19', or use the intervals of pd.cut."
            )
        if gap > tolerance:
            by_value = step and min(upper[i] - lower[i], edges[-1] - edges[-2]) < step + tolerance
            missing = max(round(gap / step), 1) if by_value else 1
            if len(filled) + missing > MAX_BINS:
                raise DataError(
                    f"Filling the gap from {listing(own_labels[-1:])} to {listing([labels[i]])} "
                    f"would pass the limit of {MAX_BINS:,} bins. If neither is a mistake or a code "
                    "for missing, use chisq_gof_sample, or wider bins."
                )
            edges.extend(np.linspace(edges[-1], lower[i], missing + 1)[1:])
            own_labels.extend([None] * missing)
            filled.extend([0] * missing)
        edges.append(upper[i])
        own_labels.append(labels[i])
        filled.append(counts[i])

    bins = Bins(np.array(edges), np.array(filled), own_labels, step, _closed_side(labels))
    if gaps := [i for i, label in enumerate(own_labels) if label is None]:
        first, last = (short_label(bins.label(i)) for i in (gaps[0], gaps[-1]))
        where = f"from {first} to {last}" if len(gaps) > 1 else f"at {first}"
        notes.append(f"Filled {plural(len(gaps), 'missing bin')} with zero, {where}.")
    return bins


def _join_open_ends(
    labels: Sequence[object], lower: Floats, upper: Floats, unit: float, notes: list[str]
) -> None:
    """Read an open-ended label that is out by one, as in 61-70, 70+, as all that lies beyond."""
    for end, beside, own, other, far in (0, 1, upper, lower, lower), (-1, -2, lower, upper, upper):
        if math.isfinite(far[end]) or not isinstance(labels[end], str):
            continue
        if not 0.01 * unit < abs(own[end] - other[beside]) < 1.01 * unit:
            continue
        if upper[beside] - lower[beside] >= 4 * unit:
            own[end] = other[beside]
            notes.append(f"Took {labels[end]!r} to hold all that lies beyond {labels[beside]!r}.")
        elif lower[1:][end] > upper[:-1][end] and str(labels[end]).strip()[:1] in "<>":
            warn_and_note(
                f"No bin holds the value between {labels[beside]!r} and {labels[end]!r}, so it "
                "counts as never seen. If the open bin includes its end, write >= or <=.",
                notes,
            )


def _last_place(ranges: Sequence[Range]) -> float:
    """Return the value of the last decimal place that the labels use, or 1."""
    ends = {x for r in ranges for x in r[:2] if math.isfinite(x)}
    return float(10.0 ** min([0, *(int(Decimal(f"{x:.12g}").as_tuple().exponent) for x in ends)]))


def _closed_side(labels: Sequence[object]) -> Literal["left", "right"] | None:
    sides = {label.closed if isinstance(label, pd.Interval) else None for label in labels}
    return "left" if sides == {"left"} else "right" if sides == {"right"} else None


def _discrete_ends(ranges: Sequence[Range]) -> tuple[Floats, Floats, float]:
    low, high, has_low, has_high = np.array(ranges, dtype=float).T
    first = np.where(has_low, np.ceil(low), np.floor(low) + 1)
    last = np.where(has_high, np.floor(high), np.ceil(high) - 1)
    return first - 0.5, last + 0.5, 1.0


def _continuous_ends(ranges: Sequence[Range]) -> tuple[Floats, Floats, float]:
    """Labels such as 10-19, 20-29 list rounded values: the true boundary lies between them."""
    low, high, has_low, has_high = np.array(ranges, dtype=float).T
    if (low == high).all():
        rounding = find_rounding(low)
        return *rounding.intervals(low), rounding.step
    pairs = [(a, b) for a, b in pairwise(ranges) if a.has_high and b.has_low]
    # Open-ended labels are often typed loosely, so the others decide if they can.
    pairs = [(a, b) for a, b in pairs if math.isfinite(b.high - a.low)] or pairs
    gaps = [b.low - a.high for a, b in pairs]
    step = max(min(gaps, default=math.inf if (low == high).any() else 0.0), 0.0)
    widths = (high - low)[np.isfinite(high - low) & (high > low)]
    # As in 100-190, 200-290: a narrow gap that recurs is the rounding.
    recurs = np.isclose(gaps, step).sum() > 1 and 2 * step < widths.min(initial=math.inf)
    if step == math.inf or (len(widths) and not recurs):
        # Any other gap wider than the labels' last decimal place is a missing bin.
        step = min(step, _last_place(ranges))
    step = float(f"{step:.9g}")
    return low + step * (0.5 - has_low), high - step * (0.5 - has_high), step
