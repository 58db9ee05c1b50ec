"""Labels along an axis: dates, and categories however many and however long."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from formulareg.render.axes import AS_TYPED, short_label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_LONGEST_TICK = 36
_SMALLEST_TYPE = 0.6  # as a share of the usual size
# In font sizes: the usual width of a character, and the room that a line needs.
_CHARACTER, _LINE = 0.6, 1.2


def set_categories(
    ax: Axes,
    which: Literal["x", "y"],
    positions: ArrayLike,
    labels: Sequence[object] | pd.Index,
    *,
    importance: ArrayLike | None = None,
) -> None:
    """Label positions on an axis whose limits are already set.

    Labels along x are rotated if they do not fit side by side, and then made smaller. Of any that
    would still overlap, the less important, or else the later, are left out.
    """
    axis = ax.xaxis if which == "x" else ax.yaxis
    places = np.asarray(positions, dtype=float)
    texts = [short_label(label, _LONGEST_TICK) for label in labels]
    line = line_height(ax, which)
    widths = np.array([len(text) + 1 for text in texts]) * line * _CHARACTER / _LINE
    is_rotated = which == "x" and (np.abs(np.diff(places)) < (widths[1:] + widths[:-1]) / 2).any()
    order = np.arange(len(texts)) if importance is None else np.argsort(importance)[::-1]
    room = 0.999 * np.abs(np.diff(places)).min(initial=np.inf) / line
    if _SMALLEST_TYPE <= room < 1:
        axis.set_tick_params(labelsize=room * _font_size(axis))
        line *= room
    kept = _spaced(places, order, line)
    axis.set_ticks(
        places[kept], [texts[at] for at in kept], rotation=90 if is_rotated else 0, **AS_TYPED
    )


def set_dates(ax: Axes, zone: tzinfo | None) -> float:
    """Mark the x axis with dates, and return where on it the first day of 1970 lies."""
    from matplotlib import dates

    ax.xaxis_date(zone)
    locator = dates.AutoDateLocator(zone, maxticks=9)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    return float(dates.date2num(np.datetime64("1970-01-01")))


def line_height(ax: Axes, which: Literal["x", "y"]) -> float:
    """Return how much of an axis, in its own units, one line of tick label takes."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    pixels = ax.bbox.width if which == "x" else ax.bbox.height
    font_pixels = _font_size(axis) * axis.figure.dpi / 72
    return float(_LINE * font_pixels / pixels * np.ptp(axis.get_view_interval()))


def _font_size(axis: Axis) -> float:
    return float(axis.get_major_ticks(1)[0].label1.get_fontsize())


def _spaced(places: NDArray[np.float64], order: NDArray[np.intp], least: float) -> list[int]:
    """Take positions in the given order, passing over any too near one already taken."""
    kept = []
    while len(order):
        kept.append(int(order[0]))
        order = order[np.abs(places[order] - places[order[0]]) >= least]
    return sorted(kept)
