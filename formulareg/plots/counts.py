"""Plots of counts: a mosaic for a table, and observed against expected for bins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.render.axes import GREY, SKY, VERMILION, add_legend, axes, set_labels
from formulareg.render.ticks import line_height, set_categories

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]

# Residuals past 2 and past 4 are the customary marks of a notable and a strong departure.
_RESIDUAL_STEPS = (-4, -2, 0, 2, 4)
_RESIDUAL_COLORS = ("#D55E00", "#EDB083", "#F3EAE3", "#E2EBF0", "#8CC0DC", "#2B8AC0")
_MOST_OUTLINED_TILES = 900
_MOST_BARS = 100


def plot_mosaic(observed: pd.DataFrame, residuals: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a tile for each cell, with area in proportion to its count, shaded by its residual.

    Tiles lie as the cells of the table do. A strip along the top shows how all rows together
    divide among the columns, which is how each row would divide under independence.
    """
    ax = axes(ax, size=(7.0, float(np.clip(0.3 * len(observed) + 2, 4.8, 10))))
    counts = observed.to_numpy(dtype=float)
    row_totals, column_totals = counts.sum(axis=1), counts.sum(axis=0)
    ax.set(xlim=(-0.005, 1.005), ylim=(1.005, -0.045))
    row_gap = _gap(row_totals, line_height(ax, "y"))
    column_gap = _gap(column_totals, line_height(ax, "x"))

    tops, heights = _divide(row_totals, row_gap)
    lefts, widths = _divide(counts, column_gap)
    tiles = np.stack(np.broadcast_arrays(lefts, tops[:, None], widths, heights[:, None]))
    _shade_tiles(ax, tiles.reshape(4, -1), residuals.to_numpy(dtype=float).ravel())
    _write_counts(ax, tiles.reshape(4, -1), counts.ravel())

    strip_lefts, strip_widths = _divide(column_totals, column_gap)
    ax.broken_barh(list(zip(strip_lefts, strip_widths, strict=True)), (-0.04, 0.012), color=GREY)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)
    centres = strip_lefts + strip_widths / 2
    set_categories(ax, "x", centres, observed.columns, importance=column_totals)
    set_categories(ax, "y", tops + heights / 2, observed.index, importance=row_totals)
    set_labels(ax, x=_axis_name(observed.columns), y=_axis_name(observed.index))
    return ax


def plot_observed_expected(
    observed: pd.Series, expected: pd.Series, ax: Axes | None = None
) -> Axes:
    """Draw the observed counts as bars, and the expected ones, in the same order, as points."""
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
    set_labels(ax, x=_axis_name(observed.index), y="Count")
    add_legend(ax, handles, ["Observed", "Expected"])
    return ax


def _gap(totals: Floats, line: float) -> float:
    """Choose a gap that parts the labels of rare neighbours, unless gaps would take over."""
    nearest = np.min(totals[1:] + totals[:-1], initial=totals.sum()) / (2 * totals.sum())
    # With a fifth to spare, since the colour bar has yet to take its share of the axes.
    return float(min(max(1.2 * line - nearest / 2, 0.012), 0.3 / len(totals)))


def _divide(counts: Floats, gap: float) -> tuple[Floats, Floats]:
    """Share a unit length along the last axis, and return where each part starts and its size."""
    parts = counts.shape[-1]
    sizes = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1) * (1 - gap * (parts - 1))
    return sizes.cumsum(axis=-1) - sizes + gap * np.arange(parts), sizes


def _shade_tiles(ax: Axes, tiles: Floats, residuals: Floats) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import BoundaryNorm, ListedColormap

    left, top, width, height = tiles
    right, bottom = left + width, top + height
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    # An empty cell has no area, and shows as its outline alone.
    shapes = PolyCollection(
        list(corners.transpose(2, 0, 1)),
        array=residuals,
        cmap=ListedColormap(_RESIDUAL_COLORS),
        norm=BoundaryNorm(_RESIDUAL_STEPS, len(_RESIDUAL_COLORS), extend="both"),
        edgecolors=GREY,
        linewidths=0.6 if len(residuals) <= _MOST_OUTLINED_TILES else 0,
    )
    ax.add_collection(shapes, autolim=False)
    label = "Residual (above 0: more than expected)"
    ax.figure.colorbar(shapes, ax=ax, label=label, shrink=0.8, fraction=0.05)


def _write_counts(ax: Axes, tiles: Floats, counts: Floats) -> None:
    """Write its count on each tile that has room for it."""
    left, top, width, height = tiles
    characters = np.log10(counts + 1) * 4 / 3 + 1
    fits = (height > line_height(ax, "y")) & (width > 0.6 * characters * line_height(ax, "x"))
    for tile in np.flatnonzero(fits):
        x, y = left[tile] + width[tile] / 2, top[tile] + height[tile] / 2
        ax.text(x, y, f"{counts[tile]:,.0f}", ha="center", va="center", size="small", c="black")


def _axis_name(labels: pd.Index) -> tuple[object, ...]:
    return tuple(name for name in labels.names if name is not None)
