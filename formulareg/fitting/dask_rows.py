"""Rows in the partitions of a Dask frame. Each goes through the same code as rows in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset, crossing
from formulareg.data.partitions import is_dask, lazy_summary, reduce_partitions
from formulareg.design.build import Reading, Roles, with_groups
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormulaError, FormularegError
from formulareg.fitting.source import Summary
from formulareg.formula.expression import Expression
from formulareg.formula.parse import Formula
from formulareg.linalg.arrays import Floats


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask frame, and how to encode its rows.

    Attributes
    ----------
    roles
        The weights and clusters, as names of the frame's columns.
    needed, checksums
        The columns that were fitted, and their sums then, which every later pass must find again.
    later_groups
        Clusters that were named after fitting. Their missing values cannot leave rows out.
    """

    frame: Any
    design: Design
    roles: Roles
    progress: bool | None
    needed: tuple[str, ...]
    checksums: Floats
    later_groups: tuple[str, ...] = ()

    def _encode(self, table: Dataset) -> Sample | None:
        """Encode a partition's rows by the design; None if none of them is used."""
        design = self.design
        names = design.names_in(table)
        learned = {f.name: f.learned for f in (design.response, *design.factors.values())}
        reading = Reading(names, self.roles, learned, with_options=False)
        if not reading.rows.row_counts.used:
            return None
        sample = reading.sample(design)
        check_by_row(sample)
        return with_groups(sample, list(self.later_groups)) if self.later_groups else sample

    def _check(self, found: Floats | FormularegError) -> None:
        """Refuse unless the data have the sums that they had, but for the order of adding."""
        if isinstance(found, FormularegError):
            raise found
        squares = self.checksums[0]
        sizes = np.array([squares, np.sqrt(squares) * np.sqrt(np.roll(squares, 1))])
        if (np.abs(found - self.checksums) > 1e-11 * sizes).any():
            raise DataError("The data no longer have the rows that were fitted. Fit them again.")

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Make one pass over the partitions."""
        sent = replace(self, frame=None)  # the workers need no frame

        # A summary travels in a list, which is empty where no row is used.
        def summarised(partition: pd.DataFrame) -> tuple[Floats, list[Summary]]:
            sample = sent._encode(table := Dataset(partition, frozen=True))
            return checksums(table, sent.needed), [] if sample is None else [summarise(sample)]

        def merged(parts: list[tuple[Floats, list[Summary]]]) -> tuple[Floats, list[Summary]]:
            summaries = [summary for _, part in parts for summary in part]
            total = np.sum([sums for sums, _ in parts], axis=0)
            return total, [merge(summaries)] if len(summaries) > 1 else summaries

        columns = only(self.frame, [*self.needed, *self.later_groups])
        sums, result = reduce_partitions(columns, summarised, merged, progress=self.progress)
        self._check(sums)
        return result[0]

    def whole(self, purpose: str) -> NoReturn:
        """Refuse to collect the rows."""
        raise needs_all_rows(purpose)

    def by_row(self, values: Callable[[Sample], Any]) -> "pd.Series[float]":
        """Return a lazy Series of values for the rows used."""
        from dask.dataframe import from_delayed
        from dask.delayed import delayed

        sent, columns = replace(self, frame=None), only(self.frame, self.needed)

        def sums(partition: pd.DataFrame) -> Floats:
            return checksums(Dataset(partition, frozen=True), sent.needed)

        def check(found: Floats) -> "pd.Series[float]":
            sent._check(found)
            return pd.Series([0.0])

        def series(partition: pd.DataFrame, _: float) -> "pd.Series[float]":
            if (sample := sent._encode(Dataset(partition, frozen=True))) is None:
                return pd.Series([], partition.index[:0], dtype=float)
            return pd.Series(values(sample), sample.index, dtype=float)

        # Dask may divide the rows anew, so only their total can be checked, in a pass of its own.
        checked = delayed(check)(lazy_summary(columns, sums, partial(np.sum, axis=0)))
        return lazily(columns, series, from_delayed([checked], meta=(None, float)).sum())

    def with_groups(self, groups: Any) -> "Partitions":
        """Return the same rows with other clusters."""
        frame, names = as_columns(self.frame, groups, "groups", self.needed)
        return replace(self, frame=frame, later_groups=tuple(names))


def checksums(table: Dataset, names: Iterable[str]) -> Floats:
    """Return each column's sum of squares and, below it, of products with the column before.

    The first column is the constant. Labels count by their hashes.
    """
    columns = [np.ones(len(table.index))]
    for variable in (table[name] for name in names if name in table):
        if variable.kind == "label":
            codes, labels = variable.factorized
            hashes = pd.util.hash_array(np.array(list(map(str, labels.tolist())), dtype=object))
            columns.append(np.append(hashes / 2.0**64, -1)[codes])
        elif len(variable.not_finite):
            columns.append(np.nan_to_num(variable.numbers, nan=-0.7, posinf=0.3, neginf=-0.3))
        else:
            columns.append(variable.numbers)
    pairs = zip(columns, [columns[-1], *columns[:-1]], strict=True)
    return np.array([[np.einsum("i,i", a, a), np.einsum("i,i", a, b)] for a, b in pairs]).T


def needs_all_rows(purpose: str) -> FormularegError:
    """Make the error for what cannot be done one partition at a time."""
    return FormularegError(
        f"{purpose} needs all rows in one place, so it is not available for Dask data. Use a frame "
        "in memory, such as frame.compute() or frame.sample(frac=0.01).compute()."
    )


def only(frame: Any, names: Iterable[str]) -> Any:
    """Select the named columns, so that Dask reads no others."""
    wanted = {part for name in names for part in (name, *crossing(name))}
    return frame[[label for label in dict.fromkeys(frame.columns) if str(label) in wanted]]


def as_columns(frame: Any, given: Any, option: str, read: Iterable[str]) -> tuple[Any, list[str]]:
    """Return an option as names of columns, adding to the frame any Dask Series that it holds.

    Such a Series need not cover a row in which one of the columns that are `read` is missing.
    """
    from dask.base import tokenize

    names = []
    for one in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if is_dask(one) and one.ndim == 1:
            name = one.name if isinstance(one.name, str) else option
            if name not in frame.columns or tokenize(frame[name]) != tokenize(one):
                while name in frame.columns:
                    name += "_"
                frame = frame.assign(**{name: _paired(only(frame, read), one, option)})
            one = name
        if not isinstance(one, str):
            raise DataError(f"With Dask data, {option}= must be a column's name or a Dask Series.")
        if one not in (table := Dataset(frame._meta)):
            raise DataError(table.absent(one))
        names.append(one)
    return frame, names


def _paired(frame: Any, series: Any, option: str) -> Any:
    """Give a Series the rows of a frame. Dask would pair any labels, and fill gaps with NaN."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    refusal = (
        f"{option}= must be computed from the same Dask frame, row by row and after any filter, to "
        "be paired with its rows. Make it a column of the frame first, and pass its name."
    )
    is_indexed = frame.known_divisions and series.known_divisions
    if is_indexed and series.divisions != frame.divisions:
        series = series.loc[frame.divisions[0] : frame.divisions[-1]]
        series = series.repartition(divisions=list(frame.divisions), force=True)
    elif not (is_indexed or are_co_aligned(frame.expr, series.expr)):
        raise DataError(refusal)

    def pair(rows: pd.DataFrame, values: "pd.Series[Any]") -> "pd.Series[Any]":
        if values.index.equals(rows.index):
            return values
        lacking = ~rows.index.isin(values.index) & rows.notna().all(axis=1)
        # Without divisions, labels mean nothing: they may have been reset after a filter.
        is_part = is_indexed or (rows.index.is_unique and values.index.isin(rows.index).all())
        if lacking.any() or not (is_part and values.index.is_unique):
            raise DataError(refusal)
        return values.reindex(rows.index)

    return frame.map_partitions(pair, series, meta=series._meta, enforce_metadata=False)


def lazily(
    frame: Any, series: Callable[..., "pd.Series[float]"], *after: Any
) -> "pd.Series[float]":
    """Return the Dask Series that a function makes of each partition, typed as it is used."""
    meta = pd.Series([], frame._meta.index, dtype=float)
    return cast("pd.Series[float]", frame.map_partitions(series, *after, meta=meta))


def varies_by_partition(formula: Formula, expression: Expression) -> FormulaError:
    """Make the error for an expression that is not a function of its own row."""
    return formula.error(
        expression,
        f"{expression.name} would differ from one Dask partition to the next. Use center(), "
        "standardize() or poly(); give a spline its knots, lower_bound and upper_bound; or make it "
        "a column with Dask before fitting.",
    )


def check_by_row(sample: Sample) -> None:
    """Refuse an expression whose value in a row depends on the other rows of its partition."""
    if expression := depends_on_other_rows(sample, [RESPONSE, *sample.design.factors]):
        raise varies_by_partition(sample.design.formula, expression)
