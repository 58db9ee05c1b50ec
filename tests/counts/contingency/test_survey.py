"""Rao and Scott's test, against R's survey package."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def run(case, data=None, **options):
    data = pd.DataFrame(case["data"]) if data is None else data
    design = {"weights": "pw", "groups": case["groups"], "strata": case["strata"]}
    return fr.chisq_independence(case["a"], case["b"], data=data, **design, **options)


@pytest.mark.parametrize("name", ["weights", "clusters", "strata", "both_with_gaps", "empty_cell"])
def test_equals_svychisq(recorded, name):
    case = recorded["surveys"][name]
    result = run(case)
    found = [result.statistic, result.df, result.df_denom, result.pvalue]
    assert_allclose(found, [case["statistic"], *case["df"], case["pvalue"]], rtol=1e-9)
    shares = result.proportions()
    assert_allclose(shares.estimate, np.ravel(case["shares"]), atol=1e-12)
    assert_allclose(shares.se, np.ravel(case["se"]), atol=1e-12)
    assert_allclose(result.posthoc().statistic.iloc[0], case["first_pair"], rtol=1e-9)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize("name", ["strata", "both_with_gaps"])
def test_counts_equal_the_expanded_rows(recorded, name, rng):
    case = recorded["surveys"][name]
    data = pd.DataFrame(case["data"]).assign(n=rng.integers(0, 4, 200))
    assert str(run(case, data, counts="n")) == str(run(case, data.loc[data.index.repeat(data.n)]))


def test_equal_weights_give_nearly_the_plain_residuals(rng):
    a, b = rng.integers(0, 3, (2, 50_000))
    weighted = fr.chisq_independence(a, b, weights=np.full(len(a), 2.5))
    assert_allclose(weighted.resid_adjusted, fr.chisq_independence(a, b).resid_adjusted, rtol=0.02)


def test_clustered_samples_keep_their_size(rng):
    groups = np.repeat(np.arange(40), 15)
    pvalues = []
    for _ in range(400):
        a, b = rng.normal(size=(2, 40))[:, groups] + rng.normal(size=(2, 600)) > 0
        weights = rng.uniform(1, 4, 600)
        pvalues.append(fr.chisq_independence(a, b, weights=weights, groups=groups).pvalue)
    assert 0.025 < np.mean(np.array(pvalues) < 0.05) < 0.08


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.r_[-1, np.ones(59)]}, "negative"),
        ({"weights": np.r_[np.nan, np.ones(59)]}, "missing in 1 row"),
        ({"weights": np.zeros(60)}, "0 rows"),
        ({"strata": np.r_[7, np.ones(59)]}, "strata 7.0 have only one"),
        ({"groups": np.ones(60)}, "only one cluster"),
        ({"weights": np.ones(60), "method": "exact"}, "no correction="),
    ],
)
def test_bad_designs(people, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.chisq_independence("group", "answer", data=people, **options)
