"""A fit's values for each row: fitted, residual and predicted."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.partitions import is_dask
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, plural, warn
from formulareg.fitting.absorb import absorbed_means
from formulareg.fitting.dask_rows import Detached, Partitions, lazily, only
from formulareg.fitting.fit import Fit
from formulareg.fitting.passes import sample_residuals
from formulareg.linalg.arrays import Floats, Mask
from formulareg.linalg.solver import Solution


def residuals(fit: Fit) -> "pd.Series[float]":
    """Return the residuals as a Series; a lazy one for Dask data."""
    if isinstance(fit.source, Partitions):
        return fit.source.by_row(partial(sample_residuals, fit.solution))
    return pd.Series(fit.residuals.copy(), fit.rows("resid").index, copy=False)


def fitted(fit: Fit) -> "pd.Series[float]":
    """Return the fitted values as a Series; a lazy one for Dask data."""
    if isinstance(fit.source, Partitions):
        return fit.source.by_row(partial(_sample_fitted, fit.solution))
    sample = fit.absorption.sample if fit.absorption else fit.rows("fittedvalues")
    return pd.Series(sample.response() - fit.residuals, sample.index, copy=False)


def _sample_fitted(solution: Solution, sample: Sample) -> Floats:
    return sample.response() - sample_residuals(solution, sample)


def design_matrix(fit: Fit) -> pd.DataFrame:
    """Return the design matrix of the rows used."""
    sample = fit.absorption.sample if fit.absorption else fit.rows("design_matrix()")
    frame = pd.DataFrame(sample.matrix(), sample.index, sample.design.columns.index, copy=False)
    return frame.iloc[:, 1:] if fit.absorption and sample.design.columns.intercept else frame


def means(fit: Fit, sample: Sample) -> tuple[Floats, Mask]:
    """Return the fitted mean of a sample's rows, and whether each can be estimated."""
    solution = fit.solution
    coefficients = -solution.residual.high
    coefficients[-1] = 0
    values, estimable = np.empty(len(sample)), np.ones(len(sample), dtype=bool)
    for rows, block in sample.blocks(solution.shift):
        values[rows] = block.times(coefficients) + solution.shift[-1]
        if len(solution.null):
            estimable[rows] = fit.estimable(block.columns().T)
    return values, estimable


def predicted_means(fit: Fit, sample: Sample) -> Floats:
    """Return the fitted mean of new rows: NaN, with a warning, where it is not estimable."""
    values, estimable = (absorbed_means if fit.absorption else means)(fit, sample)
    if not estimable.all():
        values[~estimable] = np.nan
        warn(
            f"The prediction is NaN in {plural(np.count_nonzero(~estimable), 'row')}: the fitted "
            "data have no such combination of values, so it cannot be estimated."
        )
    return values


def predicted(fit: Fit, data: Any) -> "pd.Series[float]":
    """Return a Series with a prediction for each row of new data; a lazy one for Dask data."""
    if is_dask(data):
        if fit.absorption:
            raise FormularegError(
                "predict() on a Dask frame is not available with absorb=. Call .compute() on the "
                "frame, or pass the method to its map_partitions(), with meta=(None, float)."
            )
        fit.encode(data._meta)  # what is wrong with the columns can be said at once
        portable = replace(fit, design=fit.design.portable(), source=Detached())
        return lazily(only(data, fit.design.predictors), partial(predicted, portable))
    return predicted_rows(fit, fit.encode(data))


def predicted_rows(fit: Fit, sample: Sample) -> "pd.Series[float]":
    """Return the predictions for new rows that are encoded already; NaN for incomplete ones."""
    values = sample.spread_out(predicted_means(fit, sample))
    return pd.Series(values, sample.all_index.view(), copy=False)
