"""Measures of association and agreement."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr


def test_ordinal_measures_equal_scipy(recorded):
    counts = np.array(recorded["ratings"])[:, :3]
    x, y = (np.repeat(place.ravel(), counts.ravel()) for place in np.indices(counts.shape))
    signs = np.sign(x[:, None] - x) * np.sign(y[:, None] - y)
    tau = stats.kendalltau(x, y)
    wanted = [signs.sum() / np.abs(signs).sum(), tau.statistic, stats.somersd(x, y).statistic]
    found = fr.ordinal_association(counts)
    assert_allclose(found.estimate[["gamma", "tau_b", "somers_d"]], wanted)
    assert_allclose(found.pvalue, tau.pvalue)
    assert_allclose(
        fr.ordinal_association(counts, row_scores=[9, 3, 2, 1]).estimate, -found.estimate
    )


def test_ordinal_errors_are_the_delta_methods(recorded):
    counts, step = np.array(recorded["ratings"])[:, :3], 10**7
    found = fr.ordinal_association(counts)
    nudged = [counts * step + one.reshape(counts.shape) for one in np.eye(counts.size, dtype=int)]
    slopes = np.array([fr.ordinal_association(t).estimate - found.estimate for t in nudged]) * step
    assert_allclose(found.se, np.sqrt(counts.ravel() @ slopes**2), rtol=1e-5)


def test_gamma_of_job_satisfaction():
    """From Agresti's Categorical Data Analysis."""
    gamma = fr.ordinal_association([[1, 3, 10, 6], [2, 3, 10, 7], [1, 6, 14, 12], [0, 1, 9, 11]])
    assert_allclose(gamma.loc["gamma", ["estimate", "se"]], [0.221, 0.117], atol=5e-4)


@pytest.mark.parametrize("weighting", [None, "linear", "quadratic"])
def test_kappa_equals_vcd_and_statsmodels(recorded, weighting):
    found = fr.kappa(recorded["ratings"], weighting=weighting).iloc[0]
    assert_allclose(found[["estimate", "se"]], recorded["agreement"][weighting or "none"])
    raters = pytest.importorskip("statsmodels.stats.inter_rater")
    peer = raters.cohens_kappa(np.array(recorded["ratings"]), wt=weighting)
    wanted = [peer.z_value, peer.kappa_low, peer.kappa_upp]
    assert_allclose(found[["statistic", "lower", "upper"]], wanted)


def test_kappa_places_a_level_that_one_rater_never_used():
    counts = np.array([[9, 3, 1], [0, 0, 0], [2, 4, 8]])
    wanted = fr.kappa(counts, weighting="linear").estimate
    order = ["low", "mid", "high"]
    x, y = (np.repeat(place.ravel(), counts.ravel()) for place in np.indices(counts.shape))
    assert_allclose(fr.kappa(x, y, weighting="linear").estimate, wanted)
    x, y = np.take(order, x), np.take(order, y)
    assert_allclose(fr.kappa(x, y, weighting="linear", scores=order).estimate, wanted)
    table = pd.crosstab(*(pd.Categorical(one, order, ordered=True) for one in (x, y)))
    assert_allclose(fr.kappa(table, weighting="linear").estimate, wanted)
    with pytest.raises(fr.DataError, match="alphabetical"):
        fr.kappa(x, y, weighting="linear")


def test_perfect_agreement_claims_no_interval():
    found = fr.kappa([[8, 0], [0, 5]])
    assert found.estimate.item() == 1
    assert found.lower.hasnans


def test_cramers_v_of_every_pair():
    birds = fr.datasets.load("penguins")
    plain, corrected = fr.cramers_v(birds, corrected=False), fr.cramers_v(birds)
    assert list(plain) == list(plain.index) == ["species", "island", "sex"]
    for a, b in ("species", "island"), ("sex", "island"):
        table = pd.crosstab(birds[a], birds[b]).to_numpy()
        assert_allclose([plain.loc[a, b], plain.loc[b, a]], stats.contingency.association(table))
    phi_squared = 2 * plain.loc["species", "island"] ** 2
    wanted = np.sqrt((phi_squared - 4 / 343) / (2 - 4 / 343))
    assert_allclose(corrected.loc["species", "island"], wanted)
    assert corrected.loc["sex", "island"] == 0


def test_cramers_v_of_codes_constants_and_ids(rng):
    codes = pd.DataFrame({"a": rng.integers(0, 3, 99), "constant": 1, "id": range(99)})
    found = fr.cramers_v(codes.assign(b=codes.a))
    assert list(found) == ["a", "constant", "b"]
    assert_allclose(found.loc["a"], [1, np.nan, 1])
    with pytest.raises(fr.DataError, match="two categorical columns"):
        fr.cramers_v(codes[["a", "id"]])


def test_proportions_equal_prop_test(recorded):
    shares = fr.chisq_independence(np.sum(recorded["admissions"], axis=1).T).proportions()
    assert_allclose(shares.xs(0, level=1)[["lower", "upper"]], recorded["wilson"])
    ends = fr.chisq_independence([[6, 0], [2, 5]]).proportions()
    assert (ends.upper.iloc[0], ends.lower.iloc[1]) == (1, 0)


def test_a_crosstab_is_not_taken_for_observations(table):
    for given in table, table.rename_axis(columns=None):
        with pytest.raises(fr.DataError, match=r"chisq_independence\(table\)"):
            fr.cramers_v(given)
