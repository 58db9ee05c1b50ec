from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from formulareg.counts.contingency.mosaic import plot_mosaic
from formulareg.counts.goodness_of_fit.plot import plot_observed_expected


def texts(labels):
    return [label.get_text() for label in labels]


def test_tile_areas_follow_the_counts_and_colours_the_residuals():
    counts = pd.DataFrame([[20, 10, 0], [11, 19, 40]])
    ax = plot_mosaic(counts, pd.DataFrame([[5, 1, -5], [-3, 1.5, 3]]))
    ax.figure.canvas.draw()
    tiles = ax.collections[0]
    areas = np.array([np.ptp(path.vertices, axis=0).prod() for path in tiles.get_paths()])
    np.testing.assert_allclose(areas / areas.sum(), [0.2, 0.1, 0, 0.11, 0.19, 0.4])
    colors = tiles.get_facecolors()
    assert list(colors[:, 2] > colors[:, 0]) == [True, True, False, False, True, True]
    assert len(np.unique(colors, axis=0)) == 5
    assert texts(ax.texts) == ["20", "10", "11", "19", "40"]


def test_rare_categories_keep_their_labels_as_typed():
    labels = ["<b>R&D</b>", "50%_$a^{$", "a | b", "$x$"]
    counts = pd.DataFrame(np.diag([900, 1, 1, 1]), labels, labels).rename_axis("$a^{$")
    ax = plot_mosaic(counts, counts)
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
@pytest.mark.parametrize("kind", ["bins", "mosaic"])
def test_labels_never_overlap(kind, size):
    counts = pd.Series(np.arange(size) + 1, [f"category {k}" for k in range(size)])
    if kind == "bins":
        ax = plot_observed_expected(counts, counts)
    else:
        table = pd.DataFrame(np.outer(counts, counts[:40]), counts.index, counts.index[:40])
        ax = plot_mosaic(table, table * 0)
    ax.figure.canvas.draw()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) > 4
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))
