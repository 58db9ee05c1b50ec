"""The edges of bins, from labels that are numbers or ranges."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.bins import MAX_BINS, UNSEEN, Bins
from formulareg.counts.goodness_of_fit.rounding import Rounding
from formulareg.counts.labels import Range
from formulareg.errors import DataError, listing, warn
from formulareg.linalg.arrays import Floats, Ints


def bins_from_labels(
    labels: Sequence[object], ranges: Sequence[Range], counts: Ints, rounding: Rounding | None
) -> Bins:
    """Make bins of labelled counts that are sorted by range, and fill any gaps with zeros.

    Without `rounding`, the labels say whether the values were rounded, as 10-19, 20-29 do.
    """
    lower, upper, step = ends_on_grid(ranges, rounding) if rounding else _ends_as_typed(ranges)
    changes = _join_open_ends(labels, lower, upper, step or _last_place(ranges))
    if (empty := upper <= lower).any() and counts[empty].any():
        shown = listing([labels[i] for i in np.flatnonzero(empty & (counts > 0)).tolist()])
        need = "whole number" if step == 1 else f"value rounded to {step:g}" if step else "range"
        raise DataError(f"There are counts at {shown}, which covers no {need}. Check the labels.")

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

    bins = Bins(np.array(edges), np.array(filled), own_labels, step, _closed_side(labels), changes)
    return bins.noting(UNSEEN) if None in own_labels else bins


def _join_open_ends(
    labels: Sequence[object], lower: Floats, upper: Floats, unit: float
) -> tuple[str, ...]:
    """Let an open-ended label start where its neighbour ends, as in 61-70, 70+, and say so."""
    changes = []
    for end, beside, own, other, far in (0, 1, upper, lower, lower), (-1, -2, lower, upper, upper):
        if len(labels) < 3 or math.isfinite(far[end]) or not isinstance(labels[end], str):
            continue
        if not 0.01 * unit < abs(own[end] - other[beside]) < 1.01 * unit:
            continue
        if upper[beside] - lower[beside] >= 4 * unit:
            own[end] = other[beside]
            changes.append(f"{labels[end]!r} holds all that lies beyond {labels[beside]!r}.")
        elif lower[1:][end] > upper[:-1][end] and str(labels[end]).strip()[:1] in "<>":
            warn(
                f"No bin holds the value between {labels[beside]!r} and {labels[end]!r}, so it "
                "counts as never seen. If the open bin includes its end, write >= or <=."
            )
    return tuple(changes)


def _last_place(ranges: Sequence[Range]) -> float:
    """Return the value of the last decimal place that the labels use, or 1."""
    ends = {x for r in ranges for x in r[:2] if math.isfinite(x)}
    return float(10.0 ** min([0, *(int(Decimal(f"{x:.12g}").as_tuple().exponent) for x in ends)]))


def _closed_side(labels: Sequence[object]) -> Literal["left", "right"] | None:
    sides = {label.closed if isinstance(label, pd.Interval) else None for label in labels}
    return "left" if sides == {"left"} else "right" if sides == {"right"} else None


def ends_on_grid(ranges: Sequence[Range], rounding: Rounding) -> tuple[Floats, Floats, float]:
    """Return the ends of the intervals that the recorded values in each range stand for."""
    low, high, has_low, has_high = np.array(ranges, dtype=float).T
    if not (step := rounding.step):
        return *rounding.intervals(low), 0.0
    first, last = rounding.round(low), rounding.round(high)
    first += step * np.where(has_low, first < low, first <= low)
    last -= step * np.where(has_high, last > high, last >= high)
    return rounding.round(first) - step / 2, rounding.round(last + step) - step / 2, step


def _ends_as_typed(ranges: Sequence[Range]) -> tuple[Floats, Floats, float]:
    """Labels such as 10-19, 20-29 list rounded values: the true boundary lies between them."""
    low, high, has_low, has_high = np.array(ranges, dtype=float).T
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
