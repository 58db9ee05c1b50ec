"""A table whose cells are written out, ready for any output format to lay out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from formulareg.render.formatting import Number

if TYPE_CHECKING:
    from tabulate import TableFormat

Row = list[str]

# tabulate strips spaces from cells, so padding travels as this private-use character.
# `format_label` lets no such character through, so it cannot come from a user's label.
PAD = "\ue000"


@dataclass(frozen=True)
class Grid:
    """Labels, with an entry for each level of their axis, and cells, by column."""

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
        """Say of each column, row labels included, whether it is set left or right."""
        return ["left"] * len(self.row_names) + [
            "right" if any(isinstance(cell, Number) for cell in column) else "left"
            for column in self.columns
        ]

    def header(self, escape: Callable[[str], str]) -> list[Row]:
        """Return a row for each level of the column labels, after the names of the axes."""
        labels = _without_repeats(self.column_labels)
        rows = []
        for level, name in enumerate(self.column_names):
            is_last = level == len(self.column_names) - 1
            corner = [row_name if is_last else "" for row_name in self.row_names]
            if corner:
                corner[-1] = " \\ ".join(filter(None, [corner[-1], name]))
            rows.append([escape(text) for text in corner + [label[level] for label in labels]])
        return rows

    def body(
        self, escape: Callable[[str], str], align: Callable[[list[Number]], list[str]]
    ) -> tuple[list[Row], list[Row]]:
        """Return the rows above and below the footer's rule.

        `align` is given the numbers of one column, and pads them to line up when set right.
        """
        rows = [list(map(escape, label)) for label in _without_repeats(self.row_labels)]
        for column in self.columns:
            aligned = iter(align([cell for cell in column if isinstance(cell, Number)]))
            for row, cell in zip(rows, column, strict=True):
                row.append(next(aligned) if isinstance(cell, Number) else escape(cell))
        rule = len(rows) - self.footer_rows
        return rows[:rule], rows[rule:]

    def column_widths(self) -> list[int]:
        """Count the characters across each column of cells, with its heading."""
        widths = []
        for label, column in zip(self.column_labels, self.columns, strict=True):
            numbers = pad_fractions([cell for cell in column if isinstance(cell, Number)])
            widths.append(max(map(len, [*label, *column, *numbers])))
        return widths

    def cells_width(self) -> int:
        """Count the characters across all the columns of cells, with the gap before each."""
        return sum(width + 2 for width in self.column_widths())

    def label_widths(self) -> list[int]:
        """Count the characters across each level of row labels, with its heading."""
        rows = [*self.header(str), *self.row_labels]
        return [max(len(row[level]) for row in rows) for level in range(len(self.row_names))]

    def split_columns(self, room: int) -> Iterator[Self]:
        """Yield grids with the same rows, whose cells take at most `room` characters across."""
        start, used = 0, 0
        for position, width in enumerate(self.column_widths()):
            if used + width + 2 > room and position > start:
                yield self._with_columns(slice(start, position))
                start, used = position, 0
            used += width + 2
        yield self._with_columns(slice(start, None))

    def split_rows(self, most: int) -> Iterator[Self]:
        """Yield grids of at most `most` rows; the last has the footer too."""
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


def pad_fractions(numbers: list[Number]) -> list[str]:
    """Pad numbers on the right, so that in a fixed-width font their decimal points line up."""
    halves = [number.halves() for number in numbers]
    longest = max((len(fraction) for _, fraction in halves), default=0)
    return [whole + fraction.ljust(longest, PAD) for whole, fraction in halves]


def lay_out(
    rows: Sequence[Row],
    alignments: Sequence[str],
    style: "str | TableFormat",
    header: Sequence[str] = (),
) -> list[str]:
    """Have tabulate set finished cells, never reading one as a number, and return the lines."""
    from tabulate import tabulate

    return tabulate(
        rows,
        headers=header,
        tablefmt=style,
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
