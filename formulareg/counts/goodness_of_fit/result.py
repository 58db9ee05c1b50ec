"""The result of a goodness-of-fit test, with its summary."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulareg.counts.goodness_of_fit.bins import short_labels
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.plot import Histogram, plot_histogram, plot_observed_expected
from formulareg.counts.pvalues.choice import STATISTIC_NAMES, SYMBOLS, PValue
from formulareg.counts.result import CountResult, largest_residuals
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary, format_number, format_pvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS = 60  # past this, a screen shows only the head of the table


@dataclass(frozen=True)
class Hypothesis:
    """What was tested: in a sentence, by name, and with any parameters and where they came from."""

    sentence: str
    name: str
    params: Mapping[str, float] = field(default_factory=dict)
    estimated: Mapping[str, str] = field(default_factory=dict)
    histogram: Histogram | None = None


class GoodnessOfFitResult(CountResult):
    """The result of `chisq_gof` or `chisq_gof_sample`.

    Attributes
    ----------
    statistic, df, pvalue, pvalue_se, critical_value, method, notes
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
        hypothesis: Hypothesis,
    ) -> None:
        self._labels, self._counts, self._expected = labels, counts, expected
        self._contributions = options.contributions(counts, expected)
        self._residuals = (counts - expected) / np.sqrt(expected)
        self._hypothesis = hypothesis
        if options.is_sparse(expected):
            pvalue = pvalue.noting(options.sparseness(expected))
        if ddof := options.ddof:
            notes = [*notes, f"df is less by ddof={ddof}, for parameters estimated elsewhere."]
        name = f"{STATISTIC_NAMES[options.statistic]} goodness-of-fit test"
        statistic = float(self._contributions.sum())
        super().__init__(name, SYMBOLS[options.statistic], statistic, df, pvalue, notes)
        self.n = int(counts.sum())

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
        return pd.Series(dict(self._hypothesis.params), dtype=float)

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
        for name, value in self._hypothesis.params.items():
            source = self._hypothesis.estimated.get(name)
            facts[name] = (
                f"{format_number(value, digits=6)} ({source})" if source else f"{value:.9g}"
            )

        labels = short_labels(self._labels)
        columns = self._counts, self._expected, self._residuals, self._contributions
        tables = [self._cell_table(labels, columns)]
        if len(labels) > _MOST_BINS and len(cells := largest_residuals(self._residuals)):
            title = "Bins furthest from expectation"
            tables.append(self._cell_table(labels[cells], [x[cells] for x in columns], title))
        return self._summary(facts, tables, null=self._hypothesis.sentence)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the observed counts against the expected ones, and return the axes.

        Ranges of values are drawn as a histogram, under the curve of the distribution.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_gof({"heads": 60, "tails": 40}).plot().get_ylabel()
        'Count'
        """
        pvalue = format_pvalue(self.pvalue)
        title = f"Fit to {self._hypothesis.name}: p {'= ' * pvalue[0].isdigit()}{pvalue}"
        observed = self.observed.set_axis(short_labels(self._labels))
        if histogram := self._hypothesis.histogram:
            return plot_histogram(observed, self.expected, histogram, ax, title)
        return plot_observed_expected(observed, self.expected, ax, title)

    def _by_bin(self, values: Floats | Ints, name: str) -> "pd.Series[Any]":
        return pd.Series(values, self._labels.copy(), name=name, copy=True)
