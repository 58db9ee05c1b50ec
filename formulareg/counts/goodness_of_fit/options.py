"""The options of a goodness-of-fit test, and the steps that they govern."""

import math
from dataclasses import dataclass
from numbers import Real

from formulareg.counts.goodness_of_fit.families import Distribution
from formulareg.counts.pvalues import chisquare, exact, simulation
from formulareg.counts.pvalues.choice import (
    PValue,
    PValueOptions,
    check_flag,
    from_tail,
)
from formulareg.errors import DataError, FormularegError, check_whole, plural, warn
from formulareg.linalg.arrays import Floats, Ints


@dataclass(frozen=True)
class GoodnessOfFitOptions(PValueOptions):
    """The arguments that `chisq_gof` and `chisq_gof_sample` share, checked."""

    ddof: int = 0
    min_expected: float = 5
    rounded_to: float | None = None
    truncated: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("ddof", self.ddof, least=0)
        check_flag("truncated", self.truncated)
        rounded_to = 0 if self.rounded_to is None else self.rounded_to
        for name, value in ("min_expected", self.min_expected), ("rounded_to", rounded_to):
            if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= value < math.inf):
                raise FormularegError(f"{name} must be a number, 0 or more; got {value!r}.")

    def check_rounding(self, dist: Distribution) -> None:
        """Refuse to round a distribution that gives whole numbers already."""
        if dist.discrete and self.rounded_to not in (None, 0, 1):
            raise FormularegError(
                f"The {dist.title} gives whole numbers, so rounded_to does not apply. Leave it "
                "out, and give bins that are ranges, such as '5-14'."
            )

    def degrees_of_freedom(self, bins: int, estimated: int, *, pooled: bool) -> int:
        """Return bins − 1 − parameters, or refuse if that is below 1."""
        parameters = estimated + self.ddof
        if bins - 1 - parameters < 1:
            after = f", after pooling until each expects {self.min_expected:g}" if pooled else ""
            remedy = "more data, or a lower min_expected" if pooled else "more bins or categories"
            less = f", less {plural(parameters, 'estimated parameter')}" if parameters else ""
            fixing = ", or parameters fixed with params=" if estimated else ""
            raise DataError(
                f"No degrees of freedom are left: {plural(bins, 'bin')}{after}, less 1{less}. "
                f"The test needs {remedy}{fixing}."
            )
        return bins - 1 - parameters

    def contributions(self, counts: Ints, expected: Floats) -> Floats:
        """Return each bin's term of the statistic."""
        return chisquare.contributions(self.statistic, counts - expected, expected)

    def is_sparse(self, expected: Floats) -> bool:
        """Tell whether the expected counts are too small for the χ² tail."""
        short = chisquare.falls_short(expected, self.min_expected)
        return short > 0 or not chisquare.cochran_holds(expected)

    def sparseness(self, expected: Floats) -> str:
        """Say why the χ² tail cannot be relied on."""
        return chisquare.sparseness(expected, max(self.min_expected, 5))

    def uses_tail(self, expected: Floats) -> bool:
        """Tell whether the p-value is to come from the limiting distribution."""
        sparse = self.is_sparse(expected)
        if not self.ddof or self.wants_tail(sparse=sparse):
            return self.wants_tail(sparse=sparse)
        reason = (
            "With ddof, the estimation cannot be repeated, so only the chi-square tail is known."
        )
        remedy = "Name the distribution to have it fitted here"
        if self.method != "auto":
            raise FormularegError(f"{reason} {remedy}, or leave out method=.")
        warn(f"{self.sparseness(expected)} {reason} {remedy}, or merge categories.")
        return True

    def pvalue(self, counts: Ints, expected: Floats, df: int) -> PValue:
        """Return the p-value of counts against shares that were not estimated here."""
        statistic = self.statistic
        if self.uses_tail(expected):
            return from_tail(float(self.contributions(counts, expected).sum()), df)
        return self.finite_sample_pvalue(
            lambda budget: exact.multinomial_pvalue(counts, expected, statistic, budget),
            lambda: simulation.random_samples(counts, expected, statistic),
        )
