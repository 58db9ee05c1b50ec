import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.optimize import curve_fit

import formulareg as fr
from formulareg.fitting.nonlinear.curve import _RULES, _STEPWISE

DECAY, TRUE = "y ~ a * exp(-k * x) + c", {"a": 2.5, "k": 1.3, "c": 0.4}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


@pytest.fixture(scope="module")
def data():
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 30)
    columns = {"x": x, "sd": 0.05 + 0.02 * x, "g": np.arange(30) % 10, "n": 1 + np.arange(30) % 3}
    return pd.DataFrame(columns).assign(y=decay(x, **TRUE) + rng.normal(0, 0.1, 30))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "sd"},
        {"cov_type": "HC3"},
        {"cov_type": "cluster", "groups": "g"},
        {"cov_type": "HAC"},
    ],
)
def test_a_line_is_as_in_ols(data, options):
    ours, theirs = fr.nls("y ~ a + b * x", data, **options), fr.ols("y ~ x", data, **options)
    for answer in (
        lambda m: m.tidy(),
        lambda m: m.predict_interval(data.head(3)),
        lambda m: m.influence(),
        lambda m: m.without([4]).tidy(),
        lambda m: m.slopes("x"),
        lambda m: [m.aic, m.ssr, m.sigma],
    ):
        assert_allclose(answer(ours), answer(theirs), 1e-7)


def test_the_profile_of_a_line_is_its_wald_interval(data):
    model = fr.nls("y ~ a + b * x", data)
    assert_allclose(model.conf_int(0.1, method="profile"), model.conf_int(0.1), 1e-8)
    with pytest.raises(fr.FormularegError, match="robust covariance"):
        model.fit(cov_type="HC1").conf_int(method="profile")


def test_a_profile_that_the_data_do_not_bound_is_infinite():
    model = fr.nls("y ~ v * x / (k + x)", {"x": [1, 2, 3, 4, 5], "y": [1.3, 1.7, 3.3, 3.6, 4.6]})
    limits = model.conf_int(method="profile")
    assert np.isposinf(limits.upper).all()
    held = fr.nls(
        model.formula,
        {"x": [1, 2, 3, 4, 5], "y": [1.3, 1.7, 3.3, 3.6, 4.6]},
        fixed={"k": limits.lower["k"]},
    )
    assert (held.ssr - model.ssr) / model.scale == pytest.approx(stats.f.isf(0.05, 1, 3))


def test_intervals_cover(data):
    rng, covered = np.random.default_rng(2), []
    for _ in range(400):
        y = decay(data.x.to_numpy(), **TRUE) + rng.normal(0, 0.1, 30)
        model = fr.nls(DECAY, {"x": data.x, "y": y}, start=TRUE)
        band, new = (
            model.predict_interval({"x": [1]}).iloc[0],
            decay(1, **TRUE) + rng.normal(0, 0.1),
        )
        error = abs(model.params["k"] - TRUE["k"]) / model.bse["k"]
        covered.append([error < stats.t.isf(0.025, 27), band.lower < new < band.upper])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


@pytest.mark.parametrize("name", sorted(_RULES.keys() - {*_STEPWISE, "where"}))
def test_each_derivative_is_that_of_differences(data, name):
    function = getattr(np, name, None) or getattr(special, name)
    code = f"{'np' if hasattr(np, name) else 'special'}.{name}"
    arguments = "a + x / 9, b * (x + 1) / 4" if function.nin == 2 else "a + b * x / 9"
    formula = f"y ~ {code}({arguments})" + " + b * x**2 * a" * (function.nin == 2)

    def mean(a, b):
        return eval(formula[4:], {"np": np, "special": special, "x": data.x, "a": a, "b": b})

    model = fr.nls(formula, data.assign(y=mean(0.5, 0.8)), start={"a": 0.5, "b": 0.8})
    at, steps = np.array([0.5, 0.8]), 1e-6 * np.eye(2)
    differences = [(mean(*(at + h)) - mean(*(at - h))) / 2e-6 for h in steps]
    assert_allclose(model.design_matrix().T, differences, 1e-6, 1e-8)


def test_a_function_of_the_users(data):
    ours, theirs = fr.nls("y ~ decay(x, a, k, c=c)", data), fr.nls(DECAY, data)
    assert_allclose(ours.tidy(), theirs.tidy(), 1e-7)
    loaded = pickle.loads(pickle.dumps(ours))
    assert_allclose(loaded.without([3]).predict(data), theirs.without([3]).predict(data), 1e-8)


def test_a_function_that_mixes_the_rows(data):
    def mean(x, a, k):
        return a * np.cumsum(np.exp(-k * x))

    rows = {"x": data.x, "y": mean(data.x, 2, 1) + data.y - data.y.mean()}
    model = fr.nls("y ~ a * np.cumsum(exp(-k * x))", rows)
    values, covariance = curve_fit(mean, rows["x"], rows["y"], [2, 1], ftol=1e-14)
    assert_allclose(model.params, values, 1e-6)
    assert_allclose(model.cov_params(), covariance, 1e-5)


@pytest.mark.parametrize("power", ["exp(h * (log(dose) - m))", "10^(h * np.log10(dose) - m)"])
def test_the_logarithm_of_a_dose_of_0(power):
    rows = {"dose": [0, 0, 0.1, 0.3, 1, 3, 10, 30], "y": [99, 102, 95, 78, 52, 27, 9, 6]}
    model = fr.nls(f"y ~ c + d / (1 + {power})", rows)
    plain = fr.nls("y ~ c + d / (1 + (dose / e)**h)", rows)
    for answer in (
        lambda m: m.tidy().loc[["c", "d", "h"]],
        lambda m: pickle.loads(pickle.dumps(m)).predict_interval(rows),
        lambda m: m.inverse_predict(50)[["estimate", "lower", "upper"]],
    ):
        assert_allclose(answer(model), answer(plain), 1e-6)
    assert_allclose(model.inverse_predict(model.predict({"dose": [2]})).estimate, 2)


def test_a_slope_is_never_made_of_rounding():
    rows = {"dose": [0, 0, 0.1, 0.3, 1, 3, 10, 30], "y": [99, 102, 95, 78, 52, 27, 9, 6]}
    model = fr.nls("y ~ c + d / (1 + (dose / e)**h)", rows)
    with pytest.raises(fr.DataError, match="slope in 2 rows"):
        model.slopes("dose")
    _, d, e, h = model.params
    assert_allclose(model.slopes("dose", at={"dose": e}).estimate, -d * h / (4 * e))


def test_a_start_that_leads_to_a_flat_curve_is_replaced():
    t = np.arange(40)
    rows = {"t": t, "y": 1000 * special.expit(0.3 * (t - 20)) + 10 * np.sin(t * t)}
    formula = "y ~ K / (1 + exp(-r * (t - m)))"
    model = fr.nls(formula, rows, start={"K": 1, "r": -1, "m": 1e26})
    assert_allclose(model.params, [1000, 0.3, 20], 0.02)


@pytest.mark.parametrize("rate", [0.19, 0.5])
def test_growth_by_the_year_that_float64_cannot_hold(rate):
    t = np.arange(20)
    rows = {"year": 2000 + t, "y": np.exp(rate * t) + np.sin(t * t) / 20}
    with pytest.raises(fr.DataError, match=r"try \(year - 2000\)"):
        fr.nls("y ~ a * exp(r * year)", rows)


def test_names(data):
    k = pi = 7  # noqa: F841 (the formula must not read them)
    expected = fr.nls(DECAY, data).params.to_numpy()
    for formula, frame in {
        "y ~ a * exp(-lambda * x) + c": data,
        "y ~ a * exp(-k * x * cos(2 * pi * (1 + 0 * x))) + c": data,
        "y ~ a * np.e^(-k * x^1) + c": data,
        "y ~ a * exp(-k * Q('m^2')) + c": data.rename(columns={"x": "m^2"}),
        "y ~ Y * exp(-X * x) + e": data,
        "y ~ a * exp(-k * 5 * x / x.max()) + c": data,
        "y ~ a * exp(-k * `x (s)`) + c": data.rename(columns={"x": "x (s)"}),
        "y ~ a * exp(-k * x.s) + c": data.rename(columns={"x": "x.s"}),
        "y ~ a * exp(-k * day) + c": data.assign(day=pd.to_timedelta(data.x, "D")),
        DECAY: data.set_index("x"),
    }.items():
        model = fr.nls(formula, frame)
        assert_allclose(model.params, expected, 1e-7)
        assert_allclose(
            pickle.loads(pickle.dumps(model)).predict(frame.head(2)), model.fittedvalues.head(2)
        )


def test_fixed_values_are_constants(data):
    held = fr.nls(DECAY, data, fixed={"c": 0.4})
    assert_allclose(held.tidy(), fr.nls("y ~ a * exp(-k * x) + 0.4", data).tidy(), 1e-8)
    loaded = pickle.loads(pickle.dumps(held))
    assert_allclose(loaded.predict({"x": [0]}), held.params["a"] + 0.4)
    assert str(loaded.summary()) == str(held.summary())


def test_missing_values_and_counts(data):
    gaps = data.assign(x=data.x.mask(data.index == 3))
    counted = fr.nls(DECAY, gaps, counts="n", cov_type="HC1")
    expanded = fr.nls(DECAY, gaps.loc[gaps.index.repeat(gaps.n)].dropna(), cov_type="HC1")
    assert_allclose(counted.tidy(), expanded.tidy(), 1e-7)
    assert counted.predict(gaps).isna().tolist() == gaps.x.isna().tolist()


def test_known_errors(data):
    model = fr.nls(DECAY, data, sigma="sd")

    def jacobian(x, a, k, c):
        return np.column_stack([np.exp(-k * x), -a * x * np.exp(-k * x), x**0])

    values, covariance = curve_fit(
        decay, data.x, data.y, [2, 1, 0], data.sd, True, jac=jacobian, ftol=1e-15, xtol=1e-15
    )
    assert_allclose(model.params, values, 1e-6)
    assert_allclose(model.cov_params(), covariance, 1e-5)
    assert_allclose(model.pvalues, 2 * stats.norm.sf(model.params / model.bse))
    assert_allclose(model.llf, stats.norm.logpdf(model.resid, 0, data.sd).sum())
    test, statistic = model.goodness_of_fit(), ((model.resid / data.sd) ** 2).sum()
    assert_allclose(
        [test.statistic, test.df, test.pvalue], [statistic, 27, stats.chi2.sf(statistic, 27)]
    )
    new = {"x": [1.0], "sd": [0.3]}
    mean, one = (model.predict_interval(new, kind).se for kind in ("confidence", "prediction"))
    assert_allclose(one, np.hypot(mean, 0.3))
    again = pickle.loads(pickle.dumps(model)).without([0])
    assert_allclose(again.bse, fr.nls(DECAY, data[1:], sigma=data.sd[1:]).bse, 1e-8)
    assert_allclose(fr.nls(DECAY, data, sigma=0.2).bse, 2 * fr.nls(DECAY, data, sigma=0.1).bse)


def test_the_plot_has_the_curve_and_the_known_errors(data):
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    model = fr.nls(DECAY, data, sigma="sd")
    ax = model.plot_fit(ax=Figure().subplots())
    (bars,) = (one for one in ax.collections if isinstance(one, LineCollection))
    assert_allclose(np.array(bars.get_segments())[:, :, 1].T, [data.y - data.sd, data.y + data.sd])
    x, y = next(line for line in ax.lines if line.get_linewidth() > 1.5).get_data()
    assert_allclose(y, decay(x, **model.params))


@pytest.mark.parametrize(
    "term", ["a * b * exp(-k * x)", "a * exp(b - k * x)", "decay(x, a + b, k, 0)"]
)
def test_parameters_that_cannot_be_told_apart(data, term):
    with pytest.warns(fr.FormularegWarning, match="cannot tell a, b apart"):
        model = fr.nls(f"y ~ {term} + c", data)
    plain = fr.nls(DECAY, data)
    assert model.bse[["a", "b"]].isna().all()
    assert_allclose(model.tidy().loc[["k", "c"]], plain.tidy().loc[["k", "c"]], 1e-6)
    assert_allclose(model.predict_interval(data), plain.predict_interval(data), 1e-6)


def test_a_constant_has_no_rate(data):
    with pytest.warns(fr.FormularegWarning, match="do not determine k"):
        model = fr.nls(DECAY, data.assign(y=3.0))
    assert_allclose(model.params[["a", "c"]], [0, 3])


@pytest.mark.parametrize("start", [None, {"a": 5, "k": 0.2}])
def test_a_fit_with_no_minimum_raises(data, start):
    convex = data.assign(y=data.x + data.x**2 / 10)
    with pytest.raises(fr.DataError, match="did not converge.*a = .*k = "):
        fr.nls("y ~ a * (1 - exp(-k * x))", convex, start=start, bounds={"k": (0, None)})


def test_curves_beside_other_models():
    rows = fr.datasets.load("puromycin")
    curve, means = (
        fr.nls("rate ~ v * conc / (k + conc)", rows),
        fr.ols("rate ~ C(conc)", rows[::-1]),
    )
    assert fr.anova(curve, means).F.iloc[1] == pytest.approx(
        (curve.ssr - means.ssr) / 4 / means.scale
    )
    with pytest.raises(fr.FormularegError, match="not nested"):
        fr.anova(curve, fr.nls("rate ~ a + b * exp(-k * conc)", rows))
    logged = fr.ols("log(rate) ~ log(conc)", rows)
    table = str(fr.compare(curve, logged))
    assert f"{curve.aic:.1f}" in table
    assert f"{logged.aic + 2 * np.log(rows.rate).sum():.1f}" in table


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("rate ~ v * conc / (k + cnc)", {}, "Did you mean 'conc'"),
        ("rate ~ v * Conc / (k + Conc)", {}, "Did you mean 'conc'"),
        ("rate ~ v * dose / (k + dose)", {}, "names no column"),
        ("rate ~ v[stat] * conc", {}, "one column of the data"),
        ("rate ~ v[state] * conc / (v + conc)", {}, "same brackets"),
        ("rate ~ v * state", {}, r"write a\[state\]"),
        ("rate ~ rate * conc / k", {}, "both sides"),
        ("rate ~ conc", {}, "no parameter"),
        ("rate ~ V.max * conc / (K.m + conc)", {}, "no dot"),
        ("rate ~ a * e^(-conc / 5)", {}, "Did you mean 'np.e'"),
        ("rate ~ pmin(a * conc, b)", {}, "np.minimum"),
        ("rate ~ a + b * log(conc - 0.02)", {}, "not a finite number in 4 rows"),
        ("rate ~ a conc", {}, "not valid arithmetic"),
        ("rate ~ a if conc > b else 0", {}, "np.where"),
        ("rate ~ max(a, conc)", {}, "np.maximum"),
        ("rate ~ exq(a * conc)", {}, "Did you mean 'exp'"),
        ("rate ~ log(-a * a - conc)", {}, "not finite"),
        ("rate ~ a * conc", {"start": {"conc": 1}}, "It is a column"),
        ("rate ~ a * conc", {"start": [1]}, "dict by parameter"),
        ("rate ~ a * conc", {"fixed": {"a": 1}}, "nothing to estimate"),
        ("rate ~ a * conc", {"bounds": {"a": (2, 1)}}, "below the upper"),
        ("rate ~ a * conc", {"bounds": {"a": (2, None)}, "start": {"a": 1}}, "outside its bounds"),
        ("rate ~ a * conc", {"sigma": 0}, "above 0"),
        ("rate ~ a * conc", {"sigma": 1, "weights": "conc"}, "not both"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.nls(formula, fr.datasets.load("puromycin"), **options)


def test_a_parameter_may_resemble_a_column():
    rows = fr.datasets.load("puromycin")
    assert list(fr.nls("rate ~ rate0 * conc**b", rows).params.index) == ["rate0", "b"]
    assert list(fr.nls("rate ~ Rate * conc", rows, start={"Rate": None}).params.index) == ["Rate"]


def test_what_a_curve_lacks_is_refused_by_name(data):
    model = fr.nls(DECAY, data)
    for call in (model.anova, model.vif, model.goodness_of_fit):
        with pytest.raises(fr.FormularegError, match=call.__name__):
            call()
    with pytest.raises(fr.FormularegError, match="nls"):
        fr.nls(DECAY, dd.from_pandas(data, 2))
