"""Tests of a fit's residuals: for equal variance, normality, independence and linearity."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

from formulareg.data.variable import ranks
from formulareg.design.sample import Sample
from formulareg.errors import check_whole, warn
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats, times_weights
from formulareg.probability.quadratic_form import chance_negative

MOST_WHITE_WORK = 2e11  # rows, times the square of the number of products
MOST_WHITE_PRODUCTS = 3_000
MOST_SHAPIRO_ROWS = 5_000  # beyond this its p-value has not been calibrated
_ROYSTON = np.transpose(
    [
        [-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0],
        [-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0],
    ]
)
FEWEST_NORMAL_DW_ROWS = 100
MOST_LAGS, MOST_LAGGED_VALUES = 1_000, 200_000_000

_Test = tuple[float, float, float]  # the statistic, its degrees of freedom and its p-value
_UNDEFINED = math.nan, math.nan, math.nan


@dataclass(frozen=True, eq=False)
class _Residuals:
    """The model with each row multiplied by the root of its weight. `values` have mean square 1."""

    fit: Fit
    sample: Sample
    values: Floats
    root_weights: Floats | None
    lags: int

    def basis(self) -> Iterator[tuple[slice, Floats]]:
        """Yield blocks of its orthonormal columns, one to a row."""
        for rows, whitened in self.fit.working.whitened_blocks(self.sample):
            roots = None if self.root_weights is None else self.root_weights[rows]
            yield rows, times_weights(whitened, roots)

    def extra_sum_of_squares(self, extra: Floats) -> tuple[float, int]:
        """Return the sum of squares that further columns explain, and how many of them count."""
        partialled = np.array(
            [self.fit.working.unexplained(self.sample, column) for column in extra]
        )
        if self.root_weights is not None:
            extra, partialled = extra * self.root_weights, partialled * self.root_weights
        gram = partialled @ partialled.T
        floor = max(1e-18 * float(np.vdot(extra, extra)), 1e-13 * gram.max())
        return _explained(gram, partialled @ self.values, floor)


def residual_tests(fit: Fit, lags: int) -> pd.DataFrame:
    """Tabulate the tests. Each is NaN where the residuals are too few, or are all rounding."""
    most = max(min(fit.df_resid - 1, MOST_LAGGED_VALUES // fit.nobs, MOST_LAGS), 1)
    check_whole("lags", lags, 1, most, reason=" here")
    fit = _in_time_order(fit.expanded("diagnostics()"))
    sample = fit.working.rows("diagnostics()")
    outcomes = [_UNDEFINED] * len(_TESTS)
    if fit.df_resid < 2 or fit.is_perfect:
        cause = "the fit is perfect" if fit.is_perfect else "there is one degree of freedom or none"
        warn(f"The residuals cannot be tested, since {cause}.")
    else:
        values = fit.working.pearson_residuals / math.sqrt(fit.working.ssr / fit.nobs)
        weights = sample.row_weights()
        root_weights = None if weights is None else np.sqrt(weights)
        residuals = _Residuals(fit, sample, values, root_weights, int(lags))
        outcomes = [test(residuals) for test in _TESTS.values()]
    return pd.DataFrame(outcomes, index=list(_TESTS), columns=["statistic", "df", "pvalue"])


def _in_time_order(fit: Fit) -> Fit:
    """Sort the rows by the model's own time, if it has one, within each unit of any panel."""
    sample = fit.rows("diagnostics()")
    if "time" not in sample.extras:
        return fit
    keys = [sample.extras[key] for key in ("time", "panel") if key in sample.extras]
    order = np.lexsort([ranks(levels)[codes] for codes, levels in map(sample.factorized, keys)])
    return fit.with_rows(sample.using(order))


def _explained(gram: Floats, products: Floats, floor: float) -> tuple[float, int]:
    """Regress from cross-products, by pivoted Cholesky, which stops at a pivot below `floor`."""
    if not gram.diagonal().max() > floor:
        return 0.0, 0
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=floor)
    effects = linalg.solve_triangular(factor[:rank, :rank], products[order[:rank] - 1], trans=1)
    return float(effects @ effects), int(rank)


def _chi_square(statistic: float, df: int) -> _Test:
    return (statistic, df, float(special.chdtrc(df, statistic))) if df else _UNDEFINED


def _heteroskedasticity_test(residuals: _Residuals, *, with_products: bool) -> _Test:
    """Return n R² of the squared residuals on a constant, the columns and perhaps products."""
    fit, count = residuals.fit, len(residuals.values)
    squares = residuals.values**2 - np.mean(residuals.values**2)
    if not with_products and residuals.root_weights is None and fit.working.has_constant:
        effects = fit.working.project(residuals.sample, squares)  # the fit's own basis
        explained, rank = float(effects @ effects), fit.rank
    else:
        explained, rank = _auxiliary_fit(residuals, squares, with_products=with_products)
    total = float(squares @ squares)
    if not 1 < rank < count or total < 1e-20 * count:  # it would fit exactly, or has nothing to fit
        return _UNDEFINED
    return _chi_square(count * explained / total, rank - 1)


def _auxiliary_fit(
    residuals: _Residuals, response: Floats, *, with_products: bool
) -> tuple[float, int]:
    """Return the sum of squares that an unweighted fit explains, and its rank; 0 if too large."""
    fit, count = residuals.fit, len(response)
    skip = int(fit.columns.intercept)
    height = fit.rank - skip + 1
    width = height * (height + 1) // 2 if with_products else height
    if with_products and (width > MOST_WHITE_PRODUCTS or count * width**2 > MOST_WHITE_WORK):
        warn(
            f"White's test is NaN: it would regress {count:,} rows on {width:,} squares and "
            "products. Breusch-Pagan tests for unequal spread too."
        )
        return 0.0, 0
    roots = residuals.root_weights
    size = math.sqrt(count if roots is None else roots @ roots)
    if not with_products and fit.working.suits_cells(residuals.sample):
        cells, table = fit.working.by_cell(residuals.sample)
        table = np.column_stack([np.eye(len(table), 1), table[:, skip:] * size])
        gram, products = table.T @ (cells.T @ cells).toarray() @ table, response @ cells @ table
    else:
        gram, products = np.zeros((width, width)), np.zeros(width)
        for rows, whitened in fit.working.whitened_blocks(residuals.sample, width):
            columns = np.empty((width, whitened.shape[1]))
            columns[0], columns[1:height], start = 1, whitened[skip:] * size, height
            for i in range(1, height if with_products else 0):
                np.multiply(columns[i:height], columns[i], out=columns[start : start + height - i])
                start += height - i
            gram += columns @ columns.T
            products += columns @ response[rows]
    return _explained(gram, products, 1e-11 * gram.diagonal().max())


def _jarque_bera(residuals: _Residuals) -> _Test:
    centred = residuals.values - residuals.values.mean()
    squares = centred * centred
    variance, count = float(squares.mean()), len(centred)
    if variance < 1e-20:
        return _UNDEFINED
    skewness = squares @ centred / count / variance**1.5
    kurtosis = squares @ squares / count / variance**2
    return _chi_square(count * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24), 2)


def _shapiro(residuals: _Residuals) -> _Test:
    from scipy import stats

    count, spread = len(residuals.values), np.ptp(residuals.values)
    if count < 3 or not spread:
        return _UNDEFINED
    if count <= MOST_SHAPIRO_ROWS:
        statistic, pvalue = stats.shapiro(residuals.values / spread)
        return statistic, math.nan, pvalue
    # SciPy would warn of its p-value. W is the squared correlation with Royston's (1992) weights:
    # normal scores of unit length, with a correction to the two at each end.
    scores = stats.norm.ppf((np.arange(count) + 0.625) / (count + 0.25))
    ends = scores[-2:] / np.linalg.norm(scores) + np.polyval(_ROYSTON, count**-0.5)
    middle = scores[2:-2] * np.sqrt(1 - 2 * ends @ ends) / np.linalg.norm(scores[2:-2])
    weights = np.concatenate([-ends[::-1], middle, ends])
    return np.corrcoef(weights, np.sort(residuals.values))[0, 1] ** 2, math.nan, math.nan


def _durbin_watson(residuals: _Residuals) -> _Test:
    """Test against positive autocorrelation, by the distribution for this very design."""
    values, rank, df = residuals.values, residuals.fit.rank, residuals.fit.df_resid
    count, steps = len(values), np.diff(values)
    statistic = float(steps @ steps / (values @ values))
    if residuals.fit.absorption:  # its distribution depends on the absorbed dummies too
        return statistic, math.nan, math.nan
    if count < FEWEST_NORMAL_DW_ROWS:
        ((_, basis),) = residuals.basis()
        differences = np.diff(np.linalg.qr(basis.T, mode="complete")[0][:, rank:], axis=0)
        spectrum = np.linalg.eigvalsh(differences.T @ differences)
        return statistic, math.nan, chance_negative(spectrum - statistic)

    first, second = _differenced_basis(residuals)
    trace = 2 * (count - 1) - np.trace(first)
    trace_of_square = 2 * (3 * count - 4) - 2 * second + np.vdot(first, first)
    variance = 2 * (trace_of_square - trace**2 / df) / (df * (df + 2))
    return statistic, math.nan, float(special.ndtr((statistic - trace / df) / math.sqrt(variance)))


def _differenced_basis(residuals: _Residuals) -> tuple[Floats, float]:
    """Return the cross-products of D Q and the sum of squares of DᵀD Q.

    Q is the orthonormal basis, and D takes the differences of neighbouring rows.
    """
    fit, count = residuals.fit, len(residuals.values)
    if fit.working.suits_cells(residuals.sample):
        from scipy import sparse

        cells, table = fit.working.by_cell(residuals.sample)
        if residuals.root_weights is not None:
            cells.data *= residuals.root_weights.repeat(fit.columns.layout.height)
        difference = sparse.eye_array(count - 1, count, k=1) - sparse.eye_array(count - 1, count)
        changes = difference @ cells
        second_differences = difference.T @ changes
        squares = float(
            np.vdot(table, (second_differences.T @ second_differences).toarray() @ table)
        )
        return table.T @ (changes.T @ changes).toarray() @ table, squares
    first, second = np.zeros((fit.rank, fit.rank)), 0.0
    last, last_step = None, np.zeros((fit.rank, 1))
    for _, basis in residuals.basis():
        change = np.diff(basis) if last is None else np.diff(basis, prepend=last)
        second_difference = np.diff(change, prepend=last_step)
        first += change @ change.T
        second += float(np.vdot(second_difference, second_difference))
        last, last_step = basis[:, -1:], change[:, -1:]
    return first, second + float(np.vdot(last_step, last_step))


def _breusch_godfrey(residuals: _Residuals) -> _Test:
    values, lags = residuals.values, range(1, residuals.lags + 1)
    lagged = np.array([np.append(np.zeros(lag), values[:-lag]) for lag in lags])
    # The residuals hold their weights already, and `extra_sum_of_squares` applies them again.
    extra = lagged if residuals.root_weights is None else lagged / residuals.root_weights
    statistic, df, pvalue = _chi_square(*residuals.extra_sum_of_squares(extra))
    # Demeaning correlates the residuals of a level, so in a short panel χ² would always reject.
    return statistic, df, math.nan if residuals.fit.absorption else pvalue


def _reset(residuals: _Residuals) -> _Test:
    fit, count = residuals.fit, len(residuals.values)
    response = fit.rows("diagnostics()").response()
    shift = response.mean()
    fitted = response - shift - fit.residuals
    # Centred powers span the same columns if there is a constant, and do not cancel.
    fitted = fitted - fitted.mean() if fit.has_constant else fitted + shift
    size = math.sqrt(fitted @ fitted / count)
    if size <= 1e-10 * np.abs(fit.residuals).max():
        return _UNDEFINED
    fitted /= size
    explained, df = residuals.extra_sum_of_squares(
        np.array([fitted * fitted, fitted * fitted * fitted])
    )
    left = fit.df_resid - df
    if not df or left <= 0:
        return _UNDEFINED
    statistic = explained / df / ((count - explained) / left) if explained < count else math.inf
    return statistic, df, float(special.fdtrc(df, left, statistic))


_TESTS: dict[str, Callable[[_Residuals], _Test]] = {
    "breusch_pagan": lambda residuals: _heteroskedasticity_test(residuals, with_products=False),
    "white": lambda residuals: _heteroskedasticity_test(residuals, with_products=True),
    "jarque_bera": _jarque_bera,
    "shapiro": _shapiro,
    "durbin_watson": _durbin_watson,
    "breusch_godfrey": _breusch_godfrey,
    "reset": _reset,
}
