"""The chi-square test of independence in a two-way table, and of each pair of its rows."""

from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import Crosstab, TableResult, read_crosstab
from formulareg.counts.labels import axis_names
from formulareg.counts.pvalues import chisquare, exact, simulation
from formulareg.counts.pvalues.choice import (
    STATISTIC_NAMES,
    SYMBOLS,
    PValue,
    PValueOptions,
    check_flag,
)
from formulareg.counts.result import decimals_for, largest_residuals
from formulareg.errors import DataError, check_choice
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.multiplicity import ADJUSTMENTS, adjust_pvalues
from formulareg.render import Summary, Table, format_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PAIRS = 50_000
MAX_SPARSE_PAIRS = 2_000


class IndependenceResult(TableResult):
    """The result of `chisq_independence`.

    Attributes
    ----------
    statistic, df, pvalue, pvalue_se, method, notes
        As for every test on counts.
    pvalue_chi2 : float
        The textbook tail area of χ²(`df`), whatever `pvalue` is.
    observed, expected, contributions, resid, resid_adjusted : DataFrame
        By cell.
    n : int
        The number of observations.
    cramers_v : float
        The strength of the association, from 0 to 1.

    Examples
    --------
    >>> import formulareg as fr
    >>> people = fr.datasets.load("hair_eye")
    >>> result = fr.chisq_independence(people.hair, people.eye)
    >>> round(result.cramers_v, 3), round(float(result.resid_adjusted.loc["blond", "blue"]), 2)
    (0.279, 9.97)
    """

    def __init__(self, table: Crosstab, options: PValueOptions, correction: bool) -> None:
        statistic, df, pvalue = _test_counts(table.counts, options, correction)
        name, notes = f"{STATISTIC_NAMES[options.statistic]} test of independence", []
        if correction and df == 1:
            name += " with Yates's correction"
        elif correction:
            notes.append("Yates's correction is for 2 × 2 tables, and was not applied.")
        super().__init__(table, name, SYMBOLS[options.statistic], statistic, df, pvalue, notes)
        self._options, self._correction = options, correction
        self.pvalue_chi2 = chisquare.tail(statistic, df)

    @property
    def expected(self) -> pd.DataFrame:
        """The counts that independence leads one to expect."""
        return self._table.frame(expected_counts(self._table.counts))

    @property
    def contributions(self) -> pd.DataFrame:
        """Each cell's share of the statistic. They add up to it."""
        return self._table.frame(self._contributions())

    @property
    def resid(self) -> pd.DataFrame:
        """Pearson residuals: (observed − expected) / √expected."""
        return self._table.frame(residuals(self._table.counts, adjusted=False))

    @property
    def resid_adjusted(self) -> pd.DataFrame:
        """Residuals scaled to be standard normal under independence (R's ``stdres``)."""
        return self._table.frame(residuals(self._table.counts, adjusted=True))

    @property
    def cramers_v(self) -> float:
        """Cramér's V, from the uncorrected X² whichever statistic was tested."""
        return cramers_v(self._table.counts)

    def posthoc(self, *, adjust: str = "holm") -> pd.DataFrame:
        """Test each pair of rows, with the options of the whole table's test.

        Parameters
        ----------
        adjust : {"holm", "bonferroni", "fdr", "none"}
            How `pvalue` allows for the number of pairs.

        Returns
        -------
        DataFrame
            By pair: `statistic`, `df`, `pvalue`, `pvalue_unadjusted`, `cramers_v` and `method`.

        Examples
        --------
        >>> import formulareg as fr
        >>> people = fr.datasets.load("hair_eye")
        >>> pairs = fr.chisq_independence(people.hair, people.eye).posthoc()
        >>> int((pairs.pvalue < 0.05).sum()), len(pairs)
        (5, 6)
        """
        return _compare_rows(self._table, self._options, self._correction, adjust)

    def summary(self) -> Summary:
        """Report the test, the observed and expected counts, and the cells that drive the result.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_independence([[20, 10], [11, 19]]).summary().title
        "Pearson's chi-square test of independence"
        """
        table = self._table
        expected, adjusted = expected_counts(table.counts), residuals(table.counts, adjusted=True)
        tables = [
            self._observed_table(),
            Table(
                self.expected, title="Expected", decimals=decimals_for(expected), source="expected"
            ),
        ]
        if len(cells := largest_residuals(adjusted.ravel())) and table.counts.size > 4:
            place = np.unravel_index(cells, table.counts.shape)
            index = pd.MultiIndex.from_arrays(
                [table.rows.to_flat_index()[place[0]], table.columns.to_flat_index()[place[1]]],
                names=[_axis_name(table.rows, "row"), _axis_name(table.columns, "column")],
            )
            columns = [x[place] for x in (table.counts, expected, adjusted, self._contributions())]
            title = "Cells furthest from independence (adjusted residuals)"
            tables.append(self._cell_table(index, columns, title))
        return self._summary({"n": self.n, "Cramér's V": self.cramers_v}, tables)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a mosaic of the table, shaded by adjusted residuals, and return its axes.

        Examples
        --------
        >>> import formulareg as fr
        >>> people = fr.datasets.load("hair_eye")
        >>> fr.chisq_independence(people.hair, people.eye).plot().get_ylabel()
        'hair'
        """
        from formulareg.counts.contingency.mosaic import plot_mosaic

        return plot_mosaic(self.observed, self.resid_adjusted, ax)

    def _contributions(self) -> Floats:
        return cell_contributions(
            self._table.counts, self._options.statistic, correction=self._correction
        )


def chisq_independence(
    table: object,
    other: object = None,
    *,
    correction: bool = False,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
    progress: bool | None = None,
) -> IndependenceResult:
    """Test whether the rows and columns of a table of counts are independent.

    Totals and empty rows or columns are removed, and the summary says so.

    Parameters
    ----------
    table : DataFrame, array or Series
        A table of counts, such as a crosstab; or, with `other`, one column of observations.
    other : Series, optional
        The second column of observations. Two pandas Series are paired by index. Two Dask Series
        are counted partition by partition.
    correction : bool
        Whether to apply Yates's correction to a 2 × 2 table.
    statistic : {"pearson", "g"}
        Pearson's X², or the likelihood ratio G.
    method : {"auto", "asymptotic", "exact", "monte-carlo"}
        The source of `pvalue`. ``"auto"`` takes the χ² tail if no expected count is under 1 and
        at most a fifth are under 5. Otherwise it takes the distribution of the statistic given
        the margins: enumerated where that is quick, and else simulated.
    seed : int or None
        Seeds the simulation, so that it is repeatable.
    progress : bool, optional
        Whether to show a progress bar for Dask. By default, long counts do.

    Returns
    -------
    IndependenceResult

    Examples
    --------
    >>> import formulareg as fr
    >>> heights = fr.datasets.load("heights")
    >>> result = fr.chisq_independence(heights.father, heights.child)
    >>> round(result.statistic, 4), result.df, round(result.pvalue, 4)
    (3.8144, 4, 0.4317)
    """
    options = PValueOptions(statistic, method, seed)
    counts = read_crosstab(table, other, progress=progress).without_empty()
    check_flag("correction", correction)
    return IndependenceResult(counts, options, correction)


def expected_counts(counts: Ints) -> Floats:
    """Return the counts that independence leads one to expect, given the margins."""
    rows = counts.sum(axis=1, dtype=float)
    return np.asarray(np.outer(rows, counts.sum(axis=0)) / rows.sum())


def cell_contributions(counts: Ints, statistic: str, *, correction: bool = False) -> Floats:
    """Return each cell's share of the statistic; Yates's correction is for 2 × 2 tables only."""
    expected = expected_counts(counts)
    difference = counts - expected
    if correction and counts.shape == (2, 2):
        difference -= np.clip(difference, -0.5, 0.5)
    return chisquare.contributions(statistic, difference, expected)


def residuals(counts: Ints, *, adjusted: bool) -> Floats:
    """Return Pearson residuals, or adjusted ones, which have variance 1 under independence."""
    variance = expected = expected_counts(counts)
    if adjusted:
        n = counts.sum()
        variance = expected * np.outer((n - counts.sum(axis=1)) / n, (n - counts.sum(axis=0)) / n)
    return np.asarray((counts - expected) / np.sqrt(variance))


def cramers_v(counts: Ints) -> float:
    """Return Cramér's V, which is always made from the uncorrected X²."""
    pearson = cell_contributions(counts, "pearson").sum()
    return min(float(np.sqrt(pearson / counts.sum() / max(min(counts.shape) - 1, 1))), 1.0)


def _test_counts(
    counts: Ints, options: PValueOptions, correction: bool
) -> tuple[float, int, PValue]:
    statistic = float(cell_contributions(counts, options.statistic, correction=correction).sum())
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    pvalue = options.by_cochrans_rule(
        statistic,
        df,
        expected_counts(counts),
        lambda budget: exact.table_pvalue(counts, options.statistic, budget),
        lambda: simulation.random_tables(counts, options.statistic),
    )
    return statistic, df, pvalue


def _compare_rows(
    table: Crosstab, options: PValueOptions, correction: bool, adjust: str
) -> pd.DataFrame:
    """Test each pair of rows as the whole table was tested, and adjust for their number."""
    check_choice("adjust", adjust, ADJUSTMENTS)
    counts, labels = table.counts, table.rows.to_flat_index()
    n_pairs = len(counts) * (len(counts) - 1) // 2
    if n_pairs > MAX_PAIRS:
        raise DataError(
            f"{len(counts):,} rows make {n_pairs:,} pairs; the limit is {MAX_PAIRS:,}. Test a "
            "table of fewer rows, or read resid_adjusted."
        )
    pairs = np.array(list(combinations(range(len(counts)), 2)))

    def two_rows(pair: Ints) -> Ints:
        both = counts[pair]
        return both[:, both.any(axis=0)]

    n_sparse = 0
    for pair in pairs:
        sparse = not chisquare.cochran_holds(expected_counts(two_rows(pair)))
        n_sparse += not options.wants_tail(sparse=sparse)
        if n_sparse > MAX_SPARSE_PAIRS:
            raise DataError(
                f"More than {MAX_SPARSE_PAIRS:,} pairs of rows need an exact or simulated p-value, "
                "which is the limit. Merge rare levels, or test a table of fewer rows."
            )
    if n_sparse > 10:  # so that all the pairs together take about as long as ten
        options = replace(options, work=options.work * 10 / n_sparse, enough_extreme_draws=1000)

    records = []
    for both in map(two_rows, pairs):
        statistic, df, pvalue = _test_counts(both, options, correction)
        records.append((statistic, df, pvalue.value, cramers_v(both), pvalue.source))
    frame = pd.DataFrame(
        records,
        index=pd.MultiIndex.from_arrays(
            [labels[pairs[:, 0]], labels[pairs[:, 1]]], names=["first", "second"]
        ),
        columns=["statistic", "df", "pvalue_unadjusted", "cramers_v", "method"],
    )
    frame.insert(2, "pvalue", adjust_pvalues(frame["pvalue_unadjusted"], adjust))
    return frame


def _axis_name(labels: pd.Index, default: str) -> str:
    return ", ".join(map(format_label, axis_names(labels))) or default
