"""One table model, and the text, HTML, LaTeX and Markdown made from it."""

from formulareg.render.formatting import (
    Number,
    format_label,
    format_name,
    format_number,
    format_pvalue,
)
from formulareg.render.frames import ResultFrame, result_frame
from formulareg.render.summary import Displayable, Summary
from formulareg.render.table import Table

__all__ = [
    "Displayable",
    "Number",
    "ResultFrame",
    "Summary",
    "Table",
    "format_label",
    "format_name",
    "format_number",
    "format_pvalue",
    "result_frame",
]
