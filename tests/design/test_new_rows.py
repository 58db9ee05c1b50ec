import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def test_one_row_out_for_each_row_in(small):
    new = pd.DataFrame({"x": [1, None, 12]}, index=["k", "k", "j"])
    predicted = fr.ols("y ~ center(x)", small).predict(new)
    assert list(predicted.index) == ["k", "k", "j"]
    assert_allclose(predicted, [1.875641, np.nan, 27.69103], atol=5e-6)


@pytest.mark.parametrize("new", [{"x": [None]}, {"x": []}, pd.DataFrame({"x": [np.nan, np.nan]})])
def test_no_complete_rows(small, new):
    predicted = fr.ols("y ~ bs(x, 4)", small).predict(new)
    assert len(predicted) == len(new["x"]) == predicted.isna().sum()


def test_a_variable_does_not_stand_in_for_a_column(small):
    x = np.arange(12)  # noqa: F841
    with pytest.raises(fr.DataError, match="no column 'x'"):
        fr.ols("y ~ x + z", small).predict(small[["z"]])


def test_a_column_does_not_stand_in_for_a_variable_nor_a_later_value(small):
    cuts = [0, 6, 12]
    model = fr.ols("y ~ pd.cut(x, cuts)", small)
    cuts[1] = 3
    assert_allclose(model.predict(small.assign(cuts=1)), model.fittedvalues)


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "I(x / max(x))", "I((x - np.mean(x)) / x.std())"]
)
def test_summaries_of_a_column_are_those_of_the_fit(small, term):
    assert fr.ols(f"y ~ {term}", small).predict({"x": [12]})[0] == pytest.approx(27.69103, abs=5e-6)


def demeaned(values):
    return values - values.mean()


def capped(values):
    return values.clip(upper=values.quantile(0.9))


@pytest.mark.parametrize(
    "term",
    [
        "demeaned(x)",
        "capped(x)",
        "x.rank()",
        "z.shift()",
        "x.pipe(pd.cut, 3)",
        "np.cumsum(z)",
        "np.arange(12)",
    ],
)
def test_what_depends_on_other_rows_is_refused(small, term):
    with pytest.raises(fr.FormulaError, match=r"center\(x\)"):
        fr.ols(f"y ~ {term}", small).predict(small)


def test_the_callers_frame_is_not_used_for_new_rows(small):
    with pytest.raises(fr.FormulaError, match="is a frame"):
        fr.ols("y ~ small.x", small).predict(small[::-1])


def test_levels_are_matched_by_label(small):
    model = fr.ols("y ~ a + C(w)", small)
    new = {"a": pd.Categorical(["r", "q"], ["r", "unused", "q"]), "w": [5.0, 2.0]}
    with pytest.raises(fr.DataError, match="no level 'Q'.*Did you mean 'q'"):
        model.predict({"a": ["Q"], "w": [2]})
    assert_allclose(model.predict(new), model.fittedvalues[[11, 5]])


def test_a_spline_warns_beyond_its_knots(small):
    model = fr.ols("y ~ bs(x, 3)", small)  # with no inner knots it is one cubic
    with pytest.warns(fr.FormularegWarning, match="extrapolated in 1 row"):
        predicted = model.predict({"x": [15]})
    assert predicted[0] == pytest.approx(np.polyval(np.polyfit(small.x, small.y, 3), 15))


@pytest.mark.parametrize(
    ("term", "alter"),
    [
        ("I(c > 'q')", lambda d: d.astype({"c": str})),
        ("c.cat.codes", lambda d: d.assign(c=d.c.cat.reorder_categories(list("pqr")))),
        ("t.dt.hour", lambda d: d.assign(t=d.t.dt.tz_convert("Asia/Tokyo"))),
        ("I(w.astype(str) == '1')", lambda d: d.astype({"w": float})),
    ],
)
def test_new_columns_are_given_their_fitted_dtype(small, term, alter):
    times = pd.date_range("2024", periods=12, freq="5h", tz="+05:30")
    frame = small.assign(c=pd.Categorical(small.a, list("rqp"), ordered=True), t=times)
    model = fr.ols(f"y ~ {term}", frame)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(alter(frame)), model.fittedvalues)


def test_new_columns_of_another_kind_are_refused(small):
    with pytest.raises(fr.DataError, match="numbers as text"):
        fr.ols("y ~ I(x == 5)", small).predict({"x": ["5"]})
    with pytest.raises(fr.DataError, match="numbers here, but dates"):
        fr.ols("y ~ poly(t, 2)", small.assign(t=pd.date_range("2020", periods=12))).predict(
            {"t": 2020}
        )


def test_a_function_keeps_the_variables_that_it_was_fitted_with(small):
    knot = 6

    def hinge(x):
        return np.maximum(x - knot, 0)

    model = fr.ols("y ~ hinge(x)", small)
    assert_allclose(model.predict(small), model.fittedvalues)
    knot = 8
    assert_allclose(model.predict(small), model.fittedvalues)


def test_the_only_predictor_may_come_as_a_series(small):
    model = fr.ols("y ~ x", small)
    assert_allclose(model.predict(small.x), model.fittedvalues)


def test_arrow_integers_with_gaps_are_stored(small):
    frame = small.astype({"x": "int64[pyarrow]"})
    frame.loc[3, "x"] = pd.NA
    model = fr.ols("y ~ x", frame)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(small), model.predict(small))
