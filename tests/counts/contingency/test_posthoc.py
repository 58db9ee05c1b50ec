"""Pairs of rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr


def test_posthoc_tests_each_pair_and_adjusts():
    people = fr.datasets.load("hair_eye")
    table = pd.crosstab(people.hair, people.eye)
    pairs = fr.chisq_independence(table).posthoc(adjust="fdr")
    raw = [stats.chi2_contingency(table.loc[list(pair)]).pvalue for pair in pairs.index]
    assert len(pairs) == 6
    assert_allclose(pairs.pvalue_unadjusted, raw)
    assert_allclose(pairs.pvalue, stats.false_discovery_control(raw))


def test_posthoc_drops_the_columns_that_a_pair_lacks():
    pairs = fr.chisq_independence([[4, 0, 0], [3, 0, 0], [0, 3, 2]]).posthoc(adjust="none")
    assert pairs.df.tolist() == [0, 2, 2]
    assert_allclose(pairs.pvalue.iloc[:2], [1, 1 / 126])


def test_posthoc_has_a_limit():
    with pytest.raises(fr.DataError, match="limit is 50,000"):
        fr.chisq_independence(np.full((400, 3), 20)).posthoc()
