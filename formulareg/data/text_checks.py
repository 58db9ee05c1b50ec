"""Notice text that was not meant as categories. Only distinct values are looked at."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from numbers import Number

from formulareg.data.variable import Variable
from formulareg.errors import DataError, listing, warn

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
_MARKS_MISSING = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "missing"}
_FEW_LEVELS = 20  # fewer values with a unit, such as three doses, are likely to be meant as levels


def refuse_disguised(variable: Variable, values: Sequence[object] = ()) -> None:
    """Refuse text whose distinct `values`, by default all of them, are mostly numbers or dates."""
    if not variable.is_text:
        return
    values = values or variable.cells[1].tolist()
    examined = values[:: len(values) // _MOST_EXAMINED + 1]
    texts = [str(value).strip() for value in examined]
    name = variable.name
    as_levels = f"If they are categories, write C({name})."

    dates = [
        v for v, t in zip(examined, texts, strict=True) if isinstance(v, date) or _DATE.fullmatch(t)
    ]
    if 2 * len(dates) > len(examined):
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
    if len(numbers) > sum(str(value).strip().casefold() not in _MARKS_MISSING for value in others):
        if len(examined) < len(values):  # the stray values are what the user needs to see
            others = [v for v in values[:100_000] if not _NUMBER.fullmatch(str(v).strip())]
        strays = f", beside {listing(others, most=3)}" if others else ""
        raise DataError(
            f"{name} holds numbers as text ({listing(numbers, most=3)}{strays}). Strip any symbols "
            'and convert with pd.to_numeric(..., errors="coerce"), or read the file with '
            f'decimal=",", thousands= or na_values=. {as_levels}'
        )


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
    """Return each set of text levels that differ only by case or spaces."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            spellings.setdefault(plain_text(level), []).append(level)
    return [alike for alike in spellings.values() if len(alike) > 1]


def warn_of_lookalikes(name: str, levels: Sequence[object]) -> None:
    """Warn of levels that differ only by case or spaces, and of a blank one."""
    if blank := [level for level in levels if isinstance(level, str) and not level.strip()]:
        warn(
            f"{name} has a blank level ({listing(blank)}), fitted like any other. If it "
            "means missing, replace it with NaN."
        )
    if clashes := [f"({listing(alike)})" for alike in lookalikes(levels)]:
        warn(
            f"{name} has levels that differ only by case or spaces, and are fitted separately: "
            f"{listing(clashes, quote=False)}. To merge them, use .str.strip().str.lower()."
        )
