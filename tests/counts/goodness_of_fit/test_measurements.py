"""Measurements as people record and bin them: rounded, cut short, and labelled with units."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import formulareg as fr
from tests.benchmarks.size_of_fit_tests import ROUTES, STEPS, TRUTHS, rejections

NO_ZEROS = {1: 406, 2: 271, 3: 180, 4: 90, 5: 36, 6: 17}
BINNINGS = {
    "cut": lambda x: pd.cut(x, 8).value_counts(),
    "cut left": lambda x: pd.cut(x, 8, right=False).value_counts(),
    "cut as text": lambda x: pd.cut(x, 8).value_counts().rename(index=str),
    "histogram": lambda x: np.histogram(x, 8),
}


@pytest.mark.parametrize("route", ROUTES)
def test_true_distributions_are_rejected_one_time_in_twenty(route):
    """A quick version of tests/benchmarks/size_of_fit_tests.py."""
    rates = [rejections(name, step, route, 1000, 25)[0] for name in TRUTHS for step in STEPS]
    assert stats.binomtest(round(25 * sum(rates)), 25 * len(rates), 0.05).pvalue > 0.01


@pytest.mark.filterwarnings("ignore:The distribution expects")
@pytest.mark.parametrize("route", ["cut", "histogram", "sample"])
@pytest.mark.parametrize("digits", [0, 1, 12])
def test_uniform_and_skewed_samples_are_not_normal(rng, route, digits):
    for values in rng.uniform(58, 77, 1000), 55 + rng.gamma(3, 2, 1000):
        assert ROUTES[route](values.round(digits), "normal", None).pvalue < 1e-4


@pytest.mark.parametrize("binning", BINNINGS)
@pytest.mark.parametrize(
    ("step", "dtype"), [(1, int), (0.1, float), (0.1, "float32"), (0.5, float), (1000, float)]
)
@pytest.mark.parametrize("extra", [0, 4])
def test_equal_widths_show_the_rounding(rng, binning, step, dtype, extra):
    """The expected count of a bin is that of the recorded values that really fell in it."""
    steps = np.r_[rng.normal(67, 3, 20_000).round().clip(56, 78), 78 + extra]
    values = (steps * step).round(1).astype(dtype)
    truth = stats.norm(67 * step, 3 * step)
    result = fr.chisq_gof(BINNINGS[binning](values), "normal", min_expected=1)
    last_values = np.sort(steps)[result.observed.cumsum()[:-1] - 1]
    below = stats.norm.cdf((last_values + 0.5) * step, *result.params)
    assert_allclose(result.expected.cumsum()[:-1], len(steps) * below, rtol=1e-6)
    assert_allclose(result.params, truth.args, rtol=0.02)


@pytest.mark.parametrize("binning", ["cut", "histogram"])
@pytest.mark.parametrize("offset", [1e9, 1.7e12])
def test_rounding_is_found_far_from_zero(rng, binning, offset):
    values = rng.normal(67, 3, 1000).round()
    near, far = (fr.chisq_gof(BINNINGS[binning](x), "normal") for x in (values, values + offset))
    assert "rounded to the nearest 1:" in far.notes[0]
    assert_allclose(far.expected, near.expected, rtol=0.01)  # floats there are 0.0002 apart


def test_empty_bins_may_be_missing_from_a_cut(rng):
    counts = pd.cut(np.r_[rng.normal(67, 3, 2000).round(), 86], 12).value_counts()
    assert not counts.all()
    full, seen = (fr.chisq_gof(x, "normal").statistic for x in (counts, counts[counts > 0]))
    assert_allclose(seen, full, rtol=1e-6)


def test_labels_that_pandas_rounded_are_evenly_spaced_again(rng):
    values = rng.normal(10, 0.002, 1000)
    rough, exact = (pd.cut(values, 8, precision=digits) for digits in (3, 12))
    assert_allclose(*(fr.chisq_gof(x, "normal").pvalue for x in (rough, exact)), rtol=1e-4)
    with pytest.raises(fr.DataError, match="precision=12"):
        fr.chisq_gof(rough, stats.norm(10, 0.002))
    assert fr.chisq_gof(exact, stats.norm(10, 0.002)).pvalue > 0.01


@pytest.mark.parametrize(
    ("shift", "bins"), [(0, [-np.inf, 61, 63.5, 66, 68.5, 71, np.inf]), (0.2, 9)]
)
def test_rounding_that_the_labels_hide_is_asked_for(rng, shift, bins):
    counts = pd.cut(rng.normal(67, 3, 5000).round() + shift, bins).value_counts()
    with pytest.warns(fr.FormularegWarning, match="Pass rounded_to=1 "):
        assert fr.chisq_gof(counts, "normal").pvalue < 1e-4
    assert fr.chisq_gof(counts, "normal", rounded_to=1).pvalue > 0.01
    assert fr.chisq_gof(counts, "normal", rounded_to=0).pvalue < 1e-4


def test_a_real_shift_is_not_put_down_to_rounding(rng):
    histogram = np.histogram(rng.normal(170.5, 9, 20_000).clip(136, 204), np.arange(135, 206, 10))
    with pytest.warns(fr.FormularegWarning, match="Pass rounded_to=1 "):
        assert fr.chisq_gof(histogram, stats.norm(170, 9)).pvalue < 1e-4


def test_a_grid_need_not_start_at_zero():
    """Galton's (1886) heights of 928 adult children, whose end classes are 61.7 and 73.7."""
    heights = [61.7, *np.arange(622, 733, 10) / 10, 73.7]
    counts = [5, 7, 32, 59, 48, 117, 138, 120, 167, 99, 64, 41, 17, 14]
    sample = np.repeat(heights, counts)
    shares = np.diff(
        stats.norm.cdf([0, *np.arange(61.7, 74), 99], sample.mean(), sample.std(ddof=1))
    )
    for result in (
        fr.chisq_gof_sample(sample, "normal"),
        fr.chisq_gof(pd.Series(counts, heights), "normal"),
    ):
        assert_allclose(result.statistic, stats.chisquare(counts, 928 * shares).statistic)


def test_a_stray_value_joins_the_nearest_midpoint():
    result = fr.chisq_gof({4.5: 10, 7.5: 40, 9.9: 1, 10.5: 70, 13.5: 45, 16.5: 12}, "normal")
    assert result.observed.tolist() == [10, 40, 71, 45, 12]


@pytest.mark.parametrize(
    ("seen", "unseen"), [(NO_ZEROS, [0]), ({0: 150, 1: 250, 2: 300, 3: 300}, [4, 5, 6])]
)
def test_an_unseen_value_counts_zero_at_either_end(seen, unseen):
    result, full = (fr.chisq_gof(x, "poisson") for x in (seen, seen | dict.fromkeys(unseen, 0)))
    assert_allclose([result.statistic, result.pvalue], [full.statistic, full.pvalue])
    if seen is NO_ZEROS:
        assert_allclose(result.pvalue, 1.3e-44, rtol=0.04)


def test_a_poisson_whose_zeros_could_not_be_seen():
    values = np.repeat(list(NO_ZEROS), list(NO_ZEROS.values()))
    mu = optimize.brentq(lambda mu: mu / (1 - np.exp(-mu)) - values.mean(), 1, 3)
    result = fr.chisq_gof_sample(values, "poisson", bins=[0, 1, 2, 3, 4, np.inf], truncated=True)
    assert_allclose(result.params["mu"], mu, rtol=1e-6)
    assert_allclose(result.expected.iloc[0], 1000 * mu / np.expm1(mu), rtol=1e-6)

    result = fr.chisq_gof(NO_ZEROS, "poisson", truncated=True)
    shares = stats.poisson.pmf(range(1, 7), *result.params)
    assert_allclose(result.expected, 1000 * shares / shares.sum())
    assert_allclose(result.expected @ np.arange(1, 7), values.sum(), rtol=1e-6)


def test_dropped_tails_are_warned_of_and_can_be_allowed_for(rng):
    edges = np.linspace(-2, 2, 9)
    tables = rng.multinomial(5000, np.diff(stats.norm.cdf([-9, *edges, 9])), 200)[:, 1:-1]
    intervals = pd.IntervalIndex.from_breaks(edges)
    for counts in pd.Series(tables[0], intervals), (tables[0], edges):
        with pytest.warns(fr.FormularegWarning, match="truncated=True"):
            fr.chisq_gof(counts, "normal", rounded_to=0)
    results = [
        fr.chisq_gof(pd.Series(x, intervals), "normal", truncated=True, rounded_to=0)
        for x in tables
    ]
    assert stats.kstest([result.pvalue for result in results], "uniform").pvalue > 0.01
    assert_allclose(np.mean([result.params["scale"] for result in results]), 1, atol=0.005)


@pytest.mark.parametrize("digits", [0, 12])
def test_a_truncated_sample_recovers_the_whole_distribution(rng, digits):
    values = rng.normal(170, 8, 20_000).round(digits)
    result = fr.chisq_gof_sample(values[values >= 165], "normal", truncated=True)
    assert_allclose(result.params, [170, 8], atol=0.4)
    assert result.pvalue > 0.01


@pytest.mark.parametrize(
    ("labels", "cuts"),
    [
        (["under 18 years", "18-24 years", "25-34 years", "35 years and over"], [17.5, 24.5, 34.5]),
        (["<18", "18-24", "25-34", "35+ yrs"], [17.5, 24.5, 34.5]),
        (["Under $10k", "$10k-20k", "$20-30k", "$30k+"], [10_000, 20_000, 30_000]),
    ],
)
def test_labels_may_carry_a_unit(labels, cuts):
    truth = stats.norm(cuts[1], cuts[0])
    result = fr.chisq_gof(pd.Series([25, 30, 25, 20], labels), truth)
    assert_allclose(result.expected, 100 * np.diff(truth.cdf([-np.inf, *cuts, np.inf])))


@pytest.mark.parametrize(
    "labels", [["6 months", "1 year", "2 years"], ["500", "1 million", "2 million"]]
)
def test_labels_in_different_units_are_names(labels):
    with pytest.raises(fr.DataError, match="cannot be read"):
        fr.chisq_gof(pd.Series([30, 45, 20], labels), stats.expon())


def test_an_edge_is_written_alike_in_both_its_bins(rng):
    summary = str(fr.chisq_gof_sample(rng.normal(size=400), "normal"))
    lows, highs = zip(*re.findall(r"^\((\S+), (\S+)[])]", summary, re.MULTILINE), strict=True)
    assert lows[1:] == highs[:-1]


def test_the_summary_is_short(bacteria):
    summary = fr.chisq_gof(bacteria, "poisson").summary()
    assert summary.facts["Null hypothesis"] == "the values follow a Poisson distribution"
    assert summary.facts["Critical value"].startswith("12.59")
    assert "Textbook p-value" not in summary.facts
    assert len(summary.notes) == 2


def test_equally_probable_bins_are_plotted_with_the_shape_of_the_distribution(rng):
    result = fr.chisq_gof_sample(rng.normal(170, 8, 500), "normal")
    ax = result.plot()
    areas = [bar.get_width() * bar.get_height() for bar in ax.patches]
    assert_allclose(areas, result.observed / 500)
    places, density = ax.lines[0].get_data()
    assert_allclose(density, stats.norm.pdf(places, *result.params), rtol=0.01)
    assert ax.get_title() == f"Fit to the normal distribution: p = {result.pvalue:.3f}"
