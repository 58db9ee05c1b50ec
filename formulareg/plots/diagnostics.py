"""The four diagnostics of a fit's residuals, and each row's influence."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from formulareg.errors import listing, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.diagnostics.influence import influence
from formulareg.linalg.arrays import Floats, Ints
from formulareg.plots.residuals import QUANTILE, reference_line, residuals_to_draw, without_rounding
from formulareg.plots.scatter import (
    add_trend,
    check_count,
    name_rows,
    scatter,
    worst,
)
from formulareg.render.axes import (
    AS_TYPED,
    BLUE,
    GREY,
    VERMILION,
    add_remark,
    axes,
    leave_empty,
    new_figure,
    set_labels,
    short_label,
)
from formulareg.render.legend import add_legend

_STANDARDIZED = "Standardized residual"
_MOST_BUBBLES = 300


def plot_diagnostics(fit: Fit, labels: int) -> Figure:
    """Draw residuals against fitted values, a Q-Q plot, scale against location, and leverage."""
    check_count(labels)
    fit = fit.expanded("plot()")
    sample = fit.rows("plot()")
    rows, index = None if fit.absorption else influence(fit, "plot()"), sample.index
    fitted = without_rounding(fit.fitted)
    residuals, kind, pearson = residuals_to_draw(fit, "plot()")
    if rows is None:  # with no leverages, the residuals are scaled as if all had the same
        standardized = pearson / (np.nan if fit.is_exact else np.sqrt(fit.working.ssr / fit.nobs))
    else:
        standardized = rows["resid_standardized"].to_numpy()
    scaled = _STANDARDIZED
    farthest = worst(np.abs(standardized), labels)  # never by a residual that is partly random
    if isinstance(fit, GeneralizedFit) and rows is not None:
        # The contours of Cook's distance are those of Pearson's residuals.
        on_contours = pearson / np.sqrt(fit.dispersion * (1 - rows["leverage"]))
        rows["resid_standardized"] = on_contours.where(rows["cooks_d"].notna())
    if kind == QUANTILE:
        standardized, scaled = residuals, kind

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

    reference_line(residual_ax, y=0)
    _against_fitted(residual_ax, fitted, residuals, index, farthest, fit.set_aside)
    if np.isnan(standardized).all():
        residual_ax.set_ylim(np.array([-1, 1]) * (np.ptp(fitted) or 1) / 10)
        for panel in (qq_ax, scale_ax, leverage_ax):
            leave_empty(panel, "The fit is exact,\nso its residuals have no scale.")
        return figure
    _quantiles(qq_ax, standardized, index, farthest)
    _against_fitted(scale_ax, fitted, np.sqrt(np.abs(standardized)), index, farthest, fit.set_aside)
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
    reference_line(ax, y=0)
    for cut in (-2, 2):
        reference_line(ax, y=cut, style=":")
    if (high := 2 * fit.rank / fit.nobs) < leverage.max():
        reference_line(ax, x=high, style=":")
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


def _against_fitted(
    ax: Axes, fitted: Floats, values: Floats, index: pd.Index, named: Ints, set_aside: Ints
) -> None:
    scatter(ax, fitted, values)
    add_trend(ax, fitted, values, set_aside)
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
    name_rows(ax, expected, values, index, named)
    add_legend(ax, [band], ["95% band for each point"])


def _normal_scores(ranks: Floats, count: int) -> Floats:
    return np.asarray(special.ndtri((ranks - 0.375) / (count + 0.25)))


def _leverage(ax: Axes, rows: pd.DataFrame, rank: int, labels: int) -> None:
    leverage, standardized, cooks = (
        rows[name].to_numpy() for name in ("leverage", "resid_standardized", "cooks_d")
    )
    reference_line(ax, y=0)
    scatter(ax, leverage, standardized)
    right = min(1.12 * leverage[~np.isnan(cooks)].max(), 1.0) or 1.0
    ax.set(xlim=(-0.02 * right, right), ylim=ax.get_ylim())
    places, contours = np.linspace(0, right, 200)[1:-1], []
    for distance, style in ((0.5, ":"), (1, "--")):
        height = np.sqrt(distance * rank * (1 - places) / places)
        lines = ax.plot(places, height, places, -height, color=VERMILION, ls=style, linewidth=1)
        contours.append(lines[0])
    name_rows(ax, leverage, standardized, rows.index, worst(cooks, labels))
    remark = _not_shown(rows)
    if contours[0].get_path().get_extents().ymin < np.abs(ax.get_ylim()).max():
        add_legend(ax, contours, ["Cook's distance 0.5", "Cook's distance 1"])
    else:
        greatest = f"{np.nanmax(cooks):.2g}"
        remark = f"Cook's distance is at most {greatest}, so 0.5 and 1 are out of view. {remark}"
    add_remark(ax, remark)
