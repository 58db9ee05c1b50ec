"""Summaries as LaTeX that needs only the booktabs package."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

from formulareg.errors import FormularegError
from formulareg.render.formatting import Number
from formulareg.render.table import FormattedTable, Row, lay_out

# A tabular cannot break, so one that would run off an ordinary page is set in pieces.
_PAGE_ROWS = 40
_PAGE_CHARACTERS = 100
# Columns move to a further piece only when they would leave the row labels less than this.
_LEAST_LABEL_WIDTH = 12
# Past so many characters across, a table needs small, then smaller type to keep within the margins.
_FULL_SIZE_CHARACTERS, _SMALL_CHARACTERS = 68, 84
_FACT_CHARACTERS, _RAGGED = 40, r"\rightskip=0pt plus 1fil\relax "
_GAP = "\n\\par\\medskip\n"


def format_document(title: str, blocks: list[str]) -> str:
    """Put the blocks under a title. The result can stand in running text or in a float."""
    if len(blocks) > 1 and blocks[1].count("\n") < _PAGE_ROWS * 3 // 4:
        # The title and the facts stay on the page of their table, unless that fills a page.
        blocks = [f"{blocks[0]}\n\\par\\nopagebreak\\medskip\n{blocks[1]}", *blocks[2:]]
    body = (_heading("textbf", title) + _GAP.join(blocks)).rstrip()
    return f"% Needs \\usepackage{{booktabs}}\n\\begin{{flushleft}}\n{body}\n\\end{{flushleft}}"


def format_float(caption: str, label: str | None, blocks: list[str]) -> str:
    """Put the blocks in a table that floats, under a caption."""
    if label is not None and not re.fullmatch(r"[\w:.+/ -]+", label, re.ASCII):
        raise FormularegError(
            f"label= may hold letters, digits and the marks : . + / - _, as in 'tab:wages'; got "
            f"{label!r}."
        )
    heading = f"\\caption{{{escape(caption)}}}" + (f"\\label{{{label}}}" if label else "")
    lines = [r"\begin{table}[htbp]", r"\centering", heading + r"\smallskip", _GAP.join(blocks)]
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines, r"\end{table}"])


def format_facts(pairs: list[tuple[str, str]]) -> str:
    """Lay out names and values in two columns, the values wrapped."""
    # A formula has few places to break, and would be stretched to fill its lines.
    cells = [
        [escape(name), (_RAGGED if len(value) > _FACT_CHARACTERS else "") + escape(value)]
        for name, value in pairs
    ]
    rows = _rows(cells, ["left", "left"])
    return "\n".join([r"\begin{tabular}{@{}lp{0.65\linewidth}@{}}", *rows, r"\end{tabular}"])


def format_notes(sentences: list[str]) -> str:
    """Lay out each note as a paragraph in small type."""
    return "\n".join(rf"{{\footnotesize Note: {escape(note)}\par}}" for note in sentences)


def format_table(table: FormattedTable) -> str:
    """Lay out a table with booktabs rules."""
    table = table.narrowed(_PAGE_CHARACTERS)
    label_room = _PAGE_CHARACTERS - table.cells_width()
    if len(table.row_names) == 1 and label_room >= _LEAST_LABEL_WIDTH:
        long_labels = sum(len(label) > label_room for (label,) in table.row_labels)
        rows = max(_PAGE_ROWS - long_labels, _PAGE_ROWS // 2)
        pieces = [_tabular(piece, label_room) for piece in table.split_rows(rows)]
    else:
        room = max(_PAGE_CHARACTERS - sum(table.label_widths()), _PAGE_CHARACTERS // 2)
        pieces = [
            _tabular(piece)
            for columns in table.split_columns(room)
            for piece in columns.split_rows(_PAGE_ROWS)
        ]
    body = _GAP.join(pieces)
    if (width := sum(table.label_widths()) + table.cells_width()) > _FULL_SIZE_CHARACTERS:
        size = "scriptsize" if width > _SMALL_CHARACTERS else "footnotesize"
        body = f"{{\\{size}\\setlength{{\\tabcolsep}}{{3pt}}\n{body}\\par}}"
    return _heading("textit", table.title) + body


def _heading(font: str, title: str) -> str:
    return title and f"\\{font}{{{escape(title)}}}\\par\\nopagebreak\\smallskip\n"


def _tabular(table: FormattedTable, label_room: int | None = None) -> str:
    """Lay out one piece. A row label longer than `label_room` takes a line of its own, uncut."""
    main, footer = table.body(escape, _align)
    if label_room is not None:
        for row, (label,) in zip(main + footer, table.row_labels, strict=True):
            if len(label) > label_room:
                row[0] = rf"\rlap{{{row[0]}}} \\"
    sections = [table.header(escape), main, footer]
    body = "\n\\midrule\n".join(
        "\n".join(_rows(rows, table.alignments)) for rows in sections if rows
    )
    columns = "".join(alignment[0] for alignment in table.alignments)
    return f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\n\\bottomrule\n\\end{{tabular}}"


def _rows(rows: list[Row], alignments: list[str]) -> list[str]:
    return lay_out(rows, alignments, ("", " & ", r" \\"))


def _align(numbers: list[Number]) -> list[str]:
    """Line up decimal points, by padding each number with invisible copies of what it lacks."""
    halves = [number.halves() for number in numbers]
    before, after = (_phantoms([pair[side] for pair in halves]) for side in (0, 1))
    return [a + _number(number) + b for a, number, b in zip(before, numbers, after, strict=True)]


def _phantoms(texts: list[str]) -> list[str]:
    """Return the blank that brings each text to one width. All digits are equally wide."""
    shapes = [Counter(re.sub(r"\d", "0", text)) for text in texts]
    widest: Counter[str] = Counter()
    for shape in shapes:
        widest |= shape
    blanks = ["".join((widest - shape).elements()) for shape in shapes]
    return [blank and rf"\phantom{{{_number(blank)}}}" for blank in blanks]


def _number(text: str) -> str:
    return escape(text.replace("-", "−"))


def _pairs(characters: str, commands: str, template: str) -> dict[str, str]:
    return {
        character: template % command
        for character, command in zip(characters, commands.split(), strict=True)
    }


_COMMANDS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # Unbraced, these would be read as arguments of the \\ that ends the row before.
    **{character: "{" + character + "}" for character in "[*"},
    **_pairs(
        "\\^<>|–—‘’“”…¡¿§¶†‡£€¥¢©®™‰•",
        "textbackslash textasciicircum textless textgreater textbar textendash "
        "textemdash textquoteleft textquoteright textquotedblleft textquotedblright dots "
        "textexclamdown textquestiondown S P dag ddag pounds texteuro textyen textcent "
        "textcopyright textregistered texttrademark textperthousand textbullet",
        r"\%s{}",
    ),
    **_pairs("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i", r"\%s{}"),
    **_pairs(
        "αβγδεζηθικλμµνξπρσςτυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho "
        "sigma varsigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma "
        "Upsilon Phi Psi Omega",
        r"$\%s$",
    ),
    **_pairs(
        "ąĄęĘįĮųŲðÐþÞđĐ«»„",
        "k{a} k{A} k{e} k{E} k{i} k{I} k{u} k{U} dh DH th TH dj DJ guillemotleft guillemotright "
        "quotedblbase",
        r"{\fontencoding{T1}\selectfont\%s}",
    ),
    **_pairs("οΑΒΕΖΗΙΚΜΝΟΡΤΧ⁄", "o A B E Z H I K M N O P T X /", "%s"),
    **_pairs(
        "≥≤≠≈≡∼±×÷·∞√∑∂∈→←↔∆",
        "geq leq neq approx equiv sim pm times div cdot infty surd Sigma partial in rightarrow "
        "leftarrow leftrightarrow Delta",
        r"$\%s$",
    ),
    "−": "$-$",
    "~": r"$\sim$",
    "°": r"$^\circ$",
    "′": "$'$",
    # The default text font has curly quotes in these places.
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "'": r"\textquotesingle{}",
}
_ACCENTS = _pairs(
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
    "` ' ^ ~ = u . \" r H v d c",
    r"\%s",
)
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}
_LETTER_WITH_MARKS = re.compile(".[\u0300-\u036f]*", re.DOTALL)
_LIGATURE = re.compile(r"([-,])(?=\1)")


def escape(text: str) -> str:
    r"""Write `text` so that LaTeX prints it and obeys none of it.

    What pdflatex has no glyph for, such as Chinese, is kept for XeLaTeX and LuaLaTeX, and printed
    by pdflatex as its code point.

    Examples
    --------
    >>> print(escape("χ² ≥ 5% & café"))
    $\chi$\textsuperscript{2} $\geq$ 5\% \& caf\'{e}
    """
    letters = _LETTER_WITH_MARKS.findall(unicodedata.normalize("NFC", text))
    pieces: list[str] = []
    for known, run in groupby(letters, key=lambda letter: _command(letter) is not None):
        if known:
            pieces.extend(_command(letter) or "" for letter in run)
        else:
            pieces.append(_by_engine("".join(run)))
    return _LIGATURE.sub(r"\1{}", "".join(pieces))


def _command(letter: str) -> str | None:
    """Return the source for one letter with its accents, or None if pdflatex cannot set it."""
    if letter in _COMMANDS:
        return _COMMANDS[letter]
    if letter.isascii():
        return letter
    parts = unicodedata.normalize("NFD", letter)
    if len(parts) > 1:
        base = _command(parts[:-1])
        return f"{_ACCENTS[parts[-1]]}{{{base}}}" if base and parts[-1] in _ACCENTS else None
    # Superscripts, subscripts, fractions and ligatures are made of plainer characters.
    plain = unicodedata.normalize("NFKC", letter)
    if plain == letter:
        return None
    script = _SCRIPTS.get(unicodedata.decomposition(letter).partition(" ")[0])
    return f"{script}{{{escape(plain)}}}" if script else escape(plain)


def _by_engine(text: str) -> str:
    """Keep the text for engines that read Unicode, and give pdflatex its code points."""
    kept = "".join(_COMMANDS.get(character, character) for character in text)
    code_points = r"\allowbreak".join(f"{{[}}U+{ord(character):04X}]" for character in text)
    return rf"\ifdefined\Umathchar{{{kept}}}\else{code_points}\fi{{}}"
