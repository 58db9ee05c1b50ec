"""Plots of the error by polynomial degree, and of regression to the mean."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.inference.selection import CRITERIA
from formulareg.plots.scatter import scatter
from formulareg.render import format_number
from formulareg.render.axes import BLUE, GREY, VERMILION, axes, ink, set_labels
from formulareg.render.legend import add_legend

_SCORES = {"loocv": "Left-out rows", "aic": "AIC", "bic": "BIC", "rsquared_adj": "Adjusted R²"}


def plot_degrees(
    fit: LeastSquaresFit,
    table: pd.DataFrame,
    degree: int,
    criterion: str,
    variable: str,
    ax: Axes | None,
) -> Axes:
    """Draw the criterion by degree, and beside it the score in the fitted rows, if it has one."""
    ax = axes(ax, size=(6.4, 4))
    scores, name = table[CRITERIA[criterion][0]], _SCORES[criterion]
    lines = {name: ax.plot(table.index, scores, "o-", color=BLUE)[0]}
    if criterion == "loocv":
        name = "Root mean squared error"
        errors = np.sqrt((1 - table["rsquared"]).clip(0) * fit.centered_tss / fit.nobs)
        lines["Fitted rows"] = ax.plot(table.index, errors, "s--", color=GREY, markersize=4)[0]
        if scores.max() > 10 * scores.min() > 0:
            ax.set_yscale("log", nonpositive="mask")
    elif criterion == "rsquared_adj":
        lines["R²"] = ax.plot(table.index, table["rsquared"], "s--", color=GREY, markersize=4)[0]
    (ring,) = ax.plot(degree, scores[degree], "o", color=VERMILION, ms=14, mfc="none", mew=1.8)
    lines[f"Chosen: degree {degree}"] = ring
    ax.set_xticks(table.index[:: len(table) // 16 + 1])
    ax.margins(y=0.08)
    set_labels(ax, x=f"Degree in {variable}", y=name)
    add_legend(ax, list(lines.values()), lines)
    return ax


def plot_reversion(
    data: pd.DataFrame, params: pd.Series, columns: tuple[str, str], ax: Axes | None
) -> Axes:
    """Draw the second measurement against the first, and split the selected rows' mean change."""
    before, after, selected = (data[name].to_numpy() for name in ("before", "after", "selected"))
    intercept, slope, effect = params.tolist()
    start, observed = before[selected].mean(), after[selected].mean()
    expected, ends = observed - effect, np.array([before.min(), before.max()])

    ax = axes(ax, size=(6.4, 5.2))
    scatter(ax, before, after, palette=(GREY, VERMILION), groups=selected * 1, opacity=0.4)
    (unchanged,) = ax.plot(ends, ends, "--", color=GREY, linewidth=1)
    (untreated,) = ax.plot(ends, intercept + slope * ends, color=BLUE)
    ax.plot([start] * 3, [start, expected, observed], color=ink(), linewidth=1)
    (expected_mark,) = ax.plot(start, expected, "s", color=BLUE, mec=ink(), markersize=8)
    (seen,) = ax.plot(start, observed, "D", color=VERMILION, mec=ink(), markersize=7)
    keys = {
        "No change": unchanged,
        "Fit, with no treatment": untreated,
        f"Selected: expected change {format_number(expected - start, digits=3)}": expected_mark,
        f"Selected: observed change {format_number(observed - start, digits=3)}": seen,
    }
    set_labels(ax, x=columns[0], y=columns[1])
    add_legend(ax, list(keys.values()), keys)
    return ax
