"""The table model: a labelled frame, and how its numbers are to be written."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass

import pandas as pd

from formulareg.errors import plural
from formulareg.render.formatting import format_cell, format_label, format_pvalue
from formulareg.render.grid import Grid

# On screen, a table past the first size is cut to the second.
_MOST_ROWS, _HEAD_ROWS = 60, 30
_MOST_COLUMNS, _HEAD_COLUMNS = 20, 10


@dataclass(frozen=True, eq=False)
class Table:
    """One table of a `Summary`.

    Parameters
    ----------
    frame : DataFrame
        Either axis may have several levels, names and repeated labels. Integers are written in
        full, floats to significant digits and None as a blank; a `Number` is aligned like them,
        and any other string stays text.
    title : str
        Shown above the table.
    digits : int
        Significant digits of floats.
    decimals : int or mapping, optional
        A fixed number of decimal places instead, for all columns or by column label.
    pvalues : collection
        Labels of the columns that hold p-values.
    footer_rows : int
        How many of the last rows stand below a rule. They are shown even when the table is cut.
    index : bool
        Whether to show the row labels.
    source : str
        Where the reader of a cut table finds it as a frame, such as ``"tidy()"``.
    """

    frame: pd.DataFrame
    _: KW_ONLY
    title: str = ""
    digits: int = 4
    decimals: int | Mapping[str, int] | None = None
    pvalues: Collection[Hashable] = ()
    footer_rows: int = 0
    index: bool = True
    source: str = ""

    def grid(self, *, whole: bool) -> Grid:
        """Write out the cells: all of them, or as many as suit a screen."""
        n_rows, n_columns = len(self.frame) - self.footer_rows, self.frame.shape[1]
        rows = n_rows if whole or n_rows <= _MOST_ROWS else _HEAD_ROWS
        columns = n_columns if whole or n_columns <= _MOST_COLUMNS else _HEAD_COLUMNS
        shown = self.frame.iloc[[*range(rows), *range(n_rows, len(self.frame))], :columns]
        return Grid(
            title=format_label(self.title),
            row_names=_level_names(shown.index) if self.index else (),
            column_names=_level_names(shown.columns),
            row_labels=_labels(shown.index) if self.index else [()] * len(shown),
            column_labels=_labels(shown.columns),
            columns=[self._cells(label, column) for label, column in shown.items()],
            footer_rows=self.footer_rows,
            remark=self._remark(n_rows - rows, n_columns - columns),
        )

    def _cells(self, label: Hashable, column: pd.Series) -> list[str]:
        decimals = self.decimals
        if isinstance(decimals, Mapping):
            decimals = decimals.get(str(label))
        return [
            format_pvalue(value)
            if isinstance(value, float) and label in self.pvalues
            else format_cell(value, digits=self.digits, decimals=decimals)
            for value in column.tolist()
        ]

    def _remark(self, hidden_rows: int, hidden_columns: int) -> str:
        counts = {"more row": hidden_rows, "more column": hidden_columns}
        hidden = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
        source = f"{self.source} or " if self.source else ""
        return hidden and f"... {hidden}: see {source}the summary's to_text() or to_html()."


def _level_names(axis: pd.Index) -> tuple[str, ...]:
    return tuple("" if name is None else format_label(name) for name in axis.names)


def _labels(axis: pd.Index) -> list[tuple[str, ...]]:
    # An index would widen a float32 0.1 to 0.10000000149; its array does not.
    levels = (axis.get_level_values(level).array for level in range(axis.nlevels))
    return list(zip(*(map(format_label, level) for level in levels), strict=True))
