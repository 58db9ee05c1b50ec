import os
import pickle
import warnings
from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import formulareg as fr


def make_frame(n=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.normal(1e4, 5, n)), "z": rng.uniform(1, 9, n)})
    frame["a"], frame["w"] = rng.choice(list("qrstu"), n), rng.uniform(0.5, 2, n)
    frame.loc[n - 9 :, "a"] = "p"  # the baseline occurs only at the end
    frame["g"], frame["h"] = rng.integers(0, 40, n), rng.integers(0, 30, n)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D")
    frame["y"] = frame.x + frame.z + rng.normal(size=n)
    frame.loc[::17, "z"] = np.nan
    frame.loc[100:109, "y"] = np.nan
    return frame


FRAME = make_frame()
CUTS = [0, 0, 1, 100, 110, 110, 111, 113, 300, 450, 590, 600]


def partitioned(frame=FRAME, on_read=lambda i: None):
    def part(i):
        on_read(i)
        return frame.iloc[CUTS[i] : CUTS[i + 1]]

    return dd.from_map(part, range(len(CUTS) - 1), meta=frame.iloc[:0])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + log(z)",
        "y ~ a * x + C(g, Sum)",
        "y ~ 0 + x + z",
        "y ~ x + I(x**2) + I(x**3)",
        "center(y) ~ standardize(z) + poly(x, 3) * a",
        "y ~ poly(center(z), 2) + I(center(x) > 0)",
        "y ~ bs(z, knots=[3, 5], lower_bound=1, upper_bound=9) + day",
        "y ~ z.fillna(0) + day.dt.month + pd.cut(w, [0, 1, 3])",
    ],
)
def test_equals_the_fit_in_memory(formula):
    ours, expected = fr.ols(formula, partitioned()), fr.ols(formula, FRAME)
    assert_frame_equal(ours.tidy(), expected.tidy(), rtol=1e-9, atol=1e-12)
    assert (ours.nobs, ours.n_dropped) == (expected.nobs, expected.n_dropped)
    assert_allclose([ours.rsquared, ours.aic], [expected.rsquared, expected.aic], rtol=1e-9)
    assert_series_equal(ours.predict(FRAME), expected.predict(FRAME), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cov_type": "HC3", "weights": "w"},
        {"cov_type": "cluster", "groups": "g", "weights": "w"},
        {"cov_type": "cluster", "groups": ["g", "h"]},
    ],
    ids=str,
)
def test_covariances_and_inference(options):
    ours, expected = (fr.ols("y ~ a + x + z", data, **options) for data in (partitioned(), FRAME))
    for call in ("tidy()", "anova()", "vif()", "emmeans('a')", "t_test('x = z')"):
        assert_frame_equal(eval(f"ours.{call}"), eval(f"expected.{call}"), rtol=1e-9, atol=1e-100)
    assert str(ours.summary()) == str(expected.summary())
    assert ours.llf == pytest.approx(expected.llf, rel=1e-9)


def test_options_as_dask_series_and_after_the_fit():
    frame = partitioned()
    ours = fr.ols("y ~ w", frame, weights=1 / frame.w)
    ours = ours.fit(cov_type="cluster", cov_kwds={"groups": frame.g})
    expected = fr.ols("y ~ w", FRAME, weights=1 / FRAME.w, cov_type="cluster", groups="g")
    assert_frame_equal(ours.tidy(), expected.tidy(), rtol=1e-9)


def test_values_by_row_are_lazy():
    reads = []
    frame = partitioned(on_read=reads.append)
    with dask.config.set(scheduler="sync"):
        ours, expected = fr.ols("y ~ a + z", frame), fr.ols("y ~ a + z", FRAME)
        reads.clear()
        lazy = ours.resid, ours.fittedvalues, ours.predict(frame), expected.predict(frame)
    assert not reads
    known = expected.resid, expected.fittedvalues, *[expected.predict(FRAME)] * 2
    for series, values in zip(lazy, known, strict=True):
        assert isinstance(series, dd.Series)
        assert_series_equal(series.compute(), values, rtol=1e-9)


READS = Counter()


def count_read(i):
    READS[i] += 1


@pytest.mark.parametrize(
    ("formula", "options", "passes"),
    [
        ("y ~ x + log(z)", {"weights": "w"}, 1),
        ("y ~ x + a", {}, 2),
        ("y ~ poly(x, 2) + center(z) + a", {}, 2),
        ("y ~ x + I(x**2)", {}, 2),
        ("y ~ x + z", {"cov_type": "HC3"}, 2),
    ],
)
def test_number_of_passes(formula, options, passes):
    READS.clear()
    fr.ols(formula, partitioned(on_read=count_read), **options)
    assert set(READS.values()) == {passes}


def test_only_the_columns_used_are_read(tmp_path):
    asked = []

    def part(i, columns=None):
        asked.append(columns)
        return FRAME.iloc[i * 300 : (i + 1) * 300][columns or list(FRAME)]

    fr.ols("y ~ x", dd.from_map(part, [0, 1], meta=FRAME.iloc[:0]), weights="w")
    assert [sorted(columns) for columns in asked] == [["w", "x", "y"]] * 2


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_and_unknown_categories(kind, tmp_path):
    getattr(dd.from_pandas(FRAME, 5), f"to_{kind}")(tmp_path / "data")
    frame = getattr(dd, f"read_{kind}")(f"{tmp_path}/data/*")
    frame["a"] = frame["a"].astype("category")
    ours, expected = fr.ols("y ~ x + a", frame), fr.ols("y ~ x + a", FRAME)
    assert_frame_equal(ours.tidy(), expected.tidy(), rtol=1e-9)


def test_ordered_categories_keep_their_order():
    frame = FRAME.assign(a=pd.Categorical(FRAME.a, list("utsrqp"), ordered=True))
    ours, expected = fr.ols("y ~ a", partitioned(frame)), fr.ols("y ~ a", frame)
    assert_frame_equal(ours.tidy(), expected.tidy(), rtol=1e-9)


def demeaned(values):
    return values - values.mean()


@pytest.mark.parametrize(
    "term",
    ["I(x - x.mean())", "x.shift()", "bs(x, 5)", "cr(x, 4)", "demeaned(x)", "pd.qcut(w, 2)"],
)
def test_what_would_differ_by_partition_is_refused(term):
    with pytest.raises(fr.FormulaError, match="one Dask partition to the next"):
        fr.ols(f"y ~ {term}", dd.from_pandas(FRAME, 4))


def test_what_needs_all_rows_is_refused_by_name():
    frame = partitioned()
    model = fr.ols("y ~ x", frame)
    for name, call in {
        "influence": model.influence,
        "design_matrix": model.design_matrix,
        "HAC": lambda: fr.ols("y ~ x", frame, cov_type="HAC"),
        "absorb": lambda: fr.ols("y ~ x", frame, absorb="g"),
        "ols_by": lambda: fr.ols_by("y ~ x", frame, by="g"),
    }.items():
        with pytest.raises(fr.FormularegError, match=f"{name}.*all rows in one place"):
            call()
    with pytest.raises(fr.DataError, match="Dask Series"):
        fr.ols("y ~ x", frame, weights=FRAME.w)
    with pytest.raises(fr.DataError, match="missing in 4"):
        fr.ols("y ~ z", frame, missing="raise")


def test_a_stored_model_predicts_without_its_data():
    model = fr.ols("y ~ center(x) + a", partitioned())
    loaded = pickle.loads(pickle.dumps(model))
    assert_series_equal(loaded.predict(FRAME), model.predict(FRAME))
    with pytest.raises(fr.FormularegError, match="does not keep"):
        loaded.resid  # noqa: B018


def test_progress_can_be_turned_on_and_off(capsys):
    fr.ols("y ~ x", partitioned(), progress=False)
    assert not capsys.readouterr().out
    fr.ols("y ~ x", partitioned(), progress=True)
    assert "100% Completed" in capsys.readouterr().out


def test_a_cluster_with_a_bad_value_and_a_dying_worker(tmp_path, capsys):
    def die_once(i):
        if i == 8 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    formula, options = (
        "y ~ poly(x, 2) + C(a, Sum) + bs(z, knots=[5], lower_bound=0, upper_bound=9)",
        {"cov_type": "cluster", "groups": "g"},
    )
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        calm = fr.ols(formula, partitioned(), progress=True, **options)
        assert "Completed" in capsys.readouterr().out
        with pytest.raises(fr.DataError, match=r"log\(w\).*index 400"):
            fr.ols("y ~ log(w)", partitioned(FRAME.assign(w=FRAME.w.mask(FRAME.index == 400, 0))))
        shaken = fr.ols(formula, partitioned(on_read=die_once), **options)
        assert len(calm.resid.compute()) == calm.nobs
    assert (tmp_path / "died").exists()
    assert_frame_equal(shaken.tidy(), calm.tidy(), check_exact=True)
    assert_frame_equal(calm.tidy(), fr.ols(formula, FRAME, **options).tidy(), rtol=1e-9)


@pytest.mark.parametrize("term", ["x:demeaned(part)", "pd.factorize(name)[0]"])
def test_a_column_that_is_constant_in_each_partition_hides_nothing(term):
    frame = FRAME.assign(part=FRAME.index // 150, name=np.repeat(list("abcd"), 150))
    with pytest.raises(fr.FormulaError, match="one Dask partition to the next"):
        fr.ols(f"y ~ {term}", dd.from_pandas(frame, 4))


def test_a_transform_that_leaves_rows_out_is_refused():
    with pytest.raises(fr.FormulaError, match="one Dask partition to the next"):
        fr.ols("y ~ center(w) + pd.cut(standardize(x), [-1, 0, 1])", partitioned())


def test_a_stray_value_late_in_a_file(tmp_path):
    (tmp_path / "late.csv").write_text("x,y\n" + "1,2\n3,5\n" * 5000 + "?,1\n")
    with pytest.raises(fr.DataError, match="changes type"):
        fr.ols("y ~ x", dd.read_csv(tmp_path / "late.csv", blocksize=10_000))


@pytest.mark.parametrize("groups", ["c", ["c", "d"]])
def test_many_levels_with_clusters_in_memory_and_over_partitions(groups):
    rng, n = np.random.default_rng(0), 12_000
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "y"])
    frame["a"] = [f"firm {k}" for k in rng.integers(0, 120, n)]
    frame["c"], frame["d"] = rng.integers(0, 900, (2, n))
    peer = smf.ols("y ~ x + a", frame).fit(cov_type="cluster", cov_kwds={"groups": frame[groups]})
    for data in (frame, dd.from_pandas(frame, npartitions=3)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The two-way covariance")
            model = fr.ols("y ~ x + a", data, cov_type="cluster", groups=groups)
        assert_allclose(model.bse, peer.bse, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_leverages_of_many_levels_in_memory_and_over_partitions(cov_type):
    rng, n = np.random.default_rng(0), 20_000
    frame = pd.DataFrame(
        {"x": rng.normal(size=n), "y": rng.normal(size=n), "w": rng.uniform(1, 9, n)}
    )
    frame["a"] = [f"firm {k}" for k in rng.integers(0, 40, n)]
    peer = smf.wls("y ~ x + a", frame, weights=frame.w).fit(cov_type=cov_type)
    frame.loc[n] = [0.3, 1.0, 2.0, "lone"]
    for data in (frame, dd.from_pandas(frame, npartitions=3)):
        with pytest.warns(fr.FormularegWarning, match=r"leverage 1 \(index 20000\)"):
            model = fr.ols("y ~ x + a", data, weights="w", cov_type=cov_type)
        assert np.isnan(model.bse["a[T.lone]"])
        assert_allclose(model.bse.drop("a[T.lone]"), peer.bse, rtol=1e-9)


def test_what_dask_would_pair_wrongly_or_read_again_is_refused():
    frame = dd.from_pandas(FRAME, npartitions=3).clear_divisions()
    mean = frame.x.mean()  # noqa: F841 (the formula reads it)
    with pytest.raises(fr.DataError, match="from the same Dask frame"):
        fr.ols("y ~ x", frame.repartition(npartitions=2), weights=frame.w)
    with pytest.raises(fr.DataError, match="weights= is on Dask"):
        fr.ols("y ~ x", FRAME, weights=frame.w)
    with pytest.raises(fr.DataError, match="cannot hold Dask columns"):
        fr.ols("y ~ x", {"y": frame.y, "x": frame.x})
    with pytest.raises(fr.FormulaError, match=r"'mean' is on Dask.*compute"):
        fr.ols("y ~ I(x - mean)", frame)
