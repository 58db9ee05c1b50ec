import pickle
import re
import shutil
import subprocess
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from formulareg import Summary
from formulareg.render import Displayable, Number, Table

EXPORTS = [Summary.to_text, Summary.to_html, Summary.to_latex, Summary.to_markdown]
HOSTILE = [
    "<b>R&D</b>",
    "<script>alert(1)</script>",
    "50%_$a^{$",
    "a | b",
    "a \\| b",
    "[0, 1)",
    "*x* _y_ `z` ~~w~~",
    "![a](b) [c][d]",
    "&amp;",
    "\\input{x}",
    "# a",
    "1. a",
    "- a",
]


def of(frame, **options):
    return Summary("Title", tables=[Table(frame, **options)])


def everywhere(label):
    index = pd.Index(["first", label], name=label)
    table = Table(pd.DataFrame({label: [1.5, label]}, index=index), title=label)
    return Summary(label, facts={"first": 1, label: label}, tables=[table], notes=[label])


def test_text_of_a_whole_summary():
    frame = pd.DataFrame({"b": [12.3456, -0.00012], "p": [0.5, 1e-20]}, index=["x", "z"])
    summary = Summary(
        "Fit",
        facts={"Formula": "y ~ x + z", "Rows": 1200},
        tables=[Table(frame, title="Terms", pvalues=["p"])],
        closing_facts={"R²": 0.25},
        notes=["Take care."],
    )
    assert str(summary).split("\n") == [
        "Fit",
        "===",
        "Formula  y ~ x + z",
        "Rows     1,200",
        "",
        "Terms",
        "       b          p",
        "-----------------------",
        "x  12.35       0.500",
        "z  -0.0001200  1.00e-20",
        "-----------------------",
        "",
        "R²  0.2500",
        "",
        "Note: Take care.",
    ]


@pytest.fixture
def comparison():
    cells = [Number("-14.76**"), Number("(0.1)"), None, 1200, 0.25, "HC3"]
    index = ["x", "", "z", "N", "R²", "Covariance"]
    return of(pd.DataFrame({"(1)": cells}, index=index), footer_rows=3)


@pytest.mark.parametrize("export", [Summary.to_text, Summary.to_markdown])
def test_decimal_points_share_a_column(comparison, export):
    lines = export(comparison).split("\n")
    points = [line.index(".") for line in lines if "." in line]
    (count,) = [line.index("1,200") + 5 for line in lines if "1,200" in line]
    assert points == [count] * 3


def test_latex_pads_every_number_to_the_same_characters(comparison):
    latex = comparison.to_latex()
    assert r"\phantom{00(,}$-$14.76{*}{*}\phantom{00)}" in latex
    assert r"(0.1)\phantom{000{*}{*}}" in latex
    assert r"1,200\phantom{.0000{*}{*})}" in latex
    assert latex.count(r"\midrule") == 2


def test_html_pads_short_fractions():
    page = ElementTree.fromstring(of(pd.DataFrame({"b": [0.5, 12.5, 125.5]})).to_html())
    styles = {span.text: span.get("style").split(";") for span in page.iter("span")}
    assert {text: style[-1] for text, style in styles.items()} == {
        "0.5000": "padding-right:0ch",
        "12.50": "padding-right:2ch",
        "125.5": "padding-right:3ch",
    }
    assert len({tuple(style[:-1]) for style in styles.values()}) == 1


@pytest.mark.parametrize("export", EXPORTS)
def test_labels_that_look_like_numbers_stay_as_typed(export):
    labels = ["007", "1e5", "1.50", "1,000"]
    output = export(of(pd.DataFrame({"0100": ["0.10"] * 4, "n": 1}, index=labels)))
    assert all(label in output for label in [*labels, "0100", "0.10"])


def test_float32_labels_are_not_widened():
    assert "\n0.1  " in str(of(pd.DataFrame({"n": [1]}, index=np.float32([0.1]))))


@pytest.mark.parametrize("label", HOSTILE)
def test_html_keeps_labels_as_text(label):
    page = ElementTree.fromstring(everywhere(label)._repr_html_())
    assert "".join(page.itertext()).count(label) == 9
    assert {node.tag for node in page.iter()} == {
        "div",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "span",
    }
    assert {"tex2jax_ignore", "mathjax_ignore"} <= set(page.get("class").split())


def test_html_sets_no_colour(comparison):
    assert set(re.findall(r"(?:color|background):([^;\"]*)", comparison.to_html())) == {"inherit"}


def assert_markdown_keeps(label):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    page = ElementTree.fromstring(f"<div>{parser.render(everywhere(label).to_markdown())}</div>")
    assert [cell.text for cell in page.iter("td")] == ["first", "1.500", label, label]
    assert [item.text for item in page.iter("li")] == ["first: 1", f"{label}: {label}"]
    assert [title.text for title in page.iter("strong")] == [label, label]
    assert page[-1].text == f"Note: {label}"


@pytest.mark.parametrize("label", HOSTILE)
def test_markdown_keeps_labels_as_text(label):
    assert_markdown_keeps(label)


@given(st.text("a1 \\`*_{}[]()<>#+-.!|~&;:$", min_size=1, max_size=8).map(str.strip).filter(bool))
def test_markdown_keeps_any_punctuation(label):
    assert_markdown_keeps(label)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_labels(tmp_path, comparison):
    blocks = [(0, 0x500), (0x1E00, 0x2300), (0x4E00, 0x4E10), (0x1F600, 0x1F610)]
    characters = [chr(code) for block in blocks for code in range(*block)]
    summaries = [
        *map(everywhere, [*HOSTILE, "χ² R² ≥ µ − x̄ 日本語"]),
        Summary("Characters", notes=[" ".join(characters), "".join(characters[:300])]),
        of(pd.DataFrame(np.ones((90, 30)))),
        comparison,
    ]
    body = "\n".join(summary.to_latex() for summary in summaries)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}"
    (tmp_path / "all.tex").write_text(source + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stdout[-1000:]
    assert b"Overfull \\vbox" not in run.stdout


def test_a_long_table_is_cut_on_screen_and_whole_in_exports():
    labels = [f"term{row}x" for row in range(300)]
    frame = pd.DataFrame({"b": 1.0}, index=[*labels, "Total"])
    summary = of(frame, footer_rows=1, source="tidy()")
    for screen in (str(summary), summary._repr_html_()):
        assert re.findall(r"term\d+x|Total", screen) == [*labels[:30], "Total"]
        assert "270 more rows: see tidy()" in screen
    for export in EXPORTS:
        assert re.findall(r"term\d+x|Total", export(summary)) == [*labels, "Total"]


def test_a_long_fact_is_cut_on_screen_only():
    summary = Summary("Fit", facts={"Formula": " + ".join(f"x{k}" for k in range(2000))})
    assert str(summary).count("\n") < 10
    assert "x1000" in summary.to_text()


@given(st.integers(1, 70), st.integers(1, 25), st.integers(0, 8))
def test_text_keeps_each_row_on_a_line_and_loses_nothing(label_length, columns, magnitude):
    label = "L" * label_length
    frame = pd.DataFrame([[7.0 * 10**magnitude] * columns, [0.001234] * columns], [label, "b"])
    text = Summary("T", tables=[Table(frame)], notes=["word " * 50]).to_text()
    if label_length + 13 * columns <= 80 or (columns > 10 and label_length <= 38):
        assert max(map(len, text.split("\n"))) <= 80
    assert text.count("0.001234") == columns
    rows = [line.split() for line in text.split("\n") if line.startswith(label)]
    assert sum(len(row) - 1 for row in rows) == columns
    assert len(rows) == 1 or columns > 10


def test_several_levels_of_labels():
    rows = pd.MultiIndex.from_tuples([("n", 1), ("n", 2), ("s", 2)], names=["area", "wave"])
    columns = pd.MultiIndex.from_tuples([("f", "no"), ("f", "yes")], names=["sex", "vote"])
    summary = of(pd.DataFrame([[1, 2], [3, 4], [5, 6]], rows, columns))
    assert str(summary).split("\n")[2:-1] == [
        "      sex          f    f",
        "area  wave \\ vote  no  yes",
        "--------------------------",
        "n     1            1    2",
        "      2            3    4",
        "s     2            5    6",
    ]
    assert "f / yes" in summary.to_markdown()


def test_decimals_by_column_and_no_index():
    frame = pd.DataFrame({"a": [1234.567], "b": [1234.567]}, index=["hidden"])
    assert str(of(frame, decimals={"a": 2}, index=False)).split("\n")[4] == "1234.57  1235"


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("frame", [pd.DataFrame(columns=["only"]), pd.DataFrame(index=["only"])])
def test_a_table_without_cells_shows_its_labels(export, frame):
    assert "only" in export(of(frame))


def test_pickles(comparison):
    assert pickle.loads(pickle.dumps(comparison)).to_latex() == comparison.to_latex()


def test_a_result_displays_its_summary():
    @dataclass(frozen=True, repr=False)
    class Result(Displayable):
        statistic: float

        def summary(self):
            return Summary("Test", facts={"t": self.statistic})

    assert repr(Result(2.0)) == "Test\n====\nt  2.000"
    assert ">2.000</td>" in Result(2.0)._repr_html_()


def test_latex_gives_a_long_label_its_own_line_rather_than_part_the_columns():
    labels = ["x", "occupation[T.technical]:sex[T.male]:education"]
    frame = pd.DataFrame([[-0.0001234] * 6] * 2, labels)
    latex = Summary("Fit", tables=[Table(frame)]).to_latex()
    assert latex.count(r"\begin{tabular}") == latex.count(r"\rlap") == 1


def test_latex_keeps_a_short_table_with_its_title_and_shrinks_a_wide_one():
    def latex(rows, label):
        table = Table(pd.DataFrame({"x": range(rows)}, [label] * rows))
        return Summary("Fit", facts={"Rows": rows}, tables=[table]).to_latex()

    assert r"\nopagebreak\medskip" in latex(5, "a")
    assert r"\nopagebreak\medskip" not in latex(40, "a")
    assert r"\scriptsize" in latex(5, "a" * 90)
    assert r"\scriptsize" not in latex(5, "a" * 70)
