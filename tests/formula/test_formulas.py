import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

LINE = [-0.4712121, 2.3468531]


def close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=6e-7)


@pytest.mark.parametrize("term", ["x**2", "x^2", "I(x^2)", "x*x", "x:x", "x ** 2"])
def test_a_square_that_would_vanish_is_refused(small, term):
    with pytest.raises(fr.FormulaError, match=r"I\(x\*\*2\)"):
        fr.ols(f"y ~ x + {term}", small)


def test_crossing_by_a_power_stays_valid(small):
    assert list(fr.ols("y ~ (x + z)**2", small).params.index) == ["Intercept", "x", "z", "x:z"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "float16", "Int8", "int8[pyarrow]"])
@pytest.mark.parametrize("term", ["I(x**2)", "I(x * x)", "np.square(x)", "x.pow(2)", "square(x)"])
def test_small_dtypes_do_not_overflow(small, dtype, term):
    def square(values):
        return values * values

    model = fr.ols(f"y ~ x + {term}", small.astype({"x": dtype}))
    close(model.params, [1.977273, 1.297503, 0.0807193])


def test_other_integer_traps(small):
    frame = small.assign(
        x=small.x.astype("uint8"),
        w=small.w.astype("uint8"),
        day=pd.date_range("2000", periods=12, freq="YS"),
    )
    x, w = small.x.to_numpy(float), small.w.to_numpy(float)
    for term, expected in {
        "I(x**20)": x**20,
        "I(w - x)": w - x,
        "I(x**-1)": 1 / x,
        "I(day.dt.year**3)": (1999 + x) ** 3,
        "I((x > 3) + (x > 8))": 1.0 * (x > 3) + (x > 8),
        "I(x & 1)": x % 2,
    }.items():
        assert_allclose(fr.ols(f"y ~ {term}", frame).design_matrix().iloc[:, 1], expected, 1e-15)


@pytest.mark.parametrize("dtype", ["int8", "Int64", "object", "int64[pyarrow]"])
def test_whole_number_levels_stay_whole(small, dtype):
    model = fr.ols("y ~ C(g) + C(x % 2)", small.astype({"g": dtype, "x": dtype}))
    assert list(model.params.index[1:]) == ["C(g)[T.2]", "C(g)[T.3]", "C(g)[T.4]", "C(x % 2)[T.1]"]


def test_the_left_side_is_arithmetic(small):
    close(fr.ols("y - z ~ x", small).params, [-2.380303, 1.871329])
    close(fr.ols("-y / 2 * 2 ~ x", small).params, -np.array(LINE))


@pytest.fixture
def gap(small):
    return small.assign(x=small.x.mask(small.x == 12))


@pytest.mark.parametrize("term", ["I(x > 6)", "np.where(x > 6, 1, 0)", "x.gt(6)", "C(x > 6)"])
@pytest.mark.parametrize("dtype", ["float64", "Int64", "double[pyarrow]"])
def test_a_missing_value_is_not_false(gap, term, dtype):
    model = fr.ols(f"y ~ {term}", gap.astype({"x": dtype}))
    assert (model.nobs, model.n_dropped) == (11, 1)
    close(model.params, [7.95, 11.89])


@pytest.mark.parametrize(
    "term", ["x.fillna(0)", "x.isna()", "np.isnan(x)", "np.where(x.isna(), 0, x)", "pd.notna(x)"]
)
def test_handling_a_missing_value_keeps_its_row(gap, term):
    assert fr.ols(f"y ~ {term}", gap).nobs == 12


def test_lags_are_taken_before_rows_are_dropped(small):
    frame = small.assign(y=small.y.mask(small.x == 5))
    model = fr.ols("y ~ z.shift()", frame)
    assert_allclose(model.tidy(), fr.ols("y ~ lag", frame.assign(lag=frame.z.shift())).tidy())
    assert model.n_dropped == 2


@pytest.mark.parametrize(
    "term",
    [
        *("center(x)", "standardize(x)", "bs(x, 4)", "cr(x, 3) - 1", "cc(x, 3) - 1", "poly(x, 3)"),
        *("center(z) + x", "I(z - z.mean()) + x", "I(z / np.std(z)) + x", "center(log(x))"),
        "I(z > z.median()) + x",
    ],
)
def test_transforms_learn_from_the_fitted_rows(gap, term):
    assert_allclose(
        fr.ols(f"y ~ {term}", gap).tidy(), fr.ols(f"y ~ {term}", gap.dropna()).tidy(), 1e-12
    )


def test_a_spline_with_many_values_at_its_end_is_continuous_there(small):
    frame = small.assign(x=small.x.clip(upper=6))
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ 0 + bs(x, 5, include_intercept=True)", frame)
    assert_allclose(model.design_matrix().sum(axis=1), 1)
    assert model.predict({"x": 6 - 1e-9})[0] == pytest.approx(model.fittedvalues[11])


def test_center_with_a_missing_value(gap):
    close(fr.ols("y ~ center(x)", gap).params, [13.354545, 2.193636])


def test_poly_is_orthonormal_or_raw(small):
    basis = fr.ols("y ~ poly(I(z + 1e9), 6)", small).design_matrix().iloc[:, 1:]
    assert_allclose(basis.T @ basis, np.eye(6), atol=1e-12)
    close(fr.ols("y ~ poly(x, 2, raw=True)", small).params, [1.977273, 1.297503, 0.0807193])
    with pytest.raises(fr.DataError, match="only 4 distinct values"):
        fr.ols("y ~ poly(g, 4)", small)


@pytest.mark.parametrize("name", ["C", "I", "Q", "np", "log", "scale", "Sum", "pd", "max"])
def test_a_column_may_share_a_functions_name(small, name):
    formula = "y ~ {0} + I({0}**2) + np.log({0}) + log(z) + C(a, Sum) + scale(Q('w'))"
    renamed = fr.ols(formula.format(name), small.rename(columns={"x": name}))
    assert_allclose(renamed.params, fr.ols(formula.format("x"), small).params)


def test_the_callers_names(small):
    C, I, log, poly, power = 3, "text", math.log, np.poly1d([1]), 2  # noqa: E741, F841
    extra, shuffled = small.z.to_numpy(), small.w[::-1]  # noqa: F841
    ours = fr.ols("y ~ C(a) + I(x**power) + I(log(x) * C) + poly(g, 1) + extra + shuffled", small)
    plain = fr.ols("y ~ a + I(x**2) + I(np.log(x) * 3) + g + z + w", small)
    assert_allclose(ours.fittedvalues, plain.fittedvalues)


@pytest.mark.parametrize(
    "name", ["class", "a b", "a.b c", "x-z", "µg", "Intercept", "7", 7, "x:z", "nan"]
)
def test_awkward_names(small, name):
    frame = small.assign(x=small.z, copy=small.x).rename(columns={"copy": name})
    close(fr.ols(f"y ~ `{name}`", frame).params, LINE)
    close(fr.ols("y ~ .", frame[["y", name]]).params, LINE)
    assert fr.ols(f"`{name}` ~ y + log(y)", frame).nobs == 12
    with pytest.raises(fr.FormulaError, match=f"`{name}`"):
        fr.ols(f"y ~ {name}", frame)


def test_names_of_columns_are_never_evaluated(small):
    names = ["1/0", "') + undefined('", "a`b", 'q"\\', "two\nlines"]
    frame = small[["y", "x", "z", "w", "g", "b"]].set_axis(["y", *names], axis=1)
    assert_allclose(fr.ols("y ~ .", frame).params, fr.ols("y ~ x + z + w + g + b", small).params)


def test_dot_leaves_out_the_response_and_columns_with_a_role(small):
    model = fr.ols("log(y) - z ~ . - a", small, weights="w", cov_type="cluster", groups="g")
    assert list(model.params.index) == ["Intercept", "b[T.v]", "x"]
    with pytest.raises(fr.FormulaError, match="no column 'aa'"):
        fr.ols("y ~ . - aa", small)
    with pytest.warns(fr.FormularegWarning, match=r"I\(\.\.\. - z\)"):
        fr.ols("y ~ x - z", small)


def test_an_error_marks_the_fault_and_offers_a_fix(small):
    with pytest.raises(fr.FormulaError) as caught:
        fr.ols("y ~ `a b` + log(incme) + z", small.assign(income=1, **{"a b": 2}))
    assert str(caught.value).splitlines() == [
        "The data have no column 'incme'. Did you mean 'income'?",
        "    y ~ `a b` + log(incme) + z",
        "                ^^^^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y = x", "then ~"),
        ("~ x", "needs a response"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ x +", "term is missing"),
        ("y ~ x z", "Join terms with"),
        ("y ~ 2*x", r"I\(2 \* x\)"),
        ("y ~ -x", r"I\(-x\)"),
        ("y ~ x | g", "absorb="),
        ("y ~ factor(g)", r"Write C\("),
        ("y ~ tanh(x)", r"np\.tanh"),
        ("y ~ log(x", "bracket"),
        ("y ~ 0", "y ~ 1"),
        ("y ~ y + x", "both sides"),
        ("y ~ id", "no column 'id'"),
        ("y ~ x.mean()", "single value"),
        ("y ~ log(a)", "a holds labels"),
        ("y ~ I(1 < x < 5)", "with & and |"),
        ("y ~ C(a, Treatment('k'))", "'p', 'q', 'r'"),
        ("y ~ bs(x)", "df or knots"),
    ],
)
def test_mistakes_name_their_remedy(small, formula, advice):
    with pytest.raises(fr.FormulaError, match=advice):
        fr.ols(formula, small)


def test_arguments_in_the_wrong_order_or_misspelt(small):
    with pytest.raises(fr.FormulaError, match="formula comes first"):
        fr.ols(small, "y ~ x")
    with pytest.raises(TypeError):
        fr.ols("y ~ x", small, covtype="HC3")
    with pytest.raises(TypeError):
        fr.ols("y ~ x", small).fit(cov_type="HAC", cov_kwds={"lags": 1})


def test_two_thousand_terms():
    rng = np.random.default_rng(0)
    matrix, truth = rng.normal(size=(2500, 2000)), rng.normal(size=2000)
    frame = pd.DataFrame(matrix).add_prefix("x")
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        model = fr.ols(
            "y ~ " + " + ".join(frame), frame.assign(y=matrix @ truth + rng.normal(size=2500))
        )
    assert (np.abs(model.params.iloc[1:] - truth) < 5 * model.bse.iloc[1:]).all()


@pytest.mark.parametrize(
    "term", ["np.maximum(x, z, v)", "log(x, v)", "log(x, 2)", "np.add(x, z, out=v)"]
)
def test_numpy_cannot_write_into_the_frame(small, term):
    frame = small.assign(v=1.5)
    with pytest.raises(fr.FormulaError):
        fr.ols(f"y ~ {term}", frame)
    assert (frame.v == 1.5).all()


@pytest.mark.parametrize(
    "term",
    [
        "I(k.astype(int)**4)",
        "np.power(k, 4).astype(float)",
        "np.square(np.square(k.astype('int32')))",
    ],
)
def test_a_cast_does_not_bring_overflow_back(small, term):
    matrix = fr.ols(f"y ~ {term}", small.assign(k=small.x * 9000)).design_matrix()
    assert_allclose(matrix.iloc[:, 1], (small.x * 9000.0) ** 4)


@pytest.mark.parametrize(
    ("term", "rows"),
    [
        ("I(z.diff() > 0)", 11),
        ("I(z > z.shift())", 11),
        ("np.where(z.shift(2) > 4, 1, 0)", 10),
        ("z.rolling(3).mean().gt(5)", 10),
        ("I(a.map({'p': 1, 'q': 2}) > 1)", 9),
        ("np.where(z.shift().isna(), 0, z.shift() > 4)", 12),
        ("np.where(z > 3, log(z - 3) > 1, 0)", 12),
        ("np.where(z > 3, z, np.nan)", 8),
    ],
)
def test_a_value_that_goes_missing_inside_an_expression_is_not_false(small, term, rows):
    assert fr.ols(f"y ~ {term}", small).nobs == rows


@pytest.mark.parametrize("term", ["I(log(z - 3) > 0)", "np.where(z > 2, log(z - 2.7), 0)"])
def test_a_fault_inside_an_expression_is_not_hidden(small, term):
    with pytest.raises(fr.DataError, match="not a finite number"):
        fr.ols(f"y ~ {term}", small)


@pytest.mark.parametrize(
    "term", ["v.groupby(a).transform('mean')", "v.rolling(2).mean()", "np.where(v, 2, 1)"]
)
def test_a_missing_boolean_is_not_false_to_other_rows(small, term):
    values = (small.z > 4).astype("boolean").mask(small.x == 5)
    fits = [fr.ols(f"y ~ {term}", small.assign(v=v)) for v in (values, values.astype(float))]
    assert_allclose(*(fit.tidy() for fit in fits))


@pytest.mark.parametrize(
    "term",
    ["C(w.astype(int))", "x.apply(int)", "a.apply(lambda s: s.upper())", "np.c_[x, z].mean(1)"],
)
def test_a_function_that_cannot_take_missing_values_is_spared_them(small, term):
    frame = small.mask(small.x == 3)
    model = fr.ols(f"y ~ {term}", frame)
    pd.testing.assert_frame_equal(model.tidy(), fr.ols(f"y ~ {term}", frame.dropna()).tidy())
    assert_allclose(model.predict(frame).dropna(), model.fittedvalues)


@pytest.mark.parametrize("term", ["(x - 1)**2", "(x - z)**2", "(x:z)**2"])
def test_a_compound_square_that_would_vanish_is_refused(small, term):
    with pytest.raises(fr.FormulaError, match=r"Write I\(\(x"):
        fr.ols(f"y ~ x + {term}", small)


@pytest.mark.parametrize("term", ["I(x**5)", "poly(x, 5, raw=True)", "I(x.abs()**5)"])
def test_powers_are_exact_where_float64_can_hold_them(term):
    data = pd.DataFrame({"x": range(1500), "y": np.sin(range(1500))})
    column = fr.ols(f"y ~ {term}", data).design_matrix().iloc[:, -1]
    assert column.tolist() == [x**5 for x in range(1500)]


@pytest.mark.parametrize("each", ["center(v)", "v - v.mean()"])
def test_each_turn_of_a_comprehension_learns_for_itself(small, each):
    model = fr.ols(f"y ~ I(sum([{each} for v in (x, z)]))", small)
    assert_allclose(model.params, fr.ols("y ~ center(x + z)", small).params)
    assert_allclose(model.predict(small[:2]), model.fittedvalues[:2])


def test_a_transform_that_leaves_rows_out_does_not_learn_again_without_them(small):
    inside = ((small.z - small.z.mean()) / small.z.std(ddof=0)).abs() < 1
    assert fr.ols("y ~ pd.cut(standardize(z), [-1, 0, 1])", small).nobs == inside.sum()


def test_dot_in_interactions_and_with_many_removals(small):
    assert list(fr.ols("y ~ .**2", small[["y", "x", "z"]]).params.index[1:]) == ["x", "z", "x:z"]
    wide = small[["y", "x"]].join(pd.DataFrame(np.ones((12, 900))).add_prefix("v"))
    close(fr.ols(" - ".join(["y ~ .", *wide.columns[2:]]), wide).params, LINE)


def test_the_options_of_c_can_read_a_column(small):
    assert fr.ols("y ~ C(a, levels=a.unique())", small[::-1]).params.index[1].endswith("[T.q]")
    with pytest.raises(fr.DataError, match="baseline"):
        fr.ols("y ~ C(g, Treatment(2))", small[small.g != 2])


@pytest.mark.parametrize("inner", ["x.replace(12, np.nan)", "x.where(x < 12)", "x.mask(x > 11)"])
def test_a_gap_that_was_meant_does_not_excuse_a_failed_logarithm(small, inner):
    assert fr.ols(f"y ~ log({inner})", small).nobs == 11
    with pytest.raises(fr.DataError, match=r"not a finite number in 2 rows \(index 0, 1\)"):
        fr.ols(f"y ~ I(2 * log({inner} - 2.5))", small)


def test_a_lag_that_is_tested_for_gaps_keeps_its_row(small):
    assert fr.ols("y ~ I((x.shift() > 6) | x.shift().isna())", small).nobs == 12


def test_a_logarithm_fails_through_apply_too(small):
    with pytest.raises(fr.DataError, match="not a finite number in 2 rows"):
        fr.ols("y ~ p.apply(np.log)", small.assign(p=small.x - 2.5))


def test_a_missing_date_does_not_rename_months(small):
    frame = small.assign(day=pd.date_range("2024-01-25", periods=12).where(small.x != 4))
    fits = (fr.ols("y ~ C(day.dt.month)", rows) for rows in (frame, frame.dropna()))
    pd.testing.assert_series_equal(*(fit.params for fit in fits))


@pytest.mark.parametrize(
    "term",
    [
        "I((x.shift() > 6) & z.notna())",
        "x.shift().apply(lambda v: v > 6)",
        "np.greater(x.shift(), 6)",
        "I(x.shift() > 6)",
    ],
)
def test_a_missing_lag_is_not_false(small, term):
    expected = fr.ols("y ~ lag", small.assign(lag=small.x.shift() > 6).iloc[1:])
    assert_allclose(fr.ols(f"y ~ {term}", small).tidy(), expected.tidy())


@pytest.mark.parametrize(
    "term",
    [
        "x.replace(np.nan, 0)",
        "x.replace({np.nan: 0})",
        "x.add(0 * z, fill_value=0)",
        "np.nansum([x, 0 * z], axis=0)",
    ],
)
def test_other_ways_of_filling_keep_the_row(small, term):
    frame = small.assign(x=small.x.mask(small.x == 4))
    assert_allclose(fr.ols(f"y ~ {term}", frame).tidy(), fr.ols("y ~ x", frame.fillna(0)).tidy())


def test_state_is_kept_by_the_text_of_the_call_and_never_learnt_again(small):
    shifts = np.array([1.0, 2.0])  # noqa: F841
    model = fr.ols("y ~ I(center(x) * x.mean() + x.mean() + shifts.mean())", small)
    assert np.allclose(model.predict(small[:2]), model.predict(small)[:2])
    (factor,) = model._fit.design.factors.values()
    assert list(factor.learned) == ["center(x)", "x.mean()"]
    del factor.learned["center(x)"]
    with pytest.raises(fr.DataError, match=r"does not hold the fitted value of center\(x\)"):
        model.predict(small)
