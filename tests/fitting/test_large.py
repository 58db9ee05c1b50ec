"""Fits that are long enough for threads, or wide enough to fill the memory."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import formulareg as fr
from formulareg.fitting import source
from formulareg.linalg import threads

ROWS = 230_001


@pytest.fixture(scope="module")
def long():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(3, 1, (ROWS, 4)), columns=list("uvxy"))
    return frame.assign(g=rng.integers(0, 900, ROWS), h=rng.integers(0, 400, ROWS))


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "HC3", "HAC"])
def test_a_long_fit_agrees_with_statsmodels(long, kind):
    lags = {"maxlags": 3} if kind == "HAC" else {}
    ours = fr.ols("y ~ u + v + x", long, cov_type=kind, **lags)
    theirs = smf.ols("y ~ u + v + x", long).fit(cov_type=kind, cov_kwds=lags)
    assert_allclose(ours.params, theirs.params, rtol=1e-9)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-10)


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"absorb": ["g", "h"]}])
def test_the_number_of_threads_changes_no_digit(long, options, monkeypatch):
    found = []
    for count, fewest_rows in [(3, threads.FEWEST_ROWS), (1, np.inf)]:
        monkeypatch.setattr(threads, "THREADS", count)
        monkeypatch.setattr(threads, "FEWEST_ROWS", fewest_rows)
        model = fr.ols("y ~ u + v + x", long, **options)
        found.append(np.concatenate([model.params, model.bse, model.resid]))
    assert_array_equal(*found)


def test_residuals_and_leverages_of_a_long_fit_agree_with_qr(long):
    model = fr.ols("y ~ u + v + x + C(g % 3)", long)
    basis = np.linalg.qr(np.column_stack([long[["u", "v", "x"]], np.eye(3)[long.g % 3]]))[0]
    assert_allclose(model.resid, long.y - basis @ (basis.T @ long.y), atol=1e-11)
    assert_allclose(model.influence().leverage, np.square(basis).sum(axis=1), rtol=1e-10)


def test_overflow_in_a_thread_is_refused_without_a_warning(long):
    with pytest.raises(fr.FormularegError, match="Change its units"):
        fr.ols("y ~ x", long.assign(x=long.x.mask(long.index == 200_003, 1e200)))


def test_a_fit_that_the_memory_cannot_hold_is_refused(long, monkeypatch):
    monkeypatch.setattr(source, "PLAIN_MATRICES", 10**11)
    with pytest.raises(fr.FormularegError, match=r"900 columns.* GB .*absorb="):
        fr.ols("y ~ C(g)", long)


def test_more_columns_than_clusters_loses_only_what_rests_on_one(long):
    frame = long.head(30_000).assign(g=long.g % 150, h=long.h % 60)
    ours = fr.ols("y ~ x + C(g)", frame, cov_type="CR1", groups="h")
    theirs = smf.ols("y ~ x + C(g)", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.h})
    assert_allclose(ours.bse, theirs.bse, rtol=1e-9)
    frame = frame.assign(g=frame.g.mask((frame.h == 7) & (frame.u > 3), 150))
    with pytest.warns(fr.FormularegWarning, match="single cluster"):
        errors = fr.ols("y ~ x + C(g)", frame, cov_type="CR1", groups="h").bse
    assert errors.index[errors.isna()].tolist() == ["C(g)[T.150]"]


@pytest.mark.parametrize("row", [5, ROWS - 1])
def test_a_row_major_matrix_cannot_be_changed_unnoticed(long, row):
    matrix = np.ascontiguousarray(long.to_numpy())
    model = fr.ols("y ~ x", pd.DataFrame(matrix, columns=long.columns, copy=False))
    matrix[row, 2] += 1
    if pd.__version__.startswith("2."):  # which has its columns copied
        assert_allclose(model.resid, fr.ols("y ~ x", long).resid, atol=1e-12)
    else:
        with pytest.raises(fr.FormularegError, match="changed since the fit"):
            model.resid.sum()


def test_a_rare_label_in_polars_text_is_kept(long):
    polars = pytest.importorskip("polars")
    text = ["b", "a", None, "a", *["b", "c"] * 200]
    columns = {"y": long.y[: len(text)].tolist(), "g": text}
    expected = smf.ols("y ~ g", pd.DataFrame(columns)).fit().params
    assert_allclose(fr.ols("y ~ g", polars.DataFrame(columns)).params, expected, rtol=1e-10)
