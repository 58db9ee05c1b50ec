"""One set of labelled counts, as given or counted from a column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.counting import as_array, as_counts, count_rows, is_list_of
from formulareg.counts.labels import (
    Range,
    is_positions,
    range_order,
    read_ranges,
)
from formulareg.counts.pvalues import chisquare
from formulareg.counts.result import warn_and_note
from formulareg.counts.totals import AS_GIVEN, without_totals
from formulareg.data.conversion import from_arrow, is_arrow
from formulareg.data.partitions import is_dask
from formulareg.data.series import as_series
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Ints

_REMEDY = "Pass counts, such as df.x.value_counts(); for raw numbers, use chisq_gof_sample."


@dataclass(frozen=True, eq=False)
class LabelledCounts:
    """Counts and their labels.

    Attributes
    ----------
    by_frequency
        Whether ``value_counts`` chose their order, and not the user.
    is_histogram
        Whether they came from `numpy.histogram`, whose last bin holds both its ends.
    may_be_raw
        Whether their labels are only row numbers, as those of raw values would be.
    as_given
        Whether every number is known to be a count, and none a total.
    """

    labels: pd.Index
    counts: Ints
    by_frequency: bool = False
    is_histogram: bool = False
    may_be_raw: bool = False
    as_given: bool = False

    @property
    def is_unlabelled(self) -> bool:
        """Whether the labels are mere positions."""
        return is_positions(self.labels)

    @cached_property
    def ranges(self) -> list[Range]:
        """The range of each label; empty unless every label is a number or a range."""
        ranges = read_ranges(self.labels)
        return [*ranges[:-1], ranges[-1]._replace(has_high=True)] if self.is_histogram else ranges

    def refuse_raw_values(self, *, are_equal: bool) -> None:
        """Refuse a long list without labels, unless it varies as counts do.

        Counts whose shares `are_equal` scatter as Poisson values. Those of successive values of any
        other distribution rise and fall smoothly.
        """
        counts = self.counts
        if not self.may_be_raw or len(counts) < 20 or np.ptp(counts) == 0:
            return
        if are_equal:
            values, times = np.unique(counts, return_counts=True)
            mean = counts.mean()
            poisson = special.xlogy(values, mean) - mean - special.gammaln(values + 1)
            deviance = 2 * times @ (np.log(times / len(counts)) - poisson)
            repeats = len(counts) >= 5 * len(values)  # counts that misfit would seldom repeat so
            is_raw = repeats and chisquare.tail(deviance, len(values) + 1) < 0.005
        else:
            is_raw = np.mean(np.diff(counts) ** 2.0) > 1.2 * np.var(counts)
        if is_raw:
            raise DataError(
                f"These {len(counts):,} numbers look like raw values, not counts. If they are, "
                f"pass pd.Series(x).value_counts(), or use chisq_gof_sample. {AS_GIVEN}"
            )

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

    def without_total(self, notes: list[str]) -> Self:
        """Remove a total that is plainly named, and refuse one that is in doubt."""
        if self.as_given:
            return self
        (keep,) = without_totals(self.counts, [self.labels], ["count"], notes)
        return self.take(np.flatnonzero(keep))


def read_counts(given: Any, notes: list[str], *, truncated: bool, as_given: bool) -> LabelledCounts:
    """Read counts, or count a column of categories."""
    if is_dask(given) and given.ndim == 1 and given.dtype.kind in "iuf":
        raise DataError(
            "For a Dask Series of counts, call .compute(); for raw numbers, use chisq_gof_sample."
        )
    histogram = _from_histogram(given)
    series = given if is_dask(given) else labelled(given if histogram is None else histogram)
    if is_dask(given) or _holds_categories(series):
        counted = count_rows([series], notes)
        observed = LabelledCounts(
            counted.levels[0], counted.counts, by_frequency=True, as_given=True
        )
        is_cut = observed.labels.size and isinstance(observed.labels[0], pd.Interval)
        if counted.incomplete and is_cut and not truncated:
            warn_and_note(
                "pd.cut makes values outside its edges missing, and leaving them out distorts the "
                "test. If that happened, give it -np.inf and np.inf as outer edges, or pass "
                "truncated=True.",
                notes,
            )
        return observed

    labels = series.index
    counts = as_counts(series.to_numpy(), lambda i: f"The count of {listing([labels[i]])}", _REMEDY)
    is_counted = series.name == "count"
    by_rows = labels.name is None and labels.dtype.kind == "i" and not isinstance(given, Mapping)
    observed = LabelledCounts(
        labels,
        counts,
        by_frequency=is_counted and bool((np.diff(counts) <= 0).all()),
        is_histogram=histogram is not None,
        may_be_raw=by_rows and not (is_counted or as_given),
        as_given=as_given or histogram is not None,
    )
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
    if is_arrow(given) and hasattr(given, "columns"):
        given = from_arrow(given)
    if isinstance(given, Mapping) and any(map(pd.api.types.is_list_like, given.values())):
        given = pd.DataFrame({name: pd.Series(column) for name, column in given.items()})
    elif isinstance(given, Mapping):
        given = pd.Series(list(given.values()), index=pd.Index(list(given)), dtype=object)
    if isinstance(given, pd.DataFrame) and given.shape[1] != 1 and len(given) == 1:
        given = given.iloc[0]
    if isinstance(given, pd.DataFrame) and given.shape[1] == 2 and _starts_with_labels(given):
        given = given.iloc[:, 1].set_axis(pd.Index(given.iloc[:, 0]))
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


def _from_histogram(given: object) -> "pd.Series[Any] | None":
    """Return the pair that `numpy.histogram` gives as a Series; None for anything else."""
    if isinstance(given, tuple) and is_list_of(given, np.ndarray) and len(given) == 2:
        counts, edges = given
        if edges.shape == (counts.size + 1,) and (edges[1:] > edges[:-1]).all():
            decimals = edges.astype(str).astype(float)  # float32's 0.1 becomes float64's 0.1
            return pd.Series(counts, pd.IntervalIndex.from_breaks(decimals, "left"))
    return None


def _starts_with_labels(frame: pd.DataFrame) -> bool:
    """Tell whether the first of two columns labels the second: text, or evenly rising numbers."""
    first, second = frame.iloc[:, 0], frame.iloc[:, 1]
    if frame.index.dtype.kind != "i" or frame.index.name or second.dtype.kind not in "iuf":
        return False
    if first.dtype.kind not in "iuf":
        return True
    steps = np.diff(first.to_numpy(dtype=float, na_value=np.nan))
    return len(steps) > 1 and steps.min() > 0 and np.isclose(steps, steps.min()).mean() > 0.5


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
