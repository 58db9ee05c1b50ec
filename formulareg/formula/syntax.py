"""Turn what we add to the formula language (backticks, ``.``) into text that patsy can parse."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from formulareg.errors import FormulaError

Span = tuple[int, int]

# In Python code, _Q('a b') stands for backticks, and _D('a.b') for a name that has bare dots.
QUOTE = "_Q"
QUOTES = ("Q", QUOTE, "_D")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED = re.compile(rf"\b_([QD])\(({_STRING})\)")
_TOKEN = re.compile(rf"{_STRING}|`[^`]*`|[\w.]+|\S")
_DOTTED = re.compile(r"[^\W\d][\w.]*")
_RESERVED = {"intercept", "nan", "inf", "infinity"}  # patsy reads these as something else
_MISPLACED = {
    "^": "In a formula ^ is not a power. For a square write I(x**2); for all pairwise "
    "interactions, (a + b)**2.",
    "|": "| has no meaning between terms. For fixed effects pass absorb=; for a logical or, "
    "write I(a | b).",
    "`": "This backtick is never closed. Write `a name` between two of them.",
    ",": "Terms are joined by +, not by commas, as in 'y ~ a + b'.",
    "$": "Name the column alone, as in ols('y ~ x', df), with no df$ before it.",
    "~": "A formula has one ~, with the response on its left, as in 'y ~ x'.",
}
_FUNCTIONS_OF_R = {
    "as.factor": "C(x)",
    "as.character": "C(x)",
    "as.ordered": "C(x, Poly)",
    "as.numeric": "x.astype(float)",
    "as.integer": "x.astype(int)",
    "is.na": "x.isna()",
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


def as_code(name: str, dotted: Collection[str] = ()) -> str:
    """Return the Python code that reads a column."""
    return name if is_plain(name) else f"_{'D' if name in dotted else 'Q'}({name!r})"


def as_written(code: str) -> str:
    """Return code as the user would write it, with backticks."""

    def written(found: re.Match[str]) -> str:
        name = str(ast.literal_eval(found[2]))
        return f"`{name}`" if found[1] == "Q" else name

    return _QUOTED.sub(written, code)


def dotted_columns(formula: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the columns, such as ``Sepal.Length``, that are to be written without backticks.

    A formula that writes one so has them all so, lest one column be known by two names.
    """
    dotted = {name: None for name in names if "." in name and _DOTTED.fullmatch(name)}
    tokens = _TOKEN.finditer(formula) if dotted else ()
    if not any(_dotted_start(formula, found[0], found.end(), dotted) for found in tokens):
        return ()
    return tuple(name for name in dotted if name in formula or has_dot(formula))


def _dotted_start(formula: str, token: str, end: int, dotted: Collection[str]) -> str:
    """Return the longest of these names that a token starts with, short of a method's name."""
    name = token.rpartition(".")[0] if formula[end:].lstrip().startswith("(") else token
    while name and name not in dotted:
        name = name.rpartition(".")[0]
    return name


def unquoted_column(formula: str, names: Iterable[str]) -> FormulaError | None:
    """Return an error if one of the names needs backticks and stands in the formula without."""
    awkward = [n for n in names if n in formula and not is_plain(n)]
    awkward = [n for n in awkward if not ("." in n and _DOTTED.fullmatch(n))]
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


def with_python_powers(formula: str) -> str:
    """Write ``**`` for each ``^`` that is not within quotes."""
    return _TOKEN.sub(lambda found: "**" if found[0] == "^" else found[0], formula)


def has_dot(formula: str) -> bool:
    """Tell whether the formula says ``.`` for every other column."""
    return "." in _TOKEN.findall(formula)


def split(formula: str, dot: Sequence[str] = (), dotted: Collection[str] = ()) -> tuple[Side, Side]:
    """Return the response's code, and the right side from its ``~`` on.

    `dot` holds the columns for which ``.`` stands, and `dotted` those of `dotted_columns`.
    """
    code: list[str] = []
    places: list[Span] = []
    tilde, done = None, 0
    for token, (start, end), in_call, depth in _tokens(formula):
        text = token
        if token == "~" and not depth and tilde is None:
            tilde = len(places) + start - done
        elif token in _MISPLACED and (token in "`$" or not in_call):
            raise marked(formula, (start, end), _MISPLACED[token])
        elif dotted and (name := _dotted_start(formula, token, end, dotted)):
            text = as_code(name, dotted) + token.removeprefix(name)
        elif token in _FUNCTIONS_OF_R:
            advice = f"{token} is a function of R. Write {_FUNCTIONS_OF_R[token]}."
            raise marked(formula, (start, end), advice)
        elif token[0] == "`":
            text = as_code(token[1:-1], dotted)
        elif token == "." and not in_call and _stands_alone(formula, start):
            text = f"({' + '.join(as_code(name, dotted) for name in dot)})" if dot else "1"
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
