"""Odds ratios and risk ratios."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats.contingency import relative_risk

import formulareg as fr


def test_ratios_equal_their_peers(table):
    peer = pytest.importorskip("statsmodels.stats.contingency_tables").Table2x2(table.to_numpy())
    odds = fr.odds_ratio(table, alpha=0.1).iloc[0]
    wanted = [peer.oddsratio, peer.log_oddsratio_se, peer.oddsratio_pvalue()]
    assert_allclose(odds[["estimate", "se", "pvalue"]], wanted)
    assert_allclose(odds[["lower", "upper"]], peer.oddsratio_confint(0.1))
    assert list(odds.index) == ["estimate", "se", "statistic", "df", "pvalue", "lower", "upper"]


def test_a_ratio_says_which_way_round_it_is(table):
    risk = fr.risk_ratio(table, event="v", baseline="a")
    assert risk.index.item() == "risk of answer = v: group = b / group = a"
    peer = relative_risk(19, 30, 10, 30)
    assert_allclose(
        risk.iloc[0][["estimate", "lower", "upper"]], [1.9, *peer.confidence_interval()]
    )
    with pytest.raises(fr.DataError, match="not one of 'u', 'v'"):
        fr.risk_ratio(table, event="w")


def test_a_zero_cell_still_gets_an_odds_interval():
    odds = fr.odds_ratio([[6, 0], [2, 5]]).iloc[0]
    assert odds.estimate == odds.upper == np.inf
    assert_allclose(stats.nchypergeom_fisher.pmf(6, 13, 6, 8, odds.lower), 0.025, rtol=1e-6)


@pytest.mark.parametrize(("a", "c", "limit"), [(0, 5, "upper"), (5, 0, "lower"), (9, 4, "upper")])
def test_score_limits_are_where_pearsons_test_rejects(a, c, limit):
    ratio = fr.risk_ratio([[a, 20 - a], [c, 30 - c]], method="score")[limit].item()
    base = np.linspace(0, min(1, 1 / ratio), 200_001)[1:-1]
    likeliest = base[np.argmax(stats.binom.pmf(a, 20, ratio * base) * stats.binom.pmf(c, 30, base))]
    risks, sizes = np.array([ratio, 1]) * likeliest, np.array([20, 30])
    pearson = (([a, c] - sizes * risks) ** 2 / (sizes * risks * (1 - risks))).sum()
    assert_allclose(pearson, stats.chi2.isf(0.05, 1), rtol=2e-4)


@pytest.mark.parametrize("levels", [[0, 1], [0.0, 1.0], [False, True], ["no", "yes"], ["N", "Y"]])
def test_the_event_is_yes_and_the_baseline_no(levels):
    exposed = np.take(levels, np.repeat([1, 0], 100))
    ill = np.take(levels, np.repeat([1, 0, 1, 0], [30, 70, 10, 90]))
    table = pd.crosstab(exposed, ill)
    for given in (exposed, ill), (table,), (table.iloc[::-1],), (table.rename_axis(None),):
        assert_allclose(fr.risk_ratio(*given).estimate, 3)
        assert_allclose(fr.odds_ratio(*given).estimate, 27 / 7)
        assert_allclose(fr.risk_difference(*given).estimate, 0.2)
    assert_allclose(fr.risk_ratio(table, event=levels[0], baseline=levels[1]).estimate, 9 / 7)


@pytest.mark.parametrize(("a", "c"), [(56, 48), (5, 0), (0, 0), (70, 80)])
def test_the_risk_difference_has_newcombes_interval(a, c):
    peer = pytest.importorskip("statsmodels.stats.proportion").confint_proportions_2indep
    found = fr.risk_difference([[a, 70 - a], [c, 80 - c]]).iloc[0]
    assert_allclose(found[["lower", "upper"]], peer(a, 70, c, 80, method="newcomb"), atol=1e-12)
    assert found.pvalue < 0.05 if a in (56, 5) else found.pvalue == 1
