"""One set of labelled counts, as given or counted from a column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulareg.counts.counting import as_array, as_counts, count_rows, is_list_of
from formulareg.counts.labels import (
    Range,
    is_positions,
    is_total_label,
    label_key,
    range_order,
    read_ranges,
)
from formulareg.counts.result import warn_and_note
from formulareg.data.partitions import is_dask
from formulareg.data.series import as_series
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Floats, Ints

_REMEDY = "Pass counts, such as df.x.value_counts(); for raw numbers, use chisq_gof_sample."


@dataclass(frozen=True, eq=False)
class LabelledCounts:
    """Labelled counts. `by_frequency` says that ``value_counts`` chose their order."""

    labels: pd.Index
    counts: Ints
    by_frequency: bool = False

    @property
    def is_unlabelled(self) -> bool:
        """Whether the labels are mere positions."""
        return is_positions(self.labels)

    @cached_property
    def ranges(self) -> list[Range]:
        """The range of each label; empty unless every label is a number or a range."""
        return read_ranges(self.labels)

    def sorted_order(self) -> Ints:
        """Return the positions in order of range or of category, or else as they stand."""
        if self.ranges:
            return range_order(self.ranges)
        if isinstance(self.labels, pd.CategoricalIndex) and self.by_frequency:
            return np.asarray(self.labels.argsort())
        return np.arange(len(self.labels))

    def take(self, positions: Ints) -> Self:
        """Return some of the counts, in the order given."""
        if np.array_equal(positions, np.arange(len(self.labels))):
            return self
        return replace(self, labels=self.labels[positions], counts=self.counts[positions])

    def without_total(self, notes: list[str], categories: Iterable[object] = ()) -> Self:
        """Remove the total, unless its label is one of the `categories` that expect a share."""
        total = total_among(self.labels, self.counts)
        if total is None or label_key(self.labels[total]) in map(label_key, categories):
            return self
        notes.append(f"Removed {self.labels[total]!r}, which holds the total.")
        return self.take(np.delete(np.arange(len(self.labels)), total))


def read_counts(given: Any, notes: list[str]) -> LabelledCounts:
    """Read counts, or count a column of categories."""
    if is_dask(given) and given.ndim == 1 and given.dtype.kind in "iuf":
        raise DataError(
            "For a Dask Series of counts, call .compute(); for raw numbers, use chisq_gof_sample."
        )
    series = given if is_dask(given) else labelled(given)
    if is_dask(given) or _holds_categories(series):
        counted = count_rows([series], notes)
        observed = LabelledCounts(counted.levels[0], counted.counts, by_frequency=True)
        if counted.incomplete and observed.ranges and not observed.ranges[0].is_single:
            warn_and_note(
                "pd.cut makes values outside its edges missing, and leaving them out distorts the "
                "test. If that happened, give it -np.inf and np.inf as outer edges.",
                notes,
            )
        return observed

    labels = series.index
    counts = as_counts(series.to_numpy(), lambda i: f"The count of {listing([labels[i]])}", _REMEDY)
    observed = LabelledCounts(
        labels, counts, series.name == "count" and bool((np.diff(counts) <= 0).all())
    )
    # A long, named column of a few small numbers, on a frame's row numbers.
    rows = labels.name is None and labels.dtype.kind == "i" and series.name != "count"
    if rows and series.name is not None and len(counts) > 30 and np.ptp(counts) < 12:
        warn_and_note(
            f"{series.name!r} looks like raw values, but was taken as counts. {_REMEDY}", notes
        )
    elif rows and len(counts) > 50 and 0 < counts.min() < counts.max() <= 7:  # as of a die
        warn_and_note(f"These look like raw values, but were taken as counts. {_REMEDY}", notes)
    keep = ~np.asarray(labels.to_flat_index().isna())
    if counts[~keep].any():
        notes.append(f"Left out {plural(int(counts[~keep].sum()), 'row')} with a missing value.")
    observed = observed.take(np.flatnonzero(keep))
    if not observed.counts.any():
        raise DataError("There are no counts to test.")
    if not observed.labels.is_unique:
        repeated = observed.labels[observed.labels.duplicated()].unique()
        raise DataError(
            f"The labels {listing(repeated)} occur more than once. Add their counts with "
            ".groupby(level=0).sum(); for raw numbers, use chisq_gof_sample."
        )
    return observed


def labelled(given: object) -> "pd.Series[Any]":
    """Return one set of numbers as a Series, with positions for labels if it had none."""
    if isinstance(given, tuple) and is_list_of(given, np.ndarray) and len(given) == 2:
        counts, edges = given
        if edges.shape == (counts.size + 1,) and (edges[1:] > edges[:-1]).all():  # np.histogram
            edges = edges.astype(float)
            if np.ceil(edges[-2]) == edges[-1]:  # its last bin is closed, and holds that number
                edges[-1] = np.nextafter(edges[-1], np.inf)
            return pd.Series(counts, pd.IntervalIndex.from_breaks(edges, "left"))
    if isinstance(given, Mapping):
        given = pd.Series(list(given.values()), index=pd.Index(list(given)), dtype=object)
    if isinstance(given, pd.DataFrame) and given.shape[1] != 1 and len(given) == 1:
        given = given.iloc[0]
    if (isinstance(given, pd.DataFrame) and given.shape[1] > 1) or (
        isinstance(given, list | tuple | np.ndarray) and as_array(given).ndim > 1
    ):
        raise DataError(
            "Expected one set of numbers, not a table. Take a column with "
            "df.set_index('bin')['count'], or test a two-way table with chisq_independence."
        )
    series = as_series(given)
    if isinstance(series.index, pd.MultiIndex) and series.index.nlevels == 1:
        return series.set_axis(series.index.get_level_values(0))  # df[["a"]].value_counts()
    return series


def _holds_categories(series: "pd.Series[Any]") -> bool:
    if isinstance(series.dtype, pd.CategoricalDtype | pd.IntervalDtype):
        return True
    # Text beside labels, or text that reads as numbers, is more likely counts that were mistyped.
    if series.dtype.kind not in "OUb" or (
        not pd.api.types.is_integer_dtype(series.index) and series.is_unique
    ):
        return False
    kind = pd.api.types.infer_dtype(series)
    if kind == "string":
        return not all(text.strip().isdigit() for text in series.dropna().unique())
    return kind in ("boolean", "interval")


def total_among(labels: pd.Index, numbers: Ints | Floats) -> int | None:
    """Return the position of the total in one set of counts or shares, if it has one."""
    if len(numbers) > 2:
        for position in np.flatnonzero(np.isclose(2 * numbers, numbers.sum(), 1e-12, 0)).tolist():
            if is_total_label(labels[position]):
                return int(position)
    return None
