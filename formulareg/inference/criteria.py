"""The statistics by which models are compared, with AICs put on one scale."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Sample
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.inference.derivatives import factor_derivative
from formulareg.inference.hypotheses import wald
from formulareg.linalg.arrays import Floats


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
    is_label = sample.variables[column].kind in ("label", "boolean")
    if is_label or depends_on_other_rows(sample, [RESPONSE]):
        return np.zeros(3)
    (slope,) = factor_derivative(sample, RESPONSE, column)
    with np.errstate(divide="ignore"):
        by_row = np.array([np.log(np.abs(slope)), slope > 0, slope < 0])
    return np.asarray(by_row @ sample.counts_or_ones())
