import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.fitting import working


def series(count=80, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, count)).cumsum(axis=1)
    return pd.DataFrame({"x": x, "y": y})


def by_definition(model, times, lags):
    scores = np.linalg.pinv(model.design_matrix()) * model.resid.to_numpy()
    kernel = np.maximum(1 - np.abs(np.subtract.outer(times, times)) / (lags + 1), 0)
    return scores @ kernel @ scores.T


@pytest.mark.parametrize("kind", ["HAC", "DK"])
def test_panels_equal_fixest(panel, from_r, kind):
    options = {"cov_type": kind, "time": "year", "panel": "firm", "maxlags": 3}
    assert_allclose(fr.ols("y ~ treated + x", panel, **options).bse, from_r[kind]["plain"], 1e-9)
    model = fr.ols("y ~ treated + x", panel, weights="w", absorb="firm")
    assert_allclose(model.fit(**options).bse, from_r[kind]["absorbed"], 1e-9)


def test_grunfeld_equals_fixest():
    firms = fr.datasets.load("grunfeld")
    model = fr.ols("invest ~ value", firms, absorb="firm")
    assert model.fit(cov_type="HAC", time="year", panel="firm", maxlags=3).bse.item() == (
        pytest.approx(0.06680193, rel=1e-6)
    )


CALENDARS = {
    "days": pd.date_range("2020-02-01", periods=80, tz="Europe/Paris"),
    "weekdays": pd.bdate_range("2020-02-03", periods=80),
    "weeks": pd.date_range("2020-02-03", periods=80, freq="W-FRI"),
    "hours": pd.date_range("2020-02-03", periods=80, freq="h"),
    "month ends": pd.date_range("2020-01-31", periods=80, freq="ME"),
    "last weekdays": pd.date_range("2020-01-31", periods=80, freq="BME"),
    "years": pd.date_range("1920-01-01", periods=80, freq="YS"),
    "quarters": pd.period_range("2000Q1", periods=80, freq="Q"),
    "decimal months": pd.Index(2000 + np.arange(80) / 12),
    "every fifth year": pd.Index(np.arange(1600, 2000, 5)),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_rows_are_placed_by_their_time_with_gaps(name):
    times = CALENDARS[name]
    kept = np.random.default_rng(1).permutation(
        np.delete(np.arange(80), [5, 20, 21, *range(40, 52)])
    )
    frame = series().assign(t=times).iloc[kept]
    model = fr.ols("y ~ x", frame, cov_type="HAC", time="t", maxlags=4)
    assert_allclose(model.cov_params(), by_definition(model, kept, 4), rtol=1e-10)
    if not pd.api.types.is_numeric_dtype(times):
        indexed = fr.ols("y ~ x", frame.set_index("t"), cov_type="HAC", maxlags=4)
        assert_allclose(indexed.bse, model.bse)


def test_a_stored_model_leaves_a_gap_for_a_row_left_out():
    frame = series().set_axis(CALENDARS["quarters"])
    model = pickle.loads(pickle.dumps(fr.ols("y ~ x", frame, cov_type="HAC")))
    assert model.tidy().df.tolist() == [6, 6]
    fewer = model.without("2005Q1")
    assert_allclose(fewer.cov_params(), by_definition(fewer, np.delete(np.arange(80), 20), 12))


@pytest.mark.parametrize("lags", [0, 7])
def test_many_levels_and_many_blocks(monkeypatch, lags):
    monkeypatch.setattr(working, "FEWEST_ROWS", 50)
    monkeypatch.setattr(working, "CACHED_VALUES", 1)
    rng = np.random.default_rng(2)
    times = rng.choice(500, 400, replace=False)
    frame = series(400).assign(t=times, g=np.arange(400) % 40, h=rng.integers(0, 6, 400))
    for formula in ("y ~ x", "y ~ x + C(g) + C(h):x"):
        model = fr.ols(formula, frame, cov_type="HAC", time="t", maxlags=lags)
        assert_allclose(model.cov_params(), by_definition(model, times, lags), 1e-8, 1e-12)


def test_the_default_lags_keep_the_size_of_a_persistent_series():
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -0.9], np.random.default_rng(3).normal(size=(300, 2, 300)))[..., 100:]
    pvalues = [fr.ols("y ~ x", {"x": x, "y": y}, cov_type="HAC").pvalues["x"] for x, y in draws]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.17


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "year"}, "repeated. For a panel"),
        ({"time": "year", "panel": "treated"}, "repeated within a unit"),
        ({"absorb": "firm"}, "need each row's time"),
        ({"panel": "firm"}, "need each row's time"),
        ({"cov_type": "DK"}, "need each row's time"),
        ({"cov_type": "DK", "time": "year", "maxlags": 12}, "number of times"),
        ({"time": "text", "panel": "firm"}, "numbers, dates or periods"),
        ({"time": "digits", "panel": "firm"}, "%Y%m"),
        ({"counts": "w"}, "cannot take counts"),
        ({"cov_type": "HC1", "time": "year"}, "belongs to"),
    ],
)
def test_refusals(panel, options, message):
    panel["text"] = panel.year.astype(str) + "a"
    panel["digits"] = panel.year // 4 * 400 + panel.year % 4 + 9
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols("y ~ x", panel, **{"cov_type": "HAC"} | options)


def test_a_panel_indexed_by_date_is_not_taken_for_one_series(panel):
    indexed = panel.set_index(["firm", pd.to_datetime(panel.year.astype(str))])
    with pytest.raises(fr.DataError, match="repeated"):
        fr.ols("y ~ x", indexed, cov_type="HAC")
    with pytest.raises(fr.FormularegError, match="need each row's time"):
        fr.ols("y ~ x", panel.set_index(["firm", "year"]), cov_type="HAC")
    model = fr.ols("y ~ x", indexed, cov_type="HAC", panel=panel.firm.to_numpy())
    assert_allclose(
        model.bse, fr.ols("y ~ x", panel, cov_type="HAC", panel="firm", time="year").bse
    )


MONTHS, DAYS = (pd.date_range("2020-01-06", periods=80, freq=step) for step in ("MS", "D"))
QUARTERS, WEEKS = pd.period_range("2000Q1", periods=80, freq="Q"), np.arange(80)


@pytest.mark.parametrize(
    "digits",
    [
        QUARTERS.year * 10 + QUARTERS.quarter,
        QUARTERS.year + QUARTERS.quarter / 10,
        MONTHS.year + MONTHS.month / 100,
        202001 + WEEKS // 52 * 100 + WEEKS % 52,
        DAYS.strftime("%Y%m%d").astype(int),
    ],
)
def test_dates_written_as_digits_are_refused(digits):
    with pytest.raises(fr.DataError, match="dates written as digits"):
        fr.ols("y ~ x", series().assign(t=digits), cov_type="HAC", time="t")


@pytest.mark.parametrize(
    "times",
    [
        pd.array(MONTHS.date, dtype="date32[pyarrow]"),
        pd.array(MONTHS, dtype="timestamp[us][pyarrow]"),
        DAYS - DAYS[0],
    ],
)
def test_arrow_dates_and_durations_are_times(times):
    shuffled = series().assign(t=times).sample(frac=1, random_state=0)
    expected = fr.ols("y ~ x", series(), cov_type="HAC").bse
    assert_allclose(fr.ols("y ~ x", shuffled, cov_type="HAC", time="t").bse, expected)
    assert_allclose(fr.ols("y ~ x", shuffled.set_index("t"), cov_type="HAC").bse, expected)


@pytest.mark.parametrize("index", [pd.RangeIndex(1900, 1980, name="year"), MONTHS.astype(str)])
def test_an_index_that_may_be_times_must_be_in_order(index):
    frame, expected = series().set_index(index), fr.ols("y ~ x", series(), cov_type="HAC").bse
    assert_allclose(fr.ols("y ~ x", frame[::-1], cov_type="HAC").bse, expected)
    for disordered in (frame.sample(frac=1, random_state=0), frame.iloc[np.arange(80) // 2]):
        with pytest.raises(fr.FormularegError, match="need each row's time"):
            fr.ols("y ~ x", disordered, cov_type="HAC")
