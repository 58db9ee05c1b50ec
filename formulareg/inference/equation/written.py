"""The fitted equation, as it is shown."""

import textwrap
from dataclasses import dataclass

from formulareg.fitting.fit import Fit
from formulareg.inference.equation.fitted import Sides, equations
from formulareg.render.arithmetic import Latex, MathJax, Text

_WIDTH, _PAGE_WIDTH = 80, 64  # in characters, past which a sum goes on in another line


@dataclass(frozen=True, repr=False, eq=False)
class Equation:
    """A fitted equation. It shows itself at the prompt and in a notebook, and `str` gives its text.

    Attributes
    ----------
    notes : list of str
        What a reader must know to use it.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.ols("y ~ poly(x, 2)", fr.datasets.load("quadratic")).equation()
    y = 4.764 − 3.829 x + 2.982 x²
    """

    _sides: list[Sides]
    notes: list[str]

    def to_text(self, width: int | None = None) -> str:
        """Return the equation on one line, or broken between terms to fit in `width` characters.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).equation().to_text()
        'y = 1.5 + 0.5 x'
        """
        rows = self._rows(Text(), width)
        return "\n".join(f"{left} = {right}" if left else f"    {right}" for left, right in rows)

    def to_latex(self) -> str:
        r"""Return the equation for LaTeX's math mode, in a document that has ``amsmath``.

        Examples
        --------
        >>> import formulareg as fr
        >>> print(fr.ols("y ~ poly(x, 2)", fr.datasets.load("quadratic")).equation().to_latex())
        y = 4.764 - 3.829\,x + 2.982\,x^{2}
        """
        return self._aligned(Latex(), [])

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return "\n".join([self.to_text(_WIDTH), *self._note_lines()])

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._aligned(MathJax(), self._note_lines())}$"

    def _note_lines(self) -> list[str]:
        return [line for note in self.notes for line in textwrap.wrap(f"Note: {note}", _WIDTH)]

    def _aligned(self, notation: MathJax, notes: list[str]) -> str:
        rows = self._rows(notation, _PAGE_WIDTH)
        if len(rows) == 1 and not notes:
            return " = ".join(rows[0])
        lines = [f"{left} &= {right}" if left else rf"&\quad {right}" for left, right in rows]
        lines += [f"& {notation.words(note)}" for note in notes]
        # The braces keep a line that starts with [ from being read as an option.
        return r"\begin{aligned}{}" + " \\\\{}\n".join(lines) + r"\end{aligned}"

    def _rows(self, notation: Text, width: int | None) -> list[tuple[str, str]]:
        """Return each line's left and right sides. One that continues a sum has no left side."""
        rows = []
        for sides in self._sides:
            left = notation.write(sides.left)
            if sides.conditions:
                group = ", ".join(map(notation.condition, sides.conditions))
                left = group + notation.words(":  ") + left
            used, line = len(Text().write(sides.left)) + 2, list[str]()
            for plain, term in zip(
                Text().terms(sides.terms), notation.terms(sides.terms), strict=True
            ):
                if line and width and used + len(plain) >= width:
                    rows.append((left, " ".join(line)))
                    left, used, line = "", 3, []
                line.append(term)
                used += len(plain) + 1
            rows.append((left, " ".join(line)))
        return rows


def equation(fit: Fit, digits: int | None = None) -> Equation:
    """Write a fit's equation, by default with enough digits to reproduce it."""
    return Equation(*equations(fit, digits))
