"""The data, with the fitted curve and its bands."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import is_color_like, to_hex
from matplotlib.lines import Line2D

from formulareg.errors import FormularegError, check_choice, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.averaging import grid_index
from formulareg.inference.effects.variables import Grid
from formulareg.inference.prediction.back_transform import read_inverse
from formulareg.linalg.arrays import Floats
from formulareg.plots.bands import Bands, bands_of, draw_curves, draw_levels, draw_marks
from formulareg.plots.curves import CurvePlan, Curves, curves_at_marks, curves_of, plan_curves
from formulareg.plots.equation import write_equation
from formulareg.plots.overlay import Layer, Overlay
from formulareg.plots.points import Points, has_offsets, has_rates, mean_name, points_of
from formulareg.plots.scatter import MOST_POINTS, axis_name, jitter, scatter, set_numbers
from formulareg.render.axes import (
    BLUE,
    PALETTE,
    axes,
    colors,
    dodged,
    ink,
    level,
    set_labels,
    set_levels,
    short_label,
    value_label,
)

Restore = Callable[[Floats], Floats]
_STYLES = ("-", "-.", ":")  # of successive fits, where colour stands for `by`
_SHIFTS = (0, 0.12, -0.12, 0.24, -0.24)  # of successive fits' means, beside a level


class Options(NamedTuple):
    """What the user chose about the look of `plot_fit`."""

    scale: str
    alpha: float
    points: object
    bands: object
    color: Any
    label: object
    equation: bool


def plot_fit(
    fit: Fit, x: object, by: object, at: object, mark: object, options: Options, ax: Axes | None
) -> Axes:
    """Draw the rows against one variable, and the fit along it for each level of `by`."""
    check_choice("scale", options.scale, ("original", "fitted"))
    check_choice("points", options.points, ("adjusted", "observed", True, False))
    check_choice("bands", options.bands, (True, False, "confidence", "prediction"))
    if options.bands == "prediction" and not fit.has_normal_errors:
        raise FormularegError(
            'bands="prediction" needs normal errors, which this model does not assume. For the '
            'band of the mean, pass bands="confidence".'
        )
    plan = plan_curves(fit, x, by, at, mark)
    curves, (name, restore) = curves_of(plan), _response_scale(plan, options.scale)
    # By default, many curves have no bands, which would hide each other.
    has_room = plan.is_factor or len(curves.means) <= len(PALETTE)
    asked = has_room if options.bands is True else options.bands
    bands = _wanted(bands_of(plan, curves, options.alpha, restore), asked)
    points = points_of(plan, curves, adjust=options.points != "observed")
    chosen = _read_colors(options.color)

    ax = axes(ax)
    overlay = Overlay.on(ax, pd.Series(plan.grid[plan.x]).tolist() if plan.is_factor else None)
    earlier, count, variable = len(overlay.layers), len(bands.centre), plan.sample.variables
    default = colors(count) if plan.by else [PALETTE[1 + earlier % (len(PALETTE) - 2)]]
    palette = np.resize(chosen or default, count).tolist()
    observed = {"x": plan.x_values, "y": restore(plan.fit.observed(plan.sample))}
    rows, is_crowded = pd.DataFrame(observed, plan.sample.index), len(points.y) > MOST_POINTS
    if plan.is_factor:
        offsets, origin = dodged(count, 0.7), 0.0
        # A share of pooled rows stands beside its mean; single rows fill a strip behind it.
        spread = -0.2 if points.pooled else jitter(len(points.x))
        points = points._replace(x=points.x + offsets[points.groups] + spread * 0.7 / count)
        set_levels(ax, pd.Index(plan.grid[plan.x], tupleize_cols=False))
    else:
        origin = set_numbers(ax, variable[plan.x], plan.x_values)
        points = points._replace(x=points.x + origin)
    bands, cloud = bands._replace(places=bands.places + origin), None
    if options.points and not overlay.shows(rows):
        cloud = _draw_points(ax, plan, points, palette if plan.by else [BLUE], restore)
    if plan.is_factor:
        offsets += _SHIFTS[earlier % len(_SHIFTS)] / count
        lines, keys = draw_levels(ax, bands, palette, offsets, outlined=is_crowded)
    else:
        style = _STYLES[earlier % len(_STYLES) if plan.by else 0]
        is_alone = count == 1 and options.label is None and not earlier
        lines, keys = draw_curves(ax, bands, palette, style, outlined=is_crowded, filled=is_alone)
    marks: dict[str, Artist] = {}
    centre = "Fit" if restore is np.asarray else "Fitted median"
    remark = _remark(plan, curves, centre, points if cloud else None)
    if cloud and len(aside := plan.fit.set_aside):
        marks["Set aside"] = _draw_crosses(ax, points.x[aside], restore(points.y[aside]))
    if plan.marks is not None:
        found = bands_of(plan, curves_at_marks(plan), options.alpha, restore)
        found = _wanted(found, "confidence" if options.bands == "confidence" else True)
        names = [value_label(value) for value in pd.Series(plan.marks).tolist()]
        marks |= draw_marks(ax, found._replace(places=found.places + origin), palette, names)
        for kind in list(found.edges)[-1:]:
            remark += f" Marks have {level(options.alpha)} {kind} intervals."
        overlay.heights += found.centre[np.isfinite(found.centre)].tolist()
    _limit_height(overlay, restore(points.y) if options.points else np.empty(0), bands)
    if cloud or not earlier:
        name += ", adjusted" * bool(cloud and points.adjusted)
        set_labels(ax, x=plan.x if plan.is_factor else axis_name(variable[plan.x]), y=name)
    if options.equation:
        write_equation(ax, fit, ink() if plan.by else palette[0])

    layer = Layer(
        name=centre,
        label=None if options.label is None else value_label(options.label),
        formula=fit.design.formula.text,
        curves=lines,
        levels=list(map(value_label, grid_index(plan.grid, plan.by))) if plan.by else [],
        by=tuple(plan.by),
        rows=rows,
        cloud=cloud,
        marks=marks,
        bands={_band_name(fit, kind, options.alpha): key for kind, key in keys.items()},
        remark=remark.strip(),
    )
    overlay.add(layer)
    return ax


def _wanted(bands: Bands, asked: object) -> Bands:
    """Keep one kind of band, or all, or none."""
    kinds = [asked] if isinstance(asked, str) else list(bands.edges) * bool(asked)
    return bands._replace(edges={kind: band for kind, band in bands.edges.items() if kind in kinds})


def _read_colors(given: Any) -> list[str]:
    listed = (
        list(given) if pd.api.types.is_list_like(given) and not is_color_like(given) else [given]
    )
    if given is not None and not (listed and all(map(is_color_like, listed))):
        raise FormularegError(
            f'color= takes a colour, such as "red", or a list with one for each curve; got '
            f"{given!r}. To colour by a column, name it in by=."
        )
    return [] if given is None else [to_hex(color, keep_alpha=True) for color in listed]


def _response_scale(plan: CurvePlan, scale: str) -> tuple[str, Restore]:
    """Return the response's name, and the way back to its column from a logarithm or a root."""
    sample, response = plan.sample, plan.fit.design.formula.response
    plain = mean_name(plan.fit), np.asarray
    read = {name.label for name in response.names} & sample.variables.keys()
    if scale == "fitted" or len(read) != 1 or not plan.fit.has_normal_errors:
        return plain
    try:
        inverse = read_inverse(plan.fit, "median")
    except FormularegError:
        return plain
    variable = sample.variables[read.pop()]
    # The inverse of log(abs(y)) gives abs(y), which is not the column.
    is_undone = variable.kind == "number" and np.allclose(
        inverse.median(sample.response()), sample.used(variable.numbers), atol=0, rtol=1e-6
    )
    return (variable.name, inverse.median) if is_undone else plain


def _draw_points(
    ax: Axes, plan: CurvePlan, points: Points, palette: list[str], restore: Restore
) -> PathCollection:
    """Draw the points. If their errors are known, a bar reaches one sigma from each."""
    heights, opacity = restore(points.y), 0.75 if len(points.y) <= 100 else 0.45
    cloud = scatter(ax, points.x, heights, palette=palette, groups=points.groups, opacity=opacity)
    if plan.fit.has_sigma and not plan.is_factor and len(points.y) <= MOST_POINTS:
        sigma = np.asarray(plan.sample.precisions()) ** -0.5
        low, high = (restore(points.y + sign * sigma) for sign in (-1, 1))
        shades = [palette[group] for group in points.groups]
        ax.vlines(points.x, low, high, colors=shades, linewidth=0.9, alpha=0.75)
    return cloud


def _draw_crosses(ax: Axes, x: Floats, y: Floats) -> Artist:
    """Cross out some points, and return the key for the legend."""
    crosses = scatter(ax, x, y, palette=[ink()], opacity=0.8, marker="x")
    crosses.set(linewidth=0.9 if len(x) <= 100 else 0.4, sizes=1.3 * crosses.get_sizes())
    return Line2D([], [], color=ink(), marker="x", linestyle="none")


def _limit_height(overlay: Overlay, heights: Floats, bands: Bands) -> None:
    """Keep a band that runs away, or a curve near a pole, from flattening the data."""
    ax, finite = overlay.ax, bands.centre[np.isfinite(bands.centre)]
    if len(finite):
        overlay.heights += np.quantile(finite, [0.05, 0.95]).tolist()
    if len(heights := heights[np.isfinite(heights)]):
        overlay.heights += [heights.min(), heights.max()]
    elif not overlay.layers:  # with no points, the bands are all there is to see
        return
    seen, wanted = np.array(overlay.heights), ax.dataLim.intervaly
    allowed = wanted.clip(seen.min() - (span := np.ptp(seen)), seen.max() + span)
    is_cut = (allowed != wanted).any()
    if span > 1e-12 * np.abs(seen).max() and is_cut:
        ax.set_ylim(allowed + np.array([-0.05, 0.05]) * span, auto=None)


def _band_name(fit: Fit, kind: str, alpha: float) -> str:
    at_weight = f", at the median {'sigma' if fit.has_sigma else 'weight'}"
    return f"{level(alpha)} {kind}" + at_weight * bool(kind == "prediction" and fit.weights_name)


def _remark(plan: CurvePlan, curves: Curves, centre: str, points: Points | None) -> str:
    """Say where the other columns are held, and what the points are."""
    sentences = []
    if curves.held:
        sentences.append(f"{centre} {_in_words(curves.held)}")
    elif centre != "Fit":
        sentences.append("The fit is the median")
    if has_offsets(plan.fit) and not has_rates(plan.fit):
        sentences.append("The curve has an offset of 0")
    if points and points.adjusted:
        what = "Points are shares," if points.pooled else "Points are"
        sentences.append(f"{what} adjusted to {'the nearest curve' if plan.by_slopes else 'match'}")
    elif points and (points.pooled or curves.held):
        sentences.append(
            "Points are observed shares" if points.pooled else "Points are as observed"
        )
    return " ".join(f"{sentence}." for sentence in sentences)


def _in_words(held: Grid) -> str:
    """Say where the variables that are not shown are held."""
    fixed = [
        f"{short_label(name, 20)} = {value_label(pd.Series(values).iloc[0])}"
        if values.ndim == 1
        else f"the mean of {short_label(name, 20)}"
        for name, values in held.items()
        if len(values) == 1
    ]
    averaged = [short_label(name, 20) for name, values in held.items() if len(values) > 1]
    parts = {"at": fixed, "averaged over": averaged}
    return "; ".join(
        f"{how} {listing(items, most=4, quote=False)}" for how, items in parts.items() if items
    )
