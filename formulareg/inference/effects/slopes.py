"""Average slopes of the response along one variable, through transforms and interactions."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError, plural
from formulareg.fitting.fit import Fit
from formulareg.inference.derivatives import factor_derivative
from formulareg.inference.effects.averaging import check_size, encode_variables, grid_index
from formulareg.inference.effects.reference_grid import Grid, read_at, stated_levels, variable_names
from formulareg.inference.hypotheses import linear
from formulareg.linalg.arrays import Floats, Ints

_PROBED_ROWS = 500


def slopes(fit: Fit, variable: object, by: object, at: object, alpha: float) -> pd.DataFrame:
    """Average the derivative over the fitted rows: in each `by` group, at each setting of `at`."""
    sample = fit.rows("slopes()")
    design = sample.design
    name, keys = _factors_of(sample, variable)
    chosen = read_at(design, at)
    grouping = [
        one for one in dict.fromkeys(variable_names(design, by, "by=")) if one not in chosen
    ]
    groups, labels = _groups(sample, grouping)
    check_size(design, math.prod(map(len, chosen.values())) * (int(groups.max()) + 1))
    settings = list(itertools.product(*(range(len(values)) for values in chosen.values())))
    rows = [
        _mean_slopes(_rows_at(fit, sample, chosen, setting), name, keys, groups)
        for setting in settings
    ]
    matrix = fit.by_coefficient(np.stack(rows, axis=1).reshape(-1, len(design.columns.names)))

    levels = [level.repeat(len(settings)) for level in labels]
    if chosen:
        held = grid_index(chosen, list(chosen))[np.tile(np.arange(len(settings)), len(rows[0]))]
        levels += [held.get_level_values(i) for i in range(held.nlevels)]
    index = pd.MultiIndex.from_arrays(levels) if levels[1:] else (*levels, pd.Index([name]))[0]
    return linear.tabulate(fit.estimates, np.pad(matrix, [(0, 0), (0, 1)]), index, alpha=alpha)


def _factors_of(sample: Sample, variable: object) -> tuple[str, list[str]]:
    """Return a variable's name, and the numeric factors that read it."""
    design = sample.design
    names = variable_names(design, variable, "slopes()")
    if len(names) != 1:
        raise FormularegError("slopes() takes one column's name. Call it once for each.")
    (name,) = names
    keys = [k for k, f in design.factors.items() if name in design.inputs(k) and not f.categorical]
    found = sample.variables[name]
    if not keys or found.kind in ("label", "boolean") or found.data.ndim > 1:
        raise FormularegError(
            f"{name} is not a single number in this model, so it has no slope. To compare its "
            "levels, use pairwise()."
        )
    if expression := depends_on_other_rows(sample, keys):
        raise design.formula.error(
            expression,
            f"{expression.name} depends on more than its own row, so it has no slope. Make it a "
            "column before fitting.",
        )
    _refuse_step_functions(sample, name, keys)
    return name, keys


def _refuse_step_functions(sample: Sample, name: str, keys: list[str]) -> None:
    """Refuse a trend in whole steps, such as ``date.dt.year``, whose derivative would be 0."""
    design = sample.design
    positions = sample.used(np.arange(len(sample.all_index)))
    some = replace(sample, positions=positions[:: len(positions) // _PROBED_ROWS + 1])
    for key in keys:
        expression = design.formula.factors[key]
        if (
            design.inputs(key) == [name]
            and len(np.unique(some.numbers(key))) > 2
            and not factor_derivative(some, key, name).any()
        ):
            raise design.formula.error(
                expression,
                f"{key} moves in whole steps, so it has no slope along {name}. Make it a column "
                "before fitting and take the slope along that, or write C() around it.",
            )


def _groups(sample: Sample, names: list[str]) -> tuple[Ints, list[pd.Index]]:
    """Return each row's group, numbered in the order of the levels, and each variable's labels."""
    if not names:
        return np.zeros(len(sample), dtype=np.intp), []
    stated = stated_levels(sample.design)
    columns = {name: sample.used(sample.variables[name].data) for name in names}
    columns |= {n: pd.Categorical(columns[n], stated[n]) for n in names if n in stated}
    groups = pd.DataFrame(columns).groupby(names, observed=True, dropna=False)
    labels = groups.size().index.to_frame()
    return np.asarray(groups.ngroup()), [
        pd.Index(labels[name].tolist(), name=name) for name in names
    ]


def _rows_at(fit: Fit, sample: Sample, chosen: Grid, setting: tuple[int, ...]) -> Sample:
    """Return the fitted rows with some variables set to one value each."""
    if not chosen:
        return sample
    variables = {
        name: Variable(name, sample.used(sample.variables[name].data))
        for name in sample.design.predictors
    }
    for (name, values), position in zip(chosen.items(), setting, strict=True):
        variables[name] = Variable(name, values[np.full(len(sample), position)])
    return encode_variables(fit, variables, len(sample))


def _mean_slopes(sample: Sample, name: str, keys: list[str], groups: Ints) -> Floats:
    """Differentiate each group's mean row of the design matrix, by the product rule."""
    design = sample.design
    result = np.zeros((groups.max() + 1, len(design.columns.names)))
    counts = sample.counts_or_ones()
    for key in keys:
        change = factor_derivative(sample, key, name)
        if undefined := np.count_nonzero(np.isnan(change[0])):
            raise DataError(
                f"{key} has no finite slope in {plural(undefined, 'row')}. Choose where to take "
                f"the slope, as in at={{{name!r}: 1}}."
            )
        changed = replace(sample, values={**sample.values, key: sample.spread_out(change)})
        columns = np.concatenate([t.columns for t in design.columns.terms if key in t.factors])
        result[:, columns] += changed.column_means(groups, counts)[:, columns]
    return result
