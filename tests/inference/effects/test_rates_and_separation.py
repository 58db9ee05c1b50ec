"""Means and effects of models with an exposure, trials or separation, against their predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

CLAIMS = pd.DataFrame(
    {
        "age": ["old", "old", "young", "young"],
        "area": ["town", "farm", "town", "farm"],
        "claims": [9, 3, 20, 10],
        "years": [300, 100, 350, 150],
        "known": [0.1, 0.0, 0.2, 0.1],
    }
)


def test_adjusted_means_are_rates_per_unit_of_exposure():
    model = fr.poisson("claims ~ age", CLAIMS, exposure="years")
    assert_allclose(model.emmeans("age").estimate, [12 / 400, 30 / 500])
    for key in ("years", "exposure"):
        means = model.emmeans("age", at={key: 1000})
        assert_allclose(means.estimate, [30, 60])
        assert "Results are per 1,000 units of years." in means.notes
    assert_allclose(model.emmeans("age", offset=np.log(1000)).estimate, [30, 60])


def test_an_offset_beside_an_exposure_is_held_at_its_mean():
    model = fr.poisson("claims ~ age", CLAIMS, exposure="years", offset="known")
    for at, known in [(None, 0.1), ({"known": 0.5}, 0.5)]:
        expected = model.predict({"age": ["old", "young"], "years": 1, "known": known})
        assert_allclose(model.emmeans("age", at=at).estimate, expected)


def test_effects_keep_each_exposure_unless_it_is_set():
    model = fr.poisson("claims ~ age", CLAIMS, exposure="years")
    own = model.slopes("age")
    assert_allclose(own.estimate, 0.03 * CLAIMS.years.mean())
    assert "Each row keeps its own exposure (years)." in own.notes
    rate = model.slopes("age", at={"years": 1})
    assert_allclose(rate[["estimate", "se"]], [[0.03, np.sqrt(12 / 400**2 + 30 / 500**2)]])


def test_an_exposure_that_cannot_be_held_is_refused():
    model = fr.poisson("claims ~ age", CLAIMS, exposure="years")
    for value in (0, [1, 2], "1000", np.nan):
        with pytest.raises(fr.FormularegError, match="one number above 0"):
            model.emmeans("age", at={"years": value})
    with pytest.raises(fr.FormularegError, match="given twice"):
        model.emmeans("age", at={"years": 1}, offset=0)
    with pytest.raises(fr.FormularegError, match="years is also the exposure"):
        fr.poisson("claims ~ log(years)", CLAIMS, exposure="years").slopes("years")


def test_proportional_weights_count_trials():
    grouped = fr.logit("claims ~ age + area", CLAIMS, trials="years")
    outcomes = [
        CLAIMS.assign(y=1, n=CLAIMS.claims),
        CLAIMS.assign(y=0, n=CLAIMS.years - CLAIMS.claims),
    ]
    single = fr.logit("y ~ age + area", pd.concat(outcomes, ignore_index=True), counts="n")
    found, expected = (m.emmeans("age", weights="proportional") for m in (grouped, single))
    assert_allclose(found, expected, rtol=1e-7)
    assert "whatever their trials" in grouped.slopes().notes[0]


def test_complete_separation_gives_no_slope_of_zero():
    with pytest.warns(fr.FormularegWarning, match="Separation"):
        model = fr.logit("y ~ x", {"x": range(10), "y": [0] * 5 + [1] * 5})
    with pytest.warns(fr.FormularegWarning, match="separation makes infinite"):
        assert model.slopes()[["estimate", "se", "lower"]].isna().all(axis=None)


def test_a_risk_difference_survives_an_arm_with_no_events():
    with pytest.warns(fr.FormularegWarning, match="Separation"):
        model = fr.logit("y ~ arm", {"arm": ["control", "drug"], "y": [6, 0]}, trials=20)
    effect = model.slopes()
    assert_allclose(effect[["estimate", "se"]], [[-0.3, np.sqrt(0.3 * 0.7 / 20)]])
    assert any("add nothing to the errors" in note for note in effect.notes)


def test_effects_by_a_column_that_is_not_in_the_formula():
    wages = fr.datasets.load("wages")
    wages.loc[:4, "age"] = np.nan
    model = fr.logit("union ~ sex + age", wages, event="no")
    change = model.predict(wages.assign(sex="male")) - model.predict(wages.assign(sex="female"))
    for by in (
        ["region"],
        ["region", "sex"],
        ["union"],
        [wages.education > 12, wages.education > 15],
    ):
        expected = wages.assign(change=change).groupby(by).change.mean()
        assert_allclose(model.slopes("sex", by=by).estimate, expected)
    assert model.slopes().summary().facts["Event"] == "union = no"


def test_a_list_of_weights_is_shown_with_its_order():
    model = fr.ols("claims ~ area", CLAIMS)
    note = "A list of weights is taken in the order farm, town."
    assert note in model.contrast("area", {"a": [1, -1]}).notes
    assert note not in model.contrast("area", {"a": {"town": 1, "farm": -1}}).notes


def test_a_ratio_says_when_its_weights_make_it_a_power():
    model = fr.poisson("claims ~ age", CLAIMS, exposure="years")
    plain, doubled = (model.contrast("age", {"a": {"young": k, "old": -k}}) for k in (1, 2))
    assert_allclose([plain.estimate, doubled.estimate], [[2], [4]])
    assert ["power" in " ".join(one.notes) for one in (plain, doubled)] == [False, True]


def test_a_table_of_frequencies_given_as_trials_is_warned_of():
    table = {"arm": ["a", "a", "b", "b"], "ill": [1, 0, 1, 0], "n": [3, 4, 2, 5]}
    with pytest.warns(fr.FormularegWarning, match="pass counts= in place of trials="):
        fr.logit("ill ~ arm", table, trials="n")
    assert not fr.logit("ill ~ arm", table | {"n": [1] * 4}, trials="n").summary().notes


def test_complete_separation_leaves_no_mean_at_one_half():
    with pytest.warns(fr.FormularegWarning, match="Separation"):
        model = fr.logit("y ~ g", {"g": list("aaabbb"), "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(fr.FormularegWarning, match="Not estimable"):
        found = pd.concat([model.emmeans("g"), model.t_test("Intercept")])
    assert found.estimate.isna().all()
    assert model.predict({"g": ["a", "b"]}).tolist() == [0, 1]


def test_a_slope_says_that_it_leaves_out_a_jump():
    model = fr.ols("wage ~ age + I(age > 50)", fr.datasets.load("wages"))
    assert any("jumps of I(age > 50)" in note for note in model.slopes().notes)
    assert_allclose(model.slopes("I(age > 50)").estimate, model.params["I(age > 50)[T.True]"])


def test_clustered_means_under_complete_separation_are_blank():
    data = {"x": range(12), "y": [0] * 6 + [1] * 6, "g": list("ab") * 6, "ward": list("pqr") * 4}
    with pytest.warns(fr.FormularegWarning):
        means = fr.logit("y ~ x + g", data, cov_type="CR2", groups="ward").emmeans("g")
    assert means.estimate.isna().all()
