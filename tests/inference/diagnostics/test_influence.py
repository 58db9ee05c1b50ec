"""The closed forms for leaving out a row, against leaving it out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import formulareg as fr


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([None, "w"]))
def test_closed_forms_equal_refits(small, seed, weights):
    data = small.assign(y=np.random.default_rng(seed).standard_t(3, 12))
    model = fr.ols("y ~ x + b", data, weights=weights)
    table, changes, press = model.influence(), model.dfbetas(), 0
    for label in data.index:
        other, row = model.without(label), data.loc[[label]]
        new = other.predict_interval(row).iloc[0]
        error = row.y.item() - new.fit
        press += error**2 * (row.w.item() if weights else 1)
        assert table.resid_studentized[label] == pytest.approx(error / new.se)
        scale = model.bse / model.sigma * other.sigma
        assert_allclose(changes.loc[label], (model.params - other.params) / scale, atol=1e-10)
    assert model.press == pytest.approx(press)
    assert model.loocv_rmse == pytest.approx(np.sqrt(press / 12))


def test_a_row_of_leverage_one(small):
    small.loc[11, "a"] = "s"
    model = fr.ols("y ~ x + a", small)
    table = model.influence()
    assert table.leverage[11] == 1
    assert table.isna().sum(axis=1).tolist() == [0] * 11 + [5]
    with pytest.warns(fr.FormularegWarning, match="index 11"):
        assert np.isnan(model.press)


def test_without_takes_labels_or_a_mask(small):
    small.loc[0, "x"] = np.nan
    data = small.set_axis(list("ABCDEFGHIJKK"))
    options = {"weights": "w", "cov_type": "cluster", "groups": "g"}
    model = fr.ols("y ~ center(x)", data, **options)
    expected = fr.ols("y ~ center(x)", data.iloc[:10], **options).tidy()
    mask = data.x > 10
    for labels in ("K", ["K", "A"], {"K"}, mask, mask.to_numpy(), mask.iloc[1:]):
        pd.testing.assert_frame_equal(model.without(labels).tidy(), expected)
    assert model.without([]).nobs == 11
    with pytest.raises(fr.DataError, match="no row labelled 3"):
        model.without(3)
    with pytest.raises(fr.DataError, match="No rows"):
        model.without(data.index)


def test_without_on_other_indexes(small):
    model = fr.ols("y ~ x", small.set_index(["a", "g"]))
    assert [model.without(labels).nobs for labels in ("r", ("p", 1), [("p", 2)])] == [9, 9, 10]
    dated = fr.ols("y ~ x", small.set_axis(pd.date_range("2020-01-01", periods=12)))
    assert dated.without("2020-01-03").nobs == 11
    monthly = fr.ols("y ~ x", small.set_axis(pd.period_range("2020-01", periods=12, freq="M")))
    assert monthly.without(["2020-03", pd.Period("2020-04")]).nobs == 10
    for timed in (dated, monthly):
        with pytest.raises(fr.DataError, match="no row labelled 'soon'"):
            timed.without("soon")


def test_without_takes_some_rows_of_a_frame(small):
    model = fr.ols("y ~ x", small)
    worst = model.influence().nlargest(2, "cooks_d")
    assert model.without(worst).resid.index.equals(small.index.drop(worst.index))
