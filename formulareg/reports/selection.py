"""The summaries of a choice of degree, and of regression to the mean."""

import pandas as pd

from formulareg.fitting.fit import Fit
from formulareg.render import Summary, Table, format_number, format_pvalue
from formulareg.reports.regression import format_share, model_facts, rows_left_out

_HEADINGS = {
    "rsquared": "R²",
    "rsquared_adj": "adjusted R²",
    "aic": "AIC",
    "bic": "BIC",
    "loocv_rmse": "LOOCV error",
    "pvalue": "p",
}
_CRITERIA = {**_HEADINGS, "loocv": "leave-one-out error"}


def degree_summary(fit: Fit, table: pd.DataFrame, degree: int, criterion: str) -> Summary:
    """Report how each degree fared, and which was chosen."""
    shown = table.rename(columns=_HEADINGS)
    for heading in ("R²", "adjusted R²"):
        shown[heading] = pd.Series(map(format_share, shown[heading]), shown.index, dtype=object)
    shown[""] = ["chosen" if one == degree else "" for one in table.index]
    notes = ["Each p tests a degree against the one below.", *rows_left_out(fit)]
    if degree == table.index[-1]:
        notes.append("The highest degree that was tried is the best; a higher one may be better.")
    return Summary(
        "Polynomial degree",
        facts={**model_facts(fit), "Degree": f"{degree}, by {_CRITERIA[criterion]}"},
        tables=[Table(shown, decimals={"AIC": 1, "BIC": 1}, pvalues=["p"])],
        notes=notes,
    )


def reversion_summary(
    fit: Fit,
    *,
    columns: tuple[str, str],
    selected: int,
    correlation: float,
    changes: tuple[float, float],
    effect: "pd.Series[float]",
    alpha: float,
) -> Summary:
    """Report the selected rows' observed and expected `changes`, and the effect's estimates."""
    facts = {"Change": f"from {columns[0]} to {columns[1]}", **model_facts(fit)}
    del facts["Formula"]
    facts["Selected"], facts["Correlation"] = selected, correlation
    ends = f"{format_number(effect['lower'])} to {format_number(effect['upper'])}"
    parts = pd.DataFrame(
        {"mean change": [*changes, effect["estimate"]]},
        index=["Observed", "Expected with no treatment", "Effect"],
    )
    return Summary(
        "Regression to the mean",
        facts=facts,
        tables=[Table(parts, footer_rows=1)],
        closing_facts={
            f"{100 * (1 - alpha):.10g}% interval of the effect": ends,
            "p": format_pvalue(effect["pvalue"]),
        },
        notes=rows_left_out(fit),
    )
