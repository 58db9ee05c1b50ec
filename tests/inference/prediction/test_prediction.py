import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def test_the_worked_quadratic():
    model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
    mean = model.predict_interval({"x": [11]}, kind="confidence", alpha=0.1).iloc[0]
    new = model.predict_interval({"x": [11]}, alpha=0.1).iloc[0]
    assert_allclose(mean[["fit", "lower", "upper"]], [323.4812497, 323.1358696, 323.8266298], 1e-9)
    assert_allclose(new[["lower", "upper"]], [323.0279073, 323.934592], rtol=1e-9)
    assert new.se**2 == pytest.approx(mean.se**2 + model.scale)


def test_one_row_out_for_each_row_in(small):
    model = fr.ols("y ~ x + a", small)
    new = pd.DataFrame({"x": [1, None, 3], "a": ["p", "q", None]}, index=[7, 7, 2])
    table = model.predict_interval(new)
    assert table.index.equals(new.index)
    assert table.isna().sum(axis=1).tolist() == [0, 4, 4]
    assert_allclose(table.fit, model.predict(new))
    assert model.predict_interval(new.iloc[:0]).shape == (0, 4)


def test_without_new_data_the_fitted_rows_are_predicted(small):
    small.loc[3, "x"] = np.nan
    model = fr.ols("y ~ x", small, weights="w")
    assert model.predict().equals(model.fittedvalues)
    pd.testing.assert_frame_equal(model.predict_interval(), model.predict_interval(small.dropna()))


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("np.log(y)", np.exp),
        ("log2(y)", lambda v: 2**v),
        ("I(log10(y))", lambda v: 10**v),
        ("log1p(y)", np.expm1),
        ("log(y + 0.5)", lambda v: np.exp(v) - 0.5),
        ("100 * log(1 + y / 10)", lambda v: 10 * np.expm1(v / 100)),
        ("log(40 - y)", lambda v: 40 - np.exp(v)),
        ("-log(y)", lambda v: np.exp(-v)),
        ("log(y / z)", np.exp),
        ("sqrt(y)", np.square),
        ("I((y - 1)**0.5)", lambda v: v**2 + 1),
    ],
)
def test_back_transforms(small, response, inverse):
    model, new = fr.ols(f"{response} ~ x", small), {"x": [4, 9]}
    plain = model.predict_interval(new)
    smeared = [inverse(fit + model.resid).mean() for fit in plain.fit]
    ends = np.sort(inverse(plain[["lower", "upper"]].to_numpy()))
    for how, centre in [("median", inverse(plain.fit)), ("mean", smeared)]:
        assert_allclose(model.predict(new, back_transform=how), centre, rtol=1e-12)
        table = model.predict_interval(new, back_transform=how)
        assert_allclose(table.fit, centre, rtol=1e-12)
        assert_allclose(table[["lower", "upper"]], ends, rtol=1e-12)
    mean = model.predict_interval(new, kind="confidence", back_transform="mean")
    assert ((mean.lower < smeared) & (smeared < mean.upper)).all()


def test_a_negative_root_stands_for_zero(small):
    with pytest.warns(fr.FormularegWarning, match="far outside"):
        table = fr.ols("sqrt(y) ~ z", small).predict_interval({"z": [-8]}, back_transform="median")
    assert table.lower.item() == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"back_transform": "median"}, "logarithm or a square root"),
        ("I(1 / y) ~ x", {"back_transform": "mean"}, "logarithm or a square root"),
        ("log(y) ~ x", {"back_transform": True}, "'median', 'mean'"),
        ("y ~ x", {"kind": "mean"}, "'prediction', 'confidence'"),
        ("y ~ x", {"alpha": 95}, "between 0 and 1"),
    ],
)
def test_refusals(small, formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols(formula, small).predict_interval(small, **options)


@pytest.mark.parametrize(
    "response",
    [
        "log(y - y.min() + 1)",
        "log(y + np.e)",
        "log1p(y / y.mean())",
        "sqrt(y + -1)",
        "log10(standardize(y) + 5)",
        "log(y.astype(float) + 1)",
    ],
)
def test_constants_are_undone_however_they_are_written(small, response):
    small.loc[0, "z"] = np.nan  # so the least y is not among the rows used
    exact = small.assign(t=fr.ols(f"{response} ~ z", small).predict(small))
    exact["t"] += fr.ols(f"{response} ~ z", small).resid
    model = fr.ols(f"{response} ~ t", exact)
    assert_allclose(model.predict(back_transform="median"), small.y[1:], rtol=1e-12)


@pytest.mark.parametrize("response", ["log(1000 * y / z)", "log(y / z * 1000)"])
def test_a_rate_keeps_its_units(small, response):
    model = fr.ols(f"{response} ~ x", small)
    assert_allclose(model.predict(back_transform="median"), np.exp(model.fittedvalues))


def test_a_floor_under_the_response_leaves_its_scale(small):
    model = fr.ols("log(y.clip(lower=6)) ~ x", small)
    assert_allclose(model.predict(back_transform="median"), np.exp(model.fittedvalues))


@pytest.mark.parametrize("response", ["log(y / (100 - y))", "log(log(y))", "sqrt(1 / y)"])
def test_an_inverse_that_stops_half_way_is_refused(small, response):
    with pytest.raises(fr.FormularegError, match="back to y"):
        fr.ols(f"{response} ~ x", small).predict(back_transform="median")


@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")
@pytest.mark.parametrize(
    "formula", ["y ~ x + C(a)", "y ~ x * C(a, Sum) + C(b)", "y ~ C(a) + C(b):x"]
)
@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC3"}, {"cov_type": "cluster", "groups": "a"}, {"weights": "w"}]
)
def test_many_levels_give_by_cell_what_the_whole_matrix_does(formula, options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 3, (900, 3)), columns=["x", "y", "w"])
    data["a"], data["b"] = rng.integers(0, 40, 900), rng.integers(0, 6, 900)
    data.loc[5, "a"] = 40 if "*" not in formula else 0  # a row of leverage 1
    model = fr.ols(formula, data, **options)
    assert model._fit.working.suits_cells(data)
    matrix = model.design_matrix().to_numpy()
    expected = model.t_test(matrix)[["estimate", "se"]]
    for new in (None, data):
        assert_allclose(
            model.predict_interval(new, kind="confidence")[["fit", "se"]], expected, 1e-9
        )
    basis = np.linalg.qr(matrix * np.sqrt(data[["w"]].to_numpy() if "weights" in options else 1))[0]
    assert_allclose(model.influence().leverage, (basis**2).sum(axis=1), rtol=1e-10)


def test_editing_a_result_does_not_change_the_next(small):
    model = fr.ols("y ~ x", small)
    for call in (model.predict_interval, model.influence):
        first, expected = call(), call().copy()
        first.iloc[:] = 0.0
        pd.testing.assert_frame_equal(call(), expected)


@pytest.mark.parametrize(("response", "inverse"), [("log", np.exp), ("sqrt", np.square)])
@pytest.mark.parametrize("distinct", [1, 3, 300])
def test_smearing_scales_each_residual_to_the_new_weight(response, inverse, distinct):
    rng = np.random.default_rng(0)
    x, w = rng.uniform(size=200), rng.uniform(1, 10, 200)
    data = pd.DataFrame({"x": x, "w": w, "y": inverse(5 + x + rng.normal(size=200) / np.sqrt(w))})
    model = fr.ols(f"{response}(y) ~ x", data, weights="w")
    new = pd.DataFrame({"x": rng.uniform(size=distinct), "w": np.geomspace(0.5, 100, distinct)})
    errors = np.outer(new.w**-0.5, model.resid * np.sqrt(w))
    expected = inverse(model.predict(new).to_numpy()[:, None] + errors).mean(axis=1)
    new.loc[distinct], new.loc[distinct + 1] = [np.nan, 1], [1, np.nan]
    expected = [*expected, np.nan, np.nan]
    assert_allclose(model.predict(new, "mean"), expected, rtol=1e-9)
    for kind in ("prediction", "confidence"):
        assert_allclose(model.predict_interval(new, kind, 0.05, "mean").fit, expected, rtol=1e-9)
    assert_allclose(model.predict(None, "mean"), model.predict(data, "mean"))
    with pytest.raises(fr.DataError, match="pass weights="):
        model.predict(new[["x"]], "mean")


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_a_row_far_outside_the_fitted_range_draws_a_warning(method):
    penguins = fr.datasets.load("penguins")
    predict = getattr(fr.ols("body_mass_g ~ log(flipper_length_mm) + C(year)", penguins), method)
    assert len(predict({"flipper_length_mm": [120, 280, None], "year": [2008] * 3})) == 3
    with pytest.warns(fr.FormularegWarning, match=r"1 row, flipper_length_mm .*\(172 to 231\)"):
        predict({"flipper_length_mm": [19, 190], "year": [2008, 2008]})


@pytest.mark.parametrize(
    "inner",
    [
        *("np.maximum(100 * y, 1)", "np.minimum(1e9, y * 100)", "(100 * y).clip(lower=1)"),
        *("np.where(y > 0, 100 * y, 1)", "round(100 * y)", "100 * np.round(y, 3)", "ground(y)"),
    ],
)
def test_tidying_inside_a_logarithm_does_not_change_the_scale(small, inner):
    def ground(values):
        return 100 * values

    found, expected = (
        fr.ols(f"log({response}) ~ x", small).predict(small, back_transform="median")
        for response in (inner, "y")
    )
    assert_allclose(found, expected)


def test_a_function_is_not_known_by_the_end_of_its_name(small):
    def turnaround(values):
        return values**2 + values

    with pytest.raises(fr.FormularegError, match="does not lead"):
        fr.ols("log(turnaround(y)) ~ x", small).predict(small, back_transform="median")
