"""Rewrite an expression as steps, and know by its name what a step does with other rows and gaps.

Each operator, call and attribute is rewritten as ``_step(number, *arguments)``, so that one
function sees every step as it is run. Names are rewritten by the part that they play, so that a
column called ``log`` and the function of that name can both appear. Nothing here depends on data.
"""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from formulareg.errors import FormulaError
from formulareg.formula.operands import power
from formulareg.formula.syntax import QUOTES, as_written

# Methods whose value in a row depends on where the row stands among the others.
ORDERED = frozenset(
    """
    bfill cummax cummin cumprod cumsum diff ewm expanding ffill groupby interpolate pct_change
    rank roll rolling shift
    """.split()
)
# Steps that have an answer of their own for a missing value. Any other passes it on.
MISSING_AWARE = ORDERED | frozenset(
    """
    and_ combine_first concat fillna fmax fmin isfinite isna isnan isnull logical_and logical_or
    nan_to_num notna notnull or_
    """.split()
)
# These summarise the rows that are fitted. Any other summary sees the whole column, as in pandas.
REDUCTIONS = frozenset(
    """
    amax amin average count max mean median min mode nanmax nanmean nanmedian nanmin
    nanpercentile nanquantile nanstd nansum nanvar percentile ptp quantile std sum var
    """.split()
)
CHOICES = frozenset({"mask", "select", "where"})
_LOOKUPS = frozenset({"isin", "map", "replace"})
_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: power},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.Eq: operator.eq, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.NotEq: operator.ne, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert},
}
_LITERALS = ast.Constant | ast.List | ast.Tuple | ast.keyword | ast.expr_context

StepKind = Literal["operator", "function", "numpy", "method", "attribute", "other"]


class Name(NamedTuple):
    """A name that is read.

    `as_data` says whether it stands where a column could, and `as_lookup` whether it stands where
    a table of values could, as in ``g.map(doses)``.
    """

    identifier: str
    label: str
    as_data: bool = False
    as_lookup: bool = False


class Step(NamedTuple):
    """An operator, a call, a subscript or an attribute.

    Attributes
    ----------
    text
        Its source code, under which a fit keeps whatever it learns.
    function
        None if it is looked up when the expression is run.
    arguments
        How many it has, without those that are named.
    in_loop
        Whether it is inside a comprehension, and so is taken several times.
    """

    kind: StepKind
    name: str
    text: str
    function: Any
    arguments: int
    handles_missing: bool
    in_loop: bool


def _fills_gaps(name: str, call: ast.Call) -> bool:
    """Tell whether a call deals with missing values through its arguments."""
    keywords = {keyword.arg for keyword in call.keywords}
    if name in _LOOKUPS and call.args:
        replaced = call.args[0].keys if isinstance(call.args[0], ast.Dict) else call.args[:1]
        return any(re.search(r"\b(nan|NA)\b", ast.unparse(old)) for old in replaced if old)
    if name in REDUCTIONS and "axis" in keywords:  # pandas takes a sum of nothing to be 0
        in_pandas = isinstance(call.func, ast.Attribute) and not _in_numpy(call.func)
        return name.startswith("nan") or (in_pandas and name != "sum")
    return bool(keywords & {"fill_value", "na"})


def is_name(node: ast.AST, *names: str) -> bool:
    """Tell whether a node is one of these names."""
    return isinstance(node, ast.Name) and node.id in names


def _in_numpy(node: ast.Attribute) -> bool:
    return is_name(node.value, "np", "numpy") and hasattr(np, node.attr)


class Rewriter(ast.NodeTransformer):
    """Rewrites one expression, and collects its `names`, its `steps` and the `required` labels."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.names: dict[str, Name] = {}
        self.steps: list[Step] = []
        self.required: set[str] = set()
        self.only_steps = True
        # What encloses the node that is being visited:
        self.local: set[str] = set()
        self.in_lambda = self.missing_is_handled = False

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Rewrite the parts of a node that is no step, such as a list or a lambda."""
        self.only_steps &= isinstance(node, _LITERALS)
        outer = self.local, self.in_lambda
        # The variables of lambdas and comprehensions are Python's to look after.
        if isinstance(node, ast.Lambda):
            self.local = self.local | {a.arg for a in ast.walk(node.args) if type(a) is ast.arg}
            self.in_lambda = True
        for loop in getattr(node, "generators", ()):
            self.local = self.local | {n.id for n in ast.walk(loop.target) if type(n) is ast.Name}
        result = super().generic_visit(node)
        self.local, self.in_lambda = outer
        return result

    def operand(self, node: ast.expr, part: str | None = "as_data") -> ast.expr:
        """Rewrite a node. If it is just a name, note the part that it plays."""
        result: ast.expr = self.visit(node)
        for label, name in self.names.items():
            if part and is_name(result, name.identifier):
                self.names[label] = name._replace(**{part: True})  # type: ignore[arg-type]
        return result

    def _value(self, label: str) -> ast.Name:
        name = self.names.setdefault(label, Name(f"_value{len(self.names)}", label))
        if not self.missing_is_handled:
            self.required.add(label)
        return ast.Name(name.identifier, ast.Load())

    def _step(
        self,
        node: ast.expr,
        kind: StepKind,
        name: str,
        function: Any,
        *operands: tuple[ast.expr, str | None],
    ) -> Any:
        """Rewrite a node as a step, given each of its operands with the part that it plays."""
        if self.in_lambda and kind != "function":  # a lambda is run as any function of the user's
            return self.generic_visit(node)
        handles = kind != "function" and name in MISSING_AWARE
        handles |= isinstance(node, ast.Call) and _fills_gaps(name, node)
        outer, arguments = self.missing_is_handled, []
        for i, (operand, part) in enumerate(operands):
            # The branches of a choice matter only in the rows that take them.
            is_branch = name in CHOICES and (name == "select" or i != (kind == "method"))
            self.missing_is_handled = outer or handles or is_branch or name in REDUCTIONS
            arguments.append(self.operand(operand, part))
        self.missing_is_handled = outer or handles or name in CHOICES
        keywords = [self.visit(keyword) for keyword in getattr(node, "keywords", ())]
        self.missing_is_handled = outer
        text = ast.get_source_segment(self.code, node) or ""
        number = ast.Constant(len(self.steps))
        self.steps.append(
            Step(kind, name, text, function, len(operands), handles, bool(self.local))
        )
        runner = ast.Name("_call" if self.in_lambda else "_step", ast.Load())
        return ast.Call(runner, [number, *arguments], keywords)

    def _operator(self, node: ast.expr, symbol: ast.AST, *operands: ast.expr) -> Any:
        if (function := _OPERATORS.get(type(symbol))) is None:
            return self.generic_visit(node)
        parts = [(operand, "as_data") for operand in operands]
        return self._step(node, "operator", function.__name__, function, *parts)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """Rewrite a name, unless a lambda or a loop has bound it."""
        return node if node.id in (*self.local, "_index") else self._value(node.id)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        """Rewrite ``-x`` or ``~b``."""
        return self._operator(node, node.op, node.operand)

    def visit_Compare(self, node: ast.Compare) -> Any:
        """Rewrite ``x > 5``. A chain such as ``1 < x < 5`` is left to Python."""
        for right in node.comparators:  # Python reads x > 5 & b as x > (5 & b)
            match right:
                case ast.BinOp(
                    ast.Constant() | ast.UnaryOp(ast.USub()), ast.BitAnd() | ast.BitOr()
                ):
                    raise FormulaError(
                        "& and | are worked out before a comparison. Put each comparison in "
                        "parentheses, as in I((x > 1) & (x < 5))."
                    )
        if node.ops[1:]:
            return self.generic_visit(node)
        return self._operator(node, node.ops[0], node.left, *node.comparators)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        """Rewrite arithmetic, ``&`` and ``|``."""
        operands = node.left, node.right
        if isinstance(node.op, ast.BitXor) and not any(type(o) is ast.Compare for o in operands):
            left, right = (as_written(ast.unparse(operand)) for operand in operands)
            raise FormulaError(
                f"In Python ^ is not a power: write I({left}**{right}). Between conditions, use !=."
            )
        if isinstance(node.op, ast.MatMult):
            parts = (node.left, "as_data"), (node.right, "as_data")
            return self._step(node, "other", "@", operator.matmul, *parts)
        return self._operator(node, node.op, *operands)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        """Rewrite ``x[key]``, where `x` may be a table of values."""
        if is_name(node.value, "_index"):
            return self.generic_visit(node)
        key = ast.Subscript(ast.Name("_index", ast.Load()), node.slice, ast.Load())  # np.s_
        parts = (node.value, "as_lookup"), (key, None)
        return self._step(node, "other", "[]", operator.getitem, *parts)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        """Rewrite an attribute. Those of ``np`` are NumPy's, even beside a column called np."""
        if _in_numpy(node):
            return ast.Attribute(ast.Name("_numpy", ast.Load()), node.attr, ast.Load())
        function = operator.attrgetter(node.attr)
        return self._step(node, "attribute", node.attr, function, (node.value, "as_data"))

    def visit_Call(self, node: ast.Call) -> Any:
        """Rewrite a quoted name, ``I()``, or the call of a function or a method."""
        match node:
            case ast.Call(ast.Name(quote), [ast.Constant(label)]) if quote in QUOTES:
                return self._value(str(label))
            case ast.Call(ast.Name("I"), [inner], []):
                return self.operand(inner)
            case ast.Call(ast.Name(name)) if name not in self.local:
                parts = [(a, None if i else "as_data") for i, a in enumerate(node.args)]
                return self._step(node, "function", name, None, *parts)
            case ast.Call(ast.Attribute(_, name) as function) if _in_numpy(function):
                parts = [(argument, "as_data") for argument in node.args]
                return self._step(node, "numpy", name, getattr(np, name), *parts)
            case ast.Call(ast.Attribute(owner, name)):
                parts = [(a, "as_lookup" if name in _LOOKUPS else None) for a in node.args]
                return self._step(node, "method", name, _method(name), (owner, "as_data"), *parts)
        parts = [(operand, None) for operand in (node.func, *node.args)]
        return self._step(node, "other", "()", operator.call, *parts)


def _method(name: str) -> Callable[..., Any]:
    return lambda owner, /, *arguments, **options: getattr(owner, name)(*arguments, **options)
