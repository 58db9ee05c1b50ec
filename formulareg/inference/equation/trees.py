"""A formula's expressions as Python syntax trees that hold nothing but columns and numbers.

In these trees a name is a column's label, whatever characters it has. Whatever the fit learnt, or
took from its caller, is replaced by its value.
"""

import ast
from decimal import Decimal
from numbers import Real
from typing import Any

from formulareg.design.factor import Factor
from formulareg.design.sample import Design
from formulareg.formula.curve import OPERATORS, CurveFormula
from formulareg.formula.syntax import QUOTES
from formulareg.formula.transforms import Recurrence
from formulareg.render import format_label

_SYMBOLS = {function: symbol for symbol, function in OPERATORS.items()}


def number(value: float | Decimal) -> ast.Constant:
    """Return the tree of a number."""
    return ast.Constant(value)  # type: ignore[arg-type]


def call(name: str, *arguments: ast.expr) -> ast.Call:
    """Return the tree of a function's call."""
    return ast.Call(ast.Name(name), list(arguments), [])


def indexed(name: ast.expr, index: object) -> ast.Subscript:
    """Return the tree of ``name[index]``."""
    return ast.Subscript(name, ast.Name(str(index)))


def equals(name: ast.expr, level: object) -> ast.Compare:
    """Return the tree of a factor's having some level."""
    return ast.Compare(name, [ast.Eq()], [ast.Constant(format_label(level))])


def days_since(date: ast.expr, origin: object) -> ast.Call:
    """Return the tree of a date that is counted in days."""
    return call("days", ast.BinOp(date, ast.Sub(), ast.Constant(format_label(origin))))


def tree_of(design: Design, factor: Factor) -> ast.expr:
    """Return the tree of a factor, or of the response; for ``C(x, ...)``, that of ``x``."""
    code = design.formula.expression(factor.name).code
    tree: ast.expr = _Resolver(design, factor, code).visit(ast.parse(code, mode="eval").body)
    if factor.origin is not None:
        return days_since(tree, factor.origin)
    return call("days", tree) if factor.kind == "duration" else tree


class Orthogonal(ast.Call):
    """A call of ``poly``, ``center`` or ``standardize``, with the `recurrence` that it learnt."""

    recurrence: Recurrence


class _Resolver(ast.NodeTransformer):
    def __init__(self, design: Design, factor: Factor, code: str) -> None:
        self.design, self.learned, self.code = design, factor.learned, code

    def visit(self, node: ast.AST) -> Any:
        state = self.learned.get(ast.get_source_segment(self.code, node) or "")
        match node:
            case ast.Call(ast.Name(name), [ast.Constant(label)]) if name in QUOTES:
                return self.visit(ast.copy_location(ast.Name(str(label)), node))
            case ast.Call(ast.Name("I" | "C"), [inner, *_]):
                return self.visit(inner)
            case ast.Call(function, arguments, keywords) if isinstance(state, Recurrence):
                node = ast.copy_location(Orthogonal(function, arguments, keywords), node)
                node.recurrence = state
            case ast.BinOp(summary, ast.Add(), ast.BinOp(ast.Constant(0), ast.Mult())):
                return self.visit(summary)  # as a curve spreads a summary over the rows
            case ast.Name(name) if name not in self.design.variables:
                state = self.design.constants.get(name)
            case ast.Attribute(ast.Name("np" | "numpy"), name):
                return ast.copy_location(ast.Name(name), node)
        if isinstance(state, Real) and not isinstance(state, bool):
            return number(float(state))
        return self.generic_visit(node)


def curve_tree(design: Design, parameters: dict[str, ast.expr]) -> ast.expr:
    """Return the right side of a nonlinear formula, with a tree in place of each parameter."""
    assert isinstance(design.formula, CurveFormula)
    trees: list[ast.expr] = []
    for kind, what, positions, keywords in design.formula.steps:
        given = [trees[position] for position in positions]
        if kind == "parameter":
            trees.append(parameters[what])
        elif kind == "factor":
            trees.append(tree_of(design, design.factors[what]))
        elif kind == "literal":
            trees.append(number(what))
        elif isinstance(what, str):
            name, count = (
                what.removeprefix("np.").removeprefix("numpy."),
                len(given) - len(keywords),
            )
            named = list(map(ast.keyword, keywords, given[count:]))
            function = ast.Name(name)
            trees.append(ast.Call(function, given[:count], named) if kind == "call" else function)
        else:
            trees.append(_operation(_SYMBOLS[what](), given))
    return trees[-1]


def _operation(symbol: Any, operands: list[ast.expr]) -> ast.expr:
    if isinstance(symbol, ast.unaryop):
        return ast.UnaryOp(symbol, operands[0])
    if isinstance(symbol, ast.cmpop):
        return ast.Compare(operands[0], [symbol], operands[1:])
    return ast.BinOp(operands[0], symbol, operands[1])
