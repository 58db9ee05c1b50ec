"""A fit's values for each row: fitted, residual and predicted."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.partitions import is_dask
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, plural, warn
from formulareg.fitting.dask_rows import Partitions, lazily, only
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats


def residuals(fit: Fit) -> "pd.Series[float]":
    """Return the residuals as a Series; a lazy one for Dask data."""
    if isinstance(fit.source, Partitions):
        return fit.source.by_row(fit.detached().residuals_of)
    return pd.Series(fit.residuals.copy(), fit.rows("resid").index, copy=False)


def fitted(fit: Fit) -> "pd.Series[float]":
    """Return the fitted values as a Series; a lazy one for Dask data."""
    if isinstance(fit.source, Partitions):
        return fit.source.by_row(fit.detached().fitted_of)
    return pd.Series(fit.fitted, fit.rows("fittedvalues").index, copy=False)


def fitted_predictor(fit: Fit) -> "pd.Series[float]":
    """Return the linear predictor of the fitted rows as a Series; a lazy one for Dask data."""
    if isinstance(fit.source, Partitions):
        return fit.source.by_row(partial(linear_predictor, fit.detached()))
    sample = fit.rows("predict()")
    return pd.Series(linear_predictor(fit, sample), sample.index, copy=False)


def design_matrix(fit: Fit) -> pd.DataFrame:
    """Return the design matrix of the rows used."""
    sample = fit.rows("design_matrix()")
    matrix = fit.by_coefficient(sample.matrix())
    return pd.DataFrame(matrix, sample.index, fit.columns.index, copy=False)


def linear_predictor(fit: Fit, sample: Sample) -> Floats:
    """Return rows' linear predictors: NaN, with a warning, where it is not estimable."""
    values, estimable = fit.means(sample)
    if not estimable.all():
        values[~estimable] = np.nan
        warn(
            f"The prediction is NaN in {plural(np.count_nonzero(~estimable), 'row')}: the fitted "
            "data have no such combination of values, so it cannot be estimated."
        )
    return values + fit.offsets(sample)


def warn_of_extrapolation(fit: Fit, new: Sample) -> None:
    """Warn if a new row's number is further outside the fitted range than that range is wide."""
    fitted = fit.rows_in_memory
    for name, (low, high) in fitted.ranges.items() if fitted and len(new) else ():
        values, width = new.used(new.variables[name].numbers), high - low
        if far := np.count_nonzero((values < low - width) | (values > high + width)):
            is_number = fit.design.variables[name] == "number"
            ends = f" ({low:.6g} to {high:.6g})" if is_number else ""
            warn(
                f"In {plural(far, 'row')}, {name} lies far outside the fitted range{ends}, where "
                "nothing shows that the model holds. Check the values and their units."
            )


def predicted(fit: Fit, data: Any, scale: str = "response") -> "pd.Series[float]":
    """Return a Series with a prediction for each row of new data; a lazy one for Dask data."""
    if is_dask(data):
        if fit.absorption:
            raise FormularegError(
                "predict() on a Dask frame is not available with absorb=. Call .compute() on the "
                "frame, or pass the method to its map_partitions(), with meta=(None, float)."
            )
        fit.encode(data._meta)  # what is wrong with the columns can be said at once
        return lazily(only(data, fit.new_columns), partial(predicted, fit.detached(), scale=scale))
    sample = fit.encode(data)
    warn_of_extrapolation(fit, sample)
    values = sample.spread_out(fit.link_for(scale).inverse(linear_predictor(fit, sample)))
    return pd.Series(values, sample.all_index.view(), copy=False)
