"""What the result of every test on counts has."""

import pandas as pd

from formulareg.counts.crosstab import Crosstab
from formulareg.counts.outcome import Outcome
from formulareg.render import Displayable


class CountResult(Displayable):
    """The result of a test on counts. It prints its summary, and pickles.

    Attributes
    ----------
    statistic : float
        The test statistic.
    df : int
        Its degrees of freedom.
    pvalue : float
        The p-value to report.
    pvalue_se : float
        The standard error of a simulated `pvalue`; otherwise 0.
    method : str
        The test and the source of its p-value, in words.
    notes : tuple of str
        What was done to the data, and what else the summary's reader is told.

    Examples
    --------
    >>> import formulareg as fr
    >>> result = fr.chisq_independence([[20, 10], [11, 19]])
    >>> round(result.statistic, 6), result.df, round(result.pvalue, 6)
    (5.406007, 1, 0.020068)
    >>> result.method
    "Pearson's chi-square test of independence (chi-square tail)"
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.statistic = outcome.statistic
        self.df = outcome.df
        self.pvalue = outcome.pvalue.value
        self.pvalue_se = outcome.pvalue.standard_error
        self.method = outcome.method
        self.notes = (*outcome.notes, *outcome.pvalue.notes)


class TableResult(CountResult):
    """The result of a test on a two-way table.

    Attributes
    ----------
    observed : DataFrame
        The counts that were tested.
    n : int
        Their sum.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.fisher_exact([[20, 10], [11, 19]]).n
    60
    """

    def __init__(self, outcome: Outcome, table: Crosstab) -> None:
        super().__init__(outcome)
        self._table = table
        self.n = int(table.counts.sum())

    @property
    def observed(self) -> pd.DataFrame:
        """The counts that were tested."""
        return self._table.frame(self._table.counts)
