"""Inverse prediction, against Fieller's formula and the bands that it inverts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr

ENDS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    x, noise = random.uniform(1, 10, 48), random.normal(size=48)
    columns = {"x": x, "z": random.normal(size=48), "g": list("abcdef") * 8, "noise": noise}
    return pd.DataFrame(columns).assign(
        y=3 + 2 * x + noise,
        bowl=(x - 5) ** 2 + noise,
        rate=10 * x / (2 + x) + 0.3 * noise,
        effect=1 + 9 / (1 + (4 / x) ** 3) + 0.2 * noise,
        died=x + 2 * noise > 5,
    )


def fieller(model, target, noise, critical):
    """Solve (a + b x − y)² = t² (noise + var(a + b x)) for x."""
    (a, b), ((aa, ab), (_, bb)) = model.params, model.cov_params().to_numpy() * critical**2
    constant = (a - target) ** 2 - aa - noise * critical**2
    return np.sort(np.roots([b * b - bb, 2 * (b * (a - target) - ab), constant]))


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_line_has_fiellers_interval(data, repeats):
    model = fr.ols("y ~ x", data)
    found = model.inverse_predict(10, weights=repeats, alpha=0.1).iloc[0]
    expected = fieller(model, 10, model.scale / repeats, stats.t.isf(0.05, 46))
    assert_allclose(found[["lower", "upper"]], expected, rtol=1e-12)
    spread = (found.estimate - data.x.mean()) ** 2 / (47 * data.x.var())
    se = model.sigma / model.params["x"] * np.sqrt(1 / repeats + 1 / 48 + spread)
    assert_allclose(found.se, se, rtol=1e-6)


def test_the_dose_for_a_probability(data):
    model = fr.logit("died ~ log(x)", data)
    found, (a, b) = model.inverse_predict(0.9).iloc[0], model.params
    expected = [(np.log(9) - a) / b, *fieller(model, np.log(9), 0, stats.norm.isf(0.025))]
    assert_allclose(found[ENDS], np.exp(expected), rtol=1e-10)


@pytest.mark.parametrize(
    ("fit", "formula", "y", "fitted_with", "asked_with"),
    [
        (fr.ols, "y ~ poly(x, 3)", 12, {}, {"kind": "confidence"}),
        (fr.ols, "y ~ ns(x, 3)", 12, {}, {}),
        (fr.ols, "y ~ I(1 / (x + 1))", 10, {}, {}),
        (fr.ols, "log(y) ~ log(x)", 2, {}, {}),
        (fr.ols, "log10(y + 1) ~ sqrt(x)", 10, {}, {"back_transform": "median"}),
        (fr.ols, "y ~ x", 10, {"sigma": 0.5}, {}),
        (fr.ols, "y ~ x", 10, {"weights": "x"}, {"weights": 4}),
        (fr.ols, "y ~ x", 10, {"cov_type": "CR2", "groups": "g"}, {}),
        (fr.rlm, "y ~ x", 10, {}, {}),
        (fr.glm, "y ~ x", 10, {"family": "gamma"}, {}),
        (fr.nls, "rate ~ v * x / (k + x)", 6, {}, {}),
        (fr.nls, "effect ~ lo + (hi - lo) / (1 + (x / c)**b)", 5, {}, {}),
    ],
)
def test_the_band_meets_the_reading_at_each_end(data, fit, formula, y, fitted_with, asked_with):
    model = fit(formula, data, **fitted_with)
    (places,) = model.inverse_predict(y, **asked_with)[ENDS].to_numpy()
    band = model.predict_interval({"x": places}, **asked_with)
    assert_allclose([band.fit[0], band.upper[1], band.lower[2]], y, rtol=1e-9)


def test_other_columns(data):
    model = fr.ols("y ~ x * g + z", data)
    found = model.inverse_predict([10, 12], by="g", at={"z": 1}).reset_index()
    assert found.g.tolist() == list("aabbccddeeff")
    assert_allclose(model.predict_interval(found.assign(x=found.lower, z=1)).upper, found.y)
    held = model.inverse_predict(10, "x")
    new = {"x": held.estimate.iloc[0], "g": list("abcdef"), "z": data.z.mean()}
    assert_allclose(model.predict(pd.DataFrame(new)).mean(), 10)
    assert "Averaged with equal weights over g." in held.notes


def test_a_slope_that_may_be_zero_leaves_the_interval_unbounded(data):
    with pytest.warns(fr.FormularegWarning) as caught:
        found = fr.ols("noise ~ x", data).inverse_predict([0, 5])
    assert found[["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]] * 2
    unbounded, gap = (str(warning.message) for warning in caught)
    assert "0, 5 the interval is unbounded" in unbounded
    assert "noise = 5 the interval has a gap" in gap


def test_a_parabola_reaches_a_value_twice_or_never(data):
    model = fr.ols("bowl ~ poly(x, 2)", data)
    powers = np.polyfit(data.x, data.bowl, 2)
    barely = np.polyval(powers, -powers[1] / (2 * powers[0])) + 1e-7
    for y in (5, barely):
        with pytest.warns(fr.FormularegWarning, match="more than once"):
            found = model.inverse_predict(y)
        assert_allclose(found.estimate, np.sort(np.roots(powers - [0, 0, y])))
    with pytest.warns(fr.FormularegWarning, match="never reaches bowl = -20"):
        assert model.inverse_predict(-20)[ENDS].isna().all(axis=None)
    assert "also reaches bowl = 22 outside" in model.inverse_predict(22).notes[-1]


def test_a_curve_is_not_followed_through_its_pole(data):
    model = fr.nls("rate ~ v * x / (k + x)", data)
    with pytest.warns(fr.FormularegWarning):
        found = model.inverse_predict(model.params["v"] + np.array([-0.3, 0.1, 2]))
    assert found.estimate.isna().tolist() == [False, True, True]
    assert_allclose(found.upper, [np.inf, np.inf, np.nan])
    assert (found.lower.iloc[:2] > 10).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e9, 0), (-1, 1e6)])
def test_units_do_not_matter(data, scale, shift):
    plain = fr.ols("y ~ x", data).inverse_predict(10)
    moved = fr.ols("y ~ x", data.assign(x=data.x * scale + shift)).inverse_predict(10)
    assert_allclose(np.sort((moved[ENDS] - shift) / scale), np.sort(plain[ENDS]))
    assert_allclose(moved.se / abs(scale), plain.se, rtol=1e-4)


def test_dask_and_missing_readings(data):
    found = fr.ols("y ~ x", dd.from_pandas(data, 2)).inverse_predict([np.nan, 10])
    assert found[ENDS].iloc[0].isna().all()
    assert_allclose(found[ENDS].iloc[1:], fr.ols("y ~ x", data).inverse_predict(10)[ENDS])


@pytest.mark.parametrize(
    ("fit", "formula", "options", "y", "message"),
    [
        (fr.ols, "y ~ x + z", {}, 10, "Say which"),
        (fr.ols, "y ~ g", {}, 10, "numeric column"),
        (fr.ols, "y ~ x", {}, "ten", "list of numbers"),
        (fr.ols, "y ~ x", {"weights": "x"}, 10, "Pass weights="),
        (fr.ols, "y ~ x", {"absorb": "g"}, 10, "absorb="),
        (fr.logit, "died ~ x", {}, 50, "between 0 and 1"),
    ],
)
def test_refusals(data, fit, formula, options, y, message):
    with pytest.raises(fr.FormularegError, match=message):
        fit(formula, data, **options).inverse_predict(y)
