"""The reference grid: the values at which each of a model's variables is held."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import Values, Variable, values_of
from formulareg.design.sample import Design, Sample
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.variables import (
    Grid,
    check_by_row,
    fills_gaps,
    is_computed,
    not_by_row,
    stated_levels,
)
from formulareg.linalg.arrays import Floats


class _ColumnSummary(NamedTuple):
    """A column's distinct values (at most three, if they are numbers), its sum and its count."""

    distinct: "pd.Series[Any]"
    total: Floats
    rows: float


def reference_grid(fit: Fit, at: Grid, focus: Sequence[str]) -> Grid:
    """Give each factor its levels, and each other number its mean, unless `at` says otherwise.

    As in R's emmeans, a number with only two values counts as a factor. A factor that depends on
    other rows, such as a lag, is held as if it were a column.
    """
    design = fit.design
    levels = stated_levels(design)
    check_by_row(fit, [name for name in (*at, *focus) if design.variables.get(name) != "label"])
    as_columns = not_by_row(fit, design.factors)
    own = [
        key
        for key in design.factors
        if key in as_columns or _keeps_own_levels(design, key, {*at, *levels}, focus)
    ]
    in_expressions = {
        name
        for key, expression in design.formula.factors.items()
        for name in design.inputs(key)
        if not expression.bare
    }
    needed = {name for key in design.factors if key not in own for name in design.inputs(key)}
    grid = {name: values_of(list(found)) for name, found in levels.items()} | at
    names = [
        name
        for name in design.predictors
        if name not in at and (name not in levels or name in in_expressions)
    ]
    summaries = fit.source.reduce(partial(_summarise, names), _merge) if names else []
    for name, (distinct, total, count) in zip(names, summaries, strict=True):
        if name not in needed:  # any value will do, if it is one that occurs
            grid[name] = values_of(distinct.iloc[:1])
        elif name in levels:  # an expression may need the column's own dtype
            grid[name] = values_of(pd.Series(levels[name]).astype(distinct.dtype))
        elif design.variables[name] == "label" or 0 < len(distinct) <= 2:
            grid[name] = values_of(distinct.iloc[pd.factorize(distinct, sort=True)[0].argsort()])
        else:
            like = Variable(name, values_of(distinct))
            grid[name] = from_numbers(np.asarray(total / count)[None], like)
    return grid | {key: _own_values(fit, key) for key in own}


def _own_values(fit: Fit, key: str) -> Values:
    """Return a factor's levels, or else one row that holds the mean of each of its columns."""
    if (factor := fit.design.factors[key]).categorical:
        return values_of(list(factor.levels))
    sample = fit.rows("An adjusted mean")
    columns = [sample.numbers(key, k) for k in range(factor.width)]
    return np.average(columns, axis=1, weights=sample.counts_or_ones())[None]


def _keeps_own_levels(design: Design, key: str, chosen: set[str], focus: Sequence[str]) -> bool:
    """Tell whether the grid holds a computed factor's levels, rather than values of its columns.

    It does if it is asked for, if it fills gaps, or if numbers were declared to be categories, as
    in ``C(date.dt.month)``. A comparison or a cut is evaluated at its number's mean.
    """
    if not is_computed(design, key):
        return False
    expression = design.formula.factors[key]
    declared = expression.categorical or {"astype", "Categorical"} & expression.attributes
    free = all(
        name not in (*chosen, *focus) and design.variables[name] != "label"
        for name in design.inputs(key)
    )
    is_filled = fills_gaps(design, key) and {*chosen, *focus}.isdisjoint(design.inputs(key))
    return key in focus or bool(declared and free) or is_filled


def from_numbers(numbers: Floats, like: Variable) -> Values:
    """Undo `Variable.numbers`, which counts dates and durations in days."""
    if like.kind not in ("date", "duration"):
        return numbers
    elapsed = pd.TimedeltaIndex(np.rint(numbers * 86_400e6).astype("timedelta64[us]"))
    if like.kind == "duration":
        return values_of(elapsed)
    dates = elapsed + pd.Timestamp(0).as_unit("us")
    return values_of(dates.tz_localize("UTC").tz_convert(like.times.tz) if like.times.tz else dates)


def _summarise(names: list[str], sample: Sample) -> list[_ColumnSummary]:
    return [_column_summary(sample, sample.variables[name]) for name in names]


def _column_summary(sample: Sample, variable: Variable) -> _ColumnSummary:
    data = sample.used(variable.data)
    if variable.kind == "label":
        return _ColumnSummary(pd.Series(data).drop_duplicates().dropna(), np.zeros(()), 0)
    counts = sample.counts_or_ones()
    numbers, firsts = sample.used(variable.numbers), list[int]()
    if numbers.ndim > 1:
        return _ColumnSummary(pd.Series([], dtype=float), counts @ numbers, counts.sum())
    if len(variable.missing):
        numbers, data, counts = (part[~np.isnan(numbers)] for part in (numbers, data, counts))
    unseen = np.ones(len(numbers), dtype=bool)
    while len(firsts) < 3 and unseen.any():
        firsts.append(int(unseen.argmax()))
        unseen &= numbers != numbers[firsts[-1]]
    return _ColumnSummary(pd.Series(data[firsts]), (counts * numbers).sum(), counts.sum())


def _merge(parts: list[list[_ColumnSummary]]) -> list[_ColumnSummary]:
    return [
        _ColumnSummary(
            pd.concat([part.distinct for part in one]).drop_duplicates(),
            np.sum([part.total for part in one], axis=0),
            sum(part.rows for part in one),
        )
        for one in zip(*parts, strict=True)
    ]


def grid_inputs(design: Design, grid: Grid, key: str) -> list[str]:
    """Return the entries of a grid on which a factor depends: its own, or else its columns'."""
    return [key] if key in grid and key not in design.variables else design.inputs(key)


def held_variables(design: Design, grid: Grid, focus: Sequence[str]) -> list[str]:
    """Return the entries of a grid, beside `focus`, on which the mean depends."""
    read = (name for key in design.factors for name in grid_inputs(design, grid, key))
    return [name for name in dict.fromkeys(read) if name not in focus]
