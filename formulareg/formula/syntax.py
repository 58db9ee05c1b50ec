"""Turn what we add to the formula language (backticks, ``.``) into text that patsy can parse."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from formulareg.errors import FormulaError

Span = tuple[int, int]

QUOTE = "_Q"  # stands for backticks in Python code
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED = re.compile(rf"\b{QUOTE}\(({_STRING})\)")
_TOKEN = re.compile(rf"{_STRING}|`[^`]*`|[\w.]+|\S")
_RESERVED = {"intercept", "nan", "inf", "infinity"}  # patsy reads these as something else
_MISPLACED = {
    "^": "In a formula ^ is not a power. For a square write I(x**2); for all pairwise "
    "interactions, (a + b)**2.",
    "|": "| has no meaning between terms. For fixed effects pass absorb=; for a logical or, "
    "write I(a | b).",
    "`": "This backtick is never closed. Write `a name` between two of them.",
    "~": "A formula has one ~, with the response on its left, as in 'y ~ x'.",
}


def marked(formula: str, span: Span | None, message: str) -> FormulaError:
    """Make an error that shows the formula with the faulty part underlined."""
    start, end = span or (0, len(formula))
    end = min(max(end, start + 1), start + 70)
    left, right = max(start - 35, 0), end + 35
    lead = "..." if left else ""
    line = lead + re.sub(r"\s", " ", formula[left:right]) + ("..." if right < len(formula) else "")
    pointer = " " * (len(lead) + start - left) + "^" * (end - start)
    return FormulaError(f"{message}\n    {line}\n    {pointer}")


def is_plain(name: str) -> bool:
    """Tell whether a column's name can stand in a formula without backticks."""
    return (
        name.isidentifier()
        and not keyword.iskeyword(name)
        and unicodedata.is_normalized("NFKC", name)
        and name.lower() not in _RESERVED
    )


def as_code(name: str) -> str:
    """Return the Python code that reads a column."""
    return name if is_plain(name) else f"{QUOTE}({name!r})"


def as_written(code: str) -> str:
    """Return code as the user would write it, with backticks."""
    return _QUOTED.sub(lambda found: f"`{ast.literal_eval(found[1])}`", code)


def unquoted_column(formula: str, names: Iterable[str]) -> FormulaError | None:
    """Return an error if one of the names needs backticks and stands in the formula without."""
    awkward = [name for name in names if name in formula and not is_plain(name)]
    if not awkward:
        return None
    bare = re.sub(rf"{_STRING}|`[^`]*`", lambda found: "\0" * len(found[0]), formula)
    for name in sorted(awkward, key=len, reverse=True):
        if any(map(str.isalnum, name)) and not is_plain(name.strip()):
            found = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare)
            if found:
                advice = f"The column {name!r} needs backticks in a formula: write `{name}`."
                return marked(formula, found.span(), advice)
    return None


@dataclass(frozen=True)
class Side:
    """One side of a formula as code, with the place in the formula of each of its characters."""

    code: str
    places: Sequence[Span]

    def span(self, start: int, end: int) -> Span | None:
        """Return the part of the formula that a part of the code came from."""
        places = self.places[start : max(end, start + 1)]
        return (places[0][0], places[-1][1]) if places else None


def has_dot(formula: str) -> bool:
    """Tell whether the formula says ``.`` for every other column."""
    return "." in _TOKEN.findall(formula)


def split(formula: str, dot: Sequence[str] = ()) -> tuple[Side, Side]:
    """Return the response's code, and the right side from its ``~`` on.

    `dot` holds the columns for which ``.`` stands.
    """
    code: list[str] = []
    places: list[Span] = []
    tilde, done = None, 0
    for token, (start, end), in_call, depth in _tokens(formula):
        text = token
        if token == "~" and not depth and tilde is None:
            tilde = len(places) + start - done
        elif token in _MISPLACED and (token == "`" or not in_call):
            raise marked(formula, (start, end), _MISPLACED[token])
        elif token[0] == "`":
            text = as_code(token[1:-1])
        elif token == "." and not in_call and _stands_alone(formula, start):
            text = f"({' + '.join(map(as_code, dot))})" if dot else "1"
        code += [" " * (start - done), text]
        places += [(i, i + 1) for i in range(done, start)] + [(start, end)] * len(text)
        done = end
    whole = "".join(code)
    if tilde is None or not whole[:tilde].strip():
        advice = "A formula needs a response, then ~, then the predictors, as in 'y ~ x'."
        raise marked(formula, None, advice)
    first, last = len(whole) - len(whole.lstrip()), len(whole[:tilde].rstrip())
    return Side(whole[first:last], places[first:last]), Side(whole[tilde:], places[tilde:])


def _stands_alone(formula: str, position: int) -> bool:
    return formula[:position].rstrip().endswith(tuple("~+-*/:("))


def _tokens(formula: str) -> Iterator[tuple[str, Span, bool, int]]:
    """Yield each token with its span, whether it is inside a Python call, and its depth."""
    brackets: list[bool] = []  # whether each open bracket belongs to Python, not to the formula
    previous = "~"
    for found in _TOKEN.finditer(formula):
        token = found[0]
        if token in (")", "]", "}") and brackets:
            brackets.pop()
        yield token, found.span(), any(brackets), len(brackets)
        if token in ("(", "[", "{"):
            brackets.append(token != "(" or previous not in tuple("~+-*/:("))
        previous = token
