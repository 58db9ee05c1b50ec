"""Summaries as LaTeX that needs only the booktabs package."""

import re
from collections import Counter

from formulareg.render.formatting import Number
from formulareg.render.grid import Grid, Row, lay_out
from formulareg.render.latex_text import escape

# A tabular cannot break, so one that would run off an ordinary page is set in pieces.
_PAGE_ROWS = 40
_PAGE_CHARACTERS = 90
# Columns move to a further piece only when they would leave the row labels less than this.
_LEAST_LABEL_WIDTH = 12
# Past this many characters across, a table needs small type to keep within the margins.
_FULL_SIZE_CHARACTERS = 68
_FACT_CHARACTERS, _RAGGED = 40, r"\rightskip=0pt plus 1fil\relax "
_GAP = "\n\\par\\medskip\n"


def document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title. The result can stand in running text or in a float."""
    body = (_heading("textbf", title) + _GAP.join(blocks)).rstrip()
    return f"% Needs \\usepackage{{booktabs}}\n\\begin{{flushleft}}\n{body}\n\\end{{flushleft}}"


def facts(pairs: list[tuple[str, str]]) -> str:
    """Set names and values in two columns, the values wrapped."""
    # A formula has few places to break, and would be stretched to fill its lines.
    cells = [
        [escape(name), (_RAGGED if len(value) > _FACT_CHARACTERS else "") + escape(value)]
        for name, value in pairs
    ]
    rows = _rows(cells, ["left", "left"])
    return "\n".join([r"\begin{tabular}{@{}lp{0.65\linewidth}@{}}", *rows, r"\end{tabular}"])


def notes(sentences: list[str]) -> str:
    """Set each note as a paragraph in small type."""
    return "\n".join(rf"{{\footnotesize Note: {escape(note)}\par}}" for note in sentences)


def table(grid: Grid) -> str:
    """Set a table with booktabs rules."""
    label_room = _PAGE_CHARACTERS - grid.cells_width()
    if len(grid.row_names) == 1 and label_room >= _LEAST_LABEL_WIDTH:
        overhangs = sum(len(label) > label_room for (label,) in grid.row_labels)
        rows = max(_PAGE_ROWS - overhangs, _PAGE_ROWS // 2)
        pieces = [_tabular(piece, label_room) for piece in grid.split_rows(rows)]
    else:
        room = max(_PAGE_CHARACTERS - sum(grid.label_widths()), _PAGE_CHARACTERS // 2)
        pieces = [
            _tabular(piece)
            for columns in grid.split_columns(room)
            for piece in columns.split_rows(_PAGE_ROWS)
        ]
    body = _GAP.join(pieces)
    if sum(grid.label_widths()) + grid.cells_width() > _FULL_SIZE_CHARACTERS:
        body = f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{3pt}}\n{body}\\par}}"
    return _heading("textit", grid.title) + body


def _heading(font: str, title: str) -> str:
    return title and f"\\{font}{{{escape(title)}}}\\par\\nopagebreak\\smallskip\n"


def _tabular(grid: Grid, label_room: int | None = None) -> str:
    """Set one piece. A row label longer than `label_room` takes a line of its own, uncut."""
    main, footer = grid.body(escape, _align)
    if label_room is not None:
        for row, (label,) in zip(main + footer, grid.row_labels, strict=True):
            if len(label) > label_room:
                row[0] = rf"\rlap{{{row[0]}}} \\"
    sections = [grid.header(escape), main, footer]
    body = "\n\\midrule\n".join(
        "\n".join(_rows(rows, grid.alignments)) for rows in sections if rows
    )
    columns = "".join(alignment[0] for alignment in grid.alignments)
    return f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\n\\bottomrule\n\\end{{tabular}}"


def _rows(rows: list[Row], alignments: list[str]) -> list[str]:
    from tabulate import DataRow, TableFormat

    row = DataRow("", " & ", r" \\")
    return lay_out(rows, alignments, TableFormat(None, None, None, None, row, row, 0, None))


def _align(numbers: list[Number]) -> list[str]:
    """Follow each number with the blank of whatever characters the others have past the point."""
    fractions = [Counter(re.sub(r"\d", "0", number.halves()[1])) for number in numbers]
    widest: Counter[str] = Counter()
    for fraction in fractions:
        widest |= fraction
    blanks = ["".join((widest - fraction).elements()) for fraction in fractions]
    return [
        _number(number) + (blank and rf"\phantom{{{_number(blank)}}}")
        for number, blank in zip(numbers, blanks, strict=True)
    ]


def _number(text: str) -> str:
    return escape(text.replace("-", "−"))
