"""A two-way table as a picture: a grid of its counts, shaded by their residuals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulareg.counts.labels import axis_names
from formulareg.render.axes import axes, line_height, set_categories, set_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Residuals past 2 and past 4 are the customary marks of a notable and a strong departure.
_STEPS = (-4, -2, 2, 4)
_COLORS = ("#E58235", "#F5CBA9", "#F0F0F0", "#B5D7EA", "#58A5D1")
_MOST_RULED_CELLS = 2_500


def plot_table(
    observed: pd.DataFrame,
    expected: pd.DataFrame,
    residuals: pd.DataFrame,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a tile of the same size for each cell, so that an empty cell shows as well as any."""
    r, c = observed.shape
    ax = axes(ax, size=(min(max(1.1 * c + 3.2, 6), 12), min(max(0.55 * r + 1.6, 3.6), 10)))
    from matplotlib.colors import BoundaryNorm, ListedColormap

    tiles = ax.pcolormesh(
        np.arange(c + 1) - 0.5,
        np.arange(r + 1) - 0.5,
        residuals.to_numpy(dtype=float),
        cmap=ListedColormap(_COLORS),
        norm=BoundaryNorm(_STEPS, len(_COLORS), extend="both"),
        edgecolors="white" if r * c <= _MOST_RULED_CELLS else "none",
        linewidth=1,
    )
    key = ax.figure.colorbar(tiles, ax=ax, fraction=0.05, extendfrac="auto", extendrect=True)
    key.set_label("Adjusted residual\nfewer  ←  than expected  →  more")
    ax.set(xlim=(-0.5, c - 0.5), ylim=(r - 0.5, -0.5))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)
    set_categories(ax, "x", np.arange(c), observed.columns)
    set_categories(ax, "y", np.arange(r), observed.index)
    set_labels(ax, x=axis_names(observed.columns), y=axis_names(observed.index))
    _write_counts(ax, observed, expected)
    return ax


def _write_counts(ax: "Axes", observed: pd.DataFrame, expected: pd.DataFrame) -> None:
    """Write the counts, and under them the expected counts, as far as the tiles have room."""
    lines, characters = 1 / line_height(ax, "y"), 1.7 / line_height(ax, "x")
    counts, means = observed.to_numpy(dtype=float), expected.to_numpy(dtype=float)
    digits = len(f"{counts.max():,.0f}")
    if lines < 0.9 or characters < digits:
        return
    has_room = lines > 2.2 and characters > 0.7 * (digits + len("expected .0"))
    for (row, column), count in np.ndenumerate(counts):
        ax.text(
            column, row, f"{count:,.0f}", ha="center", va="bottom" if has_room else "center", c="k"
        )
        if has_room:
            mean = f"expected {means[row, column]:,.1f}"
            ax.text(column, row + 0.04, mean, ha="center", va="top", size="x-small", c="k")
