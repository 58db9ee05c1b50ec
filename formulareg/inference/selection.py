"""Choosing among models: a polynomial's degree, and AICs that can be compared."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError, check_choice, check_whole, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.formula.syntax import as_written
from formulareg.formula.transforms import HIGHEST_DEGREE
from formulareg.inference.derivatives import factor_derivative
from formulareg.inference.diagnostics import influence
from formulareg.inference.hypotheses import wald
from formulareg.linalg.arrays import Floats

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


def glance(fit: Fit) -> dict[str, float]:
    """Return a fit's statistics, by the names of the model's attributes."""
    found = {
        "nobs": fit.nobs,
        "df_model": fit.df_model,
        "df_resid": fit.df_resid,
        **fit.statistics(),
    }
    if isinstance(fit, LeastSquaresFit):
        test = wald.overall(fit)
        found |= {
            "sigma": math.sqrt(fit.dispersion),
            "fvalue": test.statistic,
            "f_pvalue": test.pvalue,
        }
    return found | {"llf": fit.log_likelihood, "aic": fit.aic, "bic": fit.bic}


class Criteria(NamedTuple):
    """Each fit's AIC, and what stands in the way of comparing them.

    Attributes
    ----------
    aic
        NaN for an exact fit, and for a response that cannot be put on the common scale.
    scale
        The column on whose scale they have been put, if the responses differ.
    same_kind
        Whether the likelihoods are all densities, or all probabilities.
    """

    aic: list[float]
    scale: str | None
    same_rows: bool
    same_response: bool
    same_kind: bool = True


def plain_name(name: str) -> str:
    """Return one spelling for ``log(x)`` and ``np.log(x)``."""
    return re.sub(r"\b(np|numpy)\.(?=\w+\()", "", name)


def comparable_aic(fits: Sequence[Fit]) -> Criteria:
    """Return AICs, with the Jacobian of each response's transform where these differ."""
    aic = [math.nan if fit.is_exact else fit.aic for fit in fits]
    discrete = {fit.is_discrete for fit in fits}
    if True in discrete:  # a probability is the same on any scale, so it takes no Jacobian
        rows = _same_rows(fits)
        return Criteria(aic, None, rows, not rows or _same_values(fits, None), len(discrete) == 1)
    differ = len({plain_name(fit.design.response.name) for fit in fits}) > 1
    column = _common_column(fits) if differ else None
    if differ and column is None:
        return Criteria(aic, None, _same_rows(fits), same_response=False)
    if column is not None:
        aic = [value - 2 * _log_jacobian(fit, column) for value, fit in zip(aic, fits, strict=True)]
    rows = _same_rows(fits)
    return Criteria(aic, column, rows, not rows or _same_values(fits, column))


def _common_column(fits: Sequence[Fit]) -> str | None:
    """Return the first column that every response reads, and that is no fit's predictor."""
    for name in fits[0].design.formula.response.names:
        if all(
            name.label in fit.design.variables
            and name.label in (read.label for read in fit.design.formula.response.names)
            and name.label not in fit.design.predictors
            for fit in fits
        ):
            return name.label
    return None


def _in_memory(fits: Sequence[Fit]) -> list[Sample]:
    return [sample for fit in fits if (sample := fit.rows_in_memory) is not None]


def _same_rows(fits: Sequence[Fit]) -> bool:
    if len({fit.nobs for fit in fits}) > 1:
        return False
    indexes = [sample.index for sample in _in_memory(fits)]
    return all(index.equals(indexes[0]) or index.isin(indexes[0]).all() for index in indexes)


def _same_values(fits: Sequence[Fit], column: str | None) -> bool:
    values = [
        s.used(s.variables[column].numbers) if column else s.response() for s in _in_memory(fits)
    ]
    return all(
        np.array_equal(one, values[0]) or np.allclose(np.sort(one), np.sort(values[0]), 1e-6, 0)
        for one in values[1:]
    )


def _log_jacobian(fit: Fit, column: str) -> float:
    """Sum log |d response / d column|. It is NaN unless the response only rises or only falls."""
    if fit.design.formula.response.bare:
        return 0.0
    total, rising, falling = fit.source.reduce(
        partial(_log_derivatives, column), partial(np.sum, axis=0)
    )
    return float(total) if fit.nobs in (rising, falling) else math.nan


def _log_derivatives(column: str, sample: Sample) -> Floats:
    """Return Σ log |derivative|, and the numbers of rows in which it is above and below 0."""
    if sample.variables[column].kind in ("label", "boolean") or depends_on_other_rows(
        sample, [RESPONSE]
    ):
        return np.zeros(3)
    (slope,) = factor_derivative(sample, RESPONSE, column)
    with np.errstate(divide="ignore"):
        by_row = np.array([np.log(np.abs(slope)), slope > 0, slope < 0])
    return np.asarray(by_row @ sample.counts_or_ones())
