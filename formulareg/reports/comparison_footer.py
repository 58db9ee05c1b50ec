"""What stands below the estimates in a comparison: statistics, methods and cautions."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from formulareg.errors import FormularegError, listing
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.criteria import Criteria, glance
from formulareg.render import Number, format_label, format_number, format_pvalue
from formulareg.render.formatting import CentredNumber
from formulareg.reports.regression import format_share

# The labels of statistics. Any other that a model supplies goes by its own name.
_LABELS = {
    "nobs": "N",
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "rsquared_within": "Within R²",
    "pseudo_rsquared": "Pseudo R²",
    "deviance": "Deviance",
    "aic": "AIC",
    "bic": "BIC",
    "llf": "Log-likelihood",
    "sigma": "Residual SD",
    "fvalue": "F",
    "df_resid": "Residual df",
    "theta": "θ",
}
_SHOWN_BY_DEFAULT = tuple(_LABELS)[: list(_LABELS).index("aic") + 1]
_ABBREVIATIONS = {"Ordinary least squares": "OLS", "Weighted least squares": "WLS"}


def statistics_rows(
    fits: Sequence[Fit], criteria: Criteria, wanted: list[str] | None
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield the rows of N, R², AIC and the like, or of those that are `wanted`."""
    statistics = [glance(fit) for fit in fits]
    known = list(dict.fromkeys(name for found in statistics for name in found))
    by_label = {label: name for name, label in _LABELS.items()}
    for given in (
        [name for name in _SHOWN_BY_DEFAULT if name in known] if wanted is None else wanted
    ):
        if (name := by_label.get(given, given)) not in known:
            raise FormularegError(
                f"stats= names {given!r}, which these models do not have. Choose among "
                f"{listing(known, most=20)}."
            )
        label, values = _LABELS.get(name, name), [found.get(name) for found in statistics]
        if name in ("aic", "bic", "llf"):
            # The Jacobian that puts AIC on a common scale does the same for the others.
            changes = [aic - one["aic"] for aic, one in zip(criteria.aic, statistics, strict=True)]
            factor = -0.5 if name == "llf" else 1
            values = [
                None if _lacks_likelihood(fit) else one[name] + factor * change
                for fit, one, change in zip(fits, statistics, changes, strict=True)
            ]
            if wanted is None and all(value is None for value in values):
                continue
            label += f" (scale of {criteria.scale})" if criteria.scale else ""
        yield label, [None if v is None else CentredNumber(_statistic(name, v)) for v in values]


def _lacks_likelihood(fit: Fit) -> bool:
    return fit.resists_outliers or (isinstance(fit, GeneralizedFit) and fit.specification.is_quasi)


def _statistic(name: str, value: float) -> Number:
    if "rsquared" in name:
        return format_share(value)
    if name in ("aic", "bic", "llf"):
        return format_number(value, decimals=1)
    if "pvalue" in name:
        return format_pvalue(value)
    return format_number(int(value) if name in ("nobs", "df_resid", "df_model") else value)


def specification_rows(
    fits: Sequence[Fit], renamed: Callable[[str], str]
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield the rows that say how each model was fitted."""
    kinds = {type(fit) if fit.has_normal_errors else fit.title for fit in fits}
    if len(kinds) > 1 or any(fit.resists_outliers for fit in fits):
        titles = (fit.title.removesuffix(" regression") for fit in fits)
        yield "Model", [_ABBREVIATIONS.get(title, title) for title in titles]
    if any(outcomes := [fit.design.response.levels for fit in fits]):
        yield "Event", [format_label(levels[1]) if levels else None for levels in outcomes]
    covariances = [fit.covariance for fit in fits]
    yield "Covariance", [covariance.short_name for covariance in covariances]
    if any(covariance.clusters for covariance in covariances):
        yield "Clustered by", [_clustering(fit) for fit in fits]
    if any(fit.weights_name for fit in fits):
        yield "Weights", [fit.weights_name and (fit.weights_column or "yes") for fit in fits]
    absorbed = [fit.absorption.names if fit.absorption else () for fit in fits]
    for name in dict.fromkeys(name for names in absorbed for name in names):
        marks = ["yes" if name in names else "no" for names in absorbed]
        yield f"Absorbs {renamed(name)}", marks


def _clustering(fit: Fit) -> str | None:
    found = re.search(r"clustered by (.*\([\d,]+\))", fit.covariance.description)
    return found[1] if found else None


def cautions(fits: Sequence[Fit], names: Sequence[str], criteria: Criteria) -> Iterator[str]:
    """Yield the notes on what cannot be compared, and why."""

    def those(chosen: Sequence[bool]) -> str:
        return listing(
            [n for n, one in zip(names, chosen, strict=True) if one], most=8, quote=False
        )

    described = [fit.covariance.description for fit in fits]
    detailed = (f.covariance.description for f in fits if f.covariance.kind in ("HAC", "DK"))
    for description in dict.fromkeys(detailed):
        yield f"Covariance of {those([one == description for one in described])}: {description}."
    if not criteria.same_rows:
        yield "The models were fitted to different rows, so their R² and AIC cannot be compared."
    if not criteria.same_response:
        yield "The responses are different data, so their R² and AIC cannot be compared."
    elif not criteria.same_kind:
        yield "AIC cannot be compared between a model of counts or events and one of measurements."
    if any(exact := [fit.is_exact for fit in fits]):
        yield f"The fit of {those(exact)} is exact, so it has no AIC and its tests mean nothing."
    if any(lacking := list(map(_lacks_likelihood, fits))):
        yield f"A robust or a quasi fit has no likelihood, so there is no AIC for {those(lacking)}."
    if criteria.scale:
        yield (
            f"The responses differ, so each AIC is put on the scale of {criteria.scale} by the "
            "Jacobian of its transform. R² cannot be compared across responses."
        )
        undefined = [
            math.isnan(aic) and not (fit.is_exact or math.isnan(fit.aic))
            for aic, fit in zip(criteria.aic, fits, strict=True)
        ]
        if any(undefined):
            yield (
                f"AIC is NaN for {those(undefined)}, whose response is not a smooth one-to-one "
                f"function of {criteria.scale} in every row."
            )
    if any(uncentred := ["rsquared" in f.statistics() and not f.has_constant for f in fits]):
        yield f"With no intercept, the R² of {those(uncentred)} is uncentred."
