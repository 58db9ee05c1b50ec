"""Goodness of fit to expected shares: of named categories, or of ordered bins."""

import math
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd

from formulareg.counts import chisquare, exact, simulation
from formulareg.counts.bins import arrange
from formulareg.counts.frequencies import Frequencies
from formulareg.counts.independence import sparseness
from formulareg.counts.outcome import Outcome
from formulareg.counts.pvalues import (
    STATISTIC_NAMES,
    SYMBOLS,
    Options,
    PValue,
    check_whole,
    from_tail,
)
from formulareg.counts.shares import match_shares
from formulareg.errors import DataError, FormularegError, listing, plural, warn
from formulareg.linalg.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Goodness:
    """A goodness-of-fit test: the final bins, the hypothesis in words, and its parameters."""

    labels: pd.Index
    counts: Ints
    expected: Floats
    contributions: Floats
    hypothesis: str
    outcome: Outcome
    params: dict[str, float] = field(default_factory=dict)
    estimated: tuple[str, ...] = ()

    @property
    def residuals(self) -> Floats:
        """Pearson residuals."""
        return (self.counts - self.expected) / np.sqrt(self.expected)


@dataclass(frozen=True)
class Settings:
    """The options of a goodness-of-fit test, and the steps that they govern."""

    options: Options
    ddof: int
    min_expected: float

    def __post_init__(self) -> None:
        check_whole("ddof", self.ddof, least=0)
        if not (isinstance(self.min_expected, Real) and 0 <= self.min_expected < math.inf):
            raise FormularegError(f"min_expected must be 0 or more; got {self.min_expected!r}.")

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
        """Return each bin's share of the statistic."""
        return chisquare.contributions(self.options.statistic, counts - expected, expected)

    def is_sparse(self, expected: Floats) -> bool:
        """Tell whether the expected counts are too small for the χ² tail."""
        short = chisquare.falls_short(expected, self.min_expected)
        return short > 0 or not chisquare.cochran_holds(expected)

    def sparseness(self, expected: Floats) -> str:
        """Say why they are."""
        return sparseness(expected, max(self.min_expected, 5))

    def wants_tail(self, expected: Floats) -> bool:
        """Tell whether the p-value is to come from the limiting distribution."""
        sparse = self.is_sparse(expected)
        if not self.ddof or self.options.wants_tail(sparse=sparse):
            return self.options.wants_tail(sparse=sparse)
        reason = (
            "With ddof, the estimation cannot be repeated, so only the chi-square tail is known."
        )
        remedy = "Name the distribution to have it fitted here"
        if self.options.method != "auto":
            raise FormularegError(f"{reason} {remedy}, or leave out method=.")
        warn(f"{self.sparseness(expected)} {reason} {remedy}, or merge categories.")
        return True

    def pvalue(self, counts: Ints, expected: Floats, df: int) -> PValue:
        """Return the p-value of counts against shares that were not estimated here."""
        statistic = self.options.statistic
        if self.wants_tail(expected):
            return from_tail(float(self.contributions(counts, expected).sum()), df)
        return self.options.finite_sample_pvalue(
            lambda budget: exact.multinomial_pvalue(counts, expected, statistic, budget),
            lambda: simulation.random_samples(counts, expected, statistic),
        )

    def outcome(
        self, counts: Ints, expected: Floats, df: int, pvalue: PValue, notes: list[str]
    ) -> Outcome:
        """Name the test, and gather what it found."""
        kind = self.options.statistic
        if self.is_sparse(expected):
            pvalue = pvalue.noting(self.sparseness(expected))
        if self.ddof:
            notes = [*notes, f"df is less by ddof={self.ddof}, for parameters estimated elsewhere."]
        statistic = float(self.contributions(counts, expected).sum())
        name = f"{STATISTIC_NAMES[kind]} goodness-of-fit test"
        return Outcome(name, SYMBOLS[kind], statistic, df, pvalue, tuple(notes))


def against_shares(
    found: Frequencies, given: object, settings: Settings, notes: list[str]
) -> Goodness:
    """Test counts against equal or given shares."""
    found, ratios = match_shares(found, given, notes)
    order = found.natural_order()
    found, ratios = found.take(order), ratios[order]
    if (impossible := (ratios == 0) & (found.counts > 0)).any():
        raise DataError(
            f"There are counts at {listing(found.labels[impossible])}, where the expected share is "
            "zero, so the hypothesis is false as it stands. Correct the shares or the data."
        )
    if not ratios.all():
        notes.append(
            f"Dropped, as neither expected nor seen: {listing(found.labels[ratios == 0])}."
        )
        found, ratios = found.take(np.flatnonzero(ratios)), ratios[ratios > 0]

    labels, counts, n = found.labels, found.counts, found.counts.sum()
    expected = n * (ratios / ratios.sum())
    # Bare numbers may be the codes of categories, which are never pooled; ranges are bins.
    if any(not r.is_single for r in found.ranges) and settings.is_sparse(expected):
        labels, counts, expected = _pooled_ranges(found, expected, settings, notes)
    df = settings.degrees_of_freedom(len(counts), 0, pooled=len(counts) < len(found.counts))
    outcome = settings.outcome(counts, expected, df, settings.pvalue(counts, expected, df), notes)
    hypothesis = "equal shares" if given is None else "the given shares"
    return Goodness(
        labels, counts, expected, settings.contributions(counts, expected), hypothesis, outcome
    )


def _pooled_ranges(
    found: Frequencies, expected: Floats, settings: Settings, notes: list[str]
) -> tuple[pd.Index, Ints, Floats]:
    """Pool adjoining ranges; leave them to the exact test if they overlap or too few remain."""
    unpooled = found.labels, found.counts, expected
    try:
        bins = arrange(found.labels.tolist(), found.ranges, found.counts, whole=False, notes=[])
    except DataError:
        return unpooled
    if len(bins.counts) != len(expected):
        return unpooled
    pooling: list[str] = []
    bins, expected = bins.pooled(expected, settings.min_expected, pooling)
    if len(expected) < 2:
        return unpooled
    notes.extend(pooling)
    return bins.index(found.labels.name), bins.counts, expected
