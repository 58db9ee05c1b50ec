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
from formulareg.plots.bands import Bands, Keys, bands_of, draw_curves, draw_levels, draw_marks
from formulareg.plots.curves import CurvePlan, Curves, curves_at_marks, curves_of, plan_curves
from formulareg.plots.equation import equation_lines, write_equation
from formulareg.plots.overlay import Layer, Overlay
from formulareg.plots.points import Points, has_rates, mean_name, points_of
from formulareg.plots.scatter import MOST_POINTS, axis_name, jitter, scatter, set_numbers
from formulareg.render.axes import (
    BLUE,
    PALETTE,
    axes,
    colors,
    dodged,
    ink,
    set_labels,
    set_levels,
    short_label,
    value_label,
)
from formulareg.render.formatting import format_level

Restore = Callable[[Floats], Floats]
_LEVEL_WIDTH = 0.7  # of the room for a level, which its groups share
_FITS = PALETTE[1:-1]  # the colours of successive fits; the first of the palette is the points'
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

    def check(self, fit: Fit) -> None:
        """Refuse choices that have no meaning, at all or for this model."""
        check_choice("scale", self.scale, ("original", "fitted"))
        check_choice("points", self.points, ("adjusted", "observed", True, False))
        check_choice("bands", self.bands, (True, False, "confidence", "prediction"))
        if self.bands == "prediction" and not fit.has_normal_errors:
            raise FormularegError(
                'bands="prediction" needs normal errors, which this model does not assume. For '
                'the band of the mean, pass bands="confidence".'
            )


def plot_fit(
    fit: Fit, x: object, by: object, at: object, mark: object, options: Options, ax: Axes | None
) -> Axes:
    """Draw the rows against one variable, and the fit along it for each level of `by`."""
    options.check(fit)
    plan = plan_curves(fit, x, by, at, mark)
    curves, (response, restore) = curves_of(plan), _response_scale(plan, options.scale)
    # By default, many curves have no bands, which would hide each other.
    has_room = plan.is_factor or len(curves.means) <= len(PALETTE)
    bands = bands_of(plan, curves, options.alpha, restore)
    bands = bands.only(has_room if options.bands is True else options.bands)
    points = points_of(plan, curves, adjust=options.points != "observed")
    observed = {"x": plan.x_values, "y": restore(plan.fit.observed(plan.sample))}
    rows, chosen_colors = pd.DataFrame(observed, plan.sample.index), _read_colors(options.color)

    ax = axes(ax)
    equation = equation_lines(ax, fit) if options.equation else []
    overlay = Overlay.on(ax, pd.Series(plan.grid[plan.x]).tolist() if plan.is_factor else None)
    earlier, count = len(overlay.layers), len(bands.centre)
    default_colors = colors(count) if plan.by else [_FITS[earlier % len(_FITS)]]
    palette = np.resize(chosen_colors or default_colors, count).tolist()
    origin, points = _lay_out(ax, plan, points, count)
    cloud, marks = None, dict[str, Artist]()
    if options.points and not overlay.shows(rows):
        cloud, marks = _draw_points(ax, plan, points, palette if plan.by else [BLUE], restore)
    lines, keys = _draw_means(ax, plan, bands.moved(origin), palette, earlier, options)
    centre = "Fit" if restore is np.asarray else "Fitted median"
    sentences = _sentences(plan, curves, centre, points if cloud else None)
    if plan.marks is not None:
        found = bands_of(plan, curves_at_marks(plan), options.alpha, restore).moved(origin)
        is_for_mean = options.bands == "confidence" or not fit.has_normal_errors
        found = found.only("confidence" if is_for_mean else "prediction")
        marks |= draw_marks(ax, found, palette, list(map(value_label, pd.Series(plan.marks))))
        sentences += [
            f"Marks have {format_level(options.alpha)} {kind} intervals" for kind in found.edges
        ]
        overlay.heights += found.centre[np.isfinite(found.centre)].tolist()
    overlay.limit_height(restore(points.y) if options.points else np.empty(0), bands.centre)
    if cloud or not earlier:
        along = plan.x if plan.is_factor else axis_name(plan.sample.variables[plan.x])
        set_labels(ax, x=along, y=response + ", adjusted" * bool(cloud and points.adjusted))
    if equation:
        write_equation(ax, equation, ink() if plan.by else palette[0])
    layer = Layer(
        name=centre,
        label=None if options.label is None else value_label(options.label),
        formula=fit.design.formula.text,
        curves=lines,
        levels=_curve_names(plan),
        by=tuple(plan.by),
        rows=rows,
        cloud=cloud,
        marks=marks,
        bands={_band_name(fit, kind, options.alpha): key for kind, key in keys.items()},
        remark=" ".join(f"{sentence}." for sentence in sentences),
    )
    overlay.add(layer)
    return ax


def _lay_out(ax: Axes, plan: CurvePlan, points: Points, curves: int) -> tuple[float, Points]:
    """Mark the x axis. Return where on it the variable's 0 lies, and the points in their places."""
    if not plan.is_factor:
        origin = set_numbers(ax, plan.sample.variables[plan.x], plan.x_values)
        return origin, points._replace(x=points.x + origin)
    set_levels(ax, pd.Index(plan.grid[plan.x], tupleize_cols=False))
    # A share of pooled rows stands beside its mean; single rows fill a strip behind it.
    spread = (-0.2 if points.pooled else jitter(len(points.x))) * _LEVEL_WIDTH / curves
    return 0.0, points._replace(x=points.x + dodged(curves, _LEVEL_WIDTH)[points.groups] + spread)


def _draw_means(
    ax: Axes, plan: CurvePlan, bands: Bands, palette: list[str], earlier: int, options: Options
) -> tuple[list[Line2D], Keys]:
    """Draw the fit so that it can be told from the `earlier` ones on these axes."""
    count, is_crowded = len(palette), len(plan.sample) > MOST_POINTS
    if plan.is_factor:
        offsets = dodged(count, _LEVEL_WIDTH) + _SHIFTS[earlier % len(_SHIFTS)] / count
        return draw_levels(ax, bands, palette, offsets, outlined=is_crowded)
    style = _STYLES[earlier % len(_STYLES) if plan.by else 0]
    is_alone = count == 1 and options.label is None and not earlier
    return draw_curves(ax, bands, palette, style, outlined=is_crowded, filled=is_alone)


def _curve_names(plan: CurvePlan) -> list[str]:
    return list(map(value_label, grid_index(plan.grid, plan.by))) if plan.by else []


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
) -> tuple[PathCollection, dict[str, Artist]]:
    """Draw the points, with bars of one sigma if it is known, and cross out any set aside."""
    heights, opacity = restore(points.y), 0.75 if len(points.y) <= 100 else 0.45
    cloud = scatter(
        ax,
        points.x,
        heights,
        palette=palette,
        groups=points.groups,
        opacity=opacity,
        counts=points.counts,
    )
    if plan.fit.has_sigma and not plan.is_factor and len(points.y) <= MOST_POINTS:
        sigma = np.asarray(plan.sample.precisions()) ** -0.5
        low, high = (restore(points.y + sign * sigma) for sign in (-1, 1))
        shades = [palette[group] for group in points.groups]
        ax.vlines(points.x, low, high, colors=shades, linewidth=0.9, alpha=opacity)
    if not len(aside := plan.fit.set_aside):
        return cloud, {}
    crosses = scatter(ax, points.x[aside], heights[aside], palette=[ink()], opacity=0.8, marker="x")
    crosses.set(linewidth=0.9 if len(aside) <= 100 else 0.4, sizes=1.3 * crosses.get_sizes())
    return cloud, {"Set aside": Line2D([], [], color=ink(), marker="x", linestyle="none")}


def _band_name(fit: Fit, kind: str, alpha: float) -> str:
    at_weight = f", at the median {'sigma' if fit.has_sigma else 'weight'}"
    is_at_weight = bool(kind == "prediction" and fit.weights_name)
    return f"{format_level(alpha)} {kind}" + at_weight * is_at_weight


def _sentences(plan: CurvePlan, curves: Curves, centre: str, points: Points | None) -> list[str]:
    """Say where the other columns are held, and what the points are."""
    sentences = []
    if curves.held:
        sentences.append(f"{centre} {_in_words(curves.held)}")
    elif centre != "Fit":
        sentences.append("The fit is the median")
    if plan.fit.offset_columns and not has_rates(plan.fit):
        sentences.append("The curve has an offset of 0")
    if points and points.adjusted:
        what = "Points are shares," if points.pooled else "Points are"
        sentences.append(f"{what} adjusted to {'the nearest curve' if plan.by_slopes else 'match'}")
    elif points and (points.pooled or curves.held):
        sentences.append(
            "Points are observed shares" if points.pooled else "Points are as observed"
        )
    if points and points.counts is not None:
        sentences.append("Darker points stand for more rows")
    absent = [np.isnan(means).all() for means in curves.means]
    if lost := [
        name for name, is_absent in zip(_curve_names(plan), absent, strict=False) if is_absent
    ]:
        sentences.append(f"The fit cannot be estimated for {listing(lost, most=3, quote=False)}")
    return sentences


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
