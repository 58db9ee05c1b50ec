"""Fisher's exact test, with the Freeman-Halton extension to tables larger than 2 × 2."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from formulareg.counts.contingency.crosstab import TableResult
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.contingency.two_by_two import comparison, sample_odds_ratio
from formulareg.counts.pvalues import exact, hypergeometric, simulation
from formulareg.counts.pvalues.choice import QUICK_WORK, THOROUGH_WORK, PValue, PValueOptions
from formulareg.errors import check_choice
from formulareg.linalg.arrays import Ints
from formulareg.render import Summary, format_pvalue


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
        facts: dict[str, object] = {"Null hypothesis": self._table.independence}
        facts[self._symbol] = self.statistic
        if self._table.counts.shape == (2, 2):
            facts["Compares"] = comparison(self._table, "odds")
        facts["p-value"] = f"{format_pvalue(self.pvalue)} ({self._pvalue_source})"
        facts["n"] = self.n
        return Summary(self._name, facts=facts, tables=[self._observed_table()], notes=self.notes)


def fisher_exact(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    alternative: str = "two-sided",
    method: str = "auto",
    seed: int | None = 0,
    as_given: bool = False,
) -> FisherResult:
    """Make Fisher's exact test of independence, on a table of any shape.

    The p-value is the chance, given the margins, of a table no more likely than this one.

    Parameters
    ----------
    table, other, data, counts, as_given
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
    crosstab = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    # Counts in one row or column, as when neither group had an event, are tested as they stand.
    if min(crosstab.counts.shape) < 2 or min(map(sum, crosstab.nonempty())) != 1:
        crosstab = crosstab.without_empty()
    options = PValueOptions(method=method, seed=seed, work=THOROUGH_WORK)
    check_choice("alternative", alternative, ("two-sided", "less", "greater"))
    cells = crosstab.counts
    name = "Fisher's exact test"
    if alternative != "two-sided":
        crosstab.require_two_by_two("A one-sided test")
        name += f" of an odds ratio {alternative} than 1"
    rows, columns = map(np.count_nonzero, crosstab.nonempty())
    df = int((rows - 1) * (columns - 1))
    if cells.shape == (2, 2):
        statistic, symbol = sample_odds_ratio(cells), "Odds ratio"
    else:
        statistic, symbol = _table_probability(cells), "Probability of this table"
    if not df:
        note = "All the counts lie in one row or column, so no other table has these margins."
        pvalue = PValue(1.0, "exact").noting(note)
    elif cells.shape == (2, 2):
        pvalue = PValue(hypergeometric.two_by_two_pvalue(cells, alternative), "exact")
    else:
        pvalue = _freeman_halton(cells, options)
    result = FisherResult(crosstab, name, symbol, statistic, df, pvalue)
    result.pvalue_chi2 = result.critical_value = math.nan  # the statistic is no chi-square
    return result


def _freeman_halton(table: Ints, options: PValueOptions) -> PValue:
    is_auto = options.method == "auto"
    if is_auto and exact.is_far_too_large(table, options.work):
        options = replace(options, work=QUICK_WORK)  # enough for the most extreme tables
    pvalue = options.finite_sample_pvalue(
        lambda budget: exact.table_pvalue(table, "probability", budget),
        lambda: simulation.random_tables(table, "probability"),
    )
    if is_auto and pvalue.source != "exact":
        return pvalue.noting("Too many tables have these margins to enumerate them.")
    return pvalue


def _table_probability(table: Ints) -> float:
    """Return the probability of a table under independence, given its margins."""
    margins = np.concatenate([table.sum(axis=0), table.sum(axis=1)])
    ways = gammaln(margins + 1.0).sum() - gammaln(table + 1.0).sum() - gammaln(table.sum() + 1.0)
    return float(np.exp(ways))
