"""The printed equation is read back as Python, and must reproduce the fit."""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def evaluated(equation, data):
    code = str(equation).split(" = ", 1)[1]
    code = re.sub(r"\[(\w+) = (\w+)\]", r"(\1 == '\2')", code)
    code = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", code)
    code = code.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹−·[]", "0123456789-*()")).replace("^", "**")
    code = re.sub(r"(?<=\d) (?=[a-z(])", " * ", code)
    return eval(code, {"log": np.log, "exp": np.exp, **data})


@pytest.mark.parametrize(
    ("fit", "right"),
    [
        (fr.ols, "poly(year, 2)"),
        (fr.ols, "poly(year, 4) + b"),
        (fr.ols, "I(year - 2000) + I((year - 2000)**2)"),
        (fr.ols, "poly(log(x), 2) * b + standardize(z) + I(center(z)**2)"),
        (fr.ols, "C(a, Sum) + C(b, Helmert) * x"),
        (fr.ols, "C(a, Poly) : x + I(z > 4)"),
        (fr.ols, "0 + C(a, ref='q') + x:b + I((x - x.mean())**2 / 3)"),
        (fr.ols, "np.power(x, 2) + np.square(z - 1) + log(x - x.min() + 1) + I(-z)"),
        (fr.rlm, "x + z"),
        (fr.nls, "c - k * exp(-r * x)"),
        (fr.nls, "c / (x / 3)**-k - (z - 1) / 100"),
    ],
)
def test_the_equation_reproduces_the_fit(small, fit, right):
    data = small.assign(year=small.x + 2000.0)
    model = fit(f"y ~ {right}", data)
    fitted = model.fittedvalues
    assert_allclose(evaluated(model.equation(), data), fitted, 0, 5e-4 * np.ptp(fitted))
    assert str(pickle.loads(pickle.dumps(model)).equation()) == str(model.equation())


def test_a_precise_fit_has_more_digits(small):
    data = small.assign(y=np.pi * small.x + 1e-7 * small.z)
    model = fr.ols("y ~ x", data)
    assert_allclose(evaluated(model.equation(), data), model.fittedvalues, 0, model.sigma / 4)
    assert "digits to reproduce" in model.equation(digits=3).notes[0]
    assert str(fr.ols("y ~ x + z", small.assign(y=2 * small.x)).equation()) == "y = 2 x"


@pytest.mark.parametrize(
    "right",
    ["poly(x, 3)", "poly(x, 3, raw=True)", "x + I(x**2) + x:I(x * x)", "poly(scale(x) + 1, 3)"],
)
def test_a_polynomial_however_written(small, right):
    expected = np.polyfit(small.x, small.y, 3)[::-1]
    for data in (small, dd.from_pandas(small, 2)):
        assert_allclose(fr.ols(f"y ~ {right}", data).polynomial().coef, expected, rtol=1e-9)


def test_a_curve_may_be_a_polynomial(small):
    found = fr.nls("y ~ k * (x - h)**2 + c", small).polynomial()
    assert_allclose(found.coef, np.polyfit(small.x, small.y, 2)[::-1])


@pytest.mark.parametrize("right", ["x + z", "x + a", "log(x)", "bs(x, df=4)"])
def test_other_fits_are_not_polynomials(small, right):
    with pytest.raises(fr.FormularegError, match="polynomial in one column"):
        fr.ols(f"y ~ {right}", small).polynomial()


def test_powers_that_cancel_beyond_float64_are_warned_of():
    model = fr.ols("cents ~ poly(year, 10)", fr.datasets.load("stamps"))
    with pytest.warns(fr.FormularegWarning, match="cancel"):
        model.polynomial()
    assert "cancel" in repr(model.equation())


def test_links_offsets_groups_and_absorbed_effects(small):
    counts = fr.poisson("w ~ x", small, exposure="g")
    assert str(counts.equation()).startswith("log(E(w)) = ")
    assert_allclose(np.exp(evaluated(counts.equation(), small)), counts.fittedvalues, rtol=1e-3)
    assert str(fr.logit("b ~ x", small, event="u").equation()).startswith("logit(P(b = u)) = ")
    assert str(fr.ols("y ~ x", small, absorb="a").equation()).endswith("x + effect[a]")
    curve = fr.nls("y ~ k[b] * x**p", small)
    for level, line in zip("uv", str(curve.equation()).splitlines(), strict=True):
        assert line.startswith(f"b = {level}:  y = ")
        found = evaluated(line.partition(":")[2], small)
        assert_allclose(found, curve.predict(small.assign(b=level)), rtol=1e-3)


def test_labels_stay_text(small):
    data = small.assign(b=small.b.map({"u": "$", "v": r"}\input{a}"}), **{"x_%": small.x})
    equation = fr.ols("y ~ `x_%` + b", data).equation()
    assert r"[b = }\input{a}]" in str(equation)
    for latex in (equation.to_latex(), equation._repr_latex_()):
        assert r"\text{x}\_\%" in latex
        assert r"\}\backslash{}\text{input}\{\text{a}\}" in latex


def test_each_fit_on_a_plot_has_its_equation_above_the_data(small):
    models, ax = [fr.ols(f"y ~ poly(x, {degree})", small) for degree in (1, 2)], None
    for model in models:
        ax = model.plot_fit(equation=True, ax=ax)
    ax.figure.canvas.draw()
    first, second = (text for text in ax.texts if text.get_gid() == "equation")
    assert [first.get_text(), second.get_text()] == [str(model.equation()) for model in models]
    highest = ax.transData.transform((0, small.y.max()))[1]
    assert highest < second.get_window_extent().y0
    assert not first.get_window_extent().overlaps(second.get_window_extent())
