"""Average slopes of the response along variables, and average differences between their levels."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import values_of
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, check_choice, listing, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY, Link
from formulareg.inference.derivatives import factor_derivative, spread_of
from formulareg.inference.effects import comparisons
from formulareg.inference.effects.averaging import check_size, grid_index
from formulareg.inference.effects.comparisons import compare_pairs
from formulareg.inference.effects.offsets import Offsets
from formulareg.inference.effects.reference_grid import reference_grid
from formulareg.inference.effects.row_averages import (
    mean_differences,
    mean_slopes,
    rows_at,
)
from formulareg.inference.effects.scales import scale_notes
from formulareg.inference.effects.variables import (
    Grid,
    check_by_row,
    factor_made_of,
    is_computed,
    level_codes,
    read_at,
    readers,
    stated_levels,
    variable_names,
    written,
)
from formulareg.inference.hypotheses import linear
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.multiplicity import ADJUSTMENTS
from formulareg.render import ResultFrame

_PROBED_ROWS = 500


class _Effect(NamedTuple):
    """A variable's slope, or its levels' differences from the baseline.

    `average` takes rows and their groups. It returns a linearised row for each label and group.
    """

    labels: list[str]
    average: Callable[[Sample, Ints], list[Floats]]
    is_slope: bool


def slopes(
    fit: Fit,
    variable: object,
    by: object,
    at: object,
    pairwise: bool,
    adjust: str | None,
    scale: str,
    alpha: float,
) -> ResultFrame:
    """Average each effect over the fitted rows: in each `by` group, at each setting of `at`."""
    link, (offsets, at) = fit.link_for(scale), Offsets.taken_from(fit, at)
    sample, grouping = _with_grouping(fit.rows("slopes()"), by)
    sample = sample if sample.positions is None else sample.subset()
    if link is not IDENTITY and fit.absorption:
        raise FormularegError(
            "Slopes on the scale of the response depend on the absorbed effects, which have no "
            'variance. Pass scale="link", or put the factor in the formula, as in C(firm).'
        )
    effects, notes = _effects(fit, sample, variable, link)
    chosen = read_at(fit.design, at)
    check_by_row(fit, chosen)
    grouping = [name for name in grouping if name not in chosen]
    sample, offset_notes = offsets.of_rows(sample)
    functions, cells = _by_cell(fit, sample, effects, grouping, chosen)
    notes = _notes(fit, effects, grouping, chosen) + offset_notes + notes + scale_notes(fit, scale)
    if link is not IDENTITY and fit.is_separated:
        # An effect that no coefficient moves rests on those rows alone, and only seems certain.
        functions[~functions[..., :-1].any(axis=-1)] = np.nan
        notes.append(
            "The rows that separation predicts perfectly add nothing to the errors, which may be "
            'too small. Prefer a fit with method="firth".'
        )
    labels = pd.Index([label for effect in effects for label in effect.labels])
    if pairwise:
        if not cells:
            raise FormularegError("pairwise=True compares slopes between groups. Give by= or at=.")
        adjust = "tukey" if adjust is None else adjust
        pairs = comparisons.pairs_of(functions.shape[1], len(labels))
        tests = [compare_pairs(fit.estimates, rows, pairs, adjust, alpha) for rows in functions]
        cells = [pd.Index(comparisons.pair_labels(_index(cells), pairs), name="contrast")]
        notes += comparisons.adjustment_notes(tests, adjust, ["effect"] if len(labels) > 1 else [])
    else:
        check_choice("adjust", adjust or "none", ADJUSTMENTS)
        found = linear.evaluate(fit.estimates, np.concatenate(functions))
        tests = [comparisons.adjusted(found, adjust or "none", alpha)]
        notes += comparisons.adjustment_notes(tests, adjust, []) if adjust else []
    is_one_slope = variable is not None and len(effects) == 1 and effects[0].is_slope
    if not cells:
        cells = [labels]
    elif not is_one_slope:
        cells = _crossed([labels.rename("variable")], cells)
    title = "Differences between average " if pairwise else "Average "
    title += f"slopes along {labels[0]}" if is_one_slope else "effects"
    frame = comparisons.tabulate_families(tests, _index(cells))
    return linear.described(frame, fit, title, notes, alpha)


def _with_grouping(sample: Sample, by: object) -> tuple[Sample, list[str]]:
    """Read ``by=``, and add to the rows any of its columns that the formula does not read."""
    names, variables, table = list[str](), dict(sample.variables), sample.source
    for one in by if isinstance(by, list | tuple) else [by]:
        if isinstance(one, str) and one in variables:
            names.append(one)
        elif table and (isinstance(one, pd.Series) or (isinstance(one, str) and one in table)):
            column = table.variable(one, "by")
            names.append(column.name + f" ({len(names) + 1})" * (column.name in names))
            variables.setdefault(names[-1], column)
        else:
            names += variable_names(sample.design, one, "by=")
    return replace(sample, variables=variables), list(dict.fromkeys(names))


def _by_cell(
    fit: Fit, sample: Sample, effects: list[_Effect], by: list[str], chosen: Grid
) -> tuple[Floats, list[pd.Index]]:
    """Average the effects in each cell: a group of rows, at one setting of the chosen values.

    Return linearised rows by effect and then by cell, and each variable's label for the cells.
    """
    groups, cells = _groups(sample, by)
    count = sum(len(effect.labels) for effect in effects)
    check_size(fit.design, math.prod(map(len, chosen.values())) * (int(groups.max()) + 1) * count)
    by_setting = []
    for positions in itertools.product(*(range(len(values)) for values in chosen.values())):
        setting = {name: chosen[name][[i]] for name, i in zip(chosen, positions, strict=True)}
        rows = rows_at(fit, sample, setting)
        by_setting.append([one for effect in effects for one in effect.average(rows, groups)])
    if chosen:
        settings = grid_index(chosen, list(chosen))
        cells = _crossed(cells, [settings.get_level_values(i) for i in range(len(chosen))])
    return np.stack(by_setting, axis=2).reshape(count, -1, len(fit.columns.names) + 1), cells


def _crossed(outer: list[pd.Index], inner: list[pd.Index]) -> list[pd.Index]:
    """Return the labels of every pair of an outer and an inner cell, the inner varying fastest."""
    first, second = np.indices([len(outer[0]) if outer else 1, len(inner[0])]).reshape(2, -1)
    return [level[first] for level in outer] + [level[second] for level in inner]


def _index(levels: list[pd.Index]) -> pd.Index:
    return pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]


def _notes(fit: Fit, effects: list[_Effect], by: list[str], chosen: Grid) -> list[str]:
    within = f", within each {' and '.join(by)}" if by else ""
    unequal = ["weights"] * bool(fit.weights_name) + ["trials"] * ("trials" in fit.rows("").extras)
    equally = f", whatever their {' and '.join(unequal)}" if unequal else ""
    notes = [f"Averaged equally over the {plural(fit.nobs, 'fitted row')}{equally}{within}."]
    for name, values in chosen.items():
        each = f"each of {written(values)} in turn" if len(values) > 1 else written(values)
        notes.append(f"In every row, {name} is set to {each}.")
    if not all(effect.is_slope for effect in effects):
        notes.append("A difference between levels sets every row to the one and then the other.")
    return notes


def _effects(
    fit: Fit, sample: Sample, variable: object, link: Link
) -> tuple[list[_Effect], list[str]]:
    """Return the effects asked for, or all that the model has, with notes of what is left out."""
    design, effects, lacking = fit.design, [], []
    names = variable_names(design, variable, "slopes()", or_computed=True)
    for name in dict.fromkeys(names or design.predictors):
        try:
            effects.append(_effect(fit, sample, factor_made_of(design, name), link))
        except FormularegError:
            if names:
                raise
            lacking.append(name)
    if not effects:
        raise FormularegError("No column on the right of this formula has a slope or levels.")
    note = f"Left out, for want of a slope: {listing(lacking, quote=False)}. Name one to see why."
    slopes = {effect.labels[0] for effect in effects if effect.is_slope}
    jumps = [k for k in design.factors if is_computed(design, k) and slopes & {*design.inputs(k)}]
    between = f"A slope leaves out the jumps of {listing(jumps, quote=False)}. Name one for those."
    return effects, [note] * bool(lacking) + [between] * bool(jumps)


def _effect(fit: Fit, sample: Sample, name: str, link: Link) -> _Effect:
    design, column = fit.design, sample.variables.get(name)
    keys = readers(design, name) if column is not None else [name]
    check_by_row(fit, [name])
    for option in (option for option, held in fit.offset_columns.items() if held == name):
        raise FormularegError(
            f"{name} is also the {option}, so it has two effects. For that of its terms alone, "
            f"copy it to a column of another name, and pass that as {option}=."
        )
    numeric = [key for key in keys if not design.factors[key].categorical]
    if column is not None and numeric and column.kind not in ("label", "boolean"):
        if column.data.ndim > 1:
            raise FormularegError(f"{name} has several columns, so it has no slope. Use t_test().")
        if column.kind == "number" and _is_indicator(column.numbers):
            average = partial(mean_differences, fit, link, name, np.array([0, 1]))
        else:
            _refuse_step_functions(sample, name, numeric)
            average = partial(mean_slopes, fit, link, name, numeric, spread_of(sample, name))
        return _Effect([name], average, is_slope=True)

    stated = stated_levels(design).get(name) if column is not None else design.factors[name].levels
    levels = values_of(list(stated)) if stated else reference_grid(fit, {}, [name])[name]
    if len(levels) < 2:
        raise FormularegError(
            f"{name} enters only through {listing(keys, quote=False)}, so it has no slope. Name "
            "one of those."
        )
    known, baselines = pd.Series(levels).tolist(), design.columns.baselines
    named = (
        baselines[k]
        for k in keys
        if k in baselines and (k == name or design.formula.factors[k].bare)
    )
    first = known.index(next(named, known[0]))
    pairs = comparisons.pairs_of(len(levels), 1, first)
    labels = [f"{name}: {label}" for label in comparisons.pair_labels(known, pairs)]
    order = np.append(first, pairs[0])
    ordered = order if column is None else levels[order]
    return _Effect(labels, partial(mean_differences, fit, link, name, ordered), is_slope=False)


def _is_indicator(numbers: Floats) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in (numbers[:_PROBED_ROWS], numbers))


def _refuse_step_functions(sample: Sample, name: str, keys: list[str]) -> None:
    """Refuse a trend in whole steps, such as ``date.dt.year``, whose derivative would be 0."""
    design = sample.design
    some = replace(sample, positions=np.arange(0, len(sample), len(sample) // _PROBED_ROWS + 1))
    for key in keys:
        if (
            design.inputs(key) == [name]
            and len(np.unique(some.numbers(key))) > 2
            and not factor_derivative(some, key, name).any()
        ):
            raise design.formula.error(
                design.formula.factors[key],
                f"{key} moves in whole steps, so it has no slope along {name}. Make it a column "
                "before fitting and take the slope along that, or write C() around it.",
            )


def _groups(sample: Sample, names: list[str]) -> tuple[Ints, list[pd.Index]]:
    """Return each row's group, numbered in the order of the levels, and each variable's labels."""
    if not names:
        return np.zeros(len(sample), dtype=np.intp), []
    stated = stated_levels(sample.design)
    columns = {name: sample.variables[name].data for name in names}
    for name in stated.keys() & columns.keys():
        levels = pd.Index(stated[name], tupleize_cols=False)
        columns[name] = pd.Categorical.from_codes(level_codes(sample, name, levels), levels)
    groups = pd.DataFrame(columns).groupby(names, observed=True, dropna=False)
    labels = groups.size().index.to_frame()
    return np.asarray(groups.ngroup()), [pd.Index(labels[n].tolist(), name=n) for n in names]
