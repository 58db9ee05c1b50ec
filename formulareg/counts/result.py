"""What every test on counts reports: its statistic, its p-value and its notes."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.choice import PValue
from formulareg.errors import warn
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Displayable, Summary, Table, format_number, format_pvalue

_LEVEL = 0.05
_NOTABLE_RESIDUAL = 2
_MOST_CELLS = 6


class CountResult(Displayable):
    """The result of a test on counts. It prints its summary, and pickles.

    Attributes
    ----------
    statistic : float
        The test statistic.
    df : int
        Its degrees of freedom.
    pvalue : float
        The p-value to report.
    pvalue_chi2, critical_value : float
        The textbook tail area of χ²(`df`), whatever `pvalue` is, and its upper 5% point.
    pvalue_se : float
        The standard error of a simulated `pvalue`; otherwise 0.
    method : str
        The test and the source of its p-value, in words.
    notes : tuple of str
        What was done to the data, and what else the summary's reader is told.

    Examples
    --------
    >>> import formulareg as fr
    >>> result = fr.chisq_independence([[20, 10], [11, 19]])
    >>> round(result.statistic, 6), result.df, round(result.pvalue, 6)
    (5.406007, 1, 0.020068)
    >>> result.method
    "Pearson's chi-square test of independence (chi-square tail)"
    """

    def __init__(
        self,
        name: str,
        symbol: str,
        statistic: float,
        df: int,
        pvalue: PValue,
        notes: Iterable[str],
    ) -> None:
        self._name, self._symbol = name, symbol
        self.statistic = statistic
        self.df = df
        self.pvalue = pvalue.value
        self.pvalue_chi2 = chisquare.tail(statistic, df)
        self.critical_value = float(special.chdtri(df, _LEVEL))
        self.pvalue_se = pvalue.standard_error
        self.method = f"{name} ({pvalue.source})"
        self.notes = (*notes, *pvalue.notes)
        error = f", standard error {self.pvalue_se:.2g}" if self.pvalue_se else ""
        self._pvalue_source = pvalue.source + error

    def _summary(
        self, facts: Mapping[str, object], tables: Iterable[Table], *, null: str = ""
    ) -> Summary:
        """Report the null hypothesis and its test, then the test's own facts and tables."""
        head: dict[str, object] = {"Null hypothesis": null} if null else {}
        head |= {self._symbol: self.statistic, "df": self.df}
        if self.df:
            head["Critical value"] = f"{format_number(self.critical_value)} ({_LEVEL:.0%} level)"
        head["p-value"] = f"{format_pvalue(self.pvalue)} ({self._pvalue_source})"
        # A second p-value helps only if it gives another verdict, or is of another size.
        low, high = sorted([self.pvalue, self.pvalue_chi2])
        if low < _LEVEL <= high or (high > 2 * low and high > 1e-300):
            head["Textbook p-value"] = f"{format_pvalue(self.pvalue_chi2)} (chi-square tail)"
        return Summary(self._name, facts={**head, **facts}, tables=tables, notes=self.notes)

    def _cell_table(
        self, index: pd.Index, columns: Sequence[Ints | Floats], title: str = ""
    ) -> Table:
        """Tabulate some cells' observed and expected counts, residuals and contributions."""
        names = "observed", "expected", "residual", f"adds to {self._symbol}"
        frame = pd.DataFrame(dict(zip(names, columns, strict=True)), index)
        decimals = dict(zip(names[1:], (decimals_for(columns[1]), 2, 2), strict=True))
        return Table(frame, title=title, decimals=decimals, source="observed, expected")


def decimals_for(expected: Ints | Floats) -> int:
    """Choose enough decimals that no expected count reads as zero."""
    return int(np.clip(np.ceil(1 - np.log10(expected.min())), 2, 6))


def largest_residuals(resid: Floats) -> Ints:
    """Return the positions of the few notable residuals, largest first."""
    notable = np.flatnonzero(np.abs(resid) >= _NOTABLE_RESIDUAL)
    return notable[np.argsort(-np.abs(resid[notable]).round(9), kind="stable")[:_MOST_CELLS]]


def warn_and_note(message: str, notes: list[str]) -> None:
    """Warn of a likely mistake now, and keep the message for the summary."""
    warn(message)
    notes.append(message)
