import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr
from formulareg.probability.quadratic_form import chance_negative


@pytest.mark.parametrize(("above", "below"), [(1, 1), (1, 40), (30, 2), (45, 50)])
@pytest.mark.parametrize("ratio", [1e-4, 0.3, 1, 50])
def test_a_quadratic_form_with_two_weights_is_an_f_ratio(above, below, ratio):
    weights = np.repeat([1 / above, -ratio / below], [above, below])
    assert_allclose(chance_negative(weights), stats.f.cdf(ratio, above, below), rtol=1e-9)


def test_a_perfect_fit_has_nothing_to_test(small):
    with pytest.warns(fr.FormularegWarning, match="perfect"):
        assert fr.ols("I(x / 3) ~ x", small).diagnostics().isna().all(axis=None)


def test_tests_with_nothing_to_work_on_are_nan(small):
    table = fr.ols("y ~ a", small).diagnostics()
    assert list(table.index[table.pvalue.isna()]) == ["reset"]
    assert_allclose(table.loc["white"], table.loc["breusch_pagan"])
    assert np.isnan(fr.ols("y ~ x + z + w + g", small).diagnostics().pvalue["white"])


def test_limits_on_size():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=5001), "a": rng.integers(0, 90, 5001)}
    with pytest.warns(fr.FormularegWarning, match="White's test is NaN"):
        table = fr.ols("y ~ C(a)", data).diagnostics()
    assert list(table.index[table.pvalue.isna()]) == ["white", "shapiro", "reset"]
    assert table.statistic["shapiro"] > 0.99


@pytest.mark.parametrize("lags", [2, 12])
def test_breusch_godfrey_with_more_lags(lags):
    import statsmodels.formula.api as smf
    from statsmodels.stats.diagnostic import acorr_breusch_godfrey

    firms = fr.datasets.load("grunfeld")
    statistic, pvalue, *_ = acorr_breusch_godfrey(smf.ols("invest ~ value", firms).fit(), lags)
    found = fr.ols("invest ~ value", firms).diagnostics(lags=lags).loc["breusch_godfrey"]
    assert found.tolist() == pytest.approx([statistic, lags, pvalue], rel=1e-9)


@pytest.mark.parametrize("lags", [0, 1.5, 19])
def test_impossible_lags_are_refused(lags):
    with pytest.raises(fr.FormularegError, match="from 1 to 18"):
        fr.ols("cents ~ year", fr.datasets.load("stamps")).diagnostics(lags=lags)


def test_only_a_failed_test_draws_its_remedy():
    wages = fr.datasets.load("wages")
    plain, logged = (fr.ols(f"{y} ~ education + age", wages) for y in ("wage", "log(wage)"))
    assert "HC3" in " ".join(plain.diagnostics().notes)
    assert "HC3" not in " ".join(logged.diagnostics().notes)
    assert "allows for that" in plain.fit(cov_type="HC1").diagnostics().notes[0]


def test_shapiro_wilk_of_many_rows_is_scipys():
    model = fr.ols("y ~ 1", {"y": np.random.default_rng(0).lognormal(size=5001)})
    with pytest.warns(UserWarning, match="5000"):
        expected = stats.shapiro(model.resid).statistic
    assert model.diagnostics().statistic["shapiro"] == pytest.approx(expected, rel=1e-7)


def test_the_tests_follow_the_models_own_time():
    firms = fr.datasets.load("grunfeld").sort_values(["firm", "year"])
    options = {"cov_type": "HAC", "time": "year", "panel": "firm"}
    shuffled = fr.ols("invest ~ value", firms.sample(frac=1, random_state=1), **options)
    expected = fr.ols("invest ~ value", firms).diagnostics()
    assert shuffled.diagnostics().statistic.tolist() == pytest.approx(expected.statistic.tolist())
