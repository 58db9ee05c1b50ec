"""Tables as people bring them: right, or refused with the remedy."""

import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr

X2 = 5.406007


def test_uncorrected_by_default(table):
    result = fr.chisq_independence(table)
    found = [result.statistic, result.pvalue, result.cramers_v]
    assert_allclose(found, [X2, 0.02006757, 0.300167], rtol=2e-6)
    corrected = fr.chisq_independence(table, correction=True)
    assert_allclose([corrected.statistic, corrected.contributions.sum().sum()], 4.271413, rtol=1e-6)
    assert corrected.cramers_v == result.cramers_v
    assert_allclose(fr.chisq_independence([[6, 0], [2, 5]]).statistic, 6.964286, rtol=1e-6)


@pytest.mark.parametrize("statistic", ["pearson", "g"])
@given(arrays(int, st.tuples(st.integers(2, 4), st.integers(2, 4)), elements=st.integers(1, 12)))
def test_equals_scipy_whichever_way_round(statistic, counts):
    wanted = stats.chi2_contingency(counts, correction=False, lambda_=int(statistic == "pearson"))
    for table in counts, counts.T, counts[::-1]:
        with warnings.catch_warnings(action="ignore", category=fr.FormularegWarning):
            result = fr.chisq_independence(table, statistic=statistic, method="asymptotic")
        assert_allclose(result.statistic, wanted.statistic, atol=1e-10)


@pytest.mark.parametrize(
    ("counts", "source"),
    [
        ([[5, 5], [5, 5]], "chi-square tail"),
        ([[9, 9, 9, 9, 2], [9, 9, 9, 9, 1]], "chi-square tail"),  # a fifth under 5
        ([[9, 9, 9, 2], [9, 9, 9, 1]], "exact"),
        ([[9, 9, 9, 9, 1], [9, 9, 9, 9, 0]], "exact"),  # under 1
    ],
)
def test_cochrans_rule_chooses_the_method(counts, source):
    assert fr.chisq_independence(counts).method.endswith(f"({source})")


@pytest.mark.parametrize(
    ("name", "keep"),
    [
        ("All", np.s_[:, :]),
        ("Zusammen", np.s_[:, :]),
        ("All", np.s_[:-1, :]),
        ("Grand total", np.s_[:, :-1]),
        ("Total", np.s_[::-1, ::-1]),
    ],
)
def test_totals_are_removed_and_said_so(people, name, keep):
    table = pd.crosstab(people.group, people.answer, margins=True, margins_name=name)
    result = fr.chisq_independence(table.iloc[keep])
    assert_allclose(result.statistic, X2, rtol=1e-6)
    assert f"{name!r}, which holds the totals" in result.notes[0]


@pytest.mark.parametrize("keep", [np.s_[:-1, :], np.s_[:, :-1]])
def test_one_margin_under_another_name_is_refused(people, keep):
    table = pd.crosstab(people.group, people.answer, margins=True, margins_name="Zusammen")
    with pytest.raises(fr.DataError, match="'Zusammen' is the sum of the others"):
        fr.chisq_independence(table.iloc[keep])


def test_totals_under_the_name_of_a_pivots_values(people):
    table = people.assign(id=1).pivot_table(
        ["id"], "group", "answer", "count", margins=True, margins_name="N"
    )
    assert fr.chisq_independence(table).n == 60


@pytest.mark.parametrize(
    ("counts", "columns"),
    [
        ([[10, 20, 30], [15, 5, 20]], ["low", "mid", "high"]),
        ([[13, 21, 34], [26, 42, 68]], ["low", "mid", "high"]),
        ([[20, 10, 30], [11, 19, 30]], [0, 1, "2+"]),
        ([[1, 2, 3], [4, 2, 6]], ["left", "right", "both"]),
        ([[1, 2, 30], [4, 2, 16]], ["none", "some", "all"]),
        ([[5, 5], [7, 7]], ["some", "all"]),
    ],
)
def test_honest_columns_are_kept_without_a_word(counts, columns):
    assert fr.chisq_independence(pd.DataFrame(counts, ["x", "y"], columns)).n == np.sum(counts)


def test_rows_given_as_series_are_matched_by_label(people):
    rows = [group.answer.value_counts() for _, group in people.groupby("group")]
    assert_allclose(fr.chisq_independence(rows).statistic, X2, rtol=1e-6)
    with pytest.raises(fr.DataError, match="two rows of counts"):
        fr.chisq_independence([20, 10], [11, 19])


@pytest.mark.parametrize("levels", [3, 300])
def test_long_columns_of_separate_objects(rng, levels):
    first = pd.Series(rng.integers(10, 10 + levels, 120_000).astype(str), dtype=object)
    first[:2] = [None, np.nan]
    second = pd.Series(rng.integers(2, size=len(first)))
    found = fr.chisq_independence(first, second).observed
    assert found.to_dict() == pd.crosstab(first, second).to_dict()


def test_totals_of_a_filtered_or_nested_crosstab():
    birds = fr.datasets.load("penguins").dropna()
    plain = pd.crosstab([birds.species, birds.sex], birds.island)
    table = pd.crosstab([birds.species, birds.sex], birds.island, margins=True)
    assert_allclose(fr.chisq_independence(table).observed, plain)
    assert_allclose(fr.chisq_independence(table.iloc[2:]).observed, plain.iloc[2:, :2])


def test_counts_that_add_up_by_chance_are_left_alone():
    assert fr.chisq_independence(pd.DataFrame(5, list("ab"), list("ab"))).n == 20
    assert fr.chisq_independence(pd.DataFrame([[1, 2], [2, 1], [3, 3]], list("abc"))).df == 2
    with pytest.raises(fr.DataError, match="position 2 is the sum"):
        fr.chisq_independence([[20, 10, 30], [11, 19, 30], [31, 29, 60]])


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.astype("Int64"),
        lambda t: t.astype("uint8"),
        lambda t: t.astype("float32"),
        lambda t: t.map(Decimal),
        lambda t: t / 60 * 60,
        lambda t: t.stack(),
        lambda t: t.reset_index(),
        lambda t: t.to_dict(),
        lambda t: t.to_numpy().tolist(),
    ],
)
def test_forms_of_a_table(table, convert):
    assert_allclose(fr.chisq_independence(convert(table)).statistic, X2, rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t / 60, "not a whole number.*normalize"),
        (lambda t: t / 0.6, "not a whole number"),
        (lambda t: t - 11, r"row 'a', column 'v' \(-1\) is negative"),
        (lambda t: t * np.inf, "infinite"),
        (lambda t: t.where(t > 10), r"is missing.*fillna\(0\)"),
        (lambda t: t.astype("Int64").where(t > 10), "is missing"),
        (lambda t: np.ma.masked_less(t.to_numpy(), 11), "is missing"),
        (lambda t: t.astype(str), "not a number"),
        (lambda t: t.astype(str).replace("19", "-"), r"row 'b', column 'v' \('-'\) is not a"),
        (lambda t: t > 10, "not a number"),
        (lambda t: t[["u"]], "1 column.*chisq_gof"),
        (lambda t: t.u, "not a table"),
        (lambda t: t * 0, "0 rows"),
        (lambda t: [[1, 2], [3]], "equally long"),
        (lambda t: np.ones((2, 2, 2)), "cmh_test"),
    ],
)
@pytest.mark.parametrize("test", [fr.chisq_independence, fr.odds_ratio])
def test_bad_tables_are_refused(table, test, spoil, message):
    with pytest.raises(fr.DataError, match=message):
        test(spoil(table))


def test_an_empty_row_is_dropped_and_named(table):
    result = fr.chisq_independence(table.reindex(["a", "nobody", "b"], fill_value=0))
    assert_allclose(result.statistic, X2, rtol=1e-6)
    assert result.notes == ("Dropped 1 empty row: 'nobody'.",)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_two_columns_are_counted_as_crosstab_does(people, dtype):
    people = people.astype(dtype).sample(frac=1, random_state=0)
    people.iloc[:3, 0] = None
    result = fr.chisq_independence(people.group, people.answer.sort_index())
    wanted = pd.crosstab(people.group, people.answer)
    assert result.observed.to_dict() == wanted.to_dict()
    assert result.observed.index.tolist() == ["a", "b"]
    assert result.notes == ("Left out 3 rows with a missing value.",)


@pytest.mark.parametrize("dtype", [object, "string[python]", "category"])
def test_long_columns_are_counted_alike(people, dtype):
    people = people.astype(object)
    people.iloc[0, 0] = None
    people.iloc[1, 0] = "".join(["lo", "ng"])
    people.iloc[2, 0] = "long"  # equal text in another object
    people = people.astype(dtype)
    repeated = people.iloc[np.tile(np.arange(60), 2000)]
    result = fr.chisq_independence(repeated.group, repeated.answer)
    assert result.observed.to_dict() == (2000 * pd.crosstab(people.group, people.answer)).to_dict()


def test_rows_lost_to_differing_indexes_are_reported(people):
    with pytest.warns(fr.FormularegWarning, match="40 rows could be paired.*20 of 60") as caught:
        result = fr.chisq_independence(people.group, people.answer.set_axis(range(20, 80)))
    assert caught[0].filename == __file__
    assert result.n == 40


def test_columns_that_cannot_be_paired(people):
    with pytest.raises(fr.DataError, match="no label in common"):
        fr.chisq_independence(people.group, people.answer.set_axis(range(60, 120)))
    with pytest.raises(fr.DataError, match="cannot pair"):
        fr.chisq_independence(people.group, people.answer.set_axis([0] * 60))
    with pytest.raises(fr.DataError, match="60 and 59 rows"):
        fr.chisq_independence(people.group, list(people.answer)[1:])
    repeated = people.set_axis([0] * 60)
    assert fr.chisq_independence(repeated.group, repeated.answer).n == 60


def test_likely_mistakes_are_warned_of(people, rng):
    with pytest.warns(fr.FormularegWarning, match="only by case.*'A ', 'a'"):
        fr.chisq_independence(people.group.mask(people.index % 5 == 0, "A "), people.answer)
    with pytest.warns(fr.FormularegWarning, match="pd.cut"):
        fr.chisq_independence(rng.normal(size=60), people.answer)


@pytest.mark.parametrize("rows", [5_000, 1_000_000])
def test_two_id_columns_are_refused_before_allocating(rows):
    ids = pd.Series(np.arange(rows), name="id")
    tracemalloc.start()
    with pytest.raises(fr.DataError, match="limit is 5,000,000"):
        fr.chisq_independence(ids, ids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    "options", [{"method": "fisher"}, {"statistic": "t"}, {"correction": "no"}, {"seed": 0.5}]
)
def test_bad_options(table, options):
    with pytest.raises(fr.FormularegError, match=next(iter(options))):
        fr.chisq_independence(table, **options)


def test_totals_within_each_stratum_are_removed():
    wages = fr.datasets.load("wages")
    layers = {
        job: pd.crosstab(g.sex, g.union, margins=True) for job, g in wages.groupby("occupation")
    }
    result = fr.cmh_test(pd.concat(layers, names=["job"]), strata="job")
    plain = fr.cmh_test(wages.sex, wages.union, strata=wages.occupation)
    assert result.df == 1
    assert_allclose(result.statistic, plain.statistic)


def test_totals_are_removed_after_sorting_and_picking_rows():
    wages = fr.datasets.load("wages")
    top = pd.crosstab(wages.occupation, wages.sex, margins=True).nlargest(3, "All")
    expected = stats.chi2_contingency(top.iloc[1:, :-1], correction=False).statistic
    assert_allclose(fr.chisq_independence(top).statistic, expected)


def test_cases_beside_their_totals_are_reported():
    with pytest.raises(fr.DataError, match="'Total' looks like a total"):
        fr.chisq_independence(pd.DataFrame({"cases": [30, 45], "Total": [100, 100]}))


def test_two_rows_of_counts_are_refused_even_if_one_repeats():
    with pytest.raises(fr.DataError, match="two rows of counts"):
        fr.chisq_independence([12, 7, 7, 30], [5, 18, 22, 9])
