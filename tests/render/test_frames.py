import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from formulareg.render import result_frame


@pytest.fixture
def frame():
    columns = {
        "estimate": [0.000012345678, 250.0],
        "df": [19.0, np.nan],
        "pvalue": [4.838356e-07, np.nan],
        "lower": [-1.0, 2.0],
    }
    plain = pd.DataFrame(columns, index=["<b>a</b>", "b"])
    return result_frame(plain, "Effects", notes=["Averaged over sex."], alpha=0.1)


def test_it_shows_a_title_significant_digits_blanks_and_notes(frame):
    lines = repr(frame).splitlines()
    assert lines[0] == "Effects"
    assert lines[2].split() == ["estimate", "df", "p", "lower", "90%"]
    assert lines[4].split() == ["<b>a</b>", "1.235e-05", "19", "4.84e-07", "-1.000"]
    assert lines[5].split() == ["b", "250.0", "2.000"]
    assert lines[-1] == "Note: Averaged over sex."
    assert "&lt;b&gt;a" in frame._repr_html_()


@pytest.mark.parametrize(
    "derive",
    [
        lambda f: f.round(2),
        lambda f: f.copy(),
        lambda f: f.iloc[:1],
        lambda f: f[["estimate"]],
        lambda f: f.T,
        lambda f: f * 100,
        np.abs,
        lambda f: f.reset_index(),
        lambda f: f.assign(k=1),
        lambda f: pd.concat([f, f]),
        lambda f: f.join(f.add_suffix("2")),
        copy.deepcopy,
    ],
)
def test_a_derived_frame_is_plain(frame, derive):
    derived = derive(frame)
    assert type(derived) is pd.DataFrame
    assert not hasattr(derived, "notes")
    assert not derived.attrs


def test_an_edit_in_place_removes_the_notes(frame):
    frame.iloc[0, 0] = 5.0
    assert frame.notes == []
    assert repr(frame) == repr(pd.DataFrame(frame))
    assert "5.000" in frame.to_text()


def test_it_pickles_with_its_notes(frame):
    assert repr(pickle.loads(pickle.dumps(frame))) == repr(frame)


def test_the_options_of_pandas_still_work(frame):
    assert frame.to_html(na_rep="?") == pd.DataFrame(frame).to_html(na_rep="?")
    assert frame.to_markdown(floatfmt=".1f") == pd.DataFrame(frame).to_markdown(floatfmt=".1f")
    assert frame.to_markdown() == frame.summary().to_markdown()
