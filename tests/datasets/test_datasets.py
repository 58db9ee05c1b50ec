import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import formulareg as fr

FOLDER = Path(__file__).parents[2] / "datasets"


def test_the_readme_lists_every_set_with_its_size():
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    listed = {name: int(rows) for name, rows in re.findall(r"\| `(\w+)` \| (\d+) \|", readme)}
    assert listed == {name: len(fr.datasets.load(name)) for name in fr.datasets.names()}
    assert len(listed) == 12


@pytest.mark.parametrize("name", ["galtn", "../datasets/galton", None, ["galton"]])
def test_an_unknown_name_is_refused_with_the_choices(name):
    with pytest.raises(fr.FormularegError, match="one of 'anscombe', 'bacteria', 'galton'"):
        fr.datasets.load(name)


def test_files_are_found_beside_the_module_as_in_a_wheel(tmp_path):
    shutil.copy(fr.datasets.__file__, tmp_path)
    shutil.copy(FOLDER / "stamps.csv", tmp_path)
    assert runpy.run_path(str(tmp_path / "__init__.py"))["names"]() == ["stamps"]


def test_heights_are_ordered():
    heights = fr.datasets.load("heights")
    table = pd.crosstab(heights.father, heights.child)
    assert heights.father.cat.ordered
    assert list(table.index) == list(table.columns) == ["short", "average", "tall"]
    assert table.to_numpy().tolist() == [[14, 11, 8], [11, 11, 9], [6, 10, 12]]


def test_bacteria_have_the_published_mean():
    bacteria = fr.datasets.load("bacteria")
    assert np.average(bacteria.clumps, weights=bacteria.squares) == pytest.approx(2.44)


def test_anscombes_four_sets_share_a_line():
    sets = fr.datasets.load("anscombe").groupby("dataset")
    lines = [np.polyfit(points.x, points.y, 1) for _, points in sets]
    np.testing.assert_allclose(lines, [[0.5, 3]] * 4, atol=0.005)


def test_hair_colours_have_the_published_totals():
    totals = fr.datasets.load("hair_eye").hair.value_counts().to_dict()
    assert totals == {"black": 108, "brown": 286, "red": 71, "blond": 127}


def test_only_penguins_have_missing_values():
    incomplete = {
        name: fr.datasets.load(name).isna().any(axis=1).sum() for name in fr.datasets.names()
    }
    assert {name: rows for name, rows in incomplete.items() if rows} == {"penguins": 11}


def test_grunfeld_is_a_balanced_panel():
    panel = fr.datasets.load("grunfeld")
    np.testing.assert_array_equal(pd.crosstab(panel.firm, panel.year), np.ones((11, 20)))
