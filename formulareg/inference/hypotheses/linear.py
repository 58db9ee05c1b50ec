"""Tests and intervals for the coefficients, and for linear combinations of them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from formulareg.design.columns import as_index
from formulareg.errors import FormularegError, check_alpha, check_choice, listing, warn
from formulareg.fitting.estimates import Estimates
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.equations import Hypothesis, read_hypothesis
from formulareg.linalg.arrays import Floats, Mask
from formulareg.render import ResultFrame, format_label, result_frame
from formulareg.render.formatting import format_level


def t_values(difference: Floats, se: Floats) -> Floats:
    """Divide by standard errors, which are 0 in a perfect fit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return difference / se


def t_pvalues(statistic: Floats, df: Floats | float, alternative: str = "two-sided") -> Floats:
    """Return tail areas of Student's t."""
    if alternative == "two-sided":
        return np.asarray(2 * special.stdtr(df, -np.abs(statistic)))
    return np.asarray(special.stdtr(df, statistic if alternative == "less" else -statistic))


def t_critical(alpha: float, df: Floats | float, *, sides: int = 2) -> Floats:
    """Return the number of standard errors from an estimate to the end of its interval."""
    check_alpha(alpha)
    if not isinstance(df, np.ndarray):
        return np.asarray(-special.stdtrit(df, alpha / sides))
    distinct, which = np.unique(df, return_inverse=True)  # the quantile is slow to find
    return np.asarray(-special.stdtrit(distinct, alpha / sides)[which].reshape(np.shape(df)))


def estimates_frame(
    estimate: Floats,
    se: Floats,
    df: Floats | float,
    index: pd.Index,
    *,
    alpha: float = 0.05,
    null: Floats | float = 0.0,
    alternative: str = "two-sided",
) -> pd.DataFrame:
    """Tabulate estimates, their tests against `null`, and intervals that match the tests."""
    columns = estimates_columns(estimate, se, df, alpha, null, alternative)
    # pandas takes ten times as long over a dict of columns as over a matrix.
    frame = pd.DataFrame(
        np.array([*columns.values()]).T, index, as_index(tuple(columns)), copy=False
    )
    if columns["df"].dtype != float:
        frame.isetitem(list(columns).index("df"), columns["df"])
    return frame


def estimates_columns(
    estimate: Floats,
    se: Floats,
    df: Floats | float,
    alpha: float,
    null: Floats | float = 0.0,
    alternative: str = "two-sided",
) -> dict[str, Floats]:
    """Return the columns of `estimates_frame`."""
    check_choice("alternative", alternative, ("two-sided", "less", "greater"))
    margin = se * t_critical(alpha, df, sides=2 if alternative == "two-sided" else 1)
    statistic = t_values(estimate - null, se)
    return {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "df": np.full(len(estimate), df),
        "pvalue": t_pvalues(statistic, df, alternative),
        "lower": estimate - (np.inf if alternative == "less" else margin),
        "upper": estimate + (np.inf if alternative == "greater" else margin),
    }


def coefficients(estimates: Estimates, alpha: float = 0.05) -> pd.DataFrame:
    """Tabulate the coefficients."""
    df = estimates.coefficient_df
    return estimates_frame(estimates.values, estimates.se, df, estimates.columns.index, alpha=alpha)


class FunctionEstimates(NamedTuple):
    """Functions' estimates and standard errors, NaN unless `estimable`, and their tests' df."""

    estimate: Floats
    se: Floats
    df: Floats
    estimable: Mask


def evaluate(estimates: Estimates, functions: Floats) -> FunctionEstimates:
    """Evaluate functions gᵀb + c of the coefficients b, given as a row [g, c] for each."""
    found = estimates.combine(functions[:, :-1])
    estimate = np.where(found.estimable, found.estimate + functions[:, -1], np.nan)
    se = np.sqrt(np.where(found.estimable, estimates.variances(found.whitened), np.nan))
    df = np.full(len(functions), estimates.df_of(found.whitened))
    return FunctionEstimates(estimate, se, df, found.estimable)


def warn_unless_estimable(estimable: Mask, index: pd.Index) -> None:
    """Say which rows of a table are NaN because the data cannot determine them."""
    if not estimable.all():
        warn(
            f"Not estimable, and so NaN: {listing(index[~estimable])}. The value would depend on "
            "an aliased coefficient, as when no row has some combination of levels, or on one that "
            "separation makes infinite."
        )


def tabulate(
    estimates: Estimates,
    functions: Floats,
    index: pd.Index,
    *,
    alpha: float,
    null: Floats | float = 0.0,
    alternative: str = "two-sided",
) -> pd.DataFrame:
    """Return the estimates frame of functions of the coefficients, given as for `evaluate`."""
    estimate, se, df, estimable = evaluate(estimates, functions)
    frame = estimates_frame(
        estimate, se, df, index, alpha=alpha, null=null, alternative=alternative
    )
    warn_unless_estimable(estimable, index)
    return frame


def tabulate_equations(
    estimates: Estimates, stated: Hypothesis, alpha: float, alternative: str = "two-sided"
) -> pd.DataFrame:
    """Return the estimates frame of each equation's left side, tested against its right."""
    index = pd.Index(stated.labels(estimates.columns.names))
    functions = np.pad(stated.matrix, [(0, 0), (0, 1)])
    return tabulate(
        estimates, functions, index, alpha=alpha, null=stated.values, alternative=alternative
    )


def table_facts(fit: Fit) -> dict[str, object]:
    """Say which model a table is of, and what its errors allow for."""
    facts: dict[str, object] = {"Formula": fit.design.formula.on_one_line}
    if (response := fit.design.response).levels:
        facts["Event"] = f"{response.name} = {format_label(response.levels[1])}"
    if fit.covariance.meat is not None:
        facts["Covariance"] = fit.covariance.description
    return facts


def described(
    frame: pd.DataFrame, fit: Fit, title: str, notes: list[str], alpha: float
) -> ResultFrame:
    """Give an estimates frame its title and notes."""
    places = np.array([frame.columns.get_loc(name) for name in ("estimate", "se", "df")])
    estimate, se, df = frame.to_numpy().T[places].astype(float)  # quicker than three Series
    no_estimate, no_error = np.isnan(estimate), np.isnan(se)
    if no_estimate.any():
        notes = [*notes, "A blank row cannot be estimated from these data."]
    if (no_error & ~no_estimate).any():
        notes = [*notes, "A blank error cannot be estimated; the model's summary says why."]
    notes = [*notes, f"Intervals are at the {format_level(alpha)} level."]
    statistic = "z" if np.isinf(df).all() else "t"
    return result_frame(
        frame, title, notes=notes, facts=table_facts(fit), alpha=alpha, statistic=statistic
    )


def t_test(fit: Fit, given: object, alpha: float, alternative: str) -> ResultFrame:
    """Test each equation of a hypothesis by itself."""
    stated = read_hypothesis(given, fit.columns)
    frame = tabulate_equations(fit.estimates, stated, alpha, alternative)
    sides = f"The tests and intervals are one-sided: the alternative is {alternative} than stated."
    notes = [] if alternative == "two-sided" else [sides]
    if len(frame) > 1:
        notes.append("Each equation is tested by itself, with no adjustment for their number.")
    return described(frame, fit, "Tests of the coefficients", notes, alpha)


def f_test(estimates: Estimates, given: object) -> tuple[list[str], wald.JointTest]:
    """Test all the equations of a hypothesis together. Also return them as text."""
    stated = read_hypothesis(given, estimates.columns)
    chosen = independent_rows(stated.matrix)
    if not chosen.all() and independent_rows(np.column_stack(stated)).sum() > chosen.sum():
        raise FormularegError("The equations of this hypothesis contradict each other. Drop one.")
    matrix, values = stated.matrix[chosen], stated.values[chosen]
    found = estimates.combine(matrix)
    if found.estimable.all():
        test = wald.of_combinations(estimates, found.whitened, found.estimate - values)
    else:
        problem = "the hypothesis is not estimable: it uses an aliased or infinite coefficient"
        test = wald.JointTest(math.nan, len(matrix), problem=problem)
    if estimates.df <= 0:
        test = test._replace(problem="there are no residual degrees of freedom")
    if test.problem:
        warn(f"F is NaN: {test.problem}.")
    return stated.labels(estimates.columns.names), test


def independent_rows(matrix: Floats) -> Mask:
    """Choose as many independent rows as there are, whatever the sizes of rows and columns."""
    chosen = np.zeros(len(matrix), dtype=bool)
    scaled = matrix[:, matrix.any(axis=0)]
    if scaled.size:
        scaled = scaled / np.abs(scaled).max(axis=0)
        scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
        triangle, order = linalg.qr(scaled.T, mode="r", pivoting=True)
        chosen[order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-12)]] = True
    return chosen
