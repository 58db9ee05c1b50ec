"""A model's fitted mean on the scale of its link, averaged over a reference grid."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.variable import Variable
from formulareg.design.factor import Encoded
from formulareg.design.new_rows import differs_beside_fitted, encode_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY
from formulareg.inference.effects.reference_grid import grid_inputs
from formulareg.inference.effects.variables import Grid, not_by_row_error
from formulareg.inference.effects.weighting import Weighting
from formulareg.linalg.arrays import Floats, Ints

MOST_GRID_VALUES = 50_000_000  # cells of a grid, times the design's columns


def grid_index(grid: Grid, names: Sequence[str]) -> pd.Index:
    """Label the cells of some variables, the last varying fastest."""
    levels = [pd.Index(grid[name], name=name, tupleize_cols=False) for name in names]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)


def check_size(design: Design, cells: int) -> None:
    """Refuse a grid that is too large to hold."""
    if cells * len(design.columns.names) > MOST_GRID_VALUES:
        raise DataError(
            f"{cells:,} combinations of values times {len(design.columns.names):,} columns exceed "
            f"the limit of {MOST_GRID_VALUES:,}. Choose fewer with at=."
        )


def encode_factors(
    fit: Fit, keys: Sequence[str], variables: Mapping[str, Variable], length: int
) -> dict[str, Encoded]:
    """Encode some factors in rows that are not in the data, all of which must be complete."""
    sample = encode_rows(fit.design, Dataset.of(variables, pd.RangeIndex(length)), keys)
    if len(sample) < length:
        raise DataError("The formula gives missing values at these settings. Choose others in at=.")
    if expression := differs_beside_fitted(sample, fit.rows_in_memory):
        raise not_by_row_error(fit.design, expression.name, "it has no value at these settings")
    return sample.values


def mean_rows(
    fit: Fit, grid: Grid, focus: Sequence[str], weighting: Weighting | None = None
) -> Floats:
    """Return the mean for each cell of `focus`, as a row in the form of `Fit.linearised`.

    A term of a linear predictor depends on few variables, so each is averaged over the small grid
    of its own. The whole grid, which may have billions of cells, is never made. The row is NaN for
    a cell that nesting rules out.
    """
    weighting = weighting or Weighting()
    columns_by_variables = _columns_by_variables(fit, grid, focus, weighting.nested)
    sizes = [math.prod(len(grid[name]) for name in names) for names in columns_by_variables]
    focus_shape = [len(grid[name]) for name in focus]
    check_size(fit.design, max(math.prod(focus_shape), *sizes))

    # The small grids are stacked. Each has a group for each cell of its own part of the focus.
    focus_cells = dict(zip(focus, _cells(focus_shape), strict=True))
    positions = {name: np.zeros(sum(sizes), dtype=np.intp) for name in grid}
    groups, group_of_cell, start, first_group = [], [], 0, 0
    for names, size in zip(columns_by_variables, sizes, strict=True):
        group, count = np.zeros(math.prod(focus_shape), dtype=np.intp), 1
        for name, cells in zip(names, _cells([len(grid[name]) for name in names]), strict=True):
            positions[name][start : start + size] = cells
            if name in focus_cells:
                group, count = group * len(grid[name]) + focus_cells[name], count * len(grid[name])
        groups.append(first_group + np.arange(size) // (size // count))
        group_of_cell.append(first_group + group)
        start, first_group = start + size, first_group + count
    sample = _grid_sample(fit, grid, positions, start)
    weights = np.concatenate([weighting.of(grid, names) for names in columns_by_variables])
    with np.errstate(invalid="ignore"):
        means = fit.average(sample, np.concatenate(groups), weights, IDENTITY)

    result = means[group_of_cell[0]]
    for group, columns in zip(group_of_cell, columns_by_variables.values(), strict=True):
        result[:, columns] = means[group[:, None], columns]
        result[np.isnan(means[group, -1]), -1] = np.nan
    return result


def _cells(shape: Sequence[int]) -> Ints:
    return np.indices(shape).reshape(len(shape), math.prod(shape))


def _columns_by_variables(
    fit: Fit, grid: Grid, focus: Sequence[str], nested: set[str]
) -> dict[tuple[str, ...], list[int]]:
    """Group the coefficients by the variables whose values in the grid their terms depend on."""
    terms = [(term.factors, term.columns.tolist()) for term in fit.columns.terms]
    if not fit.has_linear_predictor:
        terms = [(tuple(fit.design.factors), list(range(len(fit.columns.names))))]
    grouped: dict[tuple[str, ...], list[int]] = {}
    for keys, columns in terms:
        read = {name for key in keys for name in grid_inputs(fit.design, grid, key)}
        read = {name for name in (read | nested if read & nested else read) if len(grid[name]) > 1}
        varying = (*(name for name in focus if name in read), *sorted(read.difference(focus)))
        grouped.setdefault(varying, []).extend(columns)
    return grouped


def _grid_sample(fit: Fit, grid: Grid, positions: dict[str, Ints], length: int) -> Sample:
    """Encode rows, given each one's position among the grid's values of every variable."""
    design = fit.design
    given = [key for key in grid if key not in design.variables]
    variables = {name: Variable(name, grid[name][positions[name]]) for name in design.predictors}
    values = encode_factors(fit, [k for k in design.factors if k not in given], variables, length)
    for key in given:
        is_level = design.factors[key].categorical
        values[key] = positions[key] if is_level else np.asarray(grid[key][positions[key]]).T
    return Sample(design, pd.RangeIndex(length), None, values, variables)
