"""Fit again without rows that the user names."""

from typing import Any

import numpy as np
import pandas as pd

from formulareg.design.sample import Sample
from formulareg.errors import DataError, listing
from formulareg.fitting import estimate
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Mask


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
    return estimate.refit_without(fit, np.flatnonzero(marked))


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
