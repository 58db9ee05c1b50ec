"""Parse the formula of a nonlinear model, whose right side is arithmetic on columns and parameters.

Each largest part of it that holds no parameter, such as ``log(x)`` in ``a * log(x)**b``, becomes a
factor, and is read as in any formula. What remains is a list of steps, each of one operation.
"""

import ast
import difflib
import re
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from formulareg.errors import FormulaError
from formulareg.formula import syntax
from formulareg.formula.expression import Expression, read_expression
from formulareg.formula.parse import Formula, parse
from formulareg.formula.rewrite import REDUCTIONS
from formulareg.formula.syntax import QUOTE, Span, as_written, marked

ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
OPERATORS: dict[type, np.ufunc] = {
    **ARITHMETIC,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}
_LOG = re.compile(r"(np\.|numpy\.)?log(2|10)?")


class Step(NamedTuple):
    """One value in the right side's arithmetic.

    Attributes
    ----------
    kind, what
        A ``"literal"`` and its value; a ``"parameter"`` or a ``"factor"`` and its name; a
        ``"constant"`` such as ``np.pi`` and its code; or a ``"call"`` and its function or its code.
    arguments, keywords
        The positions of the earlier steps that a call takes, and the names of the last of them.
    """

    kind: Literal["literal", "parameter", "factor", "constant", "call"]
    what: Any
    arguments: tuple[int, ...] = ()
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CurveFormula(Formula):
    """A nonlinear formula. The last of its `steps` is the mean.

    Attributes
    ----------
    parameters
        Each name, as first written, and the factor by which it differs if it does, as ``v[state]``.
    data_names
        The names that stand for columns.
    """

    steps: tuple[Step, ...]
    parameters: dict[str, str | None]
    data_names: tuple[str, ...]

    @cached_property
    def depends(self) -> tuple[frozenset[str], ...]:
        """The parameters on which each step depends."""
        found: list[frozenset[str]] = []
        for step in self.steps:
            own = frozenset([step.what] if step.kind == "parameter" else [])
            found.append(own.union(*(found[i] for i in step.arguments)))
        return tuple(found)

    def __reduce__(self) -> tuple[object, ...]:
        return parse_curve, (self.text, self.data_names)


def read_curve(text: str, columns: Collection[str], declared: Container[str]) -> CurveFormula:
    """Parse a formula for data with these columns. Names that are `declared` are not misspelt."""
    if not isinstance(text, str):
        raise FormulaError(
            "The formula comes first and is text, as in nls('y ~ a * exp(b * x)', data); got a "
            f"{type(text).__name__}."
        )
    # Unquoted, a name such as dose-mg would be read as the difference of two parameters.
    if problem := syntax.unquoted_column(text, (n for n in columns if any(map(str.isalpha, n)))):
        raise problem
    formula = parse_curve(text, tuple(name for name in columns if name in text))
    for name in formula.parameters:
        if name not in declared and (meant := _meant(name, formula, columns)):
            advice = (
                f"{name!r} is not a column, so it would be a parameter. Did you mean {meant!r}? "
                f"If it is a parameter, rename it, or pass start={{{name!r}: None}}."
            )
            raise marked(formula.text, formula.spans[name], advice)
    if not formula.factors and len(formula.parameters) > 1:
        raise marked(text, None, "The right side names no column of the data. Check its spelling.")
    return formula


def _meant(name: str, formula: CurveFormula, columns: Collection[str]) -> str | None:
    """Return what the name of a parameter was probably meant to be, if not a parameter."""
    powers = [step.arguments for step in formula.steps if step.what is np.power]
    if name == "e" and any(_is_growth(formula.steps, *power) for power in powers):
        return "np.e"
    if len(name) == 1:  # textbooks tell letters apart by case, as in v ~ V * exp(-t / T)
        expressions = formula.response, *formula.factors.values()
        columns = set(columns) - {one.label for read in expressions for one in read.names}
    return _misspelt(name, columns)


def _is_growth(steps: tuple[Step, ...], base: int, exponent: int) -> bool:
    """Tell whether a power is of ``e``, and has data in its exponent."""

    def has_data(position: int) -> bool:
        return steps[position].kind == "factor" or any(map(has_data, steps[position].arguments))

    return steps[base] == Step("parameter", "e") and has_data(exponent)


def _misspelt(name: str, columns: Collection[str]) -> str | None:
    """Return the column that a name nearly spells, unless it only adds to it, as rate0 to rate."""
    folded = name.casefold()
    alike = {
        column.strip().casefold(): column
        for column in columns
        if column.strip().casefold()[:1] == folded[:1]
        and not re.fullmatch(rf"{re.escape(column)}(\d+|_\w+|max|min)", name)
    }
    near = difflib.get_close_matches(folded, alike, n=1, cutoff=0.75)
    return alike[near[0]] if near else None


@lru_cache(maxsize=256)
def parse_curve(text: str, columns: tuple[str, ...]) -> CurveFormula:
    """Parse a formula in which only the names `columns` are data."""
    text = syntax.with_python_powers(text)
    dotted = syntax.dotted_columns(text, columns)
    left, right = syntax.split(text, (), dotted)
    base = parse(text[: left.places[-1][1]] + " ~ 1", (), dotted)
    # Python reserves lambda, which is the usual name of a rate.
    code = re.sub(r"(?<![\w'\"])lambda(?![\w'\"]|[\w\s,]*:)", f"{QUOTE}('lambda')", right.code[1:])
    if "pi" not in columns:
        code = re.sub(r"(?<![\w.'\"])pi(?![\w'\"])", "np.pi", code)
    try:
        reader = _Reader(text, columns, ast.parse(f"({code}\n)", mode="eval").body)
    except (SyntaxError, RecursionError):
        advice = (
            "The right side is not valid arithmetic. Check its brackets, and write 2 * x for 2x."
        )
        raise marked(text, right.span(1, len(right.code)), advice) from None
    if not reader.parameters:
        advice = (
            "The right side has no parameter: a name that is not a column, and has no dot in it. "
            "Write a * x, or use ols()."
        )
        raise marked(text, right.span(1, len(right.code)), advice)
    plain = [factor for factor in reader.factors.values() if not factor.attributes]  # not its lag
    if any(name.label == base.response.name for factor in plain for name in factor.names):
        advice = f"{base.response.name} is on both sides. Give the parameter another name."
        raise marked(text, right.span(1, len(right.code)), advice)
    found: dict[str, Any] = {
        "text": text,
        "factors": reader.factors,
        "terms": tuple((name,) for name in reader.factors) or ((),),
        "spans": reader.spans | base.spans,
    }
    return CurveFormula(
        **vars(base) | found,
        steps=tuple(reader.steps),
        parameters=reader.parameters,
        data_names=columns,
    )


def _name(node: ast.AST) -> str | None:
    """Return the name that a node is, whether bare or in backticks."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("_Q" | "_D" | "Q"), [ast.Constant(str(name))]):
            return name
    return None


def _logarithms_in_exponents(mean: ast.expr) -> Iterator[ast.AST]:
    """Yield the calls that are not to be factors, which must be finite.

    At a dose of 0, ``exp(b * log(dose))`` has a value, though ``log(dose)`` has none.
    """
    for node in ast.walk(mean):
        match node:
            case ast.BinOp(_, ast.Pow(), exponent) | ast.Call(
                ast.Name("exp") | ast.Attribute(_, "exp" | "expit"), [exponent]
            ):
                for call in ast.walk(exponent):
                    if isinstance(call, ast.Call) and _LOG.fullmatch(ast.unparse(call.func)):
                        yield call


class _Reader:
    def __init__(self, text: str, columns: tuple[str, ...], mean: ast.expr) -> None:
        self.text, self.columns = text, columns
        self.steps: list[Step] = []
        self.parameters: dict[str, str | None] = {}
        self.factors: dict[str, Expression] = {}
        self.spans: dict[str, Span | None] = {}
        self._positions: dict[str, int] = {}
        self._unchecked = set(_logarithms_in_exponents(mean))
        self.add(mean)

    def add(self, node: ast.expr) -> int:
        """Add the steps of a node, unless it was met before, and return the last one's position."""
        if (key := ast.dump(node)) not in self._positions:
            self.steps.append(self._step(node))
            self._positions[key] = len(self.steps) - 1
        return self._positions[key]

    def _step(self, node: ast.expr) -> Step:
        names = self._names(node)
        if names and names.issubset(self.columns) and node not in self._unchecked:
            # A factor needs a value in each row.
            spread = f" + 0 * {syntax.as_code(min(names))}" if self._is_summary(node) else ""
            return Step("factor", self._factor(ast.unparse(node) + spread))
        with suppress(ValueError, TypeError):
            return Step("literal", ast.literal_eval(node))
        if name := _name(node):
            return self._parameter(name, None)
        match node:
            case ast.Subscript(value, index) if (name := _name(value)) and name not in self.columns:
                if isinstance(index, ast.Tuple) or not self._is_data(index):
                    advice = "The brackets must hold one column of the data, as in v[state]."
                    raise self._error(node, advice)
                return self._parameter(name, self._factor(f"C({ast.unparse(index)})"))
            case ast.Attribute() if not names:
                return Step("constant", self._located(ast.unparse(node)))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in OPERATORS:
                return Step("call", OPERATORS[type(op)], (self.add(a), self.add(b)))
            case ast.UnaryOp(sign, a) if type(sign) in OPERATORS:
                return Step("call", OPERATORS[type(sign)], (self.add(a),))
            case ast.Call(ast.Name("I"), [a], []):
                return Step("call", np.positive, (self.add(a),))
            case ast.Call(function, given, named) if self._is_function(function):
                arguments = tuple(map(self.add, [*given, *(one.value for one in named)]))
                keywords = tuple(str(one.arg) for one in named)
                return Step("call", self._located(ast.unparse(function)), arguments, keywords)
        advice = (
            "With a parameter, write only arithmetic, comparisons and calls of functions, such as "
            "np.where(x < c, a, b) and np.maximum(x - c, 0). Pass constants in fixed=."
        )
        raise self._error(node, advice)

    def _names(self, node: ast.AST) -> set[str]:
        """Return the columns and parameters that a node reads: not its functions or modules."""
        if name := _name(node):
            return {name}
        parts = list(ast.iter_child_nodes(node))
        match node:
            case ast.Call(ast.Name()):
                del parts[0]
            case ast.Attribute(ast.Name(owner)) if owner not in self.columns:
                del parts[0]
        return {name for part in parts for name in self._names(part)}

    def _is_summary(self, node: ast.AST) -> bool:
        """Tell whether a node reads columns only through summaries, such as ``x.max()``."""
        match node:
            case ast.Call(ast.Attribute(_, name) | ast.Name(name)) if name in REDUCTIONS:
                return True
        parts = ast.iter_child_nodes(node)
        return _name(node) not in self.columns and all(map(self._is_summary, parts))

    def _is_data(self, node: ast.expr) -> bool:
        return bool(names := self._names(node)) and names.issubset(self.columns)

    def _is_function(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) or (
            isinstance(node, ast.Attribute) and not self._names(node)
        )

    def _factor(self, code: str) -> str:
        expression = read_expression(code)
        self.factors[self._located(expression.name)] = expression
        return expression.name

    def _parameter(self, name: str, by: str | None) -> Step:
        if self.parameters.setdefault(self._located(name), by) != by:
            advice = f"{name} must have the same brackets wherever it stands. Rename one of them."
            raise marked(self.text, self.spans[name], advice)
        return Step("parameter", name)

    def _located(self, written: str) -> str:
        """Note where some code first stands on the right side, however it is spaced."""
        pattern = r"\s*".join(map(re.escape, written.replace(" ", "")))
        found = re.compile(rf"(?<!\w){pattern}(?!\w)").search(self.text, self.text.find("~"))
        self.spans[written] = found.span() if found else None
        return written

    def _error(self, node: ast.expr, advice: str) -> FormulaError:
        return marked(self.text, self.spans[self._located(as_written(ast.unparse(node)))], advice)
