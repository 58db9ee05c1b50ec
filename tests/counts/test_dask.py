"""Counts on Dask equal counts in memory, however the rows are partitioned."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def frame(rng):
    n = 60_000
    frame = pd.DataFrame(
        {
            "a": np.sort(rng.choice(["p", "q", "r"], n)),  # most partitions lack a level
            "b": rng.integers(0, 4, n),
            "x": rng.weibull(2, n) * 10,
            "k": rng.poisson(3, n),
        }
    )
    frame.loc[::97, ["a", "x"]] = np.nan
    return frame.assign(rounded=frame.x.round(1))


def spread(frame):
    """Eleven uneven partitions, two of them empty."""
    bounds = [0, 0, 10, 500, 500, *range(1000, 7000, 1000), len(frame)]
    parts = [frame.iloc[start:stop] for start, stop in pairwise(bounds)]
    return dd.from_map(lambda part: part, parts, meta=frame.iloc[:0])


def assert_same(lazy, eager):
    assert_allclose(lazy.observed, eager.observed)
    assert_allclose([lazy.statistic, lazy.pvalue], [eager.statistic, eager.pvalue], rtol=1e-7)
    assert lazy.notes == eager.notes


def test_two_columns(frame):
    lazy = spread(frame)
    assert_same(fr.chisq_independence(lazy.a, lazy.b), fr.chisq_independence(frame.a, frame.b))
    assert_same(fr.chisq_gof(lazy.a), fr.chisq_gof(frame.a))


@pytest.mark.parametrize(
    ("column", "name"), [("x", "weibull"), ("x", "normal"), ("rounded", "gamma"), ("k", "poisson")]
)
def test_a_sample(frame, column, name):
    lazy = fr.chisq_gof_sample(spread(frame)[column], name)
    assert_same(lazy, fr.chisq_gof_sample(frame[column], name))


def test_refusals(frame):
    lazy = spread(frame.assign(x=frame.x.mask(frame.index == 700, np.inf), id=frame.index))
    with pytest.raises(fr.DataError, match="infinite"):
        fr.chisq_gof_sample(lazy.x, "normal")
    with pytest.raises(fr.DataError, match="limit"):
        fr.chisq_independence(lazy.id, lazy.x)
    with pytest.raises(fr.DataError, match="cannot be mixed"):
        fr.chisq_independence(lazy.a, frame.b)
    with pytest.raises(fr.DataError, match="cannot be paired"):
        fr.chisq_independence(lazy.a, dd.from_pandas(frame, 2).b)
    with pytest.raises(fr.DataError, match="two columns"):
        fr.chisq_independence(lazy)


def test_named_columns_with_counts(frame):
    lazy, eager = (
        fr.cmh_test("a", "b", strata="k", data=x, counts="b") for x in (spread(frame), frame)
    )
    assert_same(lazy, eager)


def test_categories_that_each_partition_found_for_itself(frame):
    lazy = spread(frame).astype({"a": "category"})
    found = fr.chisq_independence("a", "b", data=lazy).observed
    wanted = fr.chisq_independence("a", "b", data=frame.astype({"a": "category"})).observed
    pd.testing.assert_index_equal(found.index, wanted.index, exact=False, check_categorical=False)
    assert isinstance(found.index, pd.CategoricalIndex)
