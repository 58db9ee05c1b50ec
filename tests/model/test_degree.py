import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm

import formulareg as fr


@pytest.mark.parametrize("criterion", ["loocv", "aic", "bic", "rsquared_adj"])
def test_the_table_by_degree(criterion):
    data = fr.datasets.load("penguins")
    found = fr.select_degree(
        "body_mass_g ~ bill_depth_mm + sex", data, max_degree=4, criterion=criterion
    )
    data = data.dropna().assign(x=data.bill_depth_mm - 17)
    powers = ["1", *(f"I(x**{k})" for k in range(1, 5))]
    peers = [
        smf.ols(f"body_mass_g ~ sex + {' + '.join(powers[: k + 1])}", data).fit() for k in range(5)
    ]
    expected = pd.DataFrame(
        {
            "rsquared": peer.rsquared,
            "rsquared_adj": peer.rsquared_adj,
            "aic": peer.aic,
            "bic": peer.bic,
            "loocv": np.sqrt(np.mean(peer.get_influence().resid_press ** 2)),
        }
        for peer in peers
    ).iloc[1:]
    assert_allclose(found.table.iloc[:, :5], expected, rtol=1e-9)
    f_values = -np.diff([peer.ssr for peer in peers]) / [peer.scale for peer in peers[1:]]
    assert found.table.pvalue[4] == pytest.approx(anova_lm(*peers[-2:])["Pr(>F)"][1])
    assert_allclose(
        found.table.pvalue,
        stats.f.sf(f_values, 1, [peer.df_resid for peer in peers[1:]]),
        rtol=1e-7,
    )
    scores = expected[criterion] * (-1 if criterion == "rsquared_adj" else 1)
    assert found.degree == scores.idxmin()
    assert_allclose(found.model.fittedvalues, peers[found.degree].fittedvalues)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize("criterion", ["loocv", "aic"])
def test_an_exact_polynomial_gets_its_own_degree(criterion):
    x = np.linspace(0.1, 7, 30)
    found = fr.select_degree("y ~ x", {"x": x, "y": 3 * x**2 - x / 7}, criterion=criterion)
    assert found.degree == 2


def test_a_saturated_degree_is_shown_but_never_chosen():
    found = fr.select_degree("y ~ x", fr.datasets.load("quadratic"), max_degree=9, criterion="bic")
    assert found.table.rsquared.is_monotonic_increasing
    assert found.table.loc[9].dropna().to_dict() == {"rsquared": 1}
    assert found.degree < 9


def test_the_callers_functions_and_awkward_names_work(small):
    def halved(values):
        return values / 2

    data = small.rename(columns={"x": "the x"})
    found = fr.select_degree("y ~ halved(`the x`) * b", data, max_degree=2, weights="w")
    direct = fr.ols("y ~ poly(x, 2) * b", small, weights="w")
    assert found.table.loocv_rmse[2] == pytest.approx(direct.loocv_rmse)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + x", {}, "first term"),
        ("y ~ 1", {}, "first term"),
        ("y ~ 0 + x", {}, "intercept"),
        ("y ~ g", {"max_degree": 4}, "max_degree=3"),
        ("y ~ x", {"max_degree": 0}, "whole number"),
        ("y ~ x", {"criterion": "rsquared"}, "'loocv'"),
        ("y ~ x + I(x == 3)", {}, "leverage 1"),
    ],
)
def test_select_degree_refuses(small, formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.select_degree(formula, small, **options)


@pytest.mark.parametrize("criterion", ["loocv", "aic", "rsquared_adj"])
def test_a_degree_that_adds_no_column_is_not_chosen(small, criterion):
    assert fr.select_degree("y ~ x + I(x**2)", small, max_degree=2, criterion=criterion).degree == 1
