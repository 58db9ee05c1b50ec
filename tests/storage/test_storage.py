import copy
import enum
import gc
import inspect
import pickle
import pickletools
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import formulareg as fr
from formulareg.storage.schema import RECORDS
from tests.storage.stored import example


@pytest.mark.parametrize("path", sorted(example.HERE.glob("*.pickle")), ids=lambda path: path.stem)
def test_every_released_format_opens_whole(path):
    *stored, stored_groups = pickle.loads(path.read_bytes())
    *fresh, fresh_groups = example.models()
    new, close = example.data().iloc[::-3], {"rtol": 1e-9, "check_index_type": False}
    for old, model in zip([*stored, stored_groups["u"]], [*fresh, fresh_groups["u"]], strict=True):
        assert_frame_equal(old.tidy(), model.tidy(), **close)
        assert_series_equal(old.predict(new), model.predict(new), **close)
        assert_series_equal(old.resid, model.resid, **close)
        assert_frame_equal(old.without(["row 1"]).tidy(), model.without(["row 1"]).tidy(), **close)
        assert str(old.summary()) == str(model.summary())
    assert_frame_equal(stored_groups.params, fresh_groups.params, **close)


def test_the_state_is_plain_data():
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(example.models(), protocol=2))]
    imports = {
        w for w in words if isinstance(w, str) and w.startswith(("formulareg", "numpy", "pandas."))
    }
    assert imports == {"formulareg.model LinearModel", "formulareg.grouped GroupedModels"}


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def test_what_a_newer_release_stored_is_refused(small):
    state = fr.ols("y ~ x", small).__getstate__()
    kind, keys = state["fit"]
    assert (state["format"], kind) == (2, "least squares")
    for change in ({"format": 99}, {"fit": ("lasso", keys)}, {"fit": (kind, {**keys, "new": 1})}):
        with pytest.raises(fr.FormularegError, match="newer release.*Upgrade"):
            fr.LinearModel.__new__(fr.LinearModel).__setstate__(state | change)


@pytest.mark.parametrize("tag", RECORDS)
def test_the_schema_leaves_out_no_attribute(tag):
    kind, attributes = RECORDS[tag]
    never_stored = {"source"} if tag == "rows" else set()
    assert set(attributes.values()) == set(inspect.signature(kind).parameters) - never_stored


def test_pickle_and_joblib_in_a_new_process(tmp_path):
    model, frame = example.models()[0], example.data()
    (tmp_path / "model.pickle").write_bytes(pickle.dumps((model, frame)))
    joblib.dump(model, tmp_path / "model.joblib")
    script = (
        "import copy, joblib, pandas as pd, sys\n"
        "model, frame = pd.read_pickle(sys.argv[1] + '/model.pickle')\n"
        "models = model, copy.deepcopy(model), joblib.load(sys.argv[1] + '/model.joblib')\n"
        "pd.to_pickle([m.predict(frame) for m in models], sys.argv[1] + '/out')\n"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    for predicted in pd.read_pickle(tmp_path / "out"):
        assert_series_equal(predicted, model.predict(frame), check_exact=True)


def test_unused_columns_and_the_frame_are_not_held(small):
    frame = small.assign(private="not for sharing", number=123456.789)
    model, alive = fr.ols("y ~ x + a + frame.z", frame), weakref.ref(frame)
    stored = pickle.dumps(model)
    for secret in (b"private", b"not for sharing", np.float64(123456.789).tobytes()):
        assert secret not in stored
    del frame
    locals()  # on Python 3.11, refreshes the copy of the variables that the formula looked in
    gc.collect()
    assert alive() is None


def test_each_column_is_stored_once():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 3)), columns=list("xyz"))
    assert len(pickle.dumps(fr.ols("y ~ x + z", frame))) < 1.05 * frame.to_numpy().nbytes


def test_a_function_that_cannot_be_stored_is_asked_for(small):
    def fit():
        def bent(x):
            return np.maximum(x - 6, 0)

        return fr.ols("y ~ x + bent(x)", small)

    model = fit()
    loaded = pickle.loads(pickle.dumps(model))
    assert_frame_equal(loaded.tidy(), model.tidy())
    assert_series_equal(copy.deepcopy(model).predict(small), model.predict(small))
    with pytest.raises(fr.FormulaError, match="'bent'.*Define it again"):
        loaded.predict(small)

    def bent(x):
        return np.maximum(x - 6, 0)

    assert_series_equal(loaded.predict(small), model.predict(small))


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=12, tz="America/New_York", name="t")[[*range(11), 0]],
        pd.period_range("2020", periods=12, freq="M"),
        pd.MultiIndex.from_product([["u", "v"], range(6)], names=["k", None]),
        pd.interval_range(0, 12),
        pd.CategoricalIndex(list("aabbccddeeff")),
        pd.Index([1, "one", 2.5] * 4),
        pd.Index(range(12), dtype="Int64"),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_index_survives(small, index):
    loaded = pickle.loads(pickle.dumps(fr.ols("y ~ x", small.set_axis(index))))
    pd.testing.assert_index_equal(loaded.resid.index, index)


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: fr.ols("y ~ x + who", rows),
        lambda rows: fr.ols("y ~ x + I(who == 'person 001')", rows),
        lambda rows: fr.ols("y ~ x", rows, cov_type="cluster", groups="who"),
        lambda rows: fr.ols("y ~ x", rows, absorb="who"),
        lambda rows: fr.ols("y ~ x", rows.set_index("who")),
        lambda rows: fr.ols("y ~ x", rows.set_index(["who", "name"])),
        lambda rows: fr.ols_by("y ~ x", rows, by="who"),
    ],
)
def test_labels_of_the_parent_frame_are_not_stored(fit):
    names = [f"person {k // 4:03}" for k in range(2000)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y"])
    frame = frame.assign(who=pd.Categorical(names), name=names)
    model = fit(frame[:100])
    assert b"person 024" in pickle.dumps(model)
    assert b"person 025" not in pickle.dumps(model)
    assert str(reloaded(model).summary()) == str(model.summary())
    if isinstance(model, fr.Model):
        assert_series_equal(reloaded(model).predict(frame[3:9]), model.predict(frame[3:9]))


def test_a_slice_of_a_multiindex_is_stored_without_the_other_labels(small):
    index = pd.MultiIndex.from_product([["kept", "private"], range(12)])[:12]
    assert b"private" not in pickle.dumps(fr.ols("y ~ x", small.set_axis(index)))


@pytest.mark.parametrize(("term", "ordered"), [("g.cat.codes", False), ("I(g > 'b')", True)])
def test_categories_on_which_a_term_depends_are_kept(small, term, ordered):
    frame = small.assign(g=pd.Categorical(list("acd") * 4, list("abcd"), ordered))
    model, new = fr.ols(f"y ~ {term}", frame), {"g": list("abcd")}
    assert_series_equal(reloaded(model).predict(new), model.predict(new))


@pytest.mark.parametrize("pickles", [True, False])
def test_levels_whose_class_is_gone_stay_distinct(small, monkeypatch, pickles):
    colour = enum.Enum("Colour", "RED GREEN BLUE", module=__name__)
    model = fr.ols("y ~ x + g", small.assign(g=list(colour) * 4))
    with monkeypatch.context() as patch:
        if pickles:
            patch.setitem(globals(), "Colour", colour)
        stored = pickle.dumps(model)
    for loaded in (pickle.loads(stored), reloaded(pickle.loads(stored))):
        means, expected = loaded.emmeans("g"), model.emmeans("g")
        assert list(map(str, means.index)) == list(map(str, expected.index))
        np.testing.assert_array_equal(means, expected)


@pytest.mark.parametrize("term", ["I(x * settings.rate)", "I(steps['bend'](x))"])
def test_any_variable_that_cannot_be_stored_is_asked_for(small, term):
    def variables():
        holder = threading.local()
        holder.rate = 2.0
        return holder, {"bend": lambda x: np.maximum(x - 6, 0)}

    def fit():
        settings, steps = variables()  # noqa: RUF059 (the formula reads them)
        return fr.ols(f"y ~ {term}", small)

    model = fit()
    loaded = reloaded(model)
    with pytest.raises(fr.FormulaError, match="Define it again"):
        loaded.predict(small)
    settings, steps = variables()  # noqa: RUF059 (the formula reads them)
    assert_series_equal(loaded.predict(small), model.predict(small))


def test_format_1_expressions_predict_as_they_did():
    stored = pickle.loads((Path(__file__).parent / "stored" / "expressions-1.pkl").read_bytes())
    assert len(stored) == 3
    for model, new, expected in stored.values():
        for opened in (model, pickle.loads(pickle.dumps(model))):
            np.testing.assert_allclose(opened.predict(new), expected, rtol=1e-12)
