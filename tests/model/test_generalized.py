"""What `glm` accepts and refuses, and what its models report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import formulareg as fr
from formulareg.errors import quietly
from tests.fitting.glm.conftest import rows  # noqa: F401


@pytest.fixture
def data(rows):  # noqa: F811
    return rows


@pytest.mark.parametrize(
    ("labels", "event", "shown"),
    [
        ([False, True], None, "True"),
        (["no", "yes"], None, "yes, rather than no"),
        (["FALSE", "TRUE"], None, "TRUE, rather than FALSE"),
        (pd.Categorical(["No", "Yes"], ["Yes", "maybe", "No"]), None, "Yes, rather than No"),
        (["well", "ill"], "ill", "ill, rather than well"),
        ([1, 2], 2, "2, rather than 1"),
        ([1, 0], 0, "0, rather than 1"),
        (pd.array([0, 1], dtype="Int64"), None, "1"),
    ],
)
def test_every_coding_of_two_outcomes_gives_the_same_fit(data, labels, event, shown):
    coded = data.assign(y=pd.Series(labels).iloc[data.y].array)
    model = fr.logit("y ~ x", coded, event=event)
    assert_allclose(model.tidy(), fr.logit("y ~ x", data).tidy())
    assert f"y = {shown}\n" in str(model)


def test_trials_equal_their_single_rows(data):
    grouped = fr.logit("successes ~ x", data, trials="n")
    single = data.loc[data.index.repeat(data.n)]
    single = single.assign(y=single.groupby(level=0).cumcount().to_numpy() < single.successes)
    assert_allclose(grouped.tidy(), fr.logit("y ~ x", single).tidy(), 1e-8)
    assert_allclose(fr.logit("I(successes / n) ~ x", data, trials="n").tidy(), grouped.tidy(), 1e-9)
    assert_allclose(grouped.resid + grouped.fittedvalues, data.successes / data.n, atol=1e-15)
    empty = pd.concat([data, data.head(2).assign(successes=0, n=0)])
    assert_allclose(fr.logit("successes ~ x", empty, trials="n").tidy(), grouped.tidy())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y + 1) ~ x", {}, "event=2"),
        ("successes ~ x", {}, 'trials="n"'),
        ("I(successes / n) ~ x", {}, "is a share.*trials="),
        ("I(successes / n) ~ x", {"weights": "n"}, "is a share.*trials="),
        ("I(100 * successes / n) ~ x", {"trials": "n"}, "percentage"),
        ("n ~ x", {"trials": 3}, "exceeds its trials"),
        ("y ~ x", {"trials": "time"}, "not a whole number"),
        ("I(y + 1) ~ x", {"trials": np.arange(400) % 5 * 2}, "exceeds its trials"),
        ("answer ~ x", {"trials": "n"}, "counts="),
        ("I(answer == 'No') ~ x", {"trials": "n"}, "counts="),
        ("y ~ x", {"offset": "log(time)"}, "exposure='time'"),
        ("y ~ x", {"trials": 0}, "whole number from 1"),
        ("g ~ x", {"event": "b"}, r"I\(g == 'b'\)"),
        ("C(y + 1) ~ x", {}, "event=2"),
        ("answer ~ x", {"event": "yes"}, "'No', 'Yes'"),
        ("I(0 * y) ~ x", {}, "0 in every row"),
        ("y ~ x", {"exposure": "time"}, "log or the cloglog"),
        ("y ~ x", {"link": "inverse"}, "link must be one of"),
        ("y ~ x", {"method": "firth", "absorb": "g"}, r"C\(firm\)"),
        ("I(visits - 1) ~ x", {"family": "poisson"}, "is negative"),
        ("cost ~ x", {"family": "poisson"}, 'cov_type="HC1"'),
        ("visits ~ x", {"family": "poisson", "exposure": "y"}, "0 or negative"),
        ("visits ~ x", {"family": "poisson", "offset": "g"}, "must hold numbers"),
        ("visits ~ x", {"family": "poisson", "trials": "n"}, "exposure="),
        ("visits ~ x", {"family": "gamma"}, "quasipoisson"),
        ("cost ~ x", {"family": "gamma", "method": "firth"}, "binomial family"),
        ("y ~ x", {"family": "logistic"}, "family must be one of"),
    ],
)
def test_refusals_give_the_remedy(data, formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.glm(formula, data, **{"family": "binomial"} | options)


def test_poisson_takes_any_response_from_0_under_a_robust_covariance(data):
    model = fr.poisson("cost ~ x", data, cov_type="HC1")
    tiny = fr.poisson("I(cost * 1e-12) ~ x", data, cov_type="HC1")
    assert_allclose(tiny.tidy().loc["x"], model.tidy().loc["x"], 1e-7)
    with pytest.raises(fr.DataError, match="not whole numbers"):
        model.fit(cov_type="nonrobust")


def test_new_rows_bring_their_exposure(data):
    model = fr.poisson("visits ~ x", data, exposure="time")
    rate = np.exp(model.params.sum())
    new = {"x": [1, 1, 1], "time": [1, 10, np.nan]}
    assert_allclose(model.predict(new), [rate, 10 * rate, np.nan])
    assert_allclose(fr.poisson("visits ~ x", data, offset=np.log(data.time)).tidy(), model.tidy())
    with pytest.raises(fr.DataError, match="need a column 'time'"):
        model.predict({"x": [1]})


def test_ratios_are_those_of_a_two_by_two_table():
    table = {"exposed": [0, 1], "ill": [10, 30]}
    odds = fr.logit("ill ~ exposed", table, trials=100)
    se = np.sqrt(1 / 10 + 1 / 90 + 1 / 30 + 1 / 70)
    expected = 27 / 7 * np.exp(np.array([0, -1, 1]) * stats.norm.isf(0.025) * se)
    assert_allclose(
        odds.tidy(exponentiate=True).loc["exposed", ["estimate", "lower", "upper"]], expected
    )
    assert "odds ratio" in str(odds)
    risk = fr.glm("ill ~ exposed", table, family="binomial", link="log", trials=100)
    assert risk.summary().tables[1].frame.loc["exposed", "risk ratio"] == pytest.approx(3)
    with pytest.raises(fr.FormularegError, match="slopes"):
        fr.probit("ill ~ exposed", table, trials=100).tidy(exponentiate=True)


def test_overdispersion_draws_a_warning_and_its_remedies_do_not(data):
    with pytest.warns(fr.FormularegWarning, match="overdispersed.*negative_binomial.*cov_type"):
        assert "overdispersed" in str(fr.poisson("bursts ~ x + z", data))
    with pytest.warns(fr.FormularegWarning, match="overdispersed.*quasibinomial"):
        fr.logit("I(5 * y) ~ x", data, trials=5)
    assert "overdispersed" not in str(fr.poisson("bursts ~ x + z", data, cov_type="HC1"))


def test_survey_weights_draw_a_warning_unless_the_covariance_is_robust(data):
    with pytest.warns(fr.FormularegWarning, match="survey weights"):
        fr.logit("y ~ x", data, weights=1000 * data.time)
    large, small = (
        fr.logit("y ~ x", data, weights=k * data.time, cov_type="HC1") for k in (1e3, 1)
    )
    assert_allclose(large.tidy(), small.tidy())
    assert "survey" in str(fr.logit("y ~ x", data, weights="n"))


def test_logit_has_only_its_own_link(data):
    with pytest.raises(fr.FormularegError, match=r"call glm\(\)"):
        fr.logit("y ~ x", data, link="probit")


def test_one_surprising_event_is_not_overdispersion():
    data = {"y": [1, 0, *[4, 6] * 20], "time": [1e-4, 1, *[5] * 40]}
    model = fr.poisson("y ~ 1", data, exposure="time")
    assert model.pearson_chi2 > 100 * model.df_resid
    assert "overdispersed" not in str(model)


def test_a_log_linear_model_gives_the_g_test_of_its_table():
    counts = np.array([[30, 12, 25], [18, 40, 22]])
    cells = {"a": np.repeat(list("pq"), 3), "b": list("uvw") * 2, "n": counts.ravel()}
    with quietly():
        small, saturated = fr.poisson("n ~ a + b", cells), fr.poisson("n ~ a * b", cells)
    expected = stats.chi2_contingency(counts, lambda_="log-likelihood")
    test = small.goodness_of_fit()
    assert (test.method, test.df) == ("deviance", 2)
    assert_allclose([test.statistic, test.pvalue], expected[:2])
    assert_allclose(fr.anova(saturated, small).iloc[1][["statistic", "pvalue"]], expected[:2])
    assert np.isnan(saturated.goodness_of_fit().pvalue)


def test_a_binary_response_is_grouped(data):
    model = fr.logit("y ~ x + z", data)
    groups = pd.DataFrame({"y": data.y, "p": model.fittedvalues}).groupby(
        pd.qcut(model.fittedvalues, 10, labels=False)
    )
    sums, sizes = groups.sum(), groups.size()
    test = model.goodness_of_fit()
    assert (test.method, test.df) == ("Hosmer-Lemeshow", 8)
    assert test.statistic == pytest.approx(
        sum((sums.y - sums.p) ** 2 / sums.p / (1 - sums.p / sizes))
    )
    pooled = fr.logit("y ~ g + I(x > 0)", data).goodness_of_fit()
    saturated = fr.anova(fr.logit("y ~ g + I(x > 0)", data), fr.logit("y ~ g * I(x > 0)", data))
    assert_allclose([pooled.statistic, pooled.df], saturated.iloc[1][["statistic", "df"]])


@pytest.mark.parametrize("kind", ["binary", "small counts", "few trials"])
def test_goodness_of_fit_keeps_its_size_where_the_deviance_would_not(kind):
    rng, pvalues = np.random.default_rng(0), []
    x = rng.normal(size=300)
    for _ in range(150):
        if kind == "small counts":
            model = fr.poisson("y ~ x", {"x": x, "y": rng.poisson(np.exp(x - 0.5))})
        else:
            trials = 1 if kind == "binary" else 3
            y = rng.binomial(trials, special.expit(x))
            model = fr.logit("y ~ x", {"x": x, "y": y}, trials=trials)
        pvalues.append(model.goodness_of_fit().pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001


def test_nested_models(data):
    small, large = (
        fr.poisson(f"visits ~ {t}", data, exposure="time") for t in ("x + z", "poly(x, 2) + z + g")
    )
    row = fr.anova(large, small).iloc[1]
    assert_allclose(row[["statistic", "df"]], [2 * (large.llf - small.llf), 5])
    robust = fr.anova(small, large.fit(cov_type="HC1")).iloc[1]
    names = [name for name in large.params.index if name.startswith("g") or name.endswith("[1]")]
    b, v = large.params[names], large.fit(cov_type="HC1").cov_params().loc[names, names]
    assert robust["statistic"] == pytest.approx(b @ np.linalg.solve(v, b))
    first, second = (
        fr.glm(f"bursts ~ {t}", data, family="negative_binomial") for t in ("x", "x + z")
    )
    assert fr.anova(first, second)["statistic"].iloc[1] == pytest.approx(
        2 * (second.llf - first.llf)
    )
    with quietly():
        for other, message in [
            (fr.poisson("visits ~ x + g", data, exposure="time"), "not nested"),
            (fr.poisson("visits ~ x + z + g", data), "another offset"),
            (fr.poisson("visits ~ x + z + g", data[1:], exposure="time"), "different rows"),
            (fr.ols("visits ~ x + z + g", data), "one family"),
        ]:
            with pytest.raises(fr.FormularegError, match=message):
                fr.anova(small, other)


def test_type_three_tests_do_not_depend_on_the_coding(data):
    data = data.assign(h=data.z > 0)
    full = fr.logit("y ~ C(g, Sum) * C(h, Sum)", data)
    columns = full.design_matrix().filter(regex=r"^C\(h|:").to_numpy()
    expected = fr.logit("y ~ columns", data).deviance - full.deviance
    assert columns.shape[1] == 5
    assert fr.logit("y ~ g * h", data).anova(3).loc["g", "statistic"] == pytest.approx(expected)


def test_compare_keeps_probabilities_apart_from_densities(data):
    text = str(fr.compare(fr.ols("I(answer == 'Yes') ~ x", data), fr.logit("answer ~ x", data)))
    assert "AIC cannot be compared between a model of counts or events" in text
    assert "different data" not in text


def test_the_curve_of_a_rate_is_per_unit_of_exposure(data):
    model = fr.poisson("visits ~ x", data, exposure="time")
    ax = model.plot_fit()
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, model.predict({"x": x, "time": 1}))
    assert_allclose(
        np.sort(ax.collections[0].get_offsets()[:, 1]), np.sort(data.visits / data.time)
    )


def test_plots(data):
    model = fr.logit("answer ~ x", data)
    ax = model.plot_fit()
    points = np.asarray(ax.collections[0].get_offsets())
    assert ax.get_ylabel() == "Probability of answer = Yes"
    assert 10 <= len(points) <= 20
    assert np.abs(points[:, 1] - model.predict({"x": points[:, 0]})).mean() < 0.1
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, model.predict({"x": x}))
    ax = model.plot_coefficients()
    assert ax.get_xscale() == "log"
    assert_allclose(ax.lines[-1].get_xdata(), np.exp(model.params["x"]))


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"family": "binomial"}),
        ("successes", {"family": "binomial", "trials": "n"}),
        ("visits", {"family": "poisson", "exposure": "time"}),
        ("bursts", {"family": "negative_binomial"}),
        ("cost", {"family": "gamma"}),
    ],
)
def test_quantile_residuals_are_normal_when_the_model_is_right(data, response, options):
    panel = fr.glm(f"{response} ~ x + z + g", data, **options).plot().axes[0]
    assert panel.get_ylabel() == "Quantile residual"
    assert stats.kstest(panel.collections[0].get_offsets()[:, 1], "norm").pvalue > 0.01
