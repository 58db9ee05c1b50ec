"""Notice text that was not meant as categories. Only distinct values are looked at."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from numbers import Number

import pandas as pd

from formulareg.data.variable import Variable
from formulareg.errors import DataError, listing, warn
from formulareg.linalg.arrays import Codes

_MOST_EXAMINED = 300
_MONEY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)"
_DIGITS = r"(?:\d[\d.,'’_\s]*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"['(]?[-+−–]?\s*{_MONEY}?\s*[-+−–]?{_DIGITS}\s*(?:%|{_MONEY})?[-)]?")
# A number with a word or two of units, or a decimal with any short marks around it.
_MEASURE = re.compile(
    rf"[-+−<>]?{_DIGITS}\s*[^\W\d_][\w/°²³]{{0,5}}|{_DIGITS}°[CF]?|{_DIGITS} [a-z/]+"
    r"|(?:\W{0,3}|[A-Za-z]{1,3}\.? )\d+[.,]\d+\D{0,12}"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    r"|(?:19|20)\d\d[-/](?:0\d|1[0-2])|(?:0?\d|1[0-2])[-/](?:19|20)\d\d"
    rf"|(?:19|20)\d\d[- ]?(?:Q[1-4]|[MW]\d\d?|{_MONTH})|\d\d?[- ]?{_MONTH}(?:\d\d){{0,2}}"
    rf"|(?:\d\d?(?:st|nd|rd|th)?[- ])?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?(?:\d\d){{1,2}})"
    r"(?:[T, ]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_TIME = re.compile(r"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?")
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_WHOLE = re.compile(r"\d+")
_CLASS = re.compile(r"\d+ ?(?:[-–] ?\d*|\+|or more|plus)|[<>≤≥]=? ?\d+")  # 1-2, 50-, 3+, <5
_GROUPED_BY_COMMAS = re.compile(r"\D*[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3}(?:\.\d+)?\D*")
# "NA", "none" and "missing" are left out, since they are often meant as levels.
_MARKS_MISSING = {"", *"? - – — -- . .. n.a. n.a n/a #n/a nan null".split()}
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 28), *map(ord, "\u00ad\u200b\u200e\u2060\ufeff")])
_FEW_LEVELS = 20  # fewer values with a unit, such as three doses, are likely to be meant as levels


def refuse_disguised(variable: Variable, values: Sequence[object] = ()) -> None:
    """Refuse text whose distinct `values`, by default all of them, are mostly numbers or dates."""
    if not variable.is_text:
        return
    values = values or variable.factorized[1].tolist()
    examined = values[:: len(values) // _MOST_EXAMINED + 1]
    if all(map(_is_word, examined)):
        return
    texts = [str(value).strip() for value in examined]
    name = variable.name
    as_levels = f"If they are categories, write C({name})."

    dates = [
        v for v, t in zip(examined, texts, strict=True) if isinstance(v, date) or _DATE.fullmatch(t)
    ]
    if 2 * len(dates) > len(examined) and not _are_seasons(texts):
        raise DataError(
            f"{name} holds dates as text ({listing(dates, most=3)}). Convert them with "
            f"pd.to_datetime, giving format= or dayfirst= if the order is in doubt. {as_levels}"
        )
    with_units = len(values) > _FEW_LEVELS
    times = [text for text in texts if _TIME.fullmatch(text)]
    if 2 * len(times) > len(examined) and (with_units or "day" in times[0]):
        raise DataError(
            f"{name} holds times as text ({listing(times, most=3)}). Convert them with "
            f"pd.to_timedelta, which needs the form hh:mm:ss. {as_levels}"
        )
    numbers: list[object] = []
    others: list[object] = []
    for value, text in zip(examined, texts, strict=True):
        numeric = isinstance(value, Number) or _NUMBER.fullmatch(text)
        (numbers if numeric or (with_units and _MEASURE.fullmatch(text)) else others).append(value)
    words = [value for value in others if not _marks_missing(value)]
    if len(numbers) <= len(words) or (not with_units and _are_classes(texts)):
        return
    if len(examined) < len(values):  # the stray values are what the user needs to see
        others = [v for v in values[:100_000] if not _NUMBER.fullmatch(str(v).strip())]
    strays = f", beside {listing(others, most=3)}" if others else ""
    remedies = " ".join(_remedies(variable, [str(v).strip() for v in numbers], others))
    raise DataError(
        f"{name} holds numbers as text ({listing(numbers, most=3)}{strays}). {remedies} {as_levels}"
    )


def _is_word(value: object) -> bool:
    """Tell whether a value is text that is written like no number, date or time."""
    return isinstance(value, str) and not _has_numeric_form(value)


@lru_cache(maxsize=1024)
def _has_numeric_form(text: str) -> bool:
    return any(form.fullmatch(text.strip()) for form in (_NUMBER, _MEASURE, _DATE, _TIME))


def _marks_missing(value: object) -> bool:
    """Tell whether a value that stands among numbers can only mean that one is missing."""
    text = plain_text(str(value))
    is_spreadsheet_error = text.startswith("#") and text.endswith(("!", "?"))
    return is_spreadsheet_error or text in (*_MARKS_MISSING, "na", "missing")


def _are_seasons(texts: Sequence[str]) -> bool:
    """Tell years that straddle the new year, such as 2008-09, from months."""
    found = [_SEASON.fullmatch(text) for text in texts]
    return all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in found)


def _are_classes(texts: Sequence[str]) -> bool:
    """Tell classes such as 0, 1, 2, 3+ from measurements such as 7, 12, 31, <5."""
    rest = [text for text in texts if not _CLASS.fullmatch(text)]
    numbers = [text for text in rest if _NUMBER.fullmatch(text)]
    if len(rest) == len(texts) or not all(map(_WHOLE.fullmatch, numbers)):
        return False
    if numbers and any(text.endswith("-") for text in texts):  # a sign that is written last
        return False
    return not numbers or max(map(float, numbers)) - min(map(float, numbers)) <= len(numbers)


def _remedies(variable: Variable, numbers: list[str], strays: list[object]) -> Iterator[str]:
    """Yield a remedy for each cause that kept a file's column from being read as numbers."""
    name = variable.name
    options = []
    if with_commas := [text for text in numbers if "," in text]:
        if not all(map(_GROUPED_BY_COMMAS.fullmatch, with_commas)):
            has_stops = any("." in text for text in with_commas)
            options.append('decimal=",", thousands="."' if has_stops else 'decimal=","')
        elif any("." in text for text in numbers):
            options.append('thousands=","')
        else:
            options.append('thousands="," (or decimal=",", if that is what the comma is)')
    if spaced := re.search(r"\d([\s'’_])\d{3}", ";".join(numbers)):
        options.append(f"thousands={spaced[1]!r}")
    codes, labels = variable.factorized
    marks = []
    for stray in strays:
        text = str(stray).strip()
        if text == name.strip():
            yield (
                "The header is repeated among the rows, as when files are joined: read each file "
                "by itself, and join them with pd.concat."
            )
        elif _marks_missing(stray) or not _is_only_first(codes, labels, stray):
            marks.append(stray)
        else:
            options.append("skiprows=[1] (if its first row holds units)")
    if marks:
        meaning = "that means" if len(marks) == 1 else "those mean"
        options.append(f"na_values={marks[:5]!r} (if {meaning} missing)")
    if options:
        yield f"Read the file with {' and '.join(options)}."
    if any(re.search(r"[^\d.,'’_\s+eE-]|-$", text) for text in numbers):
        yield (
            "Remove or rewrite its symbols and units with .str.replace, and convert it with "
            "pd.to_numeric."
        )
    elif not (options or strays):
        yield f"Convert it with pd.to_numeric(data[{name!r}])."
    elif len(options) == 1 and strays and all(map(_marks_missing, strays)):
        yield f"Or convert it with pd.to_numeric(data[{name!r}], errors='coerce')."


def _is_only_first(codes: Codes, labels: pd.Index, label: object) -> bool:
    return bool(len(codes) and labels[codes[0]] == label and not (codes[1:] == codes[0]).any())


def warn_of_identifiers(name: str, levels: int, rows: int) -> None:
    """Warn of text that hardly repeats: numbers or dates in some form not known above, or IDs."""
    if levels > max(_FEW_LEVELS, 0.6 * rows):
        warn(
            f"{name} is text with {levels:,} different values in {rows:,} rows, and each gets a "
            f"coefficient. If it holds numbers or dates, convert it; if levels, write C({name})."
        )


def plain_text(text: str) -> str:
    """Write a label without regard to case or spacing."""
    return " ".join(text.casefold().split())


def lookalikes(levels: Iterable[object]) -> list[list[str]]:
    """Return each set of text levels that differ by case, spaces, Unicode form or a final stop."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            plain = plain_text(unicodedata.normalize("NFKC", level).translate(_INVISIBLE))
            spellings.setdefault(plain.removesuffix(".") or plain, []).append(level)
    return [alike for alike in spellings.values() if len(alike) > 1]


def spelling_notes(name: str, levels: Sequence[object]) -> Iterator[str]:
    """Yield a warning of levels that seem to mean missing, and of those that look alike."""
    texts = {level: plain_text(level) for level in levels if isinstance(level, str)}
    signs = ("-", "–", "--") if "+" in texts or "++" in texts else ()  # then "-" is the negative
    if marks := [k for k, text in texts.items() if text in _MARKS_MISSING and text not in signs]:
        yield (
            f"{name} has a blank level, or a mark for one ({listing(marks)}), which counts like "
            f"any other. If it means missing, use .replace({marks[0]!r}, None)."
        )
    if clashes := lookalikes(texts):
        by_case = all(len(set(map(plain_text, alike))) == 1 for alike in clashes)
        how, remedy = "case or spaces", ".str.strip().str.lower()"
        if not by_case:
            how = "Unicode form or a final stop"
            remedy = f".replace({clashes[0][1]!a}, {clashes[0][0]!a})"
        shown = listing([f"({listing(alike)})" for alike in clashes], quote=False)
        yield (
            f"{name} has levels that differ only by {how}, and are kept apart: {shown}. To merge "
            f"them, use {remedy}."
        )


def warn_of_lookalikes(name: str, levels: Sequence[object]) -> None:
    """Give the `spelling_notes` as warnings."""
    for note in _remembered_notes(name, tuple(text for text in levels if isinstance(text, str))):
        warn(note)


@lru_cache(maxsize=64)
def _remembered_notes(name: str, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(spelling_notes(name, texts))


def is_no_then_yes(levels: Iterable[object]) -> bool:
    """Tell whether two levels plainly say that an event did not happen, and that it did."""
    spellings = tuple(plain_text(str(level)).removesuffix(".0") for level in levels)
    return spellings in {("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")}
