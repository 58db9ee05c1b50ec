"""A row's prediction depends on that row alone, and on nothing that changes after the fit."""

import math
import pickle
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import formulareg as fr
from tests.formula.generated import BY_ROW, OTHER_ROWS, SUMMARIES, expressions, frames, twice  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*far outside the fitted range")
CAP = 100


def demeaned(values):
    return values - values.mean()


def imputed(values):
    return values.fillna(values.median())


def winsorised(values):
    return values.clip(upper=values.mean() + 5 * values.std() + 5)


def capped(values):
    return np.minimum(values, CAP)


def check_own_row(model, frame, new):
    """Assert that the fitted and the new rows get one answer in any company."""
    assert_allclose(model.predict(frame).dropna(), model.fittedvalues, atol=1e-8)
    loaded, together = pickle.loads(pickle.dumps(model)), model.predict(new)
    assert_allclose(loaded.predict(new[::-1].reset_index(drop=True))[::-1], together, atol=1e-8)
    alone = [model.predict(new[i : i + 1]).iloc[0] for i in range(len(new))]
    assert_allclose(alone, together, atol=1e-8)


def fitted(code, frame):
    try:
        return fr.ols(f"y ~ I({code})", frame)
    except fr.DataError:  # no row is complete
        assume(False)


@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")
@settings(max_examples=40)
@given(expressions(BY_ROW + SUMMARIES * 2, depth=2), frames(), frames(rows=3))
def test_expressions_of_a_row_and_of_summaries_are_repeated(code, frame, new):
    check_own_row(fitted(code, frame), frame, new)


@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")
@settings(max_examples=50)
@given(
    st.sampled_from([*OTHER_ROWS, "demeaned({0})", "imputed({0})", "winsorised({0})"]),
    expressions(BY_ROW, depth=1),
    frames(),
    frames(rows=3),
)
def test_anything_else_is_repeated_or_refused(form, inner, frame, new):
    model = fitted(form.format(inner), frame)
    try:
        check_own_row(model, frame, new)
    except fr.FormulaError as error:
        assert "more than its own row" in str(error)  # noqa: PT017


@pytest.fixture
def rare_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=1000), "g": rng.choice(list("aab"), 1000)})
    frame["y"] = frame.x + (frame.g == "b") + rng.normal(size=1000)
    frame.loc[[101, 407, 733], ["x", "g"]] = np.nan
    return frame


def test_a_value_to_fill_with_is_that_of_the_fit(rare_gaps):
    model = fr.ols("y ~ x.fillna(x.dropna().median()) + g.fillna(g.mode()[0])", rare_gaps)
    new = {"x": [np.nan, 100, 100], "g": [None, "b", "b"]}
    assert model.predict(new)[0] == pytest.approx(model.fittedvalues[101])
    assert model.predict({"x": [None], "g": [None]})[0] == pytest.approx(model.fittedvalues[101])


def test_a_function_that_looks_at_other_rows_only_now_and_then_is_refused(rare_gaps):
    with pytest.raises(fr.FormulaError, match="its own row"):
        fr.ols("y ~ imputed(x)", rare_gaps).predict({"x": [np.nan, 100]})
    with pytest.raises(fr.FormulaError, match="its own row"):
        fr.ols("y ~ winsorised(x)", rare_gaps).predict({"x": [1e6]})


@pytest.mark.parametrize("term", ["x.div(pop)", "per_head(x, pop)", "np.divide(x, pop)"])
def test_a_series_of_the_callers_is_a_column(small, term):
    pop, per_head = small.z.copy(), lambda x, pop: x / pop  # noqa: F841
    model = fr.ols(f"y ~ {term}", small)
    with pytest.raises(fr.DataError, match="no column 'pop'"):
        model.predict({"x": [3, 3, 3]})
    assert_allclose(model.predict({"x": [3] * 3, "pop": 4.5}), model.fittedvalues[2])


@pytest.mark.parametrize("term", ["per_head(x)", "x.div(pop[::-1])", "x.div(sizes)", "x.index"])
def test_a_row_is_not_matched_by_its_number(small, term):
    pop, sizes = small.z.copy(), small.z.to_numpy()  # noqa: F841

    def per_head(x):
        return x / pop.reindex(x.index)

    with pytest.raises(fr.FormularegError, match="its own row|no column 'pop'"):
        fr.ols(f"y ~ {term}", small).predict(small.assign(x=3))


def test_a_series_may_be_a_table_of_values(small):
    dose = pd.Series(np.sqrt(range(12)))  # noqa: F841
    model = fr.ols("y ~ w.map(dose)", small)
    assert_allclose(model.predict(small[::-1].reset_index()), model.fittedvalues[::-1])


@pytest.mark.parametrize(
    "term",
    ["pd.cut(z, 4)", "pd.qcut(z, 3)", "pd.qcut(z, q=3, labels=False)", "pd.cut(z, 3, right=False)"],
)
def test_cut_points_are_those_of_the_fit(small, term):
    model = fr.ols(f"y ~ {term}", small)
    before = fr.ols("y ~ cut", small.assign(cut=eval(term, {"pd": pd, "z": small.z})))
    assert [n.replace(term, "cut") for n in model.params.index] == list(before.params.index)
    assert_allclose(model.params, before.params)
    check_own_row(model, small, small[:3])
    assert math.isnan(model.predict({"z": [1000]})[0])


@pytest.mark.parametrize("term", ["I(x**cfg.k)", "raised(x)", "I(x**options['a']['k'])"])
def test_a_setting_that_changes_later_changes_nothing(small, term):
    cfg, options = SimpleNamespace(k=2), {"a": {"k": 2}}

    def raised(x):
        return powered(x)

    def powered(x):
        return x**cfg.k

    model, groups = fr.ols(f"y ~ {term}", small), fr.ols_by(f"y ~ {term}", small, by="b")
    expected = fr.ols("y ~ I(x**2)", small)
    model.predict(small)
    cfg.k = options["a"]["k"] = 3
    assert_allclose(model.predict(small), expected.fittedvalues)
    assert_allclose(model.without([0]).params, expected.without([0]).params)
    assert_allclose(groups["u"].params, fr.ols("y ~ I(x**2)", small[small.b == "u"]).params)


@pytest.mark.parametrize("term", ["capped(x)", "np.minimum(x, module.CAP)"])
def test_a_global_that_no_fitted_row_shows_is_kept_too(small, monkeypatch, term):
    module = sys.modules[__name__]
    model = fr.ols(f"y ~ {term}", small)
    monkeypatch.setattr(module, "CAP", 50)
    assert model.predict({"x": [80]})[0] == pytest.approx(model.params @ [1, 80])


def test_a_stored_model_refuses_a_function_that_has_changed(small, monkeypatch):
    stored = pickle.dumps(
        (fr.ols("y ~ capped(x)", small), fr.ols_by("y ~ capped(x)", small, by="b"))
    )
    model, groups = pickle.loads(stored)
    assert model.without([0]).nobs == 11
    model.predict(small)
    monkeypatch.setattr(sys.modules[__name__], "CAP", 5)
    for call in (lambda: model.predict(small[:1]), lambda: model.without([0]), lambda: groups["u"]):
        with pytest.raises(fr.FormulaError, match="has changed|no longer gives"):
            call()


@pytest.mark.parametrize("term", ["fixed(x)", "each(x)", "powers['x'](x)"])
def test_a_refit_is_refused_once_a_wrapped_function_has_changed(small, term):
    degree = 2
    powers = {"x": lambda values: values**degree}
    fixed, each = partial(powers["x"]), np.vectorize(powers["x"])  # noqa: F841
    model = fr.ols(f"y ~ {term}", small)
    assert model.without(0).nobs == len(small) - 1
    degree = 3
    with pytest.raises(fr.FormulaError, match="no longer gives"):
        model.without(0)
