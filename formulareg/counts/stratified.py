"""The Cochran-Mantel-Haenszel test: association within strata."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from formulareg.counts.cells import as_counts
from formulareg.counts.crosstab import TABLE_REMEDY, Crosstab, as_array, is_list_of, read_crosstab
from formulareg.counts.outcome import Outcome
from formulareg.counts.pvalues import from_tail
from formulareg.counts.tally import check_size, report, tally
from formulareg.errors import DataError, did_you_mean, listing
from formulareg.linalg.arrays import Floats, Ints

MAX_DF = 2_000

_USAGE = (
    "Pass pd.crosstab([df.site, df.a], df.b) with strata='site', two columns with "
    "strata=df.site, or an r × c × k array."
)


@dataclass(frozen=True, eq=False)
class Stratified:
    """A test within strata. `layers` holds a table for each; `table` is their sum."""

    table: Crosstab
    layers: Ints
    outcome: Outcome


def read_layers(table: object, other: object, strata: object) -> tuple[Ints, Crosstab]:
    """Return counts by stratum, row and column, and their labelled sum over the strata."""
    if other is not None and strata is not None:
        if is_list_of(strata, pd.Series):
            strata = pd.concat(strata, axis=1, ignore_index=True)
        if isinstance(strata, pd.DataFrame):
            strata = strata.groupby(list(strata), observed=True).ngroup()
        notes: list[str] = []
        counted = tally([strata, table, other], notes)
        _, rows, columns = counted.levels
        return counted.counts, Crosstab(counted.counts.sum(axis=0), rows, columns, tuple(notes))
    if isinstance(table, pd.DataFrame | pd.Series) and strata is not None:
        names = list(strata) if isinstance(strata, list | tuple) else [strata]
        named = all(isinstance(name, str) for name in names)
        if isinstance(table, pd.Series) and table.index.nlevels > 2 and named:
            # Its last level becomes the columns, so that must not be a stratum.
            order = np.argsort([name not in names for name in table.index.names], kind="stable")
            table = table.reorder_levels(order.tolist())
        return _split(read_crosstab(table), names)
    if other is None and strata is None and is_list_of(table, pd.DataFrame | np.ndarray):
        return _stacked([read_crosstab(layer) for layer in table])
    cells = as_array(table)
    if cells.ndim != 3 or other is not None or strata is not None:
        raise DataError(f"cmh_test needs to know the strata. {_USAGE}")
    check_size(cells.shape)

    def place(position: int) -> str:
        return f"The cell [{listing(np.unravel_index(position, cells.shape))}]"

    layers = np.moveaxis(as_counts(cells, place, TABLE_REMEDY), 2, 0)
    rows, columns = map(pd.RangeIndex, layers.shape[1:])
    notes = []
    if not isinstance(table, np.ndarray) and len(cells) > 2 and cells.shape[1:] == (2, 2):
        report(
            f"These lists were read as two strata of {len(cells):,} × 2, since strata come last. "
            "If each is a 2 × 2 table, make it an array: [np.array(t) for t in tables].",
            notes,
        )
    return layers, Crosstab(layers.sum(axis=0), rows, columns, tuple(notes))


def _stacked(tables: list[Crosstab]) -> tuple[Ints, Crosstab]:
    """Join a table for each stratum, matching rows and columns by label."""
    if not all(table.rows.is_unique and table.columns.is_unique for table in tables):
        raise DataError("The rows and the columns of each stratum need distinct labels.")
    rows = tables[0].rows.append([table.rows for table in tables]).unique()
    columns = tables[0].columns.append([table.columns for table in tables]).unique()
    check_size([len(tables), len(rows), len(columns)])
    layers = np.zeros((len(tables), len(rows), len(columns)), np.intp)
    for layer, table in zip(layers, tables, strict=True):
        layer[np.ix_(rows.get_indexer(table.rows), columns.get_indexer(table.columns))] = (
            table.counts
        )
    notes = tuple(dict.fromkeys(note for table in tables for note in table.notes))
    return layers, Crosstab(layers.sum(axis=0), rows, columns, notes)


def _split(table: Crosstab, strata: list[object]) -> tuple[Ints, Crosstab]:
    names = [*table.rows.names, *table.columns.names]
    levels: list[int] = []
    for level in strata:
        numbered = isinstance(level, int) and 0 <= level < table.rows.nlevels
        if not (pd.api.types.is_hashable(level) and (level in names or numbered)):
            shown = level if pd.api.types.is_hashable(level) else type(level).__name__
            raise DataError(
                f"strata={shown!r} is not a level of the table, whose levels are {listing(names)}."
                f"{did_you_mean(shown, names)} {_USAGE}"
            )
        levels.append(names.index(level) if level in names else cast(int, level))

    # One line for each cell, and a code on it for each of stratum, row and column.
    row, column = np.indices(table.counts.shape).reshape(2, -1)
    values = [table.rows.get_level_values(i)[row] for i in range(table.rows.nlevels)]
    values += [table.columns.get_level_values(i)[column] for i in range(table.columns.nlevels)]
    free = [i for i in range(len(names)) if i not in levels]
    split = table.rows.nlevels
    groups = [levels, [i for i in free if i < split], [i for i in free if i >= split]]
    if not all(groups):
        raise DataError(f"The table needs rows and columns besides its strata. {_USAGE}")
    # A stratum may lack a row, so only a sorted table's order is more than order of appearance.
    in_order = [False, table.rows.is_monotonic_increasing, table.columns.is_monotonic_increasing]
    axes = [[values[i] for i in group] for group in groups]
    coded = list(map(_combinations, axes, in_order))
    codes, labels = tuple(code for code, _ in coded), [axis for _, axis in coded]
    check_size([len(axis) for axis in labels])
    layers = np.zeros([len(axis) for axis in labels], np.intp)
    np.add.at(layers, codes, table.counts.ravel())
    return layers, Crosstab(layers.sum(axis=0), labels[1], labels[2], table.notes)


def _combinations(levels: list[pd.Index], sort: bool) -> tuple[Ints, pd.Index]:
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    codes, labels = index.factorize(sort=sort, use_na_sentinel=False)
    return codes, cast(pd.Index, labels).set_names(index.names)


def cmh_test(layers: Ints, pooled: Crosstab) -> Stratified:
    """Test general association, from the hypergeometric means and covariances of the strata."""
    table = pooled.without_empty()
    layers = layers[np.ix_(np.ones(len(layers), bool), *pooled.filled())]
    varied = (layers.any(axis=1).sum(axis=1) > 1) & (layers.any(axis=2).sum(axis=1) > 1)
    if not varied.any():
        raise DataError(
            "No stratum has counts in two rows and two columns, so nothing can be compared within "
            "strata. Use coarser strata."
        )
    notes = table.notes
    if idle := np.count_nonzero(layers.any(axis=(1, 2)) & ~varied):
        notes += (f"Strata with counts in only one row or column, which add nothing: {idle:,}.",)
    r, c = layers.shape[1] - 1, layers.shape[2] - 1
    if r * c > MAX_DF:
        raise DataError(
            f"A {r + 1:,} × {c + 1:,} table has {r * c:,} degrees of freedom; the limit within "
            f"strata is {MAX_DF:,}. Merge rare levels."
        )

    counts = layers[varied].astype(float)
    n = counts.sum(axis=(1, 2))
    rows, columns = counts.sum(axis=2)[:, :r], counts.sum(axis=1)[:, :c]
    excess = (counts[:, :r, :c].sum(axis=0) - (rows / n[:, None]).T @ columns).ravel()
    products = (_spread(rows, n).T / (n - 1)) @ _spread(columns, n)
    covariance = products.reshape(r, r, c, c).transpose(0, 2, 1, 3).reshape(r * c, r * c)
    # Levels that never share a stratum leave the covariance singular, and cost degrees of freedom.
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    free = variances > 1e-11
    statistic = float(((excess / scale @ directions[:, free]) ** 2 / variances[free]).sum())
    df = int(free.sum())
    if df < r * c:
        notes += (f"Some levels never meet within a stratum, so df is {df} rather than {r * c}.",)
    pvalue = from_tail(statistic, df)
    outcome = Outcome("Cochran-Mantel-Haenszel test", "M²", statistic, df, pvalue, notes)
    return Stratified(table, layers[layers.any(axis=(1, 2))], outcome)


def _spread(totals: Floats, n: Floats) -> Floats:
    """Return diag(t) − t tᵀ / n for each stratum's totals t, flattened."""
    check_size([len(n), totals.shape[1] ** 2])
    shares = np.eye(totals.shape[1]) - totals[:, None, :] / n[:, None, None]
    return np.asarray(totals[:, :, None] * shares).reshape(len(n), -1)


def common_odds_ratio(layers: Ints) -> tuple[float, float]:
    """Return the Mantel-Haenszel ratio, and the Robins-Breslow-Greenland error of its log."""
    a, b, c, d = layers.reshape(-1, 4).T.astype(float)
    n = a + b + c + d
    agree, differ = a * d / n, b * c / n
    top, bottom = float(agree.sum()), float(differ.sum())
    if not (top and bottom):
        return (math.inf if top else 0.0), math.nan
    diagonal = (a + d) / n
    variance = (diagonal / top + (1 - diagonal) / bottom) @ (agree / top + differ / bottom) / 2
    return top / bottom, math.sqrt(variance)
