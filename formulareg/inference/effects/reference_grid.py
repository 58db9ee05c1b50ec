"""The reference grid: the values at which each of a model's variables is held."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import Values, Variable, values_of
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError, did_you_mean, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses.equations import without_spaces
from formulareg.linalg.arrays import Floats

Grid = dict[str, Values]
OneOrMore = str | list[str] | tuple[str, ...]  # names of columns or factors


def is_computed(design: Design, key: str) -> bool:
    """Tell whether a name is that of a categorical factor which is not just a column."""
    factor = design.factors.get(key)
    return bool(factor and factor.categorical and not design.formula.factors[key].bare)


def variable_names(
    design: Design, given: object, option: str, *, or_computed: bool = False
) -> list[str]:
    """Read one name or several. A factor such as ``C(a)`` stands for the column that it reads.

    With `or_computed`, a factor such as ``C(date.dt.month)`` may stand for itself.
    """
    if given is None:
        return []
    predictors, found = design.predictors, []
    for name in _spelt_as_in(design, given):
        if or_computed and is_computed(design, name):
            found.append(name)
            continue
        if name not in predictors and name in design.factors and design.inputs(name):
            column = design.inputs(name)[0]
            if not design.formula.factors[name].bare:
                raise FormularegError(f"{option} takes a column, such as {column!r}, not {name}.")
            name = column
        if name not in predictors:
            advice = did_you_mean(name, predictors) or f" It has {listing(predictors, most=8)}."
            raise FormularegError(
                f"{option} names {name!r}, which is not on the right of the formula."
                + (advice if predictors else "")
            )
        found.append(name)
    return found


def _spelt_as_in(design: Design, given: Any) -> Iterator[str]:
    """Yield the columns or factors that some names mean. An interaction means its factors."""
    predictors = design.predictors
    known = {f"C({without_spaces(name)})": name for name in predictors}
    known |= {without_spaces(key): key for key in design.factors} | {
        name: name for name in predictors
    }

    def meaning(name: str) -> str | None:
        return known.get(name) or known.get(without_spaces(name))

    for name in map(str, given if pd.api.types.is_list_like(given) else [given]):
        parts = [name] if meaning(name) else re.split("[:*]", name)
        yield from (meaning(part) or part for part in parts)


def read_at(design: Design, at: object) -> Grid:
    """Read the values that the user chose for some variables."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise FormularegError("at= is a dict of values by column, as in at={'x': [1, 2]}.")
    grid = {}
    for key, given in at.items():
        name, *others = variable_names(design, [key], "at=")
        if others:
            raise FormularegError(f"at= takes one column for each key, not {key}.")
        values = pd.Series(list(given) if pd.api.types.is_list_like(given) else [given])
        if values.empty or values.isna().any():
            raise DataError(f"at= needs one or more values for {name}, and none may be missing.")
        if design.variables[name] == "date" and values.dtype.kind == "O":
            try:
                values = pd.to_datetime(values)
            except (TypeError, ValueError):
                raise DataError(f"at= needs dates for {name}; got {listing(values)}.") from None
        grid[name] = values_of(values)
    return grid


def stated_levels(design: Design) -> dict[str, tuple[Any, ...]]:
    """Return the levels of each column that is a categorical factor as it stands."""
    return {
        name: factor.levels
        for key, factor in design.factors.items()
        if factor.categorical and design.formula.factors[key].bare
        for name in design.inputs(key)
    }


class _ColumnSummary(NamedTuple):
    """A column's distinct values (at most three, if they are numbers), its sum and its length."""

    distinct: "pd.Series[Any]"
    total: Floats
    rows: int


def reference_grid(fit: Fit, at: Grid, focus: Sequence[str]) -> Grid:
    """Give each factor its levels, and each other number its mean, unless `at` says otherwise.

    As in R's emmeans, a number with only two values counts as a factor.
    """
    design = fit.design
    levels = stated_levels(design)
    own_levels = [
        key for key in design.factors if _keeps_own_levels(design, key, {*at, *levels}, focus)
    ]
    in_expressions = {
        name
        for key, expression in design.formula.factors.items()
        for name in design.inputs(key)
        if not expression.bare
    }
    needed = {
        name for key in design.factors if key not in own_levels for name in design.inputs(key)
    }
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
    return grid | {key: values_of(list(design.factors[key].levels)) for key in own_levels}


def _keeps_own_levels(design: Design, key: str, chosen: set[str], focus: Sequence[str]) -> bool:
    """Tell whether the grid holds a computed factor's levels, rather than values of its columns.

    It does if it is asked for, or if numbers were declared to be categories, as in
    ``C(date.dt.month)``. A comparison or a cut is evaluated at its number's mean.
    """
    if not is_computed(design, key):
        return False
    expression = design.formula.factors[key]
    declared = expression.categorical or {"astype", "Categorical"} & expression.attributes
    free = all(
        name not in (*chosen, *focus) and design.variables[name] != "label"
        for name in design.inputs(key)
    )
    return key in focus or bool(declared and free)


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
    numbers, firsts = sample.used(variable.numbers), list[int]()
    if numbers.ndim > 1:
        return _ColumnSummary(pd.Series([], dtype=float), numbers.sum(axis=0), len(numbers))
    if len(variable.missing):
        numbers, data = numbers[~np.isnan(numbers)], data[~np.isnan(numbers)]
    unseen = np.ones(len(numbers), dtype=bool)
    while len(firsts) < 3 and unseen.any():
        firsts.append(int(unseen.argmax()))
        unseen &= numbers != numbers[firsts[-1]]
    return _ColumnSummary(pd.Series(data[firsts]), numbers.sum(), len(numbers))


def _merge(parts: list[list[_ColumnSummary]]) -> list[_ColumnSummary]:
    return [
        _ColumnSummary(
            pd.concat([part.distinct for part in one]).drop_duplicates(),
            np.sum([part.total for part in one], axis=0),
            sum(part.rows for part in one),
        )
        for one in zip(*parts, strict=True)
    ]
