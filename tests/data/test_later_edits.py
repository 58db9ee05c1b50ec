"""Nothing that the user does after a fit changes what it returns; otherwise it is refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.data import dataset
from formulareg.data.variable import LONG


def arrays(n, dtype="float64"):
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(1, 90, n).astype(dtype) for name in "xyw"}
    return {**columns, "g": np.arange(n) % 60}


CONTAINERS = [
    dict,
    lambda columns: pd.DataFrame(columns, copy=False),
    lambda columns: pd.DataFrame(columns, copy=False).set_index("x"),
    pl.DataFrame,
    pa.table,
]
EDITS = [
    lambda column: column.__setitem__(len(column) // 2, 99),
    lambda column: column.__setitem__(-1, 99),
    lambda column: np.random.default_rng(0).shuffle(column),
    lambda column: column.__setitem__([5, 6], column[[6, 5]]),
    lambda column: np.negative(column, out=column),
]
LATER = [
    lambda model: model.resid,
    lambda model: model.fit(cov_type="HC3").bse,
    lambda model: model.without(model.resid.index[1]).params,
    lambda model: model.influence().cooks_d,
    lambda model: model.design_matrix(),
    lambda model: model.slopes("x").estimate,
    lambda model: pickle.loads(pickle.dumps(model)).fittedvalues,
]


@settings(max_examples=80)
@given(
    st.sampled_from([120, LONG]),
    st.sampled_from(["float64", "float32", "int64", "int8"]),
    st.sampled_from(CONTAINERS),
    st.sampled_from("xyw"),
    st.sampled_from(EDITS),
    st.sampled_from(LATER),
    st.booleans(),
)
def test_writing_to_the_arrays(n, dtype, container, name, edit, later, has_gap):
    def fitted():
        columns = arrays(n, dtype)
        columns["x"][0] = np.nan if has_gap and "float" in dtype else 1
        return columns, fr.ols("y ~ x", container(columns), weights="w", cov_type="HC1")

    (columns, model), expected = fitted(), later(fitted()[1])
    params = model.params
    edit(columns[name])
    assert model.params.equals(params)
    try:
        found = later(model)
    except fr.DataError as error:
        found = str(error)
    if isinstance(found, str):
        assert (n, f"holds {name} has been changed" in found) == (LONG, True)
    else:
        assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("n", [120, LONG])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_editing_the_frame_changes_and_refuses_nothing(n, library):
    def results(model, by_group):
        clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "g"})
        return [*model.fit(cov_type="HC3").bse, *clustered.bse, *by_group[True].params]

    def fits(frame):
        return fr.ols("y ~ x", frame).without([0]), fr.ols_by("y ~ x", frame, by=frame["w"] > 9)

    frame = library(arrays(n))
    models = fits(frame)
    for name in "xyg":
        (frame.loc if library is pd.DataFrame else frame)[[3, 4, 5], name] = 100
    assert_allclose(results(*models), results(*fits(library(arrays(n)))), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["category", "Int64", "string", object])
def test_writing_to_a_columns_values(small, dtype):
    frame = small.astype({"g": dtype, "w": dtype})
    model = fr.ols("y ~ x", frame, absorb="w")
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": small.g}).bse
    for name in "gw":
        frame[name].array[:4] = frame[name].iloc[-1]
    assert_allclose(model.fit(cov_type="cluster", cov_kwds={"groups": "g"}).bse, expected)


def test_a_column_that_could_not_be_kept_is_asked_for(monkeypatch):
    monkeypatch.setattr(dataset, "_MOST_VALUES", 100)
    model = fr.ols("y ~ x", columns := arrays(120))
    with pytest.raises(fr.DataError, match=r"did not keep the column 'g'.*data\['g'\]"):
        model.fit(cov_type="cluster", cov_kwds={"groups": "g"})
    assert model.fit(cov_type="cluster", cov_kwds={"groups": columns["g"]}).nobs == 120


@pytest.mark.parametrize("options", [{}, {"cov_kwds": {"groups": np.arange(120) % 7}}])
def test_rows_without_a_cluster_stay_out(options):
    frame = pd.DataFrame(arrays(120)).assign(g=lambda d: d.g.mask(d.index >= 110))
    model = fr.ols("y ~ x", frame, cov_type="cluster", groups="g")
    again = model.fit(cov_type="cluster" if options else "HC1", **options).without(0)
    assert (again.nobs, again.n_dropped) == (109, 10)


def test_a_refit_can_name_clusters():
    frame, options = pd.DataFrame(arrays(120)), {"cov_type": "cluster"}
    frame["half"] = frame.index % 2
    for model, rows in [
        (fr.ols("y ~ x", frame).without(0), frame[1:]),
        (fr.ols_by("y ~ x", frame, by="half")[1], frame[1::2]),
    ]:
        expected = fr.ols("y ~ x", rows, groups="g", **options)
        assert_allclose(model.fit(cov_kwds={"groups": "g"}, **options).bse, expected.bse)
