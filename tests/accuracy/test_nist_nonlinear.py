"""NIST's 27 nonlinear problems: from both of its starts, and from none."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr
from tests.accuracy import nist

FOLDER = Path(f"{nist.FOLDER}-nonlinear")
CERTIFIED = json.loads((FOLDER / "certified.json").read_text()) if FOLDER.is_dir() else {}
pytestmark = pytest.mark.skipif(
    not CERTIFIED, reason="NIST's nonlinear data sets are not beside the checkout"
)
each_set = pytest.mark.parametrize("name", CERTIFIED or ["absent"])


@each_set
@pytest.mark.parametrize("start", ["far", "near"])
def test_nine_digits_from_each_start(name, start):
    case = CERTIFIED[name]
    model = fr.nls(case["formula"], pd.read_csv(FOLDER / f"{name}.csv"), start=case[start])
    assert not model.summary().notes  # so the start itself led there
    assert_allclose(model.params[list(case["params"])], list(case["params"].values()), 1e-9)
    if name != "Lanczos1":  # its residuals are smaller than the rounding of its data
        assert_allclose(model.bse[list(case["bse"])], list(case["bse"].values()), 1e-9)


@each_set
def test_the_minimum_is_found_with_no_start(name):
    case = CERTIFIED[name]
    model = fr.nls(case["formula"], pd.read_csv(FOLDER / f"{name}.csv"))
    assert model.ssr == pytest.approx(case["ssr"], rel=1e-8, abs=1e-24)
