"""A fit's equation, written above its curve."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

from formulareg.errors import FormularegError
from formulareg.fitting.fit import Fit
from formulareg.inference.equation.written import equation
from formulareg.render.axes import AS_TYPED
from formulareg.render.legend import clear_top

_MOST_LINES = 8
_CHARACTER, _LINE = 0.6, 1.4  # their width and height, in font sizes
_MARGIN = 6  # in points
_ID = "equation"


def equation_lines(ax: Axes, fit: Fit) -> list[str]:
    """Break the equation into lines that fit the axes, or refuse one that is too long."""
    size = FontProperties(size="small").get_size_in_points()
    width = ax.bbox.width * 72 / ax.figure.dpi
    characters = max(int((width - 2 * _MARGIN) / (_CHARACTER * size)), 20)
    lines = [
        piece
        for line in equation(fit).to_text(characters).splitlines()
        for piece in textwrap.wrap(line, characters, subsequent_indent="    ")
    ]
    if len(lines) > _MOST_LINES:
        raise FormularegError(
            f"The equation takes {len(lines):,} lines, and a plot has room for {_MOST_LINES}. "
            "Leave out equation=True, and print equation() instead."
        )
    return lines


def write_equation(ax: Axes, lines: list[str], color: str) -> None:
    """Write the equation at the top left, under any earlier ones, and make room for it."""
    size = FontProperties(size="small").get_size_in_points()
    height = ax.bbox.height * 72 / ax.figure.dpi
    above = sum(text.get_text().count("\n") + 1 for text in ax.texts if text.get_gid() == _ID)
    ax.annotate(
        "\n".join(lines),
        (0, 1),
        xytext=(_MARGIN, -_MARGIN - above * _LINE * size),
        xycoords="axes fraction",
        textcoords="offset points",
        va="top",
        size=size,
        color=color,
        gid=_ID,
        **AS_TYPED,
    )
    clear_top(ax, min(((above + len(lines)) * _LINE * size + 2 * _MARGIN) / height, 0.6))
