"""Scatter plots that stay quick and legible at any size, with a trend and the worst rows' names."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from formulareg.data.variable import NOWHERE, Variable
from formulareg.errors import FormularegError
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render.axes import AS_TYPED, PALETTE, VERMILION, halo, set_dates, short_label

MOST_POINTS = 5_000
# A cell of this grid is smaller than a marker, so the points left out lie under one that is drawn.
_CELLS_ACROSS = 200
_FEWEST_FOR_TREND, _MOST_FOR_TREND = 10, 500
_SPAN = 0.75  # the share of the points that each local line rests on
_LONGEST_NAME = 24


def scatter(
    ax: Axes,
    x: ArrayLike,
    y: ArrayLike,
    *,
    palette: Sequence[str] = PALETTE,
    groups: ArrayLike | None = None,
    opacity: float = 0.7,
    marker: str = "o",
    counts: Floats | None = None,
) -> PathCollection:
    """Draw the finite points, in the palette's first colour or in that of each code in `groups`.

    Past a few thousand points, one is drawn for each occupied cell of a fine grid, darker the more
    it stands for. Unlike a random sample, that keeps every outlier. Set a log scale beforehand,
    so that the grid follows it. `counts` gives the number of rows at each point, if they are too
    many to repeat.
    """
    points = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    scaled_x, scaled_y = _on_scale(ax.xaxis, points[0]), _on_scale(ax.yaxis, points[1])
    rows = np.flatnonzero(np.isfinite(scaled_x) & np.isfinite(scaled_y))
    is_crowded = len(rows) > (MOST_POINTS if counts is None else 0)
    sizes = np.clip(400 / np.sqrt([len(rows) + 1]), 7, 28)
    if is_crowded:
        cells = _cell(scaled_x[rows]) * _CELLS_ACROSS + _cell(scaled_y[rows])
        chosen, totals = _one_per_cell(cells, None if counts is None else counts[rows])
        rows = rows[chosen]
        opacity = max(opacity, 0.7)  # a lone point is small by now, and must still show

    codes = np.zeros(len(rows), dtype=np.intp) if groups is None else np.asarray(groups)[rows]
    colors = to_rgba_array(list(palette), alpha=opacity)[codes % len(palette)]
    if is_crowded:
        density = np.log(totals) / np.log(max(totals.max(), 50))
        colors[:, :3] *= 1 - 0.65 * density[:, None]
        # Larger and opaque, the points of full cells leave no specks of background between them.
        colors[:, 3] += (1 - opacity) * density
        sizes = sizes * (1 + density)
    return ax.scatter(
        points[0][rows],
        points[1][rows],
        s=sizes,
        c=colors,
        marker=marker,
        linewidths=0,
        rasterized=is_crowded,
    )


def _on_scale(axis: Axis, values: Floats) -> Floats:
    if axis.get_scale() == "log":
        # matplotlib sends what a log axis cannot show to -1000, which would stretch the grid.
        values = np.where(values > 0, values, np.nan)
    return np.asarray(axis.get_transform().transform(values))


def _cell(values: Floats) -> Ints:
    span = np.ptp(values) or 1.0
    return np.asarray((values - values.min()) / span * (_CELLS_ACROSS - 1) + 0.5, dtype=np.intp)


def _one_per_cell(cells: Ints, repeats: Floats | None) -> tuple[Ints, Ints]:
    """Return a position in each occupied cell and the cell's count, the fullest cells last."""
    # Shuffled, or in data sorted by group the last group would take every cell that it shares.
    order = np.random.default_rng(0).permutation(len(cells))
    chosen = np.zeros(_CELLS_ACROSS**2, dtype=np.intp)
    chosen[cells[order]] = order
    counts = np.bincount(cells, repeats)
    occupied = np.flatnonzero(counts)
    occupied = occupied[np.lexsort((chosen[occupied], counts[occupied]))]
    return chosen[occupied], counts[occupied]


def jitter(count: int) -> Floats:
    """Return offsets that spread points over a strip 0.6 wide, the same at every call."""
    return np.random.default_rng(0).uniform(-0.3, 0.3, count)


def set_numbers(ax: Axes, variable: Variable, numbers: Floats) -> float:
    """Mark the x axis for some of a variable's `numbers`, and return where on it their 0 lies."""
    if variable.kind == "date":
        return set_dates(ax, variable.times.tz)
    if np.array_equal(numbers, np.rint(numbers), equal_nan=True) and ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    return 0.0


def axis_name(variable: Variable) -> str:
    """Name an axis that shows a variable's numbers."""
    return variable.name + " (days)" * (variable.kind == "duration")


def add_trend(ax: Axes, x: Floats, y: Floats, without: Ints = NOWHERE) -> None:
    """Draw a local linear smooth (loess) of `y`, `without` some rows, if enough are left."""
    finite = np.isfinite(x) & np.isfinite(y)
    finite[without] = False
    x, y = x[finite], y[finite]
    if len(x) < _FEWEST_FOR_TREND or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return
    # Means of runs of neighbours stand for any more points, at no visible cost.
    order, runs = np.argsort(x), min(len(x), _MOST_FOR_TREND)
    edges = np.arange(runs + 1) * len(x) // runs
    x, y = (np.add.reduceat(values[order], edges[:-1]) / np.diff(edges) for values in (x, y))
    places = x[np.linspace(0, runs - 1, min(runs, 100)).astype(int)]
    offsets = (x - places[:, None]) / (np.ptp(x) or 1)
    bandwidth = np.quantile(np.abs(offsets), _SPAN, axis=1, keepdims=True) + 1e-9
    weights = np.maximum(1 - np.abs(offsets / bandwidth) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (weights * offsets).sum(axis=1)
    offsets -= centres[:, None]
    slopes = weights * offsets @ y / ((weights * offsets**2).sum(axis=1) + 1e-12)
    ax.plot(places, weights @ y - slopes * centres, color=VERMILION, linewidth=1.5)


def check_count(labels: object) -> None:
    """Refuse anything but a number of rows to name."""
    if not isinstance(labels, Integral) or not 0 <= int(labels) <= 100:
        raise FormularegError(f"labels is how many rows to name, from 0 to 100; got {labels!r}.")


def worst(scores: Floats, count: int) -> Ints:
    """Return the positions of the greatest scores, greatest first. A NaN is never among them."""
    rows = np.flatnonzero(~np.isnan(scores))
    if 0 < count < len(rows):
        rows = np.sort(rows[np.argpartition(-scores[rows], count)[:count]])
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def name_rows(ax: Axes, x: Floats, y: Floats, index: pd.Index, rows: Ints) -> None:
    """Write some rows' labels beside their points, toward the middle and clear of each other."""
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    size = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    points = (np.column_stack([x[rows], y[rows]]) - limits[:, 0]) / np.ptp(limits, axis=1) * size
    taken = [Bbox([point - 2, point + 2]) for point in points]
    for row, point in zip(rows.tolist(), points, strict=True):
        text = short_label(index[row], _LONGEST_NAME)
        side, inward = np.where(point > size / 2, -1, 1).tolist()
        # A step outward is away from the crowd, if there is room for it.
        rises = [-inward * 11 * step for step in (0, 1, 2, 3, -1, -2, -3, -4, -5)]
        for rise in (one for one in rises if one == 0 or 5 < point[1] + one < size[1] - 5):
            box = Bbox(
                point + np.array([[5, rise - 5], [7 + 5.5 * len(text), rise + 5]]) * [side, 1]
            )
            if not box.count_overlaps(taken):
                break
        taken.append(box)
        ax.annotate(
            text,
            (x[row], y[row]),
            xytext=(5 * side, rise),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size="small",
            path_effects=halo(ax, 2),
            arrowprops={"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0} if rise else None,
            **AS_TYPED,
        ).set_in_layout(False)
