"""Summaries as plain text, within 80 columns wherever their tables allow."""

import textwrap

from formulareg.render.table import PAD, FormattedTable, lay_out, pad_numbers

_WIDTH = 80
_MOST_UNSPLIT_COLUMNS = 10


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
    """Lay out a table with each row on one line. Only one of many columns is set in blocks."""
    if len(table.columns) > _MOST_UNSPLIT_COLUMNS:
        room = _WIDTH - (table.width - table.cells_width())
        blocks = list(table.split_columns(max(room, _WIDTH // 2)))
    else:
        blocks = [table.narrowed(_WIDTH)]
    body = "\n\n".join(map(_block, blocks))
    return "\n".join(filter(None, [_wrap(table.title), body, _wrap(table.remark)]))


def _block(table: FormattedTable) -> str:
    # The columns close up, if that is enough to keep a terminal from breaking the lines.
    is_tight = _WIDTH < table.width < _WIDTH + len(table.alignments)
    sections = [table.header(str), *table.body(str, pad_numbers)]
    rows = [row for section in sections for row in section]
    lines = lay_out(rows, table.alignments, ("", " " if is_tight else "  ", ""))
    rule = "-" * max(map(len, lines))
    set_rows = (line.replace(PAD, " ").rstrip() for line in lines)
    parts = ["\n".join(next(set_rows, "") for _ in section) for section in sections if section]
    return f"\n{rule}\n".join(parts) + f"\n{rule}"


def _wrap(text: str, prefix: str = "") -> str:
    if len(prefix + text) <= _WIDTH and text.isprintable() and text == text.strip():
        return (prefix + text).rstrip()
    wrapped = textwrap.fill(
        text,
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped or prefix.rstrip()
