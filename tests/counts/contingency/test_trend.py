"""The trend test."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def test_trend_scores_by_label_and_across_an_empty_level():
    table = pd.DataFrame([[9, 1], [0, 0], [6, 4], [2, 8]], ["none", "low", "mid", "high"])
    dose, outcome = np.repeat([1, 1, 3, 3, 4, 4], [9, 1, 6, 4, 2, 8]), [0] * 9 + [1] + [0] * 6
    wanted = 29 * np.corrcoef(dose, outcome + [1] * 4 + [0] * 2 + [1] * 8)[0, 1] ** 2
    assert_allclose(fr.trend_test(table).statistic, wanted)
    by_label = fr.trend_test(table.sort_index(), row_scores={"high": 4, "mid": 3, "none": 1})
    assert_allclose(by_label.statistic, wanted)
    with pytest.raises(fr.DataError, match="must be 4 numbers"):
        fr.trend_test(table, row_scores=[1, 2])


def test_a_trend_follows_the_sizes_of_ranges():
    ages = pd.Series(["<10"] * 10 + ["10-19"] * 10 + ["20+"] * 10)
    ill = pd.Series([1] + [0] * 9 + [1, 0] * 5 + [1] * 9 + [0])
    wanted = np.corrcoef(np.repeat([1, 2, 3], 10), ill)[0, 1]
    assert_allclose(fr.trend_test(ages, ill).correlation, wanted)
    table = pd.crosstab(ages, ill)
    assert_allclose(fr.trend_test(table, row_scores=pd.Series([2, 3, 1])).correlation, wanted)
    assert_allclose(fr.trend_test(table).correlation, wanted)


def test_the_alphabet_is_not_taken_for_an_order():
    table = pd.DataFrame([[19, 11], [16, 14], [12, 18]], ["low", "medium", "high"], ["a", "b"])
    cells = table.stack()
    rows = cells.index.repeat(cells).to_frame(name=["dose", "outcome"], index=False)
    for given in (
        (table.sort_index(),),
        (rows.dose, rows.outcome),
        (rows.dose.astype("category"), rows.outcome),
    ):
        with pytest.raises(fr.DataError, match=r"alphabetical.*row_scores=\['high'"):
            fr.trend_test(*given)
        ordered = fr.trend_test(*given, row_scores=["low", "medium", "high"])
        assert_allclose(ordered.correlation, fr.trend_test(table).correlation)


@pytest.mark.parametrize("label", [float, str])
def test_numbers_are_their_own_scores(label):
    """Drinking and malformation, from Agresti's Categorical Data Analysis."""
    counts = [[17066, 48], [14464, 38], [788, 5], [126, 1], [37, 1]]
    result = fr.trend_test(pd.DataFrame(counts, list(map(label, [0, 0.5, 1.5, 4, 7]))))
    assert_allclose(result.statistic, 6.57, atol=5e-3)


def test_one_event_gets_an_exact_pvalue():
    result = fr.trend_test([[0, 200], [0, 100], [1, 9]])
    assert_allclose([result.pvalue, result.pvalue_chi2], [10 / 310, 0.0033], rtol=0.02)
    assert result.method.endswith("(exact)")


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_pvalue_is_that_of_every_permutation(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation([0, 0, 1, 1, 1, 5, 7]), np.array([1, 1, 1, 2, 2, 4, 4])
    sums = np.abs(np.array(list(permutations(x))) @ (7 * y - y.sum()))
    found = fr.trend_test(x, y, as_given=True)
    assert_allclose(found.pvalue, np.mean(sums >= sums[0]))
    simulated = fr.trend_test(x, y, as_given=True, method="monte-carlo")
    assert abs(simulated.pvalue - found.pvalue) <= 4 * simulated.pvalue_se


def test_many_small_terms_keep_the_tail(rng):
    result = fr.trend_test(rng.poisson(9, 5000), rng.poisson(4, 5000))
    assert result.method.endswith("(chi-square tail)")
