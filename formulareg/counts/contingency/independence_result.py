"""The result of a test of independence: its cells, its shares, and each pair of its rows."""

from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.contingency.cells import (
    cell_contributions,
    expected_counts,
    independence_test,
    residuals,
    table_v,
    wilson_interval,
)
from formulareg.counts.contingency.crosstab import Crosstab, TableResult
from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.choice import (
    STATISTIC_NAMES,
    SYMBOLS,
    PValue,
    PValueOptions,
)
from formulareg.counts.result import decimals_for, largest_residuals
from formulareg.errors import DataError, check_alpha, check_choice, plural
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.multiplicity import ADJUSTMENTS, adjust_pvalues
from formulareg.render import ResultFrame, Summary, Table, result_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PAIRS = 50_000
MAX_SPARSE_PAIRS = 2_000


class IndependenceResult(TableResult):
    """The result of `chisq_independence`.

    Attributes
    ----------
    statistic, df, pvalue, pvalue_chi2, critical_value, pvalue_se, method, notes
        As for every test on counts.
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

    _options, _correction = PValueOptions(), False

    def __init__(self, table: Crosstab, options: PValueOptions, correction: bool) -> None:
        statistic, df, pvalue = independence_test(table.counts, options, correction=correction)
        name, notes = f"{STATISTIC_NAMES[options.statistic]} test of independence", []
        if correction and df == 1:
            name += " with Yates's correction"
        elif correction:
            notes.append("Yates's correction is for 2 × 2 tables, and was not applied.")
        super().__init__(table, name, SYMBOLS[options.statistic], statistic, df, pvalue, notes)
        self._options, self._correction = options, correction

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
        return self._table.frame(self._adjusted_residuals())

    @property
    def cramers_v(self) -> float:
        """Cramér's V, from the uncorrected X² whichever statistic was tested."""
        return table_v(self._table.counts)

    def proportions(self, *, alpha: float = 0.05) -> ResultFrame:
        """Give the share of each row that falls in each column, with Wilson's interval.

        Returns
        -------
        DataFrame
            By row and column: `count`, the row's total `n`, `estimate`, `se`, `lower` and `upper`.

        Examples
        --------
        >>> import formulareg as fr
        >>> wages = fr.datasets.load("wages")
        >>> fr.chisq_independence("sex", "union", data=wages).proportions()
        Shares of union within each sex
        ===============================
        Interval  Wilson
        <BLANKLINE>
        sex     union  count   n   estimate    se     lower 95%  upper 95%
        ------------------------------------------------------------------
        female  no      217   245   0.8857   0.02033   0.8398     0.9197
                yes      28   245   0.1143   0.02033   0.08026    0.1602
        male    no      221   289   0.7647   0.02495   0.7125     0.8099
                yes      68   289   0.2353   0.02495   0.1901     0.2875
        ------------------------------------------------------------------
        """
        check_alpha(alpha)
        table = self._table
        totals = table.counts.sum(axis=1, keepdims=True)
        shares, (sizes, quantile) = table.counts / totals, self._share_precision(alpha)
        se = np.sqrt(shares * (1 - shares) / sizes)
        columns = table.counts, totals, shares, se, *wilson_interval(shares, sizes, quantile)
        names = "count", "n", "estimate", "se", "lower", "upper"
        frame = pd.DataFrame(
            dict(zip(names, map(np.ravel, np.broadcast_arrays(*columns)), strict=True)),
            self._cell_labels(np.arange(shares.size)),
        )
        title = f"Shares of {table.names[1]} within each {table.names[0]}"
        return result_frame(
            frame, title, facts={"Interval": "Wilson"}, notes=table.notes, alpha=alpha
        )

    def posthoc(self, *, adjust: str = "holm") -> ResultFrame:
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
        check_choice("adjust", adjust, ADJUSTMENTS)
        counts, labels = self._table.counts, self._table.rows.to_flat_index()
        if (n_pairs := len(counts) * (len(counts) - 1) // 2) > MAX_PAIRS:
            raise DataError(
                f"{len(counts):,} rows make {n_pairs:,} pairs; the limit is {MAX_PAIRS:,}. Test a "
                "table of fewer rows, or read resid_adjusted."
            )
        pairs = np.array(list(combinations(range(len(counts)), 2)))
        records = [
            (statistic, df, pvalue.value, table_v(self._rows(pair)), pvalue.source)
            for pair, (statistic, df, pvalue) in zip(pairs, self._test_pairs(pairs), strict=True)
        ]
        frame = pd.DataFrame(
            records,
            pd.MultiIndex.from_arrays([labels[i] for i in pairs.T], names=["first", "second"]),
            ["statistic", "df", "pvalue_unadjusted", "cramers_v", "method"],
        )
        frame.insert(2, "pvalue", adjust_pvalues(frame["pvalue_unadjusted"], adjust))
        sources = frame["method"].unique()
        names = {"holm": "Holm's", "bonferroni": "Bonferroni's", "none": "none"}
        name = names.get(adjust, "Benjamini and Hochberg's")
        facts = {"Test": self._name, "Adjustment": f"{name}, for {plural(n_pairs, 'pair')}"}
        if len(sources) == 1:
            facts["Test"] += f" ({sources[0]})"
        return result_frame(
            frame,
            f"Pairwise tests of {self._table.names[1]} by {self._table.names[0]}",
            facts=facts,
            notes=self._table.notes,
            statistic=self._symbol,
            headings={"pvalue_unadjusted": "unadjusted p", "cramers_v": "V"},
            shown=frame.drop(columns="method") if len(sources) == 1 else None,
        )

    def summary(self) -> Summary:
        """Report the test, the observed and expected counts, and the cells that drive the result.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_independence([[20, 10], [11, 19]]).summary().title
        "Pearson's chi-square test of independence"
        """
        facts = {"n": self.n, "Cramér's V": self.cramers_v}
        return self._summary(facts, self._tables(), null=self._table.independence)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the observed and expected counts, shaded by adjusted residuals; return the axes.

        Examples
        --------
        >>> import formulareg as fr
        >>> people = fr.datasets.load("hair_eye")
        >>> fr.chisq_independence(people.hair, people.eye).plot().get_ylabel()
        'hair'
        """
        from formulareg.counts.contingency.plot import plot_table

        return plot_table(self.observed, self.expected, self.resid_adjusted, ax)

    def _tables(self) -> list[Table]:
        counts = self._table.counts
        expected, adjusted = expected_counts(counts), self._adjusted_residuals()
        decimals = decimals_for(expected)
        tables = [
            self._observed_table(),
            Table(self.expected, title="Expected", decimals=decimals, source="expected"),
        ]
        if len(cells := largest_residuals(adjusted.ravel())) and counts.size > 4:
            columns = [
                x.ravel()[cells] for x in (counts, expected, adjusted, self._contributions())
            ]
            title = "Cells furthest from independence (adjusted residuals)"
            tables.append(self._cell_table(self._cell_labels(cells), columns, title))
        return tables

    def _cell_labels(self, cells: Ints) -> pd.MultiIndex:
        table = self._table
        i, j = np.divmod(cells, len(table.columns))
        labels = [table.rows.to_flat_index()[i], table.columns.to_flat_index()[j]]
        return pd.MultiIndex.from_arrays(labels, names=table.names)

    def _contributions(self) -> Floats:
        return cell_contributions(
            self._table.counts, self._options.statistic, correction=self._correction
        )

    def _rows(self, rows: Ints) -> Ints:
        """Return the counts of some rows, without the columns that they leave empty."""
        counts = self._table.counts[rows]
        return counts[:, counts.any(axis=0)]

    # A survey's result replaces the three methods below, which assume a simple random sample.

    def _adjusted_residuals(self) -> Floats:
        return residuals(self._table.counts, adjusted=True)

    def _share_precision(self, alpha: float) -> tuple[Floats, float]:
        """Return the sample size behind each cell's share, and the quantile for its interval."""
        return self._table.counts.sum(axis=1, keepdims=True) * 1.0, -float(special.ndtri(alpha / 2))

    def _test_pairs(self, pairs: Ints) -> list[tuple[float, float, PValue]]:
        options, n_sparse = self._options, 0
        for pair in pairs:
            sparse = not chisquare.cochran_holds(expected_counts(self._rows(pair)))
            n_sparse += not options.wants_tail(sparse=sparse)
            if n_sparse > MAX_SPARSE_PAIRS:
                raise DataError(
                    f"More than {MAX_SPARSE_PAIRS:,} pairs of rows need an exact or simulated "
                    "p-value, which is the limit. Merge rare levels, or test a table of fewer rows."
                )
        if n_sparse > 10:  # so that all the pairs together take about as long as ten
            options = replace(options, work=options.work * 10 / n_sparse, enough_extreme_draws=1000)
        correction = self._correction
        return [independence_test(self._rows(i), options, correction=correction) for i in pairs]
