from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import formulareg as fr
from formulareg.counts.contingency.plot import plot_table
from formulareg.counts.goodness_of_fit.plot import plot_observed_expected


def texts(labels):
    return [label.get_text() for label in labels]


def test_each_tile_sits_under_its_heading_and_shows_its_counts():
    birds = fr.datasets.load("penguins")
    ax = fr.chisq_independence(birds.species, birds.island).plot()
    ax.figure.canvas.draw()
    columns = dict(zip(ax.get_xticks(), texts(ax.get_xticklabels()), strict=True))
    rows = dict(zip(ax.get_yticks(), texts(ax.get_yticklabels()), strict=True))
    wanted = pd.crosstab(birds.species, birds.island)
    for count in ax.texts[::2]:
        x, y = count.get_position()
        assert count.get_text() == str(wanted.loc[rows[y], columns[x]])
    assert texts(ax.texts[6:8]) == ["0", f"expected {68 * 168 / 344:.1f}"]
    assert len(ax.texts) == 18
    colors = ax.collections[0].get_facecolors()
    assert list(colors[:, 2] > colors[:, 0]) == [0, 0, 1, 0, 1, 0, 1, 0, 0]


def test_rare_categories_keep_their_labels_as_typed():
    labels = ["<b>R&D</b>", "50%_$a^{$", "a | b", "$x$"]
    counts = pd.DataFrame(np.diag([900, 1, 1, 1]), labels, labels).rename_axis("$a^{$")
    ax = plot_table(counts, counts, counts)
    ax.figure.canvas.draw()
    assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels()) == labels
    assert ax.get_ylabel() == "$a^{$"


def test_bars_are_observed_and_points_expected():
    bins = pd.MultiIndex.from_arrays([["a", "b"], pd.interval_range(0, 2)], names=["g", "x"])
    _, given = pyplot.subplots()
    ax = plot_observed_expected(pd.Series([3, 7], bins), pd.Series([4.5, 5.5], bins), given)
    assert ax is given
    assert [bar.get_height() for bar in ax.patches] == [3, 7]
    assert list(ax.lines[0].get_ydata()) == [4.5, 5.5]
    assert texts(ax.get_xticklabels()) == ["a, (0, 1]", "b, (1, 2]"]
    assert ax.get_xlabel() == "g, x"


@pytest.mark.parametrize("size", [12, 60, 400])
@pytest.mark.parametrize("kind", ["bins", "table"])
def test_labels_never_overlap(kind, size):
    counts = pd.Series(np.arange(size) + 1, [f"category {k}" for k in range(size)])
    if kind == "bins":
        ax = plot_observed_expected(counts, counts)
    else:
        table = pd.DataFrame(np.outer(counts, counts[:40]), counts.index, counts.index[:40])
        ax = plot_table(table, table, table * 0)
    ax.figure.canvas.draw()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) > 4
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))
