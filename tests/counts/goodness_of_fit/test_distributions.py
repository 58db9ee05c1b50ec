"""Goodness of fit to a distribution, from counts and from samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr
from formulareg.counts.goodness_of_fit.bins import Bins

# Name, a member of the family, and which of its parameters are given.
FAMILIES = [
    ("normal", stats.norm(loc=1e6, scale=3), ()),
    ("exponential", stats.expon(scale=1e-5), ()),
    ("gamma", stats.gamma(a=2.5, scale=3), ()),
    ("gamma", stats.gamma(a=40, scale=3), ("scale",)),
    ("lognormal", stats.lognorm(s=1.5, scale=40), ()),
    ("weibull", stats.weibull_min(c=30, scale=300), ()),
    ("poisson", stats.poisson(mu=300), ()),
    ("binomial", stats.binom(n=30, p=0.3), ("n",)),
    ("geometric", stats.geom(p=0.1), ()),
    ("negative_binomial", stats.nbinom(n=3, p=0.2), ()),
    (stats.logistic, stats.logistic(loc=5, scale=2), ()),
    (stats.beta, stats.beta(a=2, b=7), ()),
]
families = pytest.mark.parametrize(
    ("name", "truth", "fixed"), FAMILIES, ids=[truth.dist.name for _, truth, _ in FAMILIES]
)


def assert_likeliest(params, free, log_likelihood):
    for key in free:
        nudge = 1e-4 * (params["scale"] if key == "loc" else params[key])
        for shift in nudge, -nudge:
            assert log_likelihood({**params, key: params[key] + shift}) < log_likelihood(params)


@families
def test_a_sample_gives_maximum_likelihood(name, truth, fixed, rng):
    x = truth.rvs(500, random_state=rng)
    result = fr.chisq_gof_sample(x, name, params={key: truth.kwds[key] for key in fixed})
    free = truth.kwds.keys() - fixed
    assert set(result.params.index) == set(truth.kwds)
    assert result.df == len(result.observed) - 1 - len(free)
    assert_allclose([result.observed.sum(), result.expected.sum()], 500)
    assert (
        result.pvalue_chi2
        <= result.pvalue
        <= stats.chi2.sf(result.statistic, result.df + len(free))
    )
    if name == "normal":
        assert_allclose(result.params, [x.mean(), x.std(ddof=1)], rtol=1e-10)
    else:
        density = getattr(truth.dist, "logpmf", None) or truth.dist.logpdf
        assert_likeliest(result.params.to_dict(), free, lambda p: density(x, **p).sum())


@families
def test_intervals_give_grouped_maximum_likelihood(name, truth, fixed, rng):
    edges = np.r_[-np.inf, truth.ppf([0.15, 0.3, 0.55, 0.7, 0.9]), np.inf]
    counts = pd.Series(
        pd.cut(truth.rvs(500, random_state=rng), pd.IntervalIndex.from_breaks(edges))
    )
    result = fr.chisq_gof(counts, name, params={key: truth.kwds[key] for key in fixed})
    observed, params = counts.value_counts(sort=False).to_numpy(), result.params.to_dict()

    def shares(params):
        return np.diff(truth.dist.cdf(edges, **params))

    assert_likeliest(params, truth.kwds.keys() - fixed, lambda p: observed @ np.log(shares(p)))
    wanted = stats.chisquare(observed, 500 * shares(params), ddof=len(truth.kwds) - len(fixed))
    assert_allclose([result.statistic, result.pvalue], wanted, rtol=1e-8)


def test_a_frozen_distribution_estimates_nothing(rng):
    x, truth = rng.normal(1, 2, 200), stats.norm(1, 2)
    wanted = stats.chisquare(np.histogram(x, truth.ppf(np.linspace(0, 1, 18)))[0])
    for result in (
        fr.chisq_gof_sample(x, truth),
        fr.chisq_gof_sample(x, "normal", params={"loc": 1, "scale": 2}),
    ):
        assert result.df == 16  # ⌈2 × 200^0.4⌉ bins
        assert_allclose([result.statistic, result.pvalue], wanted)


@pytest.mark.parametrize("offset", [0, 1.7e12])
def test_chernoff_lehmann_limit_for_normal_quartiles(rng, offset):
    result = fr.chisq_gof_sample(rng.normal(offset, 10, 200), "normal", bins=4)
    z = stats.norm.ppf([0.25, 0.5, 0.75])
    slopes = [np.diff(np.r_[0, d, 0]) for d in (stats.norm.pdf(z), z * stats.norm.pdf(z) / 2**0.5)]
    first, second = (1 - 4 * slope @ slope for slope in slopes)

    grid = (np.arange(400) + 0.5) / 50
    rest = np.maximum(result.statistic - first * grid[:, None] ** 2 - second * grid**2, 0)
    weights = 2 * stats.norm.pdf(grid) / 50
    assert result.df == 1
    assert_allclose(result.pvalue, weights @ stats.chi2.sf(rest, 1) @ weights, rtol=1e-3)


@pytest.mark.parametrize(
    "labels",
    [
        ["<3", "3-4", "5", "6+"],
        ["≤ 2", "3–4", 5, "≥6"],
        ["<=2", "3 to 4", "5.0", ">5"],
        ["under 3", "[3, 5)", "(4, 5]", "6 or more"],
        ["1-2", "3..4", "5", "6-9"],  # closed ends
        pd.IntervalIndex.from_breaks([0, 2, 4, 5, 9]),
        pd.IntervalIndex.from_breaks([0, 3, 5, 6, 10], closed="left"),
    ],
)
def test_forms_of_bins_in_any_order(labels):
    result = fr.chisq_gof(pd.Series([25, 40, 15, 20], labels).sort_values(), stats.poisson(4))
    assert result.observed.tolist() == [25, 40, 15, 20]
    assert_allclose(result.expected, 100 * np.diff(stats.poisson.cdf([-1, 2, 4, 5, np.inf], 4)))


@pytest.mark.parametrize(
    ("labels", "cuts"),
    [
        (["<10", "10-19", "20-29", "30+"], [9.5, 19.5, 29.5]),
        (["0-10", "10-20", "20-30", "30-40"], [10, 20, 30]),
        (["0.0-9.9", "10.0-19.9", "20.0-29.9", ">= 30"], [9.95, 19.95, 29.95]),
        (["0-8", "10-18", "20-28", "30-38"], [9, 19, 29]),
        ([5, 15, 25, 35], [10, 20, 30]),
    ],
)
def test_boundaries_of_measured_classes(labels, cuts):
    result = fr.chisq_gof(pd.Series([15, 35, 30, 20], labels), stats.norm(20, 10))
    assert_allclose(
        result.expected, 100 * np.diff(stats.norm.cdf([-np.inf, *cuts, np.inf], 20, 10))
    )


def test_gaps_are_filled_with_zeros():
    result = fr.chisq_gof({4: 20, 0: 30, 1: 25, 3: 25}, "poisson")
    assert result.observed.to_dict() == {0: 30, 1: 25, 2: 0, 3: 25, "≥ 4": 20}
    assert "never seen count as zero" in result.notes[0]


@given(st.lists(st.floats(0, 12), min_size=1, max_size=30))
def test_pooling_keeps_the_total_and_meets_the_minimum(expected):
    size = len(expected)
    bins = Bins(np.arange(size + 1) - 0.5, np.arange(size), [None] * size, step=1)
    pooled, sums = bins.pooled(np.array(expected), 5)
    assert pooled.counts.sum() == bins.counts.sum()
    assert_allclose(sums.sum(), sum(expected))
    assert len(sums) == 1 or sums.min() > 5 - 1e-8
    assert len(sums) == size or min(expected) < 5


def test_single_values_give_the_mean_and_deviation(rng):
    inches = pd.Series(rng.normal(68, 3, 400).round())
    result = fr.chisq_gof(inches.value_counts(), "normal")
    assert_allclose(result.params, [inches.mean(), inches.std()])
    assert_allclose(
        result.expected.loc[68], 400 * np.diff(stats.norm.cdf([67.5, 68.5], *result.params))
    )


@pytest.mark.parametrize(
    "record",
    [np.round, lambda x: x.round(1).astype("float32"), lambda x: (x / 2.54).round() * 2.54],
)
def test_rounding_is_not_mistaken_for_misfit(rng, record):
    assert fr.chisq_gof_sample(record(rng.normal(170, 4, 100_000)), "normal").pvalue > 0.01
    assert fr.chisq_gof_sample(record(rng.logistic(170, 2, 10_000)), "normal").pvalue < 1e-6


@pytest.mark.parametrize("finer", [1, 1000])
@pytest.mark.parametrize("step", [0.5, 0.1, 1e-9])
def test_a_few_finer_values_do_not_change_the_rounding(rng, finer, step):
    exact = rng.normal(170, 7, 5000)
    x = pd.Series(np.r_[170.5, (exact[1:finer] / step).round() * step, exact[finer:].round()])
    for result in fr.chisq_gof_sample(x, "normal"), fr.chisq_gof(x.value_counts(), "normal"):
        assert "rounded to the nearest 1:" in " ".join(result.notes)
        assert result.pvalue > 0.01


def test_rounded_zeros_do_not_break_a_positive_distribution(rng):
    result = fr.chisq_gof_sample(rng.gamma(1.5, 3, 5000).round(), "gamma")
    assert_allclose(result.params, [1.5, 3], rtol=0.06)


def test_uniform_spans_the_bins_or_the_faces(rng):
    assert_allclose(
        fr.chisq_gof({"0-10": 30, "10-20": 20, "20-40": 50}, "uniform").expected, [25, 25, 50]
    )
    assert fr.chisq_gof({"a": 9, "b": 9, "c": 9}, "uniform").df == 2
    rolls = rng.integers(1, 7, 120)
    assert_allclose(
        fr.chisq_gof_sample(rolls, "uniform").pvalue, stats.chisquare(np.bincount(rolls)[1:]).pvalue
    )


def test_geometric_counts_failures_if_zero_occurs():
    counts = pd.Series([50, 26, 12, 7, 5])
    from_one = fr.chisq_gof(counts.set_axis(range(1, 6)), "geometric")
    assert_allclose(fr.chisq_gof(counts, "geometric").statistic, from_one.statistic)
    assert_allclose(fr.chisq_gof(counts, "geometric", params={"p": 0.5}).expected.iloc[0], 50)
    ranged = fr.chisq_gof({"0-1": 75, "2-3": 19, "4+": 6}, "geometric", params={"p": 0.5})
    assert_allclose(ranged.expected, [75, 18.75, 6.25])


@pytest.mark.parametrize("last", [5, "5+"])
def test_negative_binomial_stops_at_its_poisson_limit(last):
    counts = {0: 8, 1: 45, 2: 80, 3: 60, 4: 25, last: 6}
    result = fr.chisq_gof(counts, "negative_binomial")
    assert_allclose(result.expected, fr.chisq_gof(counts, "poisson").expected, rtol=1e-3)
    assert "no more than Poisson" in " ".join(result.notes)


def test_data_that_miss_the_distribution_are_rejected():
    assert fr.chisq_gof([30, 40, 20, 10], stats.poisson(10)).pvalue < 1e-100


def test_the_bootstrap_agrees_with_the_limit(rng):
    x = rng.normal(size=2000)
    simulated = fr.chisq_gof_sample(x, "normal", bins=4, method="monte-carlo")
    limit = fr.chisq_gof_sample(x, "normal", bins=4)
    assert (
        abs(simulated.pvalue - limit.pvalue)
        < 3 * simulated.pvalue_se
        < limit.pvalue - limit.pvalue_chi2
    )


def test_edges_are_closed_on_the_right_and_opened_at_the_ends(rng):
    x = pd.Series([*rng.poisson(5, 300), None], dtype="Int64")
    result = fr.chisq_gof_sample(x, "poisson", bins=[1, 3, 5, 7, 9])
    assert result.observed.index.tolist() == ["0–3", "4–5", "6–7", "≥ 8"]
    assert result.observed.tolist() == np.histogram(x.dropna(), [0, 4, 6, 8, 99])[0].tolist()
    assert result.notes[0] == "Left out 1 missing value."


@pytest.mark.filterwarnings("ignore:The number of trials")
@pytest.mark.parametrize(("n", "p"), [(5, 0.5), (30, 0.3), (12, 0.9)])
@pytest.mark.parametrize("fixed", [False, True])
def test_a_binomials_trials_are_the_likeliest(rng, n, p, fixed):
    x = rng.binomial(n, p, 1000)
    trials = np.arange(x.max(), 300)[:, None]
    likelihood = stats.binom.logpmf(x, trials, p if fixed else x.mean() / trials).sum(axis=1)
    result = fr.chisq_gof_sample(x, "binomial", params={"p": p} if fixed else None)
    assert result.params["n"] == trials[likelihood.argmax()].item()
    assert result.df == len(result.observed) - 3 + fixed


def test_trials_beyond_doubt_cost_nothing_and_doubtful_ones_are_reported():
    weldon = [185, 1149, 3265, 5475, 6114, 5194, 3067, 1331, 403, 105, 14, 4, 0]
    known, free = (fr.chisq_gof(weldon, "binomial", params=x) for x in ({"n": 12}, None))
    assert_allclose([*free.params, free.pvalue], [*known.params, known.pvalue], rtol=1e-3)
    grouped = np.diff(stats.binom.cdf([-1, 1, 3, 5, 6, 12], 12, 0.3)) * 1e6
    with pytest.warns(fr.FormularegWarning, match="estimated, as 12"):
        fr.chisq_gof(pd.Series(grouped.round(), ["0-1", "2-3", "4-5", "6", "7+"]), "binomial")


def test_a_pareto_starts_at_the_least_value(rng):
    x = 40 * (1 + rng.pareto(3, 500))
    b, _, scale = stats.pareto.fit(x, floc=0)
    assert_allclose(fr.chisq_gof_sample(x, stats.pareto).params, [b, scale])


def test_g_has_williams_correction_in_the_limit(rng):
    x = rng.normal(size=100)
    g = fr.chisq_gof_sample(x, "normal", statistic="g")
    assert "Williams" in g.method
    assert_allclose(g.statistic, stats.power_divergence(g.observed, g.expected, lambda_=0)[0])
    corrected = g.statistic / (1 + (len(g.observed) + 1) / 600)
    assert stats.chi2.sf(corrected, g.df) < g.pvalue < stats.chi2.sf(corrected, g.df + 1)


def test_a_small_rounded_sample_keeps_enough_bins(rng):
    for _ in range(20):
        result = fr.chisq_gof_sample(rng.normal(50, 10, 30).round(), "normal")
        assert result.df >= 1
        assert result.expected.min() >= 5


def test_a_histogram_brings_its_edges(rng):
    counts, edges = np.histogram(rng.normal(size=500), [-9, -1, 0, 1, 9])
    result = fr.chisq_gof((counts, edges), stats.norm())
    assert_allclose(result.expected, 500 * np.diff(stats.norm.cdf(edges)))


def test_likely_mistakes_are_warned_of(rng):
    with pytest.warns(fr.FormularegWarning, match="beyond the outer edges"):
        fr.chisq_gof(pd.cut(rng.poisson(2, 500), [0, 1, 2, 3, 20]).value_counts(), "poisson")
    with pytest.warns(fr.FormularegWarning, match="np.histogram"):
        fr.chisq_gof([10, 30, 40, 20], stats.norm(50, 3))
    with pytest.warns(fr.FormularegWarning, match="outside its edges"):
        fr.chisq_gof(pd.cut(rng.normal(size=150), [-2.2, -1, 0, 1, 2.2]), "normal")


@pytest.mark.parametrize(
    ("counts", "name", "options", "message"),
    [
        ({"<1": 10, "1-2": 20, "3+": 30}, "normal", {}, "3 bins, less 1, less 2"),
        ([3, 1, 4, 1, 5, 2, 6] * 9, "poisson", {}, "raw values"),
        ([10, 20, 30, 5], "poisson", {"rounded_to": 5}, "whole numbers"),
        ([10, 20, 30, 5], "normal", {"rounded_to": -1}, "0 or more"),
        ([10, 20, 30, 5], "normal", {"truncated": "no"}, "truncated"),
        ([10, 20, 30, 5], stats.norm(500, 1), {"truncated": True}, "cannot be truncated"),
        ([10, 20, 30, 5], None, {"truncated": True}, "belong to a distribution"),
        ([3, 4, 2, 1], "poisson", {}, "after pooling"),
        ([10, 20, 30], "poison", {}, "Did you mean 'poisson'"),
        ([10, 20, 30, 5, 2, 1], stats.betabinom, {}, "fix some of 'n'"),
        ([10, 20, 30], stats.vonmises, {}, "vonmises_line"),
        ([10, 20, 30, 5], "binomial", {"params": {"n": 2}}, "counts at 3"),
        ([10, 20, 30, 5], "normal", {"params": {"mean": 2}}, "'loc', 'scale'"),
        ([10, 20, 30, 5], "normal", {"params": {"scale": -2}}, "cannot have"),
        ([10, 20, 30, 5], stats.norm(), {"params": {"loc": 2}}, "frozen"),
        ([10, 20, 30, 5], None, {"params": {"loc": 2}}, "belong to a distribution"),
        ([10, 20, 30, 5], "poisson", {"method": "exact"}, "no exact p-value"),
        ({"low": 9, "high": 9}, "poisson", {}, "'low', 'high' cannot be read"),
        ({-1: 9, 0: 9, 1: 9}, "poisson", {}, "counts at -1"),
        ({0.5: 9, 1: 9, 2: 9}, "poisson", {}, "no whole number"),
        ({"0-5": 9, "5-9": 9, "10+": 9}, "poisson", {}, "overlap"),
        ({0: 9, 1: 9, 999_999_999: 1}, "poisson", {}, "limit of 1,000,000 bins"),
        ({"<5": 9, "5-9": 9, "10+": 9}, "uniform", {}, "where a uniform"),
    ],
)
def test_refused_counts(counts, name, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.chisq_gof(counts, name, **options)


@pytest.mark.parametrize(
    ("spoil", "name", "options", "message"),
    [
        (lambda x: x.astype(str), "normal", {}, "pd.to_numeric"),
        (lambda x: np.r_[x, np.inf], "normal", {}, "infinite"),
        (lambda x: x * np.nan, "normal", {}, "no values"),
        (lambda x: x * 0, "normal", {}, "one value"),
        (lambda x: x[:12], "normal", {}, "more data"),
        (lambda x: -x, "exponential", {}, "never gives"),
        (lambda x: np.r_[x, 0], "lognormal", {}, "above that"),
        (lambda x: x, "poisson", {}, "whole numbers"),
        (lambda x: x, "normal", {"bins": [3, 2, 1]}, "increasing"),
        (lambda x: x.round(1), "normal", {"rounded_to": 1}, "not rounded to 1"),
        (lambda x: x, "gamma", {"bins": [1, 2, 3, 4], "truncated": True}, "not truncated"),
        (lambda x: x, None, {}, "must be a name"),
    ],
)
def test_refused_samples(rng, spoil, name, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.chisq_gof_sample(spoil(rng.gamma(3, size=100)), name, **options)


@pytest.mark.parametrize("family", ["normal", "poisson"])
@pytest.mark.parametrize(
    ("first", "last"), [("<=30", "70+"), ("<30", ">71"), ("under 31", "(70, inf)")]
)
def test_loosely_typed_open_ends_hold_the_rest(family, first, last):
    counts, middle = [46, 272, 682, 682, 272, 46], ["31-40", "41-50", "51-60", "61-70"]
    tidy, loose = (
        fr.chisq_gof(dict(zip([low, *middle, high], counts, strict=True)), family)
        for low, high in [("<=30", "71+"), (first, last)]
    )
    assert loose.df == tidy.df
    assert_allclose(loose.statistic, tidy.statistic)


def test_a_value_skipped_before_an_open_end_is_reported():
    with pytest.warns(fr.FormularegWarning, match="No bin holds the value between 3 and '>4'"):
        fr.chisq_gof({0: 20, 1: 35, 2: 25, 3: 12, ">4": 8}, "poisson")


def test_uneven_midpoints_are_refused():
    with pytest.raises(fr.DataError, match="unevenly spaced"):
        fr.chisq_gof({2.5: 393, 7.5: 239, 15: 233, 25: 86, 35: 49}, "exponential")


@pytest.mark.parametrize(
    "draw", [lambda r: r.uniform(0, 20, 1000).round(), lambda r: r.integers(0, 21, 1000)]
)
def test_a_uniform_sample_on_a_grid_keeps_its_size(draw):
    rng = np.random.default_rng(0)
    rejected = sum(fr.chisq_gof_sample(draw(rng), "uniform").pvalue < 0.05 for _ in range(300))
    assert stats.binomtest(rejected, 300, 0.05).pvalue > 0.01


def test_a_geometric_whose_first_bin_may_hold_zero_says_how_to_choose():
    values = np.random.default_rng(0).geometric(0.2, 1000)
    plain, lowest = (
        pd.cut(values, [0, 2, 4, 6, 10, np.inf], include_lowest=x) for x in (False, True)
    )
    with pytest.warns(fr.FormularegWarning, match="If they start at 1"):
        fr.chisq_gof(lowest, "geometric")
    chosen = fr.chisq_gof(lowest, "geometric", params={"loc": 0})
    assert_allclose(chosen.statistic, fr.chisq_gof(plain, "geometric").statistic)


def test_the_last_bin_of_a_histogram_is_closed():
    histogram = np.histogram(np.random.default_rng(0).integers(1, 7, 600), 6)
    result = fr.chisq_gof(histogram, stats.randint(1, 7))
    assert_allclose(result.pvalue, stats.chisquare(histogram[0]).pvalue)
