"""Leaving out rows: what each would change, from its leverage; and a refit without some."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formulareg.design.rows import describe_rows
from formulareg.design.sample import Sample
from formulareg.errors import DataError, listing, warn
from formulareg.fitting import pipeline
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.fitting.glm.residuals import deviance_residuals
from formulareg.fitting.working import FULL_LEVERAGE
from formulareg.inference.hypotheses.linear import t_pvalues
from formulareg.linalg.arrays import Floats, Mask, times_root_weights, times_weights

_COLUMNS = pd.Index(
    ["leverage", "resid_standardized", "resid_studentized", "cooks_d", "dffits", "outlier_pvalue"]
)


def _leverages(fit: Fit, purpose: str) -> tuple[Floats, Floats]:
    """Return each row's leverage h, and 1 − h, which is NaN where h is 1 but for rounding."""
    fit.refuse_if_absorbed(purpose)
    fit.rows(purpose)  # which refuses by this name, if they are on Dask
    leverage = fit.working.leverages
    if leverage.max() <= FULL_LEVERAGE:
        return leverage, 1 - leverage
    exact = leverage > FULL_LEVERAGE
    return np.where(exact, 1, leverage), np.where(exact, np.nan, 1 - leverage)


@np.errstate(divide="ignore", invalid="ignore")
def _studentize(fit: Fit, remainder: Floats, internal: Floats, external: Floats) -> None:
    """Write e / (s √(1 − h)) for Pearson's e: with s from all rows, and from all the others."""
    df = fit.df_resid if fit.df_resid > 1 else math.nan
    np.multiply(remainder, math.nan if fit.is_perfect else fit.dispersion, out=internal)
    np.divide(fit.working.pearson_residuals, np.sqrt(internal, out=internal), out=internal)
    if fit.known_dispersion is not None or fit.resists_outliers:  # no one row changes s much
        external[:] = internal
        return
    # external = internal × √((df − 1) / (df − internal²))
    np.subtract(df, np.square(internal, out=external), out=external)
    np.divide(df - 1, np.maximum(external, 0, out=external), out=external)
    np.multiply(internal, np.sqrt(external, out=external), out=external)


@np.errstate(divide="ignore", invalid="ignore")
def _from_deviances(fit: GeneralizedFit, remainder: Floats, purpose: str) -> tuple[Floats, Floats]:
    """Return deviance residuals: standardised, and studentised as by Williams (1987)."""
    residuals, variance = deviance_residuals(fit, purpose), np.asarray(fit.dispersion)
    standardized = residuals / np.sqrt(remainder * (math.nan if fit.is_perfect else variance))
    if fit.known_dispersion is None:
        variance = (fit.measures.deviance - residuals**2 / remainder) / (fit.df_resid - 1)
    fall = residuals**2 + fit.working.pearson_residuals**2 * (1 - remainder) / remainder
    return standardized, np.copysign(np.sqrt(fall / variance), residuals)


def influence(fit: Fit, purpose: str = "influence()") -> pd.DataFrame:
    """Tabulate each row's leverage, residuals, influence and outlier test."""
    leverage, remainder = _leverages(fit, purpose)
    # The columns are filled in place, since fresh arrays would cost more than the arithmetic.
    sample, values = fit.rows(purpose), np.empty((len(_COLUMNS), len(leverage)))
    values[0], (standardized, studentized, cooks, dffits, pvalues) = leverage, values[1:]
    _studentize(fit, remainder, standardized, studentized)
    odds = np.divide(leverage, remainder, out=dffits)
    np.multiply(np.square(standardized, out=cooks), odds, out=cooks)
    cooks /= max(fit.rank, 1)
    np.multiply(studentized, np.sqrt(odds, out=odds), out=dffits)
    if isinstance(fit, GeneralizedFit):
        standardized[:], studentized[:] = _from_deviances(fit, remainder, purpose)
    elif fit.resists_outliers and not fit.is_perfect:  # an outlier has no influence, but must show
        values[1:3] = fit.pearson_residuals / np.sqrt(remainder * fit.dispersion)

    # Bonferroni's bound is 1 for all but a few rows, and only those need a tail area.
    df = fit.df_resid - 1 if fit.known_dispersion is None else math.inf
    sizes, counts = np.abs(studentized, out=pvalues), sample.counts()
    untested = np.isnan(sizes)
    tests = fit.nobs - int(np.count_nonzero(untested) if counts is None else counts @ untested)
    far = np.flatnonzero(sizes > -0.999 * special.stdtrit(df, 0.5 / max(tests, 1)))
    pvalues[:], pvalues[untested] = 1, np.nan
    pvalues[far] = np.minimum(tests * t_pvalues(studentized[far], df), 1)
    return pd.DataFrame(values.T, sample.index, _COLUMNS.view(), copy=False)


def dfbetas(fit: Fit) -> pd.DataFrame:
    """Tabulate how far each row moves each coefficient, in standard errors."""
    _, remainder = _leverages(fit, "dfbetas()")
    sample, root = fit.working.rows("dfbetas()"), fit.estimates.root
    standardized, studentized = np.empty((2, len(sample)))
    _studentize(fit, remainder, standardized, studentized)
    scale = times_root_weights(studentized / np.sqrt(remainder), sample.precisions())
    root = root / np.where(fit.estimates.kept, np.linalg.norm(root, axis=1), np.nan)[:, None]
    values = np.empty((len(root), len(sample)))
    with np.errstate(invalid="ignore"):
        for rows, changes in fit.working.combine(sample, root):
            np.multiply(changes, scale[rows], out=values[:, rows])
    return pd.DataFrame(values.T, sample.index, fit.columns.index, copy=False)


def press(fit: Fit, purpose: str, *, quiet: bool = False) -> float:
    """Return the weighted sum of squared leave-one-out errors."""
    _, remainder = _leverages(fit, purpose)
    errors = np.divide(fit.working.pearson_residuals, remainder, out=remainder)
    total = float(errors @ times_weights(errors, fit.rows(purpose).counts()))
    if math.isnan(total) and not quiet:
        rows = describe_rows(np.flatnonzero(np.isnan(errors)), fit.rows(purpose).index)
        warn(f"{purpose} is NaN: the other rows cannot predict {rows} of leverage 1.")
    return total


def without(fit: Fit, labels: Any) -> Fit:
    """Fit again without the rows that have these labels, or that a boolean mask marks."""
    sample = fit.rows("without()")
    if isinstance(labels, pd.DataFrame):  # some rows of the data, or of influence()
        labels = labels.index
    is_tuple_label = isinstance(labels, tuple) and sample.index.nlevels > 1
    if is_tuple_label or not pd.api.types.is_list_like(labels):
        labels = [labels]
    given = labels if isinstance(labels, pd.Series) else pd.Series(list(labels))
    if given.dtype.kind == "b" and sample.index.dtype.kind != "b":
        marked = _masked(sample, given, by_index=given is labels)
    else:
        marked = _labelled(sample, pd.Index(given.tolist()).unique())
    if marked.all():
        raise DataError("No rows would be left to fit. Leave out fewer.")
    return pipeline.refit_without(fit, np.flatnonzero(marked))


def _labelled(sample: Sample, labels: pd.Index) -> Mask:
    """Mark every row that has one of the labels. Those of a MultiIndex may be of its top level."""
    index, everything, wanted = sample.index, sample.all_index, labels
    if labels.nlevels == 1:
        index, everything = index.get_level_values(0), everything.get_level_values(0)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and labels.dtype.kind == "O":
        wanted = _as_times(labels, index)
    absent = labels[~wanted.isin(everything)] if wanted.nlevels == index.nlevels else labels
    if len(absent):
        raise DataError(
            f"The data have no row labelled {listing(absent)}. without() takes labels of the "
            "index, as influence() shows them."
        )
    return index.isin(wanted)


def _as_times(labels: pd.Index, index: pd.DatetimeIndex | pd.PeriodIndex) -> pd.Index:
    """Read text such as ``"2020-03"`` as labels of the index's kind, if all of it can be."""
    try:
        return labels.astype(object).astype(index.dtype)
    except (TypeError, ValueError):
        return labels.astype(object)


def _masked(sample: Sample, mask: "pd.Series[bool]", *, by_index: bool) -> Mask:
    """Read a mask of the rows used, or of all the rows that were given."""
    flags = mask.to_numpy(dtype=bool, na_value=False)
    if mask.index.equals(sample.index) if by_index else len(mask) == len(sample):
        return flags
    if mask.index.equals(sample.all_index) if by_index else len(mask) == len(sample.all_index):
        return sample.used(flags)
    if by_index and mask.index.is_unique and sample.index.isin(mask.index).all():
        return np.asarray(flags[mask.index.get_indexer(sample.index)])
    raise DataError("A mask for without() needs a value for each of the fitted rows.")
