"""The variables that users name in `by`, `at` and the like, and the factors that read them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import Values, values_of
from formulareg.design.new_rows import check_unchanged, depends_on_other_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError, did_you_mean, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses.equations import without_spaces
from formulareg.linalg.arrays import Ints
from formulareg.render import format_label

Grid = dict[str, Values]
OneOrMore = str | list[str] | tuple[str, ...]  # names of columns or factors


def is_computed(design: Design, key: str) -> bool:
    """Tell whether a name is that of a categorical factor which is not just a column."""
    factor = design.factors.get(key)
    return bool(factor and factor.categorical and not design.formula.factors[key].bare)


def readers(design: Design, name: str) -> list[str]:
    """Return the factors that read a column."""
    return [key for key in design.factors if name in design.inputs(key)]


def fills_gaps(design: Design, key: str) -> bool:
    """Tell whether a factor replaces missing values, and so may have a level that no label has."""
    return "fillna" in design.formula.factors[key].attributes


def factor_made_of(design: Design, name: str) -> str:
    """Let a column stand for the one factor that is made of it, as age for ``pd.cut(age, 3)``."""
    keys = readers(design, name)
    if len(keys) != 1 or not is_computed(design, keys[0]):
        return name
    return keys[0] if design.variables[name] != "label" or fills_gaps(design, keys[0]) else name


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


def level_codes(sample: Sample, name: str, levels: Iterable[Any]) -> Ints:
    """Return each row's position among a variable's levels; -1 if it has none of them."""
    if name not in sample.variables:
        return sample.used(sample.values[name]).astype(np.intp)
    codes, values = sample.variables[name].factorized
    position = {level: place for place, level in enumerate(pd.Series(levels).tolist())}
    found = np.array([*(position.get(value, -1) for value in values.tolist()), -1])
    return np.asarray(found[sample.used(codes)])


def written(values: Values) -> str:
    """Write some values of a variable for a note."""
    shown = pd.Series(values.ravel() if values.ndim > 1 else values).tolist()
    texts = [f"{v:.6g}" if isinstance(v, float) else format_label(v) for v in shown]
    return f"[{listing(texts, most=8, quote=False)}]" if texts[1:] else texts[0]


def not_by_row(fit: Fit, keys: Iterable[str]) -> list[str]:
    """Return those of some factors that depend on more than their own row, as a lag does."""
    if (sample := fit.rows_in_memory) is None:  # partitions are checked as they are fitted
        return []
    found = [key for key in keys if depends_on_other_rows(sample, [key])]
    if found:
        check_unchanged(sample)  # a function that has changed since the fit looks the same
    return found


def check_by_row(fit: Fit, names: Iterable[str]) -> None:
    """Refuse to set a column that is read by a factor which depends on more than its own row."""
    for name in names:
        for key in not_by_row(fit, readers(fit.design, name)):
            raise not_by_row_error(fit.design, key, f"it has no slope or value at another {name}")


def not_by_row_error(design: Design, key: str, consequence: str) -> FormularegError:
    """Return the error for a factor that depends on more than its own row."""
    return design.formula.error(
        design.formula.factors[key],
        f"{key} depends on more than its own row, so {consequence}. Make it a column before "
        "fitting.",
    )
