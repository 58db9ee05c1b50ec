"""Ordered bins with their counts, and how they are extended and pooled for a test."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from formulareg.counts.labels import write_range
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints

UNSEEN = "Values that were never seen count as zero."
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
    changes
        Sentences that say how the bins were made.
    """

    edges: Floats
    counts: Ints
    own_labels: list[object]
    step: float = 0.0
    closed: Literal["left", "right"] | None = None
    changes: tuple[str, ...] = ()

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

    def noting(self, change: str) -> Self:
        """Record one more change, unless it is there already."""
        return self if change in self.changes else replace(self, changes=(*self.changes, change))

    def within(self, low: float, high: float) -> Self:
        """Drop the bins outside the support from `low` to `high`, or refuse if they have counts."""
        inside = (self.edges[1:] > low) & (self.edges[:-1] < high)
        if (outside := np.flatnonzero(~inside & (self.counts > 0))).size:
            raise DataError(
                f"There are counts at {listing([self.label(i) for i in outside.tolist()])}, which "
                "the distribution never gives. Correct the data, or choose another distribution."
            )
        first, last = np.flatnonzero(inside)[[0, -1]]
        kept = slice(first, last + 1)
        edges, labels = self.edges[first : last + 2], self.own_labels[kept]
        return replace(self, edges=edges, counts=self.counts[kept], own_labels=labels)

    def padded(self, before: Floats, after: Floats) -> Self:
        """Add an empty bin below each of the cuts `before`, and above each of those `after`."""
        if not len(before) + len(after):
            return self
        # Each set includes the present outer edge. The new outer edges are for `opened` to set.
        lower, upper = np.append(before[:1] - self.step, before[:-1]), after[1:]
        return replace(
            self,
            edges=np.r_[lower, self.edges, upper, after[-1:] + self.step],
            counts=np.pad(self.counts, (len(before), len(after))),
            own_labels=[None] * len(before) + self.own_labels + [None] * len(after),
        ).noting(UNSEEN)

    def opened(self, low: float, high: float) -> Self:
        """Stretch the end bins over the support from `low` to `high`."""
        edges, labels = self.edges.copy(), self.own_labels.copy()
        for end, bound, outward in (0, low, -math.inf), (-1, high, math.inf):
            if edges[0] > low if end == 0 else edges[-1] < high:
                # A label on a grid can only name an end that lies on that grid.
                on_grid = not self.step or ((bound - float(edges[end])) / self.step).is_integer()
                edges[end], labels[end] = bound if on_grid else outward, None
        return replace(self, edges=edges, own_labels=labels)

    def pooled(self, expected: Floats, least: float) -> tuple[Self, Floats]:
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
        merged = short_labels(result.index(None))[sizes > 1]
        change = f"Bins that expect under {least:g} were pooled: {listing(merged, quote=False)}."
        return result.noting(change), np.add.reduceat(expected, starts)


def short_labels(labels: pd.Index) -> pd.Index:
    """Round each end of an interval for display, to three digits of the narrower bin beside it."""
    intervals = [x for x in labels if isinstance(x, pd.Interval) and isinstance(x.left, float)]
    if not intervals:
        return labels
    places: dict[float, int] = {}
    for interval in intervals:
        if 0 < interval.length < math.inf:
            for end in interval.left, interval.right:
                places[end] = max(places.get(end, 0), 2 - math.floor(math.log10(interval.length)))
    texts = {}
    for interval in intervals:
        low, high = (
            f"{round(end, places[end]) + 0.0:.15g}" if end in places else f"{end:g}"
            for end in (interval.left, interval.right)
        )
        opening = "[" if interval.closed_left and math.isfinite(interval.left) else "("
        closing = "]" if interval.closed_right and math.isfinite(interval.right) else ")"
        texts[interval] = f"{opening}{low}, {high}{closing}"
    return pd.Index([texts.get(label, label) for label in labels], name=labels.name)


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
