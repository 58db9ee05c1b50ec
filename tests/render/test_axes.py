import itertools
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb

from formulareg import FormularegError
from formulareg.counts.contingency.plot import plot_table
from formulareg.counts.goodness_of_fit.plot import plot_observed_expected
from formulareg.plots.scatter import scatter
from formulareg.render.axes import PALETTE, axes, new_figure, set_categories, set_labels
from formulareg.render.legend import add_legend


@pytest.mark.parametrize(
    ("plot", "counts"),
    [
        (lambda a, b: plot_table(a, b, b), pd.DataFrame([[1]])),
        (plot_observed_expected, pd.Series([1])),
    ],
)
def test_without_matplotlib_the_message_says_what_to_install(monkeypatch, plot, counts):
    for name in [name for name in sys.modules if name.startswith("matplotlib")]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"formulareg\[plot\]"):
        plot(counts, counts)


def test_a_figure_is_not_an_axes():
    with pytest.raises(FormularegError, match="one matplotlib Axes"):
        axes(pyplot.figure())


def test_figures_pickle_and_stay_open_outside_a_notebook():
    figure, _ = new_figure(2, 2)
    figure._repr_mimebundle_()
    assert pyplot.get_fignums() == [figure.number]
    assert len(pickle.loads(pickle.dumps(figure)).axes) == 4


def test_a_notebook_shows_each_figure_once():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        "from formulareg.render.axes import axes, new_figure\nnew_figure(2, 2)[0]",
        "import matplotlib.pyplot as plt\nfigure = new_figure()[0]",
        "figure",
        "display(new_figure()[0])",
        "axes(None)",
        "new_figure()\nplt.show()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    inline = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    nbclient.NotebookClient(notebook).execute(
        cwd=Path(__file__).parents[2], env=os.environ | inline
    )
    pictures = [
        sum("image/png" in output.get("data", {}) for output in cell.outputs)
        for cell in notebook.cells
    ]
    assert pictures == [1] * len(cells)


def test_labels_are_drawn_as_typed():
    ax, label = axes(None), "_50%_$a^{$"
    set_labels(ax, title=label, x=label, y=label)
    add_legend(ax, ax.plot([0, 1]), [label], title=label)
    ax.figure.canvas.draw()
    legend = ax.get_legend()
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, legend.get_title(), *legend.get_texts()]
    assert [text.get_text() for text in texts] == [label] * 5


def test_few_points_are_all_drawn():
    drawn = scatter(axes(None), [1, 1, 2, np.nan], [3, 3, 4, 5], groups=[0, 1, 9, 0])
    assert drawn.get_offsets().tolist() == [[1, 3], [1, 3], [2, 4]]
    assert [tuple(color[:3]) for color in drawn.get_facecolors()] == [
        to_rgb(PALETTE[code]) for code in (0, 1, 1)
    ]


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_a_million_points_are_thinned_but_keep_their_outliers(scale):
    points = np.random.default_rng(1).normal(size=(1_000_000, 2))
    # The first two lie within the range of each variable alone.
    points[:4] = [[4.5, 4.5], [-4.5, 4.5], [0, -30], [12, 0]]
    points = np.exp(points) if scale == "log" else points
    ax = axes(None)
    ax.set(xscale=scale, yscale=scale)
    drawn = scatter(ax, *points.T).get_offsets().tolist()
    assert 500 < len(drawn) <= 40_000
    assert all(outlier in drawn for outlier in points[:4].tolist())


def test_overlapping_groups_both_show_when_thinned():
    x, y = np.random.default_rng(2).random((2, 400_000))
    colors = scatter(axes(None), x, y, groups=np.repeat([0, 1], 200_000)).get_facecolors()
    assert np.mean(colors[:, 2] > colors[:, 0]) == pytest.approx(0.5, abs=0.02)


def test_many_copies_of_one_point():
    assert scatter(axes(None), np.ones(9000), np.ones(9000)).get_offsets().tolist() == [[1, 1]]


def test_type_shrinks_before_labels_are_left_out():
    ax = pyplot.subplots(figsize=(4, 3))[1]
    ax.set_ylim(-0.5, 17.5)
    names = [f"term {i}" for i in range(18)]
    set_categories(ax, "y", range(18), names)
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(first.overlaps(second) for first, second in itertools.pairwise(boxes))
