"""The summary of a generalised linear model."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from formulareg.errors import FormularegError, plural
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.hypotheses import linear, wald
from formulareg.render import Summary, Table, format_label, format_number
from formulareg.reports.regression import (
    criteria_facts,
    exactness_notes,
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


def ratios(fit: GeneralizedFit, alpha: float) -> pd.DataFrame:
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
    return frame


def _ratio_tables(fit: GeneralizedFit, alpha: float) -> list[Table]:
    if fit.ratio_name is None or not fit.df_model or not fit.columns.names:
        return []
    if not (fit.columns.intercept or fit.absorption):  # some would be odds or rates, not ratios
        return []
    frame = ratios(fit, alpha)[["estimate", "lower", "upper"]].iloc[int(fit.columns.intercept) :]
    level = f"{100 * (1 - alpha):.10g}%"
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


def _cautions(fit: GeneralizedFit) -> Iterator[str]:
    if fit.constant_rows:
        were = f"{plural(fit.constant_rows, 'row')} {'was' if fit.constant_rows == 1 else 'were'}"
        yield f"{were} left out, in absorbed levels whose outcome never varies."
    if note := overdispersion_note(fit):
        yield note
    if fit.known_dispersion is None:
        yield from exactness_notes(fit)
