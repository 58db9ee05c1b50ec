"""The summaries of a fitted model and of a joint test."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulareg.design.columns import as_index
from formulareg.errors import listing, plural
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import linear
from formulareg.render import (
    Displayable,
    Number,
    Summary,
    Table,
    format_label,
    format_number,
    format_pvalue,
)
from formulareg.render.formatting import format_level


def summarise(
    fit: Fit,
    alpha: float,
    closing_facts: dict[str, object],
    cautions: Iterable[str],
    *,
    facts: dict[str, object] | None = None,
    tables: Iterable[Table] = (),
) -> Summary:
    """Report any fit, with its estimator's own measures of fit, cautions, facts and tables."""
    return Summary(
        fit.title,
        facts=model_facts(fit) | (facts or {}),
        tables=[_coefficients(fit, alpha), *tables] if fit.columns.names else [],
        closing_facts=closing_facts,
        notes=[
            *rows_left_out(fit),
            *fit.cautions(),
            *_doubts_of_rank(fit),
            *cautions,
            *_units(fit),
            *fit.covariance.notes,
        ],
    )


def format_share(value: float) -> Number:
    """Write an R² to four places, or as many more as tell it from 1 and from 0."""
    if 0 < abs(value) < 0.001:
        return format_number(value, digits=2)
    gap = 1 - value
    return format_number(
        value, decimals=1 - math.floor(math.log10(gap)) if 1e-12 < gap < 1e-4 else 4
    )


def format_f(statistic: float, df: tuple[int, float], pvalue: float) -> str:
    """Write an F test on one line."""
    return f"{format_number(statistic)} on {df[0]:,} and {round(df[1], 1):,} df, {format_p(pvalue)}"


def format_p(pvalue: float) -> str:
    """Write a p-value as it follows its statistic."""
    shown = format_pvalue(pvalue)
    return f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"


def model_facts(fit: Fit) -> dict[str, object]:
    """Say what was fitted, to which rows, and how."""
    rows = f"{fit.nobs:,} used"
    if fit.row_counts.counted:
        rows += f" (given as {fit.row_counts.counted:,} with counts)"
    if fit.row_counts.dropped:
        rows += f", {fit.row_counts.dropped:,} dropped"
    facts: dict[str, object] = {"Formula": fit.design.formula.on_one_line, "Rows": rows}
    if baselines := fit.design.columns.baselines:
        named = (f"{factor} = {format_label(level)}" for factor, level in baselines.items())
        facts["Baseline"] = ", ".join(named)
    if fit.weights_name:
        facts["Sigma" if fit.has_sigma else "Weights"] = fit.weights_column or "given for each row"
    if fit.absorption:
        factors = zip(fit.absorption.names, fit.absorption.levels, strict=True)
        facts["Absorbed"] = ", ".join(f"{n} ({plural(len(held), 'level')})" for n, held in factors)
    if fit.covariance.meat is not None:
        df = "Satterthwaite's" if fit.covariance.moments else f"{fit.estimates.df:,}"
        tests = "" if math.isinf(fit.estimates.df) else f"; t on {df} df"
        facts["Covariance"] = fit.covariance.description + tests
    return facts


def _coefficients(fit: Fit, alpha: float) -> Table:
    estimates = fit.estimates
    found = linear.estimates_columns(
        estimates.values, estimates.se, estimates.coefficient_df, alpha
    )
    df = found.pop("df")
    level = format_level(alpha)
    symbol = "z" if math.isinf(fit.estimates.df) else "t"
    headings = as_index(("estimate", "se", symbol, "p", f"lower {level}", f"upper {level}"))
    frame = pd.DataFrame(np.array([*found.values()]).T, fit.columns.index, headings)
    # The ends of an interval must differ on the page, however narrow it is.
    largest_t = max([1, *filter(math.isfinite, np.abs(found["statistic"]).tolist())])
    digits = 4 if fit.is_perfect else min(max(math.ceil(math.log10(largest_t)) + 1, 4), 7)
    decimals = {symbol: 2} if largest_t < 1e6 else {}
    if fit.covariance.moments:
        frame.insert(3, "df", np.where(np.isnan(estimates.se), np.nan, df))
        decimals["df"] = 1
    return Table(frame, digits=digits, decimals=decimals, pvalues=["p"], source="tidy()")


def spread_facts(fit: Fit) -> dict[str, object]:
    """Give the errors' estimated standard deviation, if there is one."""
    shown = f"{format_number(math.sqrt(fit.dispersion))} on {fit.df_resid:,} df"
    return {"Residual SD": shown} if fit.df_resid > 0 else {}


def criteria_facts(fit: Fit) -> dict[str, object]:
    """Give the information criteria, unless the fit is exact."""
    if fit.is_exact:
        return {}
    return {"AIC, BIC": ", ".join(format_number(value, decimals=1) for value in (fit.aic, fit.bic))}


def exactness_notes(fit: Fit) -> list[str]:
    """Say so if the residuals cannot give standard errors."""
    if fit.df_resid <= 0:
        return [
            "The fit is exact, with as many parameters as rows. That leaves no residual degrees "
            "of freedom, so there are no standard errors or tests."
        ]
    perfect = "The fit is perfect, to within rounding, so standard errors and tests mean nothing."
    return [perfect] if fit.is_perfect else []


def rows_left_out(fit: Fit) -> Iterator[str]:
    """Yield a note for each reason why rows were not used."""

    def were(count: int) -> str:
        return f"{plural(count, 'row')} {'was' if count == 1 else 'were'}"

    if fit.row_counts.dropped:
        by_column = fit.row_counts.by_column()
        yield f"{were(fit.row_counts.dropped)} dropped for missing values ({by_column})."
    if fit.row_counts.weightless:
        yield f"{were(fit.row_counts.weightless)} left out for having weight 0."
    if fit.row_counts.singletons:
        yield f"{were(fit.row_counts.singletons)} left out as singletons of absorbed levels."


def _doubts_of_rank(fit: Fit) -> Iterator[str]:
    if close := fit.nearly_aliased:
        yield (
            "These columns are combinations of earlier ones to seven digits, so their coefficients "
            f"rest on the data's last digits: {listing(close, most=8, quote=False)}."
        )
    if fit.absorption and fit.absorption.df_is_bound:
        yield (
            f"The absorbed effects take at most {fit.absorption.df:,} degrees of freedom; they "
            "have too many levels for an exact count. So the residual df is a lower bound, and "
            "the standard errors may be a little too large."
        )


def _units(fit: Fit) -> Iterator[str]:
    design = fit.design
    factors = [design.response, *design.factors.values()]
    for factor in factors:
        if factor.origin is not None:
            yield f"{factor.name} is measured in days since {format_label(factor.origin)}."
    durations = [factor.name for factor in factors if factor.kind == "duration"]
    if durations:
        verb = "is" if len(durations) == 1 else "are"
        yield f"{listing(durations, quote=False)} {verb} measured in days."


@dataclass(frozen=True, repr=False)
class TestResult(Displayable):
    """An F test, as returned by `Model.f_test`.

    Attributes
    ----------
    statistic, pvalue : float
        NaN if the test cannot be made; the summary then says why.
    df : tuple of int
        The degrees of freedom of the numerator and of the denominator.
    hypothesis : tuple of str
        The equations that were tested.
    covariance : str
        The covariance that the test used, in words.
    problem : str
        Why the statistic is NaN, if it is.

    Examples
    --------
    >>> import formulareg as fr
    >>> test = fr.ols("wage ~ education + age", fr.datasets.load("wages")).f_test("education = age")
    >>> round(test.statistic, 2), test.df
    (87.89, (1, 531))
    """

    __test__ = False  # pytest would otherwise collect it from any test module that imports it

    statistic: float
    df: tuple[int, float]
    pvalue: float
    hypothesis: tuple[str, ...]
    covariance: str
    problem: str = ""

    def summary(self) -> Summary:
        """Return the report on this test.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).f_test("x = 1").summary()
        F test
        ======
        Hypothesis  x = 1
        Covariance  classical
        F           0.3333 on 1 and 1 df, p = 0.667
        """
        facts = {
            "Hypothesis": listing(self.hypothesis, most=12, quote=False),
            "Covariance": self.covariance,
            "F": format_f(self.statistic, self.df, self.pvalue),
        }
        notes = [f"F is NaN: {self.problem}."] if self.problem else []
        return Summary("F test", facts=facts, notes=notes)
