"""Dask data give the results of the same rows in memory, then and later, or are refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import formulareg as fr


def from_parts(*parts):
    meta = dd.utils.clear_known_categories(parts[0].iloc[:0])
    return dd.from_map(parts.__getitem__, range(len(parts)), meta=meta)


@pytest.mark.parametrize(
    "dtype",
    ["category", pd.CategoricalDtype(list("qrp")), pd.CategoricalDtype(list("qrp"), ordered=True)],
)
def test_categories_are_those_in_memory(small, dtype):
    small = small[::-1]
    lazy = from_parts(*(small[i : i + 3].astype({"a": dtype}) for i in range(0, 12, 3)))
    whole = small.astype({"a": dtype})
    for formula in ["y ~ a"] + ["y ~ I(a > 'q')"] * bool(whole.a.cat.ordered):
        assert_frame_equal(fr.ols(formula, lazy).tidy(), fr.ols(formula, whole).tidy())


def test_orders_that_differ_are_refused(small):
    low, high = (pd.CategoricalDtype(list(levels), ordered=True) for levels in ("qp", "rq"))
    lazy = from_parts(small[:6].astype({"a": low}), small[6:].astype({"a": high}))
    with pytest.raises(fr.DataError, match="order different categories"):
        fr.ols("y ~ a", lazy)


@pytest.mark.parametrize("divisions", [True, False])
def test_weights_must_be_of_the_same_rows(small, divisions):
    lazy = dd.from_pandas(small, npartitions=2)
    lazy = lazy if divisions else lazy.clear_divisions()
    for frame, weights in [
        (lazy, lazy.w[lazy.x != 3]),
        (lazy[lazy.x != 3].reset_index(drop=True), lazy.w),
        (lazy, lazy.w.loc[:7] if divisions else lazy.w[lazy.x < 7]),
    ]:
        with pytest.raises(fr.DataError, match="same Dask frame"):
            fr.ols("y ~ x", frame, weights=weights)


def test_weights_are_paired_by_a_sorted_index(small):
    lazy, expected = dd.from_pandas(small, npartitions=2), fr.ols("y ~ x", small[3:], weights="w")
    for weights in (lazy.w, dd.from_pandas(small.w, npartitions=3)):
        for frame in (lazy[lazy.x > 3], lazy.loc[3:]):
            assert_allclose(fr.ols("y ~ x", frame, weights=weights).params, expected.params)


def test_weights_from_an_earlier_fit_that_dropped_rows(small):
    small = small.assign(z=small.z.mask(small.x == 2))
    fits = [
        fr.ols("y ~ z", data, weights=fr.ols("y ~ z", data).fittedvalues ** -2)
        for data in (small, dd.from_pandas(small, npartitions=2).clear_divisions())
    ]
    assert_allclose(fits[0].params, fits[1].params)


def test_a_file_without_the_column(small, tmp_path):
    small.to_csv(tmp_path / "1.csv")
    small.drop(columns="x").to_csv(tmp_path / "2.csv")
    with pytest.raises(fr.DataError, match="lacks a column"):
        fr.ols("y ~ x", dd.read_csv(f"{tmp_path}/*.csv"))


@pytest.mark.parametrize("column", ["y", "x", "a", "w"])
def test_rewritten_files_are_refused(small, column, tmp_path):
    small.to_csv(path := tmp_path / "data.csv")
    model = fr.ols("y ~ x + a", dd.read_csv(path, blocksize=None), weights="w")
    before, residuals = model.tidy(), model.resid
    assert_allclose(residuals.compute(), fr.ols("y ~ x + a", small, weights="w").resid)
    small.assign(**{column: np.roll(small[column], 1)}).to_csv(path)
    for later in (residuals.compute, lambda: model.fit(cov_type="HC1")):
        with pytest.raises(fr.DataError, match="no longer have the rows"):
            later()
    assert_frame_equal(model.tidy(), before)


def test_index_levels_and_crossed_clusters(small):
    lazy = dd.from_pandas(small.set_index("x"), npartitions=3)
    ours, expected = (fr.ols("y ~ x", d, cov_type="cluster", groups="a:b") for d in (lazy, small))
    assert_frame_equal(ours.tidy(), expected.tidy())


def test_labels_that_are_text_in_one_partition_only(small):
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = from_parts(
            small.astype({"g": object}), small.astype({"g": str}).astype({"g": object})
        )
    with pytest.raises(fr.DataError, match="both as text and not"):
        fr.ols("y ~ C(g)", lazy)
    with pytest.raises(fr.DataError, match="both as text and not"):
        fr.ols("y ~ x", lazy, cov_type="CR1", groups="g")
    with pytest.raises(fr.DataError, match="both as text and not"):
        fr.chisq_independence(lazy.g, lazy.a)
