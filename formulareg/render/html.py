"""Summaries as HTML.

Every style is inline, so none can reach the page around it, and no colour is set, so the text
takes the theme's own.
"""

import html
from collections.abc import Sequence

from formulareg.render.formatting import Number
from formulareg.render.table import FormattedTable, Row, lay_out

_TABLE = "border-collapse:collapse;border:none;margin:0;width:auto;color:inherit;font-size:inherit"
_BOX = "display:inline-block;box-sizing:border-box;text-align:right"
_RULE = "border-bottom:1px solid"
# The usual widths of these marks in sans-serif fonts, as a share of a digit's.
_NARROW = {".": 0.5, "-": 0.6, ")": 0.6, "*": 0.75}


def format_document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title, in an element that MathJax 2 and 3 leave alone."""
    heading = [_line(title, "font-weight:bold;font-size:1.1em")] if title else []
    spaced = [f'<div style="margin:0.7em 0;overflow-x:auto">\n{block}\n</div>' for block in blocks]
    opening = (
        '<div class="formulareg tex2jax_ignore mathjax_ignore" '
        'style="font-variant-numeric:tabular-nums;line-height:1.4;text-align:left">'
    )
    return "\n".join([opening, *heading, *spaced, "</div>"])


def format_facts(pairs: list[tuple[str, str]]) -> str:
    """Lay out names and values in two columns."""
    cell = "border:none;text-align:left;vertical-align:top;padding:0.05em 1.2em 0.05em 0"
    rows = [
        f'<tr style="background:none"><th scope="row" style="{cell};font-weight:normal;'
        f'opacity:0.75">{_escape(name)}</th><td style="{cell}">{_escape(value)}</td></tr>'
        for name, value in pairs
    ]
    return "\n".join([f'<table style="{_TABLE}">', *rows, "</table>"])


def format_notes(sentences: list[str]) -> str:
    """Lay out each note as a paragraph."""
    return "\n".join(_line(f"Note: {note}", "max-width:48em;margin:0.2em 0") for note in sentences)


def format_table(table: FormattedTable) -> str:
    """Lay out a table with a rule above, and below each of its sections."""
    body, footer = table.body(_escape, _align)
    sections = {"thead": table.header(_escape), "tbody": body, "tfoot": footer}
    return "\n".join(
        [
            *([_line(table.title, "font-weight:bold;margin-bottom:0.3em")] if table.title else []),
            f'<table style="{_TABLE};border-top:1px solid;white-space:nowrap">',
            *(_section(tag, rows, table) for tag, rows in sections.items() if rows),
            "</table>",
            *([_line(table.remark, "opacity:0.75;margin-top:0.3em")] if table.remark else []),
        ]
    )


def _section(section: str, rows: list[Row], table: FormattedTable) -> str:
    def row(cells: Sequence[object], _widths: Sequence[int], alignments: Sequence[str]) -> str:
        elements = []
        for position, (cell, alignment) in enumerate(zip(cells, alignments, strict=True)):
            style = f"border:none;padding:0.25em 0.7em;text-align:{alignment}"
            if section == "thead":
                tag, attributes = "th", f'scope="col" style="{style}"'
            elif position < len(table.row_names):
                tag, attributes = "th", f'scope="row" style="{style};font-weight:normal"'
            else:
                tag, attributes = "td", f'style="{style}"'
            elements.append(f"<{tag} {attributes}>{str(cell).strip()}</{tag}>")
        return f"<tr>{''.join(elements)}</tr>"

    lines = lay_out(rows, table.alignments, row)
    return "\n".join([f'<{section} style="{_RULE}">', *lines, f"</{section}>"])


def _align(numbers: list[Number]) -> list[str]:
    """Set numbers in boxes of one width, padded on the right until their decimal points line up.

    Padding, unlike a box around the fraction, leaves each number whole for search and copy.
    """
    halves = [number.halves() for number in numbers]
    fractions = [sum(_NARROW.get(mark, 1.0) for mark in fraction) for _, fraction in halves]
    right, left = max(fractions, default=0), max((len(whole) for whole, _ in halves), default=0)
    box = f"{_BOX};min-width:{left + right:.3g}ch"
    return [
        f'<span style="{box};padding-right:{right - fraction:.3g}ch">{_escape(number)}</span>'
        for number, fraction in zip(numbers, fractions, strict=True)
    ]


def _line(text: str, style: str) -> str:
    return f'<div style="{style}">{_escape(text)}</div>'


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
