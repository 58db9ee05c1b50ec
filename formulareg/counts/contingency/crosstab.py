"""A two-way table of counts, and what every test of one reports."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.counts.labels import axis_names
from formulareg.counts.pvalues.choice import PValue
from formulareg.counts.result import CountResult
from formulareg.errors import DataError, listing, plural
from formulareg.linalg.arrays import Ints, Mask
from formulareg.render import Table, format_label


@dataclass(frozen=True, eq=False)
class Crosstab:
    """Counts, their labels, and notes on how they were read."""

    counts: Ints
    rows: pd.Index
    columns: pd.Index
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, str]:
        """What the rows and the columns stand for, or else "row" and "column"."""
        rows, columns = (
            ", ".join(map(format_label, axis_names(x))) for x in (self.rows, self.columns)
        )
        return rows or "row", columns or "column"

    @property
    def independence(self) -> str:
        """The hypothesis of independence, in words."""
        return f"{' and '.join(self.names)} are independent"

    def describe(self, axis: int, position: int) -> str:
        """Name a row or column as a reader would: ``smoker = yes``, ``yes`` or ``row 0``."""
        labels = self.columns if axis else self.rows
        label = format_label(labels[position])
        if labels.name is not None:
            return f"{self.names[axis]} = {label}"
        return f"{self.names[axis]} {label}" if isinstance(labels, pd.RangeIndex) else label

    def noting(self, *notes: str) -> Self:
        """Return a copy with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def frame(self, cells: NDArray[np.generic]) -> pd.DataFrame:
        """Label an array of this table's shape."""
        return pd.DataFrame(cells, self.rows.copy(), self.columns.copy(), copy=True)

    def select(self, rows: Mask, columns: Mask) -> Self:
        """Keep some rows and columns."""
        if rows.all() and columns.all():  # indexing would turn a RangeIndex into labels
            return self
        return self.take(rows, columns)

    def take(self, rows: Ints | Mask | slice, columns: Ints | Mask | slice) -> Self:
        """Pick or reorder the rows and the columns."""
        counts = self.counts[rows][:, columns]
        return replace(self, counts=counts, rows=self.rows[rows], columns=self.columns[columns])

    def nonempty(self) -> tuple[Mask, Mask]:
        """Mark the rows and the columns that have counts."""
        return self.counts.sum(axis=1) > 0, self.counts.sum(axis=0) > 0

    def without_empty(self) -> Self:
        """Drop and name the rows and columns of zeros; refuse if too few remain to compare."""
        rows, columns = self.nonempty()
        notes = self.notes
        for noun, labels, nonempty in ("row", self.rows, rows), ("column", self.columns, columns):
            if (remaining := int(np.count_nonzero(nonempty))) < 2:
                raise DataError(
                    f"The table has {plural(remaining, noun)} with counts, and a comparison needs "
                    "two. To test one set of counts against expected shares, use chisq_gof."
                )
            if remaining < len(nonempty):
                empty = plural(len(nonempty) - remaining, f"empty {noun}")
                notes += (f"Dropped {empty}: {listing(labels[~nonempty])}.",)
        return replace(self.select(rows, columns), notes=notes)

    def require_two_by_two(self, purpose: str) -> None:
        """Refuse any table but a 2 × 2."""
        if self.counts.shape != (2, 2):
            raise DataError(
                f"{purpose} needs a 2 × 2 table; this one is {len(self.rows)} × "
                f"{len(self.columns)}. Pick two rows and two columns with .loc, or merge levels."
            )


class TableResult(CountResult):
    """The result of a test on a two-way table.

    Attributes
    ----------
    observed : DataFrame
        The counts that were tested.
    n : int
        Their sum.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.fisher_exact([[20, 10], [11, 19]]).n
    60
    """

    def __init__(
        self,
        table: Crosstab,
        name: str,
        symbol: str,
        statistic: float,
        df: int,
        pvalue: PValue,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(name, symbol, statistic, df, pvalue, (*table.notes, *notes))
        self._table = table
        self.n = round(table.counts.sum().item())

    @property
    def observed(self) -> pd.DataFrame:
        """The counts that were tested."""
        return self._table.frame(self._table.counts)

    def _observed_table(self, title: str = "Observed") -> Table:
        return Table(self.observed, title=title, source="observed")
