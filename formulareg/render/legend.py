"""A legend that covers no data. It needs matplotlib, so import it only where a plot is drawn."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.legend import Legend
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike, NDArray

from formulareg.render.axes import AS_TYPED, GREY, short_label, widen

_LONGEST_ENTRY = 44
_MOST_ENTRIES_INSIDE, _MOST_ENTRIES = 9, 24
_MOST_STRETCH = 1.5  # of the y axis, to make room above the data
_CLEARANCE = 14  # points: the legend's distance from the frame, and then from the data
_NEAR = 0.04  # as a share of the axes
_STEPS_IN_A_PATH = 100


class _Place(NamedTuple):
    """Where a legend can stand, and by what factor the y axis must grow for it to be clear.

    `neighbours` counts the marks that would lie just outside it.
    """

    stretch: float
    neighbours: int
    columns: int
    corner: Any


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Iterable[object], *, title: object = None
) -> None:
    """Add a legend to a finished plot: in a free corner, in room made above the data, or beside it.

    It shows each label as typed, even one that begins with an underscore. A very long legend is
    thinned evenly.
    """
    step = -(-len(handles) // _MOST_ENTRIES)
    handles, labels = handles[::step], list(labels)[::step]

    def legend(columns: int) -> Legend:
        made = ax.legend(handles, [" "] * len(handles), fontsize="small", ncols=columns, loc=1)
        # An outline keeps an entry from passing for a point.
        made.set_frame_on(True)
        made.get_frame().set(facecolor="none", edgecolor=GREY, linewidth=0.3)
        for text, label in zip(made.get_texts(), labels, strict=True):
            text.set(text=short_label(label, _LONGEST_ENTRY), **AS_TYPED)
        if title is not None:
            made.set_alignment("left")
            made.set_title(short_label(title, _LONGEST_ENTRY))
            made.get_title().set(size="small", **AS_TYPED)
        return made

    places: list[_Place] = []
    if len(handles) <= _MOST_ENTRIES_INSIDE:
        _settle_layout(ax)
        marks = _marks(ax)
        for columns in range(1, min(len(handles), 3) + 1):
            places += _places(ax, legend(columns).get_window_extent().size, marks, columns)
            if any(place.stretch == 1 for place in places):
                break
    best = min(places, key=lambda place: (place.stretch, place.neighbours), default=None)
    if best is None or best.stretch > _MOST_STRETCH:
        beside = legend(1)
        beside.set_loc("upper left")
        beside.set_bbox_to_anchor((1, 1))
        widen(ax, 5.8 + beside.get_window_extent().width / ax.figure.dpi)
        return
    legend(best.columns).set_loc(best.corner)
    _stretch(ax, best.stretch)


def clear_top(ax: Axes, share: float) -> None:
    """Extend the y axis, if need be, so that a share of it at the top holds no data."""
    _stretch(ax, _marks(ax)[:, 1].max(initial=0) / (1 - share))


def _stretch(ax: Axes, factor: float) -> None:
    if factor > 1:
        top = (ax.transAxes + ax.transData.inverted()).transform((0, factor))
        ax.update_datalim([top], updatex=False)  # so that a panel which shares y keeps the room
        ax.set_ylim(top=top[1], auto=None)


def _places(
    ax: Axes, pixels: ArrayLike, marks: NDArray[np.float64], columns: int
) -> Iterator[_Place]:
    """Yield the places for a legend of some size. Room is made only above the data."""
    width, height = np.add(pixels, _CLEARANCE * ax.figure.dpi / 72) / ax.bbox.size
    if width > 1 or height >= 1:
        return
    pinned = [text.get_window_extent() for text in ax.texts if _is_pinned(text)]
    for side, middle in (("left", width / 2), ("right", 1 - width / 2), ("center", 0.5)):
        heights = marks[np.abs(marks[:, 0] - middle) <= width / 2, 1]
        upper, lower = (
            Bbox.from_bounds(middle - width / 2, bottom, width, height)
            for bottom in (1 - height, 0)
        )
        if not upper.transformed(ax.transAxes).count_overlaps(pinned):
            stretch = max(heights.max(initial=0) / (1 - height), 1)
            yield _Place(
                stretch, upper.padded(_NEAR).count_contains(marks), columns, f"upper {side}"
            )
        if heights.min(initial=1) >= height:
            yield _Place(1, lower.padded(_NEAR).count_contains(marks), columns, f"lower {side}")


def _settle_layout(ax: Axes) -> None:
    """Give a lone Axes its final size, which long labels reduce. Panels would take too long."""
    figure = ax.figure.figure
    if len(figure.axes) == 1 and (engine := figure.get_layout_engine()):
        if earlier := ax.get_legend():
            earlier.remove()
        engine.execute(figure)


def _marks(ax: Axes) -> NDArray[np.float64]:
    """Return points on all that is drawn, as shares of the axes' width and height."""
    ax.get_ylim()  # which settles any limits that follow the data
    pixels, paths = [np.empty((0, 2))], []
    for line in ax.lines:
        if line.get_transform() is ax.transData:  # a reference line spans the axes, and is not data
            joined = line.get_linestyle() != "None"
            paths.append(_traced(line.get_path()) if joined else line.get_path().vertices)
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            centres = ax.transData.transform(np.asarray(collection.get_offsets()))
            radii = np.sqrt(collection.get_sizes())[:, None] * ax.figure.dpi / 144
            pixels += [centres + radii * side for side in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
        else:
            paths += [_traced(path) for path in collection.get_paths()]
    pixels += [ax.transData.transform(path) for path in paths]
    pixels += [patch.get_transform().transform(_traced(patch.get_path())) for patch in ax.patches]
    pixels += [text.get_window_extent().corners() for text in ax.texts if not _is_pinned(text)]
    marks: NDArray[np.float64] = ax.transAxes.inverted().transform(np.concatenate(pixels))
    return marks.compress((np.abs(marks - 0.5) <= 0.51).all(axis=1), axis=0)


def _is_pinned(text: Text) -> bool:
    """Tell whether a text keeps its place in the frame when the limits change."""
    return getattr(text, "xycoords", None) == "axes fraction"


def _traced(path: Path) -> NDArray[np.float64]:
    """Return points along a path's segments, as well as at their ends."""
    ends = np.asarray(path.vertices, dtype=float)
    shares = np.linspace(0, 1, _STEPS_IN_A_PATH // (len(ends) + 1) + 2)[:, None, None]
    with np.errstate(invalid="ignore"):
        return np.vstack([ends, *(ends[:-1] + shares * np.diff(ends, axis=0))])
