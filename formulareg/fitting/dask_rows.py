"""Rows in the partitions of a Dask frame. Each goes through the same code as rows in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.partitions import is_dask, reduce_partitions
from formulareg.design.build import Reading, Roles, with_groups
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormulaError, FormularegError
from formulareg.fitting.source import Summary
from formulareg.formula.expression import Expression
from formulareg.formula.parse import Formula


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask frame, and how to encode its rows.

    Attributes
    ----------
    roles
        The weights and clusters, as names of the frame's columns.
    later_groups
        Clusters that were named after fitting. Their missing values cannot leave rows out.
    """

    frame: Any
    design: Design
    roles: Roles
    progress: bool | None
    later_groups: tuple[str, ...] = ()

    def _columns(self) -> Any:
        names = [*self.design.variables, *self.roles.column_names(), *self.later_groups]
        return only(self.frame, names)

    def _encode(self, partition: pd.DataFrame) -> Sample | None:
        """Encode a partition's rows by the design; None if none of them is used."""
        design = self.design
        names = design.names_in(Dataset(partition, frozen=True))
        learned = {f.name: f.learned for f in (design.response, *design.factors.values())}
        reading = Reading(names, self.roles, learned, with_options=False)
        if not reading.rows.row_counts.used:
            return None
        sample = reading.sample(design)
        check_by_row(sample)
        return with_groups(sample, list(self.later_groups)) if self.later_groups else sample

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Make one pass over the partitions."""
        encode = replace(self, frame=None)._encode  # the workers need no frame

        # A summary travels in a list, which is empty where no row is used.
        def summarised(partition: pd.DataFrame) -> list[Summary]:
            return [] if (sample := encode(partition)) is None else [summarise(sample)]

        def merged(parts: list[list[Summary]]) -> list[Summary]:
            summaries = [summary for part in parts for summary in part]
            return [merge(summaries)] if len(summaries) > 1 else summaries

        result = reduce_partitions(self._columns(), summarised, merged, progress=self.progress)
        if not result:
            raise DataError("The data no longer have the rows that were fitted. Fit them again.")
        return result[0]

    def whole(self, purpose: str) -> NoReturn:
        """Refuse to collect the rows."""
        raise needs_all_rows(purpose)

    def by_row(self, values: Callable[[Sample], Any]) -> "pd.Series[float]":
        """Return a lazy Series of values for the rows used."""
        encode = replace(self, frame=None)._encode

        def series(partition: pd.DataFrame) -> "pd.Series[float]":
            if (sample := encode(partition)) is None:
                return pd.Series([], partition.index[:0], dtype=float)
            return pd.Series(values(sample), sample.index, dtype=float)

        return lazily(self._columns(), series)

    def with_groups(self, groups: Any) -> "Partitions":
        """Return the same rows with other clusters."""
        frame, names = as_columns(self.frame, groups, "groups")
        return replace(self, frame=frame, later_groups=tuple(names))


def needs_all_rows(purpose: str) -> FormularegError:
    """Make the error for what cannot be done one partition at a time."""
    return FormularegError(
        f"{purpose} needs all rows in one place, so it is not available for Dask data. Use a frame "
        "in memory, such as frame.compute() or frame.sample(frac=0.01).compute()."
    )


def only(frame: Any, names: Iterable[str]) -> Any:
    """Select the named columns, so that Dask reads no others."""
    wanted = set(names)
    return frame[[label for label in dict.fromkeys(frame.columns) if str(label) in wanted]]


def as_columns(frame: Any, given: Any, option: str) -> tuple[Any, list[str]]:
    """Return an option as names of columns, adding to the frame any Dask Series that it holds."""
    from dask.base import tokenize

    names = []
    for one in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if is_dask(one) and one.ndim == 1:
            _check_pairing(frame, one, option)
            name = one.name if isinstance(one.name, str) else option
            while name in frame.columns and tokenize(frame[name]) != tokenize(one):
                name += "_"
            frame, one = frame.assign(**{name: one}), name
        if not isinstance(one, str):
            raise DataError(f"With Dask data, {option}= must be a column's name or a Dask Series.")
        if one not in (table := Dataset(frame._meta)):
            raise DataError(table.absent(one))
        names.append(one)
    return frame, names


def _check_pairing(frame: Any, series: Any, option: str) -> None:
    """Refuse a Series that Dask would pair with the rows by labels which may repeat."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    is_indexed = frame.known_divisions and series.known_divisions
    if not (is_indexed or are_co_aligned(frame.expr, series.expr)):
        raise DataError(
            f"{option}= must be computed from the same Dask frame, row by row, to be paired with "
            "its rows. Make it a column of the frame first, and pass its name."
        )


def lazily(frame: Any, series: Callable[[pd.DataFrame], "pd.Series[float]"]) -> "pd.Series[float]":
    """Return the Dask Series that a function makes of each partition, typed as it is used."""
    meta = pd.Series([], frame._meta.index, dtype=float)
    return cast("pd.Series[float]", frame.map_partitions(series, meta=meta))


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
