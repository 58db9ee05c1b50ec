"""`chisq_gof`: goodness of fit of counts that are already in categories or bins."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from formulareg.counts.goodness_of_fit.against_distribution import check_trials
from formulareg.counts.goodness_of_fit.against_shares import against_shares
from formulareg.counts.goodness_of_fit.binned_fit import MANY_BEYOND, BinnedFit, fit_bins
from formulareg.counts.goodness_of_fit.equal_widths import find_equal_widths
from formulareg.counts.goodness_of_fit.families import (
    Distribution,
    names_distribution,
    read_distribution,
)
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts, read_counts
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult
from formulareg.counts.goodness_of_fit.rounding import round_steps
from formulareg.counts.labels import read_range
from formulareg.counts.pvalues.choice import check_flag
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, FormularegError, listing

_LEVEL = 0.05


def chisq_gof(
    counts: object,
    expected: object = None,
    *,
    params: Mapping[str, float] | None = None,
    rounded_to: float | None = None,
    truncated: bool = False,
    as_given: bool = False,
    ddof: int = 0,
    min_expected: float = 5,
    statistic: str = "pearson",
    method: str = "auto",
    seed: int | None = 0,
) -> GoodnessOfFitResult:
    """Test whether counts fit expected shares, or a distribution.

    Against a distribution, the bins are sorted, values that were never seen count as zero, and
    sparse bins are pooled. The summary says what was done.

    Parameters
    ----------
    counts : Series, dict, list or DataFrame
        Counts by bin. Bins are names, numbers, `pandas.cut` intervals, or text such as ``"7+"``,
        ``"<10"`` and ``"10-19"``. A column of categories, not yet counted, also serves, as
        do the pair that `numpy.histogram` returns and a frame of two columns: bins and counts.
    expected : optional
        None for equal shares. Or probabilities, counts or ratios; a dict or Series is matched by
        label. Or a scipy.stats distribution, or one of ``"normal"``, ``"poisson"``,
        ``"exponential"``, ``"binomial"``, ``"geometric"``, ``"negative_binomial"``,
        ``"uniform"``, ``"gamma"``, ``"lognormal"`` and ``"weibull"``.
    params : dict, optional
        Parameters to fix, as scipy.stats names them. The others are estimated, unless the
        distribution is frozen. Give the binomial its ``n`` if that is known.
    rounded_to : float, optional
        The step that the values were recorded to before they were binned, or 0 for none. By
        default it is read from the labels, where they show it.
    truncated : bool
        Whether values beyond the bins could not be seen. The distribution is then cut off there.
    as_given : bool
        Take every number as a count, though it looks like a total or a raw value.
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
    options = GoodnessOfFitOptions(
        statistic,
        method,
        seed,
        ddof=ddof,
        min_expected=min_expected,
        rounded_to=rounded_to,
        truncated=truncated,
    )
    check_flag("as_given", as_given)
    notes: list[str] = []
    observed = read_counts(counts, notes, truncated=truncated, as_given=as_given)
    if names_distribution(expected):
        dist = read_distribution(expected, params)
        if not (observed.is_unlabelled and observed.counts.argmax() == 0):  # half may be zeros
            observed = observed.without_total(notes)
        by_name = dist.name == "uniform" and params is None and dist.free and not observed.ranges
        if not by_name:
            return _with_distribution(observed, dist, options, notes)
        observed, expected = replace(observed, as_given=True), None  # equal shares of names
    elif params is not None or rounded_to is not None or truncated:
        raise FormularegError(
            "params, rounded_to and truncated belong to a distribution: name one, such as "
            "'poisson', or leave them out."
        )
    return against_shares(observed, expected, options, notes)


def _with_distribution(
    observed: LabelledCounts, dist: Distribution, options: GoodnessOfFitOptions, notes: list[str]
) -> GoodnessOfFitResult:
    """Decide how the values were rounded, test them, and warn if the binning may be to blame."""
    if not observed.ranges:
        names = [label for label in observed.labels if read_range(label) is None]
        raise DataError(
            f"A distribution needs bins of numbers, but {listing(names)} cannot be read so. Label "
            "the counts with numbers, pd.cut intervals, or text such as '10-19', '<10' or '7+'."
        )
    options.check_rounding(dist)
    observed.refuse_raw_values(are_equal=dist.name in ("uniform", "randint"))
    if observed.is_unlabelled:
        last = len(observed.counts) - 1
        notes.append(
            f"The counts have no labels, and are taken as those of the values 0 to {last}."
        )
    fits = _Fits(observed.take(observed.sorted_order()), dist, options)
    step = options.rounded_to
    may_hide_rounding = step is None and not dist.discrete
    if may_hide_rounding and fits.equal_widths:
        step = fits.equal_widths.likeliest_step(fits.deviance, estimates=bool(dist.free)) or None
    chosen = fits.fit(step)
    check_trials(chosen.fit.distribution, fits.observed.ranges[-1].high, notes)
    fits.warn_of_lost_tails(step, notes)
    result = chosen.test(options, notes)
    if may_hide_rounding and result.pvalue < _LEVEL and (doubt := fits.doubt_of_rounding()):
        warn_and_note(doubt, notes)
        return chosen.test(options, notes)
    return result


class _Fits:
    """Fits of one distribution to sorted counts, under each step they may have been rounded to."""

    def __init__(
        self, observed: LabelledCounts, dist: Distribution, options: GoodnessOfFitOptions
    ) -> None:
        self.observed, self.dist, self.options = observed, dist, options
        self.equal_widths = find_equal_widths(observed)
        self.fit = cache(self._fit)

    def _fit(self, step: float | None, truncated: bool = False) -> BinnedFit:
        truncated |= self.options.truncated
        options = replace(self.options, rounded_to=step, truncated=truncated)
        usual = fit_bins(self.observed, self.equal_widths, self.dist, options)
        if step and self.equal_widths and (in_float32 := self.equal_widths.in_float32(step)):
            other = fit_bins(self.observed, in_float32, self.dist, options)
            return other if other.deviance() + 4 < usual.deviance() else usual  # if clearly better
        return usual

    def deviance(self, step: float) -> float:
        with suppress(DataError):  # such as a count in a bin that holds no multiple of the step
            return self.fit(step).deviance()
        return math.inf

    def pvalue(self, step: float | None, truncated: bool = False) -> float:
        with suppress(DataError):
            test = self.fit(step, truncated).test
            return test(replace(self.options, method="asymptotic"), []).pvalue
        return 0.0

    def warn_of_lost_tails(self, step: float | None, notes: list[str]) -> None:
        """Warn if the distribution expects many values beyond edges that may have dropped them."""
        binned = self.fit(step)
        is_mostly_beyond = 2 * binned.beyond.sum() > self.observed.counts.sum()
        if self.observed.is_unlabelled and is_mostly_beyond and not self.dist.discrete:
            remedy = "Label the counts, or pass both results of np.histogram."
            warn_and_note(f"Most of the distribution lies beyond the bins. {remedy}", notes)
        elif (beyond := binned.beyond[binned.is_range].sum()) >= MANY_BEYOND and self._may_drop(
            step
        ):
            warn_and_note(
                f"The distribution expects {beyond:,.0f} values beyond the outer edges. If such "
                "values were dropped, as pd.cut and np.histogram drop them, pass truncated=True, "
                "or bin again with -np.inf and np.inf as outer edges.",
                notes,
            )

    def _may_drop(self, step: float | None) -> bool:
        """Tell whether the edges may have dropped values. Even ones usually span the data.

        They are doubted if they look chosen, by a round width or by two short tails, and if a
        distribution that has lost just its tails fits well.
        """
        if (widths := self.equal_widths) is None:
            return True
        fewer, more = sorted(self.fit(step).beyond)
        if widths.spans_the_data or not (widths.has_round_width or fewer > more / 2):
            return False
        return self.pvalue(step, True) > 0.001 and self.fit(step, True).share_seen() > 0.75

    def doubt_of_rounding(self) -> str | None:
        """Return a warning if rounding that the intervals could hide would explain the misfit."""
        widths = [r.high - r.low for r in self.observed.ranges if r.has_low != r.has_high]
        if not (widths := [width for width in widths if width < math.inf]):
            return None
        width, n = float(np.median(widths)), self.observed.counts.sum()
        steps = round_steps(width / math.sqrt(n) / 2, width * 1.01, (5, 2, 1))
        for step in sorted(steps, key=lambda step: step != 1):  # whole numbers are likeliest
            is_possible = self.equal_widths is None or self.equal_widths.allows(step)
            if is_possible and (pvalue := self.pvalue(step)) >= _LEVEL:
                return (
                    f"Rounding alone could explain this misfit: if the values were rounded to "
                    f"{step:g}, then p = {pvalue:.2g}. Pass rounded_to={step:g} if they were, and "
                    "rounded_to=0 if they were not rounded."
                )
        return None
