"""Paired answers."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def test_paired_answers_are_matched_by_label():
    table = pd.DataFrame([[50, 5], [15, 30]], ["yes", "no"], ["yes", "no"])
    assert fr.mcnemar(table[["no", "yes"]]).statistic == 5
    assert fr.mcnemar(table[["no", "yes"]].rename(columns=str.title)).statistic == 5
    nobody_said_no_after = fr.mcnemar(["yes"] * 5 + ["no"] * 12, ["yes"] * 17)
    assert nobody_said_no_after.statistic == 12
    assert fr.mcnemar([[5, 0], [0, 7]]).pvalue == 1
    with pytest.raises(fr.DataError, match="same levels"):
        fr.mcnemar([[1, 2, 3], [4, 5, 6]])


def test_paired_levels_that_are_unused_one_sided_or_typed_differently():
    before = pd.Categorical(["y", "n", "n"] * 15, ["y", "n", "?"])
    assert_allclose(fr.mcnemar(before, ["y", "y", "n"] * 15, correction=True).statistic, 14**2 / 15)
    assert fr.mcnemar([1] * 45, [0] * 45).statistic == 45
    assert fr.mcnemar(pd.DataFrame([[9, 3], [12, 21]], ["1", "0"], [0, 1])).statistic == 12**2 / 30
    with pytest.warns(fr.FormularegWarning, match="Only the rows have 'yes'"):
        fr.mcnemar(pd.DataFrame([[9, 3], [12, 21]], ["yes", "no"], ["y", "no"]))


def test_answers_with_no_label_in_common_are_not_paired_by_the_alphabet():
    table = pd.DataFrame([[5, 45], [45, 5]], ["neg", "pos"], ["diseased", "healthy"])
    for test in fr.mcnemar, fr.kappa:
        with pytest.raises(fr.DataError, match="which answers are the same.*as_given=True"):
            test(table)
    assert fr.mcnemar(table.iloc[::-1], as_given=True).pvalue == 1
