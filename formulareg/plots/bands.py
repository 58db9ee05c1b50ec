"""Fitted means with their intervals, drawn as curves with bands or as levels with bars."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from formulareg.fitting.links import through_link
from formulareg.fitting.satterthwaite import df_gain
from formulareg.inference.hypotheses.linear import t_critical
from formulareg.linalg.arrays import Floats
from formulareg.plots.curves import CurvePlan, Curves, quantiles
from formulareg.render import format_number
from formulareg.render.axes import GREY, halo, ink

Keys = dict[str, Line2D | Patch]  # a legend's sample of each kind of band
_MOST_MARKS_LISTED = 4


class Bands(NamedTuple):
    """Means on the scale that is drawn, a row for each curve and a column for each place.

    `edges` holds the lower and the upper edges of each kind of band that exists, by its kind.
    """

    places: Floats
    centre: Floats
    edges: dict[str, Floats]

    def only(self, asked: object) -> "Bands":
        """Keep one kind of band; or, for True or False, all or none."""
        kept = {kind: band for kind, band in self.edges.items() if asked in (True, kind)}
        return self._replace(edges=kept)

    def moved(self, origin: float) -> "Bands":
        """Return the bands on an axis whose 0 lies at `origin`, as that of dates may."""
        return self._replace(places=self.places + origin)


def bands_of(
    plan: CurvePlan, curves: Curves, alpha: float, restore: Callable[[Floats], Floats]
) -> Bands:
    """Return the confidence band and, for normal errors, that of a new row of median weight."""
    fit, weights = plan.fit, plan.sample.precisions()
    noise = {"confidence": 0.0}
    if fit.has_normal_errors:
        weight = 1 if weights is None else quantiles(plan.sample, weights, [0.5], "linear")[0]
        noise["prediction"] = fit.dispersion / weight
    edges = {}
    for kind, added in noise.items():
        df = np.fmin(curves.df * df_gain(curves.variances, added), fit.estimates.df)
        se, critical = np.sqrt(curves.variances + added), t_critical(alpha, df)
        edges[kind] = restore(np.array(through_link(fit.link, curves.means, se, critical)[2:]))
    found = {kind: band for kind, band in edges.items() if np.isfinite(band).any()}
    return Bands(curves.places, restore(fit.link.inverse(curves.means)), found)


def draw_curves(
    ax: Axes, bands: Bands, palette: list[str], style: str, *, outlined: bool, filled: bool
) -> tuple[list[Line2D], Keys]:
    """Draw curves with shaded confidence bands, between dashed prediction limits.

    Among many points they are `outlined`. A lone prediction band is `filled`.
    """
    thick, thin = (halo(ax, width) if outlined else None for width in (3.5, 1.6))
    lines = [
        ax.plot(bands.places, centre, c=color, ls=style, lw=1.8, zorder=3, path_effects=thick)[0]
        for centre, color in zip(bands.centre, palette, strict=True)
    ]
    keys: Keys = {}
    key_color = palette[0] if len(palette) == 1 else GREY
    if (inner := bands.edges.get("confidence")) is not None:
        for group, color in enumerate(palette):
            ax.fill_between(bands.places, *inner[:, group], color=color, alpha=0.25, linewidth=0)
        keys["confidence"] = Patch(color=key_color, alpha=0.25, linewidth=0)
    if (outer := bands.edges.get("prediction")) is not None:
        for group, color in enumerate(palette):
            edges = outer[:, group]
            if filled:
                ax.fill_between(bands.places, *edges, color=color, alpha=0.07, lw=0, zorder=0.5)
            ax.plot(bands.places, edges.T, "--", c=color, lw=0.8, alpha=0.7, path_effects=thin)
        keys["prediction"] = Line2D([], [], color=key_color, linewidth=0.8, linestyle="--")
    return lines, keys


def draw_levels(
    ax: Axes, bands: Bands, palette: list[str], offsets: Floats, *, outlined: bool
) -> tuple[list[Line2D], Keys]:
    """Draw each level's mean with a thick confidence interval and a thin prediction interval."""
    size = float(np.clip(40 / np.sqrt(bands.centre.size), 2, 7))
    widths, lines = {"confidence": 1 / 2, "prediction": 1 / 9}, []
    for group, color in enumerate(palette):
        places = bands.places + offsets[group]
        for kind, edges in reversed(bands.edges.items()):
            bars = ax.vlines(places, *edges[:, group], color=ink(), linewidth=size * widths[kind])
            if outlined:
                bars.set_path_effects(halo(ax, size * widths[kind] + 1.5))
        lines += ax.plot(places, bands.centre[group], "D", color=color, mec=ink(), markersize=size)
    return lines, {kind: Line2D([], [], color=ink(), lw=7 * widths[kind]) for kind in bands.edges}


def draw_marks(ax: Axes, marks: Bands, palette: list[str], names: list[str]) -> dict[str, Artist]:
    """Mark predictions with their one kind of interval. Return legend entries, which list a few."""
    entries: dict[str, Artist] = {}
    ends = next(iter(marks.edges.values()), np.full((2, *marks.centre.shape), np.nan))
    for group, color in enumerate(palette):
        centres, (lower, upper) = marks.centre[group], ends[:, group]
        ax.vlines(marks.places, lower, upper, color=color, linewidth=1.6, zorder=4)
        # Caps show where an interval ends, even under that of another curve.
        ax.plot(
            np.tile(marks.places, 2), np.r_[lower, upper], "_", c=color, ms=9, mew=1.6, zorder=5
        )
        (key,) = ax.plot(marks.places, centres, "D", c=color, mec=ink(), markersize=7, zorder=5)
        for name, *values in zip(names, centres, lower, upper, strict=True):
            centre, low, high = map(format_number, values)
            interval = f" ({low} to {high})" if np.isfinite(values[1:]).all() else ""
            entries[f"At {name}: {centre}{interval}"] = key
    if marks.centre.size <= _MOST_MARKS_LISTED:
        return entries
    key = Line2D([], [], marker="D", color=palette[0] if len(palette) == 1 else GREY, mec=ink())
    return {"Predictions": key}
