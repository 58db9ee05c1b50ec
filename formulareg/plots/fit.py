"""The data, with the fitted curve and its bands."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from formulareg.errors import FormularegError, check_choice, listing
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.fitting.links import through_link
from formulareg.fitting.satterthwaite import df_gain
from formulareg.inference.effects.averaging import grid_index
from formulareg.inference.effects.variables import Grid
from formulareg.inference.hypotheses.linear import t_critical
from formulareg.inference.prediction.back_transform import read_inverse
from formulareg.linalg.arrays import Floats
from formulareg.plots.curves import CurvePlan, curves_of, plan_curves
from formulareg.plots.scatter import scatter
from formulareg.plots.shares import observed_means
from formulareg.render import format_label
from formulareg.render.axes import (
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    add_legend,
    add_remark,
    axes,
    colors,
    halo,
    ink,
    level,
    set_categories,
    set_dates,
    set_labels,
    short_label,
)

_MANY_ROWS = 5_000  # past this, points would bury a curve of their own colour


class _Bands(NamedTuple):
    """The curves on the scale that is drawn. Each band is a pair: its lower and upper edges."""

    places: Floats
    centre: Floats
    confidence: Floats
    prediction: Floats


def plot_fit(
    fit: Fit, x: object, by: object, at: object, alpha: float, scale: str, ax: Axes | None
) -> Axes:
    """Draw the rows against one variable, and the fit along it for each level of `by`."""
    check_choice("scale", scale, ("original", "fitted"))
    plan = plan_curves(fit, x, by, at)
    curves = curves_of(plan)
    name, restore = _response_scale(plan, scale)
    weights = plan.sample.precisions()
    noise = fit.dispersion / (1 if weights is None else np.median(weights))

    def band(added: float) -> Floats:
        df = np.fmin(curves.df * df_gain(curves.variances, added), fit.estimates.df)
        se, critical = np.sqrt(curves.variances + added), t_critical(alpha, df)
        return restore(np.array(through_link(fit.link, curves.means, se, critical)[2:]))

    centres, confidence = restore(fit.link.inverse(curves.means)), band(0)
    prediction = band(noise) if fit.has_normal_errors else confidence * np.nan
    bands = _Bands(curves.places, centres, confidence, prediction)
    response, points, remark = restore(plan.sample.response()), plan, ""
    if isinstance(fit, GeneralizedFit):
        name, points, response, remark = observed_means(fit, plan)

    ax = axes(ax)
    palette = colors(len(bands.centre)) if plan.by else [VERMILION]
    keys, samples = (_draw_levels if plan.is_factor else _draw_curves)(
        ax, points, bands, response, palette
    )
    if fit.has_sigma and not plan.is_factor and len(response) <= _MANY_ROWS:
        _draw_errors(ax, plan, restore, palette)
    _limit_height(ax, response, bands)
    centre = "Fit" if restore is np.asarray else "Fitted median"
    labels = [_written(label) for label in grid_index(plan.grid, plan.by)] if plan.by else [centre]
    if np.isfinite(bands.confidence).any() and samples:
        spread = "sigma" if fit.has_sigma else "weight"
        at_weight = "" if weights is None else f", at the median {spread}"
        names = [f"{level(alpha)} confidence", f"{level(alpha)} prediction{at_weight}"]
        keys += samples[: 1 + fit.has_normal_errors]
        labels += names[: 1 + fit.has_normal_errors]
    # Strips of points leave no corner free.
    add_legend(ax, keys, labels, title=tuple(plan.by) or None, beside=plan.is_factor)
    in_days = fit.design.variables.get(plan.x) == "duration" and not plan.is_factor
    set_labels(ax, x=plan.x + " (days)" * in_days, y=name)
    if curves.held or (plan.by and centre != "Fit"):
        remark = f"{centre} {_in_words(curves.held)}".strip() + f". {remark}" * bool(remark)
    if remark:
        add_remark(ax, remark)
    return ax


def _response_scale(plan: CurvePlan, scale: str) -> tuple[str, Callable[[Floats], Floats]]:
    """Return the response's name, and the way back to its column from a logarithm or a root."""
    sample, response = plan.sample, plan.fit.design.formula.response
    plain = plan.fit.design.response.name, np.asarray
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
    ax: Axes, plan: CurvePlan, x_values: Floats, y_values: Floats, palette: list[str]
) -> None:
    shown = np.where(plan.groups < 0, np.nan, y_values)
    shades = palette if plan.by else [BLUE]
    opacity = 0.75 if len(y_values) <= 100 else 0.45
    scatter(ax, x_values, shown, palette=shades, groups=plan.groups, opacity=opacity)


def _draw_errors(
    ax: Axes, plan: CurvePlan, restore: Callable[[Floats], Floats], palette: list[str]
) -> None:
    """Draw a bar from one sigma below each point to one sigma above it."""
    sample, shown = plan.sample, plan.groups >= 0
    variable = sample.variables[plan.x]
    origin = set_dates(ax, variable.times.tz) if variable.kind == "date" else 0.0
    sigma = np.asarray(sample.precisions()) ** -0.5
    low, high = (restore(sample.response() + sign * sigma)[shown] for sign in (-1, 1))
    shades = [palette[group] for group in plan.groups[shown]] if plan.by else BLUE
    ax.vlines(plan.x_values[shown] + origin, low, high, colors=shades, linewidth=0.9, alpha=0.75)


def _draw_curves(
    ax: Axes, plan: CurvePlan, bands: _Bands, response: Floats, palette: list[str]
) -> tuple[list[Artist], list[Artist]]:
    """Draw the points and curves. Return a key for each curve, and one for each kind of band."""
    variable = plan.sample.variables[plan.x]
    origin = set_dates(ax, variable.times.tz) if variable.kind == "date" else 0.0
    places, is_single = bands.places + origin, len(palette) == 1
    if variable.kind == "number" and np.array_equal(plan.x_values, np.rint(plan.x_values)):
        ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    _draw_points(ax, plan, plan.x_values + origin, response, palette)
    is_crowded = len(response) > _MANY_ROWS
    effects, thin_effects = (halo(ax, width) if is_crowded else None for width in (3.5, 1.6))
    keys: list[Artist] = [
        ax.plot(places, centre, color=color, linewidth=1.8, zorder=3, path_effects=effects)[0]
        for centre, color in zip(bands.centre, palette, strict=True)
    ]
    if len(palette) > len(PALETTE):  # so many bands would hide each other
        return keys, []
    for group, color in enumerate(palette):
        ax.fill_between(places, *bands.confidence[:, group], color=color, alpha=0.25, linewidth=0)
        outer = bands.prediction[:, group]
        if is_single:
            ax.fill_between(places, *outer, color=color, alpha=0.07, linewidth=0, zorder=0.5)
        ax.plot(
            places,
            outer.T,
            color=color,
            linewidth=0.8,
            linestyle="--",
            alpha=0.7,
            path_effects=thin_effects,
        )
    color = palette[0] if is_single else GREY
    dashes = Line2D([], [], color=color, linewidth=0.8, linestyle="--")
    return keys, [Patch(color=color, alpha=0.25, linewidth=0), dashes]


def _draw_levels(
    ax: Axes, plan: CurvePlan, bands: _Bands, response: Floats, palette: list[str]
) -> tuple[list[Artist], list[Artist]]:
    """Draw each level's points in a strip, and its mean with a thick and a thin interval."""
    width = 0.7 / len(palette)
    offsets = (np.arange(len(palette)) - (len(palette) - 1) / 2) * width
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(response)) * width
    if len(response) < len(plan.sample):  # rows were pooled, so one point stands beside each mean
        jitter[:] = -0.2 * width
    _draw_points(ax, plan, plan.x_values + offsets[plan.groups] + jitter, response, palette)
    size = float(np.clip(40 / np.sqrt(bands.centre.size), 2, 7))
    keys: list[Artist] = []
    for group, color in enumerate(palette):
        places = bands.places + offsets[group]
        for band, thickness in ((bands.prediction, size / 9), (bands.confidence, size / 2)):
            bars = ax.vlines(places, *band[:, group], color=ink(), linewidth=thickness)
            if len(response) > _MANY_ROWS:
                bars.set_path_effects(halo(ax, thickness + 1.5))
        keys += ax.plot(places, bands.centre[group], "D", color=color, mec=ink(), markersize=size)
    ax.set_xlim(-0.6, len(bands.places) - 0.4)
    set_categories(ax, "x", bands.places, pd.Index(plan.grid[plan.x], tupleize_cols=False))
    return keys, [Line2D([], [], color=ink(), linewidth=thickness) for thickness in (3.5, 0.8)]


def _limit_height(ax: Axes, response: Floats, bands: _Bands) -> None:
    """Keep a band that runs away, or a curve near a pole, from flattening the data."""
    finite = bands.centre[np.isfinite(bands.centre)]
    bulk = np.quantile(finite, [0.05, 0.95]) if len(finite) else finite
    seen = np.array([response.min(), response.max(), *bulk])
    drawn, span = np.concatenate([seen, finite, *map(np.ravel, bands[2:])]), np.ptp(seen)
    wanted = np.array([np.nanmin(drawn), np.nanmax(drawn)])
    allowed = wanted.clip(seen.min() - span, seen.max() + span)
    if span > 1e-12 * np.abs(seen).max() and (allowed != wanted).any():
        ax.set_ylim(allowed + np.array([-0.05, 0.05]) * span)


def _written(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_written, value))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    return format_label(value.round("s") if isinstance(value, pd.Timedelta) else value)


def _in_words(held: Grid) -> str:
    """Say where the variables that are not shown are held."""
    fixed = [
        f"{short_label(name, 20)} = {_written(pd.Series(values).iloc[0])}"
        if values.ndim == 1
        else f"the mean of {short_label(name, 20)}"
        for name, values in held.items()
        if len(values) == 1
    ]
    averaged = [short_label(name, 20) for name, values in held.items() if len(values) > 1]
    parts = {"at": fixed, "averaged over": averaged}
    most = 2 if fixed and averaged else 3
    return "; ".join(
        f"{how} {listing(items, most=most, quote=False)}" for how, items in parts.items() if items
    )
