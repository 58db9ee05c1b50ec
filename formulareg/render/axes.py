"""What every plot shares: its axes, colours and ticks, and labels that stay text.

Nothing here touches ``rcParams``, and matplotlib is imported only once a plot is asked for.
"""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from datetime import tzinfo
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from formulareg.errors import FormularegError
from formulareg.render.formatting import format_label, shorten

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.patheffects import AbstractPathEffect

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#7F7F7F"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY, YELLOW)

_LONGEST_LABEL, _MOST_REMARK_LINES = 60, 5
_LONGEST_TICK = 36
_WIDEST = 13  # inches
_SMALLEST_TYPE = 0.6  # as a share of the usual size
# In font sizes: the usual width of a character, and the room that a line needs.
_CHARACTER, _LINE = 0.6, 1.2

# Pass these to any call that draws a user's words, or "$5 to $10" is set as mathematics.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def require_matplotlib() -> None:
    """Say how to install matplotlib, if it cannot be imported."""
    try:
        import_module("matplotlib.pyplot")
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which could not be imported. Install it with "
            "`pip install matplotlib`, or install formulareg with its extra, formulareg[plot]."
        ) from error


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """Open a pyplot figure that a notebook shows once, and return it with its axes, row by row."""
    require_matplotlib()
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size, layout="constrained")
    vars(figure)["_repr_mimebundle_"] = partial(_close_when_shown, figure)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _close_when_shown(figure: Figure, **_: object) -> None:
    """Keep a notebook from showing a figure twice: as its cell's value, and as one still open.

    Closing it in advance would hide it from ``fig = model.plot()`` and from ``plt.show()``.
    Returning nothing leaves the picture itself to the notebook's usual formatters.
    """
    from matplotlib import get_backend, pyplot

    if get_backend().endswith("inline"):
        pyplot.close(figure)


def axes(ax: Axes | None, *, size: tuple[float, float] | None = None) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        return new_figure(size=size)[1][0]
    if not hasattr(ax, "xaxis"):
        raise FormularegError(
            "ax must be one matplotlib Axes, as from `fig, ax = plt.subplots()`; "
            f"got {type(ax).__name__}."
        )
    return ax


def widen(ax: Axes, inches: float) -> None:
    """Make a figure at least so wide, if it was opened here for these axes alone."""
    figure: Any = ax.figure
    if "_repr_mimebundle_" in vars(figure) and len(figure.axes) == 1:
        figure.set_figwidth(max(figure.get_figwidth(), min(inches, _WIDEST)))


def colors(count: int) -> list[str]:
    """Return a colour for each of so many series: the palette's, or else a ramp of lightness."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [to_hex(colormaps["viridis"](0.92 * place / (count - 1))) for place in range(count)]


def ink() -> str:
    """Return the colour of text, which shows on the background of whatever style is in force."""
    from matplotlib import rcParams
    from matplotlib.colors import to_hex

    return to_hex(rcParams["text.color"])


def halo(ax: Axes, width: float) -> list[AbstractPathEffect]:
    """Return an outline in the background's colour, which lets a mark show against points."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=width, foreground=ax.get_facecolor())]


def short_label(label: object, most: int = _LONGEST_LABEL) -> str:
    """Write a label on one line, without its middle if it would crowd out the plot."""
    return shorten(format_label(label), most)


def value_label(value: object) -> str:
    """Write a value of a column, or a tuple of them, with a number cut to four digits."""
    if isinstance(value, tuple):
        return ", ".join(map(value_label, value))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, pd.Timestamp):
        value = value.tz_localize(None).round("s")
    return format_label(value.round("s") if isinstance(value, pd.Timedelta) else value)


def set_labels(ax: Axes, *, title: object = None, x: object = None, y: object = None) -> None:
    """Set whichever of the title and the two axis labels are given."""
    if title is not None:
        ax.set_title(short_label(title), **AS_TYPED)
    if x is not None:
        ax.set_xlabel(short_label(x), **AS_TYPED)
    if y is not None:
        ax.set_ylabel(short_label(y), **AS_TYPED)


def add_remark(ax: Axes, remark: str) -> Artist | None:
    """Say in small type, under the x axis's label, what the picture alone would not."""
    if not remark:
        return None
    characters = ax.bbox.width * 72 / ax.figure.dpi / (0.75 * _CHARACTER * _font_size(ax.xaxis))
    lines = textwrap.wrap(
        remark, max(int(characters), 30), max_lines=_MOST_REMARK_LINES, placeholder=" …"
    )
    written = ax.annotate(
        "\n".join(lines),
        (0.5, 0),
        xytext=(0, -4),
        xycoords=ax.xaxis.label,
        textcoords="offset points",
        ha="center",
        va="top",
        size="small",
        alpha=0.75,
        **AS_TYPED,
    )
    if ax.figure.figure.get_layout_engine() is None:
        _make_room_below(ax, written)
    return written


def _make_room_below(ax: Axes, text: Artist) -> None:
    """Raise the x axis until a text under it clears the figure's edge and any lower panel."""
    ax.xaxis.get_tightbbox()  # which puts the axis's label, and so the text, in its place
    box = text.get_window_extent()
    tops = [
        other.bbox.y1 + 3 * _font_size(ax.xaxis) * ax.figure.dpi / 72  # with room for a title
        for other in ax.figure.axes
        if other.bbox.y1 <= ax.bbox.y0 and other.bbox.x0 < box.x1 and box.x0 < other.bbox.x1
    ]
    lift = np.clip(max([ax.figure.bbox.y0 + 3, *tops]) - box.y0, 0, ax.bbox.height / 2)
    place = ax.get_position()
    place.y0 += lift / ax.figure.bbox.height
    ax.set_position(place)
    ax.set_in_layout(True)  # or a later tight_layout() would pass over these axes


def leave_empty(ax: Axes, reason: str) -> None:
    """Put the reason in place of a plot that does not exist."""
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center", alpha=0.75)
    ax.set(xticks=[], yticks=[])


def dodged(count: int, width: float) -> NDArray[np.float64]:
    """Return offsets that set several series side by side, within a width around 0."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def set_levels(ax: Axes, levels: pd.Index) -> None:
    """Put a factor's levels at 0, 1, 2 and so on along x. Long names are wrapped if that helps."""
    widen(ax, 1 + 0.15 * len(levels))
    ax.set_xlim(-0.6, len(levels) - 0.4)
    places, room = np.arange(len(levels)), int(_LINE / _CHARACTER / line_height(ax, "x"))
    wrapped = [
        textwrap.wrap(short_label(level), max(room, 1), break_long_words=False) for level in levels
    ]
    if room > 2 and all(
        len(lines) <= 4 and max(map(len, ["", *lines])) <= room for lines in wrapped
    ):
        ax.set_xticks(places, map("\n".join, wrapped), **AS_TYPED)
    else:
        set_categories(ax, "x", places, levels)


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
