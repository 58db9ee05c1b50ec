"""Hard problems against exact fractions. Repeating the rows makes them large."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulareg as fr
from formulareg.linalg import doubled
from tests.accuracy.exact import digits, exact_fit

ROWS = 60


def problem(seed, noise):
    rng = np.random.default_rng(seed)
    x, a = rng.uniform(-9, -3, ROWS), np.resize(list("abcdef"), ROWS)
    frame = pd.DataFrame({"x": x, "a": a, "year": rng.uniform(1990, 2020, ROWS)})
    frame["near"] = x + 1e-7 * rng.normal(size=ROWS)
    frame["stamp"] = 1.7e12 + rng.integers(0, 1000, ROWS)
    frame["w"] = 10 ** rng.uniform(-3, 3, ROWS)
    frame["y"] = 3 + 2 * x + 0.01 * frame.year + (a == "c") + noise * rng.normal(size=ROWS)
    return frame


def powers(name, degree):
    return " + ".join(f"I({name}**{k})" for k in range(1, degree + 1))


def raised(values, exponent):
    """Python's powers: NumPy's are out in the last place on some processors."""
    return np.array([value**exponent for value in values])


FORMULAS = [
    "y ~ x + year + a",
    "y ~ x + near + year",
    f"y ~ {powers('x', 9)}",
    f"y ~ {powers('year', 4)} + x",
    "y ~ stamp + x",
    "y ~ a * year + x",
    "y ~ 0 + a + stamp + x + year",
    "y ~ C(a, Sum) * x + year",
    "y ~ a / year + x",
    "I(y + 1e9) ~ x + a",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("noise", [1, 1e-7])
@pytest.mark.parametrize("weights", [None, "w"])
def test_digits_of_small_and_large_fits(formula, noise, weights):
    frame = problem(len(formula), noise)
    response, matrix = patsy.dmatrices(re.sub(r"I\((\w+)\*\*", r"raised(\1, ", formula), frame)
    params, variances, ssr = exact_fit(matrix, response, weights and frame.w)
    for copies in (1, 1000):
        model = fr.ols(formula, frame.iloc[np.tile(np.arange(ROWS), copies)], weights=weights)
        errors = np.sqrt((variances * ssr / model.df_resid).astype(float))
        # A coefficient smaller than its standard error is judged against that.
        slips = np.abs(model.params - params.astype(float))
        assert (slips <= 1e-10 * np.maximum(np.abs(model.params), errors)).all()
        assert digits(model.bse, errors) >= 10
        assert digits(model.ssr, ssr * copies) >= 10


@pytest.mark.parametrize("noise", [1e-4, 1e-7, 1e-10, 1e-13])
def test_residuals_of_a_nearly_perfect_fit(noise):
    frame = problem(1, noise)
    response, matrix = patsy.dmatrices("y ~ x + year + a", frame)
    params, _, ssr = exact_fit(matrix, response)
    as_fractions = np.vectorize(Fraction, otypes=[object])
    residuals = as_fractions(frame.y.to_numpy()) - as_fractions(np.asarray(matrix)) @ params
    model = fr.ols("y ~ x + year + a", frame)
    assert digits(model.ssr, ssr) >= 13
    assert digits(model.resid, residuals) >= 10


def test_a_perfect_fit_is_exact():
    x = np.arange(25)
    model = fr.ols(f"y ~ {powers('x', 5)}", {"x": x, "y": 7 - 3 * x + x**4})
    assert model.params.tolist() == [7, -3, 0, 0, 1, 0]
    assert model.ssr == 0
    assert model.pvalues.isna().tolist() == [False, False, True, True, False, True]


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize(
    ("extra", "aliased"),
    [
        ("I(2 * x)", "I(2 * x)"),
        ("I(0.1 * x + 0.3 * year)", "I(0.1 * x + 0.3 * year)"),
        ("I(x * 1.8 + 1e6)", "I(x * 1.8 + 1e6)"),
        ("near + I((near - x) * 1e7)", "I((near - x) * 1e7)"),
        ("I((x + 0.3) - x)", "I((x + 0.3) - x)"),
        ("I(0 * x)", "I(0 * x)"),
    ],
)
def test_the_last_of_dependent_columns_is_aliased(extra, aliased, copies):
    frame = pd.concat([problem(2, 1)] * copies)
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols(f"y ~ x + year + {extra} + w", frame)
    assert model.aliased == [aliased]
    plain = fr.ols(f"y ~ x + year + {extra} + w - {aliased}", frame)
    np.testing.assert_allclose(model.tidy().dropna(), plain.tidy(), rtol=1e-9)


def test_a_shift_does_not_lean_on_an_aliased_column():
    frame = problem(3, 1).assign(twin=lambda d: d.a.str.upper())
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ a + twin * year", frame)
    params, _, _ = exact_fit(model.design_matrix().drop(columns=model.aliased), frame.y)
    assert digits(model.params.dropna(), params) >= 13


@given(st.integers(0, 2**32), st.integers(1, 300))
def test_doubled_products_keep_thirty_digits(seed, inner):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, inner)), rng.normal(size=(inner, 2))
    as_fractions = np.vectorize(Fraction, otypes=[object])
    high, low = doubled.matmul(doubled.exactly(left), right)
    error = as_fractions(high) + as_fractions(low) - as_fractions(left) @ as_fractions(right)
    assert np.abs(error).max() < 1e-30 * np.abs(left).max() * np.abs(right).max()
