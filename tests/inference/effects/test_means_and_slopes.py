"""Adjusted means and slopes, against predictions and against calculus."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr
from formulareg.probability.multiplicity import tukey_tail


@pytest.fixture(scope="module")
def wages():
    return fr.datasets.load("wages")


def test_means_average_predictions_over_the_whole_grid(wages):
    data = wages.assign(member=(wages.union == "yes") * 1, band=wages.education // 6 // 2)
    formula = "wage ~ sector * log(age) + C(band) * region + I(sex == 'male'):age + member"
    model = fr.ols(formula, data)
    names = ["region", "sector", "band", "sex", "member"]
    grid = pd.DataFrame(itertools.product(*(data[n].unique() for n in names)), columns=names)
    for at, ages in [(None, [data.age.mean()]), ({"age": [20, 50]}, [20, 50])]:
        rows = grid.merge(pd.DataFrame({"age": ages}), how="cross")
        expected = model.predict(rows).groupby([rows.region, rows.sector]).mean()
        found = model.emmeans("sector", by="region", at=at).estimate
        pd.testing.assert_series_equal(found, expected, check_names=False, rtol=1e-11)
    assert model.emmeans("C(band)").equals(model.emmeans("band"))


@pytest.mark.parametrize("factor", ["C(age // 20)", "age.floordiv(20).astype('category')"])
def test_a_factor_that_is_computed_from_a_number(wages, factor):
    computed = fr.ols(f"wage ~ {factor} * sex + education", wages)
    stored = fr.ols("wage ~ C(band) * sex + education", wages.assign(band=wages.age // 20))
    assert_allclose(computed.emmeans("sex"), stored.emmeans("sex"))
    assert_allclose(computed.pairwise("age", by="sex"), stored.pairwise("band", by="sex"))
    assert_allclose(computed.emmeans("sex", at={"age": 45}), stored.emmeans("sex", at={"band": 2}))


def test_a_comparison_follows_its_number_unless_it_is_asked_for(wages):
    model = fr.ols("wage ~ sex + age + I(age > 40)", wages)
    at_mean = model.predict({"sex": ["female", "male"], "age": [wages.age.mean()] * 2})
    assert_allclose(model.emmeans("sex").estimate, at_mean)
    jump = model.params["I(age > 40)[T.True]"]
    assert model.pairwise("I(age>40)").estimate["False - True"] == pytest.approx(-jump)


def test_a_grid_of_a_trillion_cells_is_never_made():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcdefghij"), (500, 12)), columns=list("ABDEFGHJKLMN"))
    model = fr.ols("y ~ .", data.assign(y=rng.normal(size=500)))
    others = model.params.filter(regex=r"^[^A]\[").sum() / 10
    assert model.emmeans("A").estimate["a"] == pytest.approx(model.params["Intercept"] + others)


def test_dates_are_held_at_their_mean(small):
    dates = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(small.z, unit="D")
    plain, dated = (fr.ols("y ~ a + poly(z, 2)", data) for data in (small, small.assign(z=dates)))
    assert_allclose(dated.emmeans("a"), plain.emmeans("a"), rtol=1e-8)
    assert_allclose(dated.slopes("z"), plain.slopes("z"), rtol=1e-7)


def test_tukey_equals_scipy_on_one_factor(wages):
    peer = stats.tukey_hsd(*(group for _, group in wages.groupby("sector").wage))
    table, pairs = fr.ols("wage ~ sector", wages).pairwise("sector"), np.triu_indices(3, 1)
    assert_allclose(table.pvalue, peer.pvalue[pairs], rtol=1e-9)
    assert_allclose(table.lower, peer.confidence_interval().low[pairs], rtol=1e-9)


@pytest.mark.parametrize(("means", "df"), [(3, 1), (10, 30), (200, 5), (500, 1000)])
def test_the_studentised_range(means, df):
    q = np.array([0.5, 4, 7])
    expected = stats.studentized_range.sf(q, means, df)
    assert_allclose(tukey_tail(q, means, df), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("count", [5, 2000])
@pytest.mark.parametrize("df", [4, 1e3, 1e7])
def test_far_tails_of_the_studentised_range_keep_their_digits(count, df):
    q = np.linspace(0, 45, count)
    expected = 2 * stats.t.sf(q / np.sqrt(2), df)
    assert_allclose(tukey_tail(q, 2, df), expected, rtol=1e-10)


def test_slopes_through_squares_logs_and_interactions(wages):
    model = fr.ols("wage ~ age * sex + I(age**2) + log(age):education", wages, cov_type="HC1")

    def by_calculus(rows):
        weights = {
            "age": 1,
            "age:sex[T.male]": (rows.sex == "male").mean(),
            "I(age**2)": 2 * rows.age.mean(),
            "log(age):education": (rows.education / rows.age).mean(),
        }
        return model.t_test(weights).iloc[0]

    assert_allclose(model.slopes("age").loc["age"], by_calculus(wages), rtol=1e-9)
    by_sex = model.slopes("age", by="sex")
    at_ages = model.slopes("age", by="sex", at={"age": [20, 60]})
    for sex, rows in wages.groupby("sex"):
        assert_allclose(by_sex.loc[sex], by_calculus(rows), rtol=1e-9)
        assert_allclose(at_ages.loc[sex, 60], by_calculus(rows.assign(age=60)), rtol=1e-9)


@pytest.mark.parametrize("basis", ["bs(age, df=3)", "poly(age, 3)"])
def test_slopes_do_not_depend_on_the_basis(wages, basis):
    raw = fr.ols("wage ~ age + I(age**2) + I(age**3)", wages)
    age = wages.age
    exact = raw.t_test([0, 1, 2 * age.mean(), 3 * (age**2).mean()])
    assert_allclose(fr.ols(f"wage ~ {basis}", wages).slopes("age"), exact, rtol=1e-9)


@pytest.mark.parametrize("basis", ["bs(age, df=7)", "cr(age, df=5, constraints='center')"])
@pytest.mark.filterwarnings("ignore:bs")
def test_slopes_of_splines_with_knots_on_the_data(wages, basis):
    model = fr.ols(f"wage ~ {basis}", wages)
    above, below = (model.predict(wages.assign(age=wages.age + h)) for h in (1e-4, -1e-4))
    expected = (above - below).mean() / 2e-4
    assert model.slopes("age").estimate.item() == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("term", "x", "slope"),
    [
        ("log(x)", np.logspace(-6, 6, 50), lambda x: 1 / x),
        (
            "np.sin(2 * np.pi * x)",
            np.linspace(0, 900, 50),
            lambda x: 2 * np.pi * np.cos(2 * np.pi * x),
        ),
        ("np.maximum(x - 5, 0)", np.arange(20.0), lambda x: (np.sign(x - 5) + 1) / 2),
        ("I(x + np.floor(x))", np.arange(20.0), np.ones_like),
        ("I(x * (x >= 5))", np.arange(20.0), lambda x: x >= 5),
    ],
)
def test_slopes_over_wide_ranges_kinks_and_jumps(term, x, slope):
    model = fr.ols(f"y ~ {term}", {"x": x, "y": np.arange(len(x)) ** 2})
    expected = model.params.iloc[1] * slope(x).mean()
    assert model.slopes("x").estimate.item() == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.emmeans("sexx"), "Did you mean 'sex'"),
        (lambda m: m.emmeans("age"), "not a factor"),
        (lambda m: m.emmeans("sex", by="sex"), "twice"),
        (lambda m: m.emmeans("sex", at={"age": None}), "missing"),
        (lambda m: m.emmeans("sex", at={"sex": "other"}), "no level"),
        (lambda m: m.emmeans("sex", at=[40]), "dict"),
        (lambda m: m.pairwise("sex", adjust="sidak"), "'tukey'"),
        (lambda m: m.pairwise("sex", at={"sex": "male"}), "0 pairs"),
        (lambda m: m.pairwise("age", at={"age": range(5000)}), "2,000,000"),
        (lambda m: m.slopes("age", pairwise=True), "Give by="),
        (lambda m: m.slopes("experience"), "no finite slope in 11 rows"),
    ],
)
def test_refusals(wages, call, message):
    with pytest.raises(fr.FormularegError, match=message):
        call(fr.ols("wage ~ sex + age + sqrt(experience)", wages))


def test_factors_may_be_named_as_in_a_formula(wages):
    model = fr.ols("wage ~ C(sector, Sum) * sex + union * sex", wages)
    pd.testing.assert_frame_equal(model.emmeans("C(sector)"), model.emmeans("sector"))
    for names in ("sex:union", "union:sex", pd.Index(["sex", "union"])):
        listed = names.split(":") if isinstance(names, str) else list(names)
        pd.testing.assert_frame_equal(model.emmeans(names), model.emmeans(listed))


@pytest.mark.parametrize("trend", ["day.dt.year", "I((day - day.min()).dt.days ** 2)"])
def test_a_trend_in_whole_steps_has_no_slope(small, trend):
    data = small.assign(day=pd.date_range("2020-01-01", periods=12, freq="200D"))
    with pytest.raises(fr.FormulaError, match="whole steps"):
        fr.ols(f"y ~ {trend}", data).slopes("day")
