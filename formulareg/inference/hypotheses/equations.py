"""Read a linear hypothesis, in any of the forms that users write one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy

from formulareg.design.columns import Columns
from formulareg.errors import FormularegError, did_you_mean, listing
from formulareg.fitting.estimates import picking
from formulareg.formula.syntax import is_plain
from formulareg.linalg.arrays import Floats

_FORMS = "Write it as in 'x + 2*z = 1', with commas between several."
_NUMBER = re.compile(r"(?<![\w.])(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
_MOST_REORDERED = 6  # factors of an interaction that may be named in any order
_MARK = "\0"  # stands for a name that has been recognised


class Hypothesis(NamedTuple):
    """``matrix @ params == values``."""

    matrix: Floats
    values: Floats

    def labels(self, names: Sequence[str]) -> list[str]:
        """Write out each equation."""
        return [_equation(row, value, names) for row, value in zip(*self, strict=True)]


def _equation(row: Floats, value: float, names: Sequence[str]) -> str:
    text = ""
    # Positive parts come first, so that "z - x" reads as it was typed.
    for column in sorted(np.flatnonzero(row).tolist(), key=lambda column: row[column] < 0):
        weight = "" if abs(row[column]) == 1 else f"{abs(row[column]):.10g}*"
        text += f" {'-' if row[column] < 0 else '+'} {weight}{names[column]}"
    return f"{text[3:] if text[1] == '+' else '-' + text[3:]} = {value:z.10g}"


def read_hypothesis(given: object, columns: Columns) -> Hypothesis:
    """Read text, weights by position or by name, a list of these, or a pair (weights, values)."""
    if isinstance(given, tuple) and len(given) == 2 and pd.api.types.is_list_like(given[0]):
        matrix, values = _read(given[0], columns).matrix, _numbers(given[1]).ravel()
        if len(values) not in (1, len(matrix)):
            raise FormularegError(
                f"The hypothesis has {len(matrix)} rows but {len(values)} values. Give one each."
            )
        found = Hypothesis(matrix, np.broadcast_to(values, len(matrix)))
    else:
        found = _read(given, columns)
    if not (np.isfinite(found.matrix).all() and np.isfinite(found.values).all()):
        raise FormularegError("The hypothesis holds a number that is missing or infinite.")
    if not len(found.matrix) or not found.matrix.any(axis=1).all():
        raise FormularegError(f"Each part of a hypothesis must involve a coefficient. {_FORMS}")
    return found


def _read(given: object, columns: Columns) -> Hypothesis:
    if isinstance(given, str):
        return _from_text(given, columns)
    if isinstance(given, Mapping):
        given = pd.Series(dict(given), dtype=object)
    if isinstance(given, pd.Series | pd.DataFrame):
        frame = given.to_frame().T if isinstance(given, pd.Series) else given
        if not isinstance(frame.columns, pd.RangeIndex):
            positions = [_position(str(name), columns.names) for name in frame.columns]
            chosen = picking(np.array(positions, dtype=np.intp), len(columns.names))
            weights = _numbers(frame)
            # Weights that are all 0 can only mean that these coefficients are.
            return _equal_to_zero(weights @ chosen if weights.any() else chosen)
    elif isinstance(given, list | tuple | pd.Index) and any(
        isinstance(part, str | Mapping | pd.Series) for part in given
    ):
        return _joined(_read(part, columns) for part in given)
    matrix = np.atleast_2d(_numbers(given))
    if matrix.shape[1:] != (len(columns.names),):
        raise FormularegError(
            f"A hypothesis needs a weight for each of the {len(columns.names):,} coefficients "
            f"({listing(columns.names, quote=False)}); got shape {np.shape(_numbers(given))}."
        )
    return _equal_to_zero(matrix)


def _joined(parts: Iterable[Hypothesis]) -> Hypothesis:
    return Hypothesis(*map(np.concatenate, zip(*parts, strict=True)))


def _equal_to_zero(matrix: Floats) -> Hypothesis:
    return Hypothesis(matrix, np.zeros(len(matrix)))


def _numbers(given: object) -> Floats:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise FormularegError(
            f"A hypothesis is text, or numbers in rows of equal length. {_FORMS}"
        ) from None


def without_spaces(text: str) -> str:
    """Return a name with no spaces and one kind of quote, for comparison with what was typed."""
    return re.sub(r"\s", "", text).replace('"', "'")


def _without_backticks(text: str) -> str:
    """Take off backticks that a formula would not keep."""
    return re.sub(r"`([^`]*)`", lambda found: found[1] if is_plain(found[1]) else found[0], text)


def _orders(name: str, text: str) -> list[str]:
    """Return the ways of writing a name, such as ``b:a`` for ``a:b``, that some text holds."""
    parts = _split(name, ":") if ":" in name else [name]
    may_differ = len(parts) <= _MOST_REORDERED and all(part in text for part in parts)
    orders = permutations(parts) if may_differ else [tuple(parts)]
    return [order for order in map(":".join, orders) if order in text]


def _position(name: str, names: Sequence[str]) -> int:
    if name in names:
        return names.index(name)
    spellings = without_spaces(_without_backticks(name)), without_spaces(f"`{name}`")
    for position, known in enumerate(map(without_spaces, names)):
        if any(spelling in _orders(known, spelling) for spelling in spellings):
            return position
    raise unknown_coefficient(name, names)


def unknown_coefficient(name: str, names: Sequence[str]) -> FormularegError:
    """Return the error for a name that no coefficient has."""
    factor = name.partition("[")[0]
    if levels := [known for known in names if known.startswith((f"{factor}[", f"C({factor})["))]:
        advice = f" That factor has {listing(levels, most=8)}; a baseline level has none."
    else:
        advice = did_you_mean(name, names) or f" It has {listing(names, most=8)}."
    return FormularegError(f"The model has no coefficient {name!r}.{advice}")


def _from_text(text: str, columns: Columns) -> Hypothesis:
    """Read equations, among which the name of a term stands for each of its coefficients."""
    text = _without_backticks(text).replace("−", "-")
    terms = {
        order: term.columns
        for term in columns.terms
        for order in _orders(without_spaces(term.name).replace("−", "-"), without_spaces(text))
    }
    parts = _split(text, ",")
    named = [terms.get(re.sub(r"==?0$", "", without_spaces(part))) for part in parts]
    if all(chosen is None for chosen in named):
        return _from_equations(text, columns.names)
    return _joined(
        _from_equations(part, columns.names)
        if chosen is None
        else _equal_to_zero(picking(chosen, len(columns.names)))
        for part, chosen in zip(parts, named, strict=True)
    )


def _split(text: str, separator: str) -> list[str]:
    """Split at the commas, or at the colons, that stand outside brackets and backticks."""
    ends, depth = [-1], 0
    for found in re.finditer(r"`[^`]*`|[][(),:]", text):
        depth += (found[0] in "([") - (found[0] in ")]")
        if found[0] == separator and not depth:
            ends.append(found.start())
    return [text[start + 1 : end] for start, end in pairwise([*ends, len(text)])]


def _from_equations(text: str, names: Sequence[str]) -> Hypothesis:
    marked, _ = _mark_names(text, names)
    if unknown := re.search(r"[^-+*/=,()\s\0][^-+*/=,\0]*", _NUMBER.sub(_MARK, marked)):
        if unknown[0][0] in "<>!":
            raise FormularegError(
                'A hypothesis is an equation. For a one-sided test, pass alternative="less" or '
                '"greater" to t_test().'
            )
        closed = re.search(rf"{re.escape(unknown[0])}((?<=\()[^=,]*\))?", text)
        raise unknown_coefficient((closed or unknown)[0].strip(), names)
    # patsy matches names letter for letter, so it is given plain stand-ins for them.
    code, positions = with_placeholders(text, names)
    try:
        with np.errstate(all="ignore"):
            found = patsy.DesignInfo([*positions, "_"]).linear_constraint(code.replace("==", "="))
    except (patsy.PatsyError, ArithmeticError, AssertionError, IndexError, RecursionError):
        raise FormularegError(f"{text!r} is not a linear hypothesis. {_FORMS}") from None
    matrix = np.zeros((len(found.coefs), len(names)))
    matrix[:, list(positions.values())] = found.coefs[:, :-1]
    return Hypothesis(matrix, found.constants[:, 0])


def with_placeholders(text: str, names: Sequence[str]) -> tuple[str, dict[str, int]]:
    """Put a Python name for each coefficient in some text. Also return their positions by name."""
    marked, positions = _mark_names(_without_backticks(text).replace("−", "-"), names)
    placeholders = [f"b{position}_" for position in positions]
    pieces = zip(marked.split(_MARK), [*placeholders, ""], strict=True)
    return " ".join(map(" ".join, pieces)), dict(zip(placeholders, positions, strict=True))


def _mark_names(text: str, names: Sequence[str]) -> tuple[str, list[int]]:
    """Replace each name, however it is spaced, by a mark. Also return their positions."""
    text = text.replace(_MARK, " ")
    whole, spellings = without_spaces(text), []
    for position, name in enumerate(names):
        own = without_spaces(name).replace("−", "-")
        for letters in _orders(own, whole):
            loose = r"\s*".join("['\"]" if c == "'" else re.escape(c) for c in letters)
            # The longest name wins; of two that differ only in spaces, the one that is exact.
            spellings.append((-len(letters), 0, position, re.escape(name)))
            spellings.append((-len(letters), 1 + (letters != own), position, f"`{loose}`|{loose}"))
    spellings.sort()
    choices = "|".join(f"({spelling[-1]})" for spelling in spellings) or "(?!)"
    pattern = re.compile(rf"(?<![\w.\[:])(?:{choices})(?![\w.\[(:])")
    positions = [spellings[(found.lastindex or 0) - 1][2] for found in pattern.finditer(text)]
    return pattern.sub(_MARK, text), positions
