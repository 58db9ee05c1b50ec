"""Residuals against the fitted values or any column."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from formulareg.data.dataset import Dataset
from formulareg.data.variable import Variable
from formulareg.design.factor import MOST_COLUMNS
from formulareg.design.sample import Sample
from formulareg.errors import DataError, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.fitting.glm.residuals import quantile_residuals
from formulareg.inference.effects.variables import stated_levels
from formulareg.linalg.arrays import Floats
from formulareg.plots.scatter import (
    add_trend,
    axis_name,
    check_count,
    jitter,
    name_rows,
    scatter,
    set_numbers,
    worst,
)
from formulareg.render.axes import (
    GREY,
    VERMILION,
    add_remark,
    axes,
    ink,
    set_labels,
    set_levels,
)

QUANTILE = "Quantile residual"


def residuals_to_draw(fit: Fit, purpose: str) -> tuple[Floats, str, Floats]:
    """Return residuals that have one spread if the model is right, their name, and Pearson's."""
    # What an exact fit leaves is rounding, in which a reader would see patterns.
    pearson = fit.pearson_residuals * (not fit.is_perfect or len(fit.set_aside) > 0)
    if isinstance(fit, GeneralizedFit):
        if (quantile := quantile_residuals(fit, purpose)) is None:
            return pearson, "Pearson residual", pearson
        return quantile, QUANTILE, pearson
    weighted = "Residual / sigma" if fit.has_sigma else "Residual × √weight"
    return pearson, weighted if fit.weights_name else "Residual", pearson


def plot_residuals(fit: Fit, x: object, labels: int, ax: Axes | None) -> Axes:
    """Draw the residuals against the fitted values or any column, with their trend."""
    check_count(labels)
    counted, fit = fit.rows("plot_residuals()"), fit.expanded("plot_residuals()")
    variable = None if x is None else _column(counted, x)
    index = fit.rows("plot_residuals()").index
    residuals, kind, pearson = residuals_to_draw(fit, "plot_residuals()")
    ax = axes(ax, size=(6.4, 4.2))
    reference_line(ax, y=0)
    ax.margins(y=0.08)
    has_strips = False
    if variable is None:
        name, across = "Fitted value", without_rounding(fit.fitted)
    elif variable.kind in ("label", "boolean") or variable.name in stated_levels(fit.design):
        name, across, has_strips = variable.name, _strips(ax, variable, residuals), True
    else:
        name, across = (
            axis_name(variable),
            np.where(np.isinf(variable.numbers), np.nan, variable.numbers),
        )
        across += set_numbers(ax, variable, across)
    scatter(ax, across, residuals, opacity=0.7 if len(across) <= 100 else 0.5)
    if not has_strips:
        add_trend(ax, across, residuals, fit.set_aside)
    set_labels(ax, x=name, y=kind)
    remark = "Diamonds are means. " * has_strips
    if missing := np.count_nonzero(np.isnan(across)):
        remark += f"Not shown, for want of a value: {plural(missing, 'row')}."
    add_remark(ax, remark)
    sizes = np.where(np.isnan(across) | (pearson == 0), np.nan, np.abs(pearson))
    name_rows(ax, across, residuals, index, worst(sizes, labels))
    return ax


def _column(sample: Sample, given: Any) -> Variable:
    """Read a column of the data, or values for all its rows or for those fitted.

    The result has a value for each fitted row, repeated as often as the row is counted.
    """
    rows, is_named = np.arange(len(sample)), not pd.api.types.is_list_like(given)
    if isinstance(given, pd.Series):
        spans_all_rows = given.index.equals(sample.all_index)
    else:
        spans_all_rows = is_named or len(given) != len(sample)
    if spans_all_rows:
        table = sample.source or sample.table()
        if is_named and sample.source is None and str(given) not in table:
            raise DataError(
                f"This model keeps only its formula's columns, and {given!r} is not one. Pass the "
                f"column itself, as data[{given!r}]."
            )
        variable, rows = table.variable(given, "x"), sample.used(np.arange(len(sample.all_index)))
    else:
        variable = Dataset.of({}, sample.index).variable(given, "x")
    if variable.data.ndim > 1:
        raise DataError(f"{variable.name} has several columns. Pass one of them.")
    variable = variable.take(np.repeat(rows, sample.counts_or_ones().astype(np.intp)))
    if variable.kind == "label" and (count := len(variable.factorized[1])) > MOST_COLUMNS:
        raise DataError(
            f"{variable.name} has {count:,} labels, and the limit is {MOST_COLUMNS:,}. If they are "
            "numbers or dates, convert them with pd.to_numeric or pd.to_datetime."
        )
    if len(variable.missing) == len(variable):
        raise DataError(f"{variable.name} is missing in every fitted row. Choose another column.")
    return variable


def _strips(ax: Axes, variable: Variable, residuals: Floats) -> Floats:
    """Mark each level and its mean residual. Return the rows' places, in a strip at each level."""
    codes, levels = pd.factorize(pd.Series(variable.data), sort=True)
    set_levels(ax, pd.Index(levels))
    means = pd.Series(residuals).groupby(codes).mean().drop(-1, errors="ignore")
    size = np.clip(40 / np.sqrt(len(levels)), 2, 7)
    ax.plot(means.index, means, "D", color=VERMILION, mec=ink(), mew=size / 8, markersize=size)
    return np.where(codes < 0, np.nan, codes + 0.7 * jitter(len(codes)))


def reference_line(ax: Axes, *, x: float | None = None, y: float = 0, style: str = "-") -> None:
    """Draw a grey line behind the points: upright at `x`, or else level at `y`."""
    draw, place = (ax.axhline, y) if x is None else (ax.axvline, x)
    draw(place, color=GREY, linewidth=0.8, linestyle=style, zorder=0.5)


def without_rounding(fitted: Floats) -> Floats:
    """Make values equal if only rounding parts them, which an axis would magnify."""
    is_constant = np.ptp(fitted) <= 1e-12 * np.abs(fitted).max()
    return np.full(len(fitted), fitted.mean()) if is_constant else fitted
