"""Any string as LaTeX source that prints it, under pdflatex with no packages."""

import re
import unicodedata
from itertools import groupby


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
    kept = "".join(_COMMANDS.get(character, character) for character in text)
    code_points = r"\allowbreak".join(f"{{[}}U+{ord(character):04X}]" for character in text)
    return rf"\ifdefined\Umathchar{{{kept}}}\else{code_points}\fi{{}}"
