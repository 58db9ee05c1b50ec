"""Stored models give the numbers that they gave in the release that stored them."""

import json
import lzma
import pickle
from functools import cache

import numpy as np
import pytest

from tests.storage.stored import catalogue

RECORDED = {
    path.stem: json.loads(path.read_text()) for path in sorted(catalogue.HERE.glob("*.json"))
}
WITH_LEVERAGE_1 = ("empty cells", "leverage 1")
frames, data = cache(catalogue.frames), cache(catalogue.data)


@cache
def stored(file):
    return pickle.loads(lzma.decompress((catalogue.HERE / f"{file}.pickle.xz").read_bytes()))


@pytest.mark.parametrize(("file", "name"), [(f, name) for f in RECORDED for name in RECORDED[f]])
@pytest.mark.parametrize("stored_again", [False, True])
def test_a_stored_model_gives_its_recorded_numbers(file, name, stored_again):
    model = pickle.loads(stored(file)[name])
    if stored_again:
        model = pickle.loads(pickle.dumps(model))
    assert "tidy" in RECORDED[file][name]
    for question, recorded in RECORDED[file][name].items():
        if question == "new covariance" and name in WITH_LEVERAGE_1:
            # This is no stored number, and HC1 is now NaN for what rests on a single row.
            ((column, numbers),) = recorded["columns"].items()
            on_one_row = [row.startswith(("Intercept", "lone")) for row in recorded["rows"]]
            recorded = recorded | {"columns": {column: np.where(on_one_row, np.nan, numbers)}}
        answer = catalogue.ask(question, model, frames().get(name, data()))
        assert answer["rows"] == recorded["rows"], question
        columns = recorded["columns"]
        if question == "slopes" and np.abs(columns["estimate"]).max() < 1e-12:
            # This slope is exactly 0, so its test and interval are rounding error alone.
            columns = {"estimate": columns["estimate"]}
        for column, numbers in columns.items():
            # SciPy 1.12 gives the quantiles of t to only eight digits.
            is_limit = column in ("lower", "upper")
            slack = 1e-7 * np.nanmax(np.abs([0, *numbers])) if is_limit else 1e-12
            np.testing.assert_allclose(
                answer["columns"][column], numbers, 1e-9, slack, err_msg=f"{question}: {column}"
            )
