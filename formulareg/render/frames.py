"""`ResultFrame`: a DataFrame that says what it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulareg.render.formatting import format_level
from formulareg.render.summary import Summary
from formulareg.render.table import Table


@dataclass(frozen=True, eq=False)
class _Description:
    """What is said of a frame, with a copy of the frame of which it is true."""

    frame: pd.DataFrame
    title: str = ""
    notes: tuple[str, ...] = ()
    facts: Mapping[str, object] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)
    shown: pd.DataFrame | None = None


class ResultFrame(pd.DataFrame):
    """A DataFrame of results that displays with a title, significant digits and notes.

    Any frame derived from it is a plain DataFrame. If it is edited in place, it loses its title
    and notes, which may no longer be true.

    Examples
    --------
    >>> import formulareg as fr
    >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
    >>> type(table).__name__, type(table.round(2)).__name__
    ('ResultFrame', 'DataFrame')
    """

    __module__ = "formulareg"  # the name that a pickle holds
    _metadata = ["_description"]  # noqa: RUF012 - pandas pickles the attributes that are listed
    _description: _Description | None = None

    def _described(self) -> _Description | None:
        """Return the description, unless the frame has been edited since it was made."""
        found = self._description
        return found if found and found.frame.equals(self) else None

    @property
    def notes(self) -> list[str]:
        """What a reader must know to interpret the numbers."""
        found = self._described()
        return list(found.notes) if found else []

    def summary(self) -> Summary:
        """Return what the frame displays, which exports to text, HTML, LaTeX and Markdown.

        Examples
        --------
        >>> import formulareg as fr
        >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
        >>> table.summary().title
        'Variance inflation'
        """
        found = self._described() or _Description(self)
        table = _table(found.frame if found.shown is None else found.shown, found.headings)
        return Summary(found.title, facts=found.facts, tables=[table], notes=found.notes)

    def to_text(self) -> str:
        """Return the summary as plain text, with every row.

        Examples
        --------
        >>> import formulareg as fr
        >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
        >>> table.to_text().splitlines()[0]
        'Variance inflation'
        """
        return self.summary().to_text()

    def to_html(self, *arguments: Any, **options: Any) -> Any:
        """Return the summary as HTML. Given any of pandas's options, write the bare frame.

        Examples
        --------
        >>> import formulareg as fr
        >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
        >>> "Note:" in table.to_html(), "Note:" in table.to_html(border=0)
        (True, False)
        """
        return self._export("to_html", arguments, options)

    def to_latex(self, *arguments: Any, **options: Any) -> Any:
        """Return the summary as LaTeX, with any `caption` and `label`; otherwise as pandas.

        Examples
        --------
        >>> import formulareg as fr
        >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
        >>> "caption{Collinearity}" in table.to_latex(caption="Collinearity")
        True
        """
        return self._export("to_latex", arguments, options, ("caption", "label"))

    def to_markdown(self, *arguments: Any, **options: Any) -> Any:
        """Return the summary as Markdown. Given any of pandas's options, write the bare frame.

        Examples
        --------
        >>> import formulareg as fr
        >>> table = fr.ols("wage ~ education + age", fr.datasets.load("wages")).vif()
        >>> table.to_markdown().splitlines()[0]
        '**Variance inflation**'
        """
        return self._export("to_markdown", arguments, options)

    def _export(
        self,
        method: str,
        arguments: tuple[Any, ...],
        options: dict[str, Any],
        shared: tuple[str, ...] = (),
    ) -> Any:
        is_ours = not arguments and all(
            name in shared and isinstance(value, str) for name, value in options.items()
        )
        writer = self.summary() if is_ours else pd.DataFrame(self)
        return getattr(writer, method)(*arguments, **options)

    def __repr__(self) -> str:
        return repr(self.summary() if self._described() else pd.DataFrame(self))

    def _repr_html_(self) -> str | None:
        shown: Any = self.summary() if self._described() else pd.DataFrame(self)
        return shown._repr_html_()  # type: ignore[no-any-return]


def result_frame(
    frame: pd.DataFrame,
    title: str,
    *,
    notes: Iterable[str] = (),
    facts: Mapping[str, object] | None = None,
    alpha: float | None = None,
    statistic: str = "statistic",
    headings: Mapping[str, str] | None = None,
    shown: pd.DataFrame | None = None,
) -> ResultFrame:
    """Describe a frame. NaN is shown as a blank, so a note should give any cause.

    Parameters
    ----------
    facts
        Names and values to show under the title, such as the formula.
    alpha
        For the headings of the columns ``lower`` and ``upper``, as in ``lower 95%``.
    statistic, headings
        The heading of the column ``statistic``, such as ``"t"``, and those of any others.
    shown
        What to display, if it has other columns than the frame, such as a verdict in words.
    """
    named = {"pvalue": "p", "statistic": statistic, **(headings or {})}
    if alpha is not None:
        named |= {end: f"{end} {format_level(alpha)}" for end in ("lower", "upper")}
    result = ResultFrame(frame, copy=True)
    result._description = _Description(frame, title, tuple(notes), dict(facts or {}), named, shown)
    return result


def _table(frame: pd.DataFrame, headings: Mapping[str, str]) -> Table:
    """Lay out a frame, with whole degrees of freedom as integers and NaN as a blank."""
    columns = {}
    for position, (name, column) in enumerate(frame.items()):
        cells = [None if pd.isna(value) else value for value in column.tolist()]
        if str(name).split("_")[0] == "df" and column.dtype.kind == "f":
            if len(column) and np.isinf(column).all():
                continue  # the tests are normal
            cells = [int(df) if df is not None and df.is_integer() else df for df in cells]
        columns[position] = np.array([*cells, None], dtype=object)[:-1]
    shown = pd.DataFrame(columns, frame.index, dtype=object).set_axis(
        frame.columns[list(columns)], axis=1
    )
    pvalues = [headings.get(name, name) for name in map(str, frame) if "pvalue" in name]
    is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    decimals = dict.fromkeys(("t", "z"), 2)
    return Table(
        shown.rename(columns=headings), pvalues=pvalues, decimals=decimals, index=not is_numbered
    )
