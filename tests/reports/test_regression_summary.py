import pandas as pd
import pytest

import formulareg as fr

pytestmark = pytest.mark.filterwarnings("ignore:.*aliased:formulareg.FormularegWarning")


def test_a_plain_fit_has_no_notes_and_shows_itself(small):
    model = fr.ols("y ~ x", small)
    assert model.summary().notes == ()
    assert repr(model) == str(model.summary())
    assert model._repr_html_() == model.summary()._repr_html_()
    words = str(model).split()
    assert {"-0.4712", "2.347", "0.9720,", "12"} <= set(words)


@pytest.mark.parametrize(
    ("formula", "options", "note"),
    [
        ("y ~ gappy", {}, "2 rows were dropped for missing values (gappy: 2)"),
        ("y ~ x", {"weights": [0] + [1] * 11}, "1 row was left out for having weight 0"),
        ("y ~ x + I(2 * x)", {}, "no coefficient: I(2 * x)"),
        ("y ~ C(x)", {}, "no residual degrees of freedom"),
        ("y ~ C(x) + z", {}, "more columns (13) than rows (12)"),
        ("I(x / 3) ~ x", {}, "perfect"),
        ("I(0 * y + 0.1) ~ x", {}, "constant"),
        ("y ~ 0 + x", {}, "uncentred"),
        ("y ~ day", {}, "day is measured in days since 2020-03-01."),
        ("y ~ wait", {}, "wait is measured in days."),
        ("y ~ day", {"absorb": "a"}, "days since 2020-03-01"),
        ("y ~ x", {"absorb": "w"}, "2 rows were left out as singletons"),
    ],
)
def test_notes(small, formula, options, note):
    data = small.assign(
        gappy=small.x.mask(small.x < 3),
        day=pd.date_range("2020-03-01", periods=12),
        wait=pd.to_timedelta(small.z, unit="h"),
    )
    summary = fr.ols(formula, data, **options).summary()
    assert note in " ".join(summary.notes)
    assert max(map(len, str(summary).split("\n"))) <= 80


def test_dummies_that_hold_the_constant_need_no_note(small):
    assert fr.ols("y ~ 0 + a", small).summary().notes == ()


def test_small_and_sharp_numbers_keep_their_digits(small):
    line = str(fr.ols("y ~ x", small.assign(x=small.x * 2.346853 / 0.00012))).split("\nx")[1]
    assert line.split()[0] == "0.0001200"
    assert line.split()[4:6] == ["0.0001056", "0.0001344"]
    sharp = fr.ols("I(y + 1e5) ~ 1", small)
    lower, upper = map(float, str(sharp).split("\nIntercept")[1].split()[4:6])
    assert [lower, upper] == pytest.approx(sharp.conf_int().iloc[0].tolist(), abs=0.5)
    assert "0.9999977" in str(fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic")))


def test_what_was_fitted_is_stated():
    data = fr.datasets.load("grunfeld")
    model = fr.ols(
        "invest ~ value", data, weights="capital", absorb="firm", cov_type="cluster", groups="year"
    )
    summary = model.summary(alpha=0.1)
    assert summary.facts["Weights"] == "capital"
    assert summary.facts["Absorbed"] == "firm (11 levels)"
    assert summary.facts["Covariance"] == "clustered by year (20), CR3; t on Satterthwaite's df"
    assert f"within {model.rsquared_within:.4f}" in summary.closing_facts["R²"]
    assert summary.tables[0].frame["lower 90%"].item() == model.conf_int(0.1).lower.item()


def test_a_long_table_shows_its_head_and_exports_whole():
    model = fr.ols("child ~ C(family)", fr.datasets.load("galton"))
    assert "167 more rows: see tidy()" in str(model)
    assert model.summary().to_text().count("C(family)[") == 196


def test_labels_stay_text(small):
    small["a"] = small.a.map({"p": "0", "q": "<b>R&D</b>", "r": "a | b_$"})
    model = fr.ols("y ~ a", small)
    for summary in (model.summary(), fr.compare(model, names=["<b>"])):
        assert "<b>" not in summary.to_html()
        assert r"R\&D" in summary.to_latex()
        assert r"a \| b" in summary.to_markdown()


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "CR1", "groups": "firm"}, {"cov_type": "HAC", "time": "year", "panel": "firm"}],
)
def test_diagnostics_do_not_advise_the_covariance_in_use(options):
    notes = fr.ols("invest ~ value", fr.datasets.load("grunfeld"), **options).diagnostics().notes
    (note,) = (one for one in notes if "correlated" in one)
    assert "allows for that" in note


@pytest.mark.parametrize(("fit", "formula"), [(fr.rlm, "y ~ x"), (fr.nls, "y ~ c * x**k")])
def test_a_model_with_no_tests_of_residuals_points_to_its_plots(small, fit, formula):
    with pytest.raises(AttributeError, match=r"model\.plot\(\)"):
        fit(formula, small).diagnostics()
