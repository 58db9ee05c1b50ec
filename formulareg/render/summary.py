"""`Summary`, and the base of results that display themselves through one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Protocol

import pandas as pd

from formulareg.render import html, latex, markdown, text
from formulareg.render.formatting import format_cell, format_label, shorten
from formulareg.render.table import FormattedTable, Table

# On screen, a formula of hundreds of terms must not push the tables out of sight.
_LONGEST_FACT = 400


class _Format(Protocol):
    """What each of the modules text, html, latex and markdown provides."""

    def format_document(self, title: str, blocks: list[str]) -> str: ...
    def format_facts(self, pairs: list[tuple[str, str]]) -> str: ...
    def format_table(self, table: FormattedTable) -> str: ...
    def format_notes(self, sentences: list[str]) -> str: ...


class Summary:
    """A report that displays itself, and exports to text, HTML, LaTeX and Markdown.

    Printed or shown in a notebook, a long table is cut to its head. The exports hold all of it.

    Parameters
    ----------
    title : str
        The heading.
    facts : mapping, optional
        Names and values, shown above the tables.
    tables : iterable of Table
        Each keeps its unrounded numbers in ``frame``.
    closing_facts : mapping, optional
        Names and values, shown below the tables.
    notes : iterable of str
        What the reader should know, shown last.

    Examples
    --------
    >>> import pandas as pd
    >>> from formulareg.render import Summary, Table
    >>> frame = pd.DataFrame({"mean": [12.5, 0.25], "n": [40, 1200]}, index=["dose", "rate"])
    >>> summary = Summary("Means", facts={"Groups": 2}, tables=[Table(frame)])
    >>> summary
    Means
    =====
    Groups  2
    <BLANKLINE>
           mean      n
    --------------------
    dose  12.50       40
    rate   0.2500  1,200
    --------------------
    """

    def __init__(
        self,
        title: str,
        *,
        facts: Mapping[str, object] | None = None,
        tables: Iterable[Table] = (),
        closing_facts: Mapping[str, object] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.title = title
        self.facts = dict(facts or {})
        self.tables = tuple(tables)
        self.closing_facts = dict(closing_facts or {})
        self.notes = tuple(notes)

    def to_text(self) -> str:
        """Return the summary as plain text, with every row of every table.

        Examples
        --------
        >>> print(Summary("Fit", facts={"R²": 0.25}).to_text())
        Fit
        ===
        R²  0.2500
        """
        return self._render(text, whole=True)

    def to_html(self) -> str:
        """Return an HTML fragment with no script and no style sheet, in the page's own colours.

        Examples
        --------
        >>> print(Summary("R&D").to_html())
        <div class="formulareg ...>R&amp;D</div>
        </div>
        """
        return self._render(html, whole=True)

    def to_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        r"""Return a LaTeX fragment, for a document that has ``\usepackage{booktabs}``.

        With a `caption` or a `label`, it is a floating table, whose caption takes the title's
        place. The caption is text, and not LaTeX.

        Examples
        --------
        >>> print(Summary("R&D").to_latex())
        % Needs \usepackage{booktabs}
        \begin{flushleft}
        \textbf{R\&D}\par\nopagebreak\smallskip
        \end{flushleft}
        """
        if caption is None and label is None:
            return self._render(latex, whole=True)
        blocks = self._blocks(latex, whole=True)
        return latex.format_float(format_label(caption or self.title), label, blocks)

    def to_markdown(self) -> str:
        """Return the summary as Markdown, with pipe tables.

        Examples
        --------
        >>> print(Summary("Fit", facts={"R²": 0.25}).to_markdown())
        **Fit**
        <BLANKLINE>
        - R²: 0.2500
        """
        return self._render(markdown, whole=True)

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a DataFrame, as for ``to_excel``; several are stacked.

        Each of those is labelled by its title, or else by its first column.
        Numbers are unrounded, but for those that `compare` has written with stars or brackets. A
        summary that has no table gives its facts.

        Examples
        --------
        >>> Summary("Fit", facts={"R²": 0.25}).to_frame()
            value
        R²   0.25
        """
        frames = [table.plain() for table in self.tables]
        if not frames:
            return Table(pd.DataFrame({"value": self.facts | self.closing_facts})).plain()
        if len(frames) == 1:
            return frames[0]
        # Flat labels let tables with different numbers of levels share one index.
        flat = [frame.set_axis(frame.index.to_flat_index()) for frame in frames]
        titles = [
            one.title or frame.columns[0] for one, frame in zip(self.tables, frames, strict=True)
        ]
        return pd.concat(flat, keys=titles)

    def __repr__(self) -> str:
        return self._render(text, whole=False)

    def _repr_html_(self) -> str:
        return self._render(html, whole=False)

    def _render(self, output: _Format, *, whole: bool) -> str:
        return output.format_document(format_label(self.title), self._blocks(output, whole=whole))

    def _blocks(self, output: _Format, *, whole: bool) -> list[str]:
        blocks = [output.format_table(table.formatted(whole=whole)) for table in self.tables]
        if self.facts:
            blocks.insert(0, output.format_facts(_formatted(self.facts, whole=whole)))
        if self.closing_facts:
            blocks.append(output.format_facts(_formatted(self.closing_facts, whole=whole)))
        if self.notes:
            blocks.append(output.format_notes([format_label(note) for note in self.notes]))
        return blocks


class Displayable(ABC):
    """A result that shows its summary at the prompt and in a notebook.

    A dataclass that derives from it needs ``repr=False``.
    """

    @abstractmethod
    def summary(self) -> Summary:
        """Return the report on this result."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _formatted(facts: Mapping[str, object], *, whole: bool) -> list[tuple[str, str]]:
    pairs = [(format_label(name), format_cell(value)) for name, value in facts.items()]
    return pairs if whole else [(name, shorten(value, _LONGEST_FACT)) for name, value in pairs]
