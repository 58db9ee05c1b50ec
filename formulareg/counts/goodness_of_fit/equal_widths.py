"""Bins of equal width, as `pd.cut` and `np.histogram` make them when given a number of bins.

Both spread their edges evenly from the least value to the greatest. So the labels show those two
values, and with them the step that the data may have been rounded to. `pd.cut` then moves one
outer edge out by 0.1% of the range, and rounds its labels to three decimals.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulareg.counts.goodness_of_fit.label_edges import ends_on_grid
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts
from formulareg.counts.goodness_of_fit.rounding import Rounding, round_steps
from formulareg.counts.labels import Range
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints

_WIDENING = 0.001  # of the range, by pd.cut
_CLEARLY_BETTER = 2  # in −2 ln L, as AIC charges for a parameter


@dataclass(frozen=True, eq=False)
class EqualWidths:
    """Counts in bins of equal width.

    Attributes
    ----------
    observed
        The counts, in rising order. Empty bins may be missing.
    ends, places
        The two ends of each label, and which of the evenly spread edges they are.
    tolerance
        How far each end may have been moved by the rounding of its label.
    widening
        How far each end was moved by `pd.cut`, as a fraction of the range.
    dtype
        That of the values, in which `pd.cut` computed its edges.
    """

    observed: LabelledCounts
    ends: Floats
    places: Ints
    tolerance: Floats
    widening: Floats
    dtype: str = "float64"

    @property
    def width(self) -> float:
        """The width of a bin."""
        return float(np.ptp(self.ends) / self.places.max())

    @property
    def has_round_width(self) -> bool:
        """Whether the width is one that people type, such as 1, 2.5 or 50."""
        digits = self.width / 10 ** math.floor(math.log10(self.width))
        return bool(np.isclose(digits, [1, 2, 2.5, 5, 10], rtol=2e-3).any())

    @property
    def spans_the_data(self) -> bool:
        """Whether the outer edges are certainly the least and greatest values.

        Only the widening by `pd.cut` proves it, and ``include_lowest=True`` also widens, by 0.001.
        """
        return bool(np.abs(self.widening).max() * np.ptp(self.ends) > 0.0016)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and greatest values, estimated by least squares on the ends of the labels."""
        fractions, weights = self.places / self.places.max() + self.widening, 1 / self.tolerance
        spread, least = np.polyfit(fractions.ravel(), self.ends.ravel(), 1, w=weights.ravel())
        return float(least), float(least + spread)

    def would_label(self, least: float, greatest: float, slack: float = 1.001) -> bool:
        """Tell whether data with these extremes would have been given these labels."""
        ends = least + (greatest - least) * (self.places / self.places.max() + self.widening)
        return bool((np.abs(ends - self.ends) <= slack * self.tolerance).all())

    def ranges(self, least: float, greatest: float) -> list[Range]:
        """Return the bins of data with these extremes, by the same arithmetic as made them."""
        if self.observed.is_histogram:
            return self.observed.ranges
        first, last = np.array([least, greatest], self.dtype)
        spread = np.linspace(first, last, self.places.max() + 1)
        edges = spread.astype(str).astype(float)[self.places].tolist()  # as the decimals they show
        return [
            Range(low, high, own.has_low or low == least, own.has_high or high == greatest)
            for (low, high), own in zip(edges, self.observed.ranges, strict=True)
        ]

    def unrounded_ranges(self, *, estimates_two: bool) -> list[Range]:
        """Return the bins of exact values, evenly spaced again if rounded labels would matter.

        Their position and width stay a little uncertain, which two free parameters absorb.
        """
        # About the X² that the rounding of the labels could add.
        effect = self.observed.counts.sum() * (self.tolerance.max() / self.width) ** 2
        if effect < 0.01 or self._is_even():
            return self.observed.ranges
        if effect > 6 and not estimates_two:
            raise DataError(
                "pd.cut has rounded its labels too much for bins this narrow. Cut again with "
                "precision=12, give rounded_to, or pass the values to chisq_gof_sample."
            )
        return self.ranges(*self.extremes)

    def on_grid(self, step: float) -> tuple[list[Range], Rounding] | None:
        """Return the bins and grid of values rounded to `step`, or None if the labels deny it."""
        # The outer edge that pd.cut did not move is a recorded value, unless it was typed: as it
        # is if it lies midway between two multiples of the step.
        anchor = float(self.ends[0, 0] if self.widening[-1, 1] else self.ends[-1, 1])
        is_recorded = self.spans_the_data or not math.isclose(anchor / step % 1, 0.5)
        for rounding in Rounding(step), Rounding(step, anchor * is_recorded):
            least, greatest = rounding.round(np.array(self.extremes)).tolist()
            if greatest > least and self.would_label(least, greatest):
                return self.ranges(least, greatest), rounding
        return None

    def allows(self, step: float) -> bool:
        """Tell whether values rounded to `step` could have been given these labels."""
        is_short = all(float(f"{x:.6g}") == x for x in (self.ends[0, 0], self.ends[-1, 1]))
        if is_short and self._is_even() and not self.spans_the_data:
            return True  # the edges may have been typed
        return step > self.tolerance.max() and self.on_grid(step) is not None

    def in_float32(self, step: float) -> "EqualWidths | None":
        """Return these bins for float32 values, if a value on an edge would then change sides."""
        if np.spacing(np.abs(self.ends).max().astype(np.float32)) > step / 10:
            return None  # float32 could not hold such values
        other = replace(self, dtype="float32")
        return None if np.array_equal(self._boundaries(step), other._boundaries(step)) else other

    def likeliest_step(self, deviance: Callable[[float], float], *, estimates: bool) -> float:
        """Return the round step that the values were most likely rounded to, or 0 for none.

        Each is judged by −2 ln L. That is the `deviance` of the fit to the counts, less 4 ln(step):
        the chance that the extremes are just these two multiples of a step grows as its square.
        """
        last_digit = 2 * self.tolerance.max()
        too_fine = self.width * math.sqrt(0.05 / self.observed.counts.sum())  # to change X²
        steps = round_steps(max(too_fine, 0.9 * last_digit), np.ptp(self.ends) / 2)
        best, least = 0.0, math.inf
        for step in steps:
            prior = -4 * math.log(step)  # if this alone exceeds the least, no fit is needed
            if prior < least and self._shows(step, estimates) and prior + deviance(step) < least:
                best, least = step, prior + deviance(step)
        if not best:
            return 0.0
        # Exact values have labels as round as their last digit; typed edges are round anyway.
        evidence = 4 * math.log(best / last_digit) if self.spans_the_data else 0.0
        exact = np.nan_to_num(
            deviance(0.0), posinf=0.0
        )  # if it cannot be fitted, it may be perfect
        return best if deviance(best) - evidence + _CLEARLY_BETTER < exact else 0.0

    def _shows(self, step: float, estimates: bool) -> bool:
        """Tell whether both extremes are multiples of `step`, and the counts can confirm it.

        They cannot if the edges may have been typed and rounding would move them all alike, since a
        real shift in the values would look the same. `estimates` says that the fit can shift too.
        """
        grid = self.on_grid(step)
        if grid is None or grid[1].origin:
            return False
        moves_unevenly = bool(np.ptp(self._boundaries(step) - self.ends[1:, 0]) >= step / 10)
        return self.spans_the_data or moves_unevenly or (estimates and not self.has_round_width)

    def _is_even(self) -> bool:
        """Tell whether the inner edges are evenly spaced, as their labels stand."""
        return bool(np.ptp(np.diff(self.ends[1:-1])) < 1e-6 * self.width)

    def _boundaries(self, step: float) -> Floats:
        grid = self.on_grid(step)
        return ends_on_grid(*grid)[0][1:] if grid else self.ends[1:, 0]


def find_equal_widths(observed: LabelledCounts) -> EqualWidths | None:
    """Recognise sorted counts whose edges could have been spread over the range of the data."""
    low, high, has_low, has_high = np.array(observed.ranges, dtype=float).T
    ends = np.column_stack([low, high])
    half_open = (has_low != has_high)[:-1].all() and np.ptp(has_low) == 0
    if len(low) < 3 or not (
        half_open and np.isfinite(ends).all() and observed.counts[[0, -1]].all()
    ):
        return None
    # Count the bins one by one, since the labels may show a width only roughly.
    width = np.mean(high - low)
    starts = np.arange(len(low)) + np.append(0, np.rint((low[1:] - high[:-1]) / width).cumsum())
    places = np.column_stack([starts, starts + 1]).astype(np.intp)
    if (np.diff(starts) < 1).any() or starts[-1] > 10 * len(low):
        return None

    size = np.abs(ends).max()  # edges have the rounding error of float64, and may have float32's
    tolerance = np.full(ends.shape, 2 * np.spacing(size) + min(2e-7 * size, 1e-4 * width))
    widening = np.zeros(ends.shape)
    if not observed.is_histogram:
        tolerance += _last_digits(ends) / 2
        widening[(-1, 1) if has_low[0] else (0, 0)] = _WIDENING if has_low[0] else -_WIDENING
    found = EqualWidths(observed, ends, places, tolerance, widening)
    return found if found.would_label(*found.extremes, slack=2) else None


def _last_digits(ends: Floats) -> Floats:
    """Return the value of the last digit that `pd.cut` kept of each edge.

    It keeps three decimals, or three significant digits below 1, and more if asked or in need.
    """
    digits = 10 ** (np.floor(np.log10(np.clip(np.abs(ends), 1e-100, 0.5))) - 2)
    while (np.abs(ends - digits * np.rint(ends / digits)) > 1e-14 * np.abs(ends)).any():
        digits /= 10
    return np.asarray(digits)
