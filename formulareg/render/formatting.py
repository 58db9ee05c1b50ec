"""How one number or one label is written, whatever the output format."""

import math
import re
import unicodedata
from numbers import Integral, Real

import pandas as pd

_UP_TO_UNITS_DIGIT = re.compile(r"\D*[\d,]+|.*")
# Joiners shape Persian, Indic scripts and emoji; they are the invisible characters worth keeping.
_JOINERS = "\u200c\u200d"


class Number(str):
    """A number already written out, to be aligned on its decimal point: ``Number("(0.12)")``."""

    __slots__ = ()

    def halves(self) -> tuple[str, str]:
        """Split the text where its decimal point is, or would be."""
        whole = _UP_TO_UNITS_DIGIT.findall(self)[0]
        return whole, self[len(whole) :]


class CentredNumber(Number):
    """A number, or an interval, that is centred in its column and aligned with no other."""

    __slots__ = ()


def format_number(value: float, *, digits: int = 4, decimals: int | None = None) -> Number:
    """Write an integer in full, and any other number to `digits` significant digits.

    With `decimals`, that many places are written instead.

    Examples
    --------
    >>> [format_number(value) for value in (2.5, 0.00012, 123456.7, -3e-9, 12000)]
    ['2.500', '0.0001200', '123457', '-3.000e-09', '12,000']
    """
    if isinstance(value, Integral):
        return Number(f"{value:,}")
    if not math.isfinite(value):
        return Number("NaN" if math.isnan(value) else value)
    if decimals is not None and abs(value) < 1e15:
        return Number(f"{value:z.{decimals}f}")
    if value == 0:
        return Number("0")
    scientific = f"{value:.{digits - 1}e}"
    # The exponent after rounding: 9.9996 has become 10.00.
    exponent = int(scientific.partition("e")[2])
    if -4 <= exponent < max(digits, 7):
        return Number(f"{value:.{max(digits - 1 - exponent, 0)}f}")
    return Number(scientific)


def format_pvalue(pvalue: float, *, decimals: int | None = None) -> Number:
    """Write a p-value to three significant digits, or to so many `decimals`, and never as zero.

    Examples
    --------
    >>> [format_pvalue(p) for p in (0.43171, 0.02, 3.9425e-14, 0.0)]
    ['0.432', '0.0200', '3.94e-14', '<1e-300']
    """
    if decimals:
        shown = format_number(max(pvalue, 10.0**-decimals), decimals=decimals)
        return Number(f"<{shown}") if pvalue < 10.0**-decimals else shown
    if pvalue < 1e-300:
        return Number("<1e-300")
    if pvalue < 0.001:
        return Number(f"{pvalue:.2e}")
    return format_number(float(pvalue), digits=3)


def format_level(alpha: float) -> str:
    """Write the confidence level 1 − `alpha` as a percentage."""
    return f"{100 * (1 - alpha):.10g}%"


def format_label(label: object) -> str:
    r"""Write a label as it was typed, on one line, with control characters made visible.

    Examples
    --------
    >>> [format_label(label) for label in ("007", 1963, ("north", 2.5), "two\nlines")]
    ['007', '1963', 'north, 2.5', 'two lines']
    """
    if isinstance(label, tuple):
        return ", ".join(map(format_label, label))
    text = str(label)
    if isinstance(label, pd.Timestamp):
        text = text.removesuffix(" 00:00:00")
    return text if text.isprintable() else "".join(map(_visible, text))


def format_name(name: str) -> str:
    """Write a response's or a coefficient's name for a reader, without a formula's backticks.

    Examples
    --------
    >>> format_name("log(`body mass`)")
    'log(body mass)'
    """
    # Square brackets hold a level's label, which stays as typed.
    return re.sub(r"`([^`]*)`|\[.*?\]", lambda found: found[1] or found[0], name)


def format_cell(value: object, *, digits: int = 4, decimals: int | None = None) -> str:
    """Write a number as a `Number`, None as a blank, and anything else as text."""
    if value is None:
        return ""
    if isinstance(value, Number):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        number = int(value) if isinstance(value, Integral) else float(value)
        return format_number(number, digits=digits, decimals=decimals)
    return format_label(value)


def shorten(text: str, most: int) -> str:
    """Cut the middle out of text longer than `most` characters; both ends tell labels apart."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _visible(character: str) -> str:
    if character.isspace():
        return " "
    # Unassigned code points may only be newer than this Python's Unicode tables.
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Cn":
        return character
    return character.encode("unicode_escape").decode()
