"""Summaries as plain text, within 80 columns."""

import textwrap

from formulareg.render.table import PAD, FormattedTable, Row, lay_out, pad_fractions

_WIDTH = 80
# Columns move to a further block only when they would leave the row labels less than this.
_LEAST_LABEL_WIDTH = 12


def format_document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title."""
    heading = _wrap(title)
    underline = "=" * max(map(len, heading.split("\n")))
    return (f"{heading}\n{underline}\n" if title else "") + "\n\n".join(blocks)


def format_facts(pairs: list[tuple[str, str]]) -> str:
    """Lay out names and values in two columns."""
    width = max(len(name) for name, _ in pairs) + 2
    return "\n".join(_wrap(value, prefix=name.ljust(width)) for name, value in pairs)


def format_notes(sentences: list[str]) -> str:
    """Lay out each note as a hanging paragraph."""
    return "\n".join(_wrap(note, prefix="Note: ") for note in sentences)


def format_table(table: FormattedTable) -> str:
    """Lay out a table, in several blocks of columns if it is too wide for one."""
    *outer, inner = table.label_widths() or [0]
    labels = sum(width + 2 for width in outer)
    if labels + min(inner, _LEAST_LABEL_WIDTH) + table.cells_width() <= _WIDTH:
        blocks = [table]
    else:
        blocks = list(table.split_columns(max(_WIDTH - labels - inner, _WIDTH // 2)))
    body = "\n\n".join(_block(block, _WIDTH - labels - block.cells_width()) for block in blocks)
    return "\n".join(filter(None, [_wrap(table.title), body, _wrap(table.remark)]))


def _block(table: FormattedTable, label_room: int) -> str:
    sections = [table.header(str), *table.body(str, pad_fractions)]
    rows = [row for section in sections for row in section]
    long_labels = [_take_long_label(row, len(table.row_names), label_room) for row in rows]
    lines = lay_out(rows, table.alignments, "plain")
    rule = "-" * max(map(len, lines))
    set_rows = iter(
        long_label + line.replace(PAD, " ").rstrip()
        for long_label, line in zip(long_labels, lines, strict=False)
    )
    parts = ["\n".join(next(set_rows, "") for _ in section) for section in sections if section]
    return f"\n{rule}\n".join(parts) + f"\n{rule}"


def _take_long_label(row: Row, levels: int, room: int) -> str:
    """Move labels that would push the row past the margin to a line of their own, uncut."""
    if not levels or len(row[levels - 1]) <= max(room, _LEAST_LABEL_WIDTH):
        return ""
    long_label = "  ".join(filter(None, row[:levels]))
    row[:levels] = [""] * levels
    return long_label + "\n"


def _wrap(text: str, prefix: str = "") -> str:
    wrapped = textwrap.fill(
        text,
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped or prefix.rstrip()
