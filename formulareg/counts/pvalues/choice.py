"""The choice between the χ² tail, enumeration and simulation, and the record of that choice."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.network import Budget, OverBudgetError
from formulareg.counts.pvalues.simulation import Simulation
from formulareg.errors import FormularegError, check_choice, check_whole
from formulareg.linalg.arrays import Floats

QUICK_WORK = 1_500_000  # array elements: an enumeration fills these in a fraction of a second
THOROUGH_WORK = 20_000_000  # and in a few seconds

STATISTIC_NAMES = {"pearson": "Pearson's chi-square", "g": "Likelihood-ratio"}
SYMBOLS = {"pearson": "X²", "g": "G"}


@dataclass(frozen=True)
class PValue:
    """A p-value and, in words, where it came from."""

    value: float
    source: str
    standard_error: float = 0.0
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> "PValue":
        """Return a copy with one more note, ahead of the others."""
        return replace(self, notes=(note, *self.notes))


@dataclass(frozen=True)
class PValueOptions:
    """The options that the tests share, checked, and the effort that a p-value may take."""

    statistic: str = "pearson"
    method: str = "auto"
    seed: int | None = 0
    work: float = QUICK_WORK
    enough_extreme_draws: int = 10_000

    def __post_init__(self) -> None:
        check_choice("statistic", self.statistic, STATISTIC_NAMES)
        check_choice("method", self.method, ("auto", "asymptotic", "exact", "monte-carlo"))
        if self.seed is not None:
            check_whole("seed", self.seed, least=0)

    def wants_tail(self, *, sparse: bool) -> bool:
        """Tell whether the p-value is to come from the statistic's limiting distribution."""
        return self.method == "asymptotic" or (self.method == "auto" and not sparse)

    def by_cochrans_rule(
        self,
        statistic: float,
        df: int,
        expected: Floats,
        exact: Callable[[Budget], float],
        simulation: Callable[[], Simulation],
    ) -> PValue:
        """Return the χ² tail, or a finite-sample p-value if the expected counts are small."""
        sparse = df > 0 and not chisquare.cochran_holds(expected)
        if df == 0 or self.wants_tail(sparse=sparse):
            pvalue = from_tail(statistic, df)
        else:
            pvalue = self.finite_sample_pvalue(exact, simulation)
        return pvalue.noting(chisquare.sparseness(expected)) if sparse else pvalue

    def finite_sample_pvalue(
        self, exact: Callable[[Budget], float], simulation: Callable[[], Simulation]
    ) -> PValue:
        """Enumerate the null distribution where that is asked for or quick, or else simulate it."""
        if self.method != "monte-carlo":
            try:
                work = THOROUGH_WORK if self.method == "exact" else self.work
                return PValue(exact(Budget(work)), "exact")
            except OverBudgetError:
                if self.method == "exact":
                    raise FormularegError(
                        "These counts have too many possible outcomes to enumerate. Use "
                        'method="monte-carlo", or leave the choice to method="auto".'
                    ) from None
        return simulated(*simulation().run(self.seed, self.enough_extreme_draws))


def from_tail(statistic: float, df: int) -> PValue:
    """Return the textbook p-value."""
    return PValue(chisquare.tail(statistic, df), "chi-square tail")


def simulated(extreme: int, draws: int) -> PValue:
    """Return the Monte Carlo p-value. The data count as one more draw, so it is never zero."""
    value = (extreme + 1) / (draws + 1)
    floor = (
        f"None of the {draws:,} simulated data sets was as extreme as the data: the p-value shown "
        "is the smallest that this simulation can give, and the true one may be far smaller."
    )
    error = math.sqrt(value * (1 - value) / draws)
    return PValue(value, f"Monte Carlo, {draws:,} draws", error, () if extreme else (floor,))


def check_flag(option: str, value: object) -> None:
    """Refuse an option's value unless it is true or false: the text "no" would count as true."""
    check_choice(option, bool(value) if isinstance(value, np.bool_) else value, (False, True))
