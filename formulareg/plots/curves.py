"""What `plot_fit` draws: where the rows lie, and the fitted means along one variable."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import Values, Variable, values_of
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError, warn
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.averaging import mean_rows
from formulareg.inference.effects.reference_grid import from_numbers, held_variables, reference_grid
from formulareg.inference.effects.variables import (
    Grid,
    level_codes,
    read_at,
    readers,
    variable_names,
)
from formulareg.linalg.arrays import Floats, Ints

MOST_CURVES = 500
_MOST_CHOSEN_CURVES, _MOST_NUMBERS_AS_LEVELS = 8, 6
_STEPS = 200
_MOST_REPEATED = 2_000_000  # if counts add up to more, each row is drawn once, shaded by its count


class Curves(NamedTuple):
    """Fitted means with their variances and df: a row for each group and a column for each x."""

    places: Floats
    means: Floats
    variances: Floats
    df: Floats
    held: Grid


@dataclass(frozen=True, eq=False)
class CurvePlan:
    """Which curves to draw, and where the rows lie among them.

    Attributes
    ----------
    x, by
        The variable along the axis, and those that make a curve for each of their cells.
    grid
        The values of every variable; for a number on the axis, those in ``at=`` or else its mean.
    is_factor, is_extended
        Whether `x` has levels; and whether its curves must reach values that the user chose.
    marks
        The values of `x` at which predictions are marked, if any.
    x_values, groups
        Each row's number or level of `x`, and its cell of `by`; NaN and -1 where it has none.
    """

    fit: Fit
    sample: Sample
    x: str
    by: list[str]
    grid: Grid
    is_factor: bool
    is_extended: bool
    marks: Values | None
    x_values: Floats
    groups: Ints

    @property
    def by_slopes(self) -> bool:
        """Whether a number makes the curves, so that a row may lie between two of them."""
        return any(_has_slope(self.sample, name) for name in self.by)


def plan_curves(fit: Fit, x: object, by: object, at: object, mark: object) -> CurvePlan:
    """Settle which variable lies along the axis, which ones make curves, and what is held."""
    fit.refuse_if_absorbed("plot_fit()")
    if fit.nobs <= _MOST_REPEATED:
        fit = fit.expanded("plot_fit()")
    sample, design = fit.rows("plot_fit()"), fit.design
    chosen = read_at(design, at)
    along = variable_names(design, x, "x=", or_computed=True)
    split = variable_names(design, by, "by=", or_computed=True)
    if not along:
        along, beside = _defaults(fit, sample, chosen, split)
        split = beside if by is None else split
    split += [name for name in chosen if len(chosen[name]) > 1 and name not in (*along, *split)]
    grid = reference_grid(fit, chosen, along + split)
    name = _checked(fit, sample, along, split)
    is_number = design.variables.get(name) in ("number", "date", "duration")
    is_factor = not is_number or any(
        factor.categorical and design.formula.factors[key].bare and name in design.inputs(key)
        for key, factor in design.factors.items()
    )
    groups = np.zeros(len(sample), dtype=np.intp)
    for one in split:
        if len(grid[one]) == 1 and one not in chosen:
            grid[one] = _typical(sample, one)
        codes = _codes(sample, one, grid[one])
        groups = np.where((codes < 0) | (groups < 0), -1, groups * len(grid[one]) + codes)
    if (count := math.prod(len(grid[one]) for one in split)) > MOST_CURVES:
        raise DataError(
            f"by= makes {count:,} curves, and the limit is {MOST_CURVES}. Choose levels with at=."
        )
    if is_factor:
        codes = _codes(sample, name, grid[name])
        x_values = np.where(codes < 0, np.nan, codes)
    else:
        x_values = sample.used(sample.variables[name].numbers)
    marks = None if mark is None else _read_marks(fit, name, mark, is_factor=is_factor)
    is_extended = name in chosen or marks is not None
    return CurvePlan(
        fit, sample, name, split, grid, is_factor, is_extended, marks, x_values, groups
    )


def _read_marks(fit: Fit, name: str, given: object, *, is_factor: bool) -> Values:
    if is_factor:
        raise FormularegError(f"mark= is for a number or a date. Each level of {name} is marked.")
    kind = fit.design.variables[name]
    with suppress(DataError):
        values = read_at(fit.design, {name: given})[name]
        marks = Variable(name, values)
        if marks.kind == kind == "date" and marks.times.tz is None:  # read in the column's own zone
            return values_of(marks.times.tz_localize(fit.design.prototypes[name].times.tz))
        if marks.kind == kind and not isinstance(given, Mapping):
            return values
    raise DataError(f"mark= takes one or more {kind}s, as values of {name}; got {given!r}.")


def _defaults(
    fit: Fit, sample: Sample, chosen: Grid, split: list[str]
) -> tuple[list[str], list[str]]:
    """Choose the first number for the axis, and for the curves a small factor that is all else."""
    grid, taken = reference_grid(fit, {}, []), {*split, *_aliased(fit)}
    free = [name for name in _drawable(sample) if name not in taken]
    free.sort(key=lambda name: (len(grid[name]) > 1, name in chosen))
    is_small_factor = len(free) == 2 and 1 < len(grid[free[1]]) <= _MOST_CHOSEN_CURVES
    return free[:1], free[1:] if is_small_factor and free[1] not in chosen else []


def _drawable(sample: Sample) -> list[str]:
    return [name for name in sample.design.predictors if sample.variables[name].data.ndim == 1]


def _aliased(fit: Fit) -> set[str]:
    """Return the variables that have no part in any coefficient."""
    is_used = ~np.isin(fit.columns.names, fit.estimates.aliased)  # infinite coefficients count
    terms = [term for term in fit.columns.terms if is_used[term.columns].any()]
    read = {name for term in terms for key in term.factors for name in fit.design.inputs(key)}
    return set(fit.design.predictors) - read


def _checked(fit: Fit, sample: Sample, along: list[str], split: list[str]) -> str:
    names = along + split
    if len(along) != 1 or len(set(names)) < len(names):
        raise FormularegError(
            "plot_fit() needs one column on the right of the formula for x=, and others for by=."
        )
    for name in names:
        if name in sample.variables and name not in _drawable(sample):
            raise FormularegError(f"{name} has several columns. Try plot_partial({name!r}).")
        if name in _aliased(fit):
            raise FormularegError(f"{name} is aliased, so it has no curve. Choose another column.")
    return along[0]


def _typical(sample: Sample, name: str) -> Values:
    """Return a number's few values; or else low, middle and high ones that occur."""
    variable = sample.variables[name]
    if variable.kind in ("label", "boolean"):
        return values_of(sample.factorized(variable)[1])
    numbers = sample.used(variable.numbers)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) > _MOST_NUMBERS_AS_LEVELS:
        distinct = np.unique(quantiles(sample, numbers, [0.1, 0.5, 0.9], "nearest"))
    return from_numbers(distinct, variable)


def quantiles(
    sample: Sample, values: Floats, shares: list[float], method: Literal["nearest", "linear"]
) -> Floats:
    """Return quantiles of one value for each row, which counts as often as ``counts=`` says."""
    if (counts := sample.counts()) is None:
        return np.nanquantile(values, shares, method=method)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    below = np.cumsum(counts[order])
    return np.asarray(values[order[np.searchsorted(below, np.multiply(shares, below[-1]))]])


def _has_slope(sample: Sample, name: str) -> bool:
    variable, design = sample.variables.get(name), sample.design
    is_number = variable is not None and variable.kind not in ("label", "boolean")
    return is_number and any(not design.factors[key].categorical for key in readers(design, name))


def _codes(sample: Sample, name: str, levels: Values) -> Ints:
    """Return each row's position among a factor's levels, or that of the nearest number."""
    if _has_slope(sample, name):
        numbers = Variable(name, levels).numbers
        order = np.argsort(numbers)
        borders = (numbers[order][1:] + numbers[order][:-1]) / 2
        return order[np.searchsorted(borders, sample.used(sample.variables[name].numbers))]
    return level_codes(sample, name, levels)


def curves_of(plan: CurvePlan) -> Curves:
    """Evaluate the fit along the axis, with the other variables held as for adjusted means."""
    if plan.is_factor:
        levels = plan.grid[plan.x]
        return _evaluate(plan, np.arange(len(levels), dtype=float), levels)
    variable = plan.sample.variables[plan.x]
    ends = pd.Series(plan.x_values).groupby(plan.groups).agg(["min", "max"]).to_numpy()
    chosen = [plan.grid[plan.x], *([] if plan.marks is None else [plan.marks])]
    reached = np.concatenate([ends.ravel(), *(Variable(plan.x, one).numbers for one in chosen)])
    low, high = np.nanmin(reached), np.nanmax(reached)
    # Where a skewed variable's rows crowd, its logarithm or its inverse bends most.
    some_rows = plan.x_values[:: len(plan.x_values) // 5000 + 1]
    crowded = np.nanquantile(some_rows, np.linspace(0, 1, _STEPS), method="nearest")
    steps = [np.linspace(low, high, _STEPS), crowded, reached]
    if low >= 0 and high > 100 * (least := crowded.min(initial=high, where=crowded > 0)):
        steps.append(np.geomspace(least, high, _STEPS))  # the user may make the axis logarithmic
    places = np.unique(np.concatenate(steps))
    places = places[~np.isnan(places)]
    try:
        curves = _evaluate(plan, places, from_numbers(places, variable))
    except FormularegError:  # the formula means nothing between the values that occur
        places, rows = np.unique(plan.x_values, return_index=True)
        some = np.flatnonzero(~np.isnan(places))
        some = some[np.linspace(0, len(some) - 1, min(len(some), _STEPS)).astype(int)]
        curves = _evaluate(plan, places[some], plan.sample.used(variable.data)[rows[some]])
    if plan.by and not plan.is_extended:  # no curve goes beyond its own group's rows
        for group, (first, last) in zip(np.unique(plan.groups), ends, strict=True):
            if group >= 0 and first < last:
                curves.means[group, (curves.places < first) | (curves.places > last)] = np.nan
    return curves


def curves_at_marks(plan: CurvePlan) -> Curves:
    """Evaluate the fit where predictions are to be marked."""
    assert plan.marks is not None
    return _evaluate(plan, Variable(plan.x, plan.marks).numbers, plan.marks)


def _evaluate(plan: CurvePlan, places: Floats, values: Values) -> Curves:
    fit, focus = plan.fit, [*plan.by, plan.x]
    grid, aliased = plan.grid | {plan.x: values}, _aliased(fit)
    rows = mean_rows(fit, grid, focus)
    found = fit.estimates.combine(rows[:, :-1])
    # A variable that has no coefficient can be left out of the model, and so need not be held.
    needs_no_aliased = all(
        fit.estimates.kept[term.columns].all()
        or any(aliased.intersection(fit.design.inputs(key)) for key in term.factors)
        for term in fit.columns.terms
    )
    if not (needs_no_aliased or found.estimable.any()):
        grid |= _commonest(plan, [n for n in grid if n not in focus and len(grid[n]) > 1])
        rows = mean_rows(fit, grid, focus)
        found = fit.estimates.combine(rows[:, :-1])
    estimable = found.estimable | needs_no_aliased
    if not estimable.any():
        warn(
            "No curve is drawn: coefficients are aliased or infinite, so the fit cannot be "
            f"estimated along {plan.x} with the others held. Choose their values with at=, or drop "
            "those terms."
        )
    means = np.where(estimable, found.estimate + rows[:, -1], np.nan).reshape(-1, len(places))
    held = {name: grid[name] for name in held_variables(fit.design, grid, [*focus, *aliased])}
    variances = fit.estimates.variances(found.whitened).reshape(means.shape)
    df = np.full(means.size, fit.estimates.df_of(found.whitened)).reshape(means.shape)
    return Curves(places, means, variances, df, held)


def _commonest(plan: CurvePlan, names: list[str]) -> Grid:
    """Return the commonest combination of levels, for when some combinations have no rows."""
    if not names:
        return {}
    codes = pd.DataFrame({name: _codes(plan.sample, name, plan.grid[name]) for name in names})
    cell = codes[(codes >= 0).all(axis=1)].value_counts().index[0]
    return {name: plan.grid[name][[code]] for name, code in zip(names, cell, strict=True)}
