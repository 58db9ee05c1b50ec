import itertools
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import formulareg as fr
from formulareg.fitting.covariance import bias_reduced

FORMULA = "y ~ treated + x"
OPTIONS = {
    "plain": {},
    "weighted": {"weights": "w"},
    "nested": {"absorb": "firm"},
    "crossed": {"absorb": "year"},
    "both": {"absorb": ["firm", "year"]},
}


def trial(sizes, treated, seed=0):
    rng, firm = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame({"firm": firm, "treated": 1.0 * (firm < treated)})
    return frame.assign(x=rng.normal(size=len(firm)), y=rng.normal(size=len(firm)))


@pytest.mark.parametrize("case", OPTIONS)
def test_cr2_equals_estimatr(panel, from_r, case):
    model = fr.ols(FORMULA, panel, cov_type="CR2", groups="firm", **OPTIONS[case])
    assert_allclose(model.tidy()[["se", "df", "pvalue"]], from_r["CR2"][case], rtol=1e-8)
    assert_allclose(model.pvalues, model.tidy().pvalue)
    assert_allclose(model.conf_int(), model.tidy()[["lower", "upper"]])
    assert model.f_test("x").pvalue == pytest.approx(model.pvalues["x"])


@pytest.mark.parametrize("absorb", [None, "firm", ["firm", "year"]])
def test_cr3_is_the_jackknife(panel, absorb):
    model = fr.ols(FORMULA, panel, weights="w", absorb=absorb, cov_type="CR3", groups="firm")
    refits = [
        fr.ols(FORMULA, panel[panel.firm != firm], weights="w", absorb=absorb).params - model.params
        for firm in panel.firm.unique()
    ]
    assert_allclose(model.cov_params(), np.transpose(refits) @ np.array(refits), rtol=1e-8)


@pytest.mark.parametrize(("kind", "power"), [("CR2", -0.5), ("CR3", -1)])
def test_a_joint_test_is_hotellings_by_the_full_matrices(panel, kind, power):
    model = fr.ols(FORMULA, panel, cov_type=kind, groups="firm")
    design = model.design_matrix().to_numpy()
    tested, maker = np.linalg.pinv(design)[1:], np.eye(len(panel)) - design @ np.linalg.pinv(design)
    scores = [
        tested[:, rows]
        @ linalg.fractional_matrix_power(maker[rows][:, rows], power).real
        @ maker[rows]
        for rows in panel.groupby("firm").indices.values()
    ]
    root = np.linalg.cholesky(sum(s @ s.T for s in scores))
    scores = [np.linalg.solve(root, s) for s in scores]
    pairs = [g @ h.T for g, h in itertools.product(scores, repeat=2)]
    df = 6 / sum(np.trace(c) ** 2 + np.trace(c @ c) for c in pairs)
    values = model.params.iloc[1:]
    statistic = (
        values @ np.linalg.solve(model.cov_params().iloc[1:, 1:], values) * (df - 1) / 2 / df
    )
    test = model.f_test("treated, x")
    assert_allclose([test.statistic, test.df[1]], [statistic, df - 1], rtol=1e-8)
    assert model.f_pvalue == pytest.approx(stats.f.sf(statistic, 2, df - 1))


def test_each_prediction_has_its_own_df(panel):
    model = fr.ols(FORMULA, panel, cov_type="CR2", groups="firm")
    new = pd.DataFrame({"treated": [0, 1], "x": [1, 9]})
    expected = model.t_test([[1, 0, 1], [1, 1, 9]])[["lower", "upper"]]
    assert_allclose(model.predict_interval(new, "confidence")[["lower", "upper"]], expected)


@pytest.mark.parametrize(
    ("sizes", "treated", "kind"),
    [
        ([20] * 60, 30, "CR1"),
        ([400] * 200, 100, "CR1"),
        ([400] * 200, 3, "CR2"),
        ([2] * 3 + [400] * 200, 3, "CR2"),
        ([30] * 20, 10, "CR2"),
        ([4000] + [2] * 40_000, 20_000, "CR3"),
        ([300] * 8 + [10] * 42, 8, "CR3"),
    ],
)
def test_the_kind_that_cluster_chooses(sizes, treated, kind):
    model = fr.ols(FORMULA, trial(sizes, treated), cov_type="cluster", groups="firm")
    assert f", {kind};" in model.summary().facts["Covariance"]
    named = model.fit(cov_type=kind, groups="firm")
    assert_allclose(model.bse, named.bse, rtol=1e-12)
    assert np.allclose(model.tidy().df, named.tidy().df, rtol=1e-12) == (kind != "CR3")


@pytest.mark.parametrize("absorb", [None, "year", "firm"])
def test_the_df_of_uneven_clusters_allow_for_a_random_effect(panel, absorb):
    model = fr.ols(FORMULA, panel, weights="w", absorb=absorb, cov_type="cluster", groups="firm")
    roots, firms = np.sqrt(panel[["w"]].to_numpy()), pd.get_dummies(panel.firm).to_numpy()
    others = pd.get_dummies(panel[absorb]) if absorb else np.ones(len(panel))
    design = np.column_stack([panel.treated, panel.x, others]) * roots
    tested, maker = np.linalg.pinv(design)[:2], np.eye(len(panel)) - design @ np.linalg.pinv(design)
    errors = np.eye(len(panel)) + 3 / (panel.w @ firms).max() * (roots * firms) @ (roots * firms).T
    scores = [tested[:, g] @ np.linalg.pinv(maker[g][:, g], 1e-9) @ maker[g] for g in firms.T]
    covariances = [score @ errors @ score.T for score in np.swapaxes(scores, 0, 1)]
    expected = [np.trace(c) ** 2 / np.trace(c @ c) for c in covariances]
    assert_allclose(model.tidy().df[["treated", "x"]], expected, rtol=1e-7)


def test_two_large_clusters_among_small_ones_keep_the_size():
    frame, rng = trial([200] * 2 + [5] * 40, 12), np.random.default_rng(1)
    df = fr.ols("y ~ treated", frame, cov_type="cluster", groups="firm").tidy().df["treated"]
    sizes = np.bincount(frame.firm)
    means = rng.normal(size=(20_000, 42)) * np.sqrt(0.5 + 0.5 / sizes)
    estimate = variance = 0
    for arm, sign in ((slice(12), 1), (slice(12, None), -1)):  # the jackknife of two means
        shares = sizes[arm] / sizes[arm].sum()
        mean = means[:, arm] @ shares
        estimate += sign * mean
        variance += (means[:, arm] - mean[:, None]) ** 2 @ (shares / (1 - shares)) ** 2
    assert 0.02 < np.mean(estimate**2 / variance > stats.f.isf(0.05, 1, df)) < 0.07


def test_a_model_too_large_for_the_corrections(panel, monkeypatch):
    monkeypatch.setattr(bias_reduced, "MOST_VALUES", 150)
    with pytest.warns(fr.FormularegWarning, match="CR1 may understate"):
        fr.ols(FORMULA, panel, cov_type="cluster", groups="firm")
    with pytest.raises(fr.DataError, match="too large for CR2"):
        fr.ols(FORMULA, panel, cov_type="CR2", groups="firm", absorb="year")
    model = fr.ols(FORMULA, panel, cov_type="cluster", groups="firm", absorb="year")
    monkeypatch.undo()
    assert_allclose(model.bse, model.fit(cov_type="CR3", groups="firm").bse, rtol=0.15)


def test_two_ways_give_the_effective_number_of_clusters(panel):
    model = fr.ols("y ~ x", panel, cov_type="cluster", groups=["firm", "year"])
    assert "in effect" in model.summary().facts["Covariance"]
    with pytest.raises(fr.FormularegError, match="one way"):
        model.fit(cov_type="CR2", groups=["firm", "year"])


@pytest.mark.parametrize("kind", ["cluster", "CR1", "CR2", "CR3"])
def test_the_clusters_own_dummies_have_no_variance(panel, kind):
    with pytest.warns(fr.FormularegWarning, match="single cluster"):
        model = fr.ols(f"{FORMULA} + C(firm)", panel, cov_type=kind, groups="firm")
    assert model.bse.dropna().index.tolist() == ["treated", "x"]
    if kind != "CR1":
        absorbed = fr.ols(FORMULA, panel, cov_type=kind, groups="firm", absorb="firm")
        assert_allclose(model.tidy().loc[["treated", "x"]], absorbed.tidy(), rtol=1e-7)


@pytest.mark.parametrize("kind", ["cluster", "CR1", "CR2", "CR3"])
@pytest.mark.parametrize("absorb", [None, ["firm", "year"]])
def test_one_treated_cluster_has_no_variance(panel, kind, absorb):
    panel["treated"] *= panel.firm == 12
    with pytest.warns(fr.FormularegWarning, match="NaN for treated:"):
        model = fr.ols(FORMULA, panel, cov_type=kind, groups="firm", absorb=absorb)
    assert model.pvalues.index[model.pvalues.isna()].tolist() == ["treated"]


@pytest.mark.parametrize("absorb", [None, ["firm", "year"]])
@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC0"},
        {"cov_type": "HC1", "weights": "w"},
        {"cov_type": "HAC", "time": "year", "panel": "firm"},
        {"cov_type": "DK", "time": "year"},
        {"cov_type": "CR1", "groups": "firm"},
    ],
)
def test_one_treated_row_has_no_variance(panel, options, absorb):
    panel["treated"] = 1.0 * (panel.index == 5)
    with pytest.warns(fr.FormularegWarning, match="NaN"):
        model = fr.ols(FORMULA, panel, absorb=absorb, **options)
    assert model.bse.index[model.bse.isna()].tolist() == ["treated"]


def test_one_treated_row_in_a_group_has_no_variance(panel):
    panel["treated"] = 1.0 * (panel.index < 3)
    with pytest.warns(fr.FormularegWarning):
        fits = fr.ols_by(FORMULA, panel, by=panel.index % 2, cov_type="HC1")
    assert fits.bse["treated"].isna().tolist() == [False, True]


def test_an_arm_whose_responses_are_all_equal_keeps_its_variance(panel):
    panel["y"] *= 1 - panel.treated
    for options in ({"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "firm"}):
        assert fr.ols("y ~ treated", panel, **options).bse.notna().all()


@pytest.mark.parametrize(("kind", "weights"), [("cluster", None), ("CR2", "w"), ("CR3", "w")])
def test_on_dask_and_stored(panel, kind, weights):
    panel["alone"] = panel.firm == 3
    with pytest.warns(fr.FormularegWarning, match="NaN for alone"):
        model, on_dask = [
            fr.ols(f"{FORMULA} + alone", data, cov_type=kind, groups="firm", weights=weights)
            for data in (panel, dd.from_pandas(panel, npartitions=3))
        ]
    assert_allclose(on_dask.bootstrap_test("x"), model.bootstrap_test("x"), rtol=1e-6)
    for stored in pickle.loads(pickle.dumps([model, on_dask])):
        assert_allclose(stored.tidy().dropna(), model.tidy().dropna(), rtol=1e-8)
        assert stored.f_test("x, treated").df == pytest.approx(model.f_test("x, treated").df)


def test_groups_have_the_df_of_their_own_fits(panel):
    fits = fr.ols_by("y ~ x", panel, by=panel.year % 2, cov_type="CR2", groups="firm")
    assert_allclose(fits.tidy().loc[1], fits[1].tidy())
    assert_allclose(fits.pvalues.loc[1], fits[1].pvalues)


COUNTED = [
    *({"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")),
    *({"cov_type": kind, "groups": "firm"} for kind in ("cluster", "CR1", "CR2", "CR3")),
    {"cov_type": "CR2", "groups": "firm", "absorb": ["firm", "year"]},
    {"cov_type": "cluster", "groups": ["firm", "year"]},
    {"cov_type": "DK", "time": "year"},
]


@pytest.mark.filterwarnings("ignore:The two-way covariance")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("options", COUNTED)
def test_counts_give_what_the_expanded_rows_do(panel, options, weights):
    panel["n"] = panel.index % 4
    counted = fr.ols(FORMULA, panel, counts="n", weights=weights, **options)
    expanded = fr.ols(FORMULA, panel.loc[panel.index.repeat(panel.n)], weights=weights, **options)
    assert_allclose(counted.tidy(), expanded.tidy(), rtol=1e-8)
