"""Formulas as people type them, and the baselines that they name."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

R = json.loads((Path(__file__).parent / "r" / "natural_splines.json").read_text())
aliased = pytest.mark.filterwarnings("ignore:.*aliased")


@pytest.mark.parametrize("term", R["bases"])
def test_natural_splines_equal_those_of_r(term):
    frame = pd.DataFrame({"x": R["x"], "tied": R["tied"], "y": np.sin(R["x"])})
    model, expected = fr.ols(f"y ~ 0 + {term}", frame), R["bases"][term]
    assert_allclose(model.design_matrix(), expected["fitted"], atol=1e-12)
    predicted = pickle.loads(pickle.dumps(model)).predict({"x": R["new"], "tied": R["new"]})
    assert_allclose(predicted, expected["new"] @ model.params.to_numpy(), atol=1e-10)


@pytest.mark.parametrize(
    "formula",
    [
        "{y} ~ {x} + z",
        "log({y}) ~ {x}.pow(3) + I({x}**2) + poly({x}, 1):a",
        "{y} ~ . - {x}",
        "{y} ~ {x}:z + `{x}`",
    ],
)
def test_dots_in_names_need_no_backticks(small, formula):
    names = {"y": "Sepal.Length", "x": "yrs.in.1"}
    plain = small[["y", "x", "z", "a"]]
    dotted = plain.rename(columns=names)
    model, expected = (
        fr.ols(formula.format(**names), dotted),
        fr.ols(formula.format(y="y", x="x"), plain),
    )
    assert_allclose(model.params, expected.params)
    assert list(model.params.index) == [n.replace("x", "yrs.in.1") for n in expected.params.index]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(dotted), expected.fittedvalues)


def test_dots_in_a_curve(small):
    dotted = small.rename(columns={"y": "dry.mass", "x": "age.days"})
    model = pickle.loads(pickle.dumps(fr.nls("dry.mass ~ k * age.days**p", dotted)))
    assert_allclose(model.predict(dotted), fr.nls("y ~ k * x**p", small).fittedvalues)


def test_backticks_stay_in_names_that_were_written_with_them(small):
    assert fr.ols("y ~ `x.1`", small.rename(columns={"x": "x.1"})).params.index[1] == "`x.1`"


def test_pi(small):
    column = fr.ols("y ~ sin(2 * pi * x / 12)", small).design_matrix().iloc[:, 1]
    assert_allclose(column, np.sin(2 * np.pi * small.x / 12), atol=1e-15)
    assert_allclose(fr.ols("y ~ pi", small.assign(pi=small.z)).design_matrix().pi, small.z)


def test_ref_names_the_baseline_and_leaves_the_names_short(small):
    model = fr.ols('y ~ x * C(a, ref="q") + C(w, ref=2)', small)
    long = fr.ols('y ~ x * C(a, Treatment("q")) + C(w, Treatment(2))', small)
    assert_allclose(model.params, long.params)
    assert {"C(a)[T.p]", "x:C(a)[T.r]", "C(w)[T.1]"} < set(model.params.index)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(small), long.fittedvalues)


@pytest.mark.parametrize(
    "term", ["C(dose, Treatment(1))", "C(dose, Treatment(-1))", "C(dose, Sum(0))", "C(a, ref=1)"]
)
def test_a_baseline_is_not_read_as_a_position(small, term):
    with pytest.raises(fr.DataError, match="baseline.*Choose one of"):
        fr.ols(f"y ~ {term}", small.assign(dose=small.g + 1))


def test_a_position_among_words_has_one_reading(small):
    assert fr.ols("y ~ C(a, Treatment(1))", small).params.index[1].endswith("[T.p]")


@aliased
@pytest.mark.parametrize("years", ["C(year, Treatment(1936))", "C(year, ref=1936)"])
@pytest.mark.parametrize("term", ["{}:tr", "tr:{}", "{}:tr.astype(int)"])
def test_of_aliased_columns_a_named_baseline_goes_first(years, term):
    data = fr.datasets.load("grunfeld").query("year <= 1938")
    data = data.assign(tr=data.firm.astype(str) < "H")
    model = fr.ols(f"invest ~ {term.format(years)}", data, absorb=["firm", "year"])
    assert_allclose(model.params.dropna(), [22.3289, -21.8843, -1.14421], atol=5e-5)


@aliased
@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_a_named_baseline_changes_no_fitted_value_or_error(cov_type):
    data = fr.datasets.load("grunfeld")
    options = {"cov_type": cov_type, "groups": "firm" if cov_type == "cluster" else None}
    named, plain = (
        fr.ols(f"invest ~ 0 + {years} + {years}:value", data, **options)
        for years in ("C(year, ref=1940)", "C(year)")
    )
    pd.testing.assert_frame_equal(named.tidy(), plain.tidy(), rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ a, b", r"joined by \+"),
        ("y ~ as.factor(g)", r"Write C\(x\)"),
        ("df$y ~ df$x", "column alone"),
        ("y ~ log(df$x)", "column alone"),
        ("y ~ poly(x, 2, raw=TRUE)", "write True"),
        ("y ~ poly(x, 2, raw=T)", "write True"),
        ("y ~ is.na(x)", r"x\.isna\(\)"),
        ("y ~ ifelse(x > 3, 1, 0)", r"np\.where"),
        ("y ~ relevel(a, ref='q')", "ref="),
        ("y ~ bs(x, knots=c(3, 6))", r"\[1, 2\]"),
        ("y ~ ns(x)", r"ns\(x, 3\)"),
        ("y ~ C(a, ref='k')", "'p', 'q', 'r'"),
        ("y ~ C(a, Sum, ref='q')", "either ref="),
        ("y ~ C(a, ref='q') + C(a):x", "same ref="),
    ],
)
def test_the_habits_of_other_tools_are_told_what_to_write(small, formula, advice):
    with pytest.raises(fr.FormularegError, match=advice):
        fr.ols(formula, small)


def test_a_misspelt_name_with_dots_is_corrected_whole(small):
    with pytest.raises(fr.FormulaError, match=r"Did you mean 'Petal\.Length'"):
        fr.ols("y ~ Petal.Lenght", small.rename(columns={"x": "Petal.Length"}))


def test_the_choice_of_a_degree_keeps_the_baseline(small):
    chosen = fr.select_degree("y ~ x + C(a, ref='q')", small, max_degree=2)
    assert "C(a)[T.p]" in chosen.model.params.index


def test_equal_levels_of_different_types_keep_their_own_names(small):
    flags = small.z > 4
    names = [
        fr.ols("y ~ C(v)", small.assign(v=flags.astype(t))).params.index[1]
        for t in (bool, int, float)
    ]
    assert names == ["C(v)[T.True]", "C(v)[T.1]", "C(v)[T.1.0]"]
