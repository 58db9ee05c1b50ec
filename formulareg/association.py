"""Association in tables with more structure: ordered levels, pairs, and strata."""

import pandas as pd

from formulareg.count_result import TableResult
from formulareg.counts import paired, stratified, trend
from formulareg.counts.crosstab import read_crosstab
from formulareg.counts.pvalues import Options
from formulareg.counts.ratios import comparison, wald_row
from formulareg.render import Summary
from formulareg.reports.counts import stratified_summary, symmetry_summary, trend_summary


class TrendResult(TableResult):
    """The result of `trend_test`.

    Attributes
    ----------
    correlation : float
        The correlation of the row and column scores. Its sign is the direction of the trend.
    row_scores, col_scores : Series
        The scores, by label.

    Examples
    --------
    >>> import formulareg as fr
    >>> round(fr.trend_test([[9, 1], [6, 4], [2, 8]]).correlation, 3)
    0.577
    """

    def __init__(self, test: trend.Trend) -> None:
        super().__init__(test.outcome, test.table)
        self._test = test
        self.correlation = test.correlation
        self.row_scores = pd.Series(test.row_scores, test.table.rows, copy=True)
        self.col_scores = pd.Series(test.column_scores, test.table.columns, copy=True)

    def summary(self) -> Summary:
        """Report the test, with the order and scores of the levels.

        Examples
        --------
        >>> import formulareg as fr
        >>> heights = fr.datasets.load("heights")
        >>> fr.trend_test(heights.father, heights.child).summary().facts["Row order"]
        'short (1), average (2), tall (3)'
        """
        return trend_summary(self._test)


class SymmetryResult(TableResult):
    """The result of `mcnemar`.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.mcnemar([[30, 1], [6, 20]]).method
    "McNemar's test (exact)"
    """

    @property
    def pvalue_chi2(self) -> float:
        """The textbook tail area of χ²(`df`), whatever `pvalue` is."""
        return self._outcome.pvalue_chi2

    def summary(self) -> Summary:
        """Report the test and the table.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.mcnemar([[30, 1], [6, 20]]).summary().facts["Pairs that differ"]
        7
        """
        return symmetry_summary(self._outcome, self._table)


class StratifiedResult(TableResult):
    """The result of `cmh_test`. Its `observed` table is the sum over the strata.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.cmh_test([[[11, 8], [4, 7]], [[6, 3], [9, 12]]]).n
    60
    """

    def __init__(self, test: stratified.Stratified) -> None:
        super().__init__(test.outcome, test.table)
        self._test = test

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
        self._table.require_fourfold("A common odds ratio")
        row = wald_row(*stratified.common_odds_ratio(self._test.layers), alpha)
        return pd.DataFrame([row], index=[comparison(self._table, "odds")])

    def summary(self) -> Summary:
        """Report the test and, for 2 × 2 strata, the common odds ratio.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.cmh_test([[[11, 8], [4, 7]], [[6, 3], [9, 12]]]).summary().facts["Strata"]
        2
        """
        fourfold = self._table.counts.shape == (2, 2)
        return stratified_summary(self._test, self.odds_ratio() if fourfold else None)


def trend_test(
    table: object, other: object = None, *, row_scores: object = None, col_scores: object = None
) -> TrendResult:
    """Test for a linear trend between ordered rows and ordered columns: M² = (n − 1) r².

    Parameters
    ----------
    table, other
        A table of counts or two columns, as for `chisq_independence`.
    row_scores, col_scores : list, dict or Series, optional
        A number for each level, in the table's order or by label. By default 1, 2, 3, ... in the
        table's order, which the summary prints.

    Returns
    -------
    TrendResult

    Examples
    --------
    >>> import formulareg as fr
    >>> heights = fr.datasets.load("heights")
    >>> round(fr.trend_test(heights.father, heights.child).pvalue, 3)
    0.06
    """
    counts = read_crosstab(table, other)
    if other is not None:  # there is no table, whose order would stand
        counts = trend.in_natural_order(counts)
    return TrendResult(trend.trend_test(counts, row_scores, col_scores))


def mcnemar(
    table: object,
    other: object = None,
    *,
    correction: bool = False,
    method: str = "auto",
    seed: int | None = 0,
) -> SymmetryResult:
    """Test paired answers for a change: McNemar's test, or Bowker's for more than two levels.

    Parameters
    ----------
    table, other
        A table of first against second answers, or the two columns. Columns are matched to rows
        by label, and a level that one side never took counts as zero.
    correction : bool
        Whether to apply the continuity correction to a 2 × 2 table.
    method, seed
        As for `chisq_independence`. A 2 × 2 table with fewer than ten pairs that differ gets the
        exact binomial p-value.

    Returns
    -------
    SymmetryResult

    Examples
    --------
    >>> import formulareg as fr
    >>> result = fr.mcnemar([[50, 5], [15, 30]])
    >>> result.statistic, round(result.pvalue, 4)
    (5.0, 0.0253)
    """
    options = Options(method=method, seed=seed)
    square = paired.squared(read_crosstab(table, other))
    return SymmetryResult(paired.symmetry_test(square, options, correction=correction), square)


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
    return StratifiedResult(stratified.cmh_test(*stratified.read_layers(table, other, strata)))
