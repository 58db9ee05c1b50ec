import numpy as np
import pytest

import formulareg as fr


def row(summary, label):
    return [str(cell) for cell in summary.tables[0].frame.loc[label]]


def test_estimates_stand_over_their_errors(small):
    first, second = fr.ols("y ~ x", small), fr.ols("y ~ z + x", small, cov_type="HC3")
    summary = fr.compare(first, second, names=["short", "long"], stars=True)
    frame = summary.tables[0].frame
    assert list(frame.index[:6]) == ["Intercept", "", "x", "", "z", ""]
    assert frame["short"].iloc[2:6, 0].tolist() == ["2.347***", "(0.1260)", None, None]
    assert row(summary, "N") == ["12", "12"]
    assert row(summary, "Covariance") == ["classical", "HC3"]
    assert "*" not in str(fr.compare(first, second))
    assert str(fr.compare({"short": first, "long": second}, stars=True)) == str(summary)
    assert str(fr.compare([first, second])) == str(fr.compare(first, second))


@pytest.mark.parametrize(
    ("response", "slope"),
    [
        ("log(y)", lambda d: 1 / d.y),
        ("np.log10(y + 1)", lambda d: 1 / (d.y + 1) / np.log(10)),
        ("sqrt(y)", lambda d: 0.5 / np.sqrt(d.y)),
        ("1 / y", lambda d: d.y**-2),
        ("y / z", lambda d: 1 / d.z),
        ("y - x", lambda d: d.y**0),
        ("standardize(y)", lambda d: d.y**0 / d.y.std(ddof=0)),
    ],
)
def test_aic_is_put_on_one_scale(small, response, slope):
    plain, other = fr.ols("y ~ x", small), fr.ols(f"{response} ~ x", small)
    expected = [other.aic - 2 * np.log(slope(small)).sum(), plain.aic]
    summary = fr.compare(other, plain)
    assert row(summary, "AIC (scale of y)") == [f"{value:.1f}" for value in expected]
    assert "Jacobian" in " ".join(summary.notes)


@pytest.mark.parametrize(
    ("formula", "change", "note"),
    [
        ("y ~ x", lambda d: d.iloc[1:], "different rows"),
        ("y ~ x", lambda d: d.set_axis(range(1, 13)), "different rows"),
        ("z ~ x", lambda d: d, "different data"),
        ("y ~ x", lambda d: d.assign(y=np.log(d.y)), "different data"),
        ("I(y > 10) ~ x", lambda d: d, "AIC is NaN for (2)"),
        ("I((y - 12)**2) ~ x", lambda d: d, "AIC is NaN for (2)"),
        ("y.rank() ~ z", lambda d: d, "AIC is NaN for (2)"),
        ("y ~ 0 + x", lambda d: d, "(2) is uncentred"),
    ],
)
def test_what_cannot_be_compared_is_said(small, formula, change, note):
    summary = fr.compare(fr.ols("y ~ x", small), fr.ols(formula, change(small)))
    assert note in " ".join(summary.notes)


def test_absorbed_factors_weights_and_clusters_are_shown(small):
    other = fr.ols("y ~ x", small, absorb="a", weights="w", cov_type="cluster", groups="g")
    summary = fr.compare(fr.ols("y ~ x", small), other)
    assert row(summary, "Absorbs a") == ["no", "yes"]
    assert row(summary, "Weights") == ["None", "w"]
    assert row(summary, "Clustered by") == ["None", "g (4)"]
    assert row(summary, "Covariance") == ["classical", "CR3"]


def test_refusals(small):
    model = fr.ols("y ~ x", small)
    with pytest.raises(fr.FormularegError, match="one name for each"):
        fr.compare(model, model, names=["one"])
    for function in (fr.compare, fr.anova):
        with pytest.raises(fr.FormularegError, match="models that ols"):
            function(model, "y ~ z")
    with pytest.raises(fr.FormularegError, match=r"model\.anova\(\)"):
        fr.anova(model)


def test_a_coefficient_has_one_row_however_it_is_spelt(small):
    first, second = fr.ols("log(y) ~ b * log(x)", small), fr.ols("np.log(y) ~ np.log(x) * b", small)
    summary = fr.compare(first, second)
    frame = summary.tables[0].frame
    assert list(frame.index[:8:2]) == list(first.params.index)
    assert frame.iloc[:, 0].tolist() == frame.iloc[:, 1].tolist()
    assert list(summary.notes) == ["Standard errors are in parentheses."]


def test_an_exact_fit_has_no_aic(small):
    summary = fr.compare(fr.ols("y ~ x", small), fr.ols("y ~ poly(x, 11)", small))
    assert row(summary, "AIC")[1] == "NaN"
    assert "(2) is exact" in summary.notes[-1]


@pytest.fixture(scope="module")
def wage_models():
    wages = fr.datasets.load("wages")
    formulas = "wage ~ education", "wage ~ education * sex + I(age**2) + C(occupation)"
    return [fr.ols(formula, wages) for formula in formulas]


def labels(summary):
    frame = summary.to_frame()
    return [label for label in frame.index[: list(frame.index).index("N")] if label]


def test_keep_sets_the_order_and_drop_hides_a_whole_term(wage_models):
    kept = fr.compare(wage_models, keep=["I(age**2)", "sex:education", "education"])
    assert labels(kept) == ["I(age ** 2)", "education:sex[T.male]", "education"]
    assert "Estimated but not shown: Intercept, sex, C(occupation)." in kept.notes
    dropped = fr.compare(wage_models, drop=["occupation", "Intercept", "sex[T.male]"])
    assert labels(dropped) == ["education", "education:sex[T.male]", "I(age ** 2)"]


def test_rename_reaches_coefficients_factors_and_responses(wage_models):
    rename = {"education": "Years", "sex": "Sex", "I(age**2)": "Age²", "wage": "Pay"}
    summary = fr.compare(wage_models, rename=rename, drop="occupation")
    assert labels(summary) == ["Intercept", "Years", "Sex: male", "Years × Sex: male", "Age²"]
    assert list(summary.to_frame().columns) == [("(1)", "Pay"), ("(2)", "Pay")]


def test_listed_star_levels(wage_models):
    pvalue = wage_models[0].pvalues["Intercept"]
    assert 0.4 < pvalue < 0.5
    summary = fr.compare(wage_models, stars=[0.01, 0.5], decimals=2)
    assert row(summary, "Intercept")[0] == f"{wage_models[0].params['Intercept']:.2f}*"
    assert row(summary, "education")[0].endswith("5**")
    assert "* p < 0.5, ** p < 0.01." in summary.notes


@pytest.mark.parametrize(
    ("brackets", "pattern"),
    [
        ("se", "({se:.3f})"),
        ("t", "({statistic:.3f})"),
        ("p", "({pvalue:.3f})"),
        ("interval", "[{lower:.3f}, {upper:.3f}]"),
    ],
)
def test_what_stands_in_brackets(wage_models, brackets, pattern):
    frame = fr.compare(wage_models, brackets=brackets, decimals=3, alpha=0.1).to_frame()
    assert frame.iloc[1, 0] == pattern.format(**wage_models[0].tidy(0.1).loc["Intercept"])


def test_a_small_p_value_is_not_shown_as_zero(wage_models):
    assert fr.compare(wage_models, brackets="p", decimals=3).to_frame().iloc[3, 0] == "(<0.001)"


def test_chosen_statistics_and_rows_of_ones_own(wage_models):
    summary = fr.compare(wage_models, stats=["bic", "N"], rows={"Controls": ["no", "yes"]})
    assert list(summary.to_frame().index[-4:]) == ["BIC", "N", "Covariance", "Controls"]
    assert row(summary, "BIC") == [f"{model.bic:.1f}" for model in wage_models]
    assert row(summary, "Controls") == ["no", "yes"]


def test_latex_with_a_caption_and_a_repeated_name(wage_models):
    latex = fr.compare(wage_models, names=["OLS", "OLS"]).to_latex(caption="5% & up", label="tab:a")
    assert latex.count("OLS") == 2
    assert r"\caption{5\% \& up}\label{tab:a}" in latex


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "educaton"}, "Did you mean 'education'"),
        ({"drop": ["height"]}, "no term or coefficient"),
        ({"rename": {"height": "H"}}, "no coefficient, factor or response"),
        ({"stars": [90, 95]}, "levels of at most 0.5"),
        ({"stars": "yes"}, "levels of at most 0.5"),
        ({"stats": ["r2"]}, "Choose among"),
        ({"rows": {"Controls": ["no"]}}, "one value for each"),
        ({"brackets": "ci"}, "interval"),
        ({"decimals": -1}, "whole number"),
    ],
)
def test_options_that_would_be_ignored_are_refused(wage_models, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.compare(wage_models, **options)


def test_ratios_of_a_two_by_two_table_with_their_events():
    table = {"arm": ["a", "a", "b", "b"], "fate": ["ill", "well"] * 2, "n": [10, 30, 20, 20]}
    models = [fr.logit("fate ~ arm", table, counts="n", event=one) for one in ("ill", "well")]
    summary = fr.compare(models, exponentiate=True, brackets="interval", keep="arm", decimals=2)
    ends = 3 * np.exp(np.array([-1.959964, 1.959964]) * np.sqrt(1 / 10 + 1 / 30 + 2 / 20))
    assert row(summary, "arm[T.b]") == ["3.00", "0.33"]
    assert row(summary, "")[0] == "[{:.2f}, {:.2f}]".format(*ends)
    assert row(summary, "Event") == ["ill", "well"]
    assert "odds ratios" in summary.notes[0]
    assert models[0].summary().to_frame().loc["odds ratio", "odds ratio"].round(9).tolist() == [3]
    with pytest.raises(fr.FormularegError, match="not a ratio"):
        fr.compare(fr.ols("n ~ arm", table), exponentiate=True)


def test_a_quasi_model_has_a_blank_for_its_aic(small):
    summary = fr.compare(fr.ols("g ~ x", small), fr.glm("g ~ x", small, family="quasipoisson"))
    assert row(summary, "AIC")[1] == "None"
    assert "no AIC for (2)" in summary.notes[-1]


def test_a_table_for_a_paper_has_no_backticks_but_those_in_a_level(small):
    named = small.rename(columns={"y": "body mass", "x": "wing span"})
    named["kind"] = ["A", "`b`"] * 6
    model = fr.ols("log(`body mass`) ~ `wing span` + kind", named)
    frame = fr.compare(model).tables[0].frame
    assert frame.columns[0][1] == "log(body mass)"
    assert list(frame.index[2:6:2]) == ["kind[T.`b`]", "wing span"]
    for spelling in ("wing span", "`wing span`"):
        table = fr.compare(model, keep=[spelling], rename={spelling: "Span"})
        assert table.tables[0].frame.index[0] == "Span"
