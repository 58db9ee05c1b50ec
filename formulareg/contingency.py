"""Independence in a two-way table: the chi-square test and Fisher's exact test."""

from typing import TYPE_CHECKING

import pandas as pd

from formulareg.count_result import TableResult
from formulareg.counts import independence
from formulareg.counts.crosstab import read_crosstab
from formulareg.counts.pvalues import Options
from formulareg.errors import check_choice
from formulareg.linalg.arrays import Floats
from formulareg.render import Summary
from formulareg.reports.counts import fisher_summary, independence_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def __init__(self, test: independence.Independence) -> None:
        super().__init__(test.outcome, test.table)
        self._test = test
        self.pvalue_chi2 = test.outcome.pvalue_chi2

    @property
    def expected(self) -> pd.DataFrame:
        """The counts that independence leads one to expect."""
        return self._table.frame(independence.expected_counts(self._table.counts))

    @property
    def contributions(self) -> pd.DataFrame:
        """Each cell's share of the statistic. They add up to it."""
        return self._table.frame(self._contributions())

    @property
    def resid(self) -> pd.DataFrame:
        """Pearson residuals: (observed − expected) / √expected."""
        return self._table.frame(independence.residuals(self._table.counts, adjusted=False))

    @property
    def resid_adjusted(self) -> pd.DataFrame:
        """Residuals scaled to be standard normal under independence (R's ``stdres``)."""
        return self._table.frame(independence.residuals(self._table.counts, adjusted=True))

    @property
    def cramers_v(self) -> float:
        """Cramér's V, from the uncorrected X² whichever statistic was tested."""
        return independence.cramers_v(self._table.counts)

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
        return independence.compare_rows(self._test, adjust)

    def summary(self) -> Summary:
        """Report the test, the observed and expected counts, and the cells that drive the result.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_independence([[20, 10], [11, 19]]).summary().title
        "Pearson's chi-square test of independence"
        """
        return independence_summary(self._test, self._contributions())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a mosaic of the table, shaded by adjusted residuals, and return its axes.

        Examples
        --------
        >>> import formulareg as fr
        >>> people = fr.datasets.load("hair_eye")
        >>> fr.chisq_independence(people.hair, people.eye).plot().get_ylabel()
        'hair'
        """
        from formulareg.plots.counts import plot_mosaic

        return plot_mosaic(self.observed, self.resid_adjusted, ax)

    def _contributions(self) -> Floats:
        return independence.cell_contributions(
            self._table.counts, self._test.options.statistic, correction=self._test.correction
        )


class FisherResult(TableResult):
    """The result of `fisher_exact`.

    Its `statistic` is the sample odds ratio for a 2 × 2 table; for a larger table, it is that
    table's probability given the margins.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.fisher_exact([[3, 1], [1, 3]]).statistic
    9.0
    """

    def summary(self) -> Summary:
        """Report the test and the table.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.fisher_exact([[3, 1], [1, 3]]).summary().facts["p-value"]
        '0.486 (exact)'
        """
        return fisher_summary(self._outcome, self._table)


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
    options = Options(statistic, method, seed)
    counts = read_crosstab(table, other, progress=progress).without_empty()
    return IndependenceResult(independence.chisq_test(counts, options, correction=correction))


def fisher_exact(
    table: object,
    other: object = None,
    *,
    alternative: str = "two-sided",
    method: str = "auto",
    seed: int | None = 0,
) -> FisherResult:
    """Make Fisher's exact test of independence, on a table of any shape.

    The p-value is the chance, given the margins, of a table no more likely than this one.

    Parameters
    ----------
    table, other
        A table of counts or two columns, as for `chisq_independence`.
    alternative : {"two-sided", "less", "greater"}
        For a 2 × 2 table, the side of 1 that the odds ratio is thought to lie on.
    method : {"auto", "exact", "monte-carlo"}
        For a larger table. ``"auto"`` enumerates, and simulates only if that would take more than
        a few seconds; the result's `method` says which it did.
    seed : int or None
        Seeds the simulation, so that it is repeatable.

    Returns
    -------
    FisherResult

    Examples
    --------
    >>> import formulareg as fr
    >>> heights = fr.datasets.load("heights")
    >>> round(fr.fisher_exact(heights.father, heights.child).pvalue, 10)
    0.4434567175
    """
    check_choice("method", method, ("auto", "exact", "monte-carlo"))
    counts = read_crosstab(table, other)
    # As when neither group had an event: the margins then allow this one table.
    if min(counts.counts.shape) < 2 or min(map(sum, counts.filled())) != 1:
        counts = counts.without_empty()
    outcome = independence.fisher_test(counts, alternative, Options(method=method, seed=seed))
    return FisherResult(outcome, counts)
