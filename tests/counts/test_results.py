"""Every result prints, renders, pickles and stands apart from the data it was made from."""

import pickle

import numpy as np
import pandas as pd
import pytest

import formulareg as fr

TESTS = {
    "independence": fr.chisq_independence,
    "fisher": fr.fisher_exact,
    "trend": fr.trend_test,
    "mcnemar": lambda t: fr.mcnemar(t, as_given=True),
    "cmh": lambda t: fr.cmh_test(pd.concat({1: t, 2: t}, names=["site"]), strata="site"),
    "shares": lambda t: fr.chisq_gof(t.u),
}


@pytest.mark.parametrize("name", TESTS)
def test_display_and_pickle(name, table):
    table = table.rename(index={"a": "<b>R&D</b>"})
    result = TESTS[name](table)
    text = str(result)
    assert text == repr(result) == str(result.summary())
    assert result.method.startswith(text.splitlines()[0])
    assert max(map(len, text.splitlines())) <= 80
    assert "<b>R&D</b>" in text
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in result._repr_html_()
    assert r"R\&D" in result.summary().to_latex()

    table.iloc[0, 0] = 999
    observed = result.observed
    observed.iloc[0] = 0
    assert str(pickle.loads(pickle.dumps(result))) == text


def test_a_result_does_not_keep_the_sample(rng):
    result = fr.chisq_gof_sample(rng.normal(size=100_000), "normal", bins=8)
    assert len(pickle.dumps(result)) < 5000


def test_the_summary_names_the_cells_that_drive_the_result():
    people = fr.datasets.load("hair_eye")
    drivers = fr.chisq_independence(people.hair, people.eye).summary().tables[-1].frame
    assert drivers.index[:2].tolist() == [("blond", "blue"), ("blond", "brown")]


def test_a_long_table_of_bins_shows_its_worst(rng):
    x = np.r_[rng.normal(size=20_000), rng.normal(2, 0.01, 300)]
    worst = fr.chisq_gof_sample(x, "normal").summary().tables[-1].frame
    assert worst.observed.iloc[0] > worst.expected.iloc[0] + 100


def test_plots_draw_on_the_given_axes(table, bacteria):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    left, right = figure.subplots(1, 2)
    assert fr.chisq_independence(table).plot(ax=left) is left
    assert fr.chisq_gof(bacteria, "poisson").plot(ax=right) is right
    assert [bar.get_height() for bar in right.patches] == [56, 104, 80, 62, 42, 27, 9, 20]


def test_the_summary_states_the_null_and_one_pvalue_unless_two_differ(table):
    facts = fr.chisq_independence(table, method="exact").summary().facts
    assert facts["Null hypothesis"] == "group and answer are independent"
    assert facts["Critical value"] == "3.841 (5% level)"
    assert "Textbook p-value" not in facts
    assert "Textbook p-value" in fr.chisq_independence([[6, 0], [2, 5]]).summary().facts
