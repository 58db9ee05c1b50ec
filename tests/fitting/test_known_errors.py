"""`ols` with known errors, against the textbook's matrices and the same line fitted by `nls`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr


def test_errors_are_not_rescaled_and_tests_are_normal(small):
    model = fr.ols("y ~ x", small, sigma="w")
    scaled = np.column_stack([1 / small.w, small.x / small.w])
    params, (chi2,), *_ = np.linalg.lstsq(scaled, small.y / small.w, rcond=None)
    se = np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled)))
    assert_allclose(model.bse, se)
    assert_allclose(model.pvalues, 2 * stats.norm.sf(np.abs(params / se)))
    assert_allclose(model.llf, stats.norm.logpdf(small.y, model.fittedvalues, small.w).sum())
    test = model.goodness_of_fit()
    assert_allclose([test.statistic, test.df, test.pvalue], [chi2, 10, stats.chi2.sf(chi2, 10)])
    assert "χ² / df" in repr(model)
    assert "Residual SD" not in repr(model)
    smaller = fr.ols("y ~ 1", small, sigma="w")
    expected = stats.chi2.sf(smaller.ssr - chi2, 1)
    assert_allclose([fr.anova(smaller, model).pvalue.iloc[1], model.anova().pvalue["x"]], expected)
    curve = fr.nls("y ~ c + k * x", small, sigma="w")
    assert_allclose(model.influence(), curve.influence(), rtol=1e-6)


def test_two_points_have_errors(small):
    assert_allclose(fr.ols("y ~ x", small.head(2), sigma=0.5).bse["x"], 0.5 * 2**0.5)


@pytest.mark.parametrize("sigma", ["w", 2])
def test_absorbed_counted_and_partitioned_rows_agree(small, sigma):
    plain = fr.ols("y ~ x + a", small.loc[small.index.repeat(small.g)], sigma=sigma)
    for other in (
        fr.ols("y ~ x", small, sigma=sigma, counts="g", absorb="a"),
        fr.ols("y ~ x + a", dd.from_pandas(small, 2), sigma=sigma, counts="g"),
    ):
        stored = pickle.loads(pickle.dumps(other))
        assert_allclose(stored.tidy().loc["x"], plain.tidy().loc["x"])
        assert_allclose(stored.goodness_of_fit().pvalue, plain.goodness_of_fit().pvalue)


def test_a_dask_fit_predicts_with_each_new_rows_sigma(small):
    model = fr.ols("y ~ x", dd.from_pandas(small, 2), sigma="w")
    mean = model.predict_interval(small, kind="confidence")
    assert_allclose(model.predict_interval(small).se, np.hypot(mean.se, small.w))


def test_refusals(small):
    with pytest.raises(fr.DataError, match="not both"):
        fr.ols("y ~ x", small, sigma=1, weights="w")
    with pytest.raises(fr.DataError, match="above 0"):
        fr.ols("y ~ x", small, sigma=0)
    with pytest.raises(fr.FormularegError, match="sigma="):
        fr.ols("y ~ x", small, weights="w").goodness_of_fit()
