"""What every test on counts finds."""

from dataclasses import dataclass

from formulareg.counts.chisquare import tail
from formulareg.counts.pvalues import PValue


@dataclass(frozen=True)
class Outcome:
    """A test's name, its statistic and the statistic's symbol, its p-value, and what to know."""

    name: str
    symbol: str
    statistic: float
    df: int
    pvalue: PValue
    notes: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        """The test and the source of its p-value, in words."""
        return f"{self.name} ({self.pvalue.source})"

    @property
    def pvalue_chi2(self) -> float:
        """The textbook tail area of χ²(df)."""
        return tail(self.statistic, self.df)
