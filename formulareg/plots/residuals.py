"""Plots of residuals: the four diagnostics, and each row's influence."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from formulareg.errors import listing, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.fitting.glm.residuals import quantile_residuals
from formulareg.inference.diagnostics.influence import influence
from formulareg.linalg.arrays import Floats, Ints
from formulareg.plots.scatter import add_trend, check_count, name_rows, scatter, worst
from formulareg.render.axes import (
    AS_TYPED,
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    add_remark,
    axes,
    leave_empty,
    new_figure,
    set_labels,
    short_label,
)

_STANDARDIZED = "Standardized residual"
_MOST_BUBBLES = 300


def plot_diagnostics(fit: Fit, labels: int) -> Figure:
    """Draw residuals against fitted values, a Q-Q plot, scale against location, and leverage."""
    check_count(labels)
    fit = fit.expanded("plot()")
    sample = fit.rows("plot()")
    rows, index = None if fit.absorption else influence(fit, "plot()"), sample.index
    fitted = fit.fitted
    # What an exact fit leaves is rounding, in which a reader would see patterns.
    residuals = fit.working.pearson_residuals * (not fit.is_perfect)
    if rows is None:  # with no leverages, the residuals are scaled as if all had the same
        standardized = residuals / (np.nan if fit.is_exact else np.sqrt(fit.working.ssr / fit.nobs))
    else:
        standardized = rows["resid_standardized"].to_numpy()
    kind, scaled = "Residual" if sample.weights is None else "Residual × √weight", _STANDARDIZED
    farthest = worst(np.abs(standardized), labels)  # never by a residual that is partly random
    if isinstance(fit, GeneralizedFit):
        kind = "Pearson residual"
        if rows is not None:  # the contours of Cook's distance are those of Pearson's residuals
            pearson = residuals / np.sqrt(fit.dispersion * (1 - rows["leverage"]))
            rows["resid_standardized"] = pearson.where(rows["cooks_d"].notna())
        if (quantile := quantile_residuals(fit, "plot()")) is not None:
            residuals = standardized = quantile
            kind = scaled = "Quantile residual"

    figure, (residual_ax, qq_ax, scale_ax, leverage_ax) = new_figure(2, 2, size=(9, 7))
    figure.suptitle(short_label(fit.design.formula.text, 90), **AS_TYPED)
    set_labels(residual_ax, title="Residuals against fitted", x="Fitted value", y=kind)
    set_labels(qq_ax, title="Normal Q-Q", x="Normal quantile", y=scaled)
    set_labels(scale_ax, title="Scale-location", x="Fitted value", y=f"√|{scaled}|")
    set_labels(leverage_ax, title="Residuals against leverage", x="Leverage", y=_STANDARDIZED)
    for panel in figure.axes:
        panel.title.set_fontsize("medium")
        panel.locator_params(nbins=6)
        panel.margins(y=0.08)

    _reference_line(residual_ax, y=0)
    _against_fitted(residual_ax, fitted, residuals, index, farthest)
    if np.isnan(standardized).all():
        residual_ax.set_ylim(np.array([-1, 1]) * (np.ptp(fitted) or 1) / 10)
        for panel in (qq_ax, scale_ax, leverage_ax):
            leave_empty(panel, "The fit is exact,\nso its residuals have no scale.")
        return figure
    _quantiles(qq_ax, standardized, index, farthest)
    _against_fitted(scale_ax, fitted, np.sqrt(np.abs(standardized)), index, farthest)
    scale_ax.set_ylim(bottom=0)
    if rows is not None and rows["cooks_d"].isna().all():
        leave_empty(leverage_ax, "Every row has leverage 1.")
    elif rows is None:
        leave_empty(leverage_ax, "With absorb=,\nthere are no leverages.")
    else:
        _leverage(leverage_ax, rows, fit.rank, labels)
    return figure


def plot_influence(fit: Fit, labels: int, ax: Axes | None) -> Axes:
    """Draw studentized residuals against leverage, in bubbles whose area is Cook's distance."""
    check_count(labels)
    rows = influence(fit, "plot_influence()")
    leverage, studentized, cooks = (
        rows[["leverage", "resid_studentized", "cooks_d"]].to_numpy().T.copy()
    )
    ax = axes(ax)
    set_labels(ax, x="Leverage", y="Studentized residual")
    if np.isnan(studentized).all():
        leave_empty(ax, "Without any one row the fit is exact,\nso its residuals have no scale.")
        return ax
    remark = "Area is Cook's distance"
    # The one row off an otherwise exact fit is infinitely far from it, but for rounding.
    if (infinite := np.abs(studentized) > 1e6).any():
        edge = 2 * np.nanmax(np.abs(studentized[~infinite]), initial=3)
        studentized[infinite] = np.copysign(edge, studentized[infinite])
        remark = f"The farthest row is off the scale. {remark}"
    _reference_line(ax, y=0)
    for cut in (-2, 2):
        _reference_line(ax, y=cut, style=":")
    if (high := 2 * fit.rank / fit.nobs) < leverage.max():
        _reference_line(ax, x=high, style=":")
    scatter(ax, leverage, studentized, opacity=0.6).set_sizes([8])
    large, greatest = worst(cooks, _MOST_BUBBLES), np.nanmax(cooks)
    areas = 700 * cooks[large] / (greatest or 1)
    ax.scatter(leverage[large], studentized[large], areas, color=BLUE, alpha=0.25, linewidths=0.8)
    ax.margins(0.09)
    add_remark(ax, f"{remark}, at most {greatest:.2g}. {_not_shown(rows)}".strip())
    # A row can matter through its residual or its leverage alone.
    alone = np.abs(studentized), np.where(np.isnan(cooks), np.nan, leverage)
    extremes = [worst(scores, min(labels, 1)) for scores in alone]
    named = pd.unique(np.concatenate([worst(cooks, labels), *extremes]))
    name_rows(ax, leverage, studentized, rows.index, named)
    return ax


def _not_shown(rows: pd.DataFrame) -> str:
    """Name the rows that the fit passes through whatever their response, which have no point."""
    labels = rows.index[rows["cooks_d"].isna()]
    if not len(labels):
        return ""
    few = listing([short_label(label, 12) for label in labels[:2]], quote=False)
    return f"Not shown, at leverage 1: {plural(len(labels), 'row') if len(labels) > 2 else few}"


def _reference_line(ax: Axes, *, x: float | None = None, y: float = 0, style: str = "-") -> None:
    draw, place = (ax.axhline, y) if x is None else (ax.axvline, x)
    draw(place, color=GREY, linewidth=0.8, linestyle=style, zorder=0.5)


def _against_fitted(ax: Axes, fitted: Floats, values: Floats, index: pd.Index, named: Ints) -> None:
    if np.ptp(fitted) <= 1e-12 * np.abs(fitted).max():  # or the axis would magnify their rounding
        fitted = np.full(len(fitted), fitted.mean())
    scatter(ax, fitted, values)
    add_trend(ax, fitted, values)
    name_rows(ax, fitted, values, index, named)


def _quantiles(ax: Axes, values: Floats, index: pd.Index, named: Ints) -> None:
    count = int(np.count_nonzero(~np.isnan(values)))
    expected = np.full(len(values), np.nan)
    expected[np.argsort(values)[:count]] = _normal_scores(np.arange(1.0, count + 1), count)
    # The k-th of n uniform values has a beta distribution. The band bends most at its ends.
    lower_half = np.geomspace(1, (count + 1) / 2, 60)
    ranks = np.concatenate([lower_half, count + 1 - lower_half[::-1]])
    ends = special.ndtri(special.betaincinv(ranks, count + 1 - ranks, [[0.025], [0.975]]))
    centre = _normal_scores(ranks, count)
    band = ax.fill_between(centre, *ends, color=GREY, alpha=0.2, linewidth=0)
    ax.plot(centre[[0, -1]], centre[[0, -1]], color=GREY, linewidth=0.8, zorder=0.5)
    scatter(ax, expected, values)
    add_legend(ax, [band], ["95% band for each point"])
    name_rows(ax, expected, values, index, named)


def _normal_scores(ranks: Floats, count: int) -> Floats:
    return np.asarray(special.ndtri((ranks - 0.375) / (count + 0.25)))


def _leverage(ax: Axes, rows: pd.DataFrame, rank: int, labels: int) -> None:
    leverage, standardized, cooks = (
        rows[name].to_numpy() for name in ("leverage", "resid_standardized", "cooks_d")
    )
    _reference_line(ax, y=0)
    scatter(ax, leverage, standardized)
    right = min(1.12 * leverage[~np.isnan(cooks)].max(), 1.0) or 1.0
    low, high = ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(low, high + 0.2 * (high - low)))  # with room for the legend
    # The customary contours lie far outside a large sample, which gets two that it comes near.
    greatest = np.nanmax(cooks)
    outer = 1.0 if not 0 < greatest < 0.25 else float(f"{greatest:.0e}")
    places = np.linspace(0, right, 200)[1:-1]
    contours = []
    for distance, style in ((outer / 2, ":"), (outer, "--")):
        height = np.sqrt(distance * rank * (1 - places) / places)
        lines = ax.plot(places, height, places, -height, color=VERMILION, ls=style, linewidth=1)
        contours.append(lines[0])
    add_legend(ax, contours, [f"Cook's distance {d:g}" for d in (outer / 2, outer)])
    if undefined := _not_shown(rows):
        ax.set_xlabel(f"Leverage\n{undefined}", **AS_TYPED)
    name_rows(ax, leverage, standardized, rows.index, worst(cooks, labels))
