"""Spreadsheets and long tables: the same result as a clean table, or a refusal with a way out."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr

COUNTS = [[30, 20], [29, 21], [31, 19]]
ROWS = "{}North,30,20{end}\nSouth,29,21{end}\nEast,31,19{end}\n"


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def pearson(counts):
    return stats.chi2_contingency(counts, correction=False).statistic


@pytest.mark.parametrize("index_col", [None, 0])
@pytest.mark.parametrize(
    "text",
    [
        ROWS.format("Region,Yes,No\n", end=""),
        ROWS.format("Region,Yes,No\n", end="") + ",,\n",
        ROWS.format("Region,Yes,No\nEngland,,\n", end="") + ",,\nSource: a survey,,\n",
        ROWS.format("Region,Yes,No,Comments\n", end=","),
        ROWS.format("Region,Yes,No,\n", end=",") + ",,,\n",
        ROWS.format(",Yes,No,Total\n", end=",50") + "TOTAL:,90,60,150\n",
        ROWS.format("Region,Yes,No\nTotal,90,60\n", end=""),
        "Dose,Yes,No\n0,30,20\n10,29,21\n50,31,19\nSum,90,60\n",
    ],
)
def test_a_file_gives_the_clean_table(text, index_col):
    result = fr.chisq_independence(csv(text, index_col=index_col))
    assert result.observed.to_numpy().tolist() == COUNTS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (csv("Dose,Alive,Dead\n0,30,20\n10,29,21\n50,31,19"), r"set_index\('Dose'\)"),
        (csv("Dose,Alive,Dead\n50,30,20\n10,29,21\n0,31,19"), r"set_index\('Dose'\)"),
        (csv("a,b,Freq\n1,1,20\n1,2,10\n2,1,11\n2,2,19"), "counts='Freq'"),
        (csv("Year,Alive,Dead\n2019,30,20\n2020,29,21"), r"set_index\('Year'\)"),
        (csv("Dose,Alive,Dead\n2,30,20\n4,29,21\n8,31,19"), r"set_index\('Dose'\)"),
        (
            pd.DataFrame(COUNTS, pd.Index([3, 4, 9], name="g"))
            .rename_axis(columns="b")
            .reset_index(),
            "'g' .* is in order",
        ),
        (csv("Dose,Alive,Dead\n3,30,20\n7,29,21\n12,31,19"), r"set_index\('Dose'\)"),
        (csv("Dose,Alive,Dead\n5,30,20\n10,29,21"), r"set_index\('Dose'\)"),
        (csv("Year,Alive,Dead\n2021,30,20\n2020,29,21\n2019,9,8"), r"set_index\('Year'\)"),
        (csv("g,Yes,No,% Yes\na,30,10,75\nb,10,40,20", index_col=0), "'% Yes' seems"),
        (
            pd.DataFrame([*COUNTS[:2], [59, 41], [70, 9]], ["a", "b", "North total", "c"]),
            "'North total' seems",
        ),
        (pd.DataFrame([*COUNTS, [90, 0]], [*"abc", "Total"]), "'Total' seems"),
        (pd.DataFrame([[90, 60], *COUNTS], ["Base", *"abc"]), "'Base' is the sum"),
        (pd.DataFrame([*COUNTS, [90, 60]], [*"abc", None]), "is the sum"),
        (pd.DataFrame([[31, 20], [12, 9], [43, 29]], ["a", "b", "combined therapy"]), "'combined"),
        (pd.DataFrame({"cases": [30, 45], "n": [100, 110]}), "'n' looks like a total"),
        (fr.datasets.load("wages")[["education", "age"]], "'education', 'age', data=df"),
    ],
)
def test_a_doubtful_table_is_refused_unless_confirmed(given, message):
    with pytest.raises(fr.DataError, match=f"{message}.*as_given=True"):
        fr.chisq_independence(given)
    confirmed = fr.chisq_independence(given, as_given=True, method="asymptotic")
    assert_allclose(confirmed.statistic, pearson(given))


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame({"Y": [3, 8], "N": [17, 22]}),
        pd.DataFrame(COUNTS, ["10% saline", "subtotal resection", "total resection"]),
        pd.DataFrame({"low": [10, 20, 30], "mid": [20, 15, 25], "high": [5, 10, 10]}),
        pd.DataFrame({"low": [17, 12, 33], "mid": [20, 14, 25], "high": [5, 11, 10]}),
    ],
)
def test_honest_frames_pass(given):
    assert_allclose(fr.chisq_independence(given).statistic, pearson(given))


def test_a_refusal_names_the_separator_or_the_column_of_labels():
    with pytest.raises(fr.DataError, match="sep=';'"):
        fr.chisq_independence(csv("Region;Yes;No\nNorth;30;20\nSouth;29;21"))
    with pytest.raises(fr.DataError, match=r"set_index\('Region'\)"):
        fr.chisq_independence(csv("Yes,No,Region\n30,20,North\n29,21,South"))


def test_cramers_v_of_a_long_table(table):
    long = (
        pd.concat([table, table + 3], keys=[1, 2], names=["site"]).stack().rename("n").reset_index()
    )
    with pytest.warns(fr.FormularegWarning, match="counts="):
        fr.cramers_v(long)
    found = fr.cramers_v(long, counts="n", corrected=False).loc["group", "answer"]
    assert_allclose(found, stats.contingency.association(2 * table + 3))


def test_repeated_subtotals_are_named():
    with pytest.raises(fr.DataError, match="'Subtotal' seems"):
        fr.chisq_independence(csv("g,y,z\na,3,1\nb,2,5\nSubtotal,5,6\nc,9,2\nd,1,1\nSubtotal,10,3"))


def test_a_dash_in_the_first_column_does_not_make_it_labels():
    with pytest.raises(fr.DataError, match=r"row 1, column 'a' \('-'\)"):
        fr.chisq_independence(csv("a,b,c\n12,5,7\n-,6,9\n4,8,3"))


def test_a_long_table_is_told_of_counts(table):
    long = table.stack().rename("n").reset_index()
    with pytest.raises(fr.DataError, match=r"'group', 'answer', data=df, counts='n'"):
        fr.chisq_independence(long)
    for given in (long.group, long.answer), (pd.crosstab(long.group, long.answer),):
        with pytest.warns(fr.FormularegWarning, match="counts="):
            fr.chisq_independence(*given)
    with pytest.warns(fr.FormularegWarning, match="counts="):
        fr.chisq_independence("group", "answer", data=long, weights="n")


def test_a_long_table_without_its_empty_cells_is_told_of_counts():
    cells = pd.MultiIndex.from_product([[*"abc"], [*"xyz"], [*"fm"]], names=["hair", "eye", "sex"])
    with pytest.warns(fr.FormularegWarning, match="counts="):
        fr.chisq_independence("hair", "eye", data=cells.to_frame(index=False)[1:])


@pytest.mark.parametrize(
    "name",
    [
        "chisq_independence",
        "fisher_exact",
        "trend_test",
        "mcnemar",
        "kappa",
        "odds_ratio",
        "risk_ratio",
        "risk_difference",
        "ordinal_association",
        "cmh_test",
    ],
)
def test_counts_equal_the_expanded_rows(name, rng):
    long = pd.DataFrame(rng.integers(0, 2, (30, 3)), columns=["a", "b", "site"])
    long["n"] = rng.integers(0, 9, 30)
    rows = long.loc[long.index.repeat(long.n)]
    test, options = getattr(fr, name), {"strata": "site"} if name == "cmh_test" else {}
    wanted = str(test("a", "b", data=rows, **options))
    assert str(test("a", "b", data=long, counts="n", **options)) == wanted
    assert str(test("a", "b", data=long.to_dict("list"), counts=long.n * 1.0, **options)) == wanted


def test_totals_and_blank_rows_of_a_long_table(people, table):
    long = pd.crosstab(people.group, people.answer, margins=True).stack().rename("n").reset_index()
    result = fr.chisq_independence("group", "answer", data=long.reindex(range(10)), counts="n")
    assert_allclose(result.observed, table)


@pytest.mark.parametrize(
    ("counts", "message"),
    [(0.5, "not a whole number.*weights="), (-1, "negative"), (np.nan, "missing"), ("x", "not a")],
)
def test_bad_counts(people, counts, message):
    with pytest.raises(fr.DataError, match=message):
        fr.chisq_independence("group", "answer", data=people.assign(n=counts), counts="n")


def test_bad_names(people):
    with pytest.raises(fr.DataError, match="Did you mean 'answer'"):
        fr.chisq_independence("group", "anser", data=people)
    with pytest.raises(fr.DataError, match="data="):
        fr.chisq_independence("group", "answer")
    with pytest.raises(fr.DataError, match="Name two columns"):
        fr.chisq_independence(people, counts="n")
