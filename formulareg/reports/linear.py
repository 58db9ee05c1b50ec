"""The summary of a linear model."""

import math
from collections.abc import Iterator

from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.inference.hypotheses import wald
from formulareg.render import Summary, format_number
from formulareg.reports.known_errors import error_facts, error_notes
from formulareg.reports.regression import criteria_facts, format_f, format_share, summarise


def summarise_least_squares(fit: LeastSquaresFit, alpha: float) -> Summary:
    """Report a linear model, with R² and the overall F test."""
    overall = wald.overall(fit)
    return summarise(fit, alpha, _closing_facts(fit, overall), _cautions(fit, overall))


def _closing_facts(fit: LeastSquaresFit, overall: wald.JointTest) -> dict[str, object]:
    explained = str(format_share(fit.rsquared))
    for name, value in (("adjusted", fit.rsquared_adj), ("within", fit.rsquared_within)):
        if not math.isnan(value):
            explained += f", {name} {format_share(value)}"
    facts: dict[str, object] = {"R²": explained}
    total = format_number(fit.ssr + fit.ess)
    facts["Sum of squares"] = f"residual {format_number(fit.ssr)}, total {total}"
    facts |= error_facts(fit)
    if not (fit.is_exact or math.isnan(overall.statistic)):
        facts["F"] = format_f(
            overall.statistic, (overall.df, overall.df_denominator), overall.pvalue
        )
    return facts | criteria_facts(fit)


def _cautions(fit: LeastSquaresFit, overall: wald.JointTest) -> Iterator[str]:
    if fit.df_resid > 0 and math.isnan(fit.rsquared):
        yield "The response is constant, so there is nothing to explain and R² is undefined."
    else:
        yield from error_notes(fit)
    if not fit.has_constant:
        yield (
            "With no intercept, R² and F compare the fit with 0, not with the mean. This R² is "
            "uncentred, and cannot be compared with that of a model with an intercept."
        )
    if overall.problem:
        yield f"The overall F is NaN: {overall.problem}."
