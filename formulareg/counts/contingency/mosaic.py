"""The mosaic plot of a two-way table, shaded by residuals (Friendly, 1994)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulareg.counts.labels import axis_names
from formulareg.linalg.arrays import Floats
from formulareg.render.axes import GREY, axes, line_height, set_categories, set_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Residuals past 2 and past 4 are the customary marks of a notable and a strong departure.
_RESIDUAL_STEPS = (-4, -2, 0, 2, 4)
_RESIDUAL_COLORS = ("#D55E00", "#EDB083", "#F3EAE3", "#E2EBF0", "#8CC0DC", "#2B8AC0")
_MOST_OUTLINED_TILES = 900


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
    set_labels(ax, x=axis_names(observed.columns), y=axis_names(observed.index))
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
