"""Cases in which other tools mislead. The right values are R's."""

import numpy as np
import pandas as pd
import pytest

import formulareg as fr


def near(expected):
    """Match a value that was recorded to seven digits."""
    return pytest.approx(expected, rel=1e-6)


def test_weights_and_clusters_are_matched_by_index(small):
    assert fr.ols("y ~ x", small, weights=small.w[::-1]).params["x"] == near(2.4534325)
    shuffled = small.g.sample(frac=1, random_state=0)
    assert fr.ols("y ~ z", small, cov_type="CR1", groups=shuffled).bse["z"] == near(0.7940876)


def test_clustered_tests_use_the_clusters_df(small):
    model = fr.ols("y ~ z", small, cov_type="CR1", groups="g")
    assert model.t_test("z").iloc[0][["se", "pvalue", "df"]].tolist() == near(
        [0.7940876, 0.1212063, 3]
    )
    assert model.f_test("z").df == (1, 3)
    for pvalue in (model.f_pvalue, model.f_test("z").pvalue, model.anova().loc["z", "pvalue"]):
        assert pvalue == near(0.1212063)
    small.loc[11, "z"] = np.nan
    assert fr.ols("y ~ z", small, cov_type="CR1", groups="g").bse["z"] == near(0.6220569)


def test_hc3_uses_t(small):
    model = fr.ols("y ~ z", small, cov_type="HC3")
    assert [model.bse["z"], model.pvalues["z"]] == pytest.approx([0.6604194, 0.0274206], abs=1e-7)


def test_zero_and_negative_weights(small):
    small.loc[:3, "w"] = 0
    model = fr.ols("y ~ x", small, weights="w")
    assert (model.df_resid, model.bse["x"]) == (6, near(0.2620073))
    with pytest.raises(fr.DataError, match="negative"):
        fr.ols("y ~ x", small, weights=small.w - 1)


@pytest.mark.parametrize("step", [1, -1])
def test_hc3_with_a_row_of_leverage_one(small, step):
    small.loc[11, "a"] = "s"
    with pytest.warns(fr.FormularegWarning, match="index 11"):
        model = fr.ols("y ~ x + a", small[::step], cov_type="HC3")
    assert model.bse.isna().tolist() == [False, False, False, True, False]
    with pytest.warns(fr.FormularegWarning, match="NaN for a: .*leverage 1"):
        assert model.anova()["F"].isna().tolist() == [False, True, True]
    assert model.emmeans("a")["se"].isna().tolist() == [False, False, False, True]
    assert "leverage 1" in str(model.summary())


def test_too_few_clusters_for_a_joint_test(small):
    with pytest.warns(fr.FormularegWarning, match=r"NaN for a\[T.r\]: .* single cluster"):
        model = fr.ols("y ~ x + z + a", small, cov_type="CR1", groups="g")
    assert np.isnan([model.fvalue, model.f_pvalue]).all()
    assert "more than 4 clusters" in " ".join(model.summary().notes)
    with pytest.warns(fr.FormularegWarning, match="more than 4 clusters"):
        test = model.f_test(["x", "z", "a"])
    assert np.isnan(test.statistic)
    assert "clusters" in str(test)
    assert model.f_test(["x", "z"]).statistic > 0


def test_a_singular_clustered_covariance_gives_no_f():
    firms = fr.datasets.load("grunfeld")
    with pytest.warns(fr.FormularegWarning, match="single cluster"):
        model = fr.ols("invest ~ value + firm", firms, cov_type="cluster", groups="firm")
    with pytest.warns(fr.FormularegWarning, match="NaN for firm"):
        assert np.isnan(model.anova().loc["firm", "F"])


def test_weighted_influence(small):
    last = fr.ols("y ~ x", small, weights="w").influence().iloc[-1]
    assert last[["leverage", "cooks_d"]].tolist() == near([0.5136822, 3.7594257])


def test_type_one_keeps_the_written_order(small):
    table = fr.ols("y ~ x + a", small).anova(typ=1)
    assert list(table.index) == ["x", "a", "Residual"]
    assert table["F"].iloc[:2].tolist() == near([411.8391, 1.933034])


@pytest.mark.parametrize("coding", ["Treatment", "Treatment(-1)", "Sum", "Helmert", "Poly", "Diff"])
def test_type_three_whatever_the_coding(small, coding):
    table = fr.ols(f"y ~ C(a, {coding}) * C(b, {coding})", small).anova(typ=3)
    assert table["F"].iloc[:3].tolist() == near([46.07283, 4.590354, 0.0754882])


def test_type_two_with_an_empty_cell(small):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ a*b", small.drop(8))
    assert model.anova()["sum_sq"].iloc[:3].tolist() == near([722.12283, 30.24117, 0.985833])


def test_unknown_keywords(small):
    with pytest.raises(TypeError):
        fr.ols("y ~ x", small).anova(type=2)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ x + z", lambda d: d.iloc[1:], {}, "different rows"),
        ("y ~ x + z", lambda d: d.assign(z=d.z.mask(d.x == 3)), {}, "different rows"),
        ("log(y) ~ x + z", lambda d: d, {}, "different responses"),
        ("y ~ x + z", lambda d: d.assign(y=d.y + d.z), {}, "different responses"),
        ("y ~ x + z", lambda d: d, {"weights": "w"}, "different weights"),
        ("y ~ z + a", lambda d: d, {}, "not nested"),
        ("y ~ z", lambda d: d, {}, "not nested"),
        ("y ~ x + z", lambda d: d.assign(x=d.x**1.001), {}, "not nested"),
        ("y ~ z", lambda d: d, {"absorb": "a"}, "not nested"),
    ],
)
def test_nested_f_refuses(small, formula, change, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.anova(fr.ols("y ~ x", small), fr.ols(formula, change(small), **options))


def test_nested_f_uses_the_largest_models_variance(small):
    table = fr.anova(*(fr.ols(formula, small) for formula in ("y ~ 1", "y ~ z", "y ~ z + x")))
    assert table["pvalue"].iloc[1] == near(7.246288e-8)


def test_a_row_that_cannot_be_estimated(small):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ a*b", small.drop(8))
    new = pd.DataFrame({"a": ["q", "q"], "b": ["u", "v"]})
    with pytest.warns(fr.FormularegWarning, match="NaN in 1 row"):
        assert model.predict(new).tolist() == pytest.approx([46.1 / 3, np.nan], nan_ok=True)
    with pytest.warns(fr.FormularegWarning, match="NaN in 1 row"):
        assert model.predict_interval(new).isna().sum(axis=1).tolist() == [0, 4]
    with pytest.warns(fr.FormularegWarning, match="Not estimable.*'q'"):
        assert model.emmeans("a")["estimate"].isna().tolist() == [False, True, False]
    with pytest.warns(fr.FormularegWarning, match="Not estimable.*'p - q', 'q - r'"):
        assert model.pairwise("a")["estimate"].isna().tolist() == [True, False, True]


def test_weighted_prediction_intervals_need_the_new_weights(small):
    model, new = fr.ols("y ~ x", small, weights="w"), pd.DataFrame({"x": [3, 3], "w": [1, 4]})
    mean = model.predict_interval(new[["x"]], kind="confidence")
    for table in (
        model.predict_interval(new),
        model.predict_interval(new[["x"]], weights=[1, 4]),
        model.predict_interval(new[["x"]], weights=new.w[::-1]),
        model.predict_interval(new.rename(columns={"w": "k"}), weights="k"),
    ):
        assert (table.se**2 - mean.se**2).tolist() == pytest.approx([model.scale, model.scale / 4])
    with pytest.raises(fr.DataError, match="weights="):
        model.predict_interval(new[["x"]])
    with pytest.raises(fr.DataError, match="negative"):
        model.predict_interval(new, weights=-1)
    # This Series is named x, but the column x is not the weights.
    with pytest.raises(fr.DataError, match="weights="):
        fr.ols("y ~ x", small, weights=1 / small.x).predict_interval(new)
