"""A fit to an expression equals the fit to that column, computed by pandas beforehand."""

import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import assume, given, settings
from numpy import nan_to_num, where  # noqa: F401
from numpy.testing import assert_allclose

import formulareg as fr
from tests.formula.generated import BY_ROW, OTHER_ROWS, expressions, frames, in_pandas, twice  # noqa: F401

k = 1  # a global, which a local of the same name must hide


def column_of(term, frame):
    return fr.ols(f"y ~ 0 + {term}", frame).design_matrix().iloc[:, 0]


@settings(max_examples=200)
@given(expressions(BY_ROW + OTHER_ROWS), frames())
def test_any_expression_has_the_values_and_the_gaps_that_pandas_gives(code, frame):
    expected = in_pandas(code, frame).dropna()
    assume(len(expected) > 2 and expected.any())
    found = column_of(f"I({code})", frame)
    assert found.index.equals(expected.index)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.fixture
def ids(small):
    return small.assign(id=2**60 + 37 * small.x + 4)


def bucket(values):
    return values % 100


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "int64[pyarrow]", "object"])
@pytest.mark.parametrize(
    "term", ["id % 100", "(id == 2**60 + 300) * 1", "id - 2**60", "bucket(id)", "id.mod(7)"]
)
def test_long_integers_are_exact(ids, dtype, term):
    expected = eval(term, {"id": ids.id, "bucket": bucket})
    assert column_of(f"I({term})", ids.astype({"id": dtype})).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "object"])
def test_long_integers_with_a_gap_are_exact(ids, dtype):
    frame = ids.assign(id=ids.id.astype("Int64").mask(ids.x == 3).astype(dtype))
    assert column_of("I(id % 100)", frame).tolist() == (ids.id % 100).drop(2).tolist()


def cube(values):
    return np.asarray(values) ** 3


def length(values):
    return np.sqrt(values * values + 1)


def doubled_in_place(values):
    values *= 2
    return values


@pytest.mark.parametrize(
    "term",
    [
        *("cube(n)", "length(n)", "n.pow(3)", "n.apply(lambda v: v**3)", "n.cumprod()"),
        *("I(n * n)", "I(n / n.prod())", "I(n * 10**20)", "doubled_in_place(n)"),
        *("n.groupby(a).transform(cube)", "n.groupby(a).cumprod()"),
    ],
)
def test_arithmetic_never_overflows(small, term):
    frame = small.assign(n=small.x * 3_000_000_000 // 1000 ** ("prod" in term))
    expected = eval(term, globals() | {"I": np.asarray, "n": frame.n.astype(float), "a": frame.a})
    assert_allclose(column_of(term, frame), expected.astype(float), rtol=1e-13)


def test_a_function_is_given_integers(small):
    def sector(codes):
        return codes.astype(str).str.zfill(4).str[:2]

    def digits(codes):
        return codes.astype(str).str.len()

    frame = small.assign(code=small.g**2 * 99 + small.x % 2)
    found = fr.ols("y ~ sector(code)", frame)
    assert_allclose(found.params, fr.ols("y ~ C(s)", frame.assign(s=sector(frame.code))).params)
    assert (
        fr.ols("y ~ digits(code)", frame).design_matrix().iloc[:, 1].tolist()
        == digits(frame.code).tolist()
    )


@pytest.mark.parametrize(
    ("frequency", "term"),
    [("Q-MAR", "p.dt.quarter"), ("Y-JUN", "p.dt.year"), ("M", "(p > start) * 1")],
)
def test_periods_keep_their_frequency(small, frequency, term):
    frame = small.assign(p=pd.period_range("2020-01", periods=12, freq=frequency))
    start = frame.p[4]
    model = fr.ols(f"y ~ 0 + I({term})", frame)
    assert_allclose(model.design_matrix().iloc[:, 0], eval(term, {"p": frame.p, "start": start}))
    assert_allclose(model.predict(frame.assign(p=frame.p.dt.to_timestamp())), model.fittedvalues)


@pytest.mark.parametrize("term", ["I((x > 5).shift())", "I(x.shift() > 5)"])
def test_a_lag_moves_the_gap_in_a_comparison(term):
    frame = pd.DataFrame({"x": [1, 9, np.nan, 9, 1, 9, 1, 9, 9, 1], "y": range(10)})
    assert fr.ols(f"y ~ {term}", frame).params.iloc[1] == pytest.approx(22 / 15)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "float64"])
@pytest.mark.parametrize("term", ["C(x // c)", "I(x // c)", "C(x % c)", "C(x.floordiv(c))"])
def test_a_division_by_zero_is_refused(small, term, dtype):
    with pytest.raises(fr.DataError, match="not a finite number in 3 rows"):
        fr.ols(f"y ~ {term}", small.assign(c=small.g - 1).astype({"c": dtype, "x": dtype}))


def filled(values):
    return values.fillna(0)


def filled_by_helper(values):
    return 2 * filled(values)


def coalesce(first, second):
    return first.fillna(second)


def filled_if_high(values, others):
    return np.where(others > 6, values.fillna(0), 1)


def filled_times_high(values, others):
    return values.fillna(0) * (others > 6)


helpers = types.SimpleNamespace(fill=filled)
each_filled = np.vectorize(lambda value: 0.0 if pd.isna(value) else value)


def is_high(values):
    return (values > 6).astype(int)


@pytest.mark.parametrize(
    ("term", "rows"),
    [
        *[
            ("filled(x)", 12),
            ("x.pipe(filled)", 12),
            ("x.apply(lambda v: 0 if pd.isna(v) else v)", 12),
        ],
        *[("is_high(x)", 11), ("np.digitize(x, [3, 6])", 11), ("x.where(x > 6, 0)", 11)],
        *[("a.str.contains('p')", 11), ("a.str.contains('p', na=False)", 12)],
        *[("a.astype('category').cat.codes", 11), ("x.isin([1, 2])", 11)],
        *[("I((x > 6) & (z > 5))", 12), ("I((x > 6) & (z > 1))", 11)],
        *[("np.select([x.isna(), x > 6], [0, 1], 2)", 12), ("np.where(z > 5, x, 0)", 12)],
        ("np.where(x > np.percentile(x, 50), x, 0)", 11),
        *[("filled_by_helper(x)", 12), ("helpers.fill(x)", 12), ("each_filled(x)", 12)],
        *[("coalesce(x, z)", 12), ("C(coalesce(a, g.astype(str) + 'x'))", 12)],
        *[("filled_if_high(x, z)", 12), ("filled_if_high(z, x)", 11)],
        *[("filled_times_high(x, z)", 12), ("filled_times_high(z, x)", 11)],
        *[("nan_to_num(x)", 12), ("where(x > 6, g % 2, z > 5)", 11), ("where(z > 5, x, 0)", 12)],
        *[("I(z - x.mean())", 12), ("I(x - x.mean())", 11)],
        ("pd.concat([x, z], axis=1).mean(axis=1)", 12),
        ("pd.concat([x, z], axis=1).sum(axis=1)", 11),
        ("np.nanmean(np.column_stack([x > 6, z > 5]), axis=1)", 11),
    ],
)
def test_a_row_is_kept_if_the_expression_has_an_answer_for_it(small, term, rows):
    frame = small.assign(x=small.x.mask(small.x == 4), a=small.a.mask(small.x == 4))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty slice")
        assert fr.ols(f"y ~ {term}", frame).nobs == rows


@pytest.mark.parametrize("name", ["mean", "std", "count", "where"])
def test_a_function_of_the_users_is_not_judged_by_its_name(small, name, monkeypatch):
    monkeypatch.setitem(globals(), name, lambda first, second: (first + second) / 2)
    frame = small.assign(x=small.x.mask(small.x == 4))
    model = fr.ols(f"y ~ {name}(x, z)", frame)
    assert_allclose(model.params, fr.ols("y ~ I((x + z) / 2)", frame).params)
    assert_allclose(model.predict(frame.dropna()), model.fittedvalues)


def test_a_method_of_text_predicts_for_a_row_that_has_none(small):
    frame = small.assign(a=small.a.mask(small.x == 4))
    model = fr.ols("y ~ a.str.contains('p', na=False)", frame)
    assert_allclose(model.predict({"a": [None]}), model.params["Intercept"])


def test_text_in_a_function_is_that_of_integers_and_does_not_overflow(small):
    def root_by_digits(values):
        return np.sqrt(values) * values.astype(str).str.len()

    def size(values):
        return np.where(values**20 > 10**19, "large", "small")

    assert_allclose(
        fr.ols("y ~ 0 + root_by_digits(x)", small).design_matrix().iloc[:, 0],
        root_by_digits(small.x),
    )
    assert_allclose(fr.ols("y ~ size(x)", small).params, fr.ols("y ~ I(x < 9)", small).params)


@pytest.mark.parametrize("term", ["I(x > 5 & g)", "I(x > 5 & x < 9)", "I(x == -1 | g)"])
def test_comparisons_without_their_parentheses_are_refused(small, term):
    with pytest.raises(fr.FormulaError, match="parentheses"):
        fr.ols(f"y ~ {term}", small)


@pytest.mark.parametrize(
    "wrap", [lambda values: values, lambda values: patsy.builtins.C(values, patsy.Sum)]
)
def test_a_transform_of_the_users_keeps_its_levels_when_a_row_is_dropped(small, wrap):
    @patsy.stateful_transform
    class halves:
        def memorize_chunk(self, x):
            self.middle = np.median(x)

        def memorize_finish(self):
            pass

        def transform(self, x):
            return wrap(pd.Categorical(np.where(x > self.middle, "high", "low"), ["low", "high"]))

    frame = small.assign(y=small.y.mask(small.x == 4))
    found, expected = (fr.ols("y ~ halves(x)", rows).params for rows in (frame, frame.dropna()))
    pd.testing.assert_series_equal(found, expected)
    assert found.index[1] in ("halves(x)[T.high]", "halves(x)[S.low]")


def test_nested_c_keeps_the_inner_contrast(small):
    term = "C(C(a, Sum), levels=['r', 'q', 'p'])"
    expected = patsy.dmatrix(term, small, return_type="dataframe")
    pd.testing.assert_frame_equal(fr.ols(f"y ~ {term}", small).design_matrix(), expected)


def test_the_callers_variable_is_found_through_comprehensions_and_pipes(small):
    k, formula = 2, "y ~ I(x**k)"
    models = [
        *[fr.ols(formula, rows) for rows in [small]],
        *[[fr.ols(formula, rows) for _ in "a"].pop() for rows in [small]],
        *{key: fr.ols(formula, small) for key in "a"}.values(),
        small.pipe((fr.ols, "data"), formula),
        small.pipe(lambda rows: fr.ols(formula, rows)),
    ]
    for model in models:
        assert_allclose(model.design_matrix().iloc[:, 1], small.x**k)


@pytest.mark.parametrize(
    "term",
    [
        *("center(z)", "poly(z, 2)", "standardize(z)", "ns(z, 3)", "I(z / z.std())"),
        *("pd.qcut(z, 2)", "I(z > z[z > 2].median())", "I(z - z.mode()[0])"),
    ],
)
def test_counted_rows_are_learnt_from_as_often_as_they_count(small, term):
    expanded = small.loc[small.index.repeat(small.w)]
    assert_allclose(
        fr.ols(f"y ~ {term}", small, counts="w").params, fr.ols(f"y ~ {term}", expanded).params
    )


def test_new_formulas_leave_the_warning_filters_alone(small, monkeypatch):
    fr.ols("y ~ x", small)
    entered = []
    monkeypatch.setattr(warnings, "simplefilter", lambda *given, **_: entered.append(given))
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda i: fr.ols(f"y ~ I(z + {i}.125)", small), range(16)))
    assert len(models) == 16
    assert not entered


@pytest.mark.parametrize("term", ["z.rank()", "z.pipe(lambda v: v / v.sum())"])
def test_other_rows_cannot_be_looked_at_with_counts(small, term):
    with pytest.raises(fr.FormularegError, match="(?s)count.*Make it a column"):
        fr.ols(f"y ~ {term}", small, counts="w")
