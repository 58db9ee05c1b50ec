"""Parse a formula with patsy, and refuse those that would not mean what they seem to."""

import math
import tokenize
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from patsy import EvalFactor, ModelDesc, PatsyError
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from formulareg.errors import FormulaError
from formulareg.formula import syntax
from formulareg.formula.expression import Expression, read_expression
from formulareg.formula.syntax import Side, Span, as_written, marked

MOST_TERMS = 5_000
_FACTOR = "PYTHON_EXPR"
_TERMS = (_FACTOR, ":", "*", "/", "**")  # the nodes that have no say on the intercept
_OPERATORS = frozenset("+-*/:.")


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula. It depends on the text and on the names of the columns alone.

    Attributes
    ----------
    terms
        The factors of each term, as written; the intercept is the term with none.
    spans
        Where each expression stands in the text.
    idle
        Expressions that are subtracted although no term holds them.
    dotted
        The columns whose names have dots, and are written without backticks.
    """

    text: str
    dot: tuple[str, ...]
    response: Expression
    factors: dict[str, Expression]
    terms: tuple[tuple[str, ...], ...]
    spans: dict[str, Span | None]
    idle: tuple[Expression, ...]
    dotted: tuple[str, ...]

    @property
    def on_one_line(self) -> str:
        """The text, as a report shows it."""
        return " ".join(self.text.split())

    def expression(self, name: str) -> Expression:
        """Return the factor, or the response, of this name."""
        return self.factors.get(name, self.response)

    def error(self, expression: Expression, message: str) -> FormulaError:
        """Make an error that points at one expression."""
        return marked(self.text, self.spans[expression.name], message)

    def __reduce__(self) -> tuple[object, ...]:
        return parse, (self.text, self.dot, self.dotted)


def read_formula(text: str, columns: Collection[str], reserved: Collection[str] = ()) -> Formula:
    """Parse a formula for data with these columns; ``.`` leaves out those `reserved`."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first and is text, as in ols('y ~ x', data); got a "
            f"{type(text).__name__}."
        )
    try:
        dot: tuple[str, ...] = ()
        dotted = syntax.dotted_columns(text, columns) if "." in text else ()
        if "." in text and syntax.has_dot(text):
            end = syntax.split(text, (), dotted)[0].places[-1][1]
            response = parse(f"{text[:end]} ~ 1", (), dotted).response
            left = {name.label for name in response.names}
            dot = tuple(name for name in columns if name not in left and name not in reserved)
        formula = parse(text, dot, dotted)
    except FormulaError as error:
        raise syntax.unquoted_column(text, columns) or error from None
    # These names would parse, as something else: x-z as x alone.
    misread = [name for name in columns if name == "Intercept" or not _OPERATORS.isdisjoint(name)]
    if misread and (problem := syntax.unquoted_column(text, filter(_has_letter, misread))):
        raise problem
    return formula


def _has_letter(name: str) -> bool:
    return any(map(str.isalpha, name))


@lru_cache(maxsize=256)
def parse(text: str, dot: tuple[str, ...], dotted: tuple[str, ...] = ()) -> Formula:
    """Parse a formula in which ``.`` stands for the columns `dot`."""
    if len(dot) > MOST_TERMS or text.count("+") > 4 * MOST_TERMS:
        raise _too_many_terms(text)
    left, right = syntax.split(text, dot, dotted)
    spans: dict[str, Span | None] = {}

    def expression(code: str, span: Span | None) -> Expression:
        try:
            found = read_expression(code)
        except FormulaError as error:
            raise marked(text, span, str(error)) from None
        spans.setdefault(found.name, span)
        return found

    whole_left = left.span(0, len(left.code))
    expression(left.code, whole_left)
    try:
        response = expression(EvalFactor(left.code).code, whole_left)
        tree = _balanced(parse_formula(right.code))
        if _count_terms(tree) > MOST_TERMS:
            raise _too_many_terms(text)
        added: dict[str, Expression] = {}
        removed: dict[str, Expression] = {}
        codes: dict[str, str] = {}
        for node, is_removed in _walk(tree, removed=False):
            _refuse_self_interaction(text, right, node)
            if node.type == _FACTOR:
                found = expression(node.token.extra, right.span(node.origin.start, node.origin.end))
                (removed if is_removed else added)[found.name] = found
                if codes.setdefault(found.name, found.code) != found.code:
                    advice = f"{found.name} is given two baselines. Write the same ref= in each."
                    raise marked(text, right.span(node.origin.start, node.origin.end), advice)
        description = ModelDesc.from_formula(tree)
    except PatsyError as error:
        span = error.origin and right.span(error.origin.start, error.origin.end)
        raise marked(text, span, _explain(error.message)) from None
    except (AssertionError, RecursionError, SyntaxError, tokenize.TokenError):
        advice = "This formula cannot be read. Check its brackets and quotes, and simplify it."
        raise marked(text, None, advice) from None

    terms = tuple(
        tuple(read_expression(factor.code).name for factor in term.factors)
        for term in description.rhs_termlist
    )
    if not terms:
        advice = "The model has no terms. For the mean alone, write 'y ~ 1'."
        raise marked(text, right.span(0, len(right.code)), advice)
    if (response.name,) in terms:
        advice = f"{response.name} is on both sides of the formula. Remove it from the right."
        raise marked(text, spans[response.name], advice)
    factors = {name: added[name] for term in terms for name in term}
    idle = tuple(found for name, found in removed.items() if name not in added)
    return Formula(text, dot, response, factors, terms, spans, idle, dotted)


def _too_many_terms(text: str) -> FormulaError:
    advice = f"The formula expands to more than {MOST_TERMS:,} terms, which is the limit."
    return marked(text, None, f"{advice} Use fewer variables or interactions.")


def _explain(message: str) -> str:
    if "numbers besides" in message or "intercept term cannot" in message:
        return "A number cannot be part of a term. Put arithmetic inside I(), as in I(2 * x)."
    if "requires a positive integer" in message:
        return "Outside I(), ** builds interactions. For a power write it inside, as in I(x**0.5)."
    if "Unary minus" in message:
        return "A minus sign here would remove a term. To negate a variable, write I(-x)."
    if "noun" in message:
        return "A term is missing here. Put one in, or remove the operator."
    return f"{message[0].upper()}{message[1:]}. Terms are joined by +, as in 'y ~ x + log(z)'."


def _balanced(node: Any) -> Any:
    """Regroup long sums, which patsy would evaluate with one level of recursion for each term."""
    run, sign, origin = [], node.type, node.origin
    while node.type == sign and sign in "+-" and node.args[1:] and node.args[1].type in _TERMS:
        run.append(_balanced(node.args[1]))
        node = node.args[0]
    if not run:
        return ParseNode(node.type, node.token, [_balanced(arg) for arg in node.args], node.origin)

    def joined(nodes: list[Any]) -> Any:
        half = len(nodes) // 2
        if not half:
            return nodes[0]
        parts = [joined(nodes[:half]), joined(nodes[half:])]
        return ParseNode("+", None, parts, origin.combine(parts))

    return ParseNode(sign, None, [_balanced(node), joined(run[::-1])], origin)


def _count_terms(node: Any) -> int:
    """Return an upper bound on the number of terms, without expanding them."""
    counts = [_count_terms(arg) for arg in node.args]
    if len(counts) < 2:
        return sum(counts) + int(node.type == _FACTOR)
    left, right = counts
    if node.type == "**" and node.args[1].type == "NUMBER" and left <= MOST_TERMS:
        power = node.args[1].token.extra
        highest = min(int(power), left, 20) if power.isdigit() else 1
        return sum(math.comb(left, order) for order in range(1, highest + 1))
    return {"*": left + right + left * right, ":": left * right, "-": left}.get(
        node.type, left + right
    )


def _walk(node: Any, *, removed: bool) -> Iterator[tuple[Any, bool]]:
    yield node, removed
    for i, arg in enumerate(node.args):
        yield from _walk(arg, removed=removed or (node.type == "-" and i == 1))


def _refuse_self_interaction(text: str, side: Side, node: Any) -> None:
    """Refuse ``x**2`` and ``x*x``: a term crossed with itself is only that term."""
    if node.type not in ("**", "*", ":"):
        return
    base, other = node.args
    if node.type == "**" and other.type == "NUMBER" and _count_terms(base) == 1:
        power = other.token.extra
    elif base.type == other.type == _FACTOR and other.token.extra == base.token.extra:
        power = "2"
    else:
        return
    name = as_written(side.code[base.origin.start : base.origin.end])
    advice = f"Outside I(), this makes no power. Write I({name}**{power})."
    raise marked(text, side.span(node.origin.start, node.origin.end), advice)
