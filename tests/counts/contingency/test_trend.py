"""The trend test."""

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
    assert "alphabetical" in fr.trend_test(table.sort_index()).notes[-1]
    with pytest.raises(fr.DataError, match="must be 4 numbers"):
        fr.trend_test(table, row_scores=[1, 2])


def test_a_trend_follows_the_sizes_of_ranges():
    ages = pd.Series(["<10"] * 10 + ["10-19"] * 10 + ["20+"] * 10)
    ill = pd.Series([1] + [0] * 9 + [1, 0] * 5 + [1] * 9 + [0])
    wanted = np.corrcoef(np.repeat([1, 2, 3], 10), ill)[0, 1]
    assert_allclose(fr.trend_test(ages, ill).correlation, wanted)
    table = pd.crosstab(ages, ill)
    assert_allclose(fr.trend_test(table, row_scores=pd.Series([2, 3, 1])).correlation, wanted)
    with pytest.warns(fr.FormularegWarning, match="not in order of size"):
        fr.trend_test(table)
