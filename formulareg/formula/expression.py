"""Read the Python expression of one factor: the names that it uses, and the steps that it takes."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

import numpy as np

from formulareg.errors import FormulaError, plural
from formulareg.formula.rewrite import ORDERED, Name, Rewriter, Step, is_name
from formulareg.formula.syntax import as_written

_AS_TEXT = re.compile(r"\.astype\(['\"]?(str|string|object)['\"]?\)$")


@dataclass(frozen=True)
class Expression:
    """A factor's expression.

    Attributes
    ----------
    name, code
        As shown to users, and as Python.
    compiled
        The rewritten code. For ``C(x, ...)`` it computes ``x`` alone.
    options
        For ``C(x, ...)``, the same call without its data.
    bare
        The identifier, if the expression does no more than read one name.
    only_steps
        Whether it has nothing but names, constants and steps: no lambda, loop or ``if``.
    required
        The labels whose missing values are sure to make its own value missing.
    attributes
        Every attribute that it uses.
    """

    name: str
    code: str
    compiled: CodeType
    names: tuple[Name, ...]
    steps: tuple[Step, ...]
    categorical: bool
    options: "Expression | None"
    bare: str | None
    only_steps: bool
    required: frozenset[str]
    attributes: frozenset[str]

    def __reduce__(self) -> tuple[object, ...]:
        return read_expression, (self.code,)

    def uses_order(self, summaries: Iterable[str] = ()) -> bool:
        """Tell whether a step such as a lag is taken, other than inside one of these summaries."""
        return any(
            step.kind != "function"
            and step.name in ORDERED
            and not any(step.text in summary for summary in summaries)
            for step in self.steps
        )


@lru_cache(maxsize=16_384)
def read_expression(code: str) -> Expression:
    """Analyse and compile a factor's code."""
    try:
        return _read(code, ast.parse(code, mode="eval").body)
    except FormulaError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(
            f"{as_written(code)} is not a valid expression. Join terms with +, and put a column "
            "name that has spaces or symbols in backticks."
        ) from None


def _read(code: str, tree: ast.expr, *, is_options: bool = False) -> Expression:
    shown, categorical, options = code, False, None
    if not is_options and isinstance(tree, ast.Call) and is_name(tree.func, "C") and tree.args:
        call, tree, categorical = tree, tree.args[0], True
        for keyword in call.keywords:
            if keyword.arg == "ref":  # the columns of C(g, ref="b") are named as those of C(g)
                shown = code.replace(f", {ast.get_source_segment(code, keyword)}", "")
        if call.args[1:] or call.keywords:
            call.args[0] = ast.Constant(None)
            options = _read(code, call, is_options=True)
    categorical |= isinstance(tree, ast.Call) and bool(_AS_TEXT.search(code))
    nodes = ast.walk(tree) if "." in code else ()
    attributes = frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute))
    rewriter = Rewriter(code)
    body = rewriter.operand(tree)
    return Expression(
        name=as_written(shown),
        code=code,
        compiled=compile(ast.fix_missing_locations(ast.Expression(body)), "<formula>", "eval"),
        names=tuple(rewriter.names.values()),
        steps=tuple(rewriter.steps),
        categorical=categorical,
        options=options,
        bare=body.id if isinstance(body, ast.Name) and rewriter.names else None,
        only_steps=rewriter.only_steps,
        required=frozenset(rewriter.required),
        attributes=attributes,
    )


def too_many_arguments(name: str, function: np.ufunc) -> str:
    """Explain why a further argument is refused: NumPy would write its result there."""
    remedy = (
        "For a base, write log2, log10 or I(log(x) / log(b))" if "log" in name else "Nest calls"
    )
    return f"{name} takes {plural(function.nin, 'argument')}. {remedy}."
