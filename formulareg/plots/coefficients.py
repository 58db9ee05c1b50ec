"""Plots of coefficients: all of them with their intervals, and the evidence for one."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from formulareg.errors import FormularegError, did_you_mean, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses.equations import without_spaces
from formulareg.inference.hypotheses.linear import coefficients, t_critical
from formulareg.linalg.arrays import Ints
from formulareg.plots.scatter import check_count, name_rows, scatter, worst
from formulareg.render import format_name, format_number
from formulareg.render.axes import (
    BLUE,
    GREY,
    VERMILION,
    add_remark,
    axes,
    set_categories,
    set_labels,
    short_label,
)
from formulareg.render.formatting import format_level
from formulareg.render.legend import add_legend

_DRAWN = ["estimate", "lower", "upper"]
_MOST_NAMED = 55  # coefficients, each of which has room for its name


def plot_coefficients(fit: Fit, terms: object, alpha: float, ax: Axes | None) -> Axes:
    """Draw the coefficients of some terms, by default all but the intercept, with intervals."""
    columns = np.arange(len(fit.columns.names))
    if terms is not None:
        columns = columns_of(fit, terms)
    elif fit.columns.intercept and len(columns) > 1:
        columns = columns[1:]
    table, scale, is_ratio = drawn_coefficients(fit, alpha)
    table, places = table.iloc[columns], np.arange(len(columns))
    is_crowded = len(table) > _MOST_NAMED

    ax = axes(ax, size=(6.4, 1.3 + min(0.3 * len(table), 4 + 0.11 * len(table), 10)))
    if is_ratio:
        set_ratio_axis(ax, "x", table)
    ax.axvline(float(is_ratio), color=GREY, linewidth=0.8)
    width = 0.6 if is_crowded else 1.8
    ax.hlines(places, table["lower"], table["upper"], color=BLUE, linewidth=width)
    ax.plot(table["estimate"], places, "o", color=BLUE, markersize=2 if is_crowded else 5.5)
    ax.set_ylim(len(table) - 0.4, -0.6)
    # Where not every name fits, those of the clearest effects come first.
    t_sizes = np.nan_to_num(np.abs(table["statistic"].to_numpy()))
    set_categories(ax, "y", places, table.index.map(format_name), importance=t_sizes)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=GREY, alpha=0.15)
    ax.set_axisbelow(True)
    set_labels(ax, x=scale)
    remark = response_remark(fit)
    aliased = np.flatnonzero(~fit.estimates.kept[columns])
    if is_crowded:
        remark += f" {len(table):,} coefficients; choose some with terms=."
        remark += f" {len(aliased):,} aliased." if len(aliased) else ""
    else:
        for place in aliased.tolist():
            where = ax.get_yaxis_transform()
            why = "aliased" if table.index[place] in fit.estimates.aliased else "no finite estimate"
            ax.text(0.5, place, why, transform=where, va="center", size="small", c=GREY)
    add_remark(ax, remark)
    return ax


def response_remark(fit: Fit) -> str:
    """Name the response and, since the other event would invert every ratio, its event."""
    response = fit.design.response
    event = f" = {short_label(response.levels[1], 20)}" if response.levels else ""
    return f"Response: {short_label(format_name(response.name), 30)}{event}."


def drawn_coefficients(fit: Fit, alpha: float) -> tuple[pd.DataFrame, str, bool]:
    """Return the estimates with limits and t, their axis's name, and whether they are ratios."""
    table = pd.DataFrame(coefficients(fit.estimates, alpha))
    ratio = fit.ratio_name if fit.columns.intercept or fit.absorption else None
    if ratio:
        with np.errstate(over="ignore"):
            table[_DRAWN] = np.exp(table[_DRAWN].where(fit.estimates.kept[:, None].repeat(3, 1)))
    name = (ratio or "estimate").capitalize()
    name += f", with its {format_level(alpha)} interval" * bool(table["se"].notna().any())
    return table[[*_DRAWN, "statistic"]], name, bool(ratio)


def set_ratio_axis(ax: Axes, which: Literal["x", "y"], table: pd.DataFrame) -> None:
    """Make an axis logarithmic for some `drawn_coefficients`, with plain numbers as its ticks."""
    ax.set(**{f"{which}scale": "log"})
    axis, ratios = ax.xaxis if which == "x" else ax.yaxis, table[_DRAWN].to_numpy()
    shown = np.append(ratios[np.isfinite(ratios) & (ratios > 0)], 1)
    decades = np.ptp(np.log10(shown))
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1 else (1, 2, 5) if decades < 2.5 else (1,)
    axis.set_major_locator(
        MaxNLocator(7, steps=[1, 2, 5, 10]) if decades < 0.5 else LogLocator(subs=steps)
    )
    axis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def plot_partial(fit: Fit, term: object, alpha: float, labels: int, ax: Axes | None) -> Axes:
    """Draw the response against a term, each less what the other columns explain of it.

    The slope is the coefficient. A term of several columns is drawn as their fitted sum, whose
    slope is 1.
    """
    check_count(labels)
    critical = np.full(len(fit.columns.names), t_critical(alpha, fit.estimates.coefficient_df))
    sample, columns = fit.working.rows("plot_partial()"), _columns_of(fit, term)
    name = fit.columns.names[columns[0]] if len(columns) == 1 else str(term)
    is_single, columns = len(columns) == 1, columns[fit.estimates.kept[columns]]
    if not len(columns):
        raise FormularegError(
            f"{name} is aliased: the other columns leave nothing of it to draw. Choose another."
        )
    # The coefficients' whitened rows span what is orthogonal to all the other columns.
    basis, triangle = np.linalg.qr(fit.estimates.root[columns].T)
    target, slope = (
        ([1.0], fit.estimates.values[columns[0]])
        if is_single
        else (fit.estimates.values[columns], 1.0)
    )
    partial_x = fit.working.combined(sample, basis @ np.linalg.solve(triangle.T, target))
    partial_y = slope * partial_x + fit.working.residuals

    ax = axes(ax)
    scatter(ax, partial_x, partial_y)
    ends = np.array([partial_x.min(), 0, partial_x.max()])
    (line,) = ax.plot(ends, slope * ends, color=VERMILION)
    key = f"Slope {format_number(slope)}" if is_single else "Fit"
    if is_single and np.isfinite(margin := (critical * fit.estimates.se)[columns[0]]):
        edges = (slope - margin) * ends, (slope + margin) * ends
        ax.fill_between(ends, *edges, color=VERMILION, alpha=0.2, linewidth=0)
        key += f" ± {format_number(margin, digits=2)} ({format_level(alpha)})"
    name = format_name(name)
    shown = short_label(name, 30) if is_single else f"Fitted part of {short_label(name, 24)}"
    response = short_label(format_name(fit.design.response.name), 30)
    set_labels(ax, x=f"{shown}, given the others", y=f"{response}, given the others")
    if not fit.is_perfect:
        weights = sample.row_weights()
        influence = (
            fit.working.pearson_residuals * partial_x * (1 if weights is None else weights**0.5)
        )
        name_rows(ax, partial_x, partial_y, sample.index, worst(np.abs(influence), labels))
    add_legend(ax, [line], [key])
    return ax


def columns_of(fit: Fit, terms: object) -> Ints:
    """Return the positions of the coefficients that ``terms=`` names."""
    names = terms if isinstance(terms, list | tuple) else [terms]
    if not names:
        raise FormularegError("There is no coefficient to draw. Name one or more terms.")
    return np.concatenate([_columns_of(fit, name) for name in names])


def _columns_of(fit: Fit, given: object) -> Ints:
    """Find a coefficient, a term, or else all the terms that are made of one column alone."""
    design, columns, wanted = fit.design, fit.columns, without_spaces(str(given))
    named = {term.name: term.columns for term in columns.terms}
    named |= {name: np.array([j]) for j, name in enumerate(columns.names)}
    found = [named[str(given)]] if str(given) in named else []
    found = found or [places for name, places in named.items() if without_spaces(name) == wanted]
    found = found or [
        term.columns
        for term in columns.terms
        if {name for key in term.factors for name in design.inputs(key)} == {str(given)}
    ]
    if not found:
        terms = [term.name for term in columns.terms]
        advice = did_you_mean(given, named) or f" Its terms are {listing(terms, most=8)}."
        raise FormularegError(f"The model has no term or coefficient {given!r}.{advice}")
    return np.concatenate(found)
