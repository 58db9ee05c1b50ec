"""The summaries of a generalised linear model, and of the test of its fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from formulareg.errors import FormularegError, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.diagnostics.lack_of_fit import lack_of_fit
from formulareg.inference.hypotheses import linear, wald
from formulareg.render import Displayable, ResultFrame, Summary, Table, format_label, format_number
from formulareg.render.formatting import format_level
from formulareg.reports.regression import (
    criteria_facts,
    exactness_notes,
    format_f,
    format_p,
    format_share,
    summarise,
)


def summarise_glm(fit: GeneralizedFit, alpha: float) -> Summary:
    """Report a generalised linear model, with its ratios and deviances."""
    return summarise(
        fit,
        alpha,
        _closing_facts(fit),
        _cautions(fit),
        facts=_facts(fit),
        tables=_ratio_tables(fit, alpha),
    )


def ratios(fit: Fit, alpha: float) -> ResultFrame:
    """Tabulate exp() of the coefficients."""
    if fit.ratio_name is None:
        raise FormularegError(
            f"With the {fit.link.name} link, exp() of a coefficient is not a ratio. For effects on "
            "the response's scale, call slopes()."
        )
    frame = linear.coefficients(fit.estimates, alpha)
    with np.errstate(over="ignore"):
        frame[["estimate", "lower", "upper"]] = np.exp(frame[["estimate", "lower", "upper"]])
    frame["se"] *= frame["estimate"]
    notes = ["These are exp() of the coefficients. The tests are of the coefficients being 0."]
    if fit.columns.intercept:
        notes.append("The intercept's is no ratio, but the value where all other columns are 0.")
    elif fit.has_constant and not fit.absorption:
        notes.append("With no intercept, those that take its place are no ratios, but values.")
    return linear.described(frame, fit, f"{fit.ratio_name.capitalize()}s", notes, alpha)


def _ratio_tables(fit: GeneralizedFit, alpha: float) -> list[Table]:
    if fit.ratio_name is None or not fit.df_model or not fit.columns.names:
        return []
    if not (fit.columns.intercept or fit.absorption):  # some would be odds or rates, not ratios
        return []
    frame = ratios(fit, alpha)[["estimate", "lower", "upper"]].iloc[int(fit.columns.intercept) :]
    level = format_level(alpha)
    frame.columns = pd.Index([fit.ratio_name, f"lower {level}", f"upper {level}"])
    # A ratio near 1 needs more digits to show how far it is from 1.
    widths = np.abs(frame.iloc[:, 2] / frame.iloc[:, 1] - 1).to_numpy()
    narrowest = widths[widths > 1e-8].min(initial=1)
    digits = min(max(3 - math.ceil(math.log10(narrowest)), 4), 7)
    return [Table(frame, digits=digits, source="tidy(exponentiate=True)")]


def event_of(fit: GeneralizedFit) -> str:
    """Say which outcome a binomial model gives the probability of."""
    response = fit.design.response
    if response.levels:
        other, event = map(format_label, response.levels)
        return f"{response.name} = {event}, rather than {other}"
    if fit.specification.has_trials or fit.specification.holds_shares:
        return f"what {response.name} counts"
    is_boolean = fit.design.variables.get(response.name, "boolean") == "boolean"
    return f"{response.name} = {'True' if is_boolean else 1}"


def _facts(fit: GeneralizedFit) -> dict[str, object]:
    given = fit.specification
    facts: dict[str, object] = {
        "Family": f"{given.family_name.replace('_', ' ')}, {given.link_name} link"
    }
    if given.is_binomial:
        facts["Event"] = event_of(fit)
    if given.trials > 1:
        facts["Trials"] = f"{given.trials:,.0f} in each row"
    for option, name in given.columns.items():
        facts[option.capitalize()] = "given for each row" if name == f"the {option} given" else name
    return facts


def _closing_facts(fit: GeneralizedFit) -> dict[str, object]:
    given, measures = fit.specification, fit.measures
    null = f"{format_number(measures.null_deviance)} on {fit.nobs - fit.has_constant:,}"
    facts: dict[str, object] = {
        "Deviance": f"{format_number(measures.deviance)} on {fit.df_resid:,} df; null {null}",
        "Pseudo R²": format_share(fit.pseudo_rsquared),
    }
    if fit.known_dispersion is None:
        facts["Dispersion"] = format_number(fit.dispersion)
    elif given.family_name == "negative_binomial":
        facts["θ"] = format_number(given.theta)
    elif fit.informative_df and (given.has_trials or not given.is_binomial):
        facts["Pearson χ² / df"] = format_number(measures.pearson_chi2 / fit.informative_df)
    return facts | _overall_test(fit) | ({} if given.is_quasi else criteria_facts(fit))


def _overall_test(fit: GeneralizedFit) -> dict[str, object]:
    """Test all the coefficients but the constant."""
    if fit.covariance.meat is not None or fit.absorption or fit.specification.method == "firth":
        test = wald.overall(fit)
        if math.isnan(test.statistic) or fit.separation:
            return {}
        if math.isfinite(test.df_denominator):
            return {"Wald F": format_f(test.statistic, (test.df, test.df_denominator), test.pvalue)}
        name, statistic, df, pvalue = "Wald χ²", test.statistic * test.df, test.df, test.pvalue
    else:
        if fit.is_exact or not fit.df_model:
            return {}
        name, df = "Likelihood ratio", fit.df_model
        statistic = max(fit.measures.null_deviance - fit.measures.deviance, 0) / fit.dispersion
        pvalue = float(special.chdtrc(df, statistic))
    return {name: f"{format_number(statistic)} on {df:,} df, {format_p(pvalue)}"}


def overdispersion_note(fit: GeneralizedFit) -> str | None:
    """Say so if overdispersion makes the classical standard errors too small."""
    if fit.covariance.meat is not None or not fit.is_overdispersed:
        return None
    if fit.specification.is_binomial:
        remedies = 'family="quasibinomial" in glm(), or cov_type="HC3"'
    else:
        remedies = 'family="negative_binomial" or "quasipoisson" in glm(), or cov_type="HC1"'
    ratio = format_number(fit.pearson_ratio, digits=3)
    return (
        f"The counts are overdispersed: their variance is {ratio} times the model's, so standard "
        f"errors and p-values are too small. Use {remedies}."
    )


def weights_note(fit: GeneralizedFit) -> str | None:
    """Say so if the size of the weights, and not just their ratios, sets the standard errors."""
    if fit.weights_name is None or fit.covariance.meat is not None or not fit.known_dispersion:
        return None
    return (
        "The standard errors take a row of weight w to be w observations. If it is, prefer "
        'counts=. For survey weights they are wrong: pass cov_type="HC1".'
    )


def trials_note(fit: GeneralizedFit) -> str | None:
    """Say how a response of 0s and 1s was read, if its trials may have been meant as counts."""
    given, sample = fit.specification, fit.rows_in_memory
    if sample is None or not given.has_trials or given.holds_shares:
        return None
    if sample.response().max() > 1 or np.isin(fit.observed(sample), (0, 1)).all():
        return None
    return (
        f"{fit.design.response.name} is never above 1, and a 1 is read as one success among the "
        "row's trials. If it means that all of them succeeded, pass counts= in place of trials=."
    )


def has_survey_weights(fit: GeneralizedFit) -> bool:
    """Tell whether the rows are too many, and their weights too large, to be a table's."""
    return fit.nobs > 100 and fit.row_counts.log_weights > fit.nobs * math.log(100)


def _cautions(fit: GeneralizedFit) -> Iterator[str]:
    if fit.constant_rows:
        were = f"{plural(fit.constant_rows, 'row')} {'was' if fit.constant_rows == 1 else 'were'}"
        yield f"{were} left out, in absorbed levels whose outcome never varies."
    yield from filter(None, [overdispersion_note(fit), trials_note(fit), weights_note(fit)])
    if fit.specification.method == "firth" and fit.covariance.meat is None:
        yield (
            "These are Wald tests and intervals, which are poor near separation. Prefer anova() "
            'and conf_int(method="profile").'
        )
    if fit.known_dispersion is None:
        yield from exactness_notes(fit)


_METHODS = {
    "deviance": "The expected counts are large enough for the deviance to be χ².",
    "pooled deviance": "Rows with the same predictors are pooled, and χ² is their deviance.",
    "pooled Pearson": (
        "Rows with the same predictors are pooled. Some expect too few for the deviance, so χ² is "
        "Pearson's, and p is approximate."
    ),
    "Hosmer-Lemeshow": (
        "The deviance of these rows is not χ², so they are grouped by deciles of the fitted value."
    ),
    "spread": (
        "The expected counts are too small for the deviance to be χ². This is Farrington's test of "
        "whether they vary more than the model allows, with df that match its skewness."
    ),
}


@dataclass(frozen=True, repr=False, eq=False)
class LackOfFitResult(Displayable):
    """The test of whether a model for counts or successes fits. A small p-value says it does not.

    Attributes
    ----------
    statistic, df, pvalue : float
        χ², its degrees of freedom and its tail area, which is NaN if the model is saturated.
    method : str
        ``"deviance"``, ``"pooled deviance"``, ``"pooled Pearson"``, ``"Hosmer-Lemeshow"`` or
        ``"spread"``.
    table : DataFrame or None
        If rows were grouped, each group's ``rows`` and its ``observed`` and ``expected`` totals.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.logit("I(wage > 10) ~ education + age", fr.datasets.load("wages"))
    >>> test = model.goodness_of_fit()
    >>> test.method, round(test.statistic, 2), test.df
    ('Hosmer-Lemeshow', 4.97, 8)
    """

    statistic: float
    df: float
    pvalue: float
    method: str
    table: pd.DataFrame | None = None

    def summary(self) -> Summary:
        """Return the report on this test.

        Examples
        --------
        >>> import formulareg as fr
        >>> data = {"dose": [1, 2, 3, 4], "dead": [6, 15, 26, 33]}
        >>> fr.logit("dead ~ dose", data, trials=40).goodness_of_fit()
        Goodness of fit
        ===============
        Method  deviance
        χ²      0.1510 on 2 df, p = 0.927
        <BLANKLINE>
        Note: The expected counts are large enough for the deviance to be χ².
        """
        if not self.df:
            note = "The model has a parameter for each group of rows, so its fit cannot be tested."
            return Summary("Goodness of fit", notes=[note])
        df = f"{self.df:,}" if isinstance(self.df, int) else format_number(self.df)
        shown = f"{format_number(self.statistic)} on {df} df, {format_p(self.pvalue)}"
        return Summary(
            "Goodness of fit",
            facts={"Method": self.method, "χ²": shown},
            tables=[] if self.table is None else [Table(self.table, index=False)],
            notes=[_METHODS[self.method]],
        )


def goodness_of_fit(fit: GeneralizedFit) -> LackOfFitResult:
    """Test a fit."""
    statistic, df, method, table = lack_of_fit(fit)
    pvalue = float(special.chdtrc(df, statistic)) if df else math.nan
    return LackOfFitResult(statistic, df, pvalue, method, table)
