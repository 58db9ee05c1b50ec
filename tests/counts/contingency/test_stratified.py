"""Tables within strata."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr


def test_cmh_with_one_stratum_is_pearsons_test_but_for_a_factor(table):
    idle = [[1, 0], [0, 0]]  # a stratum of one
    result = fr.cmh_test(np.dstack([table, idle]))
    assert_allclose(result.statistic, 5.406007 * 59 / 60, rtol=1e-6)


def test_cmh_counts_only_comparisons_that_strata_allow(people):
    twice = pd.concat([people.assign(site=1), people.assign(site=2, group=people.group + "2")])
    result = fr.cmh_test(twice.group, twice.answer, strata=twice.site)
    assert result.df == 2
    assert_allclose(result.statistic, 2 * 5.406007 * 59 / 60, rtol=1e-6)


@pytest.mark.parametrize(
    ("strata", "message"), [(None, "strata"), ("grup", "Did you mean"), ("group", "besides")]
)
def test_cmh_needs_strata(table, strata, message):
    with pytest.raises(fr.DataError, match=message):
        fr.cmh_test(table, strata=strata)


def test_other_forms_of_strata(people):
    people["site"] = people.index % 3
    wanted = fr.cmh_test(people.group, people.answer, strata=people.site).statistic
    tables = [pd.crosstab(part.group, part.answer) for _, part in people.groupby("site")]
    for result in (
        fr.cmh_test([tables[0], tables[1].iloc[::-1], tables[2]]),
        fr.cmh_test([table.to_numpy() for table in tables]),
        fr.cmh_test(people.value_counts(), strata="site"),
        fr.cmh_test("group", "answer", "site", data=people),
        fr.cmh_test(people.group, people.answer, strata=people[["site"]]),
    ):
        assert_allclose(result.statistic, wanted)
    with pytest.warns(fr.FormularegWarning, match="strata come last"):
        typed = fr.cmh_test([table.to_numpy().tolist() for table in tables])
    assert_allclose(typed.statistic, wanted)
    with pytest.warns(fr.FormularegWarning, match="strata come last"):
        fr.cmh_test(np.array(tables))


def test_ratios_and_homogeneity_equal_statsmodels(recorded):
    counts = np.swapaxes(recorded["admissions"], 0, 1)
    peers = pytest.importorskip("statsmodels.stats.contingency_tables")
    result, peer = fr.cmh_test(counts), peers.StratifiedTable(counts.astype(float))
    found, wanted = result.homogeneity(), peer.test_equal_odds(adjust=True)
    assert_allclose([found.statistic, found.pvalue], [wanted.statistic, wanted.pvalue])
    assert_allclose(result.risk_ratio().estimate, peer.riskratio_pooled)
    assert_allclose(result.odds_ratio(event=1).estimate, 1 / peer.oddsratio_pooled)
    each = [peers.Table2x2(table) for table in np.moveaxis(counts, 2, 0)]
    assert_allclose(result.by_stratum()[["lower", "upper"]], [t.oddsratio_confint() for t in each])
    assert_allclose(result.by_stratum(measure="risk").estimate, [t.riskratio for t in each])
    assert "strata disagree" in str(result)
    assert "strata disagree" not in str(fr.cmh_test(counts[:, :, 1:]))


def test_the_common_risk_ratio_of_copies_is_that_of_their_sum(table):
    common = fr.cmh_test([table] * 3).risk_ratio(event="v", baseline="a")
    assert_allclose(common, fr.risk_ratio(table * 3, event="v", baseline="a"))


@pytest.mark.parametrize(("strata", "size"), [(4, 200), (200, 4)])
def test_the_common_risk_ratios_error_is_its_spread(rng, strata, size):
    """Both in a few large strata and in many small ones, with unequal groups and risks."""
    sizes = np.array([[size], [2 * size]])
    risks = np.outer([1.8, 1], np.linspace(0.1, 0.5, strata))
    found = []
    for events in rng.binomial(sizes, risks, (300, 2, strata)):
        ratio = fr.cmh_test(np.stack([events, sizes - events], axis=1)).risk_ratio()
        found.append(np.log(ratio.estimate.item() / 1.8) / ratio.se.item())
    assert stats.kstest(found, "norm").pvalue > 0.01
    assert_allclose(np.std(found), 1, atol=0.12)  # three standard errors


def test_a_list_of_arrays_is_not_labelled_no_and_yes(table):
    assert_allclose(fr.cmh_test([table.to_numpy()] * 2).risk_ratio().estimate, 20 / 11)


def test_sparse_strata_get_an_exact_pvalue(recorded):
    with pytest.warns(fr.FormularegWarning, match="one for each stratum"):
        one_event = fr.cmh_test([[[1, 9], [0, 200]], [[0, 10], [0, 200]]])
    assert_allclose(one_event.pvalue, 10 / 210)
    assert one_event.by_stratum().estimate.isna().tolist() == [False, True]
    with pytest.raises(fr.DataError, match="two strata"):
        one_event.homogeneity()
    rabbits = fr.cmh_test(recorded["sparse"]["counts"], method="exact")
    assert_allclose(rabbits.pvalue, recorded["sparse"]["pvalue"])


def test_larger_sparse_strata_are_simulated():
    """With one stratum that counts, M² ranks tables as X² does."""
    counts = np.array([[4, 1, 0], [1, 3, 2], [0, 2, 3]])
    found = fr.cmh_test([counts, np.diag([2, 0, 0])])
    assert abs(found.pvalue - fr.chisq_independence(counts).pvalue) < 4 * found.pvalue_se < 0.01


def test_matched_pairs_are_not_said_to_disagree(rng):
    pairs = np.repeat(np.arange(200), 2)
    result = fr.cmh_test(
        np.tile([0, 1], 200), rng.random(400) < np.tile([0.2, 0.7], 200), strata=pairs
    )
    assert "disagree" not in str(result)
    with pytest.warns(fr.FormularegWarning, match="coarser strata"):
        result.homogeneity()


def test_a_stratum_of_totals_is_removed(table):
    tables = {"x": table, "y": table + 3, "Total": 2 * table + 3}
    assert fr.cmh_test(pd.concat(tables, names=["site"]), strata="site").n == 132
