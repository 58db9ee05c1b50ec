"""The table model: a labelled frame, and the same table with its cells formatted as text."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import pandas as pd

from formulareg.errors import plural
from formulareg.render.formatting import (
    CentredNumber,
    Number,
    format_cell,
    format_label,
    format_pvalue,
)

Row = list[str]

# tabulate strips spaces from cells, so padding travels as this private-use character.
# `format_label` lets no such character through, so it cannot come from a user's label.
PAD = "\ue000"
# On screen, a table past the first size is cut to the second.
_MOST_ROWS, _HEAD_ROWS = 60, 30
_MOST_COLUMNS, _HEAD_COLUMNS = 20, 10
_LEAST_SAVING = 3  # in characters, for which a column's decimal points may go out of line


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

    def plain(self) -> pd.DataFrame:
        """Return a copy of the frame, with ordinary strings, and blanks among them as ``""``."""
        columns = {}
        for position, (_, column) in enumerate(self.frame.items()):
            cells = [str(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
            if any(isinstance(cell, str) for cell in cells):
                cells = ["" if cell is None else cell for cell in cells]
            columns[position] = cells
        frame = pd.DataFrame(columns, self.frame.index.copy())
        return frame.set_axis(self.frame.columns.copy(), axis=1)

    def formatted(self, *, whole: bool) -> "FormattedTable":
        """Format the cells: all of them, or as many as suit a screen."""
        n_rows, n_columns = len(self.frame) - self.footer_rows, self.frame.shape[1]
        rows = n_rows if whole or n_rows <= _MOST_ROWS else _HEAD_ROWS
        columns = n_columns if whole or n_columns <= _MOST_COLUMNS else _HEAD_COLUMNS
        shown = self.frame
        if rows < n_rows or columns < n_columns:
            shown = shown.iloc[[*range(rows), *range(n_rows, len(self.frame))], :columns]
        return FormattedTable(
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


@dataclass(frozen=True)
class FormattedTable:
    """A table as strings, ready for any output format. A label has a string for each level."""

    title: str
    row_names: tuple[str, ...]
    column_names: tuple[str, ...]
    row_labels: list[tuple[str, ...]]
    column_labels: list[tuple[str, ...]]
    columns: list[list[str]]
    footer_rows: int
    remark: str

    @property
    def alignments(self) -> list[str]:
        """Say of each column, row labels included, whether it is set left or centred."""
        return ["left"] * len(self.row_names) + [
            "center" if any(isinstance(cell, Number) for cell in column) else "left"
            for column in self.columns
        ]

    def header(self, escape: Callable[[str], str]) -> list[Row]:
        """Return a row for each level of the column labels, after the names of the axes."""
        rows = []
        for level, name in enumerate(self.column_names):
            is_last = level == len(self.column_names) - 1
            corner = [row_name if is_last else "" for row_name in self.row_names]
            if corner:
                corner[-1] = " \\ ".join(filter(None, [corner[-1], name]))
            headings = [label[level] for label in self.column_labels]
            rows.append([escape(text) for text in corner + headings])
        return rows

    def body(
        self, escape: Callable[[str], str], align: Callable[[list[Number]], list[str]]
    ) -> tuple[list[Row], list[Row]]:
        """Return the rows above and below the footer's rule.

        `align` pads the numbers of one column to one width, with their decimal points in line.
        """
        rows = [list(map(escape, label)) for label in _without_repeats(self.row_labels)]
        for column in self.columns:
            aligned = iter(align(_aligned_numbers(column)))
            for row, cell in zip(rows, column, strict=True):
                if isinstance(cell, CentredNumber):
                    row += align([cell])
                else:
                    row.append(next(aligned) if isinstance(cell, Number) else escape(cell))
        rule = len(rows) - self.footer_rows
        return rows[:rule], rows[rule:]

    def column_widths(self) -> list[int]:
        """Count the characters across each column of cells, with its heading."""
        widths = []
        for label, column in zip(self.column_labels, self.columns, strict=True):
            numbers = pad_numbers(_aligned_numbers(column))
            widths.append(max(map(len, [*label, *column, *numbers])))
        return widths

    def cells_width(self) -> int:
        """Count the characters across all the columns of cells, with the gap before each."""
        return sum(width + 2 for width in self.column_widths())

    def label_widths(self) -> list[int]:
        """Count the characters across each level of row labels, with its heading."""
        rows = [*self.header(str), *self.row_labels]
        return [max(len(row[level]) for row in rows) for level in range(len(self.row_names))]

    def narrowed(self, width: int) -> Self:
        """If the table exceeds `width`, set flush right the columns whose numbers range widely."""
        if self.width <= width:
            return self
        columns = []
        for column in self.columns:
            numbers = _aligned_numbers(column)
            if numbers and len(pad_numbers(numbers)[0]) >= max(map(len, numbers)) + _LEAST_SAVING:
                column = [_FlushRight(c) if type(c) is Number else c for c in column]
            columns.append(column)
        return replace(self, columns=columns)

    @cached_property
    def width(self) -> int:
        """The characters across the whole table, with two between its columns."""
        return sum(width + 2 for width in self.label_widths()) + self.cells_width() - 2

    def split_columns(self, room: int) -> Iterator[Self]:
        """Yield tables with the same rows, whose cells take at most `room` characters across."""
        start, used = 0, 0
        for position, width in enumerate(self.column_widths()):
            if used + width + 2 > room and position > start:
                yield self._with_columns(slice(start, position))
                start, used = position, 0
            used += width + 2
        yield self._with_columns(slice(start, None))

    def split_rows(self, most: int) -> Iterator[Self]:
        """Yield tables of at most `most` rows; the last has the footer too."""
        starts = range(0, max(len(self.row_labels) - self.footer_rows, 1), most)
        for start in starts:
            is_last = start == starts[-1]
            rows = slice(start, None if is_last else start + most)
            yield replace(
                self,
                row_labels=self.row_labels[rows],
                columns=[column[rows] for column in self.columns],
                footer_rows=self.footer_rows if is_last else 0,
            )

    def _with_columns(self, columns: slice) -> Self:
        return replace(
            self, column_labels=self.column_labels[columns], columns=self.columns[columns]
        )


class _FlushRight(Number):
    """A number that is aligned on its last character."""

    __slots__ = ()

    def halves(self) -> tuple[str, str]:
        return str(self), ""


def _aligned_numbers(column: list[str]) -> list[Number]:
    return [c for c in column if isinstance(c, Number) and not isinstance(c, CentredNumber)]


def pad_numbers(numbers: list[Number]) -> list[str]:
    """Pad numbers to one width, so that in a fixed-width font their decimal points line up."""
    halves = [number.halves() for number in numbers]
    left, right = (max(map(len, side)) for side in zip(("", ""), *halves, strict=True))
    return [whole.rjust(left, PAD) + fraction.ljust(right, PAD) for whole, fraction in halves]


def lay_out(
    rows: Sequence[Row],
    alignments: Sequence[str],
    style: str | tuple[str, str, str] | Callable[..., str],
    header: Sequence[str] = (),
) -> list[str]:
    """Have tabulate align formatted cells, never reading one as a number, and return the lines.

    The `style` is the name of one of tabulate's; or what comes before, between and after the cells
    of a row; or a function that writes a row.
    """
    from tabulate import DataRow, TableFormat, tabulate

    if isinstance(style, str):
        table_format: str | TableFormat = style
    else:
        row = DataRow(*style) if isinstance(style, tuple) else style
        table_format = TableFormat(None, None, None, None, row, row, 0, None)
    return tabulate(
        rows,
        headers=header,
        tablefmt=table_format,
        disable_numparse=bool(rows),
        colalign=alignments if rows else None,
    ).split("\n")


def _without_repeats(labels: list[tuple[str, ...]]) -> list[Row]:
    """Blank the outer levels that a label shares with the one before it."""
    return [
        [
            "" if depth < len(label) and label[:depth] == previous[:depth] else text
            for depth, text in enumerate(label, start=1)
        ]
        for previous, label in pairwise([(), *labels])
    ]


def _level_names(axis: pd.Index) -> tuple[str, ...]:
    return tuple("" if name is None else format_label(name) for name in axis.names)


def _labels(axis: pd.Index) -> list[tuple[str, ...]]:
    # An index would widen a float32 0.1 to 0.10000000149; its array does not.
    levels = (axis.get_level_values(level).array for level in range(axis.nlevels))
    return list(zip(*(map(format_label, level) for level in levels), strict=True))
