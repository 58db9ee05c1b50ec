"""Choose the degree of a polynomial."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE
from formulareg.errors import DataError, FormularegError, check_choice, check_whole, plural
from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.formula.syntax import as_written
from formulareg.formula.transforms import HIGHEST_DEGREE
from formulareg.inference.diagnostics import influence
from formulareg.inference.hypotheses import wald

USUAL_MAX_DEGREE = 6
# Each criterion's column in the table, and the sign that makes the best value the least.
CRITERIA = {
    "loocv": ("loocv_rmse", 1),
    "aic": ("aic", 1),
    "bic": ("bic", 1),
    "rsquared_adj": ("rsquared_adj", -1),
}
_EXACT = 1e-26  # a smaller share of the response's squares is the polynomials' own rounding


class Choice(NamedTuple):
    """The polynomial's variable, the table by degree, and the chosen degree with its fit."""

    variable: str
    table: pd.DataFrame
    degree: int
    fit: LeastSquaresFit


def choose_degree(
    fit_formula: Callable[[str], LeastSquaresFit],
    formula: str,
    max_degree: int | None,
    criterion: str,
) -> Choice:
    """Put orthogonal polynomials in place of a formula's first term, wherever it appears."""
    check_choice("criterion", criterion, CRITERIA)
    linear = fit_formula(formula)
    variable = _first_term(linear)
    if not linear.has_constant:
        raise FormularegError(
            "Orthogonal polynomials are centred, so the formula must keep its intercept."
        )
    highest = _highest_degree(linear, variable, max_degree)
    column, sign = CRITERIA[criterion]
    rows, best, least = [], None, math.inf
    ssr, rank = _without_variable(linear, variable)
    for degree in range(1, highest + 1):
        fit = fit_formula(_with_degree(linear, variable, degree))
        step = wald.of_sum_of_squares(fit.estimates, max(ssr - fit.ssr, 0.0), fit.rank - rank)
        rows.append(_criteria(fit) | {"pvalue": step.pvalue})
        ssr, rank = fit.ssr, fit.rank
        if fit.df_resid > 0 and (step.df or best is None):  # else other terms hold this power
            # No higher degree can improve on an exact fit, whatever its rounding says.
            exact = fit.is_perfect or ssr <= _EXACT * fit.centered_tss
            score = -math.inf if exact else sign * rows[-1][column]
            if score < least:
                best, least = (degree, fit), score
    if best is None:
        raise DataError(
            f"No degree has a value of {criterion}: there are too few rows, or one has leverage 1, "
            'as in a level of its own. Drop such rows, or pass criterion="aic".'
        )
    table = pd.DataFrame(rows, pd.RangeIndex(1, highest + 1, name="degree"))
    return Choice(variable, table, *best)


def _first_term(fit: LeastSquaresFit) -> str:
    first = next((term for term in fit.design.formula.terms if term), ())
    factor = fit.design.factors[first[0]] if len(first) == 1 else None
    if factor is None or factor.categorical or factor.width > 1:
        raise FormularegError(
            "The first term must be the one number whose degree is to be chosen, as in "
            "select_degree('y ~ x + other', data)."
        )
    return first[0]


def _highest_degree(fit: LeastSquaresFit, variable: str, wanted: int | None) -> int:
    if wanted is not None:
        check_whole("max_degree", wanted, 1, HIGHEST_DEGREE)
    sample = fit.rows("select_degree()")
    values = sample.numbers(variable)
    distinct = len(pd.unique(values[:4096]))
    if distinct <= HIGHEST_DEGREE:
        distinct = len(pd.unique(values))
    if distinct <= (wanted or 1):
        remedy = f"Pass max_degree={distinct - 1} or less." if distinct > 1 else "It must vary."
        raise DataError(f"{variable} has only {plural(distinct, 'distinct value')}. {remedy}")
    return int(wanted or max(min(USUAL_MAX_DEGREE, distinct - 1, fit.df_resid - 1), 1))


def _with_degree(fit: LeastSquaresFit, variable: str, degree: int) -> str:
    """Write the formula with a polynomial in place of the variable."""
    formula = fit.design.formula
    written = {name: as_written(factor.code) for name, factor in formula.factors.items()}
    written[variable] = f"poly({variable}, {degree})"
    terms = [":".join(written[name] for name in term) for term in formula.terms if term]
    terms = terms if fit.columns.intercept else ["0", *terms]
    return f"{formula.response.name} ~ {' + '.join(terms)}"


def _without_variable(fit: LeastSquaresFit, variable: str) -> tuple[float, int]:
    """Return the residual sum of squares and the rank of degree 0."""
    columns = np.concatenate([t.columns for t in fit.columns.terms if variable in t.factors])
    dropped = wald.of_columns(fit.estimates, columns, NOWHERE)
    return fit.ssr + dropped.sum_sq, fit.rank - dropped.df


def _criteria(fit: LeastSquaresFit) -> dict[str, float]:
    saturated = fit.df_resid <= 0
    return {
        "rsquared": fit.rsquared,
        "rsquared_adj": fit.rsquared_adj,
        "aic": math.nan if saturated else fit.aic,
        "bic": math.nan if saturated else fit.bic,
        "loocv_rmse": math.sqrt(influence.press(fit, "select_degree()", quiet=True) / fit.nobs),
    }
