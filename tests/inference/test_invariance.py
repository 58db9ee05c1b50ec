"""Results that must not depend on origins, codings, blocks, absorption or partitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.fitting import working


@pytest.fixture(scope="module")
def wages():
    return fr.datasets.load("wages")


def same(first, second, rtol=1e-8):
    assert_allclose(np.asarray(first, dtype=float), np.asarray(second, dtype=float), rtol, 1e-11)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_far_origin_changes_nothing(wages, cov_type):
    wages = wages.assign(wage=(wages.wage * 64).round() / 64)  # so that adding 1e9 is exact
    far = wages.assign(age=wages.age + 10**9, wage=wages.wage + 10**9)
    first, second = (
        fr.ols("wage ~ age * sector + education", data, weights="education", cov_type=cov_type)
        for data in (wages, far)
    )
    for call in (
        lambda m: m.anova(1),
        lambda m: m.anova(2),
        lambda m: [m.fvalue, m.press],
        lambda m: m.influence(),
        lambda m: m.diagnostics(),
        lambda m: m.slopes("age", by="sector"),
        lambda m: m.predict_interval().se,
        lambda m: m.vif().loc["education"],
    ):
        same(call(second), call(first))
    same(
        second.pairwise("sector", at={"age": 10**9 + 40}), first.pairwise("sector", at={"age": 40})
    )
    same(
        fr.anova(fr.ols("wage ~ age", far, weights="education"), second).F[1:],
        fr.anova(fr.ols("wage ~ age", wages, weights="education"), first).F[1:],
    )


def test_raw_powers_of_years_give_what_orthogonal_ones_do():
    stamps = fr.datasets.load("stamps")
    raw = fr.ols("cents ~ poly(year, 3, raw=True)", stamps)
    orthogonal = fr.ols("cents ~ poly(year, 3)", stamps)
    for call in (
        lambda m: m.anova(),
        lambda m: m.influence(),
        lambda m: m.predict_interval({"year": [2016]}),
        lambda m: m.slopes("year"),
        lambda m: m.diagnostics(),
    ):
        same(call(raw), call(orthogonal), rtol=1e-7)
    line = fr.ols("cents ~ year", stamps)
    same(fr.anova(raw, line), fr.anova(line, orthogonal))


@settings(max_examples=15)
@given(
    st.sampled_from(
        ["{} * {} * {}", "{} * {} + {} * age", "{0} + {0}:{1} + {2}", "age*{}*{} + {}"]
    ),
    st.lists(st.sampled_from(["Treatment", "Treatment(-1)", "Helmert", "Poly"]), min_size=3),
)
def test_type_three_tests_the_coefficients_of_sum_coding(wages, template, codings):
    def fit(codings):
        names = "sex", "married", "ethnicity"
        factors = (f"C({name}, {coding})" for name, coding in zip(names, codings, strict=False))
        return fr.ols("wage ~ " + template.format(*factors), wages, cov_type="HC0")

    table, summed = fit(codings).anova(3), fit(["Sum"] * 3)
    same(table.F[:-1], [summed.f_test(term).statistic for term in summed.anova().index[:-1]])


@pytest.mark.parametrize("terms", ["sex:sector + sex:age", "sector:age + sex", "0 + sex + sector"])
def test_type_two_drops_a_terms_columns_in_any_formula(wages, terms):
    model = fr.ols(f"wage ~ {terms}", wages)
    for term, test in model.anova().iloc[:-1].iterrows():
        assert pytest.approx(model.f_test(term).statistic) == test.F


def test_vif_is_the_same_with_the_intercept_in_a_factor(wages):
    first, second = (fr.ols(f"wage ~ {one} + sector + age + education", wages) for one in (0, 1))
    same(first.vif(), second.vif())
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        doubled = fr.ols("wage ~ sector + age + education + I(2 * education)", wages)
    same(doubled.vif().gvif, [*second.vif().gvif[:2], np.inf, np.inf])


def test_blocks_leave_no_seams(wages, monkeypatch):
    def results():
        model = fr.ols("wage ~ age + occupation", wages, weights="education")
        return model.influence(), model.dfbetas(), model.diagnostics(), model.predict_interval()

    whole = results()
    monkeypatch.setattr(working, "CACHED_VALUES", 1)
    monkeypatch.setattr(working, "FEWEST_ROWS", 41)
    for found, expected in zip(results(), whole, strict=True):
        same(found, expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:White's test")
@pytest.mark.parametrize("weights", [None, "education"])
@pytest.mark.parametrize("terms", ["C(age) + experience:occupation", "0 + C(age, Sum):education"])
def test_work_by_cell_equals_work_by_row(wages, monkeypatch, weights, terms):
    def results():
        model = fr.ols(f"wage ~ {terms}", wages, weights=weights, cov_type="HC1")
        small = fr.ols("wage ~ 0 + education", wages, weights=weights)
        large = fr.ols(f"wage ~ {terms} + sex", wages, weights=weights, cov_type="HC1")
        nested = fr.anova(*([small] if terms.startswith("0") else []), model, large)
        return model._fit.working.suits_cells(wages), model.diagnostics(), nested

    suited, *found = results()
    monkeypatch.setattr(working, "FEWEST_COLUMNS", 10**6)
    assert suited
    for table, expected in zip(found, results()[1:], strict=True):
        same(table, expected, rtol=1e-9)


def test_nested_models_may_have_their_rows_in_another_order(wages):
    large = fr.ols("wage ~ poly(age, 2) + sex", wages, cov_type="HC1")
    expected = fr.anova(fr.ols("wage ~ age", wages), large)
    same(fr.anova(fr.ols("wage ~ age", wages[::-1]), large), expected)


def test_absorbed_factors_give_what_coded_ones_do(wages):
    formula = "wage ~ log(age) + education + sex * union"
    absorbed = fr.ols(formula, wages, absorb="occupation", weights="age")
    coded = fr.ols(f"{formula} + occupation", wages, weights="age")
    for typ in (2, 3):
        same(absorbed.anova(typ), coded.anova(typ).drop("occupation"))
    for call in (
        lambda m: m.t_test("education = 1"),
        lambda m: m.pairwise("sex", by="union"),
        lambda m: m.slopes("age"),
        lambda m: m.predict(wages.head()),
        lambda m: m.without([0, 5]).params["education"],
        lambda m: m.diagnostics().loc[["jarque_bera", "shapiro", "reset"], ["statistic", "pvalue"]],
        lambda m: m.diagnostics().loc[["durbin_watson", "breusch_godfrey"], "statistic"],
        lambda m: fr.anova(fr.ols("wage ~ sex", wages, weights="age"), m),
        lambda m: fr.anova(fr.ols("wage ~ sex", wages, absorb="occupation", weights="age"), m),
    ):
        same(call(absorbed), call(coded))
    effects_only = fr.ols("wage ~ occupation", wages, weights="age")
    assert absorbed.fvalue == pytest.approx(fr.anova(effects_only, coded).F.iloc[1])
    for name in ("influence", "dfbetas", "predict_interval"):
        with pytest.raises(fr.FormularegError, match=rf"{name}\(\) is not available with absorb="):
            getattr(absorbed, name)()


def test_dask_gives_what_pandas_does(wages):
    dd = pytest.importorskip("dask.dataframe")
    data = wages.assign(member=(wages.union == "yes") * 1).sort_values("member", ignore_index=True)
    lazy, new = dd.from_pandas(data, npartitions=3), data.head()
    formula = "log(wage) ~ 0 + sector * age + member + I(sex == 'male')"
    first, second = (fr.ols(formula, rows, cov_type="HC1") for rows in (data, lazy))
    for call in (
        lambda m: m.fvalue,
        lambda m: m.anova(3),
        lambda m: m.vif(),
        lambda m: m.pairwise("sector"),
        lambda m: m.emmeans("sector"),
        lambda m: m.predict_interval(new, back_transform="mean"),
    ):
        same(call(second), call(first))
    assert str(second) == str(first)
    plain = fr.ols("wage ~ age", data)
    assert str(fr.compare(plain, second)) == str(fr.compare(plain, first))
    predicted = second.predict(lazy, back_transform="mean")
    assert isinstance(predicted, dd.Series)
    same(predicted.compute(), first.predict(back_transform="mean"))
    for name in ("influence", "dfbetas", "diagnostics", "predict_interval"):
        with pytest.raises(fr.FormularegError, match=rf"{name}\(\) needs all rows"):
            getattr(second, name)()


def test_a_stored_model_gives_the_same(wages):
    model = fr.ols("log(wage) ~ poly(age, 2) * sex", wages, weights="education", cov_type="HC1")
    stored = pickle.loads(pickle.dumps(model))
    for call in (
        lambda m: m.anova(3),
        lambda m: m.emmeans("sex"),
        lambda m: m.slopes("age"),
        lambda m: m.diagnostics(),
        lambda m: m.predict_interval(wages, back_transform="mean"),
    ):
        pd.testing.assert_frame_equal(call(stored), call(model), rtol=1e-10)
