"""The Cochran-Mantel-Haenszel test: association within strata."""

import math
from typing import cast

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import (
    TABLE_REMEDY,
    Crosstab,
    TableResult,
    read_crosstab,
)
from formulareg.counts.contingency.ratios import comparison, wald_row
from formulareg.counts.counting import (
    JointCounts,
    add_counts,
    as_array,
    as_counts,
    check_size,
    count_rows,
    is_list_of,
)
from formulareg.counts.pvalues.choice import from_tail
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, did_you_mean, listing
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary, format_number

MAX_DF = 2_000

_USAGE = (
    "Pass pd.crosstab([df.site, df.a], df.b) with strata='site', two columns with "
    "strata=df.site, or an r × c × k array."
)


class StratifiedResult(TableResult):
    """The result of `cmh_test`. Its `observed` table is the sum over the strata.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.cmh_test([[[11, 8], [4, 7]], [[6, 3], [9, 12]]]).n
    60
    """

    def __init__(
        self, table: Crosstab, tables: Ints, statistic: float, df: int, notes: list[str]
    ) -> None:
        pvalue = from_tail(statistic, df)
        super().__init__(table, "Cochran-Mantel-Haenszel test", "M²", statistic, df, pvalue, notes)
        self._tables = tables  # counts by stratum, row and column

    def odds_ratio(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the odds ratio that 2 × 2 strata have in common, as Mantel and Haenszel do.

        Returns
        -------
        DataFrame
            An estimates frame; `se` is that of the logarithm (Robins-Breslow-Greenland).

        Examples
        --------
        >>> import formulareg as fr
        >>> result = fr.cmh_test([[[11, 8], [4, 7]], [[6, 3], [9, 12]]])
        >>> result.odds_ratio().estimate.round(3).item()
        4.333
        """
        self._table.require_two_by_two("A common odds ratio")
        row = wald_row(*_common_odds_ratio(self._tables), alpha)
        return pd.DataFrame([row], index=[comparison(self._table, "odds")])

    def summary(self) -> Summary:
        """Report the test and, for 2 × 2 strata, the common odds ratio.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.cmh_test([[[11, 8], [4, 7]], [[6, 3], [9, 12]]]).summary().facts["Strata"]
        2
        """
        facts: dict[str, object] = {"n": self.n, "Strata": len(self._tables)}
        if self._table.counts.shape == (2, 2):
            ratio = self.odds_ratio().iloc[0]
            estimate, lower, upper = map(format_number, ratio[["estimate", "lower", "upper"]])
            facts["Common odds ratio"] = f"{estimate} (95% interval {lower} to {upper})"
            facts["Compares"] = ratio.name
        return self._summary(facts, [self._observed_table("Observed, all strata together")])


def cmh_test(table: object, other: object = None, *, strata: object = None) -> StratifiedResult:
    """Test for association within strata (Cochran-Mantel-Haenszel, uncorrected).

    Parameters
    ----------
    table, other
        A crosstab with the strata as a level of its index; or two columns of observations; or an
        r × c × k array, with the strata last; or a list of DataFrames or arrays, one a stratum.
    strata : label, list or Series
        For a crosstab, the name of that level, or a list of names. For columns, a third column,
        or several.

    Returns
    -------
    StratifiedResult

    Examples
    --------
    >>> import pandas as pd
    >>> import formulareg as fr
    >>> birds = fr.datasets.load("penguins")
    >>> table = pd.crosstab([birds.species, birds.sex], birds.island)
    >>> fr.cmh_test(table, strata="species").df
    2
    """
    tables, pooled = _read_strata(table, other, strata)
    tested = pooled.without_empty()
    tables = tables[np.ix_(np.ones(len(tables), bool), *pooled.nonempty())]
    informative = (tables.any(axis=1).sum(axis=1) > 1) & (tables.any(axis=2).sum(axis=1) > 1)
    if not informative.any():
        raise DataError(
            "No stratum has counts in two rows and two columns, so nothing can be compared within "
            "strata. Use coarser strata."
        )
    notes = []
    if unused := np.count_nonzero(tables.any(axis=(1, 2)) & ~informative):
        notes.append(
            f"Strata with counts in only one row or column, which add nothing: {unused:,}."
        )
    r, c = tables.shape[1] - 1, tables.shape[2] - 1
    if r * c > MAX_DF:
        raise DataError(
            f"A {r + 1:,} × {c + 1:,} table has {r * c:,} degrees of freedom; the limit within "
            f"strata is {MAX_DF:,}. Merge rare levels."
        )

    # M² = dᵀ V⁻ d, where d sums observed − expected over the strata and V sums their
    # hypergeometric covariances (Landis, Heyman and Koch, 1978).
    counts = tables[informative].astype(float)
    n = counts.sum(axis=(1, 2))
    rows, columns = counts.sum(axis=2)[:, :r], counts.sum(axis=1)[:, :c]
    deviation = (counts[:, :r, :c].sum(axis=0) - (rows / n[:, None]).T @ columns).ravel()
    products = (_margin_covariance(rows, n).T / (n - 1)) @ _margin_covariance(columns, n)
    covariance = products.reshape(r, r, c, c).transpose(0, 2, 1, 3).reshape(r * c, r * c)
    # Levels that never share a stratum leave the covariance singular, and cost degrees of freedom.
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > 1e-11
    statistic = float(((deviation / scale @ directions[:, kept]) ** 2 / variances[kept]).sum())
    df = int(kept.sum())
    if df < r * c:
        notes.append(f"Some levels never meet within a stratum, so df is {df} rather than {r * c}.")
    return StratifiedResult(tested, tables[tables.any(axis=(1, 2))], statistic, df, notes)


def _margin_covariance(totals: Floats, n: Floats) -> Floats:
    """Return diag(t) − t tᵀ / n for each stratum's totals t, flattened."""
    check_size([len(n), totals.shape[1] ** 2])
    shares = np.eye(totals.shape[1]) - totals[:, None, :] / n[:, None, None]
    return np.asarray(totals[:, :, None] * shares).reshape(len(n), -1)


def _common_odds_ratio(tables: Ints) -> tuple[float, float]:
    """Return the Mantel-Haenszel ratio, and the Robins-Breslow-Greenland error of its log."""
    a, b, c, d = tables.reshape(-1, 4).T.astype(float)
    n = a + b + c + d
    r, s = a * d / n, b * c / n
    top, bottom = float(r.sum()), float(s.sum())
    if not (top and bottom):
        return (math.inf if top else 0.0), math.nan
    diagonal = (a + d) / n
    variance = (diagonal / top + (1 - diagonal) / bottom) @ (r / top + s / bottom) / 2
    return top / bottom, math.sqrt(variance)


def _read_strata(table: object, other: object, strata: object) -> tuple[Ints, Crosstab]:
    """Return counts by stratum, row and column, and their labelled sum over the strata."""
    if other is not None and strata is not None:
        if is_list_of(strata, pd.Series):
            strata = pd.concat(strata, axis=1, ignore_index=True)
        if isinstance(strata, pd.DataFrame):
            strata = strata.groupby(list(strata), observed=True).ngroup()
        notes: list[str] = []
        counted = count_rows([strata, table, other], notes)
        _, rows, columns = counted.levels
        return counted.counts, Crosstab(counted.counts.sum(axis=0), rows, columns, tuple(notes))
    if isinstance(table, pd.DataFrame | pd.Series) and strata is not None:
        names = list(strata) if isinstance(strata, list | tuple) else [strata]
        named = all(isinstance(name, str) for name in names)
        if isinstance(table, pd.Series) and table.index.nlevels > 2 and named:
            # Its last level becomes the columns, so that must not be a stratum.
            order = np.argsort([name not in names for name in table.index.names], kind="stable")
            table = table.reorder_levels(order.tolist())
        return _split_by_strata(read_crosstab(table), names)
    if other is None and strata is None and is_list_of(table, pd.DataFrame | np.ndarray):
        return _stacked([read_crosstab(layer) for layer in table])
    cells = as_array(table)
    if cells.ndim != 3 or other is not None or strata is not None:
        raise DataError(f"cmh_test needs to know the strata. {_USAGE}")
    check_size(cells.shape)

    def describe(position: int) -> str:
        return f"The cell [{listing(np.unravel_index(position, cells.shape))}]"

    tables = np.moveaxis(as_counts(cells, describe, TABLE_REMEDY), 2, 0)
    rows, columns = map(pd.RangeIndex, tables.shape[1:])
    notes = []
    if not isinstance(table, np.ndarray) and len(cells) > 2 and cells.shape[1:] == (2, 2):
        warn_and_note(
            f"These lists were read as two strata of {len(cells):,} × 2, since strata come last. "
            "If each is a 2 × 2 table, make it an array: [np.array(t) for t in tables].",
            notes,
        )
    return tables, Crosstab(tables.sum(axis=0), rows, columns, tuple(notes))


def _stacked(crosstabs: list[Crosstab]) -> tuple[Ints, Crosstab]:
    """Join a table for each stratum, matching rows and columns by label."""
    if not all(table.rows.is_unique and table.columns.is_unique for table in crosstabs):
        raise DataError("The rows and the columns of each stratum need distinct labels.")
    joined = add_counts(
        [
            JointCounts(t.counts[None], [pd.Index([i]), t.rows, t.columns], 0)
            for i, t in enumerate(crosstabs)
        ]
    )
    tables, (_, rows, columns) = joined.counts, joined.levels
    notes = tuple(dict.fromkeys(note for table in crosstabs for note in table.notes))
    return tables, Crosstab(tables.sum(axis=0), rows, columns, notes)


def _split_by_strata(table: Crosstab, strata: list[object]) -> tuple[Ints, Crosstab]:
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

    # List the cells, and give each a code for its stratum, its row and its column.
    row, column = np.indices(table.counts.shape).reshape(2, -1)
    values = [table.rows.get_level_values(i)[row] for i in range(table.rows.nlevels)]
    values += [table.columns.get_level_values(i)[column] for i in range(table.columns.nlevels)]
    others = [i for i in range(len(names)) if i not in levels]
    split = table.rows.nlevels
    groups = [levels, [i for i in others if i < split], [i for i in others if i >= split]]
    if not all(groups):
        raise DataError(f"The table needs rows and columns besides its strata. {_USAGE}")
    # The first stratum may lack a row, so a sorted table is sorted again; others keep their order.
    in_order = [False, table.rows.is_monotonic_increasing, table.columns.is_monotonic_increasing]
    axes = [[values[i] for i in group] for group in groups]
    coded = list(map(_combinations, axes, in_order))
    codes, labels = tuple(code for code, _ in coded), [axis for _, axis in coded]
    check_size([len(axis) for axis in labels])
    tables = np.zeros([len(axis) for axis in labels], np.intp)
    np.add.at(tables, codes, table.counts.ravel())
    return tables, Crosstab(tables.sum(axis=0), labels[1], labels[2], table.notes)


def _combinations(levels: list[pd.Index], sort: bool) -> tuple[Ints, pd.Index]:
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    codes, labels = index.factorize(sort=sort, use_na_sentinel=False)
    return codes, cast(pd.Index, labels).set_names(index.names)
