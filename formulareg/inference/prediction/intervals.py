"""Predictions, and intervals for the mean or for a new observation."""

from numbers import Real

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.partitions import is_dask
from formulareg.design.rows import weights_from_sigma
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError, check_choice
from formulareg.fitting import by_row
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY, through_link
from formulareg.fitting.satterthwaite import df_gain
from formulareg.inference.hypotheses.linear import t_critical
from formulareg.inference.prediction.back_transform import read_inverse, smearing
from formulareg.linalg.arrays import Floats

_INTERVAL = pd.Index(["fit", "se", "lower", "upper"])


def predict(
    fit: Fit, new: object, back_transform: str | None, weights: object, scale: str
) -> "pd.Series[float]":
    """Predict new rows, or else the fitted ones."""
    inverse = None if back_transform is None else read_inverse(fit, back_transform)
    new_weights = np.ones(1)
    if back_transform == "mean" and (fit.weights_name is not None or weights is not None):
        sample = fit.rows('back_transform="mean" with weights') if new is None else fit.encode(new)
        new_weights = weights_of_new_rows(fit, sample, weights, fitted_rows=new is None)
        if new is not None and len(new_weights) == len(sample):
            new_weights = sample.spread_out(new_weights)
    if new is not None:
        fitted = by_row.predicted(fit, new, scale)
    else:
        on_link = fit.link_for(scale) is not fit.link
        fitted = by_row.fitted_predictor(fit) if on_link else by_row.fitted(fit)
    if inverse is None:
        return fitted
    if back_transform == "median":
        return inverse.median(fitted)
    return smearing(fit, inverse, new_weights).mean(fitted)


def predict_interval(
    fit: Fit,
    new: object,
    kind: str | None,
    alpha: float,
    back_transform: str | None,
    weights: object,
    scale: str,
) -> pd.DataFrame:
    """Predict new rows, or else the fitted ones, with standard errors and intervals."""
    link = fit.link_for(scale)
    kind = read_kind(fit, kind)
    fit.refuse_if_absorbed("predict_interval()")
    if is_dask(new):
        raise FormularegError(
            "predict_interval() needs its rows in memory. Call .compute() on the Dask frame, or "
            "pass the method to its map_partitions(), with meta=dict.fromkeys(['fit', 'se', "
            "'lower', 'upper'], float)."
        )
    critical = t_critical(alpha, fit.estimates.df)
    inverse = None if back_transform is None else read_inverse(fit, back_transform)
    sample = fit.rows("predict_interval()") if new is None else fit.encode(new)
    if new is not None:
        by_row.warn_of_extrapolation(fit, sample)
    new_weights = np.ones(1)
    if kind == "prediction" or back_transform == "mean":
        new_weights = weights_of_new_rows(fit, sample, weights, fitted_rows=new is None)
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = fit.dispersion / new_weights if kind == "prediction" else 0.0

    result = np.empty((4, len(sample)))
    fitted, se, lower, upper = result
    fit.fill_means(sample, result[:2], fitted_rows=new is None)
    if new is not None and not fit.estimates.is_full_rank:
        result[:2, np.isnan(by_row.linear_predictor(fit, sample))] = np.nan
    if fit.covariance.moments and len(sample):
        critical = t_critical(alpha, _df_by_row(fit, sample, se, noise))
    np.sqrt(np.add(se, noise, out=se), out=se)
    fitted += fit.offsets(sample)
    if link is not IDENTITY:
        result = np.array(through_link(link, fitted, se, critical))
    elif inverse is None:
        np.multiply(se, critical, out=upper)
        np.subtract(fitted, upper, out=lower)
        upper += fitted
    elif back_transform == "mean" and kind == "confidence":
        result = np.array(smearing(fit, inverse, new_weights).interval(fitted, se, critical))
    else:
        # A new observation's quantiles pass through the inverse, whichever centre is shown.
        result = np.array(inverse.interval(fitted, se, critical))
        if back_transform == "mean":
            result[0] = smearing(fit, inverse, new_weights).mean(fitted)
    if new is None:
        return pd.DataFrame(result.T, sample.index, _INTERVAL.view(), copy=False)
    result = sample.spread_out(result)
    return pd.DataFrame(result.T, sample.all_index.view(), _INTERVAL.view(), copy=False)


def read_kind(fit: Fit, kind: str | None) -> str:
    """Settle whether an interval is for a new observation or for the mean."""
    kind = ("prediction" if fit.has_normal_errors else "confidence") if kind is None else kind
    check_choice("kind", kind, ("prediction", "confidence"))
    if kind == "prediction" and not fit.has_normal_errors:
        raise FormularegError(
            'kind="prediction" needs normal errors, which this model does not assume. For the '
            'interval of the mean, pass kind="confidence".'
        )
    return kind


def _df_by_row(fit: Fit, sample: Sample, variances: Floats, noise: Floats | float) -> Floats:
    """Return Satterthwaite's df for the variance of each row's mean, with some known `noise`."""
    estimates, count = fit.estimates, len(sample)
    factors = df_gain(variances, noise)
    df, rows = np.full(count, float(estimates.df)), np.flatnonzero(factors < estimates.df)
    gradients = fit.average(sample, np.arange(count), np.ones(count), IDENTITY)[rows, :-1]
    own = estimates.df_of(estimates.combine(gradients).whitened)
    df[rows] = np.minimum(own * factors[rows], estimates.df)
    return df


def weights_of_new_rows(fit: Fit, sample: Sample, given: object, *, fitted_rows: bool) -> Floats:
    """Return the weight of each row that is predicted, or one weight for all."""
    if given is None and fit.weights_name is None:
        return np.ones(1)
    table = sample.source or sample.table()
    if given is None:
        if fitted_rows:
            return np.asarray(sample.precisions())
        given = fit.weights_column
        if fit.has_sigma and given is not None and given in table:
            return sample.used(weights_from_sigma(table[given], table).numbers)
        if fit.has_sigma and fit.rows_in_memory is not None:
            weights = np.asarray(fit.rows_in_memory.precisions())
            if weights.min() == weights.max():
                return weights[:1]
        if given is None or given not in table:
            column = f"add the column {given!r} to the new data, or " if given else ""
            raise DataError(
                "The fit is weighted, so the spread of a new observation depends on its weight: "
                f"{column}pass weights={' (1 / σ²)' * fit.has_sigma}. Only prediction intervals "
                "and smeared means need it."
            )
    if isinstance(given, Real):
        values = np.array([float(given)])
    elif fitted_rows and isinstance(given, list | np.ndarray) and len(given) == len(sample):
        values = _checked(Dataset.of({}, sample.index), given)
    else:
        values = sample.used(_checked(table, given))
    if (values < 0).any():
        raise DataError("Some weights of the new rows are negative. Correct them.")
    return values


def _checked(table: Dataset, given: object) -> Floats:
    variable = table.variable(given, "weights")
    if variable.kind not in ("number", "boolean"):
        raise DataError(f"The weights ({variable.name}) must be numbers. Try pd.to_numeric.")
    return variable.numbers
