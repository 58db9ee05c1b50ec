"""The options of a goodness-of-fit test, and its result, with the summary and the plot."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.bins import short_label
from formulareg.counts.goodness_of_fit.families import Distribution
from formulareg.counts.labels import axis_names
from formulareg.counts.pvalues import chisquare, exact, simulation
from formulareg.counts.pvalues.choice import (
    STATISTIC_NAMES,
    SYMBOLS,
    PValue,
    PValueOptions,
    check_whole,
    from_tail,
)
from formulareg.counts.result import CountResult, largest_residuals
from formulareg.errors import DataError, FormularegError, plural, warn
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary, format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS = 60  # past this, a screen shows only the head of the table
_MOST_BARS = 100


@dataclass(frozen=True)
class GoodnessOfFitOptions(PValueOptions):
    """The options of a goodness-of-fit test, and the steps that they govern."""

    ddof: int = 0
    min_expected: float = 5

    def __post_init__(self) -> None:
        super().__post_init__()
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


class GoodnessOfFitResult(CountResult):
    """The result of `chisq_gof` or `chisq_gof_sample`.

    Attributes
    ----------
    statistic, df, pvalue, pvalue_se, method, notes
        As for every test on counts.
    pvalue_chi2 : float
        The textbook tail area of χ²(`df`), whatever `pvalue` is.
    observed, expected, contributions, resid : Series
        By bin, after pooling.
    params : Series
        The distribution's parameters, fixed and estimated, as scipy.stats names them.
    n : int
        The number of observations.
    cohens_w : float
        The size of the misfit: √(X² / n).

    Examples
    --------
    >>> import formulareg as fr
    >>> counts = fr.datasets.load("bacteria").set_index("clumps").squares
    >>> result = fr.chisq_gof(counts, "poisson")
    >>> result.observed.index.tolist(), result.params.round(4).to_dict()
    ([0, 1, 2, 3, 4, 5, 6, '≥ 7'], {'mu': 2.44})
    """

    def __init__(
        self,
        labels: pd.Index,
        counts: Ints,
        expected: Floats,
        df: int,
        pvalue: PValue,
        options: GoodnessOfFitOptions,
        notes: list[str],
        hypothesis: str,
        fitted: Distribution | None = None,
    ) -> None:
        self._labels, self._counts, self._expected = labels, counts, expected
        self._contributions = options.contributions(counts, expected)
        self._residuals = (counts - expected) / np.sqrt(expected)
        self._hypothesis = hypothesis
        self._params, self._estimated = (dict(fitted.params), fitted.free) if fitted else ({}, ())
        if options.is_sparse(expected):
            pvalue = pvalue.noting(options.sparseness(expected))
        if ddof := options.ddof:
            notes = [*notes, f"df is less by ddof={ddof}, for parameters estimated elsewhere."]
        name = f"{STATISTIC_NAMES[options.statistic]} goodness-of-fit test"
        statistic = float(self._contributions.sum())
        super().__init__(name, SYMBOLS[options.statistic], statistic, df, pvalue, notes)
        self.n = int(counts.sum())
        self.pvalue_chi2 = chisquare.tail(statistic, df)

    @property
    def observed(self) -> "pd.Series[int]":
        """The counts that were tested."""
        return self._by_bin(self._counts, "observed")

    @property
    def expected(self) -> "pd.Series[float]":
        """The counts that the hypothesis leads one to expect. They add up to `n`."""
        return self._by_bin(self._expected, "expected")

    @property
    def contributions(self) -> "pd.Series[float]":
        """Each bin's term of the statistic. They add up to it."""
        return self._by_bin(self._contributions, "contribution")

    @property
    def resid(self) -> "pd.Series[float]":
        """Pearson residuals: (observed − expected) / √expected."""
        return self._by_bin(self._residuals, "resid")

    @property
    def params(self) -> "pd.Series[float]":
        """The distribution's parameters; empty for a test against shares."""
        return pd.Series(self._params, dtype=float)

    @property
    def cohens_w(self) -> float:
        """Cohen's w, from Pearson's X² whichever statistic was tested."""
        return math.sqrt(np.square(self._residuals).sum() / self.n)

    def summary(self) -> Summary:
        """Report the test bin by bin, with what was done to the bins.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_gof({"heads": 60, "tails": 40}).summary().facts["p-value"]
        '0.0455 (chi-square tail)'
        """
        facts: dict[str, object] = {"n": self.n, "Cohen's w": self.cohens_w}
        facts["Against"] = self._hypothesis
        for name, value in self._params.items():
            estimate = f"{format_number(value, digits=6)} (estimated)"
            facts[name] = estimate if name in self._estimated else f"{value:.9g}"

        labels = _short_labels(self._labels)
        columns = self._counts, self._expected, self._residuals, self._contributions
        tables = [self._cell_table(labels, columns)]
        if len(labels) > _MOST_BINS and len(cells := largest_residuals(self._residuals)):
            title = "Bins furthest from expectation"
            tables.append(self._cell_table(labels[cells], [x[cells] for x in columns], title))
        return self._summary(facts, tables)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the observed counts against the expected ones, and return the axes.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_gof({"heads": 60, "tails": 40}).plot().get_ylabel()
        'Count'
        """
        labels = _short_labels(self._labels)
        observed, expected = self.observed.set_axis(labels), self.expected.set_axis(labels)
        return plot_observed_expected(observed, expected, ax)

    def _by_bin(self, values: Floats | Ints, name: str) -> "pd.Series[Any]":
        return pd.Series(values, self._labels.copy(), name=name, copy=True)


def _short_labels(labels: pd.Index) -> pd.Index:
    """Return the labels of bins, with long interval ends rounded for display."""
    if not isinstance(labels, pd.IntervalIndex):
        return labels
    return pd.Index([short_label(label) for label in labels], name=labels.name)


def plot_observed_expected(
    observed: pd.Series, expected: pd.Series, ax: "Axes | None" = None
) -> "Axes":
    """Draw the observed counts as bars, and the expected ones, in the same order, as points."""
    # matplotlib is optional, so it is imported only when a plot is drawn.
    from formulareg.render.axes import SKY, VERMILION, add_legend, axes, set_categories, set_labels

    ax = axes(ax)
    places = np.arange(len(observed))
    counts, expectations = observed.to_numpy(dtype=float), expected.to_numpy(dtype=float)
    if len(places) <= _MOST_BARS:
        bar = ax.bar(places, counts, color=SKY)[0]
        handles = [bar, *ax.plot(places, expectations, "o", color=VERMILION, markersize=5)]
    else:
        area = ax.fill_between(places, counts, step="mid", color=SKY, linewidth=0.5)
        handles = [area, *ax.plot(places, expectations, color=VERMILION, drawstyle="steps-mid")]
    # The room above the tallest bar is for the legend.
    ax.set(xlim=(-0.7, len(places) - 0.3), ylim=(0, 1.2 * max(counts.max(), expectations.max())))
    ax.locator_params(axis="y", integer=True)
    set_categories(ax, "x", places, observed.index)
    set_labels(ax, x=axis_names(observed.index), y="Count")
    add_legend(ax, handles, ["Observed", "Expected"])
    return ax
