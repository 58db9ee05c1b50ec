"""What every plot shares: its axes, its colours, and labels that stay text.

Nothing here touches ``rcParams``, and matplotlib is imported only once a plot is asked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from formulareg.errors import FormularegError
from formulareg.render.formatting import format_label, shorten

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.patheffects import AbstractPathEffect

    from formulareg.render.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#7F7F7F"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY, YELLOW)

_LONGEST_LABEL, _LONGEST_ENTRY, _LONGEST_REMARK = 60, 40, 90
_MOST_ENTRIES_INSIDE, _MOST_ENTRIES = 7, 24


class _TextOptions(TypedDict):
    parse_math: bool
    usetex: bool


# Pass these to any call that draws a user's words, or "$5 to $10" is set as mathematics.
AS_TYPED: _TextOptions = {"parse_math": False, "usetex": False}


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """Open a pyplot figure that a notebook shows once, and return it with its axes, row by row."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which could not be imported. Install it with "
            "`pip install matplotlib`, or install formulareg with its extra, formulareg[plot]."
        ) from error
    from formulareg.render.figure import Figure

    figure = cast(Figure, pyplot.figure(figsize=size, layout="constrained", FigureClass=Figure))
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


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


def level(alpha: float) -> str:
    """Write the confidence level 1 − `alpha` as a percentage."""
    return f"{100 * (1 - alpha):.10g}%"


def short_label(label: object, most: int = _LONGEST_LABEL) -> str:
    """Write a label on one line, without its middle if it would crowd out the plot."""
    return shorten(format_label(label), most)


def set_labels(ax: Axes, *, title: object = None, x: object = None, y: object = None) -> None:
    """Set whichever of the title and the two axis labels are given."""
    if title is not None:
        ax.set_title(short_label(title), **AS_TYPED)
    if x is not None:
        ax.set_xlabel(short_label(x), **AS_TYPED)
    if y is not None:
        ax.set_ylabel(short_label(y), **AS_TYPED)


def add_remark(ax: Axes, remark: str) -> None:
    """Say in small type, under the x axis's label, what the picture alone would not."""
    ax.annotate(
        short_label(remark, _LONGEST_REMARK),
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


def leave_empty(ax: Axes, reason: str) -> None:
    """Put the reason in place of a plot that does not exist."""
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center", alpha=0.75)
    ax.set(xticks=[], yticks=[])


def add_legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Iterable[object],
    *,
    title: object = None,
    beside: bool = False,
) -> None:
    """Add a legend that shows each label, even one that begins with an underscore.

    A long legend always stands beside the axes, and a very long one is thinned evenly.
    """
    step = -(-len(handles) // _MOST_ENTRIES)
    handles, labels = handles[::step], list(labels)[::step]
    legend = ax.legend(handles, [" "] * len(handles), frameon=True, fontsize="small")
    # An outline keeps a stray point from passing for a legend entry; a fill would hide it.
    legend.get_frame().set(facecolor="none", edgecolor=GREY, linewidth=0.3)
    if beside or len(handles) > _MOST_ENTRIES_INSIDE:
        legend.set_loc("upper left")
        legend.set_bbox_to_anchor((1, 1))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=short_label(label, _LONGEST_ENTRY), **AS_TYPED)
    if title is not None:
        legend.set_alignment("left")
        legend.set_title(short_label(title, _LONGEST_ENTRY))
        legend.get_title().set(size="small", **AS_TYPED)
