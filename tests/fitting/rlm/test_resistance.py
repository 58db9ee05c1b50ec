"""What outliers, ties, rare levels and the form of the data may not change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.errors import quietly
from formulareg.fitting.rlm import descent
from tests.benchmarks.rlm_coverage import coverage

both_methods = pytest.mark.parametrize("method", ["mm", "huber"])


def line(rows=60):
    x, errors = np.random.default_rng(0).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + errors})


@pytest.mark.parametrize(("rows", "width"), [(100, 1), (400, 20), (10_000, 5)])
def test_survives_40_percent_of_bad_rows_at_high_leverage(rows, width):
    rng, bad = np.random.default_rng(rows), rows * 2 // 5
    frame = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    frame["y"] = frame.sum(axis=1) + rng.normal(size=rows)
    frame.loc[: bad - 1, ["x0", "y"]] = rng.normal([10, -40], size=(bad, 2))
    model, clean = fr.rlm("y ~ .", frame), fr.ols("y ~ .", frame[bad:])
    assert (abs(model.params - clean.params) < clean.bse / 2).all()
    assert ((model.robustness_weights == 0) == (frame.index < bad)).all()


@pytest.mark.parametrize(("method", "column"), [("mm", "x"), ("mm", "y"), ("huber", "y")])
@pytest.mark.parametrize("wild", [1e15, 1e60])
def test_the_size_of_a_wild_value_costs_no_digits(method, column, wild):
    frames = line(), line()
    frames[0].loc[0, column], frames[1].loc[0, column] = 1e3, wild
    near, far = (fr.rlm("y ~ x", frame, method=method) for frame in frames)
    assert_allclose(far.tidy(), near.tidy(), rtol=1e-7)


@pytest.mark.parametrize(("rows", "levels"), [(600, 40), (20_000, 12)])
def test_no_rare_level_is_left_at_its_outlier(rows, levels):
    rng = np.random.default_rng(0)
    g = np.append(np.repeat(np.arange(levels), 5), rng.integers(3, size=rows - 5 * levels))
    effects = rng.normal(0, 20, levels)
    y = effects[g] + rng.normal(size=rows) + 100 * (np.arange(rows) % 5 == 0)
    assert_allclose(fr.rlm("y ~ 0 + C(g)", {"g": g, "y": y}).params, effects, atol=2)


@pytest.mark.parametrize("responses", [[3], [3, 50]])
def test_a_level_that_rests_on_one_row_has_no_error(responses):
    frame = line().assign(g=["a", "b"] * 30)
    frame.loc[: len(responses) - 1, "g"], frame.loc[: len(responses) - 1, "y"] = "c", responses
    with pytest.warns(fr.FormularegWarning, match=r"NaN for g\[T.c\]: each rests on a single row"):
        model = fr.rlm("y ~ g + x", frame)
    assert model.bse.isna().tolist() == [False, False, True, False]


@both_methods
@settings(max_examples=15)
@given(seed=st.integers(0, 1000), formula=st.sampled_from(["y ~ x", "y ~ x + g", "y ~ x * g"]))
def test_order_units_and_origin_do_not_matter(method, seed, formula):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=30), "g": list("a" * 15 + "b" * 10 + "cccdd")})
    frame["y"] = frame["x"] + rng.standard_t(1.5, 30)
    other = frame.assign(x=3.7 * frame["x"] + 100, y=0.013 * frame["y"] + 7)
    with quietly():
        model = fr.rlm(formula, frame, method=method)
        moved = fr.rlm(formula, other.sample(frac=1, random_state=seed), method=method)
    assert_allclose(moved.resid.sort_index() / 0.013, model.resid, atol=1e-6)


def test_every_run_and_seed_gives_the_same_answer(frames):
    first, again, other = (fr.rlm("Y ~ .", frames["hbk"], seed=seed).tidy() for seed in (0, 0, 7))
    assert first.equals(again)
    assert_allclose(other, first, rtol=1e-8)


@both_methods
@pytest.mark.parametrize("slope", [0, 0.1])
def test_an_exact_fit_keeps_every_row(method, slope):
    model = fr.rlm("y ~ x", {"x": range(20), "y": 0.3 + slope * np.arange(20)}, method=method)
    assert_allclose(model.params, [0.3, slope], atol=1e-15)
    assert (model.sigma, model.robustness_weights.min()) == (0, 1)
    assert "The fit is perfect" in model.summary().notes[0]


@pytest.mark.parametrize(("method", "count"), [("mm", 1), ("mm", 9), ("huber", 3)])
def test_most_rows_on_a_line(method, count):
    x, errors = np.arange(20), np.zeros(20)
    errors[1 : 2 * count : 2] = np.random.default_rng(0).normal(10, 3, count)
    with pytest.warns(fr.FormularegWarning, match=f"{20 - count} of the 20 rows lie exactly"):
        model = fr.rlm("y ~ x", {"x": x, "y": 0.3 + 0.1 * x + errors}, method=method)
    assert_allclose(model.params, [0.3, 0.1], rtol=1e-13)
    assert_allclose(model.resid, errors, atol=1e-13)
    assert (model.robustness_weights == (errors == 0)).all()
    assert model.sigma == 0
    assert np.isnan([*model.pvalues, *model.anova()["F"], *model.predict_interval()["se"]]).all()


@both_methods
def test_tied_rows_that_leave_a_coefficient_open_are_refused(method):
    frame = line().assign(g=["a"] * 44 + ["b"] * 16)
    frame.loc[:43, "y"] = 1
    with pytest.raises(fr.DataError, match="do not determine every coefficient"):
        fr.rlm("y ~ g", frame, method=method)


@both_methods
def test_a_fit_that_has_not_converged_raises(method, monkeypatch):
    monkeypatch.setattr(descent, "MOST_STEPS", 1)
    with pytest.raises(fr.DataError, match="did not converge"):
        fr.rlm("y ~ x", line(), method=method)


@pytest.mark.parametrize(
    ("method", "errors"), [("mm", "unequal variances"), ("huber", "a tenth outliers")]
)
def test_intervals_cover(method, errors):
    assert 0.91 <= coverage(method, errors, rows=150, runs=250) <= 0.99  # ± 3 standard errors
