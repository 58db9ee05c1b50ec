"""An event study: the coefficients of a factor's levels, as periods in order along x."""

import re

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from formulareg.data.variable import Variable, values_of
from formulareg.design.factor import Factor
from formulareg.errors import FormularegError, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.variables import readers, variable_names
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.plots.coefficients import (
    columns_of,
    drawn_coefficients,
    response_remark,
    set_ratio_axis,
)
from formulareg.plots.scatter import axis_name, set_numbers
from formulareg.render.axes import (
    GREY,
    add_remark,
    axes,
    colors,
    dodged,
    set_labels,
    set_levels,
)
from formulareg.render.legend import add_legend

_MOST_UNEVEN = (
    20  # a longer gap between periods, in usual gaps, is a code such as -1000 for "never"
)


def plot_event_study(fit: Fit, along: object, terms: object, alpha: float, ax: Axes | None) -> Axes:
    """Draw a term's coefficients by period, with the baseline period at no effect."""
    fit.refuse_if_curve("plot_coefficients(along=)")
    factor = _period_factor(fit, along)
    series = _series(fit, factor, _chosen_columns(fit, factor, terms))
    periods = _periods(fit, factor)
    table, scale, is_ratio = drawn_coefficients(fit, alpha)

    ax = axes(ax, size=(6.8, 4.2))
    places, step = _set_periods(ax, periods)
    order, no_effect = np.argsort(places), float(is_ratio)
    if is_ratio:
        set_ratio_axis(ax, "y", table.iloc[np.concatenate([c[c >= 0] for c in series.values()])])
    ax.axhline(no_effect, color=GREY, linewidth=0.8, zorder=1)
    size, is_aliased = float(np.clip(30 / np.sqrt(len(places)), 2, 6)), _aliased(fit)
    shifts = dodged(len(series), min(0.15 * len(series), 0.6)) * step
    keys: dict[str, Artist] = {}
    held_keys: dict[str, Artist] = {}
    infinite = 0
    for (label, unordered), color, shift in zip(
        series.items(), colors(len(series)), shifts, strict=True
    ):
        columns, across = unordered[order], places[order] + shift
        omitted, aliased = columns < 0, is_aliased[columns] & (columns >= 0)
        # If every period has a column, the one that is aliased serves as the baseline.
        baseline = aliased if aliased.sum() == 1 and not omitted.any() else omitted
        estimate, *ends = np.where(omitted, np.nan, table.iloc[columns, :3].to_numpy().T)
        infinite += int(np.sum(np.isnan(estimate) & ~(omitted | aliased)))
        ax.vlines(across, *ends, color=color, linewidth=size / 3.5)
        heights = np.where(baseline, no_effect, estimate)
        keys[label] = ax.plot(across, heights, "o-", color=color, markersize=size, lw=0.7)[0]
        for text, marker, held in (
            ("Baseline", "o", baseline),
            ("Aliased", "X", aliased > baseline),
        ):
            if held.any():
                (held_keys[text],) = ax.plot(
                    across[held], np.full(held.sum(), no_effect), marker, ms=size + 1, zorder=3
                )
                held_keys[text].set(color=color, markerfacecolor=ax.get_facecolor())
    set_labels(ax, x=axis_name(periods), y=scale)
    remark = response_remark(fit)
    if len(series) == 1:
        remark += f" Coefficients of {keys.popitem()[0]}."
    add_remark(ax, remark + f" No finite estimate for {infinite:,} of them." * bool(infinite))
    if entries := keys | held_keys:
        add_legend(ax, list(entries.values()), entries)
    return ax


def _aliased(fit: Fit) -> Mask:
    return np.isin(fit.columns.names, fit.estimates.aliased)


def _period_factor(fit: Fit, along: object) -> Factor:
    """Find the categorical factor that `along` names, or the one that is made of that column."""
    design = fit.design
    names = variable_names(design, along, "along=", or_computed=True)
    keys = [key for name in names for key in readers(design, name) or [name]]
    keys = [key for key in keys if design.factors[key].categorical]
    if len(names) != 1 or len(keys) != 1:
        raise FormularegError(
            "along= names the one factor whose levels are the periods. Write it in the formula as "
            f"in C({names[0] if names else 'period'}, ref=-1):treated, where -1 is the baseline."
        )
    return design.factors[keys[0]]


def _chosen_columns(fit: Fit, factor: Factor, terms: object) -> Ints:
    """Return the columns of `terms`, or else of the highest interaction that holds the periods."""
    if terms is not None:
        return columns_of(fit, terms)
    found = [term for term in fit.columns.terms if factor.name in term.factors]
    highest = [term for term in found if len(term.factors) == len(found[-1].factors)]
    if len(highest) > 1:
        raise FormularegError(
            f"Several terms have a coefficient for each period: "
            f"{listing([term.name for term in highest])}. Choose one or more with terms=."
        )
    return highest[0].columns


def _series(fit: Fit, factor: Factor, columns: Ints) -> dict[str, Ints]:
    """Group coefficients whose names differ only in the period. Give each period its column, or -1.

    A group that is wholly aliased, as the periods are beside absorbed times, is left out.
    """
    written = {one if isinstance(one, str) else repr(one): k for k, one in enumerate(factor.levels)}
    levels = "|".join(map(re.escape, written))
    pattern = re.compile(rf"(?:^|(?<=:)){re.escape(factor.name)}\[(?:T\.)?({levels})\](?=:|$)")
    series: dict[str, Ints] = {}
    for column in columns.tolist():
        if not (match := pattern.search(name := fit.columns.names[column])):
            raise FormularegError(
                f"{name} is not the coefficient of one period against a baseline. Choose terms "
                f"that hold {factor.name}, with the default contrasts."
            )
        label = name[: match.start()] + factor.name + name[match.end() :]
        series.setdefault(label, np.full(len(written), -1))[written[match[1]]] = column
    is_aliased = _aliased(fit)
    series = {label: at for label, at in series.items() if not is_aliased[at[at >= 0]].all()}
    if not series:
        raise FormularegError("Those coefficients are all aliased, so there is nothing to draw.")
    if any((at < 0).sum() > 1 for at in series.values()):
        raise FormularegError("With along=, terms= takes whole terms, not single coefficients.")
    return series


def _periods(fit: Fit, factor: Factor) -> Variable:
    """Return the levels as numbers or dates if they are such; else as labels of a stated order."""
    levels, design = pd.Series(factor.levels), fit.design
    inputs = design.inputs(factor.name)
    name = inputs[0] if design.formula.factors[factor.name].bare else factor.name
    periods = Variable(name, values_of(levels))
    if periods.kind != "label":
        return periods
    if (numbers := pd.to_numeric(levels.astype(str), errors="coerce")).notna().all():
        return Variable(name, values_of(numbers))
    is_text = any(design.prototypes[one].is_text for one in inputs)
    if is_text and "levels" not in factor.name:
        raise FormularegError(
            f"The periods need an order, and {name} is plain text. Make the column numbers, dates "
            "or a pd.Categorical, with the periods from first to last."
        )
    return periods


def _set_periods(ax: Axes, periods: Variable) -> tuple[Floats, float]:
    """Mark the x axis, and return each period's place on it and the least gap between two."""
    if periods.kind in ("label", "boolean"):
        set_levels(ax, pd.Index(periods.data))
        return np.arange(len(periods), dtype=float), 1.0
    order = np.argsort(numbers := periods.numbers)
    gaps = np.diff(numbers[order])
    if not gaps.max() <= _MOST_UNEVEN * gaps.min():
        set_levels(ax, pd.Index(periods.data)[order])
        return np.argsort(order).astype(float), 1.0
    origin = set_numbers(ax, periods, numbers)
    if periods.kind == "number" and len(numbers) <= 12:
        ax.set_xticks(numbers[order])
    return numbers + origin, float(gaps.min())
