"""Summaries as plain text, within 80 columns."""

import textwrap

from formulareg.render.grid import PAD, Grid, Row, lay_out, pad_fractions

_WIDTH = 80
# Columns move to a further block only when they would leave the row labels less than this.
_LEAST_LABEL_WIDTH = 12


def document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title."""
    heading = _wrap(title)
    underline = "=" * max(map(len, heading.split("\n")))
    return (f"{heading}\n{underline}\n" if title else "") + "\n\n".join(blocks)


def facts(pairs: list[tuple[str, str]]) -> str:
    """Set names and values in two columns."""
    width = max(len(name) for name, _ in pairs) + 2
    return "\n".join(_wrap(value, lead=name.ljust(width)) for name, value in pairs)


def notes(sentences: list[str]) -> str:
    """Set each note as a hanging paragraph."""
    return "\n".join(_wrap(note, lead="Note: ") for note in sentences)


def table(grid: Grid) -> str:
    """Set a table, in several blocks of columns if it is too wide for one."""
    *outer, inner = grid.label_widths() or [0]
    labels = sum(width + 2 for width in outer)
    if labels + min(inner, _LEAST_LABEL_WIDTH) + grid.cells_width() <= _WIDTH:
        blocks = [grid]
    else:
        blocks = list(grid.split_columns(max(_WIDTH - labels - inner, _WIDTH // 2)))
    body = "\n\n".join(_block(block, _WIDTH - labels - block.cells_width()) for block in blocks)
    return "\n".join(filter(None, [_wrap(grid.title), body, _wrap(grid.remark)]))


def _block(grid: Grid, label_room: int) -> str:
    sections = [grid.header(str), *grid.body(str, pad_fractions)]
    rows = [row for section in sections for row in section]
    overhangs = [_take_overhang(row, len(grid.row_names), label_room) for row in rows]
    lines = lay_out(rows, grid.alignments, "plain")
    rule = "-" * max(map(len, lines))
    set_rows = iter(
        overhang + line.replace(PAD, " ").rstrip()
        for overhang, line in zip(overhangs, lines, strict=False)
    )
    parts = ["\n".join(next(set_rows, "") for _ in section) for section in sections if section]
    return f"\n{rule}\n".join(parts) + f"\n{rule}"


def _take_overhang(row: Row, levels: int, room: int) -> str:
    """Move labels that would push the row past the margin to a line of their own, uncut."""
    if not levels or len(row[levels - 1]) <= max(room, _LEAST_LABEL_WIDTH):
        return ""
    overhang = "  ".join(filter(None, row[:levels]))
    row[:levels] = [""] * levels
    return overhang + "\n"


def _wrap(text: str, lead: str = "") -> str:
    wrapped = textwrap.fill(
        text,
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped or lead.rstrip()
