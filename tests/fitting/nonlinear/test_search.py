"""The curves that people fit are found with no start, in any units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import curve_fit

import formulareg as fr

# Each curve's parameters, with the powers of x's and of y's unit in them.
CURVES = {
    "a * exp(-k * x) + c": {"a": (-2, 0, 1), "k": (4, -1, 0), "c": (3, 0, 1)},
    "top / (1 + exp(-r * (x - m)))": {"top": (5, 0, 1), "r": (12, -1, 0), "m": (0.4, 1, 0)},
    "a * exp(-b * exp(-c * x))": {"a": (5, 0, 1), "b": (9, 0, 0), "c": (7, -1, 0)},
    "d + (a - d) / (1 + (x / e)**h)": {
        "d": (1, 0, 1),
        "a": (4, 0, 1),
        "e": (0.2, 1, 0),
        "h": (2, 0, 0),
    },
    "v * x / (k + x)": {"v": (3, 0, 1), "k": (0.1, 1, 0)},
    "a * x**b": {"a": (3, -0.6, 1), "b": (0.6, 0, 0)},
    "a * exp(-(x - m)**2 / (2 * s**2)) + c": {
        "a": (2, 0, 1),
        "m": (0.7, 1, 0),
        "s": (0.03, 1, 0),
        "c": (9, 0, 1),
    },
    "a * exp(-k * x) * sin(w * x + p)": {
        "a": (2, 0, 1),
        "k": (2, -1, 0),
        "w": (70, -1, 0),
        "p": (-2, 0, 0),
    },
    "a * exp(-x / tau) * cos(2 * pi * x / T)": {
        "a": (2, 0, 1),
        "tau": (0.6, 1, 0),
        "T": (0.11, 1, 0),
    },
    "a * special.ndtr((x - m) / s)": {"a": (2, 0, 1), "m": (0.5, 1, 0), "s": (0.1, 1, 0)},
}


def simulated(curve, true, x, noise):
    """Return rows, and SciPy's estimates from the true values."""

    def mean(x, *values):
        return eval(
            curve, vars(np) | {"x": x, "special": special} | dict(zip(true, values, strict=True))
        )

    y = mean(x, *true.values()) + np.random.default_rng(1).normal(0, noise, len(x))
    return pd.DataFrame({"x": x, "y": y}), curve_fit(mean, x, y, list(true.values()))[0]


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (3e4, 1e-5), (1e-6, 1e7)])
def test_common_curves(curve, x_unit, y_unit):
    true = {name: value for name, (value, _, _) in CURVES[curve].items()}
    data, expected = simulated(curve, true, np.linspace(0, 1, 80), 0.05)
    units = [x_unit**i * y_unit**j for _, i, j in CURVES[curve].values()]
    model = fr.nls(f"y ~ {curve}", data * [x_unit, y_unit])
    if curve == "a * x**b":
        units[0] = y_unit / x_unit ** expected[1]
    assert_allclose(model.params / units, expected, 1e-4)


def test_two_exponentials():
    curve, true = "a * exp(-b * x) + c * exp(-d * x)", {"a": 2, "b": 0.01, "c": 5, "d": 0.2}
    data, expected = simulated(curve, true, np.linspace(0, 200, 90), 0.03)
    assert_allclose(np.sort(fr.nls(f"y ~ {curve}", data).params), np.sort(expected), 1e-5)


def test_many_rows_give_the_minimum_of_them_all():
    curve = "a * exp(-k * x) + c"
    data, expected = simulated(curve, {"a": 2, "k": 1, "c": 3}, np.linspace(0, 5, 30_000), 0.5)
    assert_allclose(fr.nls(f"y ~ {curve}", data).params, expected, 1e-6)


def test_each_level_finds_its_own_peak():
    x, g, centres = (
        np.tile(np.linspace(0, 20, 40), 4),
        np.repeat(range(4), 40),
        np.array([3, 16, 9, 12]),
    )
    y = 2 * np.exp(-((x - centres[g]) ** 2)) + np.random.default_rng(0).normal(0, 0.02, 160)
    model = fr.nls("y ~ a * exp(-((x - m[g]) / s)**2)", {"x": x, "y": y, "g": g})
    assert list(model.params.index) == ["a", "m[0]", "m[1]", "m[2]", "m[3]", "s"]
    assert_allclose(model.params, [2, *centres, 1], atol=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_a_broken_line_is_as_good_as_any_on_a_grid_of_breaks(seed):
    x = np.arange(20.0)
    y = 0.2 * x + np.maximum(x - 9, 0) + np.random.default_rng(seed).normal(0, 0.7, 20)
    designs = (np.column_stack([x**0, x, np.maximum(x - c, 0)]) for c in np.arange(4, 15, 0.125))
    least = min(np.linalg.lstsq(design, y, rcond=None)[1][0] for design in designs)
    model = fr.nls("y ~ a + b * x + d * np.maximum(x - c, 0)", {"x": x, "y": y})
    assert least * 0.99 < model.ssr < least * (1 + 1e-9)


def test_a_start_chooses_among_minima_and_a_failed_one_is_replaced():
    data, expected = simulated("a * sin(w * x)", {"a": 2, "w": 5}, np.linspace(0, 10, 60), 0.1)
    assert fr.nls("y ~ a * sin(w * x)", data, start={"w": 5.8}).params["w"] > 5.5
    data, expected = simulated("a * exp(-k * x)", {"a": 2, "k": 1}, np.linspace(1, 5, 30), 0.01)
    model = fr.nls("y ~ a * exp(-k * x)", data, start={"a": 1, "k": 5000})
    assert_allclose(model.params, expected, 1e-6)
    assert "start= led to no minimum" in model.summary().notes[0]


def test_the_search_is_repeatable():
    data = fr.datasets.load("puromycin")
    first, second = (fr.nls("rate ~ a * b * conc / (k + conc)", data, fixed={"b": 2}) for _ in "12")
    assert first.params.equals(second.params)


@pytest.mark.parametrize("centre", [11.3, 37.3, 58.1, 90.7])
def test_a_narrow_peak_among_many_rows(centre):
    curve, true = "a * exp(-(x - m)**2 / (2 * s**2)) + c", {"a": 5, "m": centre, "s": 0.04, "c": 1}
    rows, expected = simulated(curve, true, np.linspace(0, 100, 5000), 0.3)
    assert_allclose(fr.nls(f"y ~ {curve}", rows).params, expected, 1e-4)
