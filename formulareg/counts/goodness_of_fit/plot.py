"""Plots of a goodness-of-fit test: a bar for each category, or a histogram under a curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.bins import Bins
from formulareg.counts.goodness_of_fit.families import Distribution
from formulareg.counts.labels import axis_names
from formulareg.linalg.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 100
_CURVE_POINTS = 120


@dataclass(frozen=True, eq=False)
class Histogram:
    """The edges to draw bins between, which of the two ends go further, and the density curve.

    It holds numbers only, so that a result pickles whatever its distribution was.
    """

    edges: Floats
    is_open: tuple[bool, bool]
    places: Floats
    density: Floats


def lay_out_histogram(bins: Bins, dist: Distribution, expected: Floats) -> Histogram | None:
    """Prepare the histogram of some bins, unless they are single whole numbers."""
    cuts = bins.edges[1:-1]
    if dist.discrete and (len(cuts) < 2 or np.median(np.diff(cuts)) == 1):
        return None
    # An open bin is drawn as far as holds nine tenths of its probability, and no wider than
    # the closed bins together, so that a heavy tail does not crowd them out.
    tails = expected[[0, -1]] / expected.sum() / 10
    ends = dist.quantiles(np.array([tails[0], 1 - tails[1]])) + dist.discrete * np.array(
        [-0.5, 0.5]
    )
    if len(cuts) > 2:
        ends = ends.clip(cuts[0] - np.ptp(cuts), cuts[-1] + np.ptp(cuts))
    outer = bins.edges[[0, -1]].clip(*dist.support())
    is_open = np.abs(outer - cuts[[0, -1]]) > 2 * np.abs(ends - cuts[[0, -1]])
    low, high = np.where(is_open, ends, outer)
    # Half the curve's points are evenly spaced, and half crowd where the distribution does.
    levels = np.linspace(tails[0], 1 - tails[1], _CURVE_POINTS // 2)[1:-1]
    fine = np.union1d(
        np.linspace(low, high, _CURVE_POINTS // 2), dist.quantiles(levels).clip(low, high)
    )
    fine = fine[np.diff(fine, prepend=-np.inf) > 1e-6 * (high - low)]
    fine = np.unique(np.floor(fine)) + 0.5 if dist.discrete else fine
    density = dist.bin_probabilities(fine)[1:-1] / np.diff(fine)
    return Histogram(np.r_[low, cuts, high], tuple(is_open), (fine[1:] + fine[:-1]) / 2, density)


def plot_histogram(
    observed: pd.Series, expected: pd.Series, layout: Histogram, ax: "Axes | None", title: str
) -> "Axes":
    """Draw bars whose areas are the observed shares, with the distribution's curve over them."""
    from formulareg.render.axes import SKY, VERMILION, add_remark, axes, set_labels
    from formulareg.render.legend import add_legend

    ax = axes(ax)
    starts, widths, n = layout.edges[:-1], np.diff(layout.edges), observed.sum()
    heights = observed.to_numpy() / (n * widths)
    outline = 0.6 * (len(widths) <= _MOST_BARS)
    bars = ax.bar(
        starts, heights, widths, align="edge", color=SKY, ec=ax.get_facecolor(), lw=outline
    )
    for bar, is_open in zip((bars[0], bars[-1]), layout.is_open, strict=True):
        bar.set_alpha(0.5 if is_open else 1)
    curve = ax.plot(layout.places, layout.density, color=VERMILION)
    # A density may be infinite at 0, so the bins set the height. The room above is for the legend.
    tallest = max(heights.max(), (expected.to_numpy() / (n * widths)).max())
    ax.set_ylim(0, 1.3 * tallest)
    set_labels(ax, title=title, x=axis_names(observed.index) or "Value", y="Density")
    add_legend(ax, [bars[len(bars) // 2], *curve], ["Observed", "Expected"])
    if any(layout.is_open):
        add_remark(ax, "A pale bar also holds the values beyond it.")
    return ax


def plot_observed_expected(
    observed: pd.Series, expected: pd.Series, ax: "Axes | None" = None, title: str | None = None
) -> "Axes":
    """Draw the observed counts as bars, and the expected ones, in the same order, as points."""
    from formulareg.render.axes import SKY, VERMILION, axes, set_categories, set_labels
    from formulareg.render.legend import add_legend

    ax = axes(ax)
    places = np.arange(len(observed))
    counts, expectations = observed.to_numpy(dtype=float), expected.to_numpy(dtype=float)
    if len(places) <= _MOST_BARS:
        bar = ax.bar(places, counts, color=SKY)[0]
        handles = [bar, *ax.plot(places, expectations, "o", color=VERMILION, markersize=5)]
    else:
        area = ax.fill_between(places, counts, step="mid", color=SKY, linewidth=0.5)
        handles = [area, *ax.plot(places, expectations, color=VERMILION, drawstyle="steps-mid")]
    # The room above the tallest bar is for the legend.
    ax.set(xlim=(-0.7, len(places) - 0.3), ylim=(0, 1.2 * max(counts.max(), expectations.max())))
    ax.locator_params(axis="y", integer=True)
    set_categories(ax, "x", places, observed.index)
    set_labels(ax, title=title, x=axis_names(observed.index), y="Count")
    add_legend(ax, handles, ["Observed", "Expected"])
    return ax
