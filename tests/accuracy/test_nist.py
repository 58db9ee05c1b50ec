import dask.dataframe as dd
import pandas as pd
import pytest

import formulareg as fr
from tests.accuracy.exact import digits
from tests.accuracy.nist import CERTIFIED, anova_digits, load, regression_digits

pytestmark = pytest.mark.skipif(
    not CERTIFIED, reason="NIST's data sets are not beside the checkout"
)


@pytest.mark.parametrize("name", CERTIFIED.get("regression", ["absent"]))
def test_regression_is_within_a_digit_of_the_ceiling(name):
    (params, bse), ceiling = regression_digits(name), CERTIFIED["regression"][name]["ceiling"]
    assert params >= ceiling["params"] - 1
    assert bse >= min(ceiling["bse"] - 1, 12)


@pytest.mark.parametrize("name", CERTIFIED.get("anova", ["absent"]))
def test_anova_is_within_a_digit_of_the_ceiling(name):
    assert anova_digits(name) >= min(CERTIFIED["anova"][name]["ceiling"]["fvalue"] - 1, 13)


@pytest.mark.parametrize("name", ["Longley", "Wampler5", "Pontius"])
def test_ten_digits_hold_on_half_a_million_rows(name):
    case, data = CERTIFIED["regression"][name], load(name)
    model = fr.ols(case["formula"], data.iloc[list(range(len(data))) * (500_000 // len(data))])
    copies = model.nobs // len(data)
    assert digits(model.params, case["params"]) >= 10
    shrinkage = (model.df_resid / (len(data) - len(model.params))) ** 0.5
    assert digits(model.bse * shrinkage, case["bse"]) >= 10
    assert (
        digits((model.ssr / copies / (len(data) - len(model.params))) ** 0.5, case["resid_sd"])
        >= 10
    )


@pytest.mark.parametrize("name", ["Longley", "Wampler5"])
@pytest.mark.parametrize("partitions", [2, 5, 16])
def test_ten_digits_hold_over_partitions(name, partitions):
    case = CERTIFIED["regression"][name]
    model = fr.ols(case["formula"], dd.from_pandas(pd.DataFrame(load(name)), partitions))
    assert digits(model.params, case["params"]) >= 10
    assert digits(model.bse, case["bse"]) >= 10


def test_plain_powers_of_orthogonal_polynomials_keep_twelve_digits():
    powers = fr.ols("y ~ poly(x, 10)", load("Filip")).polynomial().coef
    assert digits(powers, CERTIFIED["regression"]["Filip"]["params"]) >= 12
