"""Results on real tables equal those that reference.R recorded."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.probability.multiplicity import adjust_pvalues

R = json.loads(Path(__file__).with_name("reference.json").read_text())


def each(section):
    return pytest.mark.parametrize("case", R[section].values(), ids=R[section])


def assert_same_test(result, case, pvalue):
    assert result.df == case["df"]
    assert_allclose([result.statistic, pvalue], [case["statistic"], case["pvalue"]], rtol=1e-9)


@each("two_way")
def test_chisq(case):
    result = fr.chisq_independence(case["counts"])
    assert_same_test(result, case, result.pvalue_chi2)
    assert_allclose(result.expected, case["expected"], rtol=1e-12)
    assert_allclose(result.resid, case["resid"], atol=1e-12)
    assert_allclose(result.resid_adjusted, case["stdres"], atol=1e-11)
    corrected = fr.chisq_independence(case["counts"], correction=True, method="asymptotic")
    assert_allclose(corrected.statistic, case["yates"], rtol=1e-12)


@pytest.mark.parametrize("name", [name for name, case in R["two_way"].items() if case["fisher"]])
def test_fisher(name):
    result = fr.fisher_exact(R["two_way"][name]["counts"])
    assert result.method.endswith("(exact)")
    assert_allclose(result.pvalue, R["two_way"][name]["fisher"], rtol=1e-8)


@pytest.mark.parametrize("name", R["fourfold"])
@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_one_sided_fisher(name, alternative):
    result = fr.fisher_exact(R["two_way"][name]["counts"], alternative=alternative)
    assert_allclose(result.pvalue, R["fourfold"][name][alternative], rtol=1e-10)


@each("two_way")
def test_trend(case):
    assert_allclose(fr.trend_test(case["counts"]).statistic, case["trend"], rtol=1e-10)


@each("stratified")
def test_cmh_from_an_array_a_crosstab_and_columns(case):
    counts = np.array(case["counts"])
    cells = pd.MultiIndex.from_product(map(range, counts.shape), names=["a", "b", "site"])
    rows = cells.repeat(counts.ravel()).to_frame(index=False)
    for result in (
        fr.cmh_test(counts, as_given=True),
        fr.cmh_test(pd.crosstab([rows.site, rows.a], rows.b, margins=True), strata="site"),
        fr.cmh_test(pd.crosstab(rows.a, [rows.b, rows.site]), strata="site"),
        fr.cmh_test(rows.a, rows.b, strata=rows.site),
    ):
        assert_same_test(result, case, result.pvalue_chi2)
        if case["ratio"]:
            ratio = result.odds_ratio().iloc[0][["estimate", "lower", "upper"]]
            assert_allclose(ratio, case["ratio"], rtol=1e-10)


@each("paired")
def test_mcnemar(case):
    result = fr.mcnemar(case["counts"])
    assert_same_test(result, case, result.pvalue_chi2)
    assert_allclose(fr.mcnemar(case["counts"], correction=True).statistic, case["corrected"])


def test_given_ratios():
    result = fr.chisq_gof([315, 108, 101, 32], [9, 3, 3, 1])
    assert_allclose(
        [result.statistic, result.pvalue], [R["peas"]["statistic"], R["peas"]["p.value"]]
    )
    assert_allclose(result.resid, R["peas"]["residuals"])


@pytest.mark.parametrize("unknown", ["effect_size", "n", "df", "alpha", "power"])
def test_power_solves_for_each_quantity(unknown):
    values = {"effect_size": 0.25, "n": 140, "df": 4, "alpha": 0.01, "power": R["power"]}
    assert_allclose(fr.chisq_power(**values | {unknown: None}), values[unknown], rtol=1e-8)


@pytest.mark.parametrize("method", R["adjusted"])
def test_adjusted_pvalues(method):
    given, wanted = (np.array(R["adjusted"][key], dtype=float) for key in ("none", method))
    assert_allclose(adjust_pvalues(given, method), wanted)
