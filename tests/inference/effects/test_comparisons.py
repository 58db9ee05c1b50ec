"""What comparisons and effects mean: against predictions, other routes, and their own notes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr
from formulareg.inference.effects.contrasts import compact_letters, polynomial_contrasts
from formulareg.probability.dunnett import dunnett


@pytest.fixture(scope="module")
def wages():
    return fr.datasets.load("wages")


def test_dunnett_equals_the_published_table():
    # Dunnett (1964), two-sided at 5%: 2, 5 and 9 treatments, on 5, 20 and infinite df.
    for count, df, expected in [(2, 5, 3.03), (5, 20, 2.73), (9, np.inf, 2.69)]:
        correlation = (np.eye(count) + 1) / 2
        _, critical = dunnett(np.ones(count), correlation, np.full(count, df), 0.05)
        assert_allclose(critical, expected, atol=0.005)


def test_dunnett_for_independent_and_for_unstructured_comparisons():
    t, df = np.array([0.5, 2.0, 3.0, 9.0]), np.full(4, np.inf)
    single = 2 * stats.norm.sf(t)
    assert_allclose(dunnett(t, np.eye(4), df, 0.05)[0], -np.expm1(4 * np.log1p(-single)), 1e-8)
    # Two independent pairs, whose correlations are far from any products.
    pair = np.array([[1, 0.8], [0.8, 1]])
    within = [stats.multivariate_normal(cov=pair).cdf([x, x], lower_limit=[-x, -x]) for x in t]
    found, _ = dunnett(t, np.kron(np.eye(2), pair), df, 0.05)
    assert_allclose(found, 1 - np.square(within), atol=2e-4)


def test_an_interval_ends_where_its_adjusted_test_is_at_the_level(wages):
    model = fr.ols("wage ~ occupation + age", wages)
    first = model.pairwise("occupation", ref="worker", reverse=True).iloc[3]
    again = model.pairwise("occupation", ref="worker", alpha=first.pvalue).iloc[3]
    assert (first.name, again.name) == ("worker - services", "services - worker")
    assert min(abs(again.lower), abs(again.upper)) < 1e-8


def test_polynomial_contrasts_are_orthogonal_whole_numbers():
    assert polynomial_contrasts(7)["quartic"].tolist() == [3, -7, 1, 6, 1, -7, 3]
    weights = np.array([np.ones(12), *polynomial_contrasts(12).values()])
    assert np.count_nonzero(weights @ weights.T) == 7


@pytest.mark.parametrize("seed", range(20))
def test_two_means_share_a_letter_unless_they_differ(seed):
    rng, pairs = np.random.default_rng(seed), np.array(np.triu_indices(8, 1))
    differ = rng.random(28) < seed / 19
    letters = compact_letters(rng.permutation(8), pairs[:, differ])
    assert all(letters)
    assert [set(letters[i]).isdisjoint(letters[j]) for i, j in pairs.T] == differ.tolist()


@pytest.mark.parametrize(
    "terms", ["sector * age", "sector + age", "C(sector, Sum):age + I(sector == 'other')"]
)
def test_a_factors_effect_averages_predictions(wages, terms):
    model = fr.ols(f"wage ~ {terms}", wages)
    means = [
        model.predict(wages.assign(sector=level)).groupby(wages.age).mean()
        for level in ("construction", "manufacturing", "other")
    ]
    expected = np.concatenate([means[1] - means[0], means[2] - means[0]])
    assert_allclose(model.slopes("sector", by="age").estimate, expected, atol=1e-10)


def test_effects_are_measured_from_the_baseline_and_named(wages):
    formula = "wage ~ C(sector, Treatment('other')) + old + pd.cut(education, [0, 12, 20]) + age"
    model = fr.ols(formula, wages.assign(old=wages.age > 50))
    found = model.slopes()
    assert found.index[:3].tolist() == [
        "sector: construction - other",
        "sector: manufacturing - other",
        "old: True - False",
    ]
    assert_allclose(found, model.tidy().iloc[1:], rtol=1e-9)


def test_a_lag_is_held_like_a_column():
    data = fr.datasets.load("grunfeld").assign(era=lambda d: d.year < 1945)
    lagged = fr.ols("invest ~ era + value.groupby(firm).shift(1)", data)
    found = lagged.pairwise("era").iloc[0]
    assert (abs(found.estimate), found.se) == pytest.approx((56.52317, 15.21207), rel=1e-6)
    stored = fr.ols("invest ~ era + lag", data.assign(lag=data.value.groupby(data.firm).shift(1)))
    assert_allclose(lagged.emmeans("era"), stored.emmeans("era"))
    assert_allclose(lagged.slopes(), stored.slopes("era"))
    assert "Left out, for want of a slope: value, firm" in " ".join(lagged.slopes().notes)
    with pytest.raises(fr.FormulaError, match="more than its own row"):
        lagged.emmeans("era", at={"value": 100})


@pytest.mark.filterwarnings("ignore:Some columns are combinations")
def test_nested_levels_are_averaged_within_their_own_group():
    drugs = np.repeat(list("abcde"), [2, 3, 4, 2, 5])
    data = pd.DataFrame({"drug": drugs, "route": np.where(drugs < "d", "oral", "skin")})
    model = fr.ols("y ~ route / drug", data := data.assign(y=np.arange(16.0) ** 2))
    cells = data.groupby(["route", "drug"]).y.mean()
    assert_allclose(model.emmeans("route").estimate, cells.groupby("route").mean())
    assert_allclose(model.emmeans("drug").estimate, cells)
    assert model.emmeans("drug", by="route").index.equals(cells.index)
    by_rows = model.emmeans("route", weights="proportional")
    assert_allclose(by_rows.estimate, data.groupby("route").y.mean())


@pytest.mark.parametrize("options", [{}, {"weights": "education"}])
def test_counts_equal_the_expanded_data(wages, options):
    table = wages.head(90).assign(n=np.arange(90) % 4)
    formula = "wage ~ sex * age + union * sex + I(age**2)"
    counted = fr.ols(formula, table, counts="n", **options)
    expanded = fr.ols(formula, table.loc[table.index.repeat(table.n)], **options)
    for ask in (
        lambda m: m.emmeans("sex", weights="proportional"),
        lambda m: m.slopes(by="union"),
        lambda m: m.cross_validate(4),
        lambda m: m.glance(),
    ):
        assert_allclose(ask(counted), ask(expanded), rtol=1e-9)


def test_a_straight_curve_has_the_effects_of_the_linear_model(wages):
    curve = fr.nls("wage ~ a[sector] + b * log(age) + c * education * age", wages)
    line = fr.ols("wage ~ sector + log(age) + education:age", wages)
    for ask in (
        lambda m: m.emmeans("sector"),
        lambda m: m.pairwise("sector", ref="other"),
        lambda m: m.slopes(by="sector").sort_index(),
    ):
        assert_allclose(ask(curve), ask(line), rtol=1e-6)
    assert_allclose(curve.cross_validate(3), line.cross_validate(3), rtol=1e-7)


def test_the_slope_of_a_curve_equals_the_delta_method():
    x = np.linspace(0, 5, 30)
    model = fr.nls("y ~ a * exp(-k * x)", {"x": x, "y": 9 * np.exp(-x / 2) + np.sin(9 * x) / 9})
    assert_allclose(model.slopes("x", at={"x": 2}), model.delta("-a * k * exp(-2 * k)"), 1e-7)


def test_notes_say_what_was_done(wages):
    model = fr.ols("log(wage) ~ sector + sex + union + age + education", wages)
    found = model.pairwise("sector", "sex", {"age": [20, 60]}, back_transform="median", alpha=0.1)
    assert found.index[0] == ("female", "construction / manufacturing")
    assert found.notes == [
        "Averaged with equal weights over union, age = [20, 60].",
        "Held at education = 13.0187 (its mean).",
        "Each estimate is a ratio, transformed back from the scale of log(wage) and tested "
        "against 1.",
        "P-values and intervals are adjusted for 3 comparisons within each sex by Tukey's method.",
        "Intervals are at the 90% level.",
    ]
    assert "Results are on the scale of log(wage)." in model.slopes("age").notes


def test_a_smeared_mean_equals_the_prediction(wages):
    model = fr.ols("log(wage) ~ sex + age", wages)
    new = {"sex": ["female", "male"], "age": [30, 30]}
    found = model.emmeans("sex", at={"age": 30}, back_transform="mean")
    expected = model.predict_interval(new, kind="confidence", back_transform="mean")
    assert_allclose(found[["estimate", "se", "lower", "upper"]], expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.pairwise("sector", ref="Other"), "Did you mean 'other'"),
        (lambda m: m.pairwise("sector", adjust="dunnett"), "ref='construction'"),
        (lambda m: m.contrast("sector", "poly"), "needs the levels' order"),
        (lambda m: m.contrast("sector", {"other": 1, "construction": -1}), "weights by name"),
        (lambda m: m.contrast("sector", {"a": [1, -1]}), "each of the 3 levels"),
        (lambda m: m.contrast("sector", {"a": {"farm": 1}}), "the levels are"),
        (lambda m: m.emmeans("sector", weights="age"), "'proportional'"),
        (lambda m: m.emmeans("sector", back_transform="median"), "undoes a logarithm"),
        (lambda m: m.delta("agee / 2"), "Did you mean 'age'"),
        (lambda m: m.delta("abs(age)"), "not arithmetic"),
        (lambda m: m.delta("age = 2"), "not arithmetic"),
        (lambda m: m.delta("2 * pi"), "uses no coefficient"),
        (lambda m: m.anova(m), r"fr.anova\(smaller, larger\)"),
        (lambda m: m.cross_validate(1), "from 2 to 534"),
        (lambda m: m.cross_validate(groups="sex"), "2 groups"),
        (lambda m: m.cross_validate(3, groups="sector"), "No row can be predicted"),
    ],
)
def test_refusals(wages, call, message):
    with pytest.raises(fr.FormularegError, match=message):
        call(fr.ols("wage ~ sector + age", wages))


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (-3.5, 10)])
@pytest.mark.parametrize("terms", ["species * male", "species * male * year + big * male"])
def test_in_type_three_two_values_are_a_factor(values, terms):
    data = fr.datasets.load("penguins").dropna()
    flags = {"male": data.sex == "male", "big": data.bill_depth_mm > 17}
    numbers = {name: np.take(values, flag * 1) for name, flag in flags.items()}
    found, expected = (
        fr.ols(f"body_mass_g ~ {terms}", data.assign(**columns)).anova(3)
        for columns in (numbers, flags)
    )
    assert_allclose(found.loc[expected.index], expected, rtol=1e-6)


def test_an_interactions_factors_may_come_in_any_order(wages):
    model = fr.ols("wage ~ sex * age * union", wages)
    for order in itertools.permutations(["sex[T.male]", "age", "union[T.yes]"]):
        name = ":".join(order)
        for hypothesis in (name, {name: 1}, name.replace("[T.male]", "").replace("[T.yes]", "")):
            assert model.t_test(hypothesis).estimate.item() == pytest.approx(model.params.iloc[-1])
    assert_allclose(model.delta("age:sex[T.male] + age"), model.t_test("sex[T.male]:age + age"))


def test_a_filled_gap_is_a_level(wages):
    data = wages.assign(region=wages.region.mask(wages.index % 5 == 0))
    computed = fr.ols("wage ~ region.fillna('none') + sex", data)
    stored = fr.ols("wage ~ region + sex", data.fillna({"region": "none"}))
    for ask in (lambda m: m.emmeans("sex"), lambda m: m.emmeans("region"), lambda m: m.slopes()):
        assert_allclose(ask(computed), ask(stored))


def test_dunnetts_limits_cover_together():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 7))
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    t = rng.normal(size=(200_000, 7)) @ mixing.T / np.sqrt(rng.chisquare(8, (200_000, 1)) / 8)
    _, critical = dunnett(np.ones(5), mixing @ mixing.T, np.full(5, 8), 0.05)
    assert (np.abs(t) > critical).any(axis=1).mean() == pytest.approx(0.05, abs=0.0015)


def test_the_linear_predictor_of_fitted_rows_holds_the_absorbed_effects(wages):
    model = fr.poisson("education ~ age", wages, absorb="occupation", cov_type="HC1")
    assert_allclose(np.exp(model.predict(scale="link")), model.fittedvalues)


@pytest.mark.parametrize("terms", ["age + I(age**2) + sex", "age * log(age) + sex:age"])
def test_the_slope_of_a_rate_is_that_of_its_predictions(wages, terms):
    model = fr.poisson(f"wage ~ {terms}", wages, exposure="education", cov_type="HC1")
    above, below = (wages.assign(age=wages.age + step) for step in (1e-4, -1e-4))
    high, low = (fr.ols(f"wage ~ {terms}", rows).design_matrix() for rows in (above, below))
    gradient = (model.predict(above) @ high - model.predict(below) @ low) / 2e-4 / len(wages)
    expected = (model.predict(above) - model.predict(below)).mean() / 2e-4
    se = np.sqrt(gradient @ model.cov_params() @ gradient)
    assert_allclose(model.slopes("age").iloc[0, :2], [expected, se], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning", "error::RuntimeWarning")
def test_rows_that_separation_fixes_have_no_slope(wages):
    data = wages.assign(union=wages.union.mask(wages.sector == "construction", "no"))
    rest = data[data.sector != "construction"]
    whole, part = (fr.logit("union ~ age * sector", rows).slopes("age") for rows in (data, rest))
    assert_allclose(whole.iloc[0, :2], part.iloc[0, :2] * len(rest) / len(data), rtol=1e-6)
