"""The odds ratio, risk ratio and risk difference of a 2 × 2 table, with intervals."""

import math

from scipy import special

from formulareg.counts.contingency.cells import (
    independence_test,
    wilson_interval,
)
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.contingency.two_by_two import (
    comparison_frame,
    odds_ratio_row,
    oriented,
    ratio_frame,
    risk_ratio_row,
)
from formulareg.counts.pvalues.choice import PValueOptions
from formulareg.errors import (
    check_alpha,
    check_choice,
)
from formulareg.render import ResultFrame


def odds_ratio(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    event: object = None,
    baseline: object = None,
    alpha: float = 0.05,
    method: str = "auto",
    as_given: bool = False,
) -> ResultFrame:
    """Estimate the odds ratio of a 2 × 2 table, whose rows are groups and columns outcomes.

    Parameters
    ----------
    table, other, data, counts, as_given
        A table of counts or two columns, as for `chisq_independence`.
    event : label, optional
        The column whose odds are compared; by default 1, True or "yes", or else the first.
    baseline : label, optional
        The row in the denominator; by default 0, False or "no", or else the second.
    alpha : float
        One minus the level of the interval.
    method : {"auto", "wald", "exact"}
        ``"auto"`` gives the Wald interval of the logarithm, unless a cell is zero: then the exact
        conditional interval, and Fisher's p-value.

    Returns
    -------
    DataFrame
        An estimates frame, whose one row is labelled with what is compared. `se` is the standard
        error of the logarithm.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.odds_ratio([[20, 10], [11, 19]])[["estimate", "lower", "upper"]].round(3)
                                     estimate  lower  upper
    odds of column 0: row 0 / row 1     3.455  1.195   9.99
    """
    check_choice("method", method, ("auto", "wald", "exact"))
    given = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    crosstab = oriented(given.without_empty(), event, baseline)
    row, interval = odds_ratio_row(crosstab.counts, alpha, method)
    return ratio_frame(crosstab, "odds", row, "Odds ratio", interval, alpha)


def risk_ratio(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    event: object = None,
    baseline: object = None,
    alpha: float = 0.05,
    method: str = "auto",
    as_given: bool = False,
) -> ResultFrame:
    """Estimate the ratio of two groups' risks, from a 2 × 2 table with the groups as rows.

    Parameters
    ----------
    table, other, data, counts, event, baseline, alpha, as_given
        As for `odds_ratio`.
    method : {"auto", "wald", "score"}
        ``"auto"`` gives the Wald interval of the logarithm, unless a cell is zero: then Koopman's
        score interval, and the p-value of Pearson's test.

    Returns
    -------
    DataFrame
        An estimates frame, as for `odds_ratio`.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.risk_ratio([[20, 10], [11, 19]])[["estimate", "lower", "upper"]].round(3)
                                     estimate  lower  upper
    risk of column 0: row 0 / row 1     1.818  1.066  3.101
    """
    check_choice("method", method, ("auto", "wald", "score"))
    given = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    crosstab = oriented(given.without_empty(), event, baseline)
    row, interval = risk_ratio_row(crosstab.counts, alpha, method)
    return ratio_frame(crosstab, "risk", row, "Risk ratio", interval, alpha)


def risk_difference(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    event: object = None,
    baseline: object = None,
    alpha: float = 0.05,
    as_given: bool = False,
) -> ResultFrame:
    """Estimate one group's risk less another's, from a 2 × 2 table with the groups as rows.

    Parameters
    ----------
    table, other, data, counts, event, baseline, alpha, as_given
        As for `odds_ratio`. The baseline's risk is the one subtracted.

    Returns
    -------
    DataFrame
        An estimates frame, with Newcombe's score interval. The p-value is that of
        `chisq_independence`, and `statistic` is the signed root of its X².

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.risk_difference([[56, 14], [48, 32]])[["estimate", "lower", "upper"]].round(4)
                                     estimate   lower   upper
    risk of column 0: row 0 − row 1       0.2  0.0524  0.3339
    """
    check_alpha(alpha)
    given = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    # Unlike a ratio, a difference exists when neither group had an event.
    is_whole = given.counts.shape == (2, 2) and given.nonempty()[0].all()
    crosstab = oriented(given if is_whole else given.without_empty(), event, baseline)
    cells, sizes = crosstab.counts, crosstab.counts.sum(axis=1, dtype=float)
    risks = cells[:, 0] / sizes
    difference = risks[0] - risks[1]
    lower, upper = wilson_interval(risks, sizes, -special.ndtri(alpha / 2))
    pearson, _, pvalue = independence_test(cells[:, cells.any(axis=0)], PValueOptions())
    row = {
        "estimate": difference,
        "se": math.sqrt((risks * (1 - risks) / sizes).sum()),
        "statistic": math.copysign(math.sqrt(pearson), difference),
        "df": math.inf,
        "pvalue": pvalue.value,
        "lower": difference - math.hypot(risks[0] - lower[0], upper[1] - risks[1]),
        "upper": difference + math.hypot(upper[0] - risks[0], risks[1] - lower[1]),
    }
    interval = f"Newcombe's, with the p-value of Pearson's test ({pvalue.source})"
    return comparison_frame(crosstab, "risk", "−", row, "Risk difference", interval, alpha)
