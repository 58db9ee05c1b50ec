"""Summaries as GitHub-flavoured Markdown."""

import html
import re

from formulareg.render.formatting import Number
from formulareg.render.table import PAD, FormattedTable, lay_out, pad_numbers

# Only what could be read as markup is escaped, so that `C(a)[T.b]` and `log_wage` stay legible.
_MARKUP = re.compile(
    r"""
    [\\`*|$~^{@#]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore, unless inside a word
    | \](?=[(\[])                   # the middle of a link
    | :(?=//) | (?<=www)\.          # an address that would turn into one
    """,
    re.VERBOSE,
)
_BLOCK_OPENING = re.compile(r"^(\d*)([-+\[]|(?<=\d)[.)](?= ))")
_FIGURE_SPACE = "\u2007"


def format_document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title."""
    return "\n\n".join(filter(None, [_bold(title), *blocks]))


def format_facts(pairs: list[tuple[str, str]]) -> str:
    """Lay out names and values as a list."""
    return "\n".join(f"- {_paragraph(f'{name}: {value}')}" for name, value in pairs)


def format_notes(sentences: list[str]) -> str:
    """Lay out each note as a paragraph."""
    return "\n\n".join(f"Note: {_escape(note)}" for note in sentences)


def format_table(table: FormattedTable) -> str:
    """Lay out a pipe table, which has room for one header row and no footer rule."""
    header = [
        " / ".join(filter(None, levels)) for levels in zip(*table.header(_escape), strict=True)
    ]
    if len(table.column_names) > 1:
        header[len(table.row_names) :] = [
            _escape(" / ".join(label)) for label in table.column_labels
        ]
    body, footer = table.body(_escape, _align)
    alignments = [alignment.replace("center", "right") for alignment in table.alignments]
    lines = lay_out(body + footer, alignments, "pipe", header)
    # A figure space is as wide as a digit, and unlike a plain one it can outlast rendering.
    return format_document(table.title, ["\n".join(lines).replace(PAD, _FIGURE_SPACE)])


def _align(numbers: list[Number]) -> list[str]:
    return [number.lstrip(PAD) for number in pad_numbers(numbers)]


def _bold(text: str) -> str:
    return text and f"**{_escape(text.strip())}**"


def _paragraph(text: str) -> str:
    return _BLOCK_OPENING.sub(r"\1\\\2", _escape(text.strip()))


def _escape(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)
