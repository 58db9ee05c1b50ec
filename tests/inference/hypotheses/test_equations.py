import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr

FORMULA = "y ~ a + x + I(x**2) + z"


@pytest.fixture
def model(small):
    return fr.ols(FORMULA, small)


@pytest.mark.parametrize(
    "hypothesis",
    [
        "I(x ** 2) + 2*a[T.q] - z",
        "I(x**2)+2*a[T.q]=z",
        " I( x **2 ) - `z` == -a[T.q] * 2",
        "(2*`I(x**2)` + 4*a[T.q])/2 − z = 0",
        [0, 2, 0, 0, 1, -1],
        np.array([[0, 2, 0, 0, 1, -1]]),
        {"I(x**2)": 1, "z": -1, "a[T.q]": 2},
        pd.Series({"z": -1, "I(x ** 2)": 1, "a[T.q]": 2}),
        ([0, 2, 0, 0, 1, -1], 0),
    ],
)
def test_every_form_gives_the_same_test(small, model, hypothesis):
    peer = smf.ols(FORMULA, small).fit().t_test([0, 2, 0, 0, 1, -1])
    table = model.t_test(hypothesis)
    assert list(table.index) == ["2*a[T.q] + I(x ** 2) - z = 0"]
    expected = [peer.effect, peer.sd, peer.tvalue, 6, peer.pvalue, *peer.conf_int()[0]]
    assert_allclose(table.iloc[0], [np.ravel(value)[0] for value in expected], rtol=1e-9)


@pytest.mark.parametrize(
    "hypothesis",
    ["x = 2, z = -0.5", ["x = 2", "z = -0.5"], "x = 2, z = -.5, x + z = 1.5", "x = -4*z = 2"],
)
def test_joint_tests(small, model, hypothesis):
    peer = smf.ols(FORMULA, small).fit().f_test("x = 2, z = -0.5")
    test = pickle.loads(pickle.dumps(model.f_test(hypothesis)))
    assert test.df == (2, 6)
    assert_allclose([test.statistic, test.pvalue], [peer.fvalue, peer.pvalue], rtol=1e-9)


def test_a_terms_name_stands_for_its_coefficients(model):
    expected = model.anova().loc["a", "F"]
    for hypothesis in ("a", "a = 0", {"a[T.q]": 0, "a[T.r]": 0}):
        assert model.f_test(hypothesis).statistic == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:a has levels that differ only")
def test_awkward_names_are_told_apart(small):
    small["a"] = small.a.map({"p": "0", "q": "q, r = 1", "r": "q,r=1"})
    data = small.assign(**{"x-z": small.w, "7": small.g})
    model = fr.ols("y ~ a + x + z + `x-z` + `7` + x:z + C(b, Treatment('v'))", data)
    for name, value in model.params.items():
        assert model.t_test(f"{name} = 7").estimate.item() == pytest.approx(value)
    assert model.t_test("x-z").estimate.item() == pytest.approx(model.params.x - model.params.z)
    assert len(model.t_test('C(b,Treatment("v"))[T.u]')) == 1


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_one_sided_tests(small, alternative):
    peer = stats.ttest_1samp(small.y, 12, alternative=alternative)
    table = fr.ols("y ~ 1", small).t_test("Intercept = 12", alternative=alternative)
    expected = [peer.statistic, peer.pvalue, *peer.confidence_interval()]
    assert_allclose(table[["statistic", "pvalue", "lower", "upper"]].iloc[0], expected)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("zz = 0", "Did you mean 'z'"),
        ("a[T.p]", "baseline"),
        ("I(x**3)", r"no coefficient 'I\(x\*\*3\)'"),
        ("x * z", "not a linear"),
        ("x > 0", "alternative="),
        ("x = 0, x = 1", "contradict"),
        ([1, 2], "each of the 6"),
        ([0] * 6, "involve a coefficient"),
        ([np.nan] * 6, "missing"),
        ([[1] * 6, [1]], "equal length"),
        (([[1] * 6], [1, 2]), "2 values"),
        ({"nothing": 1}, "no coefficient"),
    ],
)
def test_bad_hypotheses(model, hypothesis, message):
    with pytest.raises(fr.FormularegError, match=message):
        model.f_test(hypothesis)


PIECES = ["x", "z", "a[T.q]", "I(x**2)", "1", "2.5", "1e", *"+-*/=,() `[{}'", "**"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_is_tested_or_refused(model, text):
    try:
        table = model.t_test(text)
    except fr.FormularegError:
        return
    assert np.isfinite(table).all(axis=None)


def test_only_estimable_combinations_are_tested(small):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ x + I(2*x)", small)
    assert model.t_test("x + 2*I(2*x)").estimate.item() == pytest.approx(2.3468531)
    with pytest.warns(fr.FormularegWarning, match="Not estimable"):
        assert np.isnan(model.t_test("x").estimate.item())
    with pytest.warns(fr.FormularegWarning, match="not estimable"):
        assert np.isnan(model.f_test("x").pvalue)


@pytest.mark.parametrize(
    "formulas", [("y ~ a + z", "y ~ 0 + a + z"), ("y ~ x + z", "y ~ 0 + x + I(5 - x) + z")]
)
def test_robust_f_does_not_depend_on_how_the_constant_is_coded(small, formulas):
    first, second = (fr.ols(formula, small, weights="w", cov_type="HC1") for formula in formulas)
    assert second.fvalue == pytest.approx(first.fvalue, rel=1e-10)


def test_terms_may_stand_among_equations(small):
    model = fr.ols("y ~ poly(x, 2) + a + z", small)
    expected = fr.anova(
        fr.ols("I(y - z) ~ 1", small), fr.ols("I(y - z) ~ poly(x, 2) + a + z", small)
    )
    test = model.f_test("poly(x,2), a = 0, z = 1")
    assert (test.statistic, test.df) == (pytest.approx(expected.F.iloc[1]), (5, 6))
