"""Rows of the design, averaged over a reference grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.variable import Variable
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.reference_grid import Grid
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


def encode_variables(fit: Fit, variables: Mapping[str, Variable], length: int) -> Sample:
    """Encode rows that are not in the data, all of which must be complete."""
    sample = fit.encode(Dataset.of(variables, pd.RangeIndex(length)))
    if len(sample) < length:
        raise DataError("The formula gives missing values at these settings. Choose others in at=.")
    return sample


def _cells(shape: Sequence[int]) -> Ints:
    return np.indices(shape).reshape(len(shape), math.prod(shape))


def mean_rows(fit: Fit, grid: Grid, focus: Sequence[str]) -> Floats:
    """Return a row of the design matrix for each cell of `focus`, averaged over other variables.

    A term depends on few variables, so each is averaged over the small grid of its own. The whole
    grid, which may have billions of cells, is never made.
    """
    design = fit.design
    computed = grid.keys() - design.predictors
    columns_by_variables: dict[tuple[str, ...], list[Ints]] = {}
    for term in design.columns.terms:
        inputs = ([key] if key in computed else design.inputs(key) for key in term.factors)
        read = {name for names in inputs for name in names if len(grid[name]) > 1}
        varying = (*(name for name in focus if name in read), *sorted(read.difference(focus)))
        columns_by_variables.setdefault(varying, []).append(term.columns)
    sizes = [math.prod(len(grid[name]) for name in names) for names in columns_by_variables]
    focus_shape = [len(grid[name]) for name in focus]
    check_size(design, max(math.prod(focus_shape), *sizes))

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
    variables = {name: Variable(name, grid[name][positions[name]]) for name in design.predictors}
    sample = encode_variables(fit, variables, start)
    sample = replace(sample, values=sample.values | {key: positions[key] for key in computed})
    means = sample.column_means(np.concatenate(groups), np.ones(start))

    result = np.empty((math.prod(focus_shape), len(design.columns.names)))
    for group, parts in zip(group_of_cell, columns_by_variables.values(), strict=True):
        columns = np.concatenate(parts)
        result[:, columns] = means[np.ix_(group, columns)]
    return result
