"""A fit owes nothing to the fits before it, and a few rows give what many would."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import formulareg as fr


def rows(count, levels="edcba", dtype=None):
    rng = np.random.default_rng(count)
    labels = pd.Series([levels[i % len(levels)] for i in range(count)], dtype=dtype)
    x, y = rng.normal(size=(2, count))
    return pd.DataFrame({"g": labels, "x": x, "y": y, "event": (y > 0).astype(int)})


@pytest.mark.parametrize("count", [60, 400, 401, 2000])
@pytest.mark.parametrize("dtype", [object, "string", "category", None])
def test_factors_are_coded_alike_at_every_size(count, dtype):
    frame, plain = rows(count, dtype=dtype), rows(count, dtype=object)
    for ours, theirs in [
        (fr.ols("y ~ x * g", frame), smf.ols("y ~ x * g", plain).fit()),
        (fr.logit("event ~ x + g", frame), smf.logit("event ~ x + g", plain).fit(disp=0)),
    ]:
        pd.testing.assert_series_equal(ours.params, theirs.params, rtol=1e-7)
        pd.testing.assert_series_equal(ours.bse, theirs.bse, rtol=1e-6)


def test_the_same_formula_follows_new_levels():
    for levels, baseline in [("abc", "a"), ("bc", "b"), ("abc", "a")]:
        names = [f"g[T.{level}]" for level in levels if level != baseline]
        assert fr.ols("y ~ g", rows(30, levels)).params.index.tolist() == ["Intercept", *names]


def test_checks_of_labels_run_in_every_fit():
    for _ in range(2):
        with pytest.warns(fr.FormularegWarning, match="differ only by case"):
            fr.ols("y ~ g", rows(30, ["North", "north", "south"]))
        with pytest.raises(fr.DataError, match="numbers as text"):
            fr.ols("y ~ g", rows(30, ["1.5", "2.5", "3.5"]))


def test_editing_one_result_changes_no_other():
    frame = rows(30)
    model = fr.ols("y ~ x", frame)
    table, params = model.tidy(), model.params
    table.columns.name = table.index.name = params.index.name = frame.index.name = "edited"
    again = fr.ols("y ~ x", rows(30)).tidy()
    assert again.columns.name is again.index.name is model.resid.index.name is None


def test_columns_may_have_labels_of_any_kind():
    frame = rows(30)[["x", "y"]]
    expected = fr.ols("y ~ x", frame).params.tolist()
    dates, pairs = pd.date_range("2020", periods=2), pd.MultiIndex.from_product([["a"], ["x", "y"]])
    for labels in (pd.RangeIndex(2), dates, pairs):
        formula = f"`{labels[1]}` ~ `{labels[0]}`"
        assert fr.ols(formula, frame.set_axis(labels, axis=1)).params.tolist() == expected
