"""The chi-square test of independence in a two-way table."""

from formulareg.counts.contingency.independence_result import IndependenceResult
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.contingency.survey import SurveyResult
from formulareg.counts.contingency.survey_design import read_survey
from formulareg.counts.counting import named_column
from formulareg.counts.pvalues.choice import PValueOptions, check_flag
from formulareg.errors import FormularegError


def chisq_independence(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    weights: object = None,
    groups: object = None,
    strata: object = None,
    correction: bool = False,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
    as_given: bool = False,
    progress: bool | None = None,
) -> IndependenceResult:
    """Test whether the rows and columns of a table of counts are independent.

    Totals and empty rows or columns are removed, and the summary says so.

    Parameters
    ----------
    table : DataFrame, array, Series or str
        A table of counts, such as a crosstab; or, with `other`, one column of observations.
    other : Series or str, optional
        The second column of observations. Two pandas Series are paired by index. Two Dask Series
        are counted partition by partition.
    data : DataFrame, optional
        The frame whose columns are named.
    counts : Series or str, optional
        For a table in long form, the number of observations that each row stands for.
    weights, groups, strata : Series or str, optional
        For a survey: each row's sampling weight, cluster (primary sampling unit) and stratum. Any
        of them makes this Rao and Scott's second-order F test, with a `SurveyResult`.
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
    as_given : bool
        Whether to take every number as a count, without looking for totals or other mistakes of
        layout.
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
    check_flag("correction", correction)
    if weights is None and groups is None and strata is None:
        crosstab = read_crosstab(
            table, other, data=data, counts=counts, as_given=as_given, progress=progress
        )
        return IndependenceResult(crosstab.without_empty(), options, correction)
    if other is None or correction or (statistic, method) != ("pearson", "auto"):
        raise FormularegError(
            "A survey's test takes two columns, as in ('a', 'b', data=df, weights='w'), and no "
            "correction=, statistic= or method=. To test within strata, use cmh_test."
        )
    given = {"weights": weights, "groups": groups, "strata": strata, "counts": counts}
    design = {name: named_column(one, data) for name, one in given.items() if one is not None}
    return SurveyResult(read_survey(named_column(table, data), named_column(other, data), design))
