"""A sample of numbers, in memory or on Dask, and the few sums that tests need from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.rounding import (
    Rounding,
    common_grid,
    find_rounding,
    given_rounding,
)
from formulareg.data.partitions import is_dask, reduce_partitions
from formulareg.data.series import as_series
from formulareg.data.variable import Variable, values_of
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints

_MOST_DISTINCT = 50_000  # a longer frequency table would be no summary
_SUBSAMPLE = 4096  # this many values show whether there are ties, and how they are spaced
_BLOCK = 32_768


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample's size, moments and range, and the `data` themselves, for any further sums.

    With `counts`, `values` and `counts` are the whole frequency table. Without, `values` are just
    enough distinct values to show how finely the data were recorded.
    """

    n: int
    mean: float
    squares: float  # about the mean
    low: float
    high: float
    values: Floats
    counts: Ints | None
    missing: int = 0
    data: Any = None
    progress: bool | None = None

    @classmethod
    def of_table(cls, values: Floats, counts: Ints) -> Self:
        """Summarise sorted values and how often each occurred."""
        values, counts = values[counts > 0], counts[counts > 0]
        n = int(counts.sum())
        mean = float(values[0] + (values - values[0]) @ counts / n)
        return cls(
            n, mean, float((values - mean) ** 2 @ counts), values[0], values[-1], values, counts
        )

    def average(self, terms: Callable[[Floats], Floats]) -> Floats:
        """Return the mean of each row of ``terms(values)``."""
        if self.counts is not None:
            return np.asarray(terms(self.values) @ self.counts / self.n)
        return np.asarray(self._total(lambda block: terms(block).sum(axis=-1)) / self.n)

    def histogram(self, cuts: Floats) -> Ints:
        """Count the values in the bins, closed on the right, that `cuts` divide the line into."""
        if self.counts is not None:
            running = np.append(0, np.cumsum(self.counts))
            below = running[np.searchsorted(self.values, cuts, side="right")]
        else:
            below = self._total(lambda block: np.searchsorted(np.sort(block), cuts, side="right"))
        return np.diff(below, prepend=0, append=self.n)

    def rounding(self, rounded_to: float | None) -> Rounding:
        """Return the rounding that the user states, or else judge it from the ties."""
        if rounded_to and self.counts is not None:
            return given_rounding(rounded_to, self.values, self.counts)
        if rounded_to is not None or len(self.values) in (0, self.n):
            return Rounding(rounded_to or 0.0)
        if self.counts is None:
            found = common_grid(self.values)
        else:
            found = find_rounding(self.values, self.counts)
        # Off an even grid, a few ties are no sign of rounding.
        heavily_tied = self.counts is not None and 2 * len(self.values) <= self.n
        return found if found.step or heavily_tied else Rounding()

    def _total(self, summarise: Callable[[Floats], Any]) -> Any:
        def by_block(values: Floats) -> Any:
            return sum(summarise(values[i : i + _BLOCK]) for i in range(0, len(values), _BLOCK))

        if not is_dask(self.data):
            return by_block(self.data)
        add: Callable[[list[Any]], Any] = sum
        return reduce_partitions(
            self.data, lambda part: by_block(_numbers(part)), add, progress=self.progress
        )


def read_sample(values: object, *, discrete: bool, progress: bool | None) -> tuple[Sample, object]:
    """Summarise a column in one pass, and return its name. `discrete` refuses fractions."""
    if is_dask(values) and getattr(values, "ndim", 0) == 1:
        column: Any = values

        def summarise(part: "pd.Series[Any]") -> Sample:
            return _summarise(_numbers(part), len(part), discrete)

        sample = reduce_partitions(column, summarise, _merge, progress=progress)
    else:
        column = as_series(values)
        values = _numbers(column)
        sample = _summarise(values, len(column), discrete)
    if not sample.n:
        raise DataError("The sample has no values that are not missing.")
    return replace(sample, data=values, progress=progress), column.name


def _numbers(column: "pd.Series[Any]") -> Floats:
    """Return the values that are present, as floats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    variable = Variable("The sample", values_of(column))
    if variable.kind not in ("number", "boolean"):
        if odd := [
            x for x in column.dropna().drop_duplicates() if not isinstance(x, Real | Decimal)
        ]:
            raise DataError(
                f"The sample must be numbers, but holds {listing(odd, most=3)}. Convert text with "
                "pd.to_numeric, and times with .dt.total_seconds(); for categories or bins, use "
                "chisq_gof."
            )
        return column.dropna().to_numpy(dtype=float)
    if infinite := len(variable.not_finite) - len(variable.missing):
        raise DataError(f"The sample holds infinite values ({infinite:,}). Remove them first.")
    return (
        np.delete(variable.numbers, variable.missing) if len(variable.missing) else variable.numbers
    )


def _summarise(values: Floats, rows: int, discrete: bool) -> Sample:
    n = len(values)
    if not n:
        return Sample(0, 0.0, 0.0, np.inf, -np.inf, values, np.zeros(0, np.intp), rows)
    if discrete and (fractions := values[values != np.rint(values)]).size:
        raise DataError(
            f"The sample holds {listing(fractions, most=3)}, but this distribution gives whole "
            "numbers. Choose a continuous one."
        )
    # A large sample need not be sorted if a random subsample has no ties.
    if n > _MOST_DISTINCT and not _has_ties(values):
        distinct, counts = values[:0], None
    else:
        distinct, counts = _limit_table(*np.unique(values, return_counts=True))
    mean = float(values.mean())
    blocks = (values[i : i + _BLOCK] - mean for i in range(0, n, _BLOCK))
    with np.errstate(over="ignore"):
        squares = float(sum(np.square(block).sum() for block in blocks))
    return Sample(n, mean, squares, values.min(), values.max(), distinct, counts, rows - n)


def _has_ties(values: Floats) -> bool:
    subsample = values[np.random.default_rng(0).choice(len(values), 2 * _SUBSAMPLE, replace=False)]
    return bool((np.diff(np.sort(subsample)) == 0).any())


def _limit_table(values: Floats, counts: Ints | None) -> tuple[Floats, Ints | None]:
    if counts is not None and len(values) <= _MOST_DISTINCT:
        return values, counts
    start = max(len(values) - _SUBSAMPLE, 0) // 2
    return values[start : start + _SUBSAMPLE].copy(), None


def _merge(parts: list[Sample]) -> Sample:
    n = sum(part.n for part in parts)
    mean = sum(part.mean * (part.n / max(n, 1)) for part in parts)
    squares = sum(part.squares + part.n * (part.mean - mean) ** 2 for part in parts)
    values, place = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
    tables = [part.counts for part in parts if part.counts is not None]
    counts = None
    if len(tables) == len(parts):
        counts = np.bincount(place, np.concatenate(tables)).astype(np.intp)
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    missing = sum(part.missing for part in parts)
    return Sample(n, mean, squares, low, high, *_limit_table(values, counts), missing)
