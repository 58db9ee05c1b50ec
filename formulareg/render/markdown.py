"""Summaries as GitHub-flavoured Markdown."""

import html
import re

from formulareg.render.grid import PAD, Grid, lay_out, pad_fractions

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


def document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title."""
    return "\n\n".join(filter(None, [_bold(title), *blocks]))


def facts(pairs: list[tuple[str, str]]) -> str:
    """Set names and values as a list."""
    return "\n".join(f"- {_paragraph(f'{name}: {value}')}" for name, value in pairs)


def notes(sentences: list[str]) -> str:
    """Set each note as a paragraph."""
    return "\n\n".join(f"Note: {_escape(note)}" for note in sentences)


def table(grid: Grid) -> str:
    """Set a pipe table, which has room for one header row and no footer rule."""
    header = [
        " / ".join(filter(None, levels)) for levels in zip(*grid.header(_escape), strict=True)
    ]
    if len(grid.column_names) > 1:
        header[len(grid.row_names) :] = [_escape(" / ".join(label)) for label in grid.column_labels]
    body, footer = grid.body(_escape, pad_fractions)
    lines = lay_out(body + footer, grid.alignments, "pipe", header)
    # A figure space is as wide as a digit, and unlike a plain one it can outlast rendering.
    return document(grid.title, ["\n".join(lines).replace(PAD, _FIGURE_SPACE)])


def _bold(text: str) -> str:
    return text and f"**{_escape(text.strip())}**"


def _paragraph(text: str) -> str:
    return _BLOCK_OPENING.sub(r"\1\\\2", _escape(text.strip()))


def _escape(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)
