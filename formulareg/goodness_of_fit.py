"""Goodness of fit: counts or a sample against expected shares or a distribution."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulareg.count_result import CountResult
from formulareg.counts.binning import fit_counts, fit_raw
from formulareg.counts.distributions import names_distribution, read_distribution
from formulareg.counts.frequencies import read_frequencies
from formulareg.counts.goodness import Goodness, Settings, against_shares
from formulareg.counts.pvalues import Options
from formulareg.counts.sample import read_sample
from formulareg.errors import FormularegError
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary
from formulareg.reports.counts import brief_labels, goodness_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def __init__(self, test: Goodness) -> None:
        super().__init__(test.outcome)
        self._test = test
        self.n = int(test.counts.sum())
        self.pvalue_chi2 = test.outcome.pvalue_chi2

    @property
    def observed(self) -> "pd.Series[int]":
        """The counts that were tested."""
        return self._by_bin(self._test.counts, "observed")

    @property
    def expected(self) -> "pd.Series[float]":
        """The counts that the hypothesis leads one to expect. They add up to `n`."""
        return self._by_bin(self._test.expected, "expected")

    @property
    def contributions(self) -> "pd.Series[float]":
        """Each bin's share of the statistic. They add up to it."""
        return self._by_bin(self._test.contributions, "contribution")

    @property
    def resid(self) -> "pd.Series[float]":
        """Pearson residuals: (observed − expected) / √expected."""
        return self._by_bin(self._test.residuals, "resid")

    @property
    def params(self) -> "pd.Series[float]":
        """The distribution's parameters; empty for a test against shares."""
        return pd.Series(self._test.params, dtype=float)

    @property
    def cohens_w(self) -> float:
        """Cohen's w, from Pearson's X² whichever statistic was tested."""
        return math.sqrt(np.square(self._test.residuals).sum() / self.n)

    def summary(self) -> Summary:
        """Report the test bin by bin, with what was done to the bins.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_gof({"heads": 60, "tails": 40}).summary().facts["p-value"]
        '0.0455 (chi-square tail)'
        """
        return goodness_summary(self._test, self.cohens_w)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the observed counts against the expected ones, and return the axes.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.chisq_gof({"heads": 60, "tails": 40}).plot().get_ylabel()
        'Count'
        """
        from formulareg.plots.counts import plot_observed_expected

        labels = brief_labels(self._test.labels)
        observed, expected = self.observed.set_axis(labels), self.expected.set_axis(labels)
        return plot_observed_expected(observed, expected, ax)

    def _by_bin(self, values: Floats | Ints, name: str) -> "pd.Series[Any]":
        return pd.Series(values, self._test.labels.copy(), name=name, copy=True)


def chisq_gof(
    counts: object,
    expected: object = None,
    *,
    params: Mapping[str, float] | None = None,
    ddof: int = 0,
    min_expected: float = 5,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
) -> GoodnessOfFitResult:
    """Test whether counts fit expected shares, or a distribution.

    Against a distribution, the bins are sorted, gaps are filled with zeros, the ends are opened
    to the whole support, and sparse bins are pooled. The summary says what was done.

    Parameters
    ----------
    counts : Series, dict or list
        Counts by bin. Bins are names, numbers, `pandas.cut` intervals, or text such as ``"7+"``,
        ``"<10"`` and ``"10-19"``. A column of categories, not yet counted, also serves, as
        does the pair that `numpy.histogram` returns.
    expected : optional
        None for equal shares. Or probabilities, counts or ratios; a dict or Series is matched by
        label. Or a scipy.stats distribution, or one of ``"normal"``, ``"poisson"``,
        ``"exponential"``, ``"binomial"``, ``"geometric"``, ``"negative_binomial"``,
        ``"uniform"``, ``"gamma"``, ``"lognormal"`` and ``"weibull"``.
    params : dict, optional
        Parameters to fix, as scipy.stats names them. The others are estimated, unless the
        distribution is frozen. Give the binomial its ``n`` if that is known.
    ddof : int
        How many parameters were estimated from these counts elsewhere.
    min_expected : float
        Ordered bins are pooled until each expects this many. Named categories are never pooled:
        if one expects fewer, the p-value is exact or simulated.
    statistic : {"pearson", "g"}
        Pearson's X², or the likelihood ratio G.
    method : {"auto", "asymptotic", "exact", "monte-carlo"}
        The source of `pvalue`. ``"auto"`` takes the limiting distribution unless expected counts
        are small. That limit allows for estimates made from finer data than the bins.
    seed : int or None
        Seeds the simulation, so that it is repeatable.

    Returns
    -------
    GoodnessOfFitResult

    Examples
    --------
    >>> import formulareg as fr
    >>> round(fr.chisq_gof([315, 108, 101, 32], [9, 3, 3, 1]).pvalue, 4)
    0.9254
    >>> counts = fr.datasets.load("bacteria").set_index("clumps").squares
    >>> result = fr.chisq_gof(counts, "poisson")
    >>> round(result.statistic, 3), result.df
    (74.946, 6)
    """
    settings = Settings(Options(statistic, method, seed), ddof, min_expected)
    notes: list[str] = []
    found = read_frequencies(counts, notes)
    if names_distribution(expected):
        model = read_distribution(expected, params)
        found = found.without_total(notes)
        by_name = model.name == "uniform" and params is None and model.free and not found.ranges
        if not by_name:
            return GoodnessOfFitResult(fit_counts(found, model, settings, notes))
        expected = None  # uniform over named categories
    elif params is not None:
        raise FormularegError("params belong to a distribution: name one, such as 'poisson'.")
    return GoodnessOfFitResult(against_shares(found, expected, settings, notes))


def chisq_gof_sample(
    values: object,
    distribution: object,
    *,
    bins: object = None,
    params: Mapping[str, float] | None = None,
    ddof: int = 0,
    min_expected: float = 5,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
    progress: bool | None = None,
) -> GoodnessOfFitResult:
    """Bin a sample of numbers, and test whether it fits a distribution.

    Parameters are estimated from the sample itself, and `pvalue` allows for that. If the values
    are rounded, bins meet midway between recorded values. Missing values are left out and counted.

    Parameters
    ----------
    values : Series, array or list
        The sample. A Dask Series is summarised partition by partition.
    distribution : str or scipy.stats distribution
        As `expected` is for `chisq_gof`.
    bins : int or sequence, optional
        A number of equally probable bins, or edges as for `pandas.cut`; the end bins are opened.
        By default ⌈2 n^0.4⌉ equally probable bins, or as many as expect `min_expected` each; data
        with few possible values get a bin for each.
    params, ddof, min_expected, statistic, method, seed
        As for `chisq_gof`.
    progress : bool, optional
        Whether to show a progress bar for Dask. By default, long passes do.

    Returns
    -------
    GoodnessOfFitResult

    Examples
    --------
    >>> import numpy as np
    >>> import formulareg as fr
    >>> waits = np.random.default_rng(1).exponential(10, size=200)
    >>> fr.chisq_gof_sample(waits, "exponential").pvalue < 0.05
    False
    >>> fr.chisq_gof_sample(waits, "normal").pvalue < 0.05
    True
    """
    settings = Settings(Options(statistic, method, seed), ddof, min_expected)
    model = read_distribution(distribution, params)
    sample, name = read_sample(values, whole=model.discrete, progress=progress)
    return GoodnessOfFitResult(fit_raw(sample, name, model, bins, settings))
