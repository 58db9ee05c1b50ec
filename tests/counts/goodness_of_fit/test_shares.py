"""Goodness of fit to equal or given shares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr


@pytest.mark.parametrize("form", [dict, pd.Series])
@pytest.mark.parametrize("scale", [0.01, 1, 7])
def test_expectations_are_matched_by_label(form, scale):
    colours = pd.Series(["red"] * 10 + ["green"] * 30 + ["blue"] * 60)
    expected = form({"red": 10 * scale, "green": 30 * scale, "blue": 60 * scale})
    for counts in colours.value_counts(), colours, colours.astype("category"):
        assert_allclose(fr.chisq_gof(counts, expected).pvalue, 1)


def test_labels_match_however_they_are_typed():
    result = fr.chisq_gof({"2+": 30, "1": 20, 0: 10}, {0: 1, 1: 2, "≥ 2": 3})
    assert result.observed.tolist() == [10, 20, 30]
    assert_allclose(result.pvalue, 1)


def test_a_category_never_seen_counts_as_zero():
    seen = {"a": 10, "b": 10, "c": 10}
    column = pd.Categorical(list("abc") * 10, categories=list("abcd"))
    run = fr.chisq_gof({1: 10, 2: 10, 4: 10}, dict.fromkeys(range(1, 5), 1))
    for result in (
        fr.chisq_gof(seen, dict.fromkeys("abcd", 0.25)),
        fr.chisq_gof(column),
        run,
        fr.chisq_gof({1: 10, 2: 10, 4: 10}, [1, 1, 1, 1]),
    ):
        assert_allclose([result.statistic, result.pvalue], [10, 0.0185661], rtol=2e-6)


def test_scattered_numbers_are_names():
    assert fr.chisq_gof({2000: 9, 2005: 12, 2015: 8}).df == 2
    assert fr.chisq_gof({101: 9, 102: 12, 307: 8}).df == 2


def test_a_plain_list_follows_the_natural_order_of_counted_values():
    rolls = pd.Series([1] * 10 + [2] * 30 + [3] * 20)
    assert fr.chisq_gof(rolls.value_counts(), [1, 3, 2]).statistic == 0
    with pytest.warns(fr.FormularegWarning, match="matched in the order 'b', 'c', 'a'"):
        fr.chisq_gof(rolls.map({1: "a", 2: "b", 3: "c"}).value_counts(), [1, 3, 2])


def test_sparse_names_are_never_pooled_but_ranges_are():
    named = fr.chisq_gof({"a": 30, "b": 20, "c": 2, "d": 1}, [10, 10, 1, 1])
    assert (named.df, named.method[-7:]) == (3, "(exact)")
    ranged = fr.chisq_gof({"0-9": 40, "10-19": 30, "20-29": 2, "30+": 1}, [10, 10, 1, 1])
    assert ranged.observed.to_dict() == {"0-9": 40, "10-19": 30, "≥ 20": 3}


def test_g_ddof_and_effect_size():
    counts = [18, 25, 31, 26]
    result = fr.chisq_gof(counts, statistic="g", ddof=1)
    assert_allclose(
        [result.statistic, result.pvalue], stats.power_divergence(counts, ddof=1, lambda_=0)
    )
    assert_allclose(result.contributions.sum(), result.statistic)
    assert_allclose(result.cohens_w, np.sqrt(stats.chisquare(counts).statistic / 100))
    with pytest.warns(fr.FormularegWarning, match="With ddof"):
        fr.chisq_gof([3, 1, 2, 4], ddof=1)


def test_totals_missing_labels_and_impossible_categories_are_left_out():
    result = fr.chisq_gof({"a": 10, "b": 12, "c": 0, "Total": 22}, {"a": 1, "b": 1, "c": 0})
    assert result.observed.to_dict() == {"a": 10, "b": 12}
    assert fr.chisq_gof(pd.Series(["a", "b", None] * 9).value_counts(dropna=False)).n == 18


@pytest.mark.parametrize("expected", [{"a": 1, "b": 2, "Total": 3}, [1, 2, 3], [1, 2]])
def test_a_total_is_removed_from_the_expected_counts_too(expected):
    result = fr.chisq_gof({"a": 10, "b": 20, "Total": 30}, expected)
    assert (result.statistic, result.df) == (0, 1)


@pytest.mark.parametrize("name", ["all", "All"])
@pytest.mark.parametrize(("count", "share"), [(30, 1), (35, 2)])
def test_a_category_may_be_called_all(name, count, share):
    counts, shares = {"none": 10, "some": 20, name: count}, {"none": 1, "some": 1, name: share}
    assert fr.chisq_gof(counts, shares).observed.to_dict() == counts


def test_counts_of_a_frame_with_one_column():
    counts = pd.DataFrame({"x": list("aabbb") * 9}).value_counts()
    assert fr.chisq_gof(counts, {"a": 2, "b": 3}).statistic == 0


def test_likely_mistakes_are_warned_of():
    with pytest.warns(fr.FormularegWarning, match="add up to 0.9"):
        fr.chisq_gof([50, 30, 20], [0.5, 0.3, 0.1])
    with pytest.warns(fr.FormularegWarning, match="add up to 90, and were rescaled"):
        fr.chisq_gof([30, 20, 50], [25, 25, 40])
    assert "taken as ratios" in fr.chisq_gof([315, 108, 101, 32], [9, 3, 3, 1]).notes[0]


@pytest.mark.parametrize(
    ("counts", "expected", "message"),
    [
        ({"red": 9, "gren": 9}, {"red": 1, "green": 1}, "no share for 'gren'. Did you mean"),
        ([0.5, 0.3, 0.2], None, "not a whole number"),
        ([5, -1], None, "negative"),
        ([5, None], None, "missing"),
        (["5", "6"], None, "not a number"),
        ([[5, 6], [7, 8]], None, "not a table"),
        ([0, 0], None, "no counts"),
        ([5], None, "No degrees of freedom"),
        (pd.Series([5, 6, 7], list("aab")), None, "more than once"),
        ([5, 6], [1, 1, 1], "2 counts, but expected has 3"),
        ([5, 6], [1, -1], "negative"),
        ([5, 6], [1, 0], "expected share is zero"),
        ([5, 6], 0.5, "must be probabilities"),
    ],
)
def test_refusals(counts, expected, message):
    with pytest.raises(fr.DataError, match=message):
        fr.chisq_gof(counts, expected)


def test_shares_that_follow_the_counted_order_are_reported():
    counts = pd.Series(np.random.default_rng(0).binomial(5, 0.6, 500)).value_counts()
    with pytest.warns(fr.FormularegWarning, match="suit the order of value_counts"):
        fr.chisq_gof(counts, stats.binom.pmf(counts.index, 5, 0.6))
    shares = stats.binom.pmf(range(6), 5, 0.6)
    expected = stats.chisquare(counts.sort_index(), 500 * shares).statistic
    assert_allclose(fr.chisq_gof(counts, shares).statistic, expected)


@pytest.mark.parametrize(
    "counts",
    [
        pd.Series([1, 2, 3, 5] * 20, dtype="category"),
        {"101": 20, "102": 20, "103": 20, "105": 20},
        dict.fromkeys([1988, 1989, 1998, 1999], 20),
    ],
)
def test_codes_gain_no_categories(counts):
    result = fr.chisq_gof(counts)
    assert (result.statistic, result.df) == (0, 3)


def test_labels_that_expected_tells_apart_draw_no_warning():
    peas = {"AB": 90, "Ab": 30, "aB": 30, "ab": 10}
    assert fr.chisq_gof(peas, {"AB": 9, "Ab": 3, "aB": 3, "ab": 1}).statistic == 0


@pytest.mark.parametrize(
    ("low", "high", "n"), [(1, 7, 60), (0, 10, 500), (0, 2, 80), (18, 70, 900)]
)
@pytest.mark.parametrize("form", [list, lambda x: pd.Series(x, name="roll")])
def test_raw_values_are_not_taken_for_counts(rng, low, high, n, form):
    values = form(rng.integers(low, high, n))
    for expected in None, "uniform", [1] * (high - low):
        with pytest.raises(fr.DataError, match="look like raw values"):
            fr.chisq_gof(values, expected)
    assert fr.chisq_gof(values, as_given=True, method="asymptotic").df == n - 1


@pytest.mark.parametrize(("size", "n"), [(37, 100), (365, 1000), (100, 10_000)])
def test_many_small_counts_are_not_taken_for_raw_values(rng, size, n):
    counts = np.bincount(rng.integers(0, size, n), minlength=size)
    assert fr.chisq_gof(counts, method="asymptotic").df == size - 1


def test_a_gap_that_chance_cannot_explain_is_refused_with_both_readings():
    codes = {1: 10, 2: 11, 3: 9, 9: 10}
    with pytest.raises(fr.DataError, match=r"range\(1, 10\), 1\).*\[1\] \* 4"):
        fr.chisq_gof(codes)
    assert_allclose(fr.chisq_gof(codes, [1] * 4).pvalue, stats.chisquare([10, 11, 9, 10]).pvalue)
    assert fr.chisq_gof(codes, dict.fromkeys(range(1, 10), 1)).df == 8
    assert fr.chisq_gof({1: 3, 2: 2, 4: 3, 5: 1, 6: 3}).observed[3] == 0


@pytest.mark.parametrize("name", ["N", "Base", "Gesamt", "TOTAL:", None])
@pytest.mark.parametrize("first", [False, True])
def test_a_total_is_never_tested_as_a_count(name, first):
    faces = pd.Series([8, 12, 9, 11, 6, 14], list("abcdef"))
    counts = pd.concat([faces, pd.Series({name: 60})][:: -1 if first else 1])
    if name == "TOTAL:":
        assert_allclose(fr.chisq_gof(counts).pvalue, stats.chisquare(faces).pvalue)
        return
    counts = counts if name else counts.tolist()
    with pytest.raises(fr.DataError, match="sum of the others"):
        fr.chisq_gof(counts)
    assert fr.chisq_gof(counts, as_given=True).df == 6


def test_a_frame_of_labels_and_counts(bacteria):
    assert_allclose(fr.chisq_gof(bacteria.reset_index(), "poisson").statistic, 74.946047)
    votes = pd.DataFrame({"party": ["a", "b", "c"], "n": [30, 50, 40]})
    for given in votes, votes.to_dict("list"):
        assert fr.chisq_gof(given).observed.to_dict() == {"a": 30, "b": 50, "c": 40}
    with pytest.raises(fr.DataError, match="not a table"):
        fr.chisq_gof(pd.DataFrame({"observed": [20, 31, 49], "expected": [25, 25, 50]}))


def test_a_polars_frame_of_labels_and_counts():
    votes = pytest.importorskip("polars").DataFrame({"party": ["a", "b"], "n": [30, 50]})
    assert fr.chisq_gof(votes).observed.to_dict() == {"a": 30, "b": 50}
